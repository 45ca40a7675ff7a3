use std::thread;
use std::time::Duration;

use tokio::time::timeout;

use crate::{CountingAllocator, Memory, NoRoom};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const MIB: u64 = 1 << 20;
/// Reservations are made in these, so that the memory of the test itself is too little to matter.
const GIB: u64 = 1 << 30;

#[test]
fn a_block_counts_against_its_tenant_until_any_thread_frees_it() {
    let share = Memory::new(100 * MIB).share(1);
    let allocate = || {
        share.adopt_thread();
        let mut block = vec![0_u8; MIB as usize];
        block.extend_from_slice(&vec![7; MIB as usize]);
        block.shrink_to_fit();
        block
    };
    let block = thread::scope(|scope| scope.spawn(allocate).join().unwrap());
    assert_eq!(share.used() / MIB, 2);
    assert_eq!((block[0], block[block.len() - 1]), (0, 7));
    drop(block);
    assert_eq!(share.used() / MIB, 0);
}

#[test]
fn a_block_that_another_thread_resizes_keeps_its_bytes_and_changes_its_owner() {
    let share = Memory::new(100 * MIB).share(1);
    let bytes: Vec<u8> = (0..MIB).map(|i| (i % 251) as u8).collect();
    let mut block = bytes.clone();
    let grow = || {
        share.adopt_thread();
        block.reserve_exact(2 * MIB as usize);
    };
    thread::scope(|scope| scope.spawn(grow).join().unwrap());
    assert_eq!(share.used() / MIB, 3);
    block.shrink_to_fit();
    assert_eq!(share.used() / MIB, 0);
    assert!(block == bytes);
}

#[tokio::test(start_paused = true)]
async fn tenants_that_take_all_they_can_leave_room_for_another() {
    let memory = Memory::new(1000 * GIB);
    let greedy = [(); 4].map(|()| memory.share(1));
    let mut held = Vec::new();
    for share in greedy.iter().cycle().take(400) {
        held.extend(timeout(Duration::from_secs(1), share.reserve(10 * GIB)).await);
    }
    assert_eq!(greedy.each_ref().map(|share| share.used()), [200 * GIB; 4]);
    assert!(memory.share(1).reserve(100 * GIB).await.is_ok());
    assert!(greedy[0].try_reserve(50 * GIB).is_ok() && greedy[0].try_reserve(100 * GIB).is_err());
}

#[tokio::test(start_paused = true)]
async fn work_waits_while_other_work_is_under_way_and_is_refused_when_none_is() {
    let share = Memory::new(100 * GIB).share(1);
    let first = share.reserve(40 * GIB).await.unwrap();
    let mut second = std::pin::pin!(share.reserve(40 * GIB));
    assert!(timeout(Duration::from_secs(60), &mut second).await.is_err());
    assert_eq!(first.grow_to(41 * GIB), Err(NoRoom), "it would overtake the second");
    drop(first);
    drop(second.await.unwrap());

    let _idle = share.count(40 * GIB);
    assert_eq!(share.reserve(40 * GIB).await.map(drop), Err(NoRoom));
}
