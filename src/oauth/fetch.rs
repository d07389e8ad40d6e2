//! Requests to URLs that a server has named. They never carry the headers that are configured for that server.
//!
//! Only a GET with no credential follows redirects.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use url::{Origin, Url};

use crate::net::{Client, Error, zone};
use crate::store::Zone;
use crate::wire::{Rope, headers};

pub const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_SIZE: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;

#[derive(Clone, Copy)]
pub struct Fetcher<'a> {
    /// The origins that the config names, which may be reached without TLS.
    pub configured: &'a [Origin],
    pub ca_file: Option<&'a Path>,
    /// The innermost network that may be reached.
    pub floor: Zone,
}

pub struct Page {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Fetcher<'_> {
    /// Accepts a URL that is safe to send a user or a credential to. Names are checked when they are resolved.
    pub fn vet(&self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text).map_err(|_| format!("{text:.200?} is not a URL"))?;
        let address = zone::literal(&url);
        let configured = self.configured.contains(&url.origin());
        let may_be_plain = configured || address.is_some_and(|address| address.is_loopback());
        if url.scheme() != "https" && !(url.scheme() == "http" && may_be_plain) {
            return Err(format!("{text:.200?} is not an https URL"));
        }
        let reachable = address.map_or(Ok(()), |address| zone::check(self.floor, address));
        reachable.map_err(|why| format!("{text:.200?} is refused: {why}"))?;
        Ok(url)
    }

    /// The document at the first of `urls` that has one, and that URL.
    pub async fn first<T: DeserializeOwned>(&self, urls: &[String]) -> Result<Option<(T, String)>, String> {
        for url in urls {
            let page = self.get(self.vet(url)?).await?;
            if is_passing(page.status) {
                return Err(format!("the request for OAuth metadata got HTTP {}", page.status));
            }
            if let Some(document) = page.json().filter(|_| page.status.is_success()) {
                return Ok(Some((document, url.clone())));
            }
        }
        Ok(None)
    }

    pub async fn post(
        &self,
        url: &Url,
        content_type: &'static str,
        authorization: Option<HeaderValue>,
        body: String,
        limit: Duration,
    ) -> Result<Page, String> {
        let mut headers = HeaderMap::from_iter(authorization.map(|value| (AUTHORIZATION, value)));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        self.send(Method::POST, url, headers, body.into(), (MAX_SIZE, limit)).await
    }

    /// Follows no redirect, and reads at most `max_size` bytes.
    pub async fn get_directly(
        &self,
        url: &Url,
        authorization: Option<HeaderValue>,
        max_size: usize,
    ) -> Result<Page, String> {
        let headers = HeaderMap::from_iter(authorization.map(|value| (AUTHORIZATION, value)));
        self.send(Method::GET, url, headers, Rope::default(), (max_size, TIMEOUT)).await
    }

    pub async fn get(&self, mut url: Url) -> Result<Page, String> {
        for _ in 0..=MAX_REDIRECTS {
            let page = self.get_directly(&url, None, MAX_SIZE).await?;
            let location = page.headers.get(LOCATION).filter(|_| page.status.is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = self.vet(next.as_str())?,
                None => return Ok(page),
            }
        }
        Err(format!("its metadata redirects more than {MAX_REDIRECTS} times"))
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Rope,
        (max_size, limit): (usize, Duration),
    ) -> Result<Page, String> {
        headers.insert(ACCEPT, HeaderValue::from_static(headers::JSON));
        let client = Client::within(self.floor, url, &headers, self.ca_file)?;
        let target = client.target("").ok_or("HTTP cannot carry the authorization server's URL")?;
        let exchange = async {
            let mut response = client.send(method, &target, client.headers(), body).await?;
            let body = response.collect(max_size).await?;
            Ok::<_, Error>(Page { status: response.status, headers: response.headers, body })
        };
        match tokio::time::timeout(limit, exchange).await {
            Ok(page) => page.map_err(|error| format!("the authorization server {error}")),
            Err(_) => Err(format!("the authorization server did not answer within {limit:?}")),
        }
    }
}

/// Whether a status says nothing about the request, so that the same request may succeed later.
pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}

impl Page {
    /// Without a byte order mark.
    pub fn body(&self) -> &[u8] {
        self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body)
    }

    /// How long its `Cache-Control` lets a copy be used, if it says.
    pub fn fresh_for(&self) -> Option<Duration> {
        let lines = self.headers.get_all(CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
        let limit = |rule: &str| match rule.trim().to_ascii_lowercase().as_str() {
            "no-store" | "no-cache" => Some(0),
            rule => rule.strip_prefix("max-age=")?.parse().ok(),
        };
        lines.flat_map(|line| line.split(',')).filter_map(limit).min().map(Duration::from_secs)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(self.body()).ok()
    }

    /// A field of an OAuth error.
    pub fn text(&self, key: &str) -> Option<String> {
        Some(self.json::<serde_json::Value>()?.get(key)?.as_str()?.to_owned())
    }
}
