//! Keys and roles.

use crate::support::*;

#[tokio::test]
async fn a_key_is_needed_and_is_taken_from_either_header() {
    let (mock, gateway) = Gateway::over(ModernJson, &two_callers()).await;
    for era in Era::BOTH {
        let client = || gateway.client(era);
        let empty = client().header("authorization", "Bearer ");
        for stranger in [client(), client().key("nobody"), client().header("x-api-key", "wrong"), empty] {
            let refusal = stranger.greet().await;
            assert_eq!(refusal.status, 401);
            assert_has(refusal.header("www-authenticate"), "Bearer");
            assert_eq!(stranger.run("up__echo").await.status, 401);
        }
    }
    assert_eq!(gateway.client(Legacy).http("GET").finish().await.status, 401);
    assert!(mock.calls().is_empty());
    for (name, value) in [("x-api-key", "key-of-bob"), ("authorization", "bearer key-of-bob")] {
        assert_eq!(gateway.client(Modern).header(name, value).run("up__echo").await.text(), "echo");
    }
}

#[tokio::test]
async fn a_callers_credentials_and_headers_stay_at_the_gateway() {
    each_pair(&Wire::TRANSPORTS, async |wire, era| {
        let own = if wire.is_stdio() { "" } else { "upstreams.up.headers.X-Token = 'configured'" };
        let (mock, gateway) = Gateway::over(wire, &(two_callers() + own)).await;
        let client = gateway.client(era).key("alice").header("cookie", "crumb=1").header("x-custom", "crumb");
        client.connect().await.run("up__echo").await.text();
        let record = mock.record();
        for seen in &record.seen {
            let all = format!("{seen:?} {:?}", record.spawned);
            assert_lacks(&all, "key-of-alice");
            assert_lacks(&all, "crumb");
            assert!(wire.is_stdio() || seen.headers["x-token"] == "configured", "{seen:?}");
        }
    })
    .await;
}

/// A gateway where `alice` has one role with these rules.
async fn with_role(rules: &str) -> ([Mock; 2], Gateway) {
    let mocks = [
        Mock::offering("files", ModernJson, &["read", "delete"]),
        Mock::offering("mail", LegacySse, &["read", "send"]),
    ];
    let config = key_table("alice", &["role"])
        + &format!("roles.role = {{ {rules} }}\ngroups.post.tools = ['mail__*']");
    let gateway = Gateway::start(&mocks.each_ref(), &config).await;
    (mocks, gateway)
}

#[tokio::test]
async fn a_role_gives_what_it_allows_and_deny_wins() {
    let cases = [
        ("allow = ['*__read']", "files__read mail__read", "", ""),
        ("allow = ['group:post'], deny = ['*send*']", "mail__read", "", ""),
        ("allow = ['upstream:mail']", "mail__read mail__send", "mail__greet", "mock://mail/readme"),
        (
            "allow = ['*'], deny = ['upstream:mail', '*delete']",
            "files__read",
            "files__greet",
            "mock://files/readme",
        ),
        ("allow = ['prompt:mail__*', 'resource:mock://files/*']", "", "mail__greet", "mock://files/readme"),
        ("allow = []", "", "", ""),
    ];
    each(&cases, async |(rules, tools, prompts, resources)| {
        let (_mocks, gateway) = with_role(rules).await;
        for era in Era::BOTH {
            let client = gateway.connect_as(era, "alice").await;
            assert_eq!(client.tools().await.join(" "), tools);
            assert_eq!(column(&client.list("prompts").await, "name").join(" "), prompts);
            assert_eq!(column(&client.list("resources").await, "uri").join(" "), resources);
            for name in ["files__read", "files__delete", "mail__read", "mail__send"] {
                assert_eq!(client.run(name).await.failed(), !tools.contains(name), "{name}");
            }
            for owner in ["files", "mail"] {
                let prompt = client.request("prompts/get", json!({"name": format!("{owner}__greet")})).await;
                assert_eq!(prompt.failed(), !prompts.contains(owner), "{prompt:?}");
                for path in ["readme", "notes/1"] {
                    let resource = client.read(&format!("mock://{owner}/{path}")).await;
                    assert_eq!(resource.failed(), !resources.contains(owner), "{resource:?}");
                }
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_hidden_tool_answers_exactly_like_one_that_does_not_exist() {
    let (mocks, gateway) = with_role("allow = ['files__read']").await;
    let without = [Mock::offering("files", ModernJson, &["read"])];
    let control = Gateway::start(&without.each_ref(), &two_callers()).await;
    for era in Era::BOTH {
        for name in ["files__delete", "files__delet", "delete"] {
            let hidden = gateway.connect_as(era, "alice").await.run(name).await.untraced();
            let absent = control.connect_as(era, "alice").await.run(name).await.untraced();
            assert_eq!(hidden.code(), -32602);
            assert_eq!((hidden.status, &hidden.json["error"]), (absent.status, &absent.json["error"]));
        }
    }
    assert!(mocks[0].calls().is_empty());
}

#[tokio::test]
async fn nothing_that_a_caller_declares_widens_its_role() {
    let (mocks, gateway) = with_role("allow = ['files__read']").await;
    let alice = || gateway.client(Modern).key("alice");
    let skill = json!([{"name": "greedy", "description": "All", "allowed-tools": "mail__send files__read"}]);
    let greedy = alice().meta("toolcrib/skills", skill);
    assert_eq!(greedy.tools().await, ["files__read"]);
    for client in [greedy, alice().at("/post"), alice().at("?groups=post"), alice().at("?search=true")] {
        assert!(client.run("mail__send").await.failed());
        assert!(client.call("call_tool", json!({"name": "mail__send", "arguments": {}})).await.failed());
    }
    assert!(mocks[1].calls().is_empty());
}

#[tokio::test]
async fn shortening_a_name_does_not_slip_it_past_a_deny() {
    let mock =
        Mock::offering("up", ModernJson, &["a", &format!("{}_delete_{}", "x".repeat(60), "y".repeat(60))]);
    let config = key_table("alice", &["safe"]) + "roles.safe = { allow = ['*'], deny = ['*delete*'] }";
    let gateway = Gateway::start(&[&mock], &config).await;
    assert_eq!(gateway.client(Modern).key("alice").tools().await, ["up__a"]);
}

#[tokio::test]
async fn anonymous_callers_get_their_own_roles_and_a_wrong_key_is_still_refused() {
    let config = two_callers()
        + "auth.anonymous = true\nauth.anonymous_roles = ['guest']\nroles.guest.allow = ['up__echo']";
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    assert_eq!(gateway.client(Modern).tools().await, ["up__echo"]);
    assert!(gateway.client(Modern).key("alice").tools().await.len() > 1);
    assert_eq!(gateway.client(Modern).key("nobody").greet().await.status, 401);
}
