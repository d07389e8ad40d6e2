//! An upstream's sessions: one for each owner, opened on first use, capped, and ended when idle.

mod choosing;
mod opening;
mod room;
mod slot;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use dashmap::DashMap;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Error, ErrorKind, Link, Loss, Owner, Request, Session, Shared};
use crate::config::{self, Isolation};
use crate::upstream::backend::{self, Sessions};
use crate::upstream::context::Context;
use crate::upstream::credentials::Persona;
use crate::upstream::{Requester, Workspace};
use crate::wire::Revision;
use choosing::Choice;
use slot::Slot;

pub struct Pool {
    shared: Arc<Shared>,
    /// The catalog's session, which lasts as long as the upstream.
    main: Arc<Slot>,
    main_owner: Owner,
    slots: DashMap<Key, Arc<Slot>, foldhash::fast::RandomState>,
    room: Arc<Semaphore>,
    detected: Mutex<Option<Detected>>,
    /// A modern HTTP server keeps nothing between requests, so one link serves everyone.
    stateless: AtomicBool,
    /// Whether it has several replicas and no sessions, so that each request may go to any.
    spreads: AtomicBool,
    /// While it spreads: a link to each replica, for callers who need none of their own.
    lanes: Box<[Arc<Slot>]>,
}

/// With the replica, where requests are spread.
type Key = (Owner, Option<Persona>, Option<usize>);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Detected {
    revision: Revision,
    old_sse: bool,
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Self {
        let config = &context.config;
        let main_owner = match (config.isolation, context.environment.sole_caller.clone()) {
            _ if context.is_personal => Owner::Catalog,
            (Isolation::Shared, _) => Owner::Everyone,
            // A server asks for roots as its session starts, when the catalog would have none to give.
            (Isolation::Caller, Some(caller)) if !config.roots => {
                Owner::Caller { caller, session: None, workspace: Workspace::default() }
            }
            _ => Owner::Catalog,
        };
        Self {
            main: Arc::default(),
            main_owner,
            slots: DashMap::default(),
            room: Arc::new(Semaphore::new(config.max_sessions.min(Semaphore::MAX_PERMITS))),
            detected: Mutex::default(),
            stateless: AtomicBool::new(false),
            spreads: AtomicBool::new(false),
            lanes: context.nodes.iter().map(|_| Arc::default()).collect(),
            shared: Arc::new(Shared {
                context,
                asks_for_roots: AtomicBool::new(false),
                links: Mutex::default(),
            }),
        }
    }

    pub fn transport_name(&self) -> &'static str {
        match *self.detected.lock() {
            _ if self.shared.is_child() => "stdio",
            Some(Detected { old_sse: true, .. }) => "HTTP+SSE",
            _ => "Streamable HTTP",
        }
    }

    /// Drops the catalog's session after it failed, so that the next one finds out afresh what the server speaks.
    pub fn doubt(&self, session: &Session, error: &Error) {
        // A legacy session or a child may hold a caller's state, so it goes only if it is of no more use.
        let useless = match error.kind {
            ErrorKind::TimedOut => self.shared.is_child(),
            ErrorKind::Status(status) => status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Invalid => session.link.is_bare(),
            _ => false,
        };
        if !self.main_holds_state() || (useless && session.link.router.lock().is_unused()) {
            session.link.lose();
        }
    }

    /// A listing is as good as a probe, for a server that is slower than those may be.
    pub fn trust(&self, listed: &Session) {
        if listed.link.breaker().is_open() && self.shared.restore(listed.link.replica) {
            self.note_health(listed.link.replica, true);
        }
    }

    /// Never uses a session that is one caller's among several.
    pub async fn probe(&self, replica: usize, limit: Duration) -> Result<(), Error> {
        // Some servers take only one session, so the one that exists is asked first.
        if let Some(session) = self.main.current().filter(|session| session.link.replica == replica) {
            let request = Request::new(session.link.probe_method(), &|_| {}).within(limit);
            match session.link.request(&request).await {
                Err(error) if error.is_fault => {}
                outcome => return outcome.map(drop),
            }
        }
        self.open(&self.main, &Owner::Catalog, false, None, replica, Some(limit)).await.map(drop)
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.shared.links.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn all_slots(&self) -> Vec<Arc<Slot>> {
        let common = self.lanes.iter().chain([&self.main]).cloned();
        self.slots.iter().map(|slot| slot.clone()).chain(common).collect()
    }

    fn main_holds_state(&self) -> bool {
        self.main_owner != Owner::Catalog && !self.stateless.load(Ordering::Relaxed)
    }

    /// `None` where the catalog's session serves this caller too.
    fn own_key(&self, caller: &Arc<str>, client: &Requester) -> Option<Key> {
        let is_main = || match &self.main_owner {
            Owner::Catalog => false,
            Owner::Everyone => true,
            Owner::Caller { workspace, .. } => *workspace == client.workspace,
        };
        if !self.shared.is_personal && (self.stateless.load(Ordering::Relaxed) || is_main()) {
            return None;
        }
        let session = client.session.filter(|_| self.shared.config.isolation == Isolation::Session);
        let persona = self.shared.personal_clients().and_then(|clients| clients.latest(caller));
        let owner = Owner::Caller { caller: caller.clone(), session, workspace: client.workspace.clone() };
        Some((owner, persona, None))
    }

    fn end_sessions(&self, is_ended: impl Fn(&Owner) -> bool) {
        self.slots.retain(|(owner, ..), _| !is_ended(owner));
    }

    fn current(&self, key: Option<&Key>) -> Option<Arc<Session>> {
        key.map_or_else(|| self.main.current(), |key| self.slots.get(key)?.current())
    }

    fn private(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<Session>> {
        self.current(Some(&self.own_key(caller, client)?))
    }
}

impl Sessions for Pool {
    fn count(&self) -> usize {
        self.all_slots().iter().filter(|slot| slot.current().is_some()).count()
    }

    fn keeps_state(&self) -> bool {
        !(self.stateless.load(Ordering::Relaxed)
            || self.main.current().is_some_and(|main| main.link.is_bare()))
    }

    /// A modern server asks for roots within each request.
    fn remembers_roots(&self) -> bool {
        self.detected.lock().is_none_or(|detected| !detected.revision.is_modern())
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
        self.private(caller, client).inspect(|session| session.link.router.lock().is_left = true);
    }

    fn end_client_session(&self, caller: &Arc<str>, client: u128) {
        if self.shared.config.isolation != Isolation::Session {
            return;
        }
        self.end_sessions(|owner| {
            matches!(owner, Owner::Caller { caller: own, session, .. } if own == caller && *session == Some(client))
        });
    }

    fn end_sessions_of(&self, id: &str) {
        let is_its = |owner: &Owner| matches!(owner, Owner::Caller { caller, .. } if **caller == *id);
        self.end_sessions(is_its);
        if let Some(main) = self.main.current().filter(|_| is_its(&self.main_owner) && self.keeps_state()) {
            main.link.lose();
        }
    }

    fn note_health(&self, replica: usize, is_up: bool) {
        if is_up {
            self.all_slots().iter().for_each(|slot| slot.forget_failure());
        } else if self.shared.nodes.iter().any(|node| !node.breaker.is_open()) {
            // A session moves with its next request, but one that only waits for notices makes none.
            let sessions = self.slots.iter().filter_map(|slot| slot.current());
            sessions
                .filter(|session| {
                    session.link.replica == replica && session.link.router.lock().has_watchers()
                })
                .for_each(|session| session.link.retire());
        }
    }

    fn sweep(&self, config: &config::Upstream) {
        self.slots.retain(|_, slot| match slot.idle_since() {
            Some(since) if since.elapsed() < config.idle_timeout => true,
            Some(_) => {
                slot.ends(Loss::Idle);
                false
            }
            None => slot.current().is_some() || Arc::strong_count(slot) > 1 || slot.is_backing_off(),
        });
        self.shared.links.lock().retain(|link| link.strong_count() > 0);
        if self.shared.is_child() {
            self.links().iter().for_each(|link| link.check_alive(config.timeout));
        }
    }

    fn close(&self) {
        self.room.close();
        // Also those that a call or a subscription still holds, which the process would not wait for.
        self.links().iter().for_each(|link| link.close());
        self.all_slots().iter().for_each(|slot| slot.session.store(None));
    }
}
