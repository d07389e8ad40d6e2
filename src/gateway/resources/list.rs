//! The resources that one caller is listed, where those differ from the view's.

use super::links::Links;
use crate::catalog::write_with;
use crate::gateway::request::Request;
use crate::gateway::state::Scope;
use crate::view::List;
use crate::wire::Rope;

/// The catalog's resources, and those that exist only in this caller's own sessions. `None` if the view's list is all.
pub async fn own_list(links: &Links, request: &Request, scope: &Scope) -> Option<Rope> {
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
                write_with(&mut entry, definition, "uri", &links.show(request, catalog, server, &uri));
                extra.push(entry);
            }
        }
    }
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
