//! Requests that must be refused, and must leave the store as it was.

use super::*;

#[tokio::test]
async fn a_wrong_redirect_or_client_gets_a_page_and_other_faults_go_back_to_the_client() {
    let (provider, _mock, gateway) = start("").await;
    let (app, mut browser) = (App::register(&gateway).await, Browser::default());
    for change in [
        ("redirect_uri", "https://other.test/back"),
        ("redirect_uri", "http://localhost:7777/back/more"),
        ("client_id", &app.id.replace("tc1.I", "tc1.J")),
        ("client_id", ""),
    ] {
        let page = browser.get(&app.authorize_url(&[change])).await;
        assert_eq!((page.status, page.header("location")), (400, ""), "{change:?}");
        assert_has(page.main(), "What to do next");
    }
    for (change, error) in [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://other.test/mcp"), "invalid_target"),
    ] {
        let back = browser.get(&app.authorize_url(&[change])).await.location();
        assert_eq!([parameter(&back, "error"), parameter(&back, "iss")], [error, &app.base]);
    }
    let site = register(&gateway, json!({"redirect_uris": ["https://site.test/back"]})).await;
    let site = App::new(&gateway, site.string_at("/client_id"));
    let page = browser.get(&site.authorize_url(&[("redirect_uri", ""), ("code_challenge", "")])).await;
    assert_eq!(page.header("location"), "");
    assert_has(page.main(), "Return to site.test");
    assert!(stored(&gateway).is_empty() && provider.state().visits.is_empty());
}

#[tokio::test]
async fn a_forged_or_denied_consent_and_a_callback_in_another_browser_sign_nobody_in() {
    let (provider, _mock, gateway) = start("").await;
    let (app, mut browser, mut other) =
        (App::register(&gateway).await, Browser::default(), Browser::default());
    let consent = browser.open(&app.authorize_url(&[])).await;
    other.open(&app.authorize_url(&[])).await;
    assert_eq!(other.submit(&consent, "Allow", &[("decision", "allow")]).await.status, 403);
    assert_eq!(other.get(&app.authorize_url(&[("decision", "allow")])).await.status, 200);
    let denied = browser.submit(&consent, "Deny", &[("decision", "deny")]).await;
    assert_eq!(parameter(&denied.location(), "error"), "access_denied");

    let callback = app.callback_url(&mut browser, &[]).await;
    assert_has(other.get(&callback).await.main(), "not started in this browser");
    assert_has(browser.get(&callback.replace("iss=http", "iss=https")).await.main(), "does not come from");
    assert_has(browser.get(&format!("{callback}&error=%3Cb%3E")).await.main(), "It said: &lt;b&gt;");
    let denied = browser.get(&format!("{callback}&error=access_denied")).await;
    assert_eq!(parameter(&denied.location(), "error"), "access_denied");
    assert_eq!(provider.state().redeemed, 0);
    for claims in [json!({"nonce": "other"}), json!({"aud": "other"}), json!({"iss": "https://other.test"})] {
        provider.state().id_claims = claims;
        assert!(browser.get(&callback).await.status >= 400);
    }
    assert!(stored(&gateway).is_empty());

    provider.state().id_claims = json!({});
    assert_eq!(browser.get(&callback).await.status, 303);
    let before = (stored(&gateway), provider.state().redeemed);
    assert_has(browser.get(&callback).await.main(), "works only once");
    assert_eq!((stored(&gateway), provider.state().redeemed), before);
}

#[tokio::test]
async fn a_code_works_once_for_its_own_client_verifier_and_redirect() {
    let (_provider, _mock, gateway) = start("").await;
    let (app, other) = (App::register(&gateway).await, App::register(&gateway).await);
    let code = app.code(&mut Browser::default(), &[]).await;
    let before = stored(&gateway);
    for (change, why) in [
        (("code_verifier", "wrong"), "code_verifier"),
        (("redirect_uri", "http://localhost:7778/back"), "redirect_uri"),
        (("client_id", &other.id), "another client"),
        (("code", &format!("{code}0")), "not known"),
    ] {
        assert_refused(&app.redeem(&code, &[change]).await, "invalid_grant", why);
    }
    let as_refresh = app.post("token", &[("grant_type", "refresh_token"), ("refresh_token", &code)]).await;
    assert_refused(&as_refresh, "invalid_grant", "not known");
    assert_eq!(stored(&gateway), before);

    let tokens = app.redeem(&code, &[]).await;
    assert_refused(&app.redeem(&code, &[]).await, "invalid_grant", "used before");
    until_signed_out(&gateway, &tokens).await;
    assert_refused(&app.refresh(&tokens).await, "invalid_grant", "not known");
}

#[tokio::test]
async fn a_revoked_person_must_sign_in_again_and_a_blocked_one_cannot() {
    let (provider, mock, gateway) = start("").await;
    let (app, mut browser) = (App::register(&gateway).await, Browser::default());
    let (tokens, code) = (app.sign_in().await, app.code(&mut browser, &[]).await);
    let callback = app.callback_url(&mut browser, &[]).await;
    let revoked = gateway.setup.run(&["revoke", &format!("jwt:{}#alice", provider.url)]).await;
    assert!(revoked.success, "{}", revoked.all);
    until("the token to end", async || holding(&gateway, &tokens).greet().await.status == 401).await;
    let before = stored(&gateway);
    assert!(before.keys().all(|name| !name.contains("person")));
    assert_refused(&app.refresh(&tokens).await, "invalid_grant", "Sign in again");
    assert_refused(&app.redeem(&code, &[]).await, "invalid_grant", "Sign in again");
    assert_has(browser.get(&callback).await.main(), "revoked");
    assert_lacks(browser.open(&format!("{}/sign-in", app.base)).await.main(), "Signed in as");
    assert_eq!(stored(&gateway), before);

    let (tokens, code) = (app.sign_in().await, app.code(&mut browser, &[]).await);
    holding(&gateway, &tokens).run("up__echo").await.text();
    gateway.setup.configure(&[&mock], &format!("auth.blocked = ['jwt:*#alice']\n{}", provider.config("")));
    until("the block", async || holding(&gateway, &tokens).greet().await.status == 403).await;
    let (before, callback) = (stored(&gateway), app.callback_url(&mut browser, &[]).await);
    assert_has(browser.get(&callback).await.main(), "blocked");
    assert_refused(&app.refresh(&tokens).await, "invalid_grant", "blocked");
    assert_refused(&app.redeem(&code, &[]).await, "invalid_grant", "blocked");
    assert_eq!(stored(&gateway), before);
}

#[tokio::test]
async fn an_unverified_address_names_no_caller() {
    let (provider, _mock, gateway) = start("subject_claim = 'email'").await;
    provider.state().id_claims = json!({"email_verified": false});
    let mut browser = Browser::default();
    let callback = App::register(&gateway).await.callback_url(&mut browser, &[]).await;
    assert_has(browser.get(&callback).await.main(), "has not verified");
}

#[tokio::test]
async fn a_refused_config_file_still_takes_a_client_and_a_role_away() {
    let (provider, mock, gateway) = start(&format!("clients.desk.redirect_uris = ['{REDIRECT}']")).await;
    let app = App::new(&gateway, "desk");
    let tokens = app.sign_in().await;
    gateway.setup.configure(&[&mock], &format!("typo = 1\n{}", provider.config("").replace("['all']", "[]")));
    until("the role to go", async || holding(&gateway, &tokens).run("up__echo").await.failed()).await;
    assert_eq!(holding(&gateway, &tokens).greet().await.status, 200);
    assert_refused(&app.refresh(&tokens).await, "invalid_client", "does not know");
}
