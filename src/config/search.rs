//! `[search]`: where the vectors for search by meaning come from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use url::Url;

use super::error::{Fault, refuse_if};
use super::expand::Scope;
use super::value::{FromText, Text, choose};
use super::{layers, upstream};

#[derive(Debug, Clone, PartialEq, SmartDefault)]
pub enum Search {
    /// No model.
    Words,
    /// The model of `toolcrib model pull`. Unless it is required, going without it is no fault.
    #[default]
    Pulled {
        is_required: bool,
    },
    Folder(PathBuf),
    Endpoint(Box<EmbeddingsEndpoint>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct EmbeddingsEndpoint {
    /// With its whole path.
    pub url: Url,
    pub model: String,
    /// With the key. Every value is marked sensitive.
    pub headers: HeaderMap,
    pub ca_file: Option<PathBuf>,
    /// How long a search waits for its query's vector.
    pub timeout: Duration,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    model: Option<Text<Search>>,
    embeddings: Option<WrittenEndpoint>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenEndpoint {
    url: Text<Url>,
    model: Text<String>,
    api_key: Option<Text<String>>,
    #[serde(default)]
    headers: BTreeMap<String, Text<String>>,
    ca_file: Option<PathBuf>,
    timeout: Option<Text<Duration>>,
}

impl FromText for Search {
    const EXPECTED: &str = "a model's folder, true for the pulled model, or false for none";
    fn from_text(text: &str) -> Option<Self> {
        let folder = || String::from_text(text).filter(|path| !path.trim().is_empty());
        choose(text, [("false", Self::Words), ("true", Self::Pulled { is_required: true })])
            .or_else(|| Some(Self::Folder(folder()?.into())))
    }
}

/// A setting that has no effect is added to `notes`.
pub(super) fn read(table: Value, scope: Scope<'_>, notes: &mut Vec<String>) -> Result<Search, Fault> {
    let Written { model, embeddings } = layers::read(table, scope)?;
    let model = model.map(|Text(model)| model);
    let Some(written) = embeddings else {
        return Ok(match model.unwrap_or_default() {
            Search::Folder(path) => Search::Folder(scope.path(path)),
            other => other,
        });
    };
    if model.is_some_and(|model| model != Search::Words) {
        notes.push("search.model is not used, since search.embeddings is set".to_owned());
    }
    let endpoint = endpoint(written, scope).map_err(|fault| fault.under(&["embeddings"]))?;
    Ok(Search::Endpoint(endpoint.into()))
}

fn endpoint(written: WrittenEndpoint, scope: Scope<'_>) -> Result<EmbeddingsEndpoint, Fault> {
    let (Text(mut url), Text(model)) = (written.url, written.model);
    let message = "is empty; give the name that the endpoint has for its model";
    refuse_if(model.trim().is_empty(), &["model"], message)?;
    // Providers publish a base URL, which their own clients complete.
    if let Some(base) = url.path().trim_end_matches('/').strip_suffix("/v1") {
        url.set_path(&format!("{base}/v1/embeddings"));
    }
    let mut headers = upstream::headers(&mut url, &written.headers)?;
    if let Some(Text(key)) = written.api_key.filter(|Text(key)| !key.trim().is_empty()) {
        let mut value = HeaderValue::try_from(format!("Bearer {}", key.trim()))
            .map_err(|_| Fault::at(&["api_key"], "holds a line break or a control character; remove it"))?;
        value.set_sensitive(true);
        let message = "the URL or `headers` already sets Authorization; keep only one of them";
        refuse_if(headers.insert(AUTHORIZATION, value).is_some(), &["api_key"], message)?;
    }
    Ok(EmbeddingsEndpoint {
        url,
        model: model.trim().to_owned(),
        headers,
        ca_file: written.ca_file.map(|path| scope.path(path)),
        timeout: written.timeout.map_or(Duration::from_secs(2), |Text(timeout)| timeout),
    })
}
