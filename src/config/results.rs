//! `[results]`.

use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::Config;
use super::error::Fault;
use super::validate::{roles_exist, within};
use super::value::{self, Text};

#[derive(Debug, Clone, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Results {
    /// Absent: every result is returned whole.
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<ByteSize>")]
    pub inline_limit: Option<ByteSize>,
    #[serde(deserialize_with = "value::size")]
    #[schemars(with = "Text<ByteSize>")]
    #[default(256 << 20)]
    pub store_size: usize,
    /// What one caller may hold of that. Absent: half, or all where there is only one caller.
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<ByteSize>")]
    pub caller_store_size: Option<ByteSize>,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(3600))]
    pub ttl: Duration,
    /// Callers who have one of these roles in common may use each other's results.
    pub share_within: Vec<String>,
}

impl Results {
    pub fn limit(&self) -> Option<usize> {
        self.inline_limit.map(|limit| limit.as_u64() as usize)
    }
}

pub(super) fn check(config: &Config) -> Result<(), Fault> {
    let results = &config.results;
    if let Some(limit) = results.inline_limit {
        within(&["results", "inline_limit"], limit, ByteSize::kib(1)..=ByteSize::gib(1))?;
    }
    if results.ttl.is_zero() || results.ttl > Duration::from_secs(30 * 86_400) {
        return Err(Fault::at(&["results", "ttl"], "must be more than 0s and at most 30 days"));
    }
    roles_exist(&["results", "share_within"], &results.share_within, config)
}
