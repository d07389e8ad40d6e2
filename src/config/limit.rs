//! `[limits.NAME]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::error::{Fault, refuse_if};
use super::schema::{Config, Per, Rate};
use super::validate::{MAX_COUNT, TOOL_KINDS, patterns, roles_exist, within};
use super::value::{self, MAX_CALLS, Text};

#[derive(Debug, Clone, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    /// Empty for one shared budget.
    #[serde(deserialize_with = "value::many")]
    #[schemars(with = "Vec<Text<Per>>")]
    #[default(vec![Per::Caller])]
    pub per: Vec<Per>,
    /// Only for callers with one of these. Absent: for all.
    pub roles: Option<Vec<String>>,
    /// Only for what one of these rules matches. Absent: for all.
    pub tools: Option<Vec<String>>,
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<Rate>")]
    pub rate: Option<Rate>,
    /// Absent: the rate's count.
    pub burst: Option<u64>,
    /// Calls in a day of UTC.
    pub daily: Option<u64>,
    /// Calls in a calendar month of UTC.
    pub monthly: Option<u64>,
    pub in_flight: Option<usize>,
    /// How many calls may wait for a slot in flight. Absent: as many as may run.
    pub queue: Option<usize>,
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<Duration>")]
    pub queue_timeout: Option<Duration>,
}

pub(super) fn check(config: &Config, upstreams: &[String]) -> Result<(), Fault> {
    for (name, limit) in &config.limits {
        let key = |last| ["limits", name, last];
        for (setting, is_set, needs, has) in [
            ("burst", limit.burst.is_some(), "rate", limit.rate.is_some()),
            ("queue", limit.queue.is_some(), "in_flight", limit.in_flight.is_some()),
            ("queue_timeout", limit.queue_timeout.is_some(), "in_flight", limit.in_flight.is_some()),
        ] {
            let message = format!("`{needs}` is missing, and `{setting}` needs it");
            refuse_if(is_set && !has, &["limits", name], message)?;
        }
        if limit.rate.is_none() && limit.daily.or(limit.monthly).is_none() && limit.in_flight.is_none() {
            return Err(Fault::at(
                &["limits", name],
                "limits nothing; add `rate`, `daily`, `monthly` or `in_flight`",
            ));
        }
        within(&key("burst"), limit.burst.unwrap_or(1), 1..=MAX_CALLS)?;
        within(&key("daily"), limit.daily.unwrap_or(1), 1..=MAX_CALLS)?;
        within(&key("monthly"), limit.monthly.unwrap_or(1), 1..=MAX_CALLS)?;
        within(&key("in_flight"), limit.in_flight.unwrap_or(1), 1..=MAX_COUNT)?;
        within(&key("queue"), limit.queue.unwrap_or(0), 0..=MAX_COUNT)?;
        for (setting, list) in [("roles", &limit.roles), ("tools", &limit.tools)] {
            let message = "is empty, so the limit never applies; fill it or remove it";
            refuse_if(list.as_ref().is_some_and(Vec::is_empty), &key(setting), message)?;
        }
        let message = "counts by role, but there are no roles; add a [roles.NAME] table";
        refuse_if(limit.per.contains(&Per::Role) && config.roles.is_empty(), &key("per"), message)?;
        roles_exist(&key("roles"), limit.roles.iter().flatten(), config)?;
        patterns(&key("tools"), limit.tools.iter().flatten(), &TOOL_KINDS, config, upstreams)?;
    }
    Ok(())
}
