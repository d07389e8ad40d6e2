//! The OpenID provider: its metadata, and the requests that the gateway makes as its client.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Origin, Url};

use crate::access::{AuthFailure, Issued, strings};
use crate::config::Login;
use crate::net::sensitive;
use crate::oauth::provider::{OFFLINE_ACCESS, is_entra, is_google, offline_params};
use crate::oauth::token::{Endpoint, Failure, Granted};
use crate::oauth::{self, Fetcher, Server, Topic, lists, metadata_urls, same_but_for_slash};
use crate::store::Zone;

const KEPT: Duration = Duration::from_secs(300);
const MAX_USERINFO: usize = 256 << 10;

pub struct Provider {
    issued: Arc<Issued>,
    origin: [Origin; 1],
    server: Server,
    page: Url,
    endpoint: Endpoint,
}

/// Why the provider did not vouch for a person. Each holds a cause for the log.
#[derive(Clone, derive_more::Display)]
pub enum Doubt {
    /// It said no to this person or this grant.
    Refused(String),
    /// It said nothing about them.
    Outage(String),
    /// It said no to the gateway itself.
    Unwelcome(String),
    /// Its answer cannot be taken for a yes or a no.
    Unclear(String),
}

/// The last attempt to read the metadata.
#[derive(Default)]
pub struct Discovered(Mutex<Option<Attempt>>);

type Attempt = (Instant, Result<Arc<Provider>, Doubt>);

impl Discovered {
    /// Requests that wait together share one attempt.
    pub async fn get(&self, issued: &Arc<Issued>) -> Result<Arc<Provider>, Doubt> {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        match &*last {
            Some((read, Ok(known))) if Arc::ptr_eq(&known.issued, issued) && read.elapsed() < KEPT => {
                Ok(known.clone())
            }
            Some((failed, Err(doubt))) if *failed > asked => Err(doubt.clone()),
            _ => {
                let found = Provider::discover(issued.clone()).await.map(Arc::new).map_err(Doubt::Outage);
                last.insert((Instant::now(), found)).1.clone()
            }
        }
    }
}

/// What keeps people from signing in, as far as that shows without a person.
pub async fn provider_fault(issued: &Arc<Issued>, server: &crate::config::Server) -> Option<String> {
    let url = server.public_url.as_ref().map_or("http://localhost", |url| url.as_str().trim_end_matches('/'));
    let redirect = format!("{}{}", url.trim_end_matches("/mcp"), super::CALLBACK);
    let fault = match Provider::discover(issued.clone()).await {
        Ok(provider) if provider.endpoint.refuses_client(provider.fetcher(), &redirect).await => {
            "it does not accept auth.login.client_id and client_secret".to_owned()
        }
        Ok(_) => format!("its keys cannot be read: {}", issued.read_provider_keys().await.err()?),
        Err(fault) => fault,
    };
    Some(format!("auth.login.issuer {}: nobody can sign in, because {fault}", issued.settings.issuer))
}

/// The operator has named the provider, so it may be in any network.
fn fetcher<'a>(settings: &'a Login, origin: &'a [Origin]) -> Fetcher<'a> {
    Fetcher { configured: origin, ca_file: settings.ca_file.as_deref(), floor: Zone::Local }
}

impl Provider {
    async fn discover(issued: Arc<Issued>) -> Result<Self, String> {
        let settings = &issued.settings;
        let issuer = Url::parse(&settings.issuer).map_err(|error| error.to_string())?;
        let origin = [issuer.origin()];
        let fetcher = fetcher(settings, &origin);
        let mut urls = metadata_urls(&issuer);
        // The other documents may leave out the userinfo endpoint.
        urls.sort_by_key(|url| !url.ends_with("/openid-configuration"));
        let server = Server::at(fetcher, &urls).await?.ok_or("it publishes no OpenID configuration")?;
        if !same_but_for_slash(&server.issuer, &settings.issuer) {
            return Err(format!("it calls itself {:.200?}; set auth.login.issuer to that", server.issuer));
        }
        let page = server.authorization_endpoint.as_ref().ok_or("it has no authorization_endpoint")?;
        let (page, url) = (fetcher.vet(page)?, fetcher.vet(&server.token_endpoint)?);
        let endpoint = Endpoint {
            is_entra: is_entra(&url),
            url,
            issuer: server.issuer.clone(),
            client_id: settings.client_id.clone(),
            secret: settings.client_secret.clone(),
            secret_in_body: server.wants_secret_in_body(),
            key: None,
            accepted: Default::default(),
        };
        Ok(Self { issued, origin, server, page, endpoint })
    }

    fn fetcher(&self) -> Fetcher<'_> {
        fetcher(&self.issued.settings, &self.origin)
    }

    /// Where a person signs in. With `asks_who`, the provider is asked not to reuse the account that it knows.
    pub fn page(&self, own: &[(&str, &str)], asks_who: bool) -> Url {
        let (settings, scopes) = (&self.issued.settings, self.scopes());
        let offline = offline_params(&self.server, &scopes).iter();
        let mut params: indexmap::IndexMap<_, _> =
            offline.map(|(name, value)| (*name, value.to_string())).collect();
        if asks_who {
            let has_chooser =
                is_google(&self.server) || lists(&self.server.prompt_values_supported, "select_account");
            let prompt = params.entry("prompt").or_default();
            *prompt =
                format!("{} {prompt}", if has_chooser { "select_account" } else { "login" }).trim().into();
        }
        params.extend(settings.authorize_params.iter().map(|(name, value)| (name.as_str(), value.clone())));
        let mut page = self.page.clone();
        page.query_pairs_mut()
            .extend_pairs([("response_type", "code"), ("client_id", &settings.client_id)])
            .append_pair("scope", &scopes.join(" "))
            .extend_pairs(own)
            .extend_pairs(params.iter().filter(|(_, value)| !value.is_empty()));
        page
    }

    fn scopes(&self) -> Vec<String> {
        let (settings, listed) = (&self.issued.settings, &self.server.scopes_supported);
        let usual = ["profile", "email", OFFLINE_ACCESS].into_iter();
        let usual = usual.filter(|scope| listed.is_none() || lists(listed, scope));
        // Gitea, Dex and Okta give the claim `groups` for the scope of that name.
        let claim = settings.roles_claim();
        let usual = usual.chain(Some(&*claim).filter(|scope| lists(listed, scope)));
        let chosen = settings.scopes.clone().unwrap_or_else(|| usual.map(str::to_owned).collect());
        indexmap::IndexSet::<_>::from_iter(["openid".to_owned()].into_iter().chain(chosen))
            .into_iter()
            .collect()
    }

    /// Whether the `iss` of an authorization response shows that it is this provider's (RFC 9207).
    pub fn has_sent(&self, iss: Option<&str>) -> bool {
        match iss {
            Some(iss) => oauth::issuer::answers_as(iss, &self.server.issuer, None),
            None => self.server.authorization_response_iss_parameter_supported != Some(true),
        }
    }

    pub async fn tokens(&self, form: &[(&str, &str)]) -> Result<Granted, Doubt> {
        self.endpoint.grant(self.fetcher(), form).await.map_err(|failure| match failure {
            // A wrong secret is the operator's to mend, and must not sign anyone out.
            _ if failure.is_about(Topic::Client) || failure.is_about(Topic::GrantType) => Doubt::Unwelcome(
                "it does not accept the gateway; check auth.login.client_id and client_secret, and that the client \
                 may use codes and refresh tokens"
                    .to_owned(),
            ),
            Failure::Refused(refusal) if refusal.is_of_request() && form.contains(&("grant_type", "refresh_token")) => {
                Doubt::Unclear(format!("it refused the request with {}", refusal.code()))
            }
            Failure::Refused(refusal) => Doubt::Refused(format!("it refused with {}", refusal.code())),
            Failure::Unfit(why) => Doubt::Unclear(why),
            Failure::Unavailable(why) => Doubt::Outage(why),
        })
    }

    /// The claims of an ID token that the provider made for the gateway.
    pub async fn id_claims(&self, id_token: &str) -> Result<Map<String, Value>, Doubt> {
        let claims = match self.issued.signed_by_provider(id_token).await {
            Ok((_, claims)) => claims,
            Err(AuthFailure::Unavailable) => return Err(Doubt::Outage("its keys cannot be read".to_owned())),
            Err(failure) => {
                return Err(Doubt::Unclear(format!("its ID token is refused: {}", failure.advice())));
            }
        };
        let own = self.endpoint.client_id.as_str();
        let is_own = strings(&claims["aud"]).any(|audience| audience == own)
            && claims.get("azp").is_none_or(|party| party == own);
        match claims {
            Value::Object(claims) if is_own => Ok(claims),
            _ => Err(Doubt::Unclear("its ID token is for another client".to_owned())),
        }
    }

    pub async fn userinfo(&self, access_token: &str) -> Result<Map<String, Value>, Doubt> {
        let url = self.server.userinfo_endpoint.as_deref().ok_or("it has no userinfo endpoint".to_owned());
        let url = url.and_then(|url| self.fetcher().vet(url)).map_err(Doubt::Unclear)?;
        let bearer = sensitive(format!("Bearer {access_token}"));
        let page = self.fetcher().get_directly(&url, bearer, MAX_USERINFO).await.map_err(Doubt::Outage)?;
        let why = format!("its userinfo endpoint answered HTTP {} with no claims", page.status);
        match page.status {
            StatusCode::OK => page.json().ok_or(Doubt::Unclear(why)),
            StatusCode::UNAUTHORIZED => Err(Doubt::Refused(why)),
            status if oauth::is_passing(status) => Err(Doubt::Outage(why)),
            _ => Err(Doubt::Unclear(why)),
        }
    }
}

impl From<Doubt> for super::Error {
    fn from(doubt: Doubt) -> Self {
        match doubt {
            Doubt::Refused(why) => {
                Self::grant(format!("The identity provider did not accept the sign-in: {why}."))
            }
            Doubt::Unwelcome(cause) => Self {
                needs_operator: true,
                ..Self::unavailable(
                    "The identity provider does not accept the gateway's own credentials.",
                    cause,
                )
            },
            _ => Self::unavailable("The gateway cannot get an answer from the identity provider.", doubt),
        }
    }
}
