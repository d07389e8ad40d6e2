//! The connection to Redis. While it is down, everything that needs it fails at once and it is retried in the background.
//!
//! All state is changed by scripts, so each change is atomic and one round trip. Commands of many calls share a
//! connection, and so are pipelined.

mod diagnosis;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, FromRedisValue, IntoConnectionInfo, RedisResult};
use redis::{RedisError, ScriptInvocation};
use secrecy::ExposeSecret;
use tokio::net::{UdpSocket, lookup_host};
use tokio::sync::{Notify, watch};

use crate::config;

/// The version of every key's layout and value.
const FORMAT: u32 = 1;
const RETRY_EVERY: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than the time between two scrapes of the metrics.
const REFUSAL_COUNTS_FOR: Duration = Duration::from_secs(60);
const SETTINGS_EVERY: Duration = Duration::from_secs(5);
const MAX_RELAPSES: u8 = 3;
const BULK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Redis {
    client: Client,
    timeout: Duration,
    prefix: String,
    /// When it last answered with an error, such as for lack of memory. Other commands may still work then.
    refused_at: Mutex<Option<Instant>>,
    /// Asks for a new connection and a probe.
    doubted: Notify,
    /// Why it may drop what it holds. It is still better than none.
    eviction: Mutex<Option<String>>,
    /// Absent until the first attempt has ended.
    state: watch::Sender<Option<Result<Arc<Connections>, Down>>>,
}

/// A large stored result must not hold up the limits of other calls.
struct Connections {
    quick: MultiplexedConnection,
    bulk: MultiplexedConnection,
}

/// Why Redis cannot be used. It holds no credential.
#[derive(Debug, Clone, derive_more::Display, derive_more::Error)]
#[display("Redis {}: {reason}", if self.is_unfit { "cannot be used" } else { "is down" })]
pub struct Down {
    reason: Arc<str>,
    /// The script was sent, and a Redis that is only slow will still run it.
    pub may_run: bool,
    /// It is set up wrongly, so only an operator can end this.
    pub is_unfit: bool,
}

impl Redis {
    pub fn start(settings: &config::Cluster) -> Result<Arc<Self>, String> {
        let open = || {
            let info = settings.redis_url.0.expose_secret().into_connection_info()?;
            let tcp = info.tcp_settings().clone().set_nodelay(true);
            Client::open(info.set_tcp_settings(tcp))
        };
        let redis = Arc::new(Self {
            client: open().map_err(|error| format!("cluster.redis_url: {error}"))?,
            timeout: settings.redis_timeout,
            prefix: format!("toolcrib:{FORMAT}:{}:", settings.name),
            refused_at: Mutex::default(),
            doubted: Notify::new(),
            eviction: Mutex::default(),
            state: watch::Sender::new(None),
        });
        tokio::spawn(keep_connected(Arc::downgrade(&redis), redis.state.subscribe()));
        Ok(redis)
    }

    pub fn key(&self, name: impl fmt::Display) -> String {
        format!("{}{name}", self.prefix)
    }

    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, Down> {
        self.run_on(|connections| &connections.quick, script).await
    }

    /// For a script that carries much data.
    pub async fn run_bulk<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, Down> {
        self.run_on(|connections| &connections.bulk, script).await
    }

    pub async fn get<T: FromRedisValue>(&self, key: &str) -> Result<Option<T>, Down> {
        let connections = self.connected().await?;
        let value = redis::cmd("GET").arg(key).query_async(&mut connections.quick.clone()).await;
        value.map_err(|error| self.failed(&connections, &error))
    }

    /// Whether all that the gateway has lately asked of it has worked, and nothing that it holds can be evicted.
    pub fn is_up(&self) -> bool {
        self.is_connected()
            && self.refused_at.lock().is_none_or(|at| at.elapsed() > REFUSAL_COUNTS_FOR)
            && self.eviction.lock().is_none()
    }

    pub fn is_connected(&self) -> bool {
        matches!(*self.state.borrow(), Some(Ok(_)))
    }

    /// Yields after each new connection.
    pub fn on_connect(&self) -> BoxStream<'static, ()> {
        Box::pin(stream::unfold(self.state.subscribe(), async |mut state| {
            loop {
                state.changed().await.ok()?;
                if matches!(*state.borrow_and_update(), Some(Ok(_))) {
                    return Some(((), state));
                }
            }
        }))
    }

    pub async fn check(&self) -> Result<(), Down> {
        self.connected().await?;
        self.eviction.lock().clone().map_or(Ok(()), |reason| Err(Down::unfit(reason)))
    }

    /// This machine's address on the way to Redis. Nothing is sent.
    pub async fn own_address(&self) -> std::io::Result<IpAddr> {
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) =
            self.client.get_connection_info().addr()
        else {
            return Ok(Ipv4Addr::LOCALHOST.into());
        };
        let found = lookup_host((host.as_str(), *port)).await?.min_by_key(|address| address.is_ipv6());
        let redis = found.ok_or(std::io::ErrorKind::NotFound)?;
        let any: IpAddr =
            if redis.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(redis).await?;
        Ok(socket.local_addr()?.ip())
    }

    async fn run_on<T: FromRedisValue>(
        &self,
        choose: fn(&Connections) -> &MultiplexedConnection,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, Down> {
        let connections = self.connected().await?;
        let reply = script.invoke_async(&mut choose(&connections).clone()).await;
        reply.map_err(|error| self.failed(&connections, &error))
    }

    fn failed(&self, connections: &Arc<Connections>, error: &RedisError) -> Down {
        let down = Down::new(error);
        if error.is_io_error() {
            self.state.send_if_modified(|state| {
                let is_current = matches!(state, Some(Ok(current)) if Arc::ptr_eq(current, connections));
                if is_current {
                    down.log();
                    *state = Some(Err(down.clone()));
                }
                is_current
            });
            return Down { may_run: error.is_timeout(), ..down };
        }
        // Redis has answered, and other commands may well work. So the connection stays unless a probe fails too.
        if self.refused_at.lock().replace(Instant::now()).is_none_or(|at| at.elapsed() > REFUSAL_COUNTS_FOR) {
            let what = if error.code() == Some("OOM") { "is full" } else { "refuses commands" };
            let reason = &*down.reason;
            tracing::warn!(
                reason,
                "Redis {what}, so results may not be stored and limits may be counted on each replica alone"
            );
        }
        if error.code() != Some("OOM") {
            self.doubted.notify_one();
        }
        down
    }

    async fn connected(&self) -> Result<Arc<Connections>, Down> {
        if let Some(state) = &*self.state.borrow() {
            return state.clone();
        }
        let first =
            self.state.subscribe().wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        first.unwrap_or_else(|| Err(Down::passing("the gateway is stopping")))
    }

    async fn connect(&self) -> RedisResult<Connections> {
        let open = async |timeout| {
            let settings = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(CONNECT_TIMEOUT.max(self.timeout)))
                .set_response_timeout(Some(timeout));
            self.client.get_multiplexed_async_connection_with_config(&settings).await
        };
        let (mut quick, bulk) = tokio::try_join!(open(self.timeout), open(BULK_TIMEOUT.max(self.timeout)))?;
        diagnosis::probe(&mut quick, &self.prefix).await?;
        let connections = Connections { quick, bulk };
        self.look_for_eviction(&connections).await;
        Ok(connections)
    }

    async fn look_for_eviction(&self, connections: &Connections) {
        let found = diagnosis::eviction(&mut connections.quick.clone()).await;
        let before = std::mem::replace(&mut *self.eviction.lock(), found.clone());
        if let (None, Some(reason)) = (before, found) {
            tracing::error!(reason, "Redis may lose the counts of limits");
        }
    }
}

async fn keep_connected(
    redis: Weak<Redis>,
    mut state: watch::Receiver<Option<Result<Arc<Connections>, Down>>>,
) {
    let mut relapses = 0;
    while let Some(redis) = redis.upgrade() {
        let now = redis.connect().await.map(Arc::new).map_err(|error| Down::new(&error));
        match (redis.state.send_replace(Some(now.clone())), &now) {
            (Some(Err(before)), Err(down)) if before.is_unfit == down.is_unfit => {}
            (_, Err(down)) => down.log(),
            (Some(Err(_)), Ok(_)) => tracing::info!("Redis is back"),
            _ => {}
        }
        let connected_at = Instant::now();
        tokio::time::sleep(RETRY_EVERY).await;
        let Ok(connections) = now else {
            // The probe sees this fault, so it will also see its end.
            (*redis.refused_at.lock(), relapses) = (None, 0);
            continue;
        };
        // It ends with the last other owner.
        while Arc::strong_count(&redis) > 1 {
            tokio::select! {
                () = async { drop(state.wait_for(|state| !matches!(state, Some(Ok(_)))).await) } => break,
                () = redis.doubted.notified() => break,
                () = tokio::time::sleep(SETTINGS_EVERY) => {}
            }
            redis.look_for_eviction(&connections).await;
        }
        // One that passes each probe and then times out or hangs up must not look well in between.
        relapses = if connected_at.elapsed() < SETTINGS_EVERY { MAX_RELAPSES.min(relapses + 1) } else { 0 };
        if relapses == MAX_RELAPSES {
            *redis.refused_at.lock() = Some(Instant::now());
        }
    }
}

impl Down {
    fn new(error: &RedisError) -> Self {
        match diagnosis::diagnose(error) {
            Some(fault) => Self::unfit(format!("{fault}. It said: {error}")),
            None => Self::passing(error),
        }
    }

    fn passing(reason: impl ToString) -> Self {
        Self { reason: reason.to_string().into(), may_run: false, is_unfit: false }
    }

    fn unfit(reason: String) -> Self {
        Self { is_unfit: true, ..Self::passing(reason) }
    }

    fn log(&self) {
        let reason = &*self.reason;
        match self.is_unfit {
            true => {
                tracing::error!(reason, "Redis cannot be used, so limits are counted on each replica alone")
            }
            false => tracing::warn!(reason, "Redis is down, so limits are counted on each replica alone"),
        }
    }
}

impl From<Down> for std::io::Error {
    fn from(down: Down) -> Self {
        Self::new(std::io::ErrorKind::NotConnected, down)
    }
}
