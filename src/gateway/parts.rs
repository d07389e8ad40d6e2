//! The gateway as a whole. Only the adapters and the lifecycle see it. All else is given the parts that it needs.

use std::ops::Deref;
use std::sync::Weak;

use parking_lot::Mutex;

use super::answer::Answer;
use super::approvals::Desk;
use super::call::CallPath;
use super::incoming::Incoming;
use super::record::Sender;
use super::request::Reply;
use super::semantic_search::SemanticSearch;
use super::sessions::Sessions;
use super::startup::Startup;
use super::state::Core;
use super::subscriptions::{Audience, Watches};
use crate::upstream::{Environment, Upstream};
use crate::wire::RpcError;

/// It lasts as long as the process.
pub struct Gateway {
    pub(super) core: &'static Core,
    pub(super) calls: CallPath,
    pub(super) sessions: Sessions,
    pub(super) audience: Audience,
    pub(super) watches: Watches,
    pub(super) environment: Environment,
    pub(super) startup: Startup,
    /// Upstreams that have left the config, and may still have calls.
    pub(super) retired: Mutex<Vec<Weak<Upstream>>>,
    /// Why the last reload was refused, if it was.
    pub(super) reload_error: Mutex<Option<String>>,
    /// The settings whose new values wait for a restart.
    pub(super) needs_restart: Mutex<Vec<&'static str>>,
}

impl Gateway {
    /// Records the refusal of a message that never became a request.
    pub fn record_refusal(&self, incoming: &Incoming, reply: Reply) -> Reply {
        Sender::of(incoming).refuse(self.core, reply)
    }

    pub(super) fn refuse(&self, sender: Sender<'_>, id: &[u8], error: &RpcError) -> Answer {
        Answer::ready(self.core, sender.refuse(self.core, Reply::not_admitted(id, error)))
    }

    pub fn approvals(&self) -> Desk {
        Desk(self.core)
    }

    pub fn semantic_search(&self) -> &SemanticSearch {
        &self.calls.search
    }
}

impl Deref for Gateway {
    type Target = Core;

    fn deref(&self) -> &Core {
        self.core
    }
}
