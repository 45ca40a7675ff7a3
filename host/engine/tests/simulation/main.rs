//! Seeded simulation: random workflows in the real engine, sandbox and store, with made-up agents and no real time.
//!
//! `WFX_SEEDS=N` tries N seeds in each test. A failure prints its seed and its script.

mod flow;
mod forks;
mod replays;
mod slowest_path;
mod world;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("WFX_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}
