//! Finds the part of a message in which an upstream says what went wrong or how its work is going.

use crate::wire::json::Val;
use crate::wire::{Kind, Message, Method};

pub fn report(message: &Message) -> Option<Val<'_>> {
    let (body, is_error, id, task) = match message.kind() {
        Kind::Response if !message.result().is_object() => return Some(message.raw_error()),
        Kind::Response => {
            (message.result(), message.is_error(), message.result_task_id(), message.result_task())
        }
        Kind::Notification(Method::Log) => return Some(message.params()),
        Kind::Notification(Method::Progress) => return text(message.params().get("message")),
        Kind::Notification(Method::Cancelled) => return text(message.params().get("reason")),
        Kind::Notification(Method::TaskStatus | Method::TaskChanged) => {
            (message.params(), message.params().get("isError"), message.task_id(), message.task())
        }
        _ => return None,
    };
    match message.raw_error() {
        error if error.is_object() => Some(error),
        _ if is_error.is_true() => Some(body),
        _ => [(id, body), (task, task)]
            .into_iter()
            .filter(|(sign, _)| sign.exists())
            .find_map(|(_, task)| of_task(task)),
    }
}

fn of_task(task: Val<'_>) -> Option<Val<'_>> {
    let has_failed = task.get("status").is("failed") || task.get("result").get("isError").is_true();
    if has_failed { Some(task) } else { text(task.get("statusMessage")) }
}

fn text(value: Val<'_>) -> Option<Val<'_>> {
    value.is_string().then_some(value)
}
