//! This server's place among those of its database: its lease, its capacity and the tenants that it has met.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use wfx_core::{Grant, Hash};
use wfx_engine::agents::{self, Agents, BackendChoice, Dirs, Settings};
use wfx_engine::sandbox::{Config, Sealed};
use wfx_engine::store::database::{Database, Lease, TenantRow, TenantRuns, TokenOwner};
use wfx_engine::{Caps, Engine, Error, Installation, Policy, Reach, Requester, Shutdown, store};
use wfx_share::Memory;

use crate::account::Account;
use crate::caller::Caller;
use crate::files::make_workspace;
use crate::problem::Problem;
use crate::quota_use::Quotas;
use crate::scheduler::{Allowance, Capacity, TenantScheduler};
use crate::tenant::Tenant;
use crate::terms::TenantConfig;

/// How long a revoked token or an old configuration can still be in use.
const TOKEN_CACHE_TIME: Duration = Duration::from_secs(1);
/// Sandboxes that only check a script take no place in the capacity.
const CHECKERS: u32 = 8;

pub struct Options {
    pub database: Database,
    /// Absolute. It holds the tenants' workspaces.
    pub data_dir: PathBuf,
    /// A file in place of the usual settings.
    pub settings: Option<PathBuf>,
    pub backend: BackendChoice,
    pub model: Option<String>,
    /// Attempts at once, of all tenants.
    pub slots: u32,
    /// Resident sandboxes, of all tenants.
    pub sandboxes: u32,
    /// The bytes that the process may hold.
    pub memory: u64,
    /// The cores that one tenant's long turns may keep busy.
    pub tenant_cores: usize,
    pub lease: Duration,
    /// How long a shutdown waits for running attempts.
    pub grace: Duration,
}

pub(crate) struct Cluster {
    pub options: Options,
    pub capacity: Arc<Capacity>,
    pub memory: Arc<Memory>,
    /// The runs that this server drives, under any lease.
    pub runs: TaskTracker,
    installation: Arc<Installation>,
    settings: Settings,
    protected: Vec<PathBuf>,
    term: Mutex<Arc<Term>>,
    accounts: Mutex<HashMap<String, Arc<Account>>>,
    /// Unknown tokens are looked up one at a time, so that a flood of them does not crowd out the tenants.
    unknown_tokens: Semaphore,
}

/// What lasts for as long as one lease does.
pub(crate) struct Term {
    pub lease: Arc<Lease>,
    pub shutdown: Arc<Shutdown>,
    callers: Mutex<HashMap<String, (TenantRow, Arc<Caller>)>>,
    tokens: Mutex<HashMap<Hash, Arc<tokio::sync::Mutex<TokenLookup>>>>,
}

/// The latest look-up of a token, which all its requests share.
struct TokenLookup {
    asked: Instant,
    caller: Result<Arc<Caller>, Problem>,
}

impl Term {
    async fn begin(options: &Options, runs: TaskTracker) -> Result<Arc<Self>, store::Error> {
        let lease = options.database.lease(options.lease).await?;
        let lost = lease.lost();
        let shutdown = Arc::new(Shutdown {
            hand_over: lost.child_token(),
            interrupt: lost.child_token(),
            runs,
            ..Shutdown::default()
        });
        Ok(Arc::new(Self { lease, shutdown, callers: Mutex::default(), tokens: Mutex::default() }))
    }

    /// The tenants that have been met under this lease.
    pub fn callers(&self) -> Vec<Arc<Caller>> {
        self.callers.lock().values().map(|(_, caller)| caller.clone()).collect()
    }
}

impl Cluster {
    pub async fn join(mut options: Options) -> Result<Arc<Self>, Error> {
        let dirs = Dirs { named_settings: options.settings.clone(), ..Dirs::of_user()? };
        let config = Config { cache: Some(dirs.cache.clone()), pool: Some(options.sandboxes + CHECKERS) };
        let installation = Arc::new(Installation::with_key(options.database.key().await?, config));
        installation.runtime(&Sealed::current())?;
        let settings = Settings::load(&dirs)?;

        // Settle the back end now, so that a server with none does not start.
        let agents = Agents::new(agents::Config {
            backend: options.backend.clone(),
            model: options.model.clone(),
            workspace: options.data_dir.clone(),
            is_tenant: true,
            settings: settings.clone().into(),
            ..agents::Config::default()
        })?;
        options.backend = agents.backend().clone();
        options.model = agents.model().map(Into::into);
        if options.backend.is("codex") {
            return Err(Error::Refused(
                "Codex brings the operator's own instructions to each call, so it cannot serve tenants; use --agent api".into(),
            ));
        }
        check_shells(&options.database).await?;
        let runs = TaskTracker::new();
        Ok(Arc::new(Self {
            capacity: Capacity::new(options.slots as usize, options.sandboxes as usize).into(),
            memory: Memory::new(options.memory),
            installation,
            settings,
            protected: vec![options.data_dir.clone(), dirs.config, dirs.data, dirs.cache],
            term: Term::begin(&options, runs.clone()).await?.into(),
            runs,
            accounts: Mutex::default(),
            unknown_tokens: Semaphore::new(1),
            options,
        }))
    }

    pub fn term(&self) -> Arc<Term> {
        self.term.lock().clone()
    }

    /// Joins again under a new lease, after losing one.
    pub async fn rejoin(&self) -> Result<(), store::Error> {
        let term = Term::begin(&self.options, self.runs.clone()).await?;
        *self.term.lock() = term;
        Ok(())
    }

    pub fn accounts(&self) -> Vec<Arc<Account>> {
        self.accounts.lock().values().cloned().collect()
    }

    pub async fn authenticate(&self, token: Hash) -> Result<Arc<Caller>, Problem> {
        let term = self.term();
        let look_up = || async {
            let asked = Instant::now();
            let caller = match self.options.database.owner_of_token(token).await? {
                TokenOwner::Tenant(row) => Ok(self.caller(&term, row).await?),
                TokenOwner::Revoked => Err(Problem::revoked_token()),
                TokenOwner::Nobody => Err(Problem::unknown_token()),
            };
            Ok::<_, Error>(TokenLookup { asked, caller })
        };
        let known = term.tokens.lock().get(&token).cloned();
        let Some(known) = known else {
            let _turn = self.unknown_tokens.acquire().await;
            let lookup = look_up().await?;
            let caller = lookup.caller.clone();
            if caller.is_ok() {
                term.tokens.lock().insert(token, Arc::new(lookup.into()));
            }
            return caller;
        };
        let mut lookup = known.lock().await;
        if lookup.asked.elapsed() >= TOKEN_CACHE_TIME {
            *lookup = look_up().await?;
        }
        lookup.caller.clone()
    }

    pub async fn caller_named(&self, term: &Term, tenant: &str) -> Result<Arc<Caller>, Error> {
        let row = self.options.database.tenant(tenant).await?;
        self.caller(term, row.ok_or_else(|| Error::NotFound("no such tenant".into()))?).await
    }

    fn account(&self, tenant: &str) -> Result<Arc<Account>, Error> {
        let mut accounts = self.accounts.lock();
        if let Some(account) = accounts.get(tenant) {
            return Ok(account.clone());
        }
        let account = Account::new(tenant.into(), &self.memory, self.options.tenant_cores)
            .map_err(|cause| store::Error::Io { action: "start a tenant's threads".into(), cause })?;
        Ok(accounts.entry(tenant.into()).or_insert(account.into()).clone())
    }

    /// Also brings the tenant's meter up to date.
    pub async fn caller(&self, term: &Term, row: TenantRow) -> Result<Arc<Caller>, Error> {
        let account = self.account(&row.name)?;
        term.lease.refresh_meter(&row.name).await?;
        let mut callers = term.callers.lock();
        if let Some((_, caller)) = callers.get(&row.name).filter(|(known, _)| *known == row) {
            return Ok(caller.clone());
        }
        let config = serde_json::from_str(&row.config)
            .map_err(|error| store::Error::Database(format!("tenant {}: {error}", row.name)))?;
        let caller = Arc::new(self.make_caller(term, config, account)?);
        callers.insert(row.name.clone(), (row, caller.clone()));
        Ok(caller)
    }

    fn make_caller(&self, term: &Term, config: TenantConfig, account: Arc<Account>) -> Result<Caller, Error> {
        let workspace = make_workspace(&self.options.data_dir, &account.name)?;
        let allowance = Allowance {
            cores: self.options.tenant_cores,
            slots: config.calls as usize,
            // Half of the pool is left to everyone else.
            sandboxes: config.sandboxes.min(self.options.sandboxes.div_ceil(2)) as usize,
        };
        let runs = TenantRuns::new(term.lease.clone(), &account.name, account.share.clone());
        let quotas = Quotas { terms: config.clone().into(), meter: term.lease.meter(&account.name), account };
        let scheduler = Arc::new(TenantScheduler::new(self.capacity.clone(), allowance, quotas.clone()));
        let model = config.models.first().or(self.options.model.as_ref()).cloned();
        let settings = Settings {
            limits: config.limits(self.settings.limits),
            keep: None,
            // A route is one of the operator's commands.
            routes: Default::default(),
            shell: config.shell(&self.settings.shell, quotas.meter.clone(), quotas.account.shell.clone()),
            private_hosts: config.private_hosts.clone(),
            model: model.clone(),
            models: Some(config.models.clone()),
            ..self.settings.clone()
        };
        let policy = Policy {
            requester: Requester::Tenant,
            reach: Reach {
                backend: Some(self.options.backend.clone()),
                grants: Some(config.grants.clone()),
                ..Reach::default()
            },
            model,
            caps: Caps { max_calls: Some(config.calls_per_run), ..Caps::default() },
            ..Policy::default()
        };
        let engine = Engine {
            policy: policy.into(),
            scheduler: scheduler.clone(),
            executor: None,
            shutdown: term.shutdown.clone(),
            installation: self.installation.clone(),
            settings: settings.into(),
            store: Arc::new(runs.clone()),
            workspace,
            runs_dir: None,
            uses_recorded_workspace: false,
            home: None,
            protected: self.protected.clone(),
        };
        Ok(Caller { engine, tenant: Some(Tenant { quotas, runs, scheduler }) })
    }
}

/// Refuses to serve a tenant that may run commands, on a machine that cannot hold them to its limits.
async fn check_shells(database: &Database) -> Result<(), Error> {
    for TenantRow { name, config } in database.tenants().await? {
        let grants = serde_json::from_str::<TenantConfig>(&config).unwrap_or_default().grants;
        if grants.contains(&Grant::Shell) || grants.contains(&Grant::Git) {
            let refuse = |why| {
                Error::Refused(format!(
                    "tenant {name} has the grant shell or git, and {why}. To go without, run `wfx tenant set {name} \
                     --allow …`"
                ))
            };
            agents::check_tenant_shell().await.map_err(refuse)?;
        }
    }
    Ok(())
}
