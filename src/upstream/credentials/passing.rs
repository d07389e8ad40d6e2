//! The headers and claims of a caller that an upstream is sent, and the identity that they make.

use aws_lc_rs::digest::{self, SHA256};
use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::clients::Clients;
use super::principal::{IdentityDigest, Principal};
use crate::net::{self, Error};

/// Two tokens of one person that differ in anything but these may grant different things, so they share no exchanged token.
const PER_TOKEN_CLAIMS: [&str; 10] =
    ["exp", "iat", "nbf", "jti", "uti", "aio", "rh", "nonce", "at_hash", "auth_time"];
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b',');

impl Clients {
    /// A request that lacks a credential or an identity would run as nobody, or as the gateway.
    pub(super) fn check_complete(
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

    pub(super) fn passed(&self, principal: Principal<'_>) -> Vec<(&HeaderName, HeaderValue)> {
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

    pub(super) fn digest(
        &self,
        principal: Principal<'_>,
        passed: &[(&HeaderName, HeaderValue)],
    ) -> IdentityDigest {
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
