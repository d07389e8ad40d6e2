//! Checks `Host` and `Origin`, so that a web page cannot reach the gateway through its reader's browser.

use std::net::{IpAddr, SocketAddr};

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use url::Url;

use super::body::{Body, refusal};
use crate::config;
use crate::wire::code;

pub struct AllowedHosts {
    /// Absent: any.
    hosts: Option<Vec<Vec<u8>>>,
    origins: Vec<String>,
    loopback: bool,
}

impl AllowedHosts {
    pub fn new(settings: &config::Server, address: SocketAddr) -> Self {
        let public = settings.public_url.iter().filter_map(Url::host_str).map(str::as_bytes);
        let hosts = public
            .chain(settings.allowed_hosts.iter().map(|host| without_port(host.as_bytes())))
            .map(Vec::from);
        Self { hosts: Some(hosts.collect()), loopback: address.ip().is_loopback(), ..Self::any(settings) }
    }

    pub fn any(settings: &config::Server) -> Self {
        let public = settings.public_url.iter().map(|url| url.origin().ascii_serialization());
        let listed = settings.allowed_origins.iter().map(|origin| origin.trim_end_matches('/').to_owned());
        Self { hosts: None, origins: public.chain(listed).collect(), loopback: false }
    }

    /// The answer to a request that may not pass.
    pub fn refusal(&self, head: &Parts) -> Option<Response<Body>> {
        self.check(head).err().map(|why| refusal(StatusCode::FORBIDDEN, code::FORBIDDEN, why))
    }

    #[inline]
    pub fn has_host(&self, head: &Parts) -> bool {
        // It is only compared, so no request pays for checking that it is text.
        let in_header = || head.headers.get(HOST).map(HeaderValue::as_bytes);
        let host = without_port(head.uri.host().map(str::as_bytes).or_else(in_header).unwrap_or_default());
        let listed = |hosts: &Vec<Vec<u8>>| hosts.iter().any(|known| known.eq_ignore_ascii_case(host));
        // Only a name can be rebound to this machine.
        is_loopback(host)
            || self.hosts.as_ref().is_none_or(listed)
            || (!self.loopback && address(host).is_some())
    }

    fn check(&self, head: &Parts) -> Result<(), &'static str> {
        if !self.has_host(head) {
            return Err("This Host is not allowed. The operator can add it to server.allowed_hosts.");
        }
        let allowed = |origin: &str| {
            let local = || {
                origin.split_once("://").is_some_and(|(_, host)| is_loopback(without_port(host.as_bytes())))
            };
            self.origins.iter().any(|known| known.eq_ignore_ascii_case(origin)) || (self.loopback && local())
        };
        match head.headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(allowed)) {
            true => Ok(()),
            false => Err("This Origin is not allowed. The operator can add it to server.allowed_origins."),
        }
    }
}

fn without_port(host: &[u8]) -> &[u8] {
    let digits = host.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    host[..host.len() - digits].strip_suffix(b":").unwrap_or(host)
}

fn address(host: &[u8]) -> Option<IpAddr> {
    str::from_utf8(host).ok()?.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

fn is_loopback(host: &[u8]) -> bool {
    host == b"127.0.0.1"
        || host.eq_ignore_ascii_case(b"localhost")
        || address(host).is_some_and(|address| address.is_loopback())
}
