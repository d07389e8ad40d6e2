//! `demo`, `check`, `tools`, `call` and `key new`.

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;
use crate::views::office;

#[tokio::test]
async fn the_demo_serves_tools_groups_and_skills_with_no_config() {
    let setup =
        Setup::new(&[], "").file("config.toml", "not read").env("TOOLCRIB__ADMIN__LISTEN", "127.0.0.1:0");
    let mut demo = setup.command(&["demo", "--listen", "127.0.0.1:0"]).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    // The URLs that it suggests, up to the first that declares a skill.
    let mut urls: Vec<String> = Vec::new();
    while !urls.iter().any(|url| url.contains("skills=")) {
        let line = within("the demo's URLs", lines.next_line()).await.unwrap().expect("more output");
        let words = line.split([' ', '"', '\'']).filter(|word| word.starts_with("http://127.0.0.1:"));
        urls.extend(words.filter(|word| word.contains("/mcp")).map(String::from));
    }
    for era in Era::BOTH {
        let everything = Client::new(&urls[0], era).connect().await;
        let all = everything.tools().await;
        for url in urls.iter().filter(|url| **url != urls[0]) {
            let some = Client::new(url, era).connect().await.tools().await;
            assert!(!some.is_empty() && some.len() < all.len(), "{url} shows {some:?}");
        }
        // With no arguments a tool may fail, but it is the tool that answers.
        assert_lacks(&everything.run(&all[0]).await.raw.to_lowercase(), "unknown tool");
    }
}

#[tokio::test]
async fn check_reports_each_upstream_group_and_skill_and_fails_on_a_fault() {
    let (mocks, setup) = office();
    let healthy = setup.run(&["check", "--config", "config.toml"]).await;
    assert!(healthy.success, "{}", healthy.all);
    for name in ["files", "mail", MODERN, "2025-11-25", "reading", "post", "reply", "edit"] {
        assert_has(&healthy.stdout, name);
    }
    mocks[1].go_down().await;
    let sick = setup.run(&["check"]).await;
    assert!(!sick.success);
    assert_has(&sick.all.to_lowercase(), "refused");
}

#[tokio::test]
async fn a_config_error_names_the_file_the_key_and_the_fix() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], "upstreams.up.timeot = '1s'");
    for command in ["check", "serve", "tools", "stdio"] {
        let output = setup.run(&[command]).await;
        assert!(!output.success);
        ["config.toml", "timeot", "timeout"].iter().for_each(|part| assert_has(&output.all, part));
    }
    let missing = setup.run(&["serve", "--config", "absent.toml"]).await;
    assert!(!missing.success);
    assert_has(&missing.all, "absent.toml");
}

#[tokio::test]
async fn serve_names_an_address_that_is_taken() {
    let mock = Mock::start("up", ModernJson);
    let output = Setup::new(&[&mock], &format!("server.listen = '{}'", mock.address)).run(&["serve"]).await;
    assert!(!output.success);
    assert_has(&output.all, &mock.address.to_string());
}

#[tokio::test]
async fn tools_shows_a_view_and_what_it_costs() {
    let (_mocks, setup) = office();
    let text = setup.run(&["tools", "--groups", "post"]).await;
    assert!(text.success, "{}", text.all);
    assert_has(&text.stdout, "mail__send");
    assert_has(&text.stdout, "token");
    assert_lacks(&text.stdout, "files__write");

    let view: Value = setup.run(&["tools", "--skills", "reply,edit", "--json"]).await.stdout.parse().unwrap();
    assert_eq!(column(&view["tools"], "name"), ["files__read", "files__write", "mail__send"]);

    let unknown = setup.run(&["tools", "--groups", "readng"]).await;
    assert!(!unknown.success);
    assert_has(&unknown.all, "reading");
}

#[tokio::test]
async fn tools_shows_what_a_key_would_see() {
    let mock = Mock::offering("up", ModernJson, &["read", "delete"]);
    let setup = Setup::new(&[&mock], &(key_table("alice", &["reader"]) + "roles.reader.allow = ['*read']"));
    let view: Value = setup.run(&["tools", "--as", "alice", "--json"]).await.stdout.parse().unwrap();
    assert_eq!(column(&view["tools"], "name"), ["up__read"]);
    assert_eq!(column(&view["hidden"], "name"), ["up__delete"]);
    assert_has(&column(&view["tools"], "reason")[0], "reader");
    assert!(!setup.run(&["tools", "--as", "nobody"]).await.success);
}

#[tokio::test]
async fn call_prints_the_result_and_its_exit_status_tells_a_failure() {
    let mock = Mock::scripted("up", LegacyStdio, |s| s.args = vec!["--stubborn".into()]);
    let setup = Setup::new(&[&mock], "");
    let output = setup.run(&["call", "up__echo", r#"{"text": "hello there"}"#]).await;
    assert!(output.success, "{}", output.all);
    assert_has(&output.stdout, "hello there");
    until("its children to end", async || mock.processes() == 0).await;

    for (args, hint) in
        [(["up__ecko", "{}"], "up__ecko"), (["up__echo", "{"], "JSON"), (["up__drop", "{}"], "unknown")]
    {
        let output = setup.run(&[&["call"], &args[..]].concat()).await;
        assert!(!output.success, "{}", output.all);
        assert_has(&output.all, hint);
    }
}

#[tokio::test]
async fn a_new_key_opens_a_gateway_that_has_its_table() {
    let mock = Mock::start("up", ModernJson);
    let new_key = async || Setup::new(&[], "").run(&["key", "new", "ci"]).await.all;
    let output = new_key().await;
    assert_has(&output, "[auth.keys.ci]");
    assert_ne!(output, new_key().await);

    let hash = output.lines().find(|line| line.trim_start().starts_with("sha256")).unwrap();
    let config = format!("roles.all.allow = ['*']\n[auth.keys.ci]\nroles = ['all']\n{hash}");
    let gateway = Gateway::start(&[&mock], &config).await;
    let mut accepted = Vec::new();
    for word in output.split([' ', '\n', '"']).filter(|word| word.len() >= 32) {
        if gateway.client(Modern).header("x-api-key", word).greet().await.status == 200 {
            accepted.push(word);
        }
    }
    assert_eq!(accepted.len(), 1, "the key is printed once, and its hash is no key: {output}");
}

#[tokio::test]
async fn a_gateway_stops_cleanly_after_the_reader_of_its_log_has_gone() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], "");
    let mut child = setup.command(&["serve", "--config", "config.toml"]).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    while !within("a log line", log.next_line()).await.unwrap().unwrap().contains("listening") {}
    drop(log);
    signal(&child, rustix::process::Signal::TERM);
    assert_eq!(within("the gateway to end", child.wait()).await.unwrap().code(), Some(0));
}
