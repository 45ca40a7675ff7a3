//! `check`: reports a workflow's errors and lints, and what it needs, without running an agent.

use clap::Args;
use console::style;
use serde::Serialize;
use wfx_core::{Checked, Diagnostic};
use wfx_engine::agents::BackendChoice;
use wfx_engine::{Engine, Error, Mishaps, Policy, Reach, Request, Throw};

use crate::flags::ReachFlags;
use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, safe, safe_line};
use crate::script_args::ScriptArgs;

#[derive(Args)]
pub struct Check {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// Also run it many times on made-up answers, with failed calls and empty lists, and report each line that throws
    #[arg(long)]
    rehearse: bool,
    #[command(flatten)]
    reach: ReachFlags,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    script_args: ScriptArgs,
}

#[derive(Default, Serialize)]
struct FileFindings<'a> {
    file: &'a str,
    #[serde(flatten)]
    checked: Checked,
    /// What a run with the given flags would lack.
    needs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rehearsal: Option<Mishaps>,
}

pub async fn check(location: &Location, args: Check) -> anyhow::Result<Exit> {
    let reach = Reach { backend: Some(BackendChoice::NONE), ..args.reach.to_reach() };
    let engine = location.engine()?.with_policy(Policy { reach, ..Policy::default() });
    let with_args = args.script_args.added_to(Request::default(), &engine.settings.limits)?;
    let mut reports = Vec::new();
    for file in &args.files {
        let mut report = FileFindings { file, ..FileFindings::default() };
        let checked = async {
            let request = location.with_workflow(&engine, with_args.clone(), file)?;
            report.fill(&engine, &request, args.rehearse).await
        };
        match checked.await {
            Ok(()) => {}
            Err(Error::Invalid(errors)) => report.checked.errors.extend(errors),
            Err(error @ (Error::Agents(_) | Error::Sandbox(_))) => return Err(error.into()),
            Err(error) => report.checked.errors.push(error.to_string().into()),
        }
        reports.push(report);
    }
    if args.json {
        terminal::out_json(&reports)?
    } else {
        terminal::out(&reports.iter().map(FileFindings::describe).collect::<String>())?
    }
    Ok(if reports.iter().all(|report| report.checked.errors.is_empty()) { Exit::Ok } else { Exit::Usage })
}

impl FileFindings<'_> {
    async fn fill(&mut self, engine: &Engine, request: &Request, rehearse: bool) -> Result<(), Error> {
        let source = engine.required_source(request).await?;
        self.needs = engine.shortfalls(&source, &engine.default_agents()?).await?;
        self.checked = engine.check(&source.script).await?;
        if !self.checked.errors.is_empty() {
            return Ok(());
        }
        engine.check_args(&self.checked.meta, request).await?;
        if rehearse {
            let mishaps = engine.rehearse_mishaps(request).await?;
            self.checked.errors.extend(mishaps.throws.iter().filter(|it| !it.is_deliberate).map(as_error));
            self.rehearsal = Some(mishaps);
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let Checked { errors, warnings, .. } = &self.checked;
        let findings = (errors.iter().map(|error| (style("error:").red(), error)))
            .chain(warnings.iter().map(|warning| (style("warning:").yellow(), warning)));
        let findings: String =
            findings.map(|(kind, finding)| format!("{} {}\n\n", kind.bold(), safe(&finding.to_string()))).collect();
        let mut verdict = match (errors.len() as u64, warnings.len() as u64) {
            (0, 0) => "ok".into(),
            (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
        };
        let mut notes = self.needs.clone();
        if let Some(Mishaps { rounds, throws, reached_call_cap, .. }) = &self.rehearsal {
            verdict += &format!(", in {}", count((*rounds).into(), "rehearsal"));
            notes.extend(throws.iter().filter(|it| it.is_deliberate).map(as_note));
            if *reached_call_cap {
                notes.push(
                    "a rehearsal reached the cap on calls, so what follows was not tried; bound every loop, or give args that select less".into(),
                );
            }
        }
        let notes: String =
            notes.iter().map(|line| format!("{} {}\n", style("note:").yellow(), safe_line(line))).collect();
        format!("{findings}{notes}{}: {verdict}\n", safe_line(self.file))
    }
}

fn as_error(Throw { error, when, .. }: &Throw) -> Diagnostic {
    Diagnostic { message: format!("{when}: {:.1000}", error.message), ..error.clone() }
}

fn as_note(Throw { error, when, .. }: &Throw) -> String {
    let place = error.position.as_ref().map_or("the script".into(), |at| format!("{}:{}", at.file, at.line));
    format!("{place} throws on purpose {when}: {:.200}", error.message.lines().next().unwrap_or_default())
}
