//! Has a model write a workflow, and holds the guide that it writes by.

pub mod author;
pub mod auto;
pub mod guide;
pub mod plan;
