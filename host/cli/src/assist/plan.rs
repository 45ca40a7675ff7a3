//! `plan`: has a model write a workflow, shows it, and runs it only when asked.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use serde::Serialize;
use wfx_core::Usage;
use wfx_engine::{Rehearsal, Request};

use super::author::{Author, Draft};
use crate::flags::RunFlags;
use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, indent, safe, safe_line, tokens};
use crate::submit::run_to_end;

#[derive(Args)]
pub struct Plan {
    /// What the workflow should do
    task: String,
    /// Run the script once it has passed
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Destination {
    /// Save the script
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "file")]
    force: bool,
}

/// What `--json` prints when nothing is run.
#[derive(Serialize)]
struct Planned<'a> {
    kind: &'static str,
    script: &'a str,
    file: Option<String>,
    #[serde(flatten)]
    rehearsal: &'a Rehearsal,
    drafts: u32,
    usage: Usage,
}

/// A task, and what to do with its plan.
pub struct Planning<'a> {
    pub task: &'a str,
    pub destination: &'a Destination,
    pub run: bool,
    pub flags: &'a RunFlags,
    /// All of the run's request but its workflow.
    pub request: Request,
}

pub async fn run(location: &Location, Plan { task, run, destination, flags }: Plan) -> anyhow::Result<Exit> {
    ensure!(!task.trim().is_empty(), "the task is empty; say what the workflow should do");
    ensure!(run || !flags.detach, "--detach needs --run");
    destination.check()?;
    let engine = location.local()?;
    let request = flags.added_to(Request::default(), &engine.settings.limits)?;
    let author = Author::new(&engine, &flags)?;
    Planning { task: &task, destination: &destination, run, flags: &flags, request }.carry_out(location, author).await
}

impl Planning<'_> {
    pub async fn carry_out(self, location: &Location, mut author: Author) -> anyhow::Result<Exit> {
        let Self { task, destination, run, flags, request } = self;
        let is_json = |file: &PathBuf| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
        ensure!(!destination.file.as_ref().is_some_and(is_json), "a plan is a script, so -o takes a .js file");
        let job = format!("Write a workflow script for this task:\n\n{task}");
        let mut draft = author.draft(&job, "plan.js", &request).await?;
        let usage = author.usage;
        drop(author);

        // Shown first, so that a script which has been paid for is not lost to a full disk.
        let as_json = flags.output.is_json();
        if run || as_json {
            terminal::say(&safe(&draft.text))
        } else {
            terminal::out_untrusted(&draft.text)?
        }
        terminal::say(&describe(&draft, usage));
        destination.save(&mut draft)?;
        if run {
            return run_to_end(location, location.local()?, draft.request, flags).await;
        }
        let file = destination.file.as_ref().map(|file| file.display().to_string());
        terminal::say(&match &file {
            Some(file) => format!("Nothing has run. To run it: wfx exec {file}\n"),
            None => "Nothing has run. Save the script as FILE, then: wfx exec FILE\n".into(),
        });
        if as_json {
            let Draft { text, rehearsal, number, .. } = &draft;
            terminal::out_json(&Planned { kind: "plan", script: text, file, rehearsal, drafts: *number, usage })?;
        }
        Ok(Exit::Ok)
    }
}

impl Destination {
    /// Refuses, before anything is paid for, what `save` should not or could not do.
    pub fn check(&self) -> anyhow::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        ensure!(!file.is_dir(), "{} is a folder; -o takes a file", file.display());
        ensure!(self.force || !file.exists(), "{} exists; --force replaces it", file.display());
        Ok(())
    }

    pub fn save(&self, draft: &mut Draft) -> anyhow::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        self.check()?;
        let folder = file.parent().map_or(Ok(()), fs::create_dir_all);
        folder
            .and_then(|()| fs::write(file, &draft.text))
            .with_context(|| format!("cannot write {}", file.display()))?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        draft.request.file = Some(name.into());
        draft.request.path = std::path::absolute(file).ok();
        Ok(())
    }
}

/// The phases of a draft, and what it did in simulation.
pub fn describe(Draft { rehearsal, number, .. }: &Draft, usage: Usage) -> String {
    let Rehearsal { meta, calls, phases, needs, warnings, .. } = rehearsal;
    let about = meta.description.as_ref().map(|about| format!(": {about}")).unwrap_or_default();
    let mut text = format!("\n{}\n", safe_line(&format!("{}{about}", meta.name)));
    for phase in phases {
        let title = safe_line(phase.title.as_deref().unwrap_or("(no phase)"));
        text += &format!("  {title}: {}\n", count(phase.calls.into(), "call"));
    }
    text += &format!("{} in simulation; real answers may lead to more or fewer\n", count((*calls).into(), "call"));
    text.extend(warnings.iter().map(|warning| format!("warning:\n{}", indent(warning))));
    if !needs.is_empty() {
        let grants: Vec<_> = needs.iter().map(ToString::to_string).collect();
        text += &format!("It needs more than is granted: --allow {}\n", grants.join(","));
    }
    let cost = if tokens(usage).is_empty() { String::new() } else { format!("; tokens {}", tokens(usage)) };
    text + &format!("Written in {}{cost}\n", count((*number).into(), "draft"))
}
