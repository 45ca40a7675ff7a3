//! `check`: reports a workflow's errors and lints, and what it needs, without running it.

use console::style;
use serde::Serialize;
use wfx_core::Checked;
use wfx_engine::agents::BackendChoice;
use wfx_engine::{Engine, Error, Policy, Reach, Request};

use crate::flags::ReachFlags;
use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, safe, safe_line};

#[derive(Serialize)]
struct FileFindings<'a> {
    file: &'a str,
    #[serde(flatten)]
    checked: Checked,
    /// What a run with the given flags would lack.
    needs: Vec<String>,
}

pub async fn check(location: &Location, files: &[String], reach: &ReachFlags, json: bool) -> anyhow::Result<Exit> {
    let reach = Reach { backend: Some(BackendChoice::NONE), ..reach.to_reach() };
    let engine = location.engine()?.with_policy(Policy { reach, ..Policy::default() });
    let mut reports = Vec::new();
    for file in files {
        let (checked, needs) = check_one(location, &engine, file).await?;
        reports.push(FileFindings { file, checked, needs });
    }
    if json {
        terminal::out_json(&reports)?
    } else {
        terminal::out(&reports.iter().map(describe).collect::<String>())?
    }
    Ok(if reports.iter().all(|report| report.checked.errors.is_empty()) { Exit::Ok } else { Exit::Usage })
}

async fn check_one(location: &Location, engine: &Engine, file: &str) -> anyhow::Result<(Checked, Vec<String>)> {
    let source = async { engine.required_source(&location.with_workflow(engine, Request::default(), file)?).await };
    let errors = match source.await {
        Ok(source) => {
            let needs = engine.shortfalls(&source, &engine.default_agents()?).await?;
            return Ok((engine.check(&source.script).await?, needs));
        }
        Err(Error::Invalid(errors)) => errors,
        Err(error) => vec![error.to_string().into()],
    };
    Ok((Checked { errors, ..Checked::default() }, Vec::new()))
}

fn describe(FileFindings { file, checked: Checked { errors, warnings, .. }, needs }: &FileFindings) -> String {
    let findings = (errors.iter().map(|error| (style("error:").red(), error)))
        .chain(warnings.iter().map(|warning| (style("warning:").yellow(), warning)));
    let findings: String =
        findings.map(|(kind, finding)| format!("{} {}\n\n", kind.bold(), safe(&finding.to_string()))).collect();
    let verdict = match (errors.len() as u64, warnings.len() as u64) {
        (0, 0) => "ok".into(),
        (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    let needs: String = needs.iter().map(|line| format!("{} {}\n", style("note:").yellow(), safe_line(line))).collect();
    format!("{findings}{needs}{}: {verdict}\n", safe_line(file))
}
