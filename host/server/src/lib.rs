//! The wfx HTTP API and panel.
