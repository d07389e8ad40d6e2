//! Which era a message is of, and what that era demands of its headers and `_meta`.

use http::HeaderMap;
use serde_json::json;

use crate::wire::meta::{self, LogLevel};
use crate::wire::{Kind, Message, Method, Revision, RpcError, code, headers};

pub(super) fn is_modern(message: &Message, headers: Option<&HeaderMap>) -> Result<bool, RpcError> {
    let in_body = message.version().as_bytes();
    let in_header = || Some(headers?.get(&headers::VERSION)?.as_bytes());
    let named = in_body.as_deref().or_else(in_header);
    let (method, revision) = (message.method(), named.and_then(Revision::parse));
    // A client from the future names its own revision while it negotiates.
    let negotiating = method == Method::Initialize && in_body.is_none();
    if let (Some(headers), Some(version)) = (headers, &in_body)
        && (revision.is_none_or(Revision::is_modern) || in_header().is_some())
    {
        headers::check(headers, &headers::VERSION, Some(version))?;
    }
    if let Some(named) = named.filter(|_| revision.is_none() && !negotiating) {
        let (requested, supported) =
            (format!("{:.64}", String::from_utf8_lossy(named)), Revision::ALL.map(Revision::as_str));
        let why = format!("Unsupported protocol version {requested:?}. Use one of {}.", supported.join(", "));
        return Err(RpcError::new(code::UNSUPPORTED_VERSION, why)
            .with_data(json!({ "supported": supported, "requested": requested })));
    }
    let modern = !negotiating && revision.map_or(!method.exists_in(false), Revision::is_modern);
    if !modern || !matches!(message.kind(), Kind::Request(_)) {
        return Ok(modern);
    }

    if in_body.is_none() || !message.capabilities().is_object() {
        let why = format!("`params._meta` must hold `{}` and `{}`.", meta::VERSION, meta::CAPABILITIES);
        return Err(RpcError::invalid_params(why));
    }
    let level = message.meta().get(meta::LOG_LEVEL);
    if level.is_set() && LogLevel::read(level).is_none() {
        return Err(unknown_level());
    }
    if let Some(headers) = headers {
        headers::check(headers, &headers::METHOD, message.method_name().as_bytes().as_deref())?;
        let key = method.subject_key().filter(|_| method.exists_in(true));
        if let Some(subject) = key.and_then(|key| message.params().get(key).as_bytes()) {
            headers::check(headers, &headers::NAME, Some(&subject))?;
        }
    }
    Ok(true)
}

pub(super) fn unknown_level() -> RpcError {
    RpcError::invalid_params(format!("The log level must be one of {}.", LogLevel::NAMES.join(", ")))
}
