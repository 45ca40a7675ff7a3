//! Traces each command of a script to the outcome that led to it.

use std::collections::BTreeMap;

use crate::{Record, Seq};

/// What the script had last waited for when it made a call, or when it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trigger {
    /// The call whose outcome it was. This is `None` at the start of the script.
    pub call: Option<Seq>,
    /// Whether a timer came between that outcome and the command.
    pub through_timer: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Triggers {
    /// The trigger of the latest turn.
    pub current: Trigger,
    timers: BTreeMap<u32, Trigger>,
    children: BTreeMap<u32, Trigger>,
}

impl Triggers {
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Settled(settled) => self.current = Trigger { call: Some(settled.seq), through_timer: false },
            Record::TimerSet(timer) => {
                _ = self.timers.insert(timer.id, Trigger { through_timer: true, ..self.current })
            }
            Record::TimerCleared(timer) => _ = self.timers.remove(&timer.id),
            Record::TimerFired(timer) => self.current = self.timers.remove(&timer.id).unwrap_or_default(),
            Record::ChildAsked(child) => _ = self.children.insert(child.id, self.current),
            Record::ChildLoaded(child) => self.current = self.children.remove(&child.id).unwrap_or_default(),
            _ => {}
        }
    }
}
