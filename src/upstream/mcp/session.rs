//! A connection that has shaken hands, with what the two eras do differently on it: log levels and subscriptions.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::connection::{Connection, Running};
use super::link::Link;
use super::offer::Parts;
use super::request::Request;
use super::router::{Delivery, Mailbox};
use super::skipped_lists::SkippedLists;
use crate::generator::Emitter;
use crate::upstream::{Error, ErrorKind, Owner, Profile, Signal};
use crate::wire::json::Json;
use crate::wire::meta::LogLevel;
use crate::wire::{Fields, Message, Method};

const SETUP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Session {
    pub connection: Arc<Connection>,
    pub link: Arc<Link>,
    pub profile: Arc<Profile>,
    /// The most verbose level that a legacy server has been asked for. The gateway filters for each client.
    log_level: Mutex<Option<LogLevel>>,
    pub resources: OwnResources,
    /// Shared by all sessions of the upstream.
    pub skipped: Arc<SkippedLists>,
    /// From the profile, since every call asks.
    pub has_tasks: bool,
    pub has_logging: bool,
    /// Whether the server has refused some of the capabilities that a client may have.
    pub is_curtailed: bool,
    /// Absent for a URL's sessions that all callers use, which never end for being idle.
    usage: Option<parking_lot::Mutex<Usage>>,
    pub permit: Option<Arc<OwnedSemaphorePermit>>,
    /// Held while a new session is tried in its place. It holds the time of the last try.
    pub renewal: Mutex<Option<Instant>>,
    /// Stops a child with its session, although a reader of its lists still has the connection.
    stop: Option<DropGuard>,
}

/// The resources that the server lists in this session.
#[derive(Default)]
pub struct OwnResources {
    pub listed: parking_lot::Mutex<Arc<[Json]>>,
    /// Held during a reading. It holds the time at which the last reading began.
    pub turn: Mutex<Option<Instant>>,
    pub reading_since: parking_lot::Mutex<Option<Instant>>,
}

#[derive(Clone, Copy)]
pub struct Usage {
    pub last_used: Instant,
    /// Whether its client has gone elsewhere since then.
    pub is_left: bool,
}

/// Counts as a use of its session until it is dropped. With whether that use is a call.
struct InUse<'a>(&'a Session, bool);

impl Session {
    pub fn new(
        connection: Arc<Connection>,
        profile: Arc<Profile>,
        permit: Option<Arc<OwnedSemaphorePermit>>,
        skipped: Arc<SkippedLists>,
    ) -> Self {
        let is_child = connection.link.context.is_child();
        let usage = || Usage { last_used: Instant::now(), is_left: false }.into();
        Self {
            link: connection.link.clone(),
            stop: is_child.then(|| connection.link.closed.clone().drop_guard()),
            is_curtailed: !connection.link.offered.has(Parts::CAPABILITIES),
            connection,
            has_tasks: profile.has_tasks(),
            has_logging: profile.has("logging"),
            profile,
            log_level: Mutex::new(None),
            resources: Default::default(),
            usage: (is_child || permit.is_some()).then(usage),
            permit,
            skipped,
            renewal: Mutex::new(None),
        }
    }

    /// The same conversation, for a reader of its lists. To hold or use it does not keep a child running.
    pub fn for_reader(self: &Arc<Self>) -> Arc<Self> {
        if !self.link.context.is_child() {
            return self.clone();
        }
        let mut twin = Self::new(self.connection.clone(), self.profile.clone(), None, self.skipped.clone());
        twin.stop.take().map(DropGuard::disarm);
        Arc::new(twin)
    }

    /// Whether its resources can be the work of a call or of a client's roots.
    pub fn is_used(&self) -> bool {
        let has_roots =
            matches!(&self.link.owner, Owner::Caller { workspace, .. } if workspace.roots.is_some());
        !self.link.transport.is_stateless() && (has_roots || self.link.calls.have_begun())
    }

    /// Runs a request. Dropping the future cancels it upstream.
    pub async fn request(&self, request: &Request<'_>) -> Result<Message, Error> {
        let _in_use = InUse(self, request.call.is_some());
        self.connection.request(request).await
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(*self.usage.as_ref()?.lock())
    }

    pub fn note_left(&self) {
        self.usage.iter().for_each(|usage| usage.lock().is_left = true);
    }

    pub fn is_modern(&self) -> bool {
        self.profile.revision.is_modern()
    }

    /// Makes a legacy server send messages of this level and above.
    pub async fn want_logs(&self, level: LogLevel) {
        if self.is_modern() || !self.has_logging {
            return;
        }
        // One request at a time, or the server could keep another level than the one recorded here.
        let Ok(mut set) = tokio::time::timeout(SETUP_TIMEOUT, self.log_level.lock()).await else { return };
        if set.is_some_and(|set| set <= level) {
            return;
        }
        let params = |params: &mut Fields<'_>| _ = params.key("level").string(level.as_str());
        if self.request(&Request::new(Method::SetLevel, &params).within(SETUP_TIMEOUT)).await.is_ok() {
            *set = Some(level);
        }
    }

    /// Emits a modern server's notices that `filter` asks for, until it ends the subscription.
    pub async fn listen(
        &self,
        filter: &(dyn Fn(&mut Fields<'_>) + Sync),
        signals: &Emitter<Signal>,
    ) -> Result<Message, Error> {
        let params = |params: &mut Fields<'_>| _ = params.key("notifications").fields(filter);
        self.request(&Request { signals: Some(signals), ..Request::new(Method::Listen, &params) }).await
    }

    /// Emits an acknowledgement and then the updates of a resource. Returns the server's refusal, if it makes one.
    pub async fn watch(self: &Arc<Self>, uri: &str, signals: &Emitter<Signal>) -> Result<Message, Error> {
        if self.is_modern() {
            return self
                .listen(&|filter| _ = filter.key("resourceSubscriptions").json(&[uri]), signals)
                .await;
        }
        // Declared first, so that it runs after the mailbox has gone.
        let _unsubscribe = Unsubscribe { session: self, uri };
        let (running, _in_use) = (Running::new(&self.connection, None), InUse(self, false));
        running.open(Mailbox::watching(uri))?;
        let reply = self.about(Method::Subscribe, uri).await?;
        if reply.error().is_some() {
            return Ok(reply);
        }
        signals.emit(Signal::Notice(reply)).await;
        loop {
            match self.link.closed.run_until_cancelled(running.next()).await {
                Some(Delivery::Signal(signal)) => signals.emit(signal).await,
                Some(Delivery::Reply(reply)) => return reply,
                None => return Err(Error::new(ErrorKind::SessionLost, "has forgotten its session")),
            }
        }
    }

    async fn about(&self, method: Method, uri: &str) -> Result<Message, Error> {
        let params = |params: &mut Fields<'_>| _ = params.key("uri").string(uri);
        self.request(&Request::new(method, &params).within(SETUP_TIMEOUT)).await
    }
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        if let Some(mut usage) = self.0.usage.as_ref().map(|usage| usage.lock()) {
            *usage = Usage { last_used: Instant::now(), is_left: usage.is_left && !self.1 };
        }
    }
}

/// Ends a legacy subscription when its last watcher goes.
struct Unsubscribe<'a> {
    session: &'a Arc<Session>,
    uri: &'a str,
}

impl Drop for Unsubscribe<'_> {
    fn drop(&mut self) {
        let (session, uri) = (self.session.clone(), self.uri.to_owned());
        self.session.link.context.spawn(async move {
            let watched = || session.link.router.lock().is_watching(&uri);
            if session.link.is_lost() || watched() {
                return;
            }
            drop(session.about(Method::Unsubscribe, &uri).await);
            // A new watcher's request may have overtaken this one.
            if watched() {
                drop(session.about(Method::Subscribe, &uri).await);
            }
        });
    }
}
