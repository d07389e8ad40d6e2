//! The slots of one upstream's sessions, what is known of its server, and when a session ends.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::copies::Copies;
use super::slot::{Key, Slot};
use crate::config::{self, Isolation};
use crate::pace::Pace;
use crate::upstream::backend::{self, Sessions};
use crate::upstream::mcp::common::Common;
use crate::upstream::mcp::connection::Connection;
use crate::upstream::mcp::handshake::History;
use crate::upstream::mcp::roots_habit::RootsHabit;
use crate::upstream::mcp::session::Session;
use crate::upstream::mcp::skipped_lists::SkippedLists;
use crate::upstream::{Context, Error, ErrorKind, Loss, Owner, Requester, Serving, Workspace};
use crate::wire::{Method, Profile, Revision};

const MAX_LINKS: usize = 50_000;

pub struct Pool {
    pub(super) context: Arc<Context>,
    /// The catalog's session. A URL's lasts as long as the upstream, and a child's until it is idle.
    pub(super) main: Arc<Slot>,
    pub(super) main_owner: Owner,
    pub(super) slots: DashMap<Key, Arc<Slot>, foldhash::fast::RandomState>,
    /// While requests are spread over the nodes: a slot for each node, for callers who need none of their own.
    pub(super) per_node: Box<[Arc<Slot>]>,
    /// Also those that no slot holds any more.
    pub(super) connections: Mutex<Vec<Weak<Connection>>>,
    pub(super) room: Arc<Semaphore>,
    /// Places beyond `room`, for the links of accounts to a server that keeps no sessions.
    pub(super) room_for_links: Arc<Semaphore>,
    pace: Pace,
    pub(super) profiles: Common<Profile>,
    pub(super) post_headers: Arc<Common<HeaderMap>>,
    pub(super) copies: Copies,
    pub history: History,
    pub(super) skipped: Arc<SkippedLists>,
    /// What the catalog's session speaks.
    pub(super) detected: Mutex<Option<Detected>>,
    /// Whether it is an HTTP server that gives no sessions.
    pub(super) is_stateless: AtomicBool,
    /// Whether it is a modern HTTP server, which keeps nothing between requests, so that one link serves everyone.
    pub(super) serves_all: AtomicBool,
    /// False once it is known to be a modern server, which asks for roots within each request.
    pub(super) remembers_roots: AtomicBool,
    pub(super) roots_habit: Arc<RootsHabit>,
    /// Whether the catalog's copy of a child was last started for a single reading.
    pub(super) is_brief: AtomicBool,
    /// Whether a child was stopped for being idle, and the catalog's copy has not run since.
    pub(super) is_resting: AtomicBool,
    pub(super) rests: AtomicU64,
    pub(super) start_failure: Mutex<Option<Error>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Detected {
    pub revision: Revision,
    pub old_sse: bool,
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Self {
        let config = &context.config;
        let main_owner = match (config.isolation, context.environment.sole_caller.clone()) {
            _ if context.is_personal() => Owner::Catalog,
            (Isolation::Shared, _) => Owner::Everyone,
            // A server asks for roots as its session starts, when the catalog would have none to give.
            (Isolation::Caller, Some(caller))
                if !config.roots || context.environment.serving == Serving::OneCall =>
            {
                Owner::Caller { caller, session: None, workspace: Workspace::default() }
            }
            _ => Owner::Catalog,
        };
        Self {
            main: Arc::default(),
            main_owner,
            slots: DashMap::default(),
            room: Arc::new(Semaphore::new(config.max_sessions.min(Semaphore::MAX_PERMITS))),
            room_for_links: Arc::new(Semaphore::new(MAX_LINKS)),
            pace: Pace::default(),
            profiles: Common::default(),
            post_headers: Arc::default(),
            copies: Copies::default(),
            history: History::new(context.clone()),
            skipped: Arc::default(),
            detected: Mutex::default(),
            is_stateless: AtomicBool::new(false),
            serves_all: AtomicBool::new(false),
            remembers_roots: AtomicBool::new(true),
            roots_habit: Arc::default(),
            is_brief: AtomicBool::new(false),
            is_resting: AtomicBool::new(false),
            rests: AtomicU64::new(0),
            start_failure: Mutex::default(),
            connections: Mutex::default(),
            per_node: context.nodes.iter().map(|_| Arc::default()).collect(),
            context,
        }
    }

    /// Takes what an earlier process learned: the server's profile, and the lists that failed.
    pub fn recall(&self, profile: &Profile, failures: Vec<(Method, Error)>) {
        self.remembers_roots.store(!profile.revision.is_modern(), Ordering::Relaxed);
        if self.is_child() {
            self.skipped.set_recalled(failures);
        }
    }

    pub fn is_child(&self) -> bool {
        self.context.is_child()
    }

    pub fn is_catalogs(&self, session: &Session) -> bool {
        session.link.owner == self.main_owner
    }

    pub fn open_sessions(&self) -> Vec<Arc<Session>> {
        self.all_slots().iter().filter_map(|slot| slot.current()).collect()
    }

    pub fn transport_name(&self) -> &'static str {
        match *self.detected.lock() {
            _ if self.context.is_child() => "stdio",
            Some(Detected { old_sse: true, .. }) => "HTTP+SSE",
            _ => "Streamable HTTP",
        }
    }

    /// Drops the catalog's session after it failed, so that the next listing starts with a handshake.
    pub fn note_failed_listing(&self, session: &Session, error: &Error) {
        // A legacy session or a child may hold a caller's state, so it goes only if it is of no more use.
        let useless = match error.kind {
            // A new session would meet the same pause, and the old one could not be deleted during it.
            ErrorKind::Paused(_) => return,
            ErrorKind::TimedOut => self.context.is_child(),
            ErrorKind::Status(status) => status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Invalid => session.link.transport.is_stateless(),
            _ => false,
        };
        let holds_state = self.main_holds_state() || !self.is_catalogs(session);
        if !holds_state || (useless && !session.link.has_calls()) {
            session.link.lose();
        }
    }

    /// A listing is as good as a probe, for a server that is slower than those may be.
    pub fn note_good_listing(&self, listed: &Session) {
        if listed.link.breaker().is_open() && listed.link.breaker().close() {
            self.note_health(listed.link.node, true);
            self.context.note_recovery(listed.link.node);
        }
    }

    fn connections(&self) -> Vec<Arc<Connection>> {
        self.connections.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn all_slots(&self) -> Vec<Arc<Slot>> {
        let common = self.per_node.iter().chain([&self.main]).cloned();
        self.slots.iter().map(|slot| slot.clone()).chain(common).collect()
    }

    pub(super) fn main_holds_state(&self) -> bool {
        self.main_owner != Owner::Catalog && !self.serves_all.load(Ordering::Relaxed)
    }

    /// `None` where the catalog's session serves this caller too.
    pub(super) fn own_key(&self, caller: &Arc<str>, client: &Requester) -> Option<Key> {
        let is_main = || match &self.main_owner {
            Owner::Catalog => false,
            Owner::Everyone => true,
            Owner::Caller { workspace, .. } => *workspace == client.workspace,
        };
        let identity = self.context.last_identity(caller);
        if identity.is_none() && (self.serves_all.load(Ordering::Relaxed) || is_main()) {
            return None;
        }
        Some((self.owner(caller.clone(), client), identity.flatten(), None))
    }

    pub(super) fn owner(&self, caller: Arc<str>, client: &Requester) -> Owner {
        let session = client.session.filter(|_| self.context.config.isolation == Isolation::Session);
        Owner::Caller { caller, session, workspace: client.workspace.clone() }
    }

    fn end_sessions(&self, is_ended: impl Fn(&Owner) -> bool) {
        self.slots.retain(|(owner, ..), _| !is_ended(owner));
    }

    pub(super) fn current(&self, key: Option<&Key>) -> Option<Arc<Session>> {
        key.map_or_else(|| self.main.current(), |key| self.slots.get(key)?.current())
    }

    fn private(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<Session>> {
        self.current(Some(&self.own_key(caller, client)?))
    }
}

impl Sessions for Pool {
    fn count(&self) -> usize {
        self.open_sessions().len()
    }

    fn is_resting(&self) -> bool {
        self.is_resting.load(Ordering::Relaxed)
    }

    fn rests(&self) -> u64 {
        self.rests.load(Ordering::Relaxed)
    }

    fn keeps_state(&self) -> bool {
        !self.is_stateless.load(Ordering::Relaxed)
    }

    fn remembers_roots(&self) -> bool {
        self.remembers_roots.load(Ordering::Relaxed)
    }

    fn serving_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn backend::Session>> {
        let key = self.own_key(caller, client);
        Some(self.current(key.as_ref()).filter(|_| key.is_some() || self.main_holds_state())?)
    }

    fn open_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn backend::Session>> {
        let key = self.own_key(caller, client);
        let is_own = key.is_some() || matches!(self.main_owner, Owner::Caller { .. });
        Some(self.current(key.as_ref()).filter(|_| is_own)?)
    }

    fn private_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn backend::Session>> {
        Some(self.private(caller, client)?)
    }

    fn note_left(&self, caller: &Arc<str>, client: &Requester) {
        self.private(caller, client).inspect(|session| session.note_left());
    }

    fn end_client_session(&self, caller: &Arc<str>, client: u128) {
        if self.context.config.isolation != Isolation::Session {
            return;
        }
        self.end_sessions(|owner| {
            matches!(owner, Owner::Caller { caller: own, session, .. } if own == caller && *session == Some(client))
        });
    }

    fn end_sessions_of(&self, is_ended: &dyn Fn(&str) -> bool) {
        let is_its = |owner: &Owner| matches!(owner, Owner::Caller { caller, .. } if is_ended(caller));
        self.end_sessions(is_its);
        if let Some(main) = self.main.current().filter(|_| is_its(&self.main_owner) && self.keeps_state()) {
            main.link.lose();
        }
    }

    fn retire_sessions_of(&self, caller: &str) {
        let is_own = |owner: &Owner| owner.caller().is_some_and(|own| **own == *caller);
        let own = self.slots.iter().filter(|slot| is_own(&slot.key().0));
        own.filter_map(|slot| slot.current()).for_each(|session| session.link.retire());
        self.end_sessions(is_own);
    }

    fn note_health(&self, node: usize, is_up: bool) {
        if is_up {
            self.all_slots().iter().for_each(|slot| slot.forget_failure());
        } else if self.context.nodes.iter().any(|node| !node.breaker.is_open()) {
            // A session moves with its next request, but one that only waits for notices makes none.
            let sessions = self.slots.iter().filter_map(|slot| slot.current());
            sessions
                .filter(|session| session.link.node == node && session.link.router.lock().has_watchers())
                .for_each(|session| session.link.retire());
        }
    }

    fn sweep(&self, config: &config::Upstream) {
        if !self.is_child() && !self.pace.is_due(self.slots.len()) {
            return;
        }
        let mut has_stopped = false;
        self.slots.retain(|_, slot| match slot.idle() {
            Some(usage) if usage.last_used.elapsed() < config.idle_timeout => true,
            Some(_) => {
                slot.ends(Loss::Idle);
                has_stopped = true;
                false
            }
            None => slot.current().is_some() || Arc::strong_count(slot) > 1 || slot.is_backing_off(),
        });
        if has_stopped {
            self.note_idle_stop();
        }
        self.connections.lock().retain(|connection| connection.strong_count() > 0);
        if self.context.is_child() {
            self.sweep_main(config.idle_timeout);
            self.connections().into_iter().for_each(|connection| connection.check_alive(config.timeout));
        }
    }

    fn close(&self) {
        self.room.close();
        // Also those that a call or a subscription still holds, which the process would not wait for.
        self.connections().iter().for_each(|connection| connection.close());
        self.all_slots().iter().for_each(|slot| slot.session.store(None));
    }
}
