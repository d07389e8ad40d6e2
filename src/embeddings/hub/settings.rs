//! The environment variables of Hugging Face's own client, with the meanings that it gives them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::HeaderValue;
use url::Url;

use super::REPOSITORY;
use crate::config::read_text;
use crate::net::sensitive;

pub struct Settings {
    pub(super) endpoint: Url,
    pub(super) authorization: Option<HeaderValue>,
    pub(super) is_offline: bool,
    /// How long the hub may stay silent.
    pub(super) timeout: Duration,
    pub shows_progress: bool,
    cache: PathBuf,
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let endpoint = text(&["HF_ENDPOINT"]).unwrap_or_else(|| "https://huggingface.co".to_owned());
        let endpoint = Url::parse(&format!("{}/", endpoint.trim_end_matches('/'))).ok().filter(is_http);
        let seconds = text(&["HF_HUB_DOWNLOAD_TIMEOUT"]).map(|seconds| seconds.parse::<u32>()).transpose();
        let seconds = seconds.map_err(|_| "HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds")?;
        let caches = path(&["XDG_CACHE_HOME"]).unwrap_or_else(|| expand("~/.cache"));
        let home = path(&["HF_HOME"]).unwrap_or_else(|| caches.join("huggingface"));
        Ok(Self {
            endpoint: endpoint.ok_or("HF_ENDPOINT must be a URL that starts with http:// or https://")?,
            authorization: authorization(&home)?,
            is_offline: is_on(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]),
            timeout: Duration::from_secs(seconds.filter(|seconds| *seconds > 0).unwrap_or(10).into()),
            shows_progress: !is_on(&["HF_HUB_DISABLE_PROGRESS_BARS"]),
            cache: path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or_else(|| home.join("hub")),
        })
    }

    /// The revisions of the model that other programs have downloaded.
    pub(super) fn cached_snapshots(&self) -> impl Iterator<Item = PathBuf> {
        let snapshots = self.cache.join(format!("models--{}/snapshots", REPOSITORY.replace('/', "--")));
        snapshots.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    }
}

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn authorization(home: &Path) -> Result<Option<HeaderValue>, String> {
    if is_on(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]) {
        return Ok(None);
    }
    let saved = || read_text(&path(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home.join("token"))).ok();
    let token = text(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved);
    let Some(token) = token.as_deref().map(str::trim).filter(|token| !token.is_empty()) else {
        return Ok(None);
    };
    let fault = "the token in HF_TOKEN or its file has a character that HTTP does not allow";
    Ok(Some(sensitive(format!("Bearer {token}")).ok_or(fault)?))
}

/// The first of these variables that is not empty.
fn text(names: &[&str]) -> Option<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

fn is_on(names: &[&str]) -> bool {
    text(names).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

fn path(names: &[&str]) -> Option<PathBuf> {
    text(names).map(|path| expand(&path))
}

fn expand(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
