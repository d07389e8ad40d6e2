//! `[approvals]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::Fault;
use super::schema::Config;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {}

pub(super) fn check(_: &Config, _: &[String]) -> Result<(), Fault> {
    Ok(())
}
