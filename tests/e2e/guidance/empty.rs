//! The `instructions` of a view with few tools or none.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{assert_has_all, desk};
use crate::support::*;

const EMPTY: &str = "No tools are listed here";

async fn instructions(client: Client) -> String {
    client.connect().await.server["instructions"].as_str().unwrap_or_default().to_owned()
}

#[tokio::test]
async fn an_empty_view_says_why_and_what_to_do() {
    let (_mocks, setup) = desk("groups.none.tools = ['gone__*']");
    let gateway = setup.serve().await;
    let cases: [(&str, &[&str]); 6] = [
        ("?skills=haiku", &["was found for skill \"haiku\"", "`search=true`", "--skills haiku --toml"]),
        ("?groups=none", &["was found for group \"none\"", "`search=true`"]),
        ("?skills=", &["list of skills or groups is empty", "`skills=NAME`"]),
        ("?skills=edit&readonly=true", &["none of its tools is marked read-only", "drop `readonly=true`"]),
        ("/mail?skills=edit", &["path's group \"mail\"", "use /mcp in place of /mcp/mail"]),
        ("/none", &["path's group \"none\"", "use /mcp in place of /mcp/none"]),
    ];
    for era in Era::BOTH {
        for (view, advice) in cases {
            let text = instructions(gateway.client(era).at(view)).await;
            assert!(text.starts_with(EMPTY), "{view}: {text}");
            assert_has_all(&text, advice);
        }
        assert_eq!(instructions(gateway.client(era).at("?skills=edit,haiku")).await, "");
    }
}

#[tokio::test]
async fn a_view_with_search_is_not_empty_and_tells_of_the_rest() {
    let (_mocks, setup) = desk("");
    let gateway = setup.serve().await;
    for era in Era::BOTH {
        for (view, opening) in [
            ("?search=true", "Most tools here are not listed"),
            ("?search=true&skills=haiku", "Most tools here are not listed"),
            ("?search=true&skills=edit", "Call the listed tools directly. There are more"),
        ] {
            let text = instructions(gateway.client(era).at(view)).await;
            assert!(text.starts_with(opening), "{view}: {text}");
            assert_has_all(&text, &["find_tools", "call_tool", "load_skill"]);
        }
    }
}

#[tokio::test]
async fn a_server_keeps_its_instructions_and_needs_no_excuse_for_having_no_tools() {
    let mocks = [("docs", vec![]), ("up", vec![tool("write")])].map(|(name, tools)| {
        Mock::scripted(name, ModernJson, |script| {
            (script.tools, script.instructions) = (tools, Some("Mind.".into()))
        })
    });
    let gateway = Gateway::start(&mocks.each_ref(), "").await;
    assert_eq!(instructions(gateway.client(Modern).at("/docs")).await, "Mind.");
    let text = instructions(gateway.client(Modern).at("/up?readonly=true")).await;
    assert!(text.starts_with(EMPTY) && text.ends_with("\n\nMind."), "{text}");
}

#[tokio::test]
async fn an_upstream_that_has_not_answered_is_named_only_to_those_who_may_use_it() {
    let config = two_callers()
        + &key_table("carol", &["no_mail"])
        + "roles.no_mail = { allow = ['*'], deny = ['mail__*'] }";
    let (mocks, setup) = desk(&config);
    for mock in &mocks {
        mock.go_down().await;
    }
    let gateway = setup.launch().await;
    for era in Era::BOTH {
        for view in ["", "?skills=edit"] {
            let text = instructions(gateway.client(era).key("alice").at(view)).await;
            assert_has_all(&text, &[EMPTY, "no answer yet from upstream \"files\" and \"mail\""]);
            let text = instructions(gateway.client(era).key("carol").at(view)).await;
            assert_has(&text, "\"files\"");
            assert_lacks(&text, "mail");
        }
    }
    mocks[0].come_up();
    gateway.until_up("files", true).await;
    assert_eq!(instructions(gateway.client(Modern).key("alice")).await, "");
}

#[tokio::test]
async fn over_stdio_the_advice_is_in_flags() {
    let (_mocks, setup) = desk("");
    for era in Era::BOTH {
        let mut child = setup.command(&["stdio", "--skills", "haiku"]).spawn().unwrap();
        let greeting = format!("{}\n", Client::new("", era).greeting());
        child.stdin.as_mut().unwrap().write_all(greeting.as_bytes()).await.unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let answer = within("an answer", lines.next_line()).await.unwrap().unwrap();
        assert_has_all(&answer, &[EMPTY, "`--search`", "`--groups NAME`"]);
        assert_lacks(&answer, "URL");
    }
}
