//! `toolcrib login`, and what a gateway does with a stored login.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

/// A login in the first stored format, with its key. Every later version must read it.
const FORMAT_1: [(&str, &str); 2] = [
    ("state/sealing.key", include_str!("fixtures/sealing-1.txt")),
    ("state/logins/up-9e61e77dba8fe44b1d7ce16fa681a287", include_str!("fixtures/logins-1.txt")),
];

/// Plays the user. With `pasted`, the browser is on another machine.
pub async fn sign_in(setup: &Setup, pasted: bool) {
    let visit = async |url: &str| Exchange::open("GET", url, Default::default(), Vec::new()).finish().await;
    let mut child = setup.command(&["login", "up"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = within("the address", lines.next_line()).await.unwrap().expect("no address was printed");
    let back = visit(&url).await.header("location").to_owned();
    assert_has(&visit(&back.replace("state=", "state=x")).await.raw, "not the sign-in");
    match pasted {
        true => child.stdin.take().unwrap().write_all(format!(" {back}\r\n").as_bytes()).await.unwrap(),
        false => assert_has(&visit(&back).await.raw, "Signed in"),
    }
    assert!(within("the login to end", child.wait()).await.unwrap().success());
}

async fn signed_in(wire: Wire, lifetime: Option<u64>) -> (Mock, Guard, Setup) {
    let mock = Mock::start("up", wire);
    let guard = Guard::before(&mock).await;
    guard.ledger().lifetime = lifetime;
    let setup = Setup::new(&[&mock], &guard.config("headers.X-Own = 'for the upstream'"));
    sign_in(&setup, false).await;
    (mock, guard, setup)
}

#[tokio::test]
async fn an_upstream_is_down_until_someone_signs_in_and_then_joins_the_running_gateway() {
    each(&[ModernJson, LegacySse, OldSse], async |wire| {
        let mock = Mock::start("up", wire);
        let guard = Guard::before(&mock).await;
        let gateway = Setup::new(&[&mock], &guard.config("")).launch().await;
        gateway.until_logged("run `toolcrib login up`").await;
        gateway.until_up("up", false).await;

        sign_in(&gateway.setup, wire == OldSse).await;
        let client = gateway.connect(Modern).await;
        until("its tools", async || !client.tools().await.is_empty()).await;
        assert_eq!(client.run("up__echo").await.text(), "echo");
        assert_lacks(&gateway.log(), "user-access");

        assert!(gateway.setup.run(&["login", "up", "--forget"]).await.success);
        until("the login to go", async || client.run("up__echo").await.raw.contains("toolcrib login up"))
            .await;
    })
    .await;
}

#[tokio::test]
async fn fifty_calls_that_find_the_token_expired_cause_one_refresh() {
    each(&Wire::ERAS, async |wire| {
        let (mock, guard, setup) = signed_in(wire, Some(3600)).await;
        // Two processes share the stored login.
        let gateways = [setup.serve().await, setup.serve().await];
        let clients = [gateways[0].connect(Modern).await, gateways[1].connect(Legacy).await];
        for round in 1..=2 {
            guard.ledger().tokens.clear();
            let answers = join_all((0..50).map(|index| clients[index % 2].run("up__echo"))).await;
            answers.iter().for_each(|answer| assert_eq!(answer.text(), "echo"));
            assert_eq!((guard.grants("refresh_token").len(), mock.calls().len()), (round, 50 * round));
        }
    })
    .await;
}

#[tokio::test]
async fn a_token_that_is_due_is_refreshed_before_it_is_sent() {
    let (mock, guard, setup) = signed_in(ModernJson, Some(1)).await;
    guard.ledger().lifetime = Some(3600);
    let gateway = setup.serve().await;
    let (client, refused) = (gateway.connect(Modern).await, guard.ledger().refused);
    until("a refresh", async || {
        let answers = join_all((0..50).map(|_| client.run("up__echo"))).await;
        answers.iter().for_each(|answer| assert_eq!(answer.text(), "echo"));
        mock.calls().last().unwrap().headers["authorization"] == "Bearer user-access-2"
    })
    .await;
    assert_eq!(guard.grants("refresh_token").len(), 1);
    assert_eq!(guard.ledger().refused, refused);
}

#[tokio::test]
async fn a_revoked_login_is_tried_once_and_says_to_sign_in_again() {
    let (_mock, guard, setup) = signed_in(ModernJson, None).await;
    let gateway = setup.serve().await;
    guard.ledger().refresh_tokens.clear();
    guard.ledger().tokens.clear();
    let client = gateway.connect(Modern).await;
    for _ in 0..3 {
        assert_has(client.run("up__echo").await.failure(), "run `toolcrib login up`");
    }
    assert_eq!(guard.grants("refresh_token").len(), 1);
}

#[tokio::test]
async fn the_next_login_adds_the_scope_that_a_call_lacked() {
    let (_mock, guard, setup) = signed_in(ModernJson, None).await;
    let gateway = setup.serve().await;
    let client = gateway.connect(Modern).await;
    guard.ledger().demands = "write".into();
    assert_has(client.run("up__echo").await.failure(), "needs more scope (write): run `toolcrib login up`");
    sign_in(&setup, false).await;
    assert_eq!(client.run("up__echo").await.text(), "echo");
    assert_eq!(guard.ledger().tokens["user-access-2"], "read write");
}

#[tokio::test]
async fn a_login_is_private_and_encrypted_and_goes_to_no_other_url() {
    let (_mock, guard, setup) = signed_in(ModernJson, None).await;
    assert_lacks(&guard.ledger().headers, "for the upstream");
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&setup.path("state/logins")), 0o700);
    for path in fs::read_dir(setup.path("state/logins")).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(mode(&path), 0o600);
        assert_lacks(&fs::read_to_string(&path).unwrap(), "user-access");
    }

    let other = Mock::start("up", ModernJson);
    let config = fs::read_to_string(setup.path("config.toml")).unwrap();
    let setup =
        setup.file("config.toml", &config.replace(&guard.address.to_string(), &other.address.to_string()));
    assert!(setup.run(&["call", "up__echo"]).await.success);
    assert!(other.record().seen.iter().all(|seen| !seen.headers.contains_key("authorization")));
}

#[tokio::test]
async fn a_login_of_format_1_still_opens() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    guard.ledger().tokens.insert("kept-since-format-1".into(), String::new());
    // The login is bound to its URL, so the door poses as a proxy for that.
    let setup =
        Setup::new(&[], "upstreams.up.url = 'http://upstream.test/mcp'").env("HTTP_PROXY", &guard.url());
    let setup = FORMAT_1.iter().fold(setup, |setup, (name, text)| setup.file(name, text));
    assert_eq!(setup.run(&["call", "up__echo"]).await.stdout, "echo\n");

    let (name, text) = FORMAT_1[1];
    for (text, why) in
        [(text.replace("-1.", "-2."), "a newer version"), (text.replace("-1.", "-1.AAAA"), "damaged")]
    {
        let output = setup.clone().file(name, &text).run(&["call", "up__echo"]).await;
        assert_has(&output.all, why);
    }
}
