mod evidence;
mod loading;
mod properties;
mod resolving;
mod serving;

use std::fs;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::config::SkillMapping;
use crate::view::facts::{ServerFacts, ToolFacts};

struct Catalog {
    tools: Vec<Arc<ToolFacts>>,
    resolver: Resolver,
}

impl Catalog {
    fn new() -> Self {
        let many: Vec<_> = (0..30).map(|n| format!("panel_{n}")).chain(["silence_alert".into()]).collect();
        Self::of(&[
            ("forge", "Code Host", "list_issues create_issue get_issue search merge_request_approve"),
            ("tracker", "tickets", "list_issues close_sprint"),
            ("browser", "", "page_open page_screenshot click"),
            ("weather", "", "get_forecast"),
            ("charts", "", &many.join(" ")),
        ])
    }

    /// Takes each server's name, its alias and its tools.
    fn of(offers: &[(&str, &str, &str)]) -> Self {
        let summary = |(server, &(name, alias, names)): (usize, &(&str, &str, &str))| {
            let tool = |tool: &str| ToolFacts {
                server,
                name: tool.into(),
                shown: format!("{name}__{tool}"),
                description: tool.replace('_', " "),
                ..ToolFacts::default()
            };
            let facts = ServerFacts { name: name.into(), aliases: vec![alias.into()] };
            Arc::new(Summary::new(facts, names.split(' ').map(tool).map(Arc::new).collect()))
        };
        let resolver = Resolver::new(offers.iter().enumerate().map(summary).collect());
        Self { tools: resolver.tools.clone(), resolver }
    }

    fn resolve(&self, skill: &Skill, mapping: Option<&SkillMapping>) -> Resolution {
        let group = |name: &str| (name == "pages").then(|| vec![7, 8]);
        self.resolver.resolve(skill, mapping, &group, &mut Rankings::default())
    }

    /// The shown names, in order and with spaces between them.
    fn names(&self, resolution: &Resolution) -> String {
        let mut names: Vec<_> = resolution.tools.iter().map(|(tool, _)| &*self.tools[*tool].shown).collect();
        names.sort_unstable();
        names.join(" ")
    }

    /// The same, of the tools that the skill names.
    fn named(&self, resolution: &Resolution) -> String {
        let mut named = resolution.clone();
        named.tools.retain(|(_, reason)| matches!(reason, Reason::Named { .. }));
        self.names(&named)
    }

    fn view(&self, skill: &Skill) -> String {
        self.names(&self.resolve(skill, None))
    }
}

fn skill(frontmatter: &str, body: &str) -> Skill {
    Skill::parse("job", &format!("---\n{frontmatter}\n---\n{body}")).unwrap()
}

fn markdown(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Does a job\n---\n\nSteps.\n")
}

fn folder<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    dir
}

fn load_from(dir: &TempDir) -> Library {
    load(&[dir.path().to_owned()])
}

#[track_caller]
fn assert_reported(library: &Library, text: &str) {
    assert!(
        library.problems.iter().any(|problem| problem.contains(text)),
        "{text} in {:#?}",
        library.problems
    );
}
