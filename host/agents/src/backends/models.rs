//! Settles which back end and which model answer a run and each of its calls.

use super::providers::{CLI_MODELS, Providers, is_tier, vendor};
use crate::job::Job;
use crate::process::find_program;
use crate::{BackendChoice, Config, Error, Settings};

/// The name of the back end that runs wfx's own tool loop.
pub const API: &str = "api";

/// What `auto` stands for.
pub fn choose_backend(model: Option<&str>, settings: &Settings) -> Result<BackendChoice, Error> {
    if !matches!(settings.agent, BackendChoice::Auto) {
        return Ok(settings.agent.clone());
    }
    let providers = Providers::new(settings);
    let named = model.and_then(|model| providers.split(model)).map(|(provider, _)| provider);
    // A CLI is passed over for a model that it cannot serve.
    let model_vendor = named.or(model.and_then(vendor));
    let serves = |cli, own| model_vendor.is_none_or(|vendor| vendor == own) && find_program(cli).is_some();
    if serves("claude", "anthropic") {
        Ok(BackendChoice::named("claude"))
    } else if named.map_or(providers.first_ready().is_some(), |provider| providers.0[provider].is_ready()) {
        Ok(BackendChoice::named(API))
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

/// The run's model on a CLI that serves the models of `vendor`. A model in the settings is ignored if it names another
/// provider, since it is then meant for another back end.
pub fn cli_default(config: &Config, providers: &Providers, vendor: &str) -> Option<String> {
    let model = config.model.as_ref().or(config.settings.model.as_ref());
    match model.and_then(|model| providers.split(model)) {
        Some((provider, _)) if provider != vendor => config.model.clone(),
        _ => model.cloned(),
    }
}

/// The model for a call on a back end whose aliases are those of `provider`. `None` leaves the choice to a CLI.
pub fn of_call<'a>(job: &'a Job, provider: &str) -> Option<&'a str> {
    let settings = &job.config.settings;
    let run = job.config.model.as_deref();
    let alias = |name| settings.alias(provider, name);
    let run = run.and_then(alias).or(run);
    let Some(name) = job.spec.model(&job.attempt.options) else { return run };
    // Claude Code knows what its own tiers stand for.
    if alias(name).is_some() || !is_tier(name, settings) || provider == "claude" {
        return listed(job, alias(name).unwrap_or(name), provider).or(run);
    }
    let advice = job.config.advice(format!("set one under [aliases.{provider}] in the settings"));
    job.notice(format!("the tier `{name}` has no alias for {provider}, so its calls take the run's model; {advice}"));
    run
}

/// The call's model on the `api` back end, as `provider/model`.
pub fn of_api_call(job: &Job) -> String {
    let provider = run_provider(job.config);
    job.services.providers.qualify(of_call(job, provider).unwrap_or_default(), provider)
}

/// The fallback for a call whose model is the run's. A call that chose another model keeps it.
pub fn fallback<'a>(job: &'a Job, provider: &str) -> Option<&'a str> {
    let resolve = |name: &'a str| job.config.settings.alias(provider, name).unwrap_or(name);
    let fallback = resolve(job.config.fallback_model.as_deref()?);
    let run = job.config.model.as_deref().map(resolve);
    let bare = |name: &'a str| name.split_once('/').filter(|(first, _)| *first == provider).map_or(name, |it| it.1);
    let is_the_runs = of_call(job, provider).map(bare) == run.map(bare);
    (is_the_runs && run != Some(fallback)).then_some(fallback)
}

/// The call's fallback on the `api` back end, as `provider/model`.
pub fn api_fallback(job: &Job) -> Option<String> {
    let provider = run_provider(job.config);
    Some(job.services.providers.qualify(fallback(job, provider)?, provider))
}

fn run_provider(config: &Config) -> &str {
    config.model.as_deref().and_then(|model| model.split('/').next()).unwrap_or_default()
}

/// The model, as `provider/model`, that is expected to answer a call with this `model` option. `None` if the back end
/// has no models that wfx knows of.
pub fn expected(config: &Config, providers: &Providers, named: Option<&str>) -> Option<String> {
    let settings = &config.settings;
    let (aliases, vendor) = match &config.backend {
        backend if backend.is(API) => (run_provider(config), run_provider(config)),
        backend if backend.is("claude") => ("claude", "anthropic"),
        backend if backend.is("codex") => ("codex", "openai"),
        _ => return None,
    };
    let resolve = |name| settings.alias(aliases, name).unwrap_or(name);
    let own = named.map(resolve).filter(|name| aliases == "claude" || !is_tier(name, settings));
    let name = own.or(config.model.as_deref().map(resolve)).unwrap_or("default").trim_end_matches("[1m]");
    if config.backend.is(API) {
        return Some(providers.qualify(name, vendor));
    }
    Some(match CLI_MODELS.iter().find(|(cli, tier, _)| *cli == aliases && tier.eq_ignore_ascii_case(name)) {
        Some((.., model)) => model.to_string(),
        None => format!("{vendor}/{}", name.trim_start_matches(&format!("{vendor}/"))),
    })
}

/// Returns `name` if the operator lets calls choose that model. Otherwise it tells the user and returns `None`.
pub fn listed<'a>(job: &Job, name: &'a str, provider: &str) -> Option<&'a str> {
    let is_it = |model: &String| model == name || model.split_once('/') == Some((provider, name));
    if job.config.settings.models.as_ref().is_none_or(|models| models.iter().chain(&job.config.model).any(is_it)) {
        return Some(name);
    }
    let allowed = if job.config.is_tenant { "your models" } else { "the `models` of the settings" };
    job.notice(format!("`{name}` is not among {allowed}, so its calls take the run's model"));
    None
}
