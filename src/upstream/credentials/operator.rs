//! The operator's sign-in, for `toolcrib login`.

use http::header::AUTHORIZATION;
use url::Url;

use super::context::Context;
use super::login::{Attempt, Plan};
use super::{discovery, registration};
use crate::config::{HttpEndpoint, OAuthGrant};
use crate::store::{Login, Logins};

pub struct SignIn {
    context: Context,
    attempt: Attempt,
    url: Url,
}

impl SignIn {
    /// Whether the upstream names a place to sign in at.
    pub async fn is_offered(name: &str, endpoint: &HttpEndpoint, logins: Logins) -> bool {
        let Ok(context) = Context::new(name, endpoint, logins, false) else { return false };
        !endpoint.headers.contains_key(AUTHORIZATION) && discovery::is_offered(&context).await
    }

    /// `redirects` are spellings of the address that waits for the answer, the best first.
    pub async fn begin(
        name: &str,
        endpoint: &HttpEndpoint,
        logins: Logins,
        redirects: &[String],
        more_scopes: &[String],
    ) -> Result<Self, String> {
        let context = Context::new(name, endpoint, logins, false)?;
        if endpoint.headers.contains_key(AUTHORIZATION) || context.oauth.list_with != OAuthGrant::Login {
            return Err(
                "its config gives it an Authorization header or another grant, so no login is used".into()
            );
        }
        if context.user_key().is_some() {
            return Err(
                "it has `user_key`, so no login is used. To list its tools, put a key in `headers`".into()
            );
        }
        let plan = Plan::make(&context, &context.logins, more_scopes).await?;
        let (client, redirect) = registration::register(&context, &plan, redirects).await?;
        let (attempt, url) = plan.attempt(&context, client, redirect)?;
        Ok(Self { context, attempt, url })
    }

    /// Where the user signs in.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether the query of a redirect answers this sign-in.
    pub fn is_answered_by(&self, query: &str) -> bool {
        self.attempt.is_answered_by(query)
    }

    /// Trades the answer for tokens, and stores them.
    pub async fn finish(&self, query: &str) -> Result<Login, String> {
        let Self { context, attempt, .. } = self;
        let login = attempt.redeem(context, query).await?;
        let storing = async { context.logins.lock(&context.upstream).await?.put(login.clone()).await };
        storing.await.map_err(|error| format!("the login cannot be stored: {error}"))?;
        Ok(login)
    }
}
