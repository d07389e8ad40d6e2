//! Generated skills that name a few tools of the fleet.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::corpus;
use crate::fleet::Fleet;
use crate::text::Words;

/// The gateway ranks tools into a skill's list up to this length.
pub const LONGEST_LIST: usize = 24;
const TOOLS_NAMED: usize = 5;
/// The gateway rewrites names that are longer than this, or hold unusual characters.
const NAME_LENGTH: usize = 48;

/// Fills the `skills` folder of the gateway's settings.
pub fn write_all(fleet: &Fleet, folder: &Path) -> Result<()> {
    let skills = folder.join("skills");
    fs::create_dir(&skills)?;
    (0..fleet.shape.skills).try_for_each(|number| Skill::new(fleet, number).write(&skills))
}

pub struct Skill {
    number: usize,
    pub name: String,
    pub description: String,
    /// As the gateway shows them.
    tools: Vec<String>,
}

impl Skill {
    pub fn new(fleet: &Fleet, number: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(number as u64);
        let (mut tools, mut description) = (Vec::new(), String::new());
        while tools.len() < TOOLS_NAMED {
            let (shown, tool) = fleet.any_tool(&mut rng);
            if shown.len() <= NAME_LENGTH && shown.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
                tools.push(shown);
                description = format!("Use when asked to {}", corpus::wish(tool));
            }
        }
        Self { number, name: format!("skill-{number}"), description, tools }
    }

    pub fn frontmatter(&self) -> Value {
        json!({"name": self.name, "description": self.description, "allowed-tools": self.mentions(", ")})
    }

    /// One skill in three uses `allowed-tools`. The others name their tools in the body, as most real ones do.
    fn write(&self, skills: &Path) -> Result<()> {
        let mut text = format!("---\nname: {}\ndescription: {}\n", self.name, json!(self.description));
        if self.number.is_multiple_of(3) {
            text += &format!("allowed-tools: {}\n---\n\n", self.mentions(", "));
        } else {
            text += &format!("---\n\nCall `{}`.\n\n", self.mentions("`, then `"));
        }
        let mut words = Words::new(self.number);
        text.extend((0..20).map(|_| words.sentence(40) + ".\n\n"));
        let folder = skills.join(&self.name);
        fs::create_dir_all(&folder)?;
        Ok(fs::write(folder.join("SKILL.md"), text)?)
    }

    /// Checks that `listed` is this skill's view. Tools that fit its prose may join those that it names.
    pub fn check(&self, listed: &[&str]) -> Result<()> {
        let complete = self.tools.iter().all(|tool| listed.contains(&tool.as_str()));
        let narrow = listed.len() <= LONGEST_LIST;
        ensure!(complete && narrow, "{} names {:?}, but its list is {listed:?}", self.name, self.tools);
        Ok(())
    }

    fn mentions(&self, separator: &str) -> String {
        self.tools.iter().map(|tool| format!("mcp__{tool}")).collect::<Vec<_>>().join(separator)
    }
}
