//! Keys of `_meta`, the names of extensions, and the values that go with them.

use super::json::Val;

pub const PROGRESS_TOKEN: &str = "progressToken";
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// On a block of an agent's result: the name of the artifact or file that it holds.
pub const ARTIFACT: &str = "toolcrib/artifact";
pub const SKILLS: &str = "toolcrib/skills";
pub const GROUPS: &str = "toolcrib/groups";

pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
pub const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";

/// How the gateway introduces itself, to clients and to upstreams.
pub const IMPLEMENTATION: &str =
    concat!(r#"{"name":"toolcrib","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// The severity of a log message. Greater is more severe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(u8);

impl LogLevel {
    pub const NAMES: [&str; 8] =
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub const INFO: Self = Self(1);

    pub fn read(value: Val<'_>) -> Option<Self> {
        Self::parse(&value.as_str()?)
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::NAMES.iter().position(|known| *known == name).map(|index| Self(index as u8))
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES[usize::from(self.0)]
    }
}
