//! The back ends that carry out the calls of a wfx run.
