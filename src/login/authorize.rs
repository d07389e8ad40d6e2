//! Checks a client's authorization request, and builds the URL that takes the answer back.

use serde::{Deserialize, Serialize};
use url::Url;

use super::clients::{Client, Voucher};
use super::{Authority, Error};
use crate::access::ViewUrl;
use crate::config::is_loopback;
use crate::store::short_digest;
use crate::wire::Form;

/// Both travel through the provider, inside the gateway's own `state`.
const MAX_STATE: usize = 2048;
const MAX_RESOURCES: usize = 4096;
const SINGLE: [&str; 6] =
    ["client_id", "redirect_uri", "response_type", "state", "code_challenge", "code_challenge_method"];

/// A request that is fit to be put to a person.
pub struct Asked {
    pub client: Client,
    pub approval: Approval,
    pub reply: Reply,
}

/// What a person allows.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The digest of the client's id.
    pub client: String,
    /// The digest of its redirect URI.
    pub redirect: String,
    pub challenge: String,
    pub views: Option<Vec<ViewUrl>>,
}

/// The way back to a client.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reply {
    redirect_uri: String,
    state: Option<String>,
}

pub struct Unfit {
    pub error: Error,
    /// Absent if the client or its redirect URI is in doubt.
    pub reply: Option<Reply>,
    /// Whether the browser may be sent there unasked. Anyone can register any site.
    pub is_trusted: bool,
}

impl Authority {
    pub async fn authorize(&self, query: &Form) -> Result<Asked, Box<Unfit>> {
        let doubtful = |error| Box::new(Unfit { error, reply: None, is_trusted: false });
        if let Some(name) = SINGLE.iter().find(|name| query.all(name).count() > 1) {
            return Err(doubtful(Error::request(format!("The request has more than one {name}."))));
        }
        let id = query
            .get("client_id")
            .ok_or_else(|| doubtful(Error::request("The request has no client_id.")))?;
        let client = self.client(id).await.map_err(doubtful)?;
        let redirect = client.redirect(query.get("redirect_uri")).map_err(doubtful)?;
        let reply =
            Reply { redirect_uri: redirect.to_string(), state: query.get("state").map(str::to_owned) };
        match self.approval(id, &redirect, query) {
            Ok(approval) => Ok(Asked { client, approval, reply }),
            Err(error) => {
                let is_trusted = client.voucher == Voucher::Operator || is_loopback(&redirect);
                Err(Box::new(Unfit { error, reply: Some(reply), is_trusted }))
            }
        }
    }

    fn approval(&self, client_id: &str, redirect: &Url, query: &Form) -> Result<Approval, Error> {
        if query.get("response_type") != Some("code") {
            return Err(Error::new("unsupported_response_type", "The response_type must be code."));
        }
        let challenge = query.get("code_challenge").filter(|challenge| challenge.len() == 43);
        let challenge = challenge.filter(|_| query.get("code_challenge_method") == Some("S256"));
        let challenge =
            challenge.ok_or_else(|| Error::request("The request needs a code_challenge by S256 (PKCE)."))?;
        if query.get("state").unwrap_or_default().len() > MAX_STATE
            || query.all("resource").map(str::len).sum::<usize>() > MAX_RESOURCES
        {
            return Err(Error::request("The state is longer than 2 KiB, or the resource longer than 4 KiB."));
        }
        if query.get("prompt") == Some("none") {
            return Err(Error::new("consent_required", "The gateway always asks the person first."));
        }
        Ok(Approval {
            client: short_digest(client_id),
            redirect: short_digest(redirect.as_str()),
            challenge: challenge.to_owned(),
            views: self.views(query.all("resource"))?,
        })
    }
}

impl Reply {
    pub fn uri(&self) -> &str {
        &self.redirect_uri
    }

    pub fn with_code(&self, authority: &Authority, code: &str) -> String {
        self.with(authority, &[("code", code)])
    }

    pub fn with_error(&self, authority: &Authority, error: &Error) -> String {
        self.with(authority, &[("error", error.code), ("error_description", &error.description())])
    }

    fn with(&self, authority: &Authority, fields: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(fields).extend_pairs(self.state.iter().map(|state| ("state", state)));
        let separator = if self.redirect_uri.contains('?') { '&' } else { '?' };
        format!("{}{separator}{}", self.redirect_uri, query.append_pair("iss", &authority.url).finish())
    }
}
