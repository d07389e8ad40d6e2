//! The project that a client names, in its URL or in a header. From here on it is in the header.

use http::HeaderValue;
use http::request::Parts;

use crate::wire::{RpcError, headers};

const MAX_BYTES: usize = 1024;

pub fn settle(head: &mut Parts) -> Result<(), RpcError> {
    let invalid = |why: &str| {
        RpcError::invalid_params(format!("The project's name (`?project=` or X-MCP-Project) {why}."))
    };
    let pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    for (_, name) in pairs.filter(|(key, _)| key.trim_end_matches("[]").eq_ignore_ascii_case("project")) {
        let name = HeaderValue::from_bytes(name.trim().as_bytes())
            .map_err(|_| invalid("holds a control character"))?;
        head.headers.append(&headers::PROJECT, name);
    }
    // Few requests name one, and a walk over their few headers costs less than hashing this name.
    if !head.headers.keys().any(|name| name == headers::PROJECT) {
        return Ok(());
    }
    let mut names = head.headers.get_all(&headers::PROJECT).iter();
    match names.next() {
        // An unset variable must not put every project in one place.
        Some(name) if !(1..=MAX_BYTES).contains(&name.len()) => {
            Err(invalid("must have from 1 to 1,024 bytes"))
        }
        Some(name) if names.any(|other| other != name) => {
            Err(invalid("is given twice, with different values"))
        }
        _ => Ok(()),
    }
}
