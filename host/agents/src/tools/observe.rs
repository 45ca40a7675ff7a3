//! Records what each tool call read or could have affected, in the attempt's footprint.

use serde::Deserialize;
use wfx_core::{Grant, Grants, Hash, Json, Observation, ObservationKind};

use super::output::{Failure, Output};
use crate::job::Job;
use crate::paths::normalize;
use crate::permissions::{Tool, only_reads};
use crate::prompts;

/// Stands for the workspace's path in an observation, so that a checkout which was moved or cloned still matches.
const WORKSPACE: &str = "<workspace>";
/// An attempt that reads more than this counts as having unknown reads, which bounds what its record holds.
const MOST_OBSERVATIONS: usize = 2000;

/// What kind of observation a use of the tool is, or `None` if it is an effect.
pub fn kind_of(tool: Tool) -> Option<ObservationKind> {
    match tool {
        Tool::Read => Some(ObservationKind::File),
        Tool::Grep | Tool::Glob => Some(ObservationKind::Search),
        Tool::Bash => Some(ObservationKind::Command),
        Tool::Skill => Some(ObservationKind::Instructions),
        _ => None,
    }
}

pub fn record(job: &Job, tool: Tool, arguments: &Json, result: &Result<Output, Failure>) {
    match kind_of(tool) {
        Some(kind) => record_observation(job, kind, tool, arguments, result),
        None if tool.edits_files() && result.is_ok() => job.tool_state.lock().footprint.has_effects = true,
        // An edit that fails tells the agent something about the file.
        None if tool.edits_files() => {
            let path = path_of(job, ObservationKind::File, arguments);
            let footprint = &mut job.tool_state.lock().footprint;
            footprint.has_unknown_reads |= !footprint.observations.iter().any(|read| read.path == path);
        }
        None => {}
    }
}

/// Notes what a command that is about to run could do that no recorded change would show.
pub fn record_command(job: &Job, command: &str, grants: &Grants, is_confined: bool) {
    if only_reads(command) {
        return;
    }
    if !is_confined || Grant::Net.is_in(grants) {
        record_reaching_out(job);
    } else if Grant::Git.is_in(grants) || (Grant::Write.is_in(grants) && !job.project.added.is_empty()) {
        job.tool_state.lock().footprint.has_effects = true;
    }
}

fn record_observation(
    job: &Job,
    kind: ObservationKind,
    tool: Tool,
    arguments: &Json,
    result: &Result<Output, Failure>,
) {
    let Some(hash) = hash_of(job, result) else { return };
    let portable = arguments.as_str().replace(&escaped_workspace(job), WORKSPACE);
    let observation = Observation {
        kind,
        tool: tool.name().into(),
        arguments: Json::parse(&portable).ok(),
        path: path_of(job, kind, arguments),
        hash,
    };
    // Arguments are journaled, and one that holds a credential must not be.
    let cannot_be_kept =
        arguments.as_str().contains(WORKSPACE) || crate::secrets::scrubbed(portable.clone()) != portable;
    let footprint = &mut job.tool_state.lock().footprint;
    if cannot_be_kept || footprint.observations.len() >= MOST_OBSERVATIONS {
        footprint.has_unknown_reads = true;
    } else if kind == ObservationKind::Command || !footprint.observations.contains(&observation) {
        footprint.observations.push(observation);
    }
}

/// Notes that the attempt reached beyond the files, where it may have read and changed anything.
pub fn record_reaching_out(job: &Job) {
    let footprint = &mut job.tool_state.lock().footprint;
    footprint.has_effects = true;
    footprint.has_unknown_reads = true;
}

/// Notes that the attempt can read files in ways that wfx does not see.
pub fn record_unknown_reads(job: &Job) {
    job.tool_state.lock().footprint.has_unknown_reads = true;
}

/// The observation of what an agent is told of its project.
pub fn instructions(job: &Job) -> Observation {
    let text = prompts::project_context(job) + &prompts::role(job);
    let hash = Hash::of(text.replace(&*job.dir.to_string_lossy(), WORKSPACE));
    Observation { kind: ObservationKind::Instructions, tool: String::new(), arguments: None, path: String::new(), hash }
}

/// The arguments of an observation, for this workspace.
pub fn arguments_of(job: &Job, observation: &Observation) -> Option<Json> {
    Json::parse(&observation.arguments.as_ref()?.as_str().replace(WORKSPACE, &escaped_workspace(job))).ok()
}

/// The hash of what a tool gave. There is none for a fault, which ends the attempt.
pub fn hash_of(job: &Job, result: &Result<Output, Failure>) -> Option<Hash> {
    let portable = |text: &str| text.replace(&*job.dir.to_string_lossy(), WORKSPACE);
    Some(match result {
        Ok(output) => {
            let text = portable(output.data.as_ref().map_or(&output.text, Json::as_str));
            let media = output.media.iter().map(|media| media.base64.as_bytes());
            Hash::of_parts(&[b"output ", text.as_bytes()].into_iter().chain(media).collect::<Vec<_>>())
        }
        Err(Failure::Error(error)) => Hash::of_parts(&[b"error ", portable(&error.message).as_bytes()]),
        Err(Failure::Ungranted { why, .. }) => Hash::of_parts(&[b"refused ", portable(why).as_bytes()]),
        Err(Failure::Fault(_)) => return None,
    })
}

/// The workspace's path as it is spelt inside a JSON string.
fn escaped_workspace(job: &Job) -> String {
    let quoted = Json::of(&job.dir.to_string_lossy());
    quoted.as_str()[1..quoted.as_str().len() - 1].to_owned()
}

/// The file or folder that the arguments name.
fn named_path(arguments: &Json) -> String {
    #[derive(Default, Deserialize)]
    struct Named {
        file_path: Option<String>,
        path: Option<String>,
    }
    let named: Named = arguments.decode().unwrap_or_default();
    named.file_path.or(named.path).unwrap_or_default()
}

fn path_of(job: &Job, kind: ObservationKind, arguments: &Json) -> String {
    if !matches!(kind, ObservationKind::File | ObservationKind::Search) {
        return String::new();
    }
    let named = named_path(arguments);
    match normalize(&job.dir.join(&named)).strip_prefix(job.dir) {
        Ok(inside) => inside.to_string_lossy().into_owned(),
        // A tenant must not learn where its workspace is.
        Err(_) => named,
    }
}
