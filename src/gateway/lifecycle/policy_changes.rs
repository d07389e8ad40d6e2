//! What the audit log says of a change of config or of pins. It names what changed, and holds no secret.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use serde_json::{Map, Value, json};

use crate::catalog::pins::Review;
use crate::config::{Auth, Config, Hook, Login, is_same};
use crate::store::short_digest;
use crate::telemetry::audit::listed;

/// The sections that differ. One with named entries says which of them were added, removed and changed.
pub(super) fn of_config(old: &Config, new: &Config, needs_restart: &[&str]) -> Value {
    let no_auth = Auth::default();
    let [old_auth, new_auth] = [old, new].map(|config| config.auth.as_ref().unwrap_or(&no_auth));
    let [old_issuers, new_issuers] = [old_auth, new_auth]
        .map(|auth| auth.jwt.iter().map(|jwt| (&jwt.issuer, jwt)).collect::<BTreeMap<_, _>>());
    let [old_blocked, new_blocked] = [old_auth, new_auth].map(|auth| auth.blocked.iter().map(|it| (it, ())));
    let anonymous =
        |config: &Config| config.auth.as_ref().map(|auth| (auth.anonymous, auth.anonymous_roles.clone()));
    let same_hook =
        |old: &&Hook, new: &&Hook| is_same(old, new) && old.service().secrets().eq(new.service().secrets());
    let [old_login, new_login] = [old_auth, new_auth].map(|auth| auth.login.iter().flat_map(Login::secrets));
    let login_secrets = old_login.ne(new_login).then(|| "changed".into());
    let sections = [
        ("keys", entries(&old_auth.keys, &new_auth.keys, is_same)),
        ("key_roles", key_roles(old_auth, new_auth)),
        ("certificates", entries(&old_auth.certificates, &new_auth.certificates, is_same)),
        ("issuers", entries(old_issuers, new_issuers, is_same)),
        ("blocked", entries(old_blocked, new_blocked, PartialEq::eq)),
        ("roles", entries(&old.roles, &new.roles, PartialEq::eq)),
        ("limits", entries(&old.limits, &new.limits, is_same)),
        ("hooks", entries(&old.hooks, &new.hooks, same_hook)),
        ("groups", entries(&old.groups, &new.groups, PartialEq::eq)),
        ("upstreams", entries(&old.upstreams, &new.upstreams, |old, new| old.fingerprint == new.fingerprint)),
        ("login", whole(&old_auth.login, &new_auth.login).or(login_secrets)),
        ("anonymous", whole(&anonymous(old), &anonymous(new))),
        ("approvals", whole(&old.approvals, &new.approvals)),
        ("skills", whole(&old.skills, &new.skills)),
        ("admin_key", whole(&old.admin.sha256, &new.admin.sha256)),
        ("settings", other_settings(old, new)),
        ("needs_restart", listed(needs_restart.iter())),
    ];
    object(sections).unwrap_or_else(|| json!({}))
}

/// What a gateway starts with. A section's digest changes with its rules, so two starts can be compared.
pub(super) fn at_start(config: &Config) -> Value {
    let no_auth = Auth::default();
    let auth = config.auth.as_ref().unwrap_or(&no_auth);
    // Secrets do not print, so no digest depends on one.
    let digest = |section: &dyn Debug| Some(format!("{:.12}", short_digest(format!("{section:?}"))).into());
    let digests = object([
        ("auth", digest(&config.auth)),
        ("roles", digest(&config.roles)),
        ("limits", digest(&config.limits)),
        ("hooks", digest(&config.hooks)),
        ("groups", digest(&config.groups)),
        ("approvals", digest(&config.approvals)),
    ]);
    let members = [
        ("version", Some(env!("CARGO_PKG_VERSION").into())),
        ("key_roles", key_roles(&no_auth, auth)),
        ("upstreams", listed(config.upstreams.keys())),
        ("digests", digests),
    ];
    object(members).unwrap_or_default()
}

/// The tools that the lock file has begun and ceased to withhold, and its fault. `None` if nothing differs.
pub(super) fn of_pins(old: &Review, new: &Review) -> Option<Value> {
    let [was_held, is_held] = [old, new].map(|review| {
        review.held.iter().map(|held| format!("{}/{}", held.upstream, held.tool)).collect::<BTreeSet<_>>()
    });
    // A fault withholds every tool, and lists none.
    let released = was_held.difference(&is_held).filter(|_| new.fault.is_none());
    object([
        ("withheld", listed(is_held.difference(&was_held))),
        ("released", listed(released)),
        ("fault", (old.fault != new.fault).then(|| json!(new.fault))),
    ])
}

fn other_settings(old: &Config, new: &Config) -> Option<Value> {
    let [old_secrets, new_secrets] = [old, new].map(|config| config.cluster.as_ref().map(|it| it.secrets()));
    let mut changed = Vec::from_iter((old_secrets != new_secrets).then_some("cluster.secret"));
    macro_rules! compare {
        ($($section:ident $(.$key:ident)?),*) => {$(
            if !is_same(&old.$section$(.$key)?, &new.$section$(.$key)?) {
                changed.push(concat!(stringify!($section) $(, ".", stringify!($key))?));
            }
        )*};
    }
    compare!(server.trusted_proxies, server.max_name_length, server.max_requests, server.max_buffered);
    compare!(server.drain_delay, server.drain_timeout, results, search);
    listed(changed.into_iter())
}

fn entries<'a, T>(
    old: impl IntoIterator<Item = (&'a String, T)>,
    new: impl IntoIterator<Item = (&'a String, T)>,
    is_same: impl Fn(&T, &T) -> bool,
) -> Option<Value> {
    let (old, new) = (BTreeMap::from_iter(old), BTreeMap::from_iter(new));
    let changed = new.iter().filter(|(name, new)| old.get(*name).is_some_and(|old| !is_same(old, new)));
    object([
        ("added", listed(new.keys().filter(|name| !old.contains_key(*name)))),
        ("removed", listed(old.keys().filter(|name| !new.contains_key(*name)))),
        ("changed", listed(changed.map(|(name, _)| name))),
    ])
}

/// The roles of each key that is new, or has other roles than before.
fn key_roles(old: &Auth, new: &Auth) -> Option<Value> {
    let keys =
        new.keys.iter().filter(|(name, key)| old.keys.get(*name).is_none_or(|old| old.roles != key.roles));
    listed(keys.map(|(name, key)| json!({ "key": name, "roles": key.roles })))
}

fn whole<T: Debug>(old: &T, new: &T) -> Option<Value> {
    (!is_same(old, new)).then(|| "changed".into())
}

fn object<const N: usize>(members: [(&str, Option<Value>); N]) -> Option<Value> {
    let present: Map<_, _> =
        members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    (!present.is_empty()).then(|| present.into())
}
