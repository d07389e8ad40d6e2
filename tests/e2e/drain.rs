//! Stopping on SIGTERM.

use rustix::process::Signal;

use crate::support::question::{form, retry};
use crate::support::*;

const CUT_OFF: &str = "(server.drain_timeout). The outcome is unknown";

async fn begin_drain(gateway: &Gateway) {
    gateway.signal(Signal::TERM);
    gateway.until_logged("draining").await;
}

#[tokio::test]
async fn readiness_fails_while_requests_are_still_served() {
    let (_mock, gateway) = Gateway::over(ModernJson, "server.drain_delay = '1h'").await;
    gateway.signal(Signal::TERM);
    until("readiness to fail", async || gateway.admin("/readyz").await.status == 503).await;
    assert_eq!(gateway.admin("/healthz").await.status, 200);
    assert_eq!(gateway.connect(Legacy).await.run("up__echo").await.text(), "echo");
}

#[tokio::test]
async fn calls_finish_while_streams_close_and_new_requests_are_refused() {
    each_pair(&[ModernSse, LegacyStdio], async |wire, era| {
        let (mock, mut gateway) = Gateway::over(wire, "server.drain_delay = '0s'").await;
        let client = gateway.connect(era).await;
        let stream = gateway.connect(era).await.listen(&[]).await;
        let (held, _) = client.hold(json!(1), "finished").await;
        begin_drain(&gateway).await;

        let closed = stream.finish().await;
        assert!(era == Legacy || closed.result()["resultType"] == "complete", "{closed:?}");
        let refusal = client.run("up__echo").await;
        assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));
        assert_eq!(refusal.header("connection"), "close");
        mock.release();
        assert_eq!(held.finish().await.text(), "finished");
        assert_eq!(gateway.exit().await.code(), Some(0));
        assert_eq!(mock.calls().len(), 1);
        until("every process to end", async || mock.processes() == 0).await;
    })
    .await;
}

#[tokio::test]
async fn a_call_whose_legacy_client_hung_up_is_finished() {
    let (mock, mut gateway) = Gateway::over(LegacyStdio, "audit.file = 'audit.log'").await;
    drop(gateway.connect(Legacy).await.hold(json!(1), "orphan").await);
    begin_drain(&gateway).await;
    assert_eq!(gateway.metric("toolcrib_requests_in_progress", &[]).await, 1.0);
    mock.release();
    assert!(gateway.exit().await.success());
    let audit = std::fs::read_to_string(gateway.setup.path("audit.log")).unwrap();
    assert_has(audit.lines().rfind(|line| line.contains("up__hold")).unwrap(), r#""outcome":"ok""#);
}

#[tokio::test]
async fn a_question_can_still_be_answered() {
    each(&Era::BOTH, async |era| {
        let (_mock, mut gateway) = Gateway::over(LegacyStdio, "").await;
        let client = gateway.connect(era).await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[form("Name?")]]}});
        let mut call = client.send(&client.message("tools/call", params.clone()));
        let asked = call.next().await;
        begin_drain(&gateway).await;
        let result = match era {
            Modern => client.request("tools/call", retry(params, &asked["result"])).await,
            Legacy => {
                assert_eq!(client.reply(&asked).await.status, 202);
                call.finish().await
            }
        };
        assert_has(result.text(), "Name?");
        assert!(gateway.exit().await.success());
    })
    .await;
}

#[tokio::test]
async fn a_call_that_outlasts_the_timeout_is_cut_off_and_every_child_ends() {
    let (mock, mut gateway) = Gateway::over(LegacyStdio, "server.drain_timeout = '100ms'").await;
    let (held, _) = gateway.connect(Legacy).await.hold(json!(1), "endless").await;
    // The call's child is one that the config no longer has.
    gateway.setup.configure(&[&mock], "server.drain_timeout = '100ms'\nupstreams.up.env.CHANGED = 'yes'");
    until("a second process", async || mock.processes() == 2).await;
    assert_eq!(gateway.terminate().await.code(), Some(0));
    gateway.until_logged("requests are cut off").await;
    assert_has(held.finish().await.string_at("/error/message"), CUT_OFF);
    until("every process to end", async || mock.processes() == 0).await;
}

#[tokio::test]
async fn requests_that_are_cut_off_get_an_error() {
    each_pair(&[ModernJson, ModernTls, OldSse], async |wire, era| {
        let (_mock, mut gateway) = Gateway::over(wire, "server.drain_timeout = '100ms'").await;
        let client = gateway.connect(era).await;
        let (held, _) = client.hold(json!("held"), "endless").await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[form("Name?")]]}});
        let mut asking = client.send(&client.message("tools/call", params));
        asking.next().await;
        assert!(gateway.terminate().await.success());

        let held = held.finish().await;
        assert_eq!((held.code(), &held.json["id"]), (-32603, &json!("held")));
        assert_has(held.string_at("/error/message"), CUT_OFF);
        // A modern client's question was its result.
        if era == Legacy {
            assert_has(asking.finish().await.string_at("/error/message"), CUT_OFF);
        }
    })
    .await;
}
