//! Puts a request's body under the limits on its size and pace. A handler has no other way to read it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout};

use super::auth::{self, Identified};
use super::{Next, Responding};
use crate::access::Caller;
use crate::budget::Hold;
use crate::front::body::{Refusal, refusal};
use crate::front::connection::Request;
use crate::gateway::{self, Gateway};
use crate::wire::{RpcError, code};

/// A whole body may take this many times the longest pause.
const PAUSES: u32 = 10;
/// A declared length is believed only this far before its bytes arrive.
const TRUSTED_LENGTH: usize = 1 << 20;

pub struct Limited {
    body: Incoming,
    gateway: &'static Gateway,
    max_size: usize,
    longest_pause: Duration,
    /// That of the config by which the caller was judged.
    generation: u64,
}

pub fn body(identified: Identified, mut next: impl Next<(Request<Limited>, Arc<Caller>)>) -> Responding {
    let Identified { request: Request { connection, head, body }, caller, snapshot } = identified;
    let (gateway, generation) = (connection.server.gateway, snapshot.policy.generation);
    let settings = &snapshot.policy.config.server;
    let (max_size, longest_pause) = (settings.max_message_size, settings.read_timeout);
    let body = Limited { body, gateway, max_size, longest_pause, generation };
    next.call((Request { connection, head, body }, caller))
}

impl Limited {
    /// The whole body. A key may be revoked while it arrives, so the caller is judged again at its end.
    pub async fn read(self, caller: &mut Arc<Caller>) -> Result<Bytes, Refusal> {
        let (gateway, generation) = (self.gateway, self.generation);
        let message = collect(self, &caller.id).await?;
        auth::reauthorize(gateway, caller, generation).await?;
        Ok(message)
    }

    /// For a GET that is answered from the catalog: waits for the upstreams of its view, and judges the caller again.
    pub async fn await_view(self, incoming: &mut gateway::Incoming) -> Result<(), Refusal> {
        self.gateway.ready_for_view(&incoming.caller, &incoming.declared).await;
        self.gateway.prepare_for(incoming.reader(), &incoming.declared, None).await;
        auth::reauthorize(self.gateway, &mut incoming.caller, self.generation).await
    }
}

async fn collect(limited: Limited, caller: &Arc<str>) -> Result<Bytes, Refusal> {
    let Limited { mut body, gateway, max_size: limit, longest_pause: pause, .. } = limited;
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut whole, mut started) = (Vec::new(), None);
    let mut held = None;
    let (status, error) = loop {
        if declared.max(whole.len()) > limit {
            break (StatusCode::PAYLOAD_TOO_LARGE, RpcError::new(code::INVALID_REQUEST, too_large(limit)));
        }
        // Most bodies are here already, and need no timer.
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let left = pause
                    .saturating_mul(PAUSES)
                    .saturating_sub(started.get_or_insert_with(Instant::now).elapsed());
                let slow = |_| {
                    refusal(
                        StatusCode::REQUEST_TIMEOUT,
                        code::INVALID_REQUEST,
                        "The body came too slowly (server.read_timeout).",
                    )
                };
                Box::pin(timeout(pause.min(left), body.frame())).await.map_err(slow)?
            }
        };
        let broken = |error| {
            refusal(StatusCode::BAD_REQUEST, code::PARSE, &format!("The body could not be read: {error}."))
        };
        let chunk = match frame.transpose().map_err(broken)?.map(Frame::into_data) {
            None => return Ok(counted(whole, held)),
            Some(Ok(chunk)) => chunk,
            Some(Err(_trailers)) => continue,
        };
        if let Err(busy) = gateway.buffer(caller, &mut held, limit.min(whole.len() + chunk.len()), declared) {
            break (StatusCode::SERVICE_UNAVAILABLE, busy);
        }
        if whole.is_empty() && body.is_end_stream() && chunk.len() <= limit {
            return Ok(counted(chunk, held));
        }
        whole.reserve(declared.min(TRUSTED_LENGTH).saturating_sub(whole.len()));
        whole.extend_from_slice(&chunk);
    };
    // A client that is still sending would see a reset in place of the refusal.
    tokio::spawn(timeout(
        Duration::from_secs(2),
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
    Err(refusal(status, error.code, &error.message).into())
}

fn counted<T: AsRef<[u8]> + Into<Bytes> + Send + 'static>(bytes: T, held: Option<Hold>) -> Bytes {
    match held {
        Some(held) => held.attach(bytes),
        None => bytes.into(),
    }
}

/// Why a client's message is refused, on any listener.
pub fn too_large(limit: usize) -> String {
    format!(
        "The message is larger than the limit of {} (server.max_message_size).",
        bytesize::ByteSize(limit as u64)
    )
}
