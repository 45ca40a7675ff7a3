//! The slowest path is what held the run up: making a call on it instant shortens the run, and making another does not.

use std::collections::HashMap;

use fastrand::Rng;
use wfx_core::{SlowestPath, State};

use crate::flow::Flow;
use crate::seeds;
use crate::world::World;

type Durations = HashMap<String, u64>;

/// Every call has a prompt of its own, and the durations are so varied that no two paths tie.
fn random_flow(rng: &mut Rng, depth: u32, kinds: &[&'static str], durations: &mut Durations) -> Flow {
    if depth > 0 && rng.u32(..6) > 0 {
        let kind = *rng.choice(kinds).unwrap();
        return Flow::Group(kind, (0..2).map(|_| random_flow(rng, depth - 1, kinds, durations)).collect());
    }
    let ms = rng.u64(1000..1_000_000);
    if rng.u32(..6) == 0 {
        return Flow::Step(format!("sleep({ms})"));
    }
    let prompt = format!("p{}", durations.len());
    durations.insert(prompt.clone(), ms);
    Flow::Step(format!("call('{prompt}', false, {{}})"))
}

fn run(flow: &Flow, durations: &Durations, concurrency: u32) -> State {
    let mut world = World::new(0);
    world.troubled = false;
    world.concurrency = concurrency;
    world.durations.clone_from(durations);
    world.exec(flow.scripts(), true).state()
}

fn prompts_on_path(run: &State) -> Vec<&str> {
    SlowestPath::of(run).unwrap().calls.iter().map(|&seq| run.call(seq).issued.prompt.as_str()).collect()
}

#[test]
fn making_a_call_instant_shortens_the_run_just_if_it_is_on_the_slowest_path() {
    let (mut on_path, mut off_path) = (0, 0);
    for seed in seeds(16) {
        // A race's loser wins once it is instant, so with races only the calls on the path are judged.
        let has_races = seed % 4 == 0;
        let kinds: &[_] = if has_races { &["chain", "all", "race"] } else { &["chain", "all", "child"] };
        let mut durations = Durations::new();
        let mut rng = Rng::with_seed(seed);
        let mut flow = || random_flow(&mut rng, 2, kinds, &mut durations);
        let flow = Flow::Group("all", vec![flow(), flow()]);
        let whole = run(&flow, &durations, 64);
        let took = whole.summary().took_ms();
        let path = SlowestPath::of(&whole).unwrap();
        assert_eq!((path.work_ms + path.timer_ms, path.slot_ms), (took, 0), "seed {seed}");

        for prompt in durations.keys() {
            let mut quicker = durations.clone();
            quicker.insert(prompt.clone(), 0);
            if prompts_on_path(&whole).contains(&prompt.as_str()) {
                assert!(run(&flow, &quicker, 64).summary().took_ms() < took, "seed {seed}: {prompt} held nothing up");
                on_path += 1;
            } else if !has_races {
                assert_eq!(run(&flow, &quicker, 64).summary().took_ms(), took, "seed {seed}: {prompt} held it up");
                off_path += 1;
            }
        }
    }
    assert!(on_path >= 15 && off_path >= 15, "{on_path} calls on the path and {off_path} off it show too little");
}

#[test]
fn the_path_tells_a_wait_for_a_slot_from_a_wait_for_a_session() {
    let durations = Durations::from([("a".into(), 300), ("b".into(), 50)]);
    let both = |options: &str| {
        Flow::Group("all", ["a", "b"].map(|prompt| Flow::Step(format!("call('{prompt}', false, {options})"))).into())
    };
    let one_slot = run(&both("{}"), &durations, 1);
    assert_eq!((prompts_on_path(&one_slot), SlowestPath::of(&one_slot).unwrap().slot_ms), (vec!["b"], 300));
    let one_session = run(&both("{ session: 's' }"), &durations, 2);
    assert_eq!((prompts_on_path(&one_session), SlowestPath::of(&one_session).unwrap().slot_ms), (vec!["a", "b"], 0));
}
