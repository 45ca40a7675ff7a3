//! `check`: reports a workflow's errors and lints without running it.

use console::style;
use serde::Serialize;
use wfx_core::Checked;
use wfx_engine::{Engine, Error};

use crate::exit::Exit;
use crate::place::{Place, source};
use crate::terminal::{self, count, safe, safe_line};

#[derive(Serialize)]
struct Report<'a> {
    file: &'a str,
    #[serde(flatten)]
    checked: Checked,
}

pub async fn check(place: &Place, files: &[String], json: bool) -> anyhow::Result<Exit> {
    let engine = place.engine()?;
    let mut reports = Vec::new();
    for file in files {
        reports.push(Report { file, checked: check_one(&engine, file).await? });
    }
    if json {
        terminal::out_json(&reports)?
    } else {
        terminal::out(&reports.iter().map(describe).collect::<String>())?
    }
    Ok(if reports.iter().all(|report| report.checked.errors.is_empty()) { Exit::Ok } else { Exit::Usage })
}

async fn check_one(engine: &Engine, file: &str) -> anyhow::Result<Checked> {
    let errors = match source(engine, file).await.map_err(anyhow::Error::downcast) {
        Ok(source) => return Ok(engine.check(&source.script).await?),
        Err(Ok(Error::Invalid(errors))) => errors,
        Err(Ok(error)) => vec![error.to_string().into()],
        Err(Err(error)) => return Err(error),
    };
    Ok(Checked { errors, ..Checked::default() })
}

fn describe(Report { file, checked: Checked { errors, warnings, .. } }: &Report) -> String {
    let findings = (errors.iter().map(|error| (style("error:").red(), error)))
        .chain(warnings.iter().map(|warning| (style("warning:").yellow(), warning)));
    let findings: String =
        findings.map(|(kind, finding)| format!("{} {}\n\n", kind.bold(), safe(&finding.to_string()))).collect();
    let verdict = match (errors.len() as u64, warnings.len() as u64) {
        (0, 0) => "ok".into(),
        (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    format!("{findings}{}: {verdict}\n", safe_line(file))
}
