//! Agent definitions, and the event streams of the coding CLIs. Both are read from the current folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use wfx_core::{Attempt, CallId, Issued, Mode, Options, Seq};
use wfx_engine::agents::{Agents, Backend, Config, Link, Settings};

pub fn definition(input: &[u8]) {
    fs::create_dir_all(".claude/agents").unwrap();
    fs::write(".claude/agents/a.md", input).unwrap();
    let options = Options { agent_type: Some("a".into()), ..Options::default() };
    if let Ok(terms) = agents(Backend::Api).terms(&call(), &options) {
        assert!(!terms.writes, "a definition gained what was not granted");
    }
}

pub fn claude(input: &[u8]) {
    static CLAUDE: LazyLock<Agents> = LazyLock::new(|| stand_in("claude", Backend::Claude));
    attempt(&CLAUDE, input);
}

pub fn codex(input: &[u8]) {
    static CODEX: LazyLock<Agents> = LazyLock::new(|| stand_in("codex", Backend::Codex));
    attempt(&CODEX, input);
}

/// Puts a program that prints the input where the back end looks first.
fn stand_in(name: &str, backend: Backend) -> Agents {
    fs::write(name, "#!/bin/sh\nexec cat events\n").unwrap();
    fs::set_permissions(name, fs::Permissions::from_mode(0o700)).unwrap();
    agents(backend)
}

fn attempt(agents: &Agents, events: &[u8]) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    fs::write("events", events).unwrap();
    let attempt = Attempt {
        id: CallId { run: wfx_engine::store::new_run_id(), seq: Seq(0) },
        call: call().into(),
        options: Arc::default(),
        number: 1,
        mode: Mode::Start,
        earlier: Vec::new(),
        own: Vec::new(),
        max_answer: 1 << 20,
    };
    // With nobody listening, a wait for the journal ends at once.
    let link = Link { stop: Default::default(), notes: tokio::sync::mpsc::unbounded_channel().0 };
    let stop = link.stop.clone();
    let report = RUNTIME.block_on(async {
        // The events may say to back off, and waiting that out finds nothing.
        let impatient = tokio::spawn(async move {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            stop.cancel();
        });
        let report = agents.attempt(attempt, link).await;
        impatient.abort();
        report
    });
    assert!(report.answer.is_err() || report.answer.is_ok_and(|answer| answer.as_str().starts_with('"')));
}

fn agents(backend: Backend) -> Agents {
    let mut settings = Settings::default();
    settings.timeouts.rate_limit_ms = 0;
    let config = Config {
        model: matches!(backend, Backend::Api).then(|| "ollama/none".into()),
        backend,
        grants: Default::default(),
        workspace: std::env::current_dir().unwrap(),
        protected: Vec::new(),
        home: None,
        settings: settings.into(),
    };
    Agents::new(config).unwrap()
}

fn call() -> Issued {
    Issued { seq: Seq(0), key: Default::default(), label: None, phase: None, prompt: "p".into(), options: None }
}
