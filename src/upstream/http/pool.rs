//! The open connections to one origin.
//!
//! An HTTP/1 connection has no task of its own: whoever waits on it drives it, which saves two task switches
//! for each request. So nothing notices that an idle one has closed until it is taken again.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;

use super::connect::{Connector, Stream};
use crate::threads::PerThread;
use crate::turns::Outgoing;
use crate::upstream::Error;

/// Node and uvicorn close idle connections after five seconds. A call that crosses such a close cannot be
/// repeated, so stay clear of it.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 1024;

pub struct Pool {
    pub connector: Connector,
    /// A connection wakes the thread that opened it, so that is where it is used again.
    idle: PerThread<Mutex<Vec<Idle>>>,
    http2: Mutex<Option<http2::SendRequest<Outgoing>>>,
}

type Idle = (Instant, Box<Http1>);

pub enum Connection {
    Http1(Box<Http1>),
    Http2(http2::SendRequest<Outgoing>),
}

pub struct Http1 {
    sender: http1::SendRequest<Outgoing>,
    driver: Option<http1::Connection<TokioIo<Box<dyn Stream>>, Outgoing>>,
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, idle: PerThread::default(), http2: Mutex::default() }
    }

    pub async fn take(&self) -> Result<Connection, Error> {
        match self.reuse() {
            Some(connection) => Ok(connection),
            None => Box::pin(self.open()).await,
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
    }

    fn reuse(&self) -> Option<Connection> {
        loop {
            let Some((since, mut connection)) = self.idle.own().lock().pop() else {
                return self.http2.lock().clone().filter(|sender| !sender.is_closed()).map(Connection::Http2);
            };
            connection.drive(&mut unheard());
            if connection.sender.is_ready() && since.elapsed() < MAX_IDLE_TIME {
                return Some(Connection::Http1(connection));
            }
        }
    }

    async fn open(&self) -> Result<Connection, Error> {
        let connected = self.connector.connect().await?;
        if !connected.http2 {
            let (sender, driver) =
                http1::handshake(connected.io).await.map_err(|error| Error::unreachable(&error))?;
            return Ok(Connection::Http1(Box::new(Http1 { sender, driver: Some(driver) })));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(30))
            .keep_alive_while_idle(true);
        // Streams that are parked or read slowly must not use up the window of all the others.
        builder.initial_stream_window_size(1 << 20).initial_connection_window_size(256 << 20);
        let (sender, driver) =
            builder.handshake(connected.io).await.map_err(|error| Error::unreachable(&error))?;
        tokio::spawn(driver);
        *self.http2.lock() = Some(sender.clone());
        Ok(Connection::Http2(sender))
    }
}

impl Connection {
    pub async fn send(
        &mut self,
        request: Request<Outgoing>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Outgoing>>> {
        match self {
            Self::Http2(sender) => Box::pin(sender.try_send_request(request)).await,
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
