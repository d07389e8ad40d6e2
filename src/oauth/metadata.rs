//! What a protected resource (RFC 9728) and an authorization server (RFC 8414, OpenID Connect) publish.

use serde::Deserialize;
use url::Url;

use super::fetch::Fetcher;

#[derive(Deserialize)]
pub struct Resource {
    pub resource: String,
    pub authorization_servers: Vec<String>,
    pub scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Server {
    pub issuer: String,
    pub token_endpoint: String,
    pub authorization_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

impl Resource {
    /// Whether it describes `url`, or a folder above that.
    pub fn covers(&self, url: &Url) -> bool {
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        Url::parse(&self.resource)
            .is_ok_and(|own| own.origin() == url.origin() && folder(url).starts_with(&folder(&own)))
    }
}

impl Server {
    /// The metadata of `issuer`, which must call itself by that name.
    pub async fn fetch(
        fetcher: Fetcher<'_>,
        issuer: &str,
        same: fn(&str, &str) -> bool,
    ) -> Result<Self, String> {
        let url = fetcher.vet(issuer)?;
        let origin = url.origin().ascii_serialization();
        let places: Vec<String> = metadata_paths(&url).iter().map(|path| format!("{origin}{path}")).collect();
        match fetcher.first::<Self>(&places).await? {
            Some(server) if same(&server.issuer, issuer) => Ok(server),
            Some(server) => {
                Err(format!("the authorization server names another issuer, {:.200}", server.issuer))
            }
            None => Err("the authorization server publishes no OAuth metadata".into()),
        }
    }

    /// Whether a client's secret goes in the form. The standard's default is the header.
    pub fn wants_secret_in_body(&self) -> bool {
        let methods = &self.token_endpoint_auth_methods_supported;
        lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic")
    }
}

/// Where on its origin an issuer may keep its metadata, in the order to try.
pub fn metadata_paths(issuer: &Url) -> Vec<String> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    paths
}

/// For an issuer that no server has spelled out, where the slash is a guess.
pub fn same_but_for_slash(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

pub fn lists(values: &Option<Vec<String>>, value: &str) -> bool {
    values.iter().flatten().any(|listed| listed == value)
}
