//! JSON workflows.
