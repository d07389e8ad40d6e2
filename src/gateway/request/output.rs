//! A call that knows where it goes, and what comes of it.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::reply::Reply;
use crate::access::Conditions;
use crate::gateway::state::{Handle, ToolGuards};
use crate::wire::json::Json;
use crate::wire::{Message, Pieces};

#[derive(Clone)]
pub struct Target {
    pub handle: Arc<Handle>,
    /// What the caller's roles demand of the arguments.
    pub conditions: Option<Arc<Conditions>>,
    /// Set if a hook or an approval applies to this caller's calls of the tool.
    pub guards: Option<Arc<ToolGuards>>,
    pub given: Given,
    /// The arguments, once they hold their stored results, the upstream's names and any hook's changes.
    pub expanded: Option<Arc<Json>>,
}

/// Which part of its request a call has as its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Given {
    /// The call is the request itself.
    Request,
    /// A built-in tool makes the call, and passes on its own argument `arguments`.
    Nested,
    /// A built-in tool makes the call, with none.
    Nothing,
}

impl Target {
    pub fn new(handle: impl Into<Arc<Handle>>) -> Self {
        Self { handle: handle.into(), conditions: None, guards: None, given: Given::Request, expanded: None }
    }
}

/// The members of a result, as JSON.
pub type Members = SmallVec<[(&'static str, Pieces); 2]>;

pub enum Output {
    /// An upstream's reply, which holds a result.
    Upstream(Target, Message),
    /// A result of the gateway's own.
    Own(Members, Caching),
    /// The call is parked until the client answers these questions.
    InputRequired(Members),
    /// Encoded already, by the adapter itself or by another replica.
    Encoded(Reply),
}

/// What a result says of how long it may be kept, to clients that read such hints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Unsaid,
    Never,
    /// As long as a list.
    Briefly,
}

impl Output {
    pub fn own<const N: usize>(members: [(&'static str, Bytes); N]) -> Self {
        Self::Own(members.into_iter().map(|(key, value)| (key, [value].into())).collect(), Caching::Unsaid)
    }

    /// A tool's result with these content blocks.
    pub fn content(blocks: &serde_json::Value) -> Self {
        Self::own([("content", blocks.to_string().into())])
    }

    pub fn cacheable(key: &'static str, value: impl Into<Pieces>) -> Self {
        Self::Own(smallvec![(key, value.into())], Caching::Briefly)
    }
}
