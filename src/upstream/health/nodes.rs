//! The places where an upstream is served.

use std::num::NonZeroU32;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use url::Url;

use super::breaker::Breaker;
use crate::config::Endpoint;
use crate::net;
use crate::upstream::credentials::Client;

/// Names a node by its URL, so it means the same on every gateway and in any order of the list.
pub type NodeId = NonZeroU32;

/// An upstream with one URL, or with a command, has one node.
#[derive(Default)]
pub struct Node {
    /// Absent for a child.
    pub url: Option<Url>,
    /// Absent for a child.
    pub id: Option<NodeId>,
    pub breaker: Breaker,
    /// Absent for the first node, whose connections are those of the upstream's own client.
    client: Option<net::Client>,
}

impl Node {
    pub fn all(endpoint: &Endpoint) -> Result<Box<[Self]>, String> {
        let Endpoint::Http(http) = endpoint else { return Ok([Self::default()].into()) };
        let others = http.other_urls.iter().map(|url| {
            let client = net::Client::new(url, &http.headers, http.ca_file.as_deref())?;
            Ok(Self { client: Some(client), ..Self::at(url) })
        });
        [Ok(Self::at(&http.url))].into_iter().chain(others).collect()
    }

    pub(super) fn at(url: &Url) -> Self {
        let digest = digest(&SHA256, url.as_str().as_bytes());
        let id = digest.as_ref().first_chunk().and_then(|start| NodeId::new(u32::from_be_bytes(*start) | 1));
        Self { url: Some(url.clone()), id, ..Self::default() }
    }

    /// A client for this node, with the credentials of `client`.
    pub fn reach(&self, client: &Arc<Client>) -> Arc<Client> {
        self.client.as_ref().map_or_else(|| client.clone(), |own| Arc::new(client.via(own)))
    }

    pub fn sweep(&self) {
        self.client.iter().for_each(net::Client::sweep);
    }
}
