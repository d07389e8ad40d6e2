//! Real skills against a real catalog. `TOOLCRIB_DATA` names the folder of the public data set.
//!
//! `cargo test --test skills_data -- --ignored --nocapture` prints the figures and every view.

mod data_support;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use data_support::{Catalog, data, files, mean};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolcrib::view::skills::{self, Library, Rankings, Resolution, Resolver, Skill, Summary};

/// Model-labelled: the servers that a skill is right to get besides its `catalog_server` in `skills.json`.
const ALSO_RIGHT: &[(&str, &str)] = &[
    ("agent-issue-tracker", "github"),
    ("agent-pr-manager", "github"),
    ("fix-issue", "context7"),
    ("microsoft-docs", "context7"),
    ("notion-knowledge-capture", "notion"),
    ("notion-meeting-intelligence", "notion"),
    ("serena", "context7"),
    ("triage-issue", "atlassian"),
];

/// The weights were not fitted to the skills of every third repository, in order of name. That part is too small
/// to hold to a figure, since only six of its skills need nothing.
#[test]
#[ignore = "needs the public data set"]
fn labelled_skills_get_the_tools_that_they_need() {
    let (gateway, library) = (Gateway::new(), skills::load(&[data("labelled-skills/skills")]));
    let labels: Vec<Label> = json("labelled-skills/labels.json");
    let skill = |label: &Label| &**library.skills.iter().find(|skill| skill.name == label.name).unwrap();
    let all = || labels.iter().map(|label| (label, skill(label)));
    let repositories: BTreeSet<_> = labels.iter().map(|label| &label.repo).collect();
    let set_aside: BTreeSet<_> = repositories.into_iter().step_by(3).collect();
    gateway.score("the third that was set aside", all().filter(|(label, _)| set_aside.contains(&label.repo)));
    let score = gateway.score("all labelled skills", all());
    assert!(score.complete >= 0.85 && score.median <= 16 && score.wrong <= 0.06 && score.empty >= 0.6);
}

/// Model-written and model-labelled. Nothing may be tuned on them.
#[test]
#[ignore = "needs the public data set"]
fn short_skills_in_plain_prose_get_the_tools_that_they_need() {
    let labels =
        include_str!("data/prose-skills.jsonl").lines().map(|line| serde_json::from_str(line).unwrap());
    let parse = |label: Label| (Skill::parse(&label.name, &label.markdown).unwrap(), label);
    let skills: Vec<(Skill, Label)> = labels.map(parse).collect();
    let score = Gateway::new().score("plain prose", skills.iter().map(|(skill, label)| (label, skill)));
    assert!(score.complete >= 0.6 && score.median <= 16 && score.wrong <= 0.15 && score.empty >= 0.5);
}

#[test]
#[ignore = "needs the public data set"]
fn one_line_is_enough_to_find_a_server_and_its_tools() {
    let gateway = Gateway::new();
    let shop =
        "Check a shop page with the Playwright MCP. Go to the URL, click the product, take a screenshot";
    for (description, body, server, needs) in [
        (
            "Comment on Jira tickets and transition them to Done",
            "Check the link with `jira_get_all_projects`",
            "atlassian",
            "jira_get_all_projects jira_add_comment jira_transition_issue",
        ),
        (shop, "", "playwright", "browser_navigate browser_click browser_take_screenshot"),
        (
            "Show who is due to renew this month",
            "Search HubSpot for deals that close within 30 days",
            "hubspot",
            "hubspot-search-objects",
        ),
        ("Help", "Call mcp_msdocs:microsoft_docs_fetch", "microsoft-learn", "microsoft_docs_fetch"),
        ("Help", "Call `mcp__MCP_DOCKER__jira_create_issue`", "atlassian", "jira_create_issue"),
        ("Build the app with XcodeBuildMCP", "", "xcodebuildmcp", "build_sim"),
        ("Find my notes", "Needs `mcp-obsidian`", "obsidian", "obsidian_simple_search"),
        ("Model a chair in Blender via MCP", "", "blender", "execute_blender_code"),
        ("Help", "Call mcp__context7__get-library-docs", "context7", "query-docs"),
        ("Shrink a PNG to fit as a Slack emoji", "", "none", ""),
    ] {
        let list = gateway.list(
            &Skill::inline(&json!({ "name": "job", "description": description, "body": body })).unwrap(),
        );
        let is_fit = |tool: &&str| {
            tool.starts_with(&format!("{server}__"))
                && !["delete", "unsafe"].iter().any(|word| tool.contains(word))
        };
        let is_complete = needs.split_whitespace().all(|tool| list.contains(&*format!("{server}__{tool}")));
        assert!(
            is_complete && list.iter().all(is_fit) && list.len() <= 16,
            "{description}. {body}: {list:#?}"
        );
    }
}

#[test]
#[ignore = "needs the public data set"]
fn every_skill_loads_and_is_served_as_an_sdk_expects() {
    let library = library();
    println!("{}", library.problems.join("\n"));
    assert_eq!(library.skills.len(), 49);
    let invalid: Vec<_> = labels().into_iter().filter(|(_, label)| label["valid_yaml"] == false).collect();
    assert_eq!(library.problems.len(), invalid.len());
    for (name, _) in invalid {
        assert!(library.problems.iter().any(|problem| problem.contains(&format!("{name}/SKILL.md:"))));
    }
    for skill in &library.skills {
        let entry: rmcp::model::Skill = serde_json::from_str(skill.entry().unwrap()).unwrap();
        entry.validate().unwrap();
        let rmcp::model::SkillResources::Files(files) = entry.resources else { panic!("no manifest") };
        for file in files {
            let (name, path) = skills::parse_uri(&file.uri).unwrap();
            assert_eq!(name, skill.name);
            file.verify(&skill.read(&path).unwrap().bytes).unwrap();
        }
    }
}

/// A skill names a tool if it has `mcp__SERVER__TOOL`, or if the tool is on its `catalog_server` and the file has
/// its name as a whole token. A name of one word counts only in backticks.
#[test]
#[ignore = "needs the public data set"]
fn views_hold_the_tools_that_skills_name() {
    let (gateway, labels) = (Gateway::new(), labels());
    let catalog = &gateway.catalog;
    let (mut named, mut found) = (0, 0);
    for (name, view) in views(&gateway) {
        let text = fs::read_to_string(data("skills").join(&name).join("SKILL.md")).unwrap();
        let tokens: BTreeSet<_> = text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).collect();
        let qualified: BTreeSet<_> = tokens.iter().map(|token| token.to_lowercase()).collect();
        let tails: BTreeSet<_> = tokens.iter().filter_map(|token| Some(token.rsplit_once("__")?.1)).collect();
        for (index, tool) in catalog.tools.iter().enumerate() {
            let written = tails.contains(&*tool.name)
                || text.contains(&format!("`{}`", tool.name))
                || tool.name.contains(['_', '-']) && tokens.contains(&*tool.name);
            let own = labels[&name]["catalog_server"] == catalog.servers[tool.server].name;
            if own && written || qualified.contains(&format!("mcp__{}", tool.shown)) {
                named += 1;
                match view.tools.iter().any(|(other, _)| *other == index) {
                    true => found += 1,
                    false => println!("{name} lacks {}", tool.shown),
                }
            }
        }
    }
    println!("{found} of {named} named tools are in their skill's view");
    assert!(named > 150 && found * 100 >= named * 95);
}

#[test]
#[ignore = "needs the public data set"]
fn no_view_holds_a_tool_of_the_wrong_server() {
    let (gateway, labels) = (Gateway::new(), labels());
    let catalog = &gateway.catalog;
    let mut wrong = Vec::new();
    for (name, view) in views(&gateway) {
        println!("{name}");
        for (tool, reason) in &view.tools {
            let tool = &catalog.tools[*tool];
            let server = &*catalog.servers[tool.server].name;
            println!("  + {}: {reason}", tool.shown);
            if labels[&name]["catalog_server"] != server && !ALSO_RIGHT.contains(&(&name, server)) {
                wrong.push(format!("{name} has {}", tool.shown));
            }
        }
        view.unresolved.iter().for_each(|sentence| println!("  ? {sentence}"));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs the public data set"]
fn the_median_list_is_98_percent_smaller() {
    let mut bytes = BTreeMap::new();
    for (server, mut list) in files("catalog") {
        for tool in list["tools"].as_array_mut().unwrap() {
            tool.as_object_mut().unwrap().remove("icons");
            let shown = format!("{server}__{}", tool["name"].as_str().unwrap());
            bytes.insert(shown, tool.to_string().len() + server.len() + "__,".len());
        }
    }
    let (gateway, full) = (Gateway::new(), bytes.values().sum::<usize>());
    let size = |skill: &Skill| gateway.list(skill).into_iter().map(|tool| bytes[tool]).sum::<usize>();
    let mut sizes: Vec<_> = library().skills.iter().map(|skill| size(skill)).collect();
    sizes.sort_unstable();
    // Skills for absent servers have empty lists, which would flatter the figure on their own.
    let filled = &sizes[sizes.partition_point(|&size| size == 0)..];
    for sizes in [&sizes[..], filled] {
        let median = sizes[sizes.len() / 2];
        let saving = 100.0 - 100.0 * median as f64 / full as f64;
        println!("the median of {} lists is {median} of {full} bytes: {saving:.2}% smaller", sizes.len());
        assert!(saving >= 98.0);
    }
}

/// One upstream for each file, named after it and with no aliases.
struct Gateway {
    catalog: Catalog,
    resolver: Resolver,
}

impl Gateway {
    fn new() -> Self {
        let mut catalog = Catalog::read("catalog");
        // The gateway keeps each upstream's tools in order of name.
        catalog.tools.sort_by(|a, b| (a.server, &a.name).cmp(&(b.server, &b.name)));
        let summaries = catalog.servers.iter().enumerate().map(|(server, facts)| {
            let tools = catalog.tools.iter().filter(|tool| tool.server == server);
            Arc::new(Summary::new(facts.clone(), tools.cloned().map(Arc::new).collect()))
        });
        Self { resolver: Resolver::new(summaries.collect()), catalog }
    }

    fn resolve(&self, skill: &Skill) -> Resolution {
        self.resolver.resolve(skill, None, &|_| None, &mut Rankings::default())
    }

    /// The shown names of a skill's tools.
    fn list(&self, skill: &Skill) -> BTreeSet<&str> {
        self.resolve(skill).tools.iter().map(|(tool, _)| &*self.catalog.tools[*tool].shown).collect()
    }

    fn score<'a>(&self, title: &str, skills: impl Iterator<Item = (&'a Label, &'a Skill)>) -> Score {
        let (mut complete, mut sizes, mut wrong, mut empty) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (label, skill) in skills {
            let list = self.list(skill);
            let has = |(server, tool): &Tool| list.contains(&*format!("{server}__{tool}"));
            let is_met = |need: &Tool| {
                has(need)
                    || label
                        .equivalents
                        .get(&format!("{}/{}", need.0, need.1))
                        .is_some_and(|any| any.iter().any(has))
            };
            wrong.push(
                list.iter().any(|tool| !label.allowed_servers.contains(tool.split_once("__").unwrap().0)),
            );
            if label.needs.is_empty() {
                empty.push(list.is_empty());
            } else {
                complete.push(label.needs.iter().all(is_met));
                sizes.push(list.len());
            }
        }
        sizes.sort_unstable();
        let median = sizes[sizes.len() / 2];
        println!("{title}: the median list has {median} tools, and the longest {}", sizes[sizes.len() - 1]);
        let share = |what: &str, of: Vec<bool>| {
            println!("  {what}: {} of {}", of.iter().filter(|is| **is).count(), of.len());
            mean(of.into_iter().map(f64::from))
        };
        let (complete, wrong) = (share("complete", complete), share("with a tool of a wrong server", wrong));
        Score { complete, median, wrong, empty: share("need nothing and get nothing", empty) }
    }
}

struct Score {
    complete: f64,
    median: usize,
    wrong: f64,
    empty: f64,
}

/// A server and a tool's name on it.
type Tool = (String, String);

#[derive(Deserialize)]
struct Label {
    name: String,
    #[serde(default)]
    repo: String,
    #[serde(default)]
    markdown: String,
    needs: Vec<Tool>,
    equivalents: BTreeMap<String, Vec<Tool>>,
    allowed_servers: BTreeSet<String>,
}

fn library() -> Library {
    skills::load(&[data("skills")])
}

fn views(gateway: &Gateway) -> BTreeMap<String, Resolution> {
    library().skills.iter().map(|skill| (skill.name.clone(), gateway.resolve(skill))).collect()
}

fn labels() -> BTreeMap<String, Value> {
    let labels: Vec<Value> = json("skills.json");
    labels.into_iter().map(|label| (label["dir"].as_str().unwrap().to_owned(), label)).collect()
}

fn json<T: DeserializeOwned>(path: &str) -> T {
    serde_json::from_slice(&fs::read(data(path)).unwrap()).unwrap()
}
