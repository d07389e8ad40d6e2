//! Scores search on public data. `TOOLCRIB_DATA` names its folder:
//! `cargo test --test scores -- --ignored --nocapture`.

mod data_support;

use std::collections::{BTreeMap, BTreeSet};

use data_support::{Catalog, data, mean};
use serde::Deserialize;
use toolcrib::view::search::Index;

#[test]
#[ignore = "needs the public data set"]
fn search_finds_the_tools_that_tasks_need() {
    let catalog = Catalog::read("search/catalog");
    let tasks = std::fs::read_to_string(data("search/queries.jsonl")).unwrap();
    let tasks: Vec<Task> = tasks.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (label, context) in [("without", Vec::new()), ("with", catalog.context())] {
        let index = Index::build(&catalog.servers, &catalog.tools, &context);
        let recall = mean(tasks.iter().map(|task| task.recall(&catalog, &index)));
        println!("recall@5 over {} tasks, {label} group context: {recall:.3}", tasks.len());
        assert!(recall >= 0.67);
    }
}

#[test]
#[ignore = "needs the public data set"]
fn every_tool_is_first_for_its_own_name() {
    let catalog = Catalog::read("catalog");
    let index = Index::build(&catalog.servers, &catalog.tools, &catalog.context());
    for tool in &catalog.tools {
        let first = |query| &catalog.tools[index.search(query, 1, |_| true)[0].tool];
        assert_eq!(first(&tool.shown).shown, tool.shown);
        assert_eq!(first(&tool.name).name, tool.name);
    }
}

#[derive(Deserialize)]
struct Task {
    steps: Vec<String>,
    tools: Vec<(String, String)>,
    #[serde(default)]
    same_name_on: BTreeMap<String, Vec<String>>,
}

impl Task {
    /// The share of its tools among the first five, when the rankings of its steps take turns.
    fn recall(&self, catalog: &Catalog, index: &Index) -> f64 {
        let rankings: Vec<_> = self.steps.iter().map(|step| index.search(step, 5, |_| true)).collect();
        let mut seen = BTreeSet::new();
        let merged = (0..5).flat_map(|rank| rankings.iter().filter_map(move |hits| hits.get(rank)));
        let found: Vec<_> =
            merged.filter(|hit| seen.insert(hit.tool)).take(5).map(|hit| &catalog.tools[hit.tool]).collect();
        mean(self.tools.iter().map(|(server, name)| {
            let counts = |s| s == server || self.same_name_on.get(name).is_some_and(|on| on.contains(s));
            f64::from(found.iter().any(|t| t.name == *name && counts(&catalog.servers[t.server].name)))
        }))
    }
}
