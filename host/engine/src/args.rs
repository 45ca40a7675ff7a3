//! Checks a run's args against the schema in its script's `meta.args`, before anything runs.
//!
//! The run records the args without their defaults. The guest adds those, so an edited default reaches a resumed run.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};
use wfx_agents::{Schema, Schemas};
use wfx_core::{Diagnostic, Json, Meta};

use crate::policy::{OldRun, RunOptions};
use crate::spelling::nearest;
use crate::{Engine, Error, Request, Source};

impl Engine {
    /// The options that the policy gives the request, with args that its script takes.
    pub(crate) async fn options_for(
        &self,
        request: &Request,
        source: &Source,
        old: Option<OldRun<'_>>,
    ) -> Result<RunOptions, Error> {
        let mut options = self.policy.resolve(&self.settings, request, source.graph.as_ref(), old)?;
        let script = &source.script;
        let is_new = old.is_none() || request.names_workflow() || request.args.is_some();
        let may_declare = source.graph.is_none() && script.source.contains("export") && script.source.contains("args");
        if is_new
            && may_declare
            && let Some(schema) = Box::pin(self.outline(script, false)).await?.meta.args
        {
            let _permit = self.scheduler.check().await;
            let schemas = Schemas::within(self.scheduler.share());
            let fitted = Box::pin(fit_args(&schemas, &schema, options.args.take(), request)).await;
            options.args = fitted.map_err(|problem| Diagnostic {
                message: format!("{}: {}", script.file, problem.message),
                ..problem
            })?;
        }
        Ok(options)
    }

    /// Checks the request's args if it has any, and else only that the script's schema can be used.
    pub async fn check_args(&self, meta: &Meta, request: &Request) -> Result<(), Error> {
        let schemas = Schemas::within(self.scheduler.share());
        match (&meta.args, &request.args) {
            (Some(schema), Some(args)) => _ = fit_args(&schemas, schema, Some(args.clone()), request).await?,
            (Some(schema), None) => _ = compile(&schemas, schema).await?,
            (None, _) => {}
        }
        Ok(())
    }
}

/// The args as the run records them. Each of the request's `text_args` takes the type that the schema gives it.
pub async fn fit_args(
    schemas: &Schemas,
    schema: &Json,
    given: Option<Json>,
    request: &Request,
) -> Result<Option<Json>, Diagnostic> {
    let text_args = &request.text_args;
    let compiled = compile(schemas, schema).await?;
    let root = &compiled.value;
    let names: Vec<&str> =
        root["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let usage = if names.is_empty() { None } else { Some(format!("its args are {:.1000}", names.join(", "))) };

    let mut args = given;
    let text = args.as_ref().and_then(|args| args.decode::<String>().ok());
    if let (Some(text), Some(&first)) = (text, names.first())
        && !types_of(root, root).contains(&"string")
    {
        args = Some(Json::of(&IndexMap::from([(first, typed(root, &root["properties"][first], &text, false)?)])));
    } else if let Some(mut fields) = args.as_ref().and_then(|args| args.decode::<IndexMap<String, Json>>().ok()) {
        if let Some(unknown) = fields.keys().find(|name| takes_only_declared(root) && !names.contains(&name.as_str())) {
            let help = nearest(unknown, &names).map(|name| format!("did you mean {name:?}?")).or(usage);
            return Err(Diagnostic { message: format!("there is no arg {:?}", cut(unknown)), position: None, help });
        }
        for name in text_args {
            if let Some(field) = fields.get_mut(name)
                && let Ok(text) = field.decode::<String>()
            {
                let is_from_file = request.file_args.contains(name);
                *field = typed(root, &root["properties"][name], &text, is_from_file)?;
            }
        }
        if !text_args.is_empty() {
            args = Some(Json::of(&fields));
        }
    }

    let mut value = match (&args, root.get("default")) {
        (Some(args), _) => args.decode().map_err(|error| format!("the args cannot be checked: {error}"))?,
        (None, Some(default)) => default.clone(),
        (None, None) if root.get("properties").is_some() || root.get("required").is_some() => json!({}),
        (None, None) => return Ok(None),
    };
    add_defaults(root, &mut value);
    match schemas.check(schema, &value.to_string()).await {
        Ok(_) => Ok(args),
        Err(errors) => {
            let lines: String = errors.lines().map(|line| format!("\n  args{}", line.replacen("/:", ":", 1))).collect();
            Err(Diagnostic { message: format!("the args do not fit `meta.args`{lines}"), position: None, help: usage })
        }
    }
}

async fn compile(schemas: &Schemas, schema: &Json) -> Result<Arc<Schema>, Diagnostic> {
    schemas.compile(schema).await.map_err(|why| format!("`meta.args` is an {why}").into())
}

/// A misspelt name is far more common than a wish for other fields, so a schema must ask for those.
fn takes_only_declared(schema: &Value) -> bool {
    let allows_others = schema.get("additionalProperties").is_some_and(|others| *others != Value::Bool(false));
    schema.get("properties").is_some() && !allows_others && schema.get("patternProperties").is_none()
}

fn cut(name: &str) -> &str {
    &name[..name.floor_char_boundary(100)]
}

/// The schema that a `$ref` leads to, or else the schema itself.
fn referent<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)).unwrap_or(schema)
}

/// The types that a schema names, directly or by its choices.
fn types_of<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a str> {
    let list = |value: &'a Value| value.as_array().into_iter().flatten();
    let schema = referent(root, schema);
    let mut types = Vec::new();
    for choice in list(&schema["anyOf"]).chain(list(&schema["oneOf"])).chain([schema]) {
        types.extend(list(&choice["type"]).chain([&choice["type"]]).filter_map(Value::as_str));
        let values = list(&choice["enum"]).chain(choice.get("const"));
        types.extend(values.map(|value| if value.is_string() { "string" } else { "other" }));
    }
    types
}

/// What a text stands for under a schema. Text that stands for nothing is left for the validator to refuse.
fn typed(root: &Value, schema: &Value, text: &str, is_from_file: bool) -> Result<Json, String> {
    let types = types_of(root, schema);
    if types.is_empty() || types.contains(&"string") {
        return Ok(Json::of(text));
    }
    let parsed = Json::parse(text.trim());
    // A path may begin with a bracket too, but then it does not end with one.
    let is_json_list = text.trim_start().starts_with('[') && text.trim_end().ends_with(']');
    if !types.contains(&"array") {
        return Ok(parsed.unwrap_or_else(|_| Json::of(text)));
    }
    if is_json_list {
        return parsed.map_err(|error| format!("the list {:?} is not JSON: {error}", cut(text.trim())));
    }
    let item_schema = &referent(root, schema)["items"];
    let is_nested = types_of(root, item_schema).contains(&"array");
    let separators: &[char] = if is_from_file || text.contains(['\n', '\r']) { &['\n', '\r'] } else { &[','] };
    let items = text.split(separators).map(str::trim).filter(|item| !item.is_empty());
    let items = items.map(|item| if is_nested { Ok(Json::of(item)) } else { typed(root, item_schema, item, false) });
    Ok(Json::of(&items.collect::<Result<Vec<_>, _>>()?))
}

/// Gives the value that the script will see, as `guest-runtime/prelude/args.js` makes it.
fn add_defaults(schema: &Value, value: &mut Value) {
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| add_defaults(&schema["items"], item)),
        (Value::Object(fields), Some(properties)) => {
            for (name, property) in properties {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
                if let Some(field) = fields.get_mut(name) {
                    add_defaults(property, field);
                }
            }
        }
        _ => {}
    }
}
