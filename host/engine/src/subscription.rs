//! Gives a front end a run's records as they become durable, and then its summary.
//!
//! The process that holds a run pushes its records over a channel. Any other reads them from the store whenever its
//! watcher is woken. A subscriber that falls far behind is moved from the first way to the second, so that it neither
//! holds up the run nor fills the memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use wfx_core::{Entry, Record, RunId, Said, Status, Summary, TranscriptId};
use wfx_store::{Archive, Chain, Watcher};

use crate::{Engine, Error};

/// The most bytes of records that wait in a channel for a subscriber.
const LARGEST_BACKLOG: usize = 16 << 20;
/// More of a journal than this is decoded on a thread of its own.
const LARGEST_INLINE_READ: usize = 256 << 10;

/// It ends after [`Event::Rested`] or an error.
pub type Subscription = BoxStream<'static, Result<Event, Error>>;

#[derive(Debug)]
pub enum Event {
    Records(Records),
    /// Something went wrong that does not change how the run went.
    Warning(String),
    /// Nobody holds the run any more. It is still `running` only if it was handed over.
    Rested(Box<Summary>),
}

/// Records in the order of the journal, with the messages of transcripts where they belong among them.
///
/// The messages of a transcript that was closed before the subscription began, or that was reused, are left out.
#[derive(Debug, Default)]
pub struct Records {
    /// How many lines of the journal come before these.
    pub lines_before: u64,
    pub entries: Vec<Entry>,
}

/// The holder's end of the channel.
pub(crate) struct Publisher {
    batches: mpsc::UnboundedSender<Batch>,
    backlog: Arc<AtomicUsize>,
}

struct Batch {
    entries: Vec<Entry>,
    size: usize,
    /// The journal's end after the batch. This is `None` in a last, empty batch that says to go on from the store.
    end: Option<Chain>,
}

/// The subscriber's end of the channel.
pub(crate) struct Pushed {
    batches: mpsc::UnboundedReceiver<Batch>,
    backlog: Arc<AtomicUsize>,
}

/// How far a subscriber has got.
struct Position {
    chain: Chain,
    lines: u64,
    /// How many bytes of each open transcript it has been given.
    transcripts: BTreeMap<TranscriptId, u64>,
}

/// Reads a run's records from the store.
struct Follower {
    engine: Engine,
    position: Position,
    watcher: Option<Box<dyn Watcher>>,
    /// Records that were read and not yet given.
    unsent: VecDeque<Entry>,
    /// Whether those were there before the subscription began.
    is_history: bool,
    /// Whether the run was held just before the last read.
    was_live: bool,
}

impl Records {
    /// Each entry with its line in the journal, which a message of a transcript does not have.
    pub fn numbered(&self) -> impl Iterator<Item = (Option<u64>, &Entry)> {
        let mut line = self.lines_before;
        self.entries.iter().map(move |entry| {
            if matches!(entry.record, Record::Said(Said { line: Some(_), .. })) {
                return (None, entry);
            }
            line += 1;
            (Some(line), entry)
        })
    }
}

pub(crate) fn channel() -> (Publisher, Pushed) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let backlog = Arc::new(AtomicUsize::new(0));
    (Publisher { batches: sender, backlog: backlog.clone() }, Pushed { batches: receiver, backlog })
}

impl Publisher {
    /// Returns itself for as long as the subscriber is there and keeps up.
    pub fn publish(self, entries: Vec<Entry>, size: usize, end: &Chain) -> Option<Self> {
        if self.backlog.fetch_add(size, Ordering::Relaxed) > LARGEST_BACKLOG {
            _ = self.batches.send(Batch { entries: Vec::new(), size: 0, end: None });
            return None;
        }
        self.batches.send(Batch { entries, size, end: Some(end.clone()) }).ok()?;
        Some(self)
    }
}

impl Pushed {
    /// The records of run `id`, until its holder lets it go.
    pub fn into_stream(self, engine: Engine, id: RunId) -> Subscription {
        let start = (self, Follower::new(engine, id), false);
        let records = stream::try_unfold(start, async |(mut pushed, mut follower, mut has_lagged)| {
            if !has_lagged {
                let Some(batch) = pushed.batches.recv().await else { return Ok(None) };
                pushed.backlog.fetch_sub(batch.size, Ordering::Relaxed);
                if let Some(end) = batch.end {
                    follower.position.chain = end;
                    return Ok(Some((follower.position.pass(batch.entries), (pushed, follower, has_lagged))));
                }
                has_lagged = true;
                follower.is_history = false;
            }
            Ok(follower.next().await?.map(|records| (records, (pushed, follower, has_lagged))))
        });
        records.map_ok(Event::Records).boxed()
    }
}

impl Engine {
    /// A subscription to a run that any process may hold, from its first record on.
    pub(crate) fn follow(&self, id: RunId) -> Subscription {
        let events = stream::try_unfold(Some(Follower::new(self.clone(), id)), async |follower| {
            let Some(mut follower) = follower else { return Ok(None) };
            loop {
                if let Some(records) = follower.next().await? {
                    return Ok(Some((Event::Records(records), Some(follower))));
                }
                let summary = follower.engine.summary(&follower.position.chain.id).await?;
                if summary.status != Status::Running {
                    return Ok(Some((Event::Rested(summary.into()), None)));
                }
                // Somebody has resumed it since.
                follower.was_live = true;
            }
        });
        events.boxed()
    }
}

impl Position {
    /// Moves past these entries.
    fn pass(&mut self, entries: Vec<Entry>) -> Records {
        let lines_before = self.lines;
        entries.iter().for_each(|entry| self.pass_one(entry));
        Records { lines_before, entries }
    }

    fn pass_one(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Said(Said { line: Some(line), .. }) => {
                self.transcripts.insert(line.transcript, line.offset + line.text.len() as u64);
                return;
            }
            Record::TranscriptOpened(id) => _ = self.transcripts.insert(*id, 0),
            Record::TranscriptClosed(closed) => _ = self.transcripts.remove(&closed.id),
            _ => {}
        }
        self.lines += 1;
    }
}

impl Follower {
    fn new(engine: Engine, id: RunId) -> Self {
        let position = Position { chain: Chain::new(id), lines: 0, transcripts: BTreeMap::new() };
        Self { engine, position, watcher: None, unsent: VecDeque::new(), is_history: true, was_live: true }
    }

    /// The next records, or `None` once nobody holds the run and all have been given.
    async fn next(&mut self) -> Result<Option<Records>, Error> {
        loop {
            if self.watcher.is_some() {
                let records = self.take_unsent().await?;
                if !records.entries.is_empty() {
                    return Ok(Some(records));
                }
                if !self.was_live {
                    return Ok(None);
                }
            }
            match &mut self.watcher {
                Some(watcher) => watcher.changed().await,
                None => self.watcher = Some(self.engine.store.watch(&self.position.chain.id).await?),
            }
            self.read_journal().await?;
        }
    }

    async fn read_journal(&mut self) -> Result<(), Error> {
        let mut chain = self.position.chain.clone();
        let _permit = self.engine.scheduler.reader().await;
        self.was_live = self.engine.store.is_live(&chain.id).await?;
        let archive = self.engine.store.read_after(&chain.id, chain.bytes).await?;
        let is_small = archive.journal.len() <= LARGEST_INLINE_READ && archive.blobs.is_empty();
        let decode = move |archive: Archive| archive.read_on(&mut chain).map(|entries| (entries, chain));
        let (entries, chain) = if is_small {
            decode(archive)?
        } else {
            tokio::task::spawn_blocking(|| decode(archive)).await.expect("decoding does not panic")?
        };
        self.position.chain = chain;
        self.unsent = entries.into();
        Ok(())
    }

    /// The unsent records, and what the open transcripts have gained. It stops early after a piece of a transcript.
    async fn take_unsent(&mut self) -> Result<Records, Error> {
        let transcripts = self.engine.store.transcripts(&self.position.chain.id);
        let mut records = Records { lines_before: self.position.lines, entries: Vec::new() };
        while let Some(entry) = self.unsent.pop_front() {
            if let Record::TranscriptClosed(closed) = &entry.record
                && !self.is_history
                && let Some(offset) = self.position.transcripts.get_mut(&closed.id)
                && *offset < closed.transcript.bytes
            {
                let messages = transcripts.read_messages(closed.id, offset).await?;
                if !messages.is_empty() {
                    records.entries.extend(messages);
                    self.unsent.push_front(entry);
                    return Ok(records);
                }
            }
            self.position.pass_one(&entry);
            records.entries.push(entry);
        }
        self.is_history = false;
        for (id, offset) in &mut self.position.transcripts {
            records.entries.extend(transcripts.read_messages(*id, offset).await?);
        }
        Ok(records)
    }
}
