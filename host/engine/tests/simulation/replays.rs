//! Whatever happens to a run, its journal replays.

use std::collections::BTreeMap;

use wfx_core::{Json, Mismatch, Record};

use crate::flow::Flow;
use crate::seeds;
use crate::world::{Run, World, assert_nothing_is_repeated};

fn random_run(seed: u64, evicts: bool) -> (World, Run) {
    let mut world = World::new(seed);
    world.evicts = evicts;
    let scripts = Flow::random(&mut world.rng).scripts();
    let run = world.exec(scripts, true);
    (world, run)
}

fn kind(record: &Record) -> String {
    Json::of(record).decode::<serde_json::Value>().unwrap()["type"].as_str().unwrap().into()
}

#[test]
fn replay_matches_through_failures_stops_caps_handovers_and_crashes() {
    let mut seen = BTreeMap::<_, u32>::new();
    let mut handovers = 0;
    for seed in seeds(100) {
        let (mut world, run) = random_run(seed, false);
        handovers += world.events.lock().handovers;
        world.assert_audit_holds(&run);
        assert_nothing_is_repeated(&run);
        run.journal.iter().for_each(|entry| *seen.entry(kind(&entry.record)).or_default() += 1);
    }
    assert!(handovers > 0);
    println!("records: {seen:?}");
    for kind in [
        "timer_fired",
        "timer_cleared",
        "child_loaded",
        "slot_failed",
        "faulted",
        "held",
        "decided",
        "paused",
        "transcript_closed",
    ] {
        assert!(seen.contains_key(kind), "the workflows never lead to a `{kind}` record");
    }
}

#[test]
fn a_sandbox_rebuilt_after_every_turn_writes_the_same_journal() {
    for seed in seeds(15) {
        // The first line and each opening name the run and its workspace, which differ.
        let [evicted, resident] = [true, false].map(|evicts| {
            let records = random_run(seed, evicts).1.journal.into_iter().skip(1).map(|entry| entry.record);
            records.filter(|record| !matches!(record, Record::Opened(_))).collect::<Vec<_>>()
        });
        assert_eq!(evicted, resident);
    }
}

#[test]
fn a_journal_that_lacks_a_command_or_has_one_twice_does_not_replay() {
    for seed in seeds(30) {
        let (_, mut run) = random_run(seed, false);
        let commands: Vec<_> = (0..run.journal.len()).filter(|&at| run.journal[at].record.is_command()).collect();
        let at = fastrand::Rng::with_seed(seed).choice(commands).unwrap();
        if seed % 2 == 0 {
            drop(run.journal.remove(at))
        } else {
            run.journal.insert(at, run.journal[at].clone())
        }
        let line = match run.replay().expect_err("a mismatch") {
            Mismatch::Diverged { line, .. } => line,
            Mismatch::OutOfPlace(wrong) => wrong.line,
        };
        assert!(line > at as u64, "line {line} is blamed for record {at}");
    }
}
