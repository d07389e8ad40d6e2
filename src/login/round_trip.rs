//! A browser's way to the provider and back.
//!
//! All that the gateway must remember meanwhile is encrypted into `state`, which opens only for the browser that left.
//! So a visitor who never signs in costs the store nothing.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::account::Account;
use super::authorize::{Approval, Reply};
use super::family::Family;
use super::{Authority, CALLBACK, Error, age, person};
use crate::access::Caller;
use crate::oauth::token::now;
use crate::oauth::{code_challenge, random_text};
use crate::store::short_digest;
use crate::wire::Form;

const USAGE: &str = "login-state-1";
const LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Serialize, Deserialize)]
pub struct Trip {
    pub destination: Destination,
    verifier: String,
    /// In milliseconds since 1970. It counts as the time of the sign-in, so a revocation meanwhile ends the trip.
    started: u64,
}

/// Where the browser goes afterwards.
#[derive(Serialize, Deserialize)]
pub enum Destination {
    Client(Approval, Reply),
    /// One of the gateway's own paths.
    Page(String),
}

pub struct SignedIn {
    pub caller: String,
    /// Their email address or user name, for the log.
    pub name: String,
    pub person: Option<Arc<Caller>>,
    /// In milliseconds since 1970.
    pub since: u64,
    /// Empty unless the destination is a client.
    pub code: String,
}

impl Trip {
    fn nonce(&self) -> String {
        short_digest(format!("nonce {}", self.verifier))
    }
}

impl Authority {
    /// The provider's URL for the browser that has the secret `browser`. `asks_who` lets a person choose another account.
    pub async fn depart(
        &self,
        destination: Destination,
        browser: &str,
        asks_who: bool,
    ) -> Result<Url, Error> {
        let provider = self.caches.provider.get(&self.issued).await?;
        let trip = Trip { destination, verifier: random_text()?, started: now() };
        let content = serde_json::to_vec(&trip).map_err(std::io::Error::from)?;
        let state = self.sealer.encrypt(USAGE, &self.key("browser", browser), content)?;
        let own = [
            ("redirect_uri", &*format!("{}{CALLBACK}", self.url)),
            ("state", &BASE64.encode(state)),
            ("nonce", &trip.nonce()),
            ("code_challenge", &code_challenge(&trip.verifier)),
            ("code_challenge_method", "S256"),
        ];
        Ok(provider.page(&own, asks_who))
    }

    /// The trip from which this browser has come back.
    pub async fn trip(&self, query: &Form, browser: &str) -> Result<Trip, Error> {
        let trip = query.get("state").and_then(|state| {
            let opened =
                self.sealer.decrypt(USAGE, &self.key("browser", browser), &BASE64.decode(state).ok()?)?;
            serde_json::from_slice::<Trip>(&opened.content).ok()
        });
        let trip = trip.ok_or_else(|| {
            Error::request(
                "This sign-in was not started in this browser, or the browser has not kept its cookies.",
            )
        })?;
        if age(trip.started) > LIFETIME {
            return Err(Error::request("This sign-in was started more than 15 minutes ago."));
        }
        // A provider that sees its code again may end the tokens that it gave for it.
        match self.kv.get(&self.key("used", &trip.nonce())).await? {
            Some(_) => Err(used()),
            None => Ok(trip),
        }
    }

    /// Trades the provider's code, and saves the person.
    pub async fn arrive(&self, trip: &Trip, query: &Form) -> Result<SignedIn, Error> {
        let provider = self.caches.provider.get(&self.issued).await?;
        if !provider.has_sent(query.get("iss")) {
            return Err(Error::request("The answer does not come from the gateway's identity provider."));
        }
        let Some(code) = query.get("code").filter(|_| query.get("error").is_none()) else {
            let [error, more] =
                ["error", "error_description"].map(|name| query.get(name).unwrap_or_default());
            let said = format!("{error:.60} {more:.300}");
            return Err(Error::grant(format!(
                "The identity provider did not sign you in. It said: {}",
                said.trim()
            )));
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &format!("{}{CALLBACK}", self.url)),
            ("code_verifier", &trip.verifier),
        ];
        let mut account = Account::new(&provider, provider.tokens(&form).await?, &trip.nonce()).await?;
        let id = self.caller_id(&account.claims)?;
        self.admit_person(&id, &account.claims, trip.started)?;
        if !self.spend(&trip.nonce(), LIFETIME).await? {
            return Err(used());
        }

        let name = person::name(&id);
        let mut locked = self.lock(&name).await?;
        let person = &mut locked.person;
        // With another `subject_claim`, a name may have passed to someone else.
        if person.account.claims["sub"] == account.claims["sub"] {
            account.refresh_token = account.refresh_token.or(person.account.refresh_token.take());
            person.families.retain(|family| self.admit(&id, family.signed_in).is_ok());
        } else {
            person.families.clear();
        }
        if account.refresh_token.is_none() {
            tracing::warn!(
                caller = id,
                "the provider gave no refresh token, so this sign-in ends in 12 hours"
            );
        }
        if !self.issued.names_roles(&account.claims) {
            let claim = self.settings().roles_claim();
            tracing::warn!(
                caller = id,
                claim,
                "the provider's claims give this person no role (auth.login.roles_claim)"
            );
        }
        (person.id, person.account) = (id.clone(), account);
        let (mut code, mut details) = (String::new(), json!({ "with": "provider" }));
        if let Destination::Client(approval, reply) = &trip.destination {
            details["redirect_uri"] = format!("{:.500}", reply.uri()).into();
            let family = Family::new(approval.clone(), trip.started)?;
            code = family.token(&name, 0);
            person.add(family);
        }
        self.save(&locked).await?;
        self.record("signed_in", &locked.person.account.claims, None, details);
        let name = Caller::name_in(&locked.person.account.claims).unwrap_or_default().to_owned();
        let person = self.person(&locked.person.account.claims, trip.started);
        Ok(SignedIn { caller: id, name, person, since: trip.started, code })
    }
}

fn used() -> Error {
    Error::request("This sign-in has been finished already, and its link works only once.")
}
