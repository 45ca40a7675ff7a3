//! Holds the guest to its limits and to the protocol. Nothing that it emits is trusted.

use std::collections::HashSet;
use std::mem;

use wasmtime::ResourceLimiter;
use wfx_core::{Command, Diagnostic, Ending, Hash, Issued, Json, Limit, Limits, Outcome, Script, Seq, Turn};

use crate::stop::Stop;
use crate::wit::{self, host};

/// What the host knows of one guest.
pub(crate) struct State {
    pub limits: Limits,
    /// The script's file, until the guest has loaded it.
    loading: Option<String>,
    commands: Vec<Command>,
    calls: Numbered,
    timers: Numbered,
    children: Numbered,
    logs: u64,
    command_bytes: u64,
}

/// The calls, timers or children that a script has asked for.
#[derive(Default)]
struct Numbered {
    count: u32,
    awaited: HashSet<u32>,
}

impl Numbered {
    fn add(&mut self, id: u32) -> Result<u32, Stop> {
        if id != self.count || id == u32::MAX {
            return Err(Stop::broken("a command is numbered out of order"));
        }
        self.count += 1;
        self.awaited.insert(id);
        Ok(id)
    }
}

impl State {
    pub fn new(script: &Script, limits: &Limits) -> Self {
        Self {
            limits: *limits,
            loading: Some(script.file.clone()),
            commands: Vec::new(),
            calls: Numbered::default(),
            timers: Numbered::default(),
            children: Numbered::default(),
            logs: 0,
            command_bytes: 0,
        }
    }

    pub fn has_loaded(&self) -> bool {
        self.loading.is_none()
    }

    /// Whether the script was waiting for `outcome`.
    pub fn stop_awaiting(&mut self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Answer { seq, .. } | Outcome::Rejection { seq, .. } => self.calls.awaited.remove(&seq.0),
            Outcome::Timer { id } => self.timers.awaited.remove(id),
            Outcome::Child { id, .. } => self.children.awaited.remove(id),
        }
    }

    pub fn admit_args(&self, args: Option<&Json>) -> Result<Option<String>, Stop> {
        let args = args.map(Json::as_str);
        fits("the JSON of the args", args.map_or(0, str::len), self.limits.text).map_err(Stop::invalid)?;
        Ok(args.map(str::to_owned))
    }

    pub fn admit(&self, outcome: &Outcome) -> Result<wit::Outcome, Stop> {
        Ok(match outcome {
            Outcome::Answer { seq, value, output_tokens } => {
                self.fits_text("an answer", value.as_str().len())?;
                let value = value.as_str().to_owned();
                wit::Outcome::Answer(wit::Answer { seq: seq.0, value, output_tokens: *output_tokens })
            }
            Outcome::Rejection { seq, message } => wit::Outcome::Rejection((seq.0, message.clone())),
            Outcome::Timer { id } => wit::Outcome::Timer(*id),
            Outcome::Child { id, script } => {
                let script = script.as_ref().map_err(Clone::clone);
                wit::Outcome::Child((*id, script.and_then(|it| fits_source(it, &self.limits).map(|()| it.into()))))
            }
        })
    }

    /// The calls that checking a script has emitted.
    pub fn take_calls(&mut self) -> Vec<Issued> {
        let calls = mem::take(&mut self.commands).into_iter().filter_map(|command| match command {
            Command::Agent(call) => Some(call),
            _ => None,
        });
        calls.collect()
    }

    /// Closes a turn that did not trap.
    pub fn commit(&mut self, ending: Option<wit::Ending>) -> Result<Turn, Stop> {
        let waits = [&self.calls, &self.timers, &self.children].iter().any(|asked| !asked.awaited.is_empty());
        let ending = match ending {
            None if waits => None,
            None => return Err(Stop::broken("it waits for nothing")),
            Some(wit::Ending::Invalid(_)) if self.has_loaded() => return Err(Stop::broken("it loaded twice")),
            Some(wit::Ending::Invalid(errors)) => Some(Ending::Invalid(errors.into_iter().map(Into::into).collect())),
            Some(wit::Ending::Returned(result)) => {
                self.fits_text("the result", result.len())?;
                Some(Ending::Returned(Json::parse(&result).map_err(|_| Stop::broken("the result is not JSON"))?))
            }
            Some(wit::Ending::Threw(error)) => {
                self.fits_text("an uncaught error", diagnostic_bytes(&error))?;
                Some(Ending::Threw(error.into()))
            }
        };
        Ok(Turn { commands: mem::take(&mut self.commands), ending })
    }

    fn accept(&mut self, command: host::Command) -> Result<Command, Stop> {
        let Limits { turn_commands, command_bytes, .. } = self.limits;
        count("commands in one turn", self.commands.len() as u64 + 1, turn_commands)?;
        let (command, bytes) = match (command, self.loading.take()) {
            (host::Command::Meta(meta), Some(file)) => (Command::Meta(wit::meta(Some(meta), &file)), 0),
            (host::Command::Meta(_), None) | (_, Some(_)) => return Err(Stop::broken("`meta` is out of place")),
            (host::Command::Agent(call), _) => self.call(call)?,
            (host::Command::SetTimer((id, ms)), _) => {
                (Command::SetTimer { id: self.timers.add(id)?, ms: ms.into() }, self.wait(0)?)
            }
            (host::Command::ClearTimer(id), _) if self.timers.awaited.remove(&id) => (Command::ClearTimer { id }, 0),
            (host::Command::ClearTimer(_), _) => return Err(Stop::broken("it cleared a timer that is not set")),
            (host::Command::Workflow((id, child)), _) => {
                let (host::ChildRef::Name(text) | host::ChildRef::Path(text)) = &child;
                let bytes = text.len();
                (Command::Workflow { id: self.children.add(id)?, child: child.into() }, self.wait(bytes)?)
            }
            (host::Command::Phase(title), _) => self.log(title.len(), Command::Phase(title))?,
            (host::Command::Log(line), _) => self.log(line.len(), Command::Log(line))?,
            (host::Command::Warning(it), _) => self.log(diagnostic_bytes(&it), Command::Warning(it.into()))?,
            (host::Command::SlotFailed(it), _) => self.log(diagnostic_bytes(&it), Command::SlotFailed(it.into()))?,
        };
        self.command_bytes += bytes as u64;
        if self.command_bytes > command_bytes {
            let message = format!("the script's prompts and logs passed the limit of {command_bytes} bytes in a run");
            return Err(Stop::exceeded(Limit::Size, message));
        }
        Ok(command)
    }

    fn call(&mut self, call: host::Call) -> Result<(Command, usize), Stop> {
        let host::Call { seq, prompt, keyed, label, phase, options } = call;
        let option_bytes = [&label, &phase, &options].into_iter().flatten().map(String::len).sum();
        self.fits_text("a prompt", prompt.len())?;
        self.fits_text("the JSON of a call's options", option_bytes)?;
        let options = options
            .map(|text| Json::parse(&text).ok().filter(|_| text.starts_with('{') && !has_surrogate_escape(&text)))
            .map(|json| json.ok_or_else(|| Stop::broken("a call's options are not a well-formed JSON object")))
            .transpose()?;
        let key = Hash::of_parts(&[prompt.as_bytes(), b"\n", keyed.as_bytes()]);
        let tool = if keyed.starts_with('[') { Some(tool_name(keyed)?) } else { None };
        let bytes = prompt.len() + option_bytes;
        Ok((Command::Agent(Issued { seq: Seq(self.calls.add(seq)?), key, label, phase, tool, prompt, options }), bytes))
    }

    /// Checks the timer or child, of so many `bytes`, that was just added.
    fn wait(&self, bytes: usize) -> Result<usize, Stop> {
        let asked = u64::from(self.timers.count) + u64::from(self.children.count);
        count("timers and child workflows in a run", asked, self.limits.timers)?;
        self.fits_text("the name of a child workflow", bytes).map(|()| bytes)
    }

    fn log(&mut self, bytes: usize, command: Command) -> Result<(Command, usize), Stop> {
        self.logs += 1;
        count("log lines, phases, warnings and failed slots in a run", self.logs, self.limits.logs)?;
        self.fits_text("a log line", bytes).map(|()| (command, bytes))
    }

    fn fits_text(&self, what: &str, bytes: usize) -> Result<(), Stop> {
        fits(what, bytes, self.limits.text).map_err(|message| Stop::exceeded(Limit::Size, message))
    }
}

impl host::Host for State {
    fn emit(&mut self, command: host::Command) -> wasmtime::Result<()> {
        let command = self.accept(command)?;
        self.commands.push(command);
        Ok(())
    }

    fn too_many_items(&mut self, count: u64, at: Option<host::Position>) -> wasmtime::Result<()> {
        let error = Diagnostic {
            message: format!("one parallel() or pipeline() has {count} items, and the limit is {}", self.limits.items),
            position: at.map(Into::into),
            help: Some("split the items into batches".into()),
        };
        Err(Stop::exceeded(Limit::Count, error.to_string()).into())
    }
}

impl ResourceLimiter for State {
    /// Traps at the limit: the script could catch a refusal.
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired as u64 > self.limits.memory {
            let message = format!("the script ran out of memory (the limit is {} bytes)", self.limits.memory);
            return Err(Stop::exceeded(Limit::Memory, message).into());
        }
        Ok(true)
    }

    /// The machine's own shortage must not change what a script does.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn table_growing(&mut self, current: usize, _desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(current == 0)
    }
}

fn tool_name(keyed: String) -> Result<String, Stop> {
    let name = Json::parse(&keyed).and_then(|keyed| keyed.decode::<(String, Json)>()).map(|(name, _)| name);
    name.map_err(|_| Stop::broken("a call of tool() names no tool"))
}

pub(crate) fn fits_source(script: &Script, limits: &Limits) -> Result<(), String> {
    fits(&script.file, script.source.len(), limits.source)
}

fn fits(what: &str, bytes: usize, limit: u64) -> Result<(), String> {
    if bytes as u64 > limit { Err(format!("{what} has {bytes} bytes, and the limit is {limit}")) } else { Ok(()) }
}

fn count(what: &str, count: u64, limit: u64) -> Result<(), Stop> {
    if count > limit {
        return Err(Stop::exceeded(Limit::Count, format!("the script passed the limit of {limit} {what}")));
    }
    Ok(())
}

fn diagnostic_bytes(diagnostic: &wit::Diagnostic) -> usize {
    let position = diagnostic.position.as_ref().map_or(0, |at| at.file.len() + at.excerpt.len());
    diagnostic.message.len() + diagnostic.help.as_ref().map_or(0, String::len) + position
}

/// `JSON.stringify` writes a pair of surrogates as it is, so one that is escaped is alone.
fn has_surrogate_escape(json: &str) -> bool {
    let mut rest = json;
    while let Some((_, escaped)) = rest.split_once('\\') {
        if let [b'u', b'd' | b'D', b'8'..=b'9' | b'a'..=b'f' | b'A'..=b'F', ..] = escaped.as_bytes() {
            return true;
        }
        rest = escaped.get(1..).unwrap_or_default();
    }
    false
}
