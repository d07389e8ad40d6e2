//! Signs that a skill does its job without MCP tools: with commands, with an API, or by giving advice.

use super::{Zone, is_among, plain_words};

const SHELLS: [&str; 7] = ["bash", "sh", "shell", "zsh", "console", "powershell", "cmd"];
const API_SIGNS: [&str; 9] =
    ["_KEY", "_TOKEN", "://api.", "/api/", "curl ", "pip install", "npm install", "import ", "Bearer "];
const OTHER_MEANS: &str = "cli sdk api script scripts curl guide guidance guidelines patterns practices \
    conventions syntax writing explain teach learn tutorial style tone";

/// Only `SKILL.md` counts.
#[derive(Debug, Default)]
pub struct Means {
    /// Shell blocks, and sentences that speak of a CLI or run a script.
    pub commands: u32,
    /// Lines with a command's option, such as `--json`.
    pub options: u32,
    pub speaks_of_mcp: bool,
    /// Lines that install or import a package, or that hold the name of an API key or the URL of an API.
    pub api_calls: u32,
    /// Whether the name or the description speaks of a CLI, an SDK or a guide.
    pub is_about_other_means: bool,
}

impl Means {
    pub(super) fn add_block(&mut self, language: &str) {
        self.commands += u32::from(SHELLS.contains(&language));
    }

    pub(super) fn add_line(&mut self, line: &str) {
        self.options += u32::from(
            line.match_indices(" --").any(|(at, _)| line[at + 3..].starts_with(char::is_alphabetic)),
        );
        self.speaks_of_mcp |= line.contains("MCP") || line.contains("mcp");
        self.api_calls += u32::from(API_SIGNS.iter().any(|sign| line.contains(sign)));
    }

    pub(super) fn add_sentence(&mut self, sentence: &str, zone: Zone) {
        self.commands += u32::from(sentence.contains("CLI") || sentence.contains("scripts/"));
        self.is_about_other_means |=
            zone < Zone::Body && plain_words(sentence).any(|word| is_among(word, OTHER_MEANS));
    }
}
