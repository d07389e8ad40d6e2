//! The tools of a skill, with the reason for each.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Source, clip};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resolution {
    /// Each tool once, by its index.
    pub tools: Vec<(usize, Reason)>,
    /// A sentence for each name that led to no tool.
    pub unresolved: Vec<String>,
}

impl Resolution {
    /// Why an operator should look at the list, if it is empty or doubtful.
    pub fn doubt(&self) -> Option<&'static str> {
        let is_guess = |(_, reason): &(usize, Reason)| matches!(reason, Reason::Ranked(Basis::Topic));
        let is_spoken = |(_, reason): &(usize, Reason)| matches!(reason, Reason::Ranked(Basis::Product(_)));
        if self.tools.is_empty() {
            Some("no tool was found for it")
        } else if self.tools.iter().any(is_guess) {
            Some("a server was guessed from its subject alone")
        } else if self.tools.iter().all(is_spoken) {
            Some("it names a product but no MCP server or tool, so its tools are a guess")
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
    /// The skill names it, or a pattern, group or small server that holds it.
    Named { written: Arc<str>, source: Source },
    /// The skill names a tool that its server lacks, and this one has the most similar name.
    Successor { written: Arc<str>, source: Source },
    /// It is among the tools of its server that best fit the skill's text.
    Ranked(Basis),
}

/// The clearest sign that a skill uses a server.
#[derive(Debug, Clone, PartialEq)]
pub enum Basis {
    /// It names some of the server's tools.
    Tools,
    Server {
        written: Arc<str>,
        source: Source,
    },
    /// It speaks of the server's product.
    Product(Arc<str>),
    /// Its words are those of the server's tools.
    Topic,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mapped(written) => write!(f, "the config maps the skill to {written:?}"),
            Self::Named { written, source } => write!(f, "{source} names {written:?}"),
            Self::Successor { written, source } => {
                write!(f, "{source} names {written:?}, which its server lacks, and this is the closest tool")
            }
            Self::Ranked(basis) => write!(f, "{basis}, and this is among its most relevant tools"),
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tools => f.write_str("the skill uses other tools of this server"),
            Self::Server { written, source } => write!(f, "{source} names the server {written:?}"),
            Self::Product(name) => write!(f, "the skill speaks of {name:?}"),
            Self::Topic => f.write_str("the server is a guess from the skill's subject"),
        }
    }
}

/// A resolution in progress.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub tools: IndexMap<usize, Reason, foldhash::fast::RandomState>,
    /// By the name in small letters.
    unresolved: IndexMap<String, String>,
}

impl Draft {
    /// Adds tools, of which each keeps its first reason. Says whether there were any.
    pub fn add(&mut self, tools: impl IntoIterator<Item = usize>, reason: &Reason) -> bool {
        let mut any = false;
        for tool in tools {
            self.tools.entry(tool).or_insert_with(|| reason.clone());
            any = true;
        }
        any
    }

    pub fn miss(&mut self, written: &str, why: &str) {
        self.unresolved
            .entry(written.to_lowercase())
            .or_insert_with(|| format!("{:?} {why}.", clip(written, 200)));
    }

    pub fn remark(&mut self, sentence: &str) {
        self.unresolved.insert(sentence.to_owned(), sentence.to_owned());
    }

    pub fn finish(self) -> Resolution {
        let (tools, unresolved) = (self.tools.into_iter().collect(), self.unresolved.into_values().collect());
        Resolution { tools, unresolved }
    }
}
