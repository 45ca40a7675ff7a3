//! Checks a JSON workflow's references, puts its nodes in order, and adds the edges between an agent's stages.

use std::collections::HashMap;

use wfx_core::{Diagnostic, Json};

use super::file::{File, FileNode, Placed, Text, suggest};
use super::{Graph, Node, NodeOptions, Place};

const MOST_NODES: usize = 100;

pub(super) fn graph(file: File, text: &Text) -> Result<Graph, Vec<Diagnostic>> {
    let errors = check(&file, text);
    if !errors.is_empty() {
        return Err(errors);
    }
    let mut latest_stage = HashMap::new();
    let nodes = sort(&file.nodes, text).map_err(|cycle| vec![cycle])?.into_iter().map(|node| {
        let after = node.agent_id.as_ref().and_then(|agent| latest_stage.insert(&agent.value, node.id.value.clone()));
        resolve(node, after, &file)
    });
    let nodes = nodes.collect();
    let concurrency = file.concurrency.map(|placed| placed.value);
    Ok(Graph { id: file.id.value, title: file.title.or(file.description), concurrency, nodes })
}

fn check(file: &File, text: &Text) -> Vec<Diagnostic> {
    let Some(last) = file.nodes.last() else {
        return vec![text.error(&file.id, "the workflow has no nodes".into(), None)];
    };
    if file.nodes.len() > MOST_NODES {
        let help = Some("write a script for more".into());
        return vec![text.error(&last.id, format!("a workflow has at most {MOST_NODES} nodes"), help)];
    }
    let mut errors = Vec::new();
    if let Some(placed) = &file.concurrency
        && let Err(message) = super::concurrency(Some(placed.value))
    {
        errors.push(text.error(placed, message, None));
    }
    let ids: Vec<_> = file.nodes.iter().map(|node| node.id.value.as_str()).collect();
    let agents: Vec<_> = file.agents.keys().map(String::as_str).collect();
    let roles: Vec<_> = file.roles.keys().map(String::as_str).collect();
    for (i, node) in file.nodes.iter().enumerate() {
        if ids[i].is_empty() || ids[..i].contains(&ids[i]) {
            errors.push(text.error(&node.id, format!("the id {:?} is empty or already taken", ids[i]), None));
        }
        errors.extend(unknown(&node.deps, &ids, "node", text));
        errors.extend(unknown(&node.agent_id, &agents, "agent", text));
        errors.extend(unknown(&node.role, &roles, "role", text));
        if let (Some(provider), None) = (&node.provider, &node.model) {
            errors.push(text.error(provider, "a provider needs a model".into(), Some("add \"model\"".into())));
        }
        if let Some(schema) = &node.schema
            && let Err(message) = crate::control::schema_checker().terms(
                &wfx_core::Issued {
                    seq: wfx_core::Seq(0),
                    key: Default::default(),
                    label: None,
                    phase: None,
                    prompt: String::new(),
                    options: None,
                },
                &wfx_core::Options { schema: Some(Json::of(&schema.value)), ..Default::default() },
            )
        {
            errors.push(text.error(schema, message, None));
        }
    }
    errors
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
    Some(text.error(name, format!("unknown {kind} {:?}", name.value), Some(help)))
}

/// Each next node is the first in the file whose dependencies are all placed.
fn sort<'a>(nodes: &'a [FileNode], text: &Text) -> Result<Vec<&'a FileNode>, Diagnostic> {
    let mut left: Vec<_> = nodes.iter().collect();
    let mut sorted = Vec::new();
    while !left.is_empty() {
        let unplaced: HashMap<_, _> = left.iter().map(|&node| (&node.id.value, node)).collect();
        let waits_for = |node: &'a FileNode| node.deps.iter().find(|dep| unplaced.contains_key(&dep.value));
        if let Some(next) = left.iter().position(|node| waits_for(node).is_none()) {
            sorted.push(left.remove(next));
            continue;
        }
        let mut path = vec![left[0].id.value.as_str()];
        let mut node = left[0];
        while let Some(dep) = waits_for(node) {
            let seen = path.iter().position(|id| *id == dep.value);
            path.push(&dep.value);
            if let Some(start) = seen {
                return Err(text.error(dep, format!("a cycle: {}", path[start..].join(" needs ")), None));
            }
            node = unplaced[&dep.value];
        }
    }
    Ok(sorted)
}

fn resolve(node: &FileNode, after: Option<String>, file: &File) -> Node {
    let value = |placed: &Option<Placed<String>>| placed.as_ref().map(|placed| placed.value.clone());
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
    Node {
        prompt: node.prompt.clone(),
        options: NodeOptions {
            model,
            schema: node.schema.as_ref().map(|schema| schema.value.clone()),
            session: agent.clone(),
            role: role.and_then(|role| role.prompt.clone()),
            allowed_tools: tools.map(|tools| tools.iter().map(|tool| tool.to_lowercase()).collect()),
            retry_safe: node.retry_safe,
        },
        place: Place {
            id: node.id.value.clone(),
            title: node.title.clone(),
            deps,
            after,
            agent_title: node.agent_title.clone().or_else(|| file.agents[agent.as_ref()?].title.clone()),
            agent,
            role: role.and_then(|role| role.title.clone()).or(role_id),
        },
    }
}
