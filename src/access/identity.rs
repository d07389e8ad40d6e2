//! Turns a request's credential into a caller.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use secrecy::{ExposeSecret, SecretString};

use super::audience::ViewUrl;
use super::bans::{Admitted, Bans};
use super::certificates::{Certificates, ClientCertificate};
use super::jwt::Tokens;
use super::{Grant, Issued, LastKey, Roles};
use crate::config;
use crate::telemetry::Outcome;
use crate::telemetry::audit::{Actor, local_user};
use crate::threads::Counters;

pub const ANONYMOUS: &str = "anonymous";
pub const OPERATOR: &str = "operator";

/// In bytes.
const MAX_NAME: usize = 200;

static API_KEY: HeaderName = HeaderName::from_static("x-api-key");

const UNKNOWN_KEY: AuthFailure =
    AuthFailure::Invalid("The key is not valid. Ask the gateway's operator for one.");

#[derive(Debug)]
pub struct Caller {
    /// Starts with where it came from, so that callers of different sources never meet:
    /// `key:NAME`, `jwt:ISSUER#SUBJECT` or `cert:NAME`.
    pub id: Arc<str>,
    pub grant: Arc<Grant>,
    /// The claims of its verified JWT.
    pub claims: Option<Arc<serde_json::Value>>,
    /// The verified JWT itself, for token exchange.
    pub token: Option<SecretString>,
    /// When its credential stops being valid.
    pub expires: Option<SystemTime>,
    /// When its token was issued, or its person signed in. A later revocation ends it. Keys and certificates have none.
    pub signed_in: Option<SystemTime>,
    pub admitted: Admitted,
    /// Whether it has been let in since [`Identities::take_used_keys`] last looked.
    pub is_used: AtomicBool,
    /// The header that authenticated it, which no upstream may be sent.
    pub credential_header: Option<HeaderName>,
    /// Set when its token was issued for these views' URLs alone.
    pub views: Option<Vec<ViewUrl>>,
    pub proof: Proof,
    /// The metric of each of its roles, looked up at its first call.
    pub role_calls: OnceLock<Box<[Arc<Counters<{ Outcome::COUNT }>>]>>,
}

/// What a caller showed, kept so that it can be judged again.
#[derive(Debug)]
pub enum Proof {
    /// It runs the gateway itself.
    Local,
    /// It reached a gateway with no `[auth]`, which serves only its own machine.
    Loopback,
    Nothing,
    Key([u8; 32]),
    Token,
    /// An access token of the gateway itself.
    Issued {
        token: SecretString,
        family: Option<String>,
        client: Option<String>,
    },
    Certificate(Arc<ClientCertificate>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AuthFailure {
    Missing,
    Invalid(&'static str),
    /// A genuine credential, past its time.
    Expired,
    /// A genuine token with none of the scopes of the issuer at this place in the config.
    InsufficientScope {
        issuer: usize,
    },
    /// The issuer's keys, or the revocations, cannot be read just now.
    Unavailable,
    /// The caller is in `auth.blocked`.
    Blocked,
    /// The caller was revoked after it signed in.
    Revoked,
    /// The family of its token has ended.
    SignedOut,
    /// The caller was revoked once, and its token does not say when it was issued.
    Undated,
}

/// Why a credential was not let in.
#[derive(Debug)]
pub struct Rejected {
    pub failure: AuthFailure,
    /// Whose it is. Only a credential that has been verified names anyone.
    pub caller: Option<Arc<Caller>>,
}

pub struct Identities {
    /// By digest, so the time that a look-up takes says nothing about a key. One caller for each header.
    keys: HashMap<[u8; 32], [Arc<Caller>; 2]>,
    tokens: Tokens,
    certificates: Certificates,
    anonymous: Option<Arc<Caller>>,
    roles: Roles,
    pub bans: Bans,
}

impl Caller {
    pub fn new(id: impl Into<Arc<str>>, grant: Arc<Grant>) -> Self {
        Self {
            id: id.into(),
            grant,
            claims: None,
            token: None,
            expires: None,
            signed_in: None,
            admitted: Admitted::default(),
            is_used: AtomicBool::new(false),
            credential_header: None,
            views: None,
            proof: Proof::Local,
            role_calls: OnceLock::new(),
        }
    }

    /// What people call it. A person may be able to choose this at their provider, so only `id` tells callers apart.
    pub fn name(&self) -> &str {
        let claimed = self.claims.as_deref().and_then(Self::name_in);
        claimed.unwrap_or_else(|| self.id.split_once(':').map_or(&self.id, |(_, name)| name))
    }

    /// The name of the person with these claims.
    pub fn name_in(claims: &serde_json::Value) -> Option<&str> {
        let names = ["email", "preferred_username", "upn", "name", "sub"];
        let name = names.iter().find_map(|claim| claims[claim].as_str().filter(|name| !name.is_empty()))?;
        name.get(..name.floor_char_boundary(MAX_NAME))
    }

    /// As the audit log names it.
    pub fn actor(&self) -> Actor<'_> {
        let is_at_terminal = matches!(self.proof, Proof::Local) && self.claims.is_none();
        let user = is_at_terminal.then(local_user).flatten();
        let (caller, caller_name) = (Some(&*self.id), user.or_else(|| Some(self.name())));
        Actor { caller, caller_name, roles: Some(&self.grant.roles), ..Actor::default() }
            .through(self.oauth_client())
    }

    /// The client that its token was issued to. Providers differ in the claim for that.
    fn oauth_client(&self) -> Option<&str> {
        let claimed = |name: &&str| self.claims.as_ref()?[name].as_str();
        match &self.proof {
            Proof::Issued { client, .. } => client.as_deref(),
            _ => ["client_id", "azp", "cid", "appid"].iter().find_map(claimed),
        }
    }

    /// Whether it is the person who runs the gateway, and so the one whose logins are stored.
    pub fn is_operator(&self) -> bool {
        matches!(self.proof, Proof::Local | Proof::Loopback)
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= SystemTime::now())
    }
}

impl Identities {
    pub fn new(auth: Option<&config::Auth>, roles: Roles) -> Self {
        let open = config::Auth { anonymous: true, ..Default::default() };
        let proof = if auth.is_some() { Proof::Nothing } else { Proof::Loopback };
        let auth = auth.unwrap_or(&open);
        let grant = |names: &[String]| roles.grant(names.iter().map(String::as_str));
        let keys = auth.keys.iter().map(|(name, key)| {
            let caller = |header| Caller {
                expires: key.expires,
                credential_header: Some(header),
                proof: Proof::Key(key.sha256),
                ..Caller::new(format!("key:{name}"), grant(&key.roles))
            };
            (key.sha256, [AUTHORIZATION, API_KEY.clone()].map(caller).map(Arc::new))
        });
        let anonymous = auth.anonymous.then(|| match &auth.anonymous_roles {
            Some(names) => grant(names),
            None if auth.has_credentials() => grant(&[]),
            None => Arc::new(Grant::everything()),
        });
        Self {
            keys: keys.collect(),
            tokens: Tokens::new(&auth.jwt),
            certificates: Certificates::new(auth),
            anonymous: anonymous.map(|grant| Arc::new(Caller { proof, ..Caller::new(ANONYMOUS, grant) })),
            roles,
            bans: Bans::new(&auth.blocked),
        }
    }

    /// Also accepts the tokens that the gateway issues, if there is `[auth.login]`.
    pub fn accept(&mut self, issued: Option<Issued>) {
        self.tokens.issued = issued.map(Arc::new);
    }

    pub fn issued(&self) -> Option<&Arc<Issued>> {
        self.tokens.issued.as_ref()
    }

    /// The person whom the provider of `[auth.login]` describes by these claims. It admits nobody.
    pub fn person(&self, claims: &serde_json::Value) -> Option<Caller> {
        self.issued()?.person(claims.clone(), &self.roles).ok()
    }

    /// Takes over the issuers' keys, so that a change of config does not depend on the issuers being up, and the
    /// revocations.
    pub fn inherit(&mut self, old: &Self) {
        self.bans.inherit(&old.bans);
        for keys in self.tokens.key_sets() {
            old.tokens.key_sets().for_each(|old| keys.inherit(old));
        }
    }

    /// Never waits. `None` for a token that needs [`verify`](Self::verify).
    pub fn identify(
        &self,
        headers: &HeaderMap,
        certificate: Option<&Arc<ClientCertificate>>,
    ) -> Option<Result<Arc<Caller>, Rejected>> {
        self.identify_after(&LastKey::default(), headers, certificate)
    }

    /// The same, on a connection that may have shown its key before.
    pub fn identify_after(
        &self,
        last_key: &LastKey,
        headers: &HeaderMap,
        certificate: Option<&Arc<ClientCertificate>>,
    ) -> Option<Result<Arc<Caller>, Rejected>> {
        let (has_keys, has_issuers) = (!self.keys.is_empty(), self.tokens.are_accepted());
        let key = |key: &[u8], header: &HeaderName| self.key(&last_key.digest(key), header);
        // A proxy in front may use `Authorization` for itself, so the other header goes first.
        let found = if has_keys && let Some(sent) = headers.get(&API_KEY) {
            key(sent.as_bytes(), &API_KEY)
        } else if (has_keys || has_issuers)
            && let Some(sent) = bearer(headers)
        {
            match self.tokens.remembered(sent).map_or_else(|| key(sent, &AUTHORIZATION), Ok) {
                Err(_) if has_issuers => return None,
                found => found,
            }
        } else if (has_keys || has_issuers)
            && headers.get(AUTHORIZATION).is_some_and(|value| !value.as_bytes().contains(&b' '))
        {
            Err(AuthFailure::Invalid("The Authorization header has no scheme. Send `Bearer KEY`."))
        } else if let Some(certificate) = certificate.filter(|_| !self.certificates.is_empty()) {
            self.certificates.caller(certificate, &self.roles)
        } else {
            self.anonymous.clone().ok_or(AuthFailure::Missing)
        };
        Some(found.map_err(Rejected::from).and_then(|caller| self.admit(caller)))
    }

    /// Checks a token that has not been seen before, which may take a request to its issuer.
    pub async fn verify(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Rejected> {
        self.admit(self.token(bearer(headers).unwrap_or_default()).await?)
    }

    /// The caller as it is now, under settings that may be newer than it. Long streams ask this.
    pub async fn renew(&self, caller: &Arc<Caller>) -> Result<Arc<Caller>, AuthFailure> {
        let now = match &caller.proof {
            Proof::Local if caller.grant.roles.is_empty() => Ok(caller.clone()),
            Proof::Local => {
                let grant = self.roles.grant(caller.grant.roles.iter().map(String::as_str));
                Ok(Arc::new(Caller::new(caller.id.clone(), grant)))
            }
            Proof::Loopback | Proof::Nothing => self.anonymous.clone().ok_or(AuthFailure::Missing),
            Proof::Key(digest) => self.key(digest, caller.credential_header.as_ref().unwrap_or(&API_KEY)),
            Proof::Token => {
                self.token(caller.token.as_ref().map_or("", |t| t.expose_secret()).as_bytes()).await
            }
            Proof::Issued { token, .. } => self.token(token.expose_secret().as_bytes()).await,
            Proof::Certificate(certificate) => self.certificates.caller(certificate, &self.roles),
        }?;
        if now.id == caller.id && now.views == caller.views {
            self.admit(now).map_err(|rejected| rejected.failure)
        } else {
            Err(AuthFailure::Invalid("The credential now stands for another caller."))
        }
    }

    /// Refuses a caller who is blocked, or who was revoked after `signed_in`.
    pub fn admits(&self, id: &str, signed_in: Option<SystemTime>) -> Result<(), AuthFailure> {
        self.bans.check(id, signed_in)
    }

    /// The same for a caller that has been identified. The operator is always admitted.
    #[inline]
    pub fn admits_caller(&self, caller: &Caller) -> Result<(), AuthFailure> {
        self.bans.check_once(&caller.admitted, || self.judge(caller))
    }

    #[cold]
    fn judge(&self, caller: &Caller) -> Result<(), AuthFailure> {
        if caller.is_operator() {
            return Ok(());
        }
        self.admits(&caller.id, caller.signed_in)?;
        match &caller.proof {
            Proof::Issued { family: Some(family), .. } if self.bans.has_ended(family) => {
                Err(AuthFailure::SignedOut)
            }
            _ => Ok(()),
        }
    }

    /// Whoever sends no credential, if such a request is served.
    pub fn anonymous(&self) -> Option<Arc<Caller>> {
        self.anonymous.clone()
    }

    /// Whether everyone is the same anonymous caller.
    pub fn is_open(&self) -> bool {
        self.anonymous.is_some()
            && self.keys.is_empty()
            && !self.tokens.are_accepted()
            && self.certificates.is_empty()
    }

    /// The caller that holds the key of this name.
    pub fn by_key_name(&self, name: &str) -> Option<Arc<Caller>> {
        self.keys.values().flatten().find(|caller| caller.id.strip_prefix("key:") == Some(name)).cloned()
    }

    /// The caller whose key or token a person has pasted into a form.
    pub async fn by_secret(&self, secret: &[u8]) -> Result<Arc<Caller>, Rejected> {
        match self.by_key_digest(&LastKey::default().digest(secret)) {
            Err(Rejected { failure: UNKNOWN_KEY, .. }) if secret.contains(&b'.') => {
                self.admit(self.token(secret).await?)
            }
            judged => judged,
        }
    }

    pub fn by_key_digest(&self, digest: &[u8]) -> Result<Arc<Caller>, Rejected> {
        self.admit(self.key(digest, &API_KEY)?)
    }

    /// The digests of the keys that have been let in since the last call.
    pub fn take_used_keys(&self) -> impl Iterator<Item = &[u8; 32]> {
        let take = |caller: &Arc<Caller>| caller.is_used.swap(false, Ordering::Relaxed);
        self.keys
            .iter()
            .filter(move |(_, [first, second])| take(first) | take(second))
            .map(|(digest, _)| digest)
    }

    /// Whoever can read the config, for commands and stdio. It may use everything.
    pub fn operator(&self) -> Arc<Caller> {
        let id = if self.is_open() { ANONYMOUS } else { OPERATOR };
        Arc::new(Caller::new(id, Arc::new(Grant::everything())))
    }

    /// The operator, holding only these roles.
    pub fn with_roles<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Arc<Caller> {
        Arc::new(Caller::new(self.operator().id.clone(), self.roles.grant(names)))
    }

    /// Reads every issuer's keys, and says what went wrong.
    pub async fn issuer_faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for keys in &self.tokens.issuers {
            faults
                .extend(keys.read().await.err().map(|why| format!("issuer {}: {why}", keys.settings.issuer)));
        }
        faults
    }

    /// Starts the reads of issuers' keys that are due.
    pub fn sweep(&self) {
        self.tokens.key_sets().for_each(|keys| keys.sweep());
        self.issued().into_iter().for_each(|issued| issued.sweep());
    }

    /// The last step of every way to identify a caller.
    #[inline]
    fn admit(&self, caller: Arc<Caller>) -> Result<Arc<Caller>, Rejected> {
        if let Err(failure) = self.admits_caller(&caller) {
            return Err(Rejected::of(caller, failure));
        }
        if caller.has_expired() {
            return Err(Rejected::of(caller, AuthFailure::Expired));
        }
        caller.is_used.store(true, Ordering::Relaxed);
        Ok(caller)
    }

    fn key(&self, digest: &[u8], header: &HeaderName) -> Result<Arc<Caller>, AuthFailure> {
        Ok(self.keys.get(digest).ok_or(UNKNOWN_KEY)?[usize::from(*header == API_KEY)].clone())
    }

    async fn token(&self, token: &[u8]) -> Result<Arc<Caller>, AuthFailure> {
        match self.tokens.remembered(token) {
            Some(caller) => Ok(caller),
            None => self.tokens.verify(token, &self.roles).await,
        }
    }
}

impl Rejected {
    pub fn of(caller: Arc<Caller>, failure: AuthFailure) -> Self {
        Self { failure, caller: Some(caller) }
    }
}

impl From<AuthFailure> for Rejected {
    fn from(failure: AuthFailure) -> Self {
        Self { failure, caller: None }
    }
}

impl AuthFailure {
    pub const WRONG_AUDIENCE: Self = Self::Invalid("The token's audience is not this URL.");

    /// Its metric label.
    pub fn reason(self) -> &'static str {
        self.into()
    }

    /// Whether signing in again would not help, so that a client must not be led to it.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Blocked | Self::Undated)
    }

    /// Holds no quotes, so that it can go in a challenge.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Missing => {
                "A key or a token is required. Send it as `Authorization: Bearer KEY`, or a key as `X-API-Key: KEY`."
            }
            Self::Invalid(why) => why,
            Self::Expired => "The credential has expired. Sign in again, or ask the operator for a new one.",
            Self::InsufficientScope { .. } => {
                "The token has none of the scopes in auth.jwt.scopes. Get a token with one of them."
            }
            Self::Unavailable => {
                "The gateway cannot read the keys of the token's issuer, or its own list of revocations. Try again shortly."
            }
            Self::Blocked => {
                "You are blocked at this gateway (auth.blocked). Signing in again will not help. Ask the gateway's operator."
            }
            Self::Revoked => "The gateway's operator has revoked your sign-in. Sign in again.",
            Self::SignedOut => "The sign-in that this token came from has ended. Sign in again.",
            Self::Undated => {
                "Your earlier tokens were revoked, and this one has no `iat` claim to show that it is newer. Ask the \
                 gateway's operator."
            }
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token.trim_ascii())
}
