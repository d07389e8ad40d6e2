//! The demo's upstreams, groups and skills.

use std::io;
use std::path::Path;

use super::servers;
use crate::config::{self, Config};

/// Calls that work on a fresh demo, as a shown name and its arguments.
pub const TRY: &[(&str, &str)] = &[
    ("math__evaluate", r#"{"expression": "(2 + 3) * sqrt(16)"}"#),
    ("text__change_case", r#"{"text": "Many servers, one URL", "case": "kebab"}"#),
];

const SKILLS: [(&str, &str); 4] = [
    ("analyze-numbers", include_str!("skills/analyze-numbers/SKILL.md")),
    ("edit-draft", include_str!("skills/edit-draft/SKILL.md")),
    ("plan-deadline", include_str!("skills/plan-deadline/SKILL.md")),
    ("weekly-review", include_str!("skills/weekly-review/SKILL.md")),
];

const SETTINGS: &str = r#"
[skills]
dirs = ["skills"]

[groups.writing]
description = "Measure and edit text, and keep notes"
tools = ["text__*", "desk__*_note*"]
prompts = ["text__*"]

[groups.planning]
description = "Keep tasks and work out their dates"
tools = ["desk__*_task*", "dates__*"]
prompts = ["desk__*"]
resources = ["desk://*"]

[groups.numbers]
description = "Calculate, convert units and summarize data"
tools = ["math__*"]
resources = ["math://*"]
"#;

/// Starts the built-in servers on free loopback ports, and writes the skills into `dir`.
///
/// The servers run until the current runtime stops.
pub async fn start(dir: &Path) -> io::Result<Config> {
    for (name, text) in SKILLS {
        let folder = dir.join("skills").join(name);
        tokio::fs::create_dir_all(&folder).await?;
        tokio::fs::write(folder.join("SKILL.md"), text).await?;
    }
    let mut settings = SETTINGS.to_owned();
    for server in servers::all() {
        let name = server.name;
        let address = servers::listen(server).await?;
        settings += &format!("[upstreams.{name}]\nurl = 'http://{address}/mcp'\n");
    }
    config::from_toml(&settings, dir).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use rmcp::model::{CallToolRequestParams, ProtocolVersion};
    use rmcp::transport::StreamableHttpClientTransport;
    use rmcp::{ClientLifecycleMode, ClientServiceExt};

    use super::*;
    use crate::config::Endpoint;

    /// With the suggested calls, these reach every server.
    const MORE: &[(&str, &str)] = &[
        ("dates__add_workdays", r#"{"date": "2027-01-29", "days": 10}"#),
        ("desk__search_notes", r#"{"query": "release"}"#),
        ("math__count_primes", r#"{"up_to": 10000000}"#),
    ];

    fn shown_names() -> Vec<String> {
        let names = |server: servers::Server| {
            server.tools.iter().map(|tool| format!("{}__{}", server.name, tool.name)).collect::<Vec<_>>()
        };
        servers::all().into_iter().flat_map(names).collect()
    }

    #[tokio::test]
    async fn the_official_client_can_make_every_suggested_call() {
        let dir = tempfile::tempdir().unwrap();
        let config = start(dir.path()).await.unwrap();
        for (shown, arguments) in TRY.iter().chain(MORE) {
            let (upstream, tool) = shown.split_once("__").unwrap();
            let Endpoint::Http(http) = &config.upstreams[upstream].endpoint else { panic!("not HTTP") };
            let transport = StreamableHttpClientTransport::from_uri(http.url.as_str());
            let lifecycle =
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
            let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
            assert!(client.list_all_tools().await.unwrap().iter().any(|listed| listed.name == tool));
            let call =
                CallToolRequestParams::new(tool).with_arguments(serde_json::from_str(arguments).unwrap());
            let result = client.call_tool(call).await.unwrap();
            assert!(result.is_error != Some(true) && result.structured_content.is_some(), "{result:?}");
        }
    }

    #[tokio::test]
    async fn skills_and_groups_name_real_tools() {
        let dir = tempfile::tempdir().unwrap();
        let config = start(dir.path()).await.unwrap();
        let names = shown_names();
        for pattern in config.groups.values().flat_map(|group| &group.tools) {
            let glob = wildmatch::WildMatch::new(pattern);
            assert!(names.iter().any(|name| glob.matches(name)), "{pattern}");
        }
        for (skill, _) in SKILLS {
            let text = std::fs::read_to_string(config.skills.dirs[0].join(skill).join("SKILL.md")).unwrap();
            let head: serde_json::Value = serde_saphyr::from_str(text.split("---").nth(1).unwrap()).unwrap();
            assert_eq!(head["name"], skill);
            for tool in head["allowed-tools"].as_str().unwrap().split_whitespace() {
                assert!(names.iter().any(|name| tool == format!("mcp__{name}")), "{tool}");
            }
        }
    }
}
