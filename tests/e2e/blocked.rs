//! `auth.blocked` refuses a caller, whatever it shows.

use crate::support::issuer::Issuer;
use crate::support::*;

#[tokio::test]
async fn a_blocked_caller_is_refused_and_not_sent_to_sign_in() {
    let issuer = Issuer::start().await;
    let config = |blocked: &str| {
        format!("auth.blocked = [{blocked}]\n{}{}", key_table("bob", &["all"]), issuer.config(""))
    };
    let (mock, gateway) = Gateway::over(ModernJson, &config("")).await;
    let person = |name| {
        gateway
            .client(Modern)
            .header("authorization", &format!("Bearer {}", issuer.token(json!({"sub": name}))))
    };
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
