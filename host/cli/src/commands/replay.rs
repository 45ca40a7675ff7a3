//! `replay` and `export`.

use std::path::Path;

use clap::Args;
use console::style;
use futures_util::StreamExt;
use serde::Serialize;
use wfx_core::{Counts, Json, Signer, Summary};
use wfx_engine::store::{Archive, Folders};
use wfx_engine::{Audit, Engine, Error, Finding, Request, Source};

use super::diff::unified;
use crate::location::{Location, NamedRun, is_path};
use crate::output::exit::{self, Exit};
use crate::output::file::OutputFile;
use crate::output::terminal::{self, count, indent, readable, safe_line, totals};

#[derive(Args)]
pub struct Replay {
    #[arg(value_name = "RUN|BUNDLE", required_unless_present = "all")]
    pub runs: Vec<String>,
    /// Audit every run in the runs folder
    #[arg(long, conflicts_with = "runs")]
    pub all: bool,
    /// Fail any run signed by another key (see `wfx key`)
    #[arg(long, value_name = "KEY")]
    pub trust: Vec<Signer>,
    /// Test that this edited script makes the same calls and ends the same
    #[arg(long, value_name = "FILE")]
    pub script: Option<String>,
    /// Also check that the run ended on exactly the files of this commit
    #[arg(long, value_name = "REV")]
    pub commit: Option<String>,
    /// Print one JSON object a run
    #[arg(long)]
    pub json: bool,
}

pub async fn replay(
    location: &Location,
    Replay { mut runs, all, trust, script, commit, json }: Replay,
) -> anyhow::Result<Exit> {
    let engine = location.engine()?;
    let edited = match script {
        Some(name) => engine.source_of(&location.with_workflow(&engine, Request::default(), &name)?).await?,
        None => None,
    };
    if all {
        runs = engine.store.ids("", None, usize::MAX).await?.iter().map(ToString::to_string).collect();
        anyhow::ensure!(!runs.is_empty(), "there are no runs here to audit");
    }
    let total = runs.len();
    let audits = futures_util::stream::iter(runs).map(|name| {
        let (engine, edited, trust) = (engine.clone(), edited.clone(), trust.clone());
        let commit = commit.clone();
        tokio::spawn(async move { (audit(&engine, &name, edited, &trust, commit).await, name) })
    });
    let mut audits = audits.buffered(if total > 1 { 2 * std::thread::available_parallelism()?.get() } else { 1 });
    let mut exits = Vec::new();
    while let Some(joined) = audits.next().await {
        let (audit, name) = joined?;
        let progress = if total > 1 { format!("[{}/{total}] ", exits.len() + 1) } else { String::new() };
        exits.push(match audit {
            Ok(audit) => show(&audit, &name, &progress, json)?,
            Err(error) => exit::report(&error.context(format!("{progress}{name}")), json),
        });
    }
    if total > 1 {
        let held = exits.iter().filter(|exit| **exit == Exit::Ok).count();
        terminal::say(&format!("{held} of {} hold\n", count(total as u64, "audit")));
    }
    let worst_first = [Exit::AuditFails, Exit::Usage, Exit::Failed, Exit::Suspended];
    Ok(worst_first.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Ok))
}

pub async fn export(location: &Location, run: &str, output: &Path) -> anyhow::Result<Exit> {
    let NamedRun { engine, id, .. } = location.find_run(run).await?;
    let mut file = OutputFile::create(output)?;
    engine.export(&id, &mut file).await?;
    file.finish()?;
    terminal::say(&format!("wrote run {id} to {}\n", output.display()));
    Ok(Exit::Ok)
}

async fn audit(
    engine: &Engine,
    name: &str,
    edited: Option<Source>,
    trust: &[Signer],
    commit: Option<String>,
) -> anyhow::Result<Audit> {
    let path = Path::new(name);
    let archive = if !is_path(name) {
        // An id needs no search, which `--all` would otherwise repeat for every run.
        let id = if let Ok(id) = name.parse() { id } else { engine.resolve(name).await? };
        engine.store.read(&id).await
    } else if path.is_dir() {
        Folders::read_folder(path)
    } else {
        Archive::open_bundle(path)
    };
    // A journal that cannot be read fails the audit anyway.
    let journal = if commit.is_some() { archive.as_ref().ok().and_then(|it| it.decode().ok()) } else { None };
    let audit = match (archive, edited) {
        (Ok(archive), Some(edited)) => engine.regress(archive, edited, trust).await,
        (Ok(archive), None) => engine.audit(archive, trust).await,
        (Err(error), _) => Err(Error::from(error)),
    };
    let mut audit = audit.or_else(Audit::of_error)?;
    if let (Some(journal), Some(revision)) = (journal, commit) {
        engine.audit_commit(&mut audit, &journal, &revision).await?;
    }
    Ok(audit)
}

fn show(audit: &Audit, name: &str, progress: &str, json: bool) -> anyhow::Result<Exit> {
    #[derive(Serialize)]
    struct AuditedRun<'a, S> {
        #[serde(flatten)]
        summary: S,
        audit: &'a Audit,
    }
    let exit = Exit::of_audit(audit);
    let verdict = match exit {
        Exit::Ok => style("the audit holds").green(),
        Exit::Suspended => style("the run is unfinished, and holds as far as it goes").yellow(),
        _ => style("the audit does not hold").red(),
    };
    let problem = audit.finding.as_ref().map(|finding| finding.message.clone());
    match &audit.summary {
        Some(run) if json => {
            terminal::out_json(&AuditedRun {
                summary: Summary { error: problem.or(run.error.clone()), ..run.clone() },
                audit,
            })?;
        }
        None if json => terminal::out_json(&AuditedRun { summary: exit::no_run(&problem.unwrap_or_default()), audit })?,
        run => {
            let heading = |run: &Summary| {
                // An audit counts every answer as reused, which a person would take to be a fact about the run.
                let totals = totals(&Summary { calls: Counts { reused: 0, ..run.calls }, ..run.clone() });
                format!("run {} ({}, {totals})", run.run_id, run.status)
            };
            let run = run.as_ref().map_or_else(|| safe_line(name), heading);
            let mut text = format!("{progress}{}: {run}\n", verdict.bold());
            text.extend(audit.signers.iter().map(|signer| format!("  signed by {signer}\n")));
            text.extend(audit.notes.iter().map(|note| indent(&format!("note: {note}"))));
            text.extend(audit.finding.as_ref().map(describe));
            terminal::out(&text)?;
        }
    }
    Ok(exit)
}

fn describe(Finding { message, recorded, replayed }: &Finding) -> String {
    let Some(recorded) = recorded else { return indent(message) };
    let lines = |record: &Json| readable(record).replace("\\n", "\n");
    let replayed = replayed.as_ref().map_or_else(|| "(nothing)".into(), lines);
    indent(message) + &unified(["journal", "replay"], &lines(recorded), &replayed)
}
