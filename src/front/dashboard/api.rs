//! The JSON that the page shows. `page/api.js` has its types. An upstream's URL and command may hold secrets, and stay out.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use serde_json::{Value, json};

use super::history::{History, STEP};
use crate::access::{ANONYMOUS, Caller};
use crate::catalog::{Server, Source};
use crate::gateway::{Gateway, Policy, Snapshot};
use crate::telemetry::Call;
use crate::view::{Declaration, unknown};
use crate::wire::RpcError;

const DESCRIPTION_CHARS: usize = 300;

pub fn status(gateway: &Gateway, url: &str, history: &History) -> Value {
    let (snapshot, totals) = (gateway.snapshot(), gateway.metrics.totals());
    let directory = &snapshot.directory;
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "url": url,
        "faults": gateway.faults(),
        "restrictions": directory.idle_restrictions(&snapshot.policy.config),
        "tools": directory.catalog.tools.len(),
        "groups": directory.groups.len(),
        "skills": directory.skills.len(),
        "calls": totals.calls,
        "errors": totals.errors,
        "upstreams": snapshot.policy.sources.iter().zip(&directory.catalog.servers).map(upstream).collect::<Value>(),
        "step": STEP.as_secs(),
        "history": history.samples(),
        "recent": gateway.metrics.recent.latest().iter().map(call).collect::<Value>(),
    })
}

fn upstream((source, server): (&Arc<Source>, &Server)) -> Value {
    let status = source.status();
    let listing = server.listing.as_deref();
    let outages = source.upstream.outages().into_iter().map(|outage| {
        let place = match source.upstream.node_count() {
            1 => String::new(),
            all => format!(" for replica {} of {all}", outage.node),
        };
        format!("The breaker is open{place}: it {}", outage.cause)
    });
    let problems = outages.chain(listing.iter().flat_map(|listing| listing.problems.clone()));
    let state = match status.is_up() {
        true if source.upstream.is_child() && source.upstream.session_count() == 0 => "idle",
        true => "up",
        false if status.is_for_accounts_only => "up",
        false if status.error.is_some() => "down",
        false => "starting",
    };
    json!({
        "name": source.upstream.name(),
        "state": state,
        "is_for_accounts_only": status.is_for_accounts_only,
        "error": status.last_error.as_ref().map(|(at, text)| json!({ "age": at.elapsed().as_secs_f64(), "text": text })),
        "problems": problems.collect::<Value>(),
        "transport": source.upstream.transport_name(),
        "revision": listing.map(|listing| listing.profile.version()),
        "tools": listing.map_or(0, |listing| listing.tools.len()),
        "withheld": listing.map_or(0, |listing| listing.withheld.len()),
        "sessions": source.upstream.session_count(),
    })
}

fn call(call: &Call) -> Value {
    json!({
        "age": call.started.elapsed().saturating_sub(call.took).as_secs_f64(),
        "seconds": call.took.as_secs_f64(),
        "caller": call.caller,
        "method": call.method.as_str(),
        "tool": call.tool.as_ref().map(|tool| tool.name()),
        "outcome": call.outcome.as_str(),
    })
}

/// Groups and skills refer to tools by their place in `tools`.
pub fn catalog(snapshot: &Snapshot) -> Value {
    let directory = &snapshot.directory;
    let brief = |text: &str| match text.char_indices().nth(DESCRIPTION_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    };
    let tools = directory.catalog.tools.iter().enumerate().map(|(index, tool)| {
        json!({
            "name": tool.name.shown,
            "description": brief(directory.description(index)),
            "tokens": tool.tokens(),
            "read_only": tool.offer.read_only,
        })
    });
    let groups = directory.groups.iter().map(|group| {
        json!({
            "name": group.name,
            "description": brief(&group.description),
            "note": if group.written { "written" } else { "automatic" },
            "flag": null,
            "tools": group.tools,
            "unresolved": [],
        })
    });
    let skills = directory.skills.iter().map(|entry| {
        json!({
            "name": entry.name,
            "description": brief(&entry.skill.description),
            "note": null,
            "flag": entry.flag(&snapshot.policy.config),
            "tools": entry.resolution.tools.iter().map(|(tool, _)| *tool).collect::<Value>(),
            "unresolved": entry.resolution.unresolved,
        })
    });
    json!({
        "tools": tools.collect::<Value>(),
        "groups": groups.collect::<Value>(),
        "skills": skills.collect::<Value>(),
        "problems": snapshot.skill_problems,
        "callers": callers(&snapshot.policy).into_keys().collect::<Value>(),
    })
}

/// The query is that of an MCP URL, with `as` for the caller and `path` for the path's group.
pub fn view(snapshot: &Snapshot, query: &str) -> Result<Value, RpcError> {
    let parameter = |name: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    };
    let caller = match parameter("as") {
        Some(name) => {
            let callers = callers(&snapshot.policy);
            let unknown = || unknown("caller", &name, callers.keys().map(String::as_str));
            callers.get(&*name).cloned().ok_or_else(unknown)?
        }
        None => snapshot.policy.identities.operator(),
    };
    let declared = Declaration::from_http(parameter("path").as_deref(), Some(query), &HeaderMap::new())?;
    let mut view = json!(snapshot.directory.explain(&snapshot.policy.config, &caller.grant, &declared)?);
    view["needs_key"] = (*caller.id != *ANONYMOUS).into();
    Ok(view)
}

/// A role stands for whoever holds it by a token or a certificate.
fn callers(Policy { config, identities, .. }: &Policy) -> BTreeMap<String, Arc<Caller>> {
    let names = config.auth.iter().flat_map(|auth| auth.keys.keys());
    let known = names.filter_map(|name| identities.by_key_name(name)).chain(identities.anonymous());
    let roles =
        config.roles.keys().map(|role| (format!("role:{role}"), identities.with_roles([role.as_str()])));
    known.map(|caller| (caller.id.to_string(), caller)).chain(roles).collect()
}

pub fn withheld(snapshot: &Snapshot) -> Value {
    let mut all = Vec::new();
    for server in &snapshot.directory.catalog.servers {
        let Some(listing) = &server.listing else { continue };
        all.extend(listing.withheld.iter().map(|(name, reason)| {
            json!({ "upstream": server.upstream.name(), "name": name, "reason": reason, "diff": snapshot.pins.diff(server.upstream.name(), name) })
        }));
    }
    all.into()
}
