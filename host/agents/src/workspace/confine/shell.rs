//! Sets up one confined command: its policy, its covers and its environment.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use wfx_core::{Fault, Grant, Grants};

use super::environment::Environment;
use super::masks::{Masks, Reason};
use super::policy::Policy;
use super::tenant::Sandbox;
use super::{Mechanism, git_access, layout};
use crate::fault::unavailable;
use crate::job::Job;
use crate::network::AddressRule;
use crate::paths::resolve_links;
use crate::process::{Exit, Launch};
use crate::workspace::git::entries;
use crate::workspace::removal::remove_tree;
use crate::workspace::scan::Finding;
use crate::workspace::{GitGuard, Repository};

/// The packages that a subfolder shares with the rest of its repository stay in sight.
const DEPENDENCIES: [&str; 3] = ["node_modules", ".venv", "venv"];
/// The most that the server holds of what git says about a tenant's repository.
const MAX_LISTING: usize = 16 << 20;

/// What one command runs in.
pub struct Shell<'a> {
    job: &'a Job<'a>,
    /// `None` where the operator has chosen to go without.
    pub(super) mechanism: Option<&'static Mechanism>,
    /// What holds a tenant's commands to its limits.
    sandbox: Option<Sandbox<'a>>,
    pub(super) policy: Policy,
    pub(super) environment: Environment,
    /// Holds the covers and git's settings, and can be read by the command.
    pub(super) files: PathBuf,
    repository: Option<Repository>,
    guard: Option<GitGuard>,
    /// The `.git` of every repository that was there before the command.
    known_repositories: BTreeSet<PathBuf>,
    known_submodules: BTreeSet<PathBuf>,
    /// The files that are withheld from it.
    pub secrets: Vec<PathBuf>,
}

impl<'a> Shell<'a> {
    pub async fn new(job: &'a Job<'a>, mechanism: Option<&'static Mechanism>, grants: &Grants) -> Result<Self, Fault> {
        let scratch = resolve_links(job.scratch()?);
        let settings = &job.config.settings.shell;
        let files = scratch.join("shell");
        let sandbox = |limits| Sandbox { limits, addresses: AddressRule::of(job.config), files: files.clone() };
        let mut shell = Self {
            job,
            mechanism,
            sandbox: settings.limits.as_ref().map(sandbox),
            policy: Policy::new(job.dir.into(), scratch.join("tmp")),
            environment: Environment::new(job.project, &job.services.logins, &settings.env, grants).await,
            files,
            repository: job.project.repository_around(job.dir),
            guard: None,
            known_repositories: BTreeSet::new(),
            known_submodules: BTreeSet::new(),
            secrets: Vec::new(),
        };
        let prepared = shell.prepare(grants).await;
        prepared.map_err(|error| unavailable(format!("Bash is refused because it cannot be confined: {error}")))?;
        Ok(shell)
    }

    async fn prepare(&mut self, grants: &Grants) -> io::Result<()> {
        fs::create_dir_all(&self.policy.temporary)?;
        let Some(mechanism) = self.mechanism else { return Ok(()) };
        let job = self.job;
        let bounds = self.job.bounds();
        let user = job.services.logins.git_user(job.project).await;
        let _ = remove_tree(&self.files);
        fs::create_dir(&self.files)?;
        fs::write(self.files.join("gitconfig"), &user.config)?;
        self.environment.set("GIT_CONFIG_GLOBAL", self.files.join("gitconfig"));
        self.environment.set("TMPDIR", self.temporary_folder().to_owned());

        let policy = &mut self.policy;
        let settings = &job.config.settings.shell;
        layout::open_folders(policy, &bounds, settings, grants);
        for path in self.environment.files.iter().chain([&self.files]).filter(|path| path.is_absolute()) {
            policy.show(path);
        }
        for folder in &job.tool_state.lock().dependencies {
            policy.show(folder);
        }
        let shows_more = self.repository.as_ref().is_some_and(|repository| !policy.can_read(&repository.top));
        if let Some(repository) = &self.repository {
            git_access::open_for_reading(policy, repository);
        }
        let mut findings = self.scan().await?;
        if job.project.is_tenant {
            // A link with a secret's name must not tell a tenant which files the server has.
            findings.retain(|(path, _)| path.starts_with(job.dir));
        }
        let policy = &mut self.policy;
        for (path, finding) in &findings {
            if *finding == Finding::Git {
                self.known_repositories.insert(path.clone());
            }
            match finding {
                Finding::Git => policy.freeze(path),
                Finding::Denied => policy.pin(path),
                Finding::ReadOnly => {
                    policy.pin(path);
                    policy.freeze(path);
                }
                Finding::Secret => {}
            }
        }
        if let Some(repository) = &self.repository
            && !mechanism.only_reads()
        {
            let opened = git_access::open_for_writing(policy, repository, grants)?;
            if !opened.is_empty() {
                self.guard = Some(GitGuard::new(opened));
            }
        }
        if Grant::Write.is_in(grants) {
            layout::open_listed_for_writing(policy, &bounds, settings);
        }
        layout::protect(policy, &bounds);
        self.cover(&findings, shows_more, &user.ignored, grants).await?;
        self.known_submodules = self.staged_submodules().await?;
        Ok(())
    }

    async fn scan(&self) -> io::Result<Vec<(PathBuf, Finding)>> {
        let bounds = self.job.bounds();
        let mut roots = bounds.project.added.clone();
        roots.push(self.repository.as_ref().map_or(bounds.dir.clone(), |repository| repository.top.clone()));
        roots.extend(self.job.tool_state.lock().dependencies.iter().cloned());
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        let scanner = self.job.run.scanner.clone();
        self.job.run_blocking(move |stop| scanner.scan(&bounds, roots, &stop)).await
    }

    /// Covers what the command must not see. `shows_more` means that the rest of the checkout is visible only because
    /// git needs it.
    async fn cover(
        &mut self,
        findings: &[(PathBuf, Finding)],
        shows_more: bool,
        ignored: &str,
        grants: &Grants,
    ) -> io::Result<()> {
        let mut covers: Vec<_> = (findings.iter())
            .filter_map(|(path, finding)| match finding {
                Finding::Secret => Some((path.clone(), Reason::Secret)),
                Finding::Denied => Some((path.clone(), Reason::Denied)),
                Finding::ReadOnly | Finding::Git => None,
            })
            .collect();
        self.secrets = covers.iter().filter(|(_, reason)| *reason == Reason::Secret).map(|it| it.0.clone()).collect();
        let tracked = self.tracked_among(covers.iter().map(|(path, _)| path.as_path()).collect()).await?;
        if shows_more {
            covers.extend(self.untracked_outside().await?.into_iter().map(|path| (path, Reason::Outside)));
        }
        covers.sort_by(|a, b| a.0.cmp(&b.0));

        let tops: Vec<PathBuf> =
            self.known_repositories.iter().filter_map(|git| git.parent()).map(Into::into).collect();
        let nested: Vec<_> = tops.iter().filter_map(|top| Repository::at(top)).collect();
        let mut masks = Masks::new(self.files.clone(), tops, !Grant::Secrets.is_in(grants));
        for folder in &self.job.project.protected {
            masks.keep_from_git(folder);
        }
        for (path, reason) in &covers {
            masks.cover(&mut self.policy, path, *reason, &tracked)?;
        }
        if let Some(repository) = &self.repository
            && masks.cover_logins(&mut self.policy, repository)?
            && !self.has_mounts()
            && self.guard.is_none()
        {
            self.environment.set("GIT_COMMON_DIR", masks.shadow_common_dir(&self.policy, repository)?);
        }
        for repository in &nested {
            masks.cover_logins(&mut self.policy, repository)?;
        }
        let settings = masks.git_settings(&mut self.policy, self.repository.as_ref(), ignored)?;
        self.environment.git_settings.extend(settings);
        Ok(())
    }

    /// The files in or at `paths` that git tracks.
    async fn tracked_among(&self, paths: Vec<&Path>) -> io::Result<BTreeSet<PathBuf>> {
        let Some(Repository { top, .. }) = &self.repository else { return Ok(BTreeSet::new()) };
        let inside: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(top).ok()).map(Path::as_os_str).collect();
        if inside.is_empty() {
            return Ok(BTreeSet::new());
        }
        let arguments = ["--literal-pathspecs", "ls-files", "-z", "--"].map(OsStr::new);
        let listing = self.git(&[&arguments[..], &inside].concat(), false).await?;
        Ok(entries(&listing).map(|path| top.join(OsStr::from_bytes(path))).collect())
    }

    /// What git does not track in the rest of the checkout. What it tracks there can be read from the history anyway.
    async fn untracked_outside(&self) -> io::Result<Vec<PathBuf>> {
        let Some(Repository { top, .. }) = &self.repository else { return Ok(Vec::new()) };
        let listing = self.git(&["ls-files", "-z", "--others", "--directory"].map(OsStr::new), false).await?;
        let paths = entries(&listing).map(|path| top.join(OsStr::from_bytes(path)).components().collect::<PathBuf>());
        let is_opened = |path: &PathBuf| {
            // The nearest rule is the one that shows the checkout, unless the path is shown for a reason of its own.
            path.ancestors().find(|above| self.policy.paths.contains_key(*above)) != Some(top)
        };
        let mut paths: Vec<_> = paths.filter(|path| !is_opened(path)).collect();
        paths.retain(|path| !DEPENDENCIES.iter().any(|name| path.ends_with(name)));
        Ok(paths)
    }

    /// Runs git for wfx's own purposes. It is confined too, since the repository's settings may be anybody's.
    async fn git(&self, arguments: &[&OsStr], may_write: bool) -> io::Result<Vec<u8>> {
        let mut policy = self.policy.clone();
        policy.network = false;
        if !may_write {
            policy.make_read_only();
        }
        let mut command = self.command(&policy, "git")?;
        command.args(self.repository.iter().flat_map(|it| ["-C".as_ref(), it.top.as_os_str()])).args(arguments);
        let mut output = Vec::new();
        let collect = |bytes: &[u8]| {
            output.extend_from_slice(bytes);
            if output.len() > MAX_LISTING && self.sandbox.is_some() {
                return Err(unavailable("git lists too many files"));
            }
            Ok(())
        };
        let launch = Launch { clear_env: true, env: self.environment.all(), ..command.into() };
        let exit = self.run_under(&policy, launch, collect).await.map_err(|fault| io::Error::other(fault.message))?;
        let exit = exit.map_err(io::Error::other)?;
        // Where git is missing or does not take the folder for a repository, it tracks nothing for the command either.
        if exit.code != 0 && self.repository.as_ref().is_some_and(|it| it.top != self.job.dir) {
            return Err(io::Error::other(exit.explain("git")));
        }
        Ok(output)
    }

    fn command(&self, policy: &Policy, program: &str) -> io::Result<Command> {
        let Some(mechanism) = self.mechanism else { return Ok(Command::new(program)) };
        let mut command = match &self.sandbox {
            Some(sandbox) => sandbox.command(mechanism, policy)?,
            None => mechanism.command(policy, &self.files)?,
        };
        command.arg(program);
        Ok(command)
    }

    async fn run_under(
        &self,
        policy: &Policy,
        launch: Launch,
        stdout: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<Result<Exit, String>, Fault> {
        let running = self.job.run_process(launch, stdout);
        let Some(sandbox) = &self.sandbox else { return running.await.map(Ok) };
        match Box::pin(sandbox.watch(policy, running)).await {
            Ok(Ok(exit)) => exit.map(Ok),
            Ok(Err(limit)) => Ok(Err(limit)),
            Err(error) => Err(unavailable(format!("a command cannot be held to its limits: {error}"))),
        }
    }

    fn has_mounts(&self) -> bool {
        self.mechanism.is_some_and(Mechanism::has_mounts)
    }

    /// The name under which the command finds its temporary folder.
    fn temporary_folder(&self) -> &Path {
        if self.has_mounts() { Path::new("/tmp") } else { &self.policy.temporary }
    }

    /// Runs `line` with both streams on stdout, in the folder where the call's last command ended. The inner error names
    /// a tenant's limit that it passed.
    pub async fn run(
        &self,
        line: &str,
        stdout: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<Result<Exit, String>, Fault> {
        self.run_under(&self.policy, self.launch(line)?, stdout).await
    }

    fn launch(&self, line: &str) -> Result<Launch, Fault> {
        let program = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let mut command = self.command(&self.policy, program).map_err(unavailable)?;
        let memory = r#""$wfx_cwd""#;
        let prelude = format!(
            "exec 2>&1; wfx_cwd=$1; shift; {{ read -r wfx_last <{memory} && cd \"$wfx_last\"; }} 2>/dev/null; \
             trap 'pwd 2>/dev/null >{memory}' EXIT"
        );
        command.args(["-c", &format!("{prelude}; {line}"), "bash"]).arg(self.temporary_folder().join(".cwd"));
        Ok(self.with_environment(command))
    }

    pub(super) fn with_environment(&self, command: Command) -> Launch {
        let launch = Launch { guard: self.guard.clone(), ..command.into() };
        match self.mechanism {
            Some(_) => Launch { clear_env: true, env: self.environment.all(), ..launch },
            None if self.job.spec.permissions.has(&Grant::All) => launch,
            None => {
                let variables = self.environment.variables.iter().cloned();
                Launch { clear_env: true, env: variables.map(|(name, value)| (name, Some(value))).collect(), ..launch }
            }
        }
    }

    /// The submodules in the index, if the command can change it.
    async fn staged_submodules(&self) -> io::Result<BTreeSet<PathBuf>> {
        if self.guard.is_none() {
            return Ok(BTreeSet::new());
        }
        let listing = self.git(&["ls-files", "-z", "--stage"].map(OsStr::new), false).await?;
        let submodules = entries(&listing).filter(|entry| entry.starts_with(b"160000"));
        let paths = submodules.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').last());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// Unstages each submodule whose configuration the command could have written, since `git status` enters a
    /// submodule and obeys it. Returns a line about each.
    pub async fn unstage_new_repositories(&self) -> io::Result<String> {
        let Some(repository) = &self.repository else { return Ok(String::new()) };
        let mut report = String::new();
        for path in self.staged_submodules().await? {
            let top = repository.top.join(&path);
            let is_guarded =
                Repository::at(&top).is_some_and(|it| it.git_dir.starts_with(repository.git_dir.join("modules")));
            let is_old = self.known_submodules.contains(&path) && self.known_repositories.contains(&top.join(".git"));
            if top.join(".git").exists() && !is_guarded && !is_old {
                let arguments = ["update-index", "--force-remove", "--"].map(OsStr::new);
                self.git(&[&arguments[..], &[path.as_os_str()]].concat(), true).await?;
                report += &format!("wfx unstaged {}, a repository whose settings git would obey\n", path.display());
            }
        }
        Ok(report)
    }
}
