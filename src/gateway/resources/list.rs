//! The resources that one caller is listed, where those differ from the view's.

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::links::Links;
use crate::catalog::write_with;
use crate::gateway::request::Request;
use crate::gateway::state::Scope;
use crate::view::List;
use crate::wire::Rope;

/// The entries for the resources that exist only in this caller's sessions. The caller can read them from now on.
pub(super) async fn in_sessions(links: &Links, request: &Request, scope: &Scope) -> Vec<Rope> {
    let (directory, catalog) = (scope.directory(), &scope.directory().catalog);
    let readings = scope.view.servers(directory).iter().filter_map(|&server| {
        let upstream = &catalog.servers[server].upstream;
        let session = upstream.serving_session(&request.caller.id, &request.requester(upstream))?;
        let is_shown = !catalog.servers[server].hides_resources_from(request.principal());
        is_shown.then(|| session.own_resources().map(move |resources| (server, resources)))
    });
    let mut entries = Vec::new();
    for (server, resources) in join_all(readings.collect::<Vec<_>>()).await {
        for definition in resources.iter() {
            let Some(uri) =
                definition.root().get("uri").as_str().filter(|uri| catalog.resource(server, uri).is_none())
            else {
                continue;
            };
            if definition.root().get("name").is_string()
                && directory.may_read(&request.caller.grant, server, &uri)
                && scope.view.covers(directory, server, &uri)
            {
                let mut entry = Rope::new();
                write_with(&mut entry, definition, "uri", &links.show(request, catalog, server, &uri));
                entries.push(entry);
            }
        }
    }
    entries
}

/// The catalog's resources, and those that exist only in this caller's sessions. `None` if the view's list is all.
pub async fn own_list(links: &Links, request: &Request, scope: &Scope) -> Option<Rope> {
    let (directory, catalog) = (scope.directory(), &scope.directory().catalog);
    let extra = in_sessions(links, request, scope).await;
    // What a stored login lists belongs to that account.
    let is_hidden = |server: &usize| catalog.servers[*server].hides_resources_from(request.principal());
    let hidden: Vec<usize> = scope.view.servers(directory).iter().copied().filter(is_hidden).collect();
    if extra.is_empty() && hidden.is_empty() {
        return None;
    }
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
    let mut list = Rope::new();
    list.array(entries, |out, entry| _ = out.append(entry));
    Some(list)
}
