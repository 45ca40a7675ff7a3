//! Random workflows and random changes between their runs, with a fresh run as the oracle.
//!
//! `WFX_SEEDS=N` tries that many seeds, from `WFX_FIRST_SEED` on. With `--nocapture` the test prints how much was reused.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Rig, commit, git};
use crate::support::tasks::{Answered, TASK, Tasks};
use crate::support::{Output, Running};

const SEEDS: u64 = 12;
const ROUNDS: usize = 2;
const FILES: [&str; 6] = ["src/a.js", "src/b.js", "src/c.js", "src/lib/d.js", "src/lib/e.md", "src/f g.js"];
const WORDS: [&str; 4] = ["TODO", "done", "maybe", "never"];

/// Runs lanes side by side. A lane is a list of calls, each of which may be given the answer before it.
const SCRIPT: &str = "const run = (call, input) => {
      if (call.step) return tool(...call.uses[0]).then(JSON.stringify, (error) => error.code)
      if (!call.each) return task(call.name, call.uses, call.chained ? input : '')
      const review = (file) => () => task(call.name, [['Read', { file_path: file }]])
      return tool('Glob', { pattern: 'src/*.js' }).then((files) => parallel(files.map(review))).then(String)
    }
    const answers = await parallel(args.map((lane) => async () => {
      const answers = []
      for (const call of lane) answers.push(await run(call, answers.at(-1) ?? ''))
      return answers
    }))
    return [answers, await task('summary', [], JSON.stringify(answers))]";

/// Agents' calls over all seeds: those that a fresh run makes, that could be reused, and that were.
#[derive(Debug, Default)]
struct Tally {
    calls: usize,
    reusable: usize,
    reused: usize,
    questions: usize,
}

struct World {
    rng: Rng,
    rig: Rig,
    tasks: Tasks,
    lanes: String,
    branches: usize,
}

fn random_use(rng: &mut Rng) -> Value {
    let folder = rng.choice(["src", "src/lib"]);
    match rng.u8(..5) {
        0 => json!(["Grep", {"pattern": rng.choice(WORDS), "path": folder}]),
        1 => json!(["Glob", {"pattern": rng.choice(["src/**/*.js", "src/lib/*"])}]),
        _ => json!(["Read", {"file_path": rng.choice(FILES)}]),
    }
}

fn random_call(rng: &mut Rng, number: usize, writes: bool) -> Value {
    let mut uses: Vec<_> = (0..rng.usize(1..=2)).map(|_| random_use(rng)).collect();
    let kind = rng.u8(..8);
    let name = match kind {
        0 | 1 if writes => {
            let file_path = format!("out/{number}");
            uses.truncate(1);
            uses.extend([
                json!(["Read", {"file_path": file_path}]),
                json!(["Write", {"file_path": file_path, "content": "x"}]),
            ]);
            format!("write {number}")
        }
        2 => "count".into(),
        _ => "read".into(),
    };
    json!({"name": name, "uses": uses, "chained": rng.bool(), "step": kind == 3, "each": kind == 4})
}

fn random_text(rng: &mut Rng) -> String {
    (0..rng.usize(1..=3)).map(|_| format!("{}\n", rng.choice(WORDS).unwrap())).collect()
}

fn is_writer(task: &Answered) -> bool {
    task.name.starts_with("write")
}

impl World {
    fn new(seed: u64, writes: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut lanes = Vec::new();
        for lane in 0..rng.usize(1..=3) {
            lanes.push(Vec::from_iter((0..rng.usize(1..=3)).map(|n| random_call(&mut rng, 3 * lane + n, writes))));
        }
        let tasks = Tasks::default();
        let rig = Rig::of(tasks.model());
        for file in &FILES[..4] {
            rig.project.write(file, random_text(&mut rng));
        }
        commit(&rig.project);
        rig.project.write("flow.js", format!("{TASK}{SCRIPT}"));
        git(&rig.project, "branch -M b0");
        Self { rng, rig, tasks, lanes: json!(lanes).to_string(), branches: 1 }
    }

    fn change_something(&mut self) {
        let (rng, project) = (&mut self.rng, &self.rig.project);
        let [file, other] = [(); 2].map(|()| project.dir().join(rng.choice(FILES).unwrap()));
        match rng.u8(..8) {
            0 => _ = fs::remove_file(file),
            1 => _ = fs::rename(file, other),
            2 => _ = fs::remove_dir_all(project.dir().join("out")),
            kind @ (3 | 4) => {
                git(project, "add -A");
                git(project, "commit -q --allow-empty -m more");
                if kind == 4 {
                    git(project, &format!("checkout -qb b{} b{}", self.branches, rng.usize(..self.branches)));
                    git(project, &format!("reset -q --hard HEAD~{}", usize::from(self.branches == 1)));
                    self.branches += 1;
                }
            }
            _ => _ = project.write(file, random_text(rng)),
        }
    }

    /// Runs the workflow in `folder`, which is beside the home folder, and keeps the run in `runs` there.
    fn exec(&self, folder: &str, runs: &str, flags: &[&str]) -> (Value, Vec<Answered>) {
        let start =
            ["exec", "flow.js", "--agent", "api", "--model", "openai/mock", "--allow", "write", "--args", &self.lanes];
        let output = self.wfx(folder, runs, &[&start, flags].concat()).exits(0);
        (output.json()["result"].take(), self.tasks.take())
    }

    fn wfx(&self, folder: &str, runs: &str, args: &[&str]) -> Output {
        let home = self.rig.project.home();
        let mut command = self.rig.project.command(args);
        command.arg("--json").arg("--runs-dir").arg(home.with_file_name(runs)).current_dir(home.with_file_name(folder));
        Running::of(self.rig.model.serve(&mut command)).finish()
    }

    fn copy(&self, from: &str, to: &str) {
        let home = self.rig.project.home();
        let copied = Command::new("cp").arg("-r").args([from, to].map(|name| home.with_file_name(name))).status();
        assert!(copied.unwrap().success());
    }
}

impl Tally {
    /// `known` holds the answers that earlier runs paid for, and gains those of `paid`. Returns how many calls were paid
    /// for although an answer was known, or `None` if an answer was reused that rests on other reads.
    fn add(&mut self, fresh: &[Answered], paid: Vec<Answered>, known: &mut Vec<Answered>) -> Option<usize> {
        let mut unused = known.clone();
        let pure: Vec<_> = fresh.iter().filter(|task| !is_writer(task)).collect();
        let mut reusable = 0;
        for task in &pure {
            if let Some(at) = unused.iter().position(|it| it == *task) {
                unused.swap_remove(at);
                reusable += 1;
            }
        }
        let reused = pure.len() - paid.iter().filter(|task| !is_writer(task)).count();
        known.extend(paid);
        self.calls += pure.len();
        self.reusable += reusable;
        self.reused += reused;
        reusable.checked_sub(reused)
    }
}

fn check(seed: u64, writes: bool, resumes: &mut Tally, increments: &mut Tally) {
    let mut world = World::new(seed, writes);
    let (_, first) = world.exec("work", "resumed", &[]);
    world.copy("resumed", "incremental");
    let mut known = [first.clone(), first];
    for round in 0..ROUNDS {
        for _ in 0..world.rng.usize(1..=3) {
            world.change_something();
        }
        let context = format!("seed {seed}, round {round}: {}", world.lanes);
        let clone = format!("clone{round}");
        world.copy("work", &clone);
        let (expected, fresh) = world.exec(&clone, "fresh", &[]);

        let (result, paid) = world.exec(&clone, "incremental", &["--incremental"]);
        assert_eq!(result, expected, "--incremental, {context}");
        assert_eq!(increments.add(&fresh, paid, &mut known[0]), Some(0), "--incremental, {context}");

        let mut is_refresh = world.rng.u8(..3) == 0;
        let resume = |flags: &[&str]| world.wfx("work", "resumed", &[&["resume", "latest"], flags].concat());
        let mut resumed = resume(if is_refresh { &["--refresh"] } else { &[] });
        if !is_refresh && resumed.code == 4 {
            assert!(writes && resumed.json()["reason"] == "workspace_changed", "a needless question, {context}");
            assert_eq!(world.tasks.take(), [], "a question cost something, {context}");
            resumes.questions += 1;
            is_refresh = true;
            resumed = resume(&["--refresh"]);
        }
        assert_eq!(resumed.exits(0).json()["result"], expected, "resume, {context}");
        let paid = world.tasks.take();
        assert!(is_refresh || !paid.iter().any(is_writer), "an effect was repeated unasked, {context}");
        assert!(resumes.add(&fresh, paid, &mut known[1]).is_some(), "a stale answer was reused, {context}");
    }
}

fn check_seeds(writes: bool) -> Tally {
    let seeds = std::env::var("WFX_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let (mut resumes, mut increments) = (Tally::default(), Tally::default());
    let first = std::env::var("WFX_FIRST_SEED").map_or(0, |first| first.parse().unwrap());
    for seed in first..first + seeds {
        check(seed, writes, &mut resumes, &mut increments);
    }
    println!("writes: {writes}\nresume: {resumes:?}\n--incremental: {increments:?}");
    assert!(0 < resumes.reused && resumes.reused < resumes.calls);
    resumes
}

#[test]
fn workflows_that_only_read_always_give_the_result_of_a_fresh_run() {
    check_seeds(false);
}

#[test]
fn workflows_that_write_repeat_no_effect_unasked() {
    assert!(check_seeds(true).questions > 0);
}
