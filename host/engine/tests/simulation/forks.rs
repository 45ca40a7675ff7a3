//! A fork reuses nothing stale, and loses nothing that still holds.

use std::collections::{HashMap, HashSet};

use wfx_core::{Call, Options, Record, Seq};
use wfx_engine::Request;

use crate::flow::{Flow, Scripts};
use crate::seeds;
use crate::world::{Run, World, assert_nothing_is_repeated, history};

/// Judges by what happened in the world, and knows nothing of keys, contexts or the walk. An answer is fresh if it
/// was given to the same request, under the same definition and session, by work that began after every answer that
/// the call has waited for.
fn assert_fresh(world: &World, run: &Run) {
    let facts = &world.events.lock().facts;
    let (state, mut used) = (run.state(), HashSet::new());
    for (call, answer) in state.calls.iter().filter_map(|call| Some((call, call.answer()?.to_text()))) {
        let (fact, name) = (&facts[&answer], format!("{answer} for call {}", call.seq()));
        let request = |call| Options { retry_safe: false, ..Options::of(call).unwrap() };
        assert_eq!((&fact.call.prompt, request(&fact.call)), (&call.issued.prompt, request(&call.issued)), "{name}");
        if request(&call.issued).agent_type.as_deref() == Some("defined") {
            assert_eq!(fact.definition, world.definition, "{name}");
        }
        assert_eq!(fact.history, history(&state, call), "{name}");
        for awaited in call.issued.label.iter().flat_map(|label| label.split_whitespace()) {
            assert!(facts[awaited].ended < fact.began, "{name} is older than {awaited}, which it follows");
        }
        assert!(used.insert(answer), "{name} is used twice");
    }
}

fn answers(run: &Run) -> Vec<Option<String>> {
    run.state().calls.iter().map(|call| call.answer().map(ToString::to_string)).collect()
}

#[test]
fn random_edits_and_forks_of_forks_reuse_nothing_stale() {
    let (mut forks, mut reused, mut total) = (0, 0, 0);
    for seed in seeds(60) {
        let mut world = World::new(seed);
        let flow = Flow::random(&mut world.rng);
        let run = world.exec(flow.scripts(), seed % 4 > 0);
        let mut family = vec![(flow, run)];
        for _ in 0..4 {
            let (flow, old) = &family[family.len().saturating_sub(world.rng.usize(1..3))];
            let (mut flow, state) = (flow.clone(), old.state());
            let keep_failures = world.rng.bool();
            let mut redo = None;
            match world.rng.u32(..8) {
                0 => world.definition += 1,
                1 => redo = world.rng.choice(&state.calls).map(Call::seq),
                _ => (0..world.rng.u32(1..3)).for_each(|_| flow.edit(&mut world.rng)),
            }
            let finishes = world.rng.u32(..4) > 0;
            let request =
                Request { keep_failures, redo: redo.iter().map(Seq::to_string).collect(), ..Request::default() };
            let (run, preview) = world.fork(old, flow.scripts(), request, finishes);
            assert_fresh(&world, &run);
            assert_nothing_is_repeated(&run);
            world.assert_audit_holds(&run);
            if let Some(redone) = redo.and_then(|seq| state.call(seq).answer()) {
                assert!(!answers(&run).contains(&Some(redone.to_string())), "--redo is ignored");
            }
            forks += 1;
            reused += preview.calls.iter().filter(|call| call.reused).count();
            total += run.state().calls.len();
            family.push((flow, run));
        }
    }
    println!("{forks} forks reused {reused} of {total} calls");
    assert!(reused * 3 > total, "too little is reused for the test to mean much: {reused} of {total}");
}

#[test]
fn an_unedited_fork_that_keeps_failures_dispatches_nothing_and_ends_the_same() {
    for seed in seeds(50) {
        let mut world = World::new(seed);
        let flow = Flow::random(&mut world.rng);
        let mut old = world.exec(flow.scripts(), true);
        for _ in 0..2 {
            let request = Request { keep_failures: true, ..Request::default() };
            let (run, preview) = world.fork(&old, flow.scripts(), request, true);
            assert!(preview.finishes && preview.left_out.is_empty(), "{preview:?}");
            assert_eq!((run.state().ended, answers(&run)), (old.state().ended, answers(&old)));
            old = run;
        }
    }
}

#[test]
fn an_unedited_fork_of_an_unfinished_run_keeps_every_answer_and_every_doubt() {
    for seed in seeds(50) {
        let mut world = World::new(seed);
        let flow = Flow::random(&mut world.rng);
        let old = world.exec(flow.scripts(), false);
        let (run, _) = world.fork(&old, flow.scripts(), Request { keep_failures: true, ..Request::default() }, true);
        assert_nothing_is_repeated(&run);
        let (old, new) = (old.state(), run.state());
        for (old, new) in old.calls.iter().map(|call| (call, new.call(call.seq()))) {
            assert!(old.verdict().is_none() || old.verdict() == new.verdict(), "call {}", old.seq());
            assert!(old.attempts.is_empty() || new.origin.is_some(), "call {} lost its attempts", old.seq());
        }
    }
}

#[test]
fn editing_one_prompt_of_a_20_by_3_pipeline_reuses_95_percent() {
    let scripts = |edited: &str| {
        let main = format!(
            "const stage = (n) => (_, item) => agent(`${{item}}.${{n}}` + (`${{item}}.${{n}}` === '{edited}' ? '!' : ''))
             return pipeline([...Array(20).keys()], stage(0), stage(1), stage(2))"
        );
        Scripts { main, children: HashMap::new() }
    };
    let mut reused = 0;
    for seed in seeds(30) {
        let mut world = World::new(seed);
        world.troubled = false;
        let (item, stage) = (world.rng.u32(..20), seed % 3);
        let old = world.exec(scripts(""), true);
        let (run, _) = world.fork(&old, scripts(&format!("{item}.{stage}")), Request::default(), true);
        let state = run.state();
        let live = run.journal.iter().filter_map(|entry| match &entry.record {
            Record::Started(started) if started.origin.is_none() => Some(started.seq),
            _ => None,
        });
        let prompts: Vec<_> = live.map(|seq: Seq| state.call(seq).issued.prompt.replace('!', "")).collect();
        assert_eq!(prompts, (stage..3).map(|stage| format!("{item}.{stage}")).collect::<Vec<_>>());
        assert!(state.summary().calls.reused * 100 >= 60 * 95);
        reused += u64::from(state.summary().calls.reused);
    }
    println!("the pipelines reused {reused} of {} calls", 60 * seeds(30).end);
}
