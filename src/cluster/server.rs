//! The listener for other replicas.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Frame;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::{CLAIM, Cluster, Frames, HELLO, Member, WORK, pack};
use super::{CONNECTION_WINDOW, MAX_FRAME, MAX_HEADERS, PING_EVERY, PING_TIMEOUT, STREAM_WINDOW};
use crate::generator::{Generator, Step};
use crate::turns::Outgoing;
use crate::wire::Rope;

/// These bound what a stranger can hold.
const MAX_CONNECTIONS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Does another replica's work, and gives the frames of its answer. Dropping them cancels the work.
pub type Handler = Arc<dyn Fn(HeaderMap, Frames) -> Generator<Rope, Rope> + Send + Sync>;

#[derive(Default)]
struct Body {
    unsent: Outgoing,
    more: Option<Generator<Rope, Rope>>,
}

pub(super) async fn serve(cluster: Arc<Cluster>, listener: TcpListener, handler: Handler) {
    while let Some(accepted) = cluster.closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok(_) if cluster.connections.len() > MAX_CONNECTIONS => {}
            Ok((stream, address)) => {
                let (own, handler) = (cluster.clone(), handler.clone());
                cluster.workers.serve(&cluster.connections, stream, move |stream| async move {
                    if let Err(error) = connection(own, stream, handler).await {
                        tracing::debug!(%address, %error, "a connection to the replicas' listener failed");
                    }
                });
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn connection(cluster: Arc<Cluster>, tcp: TcpStream, handler: Handler) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let accepting = cluster.tls.load().acceptor.accept(tcp);
    let stream = timeout(HANDSHAKE_TIMEOUT, accepting).await??;
    let key =
        stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map_or(Vec::new(), |key| key.to_vec());
    let serving = cluster.clone();
    let service = hyper::service::service_fn(move |request| {
        // The secret that it showed may have been withdrawn since.
        let is_known = serving.tls.load().known.keys.iter().any(|known| **known == *key);
        let (cluster, handler) = (serving.clone(), handler.clone());
        async move {
            let body = if is_known { respond(&cluster, request, handler).await } else { None };
            let status = if body.is_some() { StatusCode::OK } else { StatusCode::FORBIDDEN };
            let mut response = Response::new(body.unwrap_or_default());
            *response.status_mut() = status;
            Ok::<_, Infallible>(response)
        }
    });
    let mut http = Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new())
        .keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME)
        .max_header_list_size(MAX_HEADERS)
        .auto_date_header(false)
        // The other's own bounds hold its streams, and a burst of cancellations is no attack.
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => return Ok(()),
        () = cluster.closing.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    drop(connection.await);
    Ok(())
}

/// `None` if nothing was done.
async fn respond(cluster: &Cluster, request: Request<Incoming>, handler: Handler) -> Option<Body> {
    let (head, body) = request.into_parts();
    let mut frames = Frames::new(body);
    let unsent = if head.uri == WORK {
        // The headers go out with the first frame, in one write.
        let mut more = handler(head.headers, frames);
        match more.next().await {
            Step::Item(unsent) => return Some(Body { unsent: unsent.into(), more: Some(more) }),
            Step::Done(last) => Some(last).filter(|last| !last.is_empty())?,
        }
    } else if head.uri == HELLO {
        let (member, _): (Member, _) = frames.next().await.ok()?;
        if member.id != cluster.id {
            cluster.meet(&member).note_call();
        }
        pack(&cluster.as_member(), Rope::default())
    } else if head.uri == CLAIM {
        pack(&cluster.contest(frames.next().await.ok()?.0), Rope::default())
    } else {
        return None;
    };
    Some(Body { unsent: unsent.into(), more: None })
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        loop {
            if let Some(piece) = ready!(self.unsent.poll_piece(cx)) {
                return Poll::Ready(Some(Ok(Frame::data(piece))));
            }
            let Some(more) = &mut self.more else { return Poll::Ready(None) };
            match ready!(more.poll_next(cx)) {
                Step::Item(frame) => self.unsent = frame.into(),
                Step::Done(last) => (self.unsent, self.more) = (last.into(), None),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_end_stream() && self.more.is_none()
    }
}
