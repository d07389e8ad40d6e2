//! Who sent a message, and the record of one that is refused before it becomes a request.

use std::borrow::Cow;
use std::net::IpAddr;

use http::HeaderMap;

use super::ending::safe_name;
use crate::gateway::incoming::Incoming;
use crate::gateway::request::{Reply, Request};
use crate::gateway::sessions::client_label;
use crate::gateway::state::Core;
use crate::telemetry::TraceId;
use crate::telemetry::audit::{Actor, Ended};
use crate::wire::json::Val;
use crate::wire::{Method, meta};

/// What is known of a message before it becomes a request.
pub struct Sender<'a> {
    pub actor: Actor<'a>,
    pub headers: Option<&'a HeaderMap>,
    pub meta: Val<'a>,
    pub method: Method,
    /// The tool or agent that its URL names.
    pub name: Option<&'a str>,
}

impl<'a> Sender<'a> {
    pub fn new(caller: &'a str, address: Option<IpAddr>, headers: Option<&'a HeaderMap>) -> Self {
        let actor = Actor { caller: Some(caller), ..Actor::default() }.at(address, headers);
        Self { actor, headers, meta: Val::missing(), method: Method::Other, name: None }
    }

    pub fn of(incoming: &'a Incoming) -> Self {
        let (actor, headers) = (incoming_actor(incoming), incoming.headers.as_ref());
        Self { actor, headers, meta: Val::missing(), method: Method::Other, name: None }
    }

    pub fn calling(self, name: &'a str) -> Self {
        Self { method: Method::CallTool, name: Some(name), ..self }
    }

    /// Records the refusal, and gives it back with its trace id.
    pub fn refuse(self, core: &Core, mut reply: Reply) -> Reply {
        let trace = TraceId::of(self.meta, self.headers);
        if let Some(audit) = &core.audit {
            let client = client_label(self.meta.get(meta::CLIENT_INFO)).map(Cow::Owned).or(self.actor.client);
            let actor = Actor { client, ..self.actor };
            let line = Ended::refusal(trace, actor, self.method.as_str(), self.name.map(safe_name));
            audit.record(&Ended { outcome: reply.outcome, reason: reply.reason.as_deref(), ..line });
        }
        core.metrics.count_request(self.method, reply.outcome);
        reply.show_trace(trace);
        reply
    }
}

pub(super) fn actor(request: &Request) -> Actor<'_> {
    let (actor, session) = (incoming_actor(request), request.session.as_ref());
    let named = client_label(request.meta().get(meta::CLIENT_INFO)).map(Cow::Owned);
    let named = named.or_else(|| session?.client.as_deref().map(Cow::Borrowed));
    Actor { client: named.or(actor.client), ..actor }
}

fn incoming_actor(incoming: &Incoming) -> Actor<'_> {
    incoming.caller.actor().at(incoming.address, incoming.headers.as_ref())
}
