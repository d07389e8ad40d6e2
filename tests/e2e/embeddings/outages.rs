//! A failing endpoint costs only the search by meaning, and only while it fails.

use super::endpoint::REFUSED;
use super::server::Reply;
use super::*;

#[tokio::test]
async fn each_kind_of_failure_falls_back_to_words_with_one_log_line_and_recovers() {
    let body = |text: &'static str| Reply::Body(text.into());
    let faults = [
        (Reply::Hang, "timed out"),
        (Reply::Status(500), "HTTP 500"),
        (Reply::Status(401), "refused the gateway's credentials"),
        (Reply::Redirect("/elsewhere".into()), "redirects"),
        (body("<html>"), "not JSON"),
        (body(r#"{"data": []}"#), "one vector for each text"),
        (body(r#"{"data": [{"embedding": []}]}"#), "vectors are empty"),
        (body(r#"{"data": [{"embedding": [1e99]}]}"#), "a list of numbers"),
    ];
    let mock = desk();
    futures_util::future::join_all(faults.map(async |(fault, reason)| {
        let endpoint = Endpoint::start().await;
        let timeout = if matches!(fault, Reply::Hang) { ", timeout = '2s'" } else { "" };
        let gateway = filled(&Setup::new(&[&mock], &endpoint.config(timeout))).await;
        endpoint.fail(Some(fault));
        endpoint.server.forget();
        for _ in 0..5 {
            assert_eq!(best(&gateway, "send an email").await, "desk__send_mail");
        }
        assert_eq!(endpoint.texts().iter().filter(|text| text.contains("email")).count(), 1, "{reason}");

        endpoint.fail(None);
        until_meaning_works(&gateway).await;
        gateway.until_logged("searching by meaning again").await;
        let log = gateway.log();
        assert_eq!(log.matches(FALLBACK).count(), 1, "{log}");
        assert_has(&log, reason);
        assert_lacks(&log, "s3cret");
    }))
    .await;
}

#[tokio::test]
async fn start_calls_reload_and_shutdown_do_not_wait_for_a_silent_endpoint() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    endpoint.fail(Some(Reply::Hang));
    let mut gateway = Gateway::start(&[&mock], &endpoint.config("")).await;
    until("a batch", async || !endpoint.texts().is_empty()).await;
    assert_eq!(pending(&gateway).await, 4.0);
    assert_eq!(best(&gateway, "send an email").await, "desk__send_mail");
    assert!(!gateway.client(Modern).run("desk__forecast").await.failed());
    gateway.setup.configure(&[&mock], &(endpoint.config("") + "groups.post.tools = ['*mail']"));
    gateway.until_logged("config reloaded").await;
    assert!(gateway.terminate().await.success());
}

#[tokio::test]
async fn an_endpoint_that_is_down_at_the_start_is_used_once_it_is_up() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    endpoint.fail(Some(Reply::Status(404)));
    let gateway = Gateway::start(&[&mock], &endpoint.config("")).await;
    gateway.until_logged("check its `url` and `model`").await;
    assert_eq!(pending(&gateway).await, 4.0);

    let output = gateway.setup.run(&["call", "--search", "find_tools", r#"{"query": "email"}"#]).await;
    assert!(output.success);
    assert_has(&output.stdout, "desk__send_mail");
    assert_has(&output.all, "warning: this search went by words alone");

    endpoint.fail(None);
    until_filled(&gateway).await;
    until_meaning_works(&gateway).await;
}

#[tokio::test]
async fn a_refused_text_or_a_small_batch_limit_stops_nothing_else() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    endpoint.behaviour.lock().max_texts = Some(4);
    mock.script().tools.extend([described("odd", REFUSED), described("_", "")]);
    let gateway = filled(&Setup::new(&[&mock], &endpoint.config(""))).await;
    gateway.until_logged("a tool has no vector").await;
    assert_eq!(best(&gateway, REFUSED).await, "desk__odd");
    assert_eq!(best(&gateway, BY_MEANING).await, "desk__navigate");
    assert_lacks(&gateway.log(), FALLBACK);
}

#[tokio::test]
async fn a_text_that_keeps_failing_holds_up_no_other_and_gets_its_vector_in_the_end() {
    let mock = desk();
    mock.script().tools.push(described("odd", REFUSED));
    futures_util::future::join_all([408, 429, 500, 502].map(async |status| {
        let endpoint = Endpoint::start().await;
        endpoint.behaviour.lock().refusal = Some(Reply::Status(status));
        let gateway = Gateway::start(&[&mock], &endpoint.config("")).await;
        until("the other tools' vectors", async || pending(&gateway).await == 1.0).await;
        endpoint.server.forget();
        let tries = || endpoint.texts().iter().filter(|text| *text == REFUSED).count();
        until("more tries than a refused text gets", async || tries() > 3).await;
        assert_eq!(best(&gateway, BY_MEANING).await, "desk__navigate");

        endpoint.behaviour.lock().is_lenient = true;
        until_filled(&gateway).await;
        assert_lacks(&gateway.log(), "a tool has no vector");
    }))
    .await;
}
