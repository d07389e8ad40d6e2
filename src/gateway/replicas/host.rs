//! Runs what other replicas hand over.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::{Circumstances, Entrance, Head, Order, Via};
use crate::cluster::{Cluster, Frames, Home, pack};
use crate::gateway::audit::Sender;
use crate::gateway::exchange::Out;
use crate::gateway::{Answer, Gateway, Incoming, Reply};
use crate::generator::{Generator, Step};
use crate::threads::Workers;
use crate::wire::json::Json;
use crate::wire::{Method, Rope, RpcError, code};

impl Gateway {
    /// Makes this gateway one of the replicas of `[cluster]`, if that is set.
    pub async fn join_cluster(&'static self, workers: Workers) -> Result<(), String> {
        let policy = self.current().policy.clone();
        let Some((settings, redis)) = policy.config.cluster.as_ref().zip(self.redis.clone()) else {
            return Ok(());
        };
        let moved = |caller: &Arc<str>| {
            self.every_upstream().iter().for_each(|upstream| upstream.end_sessions_of(caller));
        };
        let cluster = Cluster::new(redis, self.sealer.clone(), workers, Box::new(moved))?;
        let (cluster, gateway) = (self.cluster.get_or_init(|| cluster), self);
        let handler = move |headers, frames| Generator::new(|out| obey(gateway, headers, frames, out));
        cluster.join(settings, Arc::new(handler)).await
    }
}

/// Returns the last frame, which is empty if the order could not be read.
async fn obey(gateway: &'static Gateway, headers: HeaderMap, mut frames: Frames, out: Out) -> Rope {
    let (circumstances, message) = match frames.next().await {
        Ok((Order::Run(circumstances), message)) => (circumstances, message),
        Ok((Order::Link(caller, uri), _)) => {
            return pack(&gateway.links.giver(&caller, &uri), Rope::default());
        }
        Err(_) => return Rope::default(),
    };
    if let Some(cluster) = gateway.cluster.get().filter(|_| circumstances.via == Via::ToHome) {
        let is_home =
            !cluster.is_leaving() && matches!(cluster.home(&circumstances.caller).await, Ok(Home::Here));
        if !is_home {
            return pack(&Head::Misdirected, Rope::default());
        }
    }
    let sender = Sender::handed_over(&circumstances.caller, circumstances.address, &headers);
    let sender = (circumstances.via != Via::Copy).then_some(sender);
    let mut held = None;
    let room = gateway.buffer(&circumstances.caller, &mut held, message.len(), message.len());
    let answer = async {
        room?;
        start(gateway, *circumstances, headers, message.clone()).await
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
            gateway.record_refusal_of(sender, Method::Other, reply)
        }
    };
    let head =
        Head::Reply { status: reply.status.as_u16(), outcome: reply.outcome, retry_after: reply.retry_after };
    pack(&head, reply.body.unwrap_or_default())
}

async fn start(
    gateway: &'static Gateway,
    given: Circumstances,
    headers: HeaderMap,
    message: Bytes,
) -> Result<Answer, RpcError> {
    let policy = gateway.current().policy.clone();
    let caller = match policy.identities.identify(&headers, given.certificate.as_ref()) {
        Some(judged) => judged,
        None => Box::pin(policy.identities.verify(&headers)).await,
    };
    let caller = caller.ok().filter(|caller| caller.id == given.caller).ok_or_else(|| {
        let why = "The replicas of the gateway disagree about your credential, as they may during a change of config. \
                   The request did not run. Try again shortly.";
        RpcError::new(code::BUSY, why)
    })?;
    let mut declared = given.declared;
    (declared.path_group, declared.readonly, declared.search) = given.narrowed;
    let Circumstances { via, address, streams, .. } = given;
    let incoming =
        Incoming { caller, address, declared, headers: Some(headers), session: None, streams, via };
    Ok(match given.entrance {
        Entrance::Message => gateway.handle(incoming, message).await,
        Entrance::Listen => gateway.listen(incoming),
        Entrance::EndSession => gateway.end_session(incoming),
        Entrance::Function => {
            let call = Json::parse(message)?;
            let params = call.root().get("params");
            let name = params.get("name").as_str().unwrap_or_default();
            gateway.handle_function(incoming, &name, params.get("arguments").bytes())
        }
    })
}
