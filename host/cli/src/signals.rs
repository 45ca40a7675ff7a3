//! Turns Ctrl-C and SIGTERM into an orderly stop.

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::output::exit::Exit;

/// The first Ctrl-C or SIGTERM stops the run in good order. A second does not wait.
pub fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    survive_file_size_limit()?;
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

/// Makes a write past the limit on file size fail as on a full disk. Without a handler it would end the process.
pub fn survive_file_size_limit() -> std::io::Result<()> {
    signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}
