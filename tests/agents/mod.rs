//! The back ends, through the binary.
