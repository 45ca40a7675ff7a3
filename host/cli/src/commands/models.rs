//! `models`: lists back ends, models and aliases.

use wfx_engine::agents::{Settings, Survey};

use crate::location::Location;
use crate::output::terminal::{out, out_json, table};

pub fn run(location: &Location, json: bool) -> anyhow::Result<()> {
    let dirs = location.dirs()?;
    let survey = Survey::take(&Settings::load(&dirs)?);
    if json {
        return out_json(&survey);
    }
    let auto = match (survey.agent, survey.model) {
        (Some(agent), Some(model)) => format!("auto is {agent}, with {model}\n"),
        (Some(agent), None) => format!("auto is {agent}\n"),
        (None, _) => "auto finds no back end\n".into(),
    };
    let ready = |ready| if ready { "yes" } else { "no" }.to_owned();
    let backends = survey.backends.into_iter().map(|backend| [backend.name, ready(backend.ready), backend.detail]);
    let providers = survey.providers.into_iter().map(|provider| {
        let key = provider.key_env.map(|name| if provider.ready { name } else { format!("set {name}") });
        [provider.name, key.unwrap_or("none needed".into()), provider.endpoint]
    });
    let mut sections =
        vec![auto, table(["BACK END", "READY", ""], backends), table(["PROVIDER", "KEY", "URL"], providers)];
    if !survey.aliases.is_empty() {
        let rows = survey.aliases.into_iter().flat_map(|(provider, aliases)| {
            aliases.into_iter().map(move |(tier, model)| [tier, provider.clone(), model])
        });
        sections.push(table(["ALIAS", "FOR", "MODEL"], rows));
    }
    if !survey.routes.is_empty() {
        sections.push(format!("Routes: {}\n", survey.routes.join(", ")));
    }
    sections.push(format!("Settings: {}\n", dirs.settings().display()));
    out(&sections.join("\n"))
}
