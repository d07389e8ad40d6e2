//! The Skills extension: the gateway's own skills from disk, and those of upstreams by relay.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use super::links::{Links, not_found};
use crate::gateway::request::{Output, Request};
use crate::gateway::state::{Handle, Scope};
use crate::view::skills::{self, Skill};
use crate::wire::json::Json;
use crate::wire::{Method, RpcError, meta};

/// Who answers a request about a URI.
pub enum Found {
    Own(Output),
    Upstream(Handle),
}

pub fn get(links: &Links, request: &Request, scope: &Scope) -> Result<Found, RpcError> {
    let (uri, directory) = (request.text("uri")?, scope.directory());
    let entry = |skill: usize| {
        directory.skill_entry(skill).map(|entry| Output::cacheable("skill", entry.into_pieces()))
    };
    if let Some((skill, path)) = local(request, scope, &uri) {
        return entry(skill).filter(|_| path == "SKILL.md").map(Found::Own).ok_or_else(|| unknown(&uri));
    }
    let (server, own) = links.owner(request, scope, &uri).map_err(|_| unknown(&uri))?;
    let is_root = |skill: &usize| {
        directory.skills[*skill]
            .remote
            .is_some_and(|index| own.strip_suffix("/SKILL.md") == Some(&directory.catalog.skills[index].uri))
    };
    match directory.skill_holding(server, &own).filter(is_root).and_then(entry) {
        Some(output) => Ok(Found::Own(output)),
        // A server need not list all its skills.
        None if directory.catalog.servers[server]
            .profile()
            .is_some_and(|profile| profile.extension(meta::SKILLS_EXTENSION).is_set()) =>
        {
            Ok(Found::Upstream(Handle::new(directory, server, Method::GetSkill, own.into())))
        }
        None => Err(unknown(&uri)),
    }
}

pub fn read_directory(links: &Links, request: &Request, scope: &Scope) -> Result<Found, RpcError> {
    let (uri, directory) = (request.text("uri")?, scope.directory());
    let children = match local(request, scope, &uri) {
        Some((skill, path)) => directory.skills[skill].skill.directory(&path),
        None => {
            let (server, own) = links.owner(request, scope, &uri).map_err(|_| unknown(&uri))?;
            let profile = directory.catalog.servers[server].profile();
            if profile.is_some_and(|profile| {
                profile.extension(meta::SKILLS_EXTENSION).get("directoryRead").is_true()
            }) {
                return Ok(Found::Upstream(Handle::new(
                    directory,
                    server,
                    Method::ReadDirectory,
                    own.into(),
                )));
            }
            let entry =
                directory.skill_holding(server, &own).and_then(|skill| directory.skills[skill].remote);
            entry.and_then(|entry| manifest_children(&directory.catalog.skills[entry].definition, &own, &uri))
        }
    };
    let children = children.ok_or_else(|| unknown(&uri))?;
    Ok(Found::Own(Output::cacheable("resources", [Bytes::from(children)])))
}

/// `None` if the URI is not within a skill of the gateway's own that this caller may read.
pub(super) async fn read_local(
    request: &Request,
    scope: &Scope,
    uri: &str,
) -> Option<Result<Output, RpcError>> {
    let (skill, path) = local(request, scope, uri)?;
    let contents = read_file(scope.directory().skills[skill].skill.clone(), path).await.map_err(|why| {
        let mut error = not_found(uri);
        error.message = format!("Resource not found: {why}");
        error
    });
    Some(contents.map(|contents| Output::cacheable("contents", [Bytes::from(json!([contents]).to_string())])))
}

/// A file as the contents of a resource.
pub async fn read_file(skill: Arc<Skill>, path: String) -> Result<Value, String> {
    let uri = skills::uri(&skill.name, &path);
    let file =
        tokio::task::spawn_blocking(move || skill.read(&path)).await.map_err(|error| error.to_string())??;
    Ok(match str::from_utf8(&file.bytes) {
        Ok(text) => json!({ "uri": uri, "mimeType": file.mime_type, "text": text }),
        Err(_) => {
            json!({ "uri": uri, "mimeType": file.mime_type, "blob": BASE64_STANDARD.encode(&file.bytes) })
        }
    })
}

fn local(request: &Request, scope: &Scope, uri: &str) -> Option<(usize, String)> {
    let ((name, path), directory) = (skills::parse_uri(uri)?, scope.directory());
    let readable = |skill: &usize| {
        directory.skills[*skill].remote.is_none()
            && directory.decide_skill(&request.caller.grant, *skill).is_allowed()
    };
    Some((directory.skill(&name).filter(readable)?, path))
}

/// The children of the folder `own`, which the client knows as `shown`, from a skill's list of files.
fn manifest_children(entry: &Json, own: &str, shown: &str) -> Option<String> {
    let uris: Vec<String> =
        entry.root().get("resources").items().filter_map(|file| file.get("uri").as_string()).collect();
    let paths = uris.iter().filter_map(|uri| uri.strip_prefix(own)?.strip_prefix('/'));
    let typed = |path| (path, mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream"));
    skills::children(paths.map(typed), |name| format!("{shown}/{name}"))
}

fn unknown(uri: &str) -> RpcError {
    RpcError::invalid_params(format!("No skill or folder has the URI {uri:.300}. Use one from skills/list."))
}
