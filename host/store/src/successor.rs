//! What a store keeps about a fork that took a run's place.

use std::fmt;

use wfx_core::{Hash, RunId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Successor {
    pub run: RunId,
    /// A digest of the fork's script and args.
    pub input: Hash,
}

impl Successor {
    /// Reads successors that are separated by white space, and passes over any that a crash cut short.
    pub(crate) fn parse_list(text: &str) -> Vec<Self> {
        let parse = |word: &str| {
            let (run, input) = word.split_once(':')?;
            Some(Self { run: run.parse().ok()?, input: input.parse().ok()? })
        };
        text.split_whitespace().filter_map(parse).collect()
    }
}

impl fmt::Display for Successor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.run, self.input)
    }
}
