//! The logic of a wfx run, with no IO.
