//! Lets processes wake each other about a run folder, so that none has to poll it.
//!
//! The holder of a run listens on a socket in Linux's abstract namespace, which leaves no file behind. The socket
//! carries no content, so it needs no access control: a connection tells the holder to look for signals in the folder,
//! a byte tells a watcher to read the journal, and its end says that the holder has gone. Where there is no such socket,
//! on another system or across network namespaces, both sides fall back on polling.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Watcher;

const POLL_WITHOUT_SOCKET: Duration = Duration::from_millis(50);
const POLL_WITH_SOCKET: Duration = Duration::from_millis(500);
/// Each watcher takes one of the holder's file descriptors. Any more are turned away, and poll.
const MOST_WATCHERS: usize = 64;

type Watchers = Mutex<Vec<std::os::unix::net::UnixStream>>;

/// The holder's side.
pub(crate) struct Doorbell {
    watchers: Arc<Watchers>,
    _listening: AbortOnDropHandle<()>,
}

/// A watcher's side.
pub(crate) struct FolderWatcher {
    address: String,
    connection: Option<UnixStream>,
    /// How long to wait while there is no connection. It begins short, since the holder may be about to let go.
    pause: Duration,
}

/// A journal keeps its inode when its folder is moved, and a copy has another.
pub(crate) fn address_of(journal: &File) -> io::Result<String> {
    let file = journal.metadata()?;
    Ok(format!("\0wfx-{}-{}", file.dev(), file.ino()))
}

/// Tells the holder, if there is one, to look for signals.
pub(crate) async fn ring_holder(address: &str) {
    _ = UnixStream::connect(address).await;
}

impl Doorbell {
    pub fn listen(address: &str, collect_signals: impl Fn() + Send + 'static) -> Self {
        let listener = UnixListener::bind(address).ok();
        let watchers = Arc::new(Watchers::default());
        let known = Arc::downgrade(&watchers);
        let listening = tokio::spawn(async move {
            let period = if listener.is_some() { POLL_WITH_SOCKET } else { POLL_WITHOUT_SOCKET };
            loop {
                tokio::select! {
                    Some(Ok((stream, _))) = OptionFuture::from(listener.as_ref().map(UnixListener::accept)) => {
                        if let (Some(watchers), Ok(stream)) = (known.upgrade(), stream.into_std()) {
                            add_watcher(&watchers, stream);
                        }
                    }
                    () = sleep(period) => {}
                }
                collect_signals();
            }
        });
        Self { watchers, _listening: AbortOnDropHandle::new(listening) }
    }

    pub fn ring_watchers(&self) {
        self.watchers.lock().retain(ring);
    }
}

/// The new watcher is rung too, since it may have read the journal before the latest flush.
fn add_watcher(watchers: &Watchers, stream: std::os::unix::net::UnixStream) {
    let mut watchers = watchers.lock();
    if watchers.len() >= MOST_WATCHERS {
        watchers.retain(ring);
    }
    if watchers.len() < MOST_WATCHERS && ring(&stream) {
        watchers.push(stream);
    }
}

/// Returns whether the watcher is still there. One whose buffer is full has been rung already.
fn ring(mut watcher: &std::os::unix::net::UnixStream) -> bool {
    match watcher.write_all(b".") {
        Ok(()) => true,
        Err(error) => error.kind() == io::ErrorKind::WouldBlock,
    }
}

impl FolderWatcher {
    pub async fn connect(address: String) -> Self {
        let connection = UnixStream::connect(&address).await.ok();
        Self { address, connection, pause: Duration::from_millis(1) }
    }
}

#[async_trait]
impl Watcher for FolderWatcher {
    async fn changed(&mut self) {
        let Some(connection) = &mut self.connection else {
            sleep(self.pause).await;
            self.pause = POLL_WITHOUT_SOCKET.min(self.pause * 2);
            self.connection = UnixStream::connect(&self.address).await.ok();
            return;
        };
        if let Ok(Ok(0) | Err(_)) = timeout(POLL_WITH_SOCKET, connection.read(&mut [0; 1024])).await {
            self.connection = None;
        }
    }
}
