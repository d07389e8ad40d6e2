//! Gives up on HTTP/2 responses whose window stays closed: on one large response by itself, and on a connection
//! where nothing at all is read.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as _, SizeHint};
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::socket::gave_up;
use crate::budget::SMALL_RESULT;
use crate::front::body::Body;

/// The usual size of an HTTP/2 frame.
const FRAME: usize = 16 << 10;

/// Counts the pieces of one connection's responses.
#[derive(Default)]
pub struct Backlog {
    has_had_request: AtomicBool,
    made: AtomicUsize,
    written: AtomicUsize,
}

/// Counts as written when it is dropped.
pub struct Piece(Bytes, Arc<Backlog>);

pub enum Paced {
    Small(Body, Piece),
    /// It is fed a frame at a time, by a task that gives up on a closed window.
    Fed {
        /// `None` marks the end, so that a body that was given up does not pass for a whole one.
        frames: mpsc::Receiver<Option<Bytes>>,
        size: SizeHint,
        _feeding: AbortOnDropHandle<Option<()>>,
    },
}

impl Backlog {
    pub fn pace(self: &Arc<Self>, mut body: Body, patience: Duration) -> Body {
        let size = body.size_hint();
        if size.upper().is_some_and(|size| size <= SMALL_RESULT as u64) {
            return Body::Paced(Box::new(Paced::Small(body, self.piece(Bytes::new()))));
        }
        let ((sender, frames), backlog) = (mpsc::channel(1), self.clone());
        let feeding = tokio::spawn(async move {
            let send =
                async |frame| timeout(patience, sender.send(frame)).await.map_err(|_| gave_up()).ok()?.ok();
            while let Some(piece) = body.frame().await {
                // Copies, since a slice that the connection still holds would keep the whole message.
                for frame in piece.ok()?.into_data().ok()?.chunks(FRAME) {
                    send(Some(Bytes::from_owner(backlog.piece(Bytes::copy_from_slice(frame))))).await?;
                }
            }
            send(None).await
        });
        Body::Paced(Box::new(Paced::Fed { frames, size, _feeding: AbortOnDropHandle::new(feeding) }))
    }

    pub fn note_request(&self) {
        self.has_had_request.store(true, Relaxed);
    }

    /// Returns if no request comes within `patience`, or when something has waited that long and nothing was written
    /// meanwhile. hyper's own timeout starts only once it knows which protocol it is reading.
    pub async fn silent(self: Arc<Self>, patience: Duration) {
        sleep(patience).await;
        while self.has_had_request.load(Relaxed) {
            let written = self.written.load(Relaxed);
            let is_behind = self.made.load(Relaxed) > written;
            sleep(patience).await;
            if is_behind && self.written.load(Relaxed) == written {
                return drop(gave_up());
            }
        }
    }

    fn piece(self: &Arc<Self>, bytes: Bytes) -> Piece {
        self.made.fetch_add(1, Relaxed);
        Piece(bytes, self.clone())
    }
}

impl Paced {
    pub fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        Poll::Ready(match self {
            Self::Small(body, Piece(_, backlog)) => ready!(Pin::new(body).poll_frame(cx))
                .map(|frame| Ok(Bytes::from_owner(backlog.piece(frame?.into_data().unwrap_or_default())))),
            Self::Fed { frames, .. } => {
                ready!(frames.poll_recv(cx)).ok_or(io::ErrorKind::TimedOut.into()).transpose()
            }
        })
    }

    pub fn size_hint(&self) -> SizeHint {
        match self {
            Self::Small(body, _) => body.size_hint(),
            Self::Fed { size, .. } => *size,
        }
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.1.written.fetch_add(1, Relaxed);
    }
}
