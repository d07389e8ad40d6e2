//! Clients of MCP 2024-11-05 to 2025-11-25. They open a session, which holds what they can do.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;

use super::era::unknown_level;
use super::{connecting, errors, hello, methods};
use crate::gateway::bridge;
use crate::gateway::forwarding::{Destination, Forwarding, forward};
use crate::gateway::parts::Gateway;
use crate::gateway::request::{Adapter, CallError, Out, Output, Pending, Questions, Reply, Request};
use crate::gateway::resolve;
use crate::gateway::resources;
use crate::gateway::sessions::Session;
use crate::gateway::state::Handle;
use crate::gateway::subscriptions::{MAX_SUBSCRIPTIONS, Watch};
use crate::store::Fact;
use crate::telemetry::Outcome;
use crate::view::Declaration;
use crate::wire::json::Val;
use crate::wire::meta::{self, LogLevel};
use crate::wire::{Message, Method, Revision, Rope, RpcError, Vocabulary, headers};

pub struct Legacy;

pub fn run<'a>(gateway: &'static Gateway, request: &'a Arc<Request>, out: &'a Out) -> Pending<'a> {
    match &request.session {
        _ if !request.method.exists_in(false) => methods::fail(methods::not_found(request)),
        Some(session) if gateway.sessions.is_behind(session) => Box::pin(async move {
            match gateway.sessions.catch_up(session, request).await {
                Ok(()) => dispatch(gateway, request, out).await,
                Err(ended) => Ok(Output::Encoded(Reply::not_admitted(request.id().raw(), &ended))),
            }
        }),
        _ => dispatch(gateway, request, out),
    }
}

fn dispatch<'a>(gateway: &'static Gateway, request: &'a Arc<Request>, out: &'a Out) -> Pending<'a> {
    match (request.method, &request.session) {
        (Method::Initialize, _) => Box::pin(initialize(gateway, request)),
        (Method::Ping, _) => Box::pin(async { Ok(Output::own([])) }),
        (Method::SetLevel, Some(session)) => Box::pin(set_level(gateway, request, session)),
        (Method::Subscribe | Method::Unsubscribe, Some(session)) => {
            Box::pin(subscribe(gateway, request, session, out))
        }
        _ => methods::run(gateway, request, out),
    }
}

impl Adapter for Legacy {
    fn api(&self) -> &'static str {
        "mcp"
    }

    fn encode(&self, request: &Request, mut output: Output) -> Reply {
        let (id, vocabulary) = (request.id().raw(), vocabulary(request));
        if !vocabulary.has_links() {
            bridge::fit_output(request, vocabulary, &mut output);
        }
        match output {
            Output::Upstream(target, reply) => {
                Reply::result(id, |out| bridge::write_result(out, request, &target, &reply, true))
            }
            Output::Own(members, _) | Output::InputRequired(members) => Reply::result(id, |out| {
                out.members(&members);
                Outcome::Ok
            }),
            Output::Encoded(reply) => reply,
        }
    }

    fn encode_error(&self, request: &Request, error: CallError) -> Reply {
        connecting::announce_completion(request, &error);
        errors::encode(request, error, |_| StatusCode::OK)
    }

    fn encode_notice(&self, request: &Request, handle: &Handle, notice: &Message) -> Option<Rope> {
        bridge::encode_notice(request, handle, notice)
    }

    fn protocol_version(&self, request: &Request) -> Option<&'static str> {
        agreed_revision(request).map(Revision::as_str)
    }

    fn questions(&self) -> Questions {
        Questions::AsRequests
    }

    fn capabilities<'a>(&self, request: &'a Request) -> Val<'a> {
        request.session.as_ref().map_or_else(Val::missing, |session| session.capabilities.root())
    }

    fn log_level(&self, request: &Request) -> Option<LogLevel> {
        request.session.as_ref()?.log_level()
    }

    fn may_show_pages(&self) -> bool {
        true
    }

    /// Older clients refuse a result with a kind of block that they do not know.
    fn takes_links(&self, request: &Request) -> bool {
        vocabulary(request).has_links()
    }

    fn for_replica(&self, request: &Request) -> Option<(&'static str, Bytes)> {
        methods::for_replica(request)
    }
}

/// Only a session with an id remembers it.
fn agreed_revision(request: &Request) -> Option<Revision> {
    Revision::parse(request.session.as_ref()?.protocol_version.as_bytes())
}

/// A client with no session can name its revision only in a header.
#[inline]
fn vocabulary(request: &Request) -> Vocabulary {
    match request.session.as_ref().filter(|session| session.id.is_some()) {
        Some(session) => session.vocabulary,
        None => {
            let named = request.headers.as_ref().and_then(|given| given.get(&headers::VERSION));
            named.map_or(Vocabulary::FULL, |named| Vocabulary::of(named.as_bytes()))
        }
    }
}

async fn initialize(gateway: &Gateway, request: &Arc<Request>) -> Result<Output, CallError> {
    let scope = resolve::scope(request).await?;
    let asked = Revision::parse(request.text("protocolVersion")?.as_bytes());
    let revision = asked.filter(|revision| !revision.is_modern()).unwrap_or(Revision::LAST_LEGACY);
    // Only what came in `_meta`: the URL and headers come again with each request.
    let declared = Declaration::from_meta(request.meta())?;
    let token = gateway.sessions.open(request, revision.as_str(), request.params(), declared)?;
    let reply = Reply::result(request.id().raw(), |result| {
        result.key("protocolVersion").string(revision.as_str());
        result.key("serverInfo").raw(meta::IMPLEMENTATION);
        hello::describe(result, request, &scope, revision);
        Outcome::Ok
    });
    Ok(Output::Encoded(Reply { session: Some(token.into()), ..reply }))
}

async fn set_level(
    gateway: &Gateway,
    request: &Arc<Request>,
    session: &Session,
) -> Result<Output, CallError> {
    let scope = resolve::scope(request).await?;
    let level = LogLevel::read(request.params().get("level")).ok_or_else(unknown_level)?;
    session.set_log_level(level);
    // Upstream sessions that open later learn the level with their first call.
    let upstreams = scope.directory().catalog.servers.iter().map(|server| &server.upstream);
    for open in upstreams
        .filter_map(|upstream| upstream.open_session(&request.caller.id, &request.requester(upstream)))
    {
        tokio::spawn(async move { open.want_logs(level).await });
    }
    drop(scope);
    let noting = gateway.sessions.note(session, request.via, Fact::LogLevel(level.as_str()));
    tokio::join!(noting, Forwarding::copy(Forwarding::of(request)));
    Ok(Output::own([]))
}

/// Starts or ends a subscription. Those live at the caller's home, with its listening stream.
async fn subscribe(
    gateway: &Gateway,
    request: &Arc<Request>,
    session: &Session,
    out: &Out,
) -> Result<Output, CallError> {
    resolve::await_ready(request).await?;
    if let Some(reply) = forward(request, Destination::HOME, out).await? {
        return Ok(Output::Encoded(reply));
    }
    let (scope, links) = (resolve::scope(request).await?, &gateway.calls.links);
    let uri = request.text("uri")?;
    if request.method == Method::Unsubscribe {
        session.state.lock().subscriptions.remove(&*uri);
        gateway.sessions.note(session, request.via, Fact::Unsubscribed(&uri)).await;
        return Ok(Output::own([]));
    }
    if session.state.lock().subscriptions.len() >= MAX_SUBSCRIPTIONS {
        let why = format!("A session may have {MAX_SUBSCRIPTIONS} subscriptions. End one first.");
        return Err(RpcError::invalid_params(why).into());
    }
    resources::locate(links, request, &scope, &uri).await?;
    let watch =
        Watch::new(request, links.handle(request, &scope, Method::Subscribe, &uri)?, &uri, &session.inbox)?;
    drop(scope);
    let running = watch.start(&gateway.watches).await?;
    // An earlier one may have ended with the credential that made it.
    session.state.lock().subscriptions.insert(uri.to_string(), running);
    gateway.sessions.note(session, request.via, Fact::Subscribed(&uri)).await;
    Ok(Output::own([]))
}
