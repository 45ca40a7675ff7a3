//! Lets the fuzzer act as a compromised guest, which can send commands that the real runtime never would.

use wfx_core::{Limits, Script, Turn};

use crate::state::GuestState;
use crate::wit::Ending;
use crate::wit::host::{Call, ChildRef, Command, Host, Meta, Remark};

/// Passes commands through the host's checks, and returns the resulting turn, or `None` if the host refuses one.
///
/// Each line of `commands` has a letter for the kind of command, a number and a text, separated by spaces.
pub fn forged_turn(commands: &str) -> Option<Turn> {
    let mut state = GuestState::new(&Script::new("forged.js", ""), &Limits::default());
    for line in commands.lines() {
        let mut words = line.splitn(3, ' ');
        let letter = words.next()?;
        let id = words.next().and_then(|id| id.parse().ok()).unwrap_or_default();
        let text = words.next().unwrap_or_default().to_owned();
        let command = match letter {
            "m" => Command::Meta(Meta { name: Some(text), description: None, when_to_use: None, phases: Vec::new() }),
            "a" => Command::Agent(Call {
                seq: id,
                prompt: text.clone(),
                keyed: text.clone(),
                label: None,
                phase: None,
                options: Some(text),
            }),
            "t" => Command::SetTimer((id, id)),
            "c" => Command::ClearTimer(id),
            "w" => Command::Workflow((id, ChildRef::Name(text))),
            "s" | "e" => {
                let remark = if letter == "s" { Remark::ArgsSchema(text) } else { Remark::ThrownResult(text) };
                state.emit_remark(remark).ok()?;
                continue;
            }
            "r" => return state.commit(Some(Ending::Returned(text))).ok(),
            _ => Command::Log(text),
        };
        state.emit(command).ok()?;
    }
    state.commit(None).ok()
}
