//! Plain HTTP calls of a tool. Each runs as a `tools/call`, so every rule for tools holds for it.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::StatusCode;

use super::request::{Request, Road};
use super::{Answer, Gateway, Incoming, Reply, agents, dispatch};
use crate::telemetry::Outcome;
use crate::wire::json::Json;
use crate::wire::{self, Message, Method, RpcError, code};

impl Gateway {
    /// Takes one call of the tool called `name`, with its arguments as the body.
    pub fn handle_function(&'static self, incoming: Incoming, name: &str, body: Bytes) -> Answer {
        let admitted =
            self.admit(false).and_then(|place| Ok((place, as_call(&incoming, name, body.clone())?)));
        let (admission, message) = match admitted {
            Ok(admitted) => admitted,
            Err(error) => {
                let status = Reply::status_of(&error).unwrap_or(StatusCode::BAD_REQUEST);
                return self.refuse_unread(&incoming, Reply::error(status, b"", &error));
            }
        };
        let Incoming { caller, address, declared, headers, via, .. } = incoming;
        let request = Arc::new(Request {
            gateway: self,
            caller,
            address,
            message,
            // As for a legacy client with no capabilities, the gateway sees rounds and tasks through itself.
            modern: false,
            peer: None,
            declared,
            headers,
            streams: false,
            via,
            road: Road::Function,
            served_by: Default::default(),
            place: OnceLock::new(),
            is_on_link: Default::default(),
            _admission: Some(admission),
        });
        self.answer(false, |out| async move {
            let _counted_as_buffered = body;
            dispatch::answer(request, out).await
        })
    }
}

fn as_call(incoming: &Incoming, name: &str, body: Bytes) -> Result<Message, RpcError> {
    let arguments = Json::parse(if body.trim_ascii().is_empty() { Bytes::from_static(b"{}") } else { body })?;
    if !arguments.root().is_object() {
        return Err(RpcError::invalid_params("The body must be a JSON object: the tool's arguments."));
    }
    let call = wire::request("0", Method::CallTool.as_str(), |out| {
        out.key("name").string(name);
        out.key("arguments").value(arguments.root());
        out.key("_meta")
            .fields(|out| incoming.headers.iter().for_each(|given| agents::write_trace(out, given)));
    });
    Message::parse(call.into_bytes())
}

/// What an MCP client would get as a tool's error.
pub(super) fn refusal(status: StatusCode, outcome: Outcome, text: &str) -> Reply {
    let code = match status {
        StatusCode::BAD_REQUEST => code::INVALID_PARAMS,
        StatusCode::FORBIDDEN => code::FORBIDDEN,
        StatusCode::TOO_MANY_REQUESTS => code::RATE_LIMITED,
        _ => code::INTERNAL,
    };
    Reply { outcome, ..Reply::error(status, b"", &RpcError::new(code, text)) }
}

/// What an MCP client would get as a protocol error.
pub(super) fn error(error: &RpcError) -> Reply {
    let status = match error.code {
        code::INVALID_PARAMS | code::MISSING_CAPABILITY => StatusCode::BAD_REQUEST,
        _ => StatusCode::BAD_GATEWAY,
    };
    Reply::error(status, b"", error)
}
