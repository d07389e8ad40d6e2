//! Keeps the stored login, which is one person's account, from other callers unless `oauth.shared` is set.

use std::io;

use super::client::Client;
use super::clients::Clients;
use super::principal::Principal;
use super::stored;
use crate::net::Error;
use crate::store::short_digest;

impl Clients {
    /// Refuses a caller whose request would go out with a login that is not theirs to use. `client` is the one
    /// that would send it, once that is known.
    ///
    /// Such a caller also marks the login as reserved, even while there is none. From then on, work that is under way
    /// does not pick up a new login, and the stored one is watched although no call reads it.
    pub fn admit(&self, principal: Principal<'_>, client: Option<&Client>) -> Result<(), Error> {
        let has_account = |client: &Client| client.bearer.as_ref().is_some_and(|bearer| bearer.is_account());
        if self.may_use_login(principal)
            || client.map_or_else(|| self.takes_account_of(principal), has_account)
        {
            return Ok(());
        }
        if self.context.user_key().is_some() {
            return Err(Error::denied(
                "takes each caller's own API key, so it serves only callers who sign in to the gateway",
            ));
        }
        if !self.callers_get_login {
            return Ok(());
        }
        let login = &self.context.login;
        login.reserve();
        match login.is_active() {
            true => Err(Error::denied(format!(
                "is signed in to one person's account, which callers of the gateway may not use. {}",
                self.context.sharing_advice()
            ))),
            false => Ok(()),
        }
    }

    /// Whether the upstream's resources were listed by an account that this caller may not use.
    pub fn hides_resources_from(&self, principal: Principal<'_>) -> bool {
        let by_login = self.context.login.was_active() && self.callers_get_login;
        let by_key = || {
            self.context.user_key().is_some_and(|key| self.context.endpoint.headers.contains_key(&key.header))
        };
        (by_login || by_key()) && !self.may_use_login(principal)
    }

    /// Whether callers' requests go out with a login that the config shares.
    pub fn shares_login(&self) -> bool {
        self.callers_get_login && self.context.oauth.shared && self.context.login.is_active()
    }

    /// Whose credential this caller's requests go out with, unless it is the one that the config gives.
    pub fn login_used_for(&self, principal: Principal<'_>) -> Option<&'static str> {
        let settings = &self.context.endpoint.credentials;
        let passes_one = || settings.pass_headers.iter().any(|passed| passed.is_credential());
        Some(match () {
            () if settings.exchanges_tokens() => "token_exchange",
            () if self.takes_account_of(principal) => "own_account",
            () if self.shares_login() => "shared_login",
            () if principal.is_operator && self.callers_get_login && self.context.login.is_active() => {
                "operator_login"
            }
            () if passes_one() => "passed_header",
            () => return None,
        })
    }

    /// A login names no account, so only an equal token shows that the account is the same.
    pub async fn login_digest(&self) -> io::Result<String> {
        if !self.own.bearer.as_ref().is_some_and(|bearer| bearer.is_login()) {
            return Ok(String::new());
        }
        let login = stored::current(&self.context, &self.context.logins).await?;
        Ok(login.map(|login| short_digest(login.tokens.access)).unwrap_or_default())
    }

    pub fn has_used_login(&self) -> bool {
        self.context.login.was_active()
    }

    fn may_use_login(&self, principal: Principal<'_>) -> bool {
        principal.is_operator || self.context.oauth.shared
    }
}
