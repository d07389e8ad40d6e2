//! Lists that differ by account.

use super::*;

fn offer(rig: &Rig, person: &str, tools: &[&str]) {
    rig.guard.ledger().own_tools.insert(person.into(), tools.iter().map(|name| tool(name)).collect());
}

#[tokio::test]
async fn nobody_sees_a_name_that_only_anothers_account_lists() {
    let rules = "roles.some = { allow = ['*'], deny = ['up__denied'] }\nlimits.once = { daily = 1, tools = ['up__echo'] }\n";
    let rig = Rig::start(ModernJson, &(key_table("carol", &["some"]) + rules), "").await;
    rig.mock.script().unlisted.push("payroll".into());
    offer(&rig, "carol", &["echo", "payroll", "denied"]);
    offer(&rig, "bob", &["echo"]);
    let client =
        async |caller, query| rig.gateway.client(Modern).at(query).key(caller).capabilities(json!({}));
    for caller in ["carol", "bob"] {
        rig.connect(caller).await;
    }
    let lists =
        [("carol", &["up__echo", "up__payroll"][..]), ("bob", &["up__echo"]), ("alice", &["up__connect"])];
    for (caller, tools) in lists {
        assert_eq!(client(caller, "/up").await.tools().await, tools);
        let found =
            client(caller, "?search=true").await.call("find_tools", json!({"query": "payroll"})).await;
        assert_eq!(found.raw.contains("up__payroll"), caller == "carol");
    }
    assert_has(&client("bob", "").await.run("up__payroll").await.raw, "Unknown tool");
    assert_lacks(&client("bob", "").await.run("up__payrol").await.raw, "payroll");

    let carol = client("carol", "").await;
    assert_has(&carol.run("up__denied").await.raw, "Unknown tool");
    carol.run("up__payroll").await;
    assert_eq!(rig.mock.calls().len(), 1);
    assert_eq!(rig.acts_as(&carol).await, "carol");
    assert_has(carol.run("up__echo").await.failure(), "once");
    let saved = std::fs::read_dir(rig.gateway.setup.path("state/listings")).into_iter().flatten();
    saved.for_each(|file| assert_lacks(&std::fs::read_to_string(file.unwrap().path()).unwrap(), "payroll"));
}

#[tokio::test]
async fn pins_hold_for_what_an_account_lists() {
    let rig = Rig::start(ModernJson, "", "").await;
    offer(&rig, "user", &["echo", "same"]);
    crate::logins::sign_in(&rig.gateway.setup, false).await;
    assert!(rig.gateway.setup.run(&["pin", "--yes"]).await.success);
    offer(&rig, "alice", &["echo", "same", "unpinned"]);
    rig.guard.ledger().own_tools.get_mut("alice").unwrap()[0]["description"] = "Changed".into();
    rig.connect("alice").await;
    let client = plain(&rig.gateway, Modern, "alice").await;
    until("the pins", async || client.tools().await == ["up__same"]).await;
    assert_has(&client.run("up__echo").await.raw, "Unknown tool");
}

#[tokio::test]
async fn an_accounts_list_follows_its_servers_notice_and_outlasts_a_reload() {
    let rig = Rig::start(LegacySse, "", "").await;
    rig.connect("alice").await;
    let client = rig.gateway.connect_as(Modern, "alice").await;
    let (before, mut stream) = (client.tools().await, client.listen(&[]).await);
    rig.mock.script().tools.push(tool("new"));
    rig.mock.announce("tools").await;
    assert_eq!(stream.next().await["method"], "notifications/tools/list_changed");
    assert_eq!(client.tools().await.len(), before.len() + 1);

    let narrowed = two_callers() + &rig.guard.config("include_tools = ['new']");
    rig.gateway.setup.configure(&[&rig.mock], &narrowed);
    until("the new filter", async || client.tools().await == ["up__new"]).await;
    assert_eq!(rig.gateway.connect_as(Modern, "bob").await.tools().await, ["up__connect"]);
}

#[tokio::test]
async fn a_group_or_a_skill_that_needs_the_upstream_shows_the_way_to_connect() {
    let rig =
        Rig::start(ModernJson, "groups.few.tools = ['up__echo']\ngroups.none.tools = ['other__*']", "").await;
    let client = || rig.gateway.client(Modern).key("alice");
    let skilled =
        || client().meta("toolcrib/skills", json!([{"name": "echoing", "allowed-tools": "up__echo"}]));
    for expected in ["up__connect", "up__echo"] {
        assert_eq!(client().at("/few").tools().await, [expected]);
        assert_eq!(skilled().tools().await, [expected]);
        assert_eq!(client().at("/none").tools().await, [""; 0]);
        rig.connect("alice").await;
    }
}
