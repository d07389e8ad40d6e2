//! Resources: every URI that a caller is given leads back to its owner, and to no other upstream.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::json;

use super::request::{Request, Scope};
use super::route::{Call, Routed};
use super::{Reply, dispatch, references, replicas, skills};
use crate::catalog::{Catalog, write_with};
use crate::view::{List, leaves_folder};
use crate::wire::json::{Edits, Val, quote};
use crate::wire::{Message, Method, Rope, RpcError, code};

const LINK_BYTES: u64 = 64 << 20;
/// Longer ones are `data:` URIs, which nobody reads back.
const MAX_URI_BYTES: usize = 16 << 10;

/// Which upstream gave a caller a URI. The least used are forgotten first.
pub(super) struct Links(Cache<(Arc<str>, String), Arc<str>, LinkWeight>);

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
    pub fn giver(&self, caller: &Arc<str>, uri: &str) -> Option<Arc<str>> {
        self.0.get(&(caller.clone(), uri.to_owned()))
    }
}

pub(super) async fn read(request: &Request, scope: Scope) -> Result<Routed, RpcError> {
    let uri = request.text("uri")?;
    if scope.directory().by_reference && uri.starts_with(references::PREFIX) {
        return references::read_whole(request, &uri).await.map(Routed::Answered);
    }
    if let Some(reply) = skills::read_local(request, &scope, &uri).await {
        return reply.map(Routed::Answered);
    }
    locate(request, &scope, &uri).await?;
    let (server, own) = owner(request, &scope, &uri)?;
    Ok(Routed::Call(Call::new(&scope, server, Method::ReadResource, own.into())))
}

/// Learns from the other replicas who gave the caller a URI that the catalog does not account for.
pub(super) async fn locate(request: &Request, scope: &Scope, uri: &str) -> Result<(), RpcError> {
    let (catalog, links, caller) = (&scope.directory().catalog, &request.gateway.links, &request.caller.id);
    if request.gateway.cluster.get().is_none()
        || uri.len() > MAX_URI_BYTES
        || (!catalog.uris.claimants(uri).is_empty() && owner(request, scope, uri).is_ok())
    {
        return Ok(());
    }
    let givers = replicas::givers(request, uri).await.into_iter().chain(links.giver(caller, uri));
    let givers: BTreeSet<usize> = givers.filter_map(|name| catalog.server(&name)).collect();
    match Vec::from_iter(givers)[..] {
        [] => {}
        [server] => links.0.insert((caller.clone(), uri.to_owned()), catalog.server_name(server).clone()),
        ref several => {
            for server in several {
                let qualified = catalog.uris.qualify(*server, uri);
                links.0.insert((caller.clone(), qualified), catalog.server_name(*server).clone());
            }
            return Err(ambiguous(request, catalog, several, uri));
        }
    }
    Ok(())
}

/// The upstream that owns a URI and its own form of it, if the caller may read it.
pub(super) fn owner(request: &Request, scope: &Scope, uri: &str) -> Result<(usize, String), RpcError> {
    let (directory, catalog) = (scope.directory(), &scope.directory().catalog);
    if uri.len() > MAX_URI_BYTES {
        return Err(RpcError::invalid_params("The URI is longer than the limit of 16 KiB."));
    }
    let given_by = given_by(request, catalog, uri);
    let (candidates, own) = match (catalog.uris.unqualify(uri), given_by) {
        (Some((server, own)), _) => (vec![server], own),
        (None, Some(server)) => (vec![server], uri.to_owned()),
        (None, None) => (catalog.uris.claimants(uri), uri.to_owned()),
    };
    // What a call in this view handed over can be read in this view.
    let handed_over =
        |server: usize| given_by == Some(server) && scope.view.servers(directory).contains(&server);
    let in_view = |server: usize| {
        handed_over(server)
            || scope.view.covers(directory, server, &own)
            || (directory.skill_holding(server, &own).is_some() && !leaves_folder(&own))
    };
    let readable: Vec<usize> = candidates
        .into_iter()
        .filter(|server| directory.may_read(&request.caller.grant, *server, &own) && in_view(*server))
        .collect();
    match readable[..] {
        [server] => Ok((server, own)),
        [] => Err(not_found(request, uri)),
        _ => Err(ambiguous(request, catalog, &readable, uri)),
    }
}

fn ambiguous(request: &Request, catalog: &Catalog, servers: &[usize], uri: &str) -> RpcError {
    let choices: Vec<String> = servers.iter().map(|server| catalog.uris.qualify(*server, uri)).collect();
    let mut error = not_found(request, uri);
    error.message = format!("Several upstreams have this resource. Read one of: {}.", choices.join(", "));
    error
}

pub(super) fn not_found(request: &Request, uri: &str) -> RpcError {
    let code = if request.modern { code::INVALID_PARAMS } else { code::RESOURCE_NOT_FOUND };
    RpcError::new(
        code,
        format!("Resource not found: {uri:.300}. Use a URI from resources/list or from a result."),
    )
    .with_data(json!({ "uri": uri }))
}

/// The catalog's resources, and those that exist only in this caller's own sessions.
pub(super) async fn list(request: &Request, scope: Scope) -> Result<Reply, RpcError> {
    let (directory, catalog) = (scope.directory(), &scope.directory().catalog);
    let mut extra = Vec::new();
    // What a stored login lists belongs to that account.
    let is_hidden =
        |server: &usize| catalog.servers[*server].upstream.hides_resources_from(request.principal());
    let (hidden, shown): (Vec<usize>, Vec<usize>) =
        scope.view.servers(directory).iter().copied().partition(is_hidden);
    for server in shown {
        let upstream = &catalog.servers[server].upstream;
        let session = upstream.private_session(&request.caller.id, &request.requester(upstream));
        let Some(session) = session else { continue };
        for definition in session.own_resources().await.iter() {
            let Some(uri) =
                definition.root().get("uri").as_str().filter(|uri| catalog.resource(server, uri).is_none())
            else {
                continue;
            };
            if directory.may_read(&request.caller.grant, server, &uri)
                && scope.view.covers(directory, server, &uri)
            {
                let mut entry = Rope::new();
                write_with(&mut entry, definition, "uri", &hand_over(request, catalog, server, &uri));
                extra.push(entry);
            }
        }
    }
    if extra.is_empty() && hidden.is_empty() {
        return dispatch::list(request, &scope, "resources", List::Resources);
    }
    dispatch::check_no_cursor(request)?;
    let mut listed = Rope::default();
    if hidden.is_empty() {
        let shared = scope.view.list(directory, List::Resources);
        listed.shared(&shared.slice(1..shared.len() - 1));
    } else {
        let resources = scope.view.resources.ones().map(|index| &catalog.resources[index]);
        for resource in resources.filter(|resource| !hidden.contains(&resource.server)) {
            listed.raw(if listed.is_empty() { "" } else { "," });
            write_with(&mut listed, &resource.definition, "uri", &resource.shown);
        }
    }
    let entries = [listed].into_iter().chain(extra).filter(|entry| !entry.is_empty());
    Ok(request.cacheable(|result| result.key("resources").array(entries, |out, entry| _ = out.append(entry))))
}

/// Notes the URIs in a reply, and rewrites those that would lead elsewhere.
pub(super) fn show_uris(request: &Request, call: &Call, reply: Message) -> Message {
    if !reply.json().may_hold_uri() {
        return reply;
    }
    let snapshot = request.gateway.current();
    let catalog = &snapshot.directory.catalog;
    let Some(server) = catalog.server(call.upstream_name()) else { return reply };
    let (result, asked) = (reply.result(), request.params().get("uri").as_str());
    let qualified = asked.as_ref().is_some_and(|asked| **asked != *call.subject);

    let prompt_blocks = result.get("messages").items().map(|message| message.get("content"));
    let blocks =
        result.get("content").items().chain(result.get("result").get("content").items()).chain(prompt_blocks);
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
            Some(asked) if *uri == *call.subject => Cow::Borrowed(&**asked),
            _ if qualified => catalog.uris.qualify(server, &uri).into(),
            _ => hand_over(request, catalog, server, &uri),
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
fn hand_over<'a>(request: &Request, catalog: &Catalog, server: usize, uri: &'a str) -> Cow<'a, str> {
    let shown = match given_by(request, catalog, uri) {
        Some(other) if other != server => catalog.uris.qualify(server, uri).into(),
        Some(_) => Cow::Borrowed(uri),
        None => catalog.uris.shown(server, uri),
    };
    request
        .gateway
        .links
        .0
        .insert((request.caller.id.clone(), shown.to_string()), catalog.server_name(server).clone());
    shown
}

fn given_by(request: &Request, catalog: &Catalog, uri: &str) -> Option<usize> {
    catalog.server(&request.gateway.links.giver(&request.caller.id, uri)?)
}
