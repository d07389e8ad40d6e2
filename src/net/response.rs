//! A response whose body is still to be read, within the budget for buffered bytes.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, SET_COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode};
use http_body::Body as _;
use hyper::body::Incoming;

use super::coding::{self, Step};
use super::error::{Error, ErrorKind};
use super::http2;
use super::pool::{Connection, Http1, Pool};
use crate::budget::{Hold, SMALL_RESULT};
use crate::turns::Turn;
use crate::wire::sse::{Decoder, Event};
use crate::wire::{self, headers};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Whether it has succeeded, and its body is an event stream.
    pub is_event_stream: bool,
    pub sets_cookies: bool,
    body: Incoming,
    /// Absent for a body that is not compressed.
    decoder: Option<Box<coding::Decoder>>,
    turn: Turn,
    connection: Option<Box<Http1>>,
    _stream: Option<http2::Stream>,
    pool: Arc<Pool>,
}

impl Response {
    pub(super) fn new(response: http::Response<Incoming>, connection: Connection, pool: Arc<Pool>) -> Self {
        let (head, body) = response.into_parts();
        let (connection, _stream) = match connection {
            Connection::Http1(connection) => (Some(connection), None),
            Connection::Http2(stream) => (None, Some(stream)),
        };
        // One pass over a few headers costs less than looking up each name.
        let (mut is_event_stream, mut sets_cookies, mut is_coded) = (false, false, false);
        for (name, value) in &head.headers {
            is_event_stream |= name == CONTENT_TYPE && headers::names_type(value, headers::EVENT_STREAM);
            sets_cookies |= name == SET_COOKIE;
            is_coded |= name == CONTENT_ENCODING;
        }
        Self {
            status: head.status,
            is_event_stream: is_event_stream && head.status.is_success(),
            sets_cookies,
            decoder: if is_coded { coding::Decoder::of(&head.headers).map(Box::new) } else { None },
            headers: head.headers,
            body,
            turn: Turn::default(),
            connection,
            _stream,
            pool,
        }
    }

    /// Why a response that its reader cannot use is a failure.
    #[cold]
    pub fn error(&self) -> Error {
        let (status, mut error) = (self.status, Error::status(self.status));
        if self.headers.get("cf-mitigated").is_some_and(|value| value == "challenge") {
            let remedy = "The site's owner must exempt this path or the gateway's address";
            let detail =
                format!("is behind a CDN that sets a challenge for browsers (HTTP {status}). {remedy}");
            return Error::unavailable(detail).lasting();
        }
        if status == StatusCode::MISDIRECTED_REQUEST {
            error.detail.push_str(", so it does not serve the host that its URL names");
            return error.lasting();
        }
        if self.is_web_page() {
            error.detail.push_str(match status.as_u16() {
                200..=299 => " with a web page. Check its URL, and whether a proxy wants a browser to sign in",
                403 => ", or a firewall or a CDN in front of it blocks the gateway, since the answer is a web page",
                _ => " with a web page, which may come from a proxy or a CDN in front of it",
            });
        }
        error
    }

    /// Why the body, which did not parse for this reason, is a failure.
    #[cold]
    pub fn unreadable(&self, why: impl std::fmt::Display) -> Error {
        if self.is_web_page() {
            Error::new(ErrorKind::Invalid, self.error().detail).lasting()
        } else {
            Error::invalid(why)
        }
    }

    pub fn is_web_page(&self) -> bool {
        headers::has_content_type(&self.headers, "text/html")
    }

    /// The next part of the body, decoded. At its end the connection goes back to the pool.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            self.turn.end_if_due().await;
            match self.decoder.as_mut().map(|decoder| decoder.step()).transpose()? {
                Some(Step::Decoded(data)) => {
                    self.turn.count(data.len());
                    return Ok(Some(data));
                }
                Some(Step::Worked(bytes)) => {
                    self.turn.count(bytes);
                    continue;
                }
                Some(Step::NeedsInput) | None => {}
            }
            let frame = poll_fn(|cx| match (Pin::new(&mut self.body).poll_frame(cx), &mut self.connection) {
                (Poll::Pending, Some(connection)) => {
                    connection.drive(cx);
                    Pin::new(&mut self.body).poll_frame(cx)
                }
                (frame, _) => frame,
            });
            let frame = match frame.await.transpose() {
                Ok(frame) => frame,
                Err(error) if self.ends_with(&error) => return Ok(None),
                Err(error) => return Err(Error::interrupted(&error)),
            };
            if (frame.is_none() || self.body.is_end_stream())
                && let Some(connection) = self.connection.take()
            {
                self.pool.put_back(connection);
            }
            match (frame.map(http_body::Frame::into_data), &mut self.decoder) {
                (None, _) => return Ok(None),
                (Some(Ok(data)), Some(decoder)) => decoder.push(data),
                (Some(Ok(data)), None) => {
                    self.turn.count(data.len());
                    return Ok(Some(data));
                }
                (Some(Err(_trailers)), _) => {}
            }
        }
    }

    /// Whether a body with no length has ended with its connection. Many servers close without telling TLS.
    #[cold]
    fn ends_with(&self, error: &hyper::Error) -> bool {
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
        self.connection.is_some()
            && ![CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|name| self.headers.contains_key(name))
            && cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::UnexpectedEof)
    }

    /// The next message of an event stream, once `held` has room for it. `limit` is that of `events`.
    pub async fn next_event(
        &mut self,
        events: &mut Decoder,
        limit: usize,
        held: Option<&Hold>,
    ) -> Result<Option<Bytes>, Error> {
        loop {
            match events.pop() {
                Some(Event::Message(text)) => return Ok(Some(text)),
                Some(Event::Endpoint(_)) => {}
                None if !events.is_overflowing() => match self.chunk_of(events.buffered(), None, held).await?
                {
                    Some(chunk) => events.push(chunk),
                    None => return Ok(None),
                },
                _ => return Err(Error::too_large(limit)),
            }
        }
    }

    /// The next part of a message that has `size` bytes so far, once `held` has room for it.
    async fn chunk_of(
        &mut self,
        size: usize,
        length: Option<usize>,
        held: Option<&Hold>,
    ) -> Result<Option<Bytes>, Error> {
        let Some(held) = held else { return self.chunk().await };
        let chunk = match held.bytes() > size {
            true => Box::pin(self.chunk_or_pause(size, held)).await?,
            false => self.chunk().await?,
        };
        if let Some(chunk) = &chunk {
            held.grow(size + chunk.len(), length).await;
        }
        Ok(chunk)
    }

    /// Room that is reserved for bytes which do not come is of more use to others.
    async fn chunk_or_pause(&mut self, size: usize, held: &Hold) -> Result<Option<Bytes>, Error> {
        if let Ok(chunk) = tokio::time::timeout(LONGEST_PAUSE, self.chunk()).await {
            return chunk;
        }
        held.pause(size);
        self.chunk().await
    }

    /// The whole body, copied only if it came in several parts.
    pub async fn collect(&mut self, limit: usize) -> Result<Bytes, Error> {
        self.collect_within(limit, None).await
    }

    /// The same, but it reads only as fast as `held` gets room.
    pub async fn collect_within(&mut self, limit: usize, held: Option<&Hold>) -> Result<Bytes, Error> {
        // The length of a compressed body says nothing of what it holds.
        let is_plain = self.decoder.is_none();
        let expected = if is_plain { self.body.size_hint().lower() } else { 0 };
        let expected = usize::try_from(expected).unwrap_or(usize::MAX);
        let mut whole = Vec::new();
        while expected.max(whole.len()) <= limit {
            match self.chunk_of(whole.len(), Some(expected).filter(|length| *length > 0), held).await? {
                Some(chunk)
                    if is_plain && whole.is_empty() && self.body.is_end_stream() && chunk.len() <= limit =>
                {
                    return Ok(chunk);
                }
                Some(chunk) => {
                    // Only a result that is past the small size has its room.
                    let is_small = whole.len() + chunk.len() <= SMALL_RESULT;
                    let room = if is_small { expected.min(2 * SMALL_RESULT) } else { expected };
                    whole.reserve_exact(room.saturating_sub(whole.len()));
                    wire::append(&mut whole, &chunk, limit);
                }
                None => return Ok(wire::finish(whole)),
            }
        }
        Err(Error::too_large(limit))
    }

    /// Ends a response of which only the status matters.
    pub fn acknowledge(self) -> Result<(), Error> {
        let outcome = if self.status.is_success() { Ok(()) } else { Err(self.error()) };
        self.finish();
        outcome
    }

    /// Reads what little is left, so that the connection can be used again.
    pub fn finish(mut self) {
        if self.connection.is_some() {
            drop(self.chunk().now_or_never());
        }
        // A part that was ready need not have been the last.
        if self.connection.is_some() {
            tokio::spawn(tokio::time::timeout(
                Duration::from_secs(1),
                async move { self.collect(4096).await },
            ));
        }
    }
}
