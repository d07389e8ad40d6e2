//! The types that every stage of a call shares. None of them depends on the interface that the call came through.
//!
//! An adapter makes a [`Request`] and starts a [`ToolCall`]. That is resolved to a [`Target`], and ends in an
//! [`Output`] or a [`CallError`], which the [`Adapter`] encodes as a [`Reply`].

mod admitted;
mod connect_link;
mod error;
mod notes;
mod output;
mod reply;
mod tool_call;

pub use admitted::{Adapter, Body, Questions, Request};
pub use connect_link::CONNECTIONS;
pub use error::{CallError, ErrorKind, Side};
pub use notes::{Approver, HookNote, Notes};
pub use output::{Caching, Given, Output, Target};
pub use reply::{Out, Reply};
pub use tool_call::{CallService, Callee, Pending, ToolCall};
