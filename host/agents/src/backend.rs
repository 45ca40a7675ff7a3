//! The choice of what answers calls.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use wfx_core::{Attempt, Report};

use crate::{Error, Link};

/// An embedding program that answers calls itself. Its reports are passed on as given.
pub type Host = Arc<dyn Fn(Attempt, Link) -> BoxFuture<'static, Report> + Send + Sync>;

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum Backend {
    #[default]
    Auto,
    Api,
    Claude,
    Codex,
    Simulate,
    Command(String),
    Host(Host),
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if let Some(command) = name.strip_prefix("command:").filter(|command| !command.trim().is_empty()) {
            return Ok(Self::Command(command.to_owned()));
        }
        [Self::Auto, Self::Api, Self::Claude, Self::Codex, Self::Simulate]
            .into_iter()
            .find(|backend| backend.to_string().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| Error::UnknownBackend(name.to_owned()))
    }
}

impl TryFrom<String> for Backend {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Api => f.pad("api"),
            Self::Claude => f.pad("claude"),
            Self::Codex => f.pad("codex"),
            Self::Simulate => f.pad("simulate"),
            Self::Command(command) => write!(f, "command:{command}"),
            Self::Host(_) => f.pad("host"),
        }
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
