//! Random workflows, and random edits to them.
//!
//! Every step takes and returns the answers that it has waited for, and each call shows that list as its label.
//! Labels are no part of a key, so the engine cannot learn from them what depends on what; the tests can.

use std::collections::HashMap;

use fastrand::Rng;
use wfx_core::Hash;

const STEPS: &str = r"
const merge = (...lists) => [...new Set(lists.flat().filter(Boolean))]
const call = (prompt, quotes, options) => async (seen) => {
  const asked = agent(quotes ? `${prompt} ${seen.at(-1)}` : prompt, { ...options, label: seen.join(' ') })
  return merge(seen, await asked.catch(() => log('rejected')))
}
const sleep = (ms) => (seen) => new Promise((resolve) => setTimeout(resolve, ms, seen))
const check = () => async (seen) => {
  phase(`spent ${budget.spent()}`)
  if (seen.at(-1)?.endsWith('7')) throw new Error('a bad answer')
  return seen
}
const child = (name) => (seen) => workflow(name, seen).catch(() => seen)
const chain = (...steps) => async (seen) => {
  for (const step of steps) seen = await step(seen)
  return seen
}
const all = (...steps) => async (seen) => merge(seen, ...await parallel(steps.map((step) => () => step(seen))))
const piped = (...steps) => async (seen) => merge(seen, ...await pipeline([seen, seen], ...steps.map((step) => (it) => step(it))))
const race = (...steps) => (seen) => Promise.race(steps.map((step) => step(seen)))
const either = (...steps) => (seen) => steps[(seen.at(-1)?.slice(1) ?? 0) % steps.length](seen)
const timed = (...steps) => (seen) => new Promise((resolve, reject) => {
  const timer = setTimeout(resolve, 60000, seen)
  chain(...steps)(seen).then(resolve, reject).finally(() => clearTimeout(timer))
})
";

#[derive(Clone, Debug)]
pub enum Flow {
    /// The JavaScript of one step.
    Step(String),
    /// One of the combinators above, or `child`.
    Group(&'static str, Vec<Flow>),
}

pub struct Scripts {
    pub main: String,
    pub children: HashMap<String, String>,
}

impl Flow {
    pub fn random(rng: &mut Rng) -> Self {
        Self::Group("chain", (0..rng.usize(1..4)).map(|_| Self::nested(rng, 3)).collect())
    }

    fn nested(rng: &mut Rng, depth: u32) -> Self {
        if depth == 0 || rng.u32(..4) == 0 {
            return Self::step(rng);
        }
        let kinds = ["chain", "chain", "all", "all", "all", "piped", "race", "either", "timed", "child"];
        let kind = rng.choice(kinds).unwrap();
        Self::Group(kind, (0..rng.usize(2..4)).map(|_| Self::nested(rng, depth - 1)).collect())
    }

    /// Prompts are few, so that identical calls are common.
    fn step(rng: &mut Rng) -> Self {
        let options = match rng.u32(..32) {
            0..2 => return Self::Step(format!("sleep({})", rng.choice([5, 50]).unwrap())),
            2 => return Self::Step("check()".into()),
            3 => "{ agentType: 'unknown' }",
            4 => "{ agentType: 'human' }",
            5..8 => "{ agentType: 'defined' }",
            8..11 => "{ session: 's' }",
            11 => "{ session: 't', agentType: 'defined' }",
            12..18 => "{ retrySafe: true }",
            _ => "{}",
        };
        Self::Step(format!("call('p{}', {}, {options})", rng.u32(..6), rng.u32(..5) == 0))
    }

    /// Replaces, inserts, removes or reorders steps, or changes how a group runs.
    pub fn edit(&mut self, rng: &mut Rng) {
        let Self::Group(kind, steps) = self else { return *self = Self::step(rng) };
        let at = rng.usize(..steps.len());
        match rng.u32(..12) {
            0 => steps.insert(at, Self::step(rng)),
            1 => steps.push(Self::step(rng)),
            2 if steps.len() > 1 => drop(steps.remove(at)),
            3 => rng.shuffle(steps),
            4 => *kind = if *kind == "chain" { "all" } else { "chain" },
            _ => steps[at].edit(rng),
        }
    }

    pub fn scripts(&self) -> Scripts {
        let mut children = HashMap::new();
        let main = format!("{STEPS}return {}([])", self.expression(&mut children));
        Scripts { main, children }
    }

    fn expression(&self, children: &mut HashMap<String, String>) -> String {
        let (kind, steps) = match self {
            Self::Step(step) => return step.clone(),
            Self::Group(kind, steps) => (*kind, steps),
        };
        let steps = steps.iter().map(|step| step.expression(children)).collect::<Vec<_>>().join(", ");
        if kind != "child" {
            return format!("{kind}({steps})");
        }
        let name = format!("{:.8}", Hash::of(&steps));
        children.insert(name.clone(), format!("{STEPS}return all({steps})(args)"));
        format!("child('{name}')")
    }
}
