//! What a protected resource (RFC 9728) and an authorization server (RFC 8414, OpenID Connect) publish.

use serde::Deserialize;
use url::Url;

use super::fetch::Fetcher;
use super::issuer::is_under;

#[derive(Deserialize)]
pub struct Resource {
    pub resource: String,
    pub authorization_servers: Option<Vec<String>>,
    pub scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub struct Server {
    /// Where this was read. Empty if it was not.
    #[serde(skip)]
    pub source: String,
    #[serde(default)]
    pub issuer: String,
    pub token_endpoint: String,
    pub authorization_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub userinfo_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub prompt_values_supported: Option<Vec<String>>,
    pub claim_types_supported: Option<serde::de::IgnoredAny>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

impl Resource {
    /// Whether it describes `url`, or a folder above that.
    pub fn covers(&self, url: &Url) -> bool {
        is_under(url.as_str(), &self.resource)
    }
}

impl Server {
    /// What `issuer` publishes. The caller must judge the name that it gives itself there.
    pub async fn of(fetcher: Fetcher<'_>, issuer: &str) -> Result<Option<Self>, String> {
        Self::at(fetcher, &metadata_urls(&fetcher.vet(issuer)?)).await
    }

    pub async fn at(fetcher: Fetcher<'_>, urls: &[String]) -> Result<Option<Self>, String> {
        Ok(fetcher.first(urls).await?.map(|(server, source)| Self { source, ..server }))
    }

    /// Everywhere that it sends the gateway or its user.
    pub fn endpoints(&self) -> impl Iterator<Item = &String> {
        self.authorization_endpoint.iter().chain(&self.registration_endpoint).chain([&self.token_endpoint])
    }

    /// Whether a client's secret goes in the form. The standard's default is the header.
    pub fn wants_secret_in_body(&self) -> bool {
        let methods = &self.token_endpoint_auth_methods_supported;
        lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic")
    }
}

/// Where an issuer may keep its metadata, in the order to try. The last is in no standard, but Atlassian and Okta use it.
pub fn metadata_urls(issuer: &Url) -> Vec<String> {
    let (origin, path) = (issuer.origin().ascii_serialization(), issuer.path().trim_end_matches('/'));
    let (oauth, openid) = ("/.well-known/oauth-authorization-server", "/.well-known/openid-configuration");
    let mut urls = vec![format!("{origin}{oauth}{path}"), format!("{origin}{openid}{path}")];
    if !path.is_empty() {
        urls.extend([openid, oauth].map(|name| format!("{origin}{path}{name}")));
    }
    urls
}

pub fn lists(values: &Option<Vec<String>>, value: &str) -> bool {
    values.iter().flatten().any(|listed| listed == value)
}
