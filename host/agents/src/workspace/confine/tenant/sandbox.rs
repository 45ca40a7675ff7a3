//! The server's side of a tenant's command: starts its sandbox, and watches it until it ends.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::UnixListener;
use tokio::sync::OnceCell;

use super::limits::{ShellLimits, ShellUse};
use super::plan::SandboxPlan;
use super::processes::{Amounts, RunningCommand};
use super::storage::Measurement;
use crate::network::{AddressRule, Proxy};
use crate::paths::resolve_links;
use crate::process::Scratch;
use crate::workspace::confine::bubblewrap;
use crate::workspace::confine::handover::{self, Handover};
use crate::workspace::confine::mechanism::Mechanism;
use crate::workspace::confine::policy::{Access, Policy};
use crate::workspace::removal::remove_tree;

const MAX_MOUNTS: usize = 4000;
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs a tenant's commands, one at a time.
pub struct Sandbox<'a> {
    pub limits: &'a ShellLimits,
    pub addresses: AddressRule,
    /// A folder of wfx's that the command can read.
    pub files: PathBuf,
}

/// What the server holds for a command until it ends.
struct Admitted {
    command: Arc<RunningCommand>,
    _proxy: Option<Proxy>,
}

impl Sandbox<'_> {
    /// A command that runs the program and arguments appended to it. It must be run within [`Sandbox::watch`].
    pub fn command(&self, mechanism: &Mechanism, policy: &Policy) -> io::Result<Command> {
        let Mechanism::Bubblewrap(bwrap) = mechanism else {
            return Err(io::Error::other("bubblewrap cannot run here"));
        };
        let (mounts, others): (Vec<_>, Vec<_>) =
            policy.paths.clone().into_iter().partition(|(path, _)| path.starts_with(&policy.dir));
        if mounts.len() > MAX_MOUNTS {
            return Err(io::Error::other(format!("more than {MAX_MOUNTS} paths would have to be protected from it")));
        }
        // The helper can only narrow what bubblewrap gives.
        let is_written = mounts.iter().any(|(_, access)| *access == Access::Write);
        let mut outer = Policy { paths: others.into_iter().collect(), network: false, ..policy.clone() };
        outer.set(&policy.dir, if is_written { Access::Write } else { Access::Read });

        let plan = SandboxPlan {
            workspace: policy.dir.clone(),
            mounts,
            empty_folder: self.files.join("empty"),
            network: policy.network,
            first_core: self.limits.used.first_core,
            cores: self.limits.cores,
            socket: self.socket(),
        };
        let plan_file = self.files.join("plan.json");
        fs::create_dir_all(&plan.empty_folder)?;
        fs::write(&plan_file, serde_json::to_vec(&plan)?)?;

        let mut command = bubblewrap::command(bwrap, &outer);
        for folder in bubblewrap::empty_folders(&outer) {
            command.arg("--remount-ro").arg(folder);
        }
        command.args(["--unshare-user", "--as-pid-1", "--cap-add", "CAP_SYS_ADMIN"]);
        let mut command = handover::helper_in(&command, "tenant")?;
        command.arg(plan_file);
        Ok(command)
    }

    fn socket(&self) -> PathBuf {
        self.files.join("socket")
    }

    /// Holds the command that `running` runs to the limits. The inner error names a limit that it passed.
    pub async fn watch<T>(&self, policy: &Policy, running: impl Future<Output = T>) -> io::Result<Result<T, String>> {
        let _ = fs::remove_file(self.socket());
        let listener = UnixListener::bind(self.socket())?;
        self.limits.used.storage.add_temporary(&policy.temporary);
        let before = self.measure(policy, Instant::now()).await?;
        let mut running = pin!(running);
        let admitted = tokio::select! {
            // It failed before the helper reported, and so before anything of the tenant's ran.
            exit = &mut running => return Ok(Ok(exit)),
            admitted = self.admit(listener, &before) => admitted?,
        };
        let exit = tokio::select! {
            exit = &mut running => exit,
            why = self.watch_storage(policy, &before) => {
                admitted.command.end(why?);
                running.await
            }
        };
        let outgrown = self.exceeded(&self.measure(policy, Instant::now()).await?, &before);
        if outgrown.is_some() {
            // Otherwise each further command could add a little to what is there.
            let temporary = policy.temporary.clone();
            tokio::task::spawn_blocking(move || remove_tree(&temporary).and_then(|()| fs::create_dir(&temporary)))
                .await?
                .ok();
        }
        Ok(admitted.command.why_ended().cloned().or(outgrown).map_or(Ok(exit), Err))
    }

    /// Takes over the helper's open files, and lets it start the command.
    async fn admit(&self, listener: UnixListener, before: &Measurement) -> io::Result<Admitted> {
        let Handover { processes, proxy, helper } = handover::receive(listener).await?;
        let limits = Amounts { processes: self.limits.processes, memory: self.limits.memory };
        let command = self.limits.used.commands.add(processes, limits)?;
        let proxy = proxy.map(|socket| Proxy::start(socket, self.addresses.clone())).transpose()?;
        helper.release(before.largest_file((self.limits.room_for_files)())).await?;
        Ok(Admitted { command, _proxy: proxy })
    }

    /// Returns once the tenant's files have passed a limit, and says which.
    async fn watch_storage(&self, policy: &Policy, before: &Measurement) -> io::Result<String> {
        let mut latest = *before;
        loop {
            let since = Instant::now();
            tokio::time::sleep(latest.pause()).await;
            latest = self.measure(policy, since).await?;
            if let Some(why) = self.exceeded(&latest, before) {
                return Ok(why);
            }
        }
    }

    async fn measure(&self, policy: &Policy, since: Instant) -> io::Result<Measurement> {
        let ShellUse { storage, commands, .. } = &self.limits.used;
        storage.measure(&policy.dir, commands, since).await
    }

    fn exceeded(&self, now: &Measurement, before: &Measurement) -> Option<String> {
        now.exceeded(before, (self.limits.room_for_files)(), self.limits.memory)
    }
}

/// Fails unless this machine can hold a tenant's commands to their limits. The error is for the operator.
pub async fn check_tenant_shell() -> Result<(), String> {
    static CHECKED: OnceCell<()> = OnceCell::const_new();
    let check = || async { tokio::time::timeout(CHECK_TIMEOUT, try_limit()).await? };
    CHECKED.get_or_try_init(check).await.copied().map_err(|error: io::Error| {
        format!(
            "this machine cannot hold a tenant's commands to their limits ({error}). That takes Linux 5.12 or later, \
             and bubblewrap with user namespaces"
        )
    })
}

/// Runs a command that is allowed no process at all, and sees it ended for that.
async fn try_limit() -> io::Result<()> {
    let mechanism = Mechanism::find().await.map_err(|_| io::Error::other("bubblewrap cannot run here"))?;
    let scratch = Scratch::anonymous();
    let folder = resolve_links(scratch.ensure().map_err(|fault| io::Error::other(fault.message))?);
    let [workspace, temporary, files] = ["workspace", "tmp", "shell"].map(|name| folder.join(name));
    [&workspace, &temporary, &files].into_iter().try_for_each(fs::create_dir)?;
    let mut policy = Policy { network: true, ..Policy::new(workspace.clone(), temporary) };
    policy.show(&workspace);
    policy.show(&files);

    let room_for_files = Arc::new(|| u64::MAX);
    let limits = ShellLimits { processes: 0, memory: u64::MAX, cores: 1, room_for_files, used: ShellUse::default() };
    let sandbox = Sandbox { limits: &limits, addresses: AddressRule::default(), files };
    let mut command = tokio::process::Command::from(sandbox.command(mechanism, &policy)?);
    command.args(["sleep", "10"]).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    match sandbox.watch(&policy, async { command.output().await }).await? {
        Err(_) => Ok(()),
        Ok(output) => {
            Err(io::Error::other(format!("a trial said {:?}", String::from_utf8_lossy(&output?.stderr).trim())))
        }
    }
}
