//! One conversation with a server, on any transport: sends messages, and sorts those that arrive.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::liveness::Liveness;
use super::questions::Questions;
use super::router::{Delivery, Router, Tie};
use super::{Error, Owner, Shared, Signal, Unsolicited, old_sse, secrets, stdio, streamable};
use crate::upstream::SessionRecord;
use crate::upstream::health::{Breaker, NodeId};
use crate::wire::json::{Json, Val};
use crate::wire::{Kind, Message, Method, Remains, Revision, Rope, meta};

/// How long a message that expects no reply may take to send.
pub(super) const SEND_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Link {
    pub(super) shared: Arc<Shared>,
    pub(super) owner: Owner,
    /// Its place among the upstream's replicas.
    pub(super) replica: usize,
    pub(super) transport: Transport,
    pub(super) router: Mutex<Router>,
    /// Set by the handshake.
    pub(super) revision: OnceLock<Revision>,
    /// Once set, the link takes no new work.
    lost: AtomicBool,
    /// Once cancelled, the link's background tasks end too.
    pub(super) closed: CancellationToken,
    /// How often the server has said that its resources changed.
    pub(super) resource_changes: AtomicU64,
    pub(super) questions: Questions,
    pub(super) liveness: Liveness,
    pub(super) life: Arc<SessionRecord>,
    /// Raised when the server has been sent roots.
    pub(super) gave_roots: Notify,
}

pub(super) enum Transport {
    Streamable(Box<streamable::Channel>),
    OldSse(old_sse::Channel),
    Stdio(stdio::Queue),
}

impl Link {
    pub(super) fn new(shared: Arc<Shared>, owner: Owner, replica: usize, transport: Transport) -> Arc<Self> {
        let link = Arc::new(Self {
            router: Mutex::new(Router::new(shared.environment.budget)),
            life: SessionRecord::begin(&shared.name, &owner),
            shared,
            owner,
            replica,
            transport,
            liveness: Liveness::default(),
            gave_roots: Notify::new(),
            revision: OnceLock::new(),
            lost: AtomicBool::new(false),
            closed: CancellationToken::new(),
            resource_changes: AtomicU64::new(0),
            questions: Questions::default(),
        });
        link.shared.links.lock().push(Arc::downgrade(&link));
        link
    }

    /// Its node, where no session brings the next request to the same one.
    pub fn node_id(&self) -> Option<NodeId> {
        let nodes = &self.shared.nodes;
        nodes[self.replica].id.filter(|_| nodes.len() > 1 && self.is_bare())
    }

    /// Whether it is to an HTTP server that has given it no session.
    pub fn is_bare(&self) -> bool {
        self.streamable().is_some_and(|channel| !channel.has_session())
    }

    pub fn breaker(&self) -> &Breaker {
        &self.shared.nodes[self.replica].breaker
    }

    pub fn hide_secrets(&self, message: &mut Message) {
        let client = match &self.transport {
            Transport::Streamable(channel) => Some(&*channel.client),
            Transport::OldSse(channel) => Some(&*channel.client),
            Transport::Stdio(_) => None,
        };
        self.shared.redactor.message(client, message, secrets::report);
    }

    /// Sends a message whose reply, if it has one, arrives by [`receive`](Self::receive).
    pub(super) async fn send(&self, message: Rope) -> Result<(), Error> {
        match &self.transport {
            Transport::Streamable(channel) => channel.send(self, message).await,
            Transport::OldSse(channel) => channel.send(self, message, None).await,
            Transport::Stdio(queue) => queue.push(None, message),
        }
    }

    /// Sends a message in the background, where a failure has nobody to tell.
    pub fn send_later(self: &Arc<Self>, message: Rope) {
        let link = self.clone();
        self.shared.spawn(async move { drop(tokio::time::timeout(SEND_TIMEOUT, link.send(message)).await) });
    }

    /// Fails the one request that a bad message answers. Other noise is harmless.
    pub(super) fn receive_unreadable(&self, remains: &Remains, error: Error) {
        let id = remains.id().filter(|_| !remains.has_method()).and_then(|id| Json::parse(id).ok());
        match id.and_then(|id| own_number(id.root())) {
            Some(id) => {
                self.liveness.hear_answer();
                self.router.lock().deliver(id, Delivery::Reply(Err(error)));
            }
            None => tracing::debug!(upstream = &*self.shared.name, "ignored output: it {error}"),
        }
    }

    /// Sorts a notification or a request. `origin` is the request on whose own stream it came.
    pub(super) fn receive(self: &Arc<Self>, message: Message, origin: Option<u64>) {
        match message.kind() {
            // A reply to some other id has no business on a request's own stream: it could be put into another
            // caller's call.
            Kind::Response => {}
            Kind::Notification(method) => self.notice(method, message, origin),
            Kind::Request(_) => self.serve_request(&message, origin),
        }
    }

    /// The transport has gone, and with it all running requests.
    pub(super) fn end(&self, error: Error) {
        self.router.lock().end(error);
        self.retire();
    }

    /// Ends the background tasks. Requests that have streams of their own go on.
    pub(super) fn retire(&self) {
        self.lose();
        self.closed.cancel();
    }

    /// Ends the session or the process.
    pub(super) fn close(&self) {
        self.streamable().inspect(|channel| channel.end_session(self));
        self.retire();
    }

    pub(super) fn lose(&self) {
        self.lost.store(true, Ordering::Relaxed);
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    fn notice(self: &Arc<Self>, method: Method, mut message: Message, origin: Option<u64>) {
        self.hide_secrets(&mut message);
        let params = message.params();
        let subscription = own_number(message.meta().get(meta::SUBSCRIPTION_ID));
        let target = match method {
            Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged => {
                self.resource_changes
                    .fetch_add(u64::from(method == Method::ResourcesChanged), Ordering::Relaxed);
                self.shared.stale.notify_one();
                if method == Method::ResourcesChanged {
                    self.offer(Signal::Notice(message));
                }
                return;
            }
            _ if subscription.is_some() => subscription,
            Method::Progress => own_number(params.get(meta::PROGRESS_TOKEN))
                .and_then(|token| self.router.lock().owner_of_token(token)),
            Method::Cancelled => {
                let key = String::from_utf8_lossy(params.get("requestId").raw());
                return self.router.lock().broadcast(&message, |mailbox| mailbox.has_asked(&key));
            }
            Method::ResourceUpdated => {
                let uri = params.get("uri").as_str().unwrap_or_default();
                let covers = |watched: &String| covers(watched, &uri);
                return self
                    .router
                    .lock()
                    .broadcast(&message, |mailbox| mailbox.watches.as_ref().is_some_and(covers));
            }
            // Tasks outlive calls, so a running call says nothing about whose task this is.
            Method::TaskStatus if origin.is_none() => return self.offer(Signal::Notice(message)),
            _ => {
                return self
                    .route(Signal::Notice(message), origin)
                    .into_iter()
                    .for_each(|signal| self.offer(signal));
            }
        };
        if let Some(id) = target {
            self.router.lock().deliver(id, Delivery::Signal(Signal::Notice(message)));
        }
    }

    /// Gives a signal to the call that caused it, or back if no call is running.
    pub(super) fn route(&self, signal: Signal, origin: Option<u64>) -> Option<Signal> {
        let mut router = self.router.lock();
        match origin.map_or_else(|| router.tie(&signal), Tie::Call) {
            Tie::Call(id) => router.deliver(id, Delivery::Signal(signal)),
            Tie::NoCall => return Some(signal),
            Tie::Ambiguous => {}
        }
        None
    }

    /// Passes a signal to the listening clients of the session's one caller, if it has one.
    pub(super) fn offer(&self, signal: Signal) {
        if let Owner::Caller { caller, session, workspace } = self.owner.clone() {
            let upstream = self.shared.name.clone();
            drop(self.shared.environment.unsolicited.try_send(Unsolicited {
                upstream,
                caller,
                session,
                workspace,
                node: self.node_id(),
                signal,
            }));
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// One of the gateway's own ids or tokens. Some servers send a number back as a string.
pub(super) fn own_number(value: Val<'_>) -> Option<u64> {
    value.as_number().or_else(|| value.as_str()?.parse().ok())
}

/// An update may be about a part of what was subscribed to.
fn covers(watched: &str, updated: &str) -> bool {
    updated
        .strip_prefix(watched)
        .is_some_and(|rest| rest.is_empty() || watched.ends_with('/') || rest.starts_with(['/', '#', '?']))
}
