//! Prints how a run ended, and what a resume would do.

use std::io::IsTerminal;

use console::style;
use serde::Serialize;
use wfx_core::{PlannedCall, Preview, Status, Summary};
use wfx_engine::ResumePreview;

use super::advice::Advice;
use super::exit::Exit;
use super::terminal::{self, coloured, indent, safe_line, totals};
use crate::flags::Output;

/// Prints the result on stdout, and how the run ended on stderr.
pub fn print_ending(summary: Summary, advice: &Advice, output: Output) -> anyhow::Result<Exit> {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "summary")]
    struct Event<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
    }
    let summary = &advice.added_to(summary);
    if output.events {
        terminal::out_json(&Event { summary })?;
    } else if output.json {
        terminal::out_json(summary)?;
    } else if let Some(result) = &summary.result
        && (matches!(summary.status, Status::Completed | Status::Degraded) || result.as_str() != "null")
    {
        let text = if std::io::stdout().is_terminal() { terminal::readable(result) } else { result.to_text() };
        terminal::out_untrusted(&if text.ends_with('\n') { text } else { text + "\n" })?;
    }
    let status = coloured(summary.status).bold().for_stderr();
    terminal::say(&format!("{status}: run {}, {}\n{}", summary.run_id, totals(summary), notes(summary, advice)));
    Ok(Exit::of(summary.status, output.allow_failures))
}

/// Why a run did not simply complete, and what it left behind.
pub fn notes(summary: &Summary, advice: &Advice) -> String {
    let mut notes = summary.error.as_deref().map(indent).unwrap_or_default();
    if let (Some(why), Some(time)) = (&summary.waiting, summary.resumes_at) {
        notes += &indent(&format!("waiting until {}: {why}", terminal::until(time)));
    }
    if summary.status == Status::Degraded {
        notes += &format!("  To retry what failed: {}\n", advice.command("resume", &summary.run_id));
    } else {
        notes.extend(summary.failures.iter().map(|failure| indent(failure)));
    }
    for tree in &summary.worktrees {
        notes += &indent(&format!("changes are in {} (branch {})", tree.path, tree.branch));
    }
    if summary.has_changes {
        notes += &format!("  To see what changed: {}\n", advice.command("changes", &summary.run_id));
        if !summary.worktrees.is_empty() {
            notes += &format!("  To merge the worktrees: {}\n", advice.command("apply", &summary.run_id));
        }
    }
    notes
}

pub fn print_preview(resume: &ResumePreview, json: bool) -> anyhow::Result<()> {
    if json {
        return terminal::out_json(resume);
    }
    let Preview { calls, later, left_out, finishes, error, pause } = &resume.preview;
    let row = |call: &PlannedCall| {
        let verdict = if call.reused { style("reuse").green() } else { style("run").yellow() };
        [call.seq.to_string(), verdict.to_string(), safe_line(&call.title), safe_line(&call.why)]
    };
    let headings = ["CALL", "WOULD", "LABEL", "WHY"];
    let mut text = terminal::table(headings, calls.iter().map(row));
    if !later.is_empty() {
        let table = terminal::table(headings, later.iter().map(row));
        text += &format!("\nThen, judging by made-up answers to the calls that run:\n{table}");
    }
    if !left_out.is_empty() {
        let rows = left_out.iter().map(|call| {
            let files = if call.changed_files {
                "may have changed files, which are not rolled back without --undo"
            } else {
                ""
            };
            [call.seq.to_string(), safe_line(&call.title), files.into()]
        });
        text += &format!("\nOld calls that are not reused:\n{}", terminal::table(["CALL", "LABEL", ""], rows));
    }
    let reused = calls.iter().chain(later).filter(|call| call.reused).count();
    let how = if resume.forks { "fork a new run" } else { "continue this run" };
    let rest = if *finishes || pause.is_some() {
        "nothing runs".into()
    } else {
        format!("{} run, and real answers may lead to others", calls.len() + later.len() - reused)
    };
    text += &format!("\nResuming would {how}: {reused} reused, {rest}.\n");
    if let Some(error) = error {
        text += &format!("The script would fail:\n{}", indent(error));
    }
    if let Some(pause) = pause {
        text += &format!("The run would be suspended at once:\n{}", indent(&pause.message));
    }
    text.extend(resume.notices.iter().map(|notice| format!("note: {}\n", safe_line(notice))));
    if let Some(question) = &resume.question {
        text += &format!("It would first ask for --refresh or --keep-stale:\n{}", indent(question));
    }
    terminal::out(&text)
}
