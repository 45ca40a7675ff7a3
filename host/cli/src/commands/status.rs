//! `list` and `status`.

use console::style;
use wfx_core::{Decision, Json, Message, Status, Summary};
use wfx_engine::graph::NodeRow;
use wfx_engine::{CallDetails, CallRow, CallState, Details, Tally, find_call, now};

use crate::location::Location;
use crate::output::advice::Advice;
use crate::output::exit::Exit;
use crate::output::summary::notes;
use crate::output::terminal::{
    self, coloured, cost, dollars, duration, indent, readable, safe_line, table, tokens, totals, until,
};

const NEWEST: usize = 50;
/// A longer list of calls shows those that need attention, and a longer result its beginning.
const MOST_LINES: usize = 200;

pub async fn list(location: &Location, all: bool, json: bool) -> anyhow::Result<Exit> {
    let engine = location.engine()?;
    let advice = location.advice(&engine);
    let mut runs = Vec::new();
    for (id, summary) in engine.list(None, if all { usize::MAX } else { NEWEST }).await? {
        match summary {
            Ok(summary) => runs.push(advice.added_to(summary)),
            Err(error) => terminal::say(&format!("warning: run {id}: {}\n", safe_line(&error.to_string()))),
        }
    }
    let row = |run: &Summary| {
        [
            run.run_id.to_string(),
            coloured(run.status).to_string() + if run.simulated { " (simulated)" } else { "" },
            safe_line(&run.name),
            run.calls.total.to_string(),
            run.usage.output_tokens.to_string(),
            dollars(run.cost.spent),
            format!("{} ago", duration(now().saturating_sub(run.started_at))),
            duration(run.took_ms()),
            waits_for(run),
        ]
    };
    match runs.len() {
        _ if json => terminal::out_json(&runs)?,
        0 => terminal::say("no runs here yet\n"),
        _ => terminal::out(&table(
            ["RUN", "STATUS", "NAME", "CALLS", "TOKENS OUT", "COST", "STARTED", "TOOK", "WAITS FOR"],
            runs.iter().map(row),
        ))?,
    }
    Ok(Exit::Ok)
}

/// Why a run waits and until when, in a few words.
fn waits_for(run: &Summary) -> String {
    let why = match run.reason {
        _ if run.continued_as.is_some() => return String::new(),
        Some(reason) if run.status == Status::Suspended => Json::of(&reason).to_text(),
        _ if run.waiting.is_some() => "its provider".into(),
        _ => return String::new(),
    };
    match run.resumes_at {
        Some(time) => format!("{why} until {}", until(time)),
        None => why,
    }
}

pub async fn status(location: &Location, run: &str, call: Option<&str>, json: bool) -> anyhow::Result<Exit> {
    let (journal, summary) = location.read_run(run).await?;
    let state = &journal.state;
    let advice = location.advice(&location.engine()?);
    let run = Details::of(state, advice.added_to(summary));
    let Some(name) = call else {
        return if json { terminal::out_json(&run) } else { terminal::out(&describe_run(&run, &advice)) }
            .map(|()| Exit::Ok);
    };
    let call = match run.nodes.iter().flatten().find(|node| node.place.id == name) {
        Some(NodeRow { seq: Some(seq), .. }) => state.call(*seq),
        Some(node) => {
            let text = format!("node {}: {}; it has made no call\n", safe_line(name), self::state(node.state));
            return if json { terminal::out_json(node) } else { terminal::out(&text) }.map(|()| Exit::Ok);
        }
        None => find_call(state, name)?,
    };
    let call = CallDetails::of(state, &journal.load_call(call.seq()).await?, run.summary.status);
    if json { terminal::out_json(&call) } else { terminal::out(&describe_call(&call, run.summary.simulated)) }?;
    Ok(Exit::Ok)
}

fn describe_run(run: &Details, advice: &Advice) -> String {
    let summary = &run.summary;
    let started = jiff::Timestamp::from_millisecond(summary.started_at as i64).map(|time| format!("{time:.0}"));
    let mut text =
        format!("{}: {}\n{}", style(safe_line(&summary.name)).bold(), coloured(summary.status), notes(summary, advice));
    text += &fields([
        ("run", Some(summary.run_id.to_string())),
        ("forked from", summary.forked_from.as_ref().map(ToString::to_string)),
        ("setup", Some(run.setup.clone())),
        ("started", started.ok()),
        ("took", Some(duration(summary.took_ms()))),
        ("paused", (summary.paused_ms > 0).then(|| duration(summary.paused_ms))),
        ("used", Some(totals(summary))),
        ("budget", run.budget.map(|budget| format!("{budget} output tokens"))),
        ("cap on cost", run.max_cost.map(|cap| cap.to_string())),
    ]);
    text += &tallies("PHASE", &run.by_phase);
    text += &tallies("MODEL", &run.by_model);
    // A label that only one call has is a row of the call list already.
    if run.by_label.iter().any(|label| label.name.is_some() && label.calls.total > 1) {
        text += &tallies("LABEL", &run.by_label[..run.by_label.len().min(MOST_LINES)]);
    }
    text += &run.nodes.as_ref().map_or_else(|| calls(&run.call_list), |graph| nodes(graph, &run.call_list));
    if let Some(result) = summary.result.as_ref().filter(|result| result.as_str() != "null") {
        let result = indent(&readable(result));
        let shown: String = result.split_inclusive('\n').take(MOST_LINES).collect();
        let cut = if shown.len() < result.len() { "  … --json has all of it\n" } else { "" };
        text += &format!("\n{}\n{shown}{cut}", style("RESULT").dim());
    }
    text
}

fn tallies(heading: &str, tallies: &[Tally]) -> String {
    if tallies.iter().all(|tally| tally.name.is_none()) {
        return String::new();
    }
    let row = |Tally { name, calls, usage, .. }: &Tally| {
        let name = safe_line(name.as_deref().unwrap_or("-"));
        [
            name,
            calls.total.to_string(),
            calls.reused.to_string(),
            calls.failed.to_string(),
            tokens(*usage),
            cost(*usage),
        ]
    };
    format!("\n{}", table([heading, "CALLS", "REUSED", "FAILED", "TOKENS", "COST"], tallies.iter().map(row)))
}

fn calls(calls: &[CallRow]) -> String {
    let notable = |call: &&CallRow| {
        calls.len() <= MOST_LINES || !matches!(call.state, CallState::Done | CallState::Reused | CallState::Queued)
    };
    let row = |call: &CallRow| {
        let took = call.spans.iter().any(|(_, end)| end.is_some()).then(|| duration(call.work_ms));
        [
            call.seq.to_string(),
            state(call.state),
            safe_line(&call.title),
            tokens(call.usage),
            cost(call.usage),
            took.unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = calls.iter().filter(notable).take(MOST_LINES).map(row).collect();
    let hidden = calls.len() - rows.len();
    let shown = if rows.is_empty() {
        String::new()
    } else {
        format!("\n{}", table(["CALL", "STATE", "LABEL", "TOKENS", "COST", "TOOK"], rows))
    };
    if hidden == 0 { shown } else { format!("{shown}\n{hidden} calls are not shown; --json lists them all\n") }
}

fn nodes(nodes: &[NodeRow], calls: &[CallRow]) -> String {
    let row = |NodeRow { place, state: now, seq, .. }: &NodeRow| {
        let cell = |text: Option<&String>| safe_line(text.map_or("-", String::as_str));
        let deps = Some(place.deps.join(", ")).filter(|deps| !deps.is_empty());
        let used = seq.map(|seq| calls[seq.0 as usize].usage).unwrap_or_default();
        [
            safe_line(&place.id),
            state(*now),
            cell(deps.as_ref()),
            cell(place.agent.as_ref().or(place.agent_title.as_ref())),
            cell(place.role.as_ref()),
            tokens(used),
            cost(used),
        ]
    };
    format!("\n{}", table(["NODE", "STATE", "DEPENDS ON", "AGENT", "ROLE", "TOKENS", "COST"], nodes.iter().map(row)))
}

fn describe_call(call: &CallDetails, simulated: bool) -> String {
    let row = &call.row;
    let mark = if simulated { " (simulated)" } else { "" };
    let mut text = format!(
        "{}: {}{mark}\n",
        style(format!("call {} ({})", row.seq, safe_line(&row.title))).bold(),
        state(row.state)
    );
    let continued = if call.continued { "continued" } else { "new" };
    text += &fields([
        ("key", Some(call.key.to_string())),
        ("phase", row.phase.clone()),
        ("options", call.options.as_ref().map(ToString::to_string)),
        ("model", row.model.clone()),
        ("tokens", Some(tokens(row.usage)).filter(|used| !used.is_empty())),
        ("cost", Some(cost(row.usage)).filter(|cost| !cost.is_empty())),
        ("session", call.session.as_ref().map(|session| format!("{session} ({continued})"))),
        ("reused from", call.origin.as_ref().map(|origin| format!("call {} of run {}", origin.seq, origin.run))),
        ("why", call.why.clone()),
        ("worktree", call.worktree.as_ref().map(|tree| format!("{} (branch {})", tree.path, tree.branch))),
    ]);
    let mut section = |title: &str, body: &str| text += &format!("\n{}\n{}", style(title).dim(), indent(body));
    section("PROMPT", &call.prompt);
    for (i, attempt) in call.attempts.iter().enumerate() {
        if let Some(fault) = &attempt.fault {
            let raw = fault.raw.as_ref().map(|raw| format!("\nIt answered: {raw}")).unwrap_or_default();
            section(&format!("ATTEMPT {}", i + 1), &format!("{}{raw}", fault.message));
        }
    }
    match call.latest_message.as_deref() {
        Some(Message::User { text } | Message::Tool { output: text, .. }) => section("LATEST MESSAGE", text),
        Some(Message::Assistant { text, tool_calls, .. }) => {
            let tools: String = tool_calls.iter().map(|tool| format!("\n{} {}", tool.name, tool.arguments)).collect();
            section("LATEST MESSAGE", format!("{text}{tools}").trim_start());
        }
        _ => {}
    }
    match (&call.answer, &row.cause) {
        (Some(answer), _) => section("ANSWER", &readable(answer)),
        (None, Some(cause)) => section("NO ANSWER", cause),
        (None, None) => {}
    }
    if let Some(Decision::Answer(answer)) = &call.decision {
        section("ANSWER, FOR WHEN THE RUN GOES ON", &readable(answer));
    }
    text
}

fn fields<const N: usize>(fields: [(&str, Option<String>); N]) -> String {
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!("{} {}\n", style(format!("{name:<12}")).dim(), safe_line(&value?)))
    };
    fields.into_iter().filter_map(line).collect()
}

fn state(state: CallState) -> String {
    match state {
        CallState::Done | CallState::Reused => style(state).green(),
        CallState::Failed | CallState::Rejected => style(state).red(),
        CallState::Running => style(state).cyan(),
        CallState::Queued | CallState::Cancelled | CallState::Skipped => style(state).dim(),
        _ => style(state).yellow(),
    }
    .to_string()
}
