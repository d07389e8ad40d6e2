//! `[auth.login]`: the OpenID provider to which the gateway sends people, and the clients that may ask it to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use smart_default::SmartDefault;
use url::{Host, Url};

use super::error::{Fault, refuse_if};
use super::identity::{self, Jwt};
use super::schema::Config;
use super::value::{self, Text};

const DAY: Duration = Duration::from_secs(86_400);
/// The gateway sets these itself.
const OWN_PARAMS: [&str; 9] = [
    "client_id",
    "redirect_uri",
    "response_type",
    "response_mode",
    "scope",
    "state",
    "nonce",
    "code_challenge",
    "code_challenge_method",
];
/// A browser would run or show these itself, or send them without TLS, where other schemes open an app.
const NOT_APPS: [&str; 10] =
    ["javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "view-source", "ftp", "ws"];

#[derive(Debug, Clone, SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// As written, since it is part of each caller's id.
    pub issuer: String,
    pub client_id: String,
    #[schemars(with = "Option<String>")]
    pub client_secret: Option<SecretString>,
    pub ca_file: Option<PathBuf>,
    /// Absent: chosen from those that the provider lists.
    pub scopes: Option<Vec<String>>,
    pub authorize_params: BTreeMap<String, String>,
    #[serde(deserialize_with = "identity::one_or_more")]
    #[schemars(with = "serde_json::Value", extend("x-expected" = "a claim's name, or a list of them"))]
    #[default(Jwt::default().subject_claim)]
    pub subject_claim: Vec<String>,
    pub roles: Vec<String>,
    /// Absent: `roles`.
    pub roles_claim: Option<String>,
    pub claim_roles: Option<BTreeMap<String, Vec<String>>>,
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(900))]
    pub token_lifetime: Duration,
    /// How long a client stays signed in after its last refresh.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(DAY * 30)]
    pub session_lifetime: Duration,
    /// How long a repeated refresh gets the same answer.
    #[serde(deserialize_with = "value::one")]
    #[schemars(with = "Text<Duration>")]
    #[default(Duration::from_secs(60))]
    pub refresh_grace: Duration,
    /// How long after the provider last vouched for a person a refresh succeeds while the provider is down.
    #[serde(deserialize_with = "value::delay")]
    #[schemars(with = "Text<value::Delay>")]
    #[default(Some(Duration::from_secs(3600)))]
    pub outage_grace: Option<Duration>,
    /// By client id.
    pub clients: BTreeMap<String, LoginClient>,
    /// Whether clients may also register themselves, or name a metadata document.
    #[default(true)]
    pub unlisted_clients: bool,
    /// Whether an unlisted client may name a metadata document, which the gateway must then fetch.
    #[default(true)]
    pub client_documents: bool,
    /// Where clients' documents may be fetched although the address is not public.
    #[serde(deserialize_with = "value::many")]
    #[schemars(with = "Vec<Text<Url>>")]
    pub document_origins: Vec<Url>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoginClient {
    /// Absent: its id.
    pub name: Option<String>,
    pub redirect_uris: Vec<String>,
    /// Absent: a public client.
    #[schemars(with = "Option<String>")]
    pub secret: Option<SecretString>,
}

impl Login {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let of_clients = self.clients.values().filter_map(LoginClient::exposed_secret);
        self.client_secret.iter().map(ExposeSecret::expose_secret).chain(of_clients)
    }

    pub fn roles_claim(&self) -> String {
        self.roles_claim.clone().unwrap_or_else(|| Jwt::default().roles_claim)
    }

    /// Why those who sign in will get no role, as far as the config shows.
    pub fn role_warning(&self, config: &super::Config) -> Option<String> {
        let why = match &self.claim_roles {
            _ if !self.roles.is_empty() => return None,
            _ if config.roles.is_empty() => ", since the config has no [roles]",
            Some(map) if map.values().all(Vec::is_empty) => ", since `roles` and `claim_roles` name none",
            _ if self.roles_claim.is_none() => {
                " unless the provider sends the claim \"roles\". Set `roles_claim` to the claim that it sends, or give \
                 everyone `roles`"
            }
            _ => return None,
        };
        Some(format!("auth.login: nobody who signs in gets a role{why}"))
    }

    /// The provider as an issuer of ID tokens.
    pub fn as_issuer(&self) -> Jwt {
        Jwt {
            issuer: self.issuer.clone(),
            audience: vec![self.client_id.clone()],
            ca_file: self.ca_file.clone(),
            subject_claim: self.subject_claim.clone(),
            roles: self.roles.clone(),
            roles_claim: self.roles_claim(),
            claim_roles: self.claim_roles.clone(),
            ..Jwt::default()
        }
    }
}

impl LoginClient {
    pub(super) fn exposed_secret(&self) -> Option<&str> {
        self.secret.as_ref().map(ExposeSecret::expose_secret)
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.host_str() == Some("localhost"),
    }
}

/// A URL to which a browser may be sent with a code. The error is the end of a sentence about it.
pub fn redirect_uri(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_whitespace)).ok_or("is not a URL")?;
    match url.scheme() {
        _ if url.fragment().is_some() => Err("has a fragment"),
        _ if !url.username().is_empty() || url.password().is_some() => Err("has a user name"),
        "http" if !is_loopback(&url) => Err("must use https, unless it is on localhost"),
        scheme if NOT_APPS.contains(&scheme) => Err("must use https, or the scheme of an app"),
        _ => Ok(url),
    }
}

pub(super) fn check(login: &Login, config: &Config) -> Result<(), Fault> {
    let (server, key) = (&config.server, &["server", "public_url"]);
    let message = "is required with [auth.login], since the provider sends people back to it; set it";
    refuse_if(server.public_url.is_none() && !server.listen.ip().is_loopback(), key, message)?;
    let message = "must be https with [auth.login], since people sign in there";
    refuse_if(server.public_url.as_ref().is_some_and(is_plain), key, message)?;
    check_table(login, config).map_err(|fault| fault.under(&["auth", "login"]))
}

fn is_plain(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

fn check_table(login: &Login, config: &Config) -> Result<(), Fault> {
    let message = "is required; give the id under which the gateway is registered at the provider";
    refuse_if(login.client_id.is_empty(), &["client_id"], message)?;
    let message = "must be https, since people sign in there";
    refuse_if(login.issuer.parse().is_ok_and(|url| is_plain(&url)), &["issuer"], message)?;
    identity::check_issuer(
        &Jwt { scopes: login.scopes.clone().unwrap_or_default(), ..login.as_issuer() },
        config,
    )?;
    let lifetimes = Duration::from_secs(1)..=DAY;
    refuse_if(!lifetimes.contains(&login.token_lifetime), &["token_lifetime"], "must be from 1s to 24h")?;
    let message = "must be at least token_lifetime";
    refuse_if(login.session_lifetime < login.token_lifetime, &["session_lifetime"], message)?;
    if let Some(name) = login.authorize_params.keys().find(|name| OWN_PARAMS.contains(&name.as_str())) {
        return Err(Fault::at(&["authorize_params", name], "is set by the gateway; remove it"));
    }
    for (id, client) in &login.clients {
        let message = "is empty; remove it for a client that has no secret";
        refuse_if(client.exposed_secret() == Some(""), &["clients", id, "secret"], message)?;
        for uri in &client.redirect_uris {
            redirect_uri(uri)
                .map_err(|why| Fault::at(&["clients", id, "redirect_uris"], format!("{uri:?} {why}")))?;
        }
    }
    Ok(())
}
