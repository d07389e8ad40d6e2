//! Access tokens: verified once, and then remembered until they expire or their key is withdrawn.

pub mod issued;
mod purpose;

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::AUTHORIZATION;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation};
use quick_cache::sync::Cache;
use secrecy::ExposeSecret;
use serde_json::Value;

use self::issued::Issued;
use super::audience;
use super::bans::UNDATED;
use super::identity::Proof;
use super::jwks::{Key, KeySet};
use super::{AuthFailure, Caller, Roles};
use crate::config;
use crate::oauth::same_but_for_slash;

const CACHED_TOKENS: usize = 20_000;
/// Of a key set that anyone may have published.
const MAX_TRIED_KEYS: usize = 4;
const MAX_TOKEN: usize = 32 << 10;
/// How far an issuer's clock may be ahead, in seconds. Expiry gets no such grace.
const CLOCK_SKEW: u64 = 60;

const MALFORMED: AuthFailure =
    AuthFailure::Invalid("The credential is neither a known key nor a signed JWT.");
const UNSIGNED: AuthFailure = AuthFailure::Invalid("The token is not signed by a key of its issuer.");
const NOT_FOR_ACCESS: AuthFailure = AuthFailure::Invalid(
    "This is an ID token, or another kind that grants no access. Send an access token. If the issuer has no other \
     kind, the operator can set auth.jwt.accept_id_tokens.",
);

pub(super) struct Tokens {
    pub issuers: Vec<Arc<KeySet>>,
    /// The gateway's own.
    pub issued: Option<Arc<Issued>>,
    /// By a seeded hash, which is cheaper than a digest. Tokens are compared only when all its bits agree.
    verified: Cache<u64, (Arc<Caller>, Weak<Key>)>,
    seed: foldhash::quality::RandomState,
}

impl Tokens {
    pub fn new(issuers: &[config::Jwt]) -> Self {
        let issuers = issuers.iter().cloned().map(KeySet::new).map(Arc::new).collect();
        Self { issuers, issued: None, verified: Cache::new(CACHED_TOKENS), seed: Default::default() }
    }

    #[inline]
    pub fn are_accepted(&self) -> bool {
        !self.issuers.is_empty() || self.issued.is_some()
    }

    /// With that of the provider, whose tokens are not accepted as they are.
    pub fn key_sets(&self) -> impl Iterator<Item = &Arc<KeySet>> {
        self.issuers.iter().chain(self.issued.iter().map(|issued| &issued.provider))
    }

    fn issuer_of_own(&self, token: &[u8]) -> Option<&Issued> {
        self.issued.as_deref().filter(|_| token.starts_with(issued::PREFIX.as_bytes()))
    }

    /// The caller of a token that was verified earlier. It may have expired since.
    pub fn remembered(&self, token: &[u8]) -> Option<Arc<Caller>> {
        if let Some(issued) = self.issuer_of_own(token) {
            return issued.remembered(token);
        }
        if self.issuers.is_empty() {
            return None;
        }
        let (caller, key) = self.verified.get(&self.seed.hash_one(token))?;
        (key.strong_count() > 0 && caller.token.as_ref()?.expose_secret().as_bytes() == token)
            .then_some(caller)
    }

    pub async fn verify(&self, token: &[u8], roles: &Roles) -> Result<Arc<Caller>, AuthFailure> {
        if token.len() > MAX_TOKEN {
            return Err(AuthFailure::Invalid("The token is larger than 32 KiB."));
        }
        let token = str::from_utf8(token).map_err(|_| MALFORMED)?;
        if let Some(issued) = self.issuer_of_own(token.as_bytes()) {
            return issued.verify(token, roles);
        }
        let unverified = jsonwebtoken::dangerous::insecure_decode::<Value>(token).map_err(|_| MALFORMED)?;
        let named = unverified.claims["iss"].as_str().unwrap_or_default();
        let find = |same: fn(&str, &str) -> bool| {
            self.issuers.iter().position(|keys| same(named, &keys.settings.issuer))
        };
        // The config may list both spellings.
        let index = find(str::eq).or_else(|| find(same_but_for_slash));
        let index = index.ok_or(AuthFailure::Invalid("The token's issuer is not one of the gateway's."))?;
        let issuer = &self.issuers[index];
        let (claims, key) = signed_by(issuer, token, &unverified.header).await?;
        let settings = &issuer.settings;
        if !settings.accept_id_tokens && !purpose::is_access_token(unverified.header.typ.as_deref(), &claims)
        {
            return Err(NOT_FOR_ACCESS);
        }
        let has_roles = strings(claim(&claims, &settings.roles_claim)).any(|role| !role.is_empty());
        let has_scope = purpose::has_scope(&claims, &settings.scopes, has_roles);
        let caller = Arc::new(caller(token, claims, settings, roles)?);
        if !has_scope && !caller.has_expired() {
            return Err(AuthFailure::InsufficientScope { issuer: index });
        }
        tracing::debug!(caller = &*caller.id, name = caller.name(), "verified a token");
        self.verified.insert(self.seed.hash_one(token.as_bytes()), (caller.clone(), key));
        Ok(caller)
    }
}

/// Checks the signature and the times, and reads the issuer's keys again if none fits.
async fn signed_by(
    issuer: &Arc<KeySet>,
    token: &str,
    header: &Header,
) -> Result<(Value, Weak<Key>), AuthFailure> {
    let attempt = || decode(token, header, issuer.fitting(header).ok_or(AuthFailure::Unavailable)?);
    allow_algorithm(header, &issuer.settings)?;
    match attempt() {
        Err(UNSIGNED | AuthFailure::Unavailable) => {
            issuer.read_early().await;
            attempt()
        }
        decided => decided,
    }
}

/// The claims of a JWT that a key of the JSON Web Key Set `keys` has signed, and whose times are right.
pub fn verify_with_key_set(token: &str, keys: &Value) -> Result<Value, AuthFailure> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| MALFORMED)?;
    allow_algorithm(&header, &config::Jwt::default())?;
    let keys = keys["keys"].as_array().into_iter().flatten().filter_map(Key::parse);
    let fitting = keys.filter(|key| key.fits(&header)).take(MAX_TRIED_KEYS).map(Arc::new);
    Ok(decode(token, &header, fitting.collect())?.0)
}

fn allow_algorithm(header: &Header, issuer: &config::Jwt) -> Result<(), AuthFailure> {
    let is_allowed = issuer.algorithms.contains(&header.alg);
    is_allowed.then_some(()).ok_or(AuthFailure::Invalid("The token's algorithm is not allowed."))
}

fn decode(token: &str, header: &Header, keys: Vec<Arc<Key>>) -> Result<(Value, Weak<Key>), AuthFailure> {
    let rules = Validation {
        leeway: CLOCK_SKEW,
        validate_nbf: true,
        validate_aud: false,
        ..Validation::new(header.alg)
    };
    for key in keys {
        return match jsonwebtoken::decode(token, &key.decoding, &rules).map_err(|error| error.into_kind()) {
            Ok(verified) => Ok((verified.claims, Arc::downgrade(&key))),
            Err(ErrorKind::InvalidSignature) => continue,
            Err(ErrorKind::ExpiredSignature) => Err(AuthFailure::Expired),
            Err(ErrorKind::ImmatureSignature) => Err(AuthFailure::Invalid("The token is not valid yet.")),
            Err(ErrorKind::MissingRequiredClaim(_)) => Err(AuthFailure::Invalid("The token has no expiry.")),
            Err(_) => Err(MALFORMED),
        };
    }
    Err(UNSIGNED)
}

fn caller(token: &str, claims: Value, issuer: &config::Jwt, roles: &Roles) -> Result<Caller, AuthFailure> {
    let views = audience::views(strings(&claims["aud"]), &issuer.audience)?;
    if !claims["cnf"].is_null() {
        return Err(AuthFailure::Invalid(
            "The token is bound to a key, and only bearer tokens are accepted.",
        ));
    }
    let caller = Caller::new(caller_id(&claims, issuer)?, roles.grant(role_names(&claims, issuer)));
    Ok(Caller {
        expires: Some(time(&claims["exp"]).ok_or(MALFORMED)?),
        signed_in: Some(issued(&claims)),
        claims: Some(Arc::new(claims)),
        token: Some(token.into()),
        credential_header: Some(AUTHORIZATION),
        views,
        proof: Proof::Token,
        ..caller
    })
}

fn caller_id(claims: &Value, issuer: &config::Jwt) -> Result<String, AuthFailure> {
    // A claim that is there but unfit does not fall back to the next, which may name many people at once.
    let subject = issuer.subject_claim.iter().map(|name| claim(claims, name)).find(|value| !value.is_null());
    let subject = subject.and_then(Value::as_str).filter(|subject| !subject.is_empty());
    let subject = subject.ok_or(AuthFailure::Invalid("The token names no subject."))?;
    Ok(format!("jwt:{}#{subject}", issuer.issuer))
}

/// Errs towards earlier, since a token that seems newer than it is would outlive a revocation. Whole seconds do so too.
fn issued(claims: &Value) -> SystemTime {
    let now = SystemTime::now();
    let plausible = time(&claims["iat"]).filter(|time| *time <= now + Duration::from_secs(CLOCK_SKEW));
    plausible.map_or(UNDATED, |time| time.min(now))
}

fn time(seconds: &Value) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds.as_f64()?).ok()?)
}

fn role_names<'a>(claims: &'a Value, issuer: &'a config::Jwt) -> Vec<&'a str> {
    let scopes = || purpose::scopes(claims);
    // Only scopes are split at spaces: the group "Not admin" is not the group "admin".
    let values: Vec<&str> = match &*issuer.roles_claim {
        "scope" | "scp" => scopes().collect(),
        name => strings(claim(claims, name)).collect(),
    };
    let mut names: Vec<&str> = match &issuer.claim_roles {
        Some(map) => {
            values.into_iter().filter_map(|value| map.get(value)).flatten().map(String::as_str).collect()
        }
        None => values,
    };
    let scoped = scopes().filter_map(|scope| issuer.scope_roles.get(scope)).flatten();
    names.extend(issuer.roles.iter().chain(scoped).map(String::as_str));
    names
}

/// The claim of this name, which may hold dots, or else at this dotted path.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |node, part| &node[part]))
}

/// A string, or the strings of an array.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}
