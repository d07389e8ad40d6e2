//! `[hooks.NAME]`: an HTTP service that sees calls and results, and may deny or replace them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};
use url::Url;

use super::error::{Fault, refuse_if};
use super::names;
use super::schema::Config;
use super::service::Service;
use super::validate::{TOOL_KINDS, patterns, roles_exist};
use super::value::{self, Choice, Text};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Url>")]
    url: Url,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    headers: BTreeMap<String, SecretString>,
    pub(super) ca_file: Option<PathBuf>,
    #[serde(default = "both_phases", deserialize_with = "value::many")]
    #[schemars(with = "Vec<Text<Phase>>")]
    pub on: Vec<Phase>,
    /// Only for what one of these rules matches. Absent: for all tools.
    pub tools: Option<Vec<String>>,
    /// Only for callers with one of these. Absent: for all.
    pub roles: Option<Vec<String>>,
    #[serde(default = "usual_timeout", deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    pub timeout: Duration,
    #[serde(default, deserialize_with = "value::one")]
    #[schemars(with = "Text<HookMode>")]
    pub mode: HookMode,
    /// Whether a call goes on when the hook gives no usable answer.
    #[serde(default)]
    pub fail_open: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Call,
    Result,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum HookMode {
    #[default]
    Enforce,
    /// Its answers are written down, and change nothing.
    Record,
}

impl Choice for Phase {
    const EXPECTED: &str = r#""call" or "result""#;
}

impl Choice for HookMode {
    const EXPECTED: &str = r#""enforce" or "record""#;
}

impl Hook {
    pub fn service(&self) -> Service<'_> {
        Service { url: &self.url, headers: &self.headers, ca_file: self.ca_file.as_deref() }
    }
}

fn both_phases() -> Vec<Phase> {
    Phase::VARIANTS.to_vec()
}

fn usual_timeout() -> Duration {
    Duration::from_secs(5)
}

pub(super) fn check(config: &Config, upstreams: &[String]) -> Result<(), Fault> {
    for (name, hook) in &config.hooks {
        let key = |last| ["hooks", name, last];
        names::check(name).map_err(|message| Fault::at(&["hooks", name], message))?;
        hook.service().checked_headers().map_err(|fault| fault.under(&["hooks", name]))?;
        let is_empty = |list: &Option<Vec<String>>| list.as_ref().is_some_and(Vec::is_empty);
        for (setting, is_empty) in
            [("on", hook.on.is_empty()), ("tools", is_empty(&hook.tools)), ("roles", is_empty(&hook.roles))]
        {
            refuse_if(is_empty, &key(setting), "is empty, so the hook never runs; fill it or remove it")?;
        }
        roles_exist(&key("roles"), hook.roles.iter().flatten(), config)?;
        patterns(&key("tools"), hook.tools.iter().flatten(), &TOOL_KINDS, config, upstreams)?;
    }
    Ok(())
}
