//! Membership. Each replica writes a signed heartbeat to Redis every second, and connects to all whose heartbeats it finds.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::join_all;
use redis::Script;
use tokio::net::TcpListener;

use super::{Cluster, Handler, Member, server};
use crate::config;
use crate::store::Purpose;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
const HEARTBEAT_TTL: Duration = Duration::from_secs(5);

static HEARTBEAT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "#!lua flags=allow-oom
         local time = redis.call('TIME')
         local now = time[1] * 1000 + math.floor(time[2] / 1000)
         redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
         redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now)
         redis.call('PEXPIRE', KEYS[1], ARGV[2])
         return redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES')",
    )
});

impl Cluster {
    /// Starts to listen for the others and to look for them. It fails only if `cluster.listen` is taken.
    pub async fn join(self: &Arc<Self>, settings: &config::Cluster, handler: Handler) -> Result<(), String> {
        let mut listener = None;
        if let Some(address) = settings.listen {
            let taken =
                |error| format!("cannot listen on {address}: {error}. Set cluster.listen to a free address.");
            listener = Some(TcpListener::bind(address).await.map_err(taken)?);
        }
        let (cluster, advertised) = (self.clone(), settings.advertise);
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(async move {
            // The name of Redis may not resolve yet.
            while let Err(error) = cluster.listen(&mut listener, advertised, &handler).await {
                if !cluster.joined.is_cancelled() {
                    tracing::warn!(%error, "cannot find an address for other replicas; cluster.listen sets one");
                }
                cluster.joined.cancel();
                tokio::time::sleep(HEARTBEAT_EVERY).await;
            }
            tokio::join!(cluster.send_heartbeats(), cluster.keep_homes_marked());
        }));
        Ok(())
    }

    async fn listen(
        self: &Arc<Self>,
        given: &mut Option<TcpListener>,
        advertised: Option<SocketAddr>,
        handler: &Handler,
    ) -> io::Result<()> {
        let bound = given.as_ref().map(TcpListener::local_addr).transpose()?;
        let named = advertised.or(bound).filter(|address| !address.ip().is_unspecified());
        let ip = match named {
            Some(address) => address.ip(),
            None => self.redis.own_address().await?,
        };
        let listener = match given.take() {
            Some(listener) => listener,
            None => TcpListener::bind((ip, 0)).await?,
        };
        let address = named.unwrap_or(SocketAddr::new(ip, listener.local_addr()?.port()));
        self.address.get_or_init(|| address);
        tracing::info!(%address, "open to other replicas");
        self.connections.spawn(server::serve(self.clone(), listener, handler.clone()));
        Ok(())
    }

    async fn send_heartbeats(self: &Arc<Self>) {
        loop {
            self.epoch();
            let mut script = HEARTBEAT.key(self.redis.key("replicas"));
            script
                .arg(self.sealer.seal(Purpose::Replica, &[], &self.as_member()))
                .arg(HEARTBEAT_TTL.as_millis() as u64);
            if let Ok(heartbeats) = self.redis.run::<Vec<(String, u64)>>(&script).await {
                let strangers = self.read_heartbeats(&heartbeats);
                if strangers > self.strangers.swap(strangers, Ordering::Relaxed) {
                    tracing::warn!(
                        "a gateway on this Redis has this cluster.name but another cluster.secret"
                    );
                }
            }
            // A replica that hangs must not hold up the next heartbeat.
            let (cluster, others) = (self.clone(), self.others.read().clone());
            tokio::spawn(async move {
                join_all(others.iter().map(|other| cluster.redial(other))).await;
                cluster.joined.cancel();
            });
            drop(tokio::time::timeout(HEARTBEAT_EVERY, self.rekeyed.notified()).await);
        }
    }

    /// Returns how many are signed with an unknown secret.
    fn read_heartbeats(&self, heartbeats: &[(String, u64)]) -> usize {
        let open = |(member, expires): &(String, u64)| {
            self.sealer
                .open::<Member>(Purpose::Replica, &[], member.as_bytes())
                .map(|member| (member, *expires))
        };
        let opened: Vec<(Member, u64)> = heartbeats.iter().filter_map(open).collect();
        for (member, expires) in opened.iter().filter(|(member, _)| member.id != self.id) {
            self.meet(member).note_heartbeat(*expires);
        }
        // One that only Redis has lost is still there.
        let is_listed = |id| opened.iter().any(|(member, _)| member.id == id);
        self.others.write().retain(|other| is_listed(other.id) || !other.has_failed());
        heartbeats.len() - opened.len()
    }
}
