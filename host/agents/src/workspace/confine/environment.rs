//! The variables and git settings of a confined command. Nothing else of the operator's environment reaches it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::sync::OnceCell;
use wfx_core::{Grant, Grants};

use super::handover::PROXY_ADDRESS;
use crate::process::find_program;
use crate::project::Project;
use crate::{http, secrets};

const ALWAYS: &str = "PATH HOME USER LOGNAME LANG LC_ALL TZ CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT \
                      JAVA_HOME PYENV_ROOT VIRTUAL_ENV";
const PROXIES: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";
/// Each names a file or a folder of certificates.
const CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
                            GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO";
const IDENTITY: &str = "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL";
const GITHUB: &str = "GH_HOST GH_REPO GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN";
/// The operator's git settings that name no program and hold no login.
const HARMLESS_GIT_SETTINGS: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|pull\.(rebase|ff))$";

#[derive(Default)]
pub struct Environment {
    pub variables: Vec<(OsString, OsString)>,
    /// Files that the variables name, which the command must be able to read.
    pub files: Vec<PathBuf>,
    /// Git settings that override the repository's own.
    pub git_settings: Vec<(String, String)>,
}

/// Who the operator is to git and to GitHub. Each is looked up once, on first use.
#[derive(Default)]
pub struct Logins {
    git: OnceCell<GitUser>,
    github_tokens: OnceCell<Vec<(&'static str, String)>>,
}

#[derive(Default)]
pub struct GitUser {
    /// The text of a configuration file.
    pub config: String,
    /// The text of the user's own list of files to ignore.
    pub ignored: String,
}

impl Environment {
    /// `extra` names the variables that the settings pass on.
    pub async fn new(project: &Project, logins: &Logins, extra: &[String], grants: &Grants) -> Self {
        let mut environment = Self::default();
        environment.pass_on(ALWAYS);
        environment.pass_on(&extra.join(" "));
        for (name, value) in [("TERM", "dumb"), ("GIT_EDITOR", "true"), ("GIT_PAGER", "cat")] {
            environment.set(name, value);
        }
        for (name, value) in [("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_CONFIG_NOSYSTEM", "1")] {
            environment.set(name, value);
        }
        // A command has no key to sign with, cannot write the configuration, and leaves no process behind.
        for key in ["core.fsmonitor", "commit.gpgSign", "tag.gpgSign", "maintenance.auto", "branch.autoSetupMerge"] {
            environment.configure(key, "false");
        }
        environment.configure("gc.auto", "0");
        if !Grant::Shell.is_in(grants) {
            // A hook is any command, and often one that an agent can edit.
            environment.configure("core.hooksPath", "/dev/null");
        }
        if Grant::Git.is_in(grants) && !project.is_tenant {
            environment.pass_on(IDENTITY);
        }
        if Grant::Net.is_in(grants) {
            environment.give_network(project.is_tenant.then_some(&[]));
        }
        if Grant::Github.is_in(grants) {
            environment.log_in_to_github(project, logins).await;
        }
        environment
    }

    /// Adds what a program needs in order to connect. With `proxied_hosts`, its only way out is wfx's own proxy, and
    /// loopback is the sandbox's own unless one of those hosts is on this machine.
    pub fn give_network(&mut self, proxied_hosts: Option<&[String]>) {
        self.pass_on(CERTIFICATES);
        self.files.extend(CERTIFICATES.split_whitespace().filter_map(std::env::var_os).map(PathBuf::from));
        let Some(hosts) = proxied_hosts else { return self.pass_on(PROXIES) };
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            self.set(name, format!("http://{PROXY_ADDRESS}"));
        }
        let direct = if hosts.iter().any(|host| http::is_local_host(host)) { "" } else { "localhost,127.0.0.1,::1" };
        for name in ["NO_PROXY", "no_proxy"] {
            self.set(name, direct);
        }
        self.set("NODE_USE_ENV_PROXY", "1");
    }

    async fn log_in_to_github(&mut self, project: &Project, logins: &Logins) {
        self.pass_on(GITHUB);
        self.set("GH_PROMPT_DISABLED", "1");
        self.set("GH_NO_UPDATE_NOTIFIER", "1");
        let under = |variable, rest| std::env::var_os(variable).map(|folder| Path::new(&folder).join(rest));
        let folder = under("GH_CONFIG_DIR", "").or(under("XDG_CONFIG_HOME", "gh")).or(under("HOME", ".config/gh"));
        if let Some(folder) = folder {
            self.set("GH_CONFIG_DIR", &folder);
            self.files.push(folder);
        }
        for (variable, token) in logins.github_tokens.get_or_init(|| github_tokens(project)).await {
            self.set(variable, token);
        }
        self.configure("credential.helper", "");
        self.configure("credential.helper", "!gh auth git-credential");
        self.configure("push.default", "current");
        // The login is a token, and the command has no SSH key.
        for host in github_hosts() {
            for ssh in [format!("git@{host}:"), format!("ssh://git@{host}/")] {
                self.configure(&format!("url.https://{host}/.insteadOf"), &ssh);
            }
        }
    }

    pub fn pass_on(&mut self, names: &str) {
        let found = names.split_whitespace().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        self.variables.extend(found);
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    fn configure(&mut self, key: &str, value: &str) {
        self.git_settings.push((key.into(), value.into()));
    }

    /// All variables, with the git settings in the form in which git takes them from its environment.
    pub fn all(&self) -> Vec<(OsString, Option<OsString>)> {
        let mut all = self.variables.clone();
        all.push(("GIT_CONFIG_COUNT".into(), self.git_settings.len().to_string().into()));
        for (number, (key, value)) in self.git_settings.iter().enumerate() {
            all.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
            all.push((format!("GIT_CONFIG_VALUE_{number}").into(), value.into()));
        }
        all.into_iter().map(|(name, value)| (name, Some(value))).collect()
    }
}

impl Logins {
    pub async fn git_user(&self, project: &Project) -> &GitUser {
        self.git.get_or_init(|| GitUser::of(project)).await
    }
}

impl GitUser {
    async fn of(project: &Project) -> Self {
        let mut user = Self { config: "[safe]\ndirectory = *\n".into(), ignored: String::new() };
        if project.is_tenant {
            let name = project.workspace.file_name().unwrap_or_default().to_string_lossy();
            user.add("user.name", &name);
            user.add("user.email", &format!("{name}@wfx.invalid"));
            return user;
        }
        let in_home = |rest: &str| project.home.as_ref().map(|home| home.join(rest));
        let config_home = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or(in_home(".config"));
        let mut ignore_file = config_home.map(|folder| folder.join("git/ignore"));
        let arguments = ["config", "--null", "--show-scope", "--get-regexp", HARMLESS_GIT_SETTINGS];
        let listing = output_of("git", &arguments, project).await.unwrap_or_default();
        for entry in listing.split('\0').collect::<Vec<_>>().chunks_exact(2) {
            match entry[1].split_once('\n') {
                // The command reads the repository's own settings itself, and those must not make wfx read a file.
                _ if !matches!(entry[0], "system" | "global") => {}
                Some(("core.excludesfile", path)) => {
                    ignore_file = path.strip_prefix("~/").map_or(Some(path.into()), in_home)
                }
                Some((key, value)) => user.add(key, value),
                None => {}
            }
        }
        user.ignored = ignore_file.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
        user
    }

    fn add(&mut self, key: &str, value: &str) {
        let (section, name) = key.split_once('.').unwrap_or_default();
        let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        self.config += &format!("[{section}]\n{name} = \"{value}\"\n");
    }
}

fn github_hosts() -> Vec<String> {
    let own = std::env::var("GH_HOST").ok().filter(|host| host != "github.com");
    ["github.com".to_owned()].into_iter().chain(own).collect()
}

/// `gh` often keeps its token in the system's keyring, which a confined command cannot reach.
async fn github_tokens(project: &Project) -> Vec<(&'static str, String)> {
    let mut tokens = Vec::new();
    for (host, variable) in github_hosts().iter().zip(["GH_TOKEN", "GH_ENTERPRISE_TOKEN"]) {
        if let Some(token) = output_of("gh", &["auth", "token", "--hostname", host], project).await {
            secrets::add(token.trim().into());
            tokens.push((variable, token.trim().into()));
        }
    }
    tokens
}

async fn output_of(program: &str, arguments: &[&str], project: &Project) -> Option<String> {
    let mut command = tokio::process::Command::new(find_program(program)?);
    command.args(arguments).current_dir(&project.workspace).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
