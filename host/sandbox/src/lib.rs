//! The sealed WebAssembly sandbox that runs wfx scripts.
