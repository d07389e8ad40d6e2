//! Who a client is: one that the config lists, one with a metadata document, or one that has registered itself.

mod documents;
mod proof;
mod registration;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

pub use documents::Documents;
pub use proof::{Proven, remaining};

use super::{Authority, Error};
use crate::config::{is_loopback, redirect_uri};
use crate::store::short_digest;
use crate::wire::json::canonical::is_invisible;

const NONE: &str = "none";
const PRIVATE_KEY_JWT: &str = "private_key_jwt";
pub const METHODS: [&str; 4] = [NONE, "client_secret_basic", "client_secret_post", PRIVATE_KEY_JWT];
const MAX_NAME: usize = 80;

#[derive(Default, Serialize, Deserialize)]
pub struct Client {
    /// For display.
    pub name: String,
    redirect_uris: Vec<String>,
    credential: Credential,
    #[serde(skip)]
    pub voucher: Voucher,
}

/// Who stands behind a client's name.
#[derive(Default, PartialEq)]
pub enum Voucher {
    #[default]
    Nobody,
    /// The host of its metadata document.
    Host(String),
    Operator,
}

/// What a client must show at the token endpoint.
#[derive(Default, Serialize, Deserialize)]
enum Credential {
    #[default]
    Nothing,
    SecretDigest(String),
    Keys(Value),
    KeysAt(String),
    /// Its document allows both these keys and nothing.
    Optional(Box<Self>),
}

impl Authority {
    pub(super) async fn client(&self, id: &str) -> Result<Client, Error> {
        if let Some(listed) = self.settings().clients.get(id) {
            let secret = listed.secret.as_ref().map(|secret| short_digest(secret.expose_secret()));
            return Ok(Client {
                name: listed.name.clone().unwrap_or_else(|| id.to_owned()),
                redirect_uris: listed.redirect_uris.clone(),
                credential: secret.map_or(Credential::Nothing, Credential::SecretDigest),
                voucher: Voucher::Operator,
            });
        }
        self.require_unlisted_clients()?;
        if id.starts_with("https://") || id.starts_with("http://") {
            return match self.settings().client_documents {
                true => self.documented_client(id).await,
                false => Err(Error::client(
                    "The gateway reads no metadata documents, so the client must register itself.",
                )),
            };
        }
        self.registered_client(id).ok_or_else(|| Error::client("The gateway does not know this client."))
    }

    fn require_unlisted_clients(&self) -> Result<(), Error> {
        match self.settings().unlisted_clients {
            true => Ok(()),
            false => Err(Error::client("The gateway serves only the clients in auth.login.clients.")),
        }
    }
}

impl Client {
    /// A client with no credential, from metadata in the terms of RFC 7591.
    fn described_by(metadata: &Value) -> Self {
        let is_shown = |letter: &char| !is_invisible(*letter);
        let name = metadata["client_name"].as_str().unwrap_or_default().trim().chars().filter(is_shown);
        let uris = metadata["redirect_uris"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Self {
            name: name.take(MAX_NAME).collect(),
            redirect_uris: uris.map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    /// The URI that was asked for, if it is one of the client's. On loopback, any port will do (RFC 8252).
    pub(super) fn redirect(&self, asked: Option<&str>) -> Result<Url, Error> {
        let asked = match (asked, &self.redirect_uris[..]) {
            (Some(asked), _) => asked,
            (None, [only]) => only,
            (None, _) => return Err(Error::request("The request has no redirect_uri.")),
        };
        let url = redirect_uri(asked).map_err(|why| Error::request(format!("The redirect_uri {why}.")))?;
        let differs_in_port =
            |own: &str| Url::parse(own).is_ok_and(|mut own| own.set_port(url.port()).is_ok() && own == url);
        let is_local = url.scheme() == "http" && is_loopback(&url);
        match self.redirect_uris.iter().any(|own| own == asked || (is_local && differs_in_port(own))) {
            true => Ok(url),
            false => Err(Error::request("The redirect_uri is not one that this client has registered.")),
        }
    }
}

impl Credential {
    /// The keys that metadata names for `private_key_jwt`.
    fn keys(metadata: &Value) -> Result<Self, &'static str> {
        match (&metadata["jwks"], metadata["jwks_uri"].as_str()) {
            (Value::Null, Some(url)) => Ok(Self::KeysAt(url.to_owned())),
            (keys, None) if keys["keys"].is_array() => Ok(Self::Keys(keys.clone())),
            _ => Err("needs either jwks or jwks_uri for private_key_jwt"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_differs_from_a_registered_one_at_most_in_a_loopback_port() {
        let own = ["http://localhost/back", "https://app.test/back", "cursor://app/back"];
        let client = Client::described_by(&serde_json::json!({ "redirect_uris": own }));
        let parts = [":81", "@", "other.test", ".", "/", "\\", "?", "#", "..", "s", "%2f", " "];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let mut asked = random.choice(own).unwrap().to_owned();
            for _ in 0..random.usize(..3) {
                asked.insert_str(random.usize(..=asked.len()), random.choice(parts).unwrap());
            }
            if let Ok(url) = client.redirect(Some(&asked)) {
                let is_local =
                    (url.scheme(), url.host_str(), url.path()) == ("http", Some("localhost"), "/back");
                assert!(own.contains(&asked.as_str()) || (is_local && url.query().is_none()), "{asked}");
            }
        }
        assert!(client.redirect(Some("http://localhost:81/back")).is_ok());
    }
}
