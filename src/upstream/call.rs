//! A request for an upstream, in terms that hold for every kind of upstream and every kind of client.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use url::Url;

use super::credentials::Principal;
use super::error::Error;
use super::health::NodeId;
use super::signal::Signal;
use super::workspace::Requester;
use crate::budget::Hold;
use crate::generator::Emitter;
use crate::wire::json::{Json, Val};
use crate::wire::meta::LogLevel;
use crate::wire::{Message, Method};

pub type Headers = [(HeaderName, HeaderValue)];

/// One round of a call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub method: Method,
    /// The name, URI or task id, as the upstream knows it.
    pub subject: &'a str,
    pub arguments: Val<'a>,
    /// The client's parameters. A backend leaves out those that the other fields replace.
    pub params: Val<'a>,
    /// The client's `_meta`. A backend leaves out what belongs to the client's own hop.
    pub meta: Val<'a>,
    pub principal: Principal<'a>,
    pub requester: &'a Requester,
    pub accepts: Accepts<'a>,
    pub round: &'a Round,
    /// The only node that can serve the call, because it holds the call's task.
    pub needs: Option<NodeId>,
    /// The arguments that the tool wants repeated as headers.
    pub param_headers: &'a Headers,
    /// Whether the tool runs only as a task.
    pub needs_task: bool,
    /// The longest silence.
    pub timeout: Duration,
    pub signals: &'a Emitter<Signal>,
    /// Counts the reply towards its caller's share of the buffered bytes.
    pub held: &'a Hold,
    pub state: &'a CallState,
    pub observer: Option<&'a dyn Observer>,
    /// The client's own request, which a backend that knows its type passes on in place of the call.
    pub native: Option<&'a (dyn Any + Send + Sync)>,
}

/// What the client of a call can take besides a plain result.
#[derive(Clone, Copy)]
pub struct Accepts<'a> {
    pub capabilities: Val<'a>,
    pub log_level: Option<LogLevel>,
    /// Whether it expects a server's usual log messages when it has set no level.
    pub default_logs: bool,
    /// Its `task` parameter, if it asks for a task in the form of 2025-11-25.
    pub task: Val<'a>,
    /// Whether it takes a task in the form of the tasks extension.
    pub tasks_extension: bool,
    /// Set if it wants progress. All requests about one call must have the same token.
    pub progress_token: Option<u64>,
}

/// What an upstream that asked for input gets with the next round, as JSON.
#[derive(Default)]
pub struct Round {
    pub state: Option<Bytes>,
    pub responses: Option<Bytes>,
    /// The node that gave the state. The round goes there if that node is usable.
    pub node: Option<NodeId>,
}

/// What others can learn about a call while it runs.
#[derive(Default)]
pub struct CallState {
    node: AtomicU32,
    queued: Mutex<Option<(Arc<dyn SendQueue>, u64)>>,
    is_held: AtomicBool,
}

/// Holds requests until an upstream reads them.
pub trait SendQueue: Send + Sync {
    fn holds(&self, request: u64) -> bool;
}

/// A request for the updates of one resource or task.
pub struct Subscription<'a> {
    pub topic: Topic<'a>,
    pub principal: Principal<'a>,
    pub requester: &'a Requester,
    /// The only node that can serve it.
    pub needs: Option<NodeId>,
    pub signals: &'a Emitter<Signal>,
}

#[derive(Clone, Copy)]
pub enum Topic<'a> {
    Resource(&'a str),
    Task(&'a str),
}

/// Traces a call. It hears of each request that goes out for the call, retries and task polls included.
pub trait Observer: Sync {
    fn start<'a>(&'a self, attempt: Attempt<'a>) -> Span<'a>;
}

pub struct Attempt<'a> {
    pub method: Method,
    pub subject: &'a str,
    /// Absent for a child.
    pub url: Option<&'a Url>,
    /// Absent if the upstream does not speak MCP.
    pub mcp_version: Option<&'static str>,
}

/// An attempt that is being traced.
pub struct Span<'a> {
    /// Replaces the call's `_meta`.
    pub meta: Json,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// Is dropped uncalled if the attempt is cancelled.
    pub end: OnEnd<'a>,
}

type OnEnd<'a> = Box<dyn FnOnce(&Result<Message, Error>) + Send + Sync + 'a>;

impl<'a> Call<'a> {
    /// Tells the observer, if there is one, that a request is about to go out.
    pub(super) fn span(
        &self,
        url: Option<&'a Url>,
        mcp_version: Option<&'static str>,
    ) -> Option<Box<Span<'a>>> {
        let attempt = Attempt { method: self.method, subject: self.subject, url, mcp_version };
        Some(Box::new(self.observer?.start(attempt)))
    }
}

impl CallState {
    /// The node that has the call, where a later request must be able to find the same one.
    pub fn node(&self) -> Option<NodeId> {
        NodeId::new(self.node.load(Ordering::Relaxed))
    }

    /// Whether the call waits for a child to read it, or for a person to approve it.
    pub fn is_unsent(&self) -> bool {
        self.is_held.load(Ordering::Relaxed)
            || self.queued.lock().as_ref().is_some_and(|(queue, request)| queue.holds(*request))
    }

    pub fn set_held(&self, is_held: bool) {
        self.is_held.store(is_held, Ordering::Relaxed);
    }

    pub(super) fn set_node(&self, node: Option<NodeId>) {
        node.inspect(|node| self.node.store(node.get(), Ordering::Relaxed));
    }

    pub(super) fn set_queued(&self, queue: Arc<dyn SendQueue>, request: u64) {
        *self.queued.lock() = Some((queue, request));
    }
}
