//! Whom a refusal names, and how names are written.

use super::*;
use crate::identities::AUDIT;
use crate::login::app::App;
use crate::login::provider::Provider;
use crate::support::issuer::Issuer;
use crate::tokens::holding;

#[tokio::test]
async fn a_genuine_credential_that_is_refused_is_named_and_no_other() {
    let (issuer, old) =
        (Issuer::start().await, key_table("dee", &[]).replace(" }", ", expires = 2020-01-02 }"));
    let rules = format!("{old}auth.blocked = ['jwt:*#eve']\n{}", issuer.config(""));
    let (_mock, gateway) = Gateway::over(ModernJson, &config(&rules)).await;
    let id = |name: &str| format!("jwt:{}#{name}", issuer.url);
    let [eve, rob] =
        ["eve", "rob"].map(|name| issuer.token(json!({"sub": name, "email": format!("{name}@x.test")})));
    assert!(gateway.setup.run(&["revoke", &id("rob")]).await.success);
    until_event(&gateway, "revocation_applied").await;
    let unsigned = format!("{}.{}", eve.rsplit_once('.').unwrap().0, rob.rsplit_once('.').unwrap().1);
    for token in [&eve, &rob, &unsigned] {
        holding(&gateway, Modern, token).run("up__echo").await;
    }
    gateway.client(Modern).key("dee").run("up__echo").await;
    Browser::default().open_as(&crate::accounts::page_url(&gateway, ""), "dee").await;

    let rows = gateway.admin("/api/activity").await.json["callers"].clone();
    let row = |id: &str| rows.as_array().unwrap().iter().find(|row| row["id"] == id).unwrap();
    assert_fields(row(&id("eve")), json!({"name": "eve@x.test", "refusals": 1}));
    assert_fields(row("key:dee"), json!({"refusals": 2}));
    assert_has(row("key:dee")["last_refusal"]["reason"].as_str().unwrap(), "has expired");
    let expected = [
        json!({"caller": id("eve"), "caller_name": "eve@x.test", "address": "127.0.0.1"}),
        json!({"caller": id("rob"), "caller_name": "rob@x.test"}),
        json!({"caller": null, "caller_name": null}),
        json!({"caller": "key:dee", "name": "/mcp"}),
        json!({"caller": "key:dee", "name": "/sign-in"}),
    ];
    assert_lines(&lines(gateway).await, expected);
}

#[tokio::test]
async fn a_blocked_persons_sign_in_has_their_name_and_the_reason() {
    let provider = Provider::start().await;
    let config = format!("{AUDIT}auth.blocked = ['jwt:*#alice']\n{}", provider.config(""));
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    let mut browser = Browser::default();
    let callback = App::register(&gateway).await.callback_url(&mut browser, &[]).await;
    browser.open(&callback).await;

    let lines = lines(gateway).await;
    assert_has(lines[0]["reason"].as_str().unwrap(), "auth.blocked");
    let id = format!("jwt:{}#alice", provider.url);
    assert_lines(&lines, [json!({"caller": id, "caller_name": "alice@example.com"})]);
}

#[tokio::test]
async fn a_call_from_the_command_line_has_the_users_name() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], &config("")).env("USER", "olga");
    assert!(setup.run(&["call", "up__echo"]).await.success);
    let line = |event| json!({"event": event, "caller": "operator", "caller_name": "olga", "replica": null});
    assert_lines(&whole_log(&setup), ["call_started", "request"].map(line));
}

#[tokio::test]
async fn invisible_characters_in_names_are_spelled_out() {
    let (_mock, gateway) = Gateway::over(ModernJson, &config("")).await;
    let info = json!({"name": "ide\u{1b}[2J", "version": "हिंदी"});
    let client = gateway.client(Modern).key("alice").meta("io.modelcontextprotocol/clientInfo", info);
    client.run("up__echo").await;
    gateway.connect_as(Legacy, "alice").await.run("up__\u{202e}ohce").await;
    let expected = [json!({"client": "ide‹U+001B›[2J/हिंदी"}), json!({"name": "up__‹U+202E›ohce"})];
    assert_lines(&lines(gateway).await, expected);
}

#[tokio::test]
async fn a_refusal_of_the_admin_listener_has_its_address_and_method() {
    let (_mock, gateway) = Gateway::over(ModernJson, &config("")).await;
    let client =
        Client::new(&format!("{}/api/status", gateway.admin), Legacy).header("host", "other.example");
    client.send_as(&Value::Null, "{}").finish().await;
    assert_lines(
        &lines(gateway).await,
        [json!({"name": "dashboard", "method": "POST", "address": "127.0.0.1"})],
    );
}
