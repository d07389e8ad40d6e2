//! The settings of the audit log.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    pub file: PathBuf,
    /// Whether a line holds the call's arguments.
    #[serde(default)]
    pub arguments: bool,
    /// Whether a call that cannot be recorded is refused.
    #[serde(default)]
    pub required: bool,
}
