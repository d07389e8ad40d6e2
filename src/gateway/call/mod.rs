//! The one path of a call, whichever interface made it and whichever kind of upstream serves it.
//!
//! [`CallPath::run`] lists the stages in order. A new rule for calls is one more line there.

mod arguments;
mod limits;
mod path;
mod pins;
mod stand_in;
#[cfg(test)]
mod tests;

pub use limits::Limiter;
pub use path::CallPath;
