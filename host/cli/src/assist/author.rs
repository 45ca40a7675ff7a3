//! Has a model write a workflow: each draft is checked and rehearsed, and its errors go back for repair.
//!
//! Each request is a one-call run, so it works on every back end. Those runs are kept in a temporary folder.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use anyhow::ensure;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use wfx_core::{Json, Status, Usage};
use wfx_engine::store::Folders;
use wfx_engine::{Choices, Engine, Error, Rehearsal, Source};

use super::{cause, guide};
use crate::args::RunFlags;
use crate::exit::Exit;
use crate::run::stop_on_signal;
use crate::terminal::{self, indent, safe, safe_line};

/// The first draft and its repairs.
const DRAFTS: u32 = 4;
const MOST_NAMES: usize = 100;
const ONE_CALL: &str = "export const meta = { name: 'answer' }\nreturn await agent(args.prompt, args.options)\n";

pub struct Author {
    engine: Engine,
    /// The user's back end and model, with no grant.
    choices: Choices,
    stop: CancellationToken,
    pub usage: Usage,
    _runs: TempDir,
}

/// A workflow that loads and reaches its end on simulated answers.
pub struct Draft {
    pub text: String,
    pub source: Source,
    pub rehearsal: Rehearsal,
    /// From 1.
    pub number: u32,
}

/// The model did not do what was asked of it.
#[derive(Debug)]
pub struct GaveUp {
    pub exit: Exit,
    why: String,
}

impl fmt::Display for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for GaveUp {}

fn give_up(exit: Exit, why: String) -> anyhow::Error {
    GaveUp { exit, why }.into()
}

/// A workflow that makes one call, and its args.
pub fn one_call(prompt: &str, options: Value) -> Result<(Source, Json), Error> {
    Ok((Source::new("answer.js", ONE_CALL.into())?, Json::of(&json!({ "prompt": prompt, "options": options }))))
}

impl Author {
    pub fn new(engine: &Engine, flags: &RunFlags) -> anyhow::Result<Self> {
        let Choices { backend, model, .. } = flags.agents.choices();
        let choices = Choices { backend, model, ..Choices::default() };
        let agents = engine.agents(&choices)?;
        ensure!(
            !agents.backend().is("simulate"),
            "this takes a model, and `simulate` has none; choose another back end with --agent"
        );
        terminal::say(&format!("{}\n", safe_line(&agents.describe())));
        let runs = TempDir::with_prefix("wfx-plan-")?;
        let engine = Engine { store: Arc::new(Folders::new(runs.path().join("runs"))), ..engine.clone() };
        Ok(Self { engine, choices, stop: stop_on_signal()?, usage: Usage::default(), _runs: runs })
    }

    pub async fn ask(&mut self, prompt: &str, options: Value) -> anyhow::Result<Json> {
        let (source, args) = one_call(prompt, options)?;
        let run = self.engine.start(source, Choices { args: Some(args), ..self.choices.clone() }).await?;
        let summary = run.drive(self.stop.clone()).await?;
        self.usage += summary.usage;
        let no_answer = format!("the model gave no answer: {}", cause(&summary));
        match (summary.status, summary.result) {
            (Status::Completed, Some(answer)) => Ok(answer),
            (Status::Stopped, _) => Err(give_up(Exit::Stopped, "stopped".into())),
            _ => Err(give_up(Exit::Failed, no_answer)),
        }
    }

    /// Asks for a workflow that is to run with `choices`, until it has one that works and that `vet` accepts.
    pub async fn draft(
        &mut self,
        request: &str,
        file: &str,
        choices: &Choices,
        vet: impl AsyncFn(Source) -> Result<(), Error>,
    ) -> anyhow::Result<Draft> {
        let brief = format!("{}\n# Your job\n\n{request}\n\n{}", guide::on_writing(), self.terms(choices).await);
        let (mut prompt, mut text, mut problems) = (brief.clone(), String::new(), String::new());
        for number in 1..=DRAFTS {
            terminal::say(&format!("writing draft {number} of at most {DRAFTS}\n"));
            // Given tools, a model sets about the task itself, and a draft is no longer one request.
            let answer = self.ask(&prompt, json!({ "allowedTools": [], "retrySafe": true })).await?.to_text();
            text = code_in(&answer);
            let trial = async {
                let source = Source::from_reader(file, text.as_bytes(), &self.engine.settings.limits)?;
                let rehearsal = self.engine.rehearse(source.clone(), choices).await?;
                vet(source.clone()).await.map(|()| (source, rehearsal))
            };
            problems = match self.stop.run_until_cancelled(trial).await {
                None => return Err(give_up(Exit::Stopped, "stopped".into())),
                Some(Ok((source, rehearsal))) => match objections(&rehearsal, number) {
                    None => return Ok(Draft { text, source, rehearsal, number }),
                    Some(objections) => objections,
                },
                Some(Err(error @ (Error::Invalid(_) | Error::Refused(_)))) => error.to_string(),
                Some(Err(error)) => return Err(error.into()),
            };
            terminal::say(&format!("draft {number} needs repair:\n{}", indent(&problems)));
            prompt = format!(
                "{brief}\n\nYour last draft was:\n\n````\n{text}````\n\n\
                 It was checked, and run on made-up answers that fit its schemas. That showed:\n\n{problems}\n\n\
                 Reply with the whole of it again, repaired."
            );
        }
        terminal::say(&format!("The last draft:\n{}\n", safe(&text)));
        let first = problems.lines().next().unwrap_or_default();
        let why = format!("no draft worked in {DRAFTS} tries ({first}); reword the task, or try another --model");
        Err(give_up(Exit::Failed, why))
    }

    /// What the run will have, and how to reply.
    async fn terms(&self, choices: &Choices) -> String {
        let grants: String = choices.grants.iter().flatten().map(|grant| format!(", {grant}")).collect();
        let mut terms = format!("The user has granted the run's agents: read{grants}.\n");
        terms += &choices.args.as_ref().map_or("`args` will be undefined.\n".into(), |args| {
            format!("`args` will be (cut after 2000 characters): {:.2000}\n", args.as_str())
        });
        let cap = choices.max_calls.or(self.engine.settings.max_calls);
        terms.extend(cap.map(|cap| format!("It may make {cap} calls at most.\n")));
        let entries = std::fs::read_dir(&self.engine.workspace).into_iter().flatten().flatten();
        let names: BTreeSet<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        let shown: Vec<_> = names.iter().filter(|name| !name.starts_with('.')).take(MOST_NAMES).collect();
        terms += &format!("Among the names at the top of the workspace are {shown:?}.\n");
        for saved in self.engine.saved().await {
            let about = saved.meta.description.unwrap_or_default();
            terms += &format!("There is a saved workflow {:?}: {about:.200}\n", saved.meta.name);
        }
        terms
            + "\nDo not carry out the task yourself. Write the simplest workflow that does it, and define every name that \
                 you use. Reply with the whole workflow in one code block, and stop there."
    }
}

/// What is wrong with a draft that loads. A warning may be mistaken, so only the first draft is sent back for one.
fn objections(rehearsal: &Rehearsal, draft: u32) -> Option<String> {
    let mut problems = rehearsal.errors.clone();
    if problems.iter().any(|error| error.contains("is not a function") || error.contains("is not iterable")) {
        problems.push(
            "the value may be a promise: put `await` before each agent(), tool(), parallel() and pipeline()".into(),
        );
    }
    if problems.is_empty() && rehearsal.calls == 0 {
        problems.push("it ends without calling agent(); await it at the top level, before any `return`".into());
    }
    if draft == 1 || !problems.is_empty() {
        problems.extend_from_slice(&rehearsal.warnings);
    }
    (!problems.is_empty()).then(|| problems.join("\n\n"))
}

/// The fenced block of an answer that holds the workflow, or all of an answer that has none.
fn code_in(answer: &str) -> String {
    let (mut blocks, mut lines) = (Vec::<String>::new(), answer.lines());
    while let Some(opening) = lines.find(|line| line.starts_with("```")) {
        let fence = &opening[..opening.len() - opening.trim_start_matches('`').len()];
        blocks.push(lines.by_ref().take_while(|line| line.trim_end() != fence).flat_map(|line| [line, "\n"]).collect());
    }
    // Of several whole workflows the last is the corrected one. Anything else is judged by its length.
    let rank = |block: &String| {
        let calls_agent = block.contains("agent(");
        (calls_agent, if calls_agent && block.contains("export const meta") { usize::MAX } else { block.len() })
    };
    let likeliest = blocks.into_iter().max_by_key(rank);
    likeliest.unwrap_or_else(|| format!("{}\n", answer.trim()))
}
