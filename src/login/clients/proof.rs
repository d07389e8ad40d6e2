//! How a client proves who it is at the token endpoint: by nothing, by a secret, or by a signed assertion (RFC 7523).

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Credential, Voucher};
use crate::access::{strings, verify_with_key_set};
use crate::login::{Authority, Error, TOKEN};
use crate::oauth::same_but_for_slash;
use crate::store::{short_digest, unix_time};
use crate::wire::Form;

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// An hour, and some room for a clock that is ahead.
const LONGEST_ASSERTION: Duration = Duration::from_secs(3900);

pub struct Proven {
    pub id: String,
    /// For the audit log. A client that has registered itself has an id that nobody can read, so this is its own name.
    pub label: String,
    /// Whether it has shown only its id.
    pub is_public: bool,
    /// The `jti` of its assertion, and how long that stays valid.
    assertion: Option<(String, Duration)>,
}

impl Authority {
    /// [`spend_proof`](Self::spend_proof) must follow before the request has any effect.
    pub(in crate::login) async fn authenticate(
        &self,
        form: &Form,
        authorization: Option<&HeaderValue>,
    ) -> Result<Proven, Error> {
        let (basic, assertion) = (authorization.and_then(basic), form.get("client_assertion"));
        let subject = assertion.and_then(|jwt| jsonwebtoken::dangerous::insecure_decode::<Value>(jwt).ok());
        let subject = subject.as_ref().and_then(|jwt| jwt.claims["sub"].as_str());
        let from_header = basic.as_ref().map(|(id, _)| id.as_str());
        let mut ids = form.all("client_id").chain(from_header).chain(subject);
        let id = ids.next().filter(|first| ids.all(|other| other == *first));
        let id = id.ok_or_else(|| Error::client("The request must name one client_id."))?;

        let secrets = basic.iter().flat_map(|(_, secrets)| secrets).map(String::as_str);
        let secrets: Vec<_> = secrets.chain(form.get("client_secret")).filter(|it| !it.is_empty()).collect();
        let client = self.client(id).await?;
        let label = match client.voucher {
            Voucher::Nobody => format!("registered:{}", client.name),
            _ => format!("{id:.200}"),
        };
        let credential = match client.credential {
            Credential::Optional(keys) if assertion.is_some() => *keys,
            Credential::Optional(_) => Credential::Nothing,
            credential => credential,
        };
        let proven = |is_public, assertion| Ok(Proven { id: id.to_owned(), label, is_public, assertion });
        match (&credential, assertion) {
            (Credential::Nothing, None) if secrets.is_empty() => proven(true, None),
            (Credential::Nothing, _) => {
                Err(Error::client("This client has no secret or key, and must send none."))
            }
            (Credential::SecretDigest(own), _) => {
                let is_own =
                    |sent| verify_slices_are_equal(short_digest(sent).as_bytes(), own.as_bytes()).is_ok();
                match assertion.is_none() && secrets.into_iter().any(is_own) {
                    true => proven(false, None),
                    false => Err(Error::client("The client's secret is missing or wrong.")),
                }
            }
            (keys, Some(jwt)) if form.get("client_assertion_type") == Some(ASSERTION_TYPE) => {
                proven(false, Some(self.check_assertion(id, keys, jwt).await?))
            }
            _ => Err(Error::client("This client must send a client_assertion of the type jwt-bearer.")),
        }
    }

    /// Uses up the client's assertion. This waits for a genuine grant, or anyone could fill the store.
    pub(in crate::login) async fn spend_proof(&self, client: &Proven) -> Result<(), Error> {
        match &client.assertion {
            Some((jti, left))
                if !self.spend(&format!("client {} {jti}", short_digest(&client.id)), *left).await? =>
            {
                Err(Error::client("The client_assertion was used before."))
            }
            _ => Ok(()),
        }
    }

    async fn check_assertion(
        &self,
        id: &str,
        keys: &Credential,
        jwt: &str,
    ) -> Result<(String, Duration), Error> {
        let refused = |why: &str| Error::client(format!("The client_assertion is refused. {why}"));
        let claims = match keys {
            Credential::Keys(keys) => verify_with_key_set(jwt, keys),
            Credential::KeysAt(url) => match verify_with_key_set(jwt, &self.key_set(url, false).await?) {
                Err(_) => verify_with_key_set(jwt, &self.key_set(url, true).await?),
                verified => verified,
            },
            _ => return Err(refused("The client has no keys.")),
        };
        let claims = claims.map_err(|failure| refused(failure.advice()))?;
        if claims["iss"] != id || claims["sub"] != id {
            return Err(refused("Its iss and sub must be the client's id."));
        }
        let endpoint = format!("{}{TOKEN}", self.url);
        let is_own = |audience| same_but_for_slash(audience, &self.url) || audience == endpoint;
        if strings(&claims["aud"]).next().is_none() || !strings(&claims["aud"]).all(is_own) {
            return Err(refused(&format!("Its aud must be {}.", self.url)));
        }
        let jti = claims["jti"].as_str().ok_or_else(|| refused("It has no jti."))?;
        Ok((jti.to_owned(), remaining(&claims).map_err(refused)?))
    }
}

/// How long the use of an assertion must be remembered. The error is a sentence.
pub fn remaining(claims: &Value) -> Result<Duration, &'static str> {
    let expires = claims["exp"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match expires.and_then(|expires| expires.checked_sub(unix_time())) {
        None => Err("It has expired."),
        Some(left) if left > LONGEST_ASSERTION => Err("It must expire within an hour."),
        // Another replica's clock may be behind.
        Some(left) => Ok(left + Duration::from_secs(60)),
    }
}

/// The id, and both readings of the secret, since many clients leave out the escaping that RFC 6749 asks for.
fn basic(header: &HeaderValue) -> Option<(String, [String; 2])> {
    let (_, pair) =
        header.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(pair.trim()).ok()?).ok()?;
    let unescape = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let (id, secret) = pair.split_once(':')?;
    Some((unescape(id), [unescape(secret), secret.to_owned()]))
}
