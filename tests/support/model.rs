//! A scriptable model on loopback.
