//! Changes of keys and policy, sign-ins and connections.

use super::*;
use crate::accounts::{Rig, page_url};
use crate::identities::AUDIT;
use crate::login::app::{App, REDIRECT, holding};
use crate::login::provider::Provider;

#[tokio::test]
async fn a_reload_is_recorded_with_what_it_changed_and_a_failed_one_with_its_reason() {
    let (mock, other) = (Mock::start("up", ModernJson), Mock::start("other", ModernJson));
    let gateway = Gateway::start(&[&mock], &config(&key_table("bob", &["r"]))).await;
    let rest =
        "limits.l.rate = '9/s'\nauth.blocked = ['key:eve']\nupstreams.up.headers.X-Key = 'private words'\n";
    let changed = config(rest).replace("'up__drop'", "'up__raw'");
    gateway.setup.configure(&[&mock, &other], &(changed.clone() + &key_table("ci", &["r"])));
    until_event(&gateway, "config_reloaded").await;
    gateway.setup.configure(&[&mock, &other], &(changed + "server.typo = 1"));
    until_event(&gateway, "rights_withdrawn").await;

    let lines = every_line(gateway).await;
    assert_has(lines[1]["details"]["reason"].as_str().unwrap(), "typo");
    let details = json!({
        "keys": {"added": ["ci"], "removed": ["bob"]}, "key_roles": [{"key": "ci", "roles": ["r"]}],
        "roles": {"changed": ["r"]}, "limits": {"added": ["l"]}, "blocked": {"added": ["key:eve"]},
        "upstreams": {"added": ["other"], "changed": ["up"]},
    });
    let expected = [
        json!({"event": "config_reloaded", "caller": null, "details": details}),
        json!({"event": "config_reload_failed"}),
        json!({"event": "rights_withdrawn", "details": {"keys": {"removed": ["ci"]}}}),
    ];
    assert_lines(&lines, expected);
}

#[tokio::test]
async fn pins_are_recorded_when_they_are_approved_and_when_they_withhold() {
    let mock = Mock::offering("up", ModernSse, &["old"]);
    let setup = Setup::new(&[&mock], AUDIT).env("USER", "olga");
    assert!(setup.run(&["pin", "--yes"]).await.success);
    let gateway = setup.serve().await;
    mock.script().tools.push(tool("new"));
    mock.announce("tools").await;
    until_event(&gateway, "pins_changed").await;
    assert!(setup.run(&["pin", "--yes"]).await.success);
    until("the tool", async || gateway.client(Modern).tools().await.len() == 2).await;
    fs::remove_file(setup.path("toolcrib.lock")).unwrap();
    until("no tool", async || gateway.client(Modern).tools().await.is_empty()).await;

    let lines = every_line(gateway).await;
    let approved = |tool| json!({"caller": "operator", "caller_name": "olga", "details": {"added": [tool]}});
    assert_lines(&of_event(&lines, "pins_approved"), [approved("up/old"), approved("up/new")]);
    let mut changes = of_event(&lines, "pins_changed");
    assert_has(changes.pop().unwrap()["details"]["fault"].as_str().unwrap(), "has gone");
    assert_lines(&changes, ["withheld", "released"].map(|what| json!({"details": {what: ["up/new"]}})));
}

#[tokio::test]
async fn a_sign_in_its_end_and_a_revocation_are_recorded() {
    let provider = Provider::start().await;
    let (_mock, gateway) = Gateway::over(ModernJson, &(AUDIT.to_owned() + &provider.config(""))).await;
    let (app, id) = (App::register(&gateway).await, format!("jwt:{}#alice", provider.url));
    let tokens = app.refresh(&app.sign_in().await).await;
    holding(&gateway, &tokens).read("mock://up/readme").await.result();
    assert_eq!(app.post("revoke", &[("token", tokens.string_at("/refresh_token"))]).await.status, 200);
    until_event(&gateway, "signed_out").await;
    assert!(gateway.setup.run(&["revoke", &id]).await.success);
    until_event(&gateway, "revocation_applied").await;

    let lines = every_line(gateway).await;
    let person =
        json!({"caller": id, "caller_name": "alice@example.com", "roles": ["all"], "address": "127.0.0.1"});
    lines.iter().take(3).for_each(|line| assert_fields(line, person.clone()));
    let expected = [
        json!({"event": "signed_in", "details": {"with": "provider", "redirect_uri": REDIRECT}}),
        json!({"event": "request", "client": "registered:Desk", "oauth_client": "registered:Desk"}),
        json!({"event": "signed_out", "oauth_client": "registered:Desk"}),
        json!({"event": "caller_revoked", "caller": "operator", "name": id}),
        json!({"event": "revocation_applied", "name": id}),
    ];
    assert_lines(&lines, expected);
}

#[tokio::test]
async fn a_visit_to_the_pages_that_connects_and_disconnects_an_account_is_recorded() {
    let rig = Rig::start(ModernJson, AUDIT, "").await;
    let (mut browser, page) = rig.connect("alice").await;
    browser.submit(&page, "value=\"disconnect\"", &[("action", "disconnect")]).await.location();
    let page = browser.open(&page_url(&rig.gateway, "")).await;
    browser.submit(&page, "Sign out", &[]).await.location();

    let lines = every_line(rig.gateway).await;
    assert_eq!(column(&json!(lines), "caller_name"), ["alice"; 4]);
    let expected = [
        json!({"event": "signed_in", "details": {"with": "key"}}),
        json!({"event": "account_connected", "name": "up"}),
        json!({"event": "account_disconnected", "name": "up", "details": {"revoked": true}}),
        json!({"event": "signed_out"}),
    ];
    assert_lines(&lines, expected);
}

#[tokio::test]
async fn the_operators_login_is_recorded_when_it_is_made_used_and_removed() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    let setup = Setup::new(&[&mock], &(AUDIT.to_owned() + &guard.config("")));
    crate::logins::sign_in(&setup, false).await;
    assert!(setup.run(&["call", "up__echo"]).await.success);
    assert!(setup.run(&["login", "up", "--forget"]).await.success);
    let expected = [
        json!({"event": "account_connected", "caller": "operator", "name": "up"}),
        json!({"event": "call_started", "upstream_login": "operator_login"}),
        json!({"event": "request", "upstream_login": "operator_login"}),
        json!({"event": "account_disconnected", "caller": "operator", "name": "up"}),
    ];
    assert_lines(&written_lines(&setup), expected);
}

#[tokio::test]
async fn a_reload_names_a_rotated_secret_other_settings_and_what_needs_a_restart() {
    let hook = |secret| format!("hooks.h = {{ url = 'http://127.0.0.1:1', headers.X-Key = '{secret}' }}\n");
    let (mock, gateway) = Gateway::over(ModernJson, &config(&hook("old words"))).await;
    let rest =
        "audit.required = true\nserver.allowed_origins = ['https://app.test']\nserver.max_requests = 99";
    gateway.setup.configure(&[&mock], &config(&(hook("private words") + rest)));
    until_event(&gateway, "config_reloaded").await;
    gateway.setup.configure(&[&mock], &config(&hook("private words")).replace("audit.file", "# "));
    until("the second reload", async || written_lines(&gateway.setup).len() == 2).await;

    let (settings, waiting) = (["server.max_requests"], ["server.allowed_origins", "audit.required"]);
    let expected = [
        json!({"details": {"hooks": {"changed": ["h"]}, "settings": settings, "needs_restart": waiting}}),
        json!({"details": {"settings": settings, "needs_restart": ["audit"]}}),
    ];
    assert_lines(&every_line(gateway).await, expected);
}

#[tokio::test]
async fn each_start_and_stop_is_recorded_and_shows_what_changed_in_between() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], &config(""));
    for more in [String::new(), String::new(), key_table("ci", &["r"])] {
        setup.configure(&[&mock], &config(&more));
        every_line(setup.serve().await).await;
    }
    let lines = whole_log(&setup);
    assert_eq!(column(&json!(lines), "event"), ["gateway_started", "gateway_stopped"].repeat(3));
    let [first, same, changed] = [0, 2, 4].map(|index| &lines[index]["details"]);
    assert_eq!((first, &first["version"]), (same, &json!(env!("CARGO_PKG_VERSION"))));
    assert_eq!(changed["key_roles"][1], json!({"key": "ci", "roles": ["r"]}));
    assert_ne!(first["digests"]["auth"], changed["digests"]["auth"]);
    assert_eq!(first["digests"]["roles"], changed["digests"]["roles"]);
}
