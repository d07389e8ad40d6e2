//! A request that has been admitted, and what the gateway needs to know of its client.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::header::HOST;
use parking_lot::Mutex;

use super::error::CallError;
use super::notes::Notes;
use super::output::{Given, Output, Target};
use super::reply::Reply;
use crate::budget::Hold;
use crate::catalog::Tool;
use crate::gateway::incoming::Incoming;
use crate::gateway::sessions::Session;
use crate::gateway::state::{Admission, ClientId, Core, Handle, Scope};
use crate::telemetry::{TraceContext, Tracer};
use crate::upstream::{CallState, Requester, Upstream};
use crate::wire::json::{Json, Val};
use crate::wire::meta::LogLevel;
use crate::wire::{ClientCapabilities, Message, Method, Rope, RpcError};

pub struct Request {
    pub core: &'static Core,
    pub adapter: &'static dyn Adapter,
    incoming: Incoming,
    pub method: Method,
    body: Body,
    /// Absent for a client that keeps nothing between requests.
    pub session: Option<Arc<Session>>,
    /// The room that its result takes while it is read and translated.
    pub held: Hold,
    /// How far its call to an upstream has come.
    pub sent: CallState,
    pub notes: Mutex<Notes>,
    trace: OnceLock<TraceContext>,
    /// The slot that this request holds against `server.max_requests`. Streams, notifications and answers hold none.
    _admission: Option<Admission>,
}

pub enum Body {
    Mcp(Message),
    /// A call of one tool, through an interface that is not MCP.
    Call {
        name: Box<str>,
        arguments: Json,
        /// The client's own message, for a backend that speaks its protocol and passes it on.
        native: Option<Box<dyn Any + Send + Sync>>,
    },
}

/// The code for one kind of client. The defaults are those of a client that makes a call and only waits for its result.
pub trait Adapter: Sync {
    /// The interface's name in spans.
    fn api(&self) -> &'static str;

    fn encode(&self, request: &Request, output: Output) -> Reply;

    fn encode_error(&self, request: &Request, error: CallError) -> Reply;

    /// What an upstream has sent ahead of its reply, if this client should get it.
    fn encode_notice(&self, _request: &Request, _handle: &Handle, _notice: &Message) -> Option<Rope> {
        None
    }

    /// The id that the client gave its request.
    fn id<'a>(&self, request: &'a Request) -> Val<'a> {
        request.part(Message::id)
    }

    /// The revision of MCP that the client speaks, if that is known.
    fn protocol_version(&self, _request: &Request) -> Option<&'static str> {
        None
    }

    fn questions(&self) -> Questions {
        Questions::Never
    }

    fn capabilities<'a>(&self, _request: &'a Request) -> Val<'a> {
        Val::missing()
    }

    fn log_level(&self, _request: &Request) -> Option<LogLevel> {
        None
    }

    /// Refuses a call whose envelope contradicts its arguments.
    fn check_call(&self, _request: &Request, _tool: &Tool) -> Result<(), RpcError> {
        Ok(())
    }

    /// What a hook or an approver must see in place of `arguments`, if the upstream gets more than those.
    fn full_arguments(&self, _request: &Request) -> Option<Json> {
        None
    }

    /// Takes a hook's replacement for what it saw, and gives the arguments that the roles' rules are to check.
    fn replace_arguments(&self, _request: &Request, replacement: Json) -> Result<Json, &'static str> {
        Ok(replacement)
    }

    /// Whether the notices are the parts of the result, so that the reply only repeats the last of them.
    fn streams_result(&self, _request: &Request) -> bool {
        false
    }

    /// Whether a tool's output schema may describe any value, and not only an object.
    fn takes_any_output(&self) -> bool {
        false
    }

    /// Whether URIs in arguments and results may be rewritten, to stand for stored results and upstreams' resources.
    fn takes_references(&self) -> bool {
        true
    }

    /// Whether a result may hold a `resource_link` block.
    fn takes_links(&self, _request: &Request) -> bool {
        true
    }

    /// Whether a call may come from the page of an MCP App.
    fn may_show_pages(&self) -> bool {
        false
    }

    /// The entry point and the message with which another replica would run the request, if one can.
    fn for_replica(&self, _request: &Request) -> Option<(&'static str, Bytes)> {
        None
    }
}

/// How a client is asked an upstream's question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Questions {
    /// The result holds the questions, and the client repeats its request with the answers.
    InResult,
    /// Each is a request to the client, while its own request stays open.
    AsRequests,
    Never,
}

impl Request {
    pub fn new(
        core: &'static Core,
        adapter: &'static dyn Adapter,
        incoming: Incoming,
        body: Body,
        session: Option<Arc<Session>>,
        _admission: Option<Admission>,
    ) -> Arc<Self> {
        Arc::new(Self {
            held: core.budget.hold(&incoming.caller.id),
            method: if let Body::Mcp(message) = &body { message.method() } else { Method::CallTool },
            core,
            adapter,
            incoming,
            body,
            session,
            sent: CallState::default(),
            notes: Mutex::default(),
            trace: OnceLock::new(),
            _admission,
        })
    }

    pub fn message(&self) -> Option<&Message> {
        if let Body::Mcp(message) = &self.body { Some(message) } else { None }
    }

    /// A member of an MCP request. On other interfaces it is missing.
    #[inline]
    pub fn part<'a>(&'a self, member: impl FnOnce(&'a Message) -> Val<'a>) -> Val<'a> {
        self.message().map_or_else(Val::missing, member)
    }

    pub fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        if let Body::Call { native, .. } = &self.body { native.as_deref() } else { None }
    }

    pub fn id(&self) -> Val<'_> {
        self.adapter.id(self)
    }

    pub fn params(&self) -> Val<'_> {
        self.part(Message::params)
    }

    pub fn meta(&self) -> Val<'_> {
        self.part(Message::meta)
    }

    /// The name of the tool or prompt that it asks for.
    pub fn name(&self) -> Option<Cow<'_, str>> {
        match &self.body {
            Body::Mcp(message) => message.name().as_str(),
            Body::Call { name, .. } => Some(Cow::Borrowed(name)),
        }
    }

    pub fn arguments(&self) -> Val<'_> {
        match &self.body {
            Body::Mcp(message) => message.arguments(),
            Body::Call { arguments, .. } => arguments.root(),
        }
    }

    /// A parameter that must be a string.
    pub fn text(&self, key: &str) -> Result<Cow<'_, str>, RpcError> {
        let wrong = || RpcError::invalid_params(format!("`params.{key}` must be a string."));
        self.params().get(key).as_str().ok_or_else(wrong)
    }

    /// Whether it asks for a task in place of a result.
    pub fn asks_for_task(&self) -> bool {
        self.part(Message::task).is_set()
    }

    pub fn capabilities(&self) -> ClientCapabilities<'_> {
        ClientCapabilities(self.adapter.capabilities(self))
    }

    pub fn scope(&self) -> Result<Scope, RpcError> {
        self.core.scope(&self.caller, &self.declared)
    }

    /// Whether anyone who asks at this URL gets the same answer.
    pub fn is_public(&self) -> bool {
        self.core.current().policy.identities.is_open() && self.declared.names_nothing()
    }

    /// The URL of one of the gateway's pages, as this client's user would reach it.
    pub fn link(&self, path: &str) -> String {
        let snapshot = self.core.current();
        let server = &snapshot.policy.config.server;
        let host = self.headers.as_ref().and_then(|headers| headers.get(HOST)?.to_str().ok());
        server.base_url(host.unwrap_or(&server.listen.to_string())) + path
    }

    pub fn session_id(&self) -> Option<u128> {
        self.session.as_ref()?.id
    }

    pub fn client_id(&self) -> ClientId {
        ClientId::new(&self.caller.id, self.headers.as_ref(), self.session_id())
    }

    /// With the roots that its client gave last.
    pub fn requester(&self, upstream: &Upstream) -> Requester {
        self.core.workspaces.requester(&self.client_id(), upstream)
    }

    /// Settled on first use, and then the same for spans, logs and the audit line.
    pub fn trace(&self) -> TraceContext {
        *self.trace.get_or_init(|| TraceContext::of(self.meta(), self.headers.as_ref(), self.tracer()))
    }

    pub fn tracer(&self) -> Option<&Tracer> {
        self.core.exporter.as_ref().map(|exporter| &exporter.tracer)
    }
}

impl Deref for Request {
    type Target = Incoming;

    fn deref(&self) -> &Incoming {
        &self.incoming
    }
}

impl Target {
    pub fn given_arguments<'a>(&self, request: &'a Request) -> Val<'a> {
        match self.given {
            Given::Request => request.arguments(),
            Given::Nested => request.arguments().get("arguments"),
            Given::Nothing => Val::missing(),
        }
    }

    /// As the upstream gets them.
    pub fn arguments<'a>(&'a self, request: &'a Request) -> Val<'a> {
        self.expanded.as_ref().map_or_else(|| self.given_arguments(request), |expanded| expanded.root())
    }

    /// All that the upstream gets of the call's arguments, for a reader outside the gateway.
    pub fn full_arguments(&self, request: &Request) -> Json {
        let given = || Some(self.arguments(request)).filter(|given| given.is_set()).map(Val::bytes);
        request
            .adapter
            .full_arguments(request)
            .unwrap_or_else(|| Json::parse(given().unwrap_or(Bytes::from_static(b"{}"))).unwrap_or_default())
    }

    /// Whether the client wants a task in place of this call's result. A task would outlive the call.
    pub fn asks_for_task(&self, request: &Request) -> bool {
        self.given == Given::Request
            && request.adapter.questions() != Questions::InResult
            && request.asks_for_task()
    }

    /// The name that the tool has in the catalog.
    pub fn tool_name(&self) -> &str {
        self.handle.tool.as_ref().map_or(&self.handle.subject, |tool| &tool.name.shown)
    }
}
