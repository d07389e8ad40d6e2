//! Client ID metadata documents, and clients' key sets. Anyone can name their URLs, so every fetch is confined.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use quick_cache::sync::Cache;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use url::Url;

use super::{Client, Credential, NONE, PRIVATE_KEY_JWT, Voucher};
use crate::access::strings;
use crate::config::is_loopback;
use crate::login::{Authority, Error};
use crate::oauth::{Fetcher, is_passing};
use crate::store::Zone;

/// As the draft recommends.
const MAX_DOCUMENT: usize = 5 << 10;
const MAX_KEY_SET: usize = 16 << 10;
const MAX_URL: usize = 2048;
const MAX_CACHED: usize = 500;
const MAX_FETCHES: usize = 32;
const USUALLY_FRESH: Duration = Duration::from_secs(300);
/// No copy is used for longer, even while its host is down.
const LONGEST_KEPT: Duration = Duration::from_secs(86_400);
/// How often an unknown key has a fresh key set read again.
const EARLY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Documents {
    /// By URL, and by whether it is a key set.
    cached: Cache<(String, bool), Arc<Cached>>,
    fetches: Semaphore,
}

struct Cached {
    /// As text, which takes less memory than a tree.
    text: Box<[u8]>,
    read: Instant,
    fresh_for: Duration,
}

impl Default for Documents {
    fn default() -> Self {
        Self { cached: Cache::new(MAX_CACHED), fetches: Semaphore::new(MAX_FETCHES) }
    }
}

impl Authority {
    pub(super) async fn documented_client(&self, id: &str) -> Result<Client, Error> {
        // What is fetched must be the very text of the id, so it has no dot segments.
        let url = Url::parse(id).ok().filter(|url| url.as_str() == id && url.path() != "/");
        let url = url.filter(|url| url.fragment().is_none() && !url.authority().contains('@')).ok_or_else(
            || {
                Error::client(
                    "A client_id that is a URL needs a path, and no user name, fragment or dot segment.",
                )
            },
        )?;
        let read = |document: Value| read_client(&url, &document);
        self.fetch(&url, false, LONGEST_KEPT, read).await
    }

    /// With `is_outdated`, a copy is read again before its time, as after a client has changed its key.
    pub(super) async fn key_set(&self, url: &str, is_outdated: bool) -> Result<Value, Error> {
        let url = Url::parse(url).map_err(|_| Error::client("The client's jwks_uri is not a URL."))?;
        let read = |keys: Value| if keys["keys"].is_array() { Ok(keys) } else { Err("has no keys") };
        self.fetch(&url, true, if is_outdated { EARLY_INTERVAL } else { LONGEST_KEPT }, read).await
    }

    /// Only what `read` accepts is cached.
    async fn fetch<T>(
        &self,
        url: &Url,
        is_key_set: bool,
        max_age: Duration,
        read: impl Fn(Value) -> Result<T, &'static str>,
    ) -> Result<T, Error> {
        let unfit =
            |why: &str| Error::client(format!("The client's document at {:.200} {why}.", url.as_str()));
        let read = |text: &[u8]| {
            serde_json::from_slice(text).map_err(|_| "is not JSON").and_then(&read).map_err(unfit)
        };
        let (settings, origin) = (self.settings(), [url.origin()]);
        let is_listed = settings.document_origins.iter().any(|listed| listed.origin() == origin[0]);
        let fetcher = match is_listed || (self.is_local && is_loopback(url)) {
            true => Fetcher { configured: &origin, ca_file: settings.ca_file.as_deref(), floor: Zone::Local },
            false => Fetcher { configured: &[], ca_file: None, floor: Zone::Public },
        };
        if url.as_str().len() > MAX_URL || fetcher.vet(url.as_str()).is_err() {
            return Err(unfit("is not at a public https address, or at one in auth.login.document_origins"));
        }

        let (documents, key) = (&self.caches.documents, (url.to_string(), is_key_set));
        let copy = documents.cached.get(&key).filter(|copy| copy.read.elapsed() < LONGEST_KEPT);
        if let Some(copy) = copy.as_ref().filter(|copy| copy.read.elapsed() < copy.fresh_for.min(max_age)) {
            return read(&copy.text);
        }
        let page = match documents.fetches.try_acquire() {
            Ok(_turn) => {
                fetcher.get_directly(url, None, if is_key_set { MAX_KEY_SET } else { MAX_DOCUMENT }).await
            }
            Err(_) => Err("too many documents are being fetched".to_owned()),
        };
        let cause = match page {
            Ok(page) if is_passing(page.status) => format!("HTTP {}", page.status),
            Ok(page) => {
                documents.cached.remove(&key);
                if page.status != StatusCode::OK {
                    return Err(unfit(&format!("answers with HTTP {}", page.status)));
                }
                let (found, fresh_for) = (read(page.body())?, page.fresh_for().unwrap_or(USUALLY_FRESH));
                documents.cached.insert(
                    key,
                    Arc::new(Cached { text: page.body().into(), read: Instant::now(), fresh_for }),
                );
                return Ok(found);
            }
            Err(cause) => cause,
        };
        // An outage of the client's host must not sign its users out.
        copy.map(|copy| read(&copy.text)).unwrap_or_else(|| {
            let why = "The client's document cannot be fetched. It must be at a public address, and have at most 5 KiB.";
            Err(Error::unavailable(why, format_args!("{:.200}: {cause}", url.as_str())))
        })
    }
}

fn read_client(url: &Url, document: &Value) -> Result<Client, &'static str> {
    if document["client_id"] != url.as_str() {
        return Err("has another client_id than its own URL");
    }
    if !document["client_name"].is_string() || !document["redirect_uris"].is_array() {
        return Err("needs a client_name and redirect_uris");
    }
    let [preferred, supported] =
        ["token_endpoint_auth_method", "token_endpoint_auth_methods_supported"].map(|name| &document[name]);
    let methods: Vec<_> = strings(preferred).chain(strings(supported)).collect();
    if !document["client_secret"].is_null()
        || methods.iter().any(|method| method.starts_with("client_secret"))
    {
        return Err("is public, and so cannot use a client secret");
    }
    let credential = match (methods.contains(&PRIVATE_KEY_JWT), methods.is_empty() || methods.contains(&NONE))
    {
        (true, false) => Credential::keys(document)?,
        (true, true) => Credential::Optional(Box::new(Credential::keys(document)?)),
        (false, true) => Credential::Nothing,
        (false, false) => return Err("needs the token_endpoint_auth_method none or private_key_jwt"),
    };
    let voucher = Voucher::Host(url.host_str().unwrap_or_default().to_owned());
    Ok(Client { credential, voucher, ..Client::described_by(document) })
}
