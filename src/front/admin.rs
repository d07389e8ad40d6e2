//! The admin listener. Metrics and health are open to whoever reaches it, and the dashboard is guarded.

use std::net::{IpAddr, SocketAddr};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, ORIGIN, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use tokio_util::sync::CancellationToken;

use super::body::{Body, Refused, whole};
use super::dashboard::Dashboard;
use super::hosts::AllowedHosts;
use super::layers::audit;
use crate::gateway::Gateway;

pub struct Admin {
    gateway: &'static Gateway,
    stopping: CancellationToken,
    is_loopback: bool,
    hosts: AllowedHosts,
    dashboard: Dashboard,
}

impl Admin {
    /// `url` is the MCP endpoint.
    pub fn new(
        gateway: &'static Gateway,
        stopping: CancellationToken,
        address: SocketAddr,
        url: String,
    ) -> Self {
        let dashboard = Dashboard::start(gateway, url);
        let (is_loopback, settings) = (address.ip().is_loopback(), &gateway.current().policy.config.server);
        // Probes and Prometheus reach an open admin listener under names of their own.
        let hosts =
            if is_loopback { AllowedHosts::new(settings, address) } else { AllowedHosts::any(settings) };
        Self { gateway, stopping, is_loopback, hosts, dashboard }
    }

    pub async fn respond(&self, address: IpAddr, mut head: Parts) -> Response<Body> {
        // Browsers send the dashboard's own origin for its scripts. No other page can change or read anything here,
        // since the listener takes only GET and sends no CORS headers.
        head.headers.remove(ORIGIN);
        let response = match self.hosts.refusal(&head) {
            Some(refusal) => refusal,
            None => self.route(&head).await,
        };
        audit::admin(self.gateway, address, &head, response)
    }

    async fn route(&self, head: &Parts) -> Response<Body> {
        match head.uri.path() {
            _ if ![Method::GET, Method::HEAD].contains(&head.method) => {
                text(StatusCode::METHOD_NOT_ALLOWED, "Use GET.")
            }
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" if self.stopping.is_cancelled() => text(StatusCode::SERVICE_UNAVAILABLE, "stopping"),
            "/readyz" if self.gateway.is_ready() => text(StatusCode::OK, "ready"),
            "/readyz" => text(StatusCode::SERVICE_UNAVAILABLE, "starting"),
            "/metrics" => match self.gateway.render_metrics() {
                Ok(page) => {
                    whole(StatusCode::OK, HeaderValue::from_static(prometheus::TEXT_FORMAT), page.into())
                }
                Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, &error),
            },
            _ => self.guarded(head).await,
        }
    }

    async fn guarded(&self, head: &Parts) -> Response<Body> {
        if let Some(refusal) = self.refusal(&head.headers) {
            return refusal;
        }
        let advice =
            "This is toolcrib's admin listener. It has /metrics, /healthz, /readyz and a dashboard at /.";
        self.dashboard.respond(&head.uri).await.unwrap_or_else(|| text(StatusCode::NOT_FOUND, advice))
    }

    /// A key that is set holds on loopback too, where a proxy may stand in front.
    fn refusal(&self, headers: &HeaderMap) -> Option<Response<Body>> {
        let Some(expected) = self.gateway.current().policy.config.admin.sha256 else {
            let advice = "The dashboard needs a key when the admin listener is not on loopback. \
                          Make one with `toolcrib key admin`.";
            return (!self.is_loopback)
                .then(|| refuse(StatusCode::FORBIDDEN, advice, "No admin key is set."));
        };
        // Digests are compared, so the time that it takes says nothing about the key.
        let reason = match presented_key(headers) {
            Some(key) if digest(&SHA256, key.trim().as_bytes()).as_ref() == expected => return None,
            Some(_) => {
                self.gateway.metrics.auth_failures.with_label_values(&["admin"]).inc();
                "The admin key is not valid."
            }
            None => "The admin key is required.",
        };
        let advice =
            "Give the admin key as the password, with any user name, or as `Authorization: Bearer KEY`.";
        let mut response = refuse(StatusCode::UNAUTHORIZED, advice, reason);
        // A browser would hold the page's own request behind a password prompt, so that the page could not say why.
        let challenge = match headers.get("x-requested-with").is_some_and(|sender| sender == "dashboard") {
            true => r#"Bearer realm="toolcrib""#,
            false => r#"Basic realm="toolcrib", charset="UTF-8""#,
        };
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        Some(response)
    }
}

fn presented_key(headers: &HeaderMap) -> Option<String> {
    let (scheme, rest) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.to_owned()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?;
            pair.split_once(':').map(|(_, password)| password.to_owned())
        }
        _ => None,
    }
}

fn refuse(status: StatusCode, advice: &str, reason: &str) -> Response<Body> {
    let mut response = text(status, advice);
    response.extensions_mut().insert(Refused(reason.into()));
    response
}

fn text(status: StatusCode, text: &str) -> Response<Body> {
    whole(status, HeaderValue::from_static("text/plain; charset=utf-8"), format!("{text}\n").into())
}
