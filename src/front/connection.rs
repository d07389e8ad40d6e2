//! A request on the main listener, with the connection that it came on.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::HeaderMap;
use http::header::HOST;
use http::request::Parts;
use hyper::body::Incoming;
use ipnet::IpNet;

use super::hosts::AllowedHosts;
use super::keep_alive::KeepAlive;
use super::listener::Remote;
use super::throttle::Throttle;
use crate::access::LastKey;
use crate::gateway::Gateway;

/// What all connections of the main listener share.
pub struct Server {
    pub gateway: &'static Gateway,
    pub address: SocketAddr,
    pub hosts: AllowedHosts,
    pub throttle: Throttle,
    pub login: Arc<crate::login::Caches>,
}

pub struct Connection {
    pub server: Arc<Server>,
    pub remote: Remote,
    pub last_key: LastKey,
    pub keep_alive: KeepAlive,
}

pub struct Request<B = Incoming> {
    pub connection: Arc<Connection>,
    pub head: Parts,
    pub body: B,
}

impl Connection {
    pub fn new(server: Arc<Server>, remote: Remote) -> Arc<Self> {
        Arc::new(Self { server, remote, last_key: LastKey::default(), keep_alive: KeepAlive::default() })
    }
}

impl<B> Request<B> {
    pub fn gateway(&self) -> &'static Gateway {
        self.connection.server.gateway
    }

    /// What stands before `/mcp` in the URL that this client used. A layer has checked its `Host`.
    pub fn base_url(&self) -> String {
        let named = || self.head.headers.get(HOST)?.to_str().ok()?.parse().ok();
        let host = self.head.uri.authority().cloned().or_else(named);
        let host = host.map_or_else(|| self.connection.server.address.to_string(), |host| host.to_string());
        self.gateway().current().policy.config.server.base_url(&host)
    }

    /// The client's address, as far as trusted proxies vouch for it.
    pub fn client_address(&self) -> IpAddr {
        let trusted = &self.gateway().current().policy.config.server.trusted_proxies;
        forwarded_for(self.connection.remote.address, &self.head.headers, trusted)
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
