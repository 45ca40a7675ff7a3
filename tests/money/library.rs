//! Makes attempts through the library, as an engine does.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::mpsc::unbounded_channel;
use wfx_core::{Attempt, AttemptResult, CallId, Issued, Mode, Seq};
use wfx_engine::agents::{Agents, Config, Dirs, Link, Meter, Note, Settings};

use crate::support::Project;
use crate::support::model::Model;

pub struct Library {
    pub agents: Agents,
    _project: Project,
}

impl Library {
    /// Runs on `provider/claude-sonnet-5-6`. A process remembers each provider's limits, so each test names its own.
    pub fn new(provider: &str, model: &Model, change: impl FnOnce(&mut Config)) -> Self {
        let project = Project::new();
        project.settings(&format!(
            "providers.{provider} = {{format = 'anthropic', base_url = 'http://{}'}}",
            model.address
        ));
        let home = project.home();
        let dirs = Dirs {
            named_settings: None,
            config: home.join(".config/wfx"),
            data: home.clone(),
            cache: home,
            home: None,
        };
        let mut config = Config {
            backend: "api".parse().unwrap(),
            model: Some(format!("{provider}/claude-sonnet-5-6")),
            workspace: project.dir(),
            settings: Settings::load(&dirs).unwrap().into(),
            ..Config::default()
        };
        change(&mut config);
        Self { agents: Agents::new(config).unwrap(), _project: project }
    }

    /// Makes so many attempts at once, and returns their reports and notes.
    pub fn attempts(&self, count: u32, meter: &Meter) -> (Vec<AttemptResult>, Vec<Note>) {
        let (notes, mut inbox) = unbounded_channel();
        let link = Link { stop: Default::default(), notes, meter: meter.clone() };
        let attempts = (0..count).map(|seq| self.agents.attempt(attempt(Seq(seq)), link.clone()));
        let reports = tokio::runtime::Runtime::new().unwrap().block_on(join_all(attempts));
        (reports, std::iter::from_fn(|| inbox.try_recv().ok()).map(|(_, note)| note).collect())
    }

    pub fn attempt(&self, meter: &Meter) -> AttemptResult {
        self.attempts(1, meter).0.remove(0)
    }
}

fn attempt(seq: Seq) -> Attempt {
    let call = Issued {
        seq,
        key: Default::default(),
        label: None,
        phase: None,
        tool: None,
        prompt: "p".into(),
        options: None,
    };
    Attempt {
        id: CallId { run: wfx_engine::store::random_id(), seq },
        call: call.into(),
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
