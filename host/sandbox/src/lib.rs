//! The sealed WebAssembly sandbox that runs wfx scripts.
//!
//! A [`Runtime`] is a [`Sealed`] runtime compiled for this machine. It starts any number of [`Sandbox`]es, each of
//! which runs one script a turn at a time.

mod abort;
mod cache;
mod error;
mod footprint;
mod fuzz_support;
mod packaged;
mod runtime;
mod sandbox;
mod sealed;
mod state;
mod wit;

pub use cache::check_cache;
pub use error::Error;
pub use footprint::NEW_SANDBOX_BYTES;
#[doc(hidden)]
pub use fuzz_support::forged_turn;
pub use packaged::Unusable;
pub use runtime::{Config, Runtime, check_precompiled, precompile};
pub use sandbox::Sandbox;
pub use sealed::Sealed;

/// The engine and its version. Runs record it, because what an instruction costs in fuel varies between versions.
pub const ENGINE: &str = "wasmtime 48.0.12";
