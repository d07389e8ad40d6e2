//! Turns away a connection past `max_connections`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::IntCounter;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const RESPONSE: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 61\r\n\r\n\
    The gateway is at its limit of connections (max_connections).";
const MAX_LINGERING: usize = 256;
const LINGER_FOR: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 1 << 20;
const LOG_EVERY: Duration = Duration::from_secs(10);

pub struct Full {
    refused: IntCounter,
    lingering: Arc<Semaphore>,
    logged: Option<Instant>,
}

impl Full {
    pub fn new(refused: IntCounter) -> Self {
        Self { refused, lingering: Arc::new(Semaphore::new(MAX_LINGERING)), logged: None }
    }

    pub fn refuse(&mut self, mut stream: TcpStream, is_tls: bool) {
        self.refused.inc();
        if self.logged.is_none_or(|at| at.elapsed() >= LOG_EVERY) {
            self.logged = Some(Instant::now());
            tracing::warn!(total = self.refused.get(), "refusing connections past server.max_connections");
        }
        if is_tls {
            return;
        }
        _ = rustix::io::write(&stream, RESPONSE);
        // Closing with the request unread would reset the connection before the client sees the response.
        let Ok(place) = self.lingering.clone().try_acquire_owned() else { return };
        tokio::spawn(timeout(LINGER_FOR, async move {
            let _place = place;
            stream.shutdown().await?;
            io::copy(&mut stream.take(LINGER_BYTES), &mut io::sink()).await
        }));
    }
}
