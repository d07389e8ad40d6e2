//! A client's subscription to one resource or task. It is renewed whenever the upstream loses it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::access::Grant;
use crate::catalog::Server;
use crate::gateway::incoming::Incoming;
use crate::gateway::request::Request;
use crate::gateway::sessions::Inbox;
use crate::gateway::state::{ClientId, Core, Handle};
use crate::generator::{Generator, Step};
use crate::upstream::{Backoff, Profile, Signal, Subscription, Topic};
use crate::wire::{self, Message, Method, RpcError, code, meta};

pub const MAX_SUBSCRIPTIONS: usize = 1000;
/// Each may hold a connection to an upstream.
const MAX_OF_ONE_CALLER: usize = 5000;
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Counts each caller's subscriptions, by the copies that they hold.
#[derive(Default)]
pub struct Watches(dashmap::DashMap<Arc<str>, Arc<()>>);

impl Watches {
    pub fn sweep(&self) {
        self.0.retain(|_, copies| Arc::strong_count(copies) > 1);
    }
}

pub struct Watch {
    core: &'static Core,
    /// Who subscribed. It has headers only where the upstream's credentials come from them.
    incoming: Arc<Incoming>,
    client: ClientId,
    /// The id of the `subscriptions/listen` request, which each update repeats.
    listen_id: Option<Bytes>,
    /// The caller's, as of the latest config.
    grant: ArcSwap<Grant>,
    handle: Handle,
    /// The URI or task id, as the client knows it.
    shown: String,
    inbox: Arc<Inbox>,
}

impl Watch {
    /// `handle` is of a resource, with the method `resources/subscribe`, or else of a task.
    pub fn new(request: &Request, handle: Handle, shown: &str, inbox: &Arc<Inbox>) -> Result<Self, RpcError> {
        if handle.method == Method::Subscribe
            && !handle.server.profile().is_some_and(Profile::has_subscriptions)
        {
            return Err(no_updates(&handle));
        }
        let mut incoming = Incoming::clone(request);
        incoming.headers.take_if(|_| !handle.upstream().is_personal());
        Ok(Self {
            core: request.core,
            incoming: incoming.into(),
            client: request.client_id(),
            listen_id: (request.method == Method::Listen).then(|| request.id().bytes()),
            grant: ArcSwap::new(request.caller.grant.clone()),
            handle,
            shown: shown.to_owned(),
            inbox: inbox.clone(),
        })
    }

    /// Returns once the upstream has accepted. Dropping the handle ends the subscription.
    pub async fn start(self, watches: &Watches) -> Result<AbortOnDropHandle<()>, RpcError> {
        let silent = no_updates(&self.handle);
        let copies = watches.0.entry(self.incoming.caller.id.clone()).or_default().clone();
        if Arc::strong_count(&copies) > MAX_OF_ONE_CALLER + 1 {
            return Err(RpcError::invalid_params(format!(
                "A caller may have {MAX_OF_ONE_CALLER} subscriptions. End one first."
            )));
        }
        let (report, outcome) = oneshot::channel();
        let watching =
            self.core.unless_banned(self.incoming.caller.clone(), Box::pin(self.run(report, copies)));
        let running = AbortOnDropHandle::new(tokio::spawn(watching.map(drop)));
        timeout(SETUP_TIMEOUT, outcome).await.ok().and_then(Result::ok).unwrap_or(Err(silent))?;
        Ok(running)
    }

    async fn run(mut self, report: oneshot::Sender<Result<(), RpcError>>, _copies: Arc<()>) {
        let mut report = Some(report);
        let workspaces = &self.core.workspaces;
        while let Some(server) = tokio::select! {
            biased;
            () = workspaces.moved(&self.client, &self.handle.server.upstream) => Some(self.handle.server.clone()),
            () = self.keep(&mut report) => None,
            next = self.successor() => next,
        } {
            self.handle.server = server;
        }
    }

    /// Follows the config until the upstream leaves it, and returns the one that takes its place.
    async fn successor(&self) -> Option<Server> {
        let mut swapped = self.core.swapped.subscribe();
        loop {
            match self.core.reauthorize(&self.incoming.caller).await {
                Ok((caller, _)) => self.grant.store(caller.grant.clone()),
                Err(_) if self.handle.server.upstream.is_personal() => return None,
                // The session may have a fresh token, and its streams are judged by that.
                Err(_) => {}
            }
            let snapshot = self.core.snapshot();
            let catalog = &snapshot.directory.catalog;
            let server = &catalog.servers[catalog.server(self.handle.upstream_name())?];
            if !server.upstream.shares_sessions(&self.handle.server.upstream) {
                return Some(server.clone());
            }
            drop(snapshot);
            swapped.changed().await.ok()?;
        }
    }

    /// Subscribes, and does so again whenever the upstream loses the subscription.
    async fn keep(&self, report: &mut Option<oneshot::Sender<Result<(), RpcError>>>) {
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        let key = if self.handle.method == Method::Subscribe { "resourceSubscriptions" } else { "taskIds" };
        // The gateway must not go on acting upstream for a credential that has expired.
        while !(self.handle.server.upstream.is_personal() && self.incoming.caller.has_expired()) {
            let (handle, incoming, since) = (self.handle.clone(), self.incoming.clone(), Instant::now());
            let requester = self.core.workspaces.requester(&self.client, handle.upstream());
            let mut notices = Generator::new(|signals| async move {
                let topic = if handle.method == Method::Subscribe { Topic::Resource } else { Topic::Task }(
                    &handle.subject,
                );
                let (principal, needs) = (incoming.principal(), handle.needs);
                let subscription =
                    Subscription { topic, principal, requester: &requester, needs, signals: &signals };
                handle.upstream().subscribe(&subscription).await
            });
            let ended = loop {
                match notices.next().await {
                    Step::Item(Signal::Notice(notice)) => {
                        let refused = notice.method() == Method::Acknowledged
                            && notice.params().get("notifications").get(key).items().next().is_none();
                        if refused {
                            break no_updates(&self.handle);
                        }
                        report.take().map(|report| report.send(Ok(())));
                        self.pass(&notice);
                    }
                    Step::Item(Signal::Questions(_)) => {}
                    Step::Done(Ok(reply)) => break reply.error().unwrap_or_else(|| no_updates(&self.handle)),
                    Step::Done(Err(error)) => {
                        break RpcError::internal(error.advice(self.handle.upstream_name()));
                    }
                }
            };
            if let Some(report) = report.take() {
                return drop(report.send(Err(ended)));
            }
            drop(notices);
            if since.elapsed() > SETUP_TIMEOUT {
                backoff.reset();
            }
            tokio::time::sleep(backoff.fail()).await;
        }
    }

    fn pass(&self, notice: &Message) {
        let params = notice.params();
        let (key, shown) = match notice.method() {
            Method::ResourceUpdated => ("uri", params.get("uri").as_str().and_then(|uri| self.show(&uri))),
            Method::TaskChanged => {
                ("taskId", params.get("taskId").is(&self.handle.subject).then(|| self.shown.clone()))
            }
            _ => return,
        };
        let Some(shown) = shown else { return };
        let message = wire::notification(notice.method().as_str(), |out| {
            out.key(key).string(&shown);
            out.copy(params, &[key, "_meta"]);
            if self.listen_id.is_some()
                || params.get("_meta").members().any(|member| !member.is(meta::SUBSCRIPTION_ID))
            {
                out.key("_meta").fields(|out| {
                    out.copy(params.get("_meta"), &[meta::SUBSCRIPTION_ID]);
                    if let Some(id) = &self.listen_id {
                        out.key(meta::SUBSCRIPTION_ID).shared(id);
                    }
                });
            }
        });
        self.inbox.push(&shown, message);
    }

    /// An updated URI as the client knows it. It may be a part of the resource, which the roles may hide.
    fn show(&self, uri: &str) -> Option<String> {
        let directory = &self.core.current().directory;
        let server = directory.catalog.server(self.handle.upstream_name())?;
        let shown = if self.shown == *self.handle.subject {
            uri.to_owned()
        } else {
            directory.catalog.uris.qualify(server, uri)
        };
        directory.may_read(&self.grant.load(), server, uri).then_some(shown)
    }
}

fn no_updates(handle: &Handle) -> RpcError {
    RpcError::new(
        code::METHOD_NOT_FOUND,
        format!("Upstream \"{}\" sends no updates about this.", handle.upstream_name()),
    )
}
