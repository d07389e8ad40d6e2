//! The tools of a skill, with the reason for each.

use std::fmt;
use std::sync::Arc;

use super::Source;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resolution {
    /// Each tool once, by its index.
    pub tools: Vec<(usize, Reason)>,
    /// A sentence for each name that led to no tool.
    pub unresolved: Vec<String>,
    /// Whether the tools were ranked by the description alone.
    pub guess: bool,
}

impl Resolution {
    /// Why an operator should look at the list, if it is empty or doubtful.
    pub fn doubt(&self) -> Option<&'static str> {
        if self.tools.is_empty() {
            Some("no tool was found for it")
        } else if self.guess {
            Some("it names no server or tool, so its tools are a guess")
        } else {
            None
        }
    }
}

/// Why a tool is in a skill's view.
#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    /// The operator's mapping has this pattern or group.
    Mapped(Arc<str>),
    /// The skill names it, or a pattern or group that holds it.
    Named {
        written: Arc<str>,
        source: Source,
    },
    /// The skill names its server. `ranked` says that the server has too many tools to give them all.
    Server {
        written: Arc<str>,
        source: Source,
        ranked: bool,
    },
    Guess,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mapped(written) => write!(f, "the config maps the skill to {written:?}"),
            Self::Named { written, source } => write!(f, "{source} names {written:?}"),
            Self::Server { written, source, ranked } => {
                let rank = if *ranked { ", and this is among its most relevant tools" } else { "" };
                write!(f, "{source} names the server {written:?}{rank}")
            }
            Self::Guess => f.write_str("a guess from the skill's description"),
        }
    }
}
