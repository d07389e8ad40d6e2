//! Tells a caller, in its next tool result, that the session which held its state has ended.

use serde_json::json;

use crate::gateway::request::Request;
use crate::gateway::state::Handle;
use crate::upstream::{Continuity, Loss, Session};
use crate::wire::json::Edits;
use crate::wire::{Message, Method, Rope};

/// `reply` comes from `session`.
pub(super) fn add_note(
    continuity: &Continuity,
    request: &Request,
    handle: &Handle,
    session: &dyn Session,
    reply: Message,
) -> Message {
    let (core, caller, upstream) = (request.core, &request.caller.id, handle.upstream());
    let takes_note = || handle.method == Method::CallTool && reply.content().is_array();
    let Some(record) = session.record().filter(|_| takes_note()) else { return reply };
    if core.cluster.get().is_some_and(|cluster| cluster.take_lost_home(caller)) {
        continuity.lose_home(caller);
    }
    let Some(loss) = continuity.serve(caller, request.session_id(), record) else {
        return reply;
    };
    tracing::warn!(
        upstream = &**upstream.name(),
        caller = &**caller,
        reason = loss.cause(),
        "state was lost"
    );
    core.metrics.state_lost.with_label_values(&[upstream.name()]).inc();
    append(&reply, upstream.name(), loss).unwrap_or(reply)
}

fn append(reply: &Message, upstream: &str, loss: Loss) -> Option<Message> {
    let note = format!(
        "[Note from the gateway: this call ran in a new session of upstream \"{upstream}\", because {}. Any state \
         from your earlier calls to it is lost, such as open pages, variables or a login.]",
        loss.cause()
    );
    let (content, mut blocks, mut edits) = (reply.content(), Rope::new(), Edits::default());
    blocks.array(content.items().map(Some).chain([None]), |out, block| match block {
        Some(block) => _ = out.value(block),
        None => _ = out.json(&json!({ "type": "text", "text": note })),
    });
    edits.replace(content, blocks.into_bytes());
    Message::parse(edits.apply(reply.root()).into_bytes()).ok()
}
