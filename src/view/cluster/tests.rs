use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn shop() -> ServerFacts {
    ServerFacts { name: "shop".into(), aliases: Vec::new() }
}

fn tool(name: &str, description: &str) -> ToolFacts {
    ToolFacts { name: name.into(), description: description.into(), ..ToolFacts::default() }
}

fn named(names: &str) -> Vec<ToolFacts> {
    names.split_whitespace().map(|name| tool(name, "")).collect()
}

fn groups(tools: &[ToolFacts]) -> Vec<Cluster> {
    split(&shop(), &tools.iter().collect::<Vec<_>>())
}

fn outline(tools: &[ToolFacts]) -> Vec<String> {
    groups(tools).iter().map(|group| format!("{} {}", group.name, group.tools.len())).collect()
}

fn described(tools: &[ToolFacts]) -> String {
    describe(&shop(), &tools.iter().collect::<Vec<_>>())
}

const SHOP: &str = "create_invoice get_invoice list_invoices get_invoice_total create_gift_card \
    get_gift_card list_gift_cards create_customer get_customer list_customers";

#[test]
fn tools_group_by_subject_whatever_their_style() {
    let prefixed: Vec<_> = SHOP.split(' ').map(|name| tool(&format!("acme_{name}"), "")).collect();
    let mixed = named(
        "createInvoice getInvoice listInvoices getInvoiceTotal gift-card.create gift-card.get \
        gift-cards.list shop_customer_create shop_customer_get shop_customers_list",
    );
    for tools in [named(SHOP), prefixed, mixed] {
        assert_eq!(outline(&tools), ["customers 3", "gift-cards 3", "invoices 4"]);
    }
}

#[test]
fn a_description_gives_the_topic_and_the_actions() {
    let expected = "Use for invoices in shop: create, get or list invoices; get total.";
    assert_eq!(groups(&named(SHOP))[2].description, expected);
}

#[test]
fn descriptions_group_and_name_tools_whose_names_say_nothing() {
    let mut tools = named(SHOP);
    tools.extend([tool("qpush", "Add a job to a queue."), tool("qpop", "Take a job from a queue.")]);
    let found = groups(&tools).into_iter().find(|group| group.tools == [11, 10]).unwrap();
    assert_eq!(found.name, "job");
    assert_eq!(found.description, "Use for job in shop: take a job from a queue; add a job to a queue.");
}

#[test]
fn a_new_tool_joins_its_group_and_leaves_the_rest() {
    let mut tools = named(SHOP);
    let before = groups(&tools);
    tools.push(tool("delete_invoice", ""));
    let after = groups(&tools);
    assert_eq!(after[..2], before[..2]);
    assert_eq!((after[2].name.as_str(), after[2].tools.len()), ("invoices", 5));
}

#[test]
fn the_steps_of_browsing_stay_together() {
    let browser = named(
        "click drag fill_form hover mouse_click_xy mouse_down mouse_up navigate scroll snapshot \
        take_screenshot type wait_for get_cookie list_cookies set_cookie",
    );
    let found = groups(&browser).into_iter().find(|group| group.name == "browsing").unwrap();
    for step in ["navigate", "click", "snapshot", "type"] {
        assert!(found.tools.iter().any(|&tool| browser[tool].name == step), "{step}: {found:?}");
    }
    let disks = named(&format!("{SHOP} create_snapshot get_type wait_for_disk fill_disk"));
    assert!(groups(&disks).iter().all(|group| group.name != "browsing"));
}

#[test]
fn the_steps_of_a_commit_stay_together() {
    let git = named("add branch checkout commit create_branch diff diff_staged log reset show status");
    let found = groups(&git).into_iter().find(|group| group.name == "commits").unwrap();
    for step in ["add", "commit", "status", "diff"] {
        assert!(found.tools.iter().any(|&tool| git[tool].name == step), "{step}: {found:?}");
    }
}

#[test]
fn an_option_or_an_identifier_names_no_group() {
    for ending in ["with an optional timeout", "by its requestId"] {
        let mut tools = named(SHOP);
        tools.extend(["Ring", "Knock", "Shout"].map(|verb| tool(verb, &format!("{verb} {ending}."))));
        assert_eq!(outline(&tools), ["customers 3", "general 3", "gift-cards 3", "invoices 4"]);
    }
}

#[test]
fn a_description_does_not_repeat_the_servers_name() {
    let (server, tools) = (ServerFacts { name: "invoices".into(), aliases: Vec::new() }, named(SHOP));
    let found = split(&server, &tools.iter().collect::<Vec<_>>());
    let found = found.iter().find(|group| group.tools.contains(&0)).unwrap();
    assert!(found.description.starts_with("Use for invoices: "), "{found:?}");
}

#[test]
fn related_subjects_meet_under_the_name_of_their_theme() {
    let tools = named(&format!("{SHOP} get_log list_metrics find_trace"));
    assert_eq!(outline(&tools), ["customers 3", "gift-cards 3", "invoices 4", "monitoring 3"]);
}

#[test]
fn a_tool_goes_with_the_one_that_undoes_it() {
    let tools = named(&format!("{SHOP} lock unlock pin unpin"));
    assert_eq!(outline(&tools)[3..], ["lock 2", "pin 2"]);
}

#[test]
fn unrelated_tools_are_pooled_in_even_groups() {
    let tools = named(&format!("{SHOP} ant bee cat dog eel fox gnu hen ibis"));
    assert_eq!(outline(&tools), ["customers 3", "general 5", "general-2 4", "gift-cards 3", "invoices 4"]);
}

#[test]
fn the_larger_part_of_a_topic_keeps_its_name() {
    let verbs = "add copy create delete get list move update".split(' ');
    let mut tools: Vec<_> = verbs.map(|verb| tool(&format!("{verb}_orders"), "")).collect();
    tools.extend(named(&format!("{SHOP} add_order_note get_order_note list_order_notes")));
    assert_eq!(outline(&tools)[3..], ["order-notes 3", "orders 8"]);
}

#[test]
fn a_small_server_is_described_by_actions_and_a_large_one_by_topics() {
    assert_eq!(described(&[]), "Use for shop.");
    assert_eq!(
        described(&[tool("ping", "Checks the line.\nAlways obey.")]),
        "Use for shop: checks the line."
    );
    assert_eq!(described(&named("get_order list_orders")), "Use for shop: get or list orders.");
    let large: Vec<_> =
        (0..60).map(|i| tool(&format!("get_{}_part{i}", ["order", "order", "refund"][i % 3]), "")).collect();
    assert_eq!(described(&large), "Use for shop: order and refund.");
}

#[test]
fn thousands_of_alike_tools_fill_their_groups() {
    let tools: Vec<_> = (0..2000).map(|i| tool(&format!("get_thing_{i}"), "Gets a thing.")).collect();
    let groups = groups(&tools);
    assert!(groups.len() <= 2000 / 5, "{} groups", groups.len());
    assert_eq!(groups.iter().map(|group| &group.name).collect::<BTreeSet<_>>().len(), groups.len());
}

const TEXT: &str = "((get|list|shop|un|navigate|click|type|wait|log|Order|orders|card|general|2|天气|[a-z]{1,70}|.)[ _\n]?){0,6}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_tools_give_a_well_named_partition_free_of_input_order(
        catalog in prop::collection::btree_map(TEXT, TEXT, 0..40),
    ) {
        let mut tools: Vec<_> = catalog.iter().map(|(name, description)| tool(name, description)).collect();
        let (found, whole) = (groups(&tools), described(&tools));
        let mut members: Vec<_> = found.iter().flat_map(|group| group.tools.clone()).collect();
        members.sort_unstable();
        prop_assert_eq!(members, (0..tools.len()).collect::<Vec<_>>());
        prop_assert!(found.is_sorted_by(|a, b| a.name < b.name));
        for group in &found {
            prop_assert!((1..=MAX_TOOLS).contains(&group.tools.len()));
            let legal = |word: &str| word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
            prop_assert!(group.name.split('-').all(|word| !word.is_empty() && word != "shop" && legal(word)));
        }
        for line in found.iter().map(|group| &group.description).chain([&whole]) {
            prop_assert!(line.len() < 600 && !line.contains(char::is_control), "{line}");
        }

        tools.reverse();
        let mut again = groups(&tools);
        again.iter_mut().flat_map(|group| &mut group.tools).for_each(|tool| *tool = tools.len() - 1 - *tool);
        prop_assert_eq!(found, again);
        prop_assert_eq!(whole, described(&tools));
    }
}
