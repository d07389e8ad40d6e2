//! What the log hides of a call's arguments, and what it keeps.

use super::*;

#[tokio::test]
async fn secrets_in_arguments_are_masked_at_any_depth_and_ids_are_kept() {
    let (mock, gateway) = Gateway::over(ModernJson, &config("audit.arguments = true")).await;
    let (cloud, hidden) = (concat!("AKIA", "IOSFODNN7EXAMPLE"), "[hidden]");
    let kept = json!({
        "issue_key": "OPS-12", "max_tokens": 5, "use_token": true, "text": "Fix the login for ann@example.com",
        "sha": "3f786850e387550fdab836ed7e6dc881de23001b", "page": "123e4567-e89b-12d3-a456-426614174000",
        "documentId": "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms", "order": 4111111111111112_u64,
        "input": "toolcrib://results/1BxiMVs0XRA5nFMdKvBdBZjgmUUq", "tags": [{"key": "team", "value": "ops"}],
    });
    let pairs = [
        (kept.clone(), kept),
        (json!({"password": "a b", "pin": 1234}), json!({"password": hidden, "pin": hidden})),
        (
            json!([[{"secretValue": {"a": 1}, "X-Api-Key": "k"}]]),
            json!([[{"secretValue": hidden, "X-Api-Key": hidden}]]),
        ),
        (json!({"name": "DB_PASSWORD", "value": "x"}), json!({"name": "DB_PASSWORD", "value": hidden})),
        (json!(["--token", "x", "y"]), json!(["--token", hidden, "y"])),
        (json!({"id": cloud, cloud: 1}), json!({"id": hidden, hidden: 1})),
        (json!(format!("use {cloud}, then go")), json!("use [hidden], then go")),
        (json!("curl -H 'X: Bearer opensesame' a"), json!("curl -H 'X: Bearer [hidden]' a")),
        (json!("postgres://ann:pw@db/shop"), json!("postgres://ann:[hidden]@db/shop")),
        (json!(r#"{"apiKey":"opensesame"}"#), json!(r#"{"apiKey":"[hidden]"}"#)),
        (json!("-----BEGIN PRIVATE KEY-----\nabc"), json!(hidden)),
        (
            json!(["pay 4111 1111 1111 1111 12/29", 4111111111111111_u64]),
            json!(["pay [hidden] 12/29", hidden]),
        ),
    ];
    let client = gateway.client(Modern).key("alice");
    for (given, _) in &pairs {
        client.call("up__count", json!({"a": given})).await.text();
        assert_eq!(mock.calls().last().unwrap().json["params"]["arguments"]["a"], *given);
    }
    let deep = (0..60).fold(json!({"password": "private words"}), |inner, _| json!({"a": inner}));
    client.call("up__count", deep).await.text();

    let lines = every_line(gateway).await;
    assert_eq!(lines.len(), 2 * pairs.len() + 2);
    for (two, (_, expected)) in lines.chunks(2).zip(pairs) {
        two.iter().for_each(|line| assert_eq!(line["arguments"]["a"], expected));
    }
}

#[tokio::test]
async fn a_large_call_keeps_its_target_and_its_command_and_loses_its_secrets() {
    let (mock, gateway) = Gateway::over(ModernJson, &config("audit.arguments = true")).await;
    let given = json!({
        "content": "password='private words'\n".repeat(10_000),
        "env": [{"Name": "DB_PASSWORD", "Value": "private words"}],
        "path": "/etc/cron.d/x", "run": "token=x rm -rf /srv/data",
    });
    gateway.client(Modern).key("alice").call("up__count", given.clone()).await.text();
    assert_eq!(mock.calls().last().unwrap().json["params"]["arguments"], given);

    let lines = every_line(gateway).await;
    assert_eq!(lines.len(), 2);
    for line in lines {
        let arguments = &line["arguments"];
        assert_fields(arguments, json!({"path": "/etc/cron.d/x", "run": "token=[hidden] rm -rf /srv/data"}));
        let content = arguments["content"].as_str().unwrap();
        assert!(content.starts_with("password='[hidden]'\n") && content.ends_with("bytes left out]"));
        assert!(content.len() < 64 << 10 && !content.contains("priv"));
    }
}
