//! Scores search on public data. `TOOLCRIB_DATA` names its folder, and `TOOLCRIB_MODEL_DIR` the model's:
//! `cargo test --test scores -- --ignored --nocapture`.
//!
//! Each set has a part to tune on and a part to test on. The floors are those of the second.

mod data_support;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use data_support::{Catalog, data, mean};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toolcrib::embeddings::{Model, Vector};
use toolcrib::view::search::{Found, Index, texts_to_embed};

static MODEL: LazyLock<Model> = LazyLock::new(|| {
    let folder =
        std::env::var_os("TOOLCRIB_MODEL_DIR").expect("set TOOLCRIB_MODEL_DIR to the model's folder");
    Model::load(Path::new(&folder)).unwrap()
});
static BY_WORDS: LazyLock<Finder> = LazyLock::new(|| Finder::by_words("catalog"));
static WITH_MODEL: LazyLock<Finder> = LazyLock::new(|| Finder::with_model("catalog"));

#[test]
#[ignore = "needs the public data set"]
fn words_find_the_tools_that_tasks_need() {
    let (test, all) = task_recall(&Finder::by_words("search/catalog"));
    assert!(test >= 0.68 && all >= 0.68);
}

#[test]
#[ignore = "needs the public data set and the model"]
fn the_model_finds_more_of_the_tools_that_tasks_need() {
    let (test, all) = task_recall(&Finder::with_model("search/catalog"));
    assert!(test >= 0.69 && all >= 0.69);
}

#[test]
#[ignore = "needs the public data set and the model"]
fn the_model_serves_more_everyday_requests_than_words() {
    let (words, model) = (recall(&BY_WORDS, "everyday"), recall(&WITH_MODEL, "everyday"));
    assert!(words >= 0.62 && model >= words + 0.08);
}

#[test]
#[ignore = "needs the public data set and the model"]
fn a_typo_does_not_lose_the_tool() {
    assert!(recall(&BY_WORDS, "typos") >= 0.9);
    assert!(recall(&WITH_MODEL, "typos") >= 0.9);
}

#[test]
#[ignore = "needs the public data set and the model"]
fn a_match_is_mostly_called_weak_when_no_tool_fits() {
    for (finder, servers, least_unserved, most_found) in [
        (&*BY_WORDS, 71, 0.66, 0.22),
        (&*WITH_MODEL, 71, 0.66, 0.22),
        (&*BY_WORDS, 6, 0.88, 0.5),
        (&*WITH_MODEL, 6, 0.88, 0.42),
    ] {
        let [_, (unserved, found)] = ["tuning", "test"].map(|part| {
            let unserved =
                requests(part, "unserved").into_iter().map(|r| f64::from(r.ask(finder, servers).0.weak));
            let everyday = requests(part, "everyday").into_iter().map(|r| r.ask(finder, servers));
            let found = everyday.filter(|(_, place)| place.is_some()).map(|(found, _)| f64::from(found.weak));
            let (unserved, found) = (mean(unserved), mean(found));
            println!(
                "weak, {part}, {servers} servers, {finder}: {unserved:.3} of unserved, {found:.3} of found"
            );
            (unserved, found)
        });
        assert!(unserved >= least_unserved && found <= most_found);
    }
}

#[test]
#[ignore = "needs the public data set and the model"]
fn every_tool_is_first_for_its_own_name() {
    for finder in [&BY_WORDS, &WITH_MODEL] {
        for tool in &finder.catalog.tools {
            let first = |query| &finder.catalog.tools[finder.find(query, |_| true).tools[0]];
            assert_eq!(first(&tool.shown).shown, tool.shown);
            assert_eq!(first(&tool.name).name, tool.name);
        }
    }
}

/// These requests are in the tuning part, so this guards them and measures nothing.
#[test]
#[ignore = "needs the public data set and the model"]
fn one_word_does_not_take_over_among_common_servers() {
    let common = ["playwright", "filesystem", "memory", "slack-legacy", "fetch", "time"];
    for (finder, query, places, tool) in [
        (&WITH_MODEL, "open a website", 1, "browser_navigate"),
        (&WITH_MODEL, "save text to disk", 1, "write_file"),
        (&WITH_MODEL, "remember that I prefer tabs", 8, "add_observations"),
        (&BY_WORDS, "open a website", 1, "browser_navigate"),
        (&BY_WORDS, "send a slack message", 1, "slack_post_message"),
    ] {
        let Catalog { servers, tools } = &finder.catalog;
        let found = finder.find_up_to(places, query, |server| common.contains(&&*servers[server].name));
        assert!(found.tools.iter().any(|found| tools[*found].name == tool), "{query}");
    }
}

/// Recall@5 on the test part of a set of requests.
fn recall(finder: &Finder, set: &str) -> f64 {
    let [_, test] = ["tuning", "test"].map(|part| {
        let places: Vec<_> = requests(part, set).iter().map(|r| r.ask(finder, usize::MAX).1).collect();
        let first = mean(places.iter().map(|place| f64::from(*place == Some(0))));
        let recall = mean(places.iter().map(|place| f64::from(place.is_some())));
        println!("{set}, {part} ({}), {finder}: hit@1 {first:.3}, recall@5 {recall:.3}", places.len());
        recall
    });
    test
}

/// Recall@5 on every second task, which is the test part, and on them all.
fn task_recall(finder: &Finder) -> (f64, f64) {
    let recalls: Vec<_> =
        lines(&data("search/queries.jsonl")).iter().map(|task: &Task| task.recall(finder)).collect();
    let [tuning, test] = [0, 1].map(|first| mean(recalls.iter().copied().skip(first).step_by(2)));
    let all = mean(recalls);
    println!("LiveMCPBench, {finder}: recall@5 {tuning:.3} tuning, {test:.3} test, {all:.3} all");
    (test, all)
}

/// Searches as `find_tools` does.
struct Finder {
    catalog: Catalog,
    index: Index,
    vectors: Option<Vec<Vector>>,
}

impl Finder {
    fn by_words(folder: &str) -> Self {
        let catalog = Catalog::read(folder);
        Self {
            index: Index::build(&catalog.servers, &catalog.tools, &catalog.context()),
            catalog,
            vectors: None,
        }
    }

    fn with_model(folder: &str) -> Self {
        let finder = Self::by_words(folder);
        let Catalog { servers, tools } = &finder.catalog;
        let vectors = tools.iter().map(|tool| embed(texts_to_embed(&servers[tool.server], tool))).collect();
        Self { vectors: Some(vectors), ..finder }
    }

    /// The best five tools of the allowed servers.
    fn find(&self, query: &str, allowed: impl Fn(usize) -> bool) -> Found {
        self.find_up_to(5, query, allowed)
    }

    fn find_up_to(&self, limit: usize, query: &str, allowed: impl Fn(usize) -> bool) -> Found {
        let within = |tool: usize| allowed(self.catalog.tools[tool].server);
        let search = self.index.read(query, within);
        let cosines = self.vectors.as_ref().map(|vectors| {
            let tools = vectors.iter().enumerate().map(|(tool, vector)| within(tool).then_some(vector));
            embed(vec![(search.text().to_owned(), 1.0)]).cosines(&Vec::from_iter(tools))
        });
        search.rank(limit, &cosines.unwrap_or_default())
    }
}

impl std::fmt::Display for Finder {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.vectors.is_some() { "with the model" } else { "by words" })
    }
}

fn embed(texts: Vec<(String, f32)>) -> Vector {
    Vector::blend(texts.iter().map(|(text, weight)| (MODEL.embed(None, text).unwrap(), *weight))).unwrap()
}

/// See `tests/data/requests/README.md`.
#[derive(Deserialize)]
struct Request {
    request: String,
    #[serde(default)]
    tools: Vec<String>,
    #[serde(default)]
    without: Vec<String>,
}

impl Request {
    /// The answer, and the place in it of the first tool that serves. The catalog is cut down to so many
    /// servers, picked at random but for one that serves.
    fn ask(&self, finder: &Finder, most_servers: usize) -> (Found, Option<usize>) {
        let Catalog { servers, tools } = &finder.catalog;
        assert!(self.tools.iter().all(|name| tools.iter().any(|tool| tool.shown == *name)));
        let serving = tools.iter().find(|tool| self.tools.contains(&tool.shown)).map(|tool| tool.server);
        let mut kept: Vec<_> =
            (0..servers.len()).filter(|s| !self.without.contains(&servers[*s].name)).collect();
        fastrand::Rng::with_seed(self.request.bytes().map(u64::from).sum()).shuffle(&mut kept);
        kept.sort_by_key(|server| Some(*server) != serving);
        kept.truncate(most_servers);
        let found = finder.find(&self.request, |server| kept.contains(&server));
        let place = found.tools.iter().position(|tool| self.tools.contains(&tools[*tool].shown));
        (found, place)
    }
}

fn requests(part: &str, set: &str) -> Vec<Request> {
    lines(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/requests/{part}/{set}.jsonl")))
}

fn lines<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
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
    fn recall(&self, finder: &Finder) -> f64 {
        let catalog = &finder.catalog;
        let rankings: Vec<_> = self.steps.iter().map(|step| finder.find(step, |_| true).tools).collect();
        let mut seen = BTreeSet::new();
        let merged = (0..5).flat_map(|rank| rankings.iter().filter_map(move |tools| tools.get(rank)));
        let found: Vec<_> =
            merged.filter(|tool| seen.insert(**tool)).take(5).map(|tool| &catalog.tools[*tool]).collect();
        mean(self.tools.iter().map(|(server, name)| {
            let counts = |s| s == server || self.same_name_on.get(name).is_some_and(|on| on.contains(s));
            f64::from(found.iter().any(|t| t.name == *name && counts(&catalog.servers[t.server].name)))
        }))
    }
}
