//! `auto`: one light call sorts a message into a question, an errand, a task for `plan`, or a change to a run.

use std::path::Path;

use anyhow::{Context, ensure};
use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};
use wfx_core::{Preview, RunId, State, Summary};
use wfx_engine::graph::Graph;
use wfx_engine::store::Journal;
use wfx_engine::{CallRow, Engine, Request, Runs};

use super::author::{Author, one_call};
use super::plan::{self, Destination, Planning};
use crate::flags::RunFlags;
use crate::location::{Location, NamedRun};
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, safe, safe_line};
use crate::submit::run_to_end;

/// How many of a run's calls a model or the user is shown.
const MOST_CALLS: usize = 40;

#[derive(Args)]
pub struct Auto {
    /// A question, a task, or a change of goal
    message: String,
    /// The run that the message may be about. It is stopped and revised if the message changes its goal
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
    /// If the message leads to a plan, run it
    #[arg(long)]
    start: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind {
    Answer,
    Errand,
    Plan,
    Revise,
}

/// The run that `--run` names.
struct Subject {
    location: Location,
    engine: Engine,
    journal: Journal,
    summary: Summary,
}

pub async fn run(location: &Location, auto: Auto) -> anyhow::Result<Exit> {
    let Auto { message, run, start, destination, flags } = &auto;
    ensure!(!message.trim().is_empty(), "the message is empty; say what you want");
    destination.check()?;
    let engine = location.local()?;
    let request = flags.added_to(Request::default(), &engine.settings.limits)?;
    let subject = match run {
        Some(name) => Some(Subject::find(location, name).await?),
        None => None,
    };
    let mut author = Author::new(subject.as_ref().map_or(&engine, |subject| &subject.engine), flags)?;
    let background = subject.as_ref().map(Subject::describe).unwrap_or_default();
    let prompt = format!("{background}{message}");
    match (sort(&mut author, message, subject.is_some(), &background).await?, subject) {
        (Kind::Revise, Some(subject)) => subject.revise(author, &auto, request).await,
        (Kind::Answer, _) => answer(author, &prompt, json!({ "allowedTools": [] }), flags).await,
        // An agent that can change things does so in a run that is kept.
        (Kind::Errand, _) if flags.agents.reach.allow.iter().any(|grants| !grants.is_empty()) => {
            drop(author);
            run_to_end(location, engine, one_call(request, &prompt, json!({})), flags).await
        }
        (Kind::Errand, _) => answer(author, &prompt, json!({}), flags).await,
        _ => {
            terminal::say("This takes several steps, so it gets a plan.\n");
            Planning { task: message, destination, run: *start, flags, request }.carry_out(location, author).await
        }
    }
}

async fn sort(author: &mut Author, message: &str, has_run: bool, background: &str) -> anyhow::Result<Kind> {
    let kinds = [
        ("answer", "a question that needs nothing but general knowledge and what is written here"),
        ("errand", "a question about the user's files or project, or a small job that one agent does in one go"),
        ("plan", "a new task with several steps or many items, worth sharing among several agents"),
        ("revise", "it changes the goal, scope or method of the workflow above; a question about it is not this"),
    ];
    let kinds = &kinds[..kinds.len() - usize::from(!has_run)];
    let list: String = kinds.iter().map(|(kind, meaning)| format!("- {kind}: {meaning}\n")).collect();
    let prompt = format!("{background}Sort the message below into one kind. Do not act on it.\n{list}\n{message}");
    let names: Vec<_> = kinds.iter().map(|(kind, _)| kind).collect();
    let kind = json!({ "type": "string", "enum": names });
    let schema = json!({ "type": "object", "properties": { "kind": kind }, "required": ["kind"] });
    let options = json!({ "label": "sort", "model": "haiku", "allowedTools": [], "schema": schema, "retrySafe": true });
    Ok(author.ask(&prompt, options).await?.decode()?)
}

async fn answer(mut author: Author, prompt: &str, options: Value, flags: &RunFlags) -> anyhow::Result<Exit> {
    let answer = author.ask(prompt, options).await?.to_text();
    if flags.output.is_json() {
        terminal::out_json(&json!({ "kind": "answer", "answer": answer, "usage": author.usage }))?;
    } else {
        terminal::out_untrusted(&format!("{}\n", answer.trim_end_matches('\n')))?;
    }
    Ok(Exit::Ok)
}

impl Subject {
    async fn find(location: &Location, name: &str) -> anyhow::Result<Self> {
        let NamedRun { location, engine, id } = location.find_run(name).await?;
        let (journal, summary) = engine.read(&id).await?;
        Ok(Self { location, engine, journal, summary })
    }

    fn id(&self) -> &RunId {
        &self.summary.run_id
    }

    /// Where the run stands, for a model.
    fn describe(&self) -> String {
        let (Summary { name, status, calls, result, .. }, state) = (&self.summary, &self.journal.state);
        let about = state.meta.description.as_deref().unwrap_or_default();
        let mut text =
            format!("The user has a workflow {name:?} ({about}). It is {status}, with {} calls:\n", calls.total);
        let rows = state.calls.iter().take(MOST_CALLS).map(|call| CallRow::of(state, call, *status));
        text.extend(rows.map(|row| format!("- {}: {}\n", row.title, row.state)));
        if status.is_finished()
            && let Some(result) = result
        {
            text += &format!("Its result begins: {:.2000}\n", result.as_str());
        }
        text + "\n"
    }

    /// What a model can edit: the script, or the file of a JSON workflow, of which a run keeps only the meaning.
    fn text(&self) -> anyhow::Result<String> {
        let State { header, setup, .. } = &self.journal.state;
        let Some(graph) = Graph::of(header) else { return Ok(self.journal.source.clone()) };
        let file = setup.path.as_deref().map(Path::new).filter(|path| path.is_file());
        let limit = self.engine.settings.limits.source;
        let text = file.and_then(|path| wfx_engine::read_text(std::fs::File::open(path).ok()?, limit).ok());
        text.filter(|text| Graph::parse(&header.file, text).is_ok_and(|parsed| parsed == graph)).with_context(|| {
            let id = self.id();
            format!(
                "{} has moved or changed since run {id} began; edit it, then: wfx resume {id} --script FILE",
                header.file
            )
        })
    }

    async fn revise(self, mut author: Author, auto: &Auto, request: Request) -> anyhow::Result<Exit> {
        let engine = self.engine.clone().with_policy(auto.flags.agents.operator_policy());
        let id = self.id();
        let text = self.text()?;
        let request = Request { resume: Some(id.clone()), ..request };
        // A run that could not be resumed with these flags is not stopped.
        engine.preview(request.clone()).await?;
        engine.stop(id).await?;
        terminal::say(&format!(
            "This changes the goal of run {id}, which now stands still. To undo: wfx resume {id}\n"
        ));

        let (journal, summary) = engine.read(id).await?;
        let stopped = Self { location: self.location.clone(), engine: engine.clone(), journal, summary };
        let job = format!(
            "{}This is the workflow:\n\n````\n{}\n````\n\nThe user now says:\n\n{}\n\n\
             Revise it, in the same format. Change as little as you can: a call whose prompt and options stay exactly \
             the same keeps its answer.",
            stopped.describe(),
            text.trim_end(),
            auto.message
        );
        let mut draft = author.draft(&job, &stopped.journal.state.header.file, &request).await?;
        let diff =
            similar::TextDiff::from_lines(&text, &draft.text).unified_diff().header("before", "after").to_string();
        terminal::say(&(safe(&diff).into_owned() + &plan::describe(&draft, author.usage)));
        drop(author);
        auto.destination.save(&mut draft)?;

        terminal::say(&explain(&engine.preview(draft.request.clone()).await?.preview));
        run_to_end(&self.location, engine, draft.request, &auto.flags).await
    }
}

/// What could not be reused, and why.
fn explain(Preview { calls, later, left_out, .. }: &Preview) -> String {
    let (reused, live): (Vec<_>, Vec<_>) = calls.iter().chain(later).partition(|call| call.reused);
    let live = live.iter().map(|call| format!("  runs: {}, since {}\n", safe_line(&call.title), call.why));
    let left_out = left_out.iter().map(|call| {
        let files = if call.changed_files { "; any files that it changed stay changed" } else { "" };
        format!("  not reused: {}, since {}{files}\n", safe_line(&call.title), call.why)
    });
    let lines: Vec<_> = live.chain(left_out).collect();
    let mut text = format!("{} reused\n", count(reused.len() as u64, "call"));
    text.extend(lines.iter().take(MOST_CALLS).map(String::as_str));
    if lines.len() > MOST_CALLS {
        text += &format!("  and {} more\n", lines.len() - MOST_CALLS);
    }
    text
}
