//! A credential or an identity reaches only the party that it is for.

mod errors;
mod logins;
mod passing;
mod refusals;
mod tokens;

use crate::support::*;

const HTTP: [Wire; 3] = [ModernJson, LegacySse, OldSse];
pub const AUDIT: &str = "audit.file = 'audit.jsonl'\n";

/// Stops the gateway, which must first write all that it has. Gives the line that ends each request.
pub async fn audit_lines(mut gateway: Gateway) -> Vec<Value> {
    gateway.terminate().await;
    of_event(&written_lines(&gateway.setup), "request")
}

pub fn of_event(lines: &[Value], event: &str) -> Vec<Value> {
    lines.iter().filter(|line| line["event"] == event).cloned().collect()
}

/// Without those of the gateway's start and stop.
pub fn written_lines(setup: &Setup) -> Vec<Value> {
    let is_kept = |line: &Value| !line["event"].as_str().unwrap().starts_with("gateway_");
    whole_log(setup).into_iter().filter(is_kept).collect()
}

pub fn whole_log(setup: &Setup) -> Vec<Value> {
    let text = std::fs::read_to_string(setup.path("audit.jsonl")).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}
