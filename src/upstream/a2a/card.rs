//! An agent's card: where it is found, and the endpoints that it names.

use http::header::ACCEPT;
use http::{HeaderValue, StatusCode};
use url::Position;

use crate::net::Target;
use crate::upstream::{Client, Error, ErrorKind};
use crate::wire::a2a::{CARD_PATHS, VERSION_HEADER, Version};
use crate::wire::json::{Json, Val};
use crate::wire::{Rope, headers};

const MAX_CARD_BYTES: usize = 1 << 20;

pub struct Card {
    json: Json,
    pub(super) preferred: Interface,
    older: Option<Interface>,
}

pub(super) struct Interface {
    pub version: Version,
    pub target: Target,
    pub tenant: Option<String>,
}

impl Card {
    /// Looks under the configured URL and then at the root of its origin, unless the URL names the card itself.
    pub(super) async fn fetch(client: &Client) -> Result<Self, Error> {
        let mut places = vec![client.http.url.clone()];
        if !client.http.url.path().ends_with(".json") {
            let folders = [client.http.url.path().trim_end_matches('/'), ""];
            let paths = folders.iter().flat_map(|folder| CARD_PATHS.map(|path| format!("{folder}{path}")));
            let place = |path: String| {
                let mut url = client.http.url.clone();
                url.set_path(&path);
                url
            };
            places = paths.map(place).take(if folders[0].is_empty() { 2 } else { 4 }).collect();
        }
        let targets: Vec<Target> = places.iter().filter_map(|url| client.http.target(url.as_str())).collect();
        for target in targets {
            let mut headers = client.http.headers();
            headers.insert(ACCEPT, HeaderValue::from_static(headers::JSON));
            headers.insert(VERSION_HEADER, HeaderValue::from_static(Version::V1_0.as_str()));
            let mut response = client.send(http::Method::GET, &target, headers, Rope::default()).await?;
            match response.status {
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => response.finish(),
                status if !status.is_success() => return Err(Error::status(status)),
                _ => {
                    let text = response.collect(MAX_CARD_BYTES).await.map_err(|error| match error.kind {
                        ErrorKind::TooLarge => Error::invalid("its agent card is larger than 1 MiB"),
                        _ => error,
                    })?;
                    // A copy, so as not to hold on to a network buffer.
                    let json = Json::parse(text.to_vec().into());
                    let unreadable = |error| Error::invalid(format!("its agent card is not JSON: {error}"));
                    return Self::new(json.map_err(unreadable)?, client);
                }
            }
        }
        Err(Error::unavailable(format!("has no agent card at {}", CARD_PATHS.join(" or "))))
    }

    fn new(json: Json, client: &Client) -> Result<Self, Error> {
        let mut found = Version::ALL.into_iter().filter_map(|version| {
            let (url, tenant) = endpoint(json.root(), version)?;
            // Only the path is taken. A card often names a host that only its agent knows, and it must not be able
            // to send the gateway, or its credentials, anywhere else.
            let url = client.http.url.join(&url.as_str()?).ok()?;
            let target = client.http.target(&url[Position::BeforePath..Position::AfterQuery])?;
            Some(Interface { version, target, tenant: tenant.as_string().filter(|name| !name.is_empty()) })
        });
        let none = || Error::invalid("its agent card names no JSON-RPC endpoint for A2A 1.0 or 0.3");
        let (preferred, older) = (found.next().ok_or_else(none)?, found.next());
        Ok(Self { json, preferred, older })
    }

    pub fn root(&self) -> Val<'_> {
        self.json.root()
    }

    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.interfaces().map(|interface| interface.version)
    }

    pub(super) fn interfaces(&self) -> impl Iterator<Item = &Interface> {
        std::iter::once(&self.preferred).chain(&self.older)
    }

    pub(super) fn streams(&self) -> bool {
        self.root().get("capabilities").get("streaming").is_true()
    }
}

/// The URL and the tenant of the first JSON-RPC endpoint for a version, in either form of card.
fn endpoint(card: Val<'_>, version: Version) -> Option<(Val<'_>, Val<'_>)> {
    let speaks = |named: Val<'_>, usual| named.as_str().map_or(Some(usual), |text| Version::parse(&text));
    let is_json_rpc = |named: Val<'_>| named.as_str().is_none_or(|name| name.eq_ignore_ascii_case("jsonrpc"));
    let current = card.get("supportedInterfaces").items().filter(|entry| {
        is_json_rpc(entry.get("protocolBinding"))
            && speaks(entry.get("protocolVersion"), Version::V1_0) == Some(version)
    });
    let additional = card.get("additionalInterfaces").items().map(|entry| (entry, "transport"));
    let older = [(card, "preferredTransport")].into_iter().chain(additional).filter(|(entry, key)| {
        is_json_rpc(entry.get(key)) && speaks(card.get("protocolVersion"), Version::V0_3) == Some(version)
    });
    let mut all = current.chain(older.map(|(entry, _)| entry));
    all.find(|entry| entry.get("url").is_string()).map(|entry| (entry.get("url"), entry.get("tenant")))
}
