//! What answers an agent's call. A new back end is one file that implements [`Backend`], and one line of [`BACKENDS`].

mod acp;
pub mod answers;
pub mod api;
mod choice;
pub mod cli;
pub mod command;
mod fallback;
mod kind;
pub mod meter;
pub mod models;
mod none;
mod planning;
pub mod prices;
pub mod provider;
pub mod provider_error;
pub mod providers;
mod reset_time;
pub mod retry;
mod session;
mod shared_head;
mod simulate;
pub mod survey;
mod window;

use futures_util::future::BoxFuture;
use wfx_core::Fault;

pub use self::choice::{BackendChoice, Host};
pub use self::kind::BackendKind;
use self::providers::Providers;
use crate::fault::fatal;
use crate::job::Job;
use crate::{Config, Error, Settings};

const BACKENDS: &[Registration] = &[
    api::REGISTRATION,
    cli::claude::REGISTRATION,
    cli::codex::REGISTRATION,
    acp::REGISTRATION,
    command::REGISTRATION,
    simulate::REGISTRATION,
    answers::REGISTRATION,
    none::REGISTRATION,
];

pub trait Backend: Send + Sync {
    /// Makes one attempt at the call, and gives the answer as text.
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>>;

    /// The run's default model.
    fn model(&self, config: &Config, _providers: &Providers) -> Result<Option<String>, Error> {
        Ok(config.model.clone())
    }

    fn kind(&self) -> BackendKind {
        BackendKind::Confined
    }
}

type Constructor = fn(argument: &str) -> Result<Box<dyn Backend>, Error>;

pub struct Registration {
    /// The name that `--agent` takes.
    name: &'static str,
    /// What follows the name and a colon, if anything does.
    argument: Option<&'static str>,
    create: Constructor,
    /// What `wfx models` says of it on this machine, or why it cannot be used.
    detect: fn(&Settings) -> Result<String, String>,
}

impl Registration {
    fn usage(&self) -> String {
        self.argument.map_or_else(|| self.name.to_owned(), |argument| format!("{}:{argument}", self.name))
    }
}

/// The choices of `--agent`, for messages.
pub fn names() -> String {
    let names: Vec<_> = BACKENDS.iter().map(Registration::usage).collect();
    format!("auto, {}", names.join(", "))
}

pub fn create(config: &Config) -> Result<Box<dyn Backend>, Error> {
    let BackendChoice::Named { name, argument } = &config.backend else { return Ok(Box::new(none::Hosted)) };
    let registration = BACKENDS.iter().find(|registration| registration.name == *name);
    (registration.ok_or_else(|| Error::UnknownBackend(name.to_string()))?.create)(argument)
}

/// The fault for a model that twice replied with nothing. A script would mistake an empty answer for "nothing found".
fn no_answer(model: &str) -> Fault {
    fatal(format!("{model} gave an empty reply, and another when it was asked for its answer"))
}
