//! The open connections to one origin.
//!
//! An HTTP/1 connection has no task of its own: whoever waits on it drives it, which saves two task switches
//! for each request. So nothing notices that an idle one has closed until a request is given to it. hyper reads
//! before it writes, and then hands that request back unsent.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::connect::{Connector, Stream};
use super::error::Error;
use super::http2;
use crate::threads::PerThread;
use crate::turns::Outgoing;

/// Node and uvicorn close idle connections after five seconds. A call that crosses such a close cannot be
/// repeated, so stay clear of it.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 1024;
/// A result that waits for room keeps its connection's buffer, which `server.max_buffered` does not count.
const MAX_BUFFER: usize = 128 << 10;

pub struct Pool {
    pub connector: Connector,
    /// A connection wakes the thread that opened it, so that is where it is used again.
    idle: PerThread<Mutex<Vec<Idle>>>,
    http2: http2::Connections,
}

type Idle = (Instant, Box<Http1>);

pub enum Connection {
    Http1(Box<Http1>),
    Http2(http2::Stream),
}

pub struct Http1 {
    sender: http1::SendRequest<Outgoing>,
    driver: Option<http1::Connection<TokioIo<Box<dyn Stream>>, Outgoing>>,
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, idle: PerThread::default(), http2: http2::Connections::default() }
    }

    /// Also says whether the connection is new.
    pub async fn take(&self) -> Result<(Connection, bool), Error> {
        match self.reuse() {
            Some(connection) => Ok((connection, false)),
            None => Ok((Box::pin(self.open()).await?, true)),
        }
    }

    pub fn put_back(&self, connection: Box<Http1>) {
        let mut idle = self.idle.own().lock();
        if connection.driver.is_some() && idle.len() < MAX_IDLE {
            idle.push((Instant::now(), connection));
        }
    }

    pub fn sweep(&self) {
        self.idle.all().for_each(|idle| idle.lock().retain(|(since, _)| since.elapsed() < MAX_IDLE_TIME));
        self.http2.sweep();
    }

    fn reuse(&self) -> Option<Connection> {
        loop {
            let Some((since, mut connection)) = self.idle.own().lock().pop() else {
                return self.http2.take().map(Connection::Http2);
            };
            if !connection.sender.is_ready() {
                connection.drive(&mut unheard());
            }
            if connection.sender.is_ready() && since.elapsed() < MAX_IDLE_TIME {
                return Some(Connection::Http1(connection));
            }
        }
    }

    async fn open(&self) -> Result<Connection, Error> {
        let _turn = self.http2.turn_to_open().await;
        if let Some(stream) = self.http2.take() {
            return Ok(Connection::Http2(stream));
        }
        let connected = self.connector.connect().await?;
        if !connected.http2 {
            let handshake = http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(connected.io);
            let (sender, driver) = handshake.await.map_err(|error| Error::unreachable(&error))?;
            return Ok(Connection::Http1(Box::new(Http1 { sender, driver: Some(driver) })));
        }
        self.http2.add(connected.io).await.map(Connection::Http2)
    }
}

impl Connection {
    pub async fn send(
        &mut self,
        request: Request<Outgoing>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Outgoing>>> {
        match self {
            Self::Http2(stream) => Box::pin(stream.sender.try_send_request(request)).await,
            Self::Http1(connection) => {
                let mut response =
                    pin!(tokio::task::unconstrained(connection.sender.try_send_request(request)));
                poll_fn(|cx| {
                    connection.drive(cx);
                    response.as_mut().poll(&mut unheard())
                })
                .await
            }
        }
    }
}

/// For polling what only the driver can make ready. A real waker would just have the task wake itself.
fn unheard() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

impl Http1 {
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready()) {
            self.driver = None;
        }
    }
}
