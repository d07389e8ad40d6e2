//! Responses, with their bodies as JSON or as events.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use super::keep_alive::KEEP_ALIVE;
use super::stalled::Paced;
use crate::gateway::{Answer, Detached, Reply};
use crate::generator::Step;
use crate::telemetry::TraceId;
use crate::turns::Outgoing;
use crate::wire::{Rope, RpcError, code, headers, sse};

/// hyper parses a connection's next request into the map of its last response, which should not have to grow.
const USUAL_HEADERS: usize = 12;

/// A response that ends a handler early. It is boxed to keep the handler's results small.
pub type Refusal = Box<Response<Body>>;

/// Marks a response as a refusal that the gateway never saw, with its reason for the audit log.
#[derive(Clone)]
pub struct Refused(pub Box<str>);

pub enum Body {
    Whole(Outgoing),
    Events(Box<Events>),
    Paced(Box<Paced>),
}

pub struct Events {
    unsent: Outgoing,
    answer: Option<Detached>,
    quiet: Pin<Box<Sleep>>,
}

pub fn refusal(status: StatusCode, code: i64, why: &str) -> Response<Body> {
    refuse(Reply::error(status, b"", &RpcError::new(code, why)).because(why))
}

/// Refuses a request for an error in its URL or headers.
pub fn bad_request(error: RpcError) -> Response<Body> {
    refuse(Reply::error(StatusCode::BAD_REQUEST, b"", &error))
}

pub fn wrong_method(allowed: &'static str, why: &str) -> Response<Body> {
    let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED, code::INVALID_REQUEST, why);
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

pub fn refuse(mut reply: Reply) -> Response<Body> {
    let reason = reply.reason.take().unwrap_or_default();
    let mut response = json(reply);
    response.extensions_mut().insert(Refused(reason));
    response
}

/// Adds the trace id to a refusal: a JSON-RPC error, an OAuth error, a page or plain text.
pub fn show_trace(response: &mut Response<Body>, trace: TraceId) {
    let is_json = headers::has_content_type(response.headers(), headers::JSON);
    let Body::Whole(Outgoing::Whole(body)) = response.body_mut() else { return };
    let bytes = body.clone().into_bytes();
    let text = String::from_utf8_lossy(&bytes);
    let traced = match text.rsplit_once("</main>") {
        _ if is_json => [&["error", "message"][..], &["error_description"]]
            .iter()
            .find_map(|path| trace.within(bytes.clone(), path)),
        Some((page, end)) => {
            Some(format!(r#"{page}<p class="muted">Trace id {trace}</p></main>{end}"#).into())
        }
        None => Some(format!("{}\n", trace.after(text.trim_end())).into()),
    };
    traced.into_iter().for_each(|traced| *body = traced);
}

pub fn json(reply: Reply) -> Response<Body> {
    let mut response = match reply.body {
        Some(body) => whole(reply.status, const { HeaderValue::from_static(headers::JSON) }, body),
        None => {
            let mut response = Response::new(Body::Whole(Outgoing::default()));
            *response.status_mut() = reply.status;
            response
        }
    };
    if let Some(session) = reply.session.and_then(|session| HeaderValue::from_str(&session).ok()) {
        response.headers_mut().insert(&headers::SESSION, session);
    }
    if let Some(seconds) = reply.retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

pub fn whole(status: StatusCode, content_type: HeaderValue, body: Rope) -> Response<Body> {
    let mut response = Response::new(Body::Whole(body.into()));
    *response.status_mut() = status;
    *response.headers_mut() = HeaderMap::with_capacity(USUAL_HEADERS);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// A stream that starts with `first`, and goes on with the rest of `answer`.
pub fn events(first: Rope, answer: Option<Answer>) -> Response<Body> {
    let events = Events {
        unsent: event(first),
        answer: answer.map(Answer::detach),
        quiet: Box::pin(sleep(KEEP_ALIVE)),
    };
    let mut response = Response::new(Body::Events(Box::new(events)));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::EVENT_STREAM));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}

fn event(message: Rope) -> Outgoing {
    if message.is_empty() { Rope::from(sse::KEEP_ALIVE.to_owned()) } else { sse::event(message) }.into()
}

impl Events {
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        loop {
            if let Some(piece) = ready!(self.unsent.poll_piece(cx)) {
                return Poll::Ready(Some(piece));
            }
            let Some(answer) = &mut self.answer else { return Poll::Ready(None) };
            self.unsent = match answer.poll_next(cx) {
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(Some(Step::Item(message))) => event(message),
                Poll::Ready(Some(Step::Done(reply))) => {
                    self.answer = None;
                    reply.body.map(event).unwrap_or_default()
                }
                Poll::Pending => {
                    ready!(self.quiet.as_mut().poll(cx));
                    self.quiet.as_mut().reset(Instant::now() + KEEP_ALIVE);
                    event(Rope::default())
                }
            };
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = match self.get_mut() {
            Self::Whole(whole) => whole.poll_piece(cx).map(|piece| piece.map(Ok)),
            Self::Events(events) => events.poll_piece(cx).map(|piece| piece.map(Ok)),
            Self::Paced(paced) => paced.poll_piece(cx),
        };
        piece.map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().upper() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(whole) => whole.size_hint(),
            Self::Events(_) => SizeHint::default(),
            Self::Paced(paced) => paced.size_hint(),
        }
    }
}
