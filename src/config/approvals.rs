//! `[approvals]`, and the checks of each role's `confirm` and `approve`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::error::{Fault, refuse_if};
use super::schema::Config;
use super::service::Webhook;
use super::validate::{TOOL_KINDS, patterns, roles_exist};
use super::value::{self, Text};

const MAX_LIFETIME: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Clone, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// From the first call until a request must have been decided and used.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_hours(1))]
    pub expires_after: Duration,
    /// How long a call is held for a decision. Many clients give a request up after a minute.
    #[serde(deserialize_with = "value::delay")]
    #[schemars(with = "Text<value::Delay>")]
    #[default(Some(Duration::from_secs(45)))]
    pub wait: Option<Duration>,
    pub webhook: Option<Webhook>,
}

pub(super) fn check(config: &Config, upstreams: &[String]) -> Result<(), Fault> {
    for (name, role) in &config.roles {
        patterns(&["roles", name, "confirm"], &role.confirm, &TOOL_KINDS, config, upstreams)?;
        for approve in &role.approve {
            let key = |last| ["roles", name, "approve", last];
            refuse_if(
                approve.tools.is_empty(),
                &key("tools"),
                "is empty; name the tools, or remove `approve`",
            )?;
            refuse_if(
                approve.by.is_empty(),
                &key("by"),
                "is empty; name the roles whose holders may approve",
            )?;
            patterns(&key("tools"), &approve.tools, &TOOL_KINDS, config, upstreams)?;
            roles_exist(&key("by"), &approve.by, config)?;
        }
    }
    let (approvals, server) = (&config.approvals, &config.server);
    refuse_if(
        approvals.expires_after > MAX_LIFETIME,
        &["approvals", "expires_after"],
        "must be 7 days or less",
    )?;
    let Some(webhook) = &approvals.webhook else { return Ok(()) };
    webhook.service().checked_headers().map_err(|fault| fault.under(&["approvals", "webhook"]))?;
    // Otherwise a caller's `Host` header would choose the link that approvers are sent.
    let has_own_link = server.public_url.is_some() || server.listen.ip().to_canonical().is_loopback();
    refuse_if(!has_own_link, &["approvals", "webhook"], "needs server.public_url for its link; set that")
}
