//! What every page polls: the gateway's faults, its upstreams' health, and its latest calls.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use smart_default::SmartDefault;

use super::activity::{caller_name, failing_tools};
use crate::catalog::{Server, Source};
use crate::front::dashboard::history::{History, STEP};
use crate::gateway::{Gateway, Snapshot};
use crate::telemetry::activity::Call;

/// Numbers the snapshots, so that the page reads the catalog again only when it may have changed. It starts at
/// random, so a restart changes it too.
#[derive(SmartDefault)]
pub struct Serial(#[default(Mutex::new((Weak::new(), fastrand::u32(..))))] Mutex<(Weak<Snapshot>, u32)>);

impl Serial {
    fn of(&self, snapshot: &Arc<Snapshot>) -> u32 {
        let mut last = self.0.lock();
        if last.0.as_ptr() != Arc::as_ptr(snapshot) {
            *last = (Arc::downgrade(snapshot), last.1.wrapping_add(1));
        }
        last.1
    }
}

pub fn status(gateway: &Gateway, url: &str, history: &History, serial: &Serial) -> Value {
    let (snapshot, activity) = (gateway.snapshot(), &gateway.metrics.activity);
    let latest = activity.latest();
    let (totals, failing, names) = activity.glance(|tables| {
        let names: Vec<String> =
            latest.iter().map(|call| caller_name(tables, &call.caller).to_owned()).collect();
        (tables.totals.clone(), json!(failing_tools(tables)), names)
    });
    let directory = &snapshot.directory;
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "url": url,
        "serial": serial.of(&snapshot),
        "faults": gateway.faults(),
        "restrictions": directory.idle_restrictions(&snapshot.policy.config),
        "tools": directory.catalog.tools.len(),
        "groups": directory.groups.len(),
        "skills": directory.skills.len(),
        "calls": totals.calls,
        "errors": totals.errors(),
        "failing": failing,
        "upstreams": snapshot.policy.sources.iter().zip(&directory.catalog.servers).map(upstream).collect::<Value>(),
        "step": STEP.as_secs(),
        "history": history.samples(),
        "recent": latest.iter().zip(names).map(call).collect::<Value>(),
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

fn call((call, caller_name): (&Call, String)) -> Value {
    json!({
        "age": call.started.elapsed().saturating_sub(call.took).as_secs_f64(),
        "seconds": call.took.as_secs_f64(),
        "caller": call.caller,
        "caller_name": caller_name,
        "method": call.method.as_str(),
        "tool": call.tool.as_ref().map(|tool| tool.name()),
        "outcome": call.outcome.as_str(),
    })
}
