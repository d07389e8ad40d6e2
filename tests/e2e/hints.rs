//! `readonly:` and `destructive:` rules, and the operator's corrections of a server's hints.

use rustix::process::Signal;

use crate::support::*;

/// An upstream called `ops`. `bare` has no hints, and `odd` has one that is no boolean.
fn ops() -> Mock {
    let hints = [
        ("add", json!({"destructiveHint": false})),
        ("bare", Value::Null),
        ("look", json!({"readOnlyHint": true, "destructiveHint": true})),
        ("odd", json!({"readOnlyHint": "true"})),
        ("status", json!({"readOnlyHint": true, "title": "Status"})),
        ("wipe", json!({"readOnlyHint": false, "destructiveHint": true})),
    ];
    let mock = Mock::offering("ops", ModernJson, &hints.each_ref().map(|(name, _)| *name));
    for (tool, (_, hints)) in mock.script().tools.iter_mut().zip(hints) {
        tool["annotations"] = hints;
    }
    mock
}

fn alice_with(rules: &str) -> String {
    key_table("alice", &["r"]) + rules
}

async fn listed(gateway: &Gateway) -> String {
    gateway.client(Modern).key("alice").tools().await.join(" ").replace("ops__", "")
}

/// Calls every tool once, and names those that ran.
async fn running(gateway: &Gateway, mock: &Mock) -> String {
    let (before, mut ran) = (mock.calls().len(), Vec::new());
    for tool in ["add", "bare", "look", "odd", "status", "wipe"] {
        if !gateway.client(Modern).key("alice").run(&format!("ops__{tool}")).await.failed() {
            ran.push(tool);
        }
    }
    assert_eq!(mock.calls().len() - before, ran.len());
    ran.join(" ")
}

#[tokio::test]
async fn roles_and_groups_go_by_hints_and_an_absent_hint_is_the_default() {
    let cases = [
        ("roles.r.allow = ['readonly:*']", "look status"),
        ("roles.r.allow = ['destructive:*']", "bare wipe"),
        ("roles.r.allow = ['readonly:ops__s*', 'readonly:ops__wipe']", "status"),
        ("roles.r.allow = ['readonly:OPS__*', 'readonly:ops__staus']", ""),
        ("roles.r = { allow = ['*'], deny = ['destructive:*'] }", "add look status"),
        (
            "roles.r = { allow = ['*'], deny = ['destructive:OPS__W*', 'readonly:ops__staus'] }",
            "add bare look",
        ),
        ("roles.r.allow = ['group:g']\ngroups.g.tools = ['readonly:*', 'ops__add']", "add look status"),
        (
            "roles.r = { allow = ['*'], deny = ['group:g'] }\ngroups.g.tools = ['destructive:*B*']",
            "add look status wipe",
        ),
    ];
    each(&cases, async |(rules, expected)| {
        let mock = ops();
        let gateway = Gateway::start(&[&mock], &alice_with(rules)).await;
        assert_eq!(listed(&gateway).await, expected);
        assert_eq!(running(&gateway, &mock).await, expected);
    })
    .await;
}

#[tokio::test]
async fn rules_for_arguments_and_limits_go_by_hints() {
    let cases = [
        ("roles.r.arguments.'destructive:*'.required = ['reason']", "add look status"),
        ("limits.l = { tools = ['destructive:*'], daily = 1 }", "add bare look status"),
        ("limits.l = { tools = ['readonly:*'], daily = 1 }", "add bare look wipe"),
    ];
    each(&cases, async |(rules, expected)| {
        let mock = ops();
        let gateway = Gateway::start(&[&mock], &alice_with(&format!("roles.r.allow = ['*']\n{rules}"))).await;
        assert_eq!(running(&gateway, &mock).await, expected);
    })
    .await;
}

#[tokio::test]
async fn corrections_work_both_ways_and_the_cautious_one_wins() {
    let cases = [
        ("read_only = ['wipe']", "look status wipe", "bare"),
        ("hints = { bare.read_only = true, wipe.destructive = false }", "bare look status", ""),
        ("hints = { status.read_only = false, add.destructive = true }", "look", "add bare status wipe"),
        ("hints = { '*'.read_only = true, wipe.destructive = true }", "add bare look status", "wipe"),
        ("read_only = ['*'], hints.'B*'.read_only = false", "add look status wipe", "bare"),
        ("hints = { staus.destructive = true, WIPE.read_only = true }", "look", "bare status wipe"),
    ];
    each(&cases, async |(table, read_only, destructive)| {
        let mock = ops();
        for (kind, expected) in [("readonly", read_only), ("destructive", destructive)] {
            let config = format!("roles.r.allow = ['{kind}:*']\nupstreams.ops = {{ {table} }}");
            assert_eq!(listed(&Gateway::start(&[&mock], &alice_with(&config)).await).await, expected);
        }
    })
    .await;
}

#[tokio::test]
async fn a_reload_corrects_what_clients_see_and_do_and_disturbs_no_pin() {
    let mock = ops();
    let setup = Setup::new(&[&mock], "");
    assert!(setup.run(&["pin", "--yes"]).await.success);
    let gateway = setup.serve().await;
    let hints = async |tool| gateway.client(Modern).tool(tool).await["annotations"].clone();
    let reads = async |tool: &str| {
        !gateway
            .client(Modern)
            .at("?search=true")
            .call("call_read_tool", json!({"name": tool}))
            .await
            .failed()
    };
    let original = hints("ops__status").await;
    assert_eq!((reads("ops__status").await, reads("ops__wipe").await), (true, false));

    let corrections = "upstreams.ops.hints = { status = { destructive = true, open_world = false }, wipe.read_only = true }";
    setup.configure(&[&mock], corrections);
    gateway.signal(Signal::HUP);
    until("the correction", async || hints("ops__status").await != original).await;
    let corrected =
        json!({"title": "Status", "readOnlyHint": false, "destructiveHint": true, "openWorldHint": false});
    assert_eq!(hints("ops__status").await, corrected);
    assert_eq!(hints("ops__wipe").await, json!({"readOnlyHint": true, "destructiveHint": false}));
    assert_eq!((reads("ops__status").await, reads("ops__wipe").await), (false, true));
    assert_eq!(gateway.client(Modern).at("?readonly=true").tools().await, ["ops__look", "ops__wipe"]);
    assert_has(&setup.run(&["pin"]).await.stdout, "Every tool is as it was pinned");

    setup.configure(&[&mock], "");
    gateway.signal(Signal::HUP);
    until("the server's own hints", async || hints("ops__status").await == original).await;
}

#[tokio::test]
async fn a_tool_whose_server_changes_its_hint_leaves_the_role() {
    let mock = Mock::offering("ops", ModernSse, &["status"]);
    mock.script().tools[0]["annotations"] = json!({"readOnlyHint": true});
    let gateway = Gateway::start(&[&mock], &alice_with("roles.r.allow = ['readonly:*']")).await;
    assert_eq!(listed(&gateway).await, "status");
    mock.script().tools[0]["annotations"] = json!({});
    mock.announce("tools").await;
    until("the tool to go", async || listed(&gateway).await.is_empty()).await;
}

#[tokio::test]
async fn the_tools_command_names_the_rule() {
    let rules = "roles.r = { allow = ['readonly:*', 'ops__wipe'], deny = ['destructive:*'] }";
    let output = Setup::new(&[&ops()], &alice_with(rules)).run(&["tools", "--as", "alice"]).await;
    let line = |tool| output.stdout.lines().find(|line| line.contains(tool)).expect(&output.all);
    assert_has(line("ops__status"), r#"role r allows "readonly:*""#);
    assert_has(line("ops__wipe"), r#"role r denies "destructive:*""#);
}

#[tokio::test]
async fn an_upstream_that_is_down_is_named_to_those_who_might_use_it() {
    let mock = ops();
    mock.go_down().await;
    for (allowed, is_told) in [("readonly:*", true), ("readonly:web__*", false)] {
        let setup = Setup::new(&[&mock], &alice_with(&format!("roles.r.allow = ['{allowed}']")));
        let answer = setup.start().await.client(Modern).key("alice").run("ops__status").await;
        assert_eq!(answer.raw.contains("Unknown tool"), !is_told, "{}", answer.raw);
    }
}

#[tokio::test]
async fn rules_and_corrections_that_miss_are_reported() {
    let cases = [
        ("roles.r.deny = ['destructive:ops__s*']", r#""destructive:ops__s*" matches no tool, so"#, false),
        ("roles.r.deny = ['destructive:ops__wpie']", r#"but resembles "ops__wipe""#, true),
        (
            "roles.r.deny = ['destructive:*']\nupstreams.ops.read_only = ['*']",
            r#""destructive:*" matches no"#,
            false,
        ),
        (
            "upstreams.ops.hints.staus.destructive = true",
            r#"hints: "staus" matches no tool, but resembles"#,
            true,
        ),
        (
            "upstreams.ops.hints.ops__bare.read_only = true",
            r#""ops__bare" matches no tool as it is written"#,
            false,
        ),
        (
            "upstreams.ops.hints = { '*'.destructive = true, add.destructive = false }",
            r#""add" does not change"#,
            false,
        ),
        ("upstreams.ops.hints.add = { read_only = true, destructive = true }", "cannot be both", true),
        ("roles.r.confirm = ['destructive:ops__wpie']", "roles.r.confirm: ", true),
        (
            "roles.r.approve = { tools = ['destructive:ops__add'], by = ['r'] }",
            "roles.r.approve.tools: ",
            false,
        ),
        (
            "hooks.h = { url = 'http://127.0.0.1:1', on = ['call'], tools = ['readonly:ops__staus'] }",
            "hooks.h.tools: ",
            true,
        ),
        ("upstreams.ops.hints.add = {}", "corrects nothing", true),
        ("upstreams.ops.hints.add.readonly = true", "read_only", true),
        ("roles.r.deny = ['destructive:upstream:ops']", "needs a pattern over tool names", true),
        ("groups.g.tools = ['readonly:']", "needs a pattern over tool names", true),
        ("roles.r.deny = ['read_only:*']", "there is no kind of pattern", true),
    ];
    each(&cases, async |(rules, text, is_fault)| {
        let mock = ops();
        mock.script().tools.retain(|tool| tool["name"] != "odd");
        let check = Setup::new(&[&mock], &alice_with(&format!("roles.r.allow = ['*']\n{rules}")))
            .run(&["check"])
            .await;
        assert_has(&check.all, text);
        assert_eq!(check.success, !is_fault, "{}", check.all);
    })
    .await;
}

#[tokio::test]
async fn the_way_to_connect_an_account_is_shown_whatever_effect_a_role_allows() {
    let cases = [
        ("allow = ['readonly:up__e*']", "up__connect"),
        ("allow = ['destructive:*']", "up__connect"),
        ("allow = ['*'], deny = ['readonly:*', 'destructive:*']", "up__connect"),
        ("allow = ['readonly:other__*']", ""),
    ];
    each(&cases, async |(rules, expected)| {
        let role = format!("roles.r = {{ {rules} }}\n{}", key_table("carol", &["r"]));
        let rig = crate::accounts::Rig::start(ModernJson, &role, "hints.'*'.destructive = true").await;
        assert_eq!(rig.gateway.client(Modern).key("carol").tools().await.concat(), expected);
        let own = rig.gateway.client(Modern).key("alice").tool("up__connect").await;
        assert_eq!(own["annotations"], json!({"readOnlyHint": true}));
    })
    .await;
}
