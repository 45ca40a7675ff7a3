//! Writes to stdout and stderr. Scripts' and agents' text reaches a terminal only through [`safe`].

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use console::{Alignment, StyledObject, measure_text_width, pad_str, style};
use serde::Serialize;
use wfx_core::{Dollars, Json, Spending, Status, Summary, Usage};

/// A wider cell pushes the rest of its row aside, so that one huge name does not pad every row.
const WIDEST_COLUMN: usize = 80;

/// Text with no escape sequence or other control character but line feeds and tabs.
pub fn safe(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    console::strip_ansi_codes(text).replace(is_unsafe, "").into()
}

/// The same, on one line.
pub fn safe_line(text: &str) -> String {
    safe(text).replace(['\n', '\t'], " ")
}

/// Writes to stdout. A reader that has gone away is not an error.
pub fn out(text: &str) -> anyhow::Result<()> {
    out_bytes(text.as_bytes())
}

pub fn out_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Writes what a script or an agent made: whole to a pipe or a file, and made safe for a terminal.
pub fn out_untrusted(text: &str) -> anyhow::Result<()> {
    if io::stdout().is_terminal() { out(&safe(text)) } else { out(text) }
}

pub fn out_json(value: &impl Serialize) -> anyhow::Result<()> {
    out_untrusted(&(serde_json::to_string(value)? + "\n"))
}

/// Writes to stderr, which a run outlives.
pub fn say(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}

/// A value for people: a string as it is, and anything else as indented JSON.
pub fn readable(json: &Json) -> String {
    match json.decode() {
        Ok(serde_json::Value::String(text)) => text,
        Ok(value) => format!("{value:#}"),
        Err(_) => json.to_string(),
    }
}

pub fn indent(text: &str) -> String {
    safe(text).lines().map(|line| if line.is_empty() { "\n".into() } else { format!("  {line}\n") }).collect()
}

/// Aligns rows under a heading. Cells may be styled.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [heading.map(|title| style(title).dim().to_string())].into_iter().chain(rows).collect();
    let widest = |i: usize| rows.iter().map(|row| measure_text_width(&row[i])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|i| widest(i).min(WIDEST_COLUMN));
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None)).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn coloured(status: Status) -> StyledObject<Status> {
    match status {
        Status::Completed => style(status).green(),
        Status::Running => style(status).cyan(),
        Status::Failed => style(status).red(),
        _ => style(status).yellow(),
    }
}

pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        1..60 => format!("{:.1}s", ms as f64 / 1000.0),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ 3600..172_800 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d", s / 86_400),
    }
}

pub fn count(n: u64, thing: &str) -> String {
    format!("{n} {thing}{}", if n == 1 { "" } else { "s" })
}

/// Nothing, for a back end that reports no usage.
pub fn tokens(usage: Usage) -> String {
    if (Usage { unmetered_attempts: 0, ..usage }) == Usage::default() {
        return String::new();
    }
    let tools =
        if usage.tool_calls > 0 { format!(", {}", count(usage.tool_calls, "tool call")) } else { String::new() };
    format!("{} in, {} out{tools}", usage.input_tokens, usage.output_tokens)
}

/// The cost of some calls. It is empty if they have used nothing.
pub fn cost(usage: Usage) -> String {
    if usage == Usage::default() { String::new() } else { dollars(Dollars::of(usage)) }
}

pub fn dollars(amount: Option<Dollars>) -> String {
    amount.map_or("unknown".into(), |amount| amount.to_string())
}

fn spending(Spending { spent, reused, api_equivalent }: Spending) -> String {
    let mut phrase = format!("cost {}", dollars(spent));
    if api_equivalent && spent.is_some() {
        phrase += " at the API's prices";
    }
    if let Some(reused) = reused.filter(|reused| reused.nanodollars > 0) {
        phrase += &format!(", and {reused} reused");
    }
    phrase
}

/// A time in UTC, and how long it is until then.
pub fn until(time: u64) -> String {
    let Ok(timestamp) = jiff::Timestamp::from_millisecond(time.try_into().unwrap_or(i64::MAX)) else {
        return "a time too far away to show".into();
    };
    match time.checked_sub(wfx_engine::now()) {
        Some(left) => format!("{timestamp:.0} (in {})", duration(left)),
        None => format!("{timestamp:.0}"),
    }
}

/// Calls, tokens and cost in a phrase.
pub fn totals(Summary { calls, usage, cost, saved, kept_stale, simulated, .. }: &Summary) -> String {
    let parts = [(calls.reused, "reused"), (calls.failed, "failed")].into_iter().filter(|(n, _)| *n > 0);
    let mut phrase = count(calls.total.into(), "call");
    phrase.extend(parts.map(|(n, what)| format!(", {n} {what}")));
    if !tokens(*usage).is_empty() {
        phrase += &format!("; tokens {}", tokens(*usage));
    }
    if !tokens(*saved).is_empty() {
        phrase += &format!("; reuse saved {}", tokens(*saved));
    }
    if !*simulated && *usage != Usage::default() {
        phrase += &format!("; {}", spending(*cost));
    }
    if *kept_stale {
        phrase += "; STALE ANSWERS KEPT";
    }
    phrase + if *simulated { "; SIMULATED" } else { "" }
}
