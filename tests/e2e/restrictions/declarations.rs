//! An empty or mistyped declaration never shows every tool.

use crate::functions::{at, post};
use crate::support::*;
use crate::views::office;

#[tokio::test]
async fn an_empty_declaration_shows_no_tools() {
    let (mocks, setup) = office();
    let gateway = setup.serve().await;
    for (era, kind) in Era::BOTH.into_iter().flat_map(|era| [(era, "skills"), (era, "groups")]) {
        let client = || gateway.client(era);
        for empty in [
            client().at(&format!("?{kind}=")),
            client().at(&format!("?{kind}")),
            client().at(&format!("/post?{kind}=,%20")),
            client().header(&format!("x-mcp-{kind}"), ""),
            client().meta(&format!("toolcrib/{kind}"), json!([])),
            client().meta(&format!("toolcrib/{kind}"), json!([""])),
        ] {
            let empty = empty.connect().await;
            for list in ["tools", "prompts", "resources"] {
                assert_eq!(empty.list(list).await, json!([]), "{list} at {}", empty.url);
            }
            assert_eq!(empty.run("mail__send").await.code(), -32602);
        }
        assert_eq!(post(at(&gateway, &format!("/v1/tools/mail__send?{kind}=")), "{}").await.status, 404);
        assert_lacks(&at(&gateway, &format!("/v1/tools?{kind}=")).http("GET").finish().await.raw, "mail__");
    }
    assert!(mocks[1].calls().is_empty());
}

#[tokio::test]
async fn an_empty_declaration_leaves_the_other_carriers_and_the_built_in_tools() {
    let (_mocks, setup) = office();
    let gateway = setup.serve().await;
    let listed = async |query| gateway.client(Modern).at(query).tools().await;
    assert_eq!(listed("?skills=&groups=post").await, ["mail__read", "mail__send"]);
    assert_eq!(listed("?skills=&search=true").await, listed("?search=true").await);
}

#[tokio::test]
async fn an_empty_option_declares_no_tools() {
    let (mocks, setup) = office();
    for option in ["--skills", "--groups"] {
        let tools = setup.run(&["tools", option, ""]).await;
        assert!(tools.success, "{}", tools.all);
        assert_lacks(&tools.stdout, "mail__send");
        assert_has(&setup.run(&["call", option, "", "mail__send"]).await.all, "outside this view");
    }
    assert!(mocks[1].calls().is_empty());
}

#[tokio::test]
async fn a_mistyped_key_is_an_error_that_names_the_right_one() {
    let (mocks, setup) = office();
    let gateway = setup.serve().await;
    for era in Era::BOTH {
        let client = || gateway.client(era);
        for (mistyped, meant) in [
            (client().at("?skils=edit"), "`skills`"),
            (client().at("?skills%5B0%5D=edit"), "`skills`"),
            (client().at("?x=1&amp;skills=edit"), "`skills`"),
            (client().at("?Gruop=post"), "`groups`"),
            (client().at("?readonyl=true"), "`readonly`"),
            (client().at("?serach=true"), "`search`"),
            (client().header("x-mcp-skill", "edit"), "`X-MCP-Skills`"),
            (client().header("mcp-readonly", "true"), "`X-MCP-Readonly`"),
            (client().header("mcp-groups", "post"), "`X-MCP-Groups`"),
            (client().meta("toolcrib/skils", json!(["edit"])), "`toolcrib/skills`"),
            (client().meta("toolcrib.group", json!(["post"])), "`toolcrib/groups`"),
            (client().meta("toolcrib/readonly", json!(true)), "`?readonly=true`"),
        ] {
            assert_has(mistyped.greet().await.string_at("/error/message"), &format!("Did you mean {meant}"));
        }
    }
    assert_eq!(post(at(&gateway, "/v1/tools/mail__send?skils=edit"), "{}").await.status, 400);
    assert_eq!(at(&gateway, "/a2a?grups=post").http("GET").finish().await.status, 400);
    assert!(mocks[1].calls().is_empty());
}

#[tokio::test]
async fn unrelated_keys_are_ignored() {
    let (_mocks, setup) = office();
    let gateway = setup.serve().await;
    let keys = "format q as path project code session key token source scope transport group_id research_id";
    let query = format!("?{}=1", keys.replace(' ', "=1&"));
    for era in Era::BOTH {
        let client = gateway.client(era).at(&query).header("x-mcp-toolsets", "a").meta("skills", json!([]));
        assert_eq!(client.connect().await.tools().await.len(), 4);
    }
}

#[tokio::test]
async fn the_readonly_header_narrows_as_the_parameter_does() {
    let (mocks, setup) = office();
    let gateway = setup.serve().await;
    for era in Era::BOTH {
        for (query, value) in [("", "true"), ("?readonly=false", "True"), ("?readonly=true", "false")] {
            let client = gateway.client(era).at(query).header("x-mcp-readonly", value).connect().await;
            assert_eq!(client.tools().await, ["files__read", "mail__read"]);
            assert_eq!(client.run("mail__send").await.code(), -32602);
        }
    }
    assert!(mocks[1].calls().is_empty());
}
