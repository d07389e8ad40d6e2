//! The account with which the gateway itself lists an upstream that takes one from each caller.

use crate::config::Endpoint;
use crate::upstream::Upstream;

/// Whether the gateway has had a login or a key of its own there. If not, a 401 is only to be expected.
pub fn exists(upstream: &Upstream) -> bool {
    has_key(upstream).unwrap_or_else(|| upstream.has_used_login())
}

/// How the operator gives the gateway one, as an order with no full stop.
pub fn advice(upstream: &Upstream) -> String {
    match has_key(upstream) {
        Some(_) => format!("put a listing key in `headers` of [upstreams.{}]", upstream.name()),
        None => format!("run `toolcrib login {}`", upstream.name()),
    }
}

/// Whether `headers` sets the header of `user_key`. `None` if there is no `user_key`.
pub fn has_key(upstream: &Upstream) -> Option<bool> {
    let Endpoint::Http(endpoint) = &upstream.config().endpoint else { return None };
    Some(endpoint.headers.contains_key(&endpoint.credentials.user_key.as_ref()?.header))
}
