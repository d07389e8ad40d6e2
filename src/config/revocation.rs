//! Takes rights from the running config when its file is refused, so that a fault elsewhere never keeps them alive.
//!
//! Each entry is read by itself, with its real type. One that is gone, cannot be read, or has changed in a way that
//! is not handled here, stops working.

use std::collections::{BTreeMap, BTreeSet};

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Role;
use super::document::Table;
use super::expand::Scope;
use super::identity::Jwt;
use super::login::Login;
use super::schema::{Admin, Auth, Config, Endpoint, Key};
use super::{key_files, layers};

/// No key has this digest. Having no digest at all would open the dashboard on loopback.
const NO_KEY: [u8; 32] = [0; 32];

/// The entries of a file that grant something and can be read.
#[derive(Debug, Clone, Default)]
pub struct ListedCredentials {
    auth: Auth,
    /// The keys of each included file. `None` for a file that cannot be parsed.
    included: BTreeMap<PathBuf, Option<Vec<Key>>>,
    /// `None` for a role that cannot be read.
    roles: BTreeMap<String, Option<Role>>,
    admin: Option<[u8; 32]>,
    /// The upstreams with `oauth.shared`.
    shared_logins: BTreeSet<String>,
}

impl ListedCredentials {
    /// `tree` is not expanded yet.
    pub(super) fn read(tree: Table, scope: Scope<'_>) -> Self {
        let tree = Value::from(tree);
        let mut rest = tree["auth"].as_object().cloned().unwrap_or_default();
        let [keys, jwt, login, certificates, blocked] = ["keys", "jwt", "login", "certificates", "blocked"]
            .map(|name| rest.remove(name).unwrap_or_default());
        let mut auth = Auth {
            keys: entries(&keys, scope).filter_map(|(name, key)| Some((name, key?))).collect(),
            jwt: members(&jwt, scope),
            login: members(&login, scope).pop(),
            blocked: members(&blocked, scope),
            certificates: entries(&certificates, scope).filter_map(|(name, it)| Some((name, it?))).collect(),
            ..read(&rest.into(), scope).unwrap_or_default()
        };
        auth.ca_files().for_each(|path| *path = scope.path(&path));
        let included = members::<String>(&tree["include"], scope).into_iter().map(|path| scope.path(path));
        let included = included_keys(included, scope);
        if auth.has_credentials() || included.values().flatten().any(|keys| !keys.is_empty()) {
            auth.pin_anonymous_roles();
        }
        let upstreams = tree["upstreams"].as_object().into_iter().flatten();
        let shared = upstreams.filter(|(_, table)| read(&table["oauth"]["shared"], scope) == Some(true));
        let admin = read::<Admin>(&json!({ "sha256": tree["admin"]["sha256"] }), scope);
        Self {
            auth,
            included,
            roles: entries(&tree["roles"], scope).collect(),
            admin: admin.and_then(|admin| admin.sha256),
            shared_logins: shared.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// The same, with what the included files hold now. It stands in for a config whose own file cannot be parsed.
    pub(super) fn with_present_key_files(&self, scope: Scope<'_>) -> Self {
        Self { included: included_keys(self.included.keys().cloned(), scope), ..self.clone() }
    }

    /// A slip in a file of keys must not lock out all who are in it, so it keeps the keys that it had `before`.
    pub(super) fn fill_gaps(&mut self, before: &Self) {
        for (path, keys) in self.included.iter_mut().filter(|(_, keys)| keys.is_none()) {
            *keys = before.included.get(path).cloned().flatten();
        }
    }

    fn narrow_auth(&self, auth: &mut Auth, running: &Config) {
        let Auth { anonymous, anonymous_roles, blocked, keys, jwt, login, certificates } = auth;
        add_missing(blocked, &self.auth.blocked);
        let listed_keys = self.auth.keys.values().chain(self.included.values().flatten().flatten());
        let listed_keys: BTreeMap<_, _> = listed_keys.rev().map(|key| (key.sha256, key)).collect();
        keys.retain(|_, key| {
            // A key that was only renamed is still listed.
            listed_keys.get(&key.sha256).is_some_and(|listed| {
                key.expires = key.expires.into_iter().chain(listed.expires).min();
                self.keep_roles(&mut key.roles, &listed.roles, running)
            })
        });
        jwt.retain_mut(|jwt| {
            let listed = self.auth.jwt.iter().find(|listed| listed.issuer == jwt.issuer);
            listed.is_some_and(|listed| self.keep_issuer(jwt, listed, running))
        });
        login.take_if(|login| {
            self.auth.login.as_ref().is_none_or(|listed| !self.keep_login(login, listed, running))
        });
        certificates.retain(|name, certificate| {
            self.auth.certificates.get(name).is_some_and(|listed| {
                listed.san == certificate.san
                    && self.keep_roles(&mut certificate.roles, &listed.roles, running)
            })
        });
        *anonymous = *anonymous
            && self.auth.anonymous
            && self.auth.anonymous_roles.as_ref().is_none_or(|listed| {
                // With no roles they had everything, so any role is less.
                let known =
                    || listed.iter().filter(|name| running.roles.contains_key(*name)).cloned().collect();
                self.keep_roles(anonymous_roles.get_or_insert_with(known), listed, running)
            });
    }

    /// Cuts the roles and the clients of `[auth.login]`, and says whether it may stay.
    fn keep_login(&self, login: &mut Login, listed: &Login, running: &Config) -> bool {
        let mut issuer = login.as_issuer();
        let may_stay = self.keep_issuer(&mut issuer, &listed.as_issuer(), running);
        (login.roles, login.claim_roles) = (issuer.roles, issuer.claim_roles);
        login.unlisted_clients &= listed.unlisted_clients;
        login.client_documents &= listed.client_documents;
        login.document_origins.retain(|origin| listed.document_origins.contains(origin));
        login.clients.retain(|id, client| {
            listed.clients.get(id).is_some_and(|listed| {
                client.redirect_uris.retain(|uri| listed.redirect_uris.contains(uri));
                client.exposed_secret() == listed.exposed_secret()
            })
        });
        may_stay
    }

    /// Cuts the roles that an issuer gives, and says whether it may stay.
    fn keep_issuer(&self, jwt: &mut Jwt, listed: &Jwt, running: &Config) -> bool {
        type Map = BTreeMap<String, Vec<String>>;
        let keep_map = |held: &mut Map, listed: &Map| {
            let mut added = listed.iter().filter(|(value, _)| !held.contains_key(*value));
            added.all(|(_, roles)| self.keep_roles(&mut Vec::new(), roles, running))
                && held.iter_mut().all(|(value, roles)| {
                    self.keep_roles(roles, listed.get(value).map_or(&[], Vec::as_slice), running)
                })
        };
        let rest = |jwt: &Jwt| Jwt {
            roles: Vec::new(),
            claim_roles: jwt.claim_roles.as_ref().map(|_| Map::new()),
            scope_roles: Map::new(),
            ..jwt.clone()
        };
        is_same(&rest(jwt), &rest(listed))
            && self.keep_roles(&mut jwt.roles, &listed.roles, running)
            && keep_map(&mut jwt.scope_roles, &listed.scope_roles)
            && jwt
                .claim_roles
                .iter_mut()
                .zip(&listed.claim_roles)
                .all(|(held, listed)| keep_map(held, listed))
    }

    /// Cuts `held` to what is `listed`, and says whether its credential may stay. It may not if a role that restricts
    /// has come or gone, since neither the old roles nor the new would then be safe.
    fn keep_roles(&self, held: &mut Vec<String>, listed: &[String], running: &Config) -> bool {
        let only_grants = |name: &String, role: Option<&Role>| {
            let hooked = running.hooks.values().map(|hook| &hook.roles);
            let mut limited =
                running.limits.values().map(|limit| &limit.roles).chain(hooked).flatten().flatten();
            role.is_some_and(|role| {
                role.deny.is_empty()
                    && role.asks_about().next().is_none()
                    && (role.arguments.is_empty() || !role.allow.is_empty())
            }) && !limited.any(|role| role == name)
        };
        let mut added = listed.iter().filter(|name| !held.contains(name));
        added.all(|name| only_grants(name, self.roles.get(name).and_then(Option::as_ref)))
            && held
                .extract_if(.., |name| !listed.contains(name))
                .all(|name| only_grants(&name, running.roles.get(&name)))
    }

    fn narrow_role(&self, name: &str, role: &mut Role, running: &Config) {
        let closed = Role { deny: vec!["*".to_owned()], ..Role::default() };
        let removed = Role::default();
        let listed @ Role { allow, deny, arguments, confirm, approve } =
            self.roles.get(name).map_or(&removed, |listed| listed.as_ref().unwrap_or(&closed));
        let allows_all = |rules: &[String]| rules.iter().any(|rule| rule == "*");
        match (allows_all(&role.allow), allows_all(allow)) {
            (_, true) => {}
            (true, false) => role.allow.clone_from(allow),
            (false, false) => role.allow.retain(|rule| allow.contains(rule)),
        }
        // A rule on a group that is not loaded would match nothing, and two schemas cannot be compared.
        let rules = deny.iter().chain(arguments.keys()).chain(listed.asks_about());
        let mut groups = rules.filter_map(|rule| rule.strip_prefix("group:"));
        let can_apply = groups.all(|group| running.groups.contains_key(group))
            && arguments
                .iter()
                .all(|(rule, new)| role.arguments.entry(rule.clone()).or_insert(new.clone()) == new);
        add_missing(&mut role.deny, if can_apply { deny } else { &closed.deny });
        add_missing(&mut role.confirm, confirm);
        add_missing(&mut role.approve, approve);
    }
}

fn add_missing<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

fn read<T: DeserializeOwned>(entry: &Value, scope: Scope<'_>) -> Option<T> {
    layers::read::<BTreeMap<String, T>>(json!({ "entry": entry }), scope).ok()?.into_values().next()
}

fn included_keys(
    paths: impl Iterator<Item = PathBuf>,
    scope: Scope<'_>,
) -> BTreeMap<PathBuf, Option<Vec<Key>>> {
    let readable = |table: Value| entries(&table, scope).filter_map(|(_, key)| key).collect();
    paths.map(|path| (path.clone(), key_files::listed_in(&path).map(readable))).collect()
}

/// Those of a list that can be read, or its only member.
fn members<T: DeserializeOwned>(list: &Value, scope: Scope<'_>) -> Vec<T> {
    let members = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    members.iter().filter_map(|member| read(member, scope)).collect()
}

fn entries<T: DeserializeOwned>(
    table: &Value,
    scope: Scope<'_>,
) -> impl Iterator<Item = (String, Option<T>)> {
    table.as_object().into_iter().flatten().map(move |(name, entry)| (name.clone(), read(entry, scope)))
}

/// Compares every field but the secrets, which do not print.
pub fn is_same<T: std::fmt::Debug>(a: &T, b: &T) -> bool {
    format!("{a:?}") == format!("{b:?}")
}

impl Config {
    /// What the file that this was loaded from lists, unless it seems to be cut short.
    pub fn credentials(&self) -> Option<&ListedCredentials> {
        self.listed.as_ref()
    }

    /// This config less the rights that are no longer `listed`, or `None` if all of them are. It grants nothing.
    pub fn without_removed_credentials(&self, listed: &ListedCredentials) -> Option<Self> {
        let mut config = self.clone();
        config.auth.iter_mut().filter(|auth| auth.has_credentials()).for_each(Auth::pin_anonymous_roles);
        let auth_before = config.auth.clone();
        config.auth.iter_mut().for_each(|auth| listed.narrow_auth(auth, self));
        config.roles.iter_mut().for_each(|(name, role)| listed.narrow_role(name, role, self));
        if self.admin.sha256.is_some_and(|digest| listed.admin != Some(digest)) {
            config.admin.sha256 = Some(NO_KEY);
        }
        let mut is_changed = !is_same(&config.auth, &auth_before)
            || config.roles != self.roles
            || config.admin.sha256 != self.admin.sha256;
        for (name, upstream) in &mut config.upstreams {
            if let Endpoint::Http(http) = &mut upstream.endpoint
                && let Some(oauth) = &mut http.credentials.oauth
                && oauth.shared
                && !listed.shared_logins.contains(name)
            {
                oauth.shared = false;
                // Other hashes have the upstream replaced, with the sessions that callers opened as that account.
                (upstream.fingerprint, upstream.connection) = (!upstream.fingerprint, !upstream.connection);
                is_changed = true;
            }
        }
        is_changed.then_some(config)
    }
}
