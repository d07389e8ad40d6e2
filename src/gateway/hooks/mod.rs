//! Shows a call to the operator's hooks before it runs, and its result before the caller gets it.
//!
//! Hooks run in order of name, and each sees what the one before it has made of the call. What a tool sends in other
//! ways would get past them. So where a hook checks results, errors go to it too, the gateway follows a task itself,
//! and the text of progress and log messages is left out.

mod exchange;

use std::sync::Arc;

use self::exchange::{Subject, Verdict};
use super::request::{CallError, ErrorKind, HookNote, Request, Side, Target};
use super::state::Hook;
use crate::access::check_repeats;
use crate::config::Phase;
use crate::wire::json::{Json, Val};
use crate::wire::{self, Message, Method, Rope, RpcError, code, meta};

const HAS_RUN: &str = "The tool did run, so repeating the call would repeat its effect. Tell the user.";

/// Leaves any replacement in `target`. Its caller must apply the roles' rules to that again.
pub async fn check_call(request: &Request, target: &mut Target) -> Result<(), CallError> {
    if withholds_results(request, target) && target.asks_for_task(request) {
        let advice = "A hook checks this tool's results, so it cannot run as a task. The call did not run. Call it \
                      again without `task`.";
        return Err(CallError::forbidden(advice).because("A hook's tool cannot run as a task"));
    }
    let Some(guards) = target.guards.clone() else { return Ok(()) };
    for hook in guards.hooks(&request.caller.grant.roles, Phase::Call) {
        let arguments = target.full_arguments(request);
        if hook.is_enforced() {
            check_repeats(arguments.root()).map_err(CallError::ambiguous)?;
        }
        let subject = Subject { request, target, arguments: arguments.root(), result: Val::missing() };
        if let Some(replacement) = consult(hook, subject).await? {
            let unusable =
                |why| failure(hook, Phase::Call, &format!("gave arguments that cannot be used: {why}"));
            let replaced = request.adapter.replace_arguments(request, replacement).map_err(unusable)?;
            target.expanded = Some(Arc::new(replaced));
        }
    }
    Ok(())
}

/// The reply as the caller may have it.
pub async fn check_result(request: &Request, target: &Target, reply: Message) -> Result<Message, CallError> {
    let only_asks = reply.result_type().is("input_required")
        && !(reply.content().exists() || reply.structured_content().exists());
    match only_asks || request.adapter.streams_result(request) {
        true => Ok(reply),
        false => check_reply(request, target, reply).await,
    }
}

/// Shows an upstream's own error as a tool's error, since it may quote as much as a result does.
pub async fn check_error(request: &Request, target: &Target, mut error: CallError) -> CallError {
    if error.kind != ErrorKind::Relayed {
        return error;
    }
    let shown = Rope::object(|out| {
        out.key("content").json(&serde_json::json!([{ "type": "text", "text": error.rpc.message }]));
        out.optional("structuredContent", error.rpc.data());
        out.key("isError").raw("true");
    });
    match replacement(request, target, Json::parse(shown.into_bytes()).unwrap_or_default().root()).await {
        Err(refusal) => return refusal,
        // The hook has seen no other member of the error.
        Ok(None) if withholds_results(request, target) => {
            error.rpc = reworded(&error.rpc, &error.rpc.message, error.rpc.data())
        }
        Ok(None) => {}
        Ok(Some(result)) => {
            let texts = result.root().get("content").items().filter_map(|block| block.get("text").as_text());
            error.rpc = reworded(
                &error.rpc,
                &texts.collect::<Vec<_>>().join("\n"),
                result.root().get("structuredContent"),
            );
        }
    }
    error
}

/// An error with the code of `original`, and nothing else of it.
fn reworded(original: &RpcError, message: &str, data: Val<'_>) -> RpcError {
    let error = Rope::object(|out| {
        out.key("code").number(original.code);
        out.key("message").string(message);
        out.optional("data", data);
    });
    RpcError::read(Json::parse(error.into_bytes()).unwrap_or_default().root())
}

/// What the caller may have of a message that comes ahead of the reply.
pub async fn check_notice(
    request: &Request,
    target: &Target,
    notice: Message,
) -> Result<Option<Message>, CallError> {
    if target.guards.is_some() && request.adapter.streams_result(request) {
        return Box::pin(check_reply(request, target, notice)).await.map(Some);
    }
    Ok(match notice.method() {
        Method::Progress if withholds_results(request, target) => {
            let numbers = wire::notification(Method::Progress.as_str(), |out| {
                let given =
                    [meta::PROGRESS_TOKEN, "progress", "total"].map(|key| (key, notice.params().get(key)));
                given
                    .into_iter()
                    .filter(|(_, it)| it.is_number())
                    .for_each(|(key, it)| out.optional(key, it));
            });
            Some(Message::parse(numbers.into_bytes())?)
        }
        Method::Log | Method::TaskStatus if withholds_results(request, target) => None,
        _ => Some(notice),
    })
}

/// Whether a hook may keep a result from the caller.
#[inline]
pub fn withholds_results(request: &Request, target: &Target) -> bool {
    target.guards.as_ref().is_some_and(|guards| {
        guards.hooks(&request.caller.grant.roles, Phase::Result).any(|hook| hook.is_enforced())
    })
}

async fn check_reply(request: &Request, target: &Target, reply: Message) -> Result<Message, CallError> {
    let Some(result) = replacement(request, target, reply.result()).await? else { return Ok(reply) };
    // It is built anew, since the upstream's message may have a second `result`.
    let replaced = Rope::object(|out| {
        out.copy(reply.root(), &["result"]);
        out.key("result").value(result.root());
    });
    Ok(Message::parse(replaced.into_bytes())?)
}

/// What the hooks put in place of a result, if anything.
async fn replacement(request: &Request, target: &Target, result: Val<'_>) -> Result<Option<Json>, CallError> {
    let (mut arguments, mut replaced) = (None, None::<Json>);
    for hook in
        target.guards.iter().flat_map(|guards| guards.hooks(&request.caller.grant.roles, Phase::Result))
    {
        let arguments = arguments.get_or_insert_with(|| target.full_arguments(request)).root();
        let result = replaced.as_ref().map_or(result, Json::root);
        replaced = consult(hook, Subject { request, target, arguments, result }).await?.or(replaced);
    }
    Ok(replaced)
}

/// Asks one hook, writes down its answer, and gives its replacement if that is to be used.
async fn consult(hook: &Hook, subject: Subject<'_>) -> Result<Option<Json>, CallError> {
    let (request, phase) = (subject.request, subject.phase());
    let (action, reason, outcome) = match subject.put_to(hook).await {
        Ok(Verdict::Allow) => ("allow", None, Ok(None)),
        Ok(Verdict::Replace(replacement)) => ("replace", None, Ok(Some(replacement))),
        Ok(Verdict::Deny(reason)) => ("deny", reason.clone(), Err(denial(hook, phase, reason))),
        Err(error) => {
            let trace_id = request.trace().own.trace;
            tracing::warn!(hook = &*hook.name, reason = error.detail, %trace_id, "a hook gave no usable answer");
            ("error", Some(error.detail.clone()), Err(failure(hook, phase, &error.detail)))
        }
    };
    request.core.metrics.hook_calls.with_label_values(&[&*hook.name, phase.into(), action]).inc();
    if action == "allow" {
        return Ok(None);
    }
    let enforced = hook.is_enforced() && !(action == "error" && hook.settings.fail_open);
    let note = HookNote { hook: hook.name.clone(), phase: phase.into(), action, enforced, reason };
    let notes = &mut request.notes.lock();
    let known = &mut notes.checks().hooks;
    // Each event of a stream would add one.
    if !known.iter().any(|known| (&known.hook, known.phase, known.action) == (&note.hook, note.phase, action))
    {
        known.push(note);
    }
    if enforced { outcome } else { Ok(None) }
}

fn denial(hook: &Hook, phase: Phase, reason: Option<String>) -> CallError {
    let (name, reason) =
        (&hook.name, reason.map_or(String::new(), |reason| format!(" Its reason: {reason:?}.")));
    match phase {
        Phase::Call => CallError::forbidden(format!(
            "The gateway's hook \"{name}\" denied this call, so it did not run.{reason} Change the call, or tell the user."
        ))
        .because(format!("Hook {name} denied the call")),
        Phase::Result => {
            CallError::forbidden(format!("The gateway's hook \"{name}\" withheld the result.{reason} {HAS_RUN}"))
                .caused_by(Side::Client, true)
                .because(format!("Hook {name} withheld the result, after the tool had run"))
        }
    }
}

/// `detail` completes the sentence "The hook …".
fn failure(hook: &Hook, phase: Phase, detail: &str) -> CallError {
    // `Unavailable` invites a retry, which must not follow a call that has run.
    let (kind, effect, advice) = match phase {
        Phase::Call => (ErrorKind::Unavailable, "the call did not run", "Try again later, or tell the user."),
        Phase::Result => (ErrorKind::Failed, "the result is withheld", HAS_RUN),
    };
    let cause = format!("hook \"{}\" {detail}, so {effect}", hook.name);
    CallError::new(kind, RpcError::new(code::INTERNAL, format!("The gateway's {cause}. {advice}")))
        .caused_by(Side::Gateway, phase == Phase::Result)
        .because(format!("The {cause}"))
}
