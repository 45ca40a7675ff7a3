//! Expands the environment variables that the settings and the definitions of MCP servers name.

/// Fills in `${NAME}` and `${NAME:-default}` from the environment, as Claude Code does.
pub fn expanded(text: &str) -> Result<String, String> {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inside, after)) = after.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = std::env::var(name).ok().or(default.map(String::from));
        result += before;
        result += &value.ok_or_else(|| format!("its definition needs the variable {name}, which is not set"))?;
        rest = after;
    }
    Ok(result + rest)
}
