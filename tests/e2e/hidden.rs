//! What a role or `readonly` hides cannot be reached by any road, and what a role hides cannot be learnt of.

use crate::support::*;

/// An upstream with `read`, which is read-only, and `delete`. `alice` has these rules, and a skill names both tools.
async fn guarded(wire: Wire, rules: &str) -> (Mock, Gateway) {
    let mock = Mock::offering("up", wire, &["read", "delete"]);
    mock.script().tools[0]["annotations"] = json!({"readOnlyHint": true});
    let config = key_table("alice", &["role"])
        + &format!("roles.role = {{ {rules} }}\nskills.dirs = ['skills']\n")
        + "groups.both = { tools = ['up__*'], rename.up__delete = 'tidy' }";
    let skill = "---\nname: chores\ndescription: Chores\nallowed-tools: up__read up__delete\n---\nDo them.\n";
    let gateway = Setup::new(&[&mock], &config).file("skills/chores/SKILL.md", skill).serve().await;
    (mock, gateway)
}

#[tokio::test]
async fn a_hidden_tool_is_reached_by_no_road() {
    let limits = [
        ("allow = ['up__read', 'skill:*']", ""),
        ("allow = ['*'], deny = ['*delete']", ""),
        ("allow = ['*']", "&readonly=true"),
    ];
    each_pair(&Wire::ERAS, async |wire, era| {
        for (rules, readonly) in limits {
            let (mock, gateway) = guarded(wire, rules).await;
            let at = |view: &str| gateway.client(era).key("alice").at(&format!("{view}{readonly}"));
            let inline =
                json!([{"name": "own", "description": "Mine", "allowed-tools": "up__read up__delete"}]);
            let clients = [
                at("?search=false"),
                at("?search=true"),
                at("?search=true&skills=chores"),
                at("?search=true&groups=both"),
                at("/both?search=true"),
                at("?search=true").header("x-mcp-skills", "chores"),
                at("?search=true").meta("toolcrib/skills", inline),
            ];
            for client in clients {
                try_every_road(&client.connect().await).await;
            }
            let called: Vec<_> =
                mock.calls().iter().map(|call| call.json["params"]["name"].clone()).collect();
            assert_eq!(called, vec!["read"; 7]);
        }
    })
    .await;
}

/// Ends with one call of `read`, to show that the road itself is open.
async fn try_every_road(client: &Client) {
    let mut answers = vec![client.request("tools/list", json!({})).await];
    for name in ["up__delete", "delete", "tidy", "up__delet", "tidi"] {
        let mut tries = vec![client.run(name).await];
        for wrapper in ["call_tool", "call_read_tool"] {
            tries.push(client.call(wrapper, json!({"name": name, "arguments": {}})).await);
            tries.push(client.call(wrapper, json!({"name": "call_tool", "arguments": {"name": name}})).await);
        }
        tries.push(client.call("describe_tools", json!({"names": [name]})).await);
        for mut answer in tries {
            assert!(answer.failed(), "{name} at {}: {answer:?}", client.url);
            answer.raw = answer.raw.replace(&format!("\\\"{name}\\\""), "");
            answers.push(answer);
        }
        answers.push(client.call("find_tools", json!({"query": name})).await);
    }
    answers.push(client.run("find_tools").await);
    answers.push(client.call("find_tools", json!({"group": "up"})).await);
    let mut skill = client.call("load_skill", json!({"name": "chores"})).await;
    // The roles allow the tool, so the caller is told that `readonly` takes it from the skill.
    if client.url.contains("readonly") {
        skill.raw = ["up__delete", "tidy"].iter().fold(skill.raw, |raw, name| {
            raw.replace(&format!("Tool \\\"{name}\\\" exists, but is outside this view"), "")
        });
    }
    answers.push(skill);
    for answer in answers {
        assert_lacks(&answer.raw, "delete");
        assert_lacks(&answer.raw, "tidy");
    }
    let read = match client.url.contains("search=true") {
        true => client.call("call_read_tool", json!({"name": "read"})).await,
        false => client.run("read").await,
    };
    assert_eq!(read.text(), "up ran read");
}

#[tokio::test]
async fn automatic_groups_do_not_tell_of_hidden_tools() {
    let subjects = ["salary", "invoice", "ticket"].iter();
    let names = subjects
        .flat_map(|subject| ["get", "list", "create", "update"].map(|verb| format!("{verb}_{subject}")));
    let mock = Mock::scripted("up", ModernJson, |script| {
        script.tools = names.chain(["ping".into()]).map(|name| tool(&name)).collect()
    });
    let config = two_callers()
        + &key_table("carol", &["some"])
        + "roles.some = { allow = ['*'], deny = ['*salary', '*create*'] }";
    let gateway = Gateway::start(&[&mock], &config).await;
    let client = |caller| gateway.client(Modern).key(caller).at("?search=true");
    assert_has(client("alice").run("find_tools").await.text(), "salar");

    let index = client("carol").run("find_tools").await;
    assert_has(index.text(), "up-ticket");
    for answer in [index, client("carol").call("find_tools", json!({"group": "up-"})).await] {
        assert_lacks(&answer.raw, "salar");
        assert_lacks(&answer.raw, "create");
    }
    for query in ["salary", "create"] {
        assert_has(
            client("carol").call("find_tools", json!({"query": query})).await.text(),
            "No tool matches",
        );
    }
}
