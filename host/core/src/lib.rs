//! The logic of a wfx run. Nothing here does IO, reads a clock or awaits.

mod attempt;
mod ids;
mod json;
mod limits;
mod request;
mod session;
mod turn;

pub use attempt::*;
pub use ids::*;
pub use json::*;
pub use limits::*;
pub use request::*;
pub use session::*;
pub use turn::*;
