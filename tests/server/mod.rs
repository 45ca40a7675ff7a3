//! `wfx serve` and `wfx tenant`.
