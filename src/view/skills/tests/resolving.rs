use super::*;

const BROWSER: &str = "browser__click browser__page_open browser__page_screenshot";

#[test]
fn a_declaration_decides_exactly_and_a_mapping_overrides_it() {
    let catalog = Catalog::new();
    let rest =
        "allowed-tools: mcp__tracker__close_sprint\nmcp-server: browser\ndescription: Get the forecast";
    let declared = skill(
        &format!("metadata: {{mcp-tools: 'forge__*_issue', mcp-groups: pages}}\n{rest}"),
        "`get_forecast`",
    );
    assert_eq!(
        catalog.view(&declared),
        "browser__page_open browser__page_screenshot forge__create_issue forge__get_issue"
    );
    let mapping = SkillMapping { tools: vec!["*__cl?ck".into(), "[x]*".into()], groups: vec!["gone".into()] };
    let mapped = catalog.resolve(&declared, Some(&mapping));
    assert_eq!(catalog.names(&mapped), "browser__click");
    assert_eq!(mapped.tools[0].1.to_string(), r#"the config maps the skill to "*__cl?ck""#);
    assert_eq!(
        mapped.unresolved,
        [r#""[x]*" in the config matches no tool."#, r#""gone" is not the name of a group."#]
    );
}

#[test]
fn all_other_evidence_adds_up() {
    let all = skill(
        "allowed-tools: mcp__tracker__close_sprint\nmcp-server: browser",
        "Then call `get_forecast` of the Weather MCP.",
    );
    assert_eq!(Catalog::new().view(&all), format!("{BROWSER} tracker__close_sprint weather__get_forecast"));
}

#[test]
fn a_list_of_tools_is_joined_only_by_tools_that_the_text_calls_for() {
    let catalog = Catalog::new();
    let listed = "allowed-tools: mcp__forge__get_issue";
    assert_eq!(catalog.view(&skill(listed, "Sum it up.")), "forge__get_issue");
    assert_eq!(
        catalog.view(&skill(listed, "Then approve the merge request.")),
        "forge__get_issue forge__merge_request_approve"
    );
}

#[test]
fn a_declaration_that_matches_nothing_does_not_fall_through() {
    let declared = skill("metadata: {mcp-tools: Nothing}\nallowed-tools: mcp__browser__click", "");
    let resolution = Catalog::new().resolve(&declared, None);
    assert_eq!((resolution.tools.len(), resolution.unresolved.len()), (0, 1));
}

#[test]
fn every_spelling_of_a_tool_is_understood() {
    let catalog = Catalog::new();
    for written in [
        "mcp__tracker__list_issues",
        "mcp__Tracker-MCP-server__list-issues",
        "mcp__tickets__list_issues",
        "mcp__plugin_acme-kit_tracker__list_issues",
        "mcp__claude_ai_Tracker__list_issues",
        "mcp_tracker_list_issues",
        "Tracker:list_issues",
        "Tracker/list_issues",
        "tracker.list_issues",
        "tracker__list_issues",
        "mcp__toolcrib__tracker__list_issues",
        "mcp__gateway__tracker__list_issues",
    ] {
        for skill in [
            skill(&format!("allowed-tools: Read {written} Bash(git add:*)"), ""),
            skill(&format!("allowed-tools: Read, Bash(a, b),{written}"), ""),
            skill(&format!("allowed-tools: [Read, '{written}']"), ""),
            skill(&format!("metadata: {{mcp_tools: ['{written}']}}"), ""),
            skill(&format!("metadata: {{mcp-tools: '{written}'}}"), ""),
            skill("", &format!("First call **{written}**.")),
            skill("", &format!("Use `{written}(state)`")),
        ] {
            let resolution = catalog.resolve(&skill, None);
            assert_eq!(catalog.named(&resolution), "tracker__list_issues", "{written}: {:?}", skill.needs);
            assert!(resolution.unresolved.is_empty() && resolution.doubt().is_none(), "{resolution:?}");
        }
    }
    assert_eq!(catalog.view(&skill("allowed-tools: ['Code Host MCP/search']", "")), "forge__search");
    assert_eq!(catalog.view(&skill("mcp: {server: forge, tools: [search]}", "")), "forge__search");
}

#[test]
fn every_spelling_of_a_server_is_understood() {
    let catalog = Catalog::new();
    let entries = ["mcp__browser", "mcp__browser__*", "brow*:*", "mcp_brow*", "browser/*", "browser__*"];
    let fields =
        ["metadata: {mcp-server: browser}", "metadata: {mcp_servers: [browser]}", "mcp: {server: browser}"];
    for frontmatter in
        entries.map(|entry| format!("allowed-tools: {entry}")).iter().map(|s| &**s).chain(fields)
    {
        assert_eq!(catalog.view(&skill(frontmatter, "")), BROWSER, "{frontmatter}");
    }
    assert_eq!(catalog.view(&skill("", "Needs the Browser MCP server.")), BROWSER);
    assert_eq!(catalog.view(&skill("allowed-tools: '* mcp__toolcrib__*'", "")), "");
}

#[test]
fn sidecar_files_name_tools_and_servers() {
    let dir = folder(&[
        ("a/SKILL.md", &*markdown("a")),
        ("a/mcp.json", r#"{"browser": {"command": "never", "includeTools": ["page_*"]}, "weather": {},}"#),
        ("b/SKILL.md", &markdown("b")),
        (
            "b/agents/openai.yaml",
            "dependencies:\n  tools:\n    - {type: mcp, value: browser}\n    - {type: cli, value: forge}",
        ),
    ]);
    let views: Vec<_> = load_from(&dir).skills.iter().map(|skill| Catalog::new().view(skill)).collect();
    assert_eq!(views, ["browser__page_open browser__page_screenshot weather__get_forecast", BROWSER]);
}

#[test]
fn a_large_server_gives_its_most_relevant_tools_unless_all_are_asked_for() {
    let catalog = Catalog::new();
    let relevant = catalog.resolve(&skill("description: Silence an alert\nmcp-server: charts", ""), None);
    assert_eq!(catalog.tools[relevant.tools[0].0].name, "silence_alert");
    assert!(relevant.tools.len() <= 24 && relevant.doubt().is_none());
    assert_eq!(catalog.resolve(&skill("allowed-tools: mcp__charts__*", ""), None).tools.len(), 31);
}

#[test]
fn bare_names_follow_the_evidence() {
    let catalog = Catalog::new();
    for (frontmatter, body, expected) in [
        ("", "Call `get_forecast`.", "weather__get_forecast"),
        ("", "Call `page_open`, `click` and `page_screenshot`. Then search.", BROWSER),
        ("", "On the tracker, call `list_issues`.", "tracker__list_issues"),
        ("mcp-server: forge", "Call `list_issues` and search.", "forge__list_issues"),
        ("allowed-tools: list_issues close_sprint", "", "tracker__close_sprint tracker__list_issues"),
        ("allowed-tools: mcp__browser__click", "Sets `list_issues`.", "browser__click"),
        ("description: Zzz", "Call `list_issues`.", ""),
        ("description: Zzz", "Now `search` and `click`.", ""),
        ("description: Zzz", "```sh\nmake --quiet get_forecast\n```", ""),
    ] {
        let resolution = catalog.resolve(&skill(frontmatter, body), None);
        assert_eq!(catalog.named(&resolution), expected, "{frontmatter} {body}");
    }
}

#[test]
fn a_skill_for_an_absent_server_gets_nothing_and_says_why() {
    let catalog = Catalog::new();
    let body = "Call `list_issues`, `get_issue` and `create_issue`.";
    for frontmatter in [
        "description: Create and list issues in Planly",
        "description: Create and list issues\nmcp-server: planly",
        "description: Create and list issues\nallowed-tools: mcp__planly__list_issues",
        "description: Create and list issues in Planly\nallowed-tools: get_issue create_issue",
    ] {
        let resolution = catalog.resolve(&skill(frontmatter, body), None);
        assert_eq!(catalog.names(&resolution), "", "{frontmatter}");
        assert!(resolution.unresolved.iter().any(|sentence| sentence.contains("may be a tool of forge")));
    }
}

#[test]
fn a_guess_is_small_and_relevant() {
    let catalog = Catalog::new();
    let broad = catalog.resolve(&skill("description: Show the panels of a chart", ""), None);
    assert_eq!((broad.tools.len(), broad.doubt().is_some()), (16, true));
    assert_eq!(
        catalog.resolve(&skill("description: Write a sonnet about spring", ""), None),
        Resolution::default()
    );
}

#[test]
fn inline_skills_are_checked_and_bounded() {
    let catalog = Catalog::new();
    let inline = Skill::inline(&json!({ "name": "a", "allowed-tools": ["mcp__browser__click"] })).unwrap();
    assert_eq!((&*catalog.view(&inline), inline.entry()), ("browser__click", None));
    for (frontmatter, cause) in [
        (json!("a"), "an object"),
        (json!({ "description": "x" }), "`name`"),
        (json!({ "name": "a", "body": ["x"] }), "`body` of an inline skill must be a string"),
        (json!({ "name": "a", "body": "x".repeat(70_000) }), "65536 bytes"),
        (json!({ "name": "a", "allowed-tools": 1 }), "`allowed-tools`"),
        (json!({ "name": "a", "description": "x".repeat(20_000) }), "16384 bytes"),
        (json!({ "name": "a", "allowed-tools": "x ".repeat(300) }), "at most 128"),
    ] {
        assert!(Skill::inline(&frontmatter).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_skill_that_asks_for_too_much_is_told_so() {
    let names: Vec<_> = (0..9).map(|n| format!("s{n}")).collect();
    let nine: Vec<_> = names.iter().map(|name| (&**name, "", "ping")).collect();
    for (catalog, frontmatter, cause) in [
        (Catalog::new(), format!("mcp-tools: '{}'", "*?_?_?* ".repeat(300)), "too many broad patterns"),
        (Catalog::of(&nine), format!("mcp-servers: {}", names.join(",")), "more than 8 servers"),
    ] {
        let resolution = catalog.resolve(&skill(&frontmatter, ""), None);
        assert!(resolution.unresolved.iter().any(|sentence| sentence.contains(cause)), "{resolution:?}");
    }
}
