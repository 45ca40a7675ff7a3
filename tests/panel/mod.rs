//! `wfx ui` and `wfx report`.
