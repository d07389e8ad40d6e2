//! Sorts the notifications and requests that a server sends.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::link::Link;
use super::questions;
use super::router::Delivery;
use crate::upstream::Signal;
use crate::wire::json::Val;
use crate::wire::{Kind, Message, Method, meta};

/// `origin` is the request on whose own stream the message came.
pub fn receive(link: &Arc<Link>, message: Message, origin: Option<u64>) {
    match message.kind() {
        // A server that cannot parse a handshake cannot read its id either. No caller's request is running yet.
        Kind::Response if link.revision.get().is_none() && message.error().is_some() => {
            link.router.lock().refuse_oldest(message);
        }
        // A reply to some other id has no business on a request's own stream: it could be put into another caller's call.
        Kind::Response => {}
        Kind::Notification(method) => notice(link, method, message, origin),
        Kind::Request(_) => questions::serve(link, &message, origin),
    }
}

fn notice(link: &Link, method: Method, mut message: Message, origin: Option<u64>) {
    link.hide_secrets(&mut message);
    let params = message.params();
    let subscription = own_number(message.meta().get(meta::SUBSCRIPTION_ID));
    let target = match method {
        Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged => {
            link.resource_changes.fetch_add(u64::from(method == Method::ResourcesChanged), Ordering::Relaxed);
            link.is_compared.fetch_and(method == Method::ResourcesChanged, Ordering::Relaxed);
            link.context.stale.notify_one();
            if method == Method::ResourcesChanged || link.context.is_personal() {
                link.offer(Signal::Notice(message));
            }
            return;
        }
        _ if subscription.is_some() => subscription,
        Method::Progress => own_number(params.get(meta::PROGRESS_TOKEN))
            .and_then(|token| link.router.lock().owner_of_token(token)),
        Method::Cancelled => {
            let key = String::from_utf8_lossy(params.get("requestId").raw());
            return link.router.lock().broadcast(&message, |mailbox| mailbox.has_asked(&key));
        }
        Method::ResourceUpdated => {
            let uri = params.get("uri").as_str().unwrap_or_default();
            let covers = |watched: &String| covers(watched, &uri);
            return link
                .router
                .lock()
                .broadcast(&message, |mailbox| mailbox.watches.as_ref().is_some_and(covers));
        }
        // Tasks outlive calls, so a running call says nothing about whose task this is.
        Method::TaskStatus if origin.is_none() => return link.offer(Signal::Notice(message)),
        _ => {
            let unclaimed = link.router.lock().route(Signal::Notice(message), origin);
            return unclaimed.into_iter().for_each(|signal| link.offer(signal));
        }
    };
    if let Some(id) = target {
        link.router.lock().deliver(id, Delivery::Signal(Signal::Notice(message)));
    }
}

/// One of the gateway's own ids or tokens. Some servers send a number back as a string.
pub fn own_number(value: Val<'_>) -> Option<u64> {
    value.as_number().or_else(|| value.as_str()?.parse().ok())
}

/// An update may be about a part of what was subscribed to.
fn covers(watched: &str, updated: &str) -> bool {
    updated
        .strip_prefix(watched)
        .is_some_and(|rest| rest.is_empty() || watched.ends_with('/') || rest.starts_with(['/', '#', '?']))
}
