//! An upstream's `breaker` table.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::value::{self, Text};

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    pub enabled: bool,
    /// How many faults call for a probe.
    pub failures: usize,
    /// The pause between probes.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    pub probe_interval: Duration,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    pub probe_timeout: Duration,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            enabled: true,
            failures: 3,
            probe_interval: Duration::from_secs(1),
            probe_timeout: Duration::from_secs(5),
        }
    }
}
