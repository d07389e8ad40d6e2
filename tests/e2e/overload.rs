//! The bounds on connections, on requests in progress and on their bytes.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::question::{form, retry};
use crate::support::*;

async fn assert_refused(gateway: &Gateway, refusal: Answer, limit: &str) {
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"), "{refusal:?}");
    assert_has(&refusal.raw, limit);
    assert_eq!(gateway.metric("toolcrib_overloaded_total", &[limit]).await, 1.0);
    for path in ["/healthz", "/readyz"] {
        assert_eq!(gateway.admin(path).await.status, 200);
    }
}

async fn until_idle(gateway: &Gateway) {
    for gauge in ["toolcrib_requests_in_progress", "toolcrib_buffered_request_bytes"] {
        until(gauge, async || gateway.metric(gauge, &[]).await == 0.0).await;
    }
}

#[tokio::test]
async fn requests_past_the_bound_are_refused_until_there_is_room() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(LegacySse, "server.max_requests = 2").await;
        let client = gateway.connect(era).await;
        let _takes_no_place = client.listen(&[]).await;
        let held = [client.hold(json!(1), "held").await.0, client.hold(json!(2), "held").await.0];
        assert_refused(&gateway, client.run("up__echo").await, "max_requests").await;
        let function = gateway.url.replace("/mcp", "/v1/tools/up__echo");
        assert_eq!(
            Exchange::open("POST", &function, Default::default(), Vec::new()).finish().await.status,
            503
        );
        assert_eq!(mock.calls().len(), 2);

        mock.release();
        for call in held {
            assert_eq!(call.finish().await.text(), "held");
        }
        until_idle(&gateway).await;
        assert_eq!(client.run("up__echo").await.text(), "echo");
    })
    .await;
}

#[tokio::test]
async fn a_full_gateway_still_takes_the_answers_that_let_calls_end() {
    each(&Era::BOTH, async |era| {
        let (_mock, gateway) = Gateway::over(LegacySse, "server.max_requests = 1").await;
        let client = gateway.connect(era).await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[form("Name?")]]}});
        let mut call = client.send(&client.message("tools/call", params.clone()));
        let asked = call.next().await;
        assert_eq!(client.run("up__echo").await.status, 503);
        match era {
            Modern => _ = client.request("tools/call", retry(params, &asked["result"])).await.text(),
            Legacy => assert_eq!(client.reply(&asked).await.status, 202),
        }
        until_idle(&gateway).await;
    })
    .await;
}

#[tokio::test]
async fn bytes_past_the_bound_are_refused_until_there_is_room() {
    let config = "server = { max_message_size = '1MiB', max_buffered = '1MiB' }";
    let (mock, gateway) = Gateway::over(ModernSse, config).await;
    let (client, large) = (gateway.connect(Modern).await, "x".repeat(600_000));
    let (held, _) = client.hold(json!(1), &large).await;
    assert_refused(&gateway, client.call("up__echo", json!({"text": large})).await, "max_buffered").await;
    assert_eq!(client.run("up__echo").await.text(), "echo");
    mock.release();
    assert_eq!(held.finish().await.text(), large);
    until_idle(&gateway).await;

    let unfinished = Upload::begin(&gateway, "", &large).await;
    until("its bytes", async || gateway.metric("toolcrib_buffered_request_bytes", &[]).await > 5e5).await;
    assert_eq!(client.call("up__echo", json!({"text": large})).await.status, 503);
    drop(unfinished);
    until_idle(&gateway).await;
    assert_eq!(client.call("up__echo", json!({"text": large})).await.text(), large);
}

#[tokio::test]
async fn connections_past_the_bound_are_refused_until_there_is_room() {
    let (_mock, gateway) = Gateway::over(ModernJson, "server.max_connections = 8").await;
    let address = gateway.url.trim_start_matches("http://").trim_end_matches("/mcp");
    let mut open = Vec::new();
    for _ in 0..8 {
        open.push(TcpStream::connect(address).await.unwrap());
    }
    let (mut late, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    within("the refusal", late.read_to_string(&mut response)).await.unwrap();
    assert_has(&response, "HTTP/1.1 503");
    assert_has(&response, "max_connections");
    // A client that reads only after it has written must not be reset meanwhile.
    for part in ["POST /mcp HTTP/1.1\r\n", "content-length: 2\r\n\r\n", "{}"] {
        late.write_all(part.as_bytes()).await.unwrap();
    }
    assert_eq!(gateway.metric("toolcrib_overloaded_total", &["max_connections"]).await, 1.0);
    gateway.until_logged("refusing connections past server.max_connections").await;

    drop(open);
    until("room", async || gateway.client(Modern).run("up__echo").await.status == 200).await;
}
