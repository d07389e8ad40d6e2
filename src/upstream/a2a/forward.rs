//! An A2A client's own request, passed on with no change but its ids.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use parking_lot::Mutex;

use super::client::{AgentClient, own_message, within};
use super::ids::Ids;
use crate::upstream::{Call, Error, Signal};
use crate::wire::a2a::{
    self, CONTEXT_KEYS, EXTENSION_HEADERS, Operation, REFERENCE_KEYS, TASK_KEYS, VERSION_HEADER, Version,
};
use crate::wire::json::{Edits, Val, quote};
use crate::wire::{Message, Rope, RpcError, code};

const ID_KEYS: [&str; 2] = ["messageId", "message_id"];
const PUSH_KEYS: [&str; 4] = [
    "taskPushNotificationConfig",
    "task_push_notification_config",
    "pushNotificationConfig",
    "push_notification_config",
];

pub struct Forward {
    pub message: Message,
    /// The same request with the parameters that a hook has given it.
    replaced: Mutex<Option<Message>>,
    /// Absent for a method that is not passed on.
    pub operation: Option<(Operation, Version)>,
    /// The version that the client's header names.
    named_version: Option<String>,
    headers: HeaderMap,
    /// The headers of the agent's response that go back to the client.
    pub returned: Arc<OnceLock<HeaderMap>>,
    /// Set if the gateway refused it, so that the agent never saw it.
    pub refusal: OnceLock<&'static str>,
}

impl Forward {
    pub fn new(message: Message, given: &HeaderMap) -> Self {
        let operation = message.method_name().as_str().and_then(|method| Operation::parse(&method));
        let named =
            given.get(VERSION_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let named_version = named.filter(|named| !named.is_empty());
        Self {
            message,
            replaced: Mutex::default(),
            operation,
            named_version,
            headers: extensions(given),
            returned: Arc::default(),
            refusal: OnceLock::new(),
        }
    }

    /// The request that the agent is to get.
    pub fn current(&self) -> Message {
        self.replaced.lock().clone().unwrap_or_else(|| self.message.clone())
    }

    /// The parameters without the message's id, which a client makes anew when it repeats a request.
    pub fn content(&self) -> Rope {
        with_message_id(self.current().params(), Val::missing())
    }

    /// `content` is as [`content`](Self::content) gives it.
    pub fn replace_content(&self, content: Val<'_>) -> Result<(), RpcError> {
        let replaced = Rope::object(|out| {
            out.copy(self.message.root(), &["params"]);
            out.key("params").append(with_message_id(content, self.message.params().get("message")));
        });
        *self.replaced.lock() = Some(Message::parse(replaced.into_bytes())?);
        Ok(())
    }

    pub fn streams(&self) -> bool {
        self.operation.is_some_and(|(operation, _)| operation.streams())
    }

    /// Returns the agent's last reply. Each result of a stream has been emitted by then, the last one too.
    pub(super) async fn run(
        &self,
        client: &AgentClient,
        ids: Ids<'_>,
        call: &Call<'_>,
    ) -> Result<Message, Error> {
        let client = client.clone().with_headers(self.headers.clone());
        let prepared = self.operation.ok_or_else(|| self.not_offered()).and_then(|(operation, version)| {
            let agrees =
                self.named_version.as_ref().is_none_or(|named| Version::parse(named) == Some(version));
            let interface = client.card.interfaces().find(|interface| agrees && interface.version == version);
            let interface = interface.ok_or_else(|| {
                let spoken: Vec<_> = client.card.versions().map(Version::as_str).collect();
                let why = format!(
                    "This agent speaks A2A {}. The method and A2A-Version must match.",
                    spoken.join(" and ")
                );
                RpcError::new(a2a::VERSION_NOT_SUPPORTED, why)
            })?;
            Ok((operation, interface, self.body(operation, ids, interface.tenant.as_deref())?))
        });
        let (operation, interface, body) = match prepared {
            Ok(prepared) => prepared,
            Err(refusal) => {
                self.refusal.get_or_init(|| reason(refusal.code));
                return own_message(refusal.response(self.message.id().raw()));
            }
        };
        let on_answer = |headers: &HeaderMap| _ = self.returned.get_or_init(|| extensions(headers));
        let posting = client.post(interface, operation, body, on_answer);
        let mut replies = within(call.timeout, posting).await?;
        let mut reply = client.redact(within(call.timeout, replies.first()).await?);
        while operation.streams() && reply.error().is_none() {
            call.signals.emit(Signal::Notice(reply.clone())).await;
            let Some(next) = within(call.timeout, replies.next()).await? else { break };
            reply = client.redact(next);
        }
        replies.finish();
        Ok(reply)
    }

    fn body(&self, operation: Operation, ids: Ids<'_>, tenant: Option<&str>) -> Result<Rope, RpcError> {
        let (request, mut edits) = (self.current(), Edits::default());
        let params = request.params();
        Message::check_keys(params, &["id", "message", "configuration", "tenant"])?;
        if operation.sends() {
            check_no_push(params.get("configuration"))?;
            open_message(params.get("message"), ids, &mut edits)?;
        } else {
            edits.replace(params.get("id"), quote(&ids.own_task(params.get("id"))?));
        }
        // A tenant chooses among the agents at one endpoint, so only the card may name it.
        match (params.get("tenant"), tenant) {
            (given, own) if given.exists() => edits.replace(given, quote(own.unwrap_or_default())),
            (_, Some(own)) => edits.prepend(params, &format!("\"tenant\":{}", quote(own))),
            _ => {}
        }
        Ok(edits.apply(request.root()))
    }

    fn not_offered(&self) -> RpcError {
        match &*self.message.method_name().as_str().unwrap_or_default() {
            "ListTasks" | "tasks/list" => RpcError::new(
                a2a::UNSUPPORTED_OPERATION,
                "The gateway does not list tasks, since the agent's list holds every caller's. Get each by its id.",
            ),
            "GetExtendedAgentCard" | "agent/getAuthenticatedExtendedCard" => {
                RpcError::new(a2a::UNSUPPORTED_OPERATION, "The gateway serves no extended card.")
            }
            method if method.contains("ushNotificationConfig") => no_push(),
            method => RpcError::new(code::METHOD_NOT_FOUND, format!("Method not found: {method:.100}.")),
        }
    }
}

/// `params`, in which the message has the id of the message `owner`.
fn with_message_id(params: Val<'_>, owner: Val<'_>) -> Rope {
    let message = params.get("message");
    Rope::object(|out| {
        if !message.is_object() {
            return out.copy(params, &[]);
        }
        out.copy(params, &["message"]);
        out.key("message").fields(|out| {
            ID_KEYS.iter().for_each(|key| out.optional(key, owner.get(key)));
            out.copy(message, &ID_KEYS);
        });
    })
}

/// What the audit log says of a refusal. The error's own message may quote the caller.
fn reason(code: i64) -> &'static str {
    match code {
        a2a::TASK_NOT_FOUND => "unknown task, or another caller's",
        a2a::PUSH_NOT_SUPPORTED => "push notifications are not offered",
        a2a::UNSUPPORTED_OPERATION => "the operation is not offered",
        a2a::VERSION_NOT_SUPPORTED => "unsupported A2A version",
        other => code::name(other),
    }
}

fn extensions(given: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for name in EXTENSION_HEADERS {
        given.get_all(name).iter().for_each(|value| _ = headers.append(name, value.clone()));
    }
    headers
}

fn open_message(message: Val<'_>, ids: Ids<'_>, edits: &mut Edits) -> Result<(), RpcError> {
    if !message.is_object() {
        return Err(RpcError::invalid_params("`params.message` must be an object."));
    }
    Message::check_keys(message, &[&TASK_KEYS[..], &CONTEXT_KEYS, &REFERENCE_KEYS, &["parts"]].concat())?;
    for part in message.get("parts").items() {
        Message::check_keys(part, &["text", "data", "file", "url"])?;
    }
    let given = |keys| a2a::given(message, keys);
    // Argument rules see one spelling, and the agent might read the other.
    for keys @ [one, other] in [TASK_KEYS, CONTEXT_KEYS] {
        if given(keys).zip(given(keys).skip(1)).any(|(first, second)| first.raw() != second.raw()) {
            return Err(RpcError::invalid_params(format!("`{one}` and `{other}` differ. Give only one.")));
        }
    }
    if given(REFERENCE_KEYS).any(|list| !list.is_array()) {
        return Err(RpcError::invalid_params("`referenceTaskIds` must be an array."));
    }
    for id in given(TASK_KEYS).chain(given(REFERENCE_KEYS).flat_map(Val::items)) {
        edits.replace(id, quote(&ids.own_task(id)?));
    }
    for id in given(CONTEXT_KEYS) {
        edits.replace(id, quote(&ids.own_context(id)?));
    }
    Ok(())
}

fn check_no_push(configuration: Val<'_>) -> Result<(), RpcError> {
    if configuration.is_set() && !configuration.is_object() {
        return Err(RpcError::invalid_params("`params.configuration` must be an object."));
    }
    Message::check_keys(configuration, &PUSH_KEYS)?;
    if PUSH_KEYS.iter().any(|key| configuration.get(key).is_set()) { Err(no_push()) } else { Ok(()) }
}

/// A push would have the agent call any URL that a caller names, from inside the agent's network.
fn no_push() -> RpcError {
    RpcError::new(
        a2a::PUSH_NOT_SUPPORTED,
        "The gateway offers no push notifications. Stream or poll instead.",
    )
}
