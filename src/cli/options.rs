//! Options that several commands share.

use std::path::PathBuf;

use crate::config::{Config, Watched};
use crate::gateway::{Gateway, Incoming, Via};
use crate::telemetry::logs;
use crate::view::{Declaration, unknown};

/// What commands that print a report log: faults of children, and what they are waiting for.
pub const QUIET: &str =
    "toolcrib=error,toolcrib::progress=info,toolcrib::upstream::mcp::transport::stdio=warn";

#[derive(clap::Args)]
pub struct ConfigFile {
    /// toolcrib's TOML file, or the MCP config of Claude, Cursor, VS Code, Gemini CLI or Codex
    #[arg(short, long, value_name = "FILE", default_value = "config.toml")]
    config: PathBuf,
}

impl ConfigFile {
    /// For a command that runs once, in the user's project. Also starts the log, at `default_level` unless the
    /// file sets one.
    pub fn load(&self, default_level: &str) -> Result<Config, String> {
        let (mut config, _) = self.watch_in_project(default_level)?;
        config.notes.extend(config.in_project.iter().map(|name| {
            format!("upstream {name} works in this project folder; `serve` has none, so there it is skipped unless it has a `cwd`")
        }));
        Ok(config)
    }

    /// With the files to watch for changes, for a gateway that serves every project.
    pub fn watch(&self, default_level: &str) -> Result<(Config, Watched), String> {
        self.start(Watched::new(&self.config), default_level)
    }

    /// The same, for a gateway that a client starts in its project.
    pub fn watch_in_project(&self, default_level: &str) -> Result<(Config, Watched), String> {
        let named = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|dir| !dir.is_empty());
        let project = named.map_or_else(std::env::current_dir, std::path::absolute).ok();
        self.start(Watched::new(&self.config).in_project(project), default_level)
    }

    fn start(&self, mut files: Watched, default_level: &str) -> Result<(Config, Watched), String> {
        let advice =
            if self.config.exists() { "" } else { ". Name another with --config, or try `toolcrib demo`." };
        let config = files.load().map_err(|error| format!("{error}{advice}"))?;
        logs::start(&config.log, default_level)?;
        config.notes.iter().for_each(|note| tracing::warn!(note, "check the config"));
        Ok((config, files))
    }
}

#[derive(clap::Args)]
pub struct ViewOptions {
    /// Only the tools of these groups
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    groups: Vec<String>,
    /// Only the tools that these skills need
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    skills: Vec<String>,
    /// Only read-only tools
    #[arg(long)]
    readonly: bool,
    /// Add the built-in tools that search for the others
    #[arg(long)]
    search: bool,
    /// With the roles of this key, not with access to everything
    #[arg(long = "as", value_name = "KEY_NAME")]
    key: Option<String>,
    /// With these roles, as a token or a certificate might hold them
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "key")]
    roles: Vec<String>,
}

impl ViewOptions {
    /// A client on a pipe, with these options.
    pub fn incoming(&self, gateway: &Gateway) -> Result<Incoming, String> {
        let policy = &gateway.snapshot().policy;
        let keys = policy.config.auth.iter().flat_map(|auth| auth.keys.keys()).map(String::as_str);
        let caller = match &self.key {
            Some(name) => {
                let caller =
                    policy.identities.by_key_name(name).ok_or_else(|| unknown("key", name, keys).message)?;
                if caller.has_expired() {
                    return Err(format!(
                        "key {name} has expired (auth.keys.{name}.expires), so it can use nothing"
                    ));
                }
                caller
            }
            None if self.roles.is_empty() => policy.identities.operator(),
            None => {
                let (roles, known) = (self.roles.iter().map(|role| role.trim()), &policy.config.roles);
                if let Some(role) = roles.clone().find(|role| !known.contains_key(*role)) {
                    return Err(unknown("role", role, known.keys().map(String::as_str)).message);
                }
                policy.identities.with_roles(roles)
            }
        };
        let names = |names: &[String]| {
            names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        let mut declared =
            Declaration { readonly: self.readonly, search: self.search, ..Declaration::default() };
        declared.extend(&Declaration {
            groups: names(&self.groups),
            skills: names(&self.skills),
            is_given: !(self.groups.is_empty() && self.skills.is_empty()),
            ..Declaration::default()
        });
        Ok(Incoming {
            caller,
            address: None,
            declared,
            headers: None,
            session_token: None,
            streams: true,
            via: Via::Client,
        })
    }
}
