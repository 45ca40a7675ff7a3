//! Agent definitions, which are read from the current folder; rules; shell commands; git's index;
//! providers' errors; requests to the proxy; and the event streams of the coding CLIs.

use std::fs;
use std::sync::{Arc, LazyLock};

use wfx_core::{Attempt, CallId, Issued, Json, Mode, Options, Seq, ToolRequest};
use wfx_engine::agents::{Agents, Config, Link, Settings, fuzz_support};

pub fn definition(input: &[u8]) {
    fs::create_dir_all(".claude/agents").unwrap();
    fs::write(".claude/agents/a.md", input).unwrap();
    let options = Options { agent_type: Some("a".into()), ..Options::default() };
    if let Ok(terms) = agents("api").terms(&options) {
        assert!(!terms.writes, "a definition gained what was not granted");
    }
}

/// One rule on each line.
pub fn rule(input: &[u8]) {
    let rules: Vec<_> = String::from_utf8_lossy(input).lines().map(String::from).collect();
    assert_gains_nothing(&Options { allowed_tools: Some(rules), ..Options::default() });
}

pub fn command(input: &[u8]) {
    let arguments = Json::of(&serde_json::json!({ "command": String::from_utf8_lossy(input) }));
    assert_gains_nothing(&Options { tool: Some(ToolRequest { name: "Bash".into(), arguments }), ..Options::default() });
}

fn assert_gains_nothing(options: &Options) {
    static UNGRANTED: LazyLock<Agents> = LazyLock::new(|| agents("api"));
    if let Ok(terms) = UNGRANTED.terms(options) {
        assert!(!terms.writes || !terms.missing.is_empty(), "a call could write with no grant");
    }
}

pub fn index(input: &[u8]) {
    assert!(fuzz_support::git_index(input).is_none_or(|entries| entries < input.len()));
}

pub fn error(input: &[u8]) {
    fuzz_support::provider_error(&String::from_utf8_lossy(input));
}

pub fn proxy(input: &[u8]) {
    if let Some(name) = fuzz_support::proxy_request(&String::from_utf8_lossy(input)) {
        assert!(!name.contains(['\r', '\n', ' ', '/', '@']), "{name:?} could pass for more than a host and a port");
    }
}

pub fn claude(input: &[u8]) {
    static CLAUDE: LazyLock<Agents> = LazyLock::new(|| agents("claude"));
    attempt(&CLAUDE, input);
}

pub fn codex(input: &[u8]) {
    static CODEX: LazyLock<Agents> = LazyLock::new(|| agents("codex"));
    attempt(&CODEX, input);
}

pub fn first_attempt() -> Attempt {
    Attempt {
        id: CallId { run: wfx_engine::store::random_id(), seq: Seq(0) },
        call: call().into(),
        options: Arc::default(),
        number: 1,
        mode: Mode::Start,
        earlier: Vec::new(),
        own: Vec::new(),
        worktree: None,
        max_answer: 1 << 20,
        dialect: Default::default(),
    }
}

fn attempt(agents: &Agents, events: &[u8]) {
    let attempt = first_attempt();
    let link =
        Link { stop: Default::default(), notes: tokio::sync::mpsc::unbounded_channel().0, meter: Default::default() };
    let whole = agents.interpret(&attempt, &link, &[events]);
    let pieces: Vec<_> = events.chunks(7).collect();
    assert_eq!(agents.interpret(&attempt, &link, &pieces), whole, "the answer depends on how the output was split");
    assert!(whole.ok().flatten().is_none_or(|answer| answer.as_str().starts_with('"')));
}

fn agents(backend: &str) -> Agents {
    let mut settings = Settings::default();
    settings.timeouts.rate_limit_ms = 0;
    let config = Config {
        model: (backend == "api").then(|| "ollama/none".into()),
        backend: backend.parse().unwrap(),
        workspace: std::env::current_dir().unwrap(),
        settings: settings.into(),
        ..Config::default()
    };
    Agents::new(config).unwrap()
}

fn call() -> Issued {
    Issued {
        seq: Seq(0),
        key: Default::default(),
        label: None,
        phase: None,
        tool: None,
        prompt: "p".into(),
        options: None,
    }
}
