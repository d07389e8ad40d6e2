//! An upstream with several URLs.

use crate::support::question::{form, retry};
use crate::support::*;

/// Two replicas of `up`. The tool `who` says which one ran it.
fn pair(wire: Wire, sessions: bool) -> [Mock; 2] {
    ["a", "b"].map(|name| {
        Mock::scripted(name, wire, |script| {
            script.tools.extend([tool("who"), tool("job")]);
            script.resources = vec![json!({"name": "readme", "uri": "mock://up/readme"})];
            script.sessions = sessions;
            if wire.is_modern() {
                script.extensions = json!({TASKS: {}});
            }
        })
    })
}

async fn serve(mocks: &[Mock; 2], extra: &str) -> Gateway {
    let urls = mocks.each_ref().map(Mock::url);
    let upstream = "breaker = { probe_interval = '50ms', probe_timeout = '1s' }, headers.x-token = 'shared'";
    let gateway =
        Gateway::start(&[], &format!("upstreams.up = {{ url = {urls:?}, {upstream} }}\n{extra}")).await;
    gateway.until_up("up", true).await;
    gateway
}

async fn who(client: &Client) -> usize {
    usize::from(client.run("up__who").await.text() == "b ran who")
}

async fn until_both_serve(client: &Client) {
    let first = who(client).await;
    until("the other replica", async || who(client).await != first).await;
}

async fn until_open(gateway: &Gateway, count: f64) {
    until("the breakers", async || gateway.metric("toolcrib_upstream_breakers_open", &[]).await == count)
        .await;
}

#[tokio::test]
async fn stateless_calls_spread_over_those_that_are_healthy() {
    each(&[0, 1], async |lost| {
        let mocks = pair(ModernJson, false);
        let gateway = serve(&mocks, "").await;
        let client = gateway.connect(Legacy).await;
        until_both_serve(&client).await;
        assert_eq!(mocks[1].calls()[0].headers["x-token"], "shared");

        mocks[lost].go_down().await;
        until("its breaker to open", async || {
            assert_eq!(who(&client).await, 1 - lost);
            gateway.log().contains("breaker opened")
        })
        .await;
        assert_lacks(&gateway.log(), "upstream is down");
        let shown = &gateway.admin("/api/status").await.json["upstreams"][0];
        assert_eq!(shown["state"], "up");
        assert_has(shown["problems"][0].as_str().unwrap(), &format!("replica {} of 2", lost + 1));

        mocks[lost].come_up();
        until_open(&gateway, 0.0).await;
        until("a call to reach it", async || who(&client).await == lost).await;

        for mock in &mocks {
            mock.go_down().await;
        }
        until("a refusal", async || client.run("up__who").await.failure().contains("is down")).await;
        gateway.until_up("up", false).await;
    })
    .await;
}

#[tokio::test]
async fn a_legacy_server_with_no_sessions_is_spread_too() {
    let mocks = pair(LegacyJson, false);
    let gateway = serve(&mocks, "").await;
    let client = gateway.connect(Modern).await;
    until_both_serve(&client).await;
}

#[tokio::test]
async fn one_that_is_silent_from_the_start_is_passed_over() {
    each(&Wire::ERAS, async |wire| {
        let mocks = pair(wire, true);
        mocks[0].script().outage = Some(Outage::Silence);
        let gateway = serve(&mocks, &two_callers()).await;
        for caller in ["alice", "bob"] {
            assert_eq!(who(&gateway.connect_as(Modern, caller).await).await, 1);
        }
    })
    .await;
}

#[tokio::test]
async fn a_session_stays_on_its_replica_until_that_is_lost() {
    let cases = [(LegacySse, true), (LegacySse, false), (OldSse, true)];
    each(&cases, async |(wire, has_keys)| {
        let mocks = pair(wire, true);
        let gateway = serve(&mocks, &if has_keys { two_callers() } else { String::new() }).await;
        let client =
            if has_keys { gateway.connect_as(Modern, "alice").await } else { gateway.connect(Modern).await };
        let home = who(&client).await;
        for count in ["1", "2", "3"] {
            assert_eq!(client.run("up__count").await.text(), count);
        }
        mocks[home].go_down().await;
        // The gateway must have seen an old stream end, or it could not tell that a call was not sent on it.
        if wire == OldSse {
            let sessions = async || gateway.metric("toolcrib_upstream_sessions", &[]).await;
            until("the session to end", async || sessions().await < 2.0).await;
        }
        assert_eq!(client.run("up__count").await.text(), "1");
        mocks[home].come_up();
        until_open(&gateway, 0.0).await;
        for count in ["2", "3"] {
            assert_eq!(client.run("up__count").await.text(), count);
        }
    })
    .await;
}

#[tokio::test]
async fn a_subscription_follows_with_no_call() {
    each(&Wire::ERAS, async |wire| {
        let (mocks, uri) = (pair(wire, true), "mock://up/readme");
        let gateway = serve(&mocks, &two_callers()).await;
        let mut stream = gateway.connect_as(Legacy, "alice").await.listen(&[uri]).await;
        let names_it = |mock: &Mock| mock.record().seen.iter().any(|seen| seen.raw.contains(uri));
        let home = mocks.iter().position(names_it).unwrap();
        mocks[home].go_down().await;
        mocks[1 - home].touch(uri).await;
        while stream.next().await["params"]["uri"] != uri {}
    })
    .await;
}

#[tokio::test]
async fn a_call_that_may_have_been_sent_goes_nowhere_else() {
    each(&Wire::ERAS, async |wire| {
        let mocks = pair(wire, true);
        let gateway = serve(&mocks, "").await;
        let client = gateway.connect(Modern).await;
        assert_has(client.run("up__drop").await.failure(), "The outcome is unknown");
        mocks.iter().for_each(|mock| mock.script().call_page = Some((503, "Busy")));
        assert_has(client.run("up__echo").await.failure(), "The outcome is unknown");
        assert_eq!(mocks[0].calls().len() + mocks[1].calls().len(), 2);
    })
    .await;
}

#[tokio::test]
async fn a_task_is_asked_about_only_where_it_was_made() {
    let mocks = pair(ModernJson, false);
    let gateway = serve(&mocks, "").await;
    let client = gateway.client(Modern).capabilities(json!({"extensions": {TASKS: {}}})).connect().await;
    let id = client.run("up__job").await.result()["taskId"].clone();
    let home = mocks[1].calls().len();
    for _ in 0..4 {
        assert_eq!(client.request("tasks/get", json!({"taskId": id})).await.result()["taskId"], id);
    }
    mocks[home].go_down().await;
    let lost = client.request("tasks/get", json!({"taskId": id})).await;
    assert_has(lost.string_at("/error/message"), "did not run");
    assert_eq!((mocks[home].seen("tasks/get").len(), mocks[1 - home].seen("tasks/get").len()), (4, 0));
}

#[tokio::test]
async fn a_state_goes_back_to_its_replica_while_that_is_up() {
    let mocks = pair(ModernJson, false);
    let gateway = serve(&mocks, "").await;
    let client = gateway.connect(Modern).await;
    let params = json!({"name": "up__ask", "arguments": {"rounds": [[form("One?")], [form("Two?")]]}});
    let first = client.request("tools/call", params.clone()).await;
    let home = mocks[1].calls().len();
    let second = client.request("tools/call", retry(params.clone(), first.result())).await;
    assert_eq!(mocks[home].calls().len(), 2);
    mocks[home].go_down().await;
    assert_has(client.request("tools/call", retry(params, second.result())).await.text(), "Two?");
}

#[tokio::test]
async fn a_bad_list_is_refused_with_the_reason() {
    for (settings, reason) in [
        ("url = []", "is empty"),
        ("url = ['http://127.0.0.1:9', 'http://127.0.0.1:9/']", "lists one URL twice"),
        ("url = ['http://127.0.0.1:9', 'ftp://127.0.0.1']", "starts with http://"),
        ("url = ['http://127.0.0.1:9/a', 'http://me:secret@127.0.0.1:9/b']", "share their credentials"),
        ("command = 'true', breaker.failures = 2", "applies only to an upstream with a `url`"),
    ] {
        let output = Setup::new(&[], &format!("upstreams.up = {{ {settings} }}")).run(&["check"]).await;
        assert!(!output.success);
        assert_has(&output.all, reason);
    }
}

#[tokio::test]
async fn check_names_a_replica_that_is_down() {
    let mocks = pair(ModernJson, false);
    let setup = Setup::new(&[], &format!("upstreams.up.url = {:?}", mocks.each_ref().map(Mock::url)));
    assert!(setup.run(&["check"]).await.success);
    mocks[1].go_down().await;
    assert_has(&setup.run(&["check"]).await.all, "fault: upstream up: URL 2 cannot be reached");
}
