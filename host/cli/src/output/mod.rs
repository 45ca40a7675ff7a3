//! What the commands print, and how they exit.

pub mod advice;
pub mod estimate;
pub mod exit;
pub mod file;
mod live;
pub mod progress;
pub mod summary;
pub mod terminal;
