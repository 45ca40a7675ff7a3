//! `diff`, and the line diffs that it shares with `replay`.

use std::collections::{BTreeMap, BTreeSet};

use std::time::Duration;

use console::style;
use similar::TextDiff;
use wfx_core::{Json, Status, Summary, Verdict};
use wfx_engine::{CallChange, Change, Diff, Side};

use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, readable, safe, safe_line, totals};

/// Lines of one difference, and characters of one line, that are worth showing.
const MOST_LINES: usize = 60;
const WIDEST: usize = 400;

pub async fn diff(location: &Location, a: &str, b: &str, json: bool) -> anyhow::Result<Exit> {
    let (a, a_summary) = location.read_run(a).await?;
    let (b, b_summary) = location.read_run(b).await?;
    let diff = Diff::of((&a.state, a_summary), (&b.state, b_summary));
    if json {
        return terminal::out_json(&diff).map(|()| Exit::Ok);
    }
    let heading = |side: &str, run: &Summary| format!("{side}: run {} ({}, {})\n", run.run_id, run.status, totals(run));
    let value = |json: &Option<Json>| json.as_ref().map(readable).unwrap_or_default();
    let mut text = heading("a", &diff.a) + &heading("b", &diff.b);
    text += &section("script", &a.source, &b.source);
    let imports = [&a.state.header.imports, &b.state.header.imports];
    for file in BTreeSet::from_iter(imports.into_iter().flat_map(BTreeMap::keys)) {
        let [before, after] = imports.map(|imports| imports.get(file).map_or("", String::as_str));
        text += &section(&safe_line(file), before, after);
    }
    text += &section("args", &value(&a.state.header.args), &value(&b.state.header.args));
    text.extend(diff.changes.iter().map(describe));
    text += &section("result", &value(&diff.a.result), &value(&diff.b.result));
    let error = |run: &Summary| {
        if run.status == Status::Failed { run.error.clone().unwrap_or_default() } else { String::new() }
    };
    text += &section("error", &error(&diff.a), &error(&diff.b));
    let result = if diff.same_result { "the same" } else { "different" };
    text += &format!(
        "\n{} alike, {} not; the result is {result}\n",
        count(diff.same_calls as u64, "call"),
        diff.changes.len()
    );
    terminal::out(&text).map(|()| Exit::Ok)
}

fn describe(CallChange { change, title, a, b }: &CallChange) -> String {
    let title = safe_line(title);
    let (Some(a), Some(b)) = (a, b) else {
        return format!(
            "\n{}\n",
            style(format!("only in {}: {title}", if *change == Change::Added { "b" } else { "a" })).bold()
        );
    };
    let request = |side: &Side| format!("{}\n{}", side.prompt, side.options.as_ref().map(readable).unwrap_or_default());
    let answer = |side: &Side| match &side.result {
        Some(Verdict::Ok(answer)) => readable(answer),
        Some(Verdict::Failed(cause) | Verdict::Rejected(cause)) => format!("(no answer: {cause})"),
        Some(Verdict::ToolError(error)) => format!("({}: {})", error.code, error.message),
        None => "(not settled)".into(),
    };
    section(&format!("request of {title}"), &request(a), &request(b))
        + &section(&format!("answer of {title}"), &answer(a), &answer(b))
}

fn section(title: &str, a: &str, b: &str) -> String {
    if a == b { String::new() } else { format!("\n{}\n{}", style(title).bold(), unified(["a", "b"], a, b)) }
}

pub fn unified([old_name, new_name]: [&str; 2], old: &str, new: &str) -> String {
    let (old, new) = (format!("{}\n", old.trim_end_matches('\n')), format!("{}\n", new.trim_end_matches('\n')));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
    let diff = diff.unified_diff().context_radius(2).header(old_name, new_name).to_string();
    let line = |line: &str| {
        let line = console::truncate_str(&safe(line), WIDEST, "…").into_owned();
        match line.chars().next() {
            Some('-') => format!("  {}\n", style(line).red()),
            Some('+') => format!("  {}\n", style(line).green()),
            _ => format!("  {line}\n"),
        }
    };
    let cut = if diff.lines().count() > MOST_LINES { "  … and more\n" } else { "" };
    diff.lines().take(MOST_LINES).map(line).collect::<String>() + cut
}
