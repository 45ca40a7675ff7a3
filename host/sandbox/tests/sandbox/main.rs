//! Tests of the sealed runtime, through the sandbox's public API.

mod differential;
mod endings;
mod host;
mod limits;
mod loading;
mod primitives;
mod runtime;
mod seal;
mod typescript;
