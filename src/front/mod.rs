//! The listeners: MCP over HTTP and over stdio, and the admin endpoints.

mod a2a;
mod admin;
mod body;
mod closing;
mod connection;
mod dashboard;
mod exchange;
mod form;
mod full;
mod functions;
mod hosts;
mod keep_alive;
mod layers;
mod listener;
mod mcp;
mod metadata;
mod oauth;
mod pages;
mod paths;
mod project;
mod routes;
mod stalled;
pub mod stdio;
mod throttle;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::gateway::Gateway;
use crate::threads::Workers;
use connection::{Connection, Request, Server};
use hosts::AllowedHosts;
pub use tls::Tls;

const USUAL_ADMIN: ([u8; 4], u16) = ([127, 0, 0, 1], 8751);
/// About how long a load balancer takes to notice that a gateway is stopping.
const USUAL_DRAIN_DELAY: Duration = Duration::from_secs(5);

/// Bound before anything else starts, so that a taken port is reported at once.
pub struct Listeners {
    mcp: TcpListener,
    tls: Option<Arc<Tls>>,
    admin: Option<TcpListener>,
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
}

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self, String> {
        let failed = |key: &str, address: SocketAddr, error: io::Error| {
            format!("cannot listen on {address}: {error}. Set {key} to a free address.")
        };
        let mcp = listener::bind(config.server.listen)
            .map_err(|error| failed("server.listen", config.server.listen, error))?;
        let admin = match config.admin.listen {
            Some(address) => {
                Some(listener::bind(address).map_err(|error| failed("admin.listen", address, error))?)
            }
            // A second gateway on one machine should still start.
            None => listener::bind(USUAL_ADMIN.into())
                .inspect_err(|error| {
                    tracing::warn!(
                        "no metrics or health checks: {}",
                        failed("admin.listen", USUAL_ADMIN.into(), error.kind().into())
                    )
                })
                .ok(),
        };
        let address = mcp.local_addr().map_err(|error| error.to_string())?;
        Ok(Self {
            address,
            admin_address: admin.as_ref().and_then(|admin| admin.local_addr().ok()),
            mcp,
            tls: config.server.tls.as_ref().map(Tls::load).transpose()?.map(Arc::new),
            admin,
        })
    }

    /// The MCP endpoint, as clients reach it.
    pub fn url(&self, config: &Config) -> String {
        config.server.base_url(&self.address.to_string()) + "/mcp"
    }

    /// Serves until `stop`, and then until running calls have finished.
    pub async fn serve(self, gateway: &'static Gateway, workers: Workers, stop: CancellationToken) {
        let settings = gateway.snapshot().policy.config.server.clone();
        let refused = gateway.metrics.too_many_connections.clone();
        let admin_stop = CancellationToken::new();
        let _admin = admin_stop.clone().drop_guard();
        let url = self.url(&gateway.snapshot().policy.config);
        if let Some((listener, address)) = self.admin.zip(self.admin_address) {
            let admin = Arc::new(admin::Admin::new(gateway, stop.clone(), address, url));
            let service_for = move |remote: listener::Remote| {
                let admin = admin.clone();
                move |head, _| {
                    let admin = admin.clone();
                    async move { Ok(admin.respond(remote.address.to_canonical(), head).await) }
                }
            };
            tokio::spawn(listener::serve(
                listener,
                None,
                Workers::none(),
                service_for,
                settings.clone(),
                refused.clone(),
                admin_stop,
            ));
        }

        if let Some(tls) = self.tls.clone() {
            tokio::spawn(stop.clone().run_until_cancelled_owned(tls.follow()));
        }
        let (address, hosts) = (self.address, AllowedHosts::new(&settings, self.address));
        let server =
            Arc::new(Server { gateway, address, hosts, throttle: Default::default(), login: Arc::default() });
        let service_for = move |remote| {
            let connection = Connection::new(server.clone(), remote);
            move |head, body| routes::respond(Request { connection: connection.clone(), head, body })
        };
        let close = CancellationToken::new();
        let _open = close.clone().drop_guard();
        let mut serving = tokio::spawn(listener::serve(
            self.mcp,
            self.tls,
            workers,
            service_for,
            settings,
            refused,
            close.clone(),
        ));
        stop.cancelled().await;
        gateway.begin_stopping();
        let is_local = self.address.ip().to_canonical().is_loopback();
        let delay = gateway.current().policy.config.server.drain_delay;
        tokio::time::sleep(delay.unwrap_or(if is_local { Duration::ZERO } else { USUAL_DRAIN_DELAY })).await;
        // Every balancer tries another replica when a connection is refused, but few do after a 503. A lone gateway
        // listens to the last, since the answer to a question may come on a new connection.
        if gateway.has_successor() {
            close.cancel();
            if tokio::time::timeout(listener::LAST_REQUESTS, &mut serving).await.is_ok() {
                return gateway.drain(async {}).await;
            }
        }
        let replies_written = async {
            close.cancel();
            drop(serving.await);
        };
        gateway.drain(replies_written).await;
    }
}
