//! What the provider last said of a person, and how the gateway asks it again.
//!
//! All of a person's clients share one refresh token of the provider, the newest. Dex, and Gitea with
//! `INVALIDATE_REFRESH_TOKENS`, honour no other.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::provider::{Doubt, Provider};
use super::{Authority, Error, age};
use crate::oauth::token::{Granted, now};

/// How long a sign-in lasts if the provider gives no refresh token to check it with.
const UNCHECKED_LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// These describe one token and not its person. A picture may be a whole image.
const DROPPED_CLAIMS: [&str; 14] = [
    "aud", "azp", "exp", "iat", "nbf", "jti", "nonce", "at_hash", "c_hash", "s_hash", "rt_hash", "sid",
    "typ", "picture",
];

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Account {
    pub claims: Value,
    pub refresh_token: Option<String>,
    /// The names of the claims that userinfo gave. Absent if it did not serve the gateway at the sign-in.
    userinfo: Option<Vec<String>>,
    /// In milliseconds since 1970.
    checked: u64,
}

impl Account {
    /// From the provider's answer to a code.
    pub async fn new(provider: &Provider, granted: Granted, nonce: &str) -> Result<Self, Doubt> {
        let id_token = granted.id_token.ok_or_else(|| Doubt::Unclear("it gave no ID token".to_owned()))?;
        let claims = provider.id_claims(&id_token).await?;
        if claims.get("nonce").is_none_or(|sent| sent != nonce) {
            return Err(Doubt::Refused("its ID token is of another sign-in".to_owned()));
        }
        let userinfo = match provider.userinfo(&granted.tokens.access).await {
            Err(outage @ Doubt::Outage(_)) => return Err(outage),
            // Some providers serve it only for certain scopes, or only as a JWT.
            answer => answer.inspect_err(|cause| tracing::debug!(%cause, "going without userinfo")).ok(),
        };
        let mut account = Self { refresh_token: granted.tokens.refresh, ..Self::default() };
        account.update(claims, userinfo)?;
        Ok(account)
    }

    /// The refresh token may have changed even if this fails.
    pub async fn refresh(&mut self, provider: &Provider, token: &str) -> Result<(), Doubt> {
        let granted = provider.tokens(&[("grant_type", "refresh_token"), ("refresh_token", token)]).await?;
        self.refresh_token = granted.tokens.refresh.or(self.refresh_token.take());
        let claims = match &granted.id_token {
            Some(id_token) => provider.id_claims(id_token).await?,
            None => {
                // A claim that userinfo no longer gives must go, such as the groups of a person who has none left.
                let mut kept = self.claims.as_object().cloned().unwrap_or_default();
                kept.retain(|name, _| {
                    matches!(name.as_str(), "iss" | "sub")
                        || !self.userinfo.iter().flatten().any(|it| it == name)
                });
                kept
            }
        };
        if claims.get("sub") != self.claims.get("sub") {
            return Err(Doubt::Refused("its new ID token names someone else".to_owned()));
        }
        let userinfo = match self.userinfo {
            Some(_) => Some(provider.userinfo(&granted.tokens.access).await?),
            None => None,
        };
        self.update(claims, userinfo)
    }

    /// Takes the refresh token of `renewed`, and its claims if they are newer.
    pub fn adopt(&mut self, renewed: &Self) {
        match renewed.checked > self.checked {
            true => self.clone_from(renewed),
            false => self.refresh_token.clone_from(&renewed.refresh_token),
        }
    }

    /// Userinfo adds the claims that the ID token lacks.
    fn update(
        &mut self,
        claims: Map<String, Value>,
        userinfo: Option<Map<String, Value>>,
    ) -> Result<(), Doubt> {
        if userinfo.as_ref().is_some_and(|userinfo| userinfo.get("sub") != claims.get("sub")) {
            return Err(Doubt::Unclear("its userinfo names someone else than its ID token".to_owned()));
        }
        self.userinfo = userinfo.as_ref().map(|userinfo| userinfo.keys().cloned().collect());
        (self.claims, self.checked) = (of_person(userinfo.into_iter().flatten().chain(claims)), now());
        Ok(())
    }
}

/// The claims that go into the gateway's tokens. Of two with one name, the later wins.
pub fn of_person(claims: impl IntoIterator<Item = (String, Value)>) -> Value {
    claims
        .into_iter()
        .filter(|(name, value)| !value.is_null() && !DROPPED_CLAIMS.contains(&name.as_str()))
        .collect()
}

impl Authority {
    /// Asks the provider whether the person `id` may still sign in.
    pub(super) async fn check(&self, id: &str, account: &mut Account) -> Result<(), Error> {
        let Some(token) = account.refresh_token.clone() else {
            let ended =
                "The identity provider gave no refresh token, so the sign-in lasted 12 hours. Sign in again.";
            return if age(account.checked) < UNCHECKED_LIFETIME { Ok(()) } else { Err(Error::grant(ended)) };
        };
        match self.renew(id, account, token).await {
            Err(Doubt::Outage(cause) | Doubt::Unwelcome(cause))
                if Some(age(account.checked)) < self.settings().outage_grace =>
            {
                tracing::warn!(
                    caller = id,
                    cause,
                    "refreshing without the provider (auth.login.outage_grace)"
                );
            }
            outcome => outcome?,
        }
        match self.caller_id(&account.claims)? == id {
            true => Ok(()),
            false => {
                Err(Error::grant("The identity provider now gives this person another name. Sign in again."))
            }
        }
    }

    pub(super) fn caller_id(&self, claims: &Value) -> Result<String, Error> {
        let id = self.issued.caller_id(claims).map_err(|_| {
            Error::grant("The identity provider did not send the claim in auth.login.subject_claim.")
        })?;
        // At some providers, anyone can enter anyone's address.
        let named_by = self.settings().subject_claim.iter().find(|name| !claims[name].is_null());
        let is_unverified = claims["email_verified"] == false || claims["email_verified"] == "false";
        match named_by.is_some_and(|name| name == "email") && is_unverified {
            true => Err(Error::grant("The identity provider has not verified this email address.")),
            false => Ok(id),
        }
    }
}
