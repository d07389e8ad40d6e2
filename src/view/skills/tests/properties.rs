use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wildmatch::WildMatch;

use super::*;

/// Text made of the pieces that the parsers look for, and of any character.
fn text() -> impl Strategy<Value = String> {
    let pieces = [
        "---\n",
        "\n",
        "\r\n",
        " ",
        "  - ",
        ": ",
        ":",
        "name: ",
        "description: ",
        "allowed-tools: ",
        "metadata:\n  ",
        "mcp-tools: ",
        "mcp: ",
        "mcp__",
        "mcp_",
        "__",
        "*",
        "?",
        "`",
        "```",
        "(",
        ")",
        "[",
        "\"",
        "/",
        ".",
        "é",
        "\t",
        " MCP",
        "forge",
        "Browser",
        "list_issues",
        "click",
        "&a ",
        "1e3",
        "Never ",
        "without ",
        "delete",
        "。",
        "İ",
        ". ",
        "Model Context Protocol",
    ];
    let piece = prop_oneof![9 => prop::sample::select(pieces.to_vec()).prop_map(str::to_owned), 1 => "(?s)."];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_skill_that_loads_is_served_validly_and_resolves_alike_each_time(head in text(), body in text()) {
        let library = load_from(&folder(&[("a/SKILL.md", format!("---\n{head}\n---\n{body}"))]));
        prop_assert!(library.skills.len() == 1 || !library.problems.is_empty());
        for skill in &library.skills {
            serving::verify(skill);
            prop_assert_eq!(Catalog::new().resolve(skill, None), Catalog::new().resolve(skill, None));
        }
    }

    #[test]
    fn an_inline_skill_gives_each_tool_once(description in text(), body in text(), allowed in text(), server in text()) {
        let frontmatter = json!({ "name": "a", "description": description, "body": body, "allowed-tools": allowed, "mcp": server });
        let resolution = Catalog::new().resolve(&Skill::inline(&frontmatter).unwrap(), None);
        let tools: std::collections::HashSet<_> = resolution.tools.iter().map(|(tool, _)| tool).collect();
        prop_assert_eq!(tools.len(), resolution.tools.len());
    }

    #[test]
    fn a_pattern_finds_what_a_plain_scan_finds(pattern in "(\\*|\\*|\\?|_|e|s|issue|forge|1|\n){1,5}") {
        let catalog = Catalog::new();
        let matcher = WildMatch::new(&pattern);
        let expected: Vec<_> = (0..catalog.tools.len()).filter(|&t| matcher.matches(&catalog.tools[t].shown)).collect();
        prop_assert_eq!(catalog.resolver.shown(&pattern, &mut { usize::MAX }), expected);
    }

    #[test]
    fn a_uri_leads_back_to_its_file(name in "[^/.][^/]{0,80}", parts in prop::collection::vec("[^/.][^/]{0,9}", 0..3)) {
        let path = parts.join("/");
        prop_assert_eq!(parse_uri(&uri(&name, &path)), Some((name, path)));
    }
}
