//! `workflows`: lists the saved workflows, with their args.

use console::style;
use serde_json::Value;

use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal::{self, safe_line};

pub async fn list(location: &Location, json: bool) -> anyhow::Result<Exit> {
    let saved: Vec<Value> = match location.client()? {
        Some(client) => client.get("workflows").await?,
        None => location.engine()?.saved().await.iter().map(serde_json::to_value).collect::<Result<_, _>>()?,
    };
    if json {
        terminal::out_json(&saved)?;
    } else if saved.is_empty() {
        terminal::say("There are no saved workflows. To save one, put its file in .claude/workflows/\n");
    } else {
        terminal::out(&saved.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(Exit::Ok)
}

fn describe(workflow: &Value) -> String {
    let file = workflow.get("path").unwrap_or(&workflow["file"]);
    let mut text = format!("{}  {}\n", style(text_of(&workflow["name"])).bold(), text_of(file));
    for about in [workflow.get("description"), workflow.get("when_to_use")].into_iter().flatten() {
        text += &format!("  {}\n", text_of(about));
    }
    let schema = &workflow["args"];
    let Some(properties) = schema["properties"].as_object() else {
        if !schema.is_null() {
            text += &describe_arg("args", schema, false);
        }
        return text;
    };
    for (name, property) in properties {
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        text += &describe_arg(&format!("--arg {}", safe_line(name)), property, is_required);
    }
    text
}

fn describe_arg(name: &str, schema: &Value, is_required: bool) -> String {
    let kind = match schema.get("enum").or(schema.get("type")) {
        Some(Value::Array(choices)) => choices.iter().map(text_of).collect::<Vec<_>>().join("|"),
        Some(kind) => text_of(kind),
        None => "any".into(),
    };
    let terms = match schema.get("default") {
        Some(default) => format!(", default {}", safe_line(&default.to_string())),
        None if is_required => ", required".into(),
        None => String::new(),
    };
    let about = schema.get("description").map(|about| format!(": {}", text_of(about))).unwrap_or_default();
    format!("    {name} ({kind}{terms}){about}\n")
}

fn text_of(value: &Value) -> String {
    safe_line(&value.as_str().map_or_else(|| value.to_string(), String::from))
}
