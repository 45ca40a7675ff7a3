//! Agent definitions, which are read from the current folder, and the event streams of the coding CLIs.

use std::fs;
use std::sync::{Arc, LazyLock};

use wfx_core::{Attempt, CallId, Issued, Mode, Options, Seq};
use wfx_engine::agents::{Agents, Config, Link, Settings};

pub fn definition(input: &[u8]) {
    fs::create_dir_all(".claude/agents").unwrap();
    fs::write(".claude/agents/a.md", input).unwrap();
    let options = Options { agent_type: Some("a".into()), ..Options::default() };
    if let Ok(terms) = agents("api").terms(&options) {
        assert!(!terms.writes, "a definition gained what was not granted");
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

fn attempt(agents: &Agents, events: &[u8]) {
    let attempt = Attempt {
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
    };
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
