//! Confines a whole agent that has tools of its own: it sees what a command would, and can reach its model.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Url;
use tokio::net::UnixListener;
use wfx_core::{Fault, Grant, Grants};

use super::mechanism::Mechanism;
use super::policy::Access;
use super::shell::Shell;
use super::{handover, layout};
use crate::fault::unavailable;
use crate::http;
use crate::job::Job;
use crate::network::{AddressRule, Proxy};
use crate::paths::{normalize, resolve_links};
use crate::permissions::Tool;
use crate::process::{Launch, find_program, program_of};

/// What one launch of an agent runs in.
pub struct AgentSandbox<'a> {
    job: &'a Job<'a>,
    shell: Shell<'a>,
    /// All that the agent may connect to. It is `None` if the agent has this machine's network.
    hosts: Option<Vec<String>>,
    /// Where the sandbox's helper hands over the proxy's socket.
    listener: Option<UnixListener>,
    proxy: Option<Proxy>,
}

impl<'a> AgentSandbox<'a> {
    /// Also returns how to launch the shell command `line` in it.
    pub async fn new(job: &'a Job<'a>, line: &str) -> Result<(Self, Launch), Fault> {
        let mechanism = mechanism(job).await?;
        let grants = grants(job);
        let hosts = (mechanism.is_some() && !grants.contains(&Grant::Net)).then(|| model_hosts(job));
        let shell = Shell::new(job, mechanism, &grants).await?;
        let mut sandbox = Self { job, shell, hosts, listener: None, proxy: None };
        let mut command = sandbox.prepare(line).map_err(cannot_confine)?;
        command.args(["-c", line]);
        let launch = Launch { more_input: true, ..sandbox.shell.with_environment(command) };
        Ok((sandbox, launch))
    }

    /// Returns a command that runs `/bin/sh` in the sandbox.
    fn prepare(&mut self, line: &str) -> io::Result<Command> {
        let job = self.job;
        let bounds = job.bounds();
        let settings = &job.config.settings.acp;
        let Shell { policy, environment, .. } = &mut self.shell;
        // An agent reads without asking, so a call that may not read is shown an empty folder.
        let uses_files = |tool: &Tool| tool.reads_files() || tool.edits_files() || *tool == Tool::Bash;
        if !job.spec.permissions.usable.iter().any(uses_files) {
            let own = job.project.added.iter().chain([&job.project.levels[0], &bounds.dir]);
            policy.paths.retain(|path, _| !own.clone().any(|folder| path.starts_with(folder)));
            policy.set(job.dir, Access::Hidden);
        }
        environment.pass_on(&settings.env.join(" "));
        environment.give_network(self.hosts.as_deref());
        let shown = layout::listed(&bounds, &settings.read).into_iter().chain(program_files(job, line));
        for path in shown.chain(environment.files.clone()) {
            if path.is_absolute() && !job.project.is_protected(&resolve_links(&path)) {
                policy.show(&path);
            }
        }
        if self.shell.mechanism.is_some() {
            layout::protect(&mut self.shell.policy, &bounds);
        }

        let Shell { policy, files, mechanism, .. } = &self.shell;
        let Some(mechanism) = mechanism else { return Ok(Command::new("/bin/sh")) };
        let mut command = mechanism.command(policy, files)?;
        if self.hosts.is_some() {
            let socket = files.join("socket");
            self.listener = Some(UnixListener::bind(&socket)?);
            command = handover::helper_in(&command, "proxied")?;
            command.arg(socket);
        }
        command.arg("/bin/sh");
        Ok(command)
    }

    /// Gives the launched agent its way to the model, while `work` talks to it.
    pub async fn serve<T>(&mut self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        tokio::select! {
            result = work => result,
            Err(error) = self.start_proxy() => Err(cannot_confine(error)),
        }
    }

    async fn start_proxy(&mut self) -> io::Result<()> {
        let (Some(listener), Some(hosts)) = (self.listener.take(), &self.hosts) else { return Ok(()) };
        let handover = handover::receive(listener).await?;
        self.proxy = handover.proxy.map(|socket| Proxy::start(socket, AddressRule::only(hosts.clone()))).transpose()?;
        handover.helper.release(u64::MAX).await
    }

    /// Each `host:port` that the agent was kept from.
    pub fn refused_hosts(&self) -> BTreeSet<String> {
        self.proxy.as_ref().map(Proxy::refused).unwrap_or_default()
    }

    /// Tidies up once the agent's process has been dropped.
    pub async fn close(self) -> Result<(), Fault> {
        self.job.wait_for_tasks().await;
        for line in self.shell.unstage_new_repositories().await.map_err(cannot_confine)?.lines() {
            self.job.notice(line.into());
        }
        Ok(())
    }
}

fn cannot_confine(error: io::Error) -> Fault {
    unavailable(format!("the agent cannot be confined: {error}"))
}

/// `None` where the operator has chosen to go without.
async fn mechanism(job: &Job<'_>) -> Result<Option<&'static Mechanism>, Fault> {
    if job.config.settings.shell.unconfined || job.spec.permissions.has(&Grant::All) {
        return Ok(None);
    }
    match Mechanism::find().await {
        Ok(mechanism @ Mechanism::Bubblewrap(_)) => Ok(Some(mechanism)),
        _ => Err(unavailable(
            "confining an agent that has its own tools takes bubblewrap, which cannot run here. Install it, or, where \
             wfx already runs in a container of its own, set `unconfined = true` under [shell] in the settings",
        )),
    }
}

/// The call's grants, less those that none of its tools could use.
fn grants(job: &Job) -> Grants {
    let permissions = &job.spec.permissions;
    let runs_commands = permissions.usable.contains(&Tool::Bash) && permissions.has_side_effects(Tool::Bash);
    let is_used = |grant: &Grant| {
        let has_tool =
            permissions.usable.iter().any(|tool| *tool != Tool::Bash && tool.grant().as_ref() == Some(grant));
        runs_commands || has_tool || *grant == Grant::Secrets
    };
    let all = [Grant::Write, Grant::Shell, Grant::Net, Grant::Git, Grant::Github, Grant::Secrets];
    all.into_iter().filter(|grant| permissions.has(grant) && is_used(grant)).collect()
}

/// The hosts of the settings, and those of the providers that are not on this machine.
fn model_hosts(job: &Job) -> Vec<String> {
    let urls = job.services.providers.0.values().flat_map(|provider| Url::parse(&provider.base_url));
    let remote = urls.filter_map(|url| http::host_and_port(&url)).filter(|host| !http::is_local_host(host));
    remote.chain(job.config.settings.acp.hosts.iter().cloned()).collect()
}

/// The program that `line` starts, with the npm packages around it. One in the workspace could be a link to anywhere, so
/// nothing is shown for it.
fn program_files(job: &Job, line: &str) -> Vec<PathBuf> {
    let Some(name) = program_of(line) else { return Vec::new() };
    let program = if name.contains('/') { Some(normalize(&job.dir.join(name))) } else { find_program(&name) };
    let is_own = |path: &Path| job.project.added.iter().chain([&job.project.levels[0]]).any(|it| path.starts_with(it));
    let Some(program) = program.filter(|path| !is_own(path) && !path.starts_with(job.dir)) else { return Vec::new() };
    // npm installs a link, and Node finds the rest of the package from where that leads.
    let target = program.read_link().map_or(program.clone(), |link| normalize(&program.with_file_name("").join(link)));
    let with_packages = |file: PathBuf| {
        let packages = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        packages.filter(|folder| !job.dir.starts_with(folder)).unwrap_or(&file).to_owned()
    };
    [resolve_links(&program), target, program].map(with_packages).into()
}
