//! An upstream's `breaker` table.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::value::{self, Text};

#[derive(Debug, Clone, Copy, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    #[default(true)]
    pub enabled: bool,
    /// How many faults call for a probe.
    #[default(3)]
    pub failures: usize,
    /// The pause between probes.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(1))]
    pub probe_interval: Duration,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(5))]
    pub probe_timeout: Duration,
}
