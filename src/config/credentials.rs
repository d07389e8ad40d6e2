//! How the gateway proves itself, or its caller, to an upstream: `pass_headers`, `pass_claims`, `oauth` and `user_key`.

mod oauth;
mod passing;
mod recognition;
mod user_key;

use http::HeaderName;
use http::header::AUTHORIZATION;

use super::error::{Fault, refuse_if};
use super::{Config, Endpoint};
pub(super) use oauth::WrittenOAuth;
pub use oauth::{OAuth, OAuthGrant};
use passing::Passed;
pub(super) use passing::{WrittenClaims, WrittenHeaders, check_origins};
pub use user_key::UserKey;
pub(super) use user_key::WrittenUserKey;

#[derive(Debug, Clone, Default)]
pub struct Credentials {
    pub pass_headers: Vec<Passed<HeaderName>>,
    pub pass_claims: Vec<Passed<String>>,
    /// Whether `pass_headers` lists `baggage`, which goes with the trace.
    pub passes_baggage: bool,
    pub oauth: Option<OAuth>,
    pub user_key: Option<UserKey>,
}

impl Credentials {
    /// Whether what the upstream is sent depends on who calls.
    pub fn are_personal(&self) -> bool {
        self.passed().next().is_some() || self.exchanges_tokens()
    }

    pub fn exchanges_tokens(&self) -> bool {
        self.oauth.as_ref().is_some_and(|oauth| oauth.grant.is_for_callers())
    }

    /// Whether a call's `Authorization` comes from its caller, and never from the gateway.
    pub fn callers_bring_tokens(&self) -> bool {
        self.exchanges_tokens() || self.passed().any(|name| name == AUTHORIZATION)
    }

    /// The headers that come from the caller.
    pub fn passed(&self) -> impl Iterator<Item = &HeaderName> {
        let claims = self.pass_claims.iter().map(|passed| &passed.header);
        self.pass_headers.iter().map(|passed| &passed.header).chain(claims)
    }
}

pub(super) fn read(
    pass_headers: &WrittenHeaders,
    pass_claims: &WrittenClaims,
    oauth: Option<&WrittenOAuth>,
    user_key: Option<&WrittenUserKey>,
) -> Result<Credentials, Fault> {
    let credentials = Credentials {
        oauth: oauth.map(WrittenOAuth::read).transpose().map_err(|fault| fault.under(&["oauth"]))?,
        user_key: user_key
            .map(WrittenUserKey::read)
            .transpose()
            .map_err(|fault| fault.under(&["user_key"]))?,
        ..passing::read(pass_headers, pass_claims)?
    };
    if credentials.exchanges_tokens() && credentials.passed().any(|name| name == AUTHORIZATION) {
        return Err(Fault::at(&["oauth", "grant"], "sets Authorization, so that cannot be passed on too"));
    }
    if let Some(UserKey { header, .. }) = &credentials.user_key {
        refuse_if(credentials.oauth.is_some(), &["user_key"], "cannot be used with `oauth`; keep one")?;
        let message = format!("sets {header}, so that cannot be passed on too");
        refuse_if(credentials.passed().any(|name| name == header), &["user_key"], message)?;
    }
    Ok(credentials)
}

/// Without `[auth]` there is one caller, who could not sign in to paste a key.
pub(super) fn check_user_keys(config: &Config) -> Result<(), Fault> {
    for (name, upstream) in config.upstreams.iter().filter(|_| config.auth.is_none()) {
        let has_key =
            matches!(&upstream.endpoint, Endpoint::Http(http) if http.credentials.user_key.is_some());
        let message = "needs [auth], which tells callers apart; for one person, put the key in `headers`";
        refuse_if(has_key, &["upstreams", name, "user_key"], message)?;
    }
    Ok(())
}
