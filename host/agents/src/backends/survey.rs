//! Lists the back ends and providers that this machine can use.

use std::collections::BTreeMap;

use serde::Serialize;

use super::BACKENDS;
use super::models::choose_backend;
use super::provider::Format;
use super::providers::Providers;
use crate::{Settings, secrets};

/// What this machine offers, for `wfx models`. Making it sends no request.
#[derive(Serialize)]
pub struct Survey {
    /// What `auto` stands for.
    pub agent: Option<String>,
    pub model: Option<String>,
    pub backends: Vec<BackendEntry>,
    pub providers: Vec<ProviderEntry>,
    pub aliases: BTreeMap<String, BTreeMap<String, String>>,
    pub routes: Vec<String>,
}

#[derive(Serialize)]
pub struct BackendEntry {
    pub name: String,
    pub ready: bool,
    pub detail: String,
}

#[derive(Serialize)]
pub struct ProviderEntry {
    pub name: String,
    pub ready: bool,
    pub format: Format,
    pub endpoint: String,
    pub key_env: Option<String>,
}

impl Survey {
    pub fn take(settings: &Settings) -> Self {
        let providers = Providers::new(settings);
        let agent = choose_backend(settings.model.as_deref(), settings).ok();
        let on_api = agent.as_ref().is_some_and(|agent| agent.is("api"));
        let entry = |registration: &super::Registration| {
            let found = (registration.detect)(settings);
            BackendEntry { name: registration.usage(), ready: found.is_ok(), detail: found.unwrap_or_else(|why| why) }
        };
        Self {
            model: match super::api::detect(settings) {
                Ok(model) if on_api => Some(model),
                _ => settings.model.clone(),
            },
            agent: agent.map(|agent| agent.without_credentials()),
            backends: BACKENDS.iter().map(entry).collect(),
            providers: (providers.0.into_iter())
                .map(|(name, provider)| ProviderEntry {
                    name,
                    ready: provider.is_ready(),
                    format: provider.format,
                    endpoint: secrets::without_login(&provider.url("")),
                    key_env: provider.key_env,
                })
                .collect(),
            aliases: settings.aliases.clone(),
            routes: settings.routes.keys().cloned().collect(),
        }
    }
}
