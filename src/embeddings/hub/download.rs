//! Fetches one file from the hub, which usually redirects to a content delivery network.

use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, Method, StatusCode};
use tokio::time::{sleep, timeout};
use url::Url;

use super::settings::is_http;
use super::{Pinned, REPOSITORY, Settings};
use crate::net::{Backoff, Client, Error, ErrorKind, Response};
use crate::wire::Rope;

const MAX_REDIRECTS: usize = 10;
const ATTEMPTS: usize = 3;

/// The content, which the caller must still compare with its digest.
pub(super) async fn fetch(
    hub: &Settings,
    file: &Pinned,
    progress: &impl Fn(usize),
) -> Result<Vec<u8>, String> {
    if hub.is_offline {
        return Err("HF_HUB_OFFLINE is set, and Hugging Face's cache has no copy".to_owned());
    }
    // Mirrors often have only this branch. The digest pins the content.
    let start = hub.endpoint.join(&format!("{REPOSITORY}/resolve/main/{}", file.path));
    let start = start.map_err(|error| format!("HF_ENDPOINT: {error}"))?;
    let (mut attempts, mut pause) = (1, Backoff::up_to(hub.timeout));
    loop {
        let mut url = start.clone();
        let error = match read(hub, &mut url, file.size, progress).await {
            Ok(content) => return Ok(content),
            Err(error) => error,
        };
        let advice = match error.kind {
            _ if error.is_fault && attempts < ATTEMPTS => {
                attempts += 1;
                sleep(pause.fail()).await;
                continue;
            }
            ErrorKind::TimedOut => "; HF_HUB_DOWNLOAD_TIMEOUT allows more seconds",
            ErrorKind::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                "; check HF_TOKEN, or unset it"
            }
            _ => "; HF_ENDPOINT can name a mirror",
        };
        return Err(format!("{} {error}{advice}", url.origin().ascii_serialization()));
    }
}

/// Leaves in `url` the place where it ended.
async fn read(
    hub: &Settings,
    url: &mut Url,
    size: usize,
    progress: &impl Fn(usize),
) -> Result<Vec<u8>, Error> {
    let silent = |_| Error::timed_out(hub.timeout);
    for _ in 0..=MAX_REDIRECTS {
        let mut response = timeout(hub.timeout, get(hub, url)).await.map_err(silent)??;
        if let Some(location) = response.headers.get(LOCATION).filter(|_| response.status.is_redirection()) {
            let next = location.to_str().ok().and_then(|location| url.join(location).ok()).filter(is_http);
            *url = next.ok_or_else(|| Error::invalid("it redirects to something that is not an HTTP URL"))?;
            continue;
        }
        if response.status != StatusCode::OK {
            let detail = format!("answered HTTP {}", response.status);
            return Err(Error::new(ErrorKind::Status(response.status), detail));
        }
        let mut content = Vec::with_capacity(size);
        while let Some(chunk) = timeout(hub.timeout, response.chunk()).await.map_err(silent)?? {
            if content.len() + chunk.len() > size {
                return Err(Error::invalid("it is larger than the file with the pinned SHA-256 digest"));
            }
            content.extend_from_slice(&chunk);
            progress(content.len());
        }
        return Ok(content);
    }
    Err(Error::invalid(format!("it redirects more than {MAX_REDIRECTS} times")))
}

async fn get(hub: &Settings, url: &Url) -> Result<Response, Error> {
    let token = hub.authorization.clone().filter(|_| url.origin() == hub.endpoint.origin());
    let headers = HeaderMap::from_iter(token.map(|token| (AUTHORIZATION, token)));
    let client = Client::new(url, &headers, None)
        .map_err(|why| Error::unavailable(format!("cannot be reached: {why}")))?;
    let target = client.target("").ok_or_else(|| Error::invalid("its path is not valid in HTTP"))?;
    client.send(Method::GET, &target, client.headers(), Rope::default()).await
}
