//! A small host for tests. It answers calls by rule, in an order that depends only on their keys.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::json;
use wfx_core::{ChildRef, Command, Diagnostic, Ending, Input, Issued, Json, Limit, Limits, Outcome, Script};
use wfx_sandbox::{Config, Runtime, Sealed};

pub fn cache() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("runtime-cache")
}

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::load(&Sealed::current(), &Config { cache: Some(cache()), pool: None }).unwrap());

pub fn script(source: &str) -> Script {
    Script::new("test.js", source)
}

pub fn input(source: &str) -> Input {
    Input { script: script(source), args: None, budget: None, dialect: Default::default(), limits: Limits::default() }
}

pub struct Run {
    pub commands: Vec<Command>,
    pub ending: Ending,
    pub fuel: u64,
}

pub async fn run(source: &str) -> Run {
    drive(&input(source), &[]).await
}

pub async fn run_within(limits: Limits, source: &str) -> Run {
    drive(&Input { limits, ..input(source) }, &[]).await
}

/// Runs a script to its end, on a made-up clock. `children` are the names and sources of saved workflows.
pub async fn drive(input: &Input, children: &[(&str, &str)]) -> Run {
    let (mut sandbox, mut turn) = RUNTIME.start(input).await.unwrap();
    let mut now = 0;
    let mut commands = Vec::new();
    let mut due = BTreeMap::new();
    loop {
        for command in turn.commands {
            let next = match &command {
                Command::Agent(call) => Some((u64::from(call.key.0[0]), answer(call))),
                Command::SetTimer { id, ms } => Some((*ms, Outcome::Timer { id: *id })),
                Command::Workflow { id, child: ChildRef::Name(name) | ChildRef::Path(name) } => {
                    let source = children.iter().find(|child| child.0 == name).ok_or(format!("no workflow {name}"));
                    let script = source.map(|child| Script::new(format!("{name}.js"), child.1));
                    Some((0, Outcome::Child { id: *id, script }))
                }
                Command::ClearTimer { id } => {
                    due.retain(|_, outcome| *outcome != Outcome::Timer { id: *id });
                    None
                }
                _ => None,
            };
            due.extend(next.map(|(delay, outcome)| ((now + delay, commands.len()), outcome)));
            commands.push(command);
        }
        if let Some(ending) = turn.ending {
            return Run { commands, ending, fuel: sandbox.fuel_used() };
        }
        let ((time, _), outcome) = due.pop_first().expect("a script that has not ended waits for something");
        now = time;
        turn = sandbox.settle(&outcome).await.unwrap();
    }
}

/// A prompt's first word picks the outcome, and each answer costs ten tokens.
fn answer(Issued { seq, prompt, options, .. }: &Issued) -> Outcome {
    let value = match prompt.split_once(' ').unwrap_or((prompt, "")) {
        ("reject", message) => return Outcome::Rejection { seq: *seq, message: message.into() },
        ("fail", _) => Json::null(),
        ("json", text) => Json::parse(text).unwrap(),
        _ if options.as_ref().is_some_and(|it| it.as_str().contains("\"schema\"")) => {
            Json::of(&json!({ "re": prompt }))
        }
        _ => Json::of(&format!("re: {prompt}")),
    };
    Outcome::Answer { seq: *seq, value, output_tokens: 10 }
}

impl Run {
    #[track_caller]
    pub fn result(&self) -> &str {
        let Ending::Returned(result) = &self.ending else { panic!("{:#?}", self.ending) };
        result.as_str()
    }

    /// The error of a script that threw, or the first of one that did not load.
    #[track_caller]
    pub fn error(&self) -> &Diagnostic {
        match &self.ending {
            Ending::Threw(error) => error,
            Ending::Invalid(errors) => &errors[0],
            other => panic!("{other:#?}"),
        }
    }

    #[track_caller]
    pub fn exceeded(&self) -> Limit {
        let Ending::Exceeded { limit, .. } = self.ending else { panic!("{:#?}", self.ending) };
        limit
    }

    pub fn calls(&self) -> Vec<&Issued> {
        self.commands.iter().filter_map(|it| if let Command::Agent(call) = it { Some(call) } else { None }).collect()
    }

    pub fn logs(&self) -> Vec<&str> {
        self.commands.iter().filter_map(|it| if let Command::Log(line) = it { Some(&**line) } else { None }).collect()
    }

    pub fn warnings(&self) -> Vec<&Diagnostic> {
        self.commands.iter().filter_map(|it| if let Command::Warning(it) = it { Some(it) } else { None }).collect()
    }
}

/// A diagnostic's line and column.
#[track_caller]
pub fn line_and_column(diagnostic: &Diagnostic) -> (u32, u32) {
    diagnostic.position.as_ref().map(|at| (at.line, at.column)).unwrap_or_else(|| panic!("no position: {diagnostic}"))
}
