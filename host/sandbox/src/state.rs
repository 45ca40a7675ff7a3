//! Holds the guest to its limits and to the protocol. Nothing that it emits is trusted.

use std::collections::HashSet;
use std::mem;

use wasmtime::ResourceLimiter;
use wfx_core::{Command, Diagnostic, Ending, Hash, Issued, Json, Limit, Limits, Outcome, Script, Seq, Turn};

use crate::abort::Abort;
use crate::footprint::Footprint;
use crate::wit::{self, host};

/// The most notices that are kept from one turn. The script sees no difference if more are left out.
const MOST_NOTICES: usize = 20;

/// What the host knows of one guest.
pub(crate) struct GuestState {
    pub limits: Limits,
    pub footprint: Footprint,
    /// The name of the script's file. It is taken when the guest reports that the script has loaded.
    loading: Option<String>,
    commands: Vec<Command>,
    notices: Vec<String>,
    /// The `result` of the error that the script has thrown.
    thrown_result: Option<Json>,
    calls: Requests,
    timers: Requests,
    children: Requests,
    logs: u64,
    command_bytes: u64,
}

/// The calls, timers or children that a script has asked for. Each kind is numbered from 0.
#[derive(Default)]
struct Requests {
    count: u32,
    /// The numbers of those that have had no outcome yet.
    pending: HashSet<u32>,
}

impl Requests {
    fn add(&mut self, id: u32) -> Result<(), Abort> {
        if id != self.count || id == u32::MAX {
            return Err(Abort::protocol_violation("a command is numbered out of order"));
        }
        self.count += 1;
        self.pending.insert(id);
        Ok(())
    }
}

impl GuestState {
    pub fn new(script: &Script, limits: &Limits) -> Self {
        Self {
            limits: *limits,
            footprint: Footprint::default(),
            loading: Some(script.file.clone()),
            commands: Vec::new(),
            notices: Vec::new(),
            thrown_result: None,
            calls: Requests::default(),
            timers: Requests::default(),
            children: Requests::default(),
            logs: 0,
            command_bytes: 0,
        }
    }

    pub fn has_loaded(&self) -> bool {
        self.loading.is_none()
    }

    /// Marks the request that `outcome` answers as settled. Returns false if the script was not waiting for it.
    pub fn remove_pending(&mut self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Answer { seq, .. } | Outcome::Rejection { seq, .. } => self.calls.pending.remove(&seq.0),
            Outcome::Timer { id } => self.timers.pending.remove(id),
            Outcome::Child { id, .. } => self.children.pending.remove(id),
        }
    }

    pub fn encode_args(&self, args: Option<&Json>) -> Result<Option<String>, Abort> {
        let args = args.map(Json::as_str);
        check_size("the JSON of the args", args.map_or(0, str::len), self.limits.text).map_err(Abort::invalid)?;
        Ok(args.map(str::to_owned))
    }

    pub fn encode_outcome(&self, outcome: &Outcome) -> Result<wit::Outcome, Abort> {
        Ok(match outcome {
            Outcome::Answer { seq, value, output_tokens } => {
                self.check_text_size("an answer", value.as_str().len())?;
                let value = value.as_str().to_owned();
                wit::Outcome::Answer(wit::Answer { seq: seq.0, value, output_tokens: *output_tokens })
            }
            Outcome::Rejection { seq, message } => wit::Outcome::Rejection((seq.0, message.clone())),
            Outcome::Timer { id } => wit::Outcome::Timer(*id),
            Outcome::Child { id, script } => {
                let script = match script {
                    Ok(script) => check_source_size(script, &self.limits).map(|()| script.into()),
                    Err(message) => Err(message.clone()),
                };
                wit::Outcome::Child((*id, script))
            }
        })
    }

    /// The schema of the args and the calls that checking a script has emitted.
    pub fn take_schema_and_calls(&mut self) -> (Option<Json>, Vec<Issued>) {
        let mut schema = None;
        let mut calls = Vec::new();
        for command in mem::take(&mut self.commands) {
            match command {
                Command::Meta(meta) => schema = meta.args,
                Command::Agent(call) => calls.push(call),
                _ => {}
            }
        }
        (schema, calls)
    }

    /// Checks how a turn that did not trap has ended, and returns the turn with its buffered commands.
    pub fn commit(&mut self, ending: Option<wit::Ending>) -> Result<Turn, Abort> {
        let waits = [&self.calls, &self.timers, &self.children].iter().any(|asked| !asked.pending.is_empty());
        let ending = match ending {
            None if waits => None,
            None => return Err(Abort::protocol_violation("it waits for nothing")),
            Some(wit::Ending::Invalid(_)) if self.has_loaded() => {
                return Err(Abort::protocol_violation("it loaded twice"));
            }
            Some(wit::Ending::Invalid(errors)) => Some(Ending::Invalid(errors.into_iter().map(Into::into).collect())),
            Some(wit::Ending::Returned(result)) => Some(Ending::Returned(self.accept_result(&result)?)),
            Some(wit::Ending::Threw(error)) => {
                self.check_text_size("an uncaught error", diagnostic_bytes(&error))?;
                Some(match self.thrown_result.take() {
                    Some(result) => Ending::ThrewWithResult(error.into(), result),
                    None => Ending::Threw(error.into()),
                })
            }
        };
        Ok(Turn { commands: mem::take(&mut self.commands), ending, notices: mem::take(&mut self.notices) })
    }

    /// Checks one command against the protocol and the limits, and converts it.
    fn accept(&mut self, command: host::Command) -> Result<Command, Abort> {
        let Limits { turn_commands, command_bytes, .. } = self.limits;
        check_count("commands in one turn", self.commands.len() as u64 + 1, turn_commands)?;
        let (command, bytes) = match (command, self.loading.take()) {
            (host::Command::Meta(meta), Some(file)) => (Command::Meta(wit::meta(Some(meta), &file)), 0),
            (host::Command::Meta(_), None) | (_, Some(_)) => {
                return Err(Abort::protocol_violation("`meta` is out of place"));
            }
            (host::Command::Agent(call), _) => self.accept_call(call)?,
            (host::Command::SetTimer((id, ms)), _) => {
                self.timers.add(id)?;
                self.check_timer_count()?;
                (Command::SetTimer { id, ms: ms.into() }, 0)
            }
            (host::Command::ClearTimer(id), _) => {
                if !self.timers.pending.remove(&id) {
                    return Err(Abort::protocol_violation("it cleared a timer that is not set"));
                }
                (Command::ClearTimer { id }, 0)
            }
            (host::Command::Workflow((id, child)), _) => {
                let (host::ChildRef::Name(text) | host::ChildRef::Path(text)) = &child;
                let bytes = text.len();
                self.children.add(id)?;
                self.check_timer_count()?;
                self.check_text_size("the name of a child workflow", bytes)?;
                (Command::Workflow { id, child: child.into() }, bytes)
            }
            (host::Command::Phase(title), _) => self.accept_log(title.len(), Command::Phase(title))?,
            (host::Command::Log(line), _) => self.accept_log(line.len(), Command::Log(line))?,
            (host::Command::Warning(it), _) => self.accept_log(diagnostic_bytes(&it), Command::Warning(it.into()))?,
            (host::Command::SlotFailed(it), _) => {
                self.accept_log(diagnostic_bytes(&it), Command::SlotFailed(it.into()))?
            }
        };
        self.command_bytes += bytes as u64;
        if self.command_bytes > command_bytes {
            let message = format!("the script's prompts and logs passed the limit of {command_bytes} bytes in a run");
            return Err(Abort::exceeded(Limit::Size, message));
        }
        self.footprint.add_command(bytes as u64)?;
        Ok(command)
    }

    fn accept_result(&mut self, result: &str) -> Result<Json, Abort> {
        self.check_text_size("the result", result.len())?;
        self.footprint.add_command(result.len() as u64)?;
        Json::parse(result).map_err(|_| Abort::protocol_violation("the result is not JSON"))
    }

    fn accept_remark(&mut self, remark: host::Remark) -> Result<(), Abort> {
        match (remark, self.commands.last_mut()) {
            (host::Remark::ArgsSchema(schema), Some(Command::Meta(meta))) => {
                meta.args = Some(parse_args_schema(&schema)?);
            }
            (host::Remark::ArgsSchema(_), _) => return Err(Abort::protocol_violation("`meta.args` is out of place")),
            (host::Remark::ThrownResult(result), _) => self.thrown_result = Some(self.accept_result(&result)?),
            (host::Remark::Notice(notice), _) if self.notices.len() < MOST_NOTICES => {
                let place = notice.position.map(|at| format!("{:.255}:{}: ", at.file, at.line)).unwrap_or_default();
                self.notices.push(format!("{place}{:.1000}", notice.message));
            }
            (host::Remark::Notice(_), _) => {}
        }
        Ok(())
    }

    fn accept_call(&mut self, call: host::Call) -> Result<(Command, usize), Abort> {
        let host::Call { seq, prompt, keyed, label, phase, options } = call;
        let option_bytes = [&label, &phase, &options].into_iter().flatten().map(String::len).sum();
        self.check_text_size("a prompt", prompt.len())?;
        self.check_text_size("the JSON of a call's options", option_bytes)?;
        let options = options.as_deref().map(parse_options).transpose()?;
        let key = Hash::of_parts(&[prompt.as_bytes(), b"\n", keyed.as_bytes()]);
        let tool = if keyed.starts_with('[') { Some(tool_name(keyed)?) } else { None };
        let bytes = prompt.len() + option_bytes;
        self.calls.add(seq)?;
        Ok((Command::Agent(Issued { seq: Seq(seq), key, label, phase, tool, prompt, options }), bytes))
    }

    /// Timers and child workflows share one limit.
    fn check_timer_count(&self) -> Result<(), Abort> {
        let count = u64::from(self.timers.count) + u64::from(self.children.count);
        check_count("timers and child workflows in a run", count, self.limits.timers)
    }

    fn accept_log(&mut self, bytes: usize, command: Command) -> Result<(Command, usize), Abort> {
        self.logs += 1;
        check_count("log lines, phases, warnings and failed slots in a run", self.logs, self.limits.logs)?;
        self.check_text_size("a log line", bytes)?;
        Ok((command, bytes))
    }

    fn check_text_size(&self, what: &str, bytes: usize) -> Result<(), Abort> {
        check_size(what, bytes, self.limits.text).map_err(|message| Abort::exceeded(Limit::Size, message))
    }
}

impl host::Host for GuestState {
    fn emit(&mut self, command: host::Command) -> wasmtime::Result<()> {
        let command = self.accept(command)?;
        self.commands.push(command);
        Ok(())
    }

    fn emit_remark(&mut self, remark: host::Remark) -> wasmtime::Result<()> {
        Ok(self.accept_remark(remark)?)
    }

    fn too_many_items(&mut self, count: u64, at: Option<host::Position>) -> wasmtime::Result<()> {
        let error = Diagnostic {
            message: format!("one parallel() or pipeline() has {count} items, and the limit is {}", self.limits.items),
            position: at.map(Into::into),
            help: Some("split the items into batches".into()),
        };
        Err(Abort::exceeded(Limit::Count, error.to_string()).into())
    }
}

impl ResourceLimiter for GuestState {
    /// Traps at the limit. Merely refusing to grow would throw an error that the script could catch.
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired as u64 > self.limits.memory {
            let message = format!("the script ran out of memory (the limit is {} bytes)", self.limits.memory);
            return Err(Abort::exceeded(Limit::Memory, message).into());
        }
        if current > 0 {
            self.footprint.grow((desired - current) as u64)?;
        }
        Ok(true)
    }

    /// Fails the host when the machine is short of memory, because that must not change what a script does.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn table_growing(&mut self, current: usize, _desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(current == 0)
    }
}

fn parse_options(text: &str) -> Result<Json, Abort> {
    match Json::parse(text) {
        Ok(json) if text.starts_with('{') && !has_surrogate_escape(text) => Ok(json),
        _ => Err(Abort::protocol_violation("a call's options are not a well-formed JSON object")),
    }
}

pub(crate) fn parse_args_schema(text: &str) -> Result<Json, Abort> {
    Json::parse(text).map_err(|_| Abort::protocol_violation("`meta.args` is not JSON"))
}

fn tool_name(keyed: String) -> Result<String, Abort> {
    let name = Json::parse(&keyed).and_then(|keyed| keyed.decode::<(String, Json)>()).map(|(name, _)| name);
    name.map_err(|_| Abort::protocol_violation("a call of tool() names no tool"))
}

pub(crate) fn check_source_size(script: &Script, limits: &Limits) -> Result<(), String> {
    check_size(&script.file, script.size(), limits.source)
}

fn check_size(what: &str, bytes: usize, limit: u64) -> Result<(), String> {
    if bytes as u64 > limit { Err(format!("{what} has {bytes} bytes, and the limit is {limit}")) } else { Ok(()) }
}

fn check_count(what: &str, count: u64, limit: u64) -> Result<(), Abort> {
    if count > limit {
        return Err(Abort::exceeded(Limit::Count, format!("the script passed the limit of {limit} {what}")));
    }
    Ok(())
}

fn diagnostic_bytes(diagnostic: &wit::Diagnostic) -> usize {
    let position = diagnostic.position.as_ref().map_or(0, |at| at.file.len() + at.excerpt.len());
    diagnostic.message.len() + diagnostic.help.as_ref().map_or(0, String::len) + position
}

/// Whether the JSON holds a lone surrogate. `JSON.stringify` never escapes a valid pair, so any escaped one is alone.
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
