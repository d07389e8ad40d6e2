//! What a backend of any kind is given: its settings, its nodes and its credentials.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Notify, mpsc};
use tokio_util::task::TaskTracker;

use super::credentials::{Client, Clients, IdentityDigest, Principal};
use super::error::Error;
use super::health::{Failover, Node};
use super::records::Records;
use super::sandbox::Sandbox;
use super::secrets::Redactor;
use super::signal::Unsolicited;
use crate::budget::Budget;
use crate::config::{self, Config, Endpoint};
use crate::store::{Accounts, Sealer, Store, state_dir};
use crate::telemetry::Metrics;

/// What all upstreams have in common.
#[derive(Clone)]
pub struct Environment {
    pub max_message_size: usize,
    pub budget: &'static Budget,
    /// Where the folders behind `${caller_dir}` go.
    pub callers_dir: PathBuf,
    pub sandbox: Sandbox,
    pub records: Records,
    /// Apart from the other records, so that a handshake never waits for listings to be written.
    pub listings: Records,
    pub accounts: Accounts,
    /// Set when no second caller can exist, so the catalog can use that caller's sessions.
    pub sole_caller: Option<Arc<str>>,
    pub serving: Serving,
    pub sealer: Arc<Sealer>,
    pub unsolicited: mpsc::Sender<Unsolicited>,
    /// Counts the requests that found no free session.
    pub too_many_sessions: prometheus::IntCounter,
    /// Work that must end before the gateway does, such as stopping children.
    pub tasks: TaskTracker,
}

/// Whom the process serves. The fewer they are, the more of a sole caller's sessions the catalog can use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Serving {
    ManyClients,
    OneClient,
    /// One call, from a client that has no roots.
    OneCall,
}

/// One upstream's state. It outlasts a reload that leaves the upstream's connection as it was.
pub struct Context {
    pub name: Arc<str>,
    /// Only the settings behind [`config::Upstream::connection`] are sure to be current.
    pub config: config::Upstream,
    pub environment: Environment,
    pub nodes: Box<[Node]>,
    /// Absent for a child, which is sent no credentials.
    pub clients: Option<Clients>,
    /// Whether its config passes on something of each caller's, or exchanges their tokens.
    pub passes_credentials: bool,
    pub redactor: Redactor,
    /// Raised when its lists may be out of date.
    pub stale: Notify,
    /// Raised when a breaker closes.
    pub recovered: Notify,
    ids: AtomicU64,
}

impl Environment {
    /// Also gives what upstreams send outside any call.
    pub fn new(config: &Config, store: &Store, metrics: &Metrics) -> (Self, mpsc::Receiver<Unsolicited>) {
        let (unsolicited, received) = mpsc::channel(1024);
        let environment = Self {
            max_message_size: config.server.max_message_size,
            budget: Budget::start(config.server.max_buffered, config.server.max_message_size),
            callers_dir: state_dir(config).join("callers"),
            sandbox: Sandbox::new(config),
            records: Records::new(state_dir(config).join("upstreams")),
            listings: Records::new(state_dir(config).join("listings")),
            accounts: store.accounts(),
            sole_caller: None,
            serving: Serving::ManyClients,
            sealer: store.sealer.clone(),
            unsolicited,
            too_many_sessions: metrics.too_many_sessions.clone(),
            tasks: TaskTracker::new(),
        };
        (environment, received)
    }
}

impl Context {
    pub fn new(name: &str, config: config::Upstream, environment: Environment) -> Result<Self, String> {
        let http = if let Endpoint::Http(http) = &config.endpoint { Some(http) } else { None };
        let (logins, has_people) = (&environment.accounts.logins, environment.sole_caller.is_none());
        let clients = http.map(|http| Clients::new(name, http, logins, has_people, &environment.tasks));
        Ok(Self {
            name: name.into(),
            clients: clients.transpose()?,
            nodes: Node::all(&config.endpoint)?,
            passes_credentials: http.is_some_and(|http| http.credentials.are_personal()),
            redactor: Redactor::new(config.endpoint.clone()),
            stale: Notify::new(),
            recovered: Notify::new(),
            ids: AtomicU64::new(1),
            config,
            environment,
        })
    }

    pub fn is_child(&self) -> bool {
        matches!(self.config.endpoint, Endpoint::Stdio(_))
    }

    pub fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether callers have credentials of their own, and so share nothing.
    pub fn is_personal(&self) -> bool {
        self.passes_credentials || self.clients.as_ref().is_some_and(Clients::takes_accounts)
    }

    /// The clients, if this caller has one of their own.
    pub fn clients_for(&self, caller: Principal<'_>) -> Option<&Clients> {
        self.clients.as_ref().filter(|clients| self.passes_credentials || clients.takes_account_of(caller))
    }

    /// `None` for a caller who uses the gateway's own client. Otherwise their last identity, if they have had one.
    pub fn last_identity(&self, caller: &str) -> Option<Option<IdentityDigest>> {
        let digest = self.clients.as_ref().filter(|_| self.is_personal())?.latest(caller);
        if self.passes_credentials { Some(digest) } else { digest.map(|_| Some(IdentityDigest::ACCOUNT)) }
    }

    /// The name under which a caller owns sessions and tasks.
    pub fn caller(&self, caller: Principal<'_>) -> Arc<str> {
        self.clients_for(caller).map_or_else(|| caller.id.clone(), |clients| clients.caller(caller))
    }

    /// Refuses a caller who may not act with the stored login.
    pub fn admit(&self, caller: Principal<'_>, client: Option<&Client>) -> Result<(), Error> {
        self.clients.as_ref().map_or(Ok(()), |clients| clients.admit(caller, client))
    }

    /// For a backend that has no sessions: chooses a node, and gives a client for it with the caller's credentials.
    pub fn connect(
        &self,
        failover: &mut Failover<'_>,
        caller: Principal<'_>,
    ) -> Result<(usize, Arc<Client>), Error> {
        self.admit(caller, None)?;
        let own = self.clients_for(caller).map(|clients| clients.for_caller(caller)).transpose()?;
        let node = failover.pick()?;
        Ok((node, self.client(node, own.as_ref().map(|own| &own.client))?))
    }

    /// A client for `node` with the credentials of `caller`, or else with the gateway's own.
    pub fn client(&self, node: usize, caller: Option<&Arc<Client>>) -> Result<Arc<Client>, Error> {
        let client = caller.or(self.clients.as_ref().map(|clients| &clients.own));
        Ok(self.nodes[node].reach(client.ok_or_else(|| Error::unavailable("has no URL"))?))
    }

    /// Runs work that a drop has left over. There is none to do once the runtime has gone.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.environment.tasks.spawn_on(work, &runtime);
        }
    }

    /// Announces that a node's breaker has closed.
    pub fn note_recovery(&self, node: usize) {
        tracing::info!(upstream = &*self.name, replica = node + 1, "breaker closed");
        self.recovered.notify_one();
    }
}
