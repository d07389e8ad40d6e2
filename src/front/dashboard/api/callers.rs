//! Whom "View as" can stand for: the callers of the config, people who are signed in, and whoever has made a request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};

use crate::access::{AuthFailure, Caller, Proof};
use crate::gateway::{Gateway, Policy};
use crate::login::browser_caller;
use crate::store::unix_time;
use crate::telemetry::activity::{Profile, Tables};
use crate::view::unknown_with_advice;
use crate::wire::RpcError;

pub(super) struct Subject {
    pub caller: Arc<Caller>,
    pub basis: Basis,
}

/// Where a subject's roles come from.
#[derive(Serialize, PartialEq, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub(super) enum Basis {
    Config,
    /// What the provider last said of a person, under the present config.
    SignIn,
    /// The token or certificate that this replica last saw.
    LastRequest,
}

/// The callers with a token or a certificate who have signed in or made a request, in order of name.
pub fn people(gateway: &Gateway) -> Value {
    let tables = gateway.metrics.activity.tables();
    let mut people: Vec<_> = seen(&tables).collect();
    people.sort_by_key(|(id, profile)| (&profile.name, *id));
    people.into_iter().map(|(id, profile)| json!({ "id": id, "name": profile.name })).collect()
}

/// A role stands for whoever holds it by a token or a certificate.
pub(super) fn configured(Policy { config, identities, .. }: &Policy) -> BTreeMap<String, Arc<Caller>> {
    let names = config.auth.iter().flat_map(|auth| auth.keys.keys());
    let known = names.filter_map(|name| identities.by_key_name(name)).chain(identities.anonymous());
    let roles =
        config.roles.keys().map(|role| (format!("role:{role}"), identities.with_roles([role.as_str()])));
    known.map(|caller| (caller.id.to_string(), caller)).chain(roles).collect()
}

impl Subject {
    /// `asked` is an id, or a name that just one key or person has.
    pub async fn find(gateway: &Gateway, policy: &Policy, asked: &str) -> Result<Self, RpcError> {
        let configured = configured(policy);
        let tables = gateway.metrics.activity.tables();
        let id = id_of(&configured, &tables, asked)?;
        if let Some(caller) = configured.get(id) {
            return Ok(Self { caller: caller.clone(), basis: Basis::Config });
        }
        if let Some(caller) = signed_in(gateway, policy, id).await? {
            return Ok(Self { caller, basis: Basis::SignIn });
        }
        let Some((_, profile)) = seen(&tables).find(|(seen, _)| *seen == id) else {
            policy
                .identities
                .admits(id, None)
                .map_err(|_| invalid(format!("{id:.200} is in auth.blocked.")))?;
            let known = configured.keys().map(String::as_str).chain(seen(&tables).map(|(id, _)| id));
            let advice = "Name a key, a role, a person who is signed in, or a caller who has made a request.";
            return Err(unknown_with_advice("caller", asked, known, advice));
        };
        let grant = policy.identities.with_roles(profile.roles.iter().map(String::as_str)).grant.clone();
        let (claims, signed_in) = (profile.claims.clone(), profile.signed_in);
        let caller = Caller { claims, signed_in, proof: Proof::Token, ..Caller::new(id, grant) };
        Ok(Self { caller: Arc::new(caller), basis: Basis::LastRequest })
    }

    /// A title and a sentence, if the gateway would refuse all of this caller's requests.
    pub fn refusal(&self, policy: &Policy) -> Option<(&'static str, String)> {
        let end = self.caller.expires.filter(|end| *end <= SystemTime::now());
        let expired =
            end.map(|end| format!("This key expired at {}.", humantime::format_rfc3339_seconds(end)));
        Some(match policy.identities.admits_caller(&self.caller) {
            Ok(()) => ("Expired", expired?),
            Err(AuthFailure::Blocked) => ("Blocked", "This caller is in auth.blocked.".to_owned()),
            Err(AuthFailure::Revoked | AuthFailure::Undated) => {
                ("Revoked", "This caller was revoked, and has made no request with a newer token.".to_owned())
            }
            Err(other) => ("Refused", other.advice().to_owned()),
        })
    }
}

fn seen(tables: &Tables) -> impl Iterator<Item = (&str, &Profile)> {
    let rows = tables.callers.rows().map(|(id, row)| (id, &*row.about));
    rows.filter(|(id, _)| id.starts_with("jwt:") || id.starts_with("cert:"))
}

/// People may choose their names, so a name never stands for a caller if it looks like an id.
fn id_of<'a>(
    configured: &'a BTreeMap<String, Arc<Caller>>,
    tables: &'a Tables,
    asked: &'a str,
) -> Result<&'a str, RpcError> {
    if asked.contains(':') || configured.contains_key(asked) {
        return Ok(asked);
    }
    let key = configured.get(&format!("key:{asked}")).map(|caller| &*caller.id);
    let people = seen(tables).filter(|(_, profile)| profile.name == asked).map(|(id, _)| id);
    let mut named = key.into_iter().chain(people);
    match (named.next(), named.next()) {
        (Some(first), Some(second)) => {
            Err(invalid(format!("Several callers have this name, such as {first} and {second}. Give an id.")))
        }
        (only, _) => Ok(only.unwrap_or(asked)),
    }
}

/// A person's record is in the store, so any replica finds it, also after a restart.
async fn signed_in(gateway: &Gateway, policy: &Policy, id: &str) -> Result<Option<Arc<Caller>>, RpcError> {
    if !id.starts_with("jwt:") {
        return Ok(None);
    }
    let now = unix_time().as_millis() as u64;
    let found = browser_caller(&policy.identities, &gateway.sealer, &gateway.sign_ins, id, now).await;
    found.map_err(|error| invalid(format!("The person's sign-in cannot be read. {}", error.why)))
}

fn invalid(message: String) -> RpcError {
    RpcError::invalid_params(message)
}
