//! How a call that needs an account asks for one.

use super::*;

#[tokio::test]
async fn a_modern_client_is_asked_and_its_retry_waits_for_the_account() {
    each(&Wire::ERAS, async |wire| {
        let rig = Rig::start(wire, "", "").await;
        let (client, call) = (rig.gateway.connect_as(Modern, "alice").await, json!({"name": "up__echo"}));
        let asked = client.request("tools/call", call.clone()).await;
        let question = asked.result()["inputRequests"].as_object().unwrap().values().next().unwrap();
        assert_eq!(question["params"]["mode"], "url");
        assert!(question["params"]["url"].as_str().unwrap().starts_with(&page_url(&rig.gateway, "/up?for=")));
        assert_lacks(&asked.raw, "alice");

        let retry = question::retry(call, asked.result());
        for (action, upstream) in [("decline", "up"), ("cancel", "up"), ("decline", "made-up")] {
            let mut declined = retry.clone();
            declined["inputResponses"] =
                json!({format!("toolcrib.connect.1.{upstream}"): {"action": action}});
            let refused = client.request("tools/call", declined).await;
            assert_eq!(link_in(refused.failure()), question["params"]["url"]);
            assert_lacks(&refused.raw, "chose");
            assert_lacks(&refused.raw, "made-up");
        }
        let (answer, _) = tokio::join!(client.request("tools/call", retry), rig.connect("alice"));
        assert_eq!(answer.text(), "echo");
        assert!(rig.mock.calls().iter().all(|call| !call.raw.contains("toolcrib.connect")));
    })
    .await;
}

#[tokio::test]
async fn a_legacy_client_gets_the_error_for_a_url_and_then_hears_that_it_is_done() {
    let rig = Rig::start(ModernJson, "", "").await;
    let client = rig.gateway.connect_as(Legacy, "alice").await;
    assert_eq!(client.tools().await, ["up__connect"]);
    let mut stream = client.listen(&[]).await;
    let refused = client.run("up__connect").await;
    assert_eq!(refused.code(), -32042);
    rig.connect("alice").await;

    let (mut has_new_tools, mut completed) = (false, Value::Null);
    while !has_new_tools || completed.is_null() {
        let notice = stream.next().await;
        has_new_tools |= notice["method"] == "notifications/tools/list_changed";
        if notice["method"] == "notifications/elicitation/complete" {
            completed = notice["params"]["elicitationId"].clone();
        }
    }
    assert_eq!(completed, refused.json["error"]["data"]["elicitations"][0]["elicitationId"]);
    assert_has(client.run("up__connect").await.text(), "account is connected");
    assert!(!client.tools().await.contains(&"up__connect".to_owned()));
}

#[tokio::test]
async fn other_clients_get_the_link_as_text() {
    let rig = Rig::start(LegacySse, "", "").await;
    let mut links = Vec::new();
    for era in Era::BOTH {
        links.push(link_in(plain(&rig.gateway, era, "alice").await.run("up__echo").await.failure()));
    }
    let searching = rig.gateway.client(Modern).at("?search=true").key("alice").capabilities(json!({}));
    let nested = json!({"name": "up__echo"});
    links.push(link_in(searching.call("call_tool", nested.clone()).await.failure()));
    let headers =
        http::HeaderMap::from_iter([(http::header::AUTHORIZATION, "Bearer key-of-alice".parse().unwrap())]);
    let url = rig.gateway.url.replace("/mcp", "/v1/tools/up__echo");
    let function = Exchange::open("POST", &url, headers, Vec::new()).finish().await;
    assert_eq!(function.status, 403);
    links.push(function.string_at("/error/data/elicitations/0/url").to_owned());
    assert!(links.iter().all(|link| *link == links[0]), "{links:?}");
    assert!(rig.mock.calls().is_empty());

    assert_has(Browser::default().open_as(&links[0], "alice").await.main(), "Connect up");
    rig.connect("alice").await;
    assert_eq!(searching.call("call_tool", nested).await.text(), "echo");
}

#[tokio::test]
async fn a_server_that_asks_only_later_gets_each_account_also_after_a_restart() {
    each(&Wire::ERAS, async |wire| {
        let mock = Mock::start("up", wire);
        let guard = Guard::before(&mock).await;
        guard.ledger().is_ajar = true;
        let mut gateway = Gateway::start(&[&mock], &(two_callers() + &guard.config(""))).await;
        let alice = plain(&gateway, Modern, "alice").await;
        assert_eq!(acts_as(&mock, &alice).await, "");
        guard.ledger().is_ajar = false;
        link_in(alice.run("up__echo").await.failure());
        connect(&gateway, &guard, "alice").await;

        guard.ledger().is_ajar = true;
        assert!(gateway.terminate().await.success());
        let gateway = gateway.setup.serve().await;
        for (caller, account) in [("alice", "alice"), ("bob", "")] {
            assert_eq!(acts_as(&mock, &plain(&gateway, Modern, caller).await).await, account);
        }
    })
    .await;
}

#[tokio::test]
async fn a_server_that_offers_no_sign_in_is_just_down() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    for path in ["oauth-protected-resource/mcp", "oauth-authorization-server"] {
        guard.ledger().documents.insert(format!("/.well-known/{path}"), json!({"error": "gone"}));
    }
    let gateway = Setup::new(&[&mock], &(two_callers() + &guard.config(""))).launch().await;
    gateway.until_logged("upstream is down").await;
    assert_eq!(gateway.connect_as(Modern, "alice").await.tools().await, [""; 0]);
}

#[tokio::test]
async fn an_anonymous_caller_can_connect_nothing_and_check_finds_no_fault() {
    let rig = Rig::start(ModernJson, "auth.anonymous = true\nauth.anonymous_roles = ['all']", "").await;
    assert_has(
        rig.gateway.connect(Modern).await.run("up__connect").await.failure(),
        "only callers who sign in",
    );
    assert_has(Browser::default().open(&page_url(&rig.gateway, "")).await.main(), "Your gateway key");
    let checked = rig.gateway.setup.run(&["check"]).await;
    assert!(checked.success, "{}", checked.all);
    assert_has(&checked.stdout, "each caller's own account");
}

#[tokio::test]
async fn a_plain_403_names_the_persons_account_and_only_offers_the_link() {
    let rig = Rig::start(ModernJson, "", "").await;
    rig.connect("alice").await;
    for era in Era::BOTH {
        let client = rig.gateway.connect_as(era, "alice").await;
        assert_eq!(rig.acts_as(&client).await, "alice");
        rig.guard.ledger().forbids = true;
        let refused = client.run("up__echo").await;
        assert_has(refused.failure(), "from the user's own account (HTTP 403");
        assert!(link_in(refused.failure()).starts_with(&page_url(&rig.gateway, "/up?for=")));
        rig.guard.ledger().forbids = false;
    }
}
