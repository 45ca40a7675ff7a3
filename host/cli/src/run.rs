//! `exec`, `resume` and `watch`: the commands that see a run to its end.

use std::io::IsTerminal;

use console::style;
use rustix::process::Signal;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use wfx_core::{Preview, Status, Summary};
use wfx_engine::{Choices, Engine, Error, Run};

use crate::args::{Exec, Output, Resume, RunFlags};
use crate::exit::Exit;
use crate::place::{Place, source};
use crate::progress::Progress;
use crate::terminal::{self, coloured, indent, safe_line, totals};
use crate::{detach, exit};

pub async fn exec(place: &Place, Exec { workflow, fresh, flags }: Exec) -> anyhow::Result<Exit> {
    if flags.detach && !flags.detached {
        return detach::spawn(place, flags.output).await;
    }
    let engine = place.engine()?;
    let source = source(&engine, &workflow).await?;
    see_through(place, &engine, &flags, |choices| engine.start(source, Choices { fresh, ..choices })).await
}

pub async fn resume(place: &Place, args: Resume) -> anyhow::Result<Exit> {
    let Resume { run, script, dry_run, redo, keep_failures, retry_interrupted, flags } = args;
    if flags.detach && !flags.detached {
        return detach::spawn(place, flags.output).await;
    }
    let (engine, id) = place.run(&run).await?;
    let source = match script {
        Some(name) => Some(source(&engine, &name).await?),
        None => None,
    };
    let resume = wfx_engine::Resume { source, redo, keep_failures, retry_interrupted };
    if dry_run {
        let foresight = engine.preview(&id, resume, flags.choices(&engine.settings.limits)?).await?;
        return show_preview(&foresight, flags.output.json).map(|()| Exit::Ok);
    }
    see_through(place, &engine, &flags, |choices| engine.resume(&id, resume, choices)).await
}

pub async fn watch(place: &Place, run: &str, output: &Output) -> anyhow::Result<Exit> {
    let (engine, id) = place.run(run).await?;
    follow(place, &engine, &id, *output).await
}

/// Shows a run that another process holds.
pub async fn follow(place: &Place, engine: &Engine, id: &wfx_core::RunId, output: Output) -> anyhow::Result<Exit> {
    let (events, batches) = mpsc::unbounded_channel();
    let read = async move {
        let mut follower = engine.follow(id.clone());
        while let Some(entries) = follower.next().await? {
            _ = events.send(entries);
        }
        engine.summary(id).await
    };
    let (summary, ()) = tokio::join!(read, Progress::new(output.events).show(batches));
    conclude(place, engine, summary?, output)
}

/// Opens a run and drives it, with progress, until it ends or a signal stops it.
pub async fn see_through<F>(
    place: &Place,
    engine: &Engine,
    flags: &RunFlags,
    open: impl FnOnce(Choices) -> F,
) -> anyhow::Result<Exit>
where
    F: Future<Output = Result<Run, Error>>,
{
    let (events, batches) = mpsc::unbounded_channel();
    let choices = Choices { events: (!flags.detached).then_some(events), ..flags.choices(&engine.settings.limits)? };
    let stop = stop_on_signal()?;
    let Some(run) = stop.run_until_cancelled(open(choices)).await.transpose()? else { return Ok(Exit::Stopped) };
    let id = run.id().clone();
    if flags.detached {
        detach::let_go(&id)?;
    }
    let (summary, ()) = tokio::join!(run.drive(stop), Progress::new(flags.output.events).show(batches));
    let summary = match summary {
        Ok(summary) => summary,
        Err(error) => {
            let error = format!("{error}\nThe journal is whole. To go on: wfx resume {id}");
            let error = anyhow::Error::msg(place.complete_commands(engine, &id, &error));
            exit::report(&error, false);
            if flags.output.json {
                terminal::out_json(&Summary { error: Some(error.to_string()), ..engine.summary(&id).await? })?;
            }
            return Ok(Exit::Failed);
        }
    };
    let exit = conclude(place, engine, summary, flags.output)?;
    if let Some(keep) = engine.settings.keep {
        engine.prune(keep.max(1)).await?;
    }
    Ok(exit)
}

/// The first Ctrl-C or SIGTERM stops the run in good order. A second does not wait.
pub fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // With a handler, passing a file size limit is an error that can be reported, like a full disk.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        for _ in 0..2 {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            token.cancel();
        }
        std::process::exit(Exit::Stopped as i32);
    });
    Ok(stop)
}

/// The result on stdout, and how the run ended on stderr.
fn conclude(place: &Place, engine: &Engine, mut summary: Summary, output: Output) -> anyhow::Result<Exit> {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "summary")]
    struct Event<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
    }
    let notes = place.complete_commands(engine, &summary.run_id, &notes(&summary));
    summary.error = summary.error.map(|error| place.complete_commands(engine, &summary.run_id, &error));
    let summary = &summary;
    match summary.result.as_ref().filter(|_| matches!(summary.status, Status::Completed | Status::Degraded)) {
        _ if output.events => terminal::out_json(&Event { summary })?,
        _ if output.json => terminal::out_json(summary)?,
        Some(result) => {
            let text = if std::io::stdout().is_terminal() { terminal::readable(result) } else { result.to_text() };
            terminal::out_untrusted(&if text.ends_with('\n') { text } else { text + "\n" })?;
        }
        None => {}
    }
    let mut last_words =
        format!("{}: run {}, {}\n", coloured(summary.status).bold().for_stderr(), summary.run_id, totals(summary));
    last_words += &notes;
    terminal::say(&last_words);
    Ok(Exit::of(summary.status, output.allow_failures))
}

/// Why a run did not simply complete, and what it left behind.
pub fn notes(summary: &Summary) -> String {
    let mut notes = summary.error.as_deref().map(indent).unwrap_or_default();
    if summary.status != Status::Degraded {
        notes.extend(summary.failures.iter().map(|failure| indent(failure)));
    } else {
        notes += &format!("  To retry what failed: wfx resume {}\n", summary.run_id);
    }
    notes.extend(
        summary.worktrees.iter().map(|tree| indent(&format!("changes are in {} (branch {})", tree.path, tree.branch))),
    );
    notes
}

pub fn show_preview(foresight: &wfx_engine::Foresight, json: bool) -> anyhow::Result<()> {
    if json {
        return terminal::out_json(foresight);
    }
    let Preview { calls, left_out, finishes } = &foresight.preview;
    let rows = calls.iter().map(|call| {
        let verdict = if call.reused { style("reuse").green() } else { style("run").yellow() };
        [call.seq.to_string(), verdict.to_string(), safe_line(&call.title), call.why.to_string()]
    });
    let mut text = terminal::table(["CALL", "WOULD", "LABEL", "WHY"], rows);
    if !left_out.is_empty() {
        let rows = left_out.iter().map(|call| {
            let files = if call.changed_files { "may have changed files, which are not rolled back" } else { "" };
            [call.seq.to_string(), safe_line(&call.title), files.into()]
        });
        text += &format!("\nOld calls that are not reused:\n{}", terminal::table(["CALL", "LABEL", ""], rows));
    }
    let reused = calls.iter().filter(|call| call.reused).count();
    let how = if foresight.forks { "fork a new run" } else { "continue this run" };
    let rest = if *finishes {
        "nothing runs".into()
    } else {
        format!("{} run, with whatever follows them", calls.len() - reused)
    };
    text += &format!("\nResuming would {how}: {reused} reused, {rest}.\n");
    text.extend(foresight.notices.iter().map(|notice| format!("note: {}\n", safe_line(notice))));
    terminal::out(&text)
}
