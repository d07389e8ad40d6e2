//! Finds who answers a request about a URI: the gateway itself, or an upstream.

use smallvec::smallvec;

use super::links::{Links, not_found};
use super::list;
use super::skills::{self, Found};
use crate::gateway::request::{Caching, Output, Request};
use crate::gateway::state::Scope;
use crate::gateway::stored_results::{self, StoredResults};
use crate::wire::{Method, Rope, RpcError, code};

pub async fn read(
    links: &Links,
    stored: &StoredResults,
    request: &Request,
    scope: &Scope,
) -> Result<Found, RpcError> {
    let uri = request.text("uri")?;
    if scope.directory().by_reference && uri.starts_with(stored_results::PREFIX) {
        return read_stored(stored, request, &uri).await.map(Found::Own);
    }
    if let Some(output) = skills::read_local(request, scope, &uri).await {
        return output.map(Found::Own);
    }
    locate(links, request, scope, &uri).await?;
    links.handle(request, scope, Method::ReadResource, &uri).map(Found::Upstream)
}

/// Finds out whose a URI is, if the catalog does not account for it.
pub async fn locate(links: &Links, request: &Request, scope: &Scope, uri: &str) -> Result<(), RpcError> {
    links.locate(request, scope, uri).await?;
    // It may be of the caller's own session or account, and the caller need not have listed it.
    if links.owner(request, scope, uri).is_err_and(|error| error.code == code::RESOURCE_NOT_FOUND) {
        list::of_caller(links, request, scope).await;
    }
    Ok(())
}

async fn read_stored(stored: &StoredResults, request: &Request, uri: &str) -> Result<Output, RpcError> {
    let stored = stored.find(request, uri).await.map_err(|why| {
        let mut error = if why.code == code::BUSY { RpcError::internal("") } else { not_found(uri) };
        error.message = why.message;
        error
    })?;
    let mut contents = Rope::new();
    contents.array([&stored], |out, stored| {
        out.fields(|out| {
            out.key("uri").string(uri);
            out.key("mimeType").string(&stored.mime_type);
            out.key(if stored.is_file { "blob" } else { "text" }).string(&stored.content);
        });
    });
    Ok(Output::Own(smallvec![("contents", contents.into_pieces())], Caching::Never))
}
