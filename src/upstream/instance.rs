//! An upstream as the rest of the gateway sees it, whatever its kind.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::backend::{Backend, Lists, Reading, Reply, Session, Sessions};
use super::call::{Call, Subscription};
use super::context::{Context, Environment};
use super::credentials::{Clients, Principal};
use super::error::Error;
use super::health::{Failover, Node, NodeId};
use super::workspace::Requester;
use super::{a2a, mcp};
use crate::config::{self, Isolation};
use crate::wire::Message;

/// Its copies have the same sessions.
#[derive(Clone)]
pub struct Upstream {
    config: config::Upstream,
    pub(super) context: Arc<Context>,
    pub(super) backend: Arc<dyn Backend>,
    /// Why its lists could not be read, the last time that they could not.
    listing_failure: Arc<Mutex<Option<Error>>>,
}

impl Upstream {
    pub fn new(name: &str, config: config::Upstream, environment: Environment) -> Result<Self, String> {
        let context = Arc::new(Context::new(name, config.clone(), environment)?);
        let backend: Arc<dyn Backend> = match config.agent {
            Some(settings) => Arc::new(a2a::Agent::new(context.clone(), settings)),
            None => Arc::new(mcp::Server::new(context.clone())),
        };
        Ok(Self { config, context, backend, listing_failure: Arc::default() })
    }

    /// Runs one round of a call. Dropping the future cancels it upstream.
    pub async fn call(&self, call: &Call<'_>) -> Result<Reply, Error> {
        let failover = self.failover(call.round.node, call.needs).reopening();
        failover.run(|failover| self.backend.call(failover, call)).await
    }

    /// Emits an acknowledgement and then updates. Returns the upstream's refusal, if it makes one.
    pub async fn subscribe(&self, subscription: &Subscription<'_>) -> Result<Message, Error> {
        let failover = self.failover(None, subscription.needs);
        failover.run(|failover| self.backend.subscribe(failover, subscription)).await
    }

    /// Waits for a list that was too slow for the last [`list`](Self::list). It is safe to cancel.
    pub async fn late_lists(&self) -> Lists {
        self.backend.late_lists().await
    }

    /// Reads all that it offers.
    pub async fn list(&self, reading: Reading) -> Result<Lists, Error> {
        self.failover(None, None).reopening().run(|failover| self.backend.list(failover, reading)).await
    }

    pub fn note_listing_failure(&self, error: &Error) {
        *self.listing_failure.lock() = Some(error.clone());
    }

    /// The error for a request to an upstream that has never been listed.
    pub fn why_unlisted(&self) -> Error {
        const SILENT: &str = "has not answered since the gateway started";
        match self.listing_failure.lock().clone().map(Error::before_sending) {
            None => Error::unavailable(SILENT),
            Some(error) if error.is_about_credentials() => error,
            Some(error) => Error { detail: format!("{SILENT}: it {error}"), ..error },
        }
    }

    /// The same sessions and processes under a config with the same `connection`.
    pub fn with_config(&self, config: config::Upstream) -> Self {
        Self { config, ..self.clone() }
    }

    pub fn shares_sessions(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.context, &other.context)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.context.name
    }

    pub fn config(&self) -> &config::Upstream {
        &self.config
    }

    pub fn agent(&self) -> Option<&a2a::Agent> {
        (&*self.backend as &dyn Any).downcast_ref()
    }

    pub fn is_child(&self) -> bool {
        self.context.is_child()
    }

    pub fn transport_name(&self) -> &'static str {
        self.backend.transport_name()
    }

    /// Raised when the lists may be out of date.
    pub fn stale(&self) -> &Notify {
        &self.context.stale
    }

    /// A number that no other request or progress token of this upstream has.
    pub fn next_id(&self) -> u64 {
        self.context.next_id()
    }

    /// Ends sessions and closes connections that have been idle for too long.
    pub fn sweep(&self) {
        self.sessions().inspect(|sessions| sessions.sweep(&self.config));
        self.context.clients.iter().for_each(Clients::sweep);
        self.context.nodes.iter().for_each(Node::sweep);
    }

    pub(super) fn failover(&self, prefers: Option<NodeId>, needs: Option<NodeId>) -> Failover<'_> {
        Failover::new(&self.context.nodes, &self.config.breaker, prefers, needs)
    }
}

/// Credentials.
impl Upstream {
    /// Whether what it answers may depend on who asks, even among callers with no credential.
    pub fn is_personal(&self) -> bool {
        self.context.is_personal()
    }

    /// Who the upstream takes a caller for, where that is more than the caller's id. Otherwise empty.
    pub fn identity(&self, caller: Principal<'_>) -> String {
        self.context.clients_for(caller).map(|clients| clients.identity(caller)).unwrap_or_default()
    }

    /// The name under which a caller owns sessions and tasks.
    pub fn caller(&self, caller: Principal<'_>) -> Arc<str> {
        self.context.caller(caller)
    }

    /// Whether callers' requests go out with a login that the config shares.
    pub fn shares_login(&self) -> bool {
        self.context.clients.as_ref().is_some_and(Clients::shares_login)
    }

    /// Whose credential this caller's requests go out with, as the audit log names that.
    pub fn login_used_for(&self, caller: Principal<'_>) -> &'static str {
        self.context.clients.as_ref().and_then(|clients| clients.login_used_for(caller)).unwrap_or("gateway")
    }

    /// Whether its resources were listed by an account that this caller may not use.
    pub fn hides_resources_from(&self, caller: Principal<'_>) -> bool {
        self.context.clients.as_ref().is_some_and(|clients| clients.hides_resources_from(caller))
    }
}

/// Sessions, as the backend's `Sessions` describes them. A kind of upstream that has none answers no to all of these.
impl Upstream {
    pub fn session_count(&self) -> usize {
        self.sessions().map_or(0, Sessions::count)
    }

    pub fn is_resting(&self) -> bool {
        self.sessions().is_some_and(Sessions::is_resting)
    }

    pub fn rests(&self) -> u64 {
        self.sessions().map_or(0, Sessions::rests)
    }

    pub fn keeps_state(&self) -> bool {
        self.sessions().is_some_and(Sessions::keeps_state)
    }

    /// Whether each of a caller's workspaces has a session or process of its own.
    pub fn separates_workspaces(&self) -> bool {
        self.config.isolation != Isolation::Shared && self.keeps_state()
    }

    pub fn remembers_roots(&self) -> bool {
        self.config.roots && self.sessions().is_some_and(Sessions::remembers_roots)
    }

    pub fn serving_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn Session>> {
        self.sessions()?.serving_session(caller, client)
    }

    pub fn open_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn Session>> {
        self.sessions()?.open_session(caller, client)
    }

    pub fn private_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn Session>> {
        self.sessions()?.private_session(caller, client)
    }

    pub fn note_left(&self, caller: &Arc<str>, client: &Requester) {
        self.sessions().inspect(|sessions| sessions.note_left(caller, client));
    }

    pub fn end_client_session(&self, caller: &Arc<str>, client: u128) {
        self.sessions().inspect(|sessions| sessions.end_client_session(caller, client));
    }

    pub fn end_sessions_of(&self, caller: &str) {
        self.end_sessions_of_all(&|owner| owner == caller);
    }

    pub fn end_sessions_of_all(&self, is_ended: &dyn Fn(&str) -> bool) {
        self.sessions().inspect(|sessions| sessions.end_sessions_of(is_ended));
    }

    pub fn close(&self) {
        self.sessions().inspect(|sessions| sessions.close());
    }

    pub(super) fn sessions(&self) -> Option<&dyn Sessions> {
        self.backend.sessions()
    }
}
