//! `[cluster]`.

use std::net::SocketAddr;
use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::error::Fault;
use super::value::{self, FromText, Text};
use super::{Config, names};

/// Callers hold tokens that the secret has signed, and could guess a short one from them.
const MIN_SECRET: usize = 16;
/// As long as a session id lasts.
const USUAL_GRACE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<RedisUrl>")]
    pub redis_url: RedisUrl,
    /// How long a call waits for Redis before it goes on without.
    #[serde(default = "usual_timeout", deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    pub redis_timeout: Duration,
    /// Signs and encrypts.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Secret>")]
    pub secret: Secret,
    /// Accepted too, while the secret is being changed.
    #[serde(default, deserialize_with = "value::many")]
    #[schemars(with = "Vec<Text<Secret>>")]
    pub other_secrets: Vec<Secret>,
    /// How long the ids that clients hold stay good after their secret has left `other_secrets`. Absent: 30 days.
    #[serde(default, deserialize_with = "value::delay")]
    #[schemars(with = "Text<value::Delay>")]
    pub secret_grace: Option<Duration>,
    /// Keeps apart the clusters that share a Redis.
    #[serde(default = "usual_name")]
    pub name: String,
    /// For other replicas. Absent: a free port on the address from which Redis is reached.
    #[serde(default, deserialize_with = "value::some")]
    #[schemars(with = "Text<SocketAddr>")]
    pub listen: Option<SocketAddr>,
    /// How the others reach that listener, where it is not by its own address.
    #[serde(default, deserialize_with = "value::some")]
    #[schemars(with = "Text<SocketAddr>")]
    pub advertise: Option<SocketAddr>,
}

#[derive(Debug, Clone)]
pub struct RedisUrl(pub SecretString);

#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Cluster {
    /// The secrets, with the one that signs first, and how long each is honored after it has left the config.
    pub fn secrets(&self) -> (Vec<&str>, Duration) {
        let all = [&self.secret].into_iter().chain(&self.other_secrets);
        (all.map(|secret| secret.0.expose_secret()).collect(), self.secret_grace.unwrap_or(USUAL_GRACE))
    }

    pub(super) fn differs_only_in_secrets(&self, other: &Self) -> bool {
        let rest = |of: &Self| (of.redis_timeout, of.name.clone(), of.listen, of.advertise);
        rest(self) == rest(other) && self.redis_url.0.expose_secret() == other.redis_url.0.expose_secret()
    }
}

pub(super) fn check(config: &Config) -> Result<(), Fault> {
    let Some(cluster) = &config.cluster else { return Ok(()) };
    names::check(&cluster.name).map_err(|message| Fault::at(&["cluster", "name"], message))?;
    if cluster.advertise.is_some_and(|address| address.ip().is_unspecified() || address.port() == 0) {
        return Err(Fault::at(&["cluster", "advertise"], "must be an address that others can connect to"));
    }
    if cluster.advertise.is_some() && cluster.listen.is_none_or(|address| address.port() == 0) {
        return Err(Fault::at(&["cluster", "advertise"], "needs cluster.listen, with a port"));
    }
    Ok(())
}

impl FromText for RedisUrl {
    const EXPECTED: &str = "a URL that starts with redis://, rediss:// or redis+unix://";
    fn from_text(text: &str) -> Option<Self> {
        redis::Client::open(text.trim()).ok().map(|_| Self(text.trim().into()))
    }
}

impl FromText for Secret {
    const EXPECTED: &str = "a secret of at least 16 characters, such as `openssl rand -hex 32` prints";
    fn from_text(text: &str) -> Option<Self> {
        Some(text.trim()).filter(|text| text.len() >= MIN_SECRET).map(|text| Self(text.into()))
    }
}

fn usual_timeout() -> Duration {
    Duration::from_millis(500)
}

fn usual_name() -> String {
    "default".to_owned()
}
