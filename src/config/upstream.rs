//! An `[upstreams.NAME]` table.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::credentials::WrittenHeaders;
use super::error::{Fault, refuse_if};
use super::expand::{CALLER_DIR, Scope};
use super::nodes::Urls;
use super::schema::{Agent, Endpoint, Hints, HttpEndpoint, Isolation, StdioEndpoint, Upstream};
use super::value::{FromText, Text};
use super::{Breaker, credentials, layers, names, validate};
use crate::wire::Revision;

/// A fixed value for one of these would break framing or join callers' sessions.
const RESERVED_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "mcp-session-id"];
/// No session or process depends on these, so a reload that changes nothing else keeps those.
const APART_FROM_CONNECTION: [&str; 10] = [
    "prefix",
    "aliases",
    "timeout",
    "idle_timeout",
    "refresh",
    "include_tools",
    "exclude_tools",
    "read_only",
    "hints",
    "breaker",
];
/// Under the minute after which many MCP clients cancel a call, and with it the agent's task.
const AGENT_WAIT: Duration = Duration::from_secs(50);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    #[schemars(with = "Value", extend("x-expected" = format!("{}, or a list of them", Url::EXPECTED)))]
    url: Option<Urls>,
    a2a: Option<Text<Url>>,
    wait: Option<Text<Duration>>,
    headers: BTreeMap<String, Text<String>>,
    ca_file: Option<PathBuf>,
    #[schemars(with = "Value", extend("x-expected" = WrittenHeaders::EXPECTED, "type" = ["array", "object"]))]
    #[schemars(extend("items" = { "type": "string" }, "additionalProperties" = { "type": "string" }))]
    pass_headers: WrittenHeaders,
    pass_claims: credentials::WrittenClaims,
    oauth: Option<credentials::WrittenOAuth>,
    user_key: Option<credentials::WrittenUserKey>,
    /// The parser would run a program named `true`, which nobody means.
    #[schemars(extend("type" = "string"))]
    command: Option<Text<String>>,
    args: Vec<Text<String>>,
    env: BTreeMap<String, Text<String>>,
    inherit_env: Option<Vec<String>>,
    cwd: Option<PathBuf>,
    sandbox: Option<bool>,
    prefix: Option<String>,
    aliases: Vec<String>,
    protocol: Option<Text<Revision>>,
    isolation: Option<Text<Isolation>>,
    roots: bool,
    timeout: Option<Text<Duration>>,
    idle_timeout: Option<Text<Duration>>,
    max_sessions: Option<usize>,
    refresh: Option<Text<Duration>>,
    include_tools: Vec<String>,
    exclude_tools: Vec<String>,
    read_only: Vec<String>,
    hints: BTreeMap<String, Hints>,
    breaker: Breaker,
}

pub(super) fn read(name: &str, mut table: Value, scope: Scope<'_>) -> Result<Upstream, Fault> {
    names::check(name)?;
    scope.expand_all(&mut table, false)?;
    let written: Written = layers::extract(&table, &[])?;
    let wait = written.wait.as_ref().map_or(AGENT_WAIT, |text| text.0);
    let agent = written.a2a.as_ref().map(|_| Agent { wait });
    match agent {
        Some(_) => refuse(&table, &["url", "command", "protocol", "isolation", "roots"], "no `a2a`")?,
        None => refuse(&table, &["wait"], "`a2a`")?,
    }
    let urls = written.url.as_ref().map(|urls| &urls.0[..]);
    let urls = urls.or(written.a2a.as_ref().map(|url| std::slice::from_ref(&url.0)));
    let endpoint = match (urls.and_then(<[Url]>::split_first), &written.command) {
        (Some((url, other_urls)), None) => {
            refuse(&table, &["args", "env", "inherit_env", "cwd", "sandbox"], "a `command`")?;
            Endpoint::Http(written.http(url.clone(), other_urls.to_vec(), scope)?)
        }
        (None, Some(Text(command))) => {
            let of_http =
                ["headers", "ca_file", "pass_headers", "pass_claims", "oauth", "user_key", "breaker"];
            refuse(&table, &of_http, "a `url`")?;
            Endpoint::Stdio(written.stdio(command.trim(), scope)?)
        }
        (Some(_), Some(_)) => return Err("has both `url` and `command`; keep one".to_owned().into()),
        (None, None) => return Err("has neither `url` nor `command`; add one, or `a2a`".to_owned().into()),
    };

    let roots = written.ca_file.as_ref().and_then(|path| super::read_text(&scope.path(path)).ok());
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let settings = table.as_object().into_iter().flatten();
    let connection: Vec<_> =
        settings.filter(|(key, _)| !APART_FROM_CONNECTION.contains(&key.as_str())).collect();
    let duration = |text: Option<Text<Duration>>, usual| text.map_or(usual, |text| text.0);
    let usual_sessions = if matches!(endpoint, Endpoint::Http(_)) { 10_000 } else { 32 };
    let upstream = Upstream {
        endpoint,
        agent,
        prefix: written.prefix.unwrap_or_else(|| name.to_owned()),
        aliases: written.aliases,
        protocol: written.protocol.map(|text| text.0),
        isolation: written.isolation.map_or(Isolation::Caller, |text| text.0),
        roots: written.roots,
        timeout: duration(written.timeout, Duration::from_secs(300)),
        idle_timeout: duration(written.idle_timeout, Duration::from_secs(1800)),
        max_sessions: written.max_sessions.unwrap_or(usual_sessions),
        refresh: duration(written.refresh, Duration::from_secs(300)),
        include_tools: written.include_tools,
        exclude_tools: written.exclude_tools,
        read_only: written.read_only,
        hints: written.hints,
        breaker: written.breaker,
        fingerprint: hasher.hash_one((&table, &roots)),
        written_connection: hasher.hash_one(&connection),
        connection: hasher.hash_one((connection, &roots)),
        follows_project: false,
    };
    if !upstream.prefix.is_empty() {
        names::check(&upstream.prefix).map_err(|message| Fault::at(&["prefix"], message))?;
    }
    validate::within(&["max_sessions"], upstream.max_sessions, 1..=validate::MAX_COUNT)?;
    validate::within(&["breaker", "failures"], upstream.breaker.failures, 1..=validate::MAX_COUNT)?;
    upstream.hints.iter().try_for_each(|(pattern, hints)| check_hints(pattern, hints))?;
    Ok(upstream)
}

fn check_hints(pattern: &str, hints: &Hints) -> Result<(), Fault> {
    let key = ["hints", pattern];
    let message = "corrects nothing; add `read_only`, `destructive`, `idempotent` or `open_world`";
    refuse_if(*hints == Hints::default(), &key, message)?;
    let message = "a tool cannot be both read-only and destructive; set one of them to false";
    refuse_if(hints.read_only == Some(true) && hints.destructive == Some(true), &key, message)
}

fn refuse(table: &Value, keys: &[&str], needed: &str) -> Result<(), Fault> {
    match keys.iter().find(|key| table.get(key).is_some()) {
        Some(key) => Err(Fault::at(&[key], format!("applies only to an upstream with {needed}; remove it"))),
        None => Ok(()),
    }
}

impl HttpEndpoint {
    /// With no setting but its URL.
    pub fn at(url: &str) -> Result<Self, String> {
        let (other_urls, headers, credentials, ca_file) = Default::default();
        Ok(Self {
            url: Url::parse(url).map_err(|error| error.to_string())?,
            other_urls,
            headers,
            credentials,
            ca_file,
        })
    }
}

impl Written {
    fn http(&self, mut url: Url, mut other_urls: Vec<Url>, scope: Scope<'_>) -> Result<HttpEndpoint, Fault> {
        let basic = basic_credential(&url);
        let message = "replicas share their credentials; give each URL the same `user:password@`";
        refuse_if(other_urls.iter_mut().any(|other| take_credentials(other) != basic), &["url"], message)?;
        let headers = headers(&mut url, &self.headers)?;
        let (oauth, user_key) = (self.oauth.as_ref(), self.user_key.as_ref());
        let credentials =
            Box::new(credentials::read(&self.pass_headers, &self.pass_claims, oauth, user_key)?);
        if (credentials.are_personal() || user_key.is_some())
            && matches!(self.isolation, Some(Text(Isolation::Shared)))
        {
            let message = "callers with credentials of their own cannot share a session; choose \"caller\"";
            return Err(Fault::at(&["isolation"], message));
        }
        let ca_file = self.ca_file.as_ref().map(|path| scope.path(path));
        Ok(HttpEndpoint { url, other_urls, headers, credentials, ca_file })
    }

    fn stdio(&self, command: &str, scope: Scope<'_>) -> Result<StdioEndpoint, Fault> {
        refuse_if(command.is_empty(), &["command"], "is empty; name a program")?;
        if self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(Fault::at(&["env"], "a name is empty or holds `=`; write NAME = \"value\""));
        }
        if matches!(self.isolation, Some(Text(Isolation::Shared)))
            && self.args.iter().chain(self.env.values()).any(|text| text.0.contains(CALLER_DIR))
        {
            let message = format!("a shared process cannot use {CALLER_DIR}; choose \"caller\"");
            return Err(Fault::at(&["isolation"], message));
        }
        let cwd = scope.path(self.cwd.as_deref().unwrap_or(scope.dir));
        let command = if command.contains(std::path::is_separator) {
            Scope { dir: &cwd, ..scope }.path(command).to_string_lossy().into_owned()
        } else {
            command.to_owned()
        };
        Ok(StdioEndpoint {
            command,
            args: self.args.iter().map(|arg| arg.0.as_str().into()).collect(),
            env: self.env.iter().map(|(name, value)| (name.clone(), value.0.as_str().into())).collect(),
            inherit_env: self.inherit_env.clone(),
            inherited: super::Inherited::default(),
            cwd: Some(cwd),
            sandbox: self.sandbox.unwrap_or(true),
        })
    }
}

/// A `headers` table, with the credentials that are taken out of `url`.
pub(super) fn headers(url: &mut Url, given: &BTreeMap<String, Text<String>>) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::new();
    let basic = take_credentials(url).map(|value| (AUTHORIZATION.as_str(), value));
    let written = given.iter().map(|(name, value)| (name.as_str(), value.0.clone()));
    for (name, value) in basic.into_iter().chain(written) {
        // A bad name is often a whole `Name: value` line, so it is not quoted.
        let header = HeaderName::try_from(name.trim())
            .map_err(|_| Fault::at(&["headers"], "a name is not valid in HTTP; write Name = \"value\""))?;
        let fault = |message| Fault::at(&["headers", name], message);
        if RESERVED_HEADERS.contains(&header.as_str()) {
            return Err(fault("toolcrib sets this header itself; remove it"));
        }
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
            fault("the value holds a line break or a character outside plain ASCII; remove it")
        })?;
        value.set_sensitive(true);
        headers.try_insert(header, value).map_err(|_| fault("there are too many headers"))?;
    }
    Ok(headers)
}

/// Turns `user:password@` into a header's value, so that the URL can be shown without them.
fn take_credentials(url: &mut Url) -> Option<String> {
    let credential = basic_credential(url)?;
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(credential)
}

/// The `Authorization` value for a URL's `user:password@`, if it has one.
pub fn basic_credential(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>())))
}
