//! `auth.blocked` and `toolcrib revoke` cut a caller off.

use crate::functions;
use crate::support::issuer::{Issuer, now};
use crate::support::*;

/// A client with a token that was issued just now.
pub fn person(gateway: &Gateway, era: Era, issuer: &Issuer, name: &str) -> Client {
    gateway.client(era).header("authorization", &bearer(issuer, json!({"sub": name, "iat": now()})))
}

fn bearer(issuer: &Issuer, claims: Value) -> String {
    format!("Bearer {}", issuer.token(claims))
}

/// Returns what the command says.
pub async fn revoke(setup: &Setup, issuer: &Issuer, name: &str) -> String {
    let output = setup.run(&["revoke", &format!("jwt:{}#{name}", issuer.url)]).await;
    assert!(output.success, "{}", output.all);
    output.stdout
}

pub async fn until_status(client: &Client, status: u16) {
    until(&format!("status {status}"), async || client.greet().await.status == status).await;
}

#[tokio::test]
async fn a_blocked_caller_is_refused_and_not_sent_to_sign_in() {
    let issuer = Issuer::start().await;
    let config = |blocked: &str| {
        format!("auth.blocked = [{blocked}]\n{}{}", key_table("bob", &["all"]), issuer.config(""))
    };
    let (mock, gateway) = Gateway::over(ModernJson, &config("")).await;
    let person = |name| person(&gateway, Modern, &issuer, name);
    let (alice, carol, bob) = (person("alice"), person("carol"), gateway.client(Modern).key("bob"));
    for client in [&alice, &bob] {
        assert_eq!(client.run("up__echo").await.text(), "echo");
    }

    gateway.setup.configure(&[&mock], &config("'jwt:*#alice', 'key:bob'"));
    gateway.until_logged("config reloaded").await;
    for client in [&alice, &bob] {
        let refusal = client.run("up__echo").await;
        assert_eq!((refusal.status, refusal.headers.get("www-authenticate")), (403, None));
        assert_has(&refusal.raw, "auth.blocked");
    }
    assert_eq!(carol.run("up__echo").await.text(), "echo");

    gateway.setup.configure(&[&mock], &config(""));
    until("the block to end", async || alice.run("up__echo").await.status == 200).await;
}

#[tokio::test]
async fn a_new_block_holds_though_the_rest_of_the_file_is_refused() {
    for fault in ["'key:alice']\nserver.lisen = 1", "'key:alice', '${UNSET}']", "'bob', 'key:alice']"] {
        let (mock, gateway) = Gateway::over(ModernJson, &two_callers()).await;
        gateway.setup.configure(&[&mock], &(two_callers() + "auth.blocked = [" + fault));
        gateway.until_logged("config not reloaded").await;
        for (name, status) in [("alice", 403), ("bob", 200)] {
            assert_eq!(gateway.client(Modern).key(name).run("up__echo").await.status, status, "{fault}");
        }
    }
}

#[tokio::test]
async fn all_that_a_caller_has_running_ends_and_nobody_elses() {
    each(&[(Modern, true), (Modern, false), (Legacy, true), (Legacy, false)], async |(era, is_blocked)| {
        let issuer = Issuer::start().await;
        let (mock, gateway) = Gateway::over(LegacyStdio, &issuer.config("")).await;
        let bob = person(&gateway, era, &issuer, "bob").connect().await;
        let (spared, _) = bob.hold(json!(1), "spared").await;
        let others = mock.processes();

        let token = bearer(&issuer, json!({"iat": now()}));
        let alice = gateway.client(era).header("authorization", &token).connect().await;
        let stream = alice.listen(&["mock://up/readme"]).await;
        let asking = json!({"rounds": [[question::form("Still there?")]]});
        let parked = gateway.client(Modern).header("authorization", &token).call("up__ask", asking).await;
        assert_eq!(parked.result()["resultType"], "input_required");
        let (call, _) = alice.hold(json!("held"), "doomed").await;
        let function = functions::at(&gateway, "/v1/tools/up__hold").header("authorization", &token);
        let function = function.send_as(&Value::Null, "{}");
        until("the function call", async || mock.calls().len() == 4).await;
        let echo = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"up__echo"}}"#;
        let upload = Upload::begin(&gateway, &format!("authorization: {token}\r\n"), echo).await;
        assert!(mock.processes() > others);

        if is_blocked {
            gateway.setup.configure(&[&mock], &format!("auth.blocked = ['*#alice']\n{}", issuer.config("")));
        } else {
            revoke(&gateway.setup, &issuer, "alice").await;
        }
        let (status, cause) = if is_blocked { (403, "auth.blocked") } else { (401, "revoked") };
        let (call, function) = (call.finish().await, function.finish().await);
        assert_has(call.string_at("/error/message"), cause);
        assert_eq!(function.status, 403);
        assert_has(&function.raw, "may have run");
        stream.finish().await;
        assert_has(&upload.finish().await, &format!("HTTP/1.1 {status}"));
        // A parked call or a subscription would keep it alive.
        until("her child to end", async || mock.processes() == others).await;
        assert_eq!(mock.calls().len(), 4);

        mock.release();
        assert_eq!(spared.finish().await.text(), "spared");
    })
    .await;
}

#[tokio::test]
async fn a_block_reaches_a_gateway_on_a_pipe() {
    let mock = Mock::start("up", ModernJson);
    let mut pipe =
        Piped::start(Setup::new(&[&mock], &two_callers()), Legacy, &["stdio", "--as", "alice"]).await;
    pipe.send("tools/call", json!({"name": "up__hold"})).await;
    until("the call to arrive", async || mock.calls().len() == 1).await;
    pipe.setup.configure(&[&mock], &(two_callers() + "auth.blocked = ['*']"));
    assert_has(&pipe.read().await.to_string(), "auth.blocked");
    assert_has(&pipe.request("tools/list", json!({})).await.to_string(), "auth.blocked");
    assert_has(&pipe.setup.run(&["call", "--as", "alice", "up__echo"]).await.all, "auth.blocked");
    assert!(pipe.setup.run(&["call", "up__echo"]).await.success, "the operator is never blocked");
}

#[tokio::test]
async fn a_revocation_outlasts_reloads_and_restarts_and_the_person_can_sign_in_again() {
    let issuer = Issuer::start().await;
    let (mock, mut gateway) = Gateway::over(ModernJson, &issuer.config("")).await;
    let token = |claims| bearer(&issuer, claims);
    let (alice, bob) = (token(json!({"iat": now()})), token(json!({"sub": "bob", "iat": now()})));
    let with = |gateway: &Gateway, token: &str| gateway.client(Modern).header("authorization", token);
    assert_eq!(with(&gateway, &alice).run("up__echo").await.text(), "echo");

    assert_has(&revoke(&gateway.setup, &issuer, "alice").await, "can sign in again");
    let again = token(json!({"iat": now()}));
    until_status(&with(&gateway, &alice), 401).await;
    assert_has(with(&gateway, &alice).greet().await.header("www-authenticate"), "invalid_token");
    // Neither says when it was issued, so signing in again would not help.
    for undated in [json!({}), json!({"iat": now() * 1000})] {
        let refusal = with(&gateway, &token(undated)).greet().await;
        assert_eq!((refusal.status, refusal.raw.contains("`iat`")), (403, true));
    }
    gateway.setup.configure(&[&mock], &issuer.config("refresh = '1h'"));
    gateway.until_logged("config reloaded").await;
    let statuses = async |gateway: &Gateway| {
        let greetings = [&alice, &again, &bob].map(async |token| with(gateway, token).greet().await.status);
        futures_util::future::join_all(greetings).await
    };
    assert_eq!(statuses(&gateway).await, [401, 200, 200]);

    gateway.terminate().await;
    revoke(&gateway.setup, &issuer, "bob").await;
    assert_eq!(statuses(&gateway.setup.start().await).await, [401, 200, 401]);
}

#[tokio::test]
async fn tokens_wait_and_keys_work_while_the_revocations_cannot_be_read() {
    let (issuer, mock) = (Issuer::start().await, Mock::start("up", ModernJson));
    let setup = Setup::new(&[&mock], &(key_table("bob", &["all"]) + &issuer.config("")));
    let gateway = setup.file("state/records/revocations-1", "{").serve().await;
    let alice = person(&gateway, Modern, &issuer, "alice");
    assert_eq!(alice.greet().await.status, 503);
    assert_eq!(gateway.client(Modern).key("bob").greet().await.status, 200);
    gateway.until_logged("revocations-1 is damaged").await;
    assert!(!gateway.setup.run(&["revoke", "key:bob"]).await.success);
    std::fs::remove_file(gateway.setup.path("state/records/revocations-1")).unwrap();
    until_status(&alice, 200).await;
}

#[tokio::test]
async fn revoking_a_key_ends_its_children_and_says_that_the_key_still_works() {
    let (mock, gateway) = Gateway::over(LegacyStdio, &two_callers()).await;
    let (alice, others) = (gateway.client(Modern).key("alice"), mock.processes());
    assert_eq!(alice.run("up__count").await.text(), "1");
    assert_has(&gateway.setup.run(&["revoke", "key:alice"]).await.stdout, "The key itself still works");
    until("her child to end", async || mock.processes() <= others).await;
    assert!(!alice.run("up__echo").await.failed());
}

#[tokio::test]
async fn what_names_no_caller_is_refused() {
    let (issuer, mock) = (Issuer::start().await, Mock::start("up", ModernJson));
    let setup = Setup::new(&[&mock], &issuer.config(""));
    for (caller, fault) in [
        ("alice@example.com", "jwt:ISSUER#SUBJECT"),
        ("key:", "not a caller's id"),
        ("anonymous", "not a caller's id"),
        (&format!("jwt:{}", issuer.url), "not a caller's id"),
        ("jwt:*#alice", "auth.blocked"),
        ("jwt:https://other.example.com#alice", &issuer.url),
    ] {
        let output = setup.run(&["revoke", caller]).await;
        assert!(!output.success, "{caller}");
        assert_has(&output.all, fault);
    }
    let with_slash = setup.run(&["revoke", &format!("jwt:{}/#alice", issuer.url)]).await;
    assert_has(&with_slash.stdout, &format!("Revoked jwt:{}#alice", issuer.url));

    setup.configure(&[&mock], "auth.blocked = ['alice@example.com']");
    assert_has(&setup.run(&["check"]).await.all, "can match no caller");
}
