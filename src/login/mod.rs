//! The gateway as an OAuth authorization server in front of one OpenID provider, with no HTTP routes and no HTML.
//!
//! A client's request is checked (`authorize`), the browser visits the provider (`round_trip`), and the client trades
//! its code for tokens (`grants`). Nothing is stored until the provider has vouched for a person, and then all of it is
//! in that person's one record (`person`).

mod account;
mod authorize;
mod clients;
mod error;
mod family;
mod grants;
mod id_jag;
mod person;
mod provider;
mod refresh;
mod renewal;
mod round_trip;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

pub use authorize::{Asked, Reply, Unfit};
pub use clients::{Client, Voucher};
pub use error::Error;
pub use person::{browser_caller, forget};
pub use provider::provider_fault;
pub use round_trip::{Destination, SignedIn, Trip};

use self::clients::Proven;
use crate::access::{AuthFailure, Caller, Identities, Issued, ViewUrl, at_millis, views};
use crate::config;
use crate::store::{Feed, Kv, Sealer, short_digest};
use crate::telemetry::audit::{Actor, Audit, Event};

pub const AUTHORIZE: &str = "/oauth/authorize";
pub const CALLBACK: &str = "/oauth/callback";
pub const TOKEN: &str = "/oauth/token";
pub const REGISTER: &str = "/oauth/register";
pub const REVOKE: &str = "/oauth/revoke";

/// The server as one request sees it, under the config of that moment.
#[derive(Clone)]
pub struct Authority {
    /// The gateway's URL with no final slash, which is its name as an issuer.
    pub url: String,
    /// Whether only this machine can reach the gateway.
    pub is_local: bool,
    pub identities: Arc<Identities>,
    pub issued: Arc<Issued>,
    pub sealer: Arc<Sealer>,
    pub kv: Kv,
    /// Holds each person's record.
    pub sign_ins: Kv,
    pub feed: Feed,
    pub caches: Arc<Caches>,
    pub audit: &'static Option<Audit>,
    /// Where the request comes from.
    pub address: IpAddr,
}

/// What has been fetched from the provider and from clients.
#[derive(Default)]
pub struct Caches {
    provider: provider::Discovered,
    documents: clients::Documents,
}

impl Authority {
    pub fn settings(&self) -> &config::Login {
        &self.issued.settings
    }

    /// The document of RFC 8414.
    pub fn metadata(&self) -> Value {
        let (url, is_open) = (&self.url, self.settings().unlisted_clients);
        let mut document = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}{AUTHORIZE}"),
            "token_endpoint": format!("{url}{TOKEN}"),
            "revocation_endpoint": format!("{url}{REVOKE}"),
            "scopes_supported": ["offline_access"],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": grants::TYPES,
            "authorization_grant_profiles_supported": ["urn:ietf:params:oauth:grant-profile:id-jag"],
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": is_open && self.settings().client_documents,
        });
        for endpoint in ["token", "revocation"] {
            document[format!("{endpoint}_endpoint_auth_methods_supported")] = json!(clients::METHODS);
            document[format!("{endpoint}_endpoint_auth_signing_alg_values_supported")] =
                json!(config::Jwt::default().algorithms);
        }
        if is_open {
            document["registration_endpoint"] = format!("{url}{REGISTER}").into();
        }
        document
    }

    /// What a token for these resources (RFC 8707) may reach. `None` is the whole gateway.
    fn views<'a>(&self, resources: impl Iterator<Item = &'a str>) -> Result<Option<Vec<ViewUrl>>, Error> {
        let (own, mut all) = ([format!("{}/mcp", self.url), self.url.clone()], Vec::new());
        for resource in resources {
            // Parsing folds the case of the host, and drops a default port.
            let parsed = url::Url::parse(resource).ok().filter(|url| url.fragment().is_none());
            let found = views(parsed.iter().map(url::Url::as_str), &own).map_err(|_| {
                Error::new(
                    "invalid_target",
                    format!("The resource must be {}, or a view's URL there.", own[0]),
                )
            })?;
            all.push(found);
        }
        let views = all.into_iter().collect::<Option<Vec<_>>>().map(|views| views.concat());
        Ok(views.filter(|views| !views.is_empty()))
    }

    /// Refuses a person who is blocked, or who was revoked after `signed_in`.
    fn admit(&self, id: &str, signed_in: u64) -> Result<(), Error> {
        let judged = self.identities.admits(id, Some(at_millis(signed_in)));
        judged.map_err(|failure| match failure {
            AuthFailure::Unavailable => std::io::Error::other("the revocations are not known yet").into(),
            ban => Error::grant(ban.advice()),
        })
    }

    /// The same, with an error that names the person. The provider must have vouched for `claims`.
    fn admit_person(&self, id: &str, claims: &Value, signed_in: u64) -> Result<(), Error> {
        self.admit(id, signed_in).map_err(|error| Error { caller: self.person(claims, signed_in), ..error })
    }

    /// For the audit log and the dashboard. It admits nobody.
    fn person(&self, claims: &Value, signed_in: u64) -> Option<Arc<Caller>> {
        Some(Arc::new(Caller { signed_in: Some(at_millis(signed_in)), ..self.identities.person(claims)? }))
    }

    /// Tells the audit log of a sign-in or its end.
    fn record(&self, kind: &'static str, claims: &Value, client: Option<&Proven>, details: Value) {
        if let Some(person) = self.audit.as_ref().and_then(|_| self.identities.person(claims)) {
            let actor = Actor { client: None, ..person.actor() }.through(client.map(|client| &*client.label));
            Event::new(kind, actor.at(Some(self.address), None)).with(details).record(self.audit);
        }
    }

    fn key(&self, kind: &str, name: &str) -> String {
        key(&self.issued, kind, name)
    }

    /// Notes the use of something that works once, and says whether this is the first.
    async fn spend(&self, name: &str, remembered: Duration) -> Result<bool, Error> {
        Ok(self.kv.compare_and_set(&self.key("used", name), None, Some(b"1"), Some(remembered)).await?)
    }
}

/// The time since a moment in milliseconds since 1970.
fn age(millis: u64) -> Duration {
    at_millis(millis).elapsed().unwrap_or_default()
}

/// The key in the store for a kind of record and outside text.
fn key(issued: &Issued, kind: &str, name: &str) -> String {
    format!("login-1-{kind}:{}", short_digest(format!("{} {name}", issued.realm)))
}
