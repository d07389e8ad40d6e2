//! JSON-RPC messages.

use bytes::Bytes;

use super::json::{Json, Mark, Val};
use super::{Fields, Method, Rope, RpcError, code, meta};

#[derive(Debug, Clone)]
pub struct Message {
    json: Json,
    kind: Kind,
    id: Mark,
    /// `result` for a response, and otherwise `params`.
    body: Mark,
    meta: Mark,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Request(Method),
    Notification(Method),
    Response,
}

const ENVELOPE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
const PARAMS_KEYS: &[&str] =
    &["name", "uri", "arguments", "_meta", "ref", "task", "taskId", "requestState", "inputResponses"];
const META_KEYS: &[&str] =
    &[meta::PROGRESS_TOKEN, meta::VERSION, meta::CAPABILITIES, meta::SKILLS, meta::GROUPS];

impl Message {
    pub fn parse(text: Bytes) -> Result<Self, RpcError> {
        Self::new(Json::parse(text)?)
    }

    pub fn new(json: Json) -> Result<Self, RpcError> {
        let invalid = |why: &str| RpcError::new(code::INVALID_REQUEST, format!("Invalid message: {why}."));
        let root = json.root();
        if !root.is_object() {
            return Err(invalid("it must be a JSON object"));
        }
        let (method, id) = (root.get("method"), root.get("id"));
        let kind = match method.as_str().map(|name| Method::parse(&name)) {
            Some(method) if id.is_string() || id.is_number() => Kind::Request(method),
            Some(_) if id.exists() => return Err(invalid("`id` must be a string or a number")),
            Some(method) => Kind::Notification(method),
            None if method.is_set() => return Err(invalid("`method` must be a string")),
            None if root.get("result").exists() || root.get("error").is_object() => Kind::Response,
            None => return Err(invalid("it has no `method`, `result` or `error`")),
        };
        let body = root.get(if kind == Kind::Response { "result" } else { "params" });
        let meta = if kind == Kind::Response { Val::missing() } else { body.get("_meta") };
        Ok(Self { id: json.mark(id), body: json.mark(body), meta: json.mark(meta), json, kind })
    }

    /// The stricter rules for clients: what policy reads must be what an upstream will read.
    pub fn check_unambiguous(&self) -> Result<(), RpcError> {
        if !self.root().get("jsonrpc").is("2.0") {
            return Err(RpcError::new(code::INVALID_REQUEST, "Invalid message: `jsonrpc` must be \"2.0\"."));
        }
        let params = self.params();
        Self::check_keys(self.root(), ENVELOPE_KEYS)?;
        Self::check_keys(params, PARAMS_KEYS)?;
        Self::check_keys(self.meta(), META_KEYS)?;
        if [params, self.meta()].iter().any(|value| value.is_set() && !value.is_object()) {
            return Err(RpcError::new(
                code::INVALID_REQUEST,
                "Invalid message: `params` and `_meta` must be objects.",
            ));
        }
        Ok(())
    }

    /// Refuses an object in which one of `keys` is repeated or written in another case.
    pub fn check_keys(object: Val<'_>, keys: &[&str]) -> Result<(), RpcError> {
        let mut seen = 0u32;
        for member in object.members() {
            let (is_plain, length) = (member.is_plain(), member.unquoted().len());
            let resembles =
                |key: &&str| (!is_plain || key.len() == length) && (member.is(key) || member.resembles(key));
            let Some(index) = keys.iter().position(resembles) else { continue };
            if seen & (1 << index) != 0 || !member.is(keys[index]) {
                let why = format!(
                    "Invalid message: `{}` is a duplicate, or is written in another case.",
                    keys[index]
                );
                return Err(RpcError::new(code::INVALID_REQUEST, why));
            }
            seen |= 1 << index;
        }
        Ok(())
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn method(&self) -> Method {
        match self.kind {
            Kind::Request(method) | Kind::Notification(method) => method,
            Kind::Response => Method::Other,
        }
    }

    pub fn json(&self) -> &Json {
        &self.json
    }

    pub fn root(&self) -> Val<'_> {
        self.json.root()
    }

    pub fn id(&self) -> Val<'_> {
        self.json.at(self.id)
    }

    pub fn params(&self) -> Val<'_> {
        if self.kind == Kind::Response { Val::missing() } else { self.json.at(self.body) }
    }

    pub fn meta(&self) -> Val<'_> {
        self.json.at(self.meta)
    }

    pub fn result(&self) -> Val<'_> {
        if self.kind == Kind::Response { self.json.at(self.body) } else { Val::missing() }
    }

    /// The error, if this is a failed response.
    pub fn error(&self) -> Option<RpcError> {
        let error = self.root().get("error");
        error.is_object().then(|| RpcError::read(error))
    }

    pub fn into_result(self) -> Result<Self, RpcError> {
        self.error().map_or(Ok(self), Err)
    }
}

/// `method` must need no escapes.
pub fn request(id: impl AsRef<[u8]>, method: &str, params: impl FnOnce(&mut Fields<'_>)) -> Rope {
    let mut rope = Rope::new();
    rope.raw(r#"{"jsonrpc":"2.0","id":"#).raw(id).raw(r#","method":""#).raw(method).raw("\"");
    rope.raw(r#","params":"#).fields(params).raw("}");
    rope
}

pub fn notification(method: &str, params: impl FnOnce(&mut Fields<'_>)) -> Rope {
    let mut rope = Rope::new();
    rope.raw(r#"{"jsonrpc":"2.0","method":"#).string(method).raw(r#","params":"#).fields(params).raw("}");
    rope
}

pub fn response(id: impl AsRef<[u8]>, result: impl FnOnce(&mut Fields<'_>)) -> Rope {
    let mut rope = Rope::new();
    rope.raw(r#"{"jsonrpc":"2.0","id":"#).raw(id).raw(r#","result":"#).fields(result).raw("}");
    rope
}
