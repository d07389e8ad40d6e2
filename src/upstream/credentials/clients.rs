//! An upstream's clients: the gateway's own, and one for each caller where credentials depend on the caller.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::account::Account;
use super::bearer::Bearer;
use super::client::Client;
use super::context::Context;
use super::demand::Demand;
use super::principal::{IdentityDigest, Principal};
use super::source::Source;
use crate::config::{Credentials, HttpEndpoint, OAuthGrant};
use crate::net::Error;
use crate::pace::Pace;
use crate::store::{Accounts, Logins};

const IDLE_TIME: Duration = Duration::from_secs(600);
const MAX_CALLERS: usize = 20_000;
const MAX_PASSED_BYTES: usize = 8 << 10;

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
    pace: Pace,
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
            pace: Pace::default(),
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

    /// The caller's next client has none of the old one's cookies. What still holds the old one loses its token.
    pub fn forget_account(&self, caller: &str) {
        self.personal.retain(|_, derived| {
            let is_own = *derived.caller == *caller;
            is_own.then(|| derived.forget_token());
            !is_own
        });
    }

    pub fn doubt_accounts(&self) {
        self.personal.iter().for_each(|derived| derived.forget_token());
    }

    /// Closes idle connections, and forgets the tokens of callers who have gone.
    pub fn sweep(&self) {
        self.own.http.sweep();
        self.own.bearer.iter().for_each(Bearer::sweep);
        if self.pace.is_due(self.personal.len()) {
            self.forget_unused(IDLE_TIME);
        }
    }

    /// A client that a session holds stays, so that it goes on getting its caller's newer tokens.
    fn forget_unused(&self, idle: Duration) {
        self.personal.retain(|_, it| Arc::strong_count(&it.client) > 1 || it.used.elapsed() < idle);
        self.latest.retain(|_, digest| self.personal.contains_key(digest));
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
