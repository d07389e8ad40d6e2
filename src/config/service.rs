//! Where the gateway posts JSON to a service of the operator's own: a hook, or the webhook of approvals.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::HeaderMap;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::error::Fault;
use super::upstream;
use super::value::{self, Text};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Url>")]
    url: Url,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    headers: BTreeMap<String, SecretString>,
    pub(super) ca_file: Option<PathBuf>,
}

impl Webhook {
    pub fn service(&self) -> Service<'_> {
        Service { url: &self.url, headers: &self.headers, ca_file: self.ca_file.as_deref() }
    }
}

/// A service's settings, whichever table holds them.
#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub url: &'a Url,
    pub(super) headers: &'a BTreeMap<String, SecretString>,
    pub ca_file: Option<&'a Path>,
}

impl<'a> Service<'a> {
    /// The values of its headers.
    pub fn secrets(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.headers.values().map(secrecy::ExposeSecret::expose_secret)
    }

    /// Every value is marked sensitive. Loading has refused a header that is not valid.
    pub fn headers(self) -> HeaderMap {
        self.checked_headers().unwrap_or_default()
    }

    pub(super) fn checked_headers(self) -> Result<HeaderMap, Fault> {
        let written =
            self.headers.iter().map(|(name, value)| (name.clone(), Text(value.expose_secret().into())));
        upstream::headers(&mut self.url.clone(), &written.collect())
    }
}
