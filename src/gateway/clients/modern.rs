//! Clients of MCP 2026-07-28. They keep no session, and each request says what its client can do.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;

use super::{connecting, errors, hello, methods};
use crate::catalog::Tool;
use crate::gateway::bridge::{self, find_watchable_task};
use crate::gateway::forwarding::{Destination, Forwarding, forward};
use crate::gateway::parts::Gateway;
use crate::gateway::request::{Adapter, Caching, CallError, Out, Output, Pending, Questions, Reply, Request};
use crate::gateway::resolve;
use crate::gateway::resources;
use crate::gateway::sessions::Inbox;
use crate::gateway::state::Handle;
use crate::gateway::subscriptions::{LISTS, MAX_SUBSCRIPTIONS, Stream, Watch, tag};
use crate::telemetry::Outcome;
use crate::wire::json::Val;
use crate::wire::meta::{self, LogLevel};
use crate::wire::{self, Fields, Message, Method, Revision, Rope, RpcError, code};

/// How long a client may keep a list without asking again.
const LIST_TTL_MS: u64 = 30_000;

pub struct Modern;

pub fn run<'a>(gateway: &'static Gateway, request: &'a Arc<Request>, out: &'a Out) -> Pending<'a> {
    match request.method {
        method if !method.exists_in(true) => methods::fail(methods::not_found(request)),
        Method::Discover => Box::pin(discover(request)),
        Method::Listen => Box::pin(listen(gateway, request, out)),
        _ if request.part(Message::input_responses).is_set() => Box::pin(async move {
            connecting::await_answered(request).await?;
            methods::run(gateway, request, out).await
        }),
        _ => methods::run(gateway, request, out),
    }
}

impl Adapter for Modern {
    fn api(&self) -> &'static str {
        "mcp"
    }

    fn encode(&self, request: &Request, output: Output) -> Reply {
        match output {
            Output::Upstream(target, reply) => Reply::result(request.id().raw(), |out| {
                bridge::write_result(out, request, &target, &reply, false)
            }),
            Output::Own(members, caching) => {
                own_result(request, Outcome::Ok, caching, |out| out.members(&members))
            }
            Output::InputRequired(members) => {
                own_result(request, Outcome::InputRequired, Caching::Unsaid, |out| out.members(&members))
            }
            Output::Encoded(reply) => reply,
        }
    }

    fn encode_error(&self, request: &Request, error: CallError) -> Reply {
        if let Some(question) = connecting::ask(request, &error) {
            return Reply { reason: error.reason, ..self.encode(request, question) };
        }
        errors::encode(request, error, |code| match code {
            code::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        })
    }

    fn encode_notice(&self, request: &Request, handle: &Handle, notice: &Message) -> Option<Rope> {
        bridge::encode_notice(request, handle, notice)
    }

    fn protocol_version(&self, _: &Request) -> Option<&'static str> {
        Some(Revision::MODERN.as_str())
    }

    fn questions(&self) -> Questions {
        Questions::InResult
    }

    fn capabilities<'a>(&self, request: &'a Request) -> Val<'a> {
        request.part(Message::capabilities)
    }

    fn log_level(&self, request: &Request) -> Option<LogLevel> {
        LogLevel::read(request.meta().get(meta::LOG_LEVEL))
    }

    fn check_call(&self, request: &Request, tool: &Tool) -> Result<(), RpcError> {
        let Some(headers) = &request.headers else { return Ok(()) };
        tool.offer.header_params.iter().try_for_each(|param| {
            // A call that gives both names of an argument is refused later, with its own reason.
            match tool.offer.renaming.as_ref().map(|renaming| renaming.restore(request.arguments())) {
                Some(Ok(Some(restored))) => param.check(headers, restored.root()),
                Some(Err(_)) => Ok(()),
                _ => param.check(headers, request.arguments()),
            }
        })
    }

    fn may_show_pages(&self) -> bool {
        true
    }

    fn takes_any_output(&self) -> bool {
        true
    }

    fn for_replica(&self, request: &Request) -> Option<(&'static str, Bytes)> {
        methods::for_replica(request)
    }
}

fn own_result(
    request: &Request,
    outcome: Outcome,
    caching: Caching,
    write: impl FnOnce(&mut Fields<'_>),
) -> Reply {
    Reply::result(request.id().raw(), |out| {
        write(out);
        if caching != Caching::Unsaid {
            let is_kept = caching == Caching::Briefly;
            out.key("ttlMs").number(if is_kept { LIST_TTL_MS } else { 0 });
            out.key("cacheScope").string(if is_kept && request.is_public() { "public" } else { "private" });
        }
        out.key("resultType").string(if outcome == Outcome::InputRequired {
            "input_required"
        } else {
            "complete"
        });
        out.key("_meta").fields(|meta| _ = meta.key(meta::SERVER_INFO).raw(meta::IMPLEMENTATION));
        outcome
    })
}

async fn discover(request: &Arc<Request>) -> Result<Output, CallError> {
    let scope = resolve::scope(request).await?;
    Ok(Output::Encoded(own_result(request, Outcome::Ok, Caching::Briefly, |result| {
        result.key("supportedVersions").json(&Revision::ALL.map(Revision::as_str));
        hello::describe(result, request, &scope, Revision::MODERN);
    })))
}

/// `subscriptions/listen`. It runs at its caller's home, and ends with a result when either replica stops.
async fn listen(gateway: &'static Gateway, request: &Arc<Request>, out: &Out) -> Result<Output, CallError> {
    resolve::await_ready(request).await?;
    let forwarded = match Forwarding::of(request) {
        Some(_) => {
            gateway.closing.run_until_cancelled(Box::pin(forward(request, Destination::HOME, out))).await
        }
        None => Some(Ok(None)),
    };
    match forwarded {
        Some(Ok(None)) => listen_here(gateway, request, out).await?,
        Some(Ok(Some(reply))) => return Ok(Output::Encoded(reply)),
        Some(Err(error)) if !error.may_have_run => return Err(error),
        Some(Err(_)) | None => {}
    }
    Ok(Output::Encoded(Reply::ok(wire::response(request.id().raw(), |result| {
        result.key("resultType").string("complete");
        tag(request.id(), result);
    }))))
}

async fn listen_here(gateway: &'static Gateway, request: &Arc<Request>, out: &Out) -> Result<(), CallError> {
    let (scope, links) = (resolve::scope(request).await?, &gateway.calls.links);
    let filter = request.params().get("notifications");
    if !filter.is_object() || !request.streams {
        return Err(RpcError::invalid_params(
            "`params.notifications` must be an object, and the client must accept text/event-stream.",
        )
        .into());
    }
    if filter.get("taskIds").items().next().is_some() {
        request.capabilities().require_tasks()?;
    }
    let inbox = Arc::<Inbox>::default();
    let mut stream = Stream::new(
        request.core,
        &gateway.audience,
        request.reader(),
        request.client_id(),
        &request.declared,
        &inbox,
        request.id(),
    );
    stream.wanted = LISTS.map(|(key, _)| filter.get(key).is_true());
    stream.start_from(&scope);

    let mut watches = Vec::new();
    for key in ["resourceSubscriptions", "taskIds"] {
        let subjects: BTreeSet<String> =
            filter.get(key).items().filter_map(Val::as_string).take(MAX_SUBSCRIPTIONS + 1).collect();
        if subjects.len() > MAX_SUBSCRIPTIONS {
            return Err(
                RpcError::invalid_params(format!("`{key}` may have {MAX_SUBSCRIPTIONS} entries.")).into()
            );
        }
        let is_resource = key == "resourceSubscriptions";
        join_all(
            subjects.iter().filter(|_| is_resource).map(|uri| resources::locate(links, request, &scope, uri)),
        )
        .await;
        let watch = |subject: &str| {
            let handle = match is_resource {
                true => links.handle(request, &scope, Method::Subscribe, subject).ok(),
                false => find_watchable_task(request, &scope, subject),
            };
            Watch::new(request, handle?, subject, &inbox).ok()
        };
        watches.extend(subjects.into_iter().filter_map(|subject| Some((key, watch(&subject)?, subject))));
    }
    drop(scope);
    let started = join_all(watches.into_iter().map(|(key, watch, subject)| async move {
        Some((key, subject, watch.start(&gateway.watches).await.ok()?))
    }));
    let running: Vec<_> = started.await.into_iter().flatten().collect();

    let acknowledgement = stream.notification(Method::Acknowledged, |params| {
        params.key("notifications").fields(|honoured| {
            LISTS
                .iter()
                .zip(stream.wanted)
                .filter(|(_, wanted)| *wanted)
                .for_each(|((key, _), _)| _ = honoured.key(key).raw("true"));
            for key in ["resourceSubscriptions", "taskIds"] {
                let subjects: Vec<&String> =
                    running.iter().filter(|(of, ..)| *of == key).map(|(_, subject, _)| subject).collect();
                if !subjects.is_empty() {
                    honoured.key(key).json(&subjects);
                }
            }
        });
    });
    out.emit(acknowledgement).await;
    stream.run(out).await;
    Ok(())
}
