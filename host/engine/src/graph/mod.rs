//! JSON workflows. A file is checked and ordered here, and then runs as the `args` of one built-in script, so that
//! journal, resume and audit need no second path.

mod expand;
mod file;
mod model;
mod order;
mod rows;
mod text;

use wfx_core::{Call, Diagnostic, Header, Json, Script, State};

pub use self::file::json_schema;
use self::model::MOST_AT_ONCE;
pub use self::model::{Condition, Graph, Node, NodeOptions, Place, Step};
pub use self::rows::NodeRow;

const SCRIPT: &str = include_str!("run.js");

/// No script can begin with `{"`.
pub(crate) fn is_graph(file: &str, text: &str) -> bool {
    let opening = text.trim_start_matches('\u{feff}').trim_start().strip_prefix('{');
    file.to_lowercase().ends_with(".json") || opening.is_some_and(|rest| rest.trim_start().starts_with('"'))
}

pub(crate) fn concurrency(chosen: Option<u32>) -> Result<u32, String> {
    match chosen.unwrap_or(1) {
        chosen @ 1..=MOST_AT_ONCE => Ok(chosen),
        _ => Err(format!("a JSON workflow's concurrency is 1 to {MOST_AT_ONCE}")),
    }
}

impl Graph {
    pub fn parse(file: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let text = text::Text { file, text: text.trim_start_matches('\u{feff}') };
        order::graph(text.parse().map_err(|error| vec![error])?, &text)
    }

    /// The workflow that a run is of, if it is of one.
    pub fn of(header: &Header) -> Option<Self> {
        if !header.is_graph() {
            return None;
        }
        header.args.as_ref()?.decode().ok()
    }

    pub(crate) fn script(&self, file: String) -> Script {
        let description = Json::of(self.title.as_deref().unwrap_or(&self.id));
        let meta = format!("export const meta = {{ name: {}, description: {description} }}", Json::of(&self.id));
        Script::new(file, format!("{meta}\n\n{SCRIPT}"))
    }

    /// Refuses an edit to a stage that is already part of its agent's history in `old`.
    pub(crate) fn check_history(&self, old: &State) -> Result<(), String> {
        let has_run = |call: &&Call| call.answer().is_some() || (call.has_replies() && call.failure().is_none());
        let ran: Vec<_> = old.calls.iter().filter(has_run).filter_map(|call| call.issued.label.as_ref()).collect();
        for was in Self::of(&old.header).filter(|graph| graph.id == self.id).iter().flat_map(|graph| &graph.nodes) {
            let now = self.nodes.iter().find(|node| node.place.id == was.place.id);
            if let (Some(agent), Some(what)) = (&was.place.agent, now.and_then(|now| now.changed_since(was)))
                && ran.contains(&&was.place.id)
            {
                return Err(format!(
                    "history mismatch: stage {:?} of agent {agent:?} has already run in run {}, and its {what} changed\n\
                     Give the workflow a new `id`, or start over with `wfx exec --fresh`",
                    was.place.id,
                    old.id(),
                ));
            }
        }
        Ok(())
    }
}

impl Node {
    fn changed_since(&self, was: &Self) -> Option<&'static str> {
        let changes = [
            ("prompt", self.prompt != was.prompt),
            ("role", self.options.role != was.options.role),
            ("tools", self.options.allowed_tools != was.options.allowed_tools),
            ("dependencies", self.place.deps != was.place.deps),
            ("agent", self.place.agent != was.place.agent),
            ("place among the agent's stages", self.place.after != was.place.after),
        ];
        changes.into_iter().find_map(|(what, changed)| changed.then_some(what))
    }
}
