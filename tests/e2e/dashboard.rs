//! The dashboard's JSON, and who may read it. The page itself is tested in `tests/interop`.

mod activity;
mod view_as;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const GUARDED: [&str; 8] = [
    "/",
    "/main.js",
    "/api/status",
    "/api/activity",
    "/api/people",
    "/api/catalog",
    "/api/view",
    "/api/withheld",
];

async fn api(gateway: &Gateway, name: &str) -> Value {
    gateway.admin(&format!("/api/{name}")).await.json
}

fn admin(gateway: &Gateway, path: &str) -> Client {
    let base = gateway.admin.replace("0.0.0.0", "127.0.0.1");
    Client::new(&format!("{base}{path}"), Legacy)
}

async fn status(client: Client) -> u16 {
    client.http("GET").finish().await.status
}

#[tokio::test]
async fn recent_calls_hold_no_text_from_a_request() {
    let (_mock, gateway) = Gateway::over(ModernJson, &two_callers()).await;
    let client = gateway.connect_as(Modern, "alice").await;
    client.tools().await;
    client.call("up__echo", json!({"text": "private"})).await.text();
    assert!(client.run("private").await.failed());
    assert!(client.read("private://uri").await.failed());

    let status = api(&gateway, "status").await;
    assert_eq!(column(&status["recent"], "method"), ["resources/read", "tools/call", "tools/call"]);
    assert_eq!(column(&status["recent"], "outcome"), ["refused", "refused", "ok"]);
    assert_eq!([&status["recent"][2]["tool"], &status["recent"][2]["caller"]], ["up__echo", "key:alice"]);
    assert_eq!([&status["calls"], &status["errors"]], [2, 1]);
    assert_lacks(&status.to_string(), "private");
}

#[tokio::test]
async fn an_upstreams_last_error_outlasts_its_recovery_and_its_secrets_stay_out() {
    let mock = Mock::start("up", ModernJson);
    let url = format!("{}?token=private", mock.url());
    let settings = format!("[upstreams.up]\nurl = '{url}'\nrefresh = '100ms'\nheaders.x-key = 'private'");
    let gateway = Gateway::start(&[&mock], &settings).await;
    assert_eq!(api(&gateway, "status").await["upstreams"][0]["error"], Value::Null);
    mock.go_down().await;
    gateway.until_up("up", false).await;
    let down = api(&gateway, "status").await;
    assert_eq!(down["upstreams"][0]["state"], "down");
    assert_lacks(&down.to_string(), "private");

    mock.come_up();
    gateway.until_up("up", true).await;
    let upstream = &api(&gateway, "status").await["upstreams"][0];
    assert_eq!(upstream["state"], "up");
    assert!(upstream["error"]["text"].is_string(), "{upstream}");
}

#[tokio::test]
async fn view_as_shows_what_that_caller_is_listed() {
    let mock = Mock::offering("up", ModernJson, &["read_a", "read_b", "write_a"]);
    let rules = "roles.reader.allow = ['up__read_*']\ngroups.a.tools = ['*_a']\n";
    let gateway = Gateway::start(&[&mock], &(key_table("ci", &["reader"]) + rules)).await;
    assert_eq!(api(&gateway, "catalog").await["callers"], json!(["key:ci", "role:reader"]));
    for (suffix, query) in
        [("", ""), ("?groups=a", "groups=a"), ("/a", "path=a"), ("?search=true", "search=true")]
    {
        let view = api(&gateway, &format!("view?as=key:ci&{query}")).await;
        let (mut shown, mut listed) =
            (column(&view["tools"], "name"), gateway.client(Modern).key("ci").at(suffix).tools().await);
        shown.sort();
        listed.sort();
        assert_eq!(shown, listed, "{query}");
    }
    for caller in ["key:ci", "role:reader"] {
        assert_eq!(
            column(&api(&gateway, &format!("view?as={caller}")).await["hidden"], "name"),
            ["up__write_a"]
        );
    }
    for (query, advice) in
        [("as=key:cj", "key:ci"), ("groups=nope", "nope"), ("readonly=maybe", "true or false")]
    {
        let answer = gateway.admin(&format!("/api/view?{query}")).await;
        assert_eq!(answer.status, 400);
        assert_has(answer.string_at("/error"), advice);
    }
}

#[tokio::test]
async fn off_loopback_only_metrics_and_health_are_open() {
    let (_mock, gateway) = Gateway::over(ModernJson, "admin.listen = '0.0.0.0:0'").await;
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(status(admin(&gateway, path).header("host", "pod.example")).await, 200, "{path}");
    }
    for path in GUARDED {
        assert_eq!(status(admin(&gateway, path).key("any")).await, 403, "{path}");
    }
}

#[tokio::test]
async fn the_admin_key_opens_the_dashboard_and_a_callers_key_does_not() {
    let printed = Setup::new(&[], "").run(&["key", "admin"]).await.stdout;
    let key = printed.lines().find(|line| line.starts_with("tck_")).unwrap();
    let table = &printed[printed.find("[admin]").unwrap()..];
    assert_has(table, &hex::encode(digest(&SHA256, key.as_bytes())));
    let basic = |password: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("anyone:{password}")));

    for listen in ["0.0.0.0:0", "127.0.0.1:0"] {
        let settings = format!("{}{table}listen = '{listen}'", two_callers());
        let (_mock, gateway) = Gateway::over(ModernJson, &settings).await;
        for path in GUARDED {
            let challenge = admin(&gateway, path).http("GET").finish().await;
            assert_eq!(challenge.status, 401);
            assert_has(challenge.header("www-authenticate"), "Basic");
            for (credential, expected) in [
                (basic(key), 200),
                (format!("bearer {key}"), 200),
                (basic(""), 401),
                ("Basic %%%".to_owned(), 401),
                ("Bearer key-of-alice".to_owned(), 401),
            ] {
                assert_eq!(
                    status(admin(&gateway, path).header("authorization", &credential)).await,
                    expected
                );
            }
        }
        assert_eq!(gateway.metric("toolcrib_auth_failures_total", &["admin"]).await, 16.0);
        assert_eq!(gateway.client(Modern).header("x-api-key", key).greet().await.status, 401);
    }
}

#[tokio::test]
async fn another_site_cannot_read_or_change_anything() {
    let (_mock, gateway) =
        Gateway::over(ModernJson, "server.allowed_origins = ['https://app.example']").await;
    for path in GUARDED {
        assert_eq!(status(admin(&gateway, path).header("host", "rebound.example")).await, 403);
        assert_eq!(admin(&gateway, path).http("POST").finish().await.status, 405);
        let answer = admin(&gateway, path).header("origin", "https://app.example").http("GET").finish().await;
        assert!(!answer.headers.contains_key("access-control-allow-origin"));
        assert_has(answer.header("content-security-policy"), "default-src 'none'");
    }
}

#[tokio::test]
async fn every_metric_is_documented() {
    let (_mock, gateway) = Gateway::over(ModernJson, "limits.all.rate = '9/s'").await;
    gateway.connect(Modern).await.run("up__echo").await.text();
    let page = gateway.admin("/metrics").await.raw;
    let names: Vec<&str> =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE toolcrib_")?.split(' ').next()).collect();
    let docs = include_str!("../../docs/dashboard.md");
    let missing: Vec<_> = names.iter().filter(|name| !docs.contains(&format!("`toolcrib_{name}`"))).collect();
    assert!(names.contains(&"tool_calls_total") && missing.is_empty(), "docs/dashboard.md lacks {missing:?}");
}
