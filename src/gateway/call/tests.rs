//! The call path on a paused clock, between a client that only notes what it gets and a scripted backend.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::CallPath;
use crate::catalog::{Listing, Server};
use crate::config::{self, Config};
use crate::gateway::answer::{Answer, serve};
use crate::gateway::incoming::{Incoming, Via};
use crate::gateway::request::{Adapter, Body, CallError, CallService, Callee, Output, Reply, Request};
use crate::gateway::state::{Core, GuardTable, Handle, Policy, Snapshot};
use crate::generator::Step;
use crate::store::{Sealer, Store};
use crate::telemetry::{Metrics, Outcome};
use crate::upstream::Environment;
use crate::upstream::testing::Scripted;
use crate::view::{Declaration, Directory};
use crate::wire::json::Json;

const SECOND: Duration = Duration::from_secs(1);
const TOOLS: [&str; 2] = ["read", "write"];

/// Encodes a result as it came, and an error as its kind, its side and whether the tool may have run.
struct Plain;

struct Rig {
    core: &'static Core,
    calls: &'static CallPath,
    environment: Environment,
    /// The name and the arguments of each call that reached the backend.
    received: Arc<Mutex<Vec<(String, Value)>>>,
    folder: tempfile::TempDir,
}

#[tokio::test(start_paused = true)]
async fn a_call_reaches_its_backend_under_the_upstreams_own_name() {
    let rig = Rig::start("").await;
    assert_eq!(rig.call("ann", "files__read", json!({ "path": "a" })).await.unwrap(), "ok");
    assert_eq!(*rig.received.lock(), [("read".to_owned(), json!({ "path": "a" }))]);
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tool_answers_like_one_that_does_not_exist() {
    let rig = Rig::start("").await;
    for name in ["files__write", "files__absent"] {
        assert_eq!(rig.call("bob", name, json!({})).await.unwrap(), "UnknownTool client false");
    }
    assert!(rig.received.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_built_in_tool_enters_the_path_again_and_meets_its_rules() {
    let rig = Rig::start("[limits.once]\ndaily = 1").await;
    let wrapped = json!({ "name": "files__read", "arguments": { "path": "a" } });
    assert_eq!(rig.call("ann", "call_tool", wrapped.clone()).await.unwrap(), "ok");
    assert_eq!(rig.call("ann", "call_tool", wrapped).await.unwrap(), "RateLimited client false");
    assert_eq!(*rig.received.lock(), [("read".to_owned(), json!({ "path": "a" }))]);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_in_a_queue_for_as_long_as_the_limit_says() {
    let rig = Rig::start("[limits.one]\nin_flight = 1\nqueue = 2\nqueue_timeout = \"5s\"").await;
    let started = Instant::now();
    let [first, second, third] = [(); 3].map(|()| rig.call("ann", "files__read", json!({ "seconds": 3 })));
    assert_eq!((first.await.unwrap(), started.elapsed()), ("ok".to_owned(), 3 * SECOND));
    assert_eq!(
        (third.await.unwrap(), started.elapsed()),
        ("RateLimited client false".to_owned(), 5 * SECOND)
    );
    assert_eq!((second.await.unwrap(), started.elapsed()), ("ok".to_owned(), 6 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_right_that_is_taken_away_while_a_call_waits_stops_that_call() {
    let limit = "[limits.one]\nin_flight = 1";
    let rig = Rig::start(limit).await;
    let running = rig.call("ann", "files__read", json!({ "seconds": 2 }));
    let waiting = rig.call("ann", "files__write", json!({}));
    sleep(SECOND).await;
    rig.reload(settings(rig.folder.path(), "reader", limit));
    assert_eq!(waiting.await.unwrap(), "Forbidden client false");
    assert_eq!(running.await.unwrap(), "ok");
    assert_eq!(rig.received.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_upstreams_failure_says_that_the_tool_may_have_run_and_frees_its_slot() {
    let rig = Rig::start("[limits.one]\nin_flight = 1\nqueue = 0").await;
    assert_eq!(
        rig.call("ann", "files__read", json!({ "fail": true })).await.unwrap(),
        "TimedOut upstream true"
    );
    assert_eq!(rig.call("ann", "files__read", json!({})).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_drain_lets_short_calls_end_and_cuts_off_the_rest_on_time() {
    let rig = Rig::start("").await;
    let [short, long] = [5, 60].map(|seconds| rig.call("ann", "files__read", json!({ "seconds": seconds })));
    let started = Instant::now();
    tokio::spawn(rig.core.load.drain(10 * SECOND, async {}));
    assert!(rig.core.admit(false).is_err());
    assert_eq!(short.await.unwrap(), "ok");
    assert_eq!((long.await.unwrap(), started.elapsed()), ("Aborted gateway true".to_owned(), 10 * SECOND));
}

fn settings(folder: &std::path::Path, role_of_ann: &str, more: &str) -> Config {
    let text = format!(
        r#"
        server.state_dir = "state"
        upstreams.files.url = "http://127.0.0.1:9/mcp"
        roles.writer.allow = ["*"]
        roles.reader.allow = ["files__read"]
        auth.keys.ann = {{ sha256 = "{}", roles = ["{role_of_ann}"] }}
        auth.keys.bob = {{ sha256 = "{}", roles = ["reader"] }}
        {more}"#,
        "a".repeat(64),
        "b".repeat(64)
    );
    config::from_toml(&text, folder).unwrap()
}

/// A catalog in which the one upstream has these tools.
async fn directory(
    policy: &Policy,
    tools: &[&str],
    received: &Arc<Mutex<Vec<(String, Value)>>>,
) -> Directory {
    let backend = Scripted::new(tools, received.clone());
    let upstream = Arc::new(backend.serve(&policy.sources[0].upstream));
    let lists = upstream.list(Default::default()).await.unwrap();
    let listing = Some(Listing::updated(None, &upstream, lists).await.unwrap().into());
    Directory::build(
        vec![Server { upstream, listing, pinned: None }],
        &Default::default(),
        &policy.config,
        &mut Default::default(),
    )
}

impl Rig {
    async fn start(more: &str) -> Self {
        let (folder, received) = (tempfile::tempdir().unwrap(), Arc::default());
        let (config, metrics) = (settings(folder.path(), "writer", more), Metrics::new().unwrap());
        let store = Store::local(&config, Sealer::ephemeral().unwrap());
        let (environment, _) = Environment::new(&config, &store, &metrics);
        let policy = Arc::new(Policy::new(config, &environment, None).unwrap());
        let directory = directory(&policy, &TOOLS, &received).await;
        let counters = TOOLS.map(|tool| Arc::new(metrics.tool(tool, "files")));
        let snapshot = Snapshot {
            handles: Handle::of_tools(&directory, counters),
            guards: GuardTable::new(&policy.guards, &directory),
            directory: directory.into(),
            built_for: policy.clone(),
            policy,
            skill_problems: Arc::default(),
            pins: Arc::default(),
            is_outdated: false,
            awaited: Arc::default(),
            overlays: None,
        };
        let core = Core::new(snapshot, metrics, &environment, &store).unwrap();
        core.set_ready(true);
        let calls = Box::leak(Box::new(CallPath::new(core, store.results)));
        Self { core, calls, environment, received, folder }
    }

    fn reload(&self, config: Config) {
        let policy = Policy::new(config, &self.environment, Some(&self.core.policy.load())).unwrap();
        self.core.policy.store(policy.into());
        self.core.publish(None);
    }

    /// The call starts when this task next waits.
    fn call(&self, key: &str, tool: &str, arguments: Value) -> JoinHandle<String> {
        let (core, calls) = (self.core, self.calls);
        let incoming = Incoming {
            caller: core.current().policy.identities.by_key_name(key).unwrap(),
            declared: Declaration { search: tool == "call_tool", ..Declaration::default() },
            address: None,
            headers: None,
            session_token: None,
            streams: false,
            via: Via::Client,
        };
        let arguments = Json::parse(arguments.to_string().into()).unwrap();
        let body = Body::Call { name: tool.into(), arguments, native: None };
        let request = Request::new(core, &Plain, incoming, body, None, core.admit(false).ok());
        let mut answer = Answer::new(core, |out| {
            serve(request, out, move |request, out| {
                calls.enter(request, out, Callee::Named(request.name().unwrap()))
            })
        });
        tokio::spawn(async move {
            let Step::Done(reply) = answer.next().await else { panic!("a message came before the reply") };
            String::from_utf8(reply.body.map_or_else(Bytes::new, |body| body.into_bytes()).into()).unwrap()
        })
    }
}

impl Adapter for Plain {
    fn api(&self) -> &'static str {
        "test"
    }

    fn encode(&self, _: &Request, output: Output) -> Reply {
        let Output::Upstream(_, reply) = output else { panic!("the gateway answered itself") };
        Reply::ok(reply.result().get("text").as_string().unwrap().into())
    }

    fn encode_error(&self, _: &Request, error: CallError) -> Reply {
        let text = format!("{:?} {} {}", error.kind, error.side.as_str(), error.may_have_run);
        Reply { body: Some(text.into()), ..Reply::empty(StatusCode::OK, Outcome::Refused) }
    }
}
