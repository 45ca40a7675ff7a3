//! Turns Ctrl-C and SIGTERM into an orderly stop.

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::output::exit::Exit;

/// The first Ctrl-C or SIGTERM stops the run in good order. A second does not wait.
pub fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // With a handler, passing a file size limit is an error that can be reported, like a full disk.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        for _ in 0..2 {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            token.cancel();
        }
        std::process::exit(Exit::Stopped as i32);
    });
    Ok(stop)
}
