//! Finds what a request names, within its caller's view.

mod missing;
mod scope;
mod tool;
mod unconnected;

pub use missing::{Missing, unlisted};
pub use scope::{await_ready, scope};
pub use tool::{is_still_granted, listed_tool, tool};
