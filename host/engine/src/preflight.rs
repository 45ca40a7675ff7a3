//! Finds what a workflow is seen to need and would not get, before anything is paid for.

use wfx_agents::Agents;
use wfx_core::{Hash, Issued, Json, Seq};

use crate::graph::Graph;
use crate::{Engine, Error, Source};

/// A script with none of these words asks for nothing by name, and need not be parsed a second time.
const TELLING_WORDS: [&str; 6] = ["agentType", "allowedTools", "tools", "bashCommandClamp", "isolation", "tool("];

impl Engine {
    /// A line for each agent type, tool, grant and confinement that is missing, with the flag that mends it.
    pub async fn shortfalls(&self, source: &Source, agents: &Agents) -> Result<Vec<String>, Error> {
        let calls = match &source.graph {
            Some(graph) => calls_of(graph),
            None if TELLING_WORDS.iter().any(|word| source.script.contains(word)) => {
                self.check(&source.script).await?.calls
            }
            None => Vec::new(),
        };
        Ok(agents.shortfalls(&calls).await)
    }
}

fn calls_of(graph: &Graph) -> Vec<Issued> {
    let calls = graph.nodes.iter().filter_map(|node| {
        let options = serde_json::json!({"allowedTools": node.options.allowed_tools.as_ref()?});
        Some(Issued {
            seq: Seq(0),
            key: Hash::default(),
            label: Some(format!("node {}", node.place.id)),
            phase: None,
            tool: None,
            prompt: String::new(),
            options: Some(Json::of(&options)),
        })
    });
    calls.collect()
}
