//! Checks a JSON workflow's references, puts its nodes in order, and adds the edges that the file leaves implicit.

use std::collections::HashMap;

use wfx_agents::Schemas;
use wfx_core::{Diagnostic, Json};

use super::expand::expand;
use super::file::{File, FileNode};
use super::model::{Condition, Graph, MOST_AT_ONCE, Node, NodeOptions, Place, Step};
use super::text::{Placed, Text, suggest};

/// Each is hashed at every start, and named in every prompt.
const MOST_INPUT_FILES: usize = 100;

pub(super) fn graph(mut file: File, text: &Text) -> Result<Graph, Vec<Diagnostic>> {
    if file.id.value.trim().is_empty() || file.nodes.is_empty() {
        return Err(vec![text.error(&file.id, "a workflow needs an id and at least one node", None)]);
    }
    if let Some(extra) = file.input_files.get(MOST_INPUT_FILES) {
        return Err(vec![text.error(extra, format!("a workflow has at most {MOST_INPUT_FILES} input files"), None)]);
    }
    let concurrency = text.within("concurrency", &file.concurrency, 1..=MOST_AT_ONCE).map_err(|error| [error])?;
    let agents = declared_agents(&file);
    file.nodes = expand(std::mem::take(&mut file.nodes), &file.roles, text).map_err(|error| [error])?;
    check(&file, &agents, text)?;
    let sorted = sort(&file.nodes, text).map_err(|cycle| [cycle])?;
    let nodes = sorted.iter().enumerate().map(|(i, node)| resolve(node, &sorted[..i], &file)).collect();
    let title = file.title.or(file.description);
    let input_files = file.input_files.into_iter().map(|name| name.value).collect();
    Ok(Graph { id: file.id.value, title, concurrency, input_files, nodes })
}

/// The ids of the agents under `agents`. In a file that has no such table, groups declare their own.
fn declared_agents(file: &File) -> Vec<String> {
    let members = file.nodes.iter().flat_map(|node| node.agents.iter().flatten());
    match &file.agents {
        Some(agents) => agents.keys().cloned().collect(),
        None => members.map(|member| member.agent_id.value.clone()).collect(),
    }
}

fn check(file: &File, agents: &[String], text: &Text) -> Result<(), Vec<Diagnostic>> {
    let ids: Vec<_> = file.nodes.iter().map(|node| node.id.value.as_str()).collect();
    let agents: Vec<_> = agents.iter().map(String::as_str).collect();
    let roles: Vec<_> = file.roles.keys().map(String::as_str).collect();
    let schemas = Schemas::default();
    let mut errors = Vec::new();
    for (i, node) in file.nodes.iter().enumerate() {
        let id = ids[i];
        let at_id = |wrong: bool, message: String| wrong.then(|| text.error(&node.id, message, None));
        let undeclared = |name: &&Placed<String>| node.deps.iter().all(|dep| dep.value != name.value);
        let tested = node.condition.as_ref().map(|condition| &condition.dependency);
        let found = [
            at_id(id.trim().is_empty(), "a node's id cannot be empty".into()),
            at_id(ids[..i].contains(&id), format!("two nodes have the id {id:?}")),
            at_id(node.step == Step::Call && node.prompt.is_none(), format!("node {id:?} has no \"prompt\"")),
            unknown(&node.deps, &ids, "node", text),
            unknown(&node.agent_id, &agents, "agent", text),
            unknown(&node.role, &roles, "role", text),
            tested.filter(undeclared).map(|name| text.error(name, "a condition tests one of the node's deps", None)),
            node.agent_concurrency.as_ref().map(|at| text.error(at, "agentConcurrency needs \"agents\"", None)),
            match (&node.provider, &node.model) {
                (Some(provider), None) => Some(text.error(provider, "a provider needs a model", Some("add \"model\""))),
                _ => None,
            },
            node.schema
                .as_ref()
                .and_then(|schema| Some(text.error(schema, schemas.get(&Json::of(&schema.value)).err()?, None))),
        ];
        // The parts of one written node repeat its mistakes.
        for error in found.into_iter().flatten() {
            if !errors.contains(&error) {
                errors.push(error);
            }
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The first of `names` that is not known. One is enough to mend, and a hostile file could hold a great many.
fn unknown<'a>(
    names: impl IntoIterator<Item = &'a Placed<String>>,
    known: &[&str],
    kind: &str,
    text: &Text,
) -> Option<Diagnostic> {
    let name = names.into_iter().find(|name| !known.contains(&name.value.as_str()))?;
    let help = suggest(&name.value, known.iter().copied(), &format!("{kind}s"));
    Some(text.error(name, format!("unknown {kind} {:?}", name.value), Some(&help)))
}

/// Each next node is the first in the file whose dependencies are all placed.
fn sort<'a>(nodes: &'a [FileNode], text: &Text) -> Result<Vec<&'a FileNode>, Diagnostic> {
    let index: HashMap<_, _> = nodes.iter().enumerate().map(|(i, node)| (&node.id.value, i)).collect();
    let needs: Vec<Vec<_>> =
        nodes.iter().map(|node| node.deps.iter().map(|dep| (dep, index[&dep.value])).collect()).collect();
    let mut placed = vec![false; nodes.len()];
    let mut sorted = Vec::new();
    while let Some(first) = placed.iter().position(|placed| !placed) {
        let waits_for = |i: usize| needs[i].iter().find(|&&(_, needed)| !placed[needed]);
        if let Some(next) = (first..nodes.len()).find(|&i| !placed[i] && waits_for(i).is_none()) {
            placed[next] = true;
            sorted.push(&nodes[next]);
            continue;
        }
        // Every node that is left waits for another, so following those waits leads into a cycle.
        let mut path = Vec::new();
        let mut at = first;
        while let Some(&(dep, needed)) = waits_for(at) {
            path.push(at);
            if let Some(start) = path.iter().position(|&i| i == needed) {
                let cycle: Vec<_> = path[start..].iter().chain([&needed]).map(|&i| &*nodes[i].id.value).collect();
                return Err(text.error(dep, format!("a cycle: {}", cycle.join(" needs ")), None));
            }
            at = needed;
        }
    }
    Ok(sorted)
}

fn resolve(node: &FileNode, earlier: &[&FileNode], file: &File) -> Node {
    let value = |placed: &Option<Placed<String>>| placed.as_ref().map(|placed| placed.value.clone());
    let id = |node: &&FileNode| node.id.value.clone();
    let (agent, role_id) = (value(&node.agent_id), value(&node.role));
    let role = role_id.as_ref().map(|role| &file.roles[role]);
    let tools = node.tools.as_ref().or(role.and_then(|role| role.tools.as_ref()));
    let mut deps = Vec::new();
    for dep in &node.deps {
        if !deps.contains(&dep.value) {
            deps.push(dep.value.clone());
        }
    }
    let model = match (&node.provider, &node.model) {
        (Some(provider), Some(model)) => Some(format!("{}/{model}", provider.value)),
        _ => node.model.clone(),
    };
    let in_the_way = |other: &&&FileNode| node.follows.as_ref() == Some(&other.id.value) || contend(node, other);
    let declared_title = || file.agents.as_ref()?.get(agent.as_ref()?)?.title.clone();
    Node {
        prompt: node.prompt.clone().unwrap_or_default(),
        options: NodeOptions {
            model,
            schema: node.schema.as_ref().map(|schema| schema.value.clone()),
            session: agent.clone(),
            role: role.and_then(|role| role.prompt.clone()),
            allowed_tools: tools.map(|tools| tools.iter().map(|tool| tool.to_lowercase()).collect()),
            retry_safe: node.retry_safe.unwrap_or_default(),
            retries: node.max_retries,
            timeout_ms: node.timeout_ms,
        },
        step: node.step.clone(),
        condition: node.condition.as_ref().map(|condition| Condition {
            dependency: condition.dependency.value.clone(),
            equals: condition.equals.clone(),
        }),
        behind: earlier.iter().filter(in_the_way).map(id).collect(),
        place: Place {
            id: node.id.value.clone(),
            title: node.title.clone(),
            deps,
            after: earlier.iter().rfind(|other| agent.is_some() && value(&other.agent_id) == agent).map(id),
            agent_title: declared_title().or_else(|| node.agent_title.clone()),
            agent,
            role: role.and_then(|role| role.title.clone()).or(role_id),
        },
    }
}

/// Whether two nodes write to the same resource.
fn contend(a: &FileNode, b: &FileNode) -> bool {
    let (Some(a), Some(b)) = (&a.write_resources, &b.write_resources) else { return false };
    !a.is_empty() && !b.is_empty() && (a.contains("*") || b.contains("*") || !a.is_disjoint(b))
}
