//! Checks a journal against a fresh run of its script, record by record.

use std::collections::VecDeque;

use crate::{Ending, Entry, OutOfPlace, Outcome, Record, State, Turn};

#[derive(Debug)]
pub struct Replay {
    state: State,
    /// Commands that the script has made and the journal has yet to show.
    pub(crate) expected: VecDeque<Record>,
    pub(crate) ending: Option<Ending>,
}

/// The first place where the journal and the script part ways.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error(transparent)]
    OutOfPlace(#[from] OutOfPlace),
    #[error("line {line}: the script does not do what the journal says")]
    Diverged {
        line: u64,
        recorded: Box<Record>,
        /// `None` if the script did nothing here.
        replayed: Option<Box<Record>>,
    },
}

impl Replay {
    /// `state` holds the first record, and `turn` is the script's first.
    pub fn new(state: State, turn: Turn) -> Self {
        let mut replay = Self { state, expected: VecDeque::new(), ending: None };
        replay.turn(turn);
        replay
    }

    /// Checks the next record. If it is an outcome, run the turn and give it to [`Replay::turn`].
    pub fn check(&mut self, entry: &Entry) -> Result<Option<Outcome>, Mismatch> {
        let record = &entry.record;
        if record.is_command() || record.is_outcome() || matches!(record, Record::Ended(_)) {
            let ended = || self.ending.as_ref().map(|ending| Record::Ended(self.state.ending(ending).into()));
            let replayed = self.expected.pop_front().or_else(ended);
            // An outcome can only come when the script has nothing more to show.
            let required = if record.is_outcome() { None } else { Some(record) };
            if replayed.as_ref() != required {
                return Err(Mismatch::Diverged {
                    line: self.state.records + 1,
                    recorded: record.clone().into(),
                    replayed: replayed.map(Box::new),
                });
            }
        }
        self.state.apply(entry)?;
        Ok(self.state.outcome(record))
    }

    pub fn turn(&mut self, turn: Turn) {
        self.expected.extend(turn.commands.into_iter().map(Record::from));
        self.ending = turn.ending;
    }
}
