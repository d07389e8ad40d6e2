//! JSON-RPC messages.

use bytes::Bytes;

use super::json::{Json, Mark, Member, Val};
use super::{Fields, Method, Rope, RpcError, code, meta};

/// A message, with the places of the members that the gateway reads.
#[derive(Debug, Clone)]
pub struct Message {
    json: Json,
    kind: Kind,
    envelope: [Mark; ENVELOPE_KEYS.len()],
    params: [Mark; PARAMS_KEYS.len()],
    meta: [Mark; META_KEYS.len()],
    result: [Mark; RESULT_KEYS.len()],
    /// The first key of a request that is repeated or written in another case.
    ambiguous: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Request(Method),
    Notification(Method),
    Response,
}

/// Defines a table of keys, and for each key a method that gives its value with no search.
macro_rules! members {
    ($marks:ident by $keys:ident: $($name:ident = $key:expr),* $(,)?) => {
        const $keys: &[&str; [$($key),*].len()] = &[$($key),*];

        impl Message {$(
            #[inline]
            pub fn $name(&self) -> Val<'_> {
                self.json.at(self.$marks[const { position($keys, $key) }])
            }
        )*}
    };
}

members! { envelope by ENVELOPE_KEYS:
    jsonrpc = "jsonrpc", id = "id", method_name = "method", params = "params", result = "result", raw_error = "error",
}
members! { params by PARAMS_KEYS:
    name = "name", uri = "uri", arguments = "arguments", meta = "_meta", reference = "ref",
    task = "task", task_id = "taskId", request_state = "requestState", input_responses = "inputResponses",
}
members! { meta by META_KEYS:
    progress_token = meta::PROGRESS_TOKEN, version = meta::VERSION, capabilities = meta::CAPABILITIES,
    skills = meta::SKILLS, groups = meta::GROUPS,
}
members! { result by RESULT_KEYS:
    content = "content", structured_content = "structuredContent", is_error = "isError",
    result_type = "resultType", result_task = "task", result_task_id = "taskId", result_meta = "_meta",
}

impl Message {
    pub fn parse(text: Bytes) -> Result<Self, RpcError> {
        Self::new(Json::parse(text)?)
    }

    pub fn new(json: Json) -> Result<Self, RpcError> {
        if !json.root().is_object() {
            return Err(invalid("it must be a JSON object"));
        }
        let mut ambiguous = None;
        let mut envelope = mark_keys(&json, None, ENVELOPE_KEYS, &mut ambiguous);
        let [_, id, method, params, result, error] = &mut envelope;
        let (method, id) = (json.at(*method), json.at(*id));
        let kind = match method.as_bytes().map(Method::parse) {
            Some(method) if id.is_string() || id.is_number() => Kind::Request(method),
            Some(_) if id.exists() => return Err(invalid("`id` must be a string or a number")),
            Some(method) => Kind::Notification(method),
            None if method.is_set() => return Err(invalid("`method` must be a string")),
            None if json.at(*result).exists() || json.at(*error).is_object() => Kind::Response,
            None => return Err(invalid("it has no `method`, `result` or `error`")),
        };
        // A response has no parameters, and no other message has a result.
        *if kind == Kind::Response { &mut *params } else { &mut *result } = Mark::MISSING;
        // Policy does not read a result, so a repeated key is no fault. The first one counts.
        let mut result_marks = [Mark::MISSING; RESULT_KEYS.len()];
        for (mark, member) in json.marked_members(Some(*result)) {
            if let Some(index) = RESULT_KEYS.iter().position(|key| member.is(key)) {
                result_marks[index] = result_marks[index].min(mark);
            }
        }
        let params = mark_keys(&json, Some(*params), PARAMS_KEYS, &mut ambiguous);
        let meta = params[const { position(PARAMS_KEYS, "_meta") }];
        let meta = mark_keys(&json, Some(meta), META_KEYS, &mut ambiguous);
        Ok(Self { json, kind, envelope, params, meta, result: result_marks, ambiguous })
    }

    /// The stricter rules for clients: what policy reads must be what an upstream will read.
    pub fn check_unambiguous(&self) -> Result<(), RpcError> {
        if !self.jsonrpc().is("2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        self.ambiguous.map_or(Ok(()), refuse_key)?;
        if [self.params(), self.meta()].iter().any(|value| value.is_set() && !value.is_object()) {
            return Err(invalid("`params` and `_meta` must be objects"));
        }
        Ok(())
    }

    /// Refuses an object in which one of `keys` is repeated or written in another case.
    pub fn check_keys(object: Val<'_>, keys: &[&str]) -> Result<(), RpcError> {
        let members = object.members().map(|member| ((), member));
        match_keys(members, keys, |_, ()| {}).map_or(Ok(()), refuse_key)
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

    /// The error, if this is a failed response.
    pub fn error(&self) -> Option<RpcError> {
        let error = self.raw_error();
        error.is_object().then(|| RpcError::read(error))
    }

    pub fn into_result(self) -> Result<Self, RpcError> {
        self.error().map_or(Ok(self), Err)
    }
}

/// Where each of `keys` first stands in the object at `mark`, or in the root.
#[inline(always)]
fn mark_keys<const N: usize>(
    json: &Json,
    mark: Option<Mark>,
    keys: &[&'static str; N],
    ambiguous: &mut Option<&'static str>,
) -> [Mark; N] {
    let mut marks = [Mark::MISSING; N];
    *ambiguous = ambiguous.or(match_keys(json.marked_members(mark), keys, |index, mark| marks[index] = mark));
    marks
}

/// Tells `found` of the first member with each of `keys`. Returns the first key that is repeated or written in
/// another case. It is inlined so that constant keys are compared in place.
#[inline(always)]
fn match_keys<'a, 'k, T>(
    members: impl Iterator<Item = (T, Member<'a>)>,
    keys: &[&'k str],
    mut found: impl FnMut(usize, T),
) -> Option<&'k str> {
    let (mut seen, mut ambiguous) = (0u32, None);
    for (tag, member) in members {
        let written = member.unquoted();
        let exact = keys.iter().position(|key| key.as_bytes() == written);
        let Some(index) = exact.or_else(|| resembled(member, keys)) else { continue };
        if seen & (1 << index) == 0 && (exact.is_some() || member.is(keys[index])) {
            seen |= 1 << index;
            found(index, tag);
        } else {
            ambiguous = ambiguous.or(Some(keys[index]));
        }
    }
    ambiguous
}

/// The key that a lenient parser would take this member's for.
fn resembled(member: Member<'_>, keys: &[&str]) -> Option<usize> {
    let (is_plain, length) = (member.is_plain(), member.unquoted().len());
    keys.iter().position(|key| (!is_plain || key.len() == length) && member.resembles(key))
}

fn refuse_key(key: &str) -> Result<(), RpcError> {
    Err(invalid(&format!("`{key}` is a duplicate, or is written in another case")))
}

fn invalid(why: &str) -> RpcError {
    RpcError::new(code::INVALID_REQUEST, format!("Invalid message: {why}."))
}

/// For constants only: a key that is not there fails the build.
const fn position(keys: &[&str], key: &str) -> usize {
    let mut index = 0;
    while !keys[index].eq_ignore_ascii_case(key) {
        index += 1;
    }
    index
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
