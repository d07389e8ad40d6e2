//! Requests of A2A clients. Each is a call of the agent's matching tool, so every rule for tools holds for it. The
//! agent itself gets the client's own message.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use crate::config::full_name;
use crate::gateway::answer::{Answer, serve};
use crate::gateway::incoming::Incoming;
use crate::gateway::parts::Gateway;
use crate::gateway::record::Sender;
use crate::gateway::request::{
    Adapter, Body, CallError, CallService, Callee, ErrorKind, Out, Output, Reply, Request,
};
use crate::gateway::state::{Admission, Handle, Need};
use crate::telemetry::Outcome;
use crate::upstream::a2a::{Forward, Ids};
use crate::wire::a2a::{self, Operation, State};
use crate::wire::json::{Json, Val};
use crate::wire::{Kind, Message, Rope, RpcError, code};

/// Where a hook and an approver find the parameters of the client's own request.
const PARAMS: &str = "a2a";

struct A2a;

/// What a listener needs to know besides the answer.
#[derive(Default)]
pub struct Delivery {
    pub streams: bool,
    /// The agent's headers for its client. They are known by the first message.
    pub headers: Arc<OnceLock<HeaderMap>>,
}

impl Gateway {
    /// Takes one request for the agent called `agent`.
    pub fn handle_a2a(&'static self, mut incoming: Incoming, agent: &str, body: Bytes) -> (Answer, Delivery) {
        let read = Message::parse(body).and_then(|message| match message.kind() {
            Kind::Request(_) => message.check_unambiguous().map(|()| message),
            _ => {
                Err(RpcError::new(code::INVALID_REQUEST, "Invalid message: it needs a `method` and an `id`."))
            }
        });
        let forward = match read {
            Ok(message) => Forward::new(message, incoming.headers.get_or_insert_default()),
            Err(error) => {
                return (self.refuse(Sender::of(&incoming), b"", &error), Delivery::default());
            }
        };
        let (agent, streams) = (agent.to_owned(), forward.streams());
        incoming.streams = streams;
        let delivery = Delivery { streams, headers: forward.returned.clone() };
        (Answer::new(self.core, |out| run(self, incoming, agent, forward, out)), delivery)
    }
}

impl Reply {
    /// For an agent that does not exist, and so for one that is hidden.
    pub fn unknown_agent(id: &[u8], agent: &str) -> Self {
        Self::error(StatusCode::NOT_FOUND, id, &unknown_agent(agent))
    }
}

fn unknown_agent(agent: &str) -> RpcError {
    let why = format!("Unknown agent \"{agent:.200}\". GET /a2a lists the agents that you may use.");
    RpcError::new(code::INVALID_REQUEST, why)
}

async fn run(
    gateway: &'static Gateway,
    mut incoming: Incoming,
    agent: String,
    forward: Forward,
    out: Out,
) -> Reply {
    let label = format!("agent:{agent:.200}");
    let (tool, arguments, admission) = match admit(gateway, &mut incoming, &agent, &forward).await {
        Ok(admitted) => admitted,
        Err(error) => {
            let refusal = Reply::not_admitted(forward.message.id().raw(), &error);
            return Sender::of(&incoming).calling(&label).refuse(gateway.core, refusal);
        }
    };
    let is_known = tool.is_some();
    let call = Body::Call { name: tool.unwrap_or(label).into(), arguments, native: Some(Box::new(forward)) };
    serve(Request::new(gateway.core, &A2a, incoming, call, None, Some(admission)), out, |request, out| {
        if is_known {
            return gateway.calls.enter(request, out, Callee::Named(request.name().unwrap_or_default()));
        }
        let error =
            CallError::new(ErrorKind::UnknownTool, unknown_agent(&agent)).because("no such tool is served");
        Box::pin(std::future::ready(Err(error)))
    })
    .await
}

/// The agent's tool for this request, if the caller may see the agent, and the arguments of that tool.
async fn admit(
    gateway: &'static Gateway,
    incoming: &mut Incoming,
    agent: &str,
    forward: &Forward,
) -> Result<(Option<String>, Json, Admission), RpcError> {
    if !gateway.is_ready() {
        let prefix =
            gateway.current().policy.config.upstreams.get(agent).map(|agent| full_name(&agent.prefix, ""));
        gateway
            .ready_for(Need {
                caller: &incoming.caller,
                declared: &incoming.declared,
                name: prefix.as_deref(),
            })
            .await;
        (incoming.caller, _) =
            gateway.reauthorize(&incoming.caller).await.map_err(|why| CallError::from(why).rpc)?;
    }
    // A method that is not passed on is refused later, once it is known that the caller may see the agent.
    let operation = forward.operation.map_or(Operation::Get, |(operation, _)| operation);
    let scope = gateway.scope(&incoming.caller, &incoming.declared)?;
    let (view, directory) = (&scope.view, scope.directory());
    let tool =
        view.agent_tool(directory, agent, operation).map(|tool| view.tool_name(directory, tool).to_owned());
    let tool = tool.or_else(|| directory.silent_agent(&incoming.caller.grant, agent, operation));
    Ok((tool, as_arguments(forward)?, gateway.core.admit(false)?))
}

/// What an MCP client would give the agent's tool to do the same.
fn as_arguments(forward: &Forward) -> Result<Json, RpcError> {
    let request = forward.current();
    let params = request.params();
    let arguments = Rope::object(|out| match params.get("message") {
        message if forward.operation.is_some_and(|(operation, _)| operation.sends()) => {
            out.key("message").string(&a2a::text_of(message));
            for (name, keys) in [("task_id", a2a::TASK_KEYS), ("context_id", a2a::CONTEXT_KEYS)] {
                a2a::given(message, keys).take(1).for_each(|id| out.optional(name, id));
            }
        }
        _ => out.optional("task_id", params.get("id")),
    });
    Ok(Json::parse(arguments.into_bytes())?)
}

fn forward_of(request: &Request) -> Option<&Forward> {
    request.native()?.downcast_ref()
}

/// One of an agent's replies, with the ids that its caller knows.
fn show(request: &Request, handle: &Handle, reply: &Message) -> Rope {
    let caller = handle.upstream().caller(request.principal());
    Ids::new(&request.core.sealer, &caller, handle.upstream_name()).show(reply)
}

impl Adapter for A2a {
    fn api(&self) -> &'static str {
        "a2a"
    }

    fn encode(&self, request: &Request, output: Output) -> Reply {
        let Output::Upstream(target, reply) = output else {
            return self
                .encode_error(request, RpcError::internal("Only an agent can answer this request.").into());
        };
        let has_failed = State::of(a2a::payload(reply.result()).get("status")).is_failure();
        Reply {
            // A stream has had its last event already.
            body: (!request.streams).then(|| show(request, &target.handle, &reply)),
            ..Reply::empty(StatusCode::OK, if has_failed { Outcome::ToolError } else { Outcome::Ok })
        }
    }

    fn encode_error(&self, request: &Request, mut error: CallError) -> Reply {
        if error.is_for_model() {
            let code = match error.outcome() {
                Outcome::RateLimited => code::RATE_LIMITED,
                Outcome::Failed => code::INTERNAL,
                _ => code::INVALID_PARAMS,
            };
            error.rpc = RpcError::new(code, error.rpc.message);
        }
        let status = match error.kind {
            ErrorKind::UnknownTool => StatusCode::NOT_FOUND,
            ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorKind::Banned => StatusCode::FORBIDDEN,
            ErrorKind::Busy => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::OK,
        };
        let reply = error.reply(status, request.id().raw());
        // The backend refuses some messages itself, in the agent's own codes.
        match forward_of(request).and_then(|forward| forward.refusal.get()) {
            Some(reason) => Reply { outcome: Outcome::Refused, ..reply }.because(*reason),
            None => reply,
        }
    }

    fn encode_notice(&self, request: &Request, handle: &Handle, notice: &Message) -> Option<Rope> {
        Some(show(request, handle, notice))
    }

    fn id<'a>(&self, request: &'a Request) -> Val<'a> {
        forward_of(request).map_or_else(Val::missing, |forward| forward.message.id())
    }

    /// A message may hold files and metadata, which the tool's arguments leave out.
    fn full_arguments(&self, request: &Request) -> Option<Json> {
        let forward = forward_of(request)?;
        let arguments = as_arguments(forward).ok()?;
        let full = Rope::object(|out| {
            out.copy(arguments.root(), &[]);
            out.key(PARAMS).append(forward.content());
        });
        Json::parse(full.into_bytes()).ok()
    }

    fn replace_arguments(&self, request: &Request, replacement: Json) -> Result<Json, &'static str> {
        let (given, unfit) = (
            replacement.root(),
            "for an A2A client, `a2a` must hold the whole request, changed as the other arguments are",
        );
        let forward = forward_of(request).filter(|_| given.get(PARAMS).is_object()).ok_or(unfit)?;
        let arguments = forward
            .replace_content(given.get(PARAMS))
            .and_then(|()| as_arguments(forward))
            .map_err(|_| unfit)?;
        // A hook that knows only the tool's arguments must not think that it has changed what the agent gets.
        let is_same = |one: Val<'_>, other: Val<'_>| one.as_str() == other.as_str();
        let is_whole = ["message", "task_id", "context_id"].iter().all(|key| {
            is_same(given.get(key), arguments.root().get(key))
                || !is_same(arguments.root().get(key), request.arguments().get(key))
        });
        if is_whole { Ok(arguments) } else { Err(unfit) }
    }

    fn streams_result(&self, request: &Request) -> bool {
        request.streams
    }

    /// The message is passed on as it came, so the rules for arguments must see it so too.
    fn takes_references(&self) -> bool {
        false
    }
}
