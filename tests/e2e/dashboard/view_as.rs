//! "View as" for people, and for callers who would be refused.

use super::api;
use crate::accounts::Rig;
use crate::login::app::{self, App};
use crate::login::provider::Provider;
use crate::support::issuer::Issuer;
use crate::support::*;
use crate::tokens::holding;

async fn view_as(gateway: &Gateway, caller: &str) -> Value {
    let caller: String = form_urlencoded::byte_serialize(caller.as_bytes()).collect();
    api(gateway, &format!("view?as={caller}")).await
}

#[tokio::test]
async fn a_signed_in_person_is_found_by_name_and_after_a_restart_by_id() {
    let (provider, mock) = (Provider::start().await, Mock::offering("up", ModernJson, &["read", "write"]));
    let config = provider.config("").replace("['*']", "['up__read']");
    let gateway = Gateway::start(&[&mock], &config).await;
    let id = format!("jwt:{}#alice", provider.url);
    assert_has(view_as(&gateway, &id).await["error"].as_str().unwrap(), "Unknown caller");
    let tokens = App::register(&gateway).await.sign_in().await;
    assert_eq!(app::holding(&gateway, &tokens).tools().await, ["up__read"]);
    assert_eq!(api(&gateway, "people").await, json!([{"id": id, "name": "alice@example.com"}]));

    let restarted = gateway.setup.serve().await;
    for view in [view_as(&gateway, "alice@example.com").await, view_as(&restarted, &id).await] {
        assert_eq!(
            view["caller"],
            json!({"id": id, "name": "alice@example.com", "roles": ["all"], "basis": "sign_in"})
        );
        assert_eq!(
            [column(&view["tools"], "name"), column(&view["hidden"], "name")],
            [["up__read"], ["up__write"]]
        );
    }
    assert!(gateway.setup.run(&["revoke", &id]).await.success);
    until("the revocation", async || view_as(&gateway, &id).await["refusal"]["title"] == "Revoked").await;
}

#[tokio::test]
async fn a_tokens_holder_has_the_roles_of_its_newest_token() {
    let (issuer, mock) = (Issuer::start().await, Mock::offering("up", ModernJson, &["read", "write"]));
    let config = format!("roles.reader.allow = ['up__read']\n{}", issuer.config(""));
    let (gateway, now) = (Gateway::start(&[&mock], &config).await, issuer::now());
    let (id, claims) =
        (format!("jwt:{}#alice", issuer.url), |roles, iat| json!({"roles": [roles], "iat": iat}));
    let [old, new] = [claims("all", now - 60), claims("reader", now - 1)].map(|claims| issuer.token(claims));
    for (token, shown) in [(&old, 2), (&new, 1), (&old, 1)] {
        holding(&gateway, Modern, token).tools().await;
        let view = view_as(&gateway, &id).await;
        assert_eq!(
            (column(&view["tools"], "name").len(), &view["caller"]["basis"]),
            (shown, &json!("last_request"))
        );
    }

    holding(&gateway, Modern, &issuer.token(json!({"sub": "mallory", "name": "alice"}))).tools().await;
    assert_has(view_as(&gateway, "alice").await["error"].as_str().unwrap(), "Several callers");
    gateway.setup.configure(&[&mock], &format!("auth.blocked = ['jwt:*#alice']\n{config}"));
    until("the block", async || view_as(&gateway, &id).await["refusal"]["title"] == "Blocked").await;
}

#[tokio::test]
async fn each_caller_is_shown_with_the_tools_of_its_own_accounts() {
    let rig = Rig::start(ModernJson, "", "").await;
    rig.guard.ledger().own_tools.insert("alice".into(), vec![tool("echo"), tool("payroll")]);
    rig.connect("alice").await;
    for gateway in [&rig.gateway, &rig.gateway.setup.serve().await] {
        for (caller, tools) in
            [("key:alice", &["up__echo", "up__payroll"][..]), ("key:bob", &["up__connect"])]
        {
            assert_eq!(column(&view_as(gateway, caller).await["tools"], "name"), tools);
        }
        assert_lacks(&api(gateway, "catalog").await.to_string(), "payroll");
    }
}

#[tokio::test]
async fn it_says_who_must_agree_to_a_call_and_which_rule_hides_a_group() {
    let mock = Mock::offering("up", ModernJson, &["read", "wipe", "write"]);
    let rules = "groups.danger.tools = ['up__wipe']\n[roles.junior]\nallow = ['*']\ndeny = ['up__wipe']\n\
                 confirm = ['up__write']\napprove = { tools = ['up__write'], by = ['all'] }";
    let gateway = Gateway::start(&[&mock], &(two_callers() + &key_table("ci", &["junior"]) + rules)).await;
    let reasons = column(&view_as(&gateway, "key:ci").await["tools"], "reason");
    assert_lacks(&reasons[0], "needs");
    assert_has(&reasons[1], "needs confirmation; needs approval by all");
    for declared in ["path=danger", "groups=danger"] {
        let view = api(&gateway, &format!("view?as=key:ci&{declared}")).await;
        assert_has(view["refusal"]["reasons"][0].as_str().unwrap(), "role junior denies \"up__wipe\"");
    }
}

#[tokio::test]
async fn a_person_is_found_by_name_once_signed_in_unless_a_key_has_that_name() {
    let provider = Provider::start().await;
    let (_mock, gateway) =
        Gateway::over(ModernJson, &(key_table("ci", &["all"]) + &provider.config(""))).await;
    let app = App::register(&gateway).await;
    app.sign_in().await;
    assert_eq!(view_as(&gateway, "alice@example.com").await["caller"]["basis"], "sign_in");
    assert_eq!(view_as(&gateway, "ci").await["caller"]["id"], "key:ci");

    provider.state().user = "carl".to_owned();
    provider.state().id_claims = json!({"email": "ci"});
    app.sign_in().await;
    assert_has(
        view_as(&gateway, "ci").await["error"].as_str().unwrap(),
        "Several callers have this name, such as key:ci",
    );
}
