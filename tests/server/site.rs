//! An operator's set-up: a store, a model on loopback, tenants and servers.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::http::Caller;
use super::postgres::Postgres;
use crate::support::model::{Model, Reply, Request};
use crate::support::{Output, Project, Running, wait_for};

pub const SERVE: [&str; 5] = ["serve", "--listen", "127.0.0.1:0", "--model", "mock/small"];
/// For tests in which a lease must run out.
pub const SHORT_LEASE: [&str; 2] = ["--lease", "4000"];

/// Its model answers `re: PROMPT`. It holds a prompt that begins with `hold` until that is released, and takes one of
/// the form `read PATH` as an order to read the file. For one that says `slowly`, it reads `notes.txt` with pauses.
pub struct Site {
    pub project: Project,
    pub model: Model,
    pub store: Option<String>,
    /// Added to the environment of each command.
    pub variables: Vec<(String, String)>,
    desk: Arc<Desk>,
    servers: AtomicUsize,
}

#[derive(Default)]
struct Desk {
    prompts: Mutex<Vec<String>>,
    released: Mutex<Vec<String>>,
    changed: Condvar,
}

/// It is killed when dropped.
pub struct Server {
    pub address: String,
    process: Child,
    log: PathBuf,
}

impl Site {
    pub fn embedded() -> Self {
        let (project, desk) = (Project::new(), Arc::<Desk>::default());
        let model = Model::start({
            let desk = desk.clone();
            move |request| desk.answer(request)
        });
        project.settings(&format!("[providers.mock]\nbase_url = 'http://{}/v1'", model.address));
        Self { project, model, store: None, variables: Vec::new(), desk, servers: AtomicUsize::new(0) }
    }

    pub fn on(postgres: &Postgres) -> Self {
        let mut site = Self::embedded();
        site.store = Some(postgres.url());
        site
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.command(args);
        command.envs(self.variables.clone());
        command.args(["--data-dir", "data"]).args(self.store.iter().flat_map(|url| ["--store", url]));
        command
    }

    pub fn wfx(&self, args: &[&str]) -> Output {
        Running::of(&mut self.command(args)).finish()
    }

    /// Adds a tenant, and gives its token.
    pub fn tenant(&self, name: &str, terms: &[&str]) -> String {
        self.wfx(&[&["tenant", "add", name], terms].concat()).exits(0).stdout.trim().into()
    }

    /// Changes the caller's terms, and waits for its server to see that.
    pub fn set(&self, caller: &Caller, terms: &[&str]) {
        let before = caller.get("/v1/me")["tenant"].take();
        self.wfx(&[&["tenant", "set", before["name"].as_str().unwrap()], terms].concat()).exits(0);
        wait_for("the new terms", || caller.get("/v1/me")["tenant"]["quotas"] != before["quotas"]);
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        self.serve_with(self.command(&SERVE).args(flags))
    }

    pub fn serve_with(&self, command: &mut Command) -> Server {
        let log = self.project.dir().join(format!("server-{}.log", self.servers.fetch_add(1, Ordering::SeqCst)));
        command.env("WFX_AGENT", "api").stderr(std::fs::File::create(&log).unwrap());
        let mut server = Server { address: String::new(), process: command.spawn().unwrap(), log };
        wait_for("the server to listen", || {
            assert!(server.process.try_wait().unwrap().is_none(), "the server ended: {}", server.log());
            server.address.extend(server.said("listening").iter().filter_map(|line| line["address"].as_str()));
            !server.address.is_empty()
        });
        server
    }

    /// A server, and a new tenant of it.
    pub fn serve_one(&self, terms: &[&str]) -> (Server, Caller) {
        let (token, server) = (self.tenant("alice", terms), self.serve(&[]));
        let caller = server.caller(&token);
        (server, caller)
    }

    /// The prompts that the model has been sent, in order.
    pub fn prompts(&self) -> Vec<String> {
        self.desk.prompts.lock().unwrap().clone()
    }

    /// How many of them begin with `start`.
    pub fn asked(&self, start: &str) -> usize {
        self.desk.prompts.lock().unwrap().iter().filter(|prompt| prompt.starts_with(start)).count()
    }

    #[track_caller]
    pub fn wait_until_asked(&self, start: &str, times: usize) {
        wait_for(&format!("{times} of {start:?}"), || self.asked(start) >= times);
    }

    /// Lets the model answer the prompts that begin with `start`, now and later.
    pub fn release(&self, start: &str) {
        self.desk.released.lock().unwrap().push(start.into());
        self.desk.changed.notify_all();
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.release("");
    }
}

impl Desk {
    fn answer(&self, request: &Request) -> Reply {
        if request.has("slowly") {
            std::thread::sleep(Duration::from_millis(200));
            if request.results().is_empty() {
                return Reply::tool("Read", json!({"file_path": "notes.txt"}));
            }
        }
        if let Some(result) = request.results().pop() {
            return Reply::Text(result);
        }
        let messages = request.body["messages"].as_array().into_iter().flatten();
        let prompt = messages.last().and_then(|message| message["content"].as_str()).unwrap_or_default();
        self.prompts.lock().unwrap().push(prompt.into());
        let held = |released: &mut Vec<String>| {
            prompt.starts_with("hold") && !released.iter().any(|start| prompt.starts_with(start))
        };
        drop(self.changed.wait_timeout_while(self.released.lock().unwrap(), Duration::from_secs(600), held));
        match prompt.strip_prefix("read ") {
            Some(path) => Reply::tool("Read", json!({"file_path": path})),
            None => Reply::text(format!("re: {prompt}")),
        }
    }
}

impl Server {
    pub fn caller(&self, token: &str) -> Caller {
        Caller::at(&self.address).with("authorization", &format!("Bearer {token}"))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The lines of its log that have this message.
    pub fn said(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        log.lines().filter(|line| line.contains(message)).filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn metrics(&self) -> String {
        Caller::at(&self.address).send("GET", "/metrics", "").text()
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> u64 {
        self.metrics().lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap()
    }

    /// A field of its status in `/proc`, in MiB.
    pub fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        kib.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().unwrap() >> 10
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Waits for it to end by itself, and in good order.
    pub fn ends_well(&mut self) {
        wait_for("the server to end", || self.process.try_wait().unwrap().is_some());
        assert!(self.process.wait().unwrap().success(), "{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            let troubles = log.lines().filter(|line| !line.contains(r#""level":"INFO""#));
            troubles.rev().take(20).for_each(|line| eprintln!("{line}"));
        }
    }
}
