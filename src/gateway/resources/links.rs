//! Every URI that a caller is given leads back to its owner, and to no other upstream.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::json;

use crate::catalog::Catalog;
use crate::gateway::forwarding;
use crate::gateway::request::Request;
use crate::gateway::state::{Handle, Scope};
use crate::view::leaves_folder;
use crate::wire::json::{Edits, Val, quote};
use crate::wire::{Message, Method, RpcError, code};

const LINK_BYTES: u64 = 64 << 20;
/// Longer ones are `data:` URIs, which nobody reads back.
const MAX_URI_BYTES: usize = 16 << 10;

/// Which upstream gave a caller a URI. The least used are forgotten first.
pub struct Links(Cache<(Arc<str>, String), Arc<str>, LinkWeight>);

#[derive(Clone)]
struct LinkWeight;

impl Weighter<(Arc<str>, String), Arc<str>> for LinkWeight {
    fn weight(&self, (_, uri): &(Arc<str>, String), _: &Arc<str>) -> u64 {
        uri.len() as u64 + 128
    }
}

impl Default for Links {
    fn default() -> Self {
        Self(Cache::with_weighter(100_000, LINK_BYTES, LinkWeight))
    }
}

impl Links {
    pub fn origin(&self, caller: &Arc<str>, uri: &str) -> Option<Arc<str>> {
        self.0.get(&(caller.clone(), uri.to_owned()))
    }

    /// Learns from the other replicas who gave the caller a URI that the catalog does not account for.
    pub async fn locate(&self, request: &Request, scope: &Scope, uri: &str) -> Result<(), RpcError> {
        let (catalog, caller) = (&scope.directory().catalog, &request.caller.id);
        if request.core.cluster.get().is_none()
            || uri.len() > MAX_URI_BYTES
            || (!catalog.uris.claimants(uri).is_empty() && self.owner(request, scope, uri).is_ok())
        {
            return Ok(());
        }
        let origins =
            forwarding::ask_all_for_link(request, uri).await.into_iter().chain(self.origin(caller, uri));
        let origins: BTreeSet<usize> = origins.filter_map(|name| catalog.server(&name)).collect();
        match Vec::from_iter(origins)[..] {
            [] => {}
            [server] => self.0.insert((caller.clone(), uri.to_owned()), catalog.server_name(server).clone()),
            ref several => {
                for server in several {
                    let qualified = catalog.uris.qualify(*server, uri);
                    self.0.insert((caller.clone(), qualified), catalog.server_name(*server).clone());
                }
                return Err(ambiguous(catalog, several, uri));
            }
        }
        Ok(())
    }

    /// The upstream that owns a URI and its own form of it, if the caller may read it.
    pub fn owner(&self, request: &Request, scope: &Scope, uri: &str) -> Result<(usize, String), RpcError> {
        let (directory, catalog) = (scope.directory(), &scope.directory().catalog);
        if uri.len() > MAX_URI_BYTES {
            return Err(RpcError::invalid_params("The URI is longer than the limit of 16 KiB."));
        }
        let given_by = self.given_by(request, catalog, uri);
        let (candidates, own) = match (catalog.uris.unqualify(uri), given_by) {
            (Some((server, own)), _) => (vec![server], own),
            (None, Some(server)) => (vec![server], uri.to_owned()),
            (None, None) => (catalog.uris.claimants(uri), uri.to_owned()),
        };
        // A URI that a call in this view returned can be read in this view.
        let was_returned =
            |server: usize| given_by == Some(server) && scope.view.servers(directory).contains(&server);
        let in_view = |server: usize| {
            was_returned(server)
                || scope.view.covers(directory, server, &own)
                || (directory.skill_holding(server, &own).is_some() && !leaves_folder(&own))
        };
        let readable: Vec<usize> = candidates
            .into_iter()
            .filter(|server| directory.may_read(&request.caller.grant, *server, &own) && in_view(*server))
            .collect();
        match readable[..] {
            [server] => Ok((server, own)),
            [] => Err(not_found(uri)),
            _ => Err(ambiguous(catalog, &readable, uri)),
        }
    }

    /// Where a request with this method and URI goes, if the caller may read the URI.
    pub fn handle(
        &self,
        request: &Request,
        scope: &Scope,
        method: Method,
        uri: &str,
    ) -> Result<Handle, RpcError> {
        let (server, own) = self.owner(request, scope, uri)?;
        Ok(Handle::new(scope.directory(), server, method, own.into()))
    }

    /// Notes the URIs in a reply, and rewrites those that would lead elsewhere.
    pub fn show_uris(&self, request: &Request, handle: &Handle, reply: Message) -> Message {
        if !reply.json().may_hold_uri() {
            return reply;
        }
        let snapshot = request.core.current_for(&request.caller);
        let catalog = &snapshot.directory.catalog;
        let Some(server) = catalog.server(handle.upstream_name()) else { return reply };
        let (result, asked) = (reply.result(), request.params().get("uri").as_str());
        let qualified = asked.as_ref().is_some_and(|asked| **asked != *handle.subject);

        let prompt_blocks = result.get("messages").items().map(|message| message.get("content"));
        let blocks = result
            .get("content")
            .items()
            .chain(result.get("result").get("content").items())
            .chain(prompt_blocks);
        let links =
            blocks.map(|block| if block.get("type").is("resource") { block.get("resource") } else { block });
        let skill = result.get("skill");
        let listed = [result.get("contents"), result.get("resources"), skill.get("resources")]
            .into_iter()
            .flat_map(Val::items);
        let mut edits = Edits::default();
        for value in links.chain(listed).chain([skill]).map(|holder| holder.get("uri")) {
            let Some(uri) = value.as_str().filter(|uri| uri.len() <= MAX_URI_BYTES) else { continue };
            let shown = match &asked {
                Some(asked) if *uri == *handle.subject => Cow::Borrowed(&**asked),
                _ if qualified => catalog.uris.qualify(server, &uri).into(),
                _ => self.show(request, catalog, server, &uri),
            };
            if shown != uri {
                edits.replace(value, quote(&shown));
            }
        }
        if edits.is_empty() {
            return reply;
        }
        let edited = edits.apply(reply.root()).into_bytes();
        Message::parse(edited).unwrap_or(reply)
    }

    /// A URI of `server` as this caller gets it, which it can read back from now on.
    pub(super) fn show<'a>(
        &self,
        request: &Request,
        catalog: &Catalog,
        server: usize,
        uri: &'a str,
    ) -> Cow<'a, str> {
        let shown = match self.given_by(request, catalog, uri) {
            Some(other) if other != server => catalog.uris.qualify(server, uri).into(),
            Some(_) => Cow::Borrowed(uri),
            None => catalog.uris.shown(server, uri),
        };
        self.0.insert((request.caller.id.clone(), shown.to_string()), catalog.server_name(server).clone());
        shown
    }

    fn given_by(&self, request: &Request, catalog: &Catalog, uri: &str) -> Option<usize> {
        catalog.server(&self.origin(&request.caller.id, uri)?)
    }
}

fn ambiguous(catalog: &Catalog, servers: &[usize], uri: &str) -> RpcError {
    let choices: Vec<String> = servers.iter().map(|server| catalog.uris.qualify(*server, uri)).collect();
    let mut error = not_found(uri);
    error.message = format!("Several upstreams have this resource. Read one of: {}.", choices.join(", "));
    error
}

pub fn not_found(uri: &str) -> RpcError {
    RpcError::new(
        code::RESOURCE_NOT_FOUND,
        format!("Resource not found: {uri:.300}. Use a URI from resources/list or from a result."),
    )
    .with_data(json!({ "uri": uri }))
}
