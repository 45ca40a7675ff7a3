//! Markdown with YAML front matter, as agent definitions, skills and rules are written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub struct Document {
    /// The lines between the two `---`, without their common margin.
    front: Option<Vec<String>>,
    pub body: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected names, as a list or with commas between them")]
enum Names {
    List(Vec<String>),
    Line(String),
}

impl Document {
    pub fn parse(text: &str) -> Self {
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').trim_start().lines().collect();
        let mut parts = lines.splitn(3, |line| line.trim_end() == "---");
        let (Some([]), Some(front), Some(body)) = (parts.next(), parts.next(), parts.next()) else {
            return Self { front: None, body: lines.join("\n").trim().to_owned() };
        };
        let indents = front.iter().filter(|line| !line.trim().is_empty());
        let margin = indents.map(|line| line.len() - line.trim_start_matches(' ').len()).min().unwrap_or(0);
        let front = front.iter().map(|line| line.get(margin..).unwrap_or_default().to_owned()).collect();
        Self { front: Some(front), body: body.join("\n").trim().to_owned() }
    }

    /// Fails if a field could be written in a way that [`Document::get`] would miss.
    pub fn require_front_matter(&self) -> Result<(), String> {
        match &self.front {
            None => Err("it must open with front matter between two `---` lines".into()),
            Some(front) if front.iter().any(|line| line.starts_with('{')) => {
                Err("write its front matter as one `key: value` a line".into())
            }
            Some(_) => Ok(()),
        }
    }

    /// Each key in lower case with no `-` or `_`, and as it is written.
    pub fn keys(&self) -> impl Iterator<Item = (String, &str)> {
        self.front.iter().flatten().filter_map(|line| key_of(line)).map(|key| (plain(key), key))
    }

    /// The lines of one field, its key included.
    pub fn raw(&self, key: &str) -> Option<String> {
        let front = self.front.as_ref()?;
        let start = front.iter().position(|line| key_of(line).is_some_and(|own| plain(own) == plain(key)))?;
        let more = front[start + 1..].iter().take_while(|line| !opens_key(line)).count();
        Some(front[start..=start + more].join("\n"))
    }

    /// Each field is parsed alone, because the `description` of many real files is not valid YAML.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        let Some(lines) = self.raw(key) else { return Ok(None) };
        let entry: BTreeMap<String, Option<T>> =
            serde_saphyr::from_str(&lines).map_err(|error| format!("`{key}`: {error}"))?;
        Ok(entry.into_values().next().flatten())
    }

    /// A field that is only shown to a model, and so need not be valid YAML.
    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).unwrap_or_else(|_| Some(self.raw(key)?.split_once(':')?.1.trim().to_owned()))
    }

    pub fn names(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        Ok(self.get(key)?.map(|names| match names {
            Names::List(names) => names,
            Names::Line(line) => split_names(&line),
        }))
    }
}

/// Splits at commas and spaces, but not inside the brackets of a rule.
pub fn split_names(line: &str) -> Vec<String> {
    let mut depth = 0;
    let between = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    line.split(between).filter(|name| !name.is_empty()).map(String::from).collect()
}

fn opens_key(line: &str) -> bool {
    line.starts_with(|c: char| c.is_alphanumeric() || "\"'_".contains(c))
}

fn key_of(line: &str) -> Option<&str> {
    opens_key(line).then(|| line.split(':').next().unwrap_or_default().trim_end().trim_matches(['"', '\'']))
}

fn plain(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}
