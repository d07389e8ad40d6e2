//! Opens a session, once for all who wait for it, on the first node that takes it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};

use super::pool::{Detected, Pool};
use super::slot::{Key, SETTLED, Slot};
use crate::config::Endpoint;
use crate::upstream::health::{Candidates, Failover};
use crate::upstream::mcp::connection::{Channel, Connection};
use crate::upstream::mcp::handshake::{self, Negotiation, SessionKind};
use crate::upstream::mcp::link::Link;
use crate::upstream::mcp::offer::Offer;
use crate::upstream::mcp::session::Session;
use crate::upstream::mcp::transport::{old_sse, stdio, streamable};
use crate::upstream::route::Route;
use crate::upstream::{Client, Error, ErrorKind, Owner};

/// A child may have to install itself first.
const CHILD_HANDSHAKE: Duration = Duration::from_secs(120);
const HTTP_HANDSHAKE: Duration = Duration::from_secs(30);

/// The nodes to try for a session.
pub(super) struct Choice {
    /// In order, and never empty.
    pub nodes: Candidates,
    /// Whether there are others to try if all of these fail.
    pub has_fallback: bool,
    /// How long a silent node gets while there is another to try.
    pub patience: Duration,
}

impl Choice {
    pub fn of(nodes: Candidates, failover: &Failover<'_>) -> Self {
        Self { nodes, has_fallback: false, patience: failover.settings.probe_timeout }
    }
}

impl Pool {
    /// Opens the session of `key`, or the `common` one if there is no key.
    pub(super) fn start(
        self: &Arc<Self>,
        key: Option<Key>,
        common: &Arc<Slot>,
        client: Option<Arc<Client>>,
        choice: Choice,
    ) -> impl Future<Output = Result<Arc<Session>, Error>> + use<> {
        let (slot, owner) = match key {
            Some(key) => {
                let empty = || Arc::new(Slot { client, ..Slot::default() });
                (self.slots.entry(key.clone()).or_insert_with(empty).clone(), key.0)
            }
            None => (common.clone(), self.main_owner.clone()),
        };
        // In a task of its own, so that a slow start survives a client that gives up and tries again.
        let pool = self.clone();
        let opening = self.context.environment.tasks.spawn(async move {
            pool.ensure(&slot, &owner, choice).await.inspect(|session| pool.note_started_by_request(session))
        });
        async move {
            let opened = opening.await.unwrap_or_else(|_| Err(Error::unavailable("is shutting down")));
            opened.map_err(Error::before_sending)
        }
    }

    /// A session on a node that is not among the `choice` is replaced, but only once another has opened.
    pub(super) async fn ensure(
        &self,
        slot: &Arc<Slot>,
        owner: &Owner,
        choice: Choice,
    ) -> Result<Arc<Session>, Error> {
        let mut attempts = slot.attempts.lock().await;
        match slot.current() {
            Some(session) if choice.nodes.contains(&session.link.node) => return Ok(session),
            Some(_) => attempts.opened = None,
            None => slot.session.store(None),
        }
        if let Some(error) = attempts.error.as_ref().filter(|_| Instant::now() < attempts.not_before) {
            return Err(error.clone());
        }
        match attempts.opened.take() {
            Some(opened) if opened.elapsed() >= SETTLED => attempts.backoff.reset(),
            Some(opened) => tokio::time::sleep_until(opened + attempts.backoff.fail()).await,
            None => {}
        }
        let is_main = Arc::ptr_eq(slot, &self.main);
        let is_common = is_main || self.per_node.iter().any(|common| Arc::ptr_eq(slot, common));
        let permit = if is_common { None } else { Some(Arc::new(self.make_room(owner).await?)) };
        let mut opened = Err(Error::unavailable("has no URL"));
        for (tried, &node) in choice.nodes.iter().enumerate() {
            // A silent node gets no more than a probe's time while there is another to try.
            let has_fallback = choice.has_fallback || tried + 1 < choice.nodes.len();
            let limit = has_fallback.then_some(choice.patience);
            opened = self.open(slot, owner, is_main, permit.clone(), node, limit).await;
            if opened.is_ok() {
                break;
            }
        }
        // A failure beside a copy that runs says nothing of the upstream as a whole.
        let is_alone = |_: &&Error| self.context.is_child() && self.copies.running().is_empty();
        *self.start_failure.lock() = opened.as_ref().err().filter(is_alone).cloned();
        match opened {
            Ok(_) if self.room.is_closed() => Err(Error::unavailable("is shutting down")),
            Ok(session) => {
                let session = Arc::new(session);
                (attempts.opened, attempts.error) = (Some(Instant::now()), None);
                slot.session.swap(Some(session.clone())).inspect(|replaced| replaced.link.retire());
                Ok(session)
            }
            Err(error) => {
                // Whoever is told to log in will try again the moment that is done.
                let wants_login =
                    matches!(error.kind, ErrorKind::Status(status) if matches!(status.as_u16(), 401 | 403));
                // A pause ends at its own time.
                let is_kept = !wants_login && !matches!(error.kind, ErrorKind::Paused(_));
                (attempts.not_before, attempts.error) =
                    (Instant::now() + attempts.backoff.fail(), is_kept.then(|| error.clone()));
                if !is_main {
                    self.context.stale.notify_one();
                }
                Err(error)
            }
        }
    }

    /// Never uses a session that is one caller's among several.
    pub async fn probe(&self, node: usize, limit: Duration) -> Result<(), Error> {
        // Some servers take only one session, so the one that exists is asked first.
        if let Some(session) = self.main.current().filter(|session| session.link.node == node) {
            match session.connection.ping(limit).await {
                Err(error) if error.is_fault => {}
                outcome => return outcome,
            }
        }
        self.open(&self.main, &Owner::Catalog, false, None, node, Some(limit)).await.map(drop)
    }

    pub(super) async fn open(
        &self,
        slot: &Slot,
        owner: &Owner,
        is_main: bool,
        permit: Option<Arc<OwnedSemaphorePermit>>,
        node: usize,
        limit: Option<Duration>,
    ) -> Result<Session, Error> {
        let connect = |offer| self.connect(slot, owner.clone(), node, offer, permit.clone()).boxed();
        let negotiation = Negotiation::new(&self.context, &self.history, &connect);
        let opening = async {
            let agreement = match self.start_beside_others(&negotiation, is_main).await {
                Some(outcome) => outcome?,
                None => {
                    let (kind, since) =
                        (if is_main { SessionKind::Catalog } else { SessionKind::Other }, Instant::now());
                    negotiation.run(kind).await.inspect(|_| self.copies.note_start_time(since.elapsed()))?
                }
            };
            handshake::settle(&agreement).await;
            let profile = self.profiles.share(agreement.profile);
            Ok(Session::new(agreement.connection, profile, permit.clone(), self.skipped.clone()))
        };
        let limit = limit.unwrap_or(if self.context.is_child() { CHILD_HANDSHAKE } else { HTTP_HANDSHAKE });
        let session =
            timeout(limit, Box::pin(opening)).await.unwrap_or_else(|_| Err(negotiation.timed_out(limit)));
        let session = self.context.nodes[node]
            .breaker
            .observe(session)
            .map_err(|error| self.judge(self.explain(error)))?;
        self.note_opened(is_main);
        if is_main {
            self.is_resting.store(false, Ordering::Relaxed);
        }
        // A child's copies are all one program, and the catalog's may never run. Nor may it have an account for a URL.
        let is_first = || self.context.is_personal() && self.detected.lock().is_none();
        if is_main || (self.context.is_child() && self.main.current().is_none()) || is_first() {
            self.learn(&session);
        }
        Ok(session)
    }

    /// A server that has taken a handshake before, with the same settings, may well take one again.
    fn judge(&self, error: Error) -> Error {
        let is_servers_doing =
            matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Invalid | ErrorKind::Status(_));
        match is_servers_doing && !error.is_about_credentials() && self.detected.lock().is_some() {
            true => Error { is_lasting: false, ..error.before_sending() },
            false => error,
        }
    }

    async fn connect(
        &self,
        slot: &Slot,
        owner: Owner,
        node: usize,
        offer: Offer,
        permit: Option<Arc<OwnedSemaphorePermit>>,
    ) -> Result<Arc<Connection>, Error> {
        // The copy that this one follows may still hold a lock or a port.
        self.copies.await_leaving(Some(&owner)).await;
        let join = |channel: Channel| {
            let link = Link::new(
                self.context.clone(),
                owner,
                node,
                channel.transport(),
                offer,
                self.roots_habit.clone(),
            );
            let connection = Arc::new(Connection { link: Arc::new(link), channel });
            self.connections.lock().push(Arc::downgrade(&connection));
            connection
        };
        let client = match &self.context.config.endpoint {
            Endpoint::Http(_) => self.context.client(node, slot.client.as_ref())?,
            Endpoint::Stdio(_) if self.room.is_closed() => {
                return Err(Error::unavailable("is shutting down"));
            }
            Endpoint::Stdio(endpoint) => {
                let queue = Arc::<stdio::Queue>::default();
                let connection = join(Channel::Stdio(queue.clone()));
                stdio::start(&connection.link, queue, endpoint, permit)?;
                self.copies.add(&connection.link);
                return Ok(connection);
            }
        };
        let route = Route::new(self.context.clone(), node, client);
        if !offer.old_sse {
            return Ok(join(Channel::Streamable(
                streamable::Channel::new(route, self.post_headers.clone())?.into(),
            )));
        }
        let (channel, stream) = old_sse::open(route, self.context.environment.max_message_size).await?;
        let connection = join(Channel::OldSse(channel.into()));
        tokio::spawn(stream.feed(connection.link.clone()));
        Ok(connection)
    }

    fn learn(&self, session: &Session) {
        let old_sse = matches!(session.connection.channel, Channel::OldSse(_));
        let detected = Detected { revision: session.profile.revision, old_sse };
        let serves_all = session.is_modern() && !self.context.is_child();
        self.remembers_roots.store(!session.is_modern(), Ordering::Relaxed);
        self.serves_all.store(serves_all, Ordering::Relaxed);
        self.is_stateless.store(serves_all || session.link.transport.is_stateless(), Ordering::Relaxed);
        // Callers' children still speak what they started with, but a server that changed has lost their sessions.
        if self.detected.lock().replace(detected).is_some_and(|before| before != detected)
            && !self.context.is_child()
        {
            self.slots.clear();
            self.per_node.iter().for_each(|common| common.session.store(None));
        }
    }
}
