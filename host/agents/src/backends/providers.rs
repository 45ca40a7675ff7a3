//! The providers that the `api` back end can reach, and how a model's name leads to one.

use std::collections::BTreeMap;

use super::provider::{ANTHROPIC_TOKEN, Format, Provider, is_this_machine, variable};
use crate::{Error, Settings};

/// The models used when there is a key and no model is named, in order of preference.
pub const DEFAULTS: [(&str, &str); 3] =
    [("anthropic", "claude-sonnet-5-6"), ("openai", "gpt-5.5"), ("gemini", "gemini-3.5-flash")];

/// The model that each CLI takes for a tier, and by default. Only estimates rest on this, since a CLI reports the model
/// of each request.
pub const CLI_MODELS: [(&str, &str, &str); 6] = [
    ("claude", "default", "anthropic/claude-opus-5-6"),
    ("claude", "haiku", "anthropic/claude-haiku-5-5"),
    ("claude", "sonnet", "anthropic/claude-sonnet-5-6"),
    ("claude", "opus", "anthropic/claude-opus-5-6"),
    ("claude", "fable", "anthropic/claude-fable-5-2"),
    ("codex", "default", "openai/gpt-6.3-astra"),
];

const TIERS: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

/// The headers that Anthropic's and OpenAI's own clients take from the environment.
fn headers_from_environment(format: Format) -> BTreeMap<String, String> {
    let mut headers = BTreeMap::new();
    let named: &[_] = match format {
        Format::Anthropic => &[("authorization", "Bearer ", ANTHROPIC_TOKEN)],
        Format::Openai | Format::OpenaiResponses => {
            &[("openai-organization", "", "OPENAI_ORG_ID"), ("openai-project", "", "OPENAI_PROJECT_ID")]
        }
        Format::Gemini | Format::Ollama => &[],
    };
    for (header, start, name) in named {
        headers.extend(variable(name).map(|value| (header.to_string(), format!("{start}{value}"))));
    }
    if format == Format::Anthropic {
        let lines = variable("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default();
        let custom = lines.lines().filter_map(|line| line.split_once(':'));
        headers.extend(custom.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned())));
    }
    headers
}

pub struct Providers(pub BTreeMap<String, Provider>);

impl Providers {
    pub fn new(settings: &Settings) -> Self {
        let provider = |format, url_envs: &[&str], url: &str, key_envs: &[&str]| {
            let own_server = url_envs.iter().find_map(|name| variable(name));
            let set = key_envs.iter().find(|name| variable(name).is_some());
            // The vendor's own server always needs a key, and another one may not.
            let required = if own_server.is_none() { key_envs.first() } else { None };
            let key_env = set.or(required).map(|&name| name.to_owned());
            Provider {
                format,
                base_url: own_server.unwrap_or_else(|| url.to_owned()),
                key_env,
                headers: headers_from_environment(format),
            }
        };
        let openai = |format| provider(format, &["OPENAI_BASE_URL"], "https://api.openai.com/v1", &["OPENAI_API_KEY"]);
        let anthropic = provider(
            Format::Anthropic,
            &["ANTHROPIC_BASE_URL"],
            "https://api.anthropic.com",
            &["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN],
        );
        let gemini = provider(
            Format::Gemini,
            &["GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"],
            "https://generativelanguage.googleapis.com",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        );
        let mut ollama = provider(Format::Ollama, &["OLLAMA_HOST"], "localhost", &[]);
        // A bare host is reached without TLS, so it gets no key.
        if ollama.base_url.contains("://") || is_this_machine(&ollama.base_url) {
            ollama.key_env = variable("OLLAMA_API_KEY").map(|_| "OLLAMA_API_KEY".into());
        }
        let compatible = variable("OPENAI_BASE_URL").is_some();
        let built_in = [
            ("anthropic", anthropic),
            ("openai", openai(if compatible { Format::Openai } else { Format::OpenaiResponses })),
            ("openai-responses", openai(Format::OpenaiResponses)),
            ("gemini", gemini),
            ("ollama", ollama),
        ];
        let built_in = built_in.into_iter().map(|(name, provider)| (name.to_owned(), provider));
        Self(built_in.chain(settings.providers.clone()).collect())
    }

    /// Splits `provider/model`, if the first part is a provider.
    pub fn split<'a>(&self, model: &'a str) -> Option<(&'a str, &'a str)> {
        model.split_once('/').filter(|(provider, _)| self.0.contains_key(*provider))
    }

    /// Fails if `model` is a provider's whose key is not set.
    pub fn check_key(&self, model: &str) -> Result<(), Error> {
        let Some((name, _)) = self.split(model) else { return Ok(()) };
        let provider = &self.0[name];
        match &provider.key_env {
            Some(variable) if !provider.is_ready() => {
                Err(Error::NoKey { model: model.into(), variable: variable.clone() })
            }
            _ => Ok(()),
        }
    }

    /// The first provider that the environment has a key or a server for, with its default model.
    pub fn first_ready(&self) -> Option<(&'static str, &'static str)> {
        let with_key = DEFAULTS.into_iter().find(|(name, _)| self.0[*name].key().is_some());
        with_key.or_else(|| DEFAULTS.into_iter().find(|(name, _)| self.0[*name].is_ready()))
    }

    /// `name` as `provider/model`. A bare name goes to its maker if that is within reach, and else to `provider`.
    pub fn qualify(&self, name: &str, provider: &str) -> String {
        if self.split(name).is_some() {
            return name.to_owned();
        }
        format!("{}/{name}", vendor(name).filter(|&vendor| self.0[vendor].is_ready()).unwrap_or(provider))
    }
}

/// The built-in provider that makes a model with this bare name.
pub fn vendor(name: &str) -> Option<&'static str> {
    let vendors = [("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "gemini")];
    vendors.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, vendor)| vendor)
}

/// Whether `name` stands for a class of model, so that only an alias can give it meaning.
pub fn is_tier(name: &str, settings: &Settings) -> bool {
    TIERS.iter().any(|tier| tier.eq_ignore_ascii_case(name.trim_end_matches("[1m]")))
        || settings.aliases.values().any(|aliases| aliases.contains_key(name))
}

/// A model's name ends up in a URL and on a command line.
pub fn is_model_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-:/@+[]".contains(c);
    name.len() <= 200 && name.chars().all(allowed) && !name.starts_with('-') && !name.contains("..")
}
