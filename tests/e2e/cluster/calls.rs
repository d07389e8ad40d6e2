//! What works from any replica.

use futures_util::future::join_all;

use super::*;
use crate::identities::{AUDIT, audit_lines, of_event, written_lines};
use crate::traces::collector::{Collector, assert_span};
use crate::traces::{PARENT, TRACE};
use crate::{cancellation, tasks};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_callers_stateful_upstream_is_the_same_from_every_replica() {
    each(&[LegacySse, LegacyStdio, ModernStdio, OldSse], async |wire| {
        let (_redis, _mock, gateways) = trio(wire, "").await;
        for (caller, era) in [("alice", Modern), ("bob", Legacy)] {
            let client = gateways[0].connect_as(era, caller).await;
            // The first calls come at once, so that all replicas claim the caller.
            let calls =
                gateways.iter().cycle().take(12).map(async |at| on(at, &client).run("up__count").await);
            let mut counts: Vec<usize> =
                join_all(calls).await.iter().map(|of| of.text().parse().unwrap()).collect();
            counts.sort_unstable();
            assert_eq!(counts, Vec::from_iter(1..=12));
        }
        let recorded = join_all(gateways.iter().map(|at| at.metric("toolcrib_tool_calls_total", &[]))).await;
        assert_eq!(recorded.iter().sum::<f64>(), 24.0);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_forwarded_call_is_recorded_by_the_replica_that_is_killed_while_it_runs() {
    let (_redis, _mock, [mut home, other, _]) = trio(LegacyStdio, AUDIT).await;
    home.client(Modern).key("alice").run("up__count").await.text();
    let client = other.client(Modern).key("alice");
    let failed = client.run("up__drop").await;
    client.run("up__count").await.text();
    let (call, _) = client.hold(json!(1), "x").await;
    kill(&mut home).await;
    let lost = call.finish().await;

    let lines = written_lines(&home.setup);
    assert_eq!(of_event(&lines, "request")[1]["trace_id"], failed.trace_id());
    let last = lines.last().unwrap();
    let here = last["replica"].as_str().unwrap();
    assert!(lines.iter().all(|line| line["replica"] == here));
    assert_eq!([&last["event"], &last["name"]], ["call_started", "up__hold"]);
    let setup = other.setup.clone();
    assert_eq!(column(&json!(audit_lines(other).await), "trace_id"), [lost.trace_id()]);
    assert_eq!(written_lines(&setup).len(), 1);
    assert_ne!(written_lines(&setup)[0]["replica"].as_str().unwrap(), here);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_that_needs_no_shared_state_stays_where_it_came_and_off_redis() {
    let (redis, _mock, gateways) = trio(ModernJson, "").await;
    for gateway in &gateways {
        for _ in 0..10 {
            assert_eq!(gateway.client(Modern).key("alice").run("up__echo").await.text(), "echo");
        }
        assert_eq!(gateway.metric("toolcrib_tool_calls_total", &[]).await, 10.0);
    }
    let keys: Vec<String> = redis.ask(&["KEYS", "*"]).await.unwrap();
    let is_background =
        |key: &String| [":replicas", ":secrets:", ":key-use-"].iter().any(|it| key.contains(it));
    assert!(keys.iter().all(is_background), "{keys:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_that_is_handed_over_keeps_its_bytes_its_view_and_its_road() {
    let (_redis, mock, [home, other, _]) = trio(LegacyStdio, "groups.g.tools = ['up__raw', 'up__big']").await;
    home.client(Modern).key("alice").run("up__count").await.text();
    let client = other.client(Modern).key("alice");
    let odd = r#"{"content":[],"n":12345678901234567890123,"s":"\u00e9","z":1.0}"#;
    assert_has(&client.clone().at("/g").provoke(&[&responding(odd)]).await.raw, &odd[1..odd.len() - 1]);
    assert_eq!(client.call("up__big", json!({"size": 5_000_000})).await.text().len(), 5_000_000);
    let long = "é".repeat(2_000_000);
    assert!(client.call("up__echo", json!({"text": long})).await.text() == long);
    let wrapped = json!({"name": "up__count"});
    assert_eq!(client.clone().at("?search=true").call("call_tool", wrapped).await.text(), "2");

    let mut plain = client.clone();
    plain.url = plain.url.replace("/mcp", "/v1/tools/up__count");
    let answer = plain.send_as(&Value::Null, "{}").finish().await;
    assert_eq!((answer.status, answer.string_at("/content/0/text")), (200, "3"));
    assert_eq!(other.metric("toolcrib_cluster_forwards_total", &["\"ok\""]).await, 5.0);
    assert!(mock.calls().iter().all(|call| !call.raw.contains("key-of-alice")));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_question_is_answered_through_any_replica_and_the_tool_runs_once() {
    each_pair(&[ModernJson, LegacySse, LegacyStdio], async |wire, era| {
        let (_redis, mock, [a, b, c]) = trio(wire, "limits.one.rate = '2/h'").await;
        let client = a.connect_as(era, "alice").await;
        client.run("up__count").await.text();
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[question::form("Sure?")]]}});
        let answer = if era == Modern {
            let asked = on(&b, &client).request("tools/call", params.clone()).await;
            on(&c, &client).request("tools/call", question::retry(params, asked.result())).await
        } else {
            let mut call = on(&b, &client).send(&client.message("tools/call", params));
            assert_eq!(on(&c, &client).reply(&call.next().await).await.status, 202);
            call.finish().await
        };
        assert_has(answer.text(), "Sure?");
        assert_eq!(mock.calls().len(), if wire.is_modern() { 3 } else { 2 });
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_is_cancelled_through_any_replica() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (_redis, mock, [a, b, c]) = trio(wire, "").await;
        let client = a.connect_as(era, "alice").await;
        client.run("up__count").await.text();
        let (doomed, _) = on(&b, &client).hold(json!("doomed"), "doomed").await;
        let (spared, _) = on(&b, &client).hold(json!("spared"), "spared").await;
        match era {
            Modern => drop(doomed),
            Legacy => {
                on(&c, &client).notify("notifications/cancelled", json!({"requestId": "doomed"})).await;
                assert!(doomed.finish().await.json["result"].is_null());
            }
        }
        assert_eq!(mock.cancellations().await, cancellation::expected(wire));
        mock.release();
        assert_eq!(spared.finish().await.text(), "spared");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_large_call_is_handed_over_whole() {
    let (_redis, _mock, [a, b, _]) = trio(LegacySse, "").await;
    let (client, text) = (a.client(Modern).key("alice"), "0123456789".repeat(250_000));
    client.run("up__echo").await.text();
    assert!(on(&b, &client).call("up__echo", json!({"text": text})).await.text() == text);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_is_followed_from_any_replica() {
    each(&[ModernJson, ModernStdio], async |wire| {
        let (redis, mock) = (Redis::start().await, tasks::worker("up", wire));
        let [a, b] = fleet(&[&mock], &(redis.config("") + &two_callers())).await;
        let client = tasks::task_client(&a).key("alice");
        let task = tasks::start(&client, "up__job", json!({})).await;
        mock.release();
        let done = tasks::until_status(&on(&b, &client), &task, "completed").await;
        assert_eq!(done["result"]["content"][0]["text"], "up finished");
        assert!(on(&b, &client).key("bob").request("tasks/get", task).await.failed());
        assert_eq!(b.metric("toolcrib_cluster_forwards_total", &[]).await > 0.0, wire.is_stdio());
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sessions_log_level_and_its_end_reach_every_replica_and_later_ones() {
    let (_redis, _mock, [a, b, c]) = trio(ModernJson, "").await;
    let (quiet, ended) = (a.connect_as(Legacy, "alice").await, a.connect_as(Legacy, "alice").await);
    let mut stream = on(&b, &ended).listen(&[]).await;
    on(&b, &quiet).run("up__echo").await.text();
    on(&c, &quiet).request("logging/setLevel", json!({"level": "error"})).await.result();
    assert_eq!(on(&c, &ended).http("DELETE").finish().await.status, 200);
    assert_eq!(stream.try_next().await, None);
    let later = a.setup.serve().await;
    for gateway in [&a, &b, &later] {
        assert_eq!(on(gateway, &quiet).run("up__log").await.earlier.len(), 1);
        assert_eq!(on(gateway, &ended).run("up__echo").await.status, 404);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_subscription_reaches_a_stream_on_another_replica_and_outlasts_its_home() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (_redis, mock, [mut a, b, c]) = trio(wire, "").await;
        let (client, uri) = (a.connect_as(era, "alice").await, "mock://up/readme");
        let in_filter = if era == Modern { &[uri][..] } else { &[] };
        drop(client.listen(&[]).await);
        let mut stream = on(&b, &client).listen(in_filter).await;
        if era == Legacy {
            on(&c, &client).request("resources/subscribe", json!({"uri": uri})).await.result();
        }
        mock.touch(uri).await;
        assert_eq!(stream.next().await["params"]["uri"], uri);

        assert!(a.terminate().await.success());
        stream.finish().await;
        let mut stream = on(&c, &client).listen(in_filter).await;
        mock.touch(uri).await;
        assert_eq!(stream.next().await["params"]["uri"], uri);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_link_is_read_from_any_replica_and_never_from_the_wrong_upstream() {
    let (redis, uri) = (Redis::start().await, "made://up/now");
    let mocks = ["up", "two"].map(|name| Mock::scripted(name, ModernJson, |s| s.unlisted.push(uri.into())));
    let [a, b, c] = fleet(&mocks.each_ref(), &(redis.config("") + &two_callers())).await;
    let link = responding(json!({"content": [{"type": "resource_link", "name": "link", "uri": uri}]}));
    let link = json!({"messages": [link]});
    let (alice, bob) = (a.client(Modern).key("alice"), a.client(Modern).key("bob"));
    alice.call("up__raw", link.clone()).await.result();
    assert_has(&on(&b, &alice).read(uri).await.raw, "up holds");
    assert!(on(&b, &bob).read(uri).await.failed());
    on(&c, &alice).call("two__raw", link).await.result();
    assert_has(&alice.read(uri).await.raw, "Several upstreams");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_has_one_pair_of_spans_whichever_replica_takes_it() {
    let collector = Collector::start().await;
    let (_redis, _mock, gateways) = trio(LegacySse, &collector.config("")).await;
    for gateway in &gateways {
        gateway.client(Modern).key("alice").header("traceparent", PARENT).run("up__count").await.text();
    }
    let mut spans = Vec::new();
    for gateway in gateways {
        spans = collector.spans(gateway, "tools/call").await;
    }
    assert_eq!(column(&json!(spans), "kind"), ["CLIENT", "SERVER"].repeat(3));
    for span in &spans {
        assert_span(span, json!({"trace": TRACE, "service.instance.id": spans[0]["service.instance.id"]}));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn load_skill_reads_an_upstreams_file_at_the_callers_home() {
    let (redis, mock) = (Redis::start().await, crate::skills::interviewing(LegacySse));
    let [home, other] = fleet(&[&mock], &(redis.config("") + &two_callers())).await;
    home.client(Modern).key("alice").run("up__count").await.text();
    let client = other.client(Modern).key("alice").at("?search=true");
    assert_has(
        client.call("load_skill", json!({"name": "guide"})).await.text(),
        "up holds skill://guide/SKILL.md",
    );
    assert_eq!(other.metric("toolcrib_cluster_forwards_total", &["\"ok\""]).await, 1.0);
}
