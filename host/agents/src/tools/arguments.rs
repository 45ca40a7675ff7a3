//! Reads a tool call's arguments as models write them.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wfx_core::{Json, ToolError};

/// These are read before a step starts as well as when it runs, since the command decides which grants it needs.
#[derive(Deserialize)]
pub struct BashArguments {
    pub command: String,
    pub timeout: Option<u64>,
}

pub fn parse<T: DeserializeOwned>(arguments: &Json) -> Result<T, ToolError> {
    let mut fields: Map<_, _> = arguments.decode().map_err(|_| malformed("they must be one valid JSON object"))?;
    // Models write `null` for an argument that they mean to leave out.
    fields.retain(|_, value| !value.is_null());
    let mut arguments = Value::Object(fields);
    loop {
        let error = match serde_path_to_error::deserialize(&arguments) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let field = error.path().to_string();
        let Some(value) = arguments.get_mut(&field) else { return Err(malformed(error.inner())) };
        let why = error.inner().to_string().replace("usize", "a whole number").replace("u64", "a whole number");
        *value = coerce(value).ok_or_else(|| malformed(format!("`{field}`: {why}")))?;
    }
}

/// The number or truth value that a model meant by `"2"`, `2.0` or `"True"`.
fn coerce(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => {
            serde_json::from_str(&text.to_lowercase()).ok().filter(|it: &Value| it.is_number() || it.is_boolean())
        }
        Value::Number(number) if number.is_f64() => {
            number.as_f64().filter(|number| number.fract() == 0.0).map(|number| (number as i64).into())
        }
        _ => None,
    }
}

pub fn malformed(why: impl std::fmt::Display) -> ToolError {
    ToolError::new(ToolError::INVALID_ARGUMENTS, format!("malformed arguments: {why}"))
}
