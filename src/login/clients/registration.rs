//! Dynamic client registration (RFC 7591). A client's metadata is sealed into its id, so nothing is stored or lost.

use serde_json::{Value, json};

use super::{Client, Credential, METHODS, NONE, PRIVATE_KEY_JWT};
use crate::access::strings;
use crate::config::redirect_uri;
use crate::login::{Authority, Error, grants};
use crate::oauth::random_text;
use crate::store::{Purpose, short_digest, unix_time};

/// The id must fit into URLs.
const MAX_ID: usize = 4096;

impl Authority {
    pub fn register(&self, body: &[u8]) -> Result<Value, Error> {
        let unfit =
            |why: &str| Error::new("invalid_client_metadata", format!("The client's metadata {why}."));
        self.require_unlisted_clients().map_err(|error| Error::new("access_denied", error.why))?;
        let metadata = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
        let metadata = metadata.ok().filter(Value::is_object).ok_or_else(|| unfit("is not a JSON object"))?;
        let mut client = Client::described_by(&metadata);
        let grant_types: Vec<_> = match &metadata["grant_types"] {
            Value::Null => grants::TYPES[..2].into(),
            asked => strings(asked).filter(|grant| grants::TYPES.contains(grant)).collect(),
        };
        if grant_types.is_empty() {
            return Err(unfit("has no grant type that the gateway offers"));
        }
        let bad_redirect = |why| Error::new("invalid_redirect_uri", why);
        if client.redirect_uris.is_empty() && grant_types.contains(&grants::TYPES[0]) {
            return Err(bad_redirect("The client needs a list of redirect_uris.".to_owned()));
        }
        for uri in &client.redirect_uris {
            redirect_uri(uri).map_err(|why| bad_redirect(format!("The redirect URI {uri:.200} {why}.")))?;
        }

        // The default is that of the RFC.
        let method = metadata["token_endpoint_auth_method"].as_str().unwrap_or(METHODS[1]);
        let mut answer = json!({
            "client_id_issued_at": unix_time().as_secs(),
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "grant_types": grant_types,
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        client.credential = match method {
            NONE => Credential::Nothing,
            PRIVATE_KEY_JWT => Credential::keys(&metadata).map_err(unfit)?,
            _ if METHODS.contains(&method) => {
                let secret = random_text()?;
                (answer["client_secret"], answer["client_secret_expires_at"]) = (json!(secret), json!(0));
                Credential::SecretDigest(short_digest(secret))
            }
            _ => {
                return Err(unfit(&format!(
                    "needs a token_endpoint_auth_method among {}",
                    METHODS.join(", ")
                )));
            }
        };
        // Anyone may register, so an id grants nothing and can outlast every change of secret.
        let content = json!([format!("{:.12}", random_text()?), client]).to_string();
        let id = self.sealer.seal_name(Purpose::Client, &[], &content);
        if id.len() > MAX_ID {
            return Err(unfit("is too large. Register fewer redirect_uris, or a jwks_uri in place of jwks"));
        }
        answer["client_id"] = id.into();
        Ok(answer)
    }

    pub(super) fn registered_client(&self, id: &str) -> Option<Client> {
        let content = self.sealer.open_name(Purpose::Client, &[], id.as_bytes())?;
        serde_json::from_str::<(String, Client)>(&content).ok().map(|(_unique, client)| client)
    }
}
