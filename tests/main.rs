//! Black-box tests of the `wfx` binary. Each runs in a folder of its own, with an empty home and no credentials.

mod agents;
mod assist;
mod exec;
mod graph;
mod money;
mod panel;
mod resume;
mod server;
mod structure;
mod support;
