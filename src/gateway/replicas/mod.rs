//! Requests that belong to another replica.
//!
//! One that needs what lives there is handed over whole, after routing and before limits. The other replica runs
//! and records it like any request, and its messages and reply come back as they are. A message that may concern
//! any replica, such as a cancellation, is copied to all.

mod host;
mod sessions;

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

pub(super) use sessions::{is_behind, note, recall, resubscribe};

use super::dispatch::Record;
use super::exchange::Out;
use super::request::Request;
use super::route::Call;
use super::{Gateway, Incoming, Reply, listen, parking};
use crate::access::{Caller, ClientCertificate, Proof};
use crate::budget::Hold;
use crate::cluster::{Cluster, Home, Lost, NOTICE_WAIT, Replica, ReplicaId, pack};
use crate::telemetry::Outcome;
use crate::upstream::MAY_HAVE_RUN;
use crate::view::Declaration;
use crate::wire::{Method, Rope, RpcError, code};

/// A home can move while a request is on its way there.
const MAX_TRIES: usize = 5;

/// From whom a message came.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    Client,
    /// Handed over, as to its caller's home.
    ToHome,
    /// Handed over, as to the replica that holds its call.
    ToHolder,
    /// It is another replica's to answer and to record.
    Copy,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Run(Box<Circumstances>),
    /// Asks which upstream gave this caller this URI.
    Link(Arc<str>, String),
}

/// All of an [`Incoming`] but its headers, which travel as headers. The caller is identified again by those.
#[derive(Serialize, Deserialize)]
struct Circumstances {
    entrance: Entrance,
    via: Via,
    caller: Arc<str>,
    certificate: Option<Arc<ClientCertificate>>,
    address: Option<IpAddr>,
    declared: Declaration,
    /// What a declaration leaves out when it is stored: the path's group, `readonly` and `search`.
    narrowed: (Option<String>, bool, bool),
    streams: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Entrance {
    Message,
    Function,
    Listen,
    EndSession,
}

#[derive(Serialize, Deserialize)]
enum Head {
    Message,
    Reply {
        status: u16,
        outcome: Outcome,
        retry_after: Option<u64>,
    },
    /// It did not run, since this is not its caller's home.
    Misdirected,
}

/// What a client sent, ready to go to another replica.
pub(super) struct Errand<'a> {
    gateway: &'a Gateway,
    cluster: &'a Cluster,
    entrance: Entrance,
    caller: &'a Caller,
    address: Option<IpAddr>,
    declared: &'a Declaration,
    headers: &'a HeaderMap,
    streams: bool,
    message: Bytes,
    /// Counts what comes back.
    held: Option<&'a Hold>,
}

/// Whether another replica may have to run this request. Where there is none, that is all that it costs.
pub(super) fn may_move(request: &Request) -> bool {
    request.gateway.cluster.get().is_some() && request.via == Via::Client && !request.is_a2a()
}

/// The reply of the caller's home to a request about streams, subscriptions or the caller's own resources.
pub(super) async fn move_request(record: &mut Record<'_>, out: &Out) -> Option<Reply> {
    let request = record.request;
    if request.message.method() != Method::Listen {
        return hand_over(record, None, true, out).await;
    }
    let handed = request.gateway.closing.run_until_cancelled(hand_over(record, None, true, out)).await;
    handed.unwrap_or_else(|| Some(listen::ended(request)))
}

/// The reply of the replica that holds this call or its upstream's state, unless that is this one.
pub(super) async fn move_call(record: &mut Record<'_>, call: &Call, out: &Out) -> Option<Reply> {
    let request = record.request;
    // A question for a client that takes no events on this request goes on its listening stream.
    let may_need_stream =
        !request.modern && !request.streams && request.capabilities().0.members().next().is_some();
    hand_over(
        record,
        parking::holder(request, call),
        may_need_stream || call.server.upstream.keeps_state(),
        out,
    )
    .await
}

/// Whether a request needs the caller's home whatever it is routed to.
pub(super) fn needs_home(request: &Request) -> bool {
    match request.message.method() {
        Method::Listen | Method::Subscribe | Method::Unsubscribe => true,
        Method::ListResources => request.gateway.current().directory.catalog.servers.iter().any(|server| {
            server.upstream.keeps_state() && server.profile().is_some_and(|profile| profile.has("resources"))
        }),
        _ => false,
    }
}

/// Has every other replica take this message too.
pub(super) async fn copy_to_all(request: &Request) {
    if let Some(errand) = Errand::of(request) {
        errand.copy_to_all().await;
    }
}

/// The upstreams that gave the caller this URI, in calls that other replicas ran.
pub(super) async fn givers(request: &Request, uri: &str) -> Vec<Arc<str>> {
    let Some(cluster) = request.gateway.cluster.get() else { return Vec::new() };
    let (order, others) = (Order::Link(request.caller.id.clone(), uri.to_owned()), cluster.others().await);
    let answers = join_all(others.iter().map(|other| cluster.ask::<Option<Arc<str>>>(other, &order))).await;
    answers.into_iter().flatten().flatten().collect()
}

async fn hand_over(
    record: &mut Record<'_>,
    holder: Option<ReplicaId>,
    to_home: bool,
    out: &Out,
) -> Option<Reply> {
    let request = record.request;
    let errand = Errand::of(request).filter(|_| to_home || holder.is_some())?;
    // Set first, for a client that hangs up meanwhile.
    record.is_own = false;
    let outcome = errand.run(holder, to_home, out).await;
    record.is_own = !matches!(outcome, Ok(Some(_)));
    outcome.unwrap_or_else(|lost| {
        Some(match request.message.method() {
            Method::Listen if lost == Lost::Interrupted => listen::ended(request),
            Method::CallTool if !request.params().get("task").is_set() => {
                request.tool_error_as(StatusCode::BAD_GATEWAY, Outcome::Failed, &error(lost).message)
            }
            _ => Reply { outcome: Outcome::Failed, ..request.error(&error(lost)) },
        })
    })
}

pub(super) fn error(lost: Lost) -> RpcError {
    match lost {
        Lost::Interrupted => RpcError::internal(format!(
            "The replica of the gateway that ran this request was lost, and with it your sessions on the upstreams. \
             {MAY_HAVE_RUN}"
        )),
        Lost::Gone | Lost::Unreachable => RpcError::new(
            code::BUSY,
            "A replica of the gateway that may hold your sessions on the upstreams cannot be reached. \
             The request did not run. Try again shortly.",
        ),
    }
}

impl<'a> Errand<'a> {
    /// Absent where there is no other replica, or where one has sent it.
    pub fn of(request: &'a Request) -> Option<Self> {
        Some(Self {
            gateway: request.gateway,
            cluster: request.gateway.cluster.get().filter(|_| request.via == Via::Client)?,
            entrance: if request.is_function() { Entrance::Function } else { Entrance::Message },
            caller: &request.caller,
            address: request.address,
            declared: &request.declared,
            headers: request.headers.as_ref()?,
            streams: request.streams,
            message: request.message.root().bytes(),
            held: Some(&request.held),
        })
    }

    /// The same, for a request with no body.
    pub fn bare(gateway: &'a Gateway, incoming: &'a Incoming, entrance: Entrance) -> Option<Self> {
        Some(Self {
            gateway,
            cluster: gateway.cluster.get().filter(|_| incoming.via == Via::Client)?,
            entrance,
            caller: &incoming.caller,
            address: incoming.address,
            declared: &incoming.declared,
            headers: incoming.headers.as_ref()?,
            streams: incoming.streams,
            message: Bytes::new(),
            held: None,
        })
    }

    /// Has the `holder` run it if that is still there, or else the caller's home. `None` if it is to run here.
    pub async fn run(
        &self,
        holder: Option<ReplicaId>,
        to_home: bool,
        out: &Out,
    ) -> Result<Option<Reply>, Lost> {
        let outcome = self.find_and_run(holder, to_home, out).await;
        match &outcome {
            Ok(None) => {}
            Ok(Some(_)) => self.gateway.metrics.cluster.forwarded.inc(),
            Err(_) => self.gateway.metrics.cluster.forwards_failed.inc(),
        }
        outcome
    }

    pub async fn copy_to_all(&self) {
        let others = self.cluster.others().await;
        let copies = others.iter().map(|other| self.run_at(other, Via::Copy, None));
        drop(tokio::time::timeout(NOTICE_WAIT, join_all(copies)).await);
    }

    async fn find_and_run(
        &self,
        holder: Option<ReplicaId>,
        to_home: bool,
        out: &Out,
    ) -> Result<Option<Reply>, Lost> {
        if let Some(id) = holder {
            match self.cluster.others().await.iter().find(|other| other.id == id) {
                None if id == self.cluster.id => return Ok(None),
                None => {}
                Some(holder) => match Box::pin(self.run_at(holder, Via::ToHolder, Some(out))).await {
                    Err(Lost::Gone) => {}
                    outcome => return outcome,
                },
            }
        }
        if !to_home {
            return Ok(None);
        }
        for _ in 0..MAX_TRIES {
            let Home::At(home) = self.cluster.home(&self.caller.id).await? else { return Ok(None) };
            match Box::pin(self.run_at(&home, Via::ToHome, Some(out))).await {
                Ok(None) | Err(Lost::Gone | Lost::Unreachable) => self.cluster.doubt(&self.caller.id, &home),
                outcome => return outcome,
            }
        }
        Err(Lost::Unreachable)
    }

    /// `None` if it was misdirected.
    async fn run_at(&self, replica: &Replica, via: Via, out: Option<&Out>) -> Result<Option<Reply>, Lost> {
        let (caller, declared) = (self.caller, self.declared);
        let order = Order::Run(Box::new(Circumstances {
            entrance: self.entrance,
            via,
            caller: caller.id.clone(),
            certificate: if let Proof::Certificate(shown) = &caller.proof {
                Some(shown.clone())
            } else {
                None
            },
            address: self.address,
            declared: declared.clone(),
            narrowed: (declared.path_group.clone(), declared.readonly, declared.search),
            streams: self.streams,
        }));
        let mut headers = self.headers.clone();
        [CONTENT_LENGTH, HOST].into_iter().for_each(|own| drop(headers.remove(own)));
        let mut frames = self.cluster.send(replica, headers, pack(&order, rope(&self.message))).await?;
        loop {
            match frames
                .next_within(self.held.filter(|_| out.is_some()))
                .await
                .map_err(|_| Lost::Interrupted)?
            {
                (Head::Message, message) => {
                    if let Some(out) = out {
                        out.emit(
                            self.held.iter().fold(rope(&message), |message, held| held.attach_to(message)),
                        )
                        .await;
                    }
                }
                (Head::Reply { status, outcome, retry_after }, body) => {
                    let status = StatusCode::from_u16(status).map_err(|_| Lost::Interrupted)?;
                    let body = (!body.is_empty()).then(|| rope(&body));
                    return Ok(Some(Reply { body, retry_after, ..Reply::empty(status, outcome) }));
                }
                (Head::Misdirected, _) => return Ok(None),
            }
        }
    }
}

fn rope(bytes: &Bytes) -> Rope {
    let mut rope = Rope::default();
    rope.shared(bytes);
    rope
}
