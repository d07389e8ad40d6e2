//! The three ways for a client to be known, how it proves itself, and the provider's assertions.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::provider::merged;
use super::*;
use crate::support::issuer::now;

/// Publishes a client's document at the provider's host.
fn publish(provider: &Provider, path: &str, changes: Value) -> String {
    let id = format!("{}{path}", provider.url);
    let document =
        json!({"client_id": id, "client_name": "Coder", "redirect_uris": ["http://localhost/back"]});
    provider.state().documents.insert(path.to_owned(), merged(document, changes));
    id
}

async fn consent(app: &App, changes: &[(&str, &str)]) -> String {
    Browser::default().get(&app.authorize_url(changes)).await.main().to_owned()
}

#[tokio::test]
async fn registration_takes_an_apps_scheme_and_refuses_unsafe_redirects() {
    let (_provider, _mock, gateway) = start("").await;
    let uris = ["cursor://anysphere.cursor-mcp/oauth/callback", "https://www.cursor.test/back", REDIRECT];
    let registered =
        register(&gateway, json!({"client_name": "<i>Cur\u{202e}sor", "redirect_uris": uris})).await;
    assert_eq!(registered.status, 201);
    let app = App::new(&gateway, registered.string_at("/client_id"));
    for (uri, is_on_device) in uris.into_iter().zip([true, false, true]) {
        let page = consent(&app, &[("redirect_uri", uri)]).await;
        assert_has(&page, "<bdi>&lt;i&gt;Cursor</bdi>");
        assert_has(&page, "Nobody has checked it");
        assert_eq!(page.contains("on this device"), is_on_device);
    }
    assert_has(&consent(&app, &[("redirect_uri", uris[1])]).await, "<strong>www.cursor.test</strong>");
    for uri in
        ["javascript:alert(1)", "http://app.test/back", "https://app.test/#a", "https://a@app.test/", "back"]
    {
        assert_refused(
            &register(&gateway, json!({"redirect_uris": [uri]})).await,
            "invalid_redirect_uri",
            uri,
        );
    }
    let large = json!({"redirect_uris": vec![REDIRECT; 200]});
    assert_refused(&register(&gateway, large).await, "invalid_client_metadata", "too large");
    assert_refused(&register(&gateway, json!([])).await, "invalid_client_metadata", "JSON object");
    assert!(stored(&gateway).is_empty());
}

#[tokio::test]
async fn a_registered_or_listed_client_with_a_secret_must_show_it() {
    let listed = format!("clients.desk = {{ secret = 'a+b', redirect_uris = ['{REDIRECT}'] }}");
    let (provider, mock, gateway) = start(&listed).await;
    let registered = register(&gateway, json!({"redirect_uris": [REDIRECT]})).await;
    let own = (registered.string_at("/client_id"), registered.string_at("/client_secret"));
    for (id, secret) in [own, ("desk", "a+b")] {
        let app = App::new(&gateway, id);
        let code = app.code(&mut Browser::default(), &[]).await;
        for wrong in ["", "wrong"] {
            assert_refused(&app.redeem(&code, &[("client_secret", wrong)]).await, "invalid_client", "secret");
        }
        let tokens = app.redeem(&code, &[("client_secret", secret)]).await;
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
        let headers = http::HeaderMap::from_iter([(http::header::AUTHORIZATION, basic.parse().unwrap())]);
        let body = format!("grant_type=refresh_token&refresh_token={}", tokens.string_at("/refresh_token"));
        let refreshed = Exchange::open("POST", &format!("{}/oauth/token", app.base), headers, body.into());
        assert_eq!(refreshed.finish().await.status, 200);
    }
    gateway.setup.configure(&[&mock], &provider.config(&format!("unlisted_clients = false\n{listed}")));
    until("registration to close", async || register(&gateway, json!({})).await.raw.contains("serves only"))
        .await;
    assert_has(&consent(&App::new(&gateway, own.0), &[]).await, "serves only the clients");
    assert_has(&consent(&App::new(&gateway, "desk"), &[]).await, "operator has registered");
}

#[tokio::test]
async fn a_document_is_checked_cached_and_fetched_only_where_that_is_allowed() {
    let (provider, mock, gateway) = start("").await;
    let app = App::new(&gateway, &publish(&provider, "/client.json", json!({})));
    assert_has(&consent(&app, &[]).await, "published by <strong>127.0.0.1</strong>");
    assert_eq!(app.refresh(&app.sign_in().await).await.status, 200);
    assert_eq!(provider.state().document_reads, 1);
    provider.state().documents.insert("/moved".to_owned(), json!(app.id));
    for (id, why) in [
        (publish(&provider, "/other", json!({"client_id": app.id})), "another client_id"),
        (publish(&provider, "/secret", json!({"client_secret": "a"})), "cannot use a client secret"),
        (publish(&provider, "/large", json!({"more": "x".repeat(6000)})), "5 KiB"),
        (format!("{}/moved", provider.url), "HTTP 302"),
        (format!("{}/a/../client.json", provider.url), "dot segment"),
    ] {
        assert_has(&consent(&App::new(&gateway, &id), &[]).await, why);
    }

    let listed = format!("document_origins = ['{}']", provider.url);
    for (more, shown, reads) in [("", "not at a public https address", 0), (&listed, "published by", 1)] {
        provider.state().document_reads = 0;
        let config = format!("server.public_url = 'https://gw.test'\n{}", provider.config(more));
        assert_has(&consent(&app.on(&Gateway::start(&[&mock], &config).await), &[]).await, shown);
        assert_eq!(provider.state().document_reads, reads);
    }
}

#[tokio::test]
async fn a_copy_of_a_document_serves_while_its_host_is_down_but_not_once_it_is_withdrawn() {
    let ((_provider, _mock, gateway), host) = (start("").await, Provider::start().await);
    let app = App::new(&gateway, &publish(&host, "/volatile.json", json!({})));
    let tokens = app.sign_in().await;
    host.state().is_down = true;
    let tokens = app.refresh(&tokens).await;
    host.state().is_down = false;
    host.state().documents.clear();
    assert_refused(&app.refresh(&tokens).await, "invalid_client", "HTTP 404");
    host.state().is_down = true;
    assert_eq!(app.refresh(&tokens).await.status, 503);
}

#[tokio::test]
async fn a_client_with_a_key_signs_a_fresh_assertion_each_time() {
    let (provider, _mock, gateway) = start("").await;
    let keys = Browser::default().get(&provider.keys_url()).await.json.clone();
    let by_url = json!({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": provider.keys_url()});
    let inline =
        json!({"token_endpoint_auth_method": "private_key_jwt", "jwks": keys, "redirect_uris": [REDIRECT]});
    let registered = register(&gateway, inline).await.string_at("/client_id").to_owned();
    let stranger = Provider::start().await;
    for id in [publish(&provider, "/chat.json", by_url), registered] {
        let app = App::new(&gateway, &id);
        let signed = |signer: &Provider, changes| {
            let jti = fastrand::u64(..).to_string();
            let claims = json!({"iss": id, "sub": id, "aud": app.base, "jti": jti, "exp": now() + 300});
            let credential = vec![
                (
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".to_owned(),
                ),
                ("client_assertion", signer.state().sign("JWT", merged(claims, changes))),
            ];
            App { credential, ..app.clone() }
        };
        let code = app.code(&mut Browser::default(), &[]).await;
        let before = stored(&gateway);
        for (wrong, why) in [
            (app.clone(), "must send a client_assertion"),
            (signed(&stranger, json!({})), "not signed"),
            (signed(&provider, json!({"aud": "https://other.test"})), "aud"),
            (signed(&provider, json!({"exp": now() - 1})), "expired"),
            (signed(&provider, json!({"jti": null})), "jti"),
        ] {
            assert_refused(&wrong.redeem(&code, &[]).await, "invalid_client", why);
        }
        assert_refused(
            &signed(&provider, json!({})).redeem("made-up", &[]).await,
            "invalid_grant",
            "not known",
        );
        assert_eq!(stored(&gateway), before);
        let once = signed(&provider, json!({}));
        let tokens = once.redeem(&code, &[]).await;
        assert_refused(&once.refresh(&tokens).await, "invalid_client", "used before");
        let for_endpoint = signed(&provider, json!({"aud": format!("{}/oauth/token", app.base)}));
        assert_eq!(for_endpoint.refresh(&tokens).await.status, 200);
    }
}

#[tokio::test]
async fn a_web_client_of_an_allowed_origin_can_read_the_endpoints_answers() {
    let (_provider, _mock, gateway) = start("[server]\nallowed_origins = ['https://app.test']").await;
    let headers = http::HeaderMap::from_iter([(http::header::ORIGIN, "https://app.test".parse().unwrap())]);
    for (method, path, status) in [
        ("GET", "/.well-known/oauth-authorization-server", 200),
        ("OPTIONS", "/oauth/register", 204),
        ("POST", "/oauth/token", 400),
    ] {
        let answer = Exchange::open(method, &gateway.url.replace("/mcp", path), headers.clone(), Vec::new())
            .finish()
            .await;
        assert_eq!(
            (answer.status, answer.header("access-control-allow-origin")),
            (status, "https://app.test")
        );
    }
}

#[tokio::test]
async fn the_providers_assertion_gives_a_token_with_no_browser() {
    let (provider, _mock, gateway) =
        start("clients.agent.secret = 'hush'\n[auth]\nblocked = ['jwt:*#eve']").await;
    let agent = App { credential: vec![("client_secret", "hush".to_owned())], ..App::new(&gateway, "agent") };
    let present = async |app: &App, typ: &str, changes| {
        let claims =
            json!({"aud": app.base, "resource": gateway.url, "client_id": app.id, "groups": ["staff"]});
        let claims = merged(merged(claims, json!({"jti": "one", "iat": now(), "exp": now() + 300})), changes);
        let assertion = provider.state().sign(typ, claims);
        let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        app.post("token", &[grant, ("assertion", &assertion)]).await
    };
    let (typ, public) = ("oauth-id-jag+jwt", App::register(&gateway).await);
    assert_refused(&present(&public, "JWT", json!({})).await, "invalid_grant", "typ");
    for (changes, why) in [
        (json!({"aud": "https://other.test"}), "aud"),
        (json!({"iss": "https://other.test"}), "issuer"),
        (json!({"client_id": "agent"}), "another client"),
        (json!({"exp": now() - 1}), "expired"),
        (json!({"resource": null}), "resource"),
        (json!({"sub": "eve"}), "blocked"),
    ] {
        assert_refused(&present(&public, typ, changes).await, "invalid_grant", why);
    }
    let elsewhere = present(&public, typ, json!({"resource": "https://other.test/mcp"})).await;
    assert_refused(&elsewhere, "invalid_target", "resource");
    assert!(stored(&gateway).is_empty());
    for app in [&public, &agent, &agent] {
        let tokens = present(app, typ, json!({})).await;
        holding(&gateway, &tokens).run("up__echo").await.text();
        assert!(tokens.json["refresh_token"].is_null());
    }
    assert_refused(&present(&public, typ, json!({})).await, "invalid_grant", "used before");
}

#[tokio::test]
async fn with_documents_off_none_is_fetched_and_clients_still_register() {
    let (provider, _mock, gateway) = start("client_documents = false").await;
    let app = App::new(&gateway, &publish(&provider, "/client.json", json!({})));
    let url = format!("{}/.well-known/oauth-authorization-server", app.base);
    assert_eq!(Browser::default().get(&url).await.json["client_id_metadata_document_supported"], false);
    assert_has(&consent(&app, &[]).await, "must register itself");
    assert_eq!(provider.state().document_reads, 0);
    assert_eq!(App::register(&gateway).await.sign_in().await.status, 200);
}
