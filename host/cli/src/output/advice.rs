//! Words how a run can go on, as commands that work when they are pasted.

use wfx_core::{Needs, Reason, RunId, Status, Summary, grant_list};
use wfx_engine::agents::BackendChoice;

use super::terminal::until;

/// The default is for a run that needs no flag to be found.
#[derive(Clone, Default)]
pub struct Advice {
    /// The flags that lead to the run, each with a space before it.
    location: String,
}

impl Advice {
    pub fn add_flag(&mut self, name: &str, value: &str) {
        self.location += &flag(name, value);
    }

    /// Such as `wfx resume ID --runs-dir runs`.
    pub fn command(&self, command: &str, id: &RunId) -> String {
        format!("wfx {command} {id}{}", self.location)
    }

    /// The summary, with an `error` that also says how an unfinished run goes on.
    pub fn added_to(&self, mut summary: Summary) -> Summary {
        let id = &summary.run_id;
        let (cause, advice) = match (&summary.pause, &summary.error) {
            // A pause of format 1 has its advice in its message.
            (Some(pause), _) if pause.needs.is_none() && summary.continued_as.is_none() => return summary,
            (Some(pause), _) => {
                (&pause.message, self.for_pause(id, pause.reason, &pause.needs.clone().unwrap_or_default()))
            }
            (None, Some(error)) if summary.status == Status::Interrupted => {
                (error, format!("To go on: {}", self.command("resume", id)))
            }
            _ => return summary,
        };
        summary.error = Some(match &summary.continued_as {
            Some(fork) => format!("{cause}\nIt went on as run {fork}: {}", self.command("status", fork)),
            None => match summary.resumes_at {
                Some(time) => {
                    let command = self.command("resume", id);
                    let wait =
                        format!("The quota is expected back at {}. To sleep until then: {command} --wait", until(time));
                    format!("{cause}\n{wait}\n{advice}")
                }
                None => format!("{cause}\n{advice}"),
            },
        });
        summary
    }

    fn for_pause(&self, id: &RunId, reason: Reason, needs: &Needs) -> String {
        if reason == Reason::WorkspaceChanged {
            let command = this_command();
            return format!(
                "To run again all that is not known to hold: {command} --refresh\n\
                 To go on with the old answers: {command} --keep-stale"
            );
        }
        let mut advice = String::new();
        let answer = self.command("answer", id);
        for seq in &needs.calls {
            advice += &match reason {
                Reason::NeedsReview => {
                    format!("needs_review: look, then: {answer} {seq} --retry (or --fail, or its answer)\n")
                }
                _ => format!("To answer: {answer} {seq} VALUE\n"),
            };
        }
        if reason == Reason::NeedsReview {
            advice += "With --retry-interrupted, resuming runs every such call again\n";
        }
        advice += &format!("To go on: {}", self.command("resume", id));
        if !needs.grants.is_empty() {
            advice += &format!(" --allow {}", grant_list(&needs.grants));
        }
        for file in &needs.mcp_configs {
            advice += &flag("mcp-config", file);
        }
        if let Some(budget) = needs.budget {
            advice += &format!(" --budget {budget}");
        }
        if let Some(cap) = needs.max_cost {
            advice += &format!(" --max-cost {}", f64::from(cap));
        }
        if let Some(calls) = needs.max_calls {
            advice += &format!(" --max-calls {calls}");
        }
        advice
    }
}

/// The command line of this process, without any credential that is in its `--agent`.
fn this_command() -> String {
    let mut command = String::from("wfx");
    for argument in std::env::args_os().skip(1) {
        let mut argument = argument.to_string_lossy().into_owned();
        if let Some(at) = ["command:", "acp:"].iter().filter_map(|name| argument.find(name)).min()
            && let Ok(backend) = argument[at..].parse::<BackendChoice>()
        {
            argument.replace_range(at.., &backend.without_credentials());
        }
        command += &format!(" {}", shlex::try_quote(&argument).unwrap_or_default());
    }
    command
}

fn flag(name: &str, value: &str) -> String {
    format!(" --{name} {}", shlex::try_quote(value).unwrap_or_default())
}
