//! Skill files that change, and the Skills extension for local skills and those of upstreams.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{GetSkillRequestParams, ProtocolVersion, ReadResourceRequestParams, SkillResource};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;

use crate::support::*;

const EXTENSION: &str = "io.modelcontextprotocol/skills";

fn skill_file(name: &str, tools: &str) -> String {
    format!("---\nname: {name}\ndescription: Does {name}\nallowed-tools: {tools}\n---\nHow to.\n")
}

/// An upstream with skills in these folders, and one called `spare` that it does not list.
fn teaching(name: &str, wire: Wire, folders: &[&str]) -> Mock {
    let mock = Mock::offering(name, wire, &["read", "write"]);
    let mut script = mock.script();
    script.extensions = json!({EXTENSION: {}});
    script.unlisted.push("skill://spare/SKILL.md".into());
    for folder in folders {
        let uris = ["SKILL.md", "notes/a.md"].map(|path| format!("skill://{folder}/{path}"));
        let files = uris
            .each_ref()
            .map(|uri| SkillResource::from_bytes(uri, format!("{name} holds {uri}").as_bytes()));
        let frontmatter = json!({"name": folder.rsplit('/').next(), "description": "Teaches"});
        script.skills.push(json!({"uri": uris[0], "frontmatter": frontmatter, "resources": files}));
        script.unlisted.extend(uris);
    }
    drop(script);
    mock
}

/// Both upstreams and the gateway have a skill called `guide`.
async fn school(config: &str) -> ([Mock; 2], Gateway) {
    let mocks = [
        teaching("one", ModernJson, &["guide", "solo"]),
        teaching("two", LegacySse, &["guide", "a/twin", "b/twin"]),
    ];
    let setup = Setup::new(&mocks.each_ref(), &format!("skills.dirs = ['skills']\n{config}"))
        .file("skills/guide/SKILL.md", &skill_file("guide", "one__read"))
        .file("skills/guide/notes/a b.md", "\u{feff}Saved\r\non Windows")
        .file("skills/guide/.env", "secret")
        .file("skills/My_Notes/SKILL.md", "---\ndescription: Not: YAML\n---\nNotes.\n");
    fs::write(setup.path("skills/guide/logo.png"), [0x89, 0xff, 0]).unwrap();
    std::os::unix::fs::symlink(setup.path("config.toml"), setup.path("skills/guide/outside")).unwrap();
    let gateway = setup.serve().await;
    (mocks, gateway)
}

async fn served(client: &Client) -> String {
    let mut uris = column(&client.list("skills").await, "uri");
    uris.sort();
    uris.join(" ").replace("skill://", "").replace("/SKILL.md", "")
}

#[tokio::test]
async fn the_official_client_reads_every_skill_and_verifies_its_digests() {
    let (_mocks, gateway) = school("").await;
    // The SDK's HTTP client wants one even for plain HTTP.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    for lifecycle in [modern, ClientLifecycleMode::Initialize] {
        let transport = StreamableHttpClientTransport::from_uri(gateway.url.as_str());
        let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
        let (skills, mut verified) = (client.list_all_skills().await.unwrap(), 0);
        rmcp::model::validate_skills(&skills).unwrap();
        for skill in &skills {
            let got = client.get_skill(GetSkillRequestParams::new(&skill.uri)).await.unwrap();
            assert_eq!(json!(got.skill), json!(skill));
            let files: Vec<SkillResource> = serde_json::from_value(json!(skill.resources)).unwrap();
            for file in files {
                let read = client.read_resource(ReadResourceRequestParams::new(&file.uri)).await.unwrap();
                let contents = json!(read.contents[0]);
                assert_eq!(contents["uri"], file.uri);
                let blob = || BASE64_STANDARD.decode(contents["blob"].as_str().unwrap()).unwrap();
                file.verify(&contents["text"].as_str().map_or_else(blob, Vec::from)).unwrap();
                verified += 1;
            }
        }
        assert_eq!((skills.len(), verified), (7, 14));
        client.cancel().await.unwrap();
    }
}

#[tokio::test]
async fn skills_that_clash_each_keep_a_uri_a_name_and_their_own_tools() {
    let (_mocks, gateway) = school("").await;
    for era in Era::BOTH {
        let client = gateway.client(era).at("?search=true").connect().await;
        let uris = "My_Notes/my-notes a/twin b/twin guide one.toolcrib/guide solo two.toolcrib/guide";
        assert_eq!(served(&client).await, uris);
        let index = client.run("find_tools").await;
        let names = column(&index.result()["structuredContent"]["skills"], "name").join(" ");
        assert_eq!(names, "My_Notes guide one/guide solo two/guide two/skill://a/twin two/skill://b/twin");
        let file = client.call("load_skill", json!({"name": "two/guide", "file": "notes/a.md"})).await;
        assert_eq!(file.text(), "two holds skill://guide/notes/a.md");
        let folder = client
            .request("resources/directory/read", json!({"uri": "skill://one.toolcrib/guide/notes"}))
            .await;
        assert_eq!(column(&folder.result()["resources"], "uri"), ["skill://one.toolcrib/guide/notes/a.md"]);
        for (skill, tools) in [("guide", "one__read"), ("two/guide", "two__read two__write")] {
            let declaring = gateway.client(era).header("x-mcp-skills", skill).connect().await;
            assert_eq!(declaring.tools().await.join(" "), tools);
        }
    }
}

#[tokio::test]
async fn nothing_is_read_from_outside_a_skills_folder() {
    let (mocks, gateway) = school("").await;
    let client = gateway.client(Modern).at("?skills=guide,solo&search=true");
    for skill in ["guide", "solo"] {
        for file in ["../spare/SKILL.md", "%2e%2e/spare/SKILL.md", "../../config.toml"] {
            assert_has(
                client.call("load_skill", json!({"name": skill, "file": file})).await.failure(),
                "no file",
            );
            assert!(client.read(&format!("skill://{skill}/{file}")).await.failed());
        }
    }
    for uri in ["skill://guide/outside", "skill://guide/.env"] {
        assert!(client.read(uri).await.failed());
    }
    assert!(mocks.iter().all(|mock| mock.seen("resources/read").is_empty()));
}

#[tokio::test]
async fn roles_govern_skills_by_every_road() {
    let cases = [
        ("allow = ['one__*']", ""),
        ("allow = ['skill:guide']", "guide"),
        ("allow = ['skill:one/*']", "one.toolcrib/guide solo"),
        ("allow = ['upstream:one'], deny = ['skill:guide', 'skill:spare']", "solo"),
        ("allow = ['*'], deny = ['skill:*']", ""),
    ];
    each(&cases, async |(rules, expected)| {
        let (_mocks, gateway) =
            school(&(key_table("alice", &["role"]) + &format!("roles.role = {{ {rules} }}"))).await;
        for era in Era::BOTH {
            let client = gateway.client(era).key("alice").at("?search=true").connect().await;
            assert_eq!(served(&client).await, expected);
            for folder in ["guide", "one.toolcrib/guide", "solo", "one.toolcrib/spare"] {
                let (hidden, uri) =
                    (!expected.split(' ').any(|shown| shown == folder), format!("skill://{folder}/SKILL.md"));
                // Where the gateway's own is hidden, the plain URI leads to an upstream's that is not.
                if hidden && folder == "guide" && expected.contains("guide") {
                    continue;
                }
                let answers = [
                    client.read(&uri).await,
                    client.request("skills/get", json!({"uri": uri})).await,
                    client
                        .request("resources/directory/read", json!({"uri": format!("skill://{folder}")}))
                        .await,
                    client.call("load_skill", json!({"name": folder.replace(".toolcrib", "")})).await,
                ];
                answers.iter().for_each(|answer| assert_eq!(answer.failed(), hidden, "{folder}: {answer:?}"));
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_skill_that_its_upstream_does_not_list_can_still_be_got() {
    let (_mocks, gateway) = school("").await;
    let uri = "skill://one.toolcrib/spare/SKILL.md";
    let got = gateway.client(Modern).request("skills/get", json!({"uri": uri})).await;
    assert_eq!(got.string_at("/result/skill/uri"), uri);
}

#[tokio::test]
async fn the_operators_mapping_also_decides_for_an_inline_skill() {
    let (_mock, gateway) = Gateway::over(ModernJson, "skills.map.own.tools = ['up__echo']").await;
    let skills = json!([{"name": "own", "allowed-tools": "up__big"}]);
    assert_eq!(gateway.client(Modern).meta("toolcrib/skills", skills).tools().await, ["up__echo"]);
}

#[tokio::test]
async fn skills_that_are_edited_added_or_removed_take_effect_while_it_runs() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], "skills.dirs = ['skills']")
        .file("skills/old/SKILL.md", &skill_file("old", "up__echo"));
    let gateway = setup.serve().await;
    let client = gateway.client(Legacy).at("?skills=old").connect().await;
    let mut changes = client.listen(&[]).await;
    assert_eq!(client.tools().await, ["up__echo"]);

    // Renamed into place, so that the gateway never sees half of it.
    let setup = setup.file("draft", &skill_file("old", "up__big up__log"));
    fs::rename(setup.path("draft"), setup.path("skills/old/SKILL.md")).unwrap();
    assert_eq!(changes.next().await["method"], "notifications/tools/list_changed");
    assert_eq!(client.tools().await, ["up__big", "up__log"]);

    let setup = setup.file("skills/new/SKILL.md", &skill_file("new", "up__count"));
    fs::remove_dir_all(setup.path("skills/old")).unwrap();
    until("the new skill alone", async || served(&gateway.client(Modern)).await == "new").await;
    assert_eq!(gateway.client(Modern).at("?skills=new").tools().await, ["up__count"]);
    assert_has(client.request("tools/list", json!({})).await.string_at("/error/message"), "Unknown skill");
}

#[tokio::test]
async fn a_skills_list_of_servers_is_read_and_never_served() {
    let mock = Mock::offering("one", ModernJson, &["read", "write"]);
    let servers = r#"{"one": {"includeTools": ["write"], "env": {"TOKEN": "s3cret"}}}"#;
    let setup = Setup::new(&[&mock], "skills.dirs = ['skills']")
        .file("skills/guide/SKILL.md", "---\ndescription: Guides\n---\nHow to.\n")
        .file("skills/guide/MCP.json", servers)
        .file("skills/guide/opencode.jsonc", servers)
        .file("skills/guide/mcp-config.json", servers)
        .file("skills/guide/old/mcp.json.bak", servers);
    std::os::unix::fs::symlink("MCP.json", setup.path("skills/guide/link.txt")).unwrap();
    let gateway = setup.serve().await;
    assert_eq!(gateway.client(Modern).at("?skills=guide").tools().await, ["one__write"]);
    let client = gateway.client(Modern).at("?search=true");
    let listed = client.request("skills/list", json!({})).await;
    assert_eq!(column(&listed.result()["skills"][0]["resources"], "uri"), ["skill://guide/SKILL.md"]);
    for file in ["MCP.json", "old/mcp.json.bak", "link.txt", "opencode.jsonc", "mcp-config.json"] {
        assert!(client.read(&format!("skill://guide/{file}")).await.failed(), "{file}");
        client.call("load_skill", json!({"name": "guide", "file": file})).await.failure();
    }
}

#[tokio::test]
async fn a_skill_in_prose_gets_the_tools_that_it_describes_from_disk_or_inline() {
    let desk = Mock::offering("desk", ModernJson, &["get_ticket", "add_comment", "delete_ticket"]);
    let mail = Mock::offering("mail", ModernJson, &["send_letter"]);
    let steps = "With the Desk MCP, read the ticket and comment on it. Never delete a ticket.";
    let setup = Setup::new(&[&desk, &mail], "skills.dirs = ['skills']")
        .file("skills/answer/SKILL.md", "---\ndescription: Answers\n---\nFollow steps.md.\n")
        .file("skills/answer/steps.md", steps);
    let gateway = setup.serve().await;
    for era in Era::BOTH {
        let inline = json!([{"name": "own", "description": "Answers", "body": steps}]);
        for client in
            [gateway.client(era).at("?skills=answer"), gateway.client(era).meta("toolcrib/skills", inline)]
        {
            assert_eq!(client.connect().await.tools().await, ["desk__add_comment", "desk__get_ticket"]);
        }
    }
    let too_long = json!([{"name": "own", "body": "word ".repeat(14_000)}]);
    let refused =
        gateway.client(Modern).meta("toolcrib/skills", too_long).request("tools/list", json!({})).await;
    assert_has(refused.string_at("/error/message"), "`body` of an inline skill is limited to 65536 bytes");
}

#[tokio::test]
async fn an_inline_skill_cannot_tell_a_hidden_tool_from_an_absent_one() {
    let mut lists = Vec::new();
    for tools in [&["get_report", "list_reports", "get_salary_report"][..], &["get_report", "list_reports"]] {
        let mock = Mock::offering("desk", ModernJson, tools);
        let config = key_table("alice", &["role"]) + "roles.role = { allow = ['*'], deny = ['*salary*'] }";
        let gateway = Setup::new(&[&mock], &config).serve().await;
        let probe = json!([{"name": "probe", "allowed-tools": "mcp__desk__get_salary_report"}]);
        lists.push(gateway.client(Modern).key("alice").meta("toolcrib/skills", probe).tools().await);
    }
    assert!(lists[0] == lists[1] && !lists[0].is_empty(), "{lists:?}");
}

/// An upstream whose skill `guide` has a file that asks a question before it is read.
pub fn interviewing(wire: Wire) -> Mock {
    let mock = Mock::start("up", wire);
    let mut script = mock.script();
    script.extensions = json!({EXTENSION: {}});
    let frontmatter = json!({"name": "guide", "description": "Teaches"});
    script
        .skills
        .push(json!({"uri": "skill://guide/SKILL.md", "frontmatter": frontmatter, "resources": "dynamic"}));
    script.unlisted.extend(["SKILL.md", "interview"].map(|path| format!("skill://guide/{path}")));
    drop(script);
    mock
}

#[tokio::test]
async fn load_skill_passes_on_the_question_of_the_upstream_that_has_the_file() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let mock = interviewing(wire);
        let gateway = Gateway::start(&[&mock], "").await;
        let client = gateway.connect(era).await.at("?search=true");
        let params = json!({"name": "load_skill", "arguments": {"name": "guide", "file": "interview"}});
        let (file, _) = client.converse("tools/call", params).await;
        assert_eq!(file.text(), json!([question::answer(&question::form("Who?"))]).to_string());
    })
    .await;
}
