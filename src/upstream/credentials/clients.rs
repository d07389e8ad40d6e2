//! An upstream's clients: the gateway's own, and one for each caller where credentials depend on the caller.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{self, SHA256};
use dashmap::DashMap;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use secrecy::SecretString;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::account::Account;
use super::bearer::{Bearer, Source};
use super::client::Client;
use super::context::Context;
use super::demand::Demand;
use crate::config::{Credentials, HttpEndpoint, OAuthGrant};
use crate::net::{self, Error};
use crate::store::{Accounts, Logins};

/// Two tokens of one person that differ in anything but these may grant different things, so they share no exchanged token.
const PER_TOKEN_CLAIMS: [&str; 10] =
    ["exp", "iat", "nbf", "jti", "uti", "aio", "rh", "nonce", "at_hash", "auth_time"];
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b',');
const IDLE_TIME: Duration = Duration::from_secs(600);
const MAX_CALLERS: usize = 20_000;
const MAX_PASSED_BYTES: usize = 8 << 10;

/// Who a request is made for.
#[derive(Clone, Copy)]
pub struct Principal<'a> {
    pub id: &'a Arc<str>,
    pub is_anonymous: bool,
    /// Whether the stored logins are its own.
    pub is_operator: bool,
    pub headers: Option<&'a HeaderMap>,
    /// The header that authenticated the caller.
    pub credential_header: Option<&'a HeaderName>,
    pub claims: Option<&'a Value>,
    pub token: Option<&'a SecretString>,
    pub expires: Option<SystemTime>,
}

impl IdentityDigest {
    /// Stands for the identity of any caller who brings nothing but their account, since their id then says it all.
    pub const ACCOUNT: Self = Self([0; 32]);
}

impl Principal<'_> {
    /// The operator has the stored login, and people with no credential cannot be told apart.
    pub fn may_have_accounts(&self) -> bool {
        !self.is_operator && !self.is_anonymous
    }
}

/// A digest of a caller and all that is passed on for it. Requests share state upstream only if theirs are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct IdentityDigest([u8; 32]);

pub struct CallerClient {
    pub client: Arc<Client>,
    /// Who hears what the upstream says outside a call.
    pub caller: Arc<str>,
    pub digest: IdentityDigest,
}

/// An upstream's clients, which share its connections.
pub struct Clients {
    /// With the gateway's own credentials.
    pub own: Arc<Client>,
    pub(super) context: Arc<Context>,
    /// Whether callers' requests carry the stored login, when there is one.
    pub(super) callers_get_login: bool,
    tasks: TaskTracker,
    personal: DashMap<IdentityDigest, Derived, foldhash::fast::RandomState>,
    /// Each caller's last identity, for work that has no request at hand.
    latest: DashMap<Arc<str>, IdentityDigest, foldhash::fast::RandomState>,
}

struct Derived {
    used: Instant,
    caller: Arc<str>,
    client: Arc<Client>,
}

impl Clients {
    pub fn new(
        name: &str,
        endpoint: &HttpEndpoint,
        logins: &Logins,
        has_people: bool,
        tasks: &TaskTracker,
    ) -> Result<Self, String> {
        let context = Arc::new(Context::new(name, endpoint, logins.clone(), has_people)?);
        let source = match context.oauth.list_with {
            _ if endpoint.headers.contains_key(AUTHORIZATION) || context.user_key().is_some() => None,
            OAuthGrant::Login => Some(Source::Login),
            _ => Some(Source::ClientCredentials),
        };
        let bearer = source.map(|source| Bearer::new(context.clone(), source, tasks.clone()));
        let own = Arc::new(Client { http: context.client()?, bearer });
        Ok(Self {
            callers_get_login: inherited_bearer(&own, &endpoint.credentials)
                .is_some_and(|own| own.is_login()),
            own,
            context,
            tasks: tasks.clone(),
            personal: DashMap::default(),
            latest: DashMap::default(),
        })
    }

    /// The client that acts for this caller, where credentials are personal.
    pub fn for_caller(&self, principal: Principal<'_>) -> Result<CallerClient, Error> {
        let passed = self.passed(principal);
        if passed.iter().map(|(_, value)| value.len()).sum::<usize>() > MAX_PASSED_BYTES {
            return Err(Error::denied("is sent at most 8 KiB of a caller's headers and claims"));
        }
        self.check_complete(principal, &passed)?;
        let digest = self.digest(principal, &passed);
        // Only what a caller sends can make more identities than there are callers.
        let may_vary = self.context.endpoint.credentials.are_personal();
        if may_vary && self.personal.len() >= MAX_CALLERS && !self.personal.contains_key(&digest) {
            self.forget_unused(Duration::ZERO);
        }
        let caller = self.caller(principal);
        let used = Instant::now();
        let derive = || {
            Ok::<_, Error>(Derived {
                used,
                caller: caller.clone(),
                client: self.derive(principal, passed)?.into(),
            })
        };
        let mut entry = self.personal.entry(digest).or_try_insert_with(derive)?;
        entry.used = used;
        if let (Some(bearer), Some(token)) = (&entry.client.bearer, principal.token) {
            bearer.offer_subject(token, principal.expires);
        }
        let client = entry.client.clone();
        drop(entry);
        self.latest.insert(caller.clone(), digest);
        Ok(CallerClient { client, caller, digest })
    }

    /// People with no credential all have one id, so only their headers tell them apart.
    pub fn caller(&self, principal: Principal<'_>) -> Arc<str> {
        match principal.is_anonymous && !self.passed(principal).is_empty() {
            true => format!("{}#{}", principal.id, self.identity(principal)).into(),
            false => principal.id.clone(),
        }
    }

    /// Text that is equal for two requests only if the upstream takes them for one person's.
    pub fn identity(&self, principal: Principal<'_>) -> String {
        hex::encode(self.digest(principal, &self.passed(principal)).0)
    }

    pub fn latest(&self, caller: &str) -> Option<IdentityDigest> {
        self.latest.get(caller).map(|digest| *digest)
    }

    pub fn takes_accounts(&self) -> bool {
        self.context.demand.is_known()
    }

    pub fn takes_account_of(&self, principal: Principal<'_>) -> bool {
        self.takes_accounts() && principal.may_have_accounts()
    }

    pub fn demand(&self) -> &Demand {
        &self.context.demand
    }

    /// The URL that logins are made for.
    pub fn url(&self) -> String {
        self.context.canonical_url()
    }

    pub fn account<'a>(&self, store: &'a Accounts, caller: &'a str) -> Account<'a> {
        Account::new(self.context.clone(), store, caller)
    }

    /// What still holds one of the caller's clients loses its token too.
    pub fn forget_account(&self, caller: &str) {
        let own = self.personal.iter().filter(|derived| *derived.caller == *caller);
        own.for_each(|derived| derived.forget_token());
    }

    pub fn doubt_accounts(&self) {
        self.personal.iter().for_each(|derived| derived.forget_token());
    }

    /// Closes idle connections, and forgets the tokens of callers who have gone.
    pub fn sweep(&self) {
        self.own.http.sweep();
        self.own.bearer.iter().for_each(Bearer::sweep);
        self.forget_unused(IDLE_TIME);
    }

    /// A client that a session holds stays, so that it goes on getting its caller's newer tokens.
    fn forget_unused(&self, idle: Duration) {
        self.personal.retain(|_, it| Arc::strong_count(&it.client) > 1 || it.used.elapsed() < idle);
        self.latest.retain(|_, digest| self.personal.contains_key(digest));
    }

    /// A request that lacks a credential or an identity would run as nobody, or as the gateway.
    fn check_complete(
        &self,
        principal: Principal<'_>,
        passed: &[(&HeaderName, HeaderValue)],
    ) -> Result<(), Error> {
        let settings = &self.context.endpoint.credentials;
        if principal.claims.is_none() && !settings.pass_claims.is_empty() {
            return Err(Error::denied(
                "is told who calls, so it serves only callers who sign in to the gateway with a JWT",
            ));
        }
        let lacks = |header: &HeaderName| passed.iter().all(|(name, _)| *name != header);
        let needed = |what: String, key: &str, source: &str| {
            Error::denied(format!(
                "needs {what}. If it is optional, the operator can write \"{source}?\" in {key}"
            ))
        };
        if let Some(rule) = settings.pass_headers.iter().find(|rule| !rule.is_optional && lacks(&rule.header))
        {
            let source = rule.source.as_str();
            let why = match sent(principal, &rule.source).any(|value| !is_blank(value)) {
                true => {
                    "but that holds the caller's credential for the gateway, which is never passed on. Send the two \
                     credentials in different headers"
                }
                false => "which the client did not send",
            };
            return Err(needed(format!("the header `{source}`, {why}"), "pass_headers", source));
        }
        match settings.pass_claims.iter().find(|rule| !rule.is_optional && lacks(&rule.header)) {
            Some(rule) => {
                let what = format!("the claim `{}`, which the caller's token does not have", rule.source);
                Err(needed(what, "pass_claims", &rule.source))
            }
            None => Ok(()),
        }
    }

    fn derive(
        &self,
        principal: Principal<'_>,
        passed: Vec<(&HeaderName, HeaderValue)>,
    ) -> Result<Client, Error> {
        let settings = &self.context.endpoint.credentials;
        // What a caller leaves out is not made up from the gateway's own credentials.
        let mut headers = self.own.http.headers();
        let has_account = self.takes_account_of(principal);
        let key = self.context.user_key().filter(|_| !principal.is_operator).map(|key| &key.header);
        settings.passed().chain(key).for_each(|name| drop(headers.remove(name)));
        for (name, value) in passed {
            // A copy, so as not to hold the buffer of the caller's connection.
            let copy = HeaderValue::from_bytes(value.as_bytes())
                .map_err(|error| Error::unavailable(error.to_string()));
            let mut value = copy?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
        let bearer = if settings.exchanges_tokens() {
            let token = principal.token.ok_or_else(|| {
                Error::denied(
                    "acts as each caller, so it serves only callers who sign in to the gateway with a JWT",
                )
            })?;
            let source = Source::Exchange(Mutex::new((principal.expires, token.clone())));
            Some(Bearer::new(self.context.clone(), source, self.tasks.clone()))
        } else if has_account {
            let source = Source::Account(self.context.logins.of(principal.id));
            Some(Bearer::new(self.context.clone(), source, self.tasks.clone()))
        } else {
            inherited_bearer(&self.own, settings).cloned()
        };
        Ok(Client { http: self.own.http.with_headers(headers), bearer })
    }

    fn passed(&self, principal: Principal<'_>) -> Vec<(&HeaderName, HeaderValue)> {
        let settings = &self.context.endpoint.credentials;
        // Some clients send one key under two names.
        let credential =
            principal.credential_header.and_then(|name| sent(principal, name).next()).map(last_word);
        let allowed =
            settings.pass_headers.iter().filter(|rule| Some(&rule.source) != principal.credential_header);
        let headers =
            allowed.flat_map(|rule| sent(principal, &rule.source).map(|value| (&rule.header, value.clone())));
        let claims = settings.pass_claims.iter().filter_map(|rule| {
            let (claims, path) = (principal.claims?, &rule.source);
            let claim =
                claims.get(path).or_else(|| path.split('.').try_fold(claims, |value, key| value.get(key)));
            let is_given = |claim: &&Value| {
                !claim.is_null() && claim.as_str().is_none_or(|text| !text.trim().is_empty())
            };
            Some((&rule.header, net::sensitive(spell(claim.filter(is_given)?))?))
        });
        headers
            .filter(|(_, value)| !is_blank(value) && Some(last_word(value)) != credential)
            .chain(claims)
            .collect()
    }

    fn digest(&self, principal: Principal<'_>, passed: &[(&HeaderName, HeaderValue)]) -> IdentityDigest {
        let mut hasher = digest::Context::new(&SHA256);
        let mut add = |part: &[u8]| {
            hasher.update(&part.len().to_be_bytes());
            hasher.update(part);
        };
        add(principal.id.as_bytes());
        // A client that was derived before the upstream asked for accounts has the gateway's own token.
        if self.takes_account_of(principal) {
            add(b"account");
        }
        for (name, value) in passed {
            add(name.as_ref());
            add(value.as_bytes());
        }
        if let Some(claims) =
            principal.claims.filter(|_| self.context.endpoint.credentials.exchanges_tokens())
        {
            for (name, value) in claims
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| !PER_TOKEN_CLAIMS.contains(&name.as_str()))
            {
                add(name.as_bytes());
                add(value.to_string().as_bytes());
            }
        }
        let mut bytes = [0; 32];
        bytes.copy_from_slice(hasher.finish().as_ref());
        IdentityDigest(bytes)
    }
}

impl Derived {
    fn forget_token(&self) {
        self.client.bearer.iter().filter(|bearer| bearer.is_account()).for_each(|bearer| bearer.forget());
    }
}

/// The gateway's own token, where callers bring none of theirs.
fn inherited_bearer<'a>(own: &'a Client, settings: &Credentials) -> Option<&'a Arc<Bearer>> {
    own.bearer.as_ref().filter(|_| !settings.callers_bring_tokens())
}

fn sent<'a>(principal: Principal<'a>, name: &HeaderName) -> impl Iterator<Item = &'a HeaderValue> + use<'a> {
    principal.headers.map(|headers| headers.get_all(name)).into_iter().flatten()
}

/// What a client sends when the variable that should fill the header is unset.
fn is_blank(value: &HeaderValue) -> bool {
    let value = value.as_bytes().trim_ascii();
    value.is_empty() || value.eq_ignore_ascii_case(b"Bearer")
}

/// A credential without its scheme.
fn last_word(value: &HeaderValue) -> &[u8] {
    value.as_bytes().trim_ascii().rsplit(|byte| *byte == b' ').next().unwrap_or_default()
}

/// A claim as a header's value. No text in it can end the header or add an item to a list.
fn spell(claim: &Value) -> String {
    match claim {
        Value::Array(items) => items.iter().map(spell).collect::<Vec<_>>().join(","),
        Value::String(text) => utf8_percent_encode(text, ESCAPED).to_string(),
        other => utf8_percent_encode(&other.to_string(), ESCAPED).to_string(),
    }
}
