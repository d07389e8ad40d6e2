//! Skills that name their servers and tools loosely, or not at all.

use super::*;

fn catalog() -> Catalog {
    Catalog::of(&[
        (
            "tracker",
            "",
            "zendo_search zendo_get_ticket zendo_add_comment zendo_update_ticket zendo_delete_ticket",
        ),
        ("manuals", "", "resolve-library-id query-docs"),
        ("surfer", "", "navigate click run_code_unsafe"),
        ("surfer-community", "", "surf_to surf_click"),
        ("memory", "", "create_entities search_nodes"),
        ("ledger-test", "", "query"),
        ("ledger-live", "", "query"),
    ])
}

/// The servers that a skill with this body gets tools of.
fn servers(body: &str) -> String {
    let view = catalog().view(&skill("description: A job", body));
    let mut servers: Vec<_> =
        view.split_whitespace().filter_map(|tool| Some(tool.split_once("__")?.0)).collect();
    servers.dedup();
    servers.join(" ")
}

#[test]
fn a_server_is_found_however_it_is_spoken_of() {
    for body in [
        "Use the Zendo MCP.",
        "Needs `mcp-zendo`.",
        "Install mcp-server-tracker first.",
        "Work with ZendoMCP.",
        "Zendo via MCP.",
        "Uses the Zendo Model Context Protocol server.",
        "Search Zendo for what is late.",
        "在 Zendo MCP 中搜索",
        "Call `mcp__GATEWAY__zendo_get_ticket`.",
        "Never guess: call `mcp__tracker__zendo_search`.",
        "Call mcp_desk:zendo_get_ticket.",
        "Call mcp_my_help_desk_zendo_get_ticket.",
    ] {
        assert_eq!(servers(body), "tracker", "{body}");
    }
}

#[test]
fn every_server_in_a_list_of_them_is_used() {
    for body in [
        "Needs these MCP servers: Zendo, manuals and Surfer.",
        "## Required MCP servers\n- `tracker`\n- manuals: for docs\n- **Surfer**",
    ] {
        assert_eq!(servers(body), "manuals surfer tracker", "{body}");
    }
}

#[test]
fn a_skill_that_is_named_after_a_server_uses_it() {
    let named = Skill::parse("memory", "---\ndescription: Keep what I say\n---\n").unwrap();
    assert_eq!(catalog().view(&named), "memory__create_entities memory__search_nodes");
}

#[test]
fn a_product_in_passing_is_no_server() {
    for body in [
        "Shrink a PNG to fit as a Zendo avatar.",
        "Do not use the Zendo MCP.",
        "Use the web instead of the Zendo MCP.",
        "Needs `codebase-memory-mcp`.",
        "Make a Zendo avatar.",
        "Reduce the memory that it takes.",
        "Run the Zendo CLI.\n```sh\nzendo ticket list\n```",
    ] {
        assert_eq!(servers(body), "", "{body}");
    }
}

#[test]
fn of_two_servers_of_one_product_the_evidence_picks_one() {
    assert_eq!(servers("Use the Surfer MCP."), "surfer");
    assert_eq!(servers("Use the Surfer MCP. Call `surf_to` and `surf_click`."), "surfer-community");
    assert_eq!(servers("Call `mcp__ledger-test__query` on the Ledger MCP."), "ledger-test");
}

#[test]
fn a_risky_tool_is_given_only_where_the_text_calls_for_it() {
    for (body, tool, is_given) in [
        ("Read the ticket with the Zendo MCP.", "delete_ticket", false),
        ("Read the ticket with the Zendo MCP.", "update_ticket", false),
        ("Edit the ticket with the Zendo MCP.", "update_ticket", true),
        ("Remove each spam ticket with the Zendo MCP.", "delete_ticket", true),
        ("Read the ticket with the Zendo MCP. Remove blank lines.", "delete_ticket", false),
        ("Use the Zendo MCP. Never delete a ticket.", "delete_ticket", false),
        ("Use the Zendo MCP. Do not call `mcp__tracker__zendo_delete_ticket`.", "delete_ticket", false),
        ("Use the Zendo MCP. Never call `zendo_delete_ticket` without asking.", "delete_ticket", true),
        ("Use the Zendo MCP. `zendo_delete_ticket` must never be called.", "delete_ticket", false),
        ("Use the Zendo MCP. You must never\ncall `zendo_add_comment`.", "add_comment", false),
        (
            "Use the Zendo MCP.\n## Forbidden tools\n- `zendo_search`\n- `zendo_delete_ticket`",
            "delete_ticket",
            false,
        ),
        ("Do not skip `mcp__tracker__zendo_delete_ticket`.", "delete_ticket", true),
        ("Never call `mcp__tracker__zendo_delete_ticket` more than once.", "delete_ticket", true),
        ("If you don't need a ticket, remove it with the Zendo MCP.", "delete_ticket", true),
        ("Give a clear view of each ticket with the Zendo MCP.", "delete_ticket", false),
        ("Find who deleted the ticket with the Zendo MCP.", "delete_ticket", false),
        ("Edit a report on tickets with the Zendo MCP. Do not modify anything.", "update_ticket", false),
        ("Read comments with the Zendo MCP. This is read-only.", "add_comment", false),
        ("Run code with the Surfer MCP.", "run_code_unsafe", false),
        ("Call `run_code_unsafe` of the Surfer MCP.", "run_code_unsafe", true),
    ] {
        let view = catalog().view(&skill("description: A job", body));
        assert!(!view.is_empty() && view.contains(tool) == is_given, "{body}: {view}");
    }
}

#[test]
fn a_renamed_tool_is_replaced_by_its_successor() {
    let catalog = catalog();
    let resolution = catalog.resolve(&skill("allowed-tools: mcp__manuals__get-library-docs", ""), None);
    let (tool, reason) = &resolution.tools[0];
    assert_eq!(catalog.tools[*tool].name, "query-docs");
    assert!(matches!(reason, Reason::Successor { .. }) && resolution.unresolved.is_empty(), "{resolution:?}");
    let exact = catalog.resolve(&skill("metadata: {mcp-tools: mcp__manuals__get-library-docs}", ""), None);
    assert_eq!((exact.tools.len(), exact.unresolved.len()), (0, 1));
}

#[test]
fn the_other_pages_of_a_skill_count_unless_they_are_for_people_or_another_skill() {
    let (page, stray) = ("\u{feff}Call `mcp__manuals__query-docs`.\r\n", "Call `mcp__memory__search_nodes`.");
    let dir = folder(&[
        ("a/SKILL.md", "---\ndescription: A job\n---\nFollow references/steps.md\n"),
        ("a/references/Steps.MD", page),
        ("a/CHANGELOG.md", stray),
        ("a/inner/SKILL.md", stray),
        ("a/inner/more.md", stray),
    ]);
    let catalog = catalog();
    let resolution = catalog.resolve(&load_from(&dir).skills[0], None);
    assert_eq!(catalog.named(&resolution), "manuals__query-docs");
    assert_eq!(
        resolution.tools[0].1.to_string(),
        r#""references/Steps.MD" names "mcp__manuals__query-docs""#
    );
    assert!(!catalog.names(&resolution).contains("memory"));
}
