//! What a handler knows besides the request: the listener that it came to, and the connection that it came on.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::HeaderMap;
use http::header::HOST;
use http::request::Parts;
use ipnet::IpNet;

use super::listener::Remote;
use super::slowing::Failures;
use crate::config;
use crate::gateway::Gateway;

pub struct Site {
    pub gateway: &'static Gateway,
    pub address: SocketAddr,
    pub failures: Failures,
}

/// One for each connection.
pub struct Visitor {
    pub site: Arc<Site>,
    pub remote: Remote,
}

impl Site {
    /// What stands before `/mcp` in the URL that this client used. The guard has checked its `Host`.
    pub fn base_url(&self, head: &Parts) -> String {
        let named = || head.headers.get(HOST)?.to_str().ok()?.parse().ok();
        let host = head.uri.authority().cloned().or_else(named);
        let host = host.map_or_else(|| self.address.to_string(), |host| host.to_string());
        base_url(&self.gateway.current().policy.config.server, &host)
    }
}

impl Visitor {
    /// The client's address, as far as trusted proxies vouch for it.
    pub fn address(&self, headers: &HeaderMap) -> IpAddr {
        let trusted = &self.site.gateway.current().policy.config.server.trusted_proxies;
        forwarded_for(self.remote.address, headers, trusted)
    }
}

pub fn base_url(settings: &config::Server, host: &str) -> String {
    match &settings.public_url {
        Some(url) => url.as_str().trim_end_matches('/').trim_end_matches("/mcp").to_owned(),
        None if settings.tls.is_some() => format!("https://{host}"),
        None => format!("http://{host}"),
    }
}

/// Each proxy appends its own peer, so the list is believed from its end, for as long as it names trusted ones.
fn forwarded_for(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map(|hop| {
        let hop = str::from_utf8(hop).ok()?.trim();
        hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))
    });
    let mut client = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(Some(hop)) = hops.next()
    {
        client = hop.to_canonical();
    }
    client
}
