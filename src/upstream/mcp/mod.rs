//! The backend for an MCP server, on every transport and in both eras.

mod calls;
mod events;
mod handshake;
mod intake;
mod link;
mod lists;
mod liveness;
mod old_sse;
mod questions;
mod request;
mod roots;
mod router;
mod server;
mod session;
mod sessions;
mod stdio;
mod streamable;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

pub use server::Server;
pub use stdio::{is_installed, reaper};

use super::context::Context;
use super::workspace::Owner;
use super::{Answer, Backoff, Error, ErrorKind, Loss, Profile, Question, Signal, Unsolicited, http, secrets};
use link::Link;
use request::Request;
use session::Session;

/// Whose call a request is, for messages that do not say which call they belong to.
#[derive(Debug, Clone)]
pub struct Asker {
    pub caller: Arc<str>,
    /// The client's session, if it has one.
    pub client: Option<u128>,
    pub elicits: bool,
    pub samples: bool,
    pub has_roots: bool,
}

/// What all of one upstream's links have in common.
pub struct Shared {
    context: Arc<Context>,
    /// Whether the server has asked for roots outside a call.
    asks_for_roots: AtomicBool,
    /// Also those that no slot holds any more.
    links: parking_lot::Mutex<Vec<Weak<Link>>>,
}

impl std::ops::Deref for Shared {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}
