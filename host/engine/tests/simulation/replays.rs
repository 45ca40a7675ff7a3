//! Whatever happens to a run, its journal replays.

use std::collections::BTreeMap;

use wfx_core::{Json, Mismatch, Record};
use wfx_store::{Archive, Chain, Key};

use crate::flow::Flow;
use crate::seeds;
use crate::world::{Run, World, assert_nothing_is_repeated};

async fn random_run(seed: u64, evicts: bool) -> Run {
    let mut world = World::new(seed);
    world.evicts = evicts;
    let scripts = Flow::random(&mut world.rng).scripts();
    world.exec(scripts, true).await
}

fn kind(record: &Record) -> String {
    Json::of(record).decode::<serde_json::Value>().unwrap()["type"].as_str().unwrap().into()
}

#[tokio::test]
async fn replay_matches_through_failures_stops_caps_and_crashes() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in seeds(100) {
        let run = random_run(seed, false).await;
        run.replay().await;
        assert_nothing_is_repeated(&run);
        run.journal.iter().for_each(|entry| *seen.entry(kind(&entry.record)).or_default() += 1);
    }
    println!("records: {seen:?}");
    for kind in ["timer_fired", "timer_cleared", "child_loaded", "slot_failed", "faulted", "held", "decided", "paused"]
    {
        assert!(seen.contains_key(kind), "the workflows never lead to a `{kind}` record");
    }
}

#[tokio::test]
async fn a_sandbox_rebuilt_after_every_turn_writes_the_same_journal() {
    for seed in seeds(15) {
        assert_eq!(random_run(seed, true).await.journal, random_run(seed, false).await.journal);
    }
}

#[tokio::test]
async fn a_journal_reads_back_as_it_was_written() {
    for seed in seeds(10) {
        let mut run = random_run(seed, false).await;
        let state = run.state();
        let batch = Chain::new(state.id().clone()).write(&mut run.journal, &state, &Key::from_seed([1; 32]));
        let archive = Archive { script: run.scripts.main.into(), journal: batch.lines, ..Archive::default() };
        assert_eq!(archive.decode().unwrap().entries, run.journal);
    }
}

#[tokio::test]
async fn a_journal_that_lacks_a_command_or_has_one_twice_does_not_replay() {
    for seed in seeds(30) {
        let mut run = random_run(seed, false).await;
        let commands: Vec<_> = (0..run.journal.len()).filter(|&at| run.journal[at].record.is_command()).collect();
        let at = fastrand::Rng::with_seed(seed).choice(commands).unwrap();
        if seed % 2 == 0 {
            drop(run.journal.remove(at))
        } else {
            run.journal.insert(at, run.journal[at].clone())
        }
        let line = match run.try_replay().await.err().expect("a mismatch") {
            Mismatch::Diverged { line, .. } => line,
            Mismatch::OutOfPlace(wrong) => wrong.line,
        };
        assert!(line > at as u64, "line {line} is blamed for record {at}");
    }
}
