//! Runs what other replicas forward.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};

use super::envelope::{Envelope, Head, Order};
use crate::cluster::{Frames, Home, pack};
use crate::gateway::answer::Answer;
use crate::gateway::incoming::{Incoming, Via};
use crate::gateway::record::Sender;
use crate::gateway::request::{Out, Reply};
use crate::gateway::state::Core;
use crate::generator::Step;
use crate::wire::json::Json;
use crate::wire::{Rope, RpcError, code};

/// The gateway, as other replicas use it.
pub trait Receiver: Sync {
    /// Takes a client's message at the entry point that the other replica took it at.
    fn enter(
        &'static self,
        entry: String,
        incoming: Incoming,
        message: Bytes,
    ) -> BoxFuture<'static, Result<Answer, RpcError>>;

    /// The upstream that gave this caller this URI, in a call that ran here.
    fn origin_of(&self, caller: &Arc<str>, uri: &str) -> Option<Arc<str>>;
}

/// Returns the last frame, which is empty if the order could not be read.
pub async fn serve(
    core: &'static Core,
    receiver: &'static impl Receiver,
    headers: HeaderMap,
    mut frames: Frames,
    out: Out,
) -> Rope {
    let (envelope, message) = match frames.next().await {
        Ok((Order::Run(envelope), message)) => (envelope, message),
        Ok((Order::Link(caller, uri), _)) => {
            return pack(&receiver.origin_of(&caller, &uri), Rope::default());
        }
        Err(_) => return Rope::default(),
    };
    if let Some(cluster) = core.cluster.get().filter(|_| envelope.via == Via::ToHome) {
        let is_home = !cluster.is_leaving() && matches!(cluster.home(&envelope.caller).await, Ok(Home::Here));
        if !is_home {
            return pack(&Head::Misdirected, Rope::default());
        }
    }
    let mut held = None;
    let room = core.buffer(&envelope.caller, &mut held, message.len(), message.len());
    let answer = async {
        room?;
        let incoming = identify(core, &envelope, &headers).await?;
        receiver.enter(envelope.entry.clone(), incoming, message.clone()).await
    };
    let reply = match answer.await {
        Ok(answer) => {
            let mut steps = answer.detach();
            loop {
                match steps.next().await {
                    Some(Step::Item(message)) => out.emit(pack(&Head::Message, message)).await,
                    Some(Step::Done(reply)) => break reply,
                    None => return Rope::default(),
                }
            }
        }
        Err(error) => {
            let message = Json::parse(message).unwrap_or_default();
            let reply = Reply::error(StatusCode::SERVICE_UNAVAILABLE, message.root().get("id").raw(), &error);
            match envelope.via {
                Via::Copy => reply,
                _ => Sender::new(&envelope.caller, envelope.address, Some(&headers)).refuse(core, reply),
            }
        }
    };
    let head =
        Head::Reply { status: reply.status.as_u16(), outcome: reply.outcome, retry_after: reply.retry_after };
    pack(&head, reply.body.unwrap_or_default())
}

async fn identify(core: &Core, given: &Envelope, headers: &HeaderMap) -> Result<Incoming, RpcError> {
    let policy = core.current().policy.clone();
    let caller = match policy.identities.identify(headers, given.certificate.as_ref()) {
        Some(judged) => judged,
        None => Box::pin(policy.identities.verify(headers)).await,
    };
    let caller = caller.ok().filter(|caller| caller.id == given.caller).ok_or_else(|| {
        let why = "The replicas of the gateway disagree about your credential, as they may during a change of config. \
                   The request did not run. Try again shortly.";
        RpcError::new(code::BUSY, why)
    })?;
    let mut declared = given.declared.clone();
    (declared.path_group, declared.readonly, declared.search) = given.narrowed.clone();
    let Envelope { via, address, streams, .. } = *given;
    Ok(Incoming {
        caller,
        address,
        declared,
        headers: Some(headers.clone()),
        session_token: None,
        streams,
        via,
    })
}
