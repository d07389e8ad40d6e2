//! `[auth.login]`: the gateway as an authorization server in front of an OpenID provider.

pub mod app;
mod clients;
pub mod provider;
mod refresh;
mod refusals;

use std::collections::BTreeMap;

use crate::support::issuer::Issuer;
use crate::support::*;
use app::*;
use provider::Provider;

/// `more` are the last lines of `[auth.login]`.
async fn start(more: &str) -> (Provider, Mock, Gateway) {
    let provider = Provider::start().await;
    let (mock, gateway) = Gateway::over(ModernJson, &provider.config(more)).await;
    (provider, mock, gateway)
}

/// The records of sign-ins in the state folder, without the locks, which go a moment after their request.
fn stored(gateway: &Gateway) -> BTreeMap<String, Vec<u8>> {
    let files = std::fs::read_dir(gateway.setup.path("state/records")).into_iter().flatten().flatten();
    let files = files.map(|file| (file.file_name().into_string().unwrap(), file.path()));
    let kept = files.filter(|(name, _)| name.starts_with("login") && !name.contains("lock"));
    kept.map(|(name, path)| (name, std::fs::read(path).unwrap())).collect()
}

#[tokio::test]
async fn a_client_finds_the_gateway_signs_its_person_in_and_calls_as_them() {
    let (provider, mock, gateway) = start("[upstreams.up.pass_claims]\nX-User = 'email'").await;
    let (app, mut browser) = (App::register(&gateway).await, Browser::default());
    let challenge = gateway.client(Modern).greet().await;
    let document = browser.get(challenge.header("www-authenticate").split('"').nth(3).unwrap()).await;
    assert_eq!(document.json["authorization_servers"], json!([app.base]));
    let metadata = browser.get(&format!("{}/.well-known/oauth-authorization-server", app.base)).await;
    assert_eq!(metadata.json["issuer"], app.base);
    assert_eq!(metadata.json["token_endpoint"], format!("{}/oauth/token", app.base));
    assert_eq!(metadata.json["token_endpoint_auth_methods_supported"][0], "none");

    let callback = app.callback_url(&mut browser, &[("resource", &gateway.url)]).await;
    assert_eq!(provider.state().visits[0]["scope"], "openid email groups");
    assert!(stored(&gateway).is_empty());
    let back = browser.get(&callback).await.location();
    assert_has(back.as_str(), &format!("{REDIRECT}?"));
    assert_eq!([parameter(&back, "state"), parameter(&back, "iss")], ["a&b", &app.base]);
    let tokens = app.redeem(&parameter(&back, "code"), &[("resource", &gateway.url)]).await;
    assert_eq!((tokens.header("cache-control"), &tokens.json["expires_in"]), ("no-store", &json!(900)));
    for era in Era::BOTH {
        let client = crate::tokens::holding(&gateway, era, tokens.string_at("/access_token"));
        client.connect().await.run("up__echo").await.text();
        let sent = ["x-user", "authorization"].map(|name| crate::credentials::sent(&mock, name).concat());
        assert!(sent[0].ends_with("alice@example.com") && sent[1].is_empty(), "{sent:?}");
    }

    assert_has(browser.open(&format!("{}/sign-in", app.base)).await.main(), "alice@example.com");
    gateway.until_logged(&format!("jwt:{}#alice", provider.url)).await;
    assert_eq!(gateway.metric("toolcrib_sign_in_steps_total", &["\"ok\""]).await, 4.0);
    let records = stored(&gateway).into_values().flatten().collect::<Vec<_>>();
    assert!(!records.is_empty());
    assert_lacks(&(String::from_utf8_lossy(&records).into_owned() + &gateway.log()), "provider-secret");
}

#[tokio::test]
async fn a_token_works_only_at_its_view_and_its_gateway() {
    let (provider, mock, gateway) = start("[groups.one]\ntools = ['up__echo']").await;
    let (app, view) = (App::register(&gateway).await, format!("{}/one", gateway.url));
    let code = app.code(&mut Browser::default(), &[("resource", &view)]).await;
    let other = app.redeem(&code, &[("resource", &format!("{}/two", gateway.url))]).await;
    assert_refused(&other, "invalid_target", "another resource");
    let tokens = app.refresh(&app.redeem(&code, &[("resource", &gateway.url)]).await).await;
    assert_eq!(holding(&gateway, &tokens).at("/one").tools().await, ["up__echo"]);
    assert_has(&holding(&gateway, &tokens).greet().await.raw, "audience");

    // The second gateway has the same state folder, and so the same sealing key.
    let public =
        format!("server.public_url = 'https://gw.test'\n{}", provider.config("[groups.one]\ntools = ['*']"));
    gateway.setup.configure(&[&mock], &public);
    assert_has(
        &holding(&gateway.setup.serve().await, &tokens).at("/one").greet().await.raw,
        "not one that this",
    );
}

#[tokio::test]
async fn it_works_beside_keys_and_an_issuer_behind_a_prefix_and_its_token_is_never_exchanged() {
    let (provider, issuer, mock) =
        (Provider::start().await, Issuer::start().await, Mock::start("up", ModernJson));
    let (guard, public) = (Guard::before(&mock).await, "https://gw.test/team");
    let jwt = issuer.config(&guard.client_config("token_exchange")).replace("roles.all.allow = ['*']", "");
    let config =
        format!("server.public_url = '{public}'\n{}{}{jwt}", key_table("bob", &["all"]), provider.config(""));
    let gateway = Setup::new(&[&mock], &config).serve().await;
    let app = App::register(&gateway).await;
    let mut browser = Browser { proxy: Some((public.to_owned(), app.base.clone())), ..Browser::default() };
    let document = browser.get(&format!("{public}/.well-known/oauth-protected-resource/mcp")).await;
    assert_eq!(document.json["authorization_servers"], json!([public, issuer.url]));
    let metadata = browser.get(&format!("{}/.well-known/oauth-authorization-server/team", app.base)).await;
    assert_eq!(metadata.json["issuer"], public);

    let code = App { base: public.to_owned(), ..app.clone() }.code(&mut browser, &[]).await;
    let tokens = app.redeem(&code, &[]).await;
    assert_has(&holding(&gateway, &tokens).run("up__echo").await.raw, "acts as each caller");
    crate::tokens::holding(&gateway, Modern, &issuer.token(json!({}))).run("up__echo").await.text();
    assert_eq!(gateway.client(Modern).key("bob").greet().await.status, 200);
    let id_token = provider.state().sign("JWT", json!({"aud": "crib"}));
    assert_eq!(crate::tokens::status(&gateway, &id_token).await, 401);
}

#[tokio::test]
async fn a_browser_signs_in_through_the_provider_and_can_choose_another_account() {
    let (provider, mock, gateway) = start("").await;
    let (url, mut browser) = (gateway.url.replace("/mcp", "/sign-in?from=here"), Browser::default());
    for (user, prompt) in [("alice", None), ("bob", Some("login"))] {
        provider.state().user = user.to_owned();
        let asking = browser.open(&url).await;
        let leaving = browser.submit(&asking, "Continue with", &[]).await;
        let page = browser.follow(leaving).await;
        assert_eq!(page.url.as_str(), url);
        assert_has(page.main(), &format!("{user}@example.com"));
        assert_eq!(provider.state().visits.last().unwrap().get("prompt").map(String::as_str), prompt);
        if user == "alice" {
            browser.submit(&page, "Sign out", &[]).await;
            assert_has(browser.open(&url).await.main(), "You are signed out");
        }
    }
    gateway.setup.configure(&[&mock], &format!("auth.blocked = ['jwt:*#bob']\n{}", provider.config("")));
    until("bob to be out", async || !browser.open(&url).await.main().contains("Signed in as")).await;
}

#[tokio::test]
async fn check_names_a_wrong_setting_and_a_provider_that_cannot_be_reached() {
    let (provider, mock) = (Provider::start().await, Mock::start("up", ModernJson));
    let check = async |config: &str| Setup::new(&[&mock], config).run(&["check"]).await;
    let usual = provider.config("");
    assert_has(&check(&usual).await.all, "0 faults, 0 warnings");
    for (line, changed) in [("roles_claim = 'groups'", ""), ("staff = ['all']", "staff = []")] {
        assert_has(&check(&usual.replace(line, changed)).await.all, "nobody who signs in gets a role");
    }
    let wrong = check(&usual.replace("hush", "wrong")).await;
    assert!(!wrong.success);
    assert_has(&wrong.all, "does not accept auth.login.client_id and client_secret");
    provider.state().is_down = true;
    for (config, fault) in [
        (usual.clone(), "nobody can sign in, because the request for OAuth metadata got HTTP 503"),
        (format!("server.listen = '0.0.0.0:0'\n{usual}"), "server.public_url: is required"),
        (format!("server.public_url = 'http://gw.test'\n{usual}"), "must be https"),
        (usual.replace("client_id = 'crib'", ""), "auth.login.client_id: is required"),
        (provider.config("roles = ['typo']"), "auth.login.roles"),
        (provider.config("authorize_params.state = 'x'"), "is set by the gateway"),
        (provider.config("clients.a.redirect_uris = ['http://app.test/']"), "must use https"),
    ] {
        let output = check(&config).await;
        assert!(!output.success);
        assert_has(&output.all, fault);
    }
}

#[tokio::test]
async fn a_wrong_secret_sends_people_to_the_operator() {
    let provider = Provider::start().await;
    let (_mock, gateway) = Gateway::over(ModernJson, &provider.config("").replace("hush", "wrong")).await;
    let mut browser = Browser::default();
    let callback = App::register(&gateway).await.callback_url(&mut browser, &[]).await;
    let page = browser.open(&callback).await;
    assert_has(page.main(), "must correct its settings");
    assert_lacks(page.main(), "Wait a minute");
}

#[tokio::test]
async fn the_log_names_a_person_and_revoke_says_when_it_knows_nobody_by_an_id() {
    let (provider, _mock, gateway) = start("").await;
    App::register(&gateway).await.sign_in().await;
    gateway.until_logged("alice@example.com").await;
    for (subject, said) in [("alicia", "nobody with this id"), ("alice", "have ended")] {
        let output = gateway.setup.run(&["revoke", &format!("jwt:{}#{subject}", provider.url)]).await;
        assert!(output.success);
        assert_has(&output.stdout, said);
    }
}

#[tokio::test]
async fn only_a_browser_is_sent_from_the_root_to_its_connections() {
    let (_provider, _mock, gateway) = start("").await;
    for (accept, status, location) in [("text/html,*/*", 303, "/connections"), ("*/*", 404, "")] {
        let headers = http::HeaderMap::from_iter([(http::header::ACCEPT, accept.parse().unwrap())]);
        let url = gateway.url.replace("/mcp", "/");
        let answer = Exchange::open("GET", &url, headers, String::new().into()).finish().await;
        assert_eq!((answer.status, answer.header("location")), (status, location));
    }
}
