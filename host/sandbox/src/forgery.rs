//! Plays a guest that has been taken over, for the fuzzer. A real guest only ever keeps to the protocol.

use wfx_core::{Limits, Script, Turn};

use crate::guest::State;
use crate::wit::Ending;
use crate::wit::host::{Call, ChildRef, Command, Host, Meta};

/// The turn that the host makes of these commands, if it takes them. Each line is a letter, a number and a text.
pub fn forged_turn(commands: &str) -> Option<Turn> {
    let mut state = State::new(&Script { file: "forged.js".into(), source: String::new() }, &Limits::default());
    for line in commands.lines() {
        let mut words = line.splitn(3, ' ');
        let (letter, id) = (words.next()?, words.next().and_then(|id| id.parse().ok()).unwrap_or_default());
        let text = words.next().unwrap_or_default().to_owned();
        let command = match letter {
            "m" => Command::Meta(Meta { name: Some(text), description: None, when_to_use: None, phases: Vec::new() }),
            "a" => {
                let (prompt, keyed, options) = (text.clone(), text.clone(), Some(text));
                Command::Agent(Call { seq: id, prompt, keyed, label: None, phase: None, options })
            }
            "t" => Command::SetTimer((id, id)),
            "c" => Command::ClearTimer(id),
            "w" => Command::Workflow((id, ChildRef::Name(text))),
            "r" => return state.commit(Some(Ending::Returned(text))).ok(),
            _ => Command::Log(text),
        };
        state.emit(command).ok()?;
    }
    state.commit(None).ok()
}
