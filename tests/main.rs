//! Black-box tests of the `wfx` binary.
