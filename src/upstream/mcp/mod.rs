//! The backend for an MCP server, on every transport and in both eras.
//!
//! From the bottom up: a `link` is the state of one conversation, whose `router` says which request a message belongs
//! to. A `transport` moves the bytes, and hands what arrives to `incoming`. A `connection` joins a link and a transport,
//! and runs requests. Once the `handshake` has found an `offer` that the server takes, it is a `session`, and `sessions`
//! keeps one for each owner.

mod calls;
mod common;
mod comparison;
mod connection;
mod handshake;
mod incoming;
mod link;
mod lists;
mod liveness;
mod offer;
mod own_lists;
mod own_resources;
mod question_tasks;
mod questions;
mod reader;
mod request;
mod roots_habit;
mod router;
mod server;
mod session;
mod sessions;
mod skipped_lists;
mod transport;

pub use server::Server;
pub use transport::stdio::{is_installed, reaper};
