//! The settings, as the rest of the program sees them: expanded, validated, and with absolute paths.
//!
//! A new section is a struct and a field here, its paths in `load::anchor`, and its rules in `validate`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use http::HeaderMap;
use ipnet::IpNet;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use smart_default::SmartDefault;
use strum::{IntoStaticStr, VariantArray};
use url::Url;

use super::identity::{self, Certificate, Jwt, Tls};
use super::value::{self, Text};
use super::{Audit, Limit, Role};
use crate::wire::Revision;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub admin: Admin,
    pub log: Log,
    #[serde(skip)]
    pub upstreams: BTreeMap<String, Upstream>,
    pub groups: BTreeMap<String, Group>,
    pub skills: Skills,
    #[serde(skip)]
    pub search: super::Search,
    /// Absent: everyone is one caller who may use everything.
    pub auth: Option<Auth>,
    pub roles: BTreeMap<String, Role>,
    pub limits: BTreeMap<String, Limit>,
    pub approvals: super::Approvals,
    pub hooks: BTreeMap<String, super::Hook>,
    pub audit: Option<Audit>,
    pub results: super::Results,
    pub cluster: Option<super::Cluster>,
    #[serde(skip)]
    pub traces: Option<super::Traces>,
    /// The absolute path of the file that was loaded.
    #[serde(skip)]
    pub file: PathBuf,
    /// Every file and folder that loading read or looked for.
    #[serde(skip)]
    pub(super) files_read: Vec<PathBuf>,
    /// Where pins are, if there are any.
    #[serde(skip)]
    pub lock_file: PathBuf,
    /// Warnings, such as what an imported file or an `OTEL_` variable held that could not be carried over.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// Why each server of an imported file was skipped, by the name that it would have had.
    #[serde(skip)]
    pub skipped: BTreeMap<String, String>,
    /// Imported servers that need a project folder, and so would not load without one.
    #[serde(skip)]
    pub in_project: Vec<String>,
    #[serde(skip)]
    pub(super) listed: Option<super::ListedCredentials>,
}

#[derive(Debug, Clone, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<SocketAddr>")]
    #[default(SocketAddr::from(([127, 0, 0, 1], 8750)))]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<Url>")]
    pub public_url: Option<Url>,
    #[serde(deserialize_with = "value::hosts")]
    #[schemars(with = "Vec<Text<value::Host>>")]
    pub allowed_hosts: Vec<String>,
    #[serde(deserialize_with = "value::origins")]
    #[schemars(with = "Vec<Text<value::Origin>>")]
    pub allowed_origins: Vec<String>,
    #[serde(deserialize_with = "value::many")]
    #[schemars(with = "Vec<Text<IpNet>>")]
    pub trusted_proxies: Vec<IpNet>,
    pub tls: Option<Tls>,
    pub state_dir: Option<PathBuf>,
    #[serde(deserialize_with = "value::size")]
    #[schemars(with = "Text<ByteSize>")]
    #[default(32 << 20)]
    pub max_message_size: usize,
    #[default(48)]
    pub max_name_length: usize,
    #[default(50_000)]
    pub max_connections: usize,
    #[default(10_000)]
    pub max_requests: usize,
    /// Bytes of requests and results that may be held at once.
    #[serde(deserialize_with = "value::size")]
    #[schemars(with = "Text<ByteSize>")]
    #[default(512 << 20)]
    pub max_buffered: usize,
    /// How long requests are still served after readiness fails. Absent: by the listen address.
    #[serde(deserialize_with = "value::delay")]
    #[schemars(with = "Text<value::Delay>")]
    pub drain_delay: Option<Duration>,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(20))]
    pub drain_timeout: Duration,
    /// How long a client may take to send a request's headers, pause within its body, or leave a response unread.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(30))]
    pub read_timeout: Duration,
    /// Absent: one for each core.
    pub threads: Option<usize>,
}

impl Server {
    /// What stands before `/mcp` in the gateway's URL, for a client that knows it as `host`.
    pub fn base_url(&self, host: &str) -> String {
        match &self.public_url {
            Some(url) => url.as_str().trim_end_matches('/').trim_end_matches("/mcp").to_owned(),
            None if self.tls.is_some() => format!("https://{host}"),
            None => format!("http://{host}"),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// Absent: `127.0.0.1:8751` if that is free.
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<SocketAddr>")]
    pub listen: Option<SocketAddr>,
    /// The digest of the key that opens the dashboard. Absent: it is open on loopback, and closed elsewhere.
    #[serde(deserialize_with = "value::some")]
    #[schemars(with = "Text<[u8; 32]>")]
    pub sha256: Option<[u8; 32]>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// A level or a `tracing` filter. Absent: `info`.
    pub level: Option<String>,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<LogFormat>")]
    pub format: LogFormat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone)]
pub struct Upstream {
    pub endpoint: Endpoint,
    /// Set where the endpoint is an A2A agent.
    pub agent: Option<Agent>,
    /// Empty for none.
    pub prefix: String,
    /// Other names that skill authors use for this server.
    pub aliases: Vec<String>,
    /// Absent: detected.
    pub protocol: Option<Revision>,
    pub isolation: Isolation,
    pub roots: bool,
    /// How long a request may go without an answer or progress.
    pub timeout: Duration,
    /// How long an unused session or process is kept.
    pub idle_timeout: Duration,
    /// The cap on callers' sessions, or on their processes.
    pub max_sessions: usize,
    /// How often lists are read again when the server announces no changes.
    pub refresh: Duration,
    /// Patterns over the server's own tool names: when not empty, only these are offered.
    pub include_tools: Vec<String>,
    /// Patterns for tools that are never offered, by their own or their prefixed names.
    pub exclude_tools: Vec<String>,
    /// Patterns over the server's own tool names that count as read-only.
    pub read_only: Vec<String>,
    /// Corrections of the server's hints, by a pattern over its own tool names.
    pub hints: BTreeMap<String, Hints>,
    pub breaker: Breaker,
    /// Changes with any setting, and with the contents of the files that they name.
    pub fingerprint: u64,
    /// The same, for only the settings that sessions and processes are made with.
    pub connection: u64,
    /// The same again, but without the inherited variables, which differ from one start to the next.
    pub written_connection: u64,
    /// Whether it works in whichever project the gateway serves. `written_connection` is then the same in each.
    pub follows_project: bool,
}

#[derive(Debug, Clone, Copy, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    #[default(true)]
    pub enabled: bool,
    /// How many faults call for a probe.
    #[default(3)]
    pub failures: usize,
    /// The pause between probes.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(1))]
    pub probe_interval: Duration,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(5))]
    pub probe_timeout: Duration,
}

/// A hint that is absent stays as the server gave it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hints {
    pub read_only: Option<bool>,
    /// True also makes the tool not read-only.
    pub destructive: Option<bool>,
    pub idempotent: Option<bool>,
    pub open_world: Option<bool>,
}

/// What `readonly:` or `destructive:` before a pattern asks of a tool's hints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    Destructive,
}

impl Effect {
    /// The effect that a pattern for tools asks for, if any, and its part for names.
    pub fn split(pattern: &str) -> (Option<Self>, &str) {
        match pattern.split_once(':') {
            Some(("readonly", names)) => (Some(Self::ReadOnly), names),
            Some(("destructive", names)) => (Some(Self::Destructive), names),
            _ => (None, pattern),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Agent {
    /// How long a tool call follows a task before it returns the task's id.
    pub wait: Duration,
}

#[derive(Debug, Clone)]
pub enum Endpoint {
    Http(HttpEndpoint),
    Stdio(StdioEndpoint),
}

#[derive(Debug, Clone)]
pub struct HttpEndpoint {
    pub credentials: Box<super::Credentials>,
    pub url: Url,
    /// More URLs of the same server.
    pub other_urls: Vec<Url>,
    /// Every value is marked sensitive.
    pub headers: HeaderMap,
    /// A PEM file of roots, trusted besides the platform's.
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct StdioEndpoint {
    pub command: String,
    /// `${caller_dir}` is left in place here and in `env`.
    pub args: Vec<SecretString>,
    pub env: BTreeMap<String, SecretString>,
    /// Patterns over the gateway's variables. Absent: what the server's own client would pass on.
    pub inherit_env: Option<Vec<String>>,
    pub inherited: super::Inherited,
    /// Loading defaults it to the folder of the file that lists the server.
    pub cwd: Option<PathBuf>,
    /// Whether `[auth]` keeps it from the gateway's own files.
    pub sandbox: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Isolation {
    Caller,
    Shared,
    Session,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    pub description: String,
    /// Patterns over shown names, each of which may have `readonly:` or `destructive:` before it.
    pub tools: Vec<String>,
    pub prompts: Vec<String>,
    /// Patterns over URIs.
    pub resources: Vec<String>,
    /// A tool's shown name, to the name that it has in this group.
    pub rename: BTreeMap<String, String>,
    /// A tool's shown name, to the description that it has in this group.
    pub describe: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skills {
    pub dirs: Vec<PathBuf>,
    /// The operator's own mapping from a skill's name to what it needs.
    pub map: BTreeMap<String, SkillMapping>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SkillMapping {
    /// Patterns over shown names.
    pub tools: Vec<String>,
    pub groups: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// Whether a request with no credential is served.
    pub anonymous: bool,
    /// What such a request may use. Absent: everything while no credential is set up, and else nothing.
    pub anonymous_roles: Option<Vec<String>>,
    /// Patterns over the ids of callers who are refused, whatever they show.
    pub blocked: Vec<String>,
    pub keys: BTreeMap<String, Key>,
    #[serde(deserialize_with = "identity::one_or_more")]
    #[schemars(with = "serde_json::Value", extend("x-expected" = "a table, or a list of them"))]
    pub jwt: Vec<Jwt>,
    pub login: Option<super::Login>,
    pub certificates: BTreeMap<String, Certificate>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<[u8; 32]>")]
    pub sha256: [u8; 32],
    #[serde(default, deserialize_with = "identity::time")]
    #[schemars(with = "serde_json::Value")]
    pub expires: Option<SystemTime>,
    #[serde(default)]
    pub roles: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Per {
    Caller,
    Tool,
    Upstream,
    Group,
    Role,
}

/// `count` calls, at least one, in each `period`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub count: u64,
    pub period: Duration,
}
