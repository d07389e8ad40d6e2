//! What spans say of requests, by OpenTelemetry's conventions for MCP. Arguments, results and messages stay out.

use std::time::Instant;

use crate::gateway::audit::safe_name;
use crate::gateway::dispatch::Record;
use crate::gateway::job::Work;
use crate::gateway::request::Road;
use crate::telemetry::{Outcome, Span, TraceParent, Tracer};
use crate::upstream::{Attempt, ErrorKind};
use crate::view::built_in::BuiltIn;
use crate::wire::json::Val;
use crate::wire::{Message, Method, Revision};

/// Records a client's request that has ended.
pub(super) fn served(tracer: &Tracer, record: &Record<'_>) {
    let (request, method) = (record.request, record.request.message.method());
    let (place, params) = (request.trace(), request.params());
    let mut span = Span::server(place.own, place.parent, record.started);
    if let Some(of_transport) = TraceParent::of(Val::missing(), request.headers.as_ref())
        && Some(of_transport) != place.parent
    {
        span.link(of_transport);
    }

    let asked = params.get(method.subject_key().unwrap_or("uri")).as_str();
    let is_built_in = method == Method::CallTool && asked.as_deref().and_then(BuiltIn::named).is_some();
    let is_known = record.tool.is_some() || record.upstream.is_some() || is_built_in;
    let subject = record.tool.as_ref().map(|tool| tool.name()).or(asked.as_deref());
    describe(&mut span, method, subject, is_known);
    describe_transport(&mut span, request.headers.is_some());
    span.optional("client.address", request.address.map(|address| address.to_string()));
    span.optional("toolcrib.upstream", record.upstream.as_deref());
    span.text("toolcrib.caller", &*request.caller.id);
    span.text("toolcrib.outcome", record.outcome.as_str());
    let api = match request.road {
        Road::Mcp => "mcp",
        Road::Function => "function",
        Road::A2a(_) => "a2a",
    };
    span.text("toolcrib.api", api);

    let is_mcp = matches!(request.road, Road::Mcp);
    if !request.is_function() {
        describe_id(&mut span, request.message.id());
    }
    if is_mcp {
        // Only a session remembers which legacy revision was agreed.
        let session = request.peer.as_ref().and_then(|peer| peer.id.zip(Some(peer.revision)));
        let revision = request.modern.then_some(Revision::MODERN).or(session.map(|(_, revision)| revision));
        span.optional("mcp.protocol.version", revision.map(Revision::as_str));
        // Not the token, with which a session can be used.
        span.optional("mcp.session.id", session.map(|(id, _)| format!("{id:032x}")));
    }
    match (record.outcome, record.code) {
        (Outcome::Ok | Outcome::InputRequired | Outcome::Cancelled, _) => {}
        (outcome, _) if !is_mcp => span.fail(outcome.as_str()),
        (_, Some(code)) => span.fail_with_code(code.into()),
        (_, None) => span.fail("tool_error"),
    }
    tracer.record(span);
}

/// A request to an upstream. It is recorded when dropped, so a cancelled one is too.
pub(super) struct Sent<'a> {
    pub tracer: &'a Tracer,
    pub work: &'a Work,
    pub attempt: Attempt<'a>,
    pub own: TraceParent,
    pub started: Instant,
    pub outcome: Option<Result<Message, ErrorKind>>,
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        let mut span = Span::client(self.own, self.work.request.trace().own, self.started);
        let upstream = &self.work.call.server.upstream;
        let method = self.attempt.method;
        let subject = (method == self.work.call.method).then_some(&*self.work.call.subject);
        describe(&mut span, method, subject, true);
        describe_transport(&mut span, !upstream.is_child());
        span.text("toolcrib.upstream", &**upstream.name());
        if let Some(url) = self.attempt.url {
            span.optional("server.address", url.host_str().map(|host| host.trim_matches(['[', ']'])));
            url.port_or_known_default().inspect(|&port| span.number("server.port", port.into()));
        }
        if let Some(version) = self.attempt.mcp_version {
            span.text("mcp.protocol.version", version);
            self.outcome.iter().flatten().for_each(|reply| describe_id(&mut span, reply.id()));
        }
        match &self.outcome {
            Some(Ok(reply)) => match reply.error() {
                Some(error) => span.fail_with_code(error.code),
                None if reply.result().get("isError").is_true() => span.fail("tool_error"),
                None => {}
            },
            Some(Err(ErrorKind::Status(status))) => span.fail(status.as_str()),
            Some(Err(ErrorKind::Unavailable | ErrorKind::Tripped(_) | ErrorKind::Denied)) => {
                span.fail("unavailable")
            }
            Some(Err(ErrorKind::SessionLost)) => span.fail("session_lost"),
            Some(Err(ErrorKind::Interrupted)) => span.fail("interrupted"),
            Some(Err(ErrorKind::TimedOut)) => span.fail("timeout"),
            Some(Err(ErrorKind::Invalid)) => span.fail("invalid_reply"),
            Some(Err(ErrorKind::NoRoom)) => span.fail("no_room"),
            Some(Err(ErrorKind::TooLarge)) => span.fail("too_large"),
            None => span.text("toolcrib.outcome", Outcome::Cancelled.as_str()),
        }
        self.tracer.record(span);
    }
}

/// Only a known tool or prompt goes in the name, so that callers cannot make up names without end.
fn describe(span: &mut Span, method: Method, subject: Option<&str>, is_known: bool) {
    let subject = subject.map(safe_name);
    span.name(match (method, subject.as_deref().filter(|_| is_known)) {
        (Method::CallTool | Method::GetPrompt, Some(target)) => format!("{} {target}", method.as_str()),
        _ => method.as_str().to_owned(),
    });
    span.text("mcp.method.name", method.as_str());
    match method {
        Method::CallTool => {
            span.text("gen_ai.operation.name", "execute_tool");
            span.optional("gen_ai.tool.name", subject);
        }
        Method::GetPrompt => span.optional("gen_ai.prompt.name", subject),
        Method::ReadResource | Method::Subscribe | Method::Unsubscribe => {
            span.optional("mcp.resource.uri", subject);
        }
        _ => {}
    }
}

fn describe_transport(span: &mut Span, is_http: bool) {
    span.text("network.transport", if is_http { "tcp" } else { "pipe" });
    span.optional("network.protocol.name", is_http.then_some("http"));
}

fn describe_id(span: &mut Span, id: Val<'_>) {
    let text = id.as_str().or_else(|| id.is_number().then(|| String::from_utf8_lossy(id.raw())));
    span.optional("jsonrpc.request.id", text.map(|text| format!("{text:.128}")));
}
