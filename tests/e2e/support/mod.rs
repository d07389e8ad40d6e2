//! The harness: a gateway process, mock upstreams on every transport, and clients of both eras.

mod browser;
mod client;
mod exchange;
mod gateway;
mod guard;
pub mod issuer;
mod matrix;
mod mock;
#[expect(dead_code, reason = "a program of its own, named here so that it is linted")]
mod pipe;
mod piped;
mod proxy;
pub mod question;
mod upload;

use std::time::Duration;

pub use serde_json::{Value, json};

pub use browser::{Browser, Page};
pub use client::{Client, Era, Era::*};
pub use exchange::{Answer, Exchange};
pub use gateway::{Gateway, Setup, key_table, signal, two_callers};
pub use guard::Guard;
pub use matrix::{each, each_pair};
pub use mock::{Cancel, Mock, Outage, Probe, Rebuff, Seen, Wire, Wire::*, tool};
pub use piped::Piped;
pub use proxy::Proxy;
pub use upload::Upload;

pub const MODERN: &str = "2026-07-28";
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
pub const TASKS: &str = "io.modelcontextprotocol/tasks";

/// How long anything may take. Far below the gateway's own timeouts, so whatever beats it was prompt.
const PATIENCE: Duration = Duration::from_secs(30);

/// Awaits `future`, and fails the test rather than hang.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    within(what, async {
        let mut pause = Duration::from_millis(5);
        while !condition().await {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    })
    .await;
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in: {}", clip(text));
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in: {}", clip(text));
}

/// The string at `key` in each member of `list`.
#[track_caller]
pub fn column(list: &Value, key: &str) -> Vec<String> {
    let items = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

/// A response for [`Client::provoke`], with this exact text as its result.
pub fn responding(result: impl std::fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#)
}

/// Keeps a failure readable when a message is megabytes long.
fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(3000)]
}

/// What the `Mcp-Name` header of a modern request must hold.
fn routed_name(message: &Value) -> Option<&str> {
    let has_none = message["method"] == "skills/get" || message["method"] == "resources/directory/read";
    ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str()).filter(|_| !has_none)
}

/// Builds a program from one file of `tests/e2e`, since `cargo test --test e2e` would not build an example.
pub fn compile(compiler: &str, flags: &[&str], source: &str) -> std::path::PathBuf {
    let source = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e")).join(source);
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (scratch, name) = (tempfile::tempdir_in(folder).unwrap(), source.file_stem().unwrap());
    let built = scratch.path().join(name);
    let status = std::process::Command::new(compiler).args(flags).arg(&source).arg("-o").arg(&built).status();
    assert!(status.unwrap().success(), "{compiler} could not build {}", source.display());
    std::fs::rename(built, folder.join(name)).unwrap();
    folder.join(name)
}
