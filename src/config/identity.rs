//! The settings of token issuers, client certificates and TLS.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jsonwebtoken::Algorithm::{self, *};
use jsonwebtoken::AlgorithmFamily;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use smart_default::SmartDefault;
use url::Url;

use super::error::{Fault, refuse_if};
use super::schema::{Auth, Config};
use super::validate::roles_exist;
use super::value::{self, FromText};

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jwt {
    /// As written, since it is part of each caller's id.
    pub issuer: String,
    #[serde(deserialize_with = "one_or_more")]
    pub audience: Vec<String>,
    /// Absent: found by discovery.
    #[serde(deserialize_with = "value::some")]
    pub jwks_url: Option<Url>,
    pub ca_file: Option<PathBuf>,
    /// How often the keys are read again.
    #[serde(deserialize_with = "value::one")]
    #[default(Duration::from_secs(300))]
    pub refresh: Duration,
    #[serde(deserialize_with = "value::many")]
    #[default(vec![RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA])]
    pub algorithms: Vec<Algorithm>,
    /// The first of these that a token has names its caller.
    #[serde(deserialize_with = "one_or_more")]
    #[default(vec!["sub".to_owned()])]
    pub subject_claim: Vec<String>,
    /// Held by every token of this issuer.
    pub roles: Vec<String>,
    #[default("roles")]
    pub roles_claim: String,
    /// A value of the claim, to its roles. Absent: each value names a role.
    pub claim_roles: Option<BTreeMap<String, Vec<String>>>,
    pub scope_roles: BTreeMap<String, Vec<String>>,
    /// What clients are told to ask for. A token that has scopes needs one of these.
    pub scopes: Vec<String>,
    /// For an issuer whose access tokens look like ID tokens.
    pub accept_id_tokens: bool,
    /// Where clients are told to sign in. Absent: the issuer.
    pub authorization_server: Option<String>,
    /// Whether each view's URL is announced as a resource of its own.
    #[default(true)]
    pub resource_per_group: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// A pattern over the DNS names, URIs and email addresses among the subject's alternative names.
    pub san: String,
    #[serde(default)]
    pub roles: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// Absent: clients are not asked for a certificate.
    pub client_ca_file: Option<PathBuf>,
}

impl Auth {
    /// Whether callers can be told apart.
    pub fn has_credentials(&self) -> bool {
        self.login.is_some() || !(self.keys.is_empty() && self.jwt.is_empty() && self.certificates.is_empty())
    }

    /// Those that callers' ids can name.
    pub(super) fn issuers(&self) -> BTreeSet<&str> {
        let login = self.login.iter().map(|login| login.issuer.as_str());
        self.jwt.iter().map(|jwt| jwt.issuer.as_str()).chain(login).collect()
    }

    pub(super) fn ca_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let login = self.login.iter_mut().flat_map(|login| &mut login.ca_file);
        self.jwt.iter_mut().flat_map(|jwt| &mut jwt.ca_file).chain(login)
    }

    /// Left unset, they would mean everything once the last credential is gone.
    pub(super) fn pin_anonymous_roles(&mut self) {
        if self.anonymous {
            self.anonymous_roles.get_or_insert_default();
        }
    }
}

pub(super) fn paths<'a>(tls: &'a mut Option<Tls>, auth: &'a mut Option<Auth>) -> Vec<&'a mut PathBuf> {
    let tls = tls
        .iter_mut()
        .flat_map(|tls| [&mut tls.cert_file, &mut tls.key_file].into_iter().chain(&mut tls.client_ca_file));
    tls.chain(auth.iter_mut().flat_map(Auth::ca_files)).collect()
}

pub(super) fn check(auth: &Auth, config: &Config) -> Result<(), Fault> {
    for (index, jwt) in auth.jwt.iter().enumerate() {
        let position = index.to_string();
        let key = if auth.jwt.len() == 1 { &["auth", "jwt"][..] } else { &["auth", "jwt", &position] };
        let is_repeat = auth.jwt[..index].iter().any(|other| other.issuer == jwt.issuer);
        let message = "is listed twice; give one table all its audiences";
        refuse_if(is_repeat, &["issuer"], message).map_err(|fault| fault.under(key))?;
        check_issuer(jwt, config).map_err(|fault| fault.under(key))?;
    }
    auth.login.iter().try_for_each(|login| super::login::check(login, config))?;
    for (name, certificate) in &auth.certificates {
        if config.server.tls.as_ref().is_none_or(|tls| tls.client_ca_file.is_none()) {
            let message = "needs server.tls.client_ca_file; set it";
            return Err(Fault::at(&["auth", "certificates", name], message));
        }
        roles_exist(&["auth", "certificates", name, "roles"], &certificate.roles, config)?;
    }
    Ok(())
}

pub(super) fn check_issuer(jwt: &Jwt, config: &Config) -> Result<(), Fault> {
    // A caller's id is the issuer, a `#` and the subject.
    let url = Url::from_text(&jwt.issuer).filter(|_| !jwt.issuer.contains(['#', '?', ' ']));
    let message = "expected the URL in the tokens' `iss`, with no query or fragment";
    let url = url.ok_or_else(|| Fault::at(&["issuer"], message))?;
    let message = "keys would be found without TLS; use https, or set jwks_url";
    refuse_if(
        url.scheme() == "http" && !super::is_loopback(&url) && jwt.jwks_url.is_none(),
        &["issuer"],
        message,
    )?;
    let message = "is required; give the `aud` of tokens meant for this gateway";
    refuse_if(jwt.audience.is_empty() || jwt.audience.iter().any(String::is_empty), &["audience"], message)?;
    refuse_if(jwt.subject_claim.is_empty(), &["subject_claim"], "is empty; name one, or remove it")?;
    refuse_if(jwt.algorithms.is_empty(), &["algorithms"], "is empty; name one, or remove it")?;
    if jwt.authorization_server.as_ref().is_some_and(|server| Url::from_text(server).is_none()) {
        return Err(Fault::at(&["authorization_server"], format!("expected {}", Url::EXPECTED)));
    }
    let is_scope =
        |scope: &String| scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
    let message = "a scope has no spaces or quotes; list each on its own";
    refuse_if(!jwt.scopes.iter().all(is_scope), &["scopes"], message)?;
    roles_exist(&["roles"], &jwt.roles, config)?;
    roles_exist(&["claim_roles"], jwt.claim_roles.iter().flat_map(BTreeMap::values).flatten(), config)?;
    roles_exist(&["scope_roles"], jwt.scope_roles.values().flatten(), config)
}

impl FromText for Algorithm {
    const EXPECTED: &str = "RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 or EdDSA";
    fn from_text(text: &str) -> Option<Self> {
        let name = text.trim().to_ascii_uppercase().replace("EDDSA", "EdDSA");
        name.parse().ok().filter(|algorithm: &Self| algorithm.family() != AlgorithmFamily::Hmac)
    }
}

impl FromText for SystemTime {
    const EXPECTED: &str = r#"a date such as "2027-06-30", or a time such as "2027-06-30T12:00:00Z""#;
    fn from_text(text: &str) -> Option<Self> {
        let read = |text: &str| text.parse::<jiff::Timestamp>().ok();
        let time = read(text.trim()).or_else(|| read(&format!("{}T00:00:00Z", text.trim())))?;
        Self::UNIX_EPOCH.checked_add(Duration::from_secs(time.as_second().try_into().ok()?))
    }
}

/// A time as text, or as a TOML date with no quotes.
pub(super) fn time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SystemTime>, D::Error> {
    let written = serde_json::Value::deserialize(from)?;
    // `toml` hands a date over as a table of one string.
    let text = written.as_object().and_then(|date| date.values().next()).unwrap_or(&written);
    value::some(StrDeserializer::new(text.as_str().unwrap_or_default()))
}

/// A list, or its only member. Unlike an untagged enum, this keeps the errors of the members.
pub(super) fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    struct Members<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text in quotes, a table, or a list of them")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            T::deserialize(StrDeserializer::new(text)).map(|one| vec![one])
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
            T::deserialize(MapAccessDeserializer::new(table)).map(|one| vec![one])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list))
        }
    }

    from.deserialize_any(Members(PhantomData))
}
