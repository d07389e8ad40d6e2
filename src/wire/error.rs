//! JSON-RPC errors.

use std::fmt;

use bytes::Bytes;

use super::Rope;
use super::json::{SyntaxError, Val};

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;

    /// Legacy only.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// Legacy only.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;

    // The gateway's own, outside the range that MCP reserves.
    pub const UNAUTHORIZED: i64 = -31401;
    pub const FORBIDDEN: i64 = -31403;
    pub const SESSION_NOT_FOUND: i64 = -31404;
    pub const RATE_LIMITED: i64 = -31429;
    pub const CANCELLED: i64 = -31499;
    pub const BUSY: i64 = -31503;

    /// What a code means, for records that must not hold an error's own message.
    pub fn name(code: i64) -> &'static str {
        match code {
            PARSE => "not JSON",
            INVALID_REQUEST => "invalid request",
            METHOD_NOT_FOUND => "unknown method",
            INVALID_PARAMS => "invalid parameters, or a name outside the caller's view",
            RESOURCE_NOT_FOUND => "unknown or hidden resource",
            HEADER_MISMATCH => "headers do not match the body",
            MISSING_CAPABILITY => "the client lacks a capability",
            UNSUPPORTED_VERSION => "unsupported protocol version",
            UNAUTHORIZED => "the credential is no longer valid",
            SESSION_NOT_FOUND => "unknown session, or another caller's",
            BUSY => "busy",
            _ => "error",
        }
    }
}

#[derive(Debug, Clone)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    /// The other members, such as `data`, as one JSON object.
    rest: Option<Box<super::json::Json>>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rest: None }
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(code::INTERNAL, message)
    }

    pub fn read(error: Val<'_>) -> Self {
        let code = error.get("code").as_number().unwrap_or(code::INTERNAL);
        Self::new(code, error.get("message").as_text().unwrap_or_default()).with_rest(error.bytes())
    }

    /// Whether it was [`read`](Self::read) from another party's message.
    pub fn is_quoted(&self) -> bool {
        self.rest().members().any(|member| member.is_any(&["code", "message"]))
    }

    pub fn with_data(self, data: serde_json::Value) -> Self {
        self.with_rest(serde_json::json!({ "data": data }).to_string().into())
    }

    pub fn data(&self) -> Val<'_> {
        self.rest().get("data")
    }

    /// The response that carries this error. An empty `id` is one that could not be read.
    pub fn response(&self, id: &[u8]) -> Rope {
        Rope::object(|message| {
            message.key("jsonrpc").raw("\"2.0\"");
            message.key("id").raw(if id.is_empty() { b"null" } else { id });
            message.key("error").fields(|error| {
                error.key("code").number(self.code);
                error.key("message").string(&self.message);
                error.copy(self.rest(), &["code", "message"]);
            });
        })
    }

    fn with_rest(mut self, object: Bytes) -> Self {
        self.rest = super::json::Json::parse(object).ok().map(Box::new);
        self
    }

    fn rest(&self) -> Val<'_> {
        self.rest.as_ref().map_or_else(Val::missing, |rest| rest.root())
    }
}

impl From<SyntaxError> for RpcError {
    fn from(error: SyntaxError) -> Self {
        Self::new(code::PARSE, format!("Parse error: {error}."))
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.message, self.code)
    }
}

impl std::error::Error for RpcError {}
