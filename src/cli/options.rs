//! Options that several commands share.

use std::path::PathBuf;

use crate::config::{Config, KnownClient, Launch, Watched, config_to_add_to, user_config};
use crate::gateway::{Gateway, Incoming, Via};
use crate::telemetry::logs;
use crate::view::{Declaration, unknown};

/// What commands that print a report log: faults of children, and what they are waiting for.
pub const QUIET: &str =
    "toolcrib=error,toolcrib::progress=info,toolcrib::upstream::mcp::transport::stdio=warn";

#[derive(clap::Args)]
pub struct ConfigFile {
    /// toolcrib's TOML file, or the MCP config of Claude, Cursor, VS Code, Gemini CLI or Codex
    ///
    /// [default: ./config.toml, or else ~/.config/toolcrib/config.toml]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// The config of a command that runs in the user's project.
#[derive(clap::Args)]
pub struct ProjectConfig {
    #[command(flatten)]
    file: ConfigFile,
    /// Only the servers of this client, under its rules for tools
    #[arg(long, value_name = "CLIENT", value_parser = KnownClient::named)]
    client: Option<&'static KnownClient>,
    /// The project's folder [default: the current folder]
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
}

impl ConfigFile {
    /// The file that a new server goes in.
    pub fn path_to_add_to(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(config_to_add_to)
    }

    /// The file that a client's gateway would read.
    pub fn path_for_client(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(user_config)
    }

    /// With the files to watch for changes, for a gateway that serves every project. Also starts the log, at
    /// `default_level` unless the file sets one.
    pub fn watch(&self, default_level: &str) -> Result<(Config, Watched), String> {
        self.start(Launch::default(), default_level)
    }

    fn start(&self, launch: Launch, default_level: &str) -> Result<(Config, Watched), String> {
        let found = self.config.clone().map_or_else(|| launch.default_config(), Ok);
        let (Ok(path) | Err(path)) = &found;
        if found.is_err() && !path.exists() {
            return Err(format!(
                "there is no {}, and this project's config.toml is not run unless --config names it",
                path.display()
            ));
        } else if self.config.is_none() && !path.exists() {
            return Err(format!(
                "there is no config.toml here or in {}. `toolcrib init` makes one from your clients' servers. \
                 Or name another with --config, or try `toolcrib demo`.",
                user_config().with_file_name("").display()
            ));
        }
        let mut files = Watched::new(path).launched(launch);
        let advice = if path.exists() { "" } else { ". Name another with --config, or try `toolcrib demo`." };
        let config = files.load().map_err(|error| format!("{error}{advice}"))?;
        logs::start(&config.log, default_level)?;
        if found.is_err() {
            tracing::warn!(
                "this project's config.toml is not run unless --config names it; using the user's"
            );
        }
        config.notes.iter().for_each(|note| tracing::warn!(note, "check the config"));
        Ok((config, files))
    }
}

impl ProjectConfig {
    /// For a command that runs once.
    pub fn load(&self, default_level: &str) -> Result<Config, String> {
        let (mut config, _) = self.file.start(self.launch()?, default_level)?;
        config.notes.extend(config.in_project.iter().map(|name| {
            format!("upstream {name} works in this project folder; `serve` has none, so there it is skipped unless it has a `cwd`")
        }));
        Ok(config)
    }

    /// For a gateway that a client starts.
    pub fn watch_in_project(&self, default_level: &str) -> Result<(Config, Watched), String> {
        self.file.start(Launch { is_for_client: true, ..self.launch()? }, default_level)
    }

    fn launch(&self) -> Result<Launch, String> {
        let mut launch = Launch { client: self.client, ..Launch::here() };
        // An editor with no folder open leaves its reference to the project empty, or as it is written.
        if let Some(named) =
            self.project.as_deref().filter(|named| !named.is_empty() && !named.starts_with("${"))
        {
            let in_home = named.strip_prefix("~/").zip(dirs::home_dir()).map(|(rest, home)| home.join(rest));
            let folder = in_home.unwrap_or_else(|| named.into()).canonicalize().ok().filter(|it| it.is_dir());
            launch.folder = Some(folder.ok_or_else(|| format!("--project: {named} is not a folder"))?);
        }
        Ok(launch)
    }
}

/// What a client declares of the view that it wants.
#[derive(clap::Args)]
pub struct Declared {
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
    pub search: bool,
}

#[derive(clap::Args)]
pub struct ViewOptions {
    #[command(flatten)]
    declared: Declared,
    /// With the roles of this key, not with access to everything
    #[arg(long = "as", value_name = "KEY_NAME")]
    key: Option<String>,
    /// With these roles, as a token or a certificate might hold them
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "key")]
    roles: Vec<String>,
}

impl Declared {
    /// Those that are set, by the name that they have as an option and in a URL. A switch has no value.
    pub fn options(&self) -> Vec<(&'static str, Option<String>)> {
        let lists = [("groups", &self.groups), ("skills", &self.skills)]
            .into_iter()
            .filter(|(_, list)| !list.is_empty());
        let switches =
            [("readonly", self.readonly), ("search", self.search)].into_iter().filter(|(_, is_on)| *is_on);
        lists
            .map(|(name, list)| (name, Some(list.join(","))))
            .chain(switches.map(|(name, _)| (name, None)))
            .collect()
    }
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
                if policy.identities.admits_caller(&caller).is_err() {
                    return Err(format!("key {name} is blocked (auth.blocked), so it can use nothing"));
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
        let Declared { groups, skills, readonly, search } = &self.declared;
        let mut declared = Declaration { readonly: *readonly, search: *search, ..Declaration::default() };
        declared.extend(&Declaration {
            groups: names(groups),
            skills: names(skills),
            is_given: !(groups.is_empty() && skills.is_empty()),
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
