//! A role: what its holders may use, and on what terms.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::ArgumentSchema;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// By the rule that picks the tools.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub arguments: BTreeMap<String, ArgumentSchema>,
}
