//! Plain HTTP calls of a tool. The body is the arguments, and the answer is a bare result or an HTTP error.

use bytes::Bytes;
use http::StatusCode;

use crate::gateway::answer::{Answer, serve};
use crate::gateway::bridge;
use crate::gateway::incoming::Incoming;
use crate::gateway::parts::Gateway;
use crate::gateway::record::Sender;
use crate::gateway::request::{
    Adapter, Body, CallError, CallService, Callee, ErrorKind, Output, Reply, Request,
};
use crate::telemetry::Outcome;
use crate::wire::json::Json;
use crate::wire::{self, Method, Rope, RpcError, code};

/// The entry point at which another replica takes a function call.
pub const ENTRY: &str = "Function";

struct Function;

impl Gateway {
    /// Takes one call of the tool called `name`, with its arguments as the body.
    pub fn handle_function(&'static self, incoming: Incoming, name: &str, body: Bytes) -> Answer {
        let admitted =
            read_arguments(body.clone()).and_then(|arguments| Ok((arguments, self.core.admit(false)?)));
        let (arguments, admission) = match admitted {
            Ok(admitted) => admitted,
            Err(error) => return self.refuse(Sender::of(&incoming).calling(name), b"", &error),
        };
        let (call, incoming) = (
            Body::Call { name: name.into(), arguments, native: None },
            Incoming { streams: false, ..incoming },
        );
        let request = Request::new(self.core, &Function, incoming, call, None, Some(admission));
        Answer::new(self.core, |out| async move {
            let _counted_as_buffered = body;
            serve(request, out, |request, out| {
                self.calls.enter(request, out, Callee::Named(request.name().unwrap_or_default()))
            })
            .await
        })
    }
}

pub fn from_replica(
    gateway: &'static Gateway,
    incoming: Incoming,
    message: Bytes,
) -> Result<Answer, RpcError> {
    let call = Json::parse(message)?;
    let params = call.root().get("params");
    let name = params.get("name").as_str().unwrap_or_default();
    Ok(gateway.handle_function(incoming, &name, params.get("arguments").bytes()))
}

fn read_arguments(body: Bytes) -> Result<Json, RpcError> {
    let has_none = matches!(body.trim_ascii(), b"" | b"null");
    let arguments = Json::parse(if has_none { Bytes::from_static(b"{}") } else { body })?;
    match arguments.root().is_object() {
        true => Ok(arguments),
        false => Err(RpcError::invalid_params("The body must be a JSON object: the tool's arguments.")),
    }
}

impl Adapter for Function {
    fn api(&self) -> &'static str {
        "function"
    }

    fn encode(&self, request: &Request, output: Output) -> Reply {
        let mut outcome = Outcome::Ok;
        let body = match output {
            Output::Upstream(target, reply) => {
                Rope::object(|out| outcome = bridge::write_result(out, request, &target, &reply, false))
            }
            Output::Own(members, _) | Output::InputRequired(members) => {
                Rope::object(|out| out.members(&members))
            }
            Output::Encoded(reply) => return reply,
        };
        Reply { outcome, ..Reply::ok(body) }
    }

    fn encode_error(&self, request: &Request, mut error: CallError) -> Reply {
        use ErrorKind::*;
        bridge::translate_error(request, &mut error);
        let (status, own_code) = match error.kind {
            BadArguments => (StatusCode::BAD_REQUEST, Some(code::INVALID_PARAMS)),
            Forbidden => (StatusCode::FORBIDDEN, Some(code::FORBIDDEN)),
            NeedsAccount | NeedsApproval => {
                error.rpc.code = code::FORBIDDEN;
                (StatusCode::FORBIDDEN, None)
            }
            RateLimited => (StatusCode::TOO_MANY_REQUESTS, Some(code::RATE_LIMITED)),
            Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Some(code::INTERNAL)),
            TimedOut => (StatusCode::GATEWAY_TIMEOUT, Some(code::INTERNAL)),
            Failed => (StatusCode::BAD_GATEWAY, Some(code::INTERNAL)),
            UnknownTool => (StatusCode::NOT_FOUND, None),
            Unauthorized => (StatusCode::UNAUTHORIZED, None),
            Banned => (StatusCode::FORBIDDEN, None),
            Busy => (StatusCode::SERVICE_UNAVAILABLE, None),
            Invalid | Relayed | Cancelled | Aborted => match error.rpc.code {
                code::INVALID_PARAMS | code::MISSING_CAPABILITY => (StatusCode::BAD_REQUEST, None),
                _ => (StatusCode::BAD_GATEWAY, None),
            },
        };
        if let Some(code) = own_code {
            error.rpc = RpcError::new(code, error.rpc.message);
        }
        error.reply(status, b"")
    }

    fn for_replica(&self, request: &Request) -> Option<(&'static str, Bytes)> {
        let name = request.name()?;
        let call = wire::request("0", Method::CallTool.as_str(), |params| {
            params.key("name").string(&name);
            params.key("arguments").value(request.arguments());
        });
        Some((ENTRY, call.into_bytes()))
    }
}
