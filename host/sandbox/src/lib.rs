//! The sealed WebAssembly sandbox that runs wfx scripts.
//!
//! A [`Runtime`] is a [`Sealed`] runtime compiled for this machine. It starts any number of [`Sandbox`]es, each of
//! which runs one script a turn at a time.

mod cache;
mod forgery;
mod guest;
mod runtime;
mod sandbox;
mod sealed;
mod stop;
mod wit;

#[doc(hidden)]
pub use forgery::forged_turn;
pub use runtime::{Config, Runtime};
pub use sandbox::Sandbox;
pub use sealed::Sealed;

/// The engine and its version. Runs record it, because what an instruction costs in fuel varies between versions.
pub const ENGINE: &str = "wasmtime 48.0.12";

/// A fault of the host. Whatever a script can cause is an [`Ending`](wfx_core::Ending) instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load the script runtime: {0:#}")]
    Load(wasmtime::Error),
    #[error("the sandbox failed: {0:#}")]
    Sandbox(wasmtime::Error),
    #[error("the script is not waiting for this outcome")]
    NotAwaited,
}
