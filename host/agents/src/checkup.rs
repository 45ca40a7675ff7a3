//! Checks what agents need of this machine, for `wfx doctor`. No model is sent a request.

use std::io;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use serde::Serialize;

use crate::backends::api;
use crate::backends::models::choose_backend;
use crate::backends::providers::Providers;
use crate::canned::CannedAnswers;
use crate::process::{find_program, program_of};
use crate::workspace::confine::Mechanism;
use crate::workspace::git;
use crate::{BackendChoice, Error, Settings, secrets};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The first git that takes `GIT_CONFIG_GLOBAL`, on which a confined command's settings rest.
const OLDEST_GIT: [u32; 2] = [2, 32];
const CONFINE: &str = "Install bubblewrap. In a container of wfx's own, where that cannot run, set `unconfined = true` \
                       under [shell] in the settings";

/// One thing that was looked at.
#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Health,
    pub detail: String,
    /// What the user can do about it.
    pub mend: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// It is not set up, and nothing needs it.
    Absent,
    /// Runs work, but some feature does not.
    Warning,
    /// A run with no flags would not work.
    Problem,
}

impl Check {
    pub fn ok(name: &'static str, detail: impl ToString) -> Self {
        Self { name, status: Health::Ok, detail: secrets::scrubbed(detail.to_string()), mend: None }
    }

    pub fn new(name: &'static str, status: Health, detail: impl ToString, mend: impl ToString) -> Self {
        Self { status, mend: Some(mend.to_string()), ..Self::ok(name, detail) }
    }
}

/// A CLI that answers calls with the user's login.
struct Cli {
    name: &'static str,
    package: &'static str,
    /// Exits with 0 if it is logged in.
    status: &'static [&'static str],
    login: &'static str,
    /// What it means if it is the default back end and is not logged in.
    logged_out: Health,
}

const CLIS: [Cli; 2] = [
    // A version that has no `auth` command refuses the flag, and so does not take the words for a prompt.
    Cli {
        name: "claude",
        package: "@anthropic-ai/claude-code",
        status: &["auth", "status", "--json"],
        login: "claude auth login",
        logged_out: Health::Problem,
    },
    // Codex says that it is not logged in even when a key or a provider of its own would serve.
    Cli {
        name: "codex",
        package: "@openai/codex",
        status: &["login", "status"],
        login: "codex login",
        logged_out: Health::Warning,
    },
];

/// Checks the back ends, their logins, the shell's confinement and git. `backend` is the one that runs will use.
pub async fn check_machine(settings: &Settings, backend: BackendChoice, workspace: &Path) -> Vec<Check> {
    let is_auto = matches!(backend, BackendChoice::Auto);
    let chosen = if is_auto { choose_backend(settings.model.as_deref(), settings) } else { Ok(backend) };
    let is_chosen = |name| chosen.as_ref().is_ok_and(|backend| backend.is(name));
    let mut checks = vec![check_choice(&chosen, is_auto, settings).await, check_api(settings, is_chosen("api"))];
    for cli in &CLIS {
        checks.push(check_cli(cli, is_chosen(cli.name)).await);
    }
    checks.extend([check_shell(settings).await, check_git(workspace).await]);
    checks
}

async fn check_choice(chosen: &Result<BackendChoice, Error>, is_auto: bool, settings: &Settings) -> Check {
    let mend = "Set up one of the three below, or try a script with `--agent simulate`";
    match chosen {
        Ok(backend) => {
            let name = format!("{}{}", if is_auto { "auto is " } else { "" }, backend.without_credentials());
            match obstacle_to(backend, settings).await {
                Some((why, mend)) => Check::new("back end", Health::Problem, format!("{name}, but {why}"), mend),
                None => Check::ok("back end", name),
            }
        }
        Err(Error::NoBackend) => Check::new("back end", Health::Problem, "nothing can answer agent() calls", mend),
        Err(error) => Check::new("back end", Health::Problem, error, mend),
    }
}

/// What keeps a back end that has no check of its own from working, and the mend.
async fn obstacle_to(backend: &BackendChoice, settings: &Settings) -> Option<(String, &'static str)> {
    match backend {
        BackendChoice::Named { name: "answers", argument: file } => {
            Some((CannedAnswers::read(file).err()?, "Mend the file, or choose another back end"))
        }
        BackendChoice::Named { name: "acp", argument: line } => {
            let program = program_of(line)?;
            let is_found =
                if program.contains('/') { Path::new(&program).is_file() } else { find_program(&program).is_some() };
            if !is_found {
                return Some((format!("{program} is not found"), "Install the agent, or mend its command"));
            }
            let can_run = settings.shell.unconfined || matches!(Mechanism::find().await, Ok(Mechanism::Bubblewrap(_)));
            if can_run { None } else { Some(("it cannot be confined".into(), CONFINE)) }
        }
        _ => None,
    }
}

fn check_api(settings: &Settings, is_chosen: bool) -> Check {
    let status = if is_chosen { Health::Problem } else { Health::Absent };
    match api::detect(settings) {
        Ok(model) => Check::ok("api", format!("{model}, to which no request was sent")),
        Err(_) if settings.model.is_none() && Providers::new(settings).first_ready().is_none() => {
            let mend = "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or `model` in the settings";
            Check::new("api", status, "no provider has a key", mend)
        }
        Err(problem) => Check::new("api", status, problem, "Set the key, or change `model` in the settings"),
    }
}

async fn check_cli(cli: &Cli, is_chosen: bool) -> Check {
    let status = |if_chosen, otherwise| if is_chosen { if_chosen } else { otherwise };
    let install = format!("npm install --global {}", cli.package);
    let Some(program) = find_program(cli.name) else {
        return Check::new(cli.name, status(Health::Problem, Health::Absent), "not on PATH", install);
    };
    // In the workspace, the CLI would read the project's settings, which can name commands.
    let ask = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir("/");
        output_of(command)
    };
    let version = match ask(&["--version"]).await.and_then(first_line) {
        Ok(version) => version,
        Err(error) => {
            let detail = format!("{} does not run: {error}", program.display());
            return Check::new(cli.name, status(Health::Problem, Health::Warning), detail, install);
        }
    };
    if ask(cli.status).await.is_ok_and(|output| output.status.success()) {
        return Check::ok(cli.name, format!("{version}, logged in"));
    }
    let detail = format!("{version}, and it reports no login");
    Check::new(cli.name, status(cli.logged_out, Health::Warning), detail, cli.login)
}

async fn check_shell(settings: &Settings) -> Check {
    if settings.shell.unconfined {
        let mend = "Take `unconfined` out of the settings, unless wfx runs in a container of its own";
        return Check::new("shell", Health::Warning, "agents' commands are not confined", mend);
    }
    match Mechanism::find().await {
        Ok(Mechanism::Bubblewrap(_)) => Check::ok("shell", "confined by bubblewrap"),
        Ok(Mechanism::Seatbelt(_)) => Check::ok("shell", "confined by Seatbelt"),
        Ok(Mechanism::Landlock) => {
            Check::new("shell", Health::Warning, "bubblewrap cannot run, so commands can only read", CONFINE)
        }
        Err(problem) => Check::new("shell", Health::Warning, "commands cannot be confined", problem),
    }
}

async fn check_git(workspace: &Path) -> Check {
    let [major, minor] = OLDEST_GIT;
    let install = format!("Install git {major}.{minor} or later");
    let version = match output_of(git::command_in(workspace, &["--version"])).await.and_then(first_line) {
        Ok(version) => version,
        Err(error) => return Check::new("git", Health::Warning, format!("git does not run: {error}"), install),
    };
    let numbers: Vec<u32> = version.split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
    if numbers[..] < OLDEST_GIT[..] {
        return Check::new("git", Health::Warning, format!("{version} is too old for agents' commands"), install);
    }
    match output_of(git::command_in(workspace, &["rev-parse", "--show-toplevel"])).await.and_then(first_line) {
        Ok(top) => Check::ok("git", format!("{version}, in the repository {top}")),
        Err(error) => {
            let mend = "Worktrees need a repository. Run wfx in one that you own, or make one with `git init`";
            Check::new("git", Health::Warning, format!("{version} says: {error}"), mend)
        }
    }
}

async fn output_of(command: Command) -> io::Result<Output> {
    let mut command = tokio::process::Command::from(command);
    tokio::time::timeout(TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await?
}

/// The first line that a command printed. If it failed, the error is the first line of its stderr.
fn first_line(output: Output) -> io::Result<String> {
    let line = |bytes: &[u8]| String::from_utf8_lossy(bytes).lines().next().map(|line| line.trim().to_owned());
    if output.status.success() {
        return Ok(line(&output.stdout).unwrap_or_default());
    }
    Err(io::Error::other(line(&output.stderr).unwrap_or_else(|| output.status.to_string())))
}
