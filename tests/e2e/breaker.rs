//! The circuit breaker of an upstream.

use crate::support::*;

const EAGER: &str = "upstreams.up.breaker = { probe_interval = '50ms', probe_timeout = '1s' }\n";
const REFUSAL: &str = "The request did not run. The gateway checks on it every 1 s";

async fn trips(gateway: &Gateway) -> f64 {
    gateway.metric("toolcrib_upstream_breaker_trips_total", &[]).await
}

#[tokio::test]
async fn a_failing_upstream_is_refused_at_once_and_probed_back_in() {
    let outages = [None, Some(Outage::Status(503)), Some(Outage::Silence)];
    let cases = [ModernJson, LegacySse, OldSse].map(|wire| outages.map(|outage| (wire, outage))).concat();
    each(&cases, async |(wire, outage)| {
        let (mock, gateway) = Gateway::over(wire, &format!("{EAGER}upstreams.up.timeout = '1s'")).await;
        let client = gateway.connect(Modern).await;
        assert_eq!(client.run("up__count").await.text(), "1");
        mock.script().outage = outage;
        if outage.is_none() {
            mock.go_down().await;
        }
        until("a refusal", async || client.run("up__echo").await.failure().contains(REFUSAL)).await;

        let sent = mock.calls().len();
        assert_has(client.run("up__echo").await.failure(), REFUSAL);
        let plain = Exchange::open(
            "POST",
            &gateway.url.replace("/mcp", "/v1/tools/up__echo"),
            Default::default(),
            Vec::new(),
        );
        let plain = plain.finish().await;
        assert_eq!((plain.status, plain.header("retry-after"), mock.calls().len()), (503, "1", sent));
        assert_eq!(gateway.metric("toolcrib_upstream_up", &[]).await, 0.0);
        assert_eq!(gateway.metric("toolcrib_upstream_breakers_open", &[]).await, 1.0);
        let shown = &gateway.admin("/api/status").await.json["upstreams"][0];
        assert_eq!(shown["state"], "down");
        assert_has(shown["problems"][0].as_str().unwrap(), "breaker is open");
        gateway.until_logged("breaker opened").await;

        mock.script().outage = None;
        if outage.is_none() {
            mock.come_up();
        }
        gateway.until_logged("breaker closed").await;
        gateway.until_up("up", true).await;
        assert_eq!((trips(&gateway).await, mock.calls().len()), (1.0, sent));
        let kept_its_session = outage.is_some() && !wire.is_modern();
        assert_eq!(client.run("up__count").await.text(), if kept_its_session { "2" } else { "1" });
    })
    .await;
}

#[tokio::test]
async fn a_failing_tool_does_not_open_it() {
    each(&["drop", "hold", "echo"], async |tool| {
        let config = format!(
            "{}upstreams.up.breaker.probe_interval = '1ms'\nupstreams.up.timeout = '300ms'",
            two_callers()
        );
        let (mock, gateway) = Gateway::over(LegacyJson, &config).await;
        mock.script().call_page = (tool == "echo").then_some((500, "The tool crashed"));
        let alice = gateway.connect_as(Modern, "alice").await;
        until("two probes", async || {
            assert_has(alice.run(&format!("up__{tool}")).await.failure(), "The outcome is unknown");
            mock.seen("ping").len() >= 2
        })
        .await;
        assert_eq!(trips(&gateway).await, 0.0);
        assert_eq!(gateway.metric("toolcrib_upstream_up", &[]).await, 1.0);
    })
    .await;
}

#[tokio::test]
async fn errors_and_refusals_cause_no_probe() {
    let (mock, gateway) = Gateway::over(LegacyJson, "upstreams.up.breaker.failures = 1").await;
    let client = gateway.connect(Modern).await;
    let error = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"No"}}"#;
    for reply in [error, &responding(r#"{"content":[],"isError":true}"#)] {
        assert!(client.provoke(&[reply]).await.failed());
    }
    for status in [400, 401, 403, 429] {
        mock.script().call_page = Some((status, "No"));
        assert_has(client.run("up__echo").await.failure(), &status.to_string());
    }
    mock.script().call_page = None;
    assert_eq!(client.run("up__echo").await.text(), "echo");
    assert_eq!(mock.seen("ping").len(), 0);
}

#[tokio::test]
async fn a_callers_crashing_child_harms_no_other_caller() {
    let (_mock, gateway) = Gateway::over(LegacyStdio, &two_callers()).await;
    let (alice, bob) = (gateway.connect_as(Modern, "alice").await, gateway.connect_as(Modern, "bob").await);
    for count in 1..=4 {
        assert!(alice.run("up__drop").await.failed());
        assert_eq!(bob.run("up__count").await.text(), count.to_string());
    }
    assert_eq!(trips(&gateway).await, 0.0);
}

#[tokio::test]
async fn turning_it_off_closes_it() {
    let (mock, gateway) = Gateway::over(ModernJson, EAGER).await;
    let client = gateway.connect(Modern).await;
    mock.script().outage = Some(Outage::Status(502));
    until("a refusal", async || client.run("up__echo").await.failure().contains(REFUSAL)).await;
    gateway.setup.configure(&[&mock], "upstreams.up.breaker.enabled = false");
    gateway.until_logged("breaker closed").await;
    for _ in 0..10 {
        assert_lacks(client.run("up__echo").await.failure(), REFUSAL);
    }
    assert_eq!(gateway.metric("toolcrib_upstream_breakers_open", &[]).await, 0.0);
}
