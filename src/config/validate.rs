//! Rules that span keys, and the bounds of numbers.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use super::error::{Fault, refuse_if};
use super::names;
use super::schema::{Auth, Config, Effect};

pub(super) const MAX_COUNT: usize = 10_000_000;

/// What may stand before the colon of a role's pattern.
const KINDS: [&str; 8] =
    ["group", "upstream", "prompt", "resource", "skill", "agent", "readonly", "destructive"];
/// The same, for a rule that picks only tools.
pub(super) const TOOL_KINDS: [&str; 5] = ["group", "upstream", "agent", "readonly", "destructive"];

/// `upstreams` also names imported servers that were skipped, so that a role may still mention them.
pub(super) fn check(config: &Config, upstreams: &[String]) -> Result<(), Fault> {
    server(config)?;
    log_level(config.log.level.as_deref().unwrap_or("info"))?;
    groups(config)?;
    roles(config, upstreams)?;
    if let Some(table) = &config.auth {
        auth(table, config)?;
        super::identity::check(table, config)?;
    }
    super::credentials::check_origins(config)?;
    super::credentials::check_user_keys(config)?;
    super::limit::check(config, upstreams)?;
    super::approvals::check(config, upstreams)?;
    super::hook::check(config, upstreams)?;
    super::results::check(config)?;
    super::cluster::check(config)
}

pub(super) fn has_upstream(config: &Config) -> Result<(), Fault> {
    let message = match config.notes.as_slice() {
        [] => "there is no upstream; add an [upstreams.NAME] table with a `url` or a `command`".to_owned(),
        notes => format!("there is no usable upstream:\n  {}", notes.join("\n  ")),
    };
    refuse_if(config.upstreams.is_empty(), &[], message)
}

fn server(config: &Config) -> Result<(), Fault> {
    let server = &config.server;
    within(&["server", "max_message_size"], server.max_message_size, 1 << 10..=1 << 30)?;
    within(&["server", "max_name_length"], server.max_name_length, 16..=128)?;
    within(&["server", "max_connections"], server.max_connections, 1..=MAX_COUNT)?;
    within(&["server", "max_requests"], server.max_requests, 1..=MAX_COUNT)?;
    within(&["server", "threads"], server.threads.unwrap_or(1), 1..=1024)?;
    if config.auth.is_none() && !server.listen.ip().to_canonical().is_loopback() {
        let message = "other machines could use every tool; add a key with `toolcrib key new NAME`, \
                       or set auth.anonymous = true";
        return Err(Fault::at(&["server", "listen"], message));
    }
    if config.admin.listen == Some(server.listen) && server.listen.port() != 0 {
        return Err(Fault::at(&["admin", "listen"], "is the same as server.listen; choose another port"));
    }
    if server.public_url.as_ref().is_some_and(|url| url.as_str().contains(['@', '?', '#'])) {
        return Err(Fault::at(&["server", "public_url"], "has a user, a query or a fragment; remove it"));
    }
    Ok(())
}

fn log_level(level: &str) -> Result<(), Fault> {
    // A filter would read a mistyped level as a module's name, and log nothing.
    let is_filter = level.contains(['=', ',']) && EnvFilter::try_new(level).is_ok();
    let message =
        r#"expected error, warn, info, debug, trace, off, or a filter such as "warn,toolcrib=debug""#;
    refuse_if(!is_filter && level.parse::<LevelFilter>().is_err(), &["log", "level"], message)
}

fn groups(config: &Config) -> Result<(), Fault> {
    for (name, group) in &config.groups {
        names::check(name).map_err(|message| Fault::at(&["groups", name], message))?;
        if group.tools.is_empty() && group.prompts.is_empty() && group.resources.is_empty() {
            let message = "selects nothing; add `tools`, `prompts` or `resources`";
            return Err(Fault::at(&["groups", name], message));
        }
        group.tools.iter().try_for_each(|member| names_after_effect(&["groups", name, "tools"], member))?;
        let mut taken = BTreeMap::new();
        for (tool, new_name) in &group.rename {
            let key = ["groups", name, "rename", tool];
            names::check(new_name).map_err(|message| Fault::at(&key, message))?;
            let message = "is longer than server.max_name_length; shorten it";
            refuse_if(new_name.len() > config.server.max_name_length, &key, message)?;
            if let Some(other) = taken.insert(new_name, tool) {
                return Err(Fault::at(&key, format!("`{other}` gets the same name; choose another")));
            }
        }
    }
    Ok(())
}

fn roles(config: &Config, upstreams: &[String]) -> Result<(), Fault> {
    for (name, role) in &config.roles {
        patterns(&["roles", name, "allow"], &role.allow, &KINDS, config, upstreams)?;
        patterns(&["roles", name, "deny"], &role.deny, &KINDS, config, upstreams)?;
        patterns(&["roles", name, "arguments"], role.arguments.keys(), &TOOL_KINDS, config, upstreams)?;
    }
    Ok(())
}

/// Rules as in a role, of which those with a colon must be of one of `kinds`.
pub(super) fn patterns<'a>(
    key: &[&str],
    patterns: impl IntoIterator<Item = &'a String>,
    kinds: &[&str],
    config: &Config,
    upstreams: &[String],
) -> Result<(), Fault> {
    for pattern in patterns {
        names_after_effect(key, pattern)?;
        let Some((kind, target)) = pattern.split_once(':') else { continue };
        match kind {
            "group" => exists(key, "written group", target, config.groups.keys())?,
            "upstream" => exists(key, "upstream", target, upstreams)?,
            _ if is_start_of_name(kind) => {}
            // Anything else would match nothing, which in `deny` is a hole.
            _ => exists(key, "kind of pattern", kind, kinds)?,
        }
    }
    Ok(())
}

/// A tool's full name may hold a colon after its prefix.
fn is_start_of_name(before_colon: &str) -> bool {
    before_colon.contains("__") || before_colon.contains(['*', '?'])
}

/// Kinds do not nest, so `destructive:upstream:ops` would match nothing. So would `destructive: *`.
fn names_after_effect(key: &[&str], pattern: &str) -> Result<(), Fault> {
    let (Some(_), names) = Effect::split(pattern) else { return Ok(()) };
    let is_nested = names.split_once(':').is_some_and(|(kind, _)| !is_start_of_name(kind));
    let message = format!(
        "{pattern:?} needs a pattern over tool names right after its first colon, such as `*` or `github__*`"
    );
    refuse_if(is_nested || names.is_empty() || names.starts_with(char::is_whitespace), key, message)
}

fn auth(auth: &Auth, config: &Config) -> Result<(), Fault> {
    let message = "has no effect; set anonymous = true, or remove it";
    refuse_if(auth.anonymous_roles.is_some() && !auth.anonymous, &["auth", "anonymous_roles"], message)?;
    roles_exist(&["auth", "anonymous_roles"], auth.anonymous_roles.iter().flatten(), config)?;
    for (name, upstream) in config.upstreams.iter().filter(|_| auth.issuers().len() > 1) {
        if let super::Endpoint::Http(http) = &upstream.endpoint
            && let claims = &http.credentials.pass_claims
            && !claims.is_empty()
            && claims.iter().all(|claim| claim.source != "iss")
        {
            let message = "two issuers can use one name for different people; pass on `iss` too";
            return Err(Fault::at(&["upstreams", name, "pass_claims"], message));
        }
    }
    for pattern in &auth.blocked {
        super::caller_id::check_pattern(pattern)
            .map_err(|message| Fault::at(&["auth", "blocked"], message))?;
    }
    let mut owners = BTreeMap::new();
    for (name, key) in &auth.keys {
        if let Some(other) = owners.insert(key.sha256, name) {
            let message =
                format!("the key `{other}` has the same digest; make another with `toolcrib key new`");
            return Err(Fault::at(&["auth", "keys", name, "sha256"], message));
        }
        roles_exist(&["auth", "keys", name, "roles"], &key.roles, config)?;
    }
    Ok(())
}

pub(super) fn roles_exist<'a>(
    key: &[&str],
    roles: impl IntoIterator<Item = &'a String>,
    config: &Config,
) -> Result<(), Fault> {
    roles.into_iter().try_for_each(|role| exists(key, "role", role, config.roles.keys()))
}

fn exists<'a, S: AsRef<str> + 'a>(
    key: &[&str],
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a S>,
) -> Result<(), Fault> {
    let known: Vec<&str> = known.into_iter().map(AsRef::as_ref).collect();
    if known.contains(&name) {
        return Ok(());
    }
    Err(Fault::at(key, format!("there is no {kind} `{name}`; {}", names::suggest(name, known))))
}

pub(super) fn within<T: PartialOrd + Display>(
    key: &[&str],
    n: T,
    range: RangeInclusive<T>,
) -> Result<(), Fault> {
    refuse_if(!range.contains(&n), key, format!("must be from {} to {}", range.start(), range.end()))
}
