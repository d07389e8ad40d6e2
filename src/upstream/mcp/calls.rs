//! Writes a call as a request in the era that a session speaks.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::own_resources;
use super::request::Request;
use super::session::Session;
use crate::upstream::backend::{self, Pending};
use crate::upstream::{Call, Error, SessionRecord};
use crate::wire::json::Json;
use crate::wire::meta::{self, LogLevel};
use crate::wire::{Fields, Message, Method, Profile};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn send(session: &Session, call: &Call<'_>) -> Result<Message, Error> {
    let (link, accepts, modern) = (&session.link, &call.accepts, session.is_modern());
    if let Some(level) = accepts.log_level {
        Box::pin(session.want_logs(level)).await;
    }
    // The handshake may have been the first to find a login, or one may have been stored since.
    link.context.admit(call.principal, link.transport.client())?;
    let usual_logs = || (accepts.default_logs && modern && session.has_logging).then_some(LogLevel::INFO);
    let span = call.span(link.context.nodes[link.node].url.as_ref(), Some(session.profile.revision.as_str()));
    let request = Request {
        method: call.method,
        params: &|out| write_params(session, call, out),
        subject: call.method.subject_key().map(|_| call.subject),
        headers: [
            if modern { call.param_headers } else { &[] },
            span.as_ref().map_or(&[], |span| &span.headers),
        ],
        meta: span.as_ref().map_or(call.meta, |span| span.meta.root()),
        capabilities: Some(&|out| write_capabilities(session, call, out)),
        log_level: accepts.log_level.or_else(usual_logs),
        signals: Some(call.signals),
        call: Some(call),
        timeout: call.timeout,
    };
    let outcome = session.request(&request).await;
    span.into_iter().for_each(|span| (span.end)(&outcome));
    outcome
}

fn write_params(session: &Session, call: &Call<'_>, out: &mut Fields<'_>) {
    let subject_key = match call.method {
        Method::Complete => {
            let given = call.params.get("ref");
            out.key("ref").fields(|reference| {
                reference.copy(given, &["name", "uri"]);
                let key = if given.get("type").is("ref/prompt") { "name" } else { "uri" };
                reference.key(key).string(call.subject);
            });
            "ref"
        }
        method => {
            let key = method.subject_key().unwrap_or("uri");
            out.key(key).string(call.subject);
            key
        }
    };
    if call.arguments.is_set() {
        out.key("arguments").value(call.arguments);
    } else if matches!(call.method, Method::CallTool | Method::GetPrompt) {
        // Some SDKs check absent arguments against the schema of an object, and refuse them.
        out.key("arguments").raw("{}");
    }
    out.copy(call.params, &[subject_key, "arguments", "_meta", "requestState", "inputResponses", "task"]);
    if session.is_modern() {
        for (key, value) in [("requestState", &call.round.state), ("inputResponses", &call.round.responses)] {
            value.iter().for_each(|value| _ = out.key(key).shared(value));
        }
    } else if call.method == Method::CallTool {
        // A legacy server runs a tool as a task only when it is asked to.
        if call.accepts.task.is_set() && session.has_tasks {
            out.optional("task", call.accepts.task);
        } else if call.needs_task {
            out.key("task").raw("{}");
        }
    }
}

/// What a modern server is told that the client can do.
fn write_capabilities(session: &Session, call: &Call<'_>, out: &mut Fields<'_>) {
    let declared = call.accepts.capabilities;
    if session.is_curtailed {
        let has_roots = session.link.context.config.roots && declared.get("roots").is_set();
        return session.link.offered.for_client(declared).write_capabilities(out, has_roots);
    }
    out.copy(declared, &["roots", "extensions", "tasks"]);
    if session.link.context.config.roots {
        out.optional("roots", declared.get("roots"));
    }
    // The gateway runs a task itself for a client that cannot.
    let (extensions, has_tasks) = (declared.get("extensions"), session.has_tasks);
    if has_tasks || extensions.is_object() {
        out.key("extensions").fields(|out| {
            out.copy(extensions, &[meta::TASKS_EXTENSION]);
            if has_tasks || call.accepts.tasks_extension {
                out.key(meta::TASKS_EXTENSION).raw("{}");
            }
        });
    }
}

impl backend::Session for Session {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn is_lost(&self) -> bool {
        self.link.is_lost()
    }

    fn record(&self) -> Option<&Arc<SessionRecord>> {
        (!self.link.transport.is_stateless()).then_some(&self.link.record)
    }

    fn call<'a>(&'a self, call: &'a Call<'a>) -> Pending<'a, Message> {
        Box::pin(send(self, call))
    }

    fn cancel_task(self: Arc<Self>, id: String) {
        self.link.context.clone().spawn(async move {
            let params = |params: &mut Fields<'_>| _ = params.key("taskId").string(&id);
            let request = Request { subject: Some(&id), ..Request::new(Method::CancelTask, &params) };
            drop(self.request(&request.within(CANCEL_TIMEOUT)).await);
        });
    }

    fn want_logs(&self, level: LogLevel) -> BoxFuture<'_, ()> {
        Box::pin(self.want_logs(level))
    }

    fn own_resources(self: Arc<Self>) -> BoxFuture<'static, Arc<[Json]>> {
        Box::pin(own_resources::read(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every call allocates and moves this future, so rare branches must be boxed.
    #[test]
    fn the_future_of_a_call_is_small() {
        fn size<'a, F>(_: impl Fn(&'a Session, &'a Call<'a>) -> F) -> usize {
            size_of::<F>()
        }
        assert!(size(send) <= 3072, "it takes {} bytes", size(send));
    }
}
