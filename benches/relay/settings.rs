//! The gateway's usual settings: a key, a role, a limit and metrics on.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::agent;
use crate::client::KEY;
use crate::corpus::PROBE;
use crate::fleet::{Fleet, Transport};

pub fn usual(fleet: &Fleet) -> Value {
    let mut settings = json!({
        "server": {"listen": "127.0.0.1:0", "state_dir": "state", "threads": 1},
        "admin": {"listen": "127.0.0.1:0"},
        "log": {"format": "json"},
        "groups": {"probes": {"description": "One tool of each upstream", "tools": [format!("*__{PROBE}"), format!("{}__send", agent::NAME)]}},
        "skills": {"dirs": ["skills"]},
        "auth": {"keys": {"bench": key(KEY)}},
        "roles": {"agent": {"allow": ["up*", "child__*", "skill:*"], "deny": ["*drop_everything*"]}},
        "limits": {"each-caller": {"per": ["caller"], "rate": "10000000/s"}},
    });
    for member in &fleet.members {
        let (upstream, transport) = (&mut settings["upstreams"][&member.name], fleet.shape.transport);
        upstream["url"] = format!("{}://{}/mcp", transport.scheme(), member.address).into();
        if transport != Transport::Plain {
            upstream["ca_file"] = "cert.pem".into();
        }
    }
    settings
}

pub fn add_callers(settings: &mut Value, count: usize) {
    for name in (0..count).map(caller) {
        settings["auth"]["keys"][&name] = key(&name);
    }
}

/// Both the name and the key of an added caller.
pub fn caller(number: usize) -> String {
    format!("caller-{number}")
}

fn key(secret: &str) -> Value {
    json!({"sha256": hex::encode(digest(&SHA256, secret.as_bytes())), "roles": ["agent"]})
}
