//! Spells out groups and review loops as plain nodes, so that each call has an id that an edit elsewhere keeps.

use std::collections::BTreeMap;

use serde_json::json;
use wfx_core::{Diagnostic, Json};

use super::file::{FileNode, Part, ReviewLoop, Role};
use super::model::{MOST_AT_ONCE, Step};
use super::text::{Placed, Text};

const MOST_NODES: usize = 100;
/// Each node gets a copy of its role and of what it takes from its group, so a small file can stand for a vast one.
const MOST_BYTES: usize = 4 << 20;
/// An id is repeated in every node that waits for it.
const LONGEST_ID: usize = 256;
const MOST_ROUNDS: u32 = 50;
const DEFAULT_ROUNDS: u32 = 3;

struct Expansion<'a> {
    nodes: Vec<FileNode>,
    bytes: usize,
    roles: &'a BTreeMap<String, Role>,
    text: &'a Text<'a>,
}

pub(super) fn expand(
    written: Vec<FileNode>,
    roles: &BTreeMap<String, Role>,
    text: &Text,
) -> Result<Vec<FileNode>, Diagnostic> {
    let mut expansion = Expansion { nodes: Vec::new(), bytes: 0, roles, text };
    for mut node in written {
        match (node.agents.take(), node.review_loop.take()) {
            (Some(_), Some(_)) => Err(text.error(&node.id, "a node cannot have both agents and a reviewLoop", None)),
            (Some(members), None) => expansion.group(&node, members),
            (None, Some(review_loop)) => expansion.rounds(&node, &review_loop),
            (None, None) => expansion.push(node),
        }?;
    }
    Ok(expansion.nodes)
}

impl Expansion<'_> {
    fn push(&mut self, node: FileNode) -> Result<(), Diagnostic> {
        let role = node.role.as_ref().and_then(|role| self.roles.get(&role.value));
        self.bytes += Json::of(&(&node, role)).as_str().len();
        let (limit, help) = if node.id.value.len() > LONGEST_ID {
            (format!("a node's id has at most {LONGEST_ID} bytes"), "put the rest in \"title\"")
        } else if self.nodes.len() == MOST_NODES {
            let help = "members of groups and rounds of loops count too; write a script for more";
            (format!("a workflow has at most {MOST_NODES} nodes"), help)
        } else if self.bytes > MOST_BYTES {
            let help = "each counts its role and what it takes from its group or loop; move long texts to files";
            (format!("a workflow's nodes come to at most {MOST_BYTES} bytes"), help)
        } else {
            self.nodes.push(node);
            return Ok(());
        };
        Err(self.text.error(&node.id, limit, Some(help)))
    }

    fn group(&mut self, node: &FileNode, members: Vec<Part>) -> Result<(), Diagnostic> {
        let text = self.text;
        if members.is_empty() || node.agent_id.is_some() {
            return Err(text.error(&node.id, "a group needs at least one member, and has no agentId of its own", None));
        }
        let at_once = text.within("agentConcurrency", &node.agent_concurrency, 1..=MOST_AT_ONCE)?;
        let mut ids: Vec<Placed<String>> = Vec::new();
        let mut names = Vec::new();
        for member in members {
            let name = member.id.clone().ok_or_else(|| text.error(&member.agent_id, "a member needs an id", None))?;
            let ahead = at_once.and_then(|at_once| ids.len().checked_sub(at_once as usize));
            let id = name.with(format!("{}/agent/{}", node.id.value, name.value));
            self.push(FileNode { follows: ahead.map(|i| ids[i].value.clone()), ..part_of(node, member, id.clone()) })?;
            ids.push(id);
            names.push(name.value);
        }
        self.push(closing(node, ids, Step::Collect(names)))
    }

    fn rounds(
        &mut self,
        node: &FileNode,
        ReviewLoop { max_rounds, review, fix }: &ReviewLoop,
    ) -> Result<(), Diagnostic> {
        let text = self.text;
        let last = text.within("maxRounds", max_rounds, 1..=MOST_ROUNDS)?.unwrap_or(DEFAULT_ROUNDS);
        if review.agent_id.value == fix.agent_id.value {
            return Err(text.error(&fix.agent_id, "an agent cannot review its own fixes", Some("use two agents")));
        }
        if let Some(schema) = &review.schema {
            return Err(text.error(schema, "a review always answers with a verdict and findings", Some("remove this")));
        }
        if let Some(condition) = [&node.condition, &review.condition, &fix.condition].into_iter().flatten().next() {
            return Err(text.error(&condition.dependency, "a review loop cannot have a condition", None));
        }
        let id = |side: &str, round: u32| node.id.with(format!("{}/{side}/{round}", node.id.value));
        let after_review = |round| Step::Round(id("review", round).value);
        for round in 1..=last {
            let mut reviewing = part_of(node, review.clone(), id("review", round));
            reviewing.schema = Some(node.id.with(review_schema()));
            if round > 1 {
                let mut fixing = part_of(node, fix.clone(), id("fix", round - 1));
                fixing.deps.push(id("review", round - 1));
                reviewing.deps = vec![fixing.id.clone(), id("review", round - 1)];
                fixing.step = after_review(round - 1);
                reviewing.step = after_review(round - 1);
                self.push(fixing)?;
            }
            self.push(reviewing)?;
        }
        self.push(closing(node, vec![id("review", last)], Step::Verdict))
    }
}

fn review_schema() -> serde_json::Value {
    let finding = json!({
        "type": "object",
        "required": ["message", "evidence"],
        "properties": { "message": { "type": "string" }, "evidence": { "type": "string" } },
    });
    json!({
        "type": "object",
        "required": ["verdict", "findings"],
        "properties": {
            "verdict": { "type": "string", "enum": ["approved", "changes-required"] },
            "findings": { "type": "array", "items": finding, "description": "What must change. Empty when approved." },
        },
    })
}

fn part_of(node: &FileNode, part: Part, id: Placed<String>) -> FileNode {
    let node = node.clone();
    FileNode {
        id,
        prompt: Some(part.prompt),
        agent_id: Some(part.agent_id),
        title: part.title.or(node.title),
        provider: part.provider.or(node.provider),
        model: part.model.or(node.model),
        schema: part.schema.or(node.schema),
        retry_safe: part.retry_safe.or(node.retry_safe),
        role: part.role.or(node.role),
        tools: part.tools.or(node.tools),
        agent_title: part.agent_title.or(node.agent_title),
        timeout_ms: part.timeout_ms.or(node.timeout_ms),
        max_retries: part.max_retries.or(node.max_retries),
        write_resources: part.write_resources.or(node.write_resources),
        condition: part.condition.or(node.condition),
        deps: node.deps,
        ..FileNode::default()
    }
}

/// The node that keeps the written one's id, and so stands for all its parts.
fn closing(node: &FileNode, deps: Vec<Placed<String>>, step: Step) -> FileNode {
    FileNode { id: node.id.clone(), title: node.title.clone(), deps, step, ..FileNode::default() }
}
