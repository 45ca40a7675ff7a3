//! The providers that the `api` back end can reach, and how a model's name leads to one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Settings};

/// The wire format of a provider's API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Anthropic,
    /// Chat Completions.
    #[default]
    Openai,
    OpenaiResponses,
    Gemini,
    Ollama,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    #[serde(default)]
    pub format: Format,
    pub base_url: String,
    /// The variable that holds the key, if the server needs one.
    pub key_env: Option<String>,
}

/// The models used when there is a key and no model is named, in order of preference.
const DEFAULTS: [(&str, &str); 3] =
    [("anthropic", "claude-sonnet-5-6"), ("openai", "gpt-5.5"), ("gemini", "gemini-3.5-flash")];

const TIERS: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Provider {
    pub fn key(&self) -> Option<String> {
        variable(self.key_env.as_deref()?)
    }

    pub fn is_ready(&self) -> bool {
        self.key_env.is_none() || self.key().is_some()
    }

    /// The URL that the format's paths are appended to. Each vendor's own clients add the version like this.
    pub fn endpoint(&self) -> String {
        let base = self.base_url.trim_end_matches('/');
        let local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|host| base.starts_with(host));
        let scheme = match base.contains("://") {
            true => "",
            // A key leaves this machine in the clear only if the operator writes `http://`.
            false if self.key_env.is_some() && !local => "https://",
            false => "http://",
        };
        let rest = match self.format {
            Format::Anthropic if !base.ends_with("/v1") => "/v1",
            Format::Gemini if !base.ends_with("/v1beta") && !base.ends_with("/v1") => "/v1beta",
            Format::Ollama if !base.contains(':') => ":11434",
            _ => "",
        };
        format!("{scheme}{base}{rest}/")
    }
}

pub struct Providers(pub BTreeMap<String, Provider>);

impl Providers {
    pub fn new(settings: &Settings) -> Self {
        let provider = |format, url_envs: &[&str], url: &str, key_envs: &[&str]| {
            let own_server = url_envs.iter().find_map(|name| variable(name));
            let set = key_envs.iter().find(|name| variable(name).is_some());
            let key_env = set.or(key_envs.first().filter(|_| own_server.is_none())).map(|&name| name.to_owned());
            Provider { format, base_url: own_server.unwrap_or_else(|| url.to_owned()), key_env }
        };
        let openai = |format| provider(format, &["OPENAI_BASE_URL"], "https://api.openai.com/v1", &["OPENAI_API_KEY"]);
        let anthropic =
            provider(Format::Anthropic, &["ANTHROPIC_BASE_URL"], "https://api.anthropic.com", &["ANTHROPIC_API_KEY"]);
        let gemini = provider(
            Format::Gemini,
            &["GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"],
            "https://generativelanguage.googleapis.com",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        );
        let compatible = variable("OPENAI_BASE_URL").is_some();
        let built_in = [
            ("anthropic", anthropic),
            ("openai", openai(if compatible { Format::Openai } else { Format::OpenaiResponses })),
            ("openai-responses", openai(Format::OpenaiResponses)),
            ("gemini", gemini),
            ("ollama", provider(Format::Ollama, &["OLLAMA_HOST"], "localhost", &[])),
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
        let lacking = self.split(model).map(|(name, _)| &self.0[name]).filter(|provider| !provider.is_ready());
        let variable = lacking.and_then(|provider| provider.key_env.clone());
        variable.map_or(Ok(()), |variable| Err(Error::NoKey { model: model.into(), variable }))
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
        format!("{}/{name}", maker(name).filter(|&maker| self.0[maker].is_ready()).unwrap_or(provider))
    }
}

/// The built-in provider that makes a model with this bare name.
pub fn maker(name: &str) -> Option<&'static str> {
    let makers = [("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "gemini")];
    makers.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, maker)| maker)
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
