use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::embeddings::Cosine;

const TOOLS: [(&str, &str); 9] = [
    ("create_invoice", "Create an invoice for a customer."),
    ("create_invoice_reminder", "Create a reminder for an invoice. The invoice must exist."),
    ("listRepositories", "Shows what is hosted on GitLab."),
    ("git_log", "Shows the history of a git checkout."),
    ("forecast", "查询城市的天气预报"),
    ("dump_stacktrace", "Shows where a thread is."),
    ("draw_word_cloud", "Draws a picture."),
    ("about", ""),
    ("About", ""),
];

fn tool(name: &str, description: &str) -> ToolFacts {
    let (name, description) = (name.to_owned(), description.to_owned());
    ToolFacts { shown: format!("shop__{name}"), name, description, ..ToolFacts::default() }
}

fn tools() -> Vec<ToolFacts> {
    TOOLS.iter().map(|(name, description)| tool(name, description)).collect()
}

fn search(query: &str) -> Vec<Hit> {
    Index::build(&[], &tools(), &[]).search(query, 5, |_| true)
}

#[test]
fn the_best_tool_comes_first() {
    for (query, best) in [
        ("creating invoices", "create_invoice"),
        ("remind them of an invoice", "create_invoice_reminder"),
        ("repo", "listRepositories"),
        ("gitlab", "listRepositories"),
        ("GitLab", "listRepositories"),
        ("明天天气怎么样", "forecast"),
        ("城", "forecast"),
        ("stack trace", "dump_stacktrace"),
        ("wordcloud", "draw_word_cloud"),
    ] {
        assert_eq!(TOOLS[search(query)[0].tool].0, best, "{query}");
    }
}

#[test]
fn a_name_finds_its_tool_even_if_it_is_a_stop_word() {
    for (query, best) in [("about", "about"), (" `About`\r\n", "About"), ("SHOP__GIT_LOG", "git_log")] {
        let hit = search(query)[0];
        assert_eq!((TOOLS[hit.tool].0, hit.coverage), (best, 1.0));
    }
}

#[test]
fn parameters_servers_and_groups_are_searched() {
    let mut tools = tools();
    tools[1].properties = r#"{"dueDate": {"description": "A weekday"}}"#.into();
    tools[2].server = 1;
    let servers =
        [ServerFacts::default(), ServerFacts { name: "code".into(), aliases: vec!["forge".into()] }];
    let index = Index::build(&servers, &tools, &["billing".into()]);
    for (query, best) in [("due", 1), ("weekdays", 1), ("forge", 2), ("billing", 0)] {
        assert_eq!(index.search(query, 1, |_| true)[0].tool, best, "{query}");
    }
}

#[test]
fn scores_are_the_same_however_the_tools_are_cut_into_segments() {
    let mut tools = tools();
    tools[3].description = "invoice ".repeat(40);
    let context = vec!["billing".to_owned(); 5];
    let whole = Index::build(&[], &tools, &context);
    tools.iter_mut().enumerate().for_each(|(at, tool)| tool.server = at / 2);
    let cut = Index::build(&[], &tools, &context);
    for query in ["create an invoice", "shows billing", "About", "draws a pictrue"] {
        assert_ne!(whole.search(query, 9, |_| true), [], "{query}");
        assert_eq!(whole.search(query, 9, |_| true), cut.search(query, 9, |_| true), "{query}");
        assert_eq!(
            whole.read(query, |_| true).rank(9, &[]),
            cut.read(query, |_| true).rank(9, &[]),
            "{query}"
        );
    }
}

#[test]
fn coverage_tells_a_full_match_from_a_stray_word() {
    assert_eq!(search("create an invoice")[0].coverage, 1.0);
    assert!(search("translate a poem about an invoice into French")[0].coverage < 0.25);
    assert_eq!(search("查天气")[0].coverage, 1.0);
    assert_eq!(search("zebra"), []);
    assert_eq!(search(""), []);
}

#[test]
fn a_hidden_tool_takes_no_place_even_when_named() {
    let hits = Index::build(&[], &tools(), &[]).search("create_invoice", 1, |tool| tool != 0);
    assert_eq!(hits.iter().map(|hit| hit.tool).collect::<Vec<_>>(), [1]);
}

#[test]
fn the_end_of_a_huge_query_is_ignored() {
    let query = format!("invoice {} forecast", "很 ".repeat(1 << 20));
    assert_eq!(search(&query).iter().map(|hit| hit.tool).collect::<Vec<_>>(), [0, 1]);
}

fn find(query: &str, cosines: &[Option<f32>]) -> Found {
    Index::build(&[], &tools(), &[]).read(query, |_| true).rank(5, &evenly_spread(cosines))
}

/// For tools that are all equally far from the average tool.
fn evenly_spread(cosines: &[Option<f32>]) -> Vec<Option<Cosine>> {
    cosines.iter().map(|cosine| cosine.map(|query| Cosine { query, average: 0.0 })).collect()
}

/// Every tool is unrelated to the query, but for these.
fn cosines(related: &[(usize, Option<f32>)]) -> Vec<Option<f32>> {
    let mut cosines = vec![Some(0.0); TOOLS.len()];
    related.iter().for_each(|&(tool, cosine)| cosines[tool] = cosine);
    cosines
}

#[test]
fn each_kind_of_slip_is_undone() {
    for (typed, meant) in [
        ("craete an invoice", "create an invoice"),
        ("Invoce, please", "invoice, please"),
        ("remindder", "reminder"),
        ("foracast", "forecast"),
        ("chekouts", "checkout"),
        ("天气 hsitory", "天气 history"),
    ] {
        assert_eq!(find(typed, &[]).corrected.as_deref(), Some(meant), "{typed}");
    }
}

#[test]
fn a_correct_word_is_not_taken_for_a_typo() {
    // Each is one edit from a word of some tool.
    for query in ["threat", "drew", "could", "loud", "sword", "crate of pictures", "creating"] {
        assert_eq!(find(query, &[]).corrected, None, "{query}");
    }
}

#[test]
fn meaning_finds_a_tool_that_shares_no_word() {
    let found = find("will it rain", &cosines(&[(4, Some(0.7))]));
    assert_eq!((found.tools, found.weak), (vec![4], false));
    let found = find("will it rain", &cosines(&[(4, Some(0.2))]));
    assert_eq!((found.tools, found.weak), (vec![4], true));
}

#[test]
fn a_model_whose_cosines_are_all_high_gives_the_same_answer() {
    for nearest in [0.2, 0.7] {
        let low = cosines(&[(4, Some(nearest)), (6, Some(0.15))]);
        let high: Vec<_> = low.iter().map(|cosine| cosine.map(|cosine| 0.75 + cosine / 4.0)).collect();
        assert_eq!(find("picture of rain", &low), find("picture of rain", &high));
    }
}

#[test]
fn a_name_comes_before_any_meaning_and_words_need_no_vector() {
    assert_eq!(find("git_log", &cosines(&[(3, Some(-1.0)), (4, Some(1.0))])).tools[0], 3);
    let found = find("history of a checkout", &cosines(&[(3, None), (4, Some(0.3))]));
    assert_eq!((found.tools, found.weak), (vec![3, 4], false));
}

#[test]
fn cosines_that_say_nothing_leave_the_ranking_to_words() {
    for cosine in [None, Some(0.3), Some(f32::NAN)] {
        assert_eq!(find("pay an invoice", &[cosine; TOOLS.len()]), find("pay an invoice", &[]));
    }
}

#[test]
fn a_tool_that_is_near_to_everything_gives_way() {
    let mut cosines = evenly_spread(&cosines(&[(4, Some(0.4))]));
    cosines[6] = Some(Cosine { query: 0.5, average: 0.3 });
    assert_eq!(Index::build(&[], &tools(), &[]).read("rain", |_| true).rank(5, &cosines).tools, [4, 6]);
}

#[test]
fn a_synonym_finds_a_tool_but_comes_after_the_word_itself() {
    let tools = [
        tool("remove_folder", "Removes a folder."),
        tool("delete_directory", "Deletes a directory."),
        tool("ping", "Checks the line. It leaves each folder alone."),
    ];
    let index = Index::build(&[], &tools, &[]);
    let find = |query| index.read(query, |_| true).rank(5, &[]);
    assert_eq!(find("delete a directory").tools, [1, 0]);
    assert_eq!(find("erase a folder").tools[..2], [0, 1]);
    assert!(!find("erase a folder").weak);
}

#[test]
fn a_missing_verb_is_no_weakness_but_a_passing_mention_is() {
    assert!(!find("launch a forecast", &[]).weak);
    let tools = [tool("watch", "Watches a page. It can send an email."), tool("ping", "")];
    let found = Index::build(&[], &tools, &[]).read("send an email", |_| true).rank(5, &[]);
    assert_eq!((found.weak, found.unknown), (true, vec!["email".to_owned()]));
}

const TEXT: &str = "((get|bug|Issue|issues|isue|repo|repository|repostiory|天气|[a-z]{1,5}|\\PC)[ _]?){0,6}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn results_are_ordered_bounded_and_free_of_input_order(
        catalog in prop::collection::btree_map(TEXT, TEXT, 0..20),
        query in TEXT,
        limit in 0..10_usize,
    ) {
        let mut tools: Vec<_> = catalog.iter().map(|(name, description)| tool(name, description)).collect();
        let hits = Index::build(&[], &tools, &[]).search(&query, limit, |_| true);
        prop_assert!(hits.len() <= limit && hits.is_sorted_by(|a, b| a.score >= b.score));
        prop_assert!(hits.iter().all(|hit| hit.score.is_finite() && (0.0..=1.0).contains(&hit.coverage)));

        tools.reverse();
        let mut again = Index::build(&[], &tools, &[]).search(&query, limit, |_| true);
        again.iter_mut().for_each(|hit| hit.tool = tools.len() - 1 - hit.tool);
        prop_assert_eq!(hits, again);
    }

    #[test]
    fn a_hidden_tool_is_like_none(
        catalog in prop::collection::vec((TEXT, TEXT, prop::option::weighted(0.95, -1.0..1.0_f32)), 0..12),
        shown in 0..12_usize,
        with_model: bool,
        query in TEXT,
    ) {
        let tools: Vec<_> = catalog.iter().map(|(name, description, _)| tool(name, description)).collect();
        let cosines: Vec<_> = catalog.iter().map(|(.., cosine)| cosine.filter(|_| with_model)).collect();
        let answer = |tools: &[ToolFacts]| {
            // One automatic group, named after all of them.
            let group = vec![tools.iter().map(|tool| format!("{} ", tool.name)).collect(); tools.len()];
            let mut found = Index::build(&[], tools, &group).read(&query, |tool| tool < shown).rank(12, &evenly_spread(&cosines));
            found.tools.sort_unstable();
            found
        };
        prop_assert_eq!(answer(&tools), answer(&tools[..shown.min(tools.len())]));
    }
}
