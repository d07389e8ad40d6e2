//! Uses a stored login, the operator's or a caller's, and refreshes it under the store's lock.

use std::io;

use super::context::Context;
use super::grant;
use crate::oauth::token::{self, Failure};
use crate::oauth::{Topic, add_scopes, same_but_for_slash};
use crate::store::{Login, Logins, Tokens};

pub const NO_LOGIN: &str = "needs a login";
/// Stands for the issuer of a key that a caller has pasted.
pub const KEY_ISSUER: &str = "user_key";
const EXPIRED: &str = "needs a new login, since the last has ended";

pub enum Stored {
    Usable(Tokens),
    /// With what to say if the upstream turns out to need one.
    Absent(&'static str),
    Unreadable(io::Error),
}

/// The login's tokens, refreshed if they are due or if the upstream has `rejected` them.
pub async fn tokens(context: &Context, logins: &Logins, rejected: Option<&str>) -> Result<Stored, Failure> {
    let is_good = |tokens: &Tokens| Some(&*tokens.access) != rejected && !token::fresh_for(tokens).is_zero();
    let is_alive = |tokens: &Tokens| {
        Some(&*tokens.access) != rejected && tokens.expires.is_none_or(|at| at > token::now())
    };
    let due = match current(context, logins).await {
        Ok(Some(login)) if is_good(&login.tokens) => return Ok(Stored::Usable(login.tokens)),
        Ok(Some(login)) => login.tokens,
        Ok(None) => return Ok(Stored::Absent(NO_LOGIN)),
        Err(error) => return Ok(Stored::Unreadable(error)),
    };

    // Another process may have refreshed it while this one waited for the lock.
    let unwritable = |error: io::Error| format!("the stored login cannot be updated: {error}");
    let lock = match logins.lock(&context.upstream).await {
        Err(_) if is_alive(&due) => return Ok(Stored::Usable(due)),
        lock => lock.map_err(unwritable)?,
    };
    let Some(mut login) = current(context, logins).await.map_err(unwritable)? else {
        return Ok(Stored::Absent(NO_LOGIN));
    };
    if let Some(refresh) = login.tokens.refresh.clone().filter(|_| !is_good(&login.tokens)) {
        match grant::refresh(context, &mut login, &refresh).await {
            Ok(()) => {
                login.tokens.refresh.get_or_insert(refresh);
                if let Err(error) = lock.put(login.clone()).await {
                    tracing::warn!(upstream = &*context.upstream, %error, "cannot store a refreshed login");
                }
                return Ok(Stored::Usable(login.tokens));
            }
            Err(failure) if failure.is_about(Topic::Grant) => {
                (login.tokens.refresh, login.was_refused) = (None, true);
                lock.amend(login.clone()).await.map_err(unwritable)?;
            }
            Err(_) if is_alive(&login.tokens) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(if is_alive(&login.tokens) { Stored::Usable(login.tokens) } else { Stored::Absent(EXPIRED) })
}

/// Notes scopes for the next login to ask for.
pub async fn want_scopes(context: &Context, logins: &Logins, scopes: &[String]) -> io::Result<()> {
    let lock = logins.lock(&context.upstream).await?;
    let Some(mut login) = current(context, logins).await? else { return Ok(()) };
    let known = login.scopes.len();
    add_scopes(&mut login.scopes, scopes);
    if login.scopes.len() > known { lock.amend(login).await } else { Ok(()) }
}

/// The newest login that was made for this URL, and at the configured issuer if there is one.
pub async fn current(context: &Context, logins: &Logins) -> io::Result<Option<Login>> {
    let (url, issuer) = (context.canonical_url(), context.oauth.issuer.as_deref());
    let fits = |login: &Login| {
        login.url == url
            && (login.issuer == KEY_ISSUER) == context.user_key().is_some()
            && issuer.is_none_or(|issuer| same_but_for_slash(issuer, &login.issuer))
    };
    Ok(logins.read(&context.upstream).await?.into_iter().find(fits))
}
