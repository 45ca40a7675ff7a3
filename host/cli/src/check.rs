//! `check`: reports a workflow's errors and lints, and what it needs, without running it.

use console::style;
use serde::Serialize;
use wfx_core::Checked;
use wfx_engine::agents::BackendChoice;
use wfx_engine::{Choices, Engine, Error};

use crate::args::Reach;
use crate::exit::Exit;
use crate::place::{Place, source};
use crate::terminal::{self, count, safe, safe_line};

#[derive(Serialize)]
struct Report<'a> {
    file: &'a str,
    #[serde(flatten)]
    checked: Checked,
    /// What a run with the given flags would lack.
    needs: Vec<String>,
}

pub async fn check(place: &Place, files: &[String], reach: &Reach, json: bool) -> anyhow::Result<Exit> {
    let engine = place.engine()?;
    let mut reports = Vec::new();
    for file in files {
        let (checked, needs) = check_one(&engine, file, reach).await?;
        reports.push(Report { file, checked, needs });
    }
    if json {
        terminal::out_json(&reports)?
    } else {
        terminal::out(&reports.iter().map(describe).collect::<String>())?
    }
    Ok(if reports.iter().all(|report| report.checked.errors.is_empty()) { Exit::Ok } else { Exit::Usage })
}

async fn check_one(engine: &Engine, file: &str, reach: &Reach) -> anyhow::Result<(Checked, Vec<String>)> {
    let errors = match source(engine, file).await.map_err(anyhow::Error::downcast) {
        Ok(source) => {
            let agents = engine.agents(&Choices { backend: Some(BackendChoice::NONE), ..reach.choices() })?;
            return Ok((engine.check(&source.script).await?, engine.shortfalls(&source, &agents).await?));
        }
        Err(Ok(Error::Invalid(errors))) => errors,
        Err(Ok(error)) => vec![error.to_string().into()],
        Err(Err(error)) => return Err(error),
    };
    Ok((Checked { errors, ..Checked::default() }, Vec::new()))
}

fn describe(Report { file, checked: Checked { errors, warnings, .. }, needs }: &Report) -> String {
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
