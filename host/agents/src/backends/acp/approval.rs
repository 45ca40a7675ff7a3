//! Decides from the call's grants and rules whether an agent may use one of its own tools.

use std::path::Path;

use agent_client_protocol_schema::v1::{ToolCall, ToolCallContent, ToolKind};
use wfx_core::Grant;

use crate::job::Job;
use crate::permissions::Tool;

pub fn allows(job: &Job, call: &ToolCall) -> bool {
    let permissions = &job.spec.permissions;
    let has = |tool| permissions.usable.contains(&tool);
    let reaches_paths = |tool| has(tool) && paths(call).all(|path| may_use(job, tool, path));
    match call.kind {
        ToolKind::Think => true,
        ToolKind::Read => reaches_paths(Tool::Read),
        ToolKind::Search => reaches_paths(Tool::Grep) || reaches_paths(Tool::Glob),
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move => reaches_paths(Tool::Edit) || reaches_paths(Tool::Write),
        ToolKind::Execute => match input(call, "command") {
            Some(line) => has(Tool::Bash) && permissions.check_command(line).is_ok(),
            None => has(Tool::Bash) && permissions.has(&Grant::Shell) && !permissions.has_denials(Tool::Bash),
        },
        ToolKind::Fetch => match input(call, "url").and_then(host_of) {
            Some(host) => has(Tool::WebFetch) && permissions.check_name(Tool::WebFetch, &host).is_ok(),
            None => has(Tool::WebFetch) && !permissions.has_denials(Tool::WebFetch),
        },
        // Nothing says what any other tool does, and another mode could stop the agent from asking.
        _ => permissions.has(&Grant::All) && !permissions.is_restricted(),
    }
}

/// Whether a tool of this kind could change a file.
pub fn may_write(kind: ToolKind) -> bool {
    !matches!(kind, ToolKind::Think | ToolKind::Read | ToolKind::Search | ToolKind::Fetch)
}

fn may_use(job: &Job, tool: Tool, path: &Path) -> bool {
    path.to_str().is_some_and(|path| job.bounds().locate(tool, path).is_ok())
}

fn paths(call: &ToolCall) -> impl Iterator<Item = &Path> {
    let changed = call.content.iter().filter_map(|content| match content {
        ToolCallContent::Diff(diff) => Some(diff.path.as_path()),
        _ => None,
    });
    call.locations.iter().map(|location| location.path.as_path()).chain(changed)
}

/// An argument of the tool. The protocol does not name them, but agents agree on a few.
fn input<'a>(call: &'a ToolCall, name: &str) -> Option<&'a str> {
    call.raw_input.as_ref()?.get(name)?.as_str()
}

fn host_of(url: &str) -> Option<String> {
    Some(reqwest::Url::parse(url).ok()?.host_str()?.trim_end_matches('.').to_owned())
}
