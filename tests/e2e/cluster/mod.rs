//! Replicas on a real Redis, with no sticky routing. `.ci/run cluster` runs these, since they need `redis-server`.

mod accounts;
mod approvals;
mod balancer;
mod bans;
mod calls;
mod faults;
mod limits;
mod login;
mod managed;
mod nginx;
mod secret;
mod soak;
mod stores;
mod unfit;

use std::process::Stdio;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::*;

const SECRET: &str = "the first secret of this fleet";
const NEW_SECRET: &str = "the second secret of this fleet";

struct Redis {
    port: u16,
    dir: TempDir,
    server: Child,
}

impl Redis {
    async fn start() -> Self {
        Self::with("").await
    }

    /// With these lines in its config file.
    async fn with(settings: &str) -> Self {
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        std::fs::write(dir.path().join("redis.conf"), settings).unwrap();
        let redis = Self { server: Self::spawn(port, &dir), port, dir };
        redis.until_up().await;
        redis
    }

    /// `more` are further keys of `[cluster]`.
    fn config(&self, more: &str) -> String {
        let mut table: toml::Table = toml::toml! { secret = SECRET redis_timeout = "20s" };
        table.insert("redis_url".into(), format!("redis://{HOST}:{}", self.port).into());
        table.extend(more.parse::<toml::Table>().unwrap());
        format!("cluster = {}\n", toml::Value::Table(table))
    }

    async fn kill(&mut self) {
        self.server.kill().await.unwrap();
    }

    /// It comes back empty, unless it was told to save.
    async fn restore(&mut self) {
        self.server = Self::spawn(self.port, &self.dir);
        self.until_up().await;
    }

    async fn ask<T: redis::FromRedisValue>(
        &self,
        words: &[impl redis::ToRedisArgs],
    ) -> redis::RedisResult<T> {
        let mut connection =
            redis::Client::open((HOST, self.port))?.get_multiplexed_async_connection().await?;
        redis::Cmd::new().arg(words).query_async(&mut connection).await
    }

    async fn until_up(&self) {
        until("Redis", async || self.ask::<()>(&["PING"]).await.is_ok()).await;
    }

    fn spawn(port: u16, dir: &TempDir) -> Child {
        let mut command = Command::new(std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
        command.arg("redis.conf");
        command.args(["--bind", HOST, "--port", &port.to_string(), "--save", "", "--rdbcompression", "no"]);
        command.current_dir(dir).stdout(Stdio::null()).kill_on_drop(true).spawn().expect("no redis-server")
    }
}

/// Outgoing connections take their ports on 127.0.0.1, so none takes a stopped server's here.
const HOST: &str = "127.0.0.2";

fn free_port() -> u16 {
    std::net::TcpListener::bind((HOST, 0)).unwrap().local_addr().unwrap().port()
}

/// Replicas that share nothing but `config`, once they have all met.
async fn fleet<const N: usize>(mocks: &[&Mock], config: &str) -> [Gateway; N] {
    let gateways = futures_util::future::join_all((0..N).map(|_| Gateway::start(mocks, config))).await;
    for gateway in &gateways {
        until_met(gateway, N - 1).await;
    }
    gateways.try_into().ok().unwrap()
}

/// Three replicas in front of one mock called `up`, for `alice` and `bob`.
async fn trio(wire: Wire, extra: &str) -> (Redis, Mock, [Gateway; 3]) {
    let (redis, mock) = (Redis::start().await, Mock::start("up", wire));
    let gateways = fleet(&[&mock], &(redis.config("") + &two_callers() + extra)).await;
    (redis, mock, gateways)
}

async fn until_met(gateway: &Gateway, others: usize) {
    until_metric(gateway, "toolcrib_cluster_replicas", &["connected"], others).await;
}

async fn until_redis(gateway: &Gateway, up: bool) {
    until_metric(gateway, "toolcrib_redis_up", &[], up.into()).await;
}

async fn until_metric(gateway: &Gateway, name: &str, labels: &[&str], value: usize) {
    until(&format!("{name} to be {value}"), async || gateway.metric(name, labels).await == value as f64)
        .await;
}

async fn passes(gateway: &Gateway, caller: &str) -> bool {
    !gateway.client(Modern).key(caller).run("up__echo").await.failed()
}

async fn kill(gateway: &mut Gateway) {
    gateway.signal(Signal::KILL);
    gateway.exit().await;
}

async fn reload(gateway: &Gateway, mocks: &[&Mock], config: &str) {
    let reloads = async || gateway.metric("toolcrib_config_reloads_total", &["\"ok\""]).await;
    let before = reloads().await;
    gateway.setup.configure(mocks, config);
    gateway.signal(Signal::HUP);
    until("a reload", async || reloads().await > before).await;
}

/// The same client, whose next request a load balancer sends to `gateway`.
fn on(gateway: &Gateway, client: &Client) -> Client {
    let mut client = client.clone();
    client.url.clone_from(&gateway.url);
    client
}

#[tokio::test]
async fn a_weak_secret_or_a_wrong_url_is_refused_without_being_shown() {
    let mock = Mock::start("up", ModernJson);
    for (table, fault) in [
        ("redis_url = 'redis://127.0.0.1:1', secret = 'hunter2'", "at least 16 characters"),
        ("redis_url = 'http://:hunter2@127.0.0.1:1', secret = 'long enough to be a secret'", "redis://"),
        ("redis_url = 'redis://:hunter2@127.0.0.1:1'", "secret"),
    ] {
        let output = Setup::new(&[&mock], &format!("cluster = {{ {table} }}")).run(&["check"]).await;
        assert!(!output.success);
        assert_has(&output.all, fault);
        assert_lacks(&output.all, "hunter2");
    }
}
