//! Scores automatic groups on public data. `TOOLCRIB_DATA` names its folder:
//! `cargo test --test groups_data -- --ignored --nocapture`.

mod data_support;

use std::collections::{BTreeMap, BTreeSet};

use data_support::{Catalog, files, mean};
use toolcrib::view::cluster::{self, Cluster, MAX_TOOLS};
use toolcrib::view::facts::{ServerFacts, ToolFacts};

/// `TOOLCRIB_GROUPS_DATA` also scores other servers: an absolute path that holds `catalog` and `groups` folders.
#[test]
#[ignore = "needs the public data set"]
fn groups_agree_with_the_maintainers() {
    assert!(agreement(".") >= 0.81);
    // Nothing is known of other servers, so their score has no floor.
    if let Ok(other) = std::env::var("TOOLCRIB_GROUPS_DATA") {
        agreement(&other);
    }
}

/// Prints the B-cubed F of each server in a folder, and gives the mean.
fn agreement(folder: &str) -> f64 {
    let catalog = Catalog::read(&format!("{folder}/catalog"));
    let mut sizes = Vec::new();
    let scores = files(&format!("{folder}/groups")).into_iter().map(|(name, reference)| {
        let (server, tools) = catalog.by_server().find(|(server, _)| server.name == name).unwrap();
        let reference: BTreeMap<String, BTreeSet<String>> = serde_json::from_value(reference).unwrap();
        let groups = partition(server, &tools);
        sizes.extend(groups.iter().map(BTreeSet::len));
        let score = b_cubed(&groups, &reference);
        println!("B-cubed F of {name}: {score:.3}");
        score
    });
    let score = mean(scores);
    println!("mean B-cubed F in {folder:?}: {score:.3}; {:.3?}", Sizes::of(&sizes));
    score
}

#[test]
#[ignore = "needs the public data set"]
fn most_tools_are_in_groups_large_enough_for_a_job() {
    let catalog = Catalog::read("catalog");
    let sizes: Vec<_> =
        splits(&catalog).flat_map(|(_, groups)| groups).map(|group| group.tools.len()).collect();
    let sizes = Sizes::of(&sizes);
    println!("{sizes:.3?}");
    assert!(sizes.groups <= 230);
    assert!(sizes.tools_in_five_to_eight >= 0.65);
    assert!(sizes.groups_of_one_or_two <= 0.22);
}

#[test]
#[ignore = "needs the public data set"]
fn one_group_can_drive_a_browser() {
    let catalog = Catalog::read("catalog");
    for (name, steps) in [
        ("playwright", ["browser_navigate", "browser_click", "browser_snapshot"]),
        ("playwright-community", ["playwright_navigate", "playwright_click", "playwright_screenshot"]),
        ("chrome-devtools", ["navigate_page", "click", "take_snapshot"]),
    ] {
        let (server, tools) = catalog.by_server().find(|(server, _)| server.name == name).unwrap();
        let groups = partition(server, &tools);
        assert!(groups.iter().any(|group| steps.iter().all(|step| group.contains(*step))), "{groups:?}");
    }
}

#[test]
#[ignore = "needs the public data set"]
fn one_group_can_make_a_commit() {
    let catalog = Catalog::read("catalog");
    let (server, tools) = catalog.by_server().find(|(server, _)| server.name == "git").unwrap();
    let groups = partition(server, &tools);
    assert!(
        groups.iter().any(|group| group.contains("git_add") && group.contains("git_commit")),
        "{groups:?}"
    );
}

/// Takes each tool out in turn, and counts the groups that change when it comes back, besides its own.
#[test]
#[ignore = "needs the public data set"]
fn a_new_tool_disturbs_few_groups() {
    let catalog = Catalog::read("catalog");
    let mut disturbed = Vec::new();
    for (server, tools) in catalog.by_server().filter(|(_, tools)| tools.len() > MAX_TOOLS + 1) {
        let after = partition(server, &tools);
        for new in 0..tools.len() {
            let mut old = tools.clone();
            let name = &old.remove(new).name;
            let before = partition(server, &old);
            disturbed.push(after.iter().filter(|g| !g.contains(name) && !before.contains(g)).count());
        }
    }
    let average = mean(disturbed.iter().map(|&count| count as f64));
    let none = mean(disturbed.iter().map(|&count| f64::from(count == 0)));
    let most = disturbed.iter().max().unwrap();
    println!("{} additions changed {average:.2} other groups on average, {most} at most", disturbed.len());
    println!("{:.0}% changed no other group", 100.0 * none);
    assert!(average <= 0.7);
}

#[test]
#[ignore = "needs the public data set"]
fn real_groups_have_short_names_of_their_own() {
    let catalog = Catalog::read("catalog");
    let mut names = Vec::new();
    for (server, groups) in splits(&catalog) {
        for group in groups {
            let name = format!("{}-{}", server.name, group.name);
            println!("{name} ({}): {}", group.tools.len(), group.description);
            assert!(
                group.name.contains(|c: char| c.is_ascii_lowercase()) && group.name.len() <= 24,
                "{name}"
            );
            names.push(name);
        }
    }
    for documented in ["github-issues", "github-pull-requests", "playwright-browsing"] {
        assert!(names.iter().any(|name| name == documented), "{documented}");
    }
}

#[derive(Debug)]
struct Sizes {
    groups: usize,
    tools_in_five_to_eight: f64,
    groups_of_one_or_two: f64,
}

impl Sizes {
    fn of(sizes: &[usize]) -> Self {
        let by_tool = sizes.iter().flat_map(|&size| std::iter::repeat_n(size, size));
        Self {
            groups: sizes.len(),
            tools_in_five_to_eight: mean(by_tool.map(|size| f64::from(size >= 5))),
            groups_of_one_or_two: mean(sizes.iter().map(|&size| f64::from(size <= 2))),
        }
    }
}

/// The groups of each server that the gateway would split.
fn splits(catalog: &Catalog) -> impl Iterator<Item = (&ServerFacts, Vec<Cluster>)> {
    let large = catalog.by_server().filter(|(_, tools)| tools.len() > MAX_TOOLS);
    large.map(|(server, tools)| (server, cluster::split(server, &tools)))
}

/// Recall is capped at the largest size of a group. A tool in two reference groups takes the first.
fn b_cubed(groups: &[BTreeSet<String>], reference: &BTreeMap<String, BTreeSet<String>>) -> f64 {
    let (mut precision, mut recall) = (Vec::new(), Vec::new());
    for group in groups {
        for tool in group {
            let wanted = reference.values().find(|tools| tools.contains(tool)).unwrap();
            let shared = group.intersection(wanted).count() as f64;
            precision.push(shared / group.len() as f64);
            recall.push(shared / wanted.len().min(MAX_TOOLS) as f64);
        }
    }
    let (precision, recall) = (mean(precision), mean(recall));
    2.0 * precision * recall / (precision + recall)
}

fn partition(server: &ServerFacts, tools: &[&ToolFacts]) -> Vec<BTreeSet<String>> {
    let groups = cluster::split(server, tools);
    groups.iter().map(|group| group.tools.iter().map(|&i| tools[i].name.clone()).collect()).collect()
}
