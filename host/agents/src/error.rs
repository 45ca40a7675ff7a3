//! What can go wrong before any call starts.
//!
//! The back ends return this error, and it imports their list in turn, so that its message for an unknown back end
//! names every one that is registered.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the home folder; set HOME")]
    NoHome,
    #[error("cannot use the settings in {}: {message}", path.display())]
    Settings { path: PathBuf, message: String },
    #[error("the MCP server `{name}` is granted, but cannot be used: {problem}")]
    McpServer { name: String, problem: String },
    #[error("cannot use the answers in {file}: {problem}")]
    Answers { file: String, problem: String },
    #[error("the grant github needs net: --allow {0},net")]
    GithubWithoutNet(String),
    #[error(
        "an ACP agent holds the operator's login where its tools can read it, so it cannot serve tenants; use --agent api"
    )]
    AcpForTenants,
    #[error("--add-dir takes a folder, and {} is not one", .0.display())]
    NotAFolder(PathBuf),
    #[error("`{0}` is not a back end; choose {names}", names = crate::backends::names())]
    UnknownBackend(String),
    #[error(
        "nothing can answer agent() calls. Choose one:
  --agent claude       install Claude Code and log in
  --agent api          set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or pass --model ollama/NAME
  --agent codex        install Codex and log in
  --agent command:CMD  a shell command that reads a prompt and prints an answer
  --agent simulate     made-up answers, to try a script for free"
    )]
    NoBackend,
    #[error(
        "the api back end has no provider: set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or pass \
         --model PROVIDER/MODEL"
    )]
    NoProvider,
    #[error("{model} needs a key: set {variable}, or pass another --model")]
    NoKey { model: String, variable: String },
    #[error(
        "{} is both the workspace and a folder that agents must not reach; work elsewhere, or change --runs-dir",
        .0.display()
    )]
    ProtectedWorkspace(PathBuf),
    #[error("the tier `{tier}` has no alias under [aliases.{provider}] in the settings; pass --model PROVIDER/MODEL")]
    NoAlias { tier: String, provider: &'static str },
}
