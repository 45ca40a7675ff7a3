//! A model whose answer is a function of what it read. Its prompt says which tools to use.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::model::{Model, Reply, Request};

/// Defines `task(name, uses, input, options)` for a script. `uses` are pairs of a tool and its arguments. A task whose
/// name begins with `write` answers from its first use alone, and one that begins with `count` from their lines alone.
pub const TASK: &str = "const task = (name, uses = [], input = '', options = {}) =>
  agent(`TASK${JSON.stringify({ name, uses, input })}END`, { label: name, ...options })\n";

/// A task that the model has answered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Answered {
    pub name: String,
    /// A digest of the prompt and of all that the tools gave.
    pub seen: u64,
}

#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<Vec<Answered>>>);

impl Tasks {
    pub fn model(&self) -> Model {
        let tasks = self.clone();
        Model::start(move |request| tasks.reply(request))
    }

    /// The tasks that were answered since this was last called, sorted by name.
    pub fn take(&self) -> Vec<Answered> {
        let mut answered = std::mem::take(&mut *self.0.lock().unwrap());
        answered.sort();
        answered
    }

    pub fn take_names(&self) -> Vec<String> {
        self.take().into_iter().map(|task| task.name).collect()
    }

    fn reply(&self, request: &Request) -> Reply {
        let Some(prompt) = find_task(&request.body) else { return Reply::text("no task") };
        let task: Value = serde_json::from_str(prompt).unwrap();
        let results = request.results();
        if let Some(next) = task["uses"].get(results.len()) {
            let tool = request.tools().into_iter().find(|name| name.ends_with(next[0].as_str().unwrap()));
            return Reply::tool(tool.unwrap(), next[1].clone());
        }
        let name = task["name"].as_str().unwrap();
        self.0.lock().unwrap().push(Answered { name: name.into(), seen: digest((prompt, &results)) });
        Reply::text(if name.starts_with("write") {
            format!("{:x}", digest((prompt, &results[0])))
        } else if name.starts_with("count") {
            results.iter().map(|result| result.lines().count()).sum::<usize>().to_string()
        } else {
            format!("{:x} {:.200}", digest((prompt, &results)), results.concat())
        })
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn find_task(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(text.split_once("TASK")?.1.rsplit_once("END")?.0),
        Value::Array(items) => items.iter().find_map(find_task),
        Value::Object(fields) => fields.values().find_map(find_task),
        _ => None,
    }
}
