//! Calls of a tool that the roles allow and the view leaves out.

use super::{assert_has_all, desk, skill};
use crate::functions::{at, post};
use crate::support::*;

const OUTSIDE: &str = "exists, but is outside this view";

#[tokio::test]
async fn a_refusal_names_each_cause_and_a_change_that_works() {
    let (mocks, setup) = desk("");
    let gateway = setup.serve().await;
    let cases: [(&str, &[&str], &str); 6] = [
        (
            "?skills=edit",
            &[
                "skill \"edit\"",
                "add `groups=sending`",
                "`search=true`",
                "toolcrib tools --skills edit --toml",
            ],
            "?skills=edit&groups=sending",
        ),
        ("?groups=files", &["group \"files\"", "add `groups=sending`"], "?groups=files&groups=sending"),
        (
            "?skills=",
            &["list of skills or groups is empty", "add `groups=sending`"],
            "?skills=&groups=sending",
        ),
        (
            "/files",
            &["path's group \"files\"", "use /mcp/sending or /mcp in place of /mcp/files"],
            "/sending",
        ),
        ("?readonly=true", &["not marked read-only", "drop `readonly=true`", "X-MCP-Readonly"], ""),
        (
            "/files?readonly=true&skills=edit,haiku",
            &[
                "use /mcp/sending",
                "drop `readonly=true`",
                "add `groups=sending`",
                "\"edit\" or skill \"haiku\"",
            ],
            "/sending?skills=edit,haiku&groups=sending",
        ),
    ];
    for (era, (view, advice, widened)) in Era::BOTH.into_iter().flat_map(|era| cases.map(|case| (era, case)))
    {
        let calls = mocks[1].calls().len();
        let refused = gateway.client(era).at(view).connect().await.run("mail__send").await.untraced();
        assert_eq!((refused.status, refused.code(), mocks[1].calls().len()), (200, -32602, calls));
        let message = refused.string_at("/error/message");
        assert_has(message, OUTSIDE);
        assert_has_all(message, advice);
        assert_eq!(message.contains("readonly"), view.contains("readonly"), "{message}");
        assert_eq!(
            gateway.client(era).at(widened).connect().await.run("mail__send").await.text(),
            "mail ran send"
        );

        if view.starts_with('?') {
            let plain = post(at(&gateway, &format!("/v1/tools/mail__send{view}")), "{}").await.untraced();
            assert_eq!((plain.status, plain.string_at("/error/message")), (404, message));
        }
    }
}

#[tokio::test]
async fn a_tool_is_known_by_each_name_that_would_call_it() {
    let (_mocks, setup) = desk("");
    let gateway = setup.serve().await;
    let refusal = async |client: Client, name| client.run(name).await.string_at("/error/message").to_owned();
    let client = |view| gateway.client(Modern).at(view);
    assert_has(&refusal(client("?skills=edit"), "send").await, OUTSIDE);
    assert_has(&refusal(client("/sending?readonly=true"), "post").await, OUTSIDE);
    assert_has(&refusal(client("?skills=edit"), "find_tools").await, "add `search=true`");
    for name in ["read", "read_result", "mail__sned"] {
        assert_has(&refusal(client("?skills=edit"), name).await, "Unknown tool");
    }
    let inline = client("").meta("toolcrib/skills", json!([{"name": "own", "allowed-tools": "files__read"}]));
    assert_has_all(
        &refusal(inline, "mail__send").await,
        &["not a tool of an inline skill", "`allowed-tools`"],
    );
}

#[tokio::test]
async fn with_search_the_way_is_call_tool_unless_the_path_or_readonly_bars_it() {
    let (mocks, setup) = desk("");
    let gateway = setup.serve().await;
    for era in Era::BOTH {
        for view in ["?search=true", "?search=true&skills=edit"] {
            let refused = gateway.client(era).at(view).connect().await.run("mail__send").await;
            assert_has_all(refused.string_at("/error/message"), &[OUTSIDE, "Run it through call_tool"]);
            assert_lacks(&refused.raw, "must change");
        }
        for (view, step) in
            [("/files?search=true", "use /mcp/sending"), ("?search=true&readonly=true", "drop `readonly")]
        {
            let client = gateway.client(era).at(view).connect().await;
            let direct = client.run("mail__send").await;
            assert_has_all(direct.string_at("/error/message"), &[step, "Then run it through call_tool"]);
            let wrapped = client.call("call_tool", json!({"name": "mail__send"})).await.untraced();
            assert_has_all(wrapped.failure(), &[OUTSIDE, step]);
            assert_lacks(wrapped.failure(), "call_tool");
            let described = client.call("describe_tools", json!({"names": ["mail__send"]})).await;
            assert_eq!(described.untraced().failure(), wrapped.failure());
            let partly = client.call("describe_tools", json!({"names": ["files__read", "mail__send"]})).await;
            assert_eq!(partly.result()["structuredContent"]["errors"], json!([wrapped.failure()]));
        }
    }
    let plain =
        post(at(&gateway, "/v1/tools/call_tool?search=true&readonly=true"), json!({"name": "mail__send"}))
            .await;
    assert_eq!(plain.status, 400);
    assert_has(plain.string_at("/error/message"), OUTSIDE);
    assert!(mocks[1].calls().is_empty());
}

#[tokio::test]
async fn a_tool_for_an_app_is_never_offered_through_call_tool() {
    let mock = Mock::offering("up", ModernJson, &["draw", "redraw"]);
    mock.script().tools[1]["_meta"] = json!({"ui": {"visibility": ["app"]}});
    let gateway = Gateway::start(&[&mock], "").await;
    let client = gateway.client(Modern).at("?search=true");
    let direct = client.run("up__redraw").await;
    assert_has(&direct.raw, "add `groups=up`");
    assert_lacks(&direct.raw, "call_tool");
    assert_has(client.call("call_tool", json!({"name": "up__redraw"})).await.failure(), "Unknown tool");
}

#[tokio::test]
async fn on_a_command_line_the_advice_is_in_flags() {
    let (_mocks, setup) = desk("");
    let refused = setup.run(&["call", "--skills", "edit", "--readonly", "mail__send"]).await;
    assert!(!refused.success);
    assert_has_all(&refused.all, &["drop `--readonly`", "add `--groups sending`", "`--search`"]);
    assert_lacks(&refused.all, "URL");
    assert!(setup.run(&["call", "--skills", "edit", "--groups", "sending", "mail__send"]).await.success);
}

#[tokio::test]
async fn load_skill_says_what_the_view_or_the_skill_lacks() {
    let (_mocks, setup) = desk("");
    let gateway = setup.serve().await;
    let load = async |view, name| {
        gateway.client(Modern).at(view).call("load_skill", json!({"name": name})).await.text().to_owned()
    };
    let whole = load("?search=true", "edit").await;
    assert_has_all(&whole, &["Do them.", "call_tool", "find_tools"]);
    let definitions: Value = whole.lines().last().unwrap().parse().unwrap();
    assert_eq!(definitions, json!([gateway.client(Modern).tool("files__write").await]));
    assert_has_all(
        &load("?search=true&readonly=true", "edit").await,
        &["lacks 1 of", "drop `readonly=true`"],
    );
    assert_has_all(&load("?search=true", "haiku").await, &["No tools come with", "find_tools"]);
}

/// All that `alice` can learn by asking about `up__purge`.
async fn answers(gateway: &Gateway) -> Vec<Value> {
    let mut answers = Vec::new();
    let views = [
        "?skills=",
        "?skills=wipe",
        "?skills=wipe&search=true",
        "?readonly=true&search=true",
        "/look?skills=wipe",
    ];
    // In one trace, errors can be equal to the last byte.
    let alice = |client: Client| client.key("alice").header("traceparent", crate::traces::PARENT);
    for (era, view) in Era::BOTH.into_iter().flat_map(|era| views.map(|view| (era, view))) {
        let client = alice(gateway.client(era)).at(view).connect().await;
        answers.push(client.server["instructions"].clone());
        let mut asked = vec![client.call("load_skill", json!({"name": "wipe"})).await];
        for name in ["up__purge", "purge", "up__purg", "up__write"] {
            asked.push(client.run(name).await);
            asked.push(client.call("call_tool", json!({"name": name})).await);
            asked.push(client.call("describe_tools", json!({"names": [name]})).await);
            if view.starts_with('?') {
                asked.push(post(alice(at(gateway, &format!("/v1/tools/{name}{view}"))), "{}").await);
            }
        }
        answers.extend(
            asked.iter().map(|answer| json!([answer.status, answer.json["result"], answer.json["error"]])),
        );
    }
    answers
}

#[tokio::test]
async fn what_a_role_or_a_pin_hides_answers_exactly_like_what_does_not_exist() {
    let setup = |mock: &Mock, deny: &str| {
        let config = key_table("alice", &["some"])
            + &format!("roles.some = {{ allow = ['*'], deny = [{deny}] }}\n")
            + "skills.dirs = ['skills']\ngroups.look.tools = ['up__read']\naudit.file = 'audit.jsonl'
               groups.change.tools = ['up__write', 'up__purge']\ngroups.danger.tools = ['up__purge']";
        Setup::new(&[mock], &config).file("skills/wipe/SKILL.md", &skill("up__purge"))
    };
    let small = Mock::offering("up", ModernJson, &["read", "write"]);
    let expected = answers(&setup(&small, "").serve().await).await;
    assert_has(&json!(expected).to_string(), "add `groups=change`");
    assert_lacks(&json!(expected).to_string(), "danger");

    let pinned = setup(&small, "");
    assert!(pinned.run(&["pin", "--yes"]).await.success);
    small.script().tools.push(tool("purge"));
    // Otherwise the first calls may be answered from the listing that `pin` saved.
    pinned.run(&["check"]).await;
    for (setup, reason) in [(setup(&small, "'*purge'"), "role some denies"), (pinned, "withheld: it is new")]
    {
        let gateway = setup.serve().await;
        assert_eq!(answers(&gateway).await, expected);
        assert_eq!(gateway.metric("toolcrib_tool_calls_total", &["tool=\"up__purge\""]).await, 0.0);
        let lines = crate::identities::audit_lines(gateway).await;
        let line = lines.iter().find(|line| line["name"] == "up__purge").unwrap();
        assert_has(line["reason"].as_str().unwrap(), reason);
    }
}

#[tokio::test]
async fn the_advice_names_no_group_that_is_named_after_a_hidden_tool() {
    let subjects = ["salary", "invoice", "ticket"];
    let names = subjects.iter().flat_map(|subject| {
        ["get", "list", "create", "update", "delete"].map(|verb| tool(&format!("{verb}_{subject}")))
    });
    let mut payday = tool("payday");
    payday["description"] = "Runs get_salary, list_salary and update_salary".into();
    let mock = Mock::scripted("up", ModernJson, |script| script.tools = names.chain([payday]).collect());
    let config =
        two_callers() + &key_table("carol", &["some"]) + "roles.some = { allow = ['*'], deny = ['*salary'] }";
    let gateway = Gateway::start(&[&mock], &config).await;
    let refusal =
        async |caller| gateway.client(Modern).key(caller).at("?groups=").run("up__payday").await.raw;
    assert_has(&refusal("alice").await, "salar");
    assert_has(&refusal("carol").await, "add `groups=up`");
}

#[tokio::test]
async fn the_audit_log_and_the_metrics_have_the_true_reason() {
    let (_mocks, setup) = desk("audit.file = 'audit.jsonl'\nlog.level = 'toolcrib=debug'");
    let gateway = setup.serve().await;
    let client = |view| gateway.client(Modern).at(view);
    client("?skills=edit").run("send").await;
    client("/files?readonly=true&search=true").call("call_tool", json!({"name": "mail__send"})).await;
    client("?search=true").run("mail__send").await;
    client("?skills=edit").run("mail__nothing").await;

    let refused = ["tool=\"mail__send\"", "outcome=\"refused\""];
    assert_eq!(gateway.metric("toolcrib_tool_calls_total", &refused).await, 3.0);
    for cause in ["declaration", "path", "search"].map(|cause| format!("cause={cause:?}")) {
        assert_eq!(gateway.metric("toolcrib_calls_outside_view_total", &[&cause]).await, 1.0, "{cause}");
    }
    assert_eq!(gateway.metric("toolcrib_calls_outside_view_total", &[]).await, 3.0);
    gateway.until_logged("in no declared skill or group").await;
    let lines = json!(crate::identities::audit_lines(gateway).await);
    assert_eq!(column(&lines, "name"), ["mail__send", "mail__send", "mail__send", "mail__nothing"]);
    assert_eq!(
        column(&lines, "reason"),
        [
            "outside the caller's view: in no declared skill or group",
            "outside the caller's view: outside the path's group; not read-only",
            "outside the caller's view: not listed with search=true",
            "no such tool is served",
        ]
    );
}
