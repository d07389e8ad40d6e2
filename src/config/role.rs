//! A role: what its holders may use, and on what terms.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ArgumentSchema, identity};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// By the rule that picks the tools.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub arguments: BTreeMap<String, ArgumentSchema>,
    /// Rules for the tools whose calls the caller's own person must agree to.
    pub confirm: Vec<String>,
    #[serde(deserialize_with = "identity::one_or_more")]
    #[schemars(with = "serde_json::Value", extend("x-expected" = "a table with `tools` and `by`, or a list of them"))]
    pub approve: Vec<Approve>,
}

/// Calls of `tools` need the agreement of another person, who has one of the roles in `by`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    pub tools: Vec<String>,
    pub by: Vec<String>,
}

impl Role {
    /// The rules of `confirm` and `approve`.
    pub(super) fn asks_about(&self) -> impl Iterator<Item = &String> {
        self.confirm.iter().chain(self.approve.iter().flat_map(|approve| &approve.tools))
    }
}
