//! An upstream's `user_key` table: the header in which each caller's own API key is sent.

use http::HeaderName;
use http::header::AUTHORIZATION;
use schemars::JsonSchema;
use serde::Deserialize;

use super::passing::passable;
use crate::config::error::{Fault, refuse_if};

const PLACEHOLDER: &str = "{key}";

#[derive(Debug, Clone)]
pub struct UserKey {
    pub header: HeaderName,
    format: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct WrittenUserKey {
    header: Option<String>,
    format: Option<String>,
}

impl UserKey {
    /// The header's value for this key.
    pub fn value(&self, key: &str) -> String {
        self.format.replace(PLACEHOLDER, key)
    }

    /// The key alone, from text that may be the header's whole value.
    pub fn key_in<'a>(&self, text: &'a str) -> &'a str {
        let (before, after) = self.format.split_once(PLACEHOLDER).unwrap_or_default();
        text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).unwrap_or(text)
    }
}

impl WrittenUserKey {
    pub(super) fn read(&self) -> Result<UserKey, Fault> {
        let header = self.header.as_ref().map_or(Ok(AUTHORIZATION), |name| passable("header", name))?;
        let usual = if header == AUTHORIZATION { "Bearer {key}" } else { PLACEHOLDER };
        let format = self.format.as_deref().unwrap_or(usual).trim().to_owned();
        let message = r#"must hold {key} once, as in "Bearer {key}""#;
        refuse_if(format.matches(PLACEHOLDER).count() != 1, &["format"], message)?;
        let is_plain = format.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        refuse_if(
            !is_plain,
            &["format"],
            "holds a line break or a character outside plain ASCII; remove it",
        )?;
        Ok(UserKey { header, format })
    }
}
