//! Submits a request where the flags say, and shows the run until it comes to rest.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use wfx_core::{Reason, Summary};
use wfx_engine::{Engine, Error, Policy, Request, Runs, Subscription};

use crate::ask::{self, ask};
use crate::background::Background;
use crate::flags::{Output, RunFlags};
use crate::location::Location;
use crate::output::advice::Advice;
use crate::output::exit::{self, Exit};
use crate::output::progress::Progress;
use crate::output::summary::print_ending;
use crate::output::terminal;
use crate::signals::stop_on_signal;

/// After a signal has stopped the run, a reader has this long to take the rest of the output.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the runs of a command are carried out: on a server, in the background, or in this process.
pub fn runs_for(location: &Location, engine: &Engine, detach: bool) -> anyhow::Result<Box<dyn Runs>> {
    if let Some(client) = location.client()? {
        // Ignoring `--agent simulate` would spend real tokens.
        ensure!(
            !engine.policy.reach.is_given(),
            "a server's operator chooses the back end and the grants; leave out --agent, WFX_AGENT, --allow, --add-dir and --mcp-config"
        );
        return Ok(Box::new(client));
    }
    Ok(if detach { Box::new(Background::new(location, engine)) } else { Box::new(engine.clone()) })
}

/// Does what `exec` and `resume` do with a request.
pub async fn run_to_end(
    location: &Location,
    engine: Engine,
    request: Request,
    flags: &RunFlags,
) -> anyhow::Result<Exit> {
    // This comes before the request, so that an early Ctrl-C does not leave the run going.
    let stop = stop_on_signal()?;
    let is_attended = ask::is_attended(flags);
    let ask_over = is_attended.then(|| ask::threshold(&engine));
    let engine = engine.with_policy(Policy { ask_over, ..flags.policy() }).with_stop(stop.clone());
    let runs = runs_for(location, &engine, flags.detach)?;
    let (submitted, events) = match runs.submit(request).await {
        Err(Error::Stopped) => return Ok(Exit::Stopped),
        Err(Error::WorkspaceChanged(question)) => return print_ending(*question, &Advice::default(), flags.output),
        submitted => submitted?,
    };
    let id = submitted.summary.run_id.clone();
    let advice = location.advice(&engine);
    if flags.detach {
        if flags.output.json {
            terminal::out_json(&advice.added_to(submitted.summary))?;
        } else {
            terminal::out(&format!("{id}\n"))?;
        }
        return Ok(Exit::Ok);
    }

    let stopped = async {
        stop.cancelled().await;
        if location.server.is_some() {
            runs.stop(&id).await?;
        }
        engine.shutdown.runs.close();
        engine.shutdown.runs.wait().await;
        tokio::time::sleep(OUTPUT_TIMEOUT).await;
        Ok(Exit::Stopped)
    };
    let show_and_ask = async {
        let mut summary = follow(events, flags.output).await?;
        let mut engine = engine.clone();
        while is_attended && ask(&engine, &*runs, &summary).await? {
            if summary.reason == Some(Reason::CostlyFanOut) {
                engine = engine.with_policy(flags.policy());
            }
            let request = Request { wait_for_quota: flags.agents.wait, ..Request::resuming(summary.run_id.clone()) };
            summary = match runs_for(location, &engine, false)?.submit(request).await {
                Ok((_, events)) => follow(events, flags.output).await?,
                Err(Error::WorkspaceChanged(question)) => {
                    terminal::say(&terminal::indent(&question.error.unwrap_or_default()));
                    let resume = advice.command("resume", &summary.run_id);
                    terminal::say(&format!("To go on: {resume} --refresh (or --keep-stale)\n"));
                    return Ok(Exit::Suspended);
                }
                Err(error) => return Err(error.into()),
            };
        }
        end(summary, advice.clone(), flags.output).await
    };
    let shown = tokio::select! {
        shown = show_and_ask => shown,
        stopped = stopped => stopped,
    };
    let Err(error) = shown else { return shown };
    if !error.is::<Error>() {
        return Err(error);
    }
    if location.server.is_some() {
        // Starting it again would pay twice.
        return Err(anyhow!("{error}\nThe server keeps the run. To follow it: wfx watch {id}"));
    }
    let error = anyhow!("{error}\nThe journal is whole. To go on: {}", advice.command("resume", &id));
    exit::report(&error, false);
    if flags.output.json {
        terminal::out_json(&Summary { error: Some(error.to_string()), ..engine.summary(&id).await? })?;
    }
    Ok(Exit::Failed)
}

/// Prints a run's progress and its ending.
pub async fn show(events: Subscription, advice: Advice, output: Output) -> anyhow::Result<Exit> {
    end(follow(events, output).await?, advice, output).await
}

/// Prints a run's progress. It does so on a thread of its own, since a pipe that nobody reads blocks it.
async fn follow(events: Subscription, output: Output) -> anyhow::Result<Summary> {
    let runtime = tokio::runtime::Handle::current();
    Ok(tokio::task::spawn_blocking(move || runtime.block_on(Progress::new(output.events).show(events))).await??)
}

/// Prints a run's ending, on a thread of its own for the same reason.
async fn end(summary: Summary, advice: Advice, output: Output) -> anyhow::Result<Exit> {
    tokio::task::spawn_blocking(move || print_ending(summary, &advice, output)).await?
}
