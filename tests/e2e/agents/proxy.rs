//! An agent for A2A clients.

use super::*;
use crate::traces::collector::{Collector, assert_span, traceparent};
use crate::traces::{PARENT, TRACE};

/// A raw A2A client of one version.
pub struct Caller {
    origin: String,
    kind: Kind,
    headers: http::HeaderMap,
}

impl Caller {
    pub fn new(gateway: &Gateway, kind: Kind, key: &str) -> Self {
        let key = format!("Bearer key-of-{key}");
        let headers = [
            ("authorization", &*key),
            ("content-type", "application/json"),
            ("a2a-version", kind.pick("1.0", "")),
        ];
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Self {
            origin: gateway.url.trim_end_matches("/mcp").to_owned(),
            kind,
            headers: headers.into_iter().collect(),
        }
    }

    async fn get(&self, path: &str) -> Answer {
        Exchange::open("GET", &format!("{}{path}", self.origin), self.headers.clone(), Vec::new())
            .finish()
            .await
    }

    fn post(&self, path: &str, body: impl ToString) -> Exchange {
        Exchange::open(
            "POST",
            &format!("{}{path}", self.origin),
            self.headers.clone(),
            body.to_string().into(),
        )
    }

    /// `methods` are the names in 1.0 and in 0.3.
    fn request(&self, methods: [&str; 2], params: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": "r", "method": self.kind.pick(methods[0], methods[1]), "params": params})
    }

    pub async fn call(&self, methods: [&str; 2], params: Value) -> Answer {
        self.post("/a2a/up", self.request(methods, params)).finish().await
    }

    pub fn saying(&self, text: &str, fields: &[(&str, &Value)]) -> Value {
        let mut message = self.kind.message("user", text);
        fields.iter().for_each(|(key, value)| message[key] = (*value).clone());
        json!({"message": message})
    }

    pub async fn send(&self, text: &str, fields: &[(&str, &Value)]) -> Answer {
        self.call(SEND, self.saying(text, fields)).await
    }
}

pub const SEND: [&str; 2] = ["SendMessage", "message/send"];
pub const STREAM: [&str; 2] = ["SendStreamingMessage", "message/stream"];
const GET: [&str; 2] = ["GetTask", "tasks/get"];
const SUBSCRIBE: [&str; 2] = ["SubscribeToTask", "tasks/resubscribe"];
const CANCEL: [&str; 2] = ["CancelTask", "tasks/cancel"];
const CARD: &str = "/a2a/up/.well-known/agent-card.json";

/// The task or update in a response of either version.
fn payload(response: &Value) -> Value {
    let result = response["result"].as_object().unwrap_or_else(|| panic!("no result in {response}"));
    if result.len() == 1 { result.values().next().unwrap().clone() } else { response["result"].clone() }
}

#[tokio::test]
async fn a_card_points_at_the_gateway_and_states_its_auth() {
    each(&Kind::VERSIONS, async |kind| {
        let (agent, gateway) = over(kind, &two_callers()).await;
        let alice = Caller::new(&gateway, kind, "alice");
        let card = alice.get(&format!("{CARD}?groups=up")).await;
        let url = card.string_at(kind.pick("/supportedInterfaces/0/url", "/url"));
        assert_eq!(url, format!("{}/a2a/up?groups=up", alice.origin));
        let scheme = kind
            .pick("/securitySchemes/bearer/httpAuthSecurityScheme/scheme", "/securitySchemes/bearer/scheme");
        assert_eq!(card.string_at(scheme), "bearer");
        assert!(
            card.json
                .pointer(kind.pick("/securityRequirements/0/schemes/bearer", "/security/0/bearer"))
                .is_some()
        );
        assert_eq!(card.json["capabilities"], json!({"streaming": true, "pushNotifications": false}));
        assert_eq!((&card.json["x-extra"], &card.json["skills"][0]["id"]), (&json!(1), &json!("forecast")));
        for own in [&format!("{}/", agent.origin), "\"own\"", "signatures", "ours"] {
            assert_lacks(&card.raw, own);
        }
        assert_eq!(alice.get("/a2a/up/.well-known/agent.json?groups=up").await.raw, card.raw);

        let stranger = Caller::new(&gateway, kind, "nobody");
        for refusal in [stranger.get("/a2a").await, stranger.get(CARD).await, stranger.send("x", &[]).await] {
            assert_eq!(refusal.status, 401);
        }
    })
    .await;
}

#[tokio::test]
async fn the_directory_is_searched_by_skill_and_cut_by_the_view() {
    let (weather, books) = (Agent::start(Kind::CURRENT).await, Agent::start(Kind::OLDER).await);
    books.world.send_modify(|world| world.card["skills"] = json!([{"name": "Ledger", "tags": ["invoices"]}]));
    let tools = Mock::start("tools", ModernJson);
    let gateway =
        Gateway::start(&[&tools], &(weather.config("up") + &books.config("books") + &two_callers())).await;
    gateway.until_up("up", true).await;
    gateway.until_up("books", true).await;
    let alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    let cases: [(_, &[&str]); 6] = [
        ("", &["books", "up"]),
        ("?q=rain", &["up"]),
        ("?q=invoice", &["books"]),
        ("?q=zebra", &[]),
        ("?groups=books", &["books"]),
        ("?readonly=true", &[]),
    ];
    for (query, names) in cases {
        assert_eq!(
            column(&alice.get(&format!("/a2a{query}")).await.json["agents"], "name"),
            names,
            "{query}"
        );
    }
    assert_has(&alice.get("/a2a?groups=boks").await.raw, "Did you mean books?");
    for path in ["/a2a/up?groups=books", "/a2a/up?readonly=true", "/a2a/tools"] {
        assert_eq!(alice.post(path, alice.request(SEND, alice.saying("x", &[]))).finish().await.status, 404);
    }
    assert!(weather.seen().is_empty() && tools.calls().is_empty());
}

#[tokio::test]
async fn a_stream_ends_when_its_caller_is_blocked() {
    let (agent, gateway) = over(Kind::CURRENT, &two_callers()).await;
    let alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    let mut stream = alice.post("/a2a/up", alice.request(STREAM, alice.saying("hold", &[])));
    stream.next().await;
    gateway.setup.configure(&[], &(two_callers() + "auth.blocked = ['key:alice']\n" + &agent.config("up")));
    assert_has(&stream.finish().await.raw, "auth.blocked");
    assert_eq!(alice.get("/a2a").await.status, 403);
}

#[tokio::test]
async fn a_stream_is_relayed_live_and_its_task_outlives_it() {
    each(&Kind::VERSIONS, async |kind| {
        let (agent, gateway) = over(kind, &two_callers()).await;
        let alice = Caller::new(&gateway, kind, "alice");
        let mut stream = alice.post("/a2a/up", alice.request(STREAM, alice.saying("hold", &[])));
        let (task, update) = (payload(&stream.next().await), payload(&stream.next().await));
        assert_eq!((&update["taskId"], &update["status"]["message"]["taskId"]), (&task["id"], &task["id"]));
        drop(stream);

        let mut stream = alice.post("/a2a/up", alice.request(SUBSCRIBE, json!({"id": task["id"]})));
        assert_eq!(payload(&stream.next().await)["status"]["state"], kind.state("working"));
        agent.release();
        let end = stream.finish().await;
        assert_eq!((end.earlier.len(), &end.json["id"]), (2, &json!("r")));
        assert_eq!(payload(&end.json)["status"]["state"], kind.state("completed"));
        assert_eq!(alice.call(CANCEL, json!({"id": task["id"]})).await.code(), -32002);
        assert_eq!(alice.call(STREAM, alice.saying("", &[])).await.code(), -32602);
    })
    .await;
}

#[tokio::test]
async fn a_request_keeps_its_bytes_but_not_its_credentials_or_tenant() {
    let (agent, gateway) = over(Kind::CURRENT, &two_callers()).await;
    let mut alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    alice.headers.insert("a2a-extensions", "urn:example".parse().unwrap());
    let body = r#"{"id":1.50,"jsonrpc":"2.0","method":"SendMessage", "params":{"tenant":"theirs","z":12345678901234567890123,"message":{"role":"ROLE_USER","parts":[{"text":"\u0061"}]}}}"#;
    alice.post("/a2a/up", body).finish().await.result();
    let (headers, _, text) = agent.world.borrow().seen[0].clone();
    assert_eq!(text, body.replace("theirs", "ours"));
    assert_eq!(headers["a2a-extensions"], "urn:example");
    assert!(!headers.contains_key("authorization"));
}

#[tokio::test]
async fn tasks_and_contexts_belong_to_their_caller_on_both_roads() {
    each(&Kind::VERSIONS, async |kind| {
        let (agent, gateway) = over(kind, &two_callers()).await;
        let [alice, bob] = ["alice", "bob"].map(|key| Caller::new(&gateway, kind, key));
        let asked = alice.send("ask", &[]).await;
        assert_lacks(&asked.raw, "task-0");
        assert_lacks(&asked.raw, "context-0");
        let task = payload(&asked.json);
        for id in [&task["id"], &json!("task-0"), &json!(0)] {
            for methods in [GET, SUBSCRIBE, CANCEL] {
                assert_eq!(bob.call(methods, json!({"id": id})).await.code(), -32001);
            }
            let list = json!([id]);
            for field in
                [("taskId", id), ("task_id", id), ("referenceTaskIds", &list), ("reference_task_ids", &list)]
            {
                assert_eq!(bob.send("x", &[field]).await.code(), -32001);
            }
            assert_eq!(bob.send("x", &[("TaskId", id)]).await.code(), -32600);
        }
        assert_eq!(agent.seen().len(), 1);
        for context in [&task["contextId"], &json!("context-0")] {
            assert_eq!(payload(&bob.send("x", &[("contextId", context)]).await.json)["contextId"], *context);
            assert_ne!(agent.seen().pop().unwrap()["params"]["message"]["contextId"], "context-0");
        }

        alice.send("Oslo", &[("taskId", &task["id"]), ("contextId", &task["contextId"])]).await.result();
        assert_eq!(agent.seen().pop().unwrap()["params"]["message"]["contextId"], "context-0");
        let as_tool =
            gateway.client(Modern).key("alice").call("up__get_task", json!({"task_id": task["id"]})).await;
        assert_eq!(as_tool.text(), "sunny in Oslo");
    })
    .await;
}

#[tokio::test]
async fn listing_pushes_other_versions_and_bad_requests_stop_at_the_gateway() {
    each(&Kind::VERSIONS, async |kind| {
        let (agent, gateway) = over(kind, &two_callers()).await;
        let alice = Caller::new(&gateway, kind, "alice");
        for (methods, code) in [
            (["ListTasks", "tasks/list"], -32004),
            (["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"], -32004),
            (["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"], -32003),
            (["tools/call", "invented"], -32601),
            ([SEND[1], SEND[0]], -32009),
            (SEND, -32602),
        ] {
            assert_eq!(alice.call(methods, json!({})).await.code(), code, "{methods:?}");
        }
        for key in ["taskPushNotificationConfig", "pushNotificationConfig", "push_notification_config"] {
            let mut params = alice.saying("x", &[]);
            params["configuration"] = json!({key: {"url": agent.origin}});
            assert_eq!(alice.call(SEND, params).await.code(), -32003);
        }
        for body in ["", "[]", r#"{"jsonrpc":"2.0","method":"GetTask"}"#] {
            assert_eq!(alice.post("/a2a/up", body).finish().await.status, 400);
        }
        assert!(agent.seen().is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_rule_on_the_agent_or_on_its_tool_holds_on_both_roads() {
    let cases = [
        ("allow = ['agent:up']", true),
        ("allow = ['up__send']", true),
        ("allow = ['upstream:up'], deny = ['agent:other']", true),
        ("allow = ['agent:other']", false),
        ("allow = ['*'], deny = ['agent:u*']", false),
        ("allow = ['up__*'], deny = ['agent:up']", false),
        ("allow = ['agent:up'], deny = ['*send']", false),
        ("allow = ['destructive:up__*']", true),
        ("allow = ['readonly:*']", false),
        ("allow = ['agent:up'], deny = ['destructive:*']", false),
    ];
    let role = |(index, (rules, _))| {
        key_table(&format!("k{index}"), &[&format!("r{index}")])
            + &format!("roles.r{index} = {{ {rules} }}\n")
    };
    let (_agent, gateway) =
        over(Kind::CURRENT, &cases.into_iter().enumerate().map(role).collect::<String>()).await;
    for (index, (rules, allowed)) in cases.into_iter().enumerate() {
        let key = format!("k{index}");
        let caller = Caller::new(&gateway, Kind::CURRENT, &key);
        assert_eq!(!send(&gateway.client(Modern).key(&key), "x").await.failed(), allowed, "{rules}");
        assert_eq!(caller.get("/a2a").await.json["agents"][0].is_object(), allowed, "{rules}");
        let (card, sent) = (caller.get(CARD).await, caller.send("x", &[]).await);
        assert_eq!([card.status, sent.status], [if allowed { 200 } else { 404 }; 2], "{rules}");
        if !allowed {
            let unknown =
                caller.post("/a2a/none", caller.request(SEND, caller.saying("x", &[]))).finish().await;
            assert_eq!(sent.untraced().raw, unknown.untraced().raw.replace("none", "up"));
        }
    }
}

#[tokio::test]
async fn both_roads_draw_on_one_budget_and_are_counted_together() {
    let limit =
        two_callers() + "limits.slow = { per = ['caller', 'tool'], tools = ['agent:up'], rate = '2/h' }";
    let (agent, gateway) = over(Kind::CURRENT, &limit).await;
    let alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    send(&gateway.client(Modern).key("alice"), "one").await.text();
    alice.send("two", &[]).await.result();
    let refusal = alice.send("three", &[]).await;
    assert_eq!((refusal.status, refusal.header("retry-after").is_empty()), (429, false));
    assert_eq!(
        gateway.metric("toolcrib_tool_calls_total", &[r#"tool="up__send""#, r#"outcome="ok""#]).await,
        2.0
    );

    drop(agent);
    let failed = Caller::new(&gateway, Kind::CURRENT, "bob").send("x", &[]).await;
    assert_has(failed.string_at("/error/message"), "Upstream \"up\"");
}

#[tokio::test]
async fn argument_rules_and_the_audit_log_cover_an_a2a_client() {
    let role = "roles.r = { allow = ['agent:up'], arguments.up__send.properties.message.maxLength = 5 }";
    let config = format!("{}{role}\naudit.file = 'audit.jsonl'", key_table("alice", &["r"]));
    let (agent, gateway) = over(Kind::CURRENT, &config).await;
    let alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    alice.send("short", &[]).await.result();
    assert_has(alice.send("too long", &[]).await.string_at("/error/message"), "arguments are not allowed");
    assert_eq!(agent.seen().len(), 1);

    let lines = json!(crate::identities::audit_lines(gateway).await);
    assert_eq!([column(&lines, "name"), column(&lines, "caller")], [["up__send"; 2], ["key:alice"; 2]]);
}

#[tokio::test]
async fn an_agent_continues_the_trace_of_an_a2a_client_and_of_an_mcp_client() {
    let collector = Collector::start().await;
    let (agent, gateway) = over(Kind::CURRENT, &(two_callers() + &collector.config(""))).await;
    let mut alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    alice.headers.insert("traceparent", PARENT.parse().unwrap());
    alice.send("private words", &[]).await.result();
    send(&gateway.client(Modern).key("alice").header("traceparent", PARENT), "private words").await.text();

    let (spans, seen) = (collector.spans(gateway, "tools/call").await, agent.world.borrow().seen.clone());
    assert_eq!(spans.len(), 4);
    for (at, api) in ["a2a", "mcp"].into_iter().enumerate() {
        let (sent, served) = (&spans[2 * at], &spans[2 * at + 1]);
        assert_span(served, json!({"name": "tools/call up__send", "trace": TRACE, "toolcrib.api": api}));
        assert_span(sent, json!({"kind": "CLIENT", "parent": served["id"], "mcp.protocol.version": null}));
        assert_eq!(seen[at].0["traceparent"], traceparent(sent));
    }
    assert_lacks(&collector.state.lock().raw, "private");
}

#[tokio::test]
async fn argument_rules_see_broken_text_and_either_spelling_of_an_id() {
    let rules = "message.not.pattern = 'SECRET', context_id.const = 'ours'";
    let role = format!("[roles.r]\nallow = ['agent:up']\narguments.up__send.properties = {{ {rules} }}");
    let (agent, gateway) = over(Kind::CURRENT, &(key_table("alice", &["r"]) + &role)).await;
    let alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    let broken = alice.request(SEND, alice.saying("SECRET half", &[])).to_string().replace("half", r"\ud83d");
    assert_has(&alice.post("/a2a/up", broken).finish().await.raw, "arguments are not allowed");
    let mut both = alice.saying("x", &[]);
    both["message"]["parts"][0]["data"] = "SECRET".into();
    assert_has(&alice.call(SEND, both).await.raw, "arguments are not allowed");
    let (ours, other) = (json!("ours"), json!("other"));
    for (camel, why) in [(&Value::Null, "arguments are not allowed"), (&ours, "Give only one")] {
        assert_has(&alice.send("x", &[("contextId", camel), ("context_id", &other)]).await.raw, why);
    }
    assert!(agent.seen().is_empty());
    alice.send("x", &[("context_id", &ours)]).await.result();
}

#[tokio::test]
async fn a_response_names_the_extensions_that_the_agent_applied() {
    let (_agent, gateway) = over(Kind::CURRENT, &two_callers()).await;
    let alice = Caller::new(&gateway, Kind::CURRENT, "alice");
    assert_eq!(alice.send("x", &[]).await.header("a2a-extensions"), "urn:applied");
    assert_eq!(alice.call(STREAM, alice.saying("x", &[])).await.header("x-a2a-extensions"), "urn:streamed");
}

#[tokio::test]
async fn a_streaming_method_gets_its_error_as_an_event() {
    each(&Kind::VERSIONS, async |kind| {
        let (_agent, gateway) = over(kind, &two_callers()).await;
        let refused = Caller::new(&gateway, kind, "alice").call(SUBSCRIBE, json!({"id": "none"})).await;
        assert_eq!((refused.header("content-type"), refused.code()), ("text/event-stream", -32001));
    })
    .await;
}

#[tokio::test]
async fn an_agent_that_has_never_answered_is_down_for_those_who_may_use_it_and_unknown_to_others() {
    let agent = Agent::start(Kind::CURRENT).await;
    agent.world.send_modify(|world| world.card_path = "/elsewhere.json");
    let keys = key_table("alice", &["agent"]) + &key_table("bob", &["other"]);
    let roles = "roles = { agent.allow = ['agent:up'], other.allow = ['agent:other'] }";
    let gateway = Gateway::start(&[], &(agent.config("up") + &keys + roles)).await;
    let [alice, bob] = ["alice", "bob"].map(|key| Caller::new(&gateway, Kind::CURRENT, key));
    assert_has(&alice.send("hi", &[]).await.raw, "has not answered since the gateway started");
    let statuses =
        [alice.get(CARD).await.status, bob.get(CARD).await.status, bob.send("hi", &[]).await.status];
    assert_eq!(statuses, [503, 404, 404]);
}
