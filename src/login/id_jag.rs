//! The grant of MCP's extension for enterprise-managed authorization: an assertion from the provider (ID-JAG) that a
//! client may act for a person. It takes no browser, and gives no refresh token.

use serde_json::{Value, json};

use super::account::of_person;
use super::clients::{Proven, remaining};
use super::grants::{Tokens, required};
use super::{Authority, Error};
use crate::access::{AuthFailure, strings};
use crate::oauth::same_but_for_slash;
use crate::oauth::token::now;
use crate::wire::Form;

const TYPE: &str = "oauth-id-jag+jwt";
/// How far the provider's clock may be ahead.
const CLOCK_SKEW_MS: u64 = 60_000;

impl Authority {
    pub(super) async fn accept_id_jag(&self, client: &Proven, form: &Form) -> Result<Tokens, Error> {
        let refused = |why: &str| Error::grant(format!("The assertion is refused. {why}"));
        let (header, claims) = match self.issued.signed_by_provider(required(form, "assertion")?).await {
            Err(failure @ AuthFailure::Unavailable) => {
                return Err(Error::unavailable(failure.advice(), "an assertion cannot be checked"));
            }
            verified => verified.map_err(|failure| refused(failure.advice()))?,
        };
        if header.typ.unwrap_or_default().to_ascii_lowercase().trim_start_matches("application/") != TYPE {
            return Err(refused("Its typ is not oauth-id-jag+jwt."));
        }
        // Another audience could pass it on.
        if !matches!(strings(&claims["aud"]).collect::<Vec<_>>()[..], [only] if same_but_for_slash(only, &self.url))
        {
            return Err(refused(&format!("Its aud is not {} alone.", self.url)));
        }
        if claims["client_id"] != client.id.as_str() {
            return Err(refused("It was issued to another client."));
        }
        if !claims["cnf"].is_null() {
            return Err(refused("It is bound to a key, and the gateway issues only bearer tokens."));
        }
        let issued = claims["iat"].as_f64().map(|seconds| (seconds * 1e3) as u64);
        let (Some(issued), Some(jti), Some(_), Some(_)) = (
            issued.filter(|issued| *issued <= now() + CLOCK_SKEW_MS),
            claims["jti"].as_str(),
            claims["sub"].as_str(),
            strings(&claims["resource"]).next(),
        ) else {
            return Err(refused("It needs sub, jti, resource, and an iat in the past."));
        };
        let left = remaining(&claims).map_err(refused)?;
        let views = self.narrow(self.views(strings(&claims["resource"]))?, form)?;
        let (id, signed_in) = (self.caller_id(&claims)?, issued.min(now()));
        self.admit_person(&id, &claims, signed_in)?;
        self.spend_proof(client).await?;
        // A client may send it again in place of a refresh, but only its credential tells that client from a thief.
        if client.is_public && !self.spend(&format!("id-jag {jti}"), left).await? {
            return Err(refused("It was used before."));
        }
        let Value::Object(claims) = claims else { return Err(refused("It has no claims.")) };
        let claims = of_person(claims);
        let token = self.access_token(client, claims.clone(), views, signed_in, None)?;
        self.record("signed_in", &claims, Some(client), json!({ "with": "assertion" }));
        Ok((self.response(&token, None), id))
    }
}
