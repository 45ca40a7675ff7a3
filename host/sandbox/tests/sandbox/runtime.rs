//! The cache of native code, the pool of slots, and turns as futures.

use std::fs::{self, Permissions};
use std::future::poll_fn;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::task::Poll;

use wfx_core::{Ending, Json, Outcome, Seq};
use wfx_sandbox::{Config, Error, Runtime, Sealed};

use crate::host::{RUNTIME, cache, input};

fn load(cache: &Path, pool: Option<u32>) -> Runtime {
    Runtime::load(&Sealed::current(), &Config { cache: Some(cache.into()), pool }).unwrap()
}

async fn assert_works(runtime: &Runtime) {
    let (_, turn) = runtime.start(&input("return 6 * 7")).await.unwrap();
    assert_eq!(turn.ending, Some(Ending::Returned(Json::of(&42))));
}

async fn is_pending(mut future: Pin<&mut impl Future>) -> bool {
    poll_fn(|context| Poll::Ready(future.as_mut().poll(context).is_pending())).await
}

fn answer(seq: u32) -> Outcome {
    Outcome::Answer { seq: Seq(seq), value: Json::null(), output_tokens: 0 }
}

fn code_file(folder: &Path) -> PathBuf {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let extensions: Vec<_> = files.iter().map(|file| file.extension().unwrap_or_default()).collect();
    assert_eq!(extensions, ["cwasm", "receipt"]);
    files[0].clone()
}

/// One test, because each step that compiles takes seconds.
#[tokio::test]
async fn the_cache_is_private_filled_once_mended_when_damaged_and_shunned_when_shared() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("cache/wfx");
    let inode = || code_file(&folder).metadata().unwrap().ino();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| load(&folder, None)))));
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    let first = inode();
    assert_works(&load(&folder, None)).await;
    assert_eq!(inode(), first);

    let file = fs::File::options().write(true).open(code_file(&folder)).unwrap();
    file.write_all_at(&vec![0xCC; 2 << 20], 8192).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    assert_works(&load(&folder, None)).await;
    assert_eq!(inode(), first, "a folder that others can write is left alone");

    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    assert_works(&load(&folder, None)).await;
    assert_ne!(inode(), first);
}

#[tokio::test]
async fn a_full_pool_waits_for_a_slot_and_the_next_script_finds_it_clean() {
    let runtime = load(&cache(), Some(1));
    let (mut first, _) = runtime.start(&input("globalThis.secret = 1; await agent('x')")).await.unwrap();
    let next = input("return typeof secret");
    let mut second = pin!(runtime.start(&next));
    assert!(is_pending(second.as_mut()).await);
    first.settle(&answer(0)).await.unwrap();
    assert_eq!(second.await.unwrap().1.ending, Some(Ending::Returned(Json::of("undefined"))));
}

#[tokio::test]
async fn a_long_turn_yields_and_can_be_dropped() {
    let runtime = load(&cache(), Some(1));
    let (mut sandbox, _) = runtime.start(&input("agent('y'); await agent('x'); for (;;);")).await.unwrap();
    assert!(is_pending(pin!(sandbox.settle(&answer(1)))).await);
    assert!(matches!(sandbox.settle(&answer(0)).await, Err(Error::NotAwaited)));
    tokio::spawn(async move { assert_works(&runtime).await }).await.unwrap();
}

#[tokio::test]
async fn an_outcome_that_is_not_awaited_is_refused_and_changes_nothing() {
    let (mut sandbox, _) = RUNTIME.start(&input("await agent('a'); await agent('b'); return 1")).await.unwrap();
    sandbox.settle(&answer(0)).await.unwrap();
    for outcome in [answer(0), answer(2), Outcome::Timer { id: 0 }] {
        assert!(matches!(sandbox.settle(&outcome).await, Err(Error::NotAwaited)));
    }
    assert_eq!(sandbox.settle(&answer(1)).await.unwrap().ending, Some(Ending::Returned(Json::of(&1))));
}
