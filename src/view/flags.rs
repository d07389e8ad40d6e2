//! Skills that an operator should look at, for `toolcrib check`, `toolcrib tools` and the dashboard.

use std::fmt;

use serde::{Serialize, Serializer};

use super::SkillEntry;
use crate::config::Config;

#[derive(Serialize)]
pub struct Flag {
    pub skill: String,
    pub kind: FlagKind,
    /// A clause.
    pub reason: String,
    pub next_step: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlagKind {
    /// The skill has no tools.
    Empty,
    /// It has some, which may be wrong or too few.
    Doubtful,
}

impl fmt::Display for FlagKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "empty",
            Self::Doubtful => "doubtful",
        })
    }
}

impl Serialize for FlagKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl SkillEntry {
    /// Absent if the skill's tools look right, or if the config says that it needs none.
    pub fn flag(&self, config: &Config) -> Option<Flag> {
        if config.skills.map.get(&self.name).is_some_and(|map| map.tools.is_empty() && map.groups.is_empty())
        {
            return None;
        }
        let unresolved = match self.resolution.unresolved.len() {
            0 => None,
            1 => Some("1 name did not resolve".to_owned()),
            names => Some(format!("{names} names did not resolve")),
        };
        let clauses: Vec<String> =
            self.resolution.doubt().map(String::from).into_iter().chain(unresolved).collect();
        (!clauses.is_empty()).then(|| Flag {
            skill: self.name.clone(),
            kind: if self.resolution.tools.is_empty() { FlagKind::Empty } else { FlagKind::Doubtful },
            reason: clauses.join(", and "),
            next_step: Flag::next_step(&self.name),
        })
    }
}

impl Flag {
    pub fn next_step(skill: &str) -> String {
        format!(
            "Paste the output of {} into the config, and edit it. `tools = []` says that a skill needs none.",
            map_command(skill)
        )
    }
}

/// The command that prints a skill's map. People paste it into a shell, and a skill's name is outside text.
pub(super) fn map_command(skill: &str) -> String {
    let joint = if skill.starts_with('-') { '=' } else { ' ' };
    format!("`toolcrib tools --skills{joint}{} --toml`", shlex::try_quote(skill).unwrap_or("NAME".into()))
}
