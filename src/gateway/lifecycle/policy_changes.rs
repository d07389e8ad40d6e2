//! What the audit log says of a change of config or of pins. It names what changed, and holds no setting's value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use serde_json::{Map, Value, json};

use crate::catalog::pins::Review;
use crate::config::{Auth, Config};
use crate::telemetry::audit::listed;

/// The sections that differ. One with named entries says which of them were added, removed and changed.
pub(super) fn of_config(old: &Config, new: &Config) -> Value {
    let no_auth = Auth::default();
    let [old_auth, new_auth] = [old, new].map(|config| config.auth.as_ref().unwrap_or(&no_auth));
    let [old_issuers, new_issuers] = [old_auth, new_auth]
        .map(|auth| auth.jwt.iter().map(|jwt| (&jwt.issuer, jwt)).collect::<BTreeMap<_, _>>());
    let [old_blocked, new_blocked] = [old_auth, new_auth].map(|auth| auth.blocked.iter().map(|it| (it, ())));
    let anonymous =
        |config: &Config| config.auth.as_ref().map(|auth| (auth.anonymous, auth.anonymous_roles.clone()));
    let sections = [
        ("keys", entries(&old_auth.keys, &new_auth.keys, is_same)),
        ("key_roles", key_roles(old_auth, new_auth)),
        ("certificates", entries(&old_auth.certificates, &new_auth.certificates, is_same)),
        ("issuers", entries(old_issuers, new_issuers, is_same)),
        ("blocked", entries(old_blocked, new_blocked, PartialEq::eq)),
        ("roles", entries(&old.roles, &new.roles, PartialEq::eq)),
        ("limits", entries(&old.limits, &new.limits, is_same)),
        ("hooks", entries(&old.hooks, &new.hooks, is_same)),
        ("groups", entries(&old.groups, &new.groups, PartialEq::eq)),
        ("upstreams", entries(&old.upstreams, &new.upstreams, |old, new| old.fingerprint == new.fingerprint)),
        ("login", whole(&old_auth.login, &new_auth.login)),
        ("anonymous", whole(&anonymous(old), &anonymous(new))),
        ("approvals", whole(&old.approvals, &new.approvals)),
        ("skills", whole(&old.skills, &new.skills)),
        ("admin_key", whole(&old.admin.sha256, &new.admin.sha256)),
    ];
    object(sections).unwrap_or_else(|| json!({}))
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

/// Compares every field but the secrets, which do not print.
fn is_same<T: Debug>(old: &T, new: &T) -> bool {
    format!("{old:?}") == format!("{new:?}")
}

fn object<const N: usize>(members: [(&str, Option<Value>); N]) -> Option<Value> {
    let present: Map<_, _> =
        members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    (!present.is_empty()).then(|| present.into())
}
