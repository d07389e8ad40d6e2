//! The dashboard: the static files of `page/`, and the read-only JSON that they show.

mod api;
mod history;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode, Uri};
use serde_json::{Value, json};

use super::body::{Body, whole};
use crate::gateway::Gateway;
use crate::wire::headers::JSON;
use history::History;

/// Trusted types make the browser refuse to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "chart.css",
    "lists.css",
    "view.css",
    "activity.js",
    "api.js",
    "banners.js",
    "bundles.js",
    "chart.js",
    "dom.js",
    "format.js",
    "lists.js",
    "main.js",
    "overview.js",
    "patch.js",
    "picker.js",
    "screen.js",
    "snippet.js",
    "tools.js",
    "view.js",
    "withheld.js",
];

pub struct Dashboard {
    gateway: &'static Gateway,
    url: String,
    history: History,
    serial: api::Serial,
}

impl Dashboard {
    pub fn start(gateway: &'static Gateway, url: String) -> Self {
        Self {
            history: History::start(&gateway.metrics.activity),
            serial: api::Serial::default(),
            gateway,
            url,
        }
    }

    pub async fn respond(&self, uri: &Uri) -> Option<Response<Body>> {
        let (gateway, json) = (self.gateway, |value: Value| (StatusCode::OK, JSON, value.to_string()));
        let (status, content_type, body) = match uri.path() {
            "/api/status" => json(api::status(gateway, &self.url, &self.history, &self.serial)),
            "/api/activity" => (StatusCode::OK, JSON, api::activity(gateway).await.ok()?),
            "/api/catalog" => json(api::catalog(&gateway.snapshot())),
            "/api/people" => json(api::people(gateway)),
            "/api/withheld" => json(api::withheld(&gateway.snapshot())),
            "/api/view" => match api::view(gateway, uri.query().unwrap_or_default()).await {
                Ok(view) => json(view),
                Err(error) => (StatusCode::BAD_REQUEST, JSON, json!({ "error": error.message }).to_string()),
            },
            path => {
                let asked = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
                let (name, text) = FILES.iter().find(|(name, _)| *name == asked)?;
                (StatusCode::OK, content_type(name), (*text).to_owned())
            }
        };
        let mut response = whole(status, HeaderValue::from_static(content_type), body.into());
        let headers = [
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-store"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Some(response)
    }
}

fn content_type(file: &str) -> &'static str {
    match file.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
