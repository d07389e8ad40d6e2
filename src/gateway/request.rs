//! A message that has been admitted: its era, its session, and how to answer it in that era.

use std::sync::{Arc, OnceLock};

use http::{HeaderMap, StatusCode};
use serde_json::json;

use super::peers::Peer;
use super::{Admission, Gateway, Incoming, Reply, Snapshot, Via, agents, era, functions};
use crate::access::Caller;
use crate::budget::Hold;
use crate::telemetry::{Outcome, TraceContext};
use crate::upstream::a2a::Forward;
use crate::upstream::{CallState, NodeId, Principal};
use crate::view::{Carrier, Declaration, Directory, View};
use crate::wire::json::Val;
use crate::wire::meta::{self, LogLevel};
use crate::wire::{self, ClientCapabilities, Fields, Kind, Message, Method, RpcError, code};

/// How long a client may keep a list without asking again.
const LIST_TTL_MS: u64 = 30_000;

pub(super) struct Request {
    pub gateway: &'static Gateway,
    pub caller: Arc<Caller>,
    pub address: Option<std::net::IpAddr>,
    pub message: Message,
    pub modern: bool,
    /// Absent only for a modern client over HTTP, which keeps nothing between requests.
    pub peer: Option<Arc<Peer>>,
    pub declared: Declaration,
    pub headers: Option<HeaderMap>,
    pub streams: bool,
    pub via: Via,
    pub road: Road,
    /// Read through [`trace`](Self::trace).
    pub place: OnceLock<TraceContext>,
    /// The room that its result takes while it is read and translated.
    pub held: Hold,
    pub call_state: CallState,
    /// Absent for what takes no place: an endless stream, a notification or an answer.
    pub _admission: Option<Admission>,
}

/// How a request came. On the roads other than MCP, its message is a `tools/call` that stands in for it.
pub(super) enum Road {
    Mcp,
    /// A plain HTTP call, whose answer is a bare result or an HTTP error.
    Function,
    /// An A2A client's request, which is what the agent gets.
    A2a(Box<Forward>),
}

/// A view, with the snapshot that its indexes refer to. No call holds one while it waits.
pub(super) struct Scope {
    pub snapshot: arc_swap::Guard<Arc<Snapshot>>,
    pub view: Arc<View>,
}

impl Scope {
    pub fn new(gateway: &Gateway, caller: &Caller, declared: &Declaration) -> Result<Self, RpcError> {
        let snapshot = gateway.current();
        Ok(Self { view: snapshot.directory.view(&caller.grant, declared)?, snapshot })
    }

    pub fn directory(&self) -> &Directory {
        &self.snapshot.directory
    }
}

impl Request {
    pub fn admit(
        gateway: &'static Gateway,
        incoming: Incoming,
        message: Message,
    ) -> Result<Arc<Self>, RpcError> {
        message.check_unambiguous()?;
        let modern = era::is_modern(&message, incoming.headers.as_ref())?;
        let admission = match message.kind() {
            Kind::Request(Method::Listen) if !gateway.is_draining() => None,
            Kind::Request(_) => Some(gateway.admit(modern && message.params().get("requestState").is_set())?),
            _ => None,
        };
        let peer = match modern || message.method() == Method::Initialize {
            true if incoming.headers.is_some() => None,
            true => Some(gateway.peers.sessionless(&incoming.caller)),
            false => Some(
                gateway
                    .peers
                    .session(gateway, &incoming)?
                    .unwrap_or_else(|| gateway.peers.sessionless(&incoming.caller)),
            ),
        };
        let mut request =
            Self { modern, peer, ..Self::new(gateway, incoming, message, Road::Mcp, admission) };
        request.declared.extend(&Declaration::from_meta(request.message.meta())?);
        if let Some(peer) = &request.peer {
            request.declared.extend(&peer.declared);
        }
        Ok(Arc::new(request))
    }

    /// The call of `tool` that a request on another road runs as.
    pub fn stand_in(
        gateway: &'static Gateway,
        incoming: Incoming,
        road: Road,
        tool: &str,
        arguments: impl FnOnce(&mut wire::Rope),
    ) -> Result<Arc<Self>, RpcError> {
        let admission = gateway.admit(false)?;
        let id = if let Road::A2a(forward) = &road { forward.message.id().raw() } else { b"0" };
        let call = wire::request(id, Method::CallTool.as_str(), |out| {
            out.key("name").string(tool);
            arguments(out.key("arguments"));
        });
        // For a function call the gateway sees rounds and tasks through itself, as for a legacy client.
        let (modern, call) = (matches!(road, Road::A2a(_)), Message::parse(call.into_bytes())?);
        Ok(Arc::new(Self { modern, ..Self::new(gateway, incoming, call, road, Some(admission)) }))
    }

    fn new(
        gateway: &'static Gateway,
        Incoming { caller, address, declared, headers, streams, via, .. }: Incoming,
        message: Message,
        road: Road,
        _admission: Option<Admission>,
    ) -> Self {
        Self {
            held: gateway.environment.budget.hold(&caller.id),
            call_state: CallState::default(),
            gateway,
            caller,
            address,
            message,
            modern: false,
            peer: None,
            declared,
            headers,
            streams,
            via,
            _admission,
            road,
            place: OnceLock::new(),
        }
    }

    /// A copy with no session or headers, for work that outlasts the request.
    pub fn detached(&self) -> Self {
        let (gateway, caller, message) = (self.gateway, self.caller.clone(), self.message.clone());
        Self {
            held: gateway.environment.budget.hold(&caller.id),
            call_state: CallState::default(),
            gateway,
            caller,
            message,
            peer: None,
            declared: self.declared.clone(),
            headers: None,
            _admission: None,
            road: Road::Mcp,
            place: self.trace().into(),
            ..*self
        }
    }

    pub fn mark(&self) -> Option<NodeId> {
        self.call_state.node()
    }

    pub fn forward(&self) -> Option<&Forward> {
        match &self.road {
            Road::A2a(forward) => Some(forward),
            Road::Mcp | Road::Function => None,
        }
    }

    pub fn is_a2a(&self) -> bool {
        matches!(self.road, Road::A2a(_))
    }

    pub fn is_function(&self) -> bool {
        matches!(self.road, Road::Function)
    }

    pub fn scope(&self) -> Result<Scope, RpcError> {
        Scope::new(self.gateway, &self.caller, &self.declared)
    }

    /// Builds a view that has inline skills, which may be long, apart from the threads that serve calls.
    pub async fn resolve_inline_skills(self: Arc<Self>) -> Result<(), RpcError> {
        if self.gateway.current().directory.has_view(&self.caller.grant, &self.declared) {
            return Ok(());
        }
        // The work keeps its turn even if its request is cancelled.
        let turn = self.gateway.resolving_inline.lock().await;
        let resolve = move || {
            let _turn = turn;
            self.scope().map(drop)
        };
        tokio::task::spawn_blocking(resolve).await.unwrap_or(Ok(()))
    }

    /// What it declares, and where its sender would change that.
    pub fn declaration(&self) -> (&Declaration, Carrier) {
        (&self.declared, if self.headers.is_some() { Carrier::Url } else { Carrier::CommandLine })
    }

    pub fn params(&self) -> Val<'_> {
        self.message.params()
    }

    /// A parameter that must be a string.
    pub fn text(&self, key: &str) -> Result<std::borrow::Cow<'_, str>, RpcError> {
        self.params()
            .get(key)
            .as_str()
            .ok_or_else(|| RpcError::invalid_params(format!("`params.{key}` must be a string.")))
    }

    pub fn capabilities(&self) -> ClientCapabilities<'_> {
        ClientCapabilities(match self.peer.as_ref().filter(|_| !self.modern) {
            Some(peer) => peer.capabilities.root(),
            None => self.message.meta().get(meta::CAPABILITIES),
        })
    }

    /// A modern client can be asked a question only in answer to these methods.
    pub fn takes_questions(&self) -> bool {
        !self.modern
            || matches!(self.message.method(), Method::CallTool | Method::GetPrompt | Method::ReadResource)
    }

    /// The level that the client asked for, if it did.
    pub fn log_level(&self) -> Option<LogLevel> {
        match self.peer.as_ref().filter(|_| !self.modern) {
            Some(peer) => peer.log_level(),
            None => LogLevel::read(self.message.meta().get(meta::LOG_LEVEL)),
        }
    }

    /// The caller, as an upstream's credentials need it.
    pub fn principal(&self) -> Principal<'_> {
        Principal {
            is_anonymous: *self.caller.id == *crate::access::ANONYMOUS,
            is_operator: self.caller.is_operator(),
            id: &self.caller.id,
            headers: self.headers.as_ref(),
            credential_header: self.caller.credential_header.as_ref(),
            claims: self.caller.claims.as_deref(),
            token: self.caller.token.as_ref(),
            expires: self.caller.expires,
        }
    }

    pub fn client_session(&self) -> Option<u128> {
        self.peer.as_ref()?.id
    }

    /// A result of the gateway's own.
    pub fn result(&self, write: impl FnOnce(&mut Fields<'_>)) -> Reply {
        self.result_of_type("complete", write)
    }

    pub fn result_of_type(&self, kind: &str, write: impl FnOnce(&mut Fields<'_>)) -> Reply {
        Reply::ok(self.response(|result| {
            write(result);
            if self.modern {
                result.key("resultType").string(kind);
                result.key("_meta").fields(|meta| _ = meta.key(meta::SERVER_INFO).raw(meta::IMPLEMENTATION));
            }
        }))
    }

    /// The body that carries a result.
    pub fn response(&self, write: impl FnOnce(&mut Fields<'_>)) -> wire::Rope {
        if self.is_function() {
            wire::Rope::object(write)
        } else {
            wire::response(self.message.id().raw(), write)
        }
    }

    /// A result that a modern client may cache.
    pub fn cacheable(&self, write: impl FnOnce(&mut Fields<'_>)) -> Reply {
        self.result(|result| {
            write(result);
            if self.modern {
                result.key("ttlMs").number(LIST_TTL_MS);
                result.key("cacheScope").string(if self.is_public() { "public" } else { "private" });
            }
        })
    }

    /// Whether anyone who asks at this URL gets the same answer.
    pub fn is_public(&self) -> bool {
        self.gateway.current().policy.identities.is_open() && self.declared.names_nothing()
    }

    /// A failure that the model reads, where a protocol error would go only to its host.
    pub fn tool_error(&self, outcome: Outcome, text: &str) -> Reply {
        let status = match outcome {
            Outcome::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Outcome::Failed => StatusCode::BAD_GATEWAY,
            _ => StatusCode::BAD_REQUEST,
        };
        self.tool_error_as(status, outcome, text)
    }

    /// The same, with the status that a plain HTTP call gets.
    pub fn tool_error_as(&self, status: StatusCode, outcome: Outcome, text: &str) -> Reply {
        match self.road {
            Road::Function => functions::refusal(status, outcome, text),
            Road::A2a(_) => agents::refusal(self, outcome, text),
            Road::Mcp => {
                let reply = self.result(|result| {
                    result.key("content").json(&json!([{ "type": "text", "text": text }]));
                    result.key("isError").raw("true");
                });
                Reply { outcome, ..reply }
            }
        }
    }

    /// An error of the gateway's own, as a tool's error.
    pub fn tool_refusal(&self, error: &RpcError) -> Reply {
        let status = Reply::status_of(error).unwrap_or(StatusCode::BAD_REQUEST);
        self.tool_error_as(status, Outcome::Refused, &error.message)
    }

    /// MCP has one code for a wrong name and for wrong arguments. Plain HTTP tells them apart.
    pub fn unknown_tool(&self, error: &RpcError) -> Reply {
        match self.road {
            Road::Function => Reply::error(StatusCode::NOT_FOUND, b"", error),
            Road::Mcp | Road::A2a(_) => self.error(error),
        }
    }

    pub fn error(&self, error: &RpcError) -> Reply {
        if self.is_function() {
            return functions::error(error);
        }
        let status = match error.code {
            code::METHOD_NOT_FOUND if self.modern => StatusCode::NOT_FOUND,
            code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION if self.modern => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        Reply::error(status, self.message.id().raw(), error)
    }
}
