//! A client's subscription to one resource or task. It is renewed whenever the upstream loses it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::inbox::Inbox;
use super::request::{Request, Scope};
use super::route::Call;
use super::workspaces::ClientId;
use super::{Reply, replicas, resources, tasks};
use crate::access::Grant;
use crate::catalog::Server;
use crate::generator::{Generator, Step};
use crate::store::Fact;
use crate::upstream::{Backoff, Profile, Signal, Subscription, Topic};
use crate::wire::{self, Message, Method, RpcError, code, meta};

pub(super) const MAX_SUBSCRIPTIONS: usize = 1000;
/// Each may hold a connection to an upstream.
const MAX_OF_ONE_CALLER: usize = 5000;
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Counts each caller's subscriptions, by the copies that they hold.
#[derive(Default)]
pub(super) struct Watches(dashmap::DashMap<Arc<str>, Arc<()>>);

impl Watches {
    pub fn sweep(&self) {
        self.0.retain(|_, place| Arc::strong_count(place) > 1);
    }
}

pub(super) struct Watch {
    /// Holds no peer, which may itself hold the watch.
    request: Arc<Request>,
    client: ClientId,
    /// The caller's, as of the latest config.
    grant: ArcSwap<Grant>,
    call: Call,
    /// The URI or task id, as the client knows it.
    shown: String,
    inbox: Arc<Inbox>,
}

pub(super) async fn subscribe(request: &Arc<Request>, scope: Scope) -> Result<Reply, RpcError> {
    let (uri, Some(peer)) = (request.text("uri")?, &request.peer) else { return Ok(request.result(|_| {})) };
    if peer.state.lock().subscriptions.len() >= MAX_SUBSCRIPTIONS {
        return Err(RpcError::invalid_params(format!(
            "A session may have {MAX_SUBSCRIPTIONS} subscriptions. End one first."
        )));
    }
    resources::locate(request, &scope, &uri).await?;
    let watch = Watch::resource(request, &scope, &uri, &peer.inbox)?;
    drop(scope);
    let running = watch.start().await?;
    peer.state.lock().subscriptions.entry(uri.to_string()).or_insert(running);
    replicas::note(request.gateway, peer, request.via, Fact::Subscribed(&uri)).await;
    Ok(request.result(|_| {}))
}

pub(super) async fn unsubscribe(request: &Request) -> Result<Reply, RpcError> {
    let uri = request.text("uri")?;
    if let Some(peer) = &request.peer {
        peer.state.lock().subscriptions.remove(&*uri);
        replicas::note(request.gateway, peer, request.via, Fact::Unsubscribed(&uri)).await;
    }
    Ok(request.result(|_| {}))
}

impl Watch {
    pub fn resource(
        request: &Request,
        scope: &Scope,
        uri: &str,
        inbox: &Arc<Inbox>,
    ) -> Result<Self, RpcError> {
        let (server, own) = resources::owner(request, scope, uri)?;
        let call = Call::new(scope, server, Method::Subscribe, own.into());
        if !call.server.profile().is_some_and(Profile::has_subscriptions) {
            return Err(no_updates(&call));
        }
        Ok(Self::new(request, call, uri, inbox))
    }

    pub fn task(request: &Request, scope: &Scope, id: &str, inbox: &Arc<Inbox>) -> Result<Self, RpcError> {
        let call = tasks::find(request, scope, Method::GetTask, id)?;
        if call.server.is_modern() { Ok(Self::new(request, call, id, inbox)) } else { Err(no_updates(&call)) }
    }

    /// Returns once the upstream has accepted. Dropping the handle ends the subscription.
    pub async fn start(self) -> Result<AbortOnDropHandle<()>, RpcError> {
        let silent = no_updates(&self.call);
        let place = self.request.gateway.watches.0.entry(self.request.caller.id.clone()).or_default().clone();
        if Arc::strong_count(&place) > MAX_OF_ONE_CALLER + 1 {
            return Err(RpcError::invalid_params(format!(
                "A caller may have {MAX_OF_ONE_CALLER} subscriptions. End one first."
            )));
        }
        let (report, outcome) = oneshot::channel();
        let running = AbortOnDropHandle::new(tokio::spawn(self.run(report, place)));
        timeout(SETUP_TIMEOUT, outcome).await.ok().and_then(Result::ok).unwrap_or(Err(silent))?;
        Ok(running)
    }

    fn new(request: &Request, call: Call, shown: &str, inbox: &Arc<Inbox>) -> Self {
        let headers = request.headers.as_ref().filter(|_| call.server.upstream.is_personal()).cloned();
        Self {
            request: Arc::new(Request { headers, ..request.detached() }),
            client: request.client_id(),
            grant: ArcSwap::new(request.caller.grant.clone()),
            call,
            shown: shown.to_owned(),
            inbox: inbox.clone(),
        }
    }

    async fn run(mut self, report: oneshot::Sender<Result<(), RpcError>>, _place: Arc<()>) {
        let mut report = Some(report);
        let workspaces = &self.request.gateway.workspaces;
        while let Some(server) = tokio::select! {
            biased;
            () = workspaces.moved(&self.client, &self.call.server.upstream) => Some(self.call.server.clone()),
            () = self.keep(&mut report) => None,
            next = self.successor() => next,
        } {
            self.call.server = server;
        }
    }

    /// Follows the config until the upstream leaves it, and returns the one that takes its place.
    async fn successor(&self) -> Option<Server> {
        let gateway = self.request.gateway;
        let mut swapped = gateway.swapped.subscribe();
        loop {
            let snapshot = gateway.snapshot();
            match snapshot.policy.identities.renew(&self.request.caller).await {
                Ok(caller) => self.grant.store(caller.grant.clone()),
                Err(_) if self.call.server.upstream.is_personal() => return None,
                // The session may have a fresh token, and its streams are judged by that.
                Err(_) => {}
            }
            let catalog = &snapshot.directory.catalog;
            let server = &catalog.servers[catalog.server(self.call.upstream_name())?];
            if !server.upstream.shares_sessions(&self.call.server.upstream) {
                return Some(server.clone());
            }
            drop(snapshot);
            swapped.changed().await.ok()?;
        }
    }

    /// Subscribes, and does so again whenever the upstream loses the subscription.
    async fn keep(&self, report: &mut Option<oneshot::Sender<Result<(), RpcError>>>) {
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        let key = if self.call.method == Method::Subscribe { "resourceSubscriptions" } else { "taskIds" };
        // The gateway must not go on acting upstream for a credential that has expired.
        while !(self.call.server.upstream.is_personal() && self.request.caller.has_expired()) {
            let (call, request, client, since) =
                (self.call.clone(), self.request.clone(), self.client.clone(), Instant::now());
            let mut notices = Generator::new(|signals| async move {
                let upstream = &call.server.upstream;
                let topic = match call.method {
                    Method::Subscribe => Topic::Resource(&call.subject),
                    _ => Topic::Task(&call.subject),
                };
                let requester = &request.gateway.workspaces.requester(&client, upstream);
                let (principal, needs) = (request.principal(), call.needs);
                upstream
                    .subscribe(&Subscription { topic, principal, requester, needs, signals: &signals })
                    .await
            });
            let ended = loop {
                match notices.next().await {
                    Step::Item(Signal::Notice(notice)) => {
                        let refused = notice.method() == Method::Acknowledged
                            && notice.params().get("notifications").get(key).items().next().is_none();
                        if refused {
                            break no_updates(&self.call);
                        }
                        report.take().map(|report| report.send(Ok(())));
                        self.pass(&notice);
                    }
                    Step::Item(Signal::Questions(_)) => {}
                    Step::Done(Ok(reply)) => break reply.error().unwrap_or_else(|| no_updates(&self.call)),
                    Step::Done(Err(error)) => {
                        break RpcError::internal(error.advice(self.call.upstream_name()));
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
        let (request, params) = (&self.request, notice.params());
        let (key, shown) = match notice.method() {
            Method::ResourceUpdated => ("uri", params.get("uri").as_str().and_then(|uri| self.show(&uri))),
            Method::TaskChanged => {
                ("taskId", params.get("taskId").is(&self.call.subject).then(|| self.shown.clone()))
            }
            _ => return,
        };
        let Some(shown) = shown else { return };
        let message = wire::notification(notice.method().as_str(), |out| {
            out.key(key).string(&shown);
            out.copy(params, &[key, "_meta"]);
            if request.modern || params.get("_meta").members().any(|member| !member.is(meta::SUBSCRIPTION_ID))
            {
                out.key("_meta").fields(|out| {
                    out.copy(params.get("_meta"), &[meta::SUBSCRIPTION_ID]);
                    if request.modern {
                        out.key(meta::SUBSCRIPTION_ID).value(request.message.id());
                    }
                });
            }
        });
        self.inbox.push(&shown, message);
    }

    /// An updated URI as the client knows it. It may be a part of the resource, which the roles may hide.
    fn show(&self, uri: &str) -> Option<String> {
        let directory = &self.request.gateway.current().directory;
        let server = directory.catalog.server(self.call.upstream_name())?;
        let shown = if self.shown == *self.call.subject {
            uri.to_owned()
        } else {
            directory.catalog.uris.qualify(server, uri)
        };
        directory.may_read(&self.grant.load(), server, uri).then_some(shown)
    }
}

fn no_updates(call: &Call) -> RpcError {
    RpcError::new(
        code::METHOD_NOT_FOUND,
        format!("Upstream \"{}\" sends no updates about this.", call.upstream_name()),
    )
}
