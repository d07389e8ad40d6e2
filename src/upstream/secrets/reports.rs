//! Finds the part of a message in which an upstream says what went wrong or how its work is going.

use crate::wire::json::Val;
use crate::wire::{Kind, Message, Method};

pub fn report(message: &Message) -> Option<Val<'_>> {
    let body = match message.kind() {
        Kind::Response if !message.result().is_object() => return Some(message.raw_error()),
        Kind::Response if !may_report(message) => return None,
        Kind::Response => message.result(),
        Kind::Notification(Method::Log) => return Some(message.params()),
        Kind::Notification(Method::Progress) => return text(message.params().get("message")),
        Kind::Notification(Method::Cancelled) => return text(message.params().get("reason")),
        Kind::Notification(Method::TaskStatus | Method::TaskChanged) => message.params(),
        _ => return None,
    };
    let error = message.raw_error();
    if error.is_object() {
        return Some(error);
    }
    body.members().find_map(|member| match member {
        _ if member.is("isError") => member.value.is_true().then_some(body),
        _ if member.is("taskId") => of_task(body),
        _ if member.is("task") => of_task(member.value),
        _ => None,
    })
}

/// Spares most results the walk over their members, which a repeated key makes necessary for the others.
fn may_report(response: &Message) -> bool {
    [response.raw_error(), response.is_error(), response.result_task_id(), response.result_task()]
        .iter()
        .any(|it| it.exists())
}

fn of_task(task: Val<'_>) -> Option<Val<'_>> {
    let has_failed = task.get("status").is("failed") || task.get("result").get("isError").is_true();
    if has_failed { Some(task) } else { text(task.get("statusMessage")) }
}

fn text(value: Val<'_>) -> Option<Val<'_>> {
    value.is_string().then_some(value)
}
