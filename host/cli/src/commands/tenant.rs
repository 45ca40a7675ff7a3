//! `tenant`: a server's tenants and their tokens. Running servers see a change within a second.

use std::path::Path;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand, value_parser};
use serde_json::json;
use wfx_core::{Dollars, Grant, Grants, grant_list};
use wfx_engine::store::database::{Database, TenantRow};
use wfx_server::{TenantConfig, is_name, is_webhook, make_workspace, measure_files, new_token};

use super::serve::Home;
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, table};

/// How much of a token's hash names it.
const TOKEN_ID: usize = 12;

#[derive(Args)]
pub struct Tenant {
    #[command(flatten)]
    home: Home,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add a tenant, and print its token
    Add {
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Change a tenant's grants, models or quotas
    Set {
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Print one more token for a tenant
    Token { name: String },
    /// Revoke one of a tenant's tokens, or all of them
    Revoke {
        name: String,
        /// The token, or its id from `wfx tenant list`
        token: Option<String>,
    },
    /// List tenants, their quotas and what they have used
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
struct Terms {
    /// Grants to its agents: write, shell, net, git, mcp:NAME, secrets, or none [default: none]
    #[arg(long, value_name = "GRANT,…", value_parser = tenant_grants)]
    allow: Option<Grants>,
    /// The models that it may use, its default first [default: the server's]
    #[arg(long, value_name = "PROVIDER/MODEL,…", value_delimiter = ',')]
    models: Option<Vec<String>>,
    /// Runs running at once [default: 1000]
    #[arg(long, value_name = "N")]
    runs: Option<u32>,
    /// Calls at once, on each server [default: 64]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    calls: Option<u32>,
    /// Calls in one run [default: 1000]
    #[arg(long, value_name = "N")]
    calls_per_run: Option<u32>,
    /// Input and output tokens a day [default: 100000000]
    #[arg(long, value_name = "N")]
    tokens: Option<u64>,
    /// Dollars a day, or none. With a quota its runs need models with a price [default: none]
    #[arg(long, value_name = "USD")]
    cost: Option<String>,
    /// Stored runs and files [default: 10240]
    #[arg(long, value_name = "MIB")]
    storage: Option<u32>,
    /// Fuel for one run [default: 50000000000]
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// Memory of one sandbox [default: 64]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(16..=4096))]
    memory: Option<u32>,
    /// Sandboxes in memory at once, on each server [default: 128]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    sandboxes: Option<u32>,
    /// Processes and threads of all its commands, on each server [default: 512]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(4..))]
    shell_processes: Option<u32>,
    /// Memory of all its commands, on each server [default: 1024]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(16..))]
    shell_memory: Option<u32>,
    /// Cores that all its commands share, on each server [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    shell_cores: Option<u32>,
    /// What it may reach with net although the address is private, or none [default: none]
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',', value_parser = private_host)]
    private_hosts: Option<Vec<String>>,
    /// The URL that is sent the summary of each run that ends or pauses, or none [default: none]
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
}

fn tenant_grants(list: &str) -> Result<Grants, &'static str> {
    let grants = crate::flags::grants(list)?;
    if grants.contains(&Grant::All) || grants.contains(&Grant::Github) {
        return Err("all and github hand over the operator's own rights and login, so no tenant can have them");
    }
    Ok(grants)
}

fn private_host(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_host_and_port =
        |(host, port): (&str, &str)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok();
    if text == "none" || text.rsplit_once(':').is_some_and(is_host_and_port) {
        return Ok(text.into());
    }
    Err("give each as HOST:PORT, such as mirror.internal:443, or none")
}

impl Terms {
    fn over(self, name: String, old: TenantConfig) -> anyhow::Result<TenantRow> {
        let bytes = |mib: u32| u64::from(mib) << 20;
        let models = self.models.unwrap_or(old.models);
        let webhook = self.webhook.or(old.webhook).filter(|url| url != "none");
        ensure!(webhook.as_deref().is_none_or(is_webhook), "a webhook is an http or https URL, or none");
        let config = TenantConfig {
            grants: self.allow.unwrap_or(old.grants),
            models: models.iter().map(|model| model.trim()).filter(|model| !model.is_empty()).map(Into::into).collect(),
            runs: self.runs.unwrap_or(old.runs),
            calls: self.calls.unwrap_or(old.calls),
            calls_per_run: self.calls_per_run.unwrap_or(old.calls_per_run),
            tokens: self.tokens.unwrap_or(old.tokens),
            cost: match self.cost.as_deref() {
                Some("none") => None,
                Some(dollars) => Some(dollars.parse().map_err(|why| anyhow::anyhow!("--cost: {why}"))?),
                None => old.cost,
            },
            storage: self.storage.map_or(old.storage, bytes),
            fuel: self.fuel.unwrap_or(old.fuel),
            memory: self.memory.map_or(old.memory, bytes),
            sandboxes: self.sandboxes.unwrap_or(old.sandboxes),
            shell_processes: self.shell_processes.unwrap_or(old.shell_processes),
            shell_memory: self.shell_memory.map_or(old.shell_memory, bytes),
            shell_cores: self.shell_cores.unwrap_or(old.shell_cores),
            private_hosts: self
                .private_hosts
                .unwrap_or(old.private_hosts)
                .into_iter()
                .filter(|it| it != "none")
                .collect(),
            webhook,
        };
        Ok(TenantRow { name, config: serde_json::to_string(&config)? })
    }
}

pub async fn tenant(Tenant { home, action }: Tenant) -> anyhow::Result<Exit> {
    if let Action::Add { name, .. } = &action {
        ensure!(is_name(name), "a tenant's name is 1 to 64 of a-z, 0-9, - and _");
        make_workspace(&home.data_dir, name)?;
    } else {
        home.check()?;
    }
    let database = home.open().await?;
    let config = async |name: &str| {
        let row = database
            .tenant(name)
            .await?
            .with_context(|| format!("there is no tenant {name:?}; `wfx tenant list` shows them"))?;
        anyhow::Ok(serde_json::from_str::<TenantConfig>(&row.config)?)
    };
    match action {
        Action::Add { name, terms } => {
            let added = database.add_tenant(&terms.over(name.clone(), TenantConfig::default())?).await?;
            ensure!(added, "tenant {name} exists; `wfx tenant token {name}` makes it another token");
            issue_token(&database, &name).await?;
        }
        Action::Set { name, terms } => {
            let old = config(&name).await?;
            if old.webhook.is_none() && terms.webhook.is_some() {
                database.skip_announcements(&name).await?;
            }
            database.update_tenant(&terms.over(name, old)?).await?;
        }
        Action::Token { name } => {
            config(&name).await?;
            issue_token(&database, &name).await?;
        }
        Action::Revoke { name, token } => {
            config(&name).await?;
            let token = token.as_deref().map(str::trim);
            ensure!(token.is_none_or(|token| token.len() >= TOKEN_ID), "give the token, or all of its id");
            let token = token.unwrap_or_default();
            let prefix = if token.starts_with("wfx_") { wfx_core::Hash::of(token).to_string() } else { token.into() };
            let revoked = database.revoke(&name, &prefix).await?;
            ensure!(revoked > 0, "tenant {name} has no such token");
            terminal::say(&format!("revoked {}\n", count(revoked as u64, "token")));
        }
        Action::List { json } => list(&database, &home.data_dir, json).await?,
    }
    Ok(Exit::Ok)
}

async fn issue_token(database: &Database, tenant: &str) -> anyhow::Result<()> {
    let (token, hash) = new_token()?;
    database.add_token(tenant, hash).await?;
    terminal::out(&(token + "\n"))
}

async fn list(database: &Database, data_dir: &Path, as_json: bool) -> anyhow::Result<()> {
    let mut objects = Vec::new();
    let mut rows = Vec::new();
    for TenantRow { name, config } in database.tenants().await? {
        let config: TenantConfig = serde_json::from_str(&config)?;
        let used = database.usage(&name).await?;
        let tokens: Vec<_> = database.tokens(&name).await?.iter().map(|hash| format!("{hash:.TOKEN_ID$}")).collect();
        let cost = Dollars::from_nanodollars(used.nanodollars_today.max(0) as u64);
        let storage = used.bytes.max(0) as u64 + measure_files(data_dir, &name);
        let used_json = json!({ "tokens": used.tokens_today, "cost": cost, "storage": storage });
        objects.push(json!({ "name": name, "quotas": config, "used": used_json, "token_ids": tokens }));
        rows.push([
            name,
            grant_list(&config.grants),
            config.models.join(","),
            format!("{} of {}", used.tokens_today, config.tokens),
            config.cost.map_or(cost.to_string(), |quota| format!("{cost} of {quota}")),
            format!("{} of {} MiB", storage >> 20, config.storage >> 20),
            tokens.join(" "),
        ]);
    }
    let heading = ["TENANT", "GRANTS", "MODELS", "TOKENS TODAY", "COST TODAY", "STORAGE", "TOKEN IDS"];
    if as_json { terminal::out_json(&objects) } else { terminal::out(&table(heading, rows)) }
}
