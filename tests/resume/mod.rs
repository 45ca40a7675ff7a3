//! Resuming and auditing runs.
