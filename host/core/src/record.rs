//! The records of a journal. `docs/journal.md` describes them for other readers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::transcript::LineContent;
use crate::{
    CallId, ChildRef, Command, Cost, Diagnostic, Dialect, Dollars, Fault, Grants, Hash, Input, Issued, Json, Limit,
    Limits, Message, Meta, Paused, Reason, RunId, Script, Seq, Signer, ToolError, Transcript, TranscriptId,
    TranscriptLine, Usage, Waiting, WorkspaceState, is_default, present,
};

/// The version of the journal format that this build writes.
pub const FORMAT: u32 = 2;

/// A record with its time, in milliseconds since 1970. Only timers read the time; no replay or reuse does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub record: Record,
    pub at: u64,
    /// Set by the store, on a record whose signature it has made or verified.
    #[serde(skip_serializing_if = "is_default")]
    pub signer: Option<Signer>,
}

impl Entry {
    /// Reads a line of a transcript as the `said` record that it stands for.
    pub fn from_transcript(line: TranscriptLine) -> serde_json::Result<Self> {
        let LineContent { message, usage, at } = serde_json::from_str(&line.text)?;
        let said = Said { seq: line.transcript.seq, message, usage, line: Some(line) };
        Ok(Self { record: Record::Said(said), at, signer: None })
    }

    /// Reads an entry as it serialises. Nothing is verified.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(rename = "type")]
            kind: &'a str,
            at: u64,
            signer: Option<Signer>,
        }
        let Envelope { kind, at, signer } = serde_json::from_str(text)?;
        Ok(Self { record: Record::parse(kind, text)?, at, signer })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Run(Arc<Header>),
    Opened(Arc<Setup>),

    // The script's commands.
    Meta(Arc<Meta>),
    Issued(Arc<Issued>),
    TimerSet(Timer),
    TimerCleared(TimerId),
    ChildAsked(ChildAsked),
    Phase(Text),
    Log(Text),
    Warning(Arc<Diagnostic>),
    SlotFailed(Arc<Diagnostic>),

    // The outcomes that it is given.
    Settled(Arc<Settled>),
    TimerFired(TimerId),
    ChildLoaded(Arc<ChildLoaded>),

    // What the host does in between.
    Bound(Bound),
    Started(Started),
    Said(Said),
    /// The running attempt's further messages are in its transcript.
    TranscriptOpened(TranscriptId),
    TranscriptClosed(Arc<TranscriptClosed>),
    Faulted(Arc<Faulted>),
    Held(Held),
    Decided(Decided),
    Notice(Text),
    Waiting(Arc<Waiting>),
    /// The sleep that the last `waiting` record began is over.
    Woke,
    Workspace(Arc<NotedWorkspace>),
    /// It has no content, and is there for its signature.
    Checkpoint,
    Paused(Arc<Paused>),
    Ended(Arc<Ended>),
}

impl Record {
    /// Reads the record whose `type` is `kind`. Serde's own tagged enums buffer their input, which loses raw JSON.
    pub fn parse(kind: &str, line: &str) -> serde_json::Result<Self> {
        use serde_json::from_str;
        match kind {
            "run" => from_str(line).map(Self::Run),
            "opened" => from_str(line).map(Self::Opened),
            "meta" => from_str(line).map(Self::Meta),
            "issued" => from_str(line).map(Self::Issued),
            "timer_set" => from_str(line).map(Self::TimerSet),
            "timer_cleared" => from_str(line).map(Self::TimerCleared),
            "child_asked" => from_str(line).map(Self::ChildAsked),
            "phase" => from_str(line).map(Self::Phase),
            "log" => from_str(line).map(Self::Log),
            "warning" => from_str(line).map(Self::Warning),
            "slot_failed" => from_str(line).map(Self::SlotFailed),
            "settled" => from_str(line).map(Self::Settled),
            "timer_fired" => from_str(line).map(Self::TimerFired),
            "child_loaded" => from_str(line).map(Self::ChildLoaded),
            "bound" => from_str(line).map(Self::Bound),
            "started" => from_str(line).map(Self::Started),
            "said" => from_str(line).map(Self::Said),
            "transcript_opened" => from_str(line).map(Self::TranscriptOpened),
            "transcript_closed" => from_str(line).map(Self::TranscriptClosed),
            "faulted" => from_str(line).map(Self::Faulted),
            "held" => from_str(line).map(Self::Held),
            "decided" => from_str(line).map(Self::Decided),
            "notice" => from_str(line).map(Self::Notice),
            "workspace" => from_str(line).map(Self::Workspace),
            "waiting" => from_str(line).map(Self::Waiting),
            "woke" => Ok(Self::Woke),
            "checkpoint" => Ok(Self::Checkpoint),
            "paused" => from_str(line).map(Self::Paused),
            "ended" => from_str(line).map(Self::Ended),
            _ => Err(serde::de::Error::custom(format_args!("unknown record type {kind:?}"))),
        }
    }

    /// A run folder can come from anywhere, so records that name a back end, a grant, a decision or an ending say
    /// who wrote them.
    pub fn is_signed(&self) -> bool {
        matches!(self, Self::Opened(_) | Self::Decided(_) | Self::Checkpoint | Self::Paused(_) | Self::Ended(_))
    }

    pub fn is_command(&self) -> bool {
        use Record::*;
        matches!(
            self,
            Meta(_)
                | Issued(_)
                | TimerSet(_)
                | TimerCleared(_)
                | ChildAsked(_)
                | Phase(_)
                | Log(_)
                | Warning(_)
                | SlotFailed(_)
        )
    }

    pub fn is_outcome(&self) -> bool {
        matches!(self, Self::Settled(_) | Self::TimerFired(_) | Self::ChildLoaded(_))
    }

    /// The call that this record is about.
    pub fn seq(&self) -> Option<Seq> {
        match self {
            Self::Issued(issued) => Some(issued.seq),
            Self::Settled(settled) => Some(settled.seq),
            Self::Faulted(faulted) => Some(faulted.seq),
            Self::TranscriptClosed(closed) => Some(closed.id.seq),
            Self::Bound(Bound { seq, .. })
            | Self::TranscriptOpened(TranscriptId { seq, .. })
            | Self::Started(Started { seq, .. })
            | Self::Said(Said { seq, .. })
            | Self::Held(Held { seq, .. })
            | Self::Decided(Decided { seq, .. }) => Some(*seq),
            _ => None,
        }
    }
}

impl From<Command> for Record {
    fn from(command: Command) -> Self {
        match command {
            Command::Meta(meta) => Self::Meta(meta.into()),
            Command::Agent(issued) => Self::Issued(issued.into()),
            Command::SetTimer { id, ms } => Self::TimerSet(Timer { id, ms }),
            Command::ClearTimer { id } => Self::TimerCleared(TimerId { id }),
            Command::Workflow { id, child } => Self::ChildAsked(ChildAsked { id, child }),
            Command::Phase(text) => Self::Phase(Text { text }),
            Command::Log(text) => Self::Log(Text { text }),
            Command::Warning(warning) => Self::Warning(warning.into()),
            Command::SlotFailed(cause) => Self::SlotFailed(cause.into()),
        }
    }
}

/// The first record: all that the script can see, and what runs it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub id: RunId,
    pub runtime: Hash,
    pub engine: String,
    pub script: Hash,
    pub file: String,
    /// The text of each file that the script imports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imports: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    pub args: Option<Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: Option<u64>,
    pub dialect: Dialect,
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub forked_from: Option<RunId>,
}

impl Header {
    pub fn versions(&self) -> Versions {
        Versions { format: self.format, runtime: self.runtime, engine: self.engine.clone() }
    }

    /// Whether the run's script is the built-in one of a JSON workflow.
    pub fn is_graph(&self) -> bool {
        self.file.ends_with(".json")
    }

    pub fn input(&self, source: String) -> Input {
        let script = Script { file: self.file.clone(), source, imports: self.imports.clone() };
        Input { script, args: self.args.clone(), budget: self.budget, dialect: self.dialect, limits: self.limits }
    }
}

/// What the operator chose, each time a process took up the run. The script sees none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub backend: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Grants,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<String>,
    /// Folders that tools may use besides the workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub add_dirs: Vec<String>,
    /// Files that define MCP servers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mcp_configs: Vec<String>,
    /// The file of settings, if the operator named one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Option<String>,
    /// The file that the script was read from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    pub concurrency: u32,
    /// Whether the operator gave no `concurrency`. It is then the back end's ceiling, and the run may stay below it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adaptive: bool,
    pub max_calls: u32,
    /// Whether `max_calls` is a tenant's quota, which a resume then follows when the operator has changed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows_quota: bool,
    /// Whether the back end is `none` only because no other was found, so that a resume may look again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found_no_backend: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_cost: Option<Dollars>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback_model: Option<String>,
    /// Whether the run sleeps through a quota, where it would be suspended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits: bool,
    /// Whether pure calls are looked up among all earlier runs of the workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incremental: bool,
    /// Whether the run holds answers that a change to the workspace put in doubt, and that the operator chose to keep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_stale: bool,
    /// Whether the run goes on from records that another key signed. The changes in those are never applied or undone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_stranger: bool,
    /// Back end, model and grants in a sentence.
    pub description: String,
    /// This is set if they differ from the header's, because wfx was upgraded since the run began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions: Option<Versions>,
}

impl Setup {
    /// Whether the answers are made up, or come from a file.
    pub fn is_simulated(&self) -> bool {
        matches!(self.backend.split(':').next(), Some("simulate" | "answers"))
    }
}

/// What writes a run's records and runs its script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    pub format: u32,
    pub runtime: Hash,
    pub engine: String,
}

/// The workspace when a run was opened, or when it came to rest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotedWorkspace {
    pub state: WorkspaceState,
    /// The files in it that hold the workflow or take wfx's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub id: u32,
    pub ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimerId {
    pub id: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChildAsked {
    pub id: u32,
    pub child: ChildRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChildLoaded {
    pub id: u32,
    pub result: Loaded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loaded {
    Script(Script),
    Error(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settled {
    pub seq: Seq,
    pub key: Hash,
    pub result: Verdict,
    /// What the attempt that gave this answer used and left behind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
    /// Where the call was paid for, if it is reused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<CallId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The answer.
    Ok(Json),
    /// Why the call failed for good. The script gets `null`.
    Failed(String),
    /// The mistake in the script. The call rejects.
    Rejected(String),
    /// `tool()` rejects with this. It is no failure of the run, since the script can catch it.
    ToolError(ToolError),
}

/// A fork matched this call to an old one that it must not reuse. The record keeps the call's place among
/// identical prompts for later forks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    pub seq: Seq,
    pub context: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    pub seq: Seq,
    pub attempt: u32,
    pub context: Hash,
    /// Whether the attempt could change anything outside the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: bool,
    /// Whether it goes on from the messages of the attempt before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continues: bool,
    /// Where the attempt was made, if it is copied from an older run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<CallId>,
    /// Why no earlier run's answer stood in for it, if one was looked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub why: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Said {
    pub seq: Seq,
    pub message: Arc<Message>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// This is set if the message is stored in a transcript, and so is no line of the journal.
    #[serde(skip)]
    pub line: Option<TranscriptLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TranscriptClosed {
    #[serde(flatten)]
    pub id: TranscriptId,
    pub transcript: Transcript,
}

/// An attempt ended with no answer for the script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faulted {
    pub seq: Seq,
    pub fault: Fault,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
    /// An answer that came too late for a script that had ended. It is paid for, so a fork reuses it.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    pub unclaimed: Option<Json>,
    /// For an attempt whose process died: when that was last known to be at work, which is when the attempt ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_seen: Option<u64>,
}

/// A call cannot go on without someone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub seq: Seq,
    pub context: Hash,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decided {
    pub seq: Seq,
    pub decision: Decision,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Retry,
    Fail,
    Answer(Json),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub status: Status,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    pub result: Option<Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Diagnostic>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, std::hash::Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    /// The journal says `running`, and no process holds it.
    Interrupted,
    Suspended,
    Stopped,
    Completed,
    Degraded,
    Failed,
}

impl Status {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Degraded | Self::Failed)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&Json::of(self).to_text())
    }
}
