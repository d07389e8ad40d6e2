//! The resources and templates that one caller is listed, where those differ from the view's.

use std::collections::HashSet;

use fixedbitset::FixedBitSet;
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::links::Links;
use crate::catalog::{Resource, write_with};
use crate::gateway::request::Request;
use crate::gateway::state::Scope;
use crate::view::List;
use crate::wire::Rope;

/// The entries for the resources that exist only for this caller: in their sessions, or for their own accounts. The caller
/// can read them from now on.
pub(super) async fn of_caller(links: &Links, request: &Request, scope: &Scope) -> Vec<Rope> {
    let (directory, catalog) = (scope.directory(), &scope.directory().catalog);
    let readings = scope.view.servers(directory).iter().filter_map(|&server| {
        let upstream = &catalog.servers[server].upstream;
        let session = upstream.serving_session(&request.caller.id, &request.requester(upstream))?;
        let is_shown = !is_hidden(request, scope, server) || upstream.takes_account_of(request.principal());
        is_shown.then(|| session.own_resources().map(move |resources| (server, resources)))
    });
    let in_sessions = join_all(readings.collect::<Vec<_>>()).await;
    let of_accounts = request.core.people.resources(&request.caller.id);
    let of_accounts =
        of_accounts.iter().filter_map(|(name, own)| Some((catalog.server(name)?, &own.resources[..])));
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    for (server, resources) in in_sessions.iter().map(|(server, own)| (*server, &own[..])).chain(of_accounts)
    {
        let is_listed =
            |uri: &str| catalog.resource(server, uri).is_some() && !is_hidden(request, scope, server);
        for definition in resources {
            let Some(uri) = definition.root().get("uri").as_str().filter(|uri| !is_listed(uri)) else {
                continue;
            };
            if definition.root().get("name").is_string()
                && directory.may_read(&request.caller.grant, server, &uri)
                && scope.view.covers(directory, server, &uri)
                && seen.insert((server, uri.clone()))
            {
                let mut entry = Rope::new();
                write_with(&mut entry, definition, "uri", &links.show(request, catalog, server, &uri));
                entries.push(entry);
            }
        }
    }
    entries
}

/// The catalog's resources, and those that exist only for this caller. `None` if the view's list is all.
pub async fn own_list(links: &Links, request: &Request, scope: &Scope) -> Option<Rope> {
    let (directory, extra) = (scope.directory(), of_caller(links, request, scope).await);
    let listed =
        match without_hidden(request, scope, &scope.view.resources, &directory.catalog.resources, "uri") {
            Some(entries) => entries,
            None if extra.is_empty() => return None,
            None => {
                let (shared, mut entries) = (scope.view.list(directory, List::Resources), Rope::new());
                entries.shared(&shared.slice(1..shared.len() - 1));
                vec![entries]
            }
        };
    Some(array(listed.into_iter().chain(extra)))
}

/// The same for templates.
pub fn own_templates(request: &Request, scope: &Scope) -> Option<Rope> {
    without_hidden(request, scope, &scope.view.templates, &scope.directory().catalog.templates, "uriTemplate")
        .map(array)
}

/// The entries of the `visible` items. `None` if none of them is hidden.
fn without_hidden(
    request: &Request,
    scope: &Scope,
    visible: &FixedBitSet,
    all: &[Resource],
    key: &str,
) -> Option<Vec<Rope>> {
    let servers = scope.view.servers(scope.directory()).iter().copied();
    let hidden: Vec<usize> = servers.filter(|server| is_hidden(request, scope, *server)).collect();
    let shown = visible.ones().map(|index| &all[index]).filter(|item| !hidden.contains(&item.server));
    let entries = shown.map(|item| {
        let mut entry = Rope::new();
        write_with(&mut entry, &item.definition, key, &item.shown);
        entry
    });
    (!hidden.is_empty()).then(|| entries.collect())
}

/// What the operator's login lists belongs to that account.
fn is_hidden(request: &Request, scope: &Scope, server: usize) -> bool {
    scope.directory().catalog.servers[server].hides_resources_from(request.principal())
}

fn array(entries: impl IntoIterator<Item = Rope>) -> Rope {
    let mut list = Rope::new();
    list.array(entries.into_iter().filter(|entry| !entry.is_empty()), |out, entry| _ = out.append(entry));
    list
}
