//! Has a model write a workflow: each draft is checked and rehearsed, and its errors go back for repair.
//!
//! Each request is a one-call run, so it works on every back end. Those runs are kept in a temporary folder.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use wfx_core::{Json, Status, Usage};
use wfx_engine::agents::Settings;
use wfx_engine::store::Folders;
use wfx_engine::{Engine, Error, Event, Policy, Reach, Rehearsal, Request, Runs};

use super::guide;
use crate::flags::RunFlags;
use crate::output::exit::{Exit, ExitWith};
use crate::output::terminal::{self, indent, safe, safe_line};
use crate::signals::stop_on_signal;

/// The first draft and its repairs.
const DRAFTS: u32 = 4;
const MOST_NAMES: usize = 100;
const ONE_CALL: &str = "export const meta = { name: 'answer' }\nreturn await agent(args.prompt, args.options)\n";

pub struct Author {
    /// The engine that the workflow is for.
    engine: Engine,
    /// It has the user's back end and model, no grant, and a temporary folder for its runs.
    writer: Engine,
    stop: CancellationToken,
    pub usage: Usage,
    _runs: TempDir,
}

/// A workflow that loads and reaches its end on simulated answers.
pub struct Draft {
    pub text: String,
    /// The request that would run it.
    pub request: Request,
    pub rehearsal: Rehearsal,
    /// From 1.
    pub number: u32,
}

fn give_up(exit: Exit, message: String) -> anyhow::Error {
    ExitWith { exit, message }.into()
}

/// `request`, with a workflow that makes one call.
pub fn one_call(request: Request, prompt: &str, options: Value) -> Request {
    let args = Some(Json::of(&json!({ "prompt": prompt, "options": options })));
    Request { args, ..request.with_script("answer.js", ONE_CALL.into()) }
}

impl Author {
    pub fn new(engine: &Engine, flags: &RunFlags) -> anyhow::Result<Self> {
        let reach = Reach { backend: flags.agents.agent.clone(), ..Reach::default() };
        let writer =
            engine.clone().with_policy(Policy { reach, model: flags.agents.model.clone(), ..Policy::default() });
        let agents = writer.default_agents()?;
        ensure!(
            !agents.backend().is("simulate"),
            "this takes a model, and `simulate` has none; choose another back end with --agent"
        );
        terminal::say(&format!("{}\n", safe_line(&agents.describe())));
        let runs = TempDir::with_prefix("wfx-plan-")?;
        let stop = stop_on_signal()?;
        // The runs that write the workflow are not the user's, so nobody is told of them.
        let settings = Settings { notify: None, ..Settings::clone(&writer.settings) }.into();
        let writer = Engine { store: Arc::new(Folders::new(runs.path().join("runs"))), settings, ..writer }
            .with_stop(stop.clone());
        let engine = engine.clone().with_policy(flags.agents.operator_policy());
        Ok(Self { engine, writer, stop, usage: Usage::default(), _runs: runs })
    }

    pub async fn ask(&mut self, prompt: &str, options: Value) -> anyhow::Result<Json> {
        let mut events = match self.writer.submit(one_call(Request::default(), prompt, options)).await {
            Err(Error::Stopped) => return Err(give_up(Exit::Stopped, "stopped".into())),
            submitted => submitted?.1,
        };
        let summary = loop {
            if let Event::Rested(summary) = events.try_next().await?.context("the run has no ending")? {
                break *summary;
            }
        };
        self.usage += summary.usage;
        let no_answer = format!("the model gave no answer: {}", summary.error.unwrap_or_default());
        match (summary.status, summary.result) {
            (Status::Completed, Some(answer)) => Ok(answer),
            (Status::Stopped, _) => Err(give_up(Exit::Stopped, "stopped".into())),
            _ => Err(give_up(Exit::Failed, no_answer)),
        }
    }

    /// Asks for a workflow to complete `request` with, until it has one that works.
    pub async fn draft(&mut self, job: &str, file: &str, request: &Request) -> anyhow::Result<Draft> {
        let brief = format!("{}\n# Your job\n\n{job}\n\n{}", guide::on_writing(), self.terms(request).await);
        let mut prompt = brief.clone();
        let mut text = String::new();
        let mut problems = String::new();
        for number in 1..=DRAFTS {
            terminal::say(&format!("writing draft {number} of at most {DRAFTS}\n"));
            // Given tools, a model sets about the task itself, and a draft is no longer one request.
            let answer = self.ask(&prompt, json!({ "allowedTools": [], "retrySafe": true })).await?.to_text();
            text = code_in(&answer);
            let trial = async {
                let request = request.clone().with_script(file, text.clone());
                let rehearsal = self.engine.rehearse(&request).await?;
                if request.resume.is_some() {
                    self.engine.preview(request.clone()).await?;
                }
                Ok((request, rehearsal))
            };
            problems = match self.stop.run_until_cancelled(trial).await {
                None => return Err(give_up(Exit::Stopped, "stopped".into())),
                Some(Ok((request, rehearsal))) => match objections(&rehearsal, number) {
                    None => return Ok(Draft { text, request, rehearsal, number }),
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
    async fn terms(&self, request: &Request) -> String {
        let old = match &request.resume {
            Some(id) => self.engine.journal(id).await.ok().map(|journal| journal.state),
            None => None,
        };
        let grants = self.engine.policy.reach.grants.as_ref().or(old.as_ref().map(|old| &old.setup.grants));
        let grants: String = grants.into_iter().flatten().map(|grant| format!(", {grant}")).collect();
        let mut terms = format!("The user has granted the run's agents: read{grants}.\n");
        terms += &request
            .args
            .as_ref()
            .or(old.as_ref().and_then(|old| old.header.args.as_ref()))
            .map_or("`args` will be undefined.\n".into(), |args| {
                format!("`args` will be (cut after 2000 characters): {:.2000}\n", args.as_str())
            });
        let cap = request.max_calls.or(old.map(|old| old.setup.max_calls)).or(self.engine.settings.max_calls);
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
    if problems.is_empty() { None } else { Some(problems.join("\n\n")) }
}

/// The fenced block of an answer that holds the workflow, or all of an answer that has none.
fn code_in(answer: &str) -> String {
    let mut blocks: Vec<String> = Vec::new();
    let mut lines = answer.lines();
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
