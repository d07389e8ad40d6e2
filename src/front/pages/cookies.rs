//! The pages' cookies. The prefix `__Host-` keeps other hosts of the same domain from setting them.

use std::time::Duration;

use cookie::{Cookie, SameSite};
use http::HeaderValue;
use http::header::COOKIE;

use crate::front::connection::Request;
use crate::store::short_digest;

/// A browser sends a host's cookies to all its ports and paths, so each gateway's URL has names of its own.
fn name<B>(request: &Request<B>, kind: &str) -> String {
    format!("__Host-toolcrib-{kind}-{:.8}", short_digest(request.base_url()))
}

pub fn get<B>(request: &Request<B>, kind: &str) -> Option<String> {
    let name = name(request, kind);
    // Another program's cookie on this host need not be UTF-8.
    request.head.headers.get_all(COOKIE).iter().find_map(|line| {
        let line = String::from_utf8_lossy(line.as_bytes());
        let own = Cookie::split_parse(line).flatten().find(|cookie| cookie.name() == name)?;
        Some(own.value().to_owned())
    })
}

/// The value of a `Set-Cookie` header. With no `lifetime`, the cookie lasts until the browser closes.
pub fn set<B>(
    request: &Request<B>,
    kind: &str,
    value: &str,
    lifetime: Option<Duration>,
) -> Option<HeaderValue> {
    // With `Strict`, a browser that comes back from a provider would arrive without its cookies.
    let cookie = Cookie::build((name(request, kind), value)).same_site(SameSite::Lax);
    let mut cookie = cookie.path("/").secure(true).http_only(true).build();
    cookie.set_max_age(lifetime.and_then(|lifetime| lifetime.try_into().ok()));
    cookie.to_string().try_into().ok()
}
