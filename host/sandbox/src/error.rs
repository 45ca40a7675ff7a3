//! The error that the crate returns.

/// A fault of the host. Whatever a script can cause is an [`Ending`](wfx_core::Ending) instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load the script runtime: {0:#}")]
    Load(wasmtime::Error),
    #[error("cannot store the compiled runtime beside the binary: {0}")]
    Precompile(std::io::Error),
    #[error("the sandbox failed: {0:#}")]
    Sandbox(wasmtime::Error),
    #[error("the script is not waiting for this outcome")]
    NotAwaited,
    /// The turn was cut short, and the sandbox is gone. A replay with a reservation of this many bytes gets further.
    #[error("{}", wfx_share::NoRoom)]
    Outgrown(u64),
}
