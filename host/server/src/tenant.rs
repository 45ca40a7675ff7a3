//! A tenant: what the operator allows it, and what this server keeps for it.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use wfx_core::{Dollars, Grants, Limits};
use wfx_engine::agents::{Shell, ShellLimits, ShellUse};
use wfx_engine::store::database::{Database, TenantRuns, TenantUsage};
use wfx_engine::{Scheduler, store};

use crate::problem::Problem;
use crate::scheduler::{Meter, TenantScheduler};

const MIB: u64 = 1 << 20;

/// Stored as JSON with the tenant. `docs/server.md` describes each field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TenantConfig {
    pub grants: Grants,
    /// The models that it may name. The first is its default; with none it has the server's.
    pub models: Vec<String>,
    pub runs: u32,
    pub calls: u32,
    pub calls_per_run: u32,
    pub tokens: u64,
    pub cost: Option<Dollars>,
    pub storage: u64,
    pub fuel: u64,
    pub memory: u64,
    pub sandboxes: u32,
    pub shell_processes: u32,
    pub shell_memory: u64,
    pub shell_cores: u32,
    /// Each `host:port` that it may reach although the address is private.
    pub private_hosts: Vec<String>,
    /// The URL that is told when one of its runs comes to rest.
    pub webhook: Option<String>,
}

impl Default for TenantConfig {
    fn default() -> Self {
        Self {
            grants: Grants::new(),
            models: Vec::new(),
            runs: 1000,
            calls: 64,
            calls_per_run: 1000,
            tokens: 100_000_000,
            cost: None,
            storage: 10_240 * MIB,
            fuel: 50_000_000_000,
            memory: 64 * MIB,
            sandboxes: 128,
            shell_processes: 512,
            shell_memory: 1024 * MIB,
            shell_cores: 1,
            private_hosts: Vec::new(),
            webhook: None,
        }
    }
}

impl TenantConfig {
    /// The server's limits, tightened. What a script emits is encoded and stored outside its share of the cores, so
    /// a tenant may emit less than a user on their own machine.
    pub(crate) fn limits(&self, server: Limits) -> Limits {
        Limits {
            memory: self.memory,
            run_fuel: self.fuel,
            turn_fuel: server.turn_fuel.min(self.fuel),
            text: server.text.min(self.memory / 16),
            command_bytes: server.command_bytes.min(self.memory),
            turn_commands: server.turn_commands.min(5000),
            logs: server.logs.min(10_000),
            ..server
        }
    }

    /// The operator's settings for shells, with its limits, and without what would get round them.
    pub(crate) fn shell(&self, server: &Shell, account: &Account) -> Shell {
        let storage = self.storage;
        let stored_runs = account.bytes.clone();
        let limits = ShellLimits {
            processes: self.shell_processes.into(),
            memory: self.shell_memory,
            cores: self.shell_cores as usize,
            room_for_files: Arc::new(move || storage.saturating_sub(stored_runs.total().max(0) as u64)),
            used: account.shell.clone(),
        };
        Shell { limits: Some(limits), write: Vec::new(), unconfined: false, ..server.clone() }
    }
}

/// Names go into paths.
pub fn is_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-' || byte == b'_';
    (1..=64).contains(&name.len()) && name.bytes().all(allowed)
}

/// A tenant's workspace, which is made if need be, for the server's user alone.
pub fn make_workspace(data_dir: &Path, tenant: &str) -> Result<PathBuf, store::Error> {
    let workspace = data_dir.join("tenants").join(tenant);
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&workspace);
    made.map_err(|cause| store::Error::Io { action: format!("make {}", workspace.display()), cause })?;
    Ok(workspace)
}

/// One version of a tenant's configuration, under one lease.
pub(crate) struct Tenant {
    pub config: TenantConfig,
    pub runs: TenantRuns,
    pub scheduler: Arc<TenantScheduler>,
    pub account: Arc<Account>,
}

/// What outlasts a change of configuration or lease.
pub(crate) struct Account {
    pub name: String,
    pub tokens: Arc<Meter>,
    pub nanodollars: Arc<Meter>,
    pub bytes: Arc<Meter>,
    /// Its runs that this server drives, and that others do.
    pub here: AtomicI64,
    pub elsewhere: AtomicI64,
    /// Requests that read a whole run. More of them wait.
    pub readers: Arc<Semaphore>,
    /// Requests in flight, open streams included. More of them are refused.
    requests: Arc<Semaphore>,
    /// Runs that are being taken over. More of them stay in the queue.
    pub rebuilding: Arc<Semaphore>,
    /// Bytes of large responses that it has yet to read.
    unread: AtomicUsize,
    saving: Mutex<()>,
    shell: ShellUse,
}

/// The size of a large response, which counts against its tenant until the last of it is sent.
pub(crate) struct Unread(usize, Arc<Account>);

/// A large response in memory.
struct Counted {
    bytes: Vec<u8>,
    _unread: Unread,
}

/// One run's place in its tenant's quota.
pub(crate) struct Ticket(Arc<Account>);

impl Account {
    const MOST_REQUESTS: usize = 1024;
    const MOST_REBUILDING: usize = 256;
    const MOST_UNREAD: usize = 128 << 20;

    pub fn new(name: String) -> Self {
        Self {
            name,
            tokens: Arc::default(),
            nanodollars: Arc::default(),
            bytes: Arc::default(),
            here: AtomicI64::new(0),
            elsewhere: AtomicI64::new(0),
            readers: Semaphore::new(1).into(),
            requests: Semaphore::new(Self::MOST_REQUESTS).into(),
            rebuilding: Semaphore::new(Self::MOST_REBUILDING).into(),
            unread: AtomicUsize::new(0),
            saving: Mutex::default(),
            shell: ShellUse::default(),
        }
    }

    pub fn open_request(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let refuse = |_| Problem::over_quota(format!("you have {} requests open; end one", Self::MOST_REQUESTS));
        self.requests.clone().try_acquire_owned().map_err(refuse)
    }

    pub fn send(self: &Arc<Self>, bytes: Vec<u8>) -> Result<Bytes, Problem> {
        Ok(Bytes::from_owner(Counted { _unread: self.count_unread(bytes.len())?, bytes }))
    }

    /// Refuses a response while earlier ones wait for a slow reader.
    pub fn count_unread(self: &Arc<Self>, size: usize) -> Result<Unread, Problem> {
        let before = self.unread.fetch_add(size, Relaxed);
        let unread = Unread(size, self.clone());
        if before >= Self::MOST_UNREAD {
            let mib = Self::MOST_UNREAD >> 20;
            return Err(Problem::over_quota(format!("{mib} MiB of your earlier responses are still unread")));
        }
        Ok(unread)
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        self.here.fetch_add(1, Relaxed);
        Ticket(self.clone())
    }

    /// Adds what was used here to the database's totals, and takes those.
    pub async fn save_usage(&self, database: &Database) -> Result<(), store::Error> {
        let saving = self.saving.lock().await;
        let more = TenantUsage {
            tokens_today: self.tokens.unsaved.load(Relaxed),
            nanodollars_today: self.nanodollars.unsaved.load(Relaxed),
            bytes: self.bytes.unsaved.load(Relaxed),
        };
        if more.tokens_today != 0 || more.nanodollars_today != 0 || more.bytes != 0 {
            database.add_usage(&self.name, more).await?;
        } else if self.here.load(Relaxed) == 0 {
            // Its next request reads the totals.
            return Ok(());
        }
        for (meter, saved) in
            [(&self.tokens, more.tokens_today), (&self.nanodollars, more.nanodollars_today), (&self.bytes, more.bytes)]
        {
            meter.saved.fetch_add(saved, Relaxed);
            meter.unsaved.fetch_sub(saved, Relaxed);
        }
        drop(saving);
        self.read(database).await
    }

    pub async fn read(&self, database: &Database) -> Result<(), store::Error> {
        let _saving = self.saving.lock().await;
        let total = database.usage(&self.name).await?;
        self.tokens.saved.store(total.tokens_today, Relaxed);
        self.nanodollars.saved.store(total.nanodollars_today, Relaxed);
        self.bytes.saved.store(total.bytes, Relaxed);
        Ok(())
    }
}

impl Tenant {
    /// Permission to start or resume one more run.
    pub fn admit(&self) -> Result<Ticket, Problem> {
        let ticket = self.account.ticket();
        let Account { here, elsewhere, .. } = &*self.account;
        if here.load(Relaxed) + elsewhere.load(Relaxed) > self.config.runs.into() {
            return Err(Problem::over_quota(format!("the quota of {} running runs is reached", self.config.runs)));
        }
        match self.scheduler.exhausted_quota() {
            Some(quota) => Err(Problem::over_quota(quota)),
            None => Ok(ticket),
        }
    }

    /// Permission to add to a run that is at rest.
    pub fn admit_answer(&self) -> Result<(), Problem> {
        if self.account.bytes.total() >= self.config.storage.try_into().unwrap_or(i64::MAX) {
            return Err(Problem::over_quota("the storage quota is used up; delete old runs"));
        }
        Ok(())
    }
}

impl Ticket {
    pub fn tenant(&self) -> &str {
        &self.0.name
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.1.unread.fetch_sub(self.0, Relaxed);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.here.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_responses_hold_back_further_ones_until_they_are_sent() {
        let account = Arc::new(Account::new("slow".into()));
        let unread = account.send(vec![0; Account::MOST_UNREAD]).unwrap();
        assert_eq!(account.send(vec![0]).unwrap_err().0, 429);
        drop(unread);
        assert_eq!(account.send(vec![7]).unwrap(), [7].as_slice());
    }
}
