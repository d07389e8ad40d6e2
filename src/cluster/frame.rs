//! What replicas send each other in HTTP/2 bodies: two lengths, a head of JSON, and a message that passes untouched.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::budget::{Hold, SHARED_WAIT};
use crate::wire::Rope;

pub fn pack(head: &impl Serialize, message: Rope) -> Rope {
    let (head, mut frame) = (serde_json::to_vec(head).unwrap_or_default(), Rope::new());
    frame.raw((head.len() as u32).to_be_bytes()).raw((message.len() as u32).to_be_bytes());
    frame.raw(head).append(message);
    frame
}

pub struct Frames {
    body: Incoming,
    unread: Bytes,
}

impl Frames {
    pub(super) fn new(body: Incoming) -> Self {
        Self { body, unread: Bytes::new() }
    }

    /// The end of the body is an error, since a head always says whether more follows.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<(T, Bytes)> {
        self.next_within(None).await
    }

    /// The same, after a short wait for `held` to get room. A long one would use up the connection's window.
    pub async fn next_within<T: DeserializeOwned>(&mut self, held: Option<&Hold>) -> io::Result<(T, Bytes)> {
        let mut lengths = self.take(8).await?;
        let (head, length) = (self.take(lengths.get_u32() as usize).await?, lengths.get_u32() as usize);
        if let Some(held) = held.filter(|held| !held.try_reserve(length)) {
            drop(tokio::time::timeout(SHARED_WAIT, held.grow(length, Some(length))).await);
        }
        Ok((serde_json::from_slice(&head)?, self.take(length).await?))
    }

    async fn take(&mut self, length: usize) -> io::Result<Bytes> {
        if self.unread.is_empty() && length > 0 {
            self.fill().await?;
        }
        if self.unread.len() >= length {
            return Ok(self.unread.split_to(length));
        }
        let mut whole = BytesMut::with_capacity(length);
        loop {
            whole.extend_from_slice(&self.unread.split_to(self.unread.len().min(length - whole.len())));
            if whole.len() == length {
                return Ok(whole.freeze());
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        let frame = self.body.frame().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        self.unread = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        Ok(())
    }
}
