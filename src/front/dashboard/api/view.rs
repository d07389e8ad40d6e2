//! What one caller sees with one declaration, and why.

use http::HeaderMap;
use serde_json::{Value, json};

use super::callers::{Basis, Subject};
use crate::access::ANONYMOUS;
use crate::gateway::{Gateway, Incoming, Via};
use crate::view::{Declaration, Explanation};
use crate::wire::RpcError;

/// The query is that of an MCP URL, with `as` for the caller and `path` for the path's group.
pub async fn view(gateway: &'static Gateway, query: &str) -> Result<Value, RpcError> {
    let parameter = |name: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    };
    let declared = Declaration::from_http(parameter("path").as_deref(), Some(query), &HeaderMap::new())?;
    let policy = gateway.snapshot().policy.clone();
    let subject = match parameter("as") {
        Some(name) => Subject::find(gateway, &policy, &name).await?,
        None => Subject { caller: policy.identities.operator(), basis: Basis::Config },
    };
    let (explanation, refusal) = match subject.refusal(&policy) {
        Some((title, why)) => (
            Explanation::default(),
            json!({ "title": title, "reasons": [why + " All its requests are refused."] }),
        ),
        None => explain(gateway, &subject, declared).await?,
    };
    let (caller, mut view) = (&subject.caller, json!(explanation));
    view["refusal"] = refusal;
    view["needs_key"] = (*caller.id != *ANONYMOUS && subject.basis != Basis::SignIn).into();
    view["caller"] = json!({ "id": caller.id, "name": caller.name(), "roles": caller.grant.roles, "basis": subject.basis });
    Ok(view)
}

/// The view in the caller's own catalog, or else the refusal of a declaration that names what its roles hide.
async fn explain(
    gateway: &'static Gateway,
    Subject { caller, .. }: &Subject,
    declared: Declaration,
) -> Result<(Explanation, Value), RpcError> {
    let incoming = Incoming {
        caller: caller.clone(),
        address: None,
        declared,
        headers: None,
        session_token: None,
        streams: false,
        via: Via::Client,
    };
    // The report also names the tools outside the view, so every account matters.
    let own = gateway.prepare_for(incoming.reader(), &Declaration::default(), None).await;
    let error = match own.explain(caller, &incoming.declared) {
        Ok(explanation) => return Ok((explanation, Value::Null)),
        Err(error) => error,
    };
    let mut reasons = own.directory.why_undeclarable(&caller.grant, &incoming.declared);
    if reasons.is_empty() {
        return Err(error);
    }
    reasons.push("A client that declares this is refused, as if there were no such name.".to_owned());
    Ok((Explanation::default(), json!({ "title": "Hidden from this caller", "reasons": reasons })))
}
