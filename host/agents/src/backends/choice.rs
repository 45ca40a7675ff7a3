//! The choice of what answers calls.
//!
//! This file is in a circle of imports: the settings hold a choice, parsing one looks its name up in [`BACKENDS`], and
//! the back ends read the settings. The alternative is a second list of names, which every new back end would have to
//! join.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use wfx_core::{Attempt, AttemptResult};

use super::{BACKENDS, Registration};
use crate::{Error, Link, secrets};

/// An embedding program that answers calls itself. Its reports are passed on as given.
pub type Host = Arc<dyn Fn(Attempt, Link) -> BoxFuture<'static, AttemptResult> + Send + Sync>;

/// This is an alias because serde would take `&'static str` for text borrowed from its input.
type Name = &'static str;

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum BackendChoice {
    #[default]
    Auto,
    Named {
        name: Name,
        /// Empty for a back end that takes none.
        argument: String,
    },
    Host(Host),
}

impl BackendChoice {
    pub const SIMULATE: Self = Self::named("simulate");
    pub const NONE: Self = Self::named("none");

    pub(crate) const fn named(name: &'static str) -> Self {
        Self::Named { name, argument: String::new() }
    }

    /// The choice as text with any credential redacted, for a journal or a report.
    pub fn without_credentials(&self) -> String {
        if let Self::Named { argument, .. } = self {
            secrets::add_from_command(argument);
        }
        secrets::scrubbed(self.to_string())
    }

    /// Whether this is a command that was read back from a journal, where a credential in it was redacted.
    pub fn lacks_credentials(&self) -> bool {
        matches!(self, Self::Named { argument, .. } if argument.contains(secrets::MARK))
    }

    pub fn is(&self, backend: &str) -> bool {
        matches!(self, Self::Named { name, .. } if *name == backend)
    }
}

impl FromStr for BackendChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, argument) = text.split_once(':').unwrap_or((text, ""));
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let fits = |it: &&Registration| {
            it.name.eq_ignore_ascii_case(name.trim()) && it.argument.is_none() == argument.trim().is_empty()
        };
        match BACKENDS.iter().find(fits) {
            Some(registration) => Ok(Self::Named { name: registration.name, argument: argument.to_owned() }),
            None => Err(Error::UnknownBackend(text.to_owned())),
        }
    }
}

impl TryFrom<String> for BackendChoice {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl fmt::Display for BackendChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Named { name, argument } if argument.is_empty() => f.pad(name),
            Self::Named { name, argument } => write!(f, "{name}:{argument}"),
            Self::Host(_) => f.pad("host"),
        }
    }
}

impl fmt::Debug for BackendChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
