//! What all pages share: their headers, the check of forms, and a browser's session.

use crate::support::issuer::Issuer;
use crate::support::*;

fn sign_in_url(gateway: &Gateway) -> String {
    gateway.url.replace("/mcp", "/sign-in?from=here")
}

#[tokio::test]
async fn a_key_signs_a_browser_in_until_it_signs_out_or_the_key_is_removed() {
    let (mock, gateway) = Gateway::over(ModernJson, &two_callers()).await;
    let (url, mut browser) = (sign_in_url(&gateway), Browser::default());
    let form = browser.open(&url).await;
    assert_has(form.header("content-security-policy"), "frame-ancestors 'none'");
    assert_eq!([form.header("x-frame-options"), form.header("cache-control")], ["DENY", "no-store"]);
    let wrong = browser.submit(&form, "Sign in", &[("key", "<wrong>")]).await;
    assert_has(wrong.main(), "The key is not valid");
    let right = browser.submit(&wrong, "Sign in", &[("key", " key-of-alice\r\n")]).await;
    assert_eq!(right.location().as_str(), url);
    for part in ["__Host-", "HttpOnly", "SameSite=Lax", "Secure", "Path=/"] {
        assert_has(right.header("set-cookie"), part);
    }
    let page = browser.follow(right).await;
    assert_has(page.main(), "<bdi>alice</bdi>");

    let mut leaving = browser.clone();
    leaving.submit(&page, "Sign out", &[]).await;
    assert_lacks(leaving.open(&url).await.main(), "Signed in as");
    gateway.setup.configure(&[&mock], &two_callers().replace("keys.alice", "keys.carol"));
    until("the key to go", async || !browser.open(&url).await.main().contains("Signed in as")).await;
}

#[tokio::test]
async fn a_form_from_another_browser_or_site_is_refused() {
    let (_mock, gateway) = Gateway::over(ModernJson, &two_callers()).await;
    let (url, mut browser, mut other) = (sign_in_url(&gateway), Browser::default(), Browser::default());
    let (form, key) = (browser.open(&url).await, ("key", "key-of-alice"));
    other.open(&url).await;
    let with = |name, value: &str| Browser { headers: vec![(name, value.to_owned())], ..browser.clone() };
    let headers =
        [with("origin", "http://127.0.0.1:1"), with("origin", "null"), with("sec-fetch-site", "same-site")];
    for mut forger in headers.into_iter().chain([other, Browser::default()]) {
        let refused = forger.submit(&form, "Sign in", &[key]).await;
        assert_eq!((refused.status, refused.header("set-cookie")), (403, ""));
        assert_has(refused.main(), "What to do next");
    }
    assert_eq!(with("host", "rebound.test").open(&url).await.status, 403);
    assert_eq!(browser.submit(&form, "Sign in", &[key, ("csrf", "")]).await.status, 403);
    assert_eq!(browser.submit(&form, "Sign in", &[("key", &"k".repeat(66_000))]).await.status, 413);
    let away = browser.submit(&form, "Sign in", &[key, ("return_to", "//other.test")]).await;
    assert_eq!(away.header("location"), "/sign-in");
}

#[tokio::test]
async fn forms_work_behind_a_proxy_with_a_prefix_or_an_allowed_host() {
    for (setting, public, host) in [
        ("server.public_url = 'https://gw.test/team/mcp'", "https://gw.test/team", "127.0.0.1"),
        ("server.allowed_hosts = ['gw.test']", "https://gw.test", "gw.test"),
    ] {
        let (_mock, gateway) = Gateway::over(ModernJson, &format!("{setting}\n{}", two_callers())).await;
        let proxy = Some((public.to_owned(), gateway.url.replace("/mcp", "")));
        let mut browser = Browser { proxy, headers: vec![("host", host.to_owned())], ..Browser::default() };
        assert_has(browser.open_as(&format!("{public}/sign-in"), "bob").await.main(), "<bdi>bob</bdi>");
    }
}

#[tokio::test]
async fn a_pasted_token_signs_a_browser_in_and_its_name_stays_text() {
    let issuer = Issuer::start().await;
    let (_mock, gateway) = Gateway::over(ModernJson, &issuer.config("")).await;
    let mut browser = Browser::default();
    let form = browser.open(&sign_in_url(&gateway)).await;
    let token = issuer.token(json!({"name": "<b>Alice", "padding": "x".repeat(8000)}));
    let answer = browser.submit(&form, "Sign in", &[("key", &token)]).await;
    assert!(answer.header("set-cookie").len() < 1000);
    assert_has(browser.follow(answer).await.main(), "<bdi>&lt;b&gt;Alice</bdi>");
}
