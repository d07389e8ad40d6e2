//! Sends a client's request to the replica that must run it, and passes on what comes back.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, StatusCode};

use super::envelope::{Envelope, Head, Order};
use crate::access::Proof;
use crate::budget::Hold;
use crate::cluster::{Cluster, Home, Lost, NOTICE_WAIT, Replica, ReplicaId, pack};
use crate::gateway::incoming::{Incoming, Via};
use crate::gateway::request::{CallError, ErrorKind, Out, Reply, Request, Side};
use crate::gateway::state::Core;
use crate::upstream::MAY_HAVE_RUN;
use crate::wire::{Rope, RpcError, code};

/// A home can move while a request is on its way there.
const MAX_TRIES: usize = 5;

/// What a client sent, ready to go to another replica.
pub struct Forwarding<'a> {
    core: &'a Core,
    cluster: &'a Cluster,
    entry: &'static str,
    incoming: &'a Incoming,
    headers: &'a HeaderMap,
    message: Bytes,
    /// Counts what comes back.
    held: Option<&'a Hold>,
}

/// Where a request must run.
#[derive(Clone, Copy)]
pub struct Destination {
    /// The replica that holds the call which it continues. That one comes first, if it is still running.
    pub holder: Option<ReplicaId>,
    pub needs_home: bool,
}

impl Destination {
    pub const HOME: Self = Self { holder: None, needs_home: true };
}

/// The reply of the replica that must run this request, unless that is this one.
pub async fn forward(request: &Request, to: Destination, out: &Out) -> Result<Option<Reply>, CallError> {
    let forwarding = (to.needs_home || to.holder.is_some()).then(|| Forwarding::of(request)).flatten();
    let Some(forwarding) = forwarding else { return Ok(None) };
    // Set first, for a client that hangs up meanwhile.
    request.notes.lock().is_forwarded = true;
    let outcome = forwarding.run(to, out).await;
    request.notes.lock().is_forwarded = matches!(outcome, Ok(Some(_)));
    outcome.map_err(|lost| {
        CallError::new(ErrorKind::Failed, error(lost)).caused_by(Side::Replica, lost == Lost::Interrupted)
    })
}

/// The upstreams that gave the caller this URI, in calls that other replicas ran.
pub async fn ask_all_for_link(request: &Request, uri: &str) -> Vec<Arc<str>> {
    let Some(cluster) = request.core.cluster.get() else { return Vec::new() };
    let (order, others) = (Order::Link(request.caller.id.clone(), uri.to_owned()), cluster.others().await);
    let answers = join_all(others.iter().map(|other| cluster.ask::<Option<Arc<str>>>(other, &order))).await;
    answers.into_iter().flatten().flatten().collect()
}

pub fn error(lost: Lost) -> RpcError {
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

impl<'a> Forwarding<'a> {
    /// For a request with no body. Absent where there is no other replica, or where one has sent the request.
    pub fn new(core: &'a Core, incoming: &'a Incoming, entry: &'static str) -> Option<Self> {
        let cluster = core.cluster.get().filter(|_| incoming.via == Via::Client)?;
        Some(Self {
            core,
            cluster,
            entry,
            incoming,
            headers: incoming.headers.as_ref()?,
            message: Bytes::new(),
            held: None,
        })
    }

    pub fn of(request: &'a Request) -> Option<Self> {
        let forwarding = Self::new(request.core, request, "")?;
        let (entry, message) = request.adapter.for_replica(request)?;
        Some(Self { entry, message, held: Some(&request.held), ..forwarding })
    }

    /// `None` if the request is to run here.
    pub async fn run(&self, to: Destination, out: &Out) -> Result<Option<Reply>, Lost> {
        let outcome = self.find_and_run(to, out).await;
        match &outcome {
            Ok(None) => {}
            Ok(Some(_)) => self.core.metrics.cluster.forwarded.inc(),
            Err(_) => self.core.metrics.cluster.forwards_failed.inc(),
        }
        outcome
    }

    /// Has every other replica take the message too, if there is one to send.
    pub async fn copy(message: Option<Self>) {
        let Some(message) = message else { return };
        let others = message.cluster.others().await;
        let copies = others.iter().map(|other| message.run_at(other, Via::Copy, None));
        drop(tokio::time::timeout(NOTICE_WAIT, join_all(copies)).await);
    }

    async fn find_and_run(&self, to: Destination, out: &Out) -> Result<Option<Reply>, Lost> {
        if let Some(id) = to.holder {
            match self.cluster.others().await.iter().find(|other| other.id == id) {
                None if id == self.cluster.id => return Ok(None),
                None => {}
                Some(holder) => match Box::pin(self.run_at(holder, Via::ToHolder, Some(out))).await {
                    Err(Lost::Gone) => {}
                    outcome => return outcome,
                },
            }
        }
        if !to.needs_home {
            return Ok(None);
        }
        for _ in 0..MAX_TRIES {
            let Home::At(home) = self.cluster.home(&self.incoming.caller.id).await? else { return Ok(None) };
            match Box::pin(self.run_at(&home, Via::ToHome, Some(out))).await {
                Ok(None) | Err(Lost::Gone | Lost::Unreachable) => {
                    self.cluster.forget_home(&self.incoming.caller.id, &home)
                }
                outcome => return outcome,
            }
        }
        Err(Lost::Unreachable)
    }

    /// `None` if it was misdirected.
    async fn run_at(&self, replica: &Replica, via: Via, out: Option<&Out>) -> Result<Option<Reply>, Lost> {
        let (caller, declared) = (&self.incoming.caller, &self.incoming.declared);
        let order = Order::Run(Box::new(Envelope {
            entry: self.entry.to_owned(),
            via,
            caller: caller.id.clone(),
            certificate: if let Proof::Certificate(shown) = &caller.proof {
                Some(shown.clone())
            } else {
                None
            },
            address: self.incoming.address,
            declared: declared.clone(),
            narrowed: (declared.path_group.clone(), declared.readonly, declared.search),
            streams: self.incoming.streams,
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
