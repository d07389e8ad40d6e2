//! An error names its true cause, and says whether a retry can help.

use crate::support::*;

const NO_USE: &str = "will not help";
const MISSING: &str = "upstreams.gone.command = 'no-such-mcp-server'\n";

/// What each way of naming `tool` is answered with.
async fn answers(gateway: &Gateway, tool: &str) -> Vec<String> {
    let mut answers = Vec::new();
    for era in Era::BOTH {
        answers.push(gateway.connect(era).await.run(tool).await.failure().to_owned());
        let client = gateway.client(era).at("?search=true").connect().await;
        for (built_in, arguments) in
            [("call_tool", json!({ "name": tool })), ("describe_tools", json!({ "names": [tool] }))]
        {
            answers.push(client.call(built_in, arguments).await.failure().to_owned());
        }
        answers.push(client.request("prompts/get", json!({ "name": tool })).await.raw);
    }
    let url = gateway.url.replace("/mcp", &format!("/v1/tools/{tool}"));
    let json = [(http::header::CONTENT_TYPE, "application/json".parse().unwrap())];
    answers.push(Exchange::open("POST", &url, json.into_iter().collect(), b"{}".to_vec()).finish().await.raw);
    answers
}

async fn assert_lasting(gateway: &Gateway, tool: &str, parts: &[&str]) {
    for answer in answers(gateway, tool).await {
        parts.iter().chain(&[NO_USE]).for_each(|part| assert_has(&answer, part));
        ["temporary", "Unknown tool", "Unknown prompt"].iter().for_each(|part| assert_lacks(&answer, part));
    }
}

#[tokio::test]
async fn a_command_that_cannot_start_says_what_to_fix() {
    let config = format!(
        "{MISSING}upstreams.joined.command = 'no-such-runner -y server'\nupstreams.plain.command = './plain.txt'\n\
         upstreams.moved = {{ command = 'cat', cwd = 'nowhere' }}"
    );
    let gateway = Setup::new(&[], &config).file("plain.txt", "").launch().await;
    assert_lasting(&gateway, "gone__read", &["no-such-mcp-server", "install it"]).await;
    assert_lasting(&gateway, "joined__read", &["its arguments in `args`"]).await;
    assert_lasting(&gateway, "plain__read", &["may be executed"]).await;
    assert_lasting(&gateway, "moved__read", &["working folder"]).await;
}

#[tokio::test]
async fn a_child_that_exits_for_want_of_a_variable_is_not_worth_another_try() {
    let config = r#"upstreams.picky = { command = 'sh', args = ['-c', 'echo KEY is not set >&2; exit 3'] }"#;
    let gateway = Setup::new(&[], config).launch().await;
    gateway.until_logged("upstream is down").await;
    assert_lasting(&gateway, "picky__read", &["exit status: 3", "the gateway's log"]).await;
    assert_has(&gateway.log(), "KEY is not set");
}

#[tokio::test]
async fn a_login_that_is_needed_is_named() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    let gateway = Setup::new(&[], &guard.config("")).launch().await;
    assert_lasting(&gateway, "up__echo", &["toolcrib login up"]).await;
}

#[tokio::test]
async fn a_server_that_was_skipped_on_import_gives_the_reason() {
    let servers = json!({ "mcpServers": {
        "tracker": { "url": "http://127.0.0.1:9/mcp", "headers": { "X-Key": "${TRACKER_KEY}" } },
        "notes": { "command": "cat", "disabled": true },
    } });
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], "include = ['mcp.json']").file("mcp.json", &servers.to_string());
    let gateway = setup.serve().await;
    assert_lasting(&gateway, "tracker__read", &["TRACKER_KEY is not set"]).await;
    assert_lasting(&gateway, "notes__read", &["disabled"]).await;
    assert_has(&gateway.client(Modern).at("/tracker").greet().await.raw, "TRACKER_KEY is not set");
}

#[tokio::test]
async fn an_address_that_can_never_work_says_what_to_fix() {
    let (tls, plain) = (Mock::start("tls", ModernTls), Mock::start("plain", ModernJson));
    let config = format!(
        "upstreams.own_ca.url = '{}'\nupstreams.no_tls.url = '{}'",
        tls.url(),
        plain.url().replace("http:", "https:")
    );
    let gateway = Setup::new(&[], &config).launch().await;
    assert_lasting(&gateway, "own_ca__read", &["certificate", "`ca_file`"]).await;
    assert_lasting(&gateway, "no_tls__read", &["must begin with http://"]).await;
}

#[tokio::test]
async fn a_server_that_is_only_down_is_worth_another_try() {
    let mock = Mock::start("up", ModernJson);
    mock.go_down().await;
    let gateway = Setup::new(&[&mock], "").launch().await;
    for answer in answers(&gateway, "up__echo").await {
        ["cannot be reached", "try again"].iter().for_each(|part| assert_has(&answer, part));
        assert_lacks(&answer, NO_USE);
    }
}

#[tokio::test]
async fn a_server_that_has_worked_with_these_settings_is_worth_another_try() {
    let cases = [
        (LegacyStdio, Rebuff::Break),
        (LegacyJson, Rebuff::Error(-32603, "The database is down")),
        (LegacyJson, Rebuff::Status(404)),
        (ModernJson, Rebuff::Status(404)),
    ];
    each(&cases, async |(wire, how)| {
        let (mock, gateway) = Gateway::over(wire, &two_callers()).await;
        gateway.connect_as(Modern, "alice").await.run("up__echo").await.text();
        mock.script().refuse(how, |_| true);
        let answer = gateway.connect_as(Modern, "bob").await.run("up__echo").await;
        assert_has(answer.failure(), "try again");
        assert_lacks(answer.failure(), "isolation");
    })
    .await;
}

#[tokio::test]
async fn a_model_that_names_no_tool_still_hears_what_is_missing() {
    let mock = Mock::start("up", ModernJson);
    let gateway = Setup::new(&[&mock], &format!("{MISSING}upstreams.gone.prefix = ''")).serve().await;
    let client = gateway.client(Modern).at("?search=true");
    let texts = [
        client.call("find_tools", json!({})).await.text().to_owned(),
        client.call("find_tools", json!({ "query": "transcribe a podcast" })).await.text().to_owned(),
        gateway.client(Modern).at("/gone").connect().await.server["instructions"].to_string(),
        gateway.client(Modern).run("transcribe").await.raw,
    ];
    for text in texts {
        ["no-such-mcp-server", "until a person fixes that"].iter().for_each(|part| assert_has(&text, part));
    }
    assert_lacks(client.call("find_tools", json!({ "query": "echo" })).await.text(), "no-such-mcp-server");
}

#[tokio::test]
async fn a_caller_whose_roles_hide_the_upstream_learns_nothing_of_it() {
    let config = format!(
        "include = ['mcp.json']\n{MISSING}{}\n\
         roles.narrow = {{ allow = ['*'], deny = ['upstream:gone', 'upstream:notes'] }}",
        key_table("bob", &["narrow"])
    );
    let servers = json!({ "mcpServers": { "notes": { "command": "cat", "disabled": true } } });
    let gateway = Setup::new(&[], &config).file("mcp.json", &servers.to_string()).launch().await;
    let client = gateway.client(Modern).key("bob").at("?search=true");
    let answer = async |name: &str| {
        client
            .call("call_tool", json!({ "name": format!("{name}__read") }))
            .await
            .untraced()
            .failure()
            .replace(name, "NAME")
    };
    let unknown = answer("other").await;
    assert_eq!([answer("gone").await, answer("notes").await], [unknown.as_str(); 2]);
    let index = client.call("find_tools", json!({})).await.raw;
    let group = gateway.client(Modern).key("bob").at("/notes").greet().await.raw;
    for text in [index, group] {
        ["gone", "disabled"].iter().for_each(|part| assert_lacks(&text, part));
    }
}
