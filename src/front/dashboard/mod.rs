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

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/catalog.js", SCRIPT, include_str!("page/catalog.js")),
    ("/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/overview.js", SCRIPT, include_str!("page/overview.js")),
    ("/view.js", SCRIPT, include_str!("page/view.js")),
    ("/withheld.js", SCRIPT, include_str!("page/withheld.js")),
];

pub struct Dashboard {
    gateway: &'static Gateway,
    url: String,
    history: History,
}

impl Dashboard {
    pub fn start(gateway: &'static Gateway, url: String) -> Self {
        Self { history: History::start(gateway), gateway, url }
    }

    pub fn respond(&self, uri: &Uri) -> Option<Response<Body>> {
        let (snapshot, json) =
            (self.gateway.snapshot(), |status, value: Value| (status, JSON, value.to_string()));
        let (status, content_type, body) = match uri.path() {
            "/api/status" => json(StatusCode::OK, api::status(self.gateway, &self.url, &self.history)),
            "/api/catalog" => json(StatusCode::OK, api::catalog(&snapshot)),
            "/api/withheld" => json(StatusCode::OK, api::withheld(&snapshot)),
            "/api/view" => match api::view(&snapshot, uri.query().unwrap_or_default()) {
                Ok(view) => json(StatusCode::OK, view),
                Err(error) => json(StatusCode::BAD_REQUEST, json!({ "error": error.message })),
            },
            path => {
                let (_, content_type, text) = FILES.into_iter().find(|(known, ..)| *known == path)?;
                (StatusCode::OK, content_type, text.to_owned())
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
