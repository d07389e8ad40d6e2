//! What an upstream sends apart from its replies: notices, and questions for a client.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::health::NodeId;
use super::workspace::Workspace;
use crate::wire::json::Json;
use crate::wire::{Message, Method, RpcError};

/// What a server sends before its reply.
#[derive(Debug)]
pub enum Signal {
    Notice(Message),
    Questions(Vec<Question>),
}

/// A server's question to a client. Dropping it declines it.
#[derive(Debug)]
pub struct Question {
    /// What the server calls it.
    pub key: String,
    pub method: Method,
    pub params: Json,
    pub answer: oneshot::Sender<Answer>,
}

/// The client's result, as JSON, or its error.
pub type Answer = Result<Bytes, RpcError>;

/// A signal on a caller's own session while none of its calls is running.
#[derive(Debug)]
pub struct Unsolicited {
    pub upstream: Arc<str>,
    pub caller: Arc<str>,
    pub session: Option<u128>,
    pub workspace: Workspace,
    pub node: Option<NodeId>,
    pub signal: Signal,
}
