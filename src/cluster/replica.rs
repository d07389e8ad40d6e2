//! Another replica, and the one HTTP/2 connection to it.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::{HeaderMap, Request, Uri};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{CONNECTION_WINDOW, MAX_FRAME, PING_EVERY, PING_TIMEOUT, STREAM_WINDOW};
use super::{Cluster, Frames, HELLO, Member, ReplicaId, WORK, pack};
use crate::turns::Outgoing;
use crate::wire::Rope;

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// For a replica that answers pings and nothing else. One that hangs altogether is given up sooner.
const ASK_TIMEOUT: Duration = Duration::from_secs(15);
/// A replica may have written one more heartbeat just before it died, but not two.
const HEARTBEATS_IF_ALIVE: u8 = 2;

pub struct Replica {
    pub id: ReplicaId,
    pub address: SocketAddr,
    state: Mutex<State>,
    dialling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    sender: Option<SendRequest<Outgoing>>,
    last_heartbeat: u64,
    /// While it cannot be connected to: the heartbeats that it has written since.
    failed: Option<u8>,
    is_leaving: bool,
}

/// Why a replica gave no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lost {
    /// Nothing was sent, and what lived on it is lost.
    Gone,
    /// Nothing was sent. It is alive, so what lives on it must not be started anew elsewhere.
    Unreachable,
    /// The request may have run.
    Interrupted,
}

impl Cluster {
    /// Sends work for the other's [`Handler`](super::Handler).
    pub async fn send(&self, to: &Replica, headers: HeaderMap, frame: Rope) -> Result<Frames, Lost> {
        self.send_at(to, WORK, headers, frame).await
    }

    /// The same, for a question with one answer, which is safe to repeat.
    pub async fn ask<T: DeserializeOwned>(&self, to: &Replica, question: &impl Serialize) -> Result<T, Lost> {
        self.ask_at(to, WORK, question).await
    }

    pub(super) async fn ask_at<T: DeserializeOwned>(
        &self,
        to: &Replica,
        path: &'static str,
        question: &impl Serialize,
    ) -> Result<T, Lost> {
        let ask = async || {
            let mut frames =
                self.send_at(to, path, HeaderMap::new(), pack(question, Rope::default())).await?;
            frames.next().await.map(|(answer, _)| answer).map_err(|_| Lost::Interrupted)
        };
        let asking = async {
            match ask().await {
                Err(Lost::Interrupted) => {
                    to.disconnect();
                    ask().await
                }
                answer => answer,
            }
        };
        timeout(ASK_TIMEOUT, asking).await.unwrap_or(Err(Lost::Interrupted))
    }

    /// Connects, unless that is done or under way.
    pub(super) async fn redial(&self, to: &Replica) {
        match to.dialling.try_lock() {
            Ok(_turn) if !to.is_connected() => self.dial(to).await,
            _ => {}
        }
    }

    async fn send_at(
        &self,
        to: &Replica,
        path: &'static str,
        headers: HeaderMap,
        frame: Rope,
    ) -> Result<Frames, Lost> {
        let mut request = request(path, frame);
        *request.headers_mut() = headers;
        for _ in 0..2 {
            match self.sender(to).await?.try_send_request(request).await {
                Ok(response) if response.status().is_success() => {
                    return Ok(Frames::new(response.into_body()));
                }
                Ok(_) => break,
                Err(mut error) => request = error.take_message().ok_or(Lost::Interrupted)?,
            }
            to.disconnect();
        }
        to.disconnect();
        Err(Lost::Unreachable)
    }

    async fn sender(&self, to: &Replica) -> Result<SendRequest<Outgoing>, Lost> {
        if let Some(known) = to.connection() {
            return known;
        }
        let _turn = to.dialling.lock().await;
        if to.connection().is_none() {
            Box::pin(self.dial(to)).await;
        }
        to.connection().unwrap_or(Err(Lost::Unreachable))
    }

    async fn dial(&self, to: &Replica) {
        let outcome = timeout(DIAL_TIMEOUT, self.connect(to)).await.unwrap_or_else(|late| Err(late.into()));
        let (mut state, address) = (to.state.lock(), to.address);
        match outcome {
            Ok(sender) => {
                (state.sender, state.failed) = (Some(sender), None);
                self.epoch.fetch_add(1, Ordering::Relaxed);
                tracing::info!(%address, "connected to a replica");
            }
            Err(error) if state.failed.is_none() => {
                state.failed = Some(0);
                if !state.is_leaving {
                    tracing::warn!(%address, %error, "lost a replica");
                }
            }
            Err(_) => {}
        }
    }

    async fn connect(&self, to: &Replica) -> io::Result<SendRequest<Outgoing>> {
        let tcp = TcpStream::connect(to.address).await?;
        tcp.set_nodelay(true)?;
        let stream = self.tls.load_full().connector.connect(to.address.ip().into(), tcp).await?;
        let (mut sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .max_local_error_reset_streams(None)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection);
        let hello = sender.send_request(request(HELLO, pack(&self.as_member(), Rope::default()))).await;
        let (member, _): (Member, _) =
            Frames::new(hello.map_err(io::Error::other)?.into_body()).next().await?;
        if member.id != to.id {
            return Err(io::Error::other("another replica has its address"));
        }
        to.note(&member);
        Ok(sender)
    }
}

fn request(path: &'static str, frame: Rope) -> Request<Outgoing> {
    let mut request = Request::new(frame.into());
    (*request.method_mut(), *request.uri_mut()) = (http::Method::POST, Uri::from_static(path));
    request
}

impl Replica {
    pub(super) fn new(member: &Member) -> Self {
        Self { id: member.id, address: member.address, state: Mutex::default(), dialling: Default::default() }
    }

    pub(super) fn note(&self, member: &Member) {
        self.state.lock().is_leaving |= member.is_leaving;
    }

    pub(super) fn note_heartbeat(&self, heartbeat: u64) {
        let mut state = self.state.lock();
        if heartbeat > state.last_heartbeat {
            (state.last_heartbeat, state.failed) =
                (heartbeat, state.failed.map(|heartbeats| heartbeats.saturating_add(1)));
            if state.failed == Some(HEARTBEATS_IF_ALIVE) {
                let advice = "check the network between replicas, or set cluster.listen";
                tracing::error!(address = %self.address, advice, "a replica is alive but cannot be reached");
            }
        }
    }

    /// It has just called, so an earlier failure says nothing any more.
    pub(super) fn note_call(&self) {
        let mut state = self.state.lock();
        state.failed = state.failed.filter(|heartbeats| *heartbeats >= HEARTBEATS_IF_ALIVE);
    }

    pub(super) fn disconnect(&self) {
        self.state.lock().sender = None;
    }

    pub(super) fn is_connected(&self) -> bool {
        matches!(self.connection(), Some(Ok(_)))
    }

    pub(super) fn is_unreachable(&self) -> bool {
        matches!(self.connection(), Some(Err(Lost::Unreachable)))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.state.lock().failed.is_some()
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.state.lock().is_leaving
    }

    /// `None` if only an attempt to connect can tell.
    fn connection(&self) -> Option<Result<SendRequest<Outgoing>, Lost>> {
        let state = self.state.lock();
        let failure =
            |heartbeats| Err(if heartbeats < HEARTBEATS_IF_ALIVE { Lost::Gone } else { Lost::Unreachable });
        state.sender.clone().filter(|sender| !sender.is_closed()).map(Ok).or(state.failed.map(failure))
    }
}
