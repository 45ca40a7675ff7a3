//! Reports what a script's literals show it to need and the run lacks, before anything is paid for.

use wfx_core::{Grant, Issued, Json, Missing, Options, ToolRequest, grant_list};

use crate::Agents;
use crate::backends::BackendKind;
use crate::call_spec::{CallKind, CallSpec};
use crate::mcp::config_flag;
use crate::permissions::Tool;
use crate::workspace::confine::{Mechanism, ONLY_READS};

impl Agents {
    /// A line for each thing that is missing. `calls` are those that the script's literals show, labelled with their
    /// places. It may never make some of them, so none of this stops a run.
    pub async fn shortfalls(&self, calls: &[Issued]) -> Vec<String> {
        if self.run.backend_kind == BackendKind::Hosted {
            return Vec::new();
        }
        let mut lines = self.run.project.instructions().notices.clone();
        let mut missing = Missing::default();
        let mut runs_commands = false;
        for call in calls {
            let place = call.label.as_deref().unwrap_or("the script");
            let spec = match options_of(call).and_then(|options| CallSpec::new(&self.run, &options)) {
                Ok(spec) => spec,
                Err(why) => {
                    lines.push(format!("{place}: {why}"));
                    continue;
                }
            };
            lines.extend(spec.problem.iter().map(|problem| format!("{place}: {problem}")));
            lines.extend(spec.notices.iter().cloned());
            if !spec.missing.is_empty() {
                lines.push(format!("{place} needs --allow {}", grant_list(&spec.missing.grants)));
            } else if !spec.wanted.is_empty() {
                lines.push(format!("{place} has an agent type whose tools need --allow {}", grant_list(&spec.wanted)));
            }
            missing.add(&spec.missing);
            missing.add(&self.run.servers.missing(spec.wanted.clone()));
            runs_commands |= match &spec.kind {
                CallKind::Step(request, None) => Tool::named(&request.name) == Some(Tool::Bash),
                _ => spec.permissions.is_restricted() && spec.permissions.lists(Tool::Bash),
            };
        }
        if !missing.is_empty() {
            // `--allow` replaces a run's grants, so this repeats those that it has.
            let grants = grant_list(self.run.config.grants.union(&missing.grants));
            let files: String =
                missing.mcp_configs.iter().map(|file| format!(" {}", config_flag(file.as_ref()))).collect();
            lines.push(format!("to grant all that the script is seen to need: --allow {grants}{files}"));
        }
        lines.extend(self.confinement_problem(runs_commands, &missing).await);
        let mut seen = std::collections::HashSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        lines
    }

    async fn confinement_problem(&self, runs_commands: bool, missing: &Missing) -> Option<String> {
        let wants = |grant: Grant| grant.is_in(&self.run.config.grants) || missing.grants.contains(&grant);
        let has_shell = [Grant::Shell, Grant::Git, Grant::Github].into_iter().any(wants);
        let is_waived = self.run.config.waives_confinement();
        // A command that answers calls is not confined, so only a script's own steps would be.
        let is_used = runs_commands || (has_shell && self.run.backend_kind == BackendKind::Confined);
        if !is_used || (is_waived && has_shell) {
            return None;
        }
        match Mechanism::find().await {
            Err(why) => Some(why.into()),
            Ok(mechanism) if mechanism.only_reads() && has_shell && (wants(Grant::Write) || wants(Grant::Git)) => {
                Some(ONLY_READS.into())
            }
            Ok(_) => None,
        }
    }
}

/// What a merge needs does not depend on its worktree, whose name is seldom a literal.
fn options_of(call: &Issued) -> Result<Options, String> {
    if call.tool.as_deref() != Some(ToolRequest::MERGE) {
        return Options::of(call);
    }
    Options::of(&Issued { options: Some(Json::of(&serde_json::json!({ "worktree": "any" }))), ..call.clone() })
}
