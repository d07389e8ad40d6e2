//! The token endpoint and the revocation endpoint.

use http::HeaderValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::clients::Proven;
use super::family::{Family, Handle};
use super::person::{self, Locked, Person};
use super::{Authority, Error};
use crate::access::{AccessToken, ViewUrl};
use crate::oauth::code_challenge;
use crate::oauth::token::now;
use crate::store::short_digest;
use crate::wire::Form;

const CODE: &str = "authorization_code";
pub const REFRESH: &str = "refresh_token";
const ASSERTION: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub const TYPES: [&str; 3] = [CODE, REFRESH, ASSERTION];

/// A token response, and the id of the caller that it is for.
pub type Tokens = (Value, String);

impl Authority {
    /// It must run to its end, even once the client is `gone`, since the provider may replace its refresh token.
    pub async fn token(
        &self,
        form: &Form,
        authorization: Option<&HeaderValue>,
        gone: &CancellationToken,
    ) -> Result<Tokens, Error> {
        let grant = required(form, "grant_type")?;
        if !TYPES.contains(&grant) {
            let why = format!("The grant_type must be one of {}.", TYPES.join(", "));
            return Err(Error::new("unsupported_grant_type", why));
        }
        let client = self.authenticate(form, authorization).await?;
        match grant {
            CODE => self.redeem(&client, form).await,
            REFRESH => self.refresh(&client, form, gone).await,
            _ => self.accept_id_jag(&client, form).await,
        }
    }

    /// Ends the family of a refresh token or of an access token (RFC 7009). An unknown token is no error.
    pub async fn revoke(&self, form: &Form, authorization: Option<&HeaderValue>) -> Result<(), Error> {
        let (client, token) = (self.authenticate(form, authorization).await?, required(form, "token")?);
        let (handle, access) = (Handle::parse(token), self.issued.open(token.as_bytes()));
        let name = match (&handle, &access) {
            (Some(handle), _) => handle.person.to_owned(),
            (_, Some(access)) => person::name(&self.caller_id(&access.claims)?),
            _ => return Ok(()),
        };
        let is_named = |family: &Family| {
            family.belongs_to(&client)
                && (handle.as_ref().is_some_and(|handle| family.has_issued(handle))
                    || access.as_ref().is_some_and(|access| access.family.as_ref() == Some(&family.id)))
        };
        if self.read(&name).await?.families.iter().any(is_named) {
            self.spend_proof(&client).await?;
            let mut locked = self.lock(&name).await?;
            let ended: Vec<_> = locked.person.families.extract_if(.., |family| is_named(family)).collect();
            self.save_without(&locked, &ended).await?;
            tracing::info!(caller = locked.person.id, "a client signed out");
            let details = json!({ "reason": "The client revoked its token" });
            self.record("signed_out", &locked.person.account.claims, Some(&client), details);
        }
        Ok(())
    }

    async fn redeem(&self, client: &Proven, form: &Form) -> Result<Tokens, Error> {
        let code =
            Handle::parse(required(form, "code")?).filter(|code| code.number == 0).ok_or_else(unknown)?;
        let (challenge, redirect) =
            (code_challenge(required(form, "code_verifier")?), form.get("redirect_uri"));
        let fits = |family: &Family| {
            let is_same = |uri| {
                url::Url::parse(uri).is_ok_and(|uri| short_digest(uri.as_str()) == family.approval.redirect)
            };
            if family.approval.challenge != challenge {
                return Err(Error::grant(
                    "The code_verifier is not the one that the code was asked for with.",
                ));
            }
            match redirect.is_none_or(is_same) {
                true => Ok(()),
                false => Err(Error::grant("The redirect_uri is not the one that the code was sent to.")),
            }
        };
        let (mut locked, index) = self.lock_family(client, &code, fits).await?;
        if locked.person.families[index].next > 0 {
            return Err(self.end_for_reuse(client, locked, index).await);
        }
        let family = &mut locked.person.families[index];
        family.is_confidential = !client.is_public;
        let views = self.narrow(family.approval.views.clone(), form)?;
        self.advance(client, locked, index, &code, views).await
    }

    /// Locks the record that has the token's family, and gives the family's place. A refused request writes nothing.
    pub(super) async fn lock_family(
        &self,
        client: &Proven,
        token: &Handle<'_>,
        fits: impl Fn(&Family) -> Result<(), Error>,
    ) -> Result<(Locked, usize), Error> {
        let find = |person: &Person| {
            let index = self.find_family(person, client, token)?;
            fits(&person.families[index]).map(|()| index)
        };
        find(&self.read(token.person).await?)?;
        self.spend_proof(client).await?;
        let locked = self.lock(token.person).await?;
        find(&locked.person).map(|index| (locked, index))
    }

    pub(super) fn find_family(
        &self,
        person: &Person,
        client: &Proven,
        token: &Handle<'_>,
    ) -> Result<usize, Error> {
        // The record may still have a family that has ended, if its last save failed.
        let is_own =
            |family: &Family| family.has_issued(token) && !self.identities.bans.has_ended(&family.id);
        let index = person.families.iter().position(is_own).ok_or_else(unknown)?;
        let family = &person.families[index];
        if !family.belongs_to(client) {
            return Err(Error::grant("The code or refresh token was issued to another client."));
        }
        self.admit_person(&person.id, &person.account.claims, family.signed_in).map(|()| index)
    }

    /// Trades `token` for an access token and the family's next refresh token.
    pub(super) async fn advance(
        &self,
        client: &Proven,
        mut locked: Locked,
        index: usize,
        token: &Handle<'_>,
        views: Option<Vec<ViewUrl>>,
    ) -> Result<Tokens, Error> {
        let (claims, family) = (locked.person.account.claims.clone(), &mut locked.person.families[index]);
        let access = self.access_token(client, claims, views, family.signed_in, Some(family.id.clone()))?;
        family.advance(token.number, access.clone(), self.settings().token_lifetime);
        let response = self.response(&access, Some(family.token(token.person, family.next)));
        self.save(&locked).await?;
        Ok((response, locked.person.id))
    }

    /// One of the two who used the token may have stolen it, and there is no telling which.
    pub(super) async fn end_for_reuse(&self, client: &Proven, mut locked: Locked, index: usize) -> Error {
        let ended = locked.person.families.remove(index);
        tracing::warn!(
            caller = locked.person.id,
            "a code or refresh token was used again, so its sign-in has ended"
        );
        let details = json!({ "reason": "A code or refresh token was used again" });
        self.record("signed_out", &locked.person.account.claims, Some(client), details);
        let reused = Error::grant(
            "The code or refresh token was used before, so its sign-in has ended. Sign in again.",
        );
        self.save_without(&locked, &[ended]).await.err().unwrap_or(reused)
    }

    /// A token request may name a resource too, among those that were `granted`.
    pub(super) fn narrow(
        &self,
        granted: Option<Vec<ViewUrl>>,
        form: &Form,
    ) -> Result<Option<Vec<ViewUrl>>, Error> {
        match (granted, self.views(form.all("resource"))?) {
            (Some(granted), Some(asked)) if !asked.iter().all(|view| granted.contains(view)) => {
                Err(Error::new("invalid_target", "The sign-in was for another resource."))
            }
            (granted, asked) => Ok(asked.or(granted)),
        }
    }

    pub(super) fn access_token(
        &self,
        client: &Proven,
        claims: Value,
        views: Option<Vec<ViewUrl>>,
        signed_in: u64,
        family: Option<String>,
    ) -> Result<String, Error> {
        let expires = now() + self.settings().token_lifetime.as_millis() as u64;
        let client = self.audit.as_ref().map(|_| client.label.clone());
        let sealed = self.issued.seal(&AccessToken { claims, views, signed_in, expires, family, client });
        sealed.map_err(|cause| Error::unavailable("The gateway cannot make a token for this person.", cause))
    }

    pub(super) fn response(&self, access_token: &str, refresh_token: Option<String>) -> Value {
        let seconds = self.settings().token_lifetime.as_secs();
        let mut response =
            json!({ "access_token": access_token, "token_type": "Bearer", "expires_in": seconds });
        refresh_token.into_iter().for_each(|token| response[REFRESH] = token.into());
        response
    }
}

pub fn required<'a>(form: &'a Form, name: &str) -> Result<&'a str, Error> {
    let only = form.get(name).filter(|_| form.all(name).count() == 1);
    only.ok_or_else(|| Error::request(format!("The request needs one {name}, in a URL-encoded form.")))
}

pub fn unknown() -> Error {
    Error::grant("The code or refresh token is not known, or has expired. Sign in again.")
}
