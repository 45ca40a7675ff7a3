//! Settles which back end and which model answer a run and each of its calls.

use std::collections::BTreeMap;

use serde::Serialize;

use super::BACKENDS;
use super::providers::{Format, Providers, is_tier, maker};
use crate::job::Job;
use crate::process::find_program;
use crate::{BackendChoice, Config, Error, Settings, secrets};

/// What `auto` stands for.
pub fn choose_backend(model: Option<&str>, settings: &Settings) -> Result<BackendChoice, Error> {
    if !matches!(settings.agent, BackendChoice::Auto) {
        return Ok(settings.agent.clone());
    }
    let providers = Providers::new(settings);
    let named = model.and_then(|model| providers.split(model)).map(|(provider, _)| provider);
    // A CLI is passed over for a model that it cannot serve.
    let made_by = named.or(model.and_then(maker));
    let serves = |cli, own| made_by.is_none_or(|maker| maker == own) && find_program(cli).is_some();
    if serves("claude", "anthropic") {
        Ok(BackendChoice::named("claude"))
    } else if named.map_or(providers.first_ready().is_some(), |provider| providers.0[provider].is_ready()) {
        Ok(BackendChoice::named("api"))
    } else if serves("codex", "openai") {
        Ok(BackendChoice::named("codex"))
    } else {
        providers.check_key(model.unwrap_or_default()).and(Err(Error::NoBackend))
    }
}

/// The run's model on the `api` back end, as `provider/model`.
pub fn api_default(model: Option<&str>, providers: &Providers, settings: &Settings) -> Result<String, Error> {
    if let Some(model) = model.filter(|model| providers.split(model).is_some()) {
        return Ok(model.to_owned());
    }
    let (provider, default) = providers.first_ready().ok_or(Error::NoProvider)?;
    let name = model.unwrap_or(default);
    match settings.alias(provider, name) {
        Some(alias) => Ok(providers.qualify(alias, provider)),
        None if is_tier(name, settings) => Err(Error::NoAlias { tier: name.into(), provider }),
        None => Ok(providers.qualify(name, provider)),
    }
}

/// The run's model on a CLI that serves the models of `maker`. The settings' may be meant for another back end.
pub fn cli_default(config: &Config, providers: &Providers, maker: &str) -> Option<String> {
    let model = config.model.as_ref().or(config.settings.model.as_ref());
    match model.and_then(|model| providers.split(model)) {
        Some((provider, _)) if provider != maker => config.model.clone(),
        _ => model.cloned(),
    }
}

/// The model for a call on a back end whose aliases are those of `provider`. `None` leaves the choice to a CLI.
pub fn of_call<'a>(job: &'a Job, provider: &str) -> Option<&'a str> {
    let (settings, run) = (&job.config.settings, job.config.model.as_deref());
    let alias = |name| settings.alias(provider, name);
    let run = run.and_then(alias).or(run);
    let Some(name) = job.plan.model(&job.attempt.options) else { return run };
    // Claude Code knows what its own tiers stand for.
    if alias(name).is_some() || !is_tier(name, settings) || provider == "claude" {
        return listed(job, alias(name).unwrap_or(name), provider).or(run);
    }
    job.notice(format!(
        "the tier `{name}` has no alias for {provider}, so its calls take the run's model; \
         set one under [aliases.{provider}] in the settings"
    ));
    run
}

/// `name`, if the operator lets calls choose it.
pub fn listed<'a>(job: &Job, name: &'a str, provider: &str) -> Option<&'a str> {
    let is_it = |model: &String| model == name || model.split_once('/') == Some((provider, name));
    if job.config.settings.models.as_ref().is_none_or(|models| models.iter().chain(&job.config.model).any(is_it)) {
        return Some(name);
    }
    job.notice(format!("`{name}` is not among the `models` of the settings, so its calls take the run's model"));
    None
}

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
            model: super::api::detect(settings).ok().filter(|_| on_api).or_else(|| settings.model.clone()),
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
