//! Puts the question that a run was suspended for to the user at the terminal.

use std::io::IsTerminal;

use wfx_core::{Dollars, Reason, Summary};
use wfx_engine::{Answer, Engine, Runs};

use crate::flags::RunFlags;
use crate::output::terminal::{self, indent, safe_line};

const DEFAULT_ASK_OVER: Dollars = Dollars::from_nanodollars(10_000_000_000);

/// Whether there is somebody to ask. A job in the background would be stopped if it read from the terminal.
pub fn is_attended(flags: &RunFlags) -> bool {
    let is_in_foreground = rustix::termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
    is_in_foreground && std::io::stderr().is_terminal() && !flags.detach && !flags.output.is_json()
}

/// The likely cost of a fan-out above which the user is asked.
pub fn threshold(engine: &Engine) -> Dollars {
    engine.settings.ask_over.unwrap_or(DEFAULT_ASK_OVER)
}

/// Returns whether the user gave the run what it needs to go on.
pub async fn ask(engine: &Engine, runs: &dyn Runs, summary: &Summary) -> anyhow::Result<bool> {
    let Some(pause) = &summary.pause else { return Ok(false) };
    match pause.reason {
        Reason::CostlyFanOut => {
            let reply = read_line(&format!("{}. Go on? [y/N] ", safe_line(&pause.message))).await?;
            Ok(matches!(reply.to_lowercase().as_str(), "y" | "yes"))
        }
        Reason::NeedsAnswer => {
            let run = engine.journal(&summary.run_id).await?.state;
            let mut has_answered = false;
            let waiting = pause.needs.iter().flat_map(|needs| &needs.calls);
            for call in waiting.filter_map(|seq| run.calls.get(seq.0 as usize)) {
                terminal::say(&format!("call {} asks:\n{}", call.seq(), indent(&call.issued.prompt)));
                loop {
                    let reply = read_line("Your answer, or nothing to leave it for later: ").await?;
                    if reply.is_empty() {
                        return Ok(has_answered);
                    }
                    match runs.answer(&summary.run_id, &call.seq().to_string(), Answer::Value(reply)).await {
                        Ok(_) => break,
                        Err(error) if error.is_usage() => terminal::say(&indent(&error.to_string())),
                        Err(error) => return Err(error.into()),
                    }
                }
                has_answered = true;
            }
            Ok(has_answered)
        }
        _ => Ok(false),
    }
}

async fn read_line(prompt: &str) -> anyhow::Result<String> {
    terminal::say(prompt);
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    Ok(line.unwrap_or_default().trim().to_owned())
}
