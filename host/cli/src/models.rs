//! `models`: lists back ends, models and aliases.

pub fn run(_json: bool) -> anyhow::Result<()> {
    anyhow::bail!("no model back end is built in")
}
