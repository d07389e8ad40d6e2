//! One request on a link, from its first byte to its reply or cancellation.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;

use super::link::Transport;
use super::router::{Delivery, Mailbox};
use super::{Asker, Error, ErrorKind, Link, Signal};
use crate::budget::Hold;
use crate::generator::Emitter;
use crate::upstream::call::{CallState, Headers};
use crate::wire::json::Val;
use crate::wire::meta::{self, LogLevel};
use crate::wire::{self, Fields, Message, Method, Revision, Rope};

pub type Write<'a> = &'a (dyn Fn(&mut Fields<'_>) + Sync);

/// Long enough to be no limit, and short enough to add to any instant.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: Method,
    /// Writes all parameters but `_meta`.
    pub params: Write<'a>,
    /// The name, URI or task id, for `Mcp-Name`.
    pub subject: Option<&'a str>,
    pub headers: [&'a Headers; 2],
    /// The client's `_meta`. What belongs to its own hop is left out.
    pub meta: Val<'a>,
    /// Writes the capabilities for a modern server. Absent: the gateway's own.
    pub capabilities: Option<Write<'a>>,
    pub log_level: Option<LogLevel>,
    pub progress_token: Option<u64>,
    /// Set for a call that can take questions.
    pub asker: Option<&'a Asker>,
    pub signals: Option<&'a Emitter<Signal>>,
    /// Counts the reply towards its caller's share of the buffered bytes.
    pub held: Option<&'a Hold>,
    /// Is told where the request waits to be written to a child.
    pub state: Option<&'a CallState>,
    /// The longest silence.
    pub timeout: Duration,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, params: Write<'a>) -> Self {
        Self {
            method,
            params,
            subject: None,
            headers: [&[], &[]],
            meta: Val::missing(),
            capabilities: None,
            log_level: None,
            progress_token: None,
            asker: None,
            signals: None,
            held: None,
            state: None,
            timeout: FOREVER,
        }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Gives up the room that was reserved for a reply and that it did not need.
    pub(super) fn settle(&self, reply: &Message) {
        self.held.inspect(|held| held.settle(reply.json().text().len()));
    }

    pub(super) fn add_headers(&self, headers: &mut HeaderMap) {
        self.headers
            .into_iter()
            .flatten()
            .for_each(|(name, value)| drop(headers.insert(name, value.clone())));
    }
}

impl Link {
    /// Runs a request. Dropping the future cancels it upstream.
    pub async fn request(self: &Arc<Self>, request: &Request<'_>) -> Result<Message, Error> {
        let id = self.shared.next_id();
        let mut mailbox = Mailbox::default();
        (mailbox.asker, mailbox.progress_token) = (request.asker.cloned(), request.progress_token);
        let mut running = Running::open(self, id, mailbox)?;
        let modern =
            self.revision.get().map_or(request.method == Method::Discover, |revision| revision.is_modern());
        running.cancellable = self.revision.get().is_some();
        running.closing_cancels = modern && matches!(self.transport, Transport::Streamable(_));

        let mut carrying = pin!(async {
            let body = self.write(id, request, modern);
            match &self.transport {
                Transport::Streamable(channel) => channel.exchange(self, id, request, modern, body).await,
                Transport::Stdio(queue) => {
                    request.state.inspect(|state| state.set_queued(queue.0.clone(), id));
                    queue.push(Some(id), body).map(|()| None)
                }
                Transport::OldSse(channel) => {
                    Box::pin(channel.send(self, body, Some(request))).await.map(|()| None)
                }
            }
        });
        let timeout = request.timeout.min(FOREVER);
        let mut silence = pin!(tokio::time::sleep(timeout));
        let (mut carried, mut asked) = (false, false);
        let reply = loop {
            let delivery = tokio::select! {
                biased;
                delivery = running.next() => delivery,
                outcome = &mut carrying, if !carried => {
                    carried = true;
                    match outcome.transpose() {
                        Some(reply) => break reply,
                        None => continue,
                    }
                }
                () = &mut silence => {
                    let resumed = self.router.lock().last_answer + timeout;
                    if asked && resumed > Instant::now() {
                        silence.as_mut().reset(resumed);
                        continue;
                    }
                    let error = match running.withdraw() {
                        true => Error::unavailable(format!(
                            "timed out: it did not read its input for {}",
                            humantime::format_duration(timeout)
                        )),
                        false if request.held.is_some_and(Hold::is_waiting) => Error::no_room(),
                        false => Error::timed_out(timeout),
                    };
                    return self.breaker().observe(Err(error));
                }
            };
            match delivery {
                Delivery::Reply(reply) => break reply,
                Delivery::Signal(signal) => {
                    asked |= matches!(signal, Signal::Questions(_));
                    // A hung tool may well go on logging.
                    let is_log = matches!(&signal, Signal::Notice(notice) if notice.method() == Method::Log);
                    if let Some(signals) = request.signals {
                        signals.emit(signal).await;
                    }
                    if !is_log {
                        silence.as_mut().reset(Instant::now() + timeout);
                    }
                }
            }
        };
        running.cancellable = false;
        let mut reply = match reply {
            Err(error) if running.withdraw() => Err(Error::new(ErrorKind::SessionLost, error.detail)),
            reply => reply,
        };
        if let Ok(reply) = &mut reply {
            request.settle(reply);
            self.hide_secrets(reply);
        }
        self.breaker().observe(reply)
    }

    fn write(&self, id: u64, request: &Request<'_>, modern: bool) -> Rope {
        const OWN_HOP: &[&str] = &[
            meta::PROGRESS_TOKEN,
            meta::VERSION,
            meta::CAPABILITIES,
            meta::CLIENT_INFO,
            meta::LOG_LEVEL,
            meta::SKILLS,
            meta::GROUPS,
        ];
        wire::request(itoa::Buffer::new().format(id), request.method.as_str(), |params| {
            (request.params)(params);
            let passes_meta =
                || request.meta.members().any(|member| !OWN_HOP.iter().any(|key| member.is(key)));
            if !modern && request.progress_token.is_none() && !passes_meta() {
                return;
            }
            params.key("_meta").fields(|meta| {
                meta.copy(request.meta, OWN_HOP);
                if let Some(token) = request.progress_token {
                    meta.key(meta::PROGRESS_TOKEN).number(token);
                }
                if !modern {
                    return;
                }
                meta.key(meta::VERSION).raw("\"").raw(Revision::MODERN.as_str()).raw("\"");
                meta.key(meta::CLIENT_INFO).raw(meta::IMPLEMENTATION);
                meta.key(meta::CAPABILITIES).fields(|capabilities| match request.capabilities {
                    Some(write) => write(capabilities),
                    None => self.own_capabilities(capabilities, true),
                });
                if let Some(level) = request.log_level {
                    meta.key(meta::LOG_LEVEL).string(level.as_str());
                }
            });
        })
    }

    /// All that some client might do, since servers hide tools from clients that declare less.
    pub(super) fn own_capabilities(&self, capabilities: &mut Fields<'_>, modern: bool) {
        capabilities.key("elicitation").raw(r#"{"form":{},"url":{}}"#);
        capabilities.key("sampling").raw(r#"{"tools":{}}"#);
        if self.shared.config.roots {
            capabilities.key("roots").raw(if modern { "{}" } else { r#"{"listChanged":true}"# });
        }
        if !modern {
            capabilities.key("tasks").raw(
                r#"{"cancel":{},"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}"#,
            );
        }
        capabilities.key("extensions").fields(|extensions| {
            extensions.key(meta::APPS_EXTENSION).raw(r#"{"mimeTypes":["text/html;profile=mcp-app"]}"#);
            if modern {
                extensions.key(meta::TASKS_EXTENSION).raw("{}");
            }
        });
    }
}

/// A request's place in the router. If it is dropped while the server is at work, the server is told.
pub(super) struct Running<'a> {
    link: &'a Arc<Link>,
    id: u64,
    cancellable: bool,
    closing_cancels: bool,
}

impl<'a> Running<'a> {
    pub fn open(link: &'a Arc<Link>, id: u64, mailbox: Mailbox) -> Result<Self, Error> {
        link.router.lock().open(id, mailbox)?;
        Ok(Self { link, id, cancellable: false, closing_cancels: false })
    }

    pub fn next(&self) -> impl Future<Output = Delivery> {
        poll_fn(|cx| self.link.router.lock().poll(self.id, cx))
    }

    /// Takes the request back if none of it has been written, and says whether that was so.
    fn withdraw(&mut self) -> bool {
        let Transport::Stdio(queue) = &self.link.transport else { return false };
        self.link.liveness.abandon();
        let is_unsent = queue.withdraw(self.id);
        self.cancellable &= !is_unsent;
        is_unsent
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let cancel = self.cancellable && !self.closing_cancels && !self.withdraw();
        self.link.router.lock().close(self.id, cancel);
        if cancel {
            self.link.send_later(wire::notification(Method::Cancelled.as_str(), |params| {
                params.key("requestId").number(self.id);
                params.key("reason").string("The client cancelled the request, or it timed out.");
            }));
        }
    }
}
