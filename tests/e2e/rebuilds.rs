//! A rebuild reuses what it can of the last one, and must still give what a new gateway gives.

use fastrand::Rng;

use crate::support::*;

const VERBS: [&str; 6] = ["list", "get", "create", "delete", "search", "update"];
const NOUNS: [&str; 8] = ["issue", "page", "invoice", "branch", "alert", "ticket", "GitHub", "folder"];
const UPSTREAMS: [&str; 3] = ["forge", "tracker", "wiki"];
const CONFIG: &str = "skills.dirs = ['skills']
    groups.readers = { description = 'Reads a ticket', tools = ['*__get_*'] }
    groups.tracker-issues = { description = 'Takes the name of a domain', tools = ['forge__list_*'] }";

fn phrase(rng: &mut Rng, joint: &str) -> String {
    [VERBS[rng.usize(..VERBS.len())], NOUNS[rng.usize(..NOUNS.len())]].join(joint)
}

fn any_tool(rng: &mut Rng) -> Value {
    let parameter = json!({"type": "string", "description": phrase(rng, " ")});
    json!({
        "name": phrase(rng, "_"),
        "description": format!("{}. Then {}.", phrase(rng, " the "), phrase(rng, "_")),
        "inputSchema": {"type": "object", "properties": {phrase(rng, "_"): parameter}},
    })
}

fn any_skill(rng: &mut Rng) -> String {
    let (upstream, named) = (UPSTREAMS[rng.usize(..UPSTREAMS.len())], phrase(rng, "_"));
    let step = match rng.u8(..3) {
        0 => format!("Call `mcp__{upstream}__{named}`"),
        1 => format!("Call `{named}`"),
        _ => format!("Use the {upstream} MCP server"),
    };
    format!("---\ndescription: {}\n---\n{step}. Then {}.\n", phrase(rng, " a "), phrase(rng, " each "))
}

/// The tools, the groups, each skill's tools in order, and what some queries find.
async fn shown(gateway: &Gateway, queries: &[String]) -> Vec<Value> {
    let client = gateway.client(Modern).at("?search=true");
    let mut shown = vec![gateway.admin("/api/catalog").await.json];
    for query in queries {
        shown.push(client.call("find_tools", json!({"query": query, "limit": 20})).await.result().clone());
    }
    shown
}

#[tokio::test]
async fn after_each_change_of_an_upstream_a_gateway_shows_what_a_new_one_does() {
    let rng = &mut Rng::with_seed(1);
    let mocks = UPSTREAMS.map(|name| {
        Mock::scripted(name, ModernJson, |script| script.tools = (0..14).map(|_| any_tool(rng)).collect())
    });
    let skills: Vec<String> = (0..24).map(|_| any_skill(rng)).collect();
    let serve = async || {
        let add = |setup: Setup, (number, text): (usize, &String)| {
            setup.file(&format!("skills/job-{number}/SKILL.md"), text)
        };
        skills.iter().enumerate().fold(Setup::new(&mocks.each_ref(), CONFIG), add).serve().await
    };
    let gateway = serve().await;
    let mut changes = gateway.connect(Modern).await.listen(&[]).await;
    for round in 0..6 {
        // Each upstream has a turn at two of: gaining a tool, losing tools and rewording one.
        let mock = &mocks[round / 2];
        let first = mock.script().tools[0]["name"].clone();
        match round % 3 {
            0 => mock.script().tools.push(tool(&format!("{}_{round}", phrase(rng, "_")))),
            1 => mock.script().tools.retain(|tool| tool["name"] != first),
            _ => mock.script().tools[0]["description"] = phrase(rng, " every ").into(),
        }
        mock.announce("tools").await;
        assert_eq!(changes.next().await["method"], "notifications/tools/list_changed");

        let queries: Vec<String> = (0..4).map(|_| phrase(rng, " ")).chain(["craete invoce".into()]).collect();
        assert_eq!(shown(&gateway, &queries).await, shown(&serve().await, &queries).await, "round {round}");
    }
}
