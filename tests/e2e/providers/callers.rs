//! Clients that sign in to the gateway, and the tokens that their providers give them.

use super::mock::get;
use crate::identities::{AUDIT, audit_lines};
use crate::support::issuer::{AUDIENCE, Issuer};
use crate::support::*;

const PUBLIC: &str = "https://mcp.example.com";

fn holding(gateway: &Gateway, era: Era, token: &str) -> Client {
    gateway.client(era).header("authorization", &format!("Bearer {token}"))
}

async fn with_a_group(issuer: &Issuer) -> (Mock, Gateway) {
    let config =
        format!("server.public_url = '{PUBLIC}'\ngroups.one.tools = ['up__echo']\n{}", issuer.config(""));
    Gateway::over(ModernJson, &config).await
}

/// As VS Code does, it follows the challenge and demands that the resource be its own URL.
#[tokio::test]
async fn a_client_that_demands_its_exact_url_signs_in_at_every_view() {
    let issuer = Issuer::start().await;
    let (_mock, gateway) = with_a_group(&issuer).await;
    let views =
        ["/", "?search=true", "/one/", "/one?readonly=false", "/?groups=one,up", "?x=a\\b&scope=admin"];
    for (view, era) in views.into_iter().flat_map(|view| Era::BOTH.map(|era| (view, era))) {
        let refusal = gateway.client(era).at(view).greet().await;
        let challenge = refusal.header("www-authenticate");
        assert!(!challenge.contains('\\') && !challenge.contains("scope="), "{challenge}");
        let (_, place) = challenge.strip_suffix('"').unwrap().split_once("resource_metadata=\"").unwrap();
        let document = get(&place.replace(PUBLIC, gateway.url.trim_end_matches("/mcp"))).await.json;
        assert_eq!(document["resource"], format!("{AUDIENCE}{view}"));

        let token = issuer.token(json!({"aud": document["resource"]}));
        assert!(!holding(&gateway, era, &token).at(view).connect().await.tools().await.is_empty());
    }
    let long = gateway.client(Modern).at(&format!("?x={}", "y".repeat(4000))).greet().await;
    assert!(long.header("www-authenticate").ends_with("/mcp\""));
}

#[tokio::test]
async fn a_token_for_a_views_url_works_there_alone() {
    let issuer = Issuer::start().await;
    let (_mock, gateway) = with_a_group(&issuer).await;
    let places = ["", "?groups=one,up", "/?groups=one%2Cup", "?groups=one", "/one", "/one/?groups=one,up"];
    for (view, statuses) in [
        ("/", [200; 6]),
        ("?groups=one,up", [401, 200, 200, 401, 401, 401]),
        ("/one/", [401, 401, 401, 401, 200, 200]),
        ("/one?groups=one,up", [401, 401, 401, 401, 401, 200]),
        ("x?groups=one,up", [401; 6]),
        ("/one/more", [401; 6]),
    ] {
        let token = issuer.token(json!({"aud": format!("{AUDIENCE}{view}")}));
        for (place, status) in places.into_iter().zip(statuses) {
            let answer = holding(&gateway, Modern, &token).at(place).greet().await;
            assert_eq!(answer.status, status, "a token for {view} at {place}");
        }
        let mut functions = holding(&gateway, Modern, &token);
        functions.url = gateway.url.replace("/mcp", "/v1/tools?groups=one,up");
        assert_eq!(functions.http("GET").finish().await.status, statuses[0], "{view}");
    }
}

/// Serves with `config`, calls with a token for each of `claims`, and gives the ids that the audit log has.
async fn ids(issuer: &Issuer, config: &str, claims: &[Value]) -> Vec<String> {
    let (_mock, gateway) = Gateway::over(ModernJson, &format!("{AUDIT}{config}")).await;
    for claims in claims {
        let client = holding(&gateway, Modern, &issuer.token(claims.clone()));
        assert_eq!(client.run("up__echo").await.text(), "echo");
    }
    column(&json!(audit_lines(gateway).await), "caller")
}

#[tokio::test]
async fn a_final_slash_on_the_issuer_changes_no_callers_id() {
    let issuer = Issuer::start().await;
    let slashed = format!("{}/", issuer.url);
    for configured in [&issuer.url, &slashed] {
        let config = issuer.config("").replace(&issuer.url, configured);
        let id = format!("jwt:{configured}#alice");
        assert_eq!(ids(&issuer, &config, &[json!({}), json!({"iss": slashed})]).await, [&*id; 2]);
    }
}

#[tokio::test]
async fn an_okta_user_keeps_its_id_when_its_login_changes() {
    let issuer = Issuer::start().await;
    let claims = [
        json!({"sub": "old@example.com", "uid": "00u1", "cid": "0oa1"}),
        json!({"sub": "new@example.com", "uid": "00u1", "cid": "0oa1"}),
        json!({"sub": "0oa2", "cid": "0oa2"}),
    ];
    let expected = ["00u1", "00u1", "0oa2"].map(|name| format!("jwt:{}#{name}", issuer.url));
    assert_eq!(ids(&issuer, &issuer.config("subject_claim = ['uid', 'cid']"), &claims).await, expected);
}
