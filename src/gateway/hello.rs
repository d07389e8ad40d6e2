//! How the gateway introduces itself: `initialize` and `server/discover`.

use super::Reply;
use super::request::{Request, Scope};
use crate::upstream::Profile;
use crate::view::{Declaration, List};
use crate::wire::{Fields, Revision, RpcError, meta};

pub(super) fn initialize(request: &Request, scope: &Scope) -> Result<Reply, RpcError> {
    let asked = Revision::parse(request.text("protocolVersion")?.as_bytes());
    let revision = asked.filter(|revision| !revision.is_modern()).unwrap_or(Revision::LAST_LEGACY);
    // Only what came in `_meta`: the URL and headers come again with each request.
    let declared = Declaration::from_meta(request.message.meta())?;
    let session = super::peers::new_token(request, revision, declared)?;
    let reply = request.result(|result| {
        result.key("protocolVersion").string(revision.as_str());
        result.key("serverInfo").raw(meta::IMPLEMENTATION);
        describe(result, request, scope, revision);
    });
    Ok(Reply { session: Some(session.into()), ..reply })
}

pub(super) fn discover(request: &Request, scope: &Scope) -> Reply {
    request.cacheable(|result| {
        result.key("supportedVersions").json(&Revision::ALL.map(Revision::as_str));
        describe(result, request, scope, Revision::MODERN);
    })
}

/// Lists and completions are always offered, since an upstream that is down now may bring them later. The rest is
/// offered where an upstream within reach has it.
fn describe(result: &mut Fields<'_>, request: &Request, scope: &Scope, revision: Revision) {
    let (directory, view) = (scope.directory(), &scope.view);
    let profiles: Vec<&Profile> = view
        .servers(directory)
        .iter()
        .filter_map(|server| directory.catalog.servers[*server].profile())
        .collect();
    let any = |test: &dyn Fn(&Profile) -> bool| profiles.iter().any(|profile| test(profile));
    let has_tasks =
        any(&|profile| profile.has_tasks() && profile.revision.is_modern() == revision.is_modern());
    let has_apps = any(&|profile| profile.extension(meta::APPS_EXTENSION).is_set());

    result.key("capabilities").fields(|capabilities| {
        capabilities.key("tools").raw(r#"{"listChanged":true}"#);
        capabilities.key("prompts").raw(r#"{"listChanged":true}"#);
        capabilities.key("resources").raw(match any(&Profile::has_subscriptions) {
            true => r#"{"listChanged":true,"subscribe":true}"#,
            false => r#"{"listChanged":true}"#,
        });
        capabilities.key("completions").raw("{}");
        capabilities.key("logging").raw("{}");
        if has_tasks && revision == Revision::V2025_11_25 {
            capabilities.key("tasks").raw(r#"{"cancel":{},"requests":{"tools":{"call":{}}}}"#);
        }
        let extensions = [
            (meta::TASKS_EXTENSION, "{}", has_tasks && revision.is_modern()),
            (meta::APPS_EXTENSION, "{}", has_apps),
            (meta::SKILLS_EXTENSION, r#"{"directoryRead":true}"#, view.skills.ones().next().is_some()),
        ];
        if extensions.iter().any(|(.., offered)| *offered) {
            capabilities.key("extensions").fields(|out| {
                extensions
                    .iter()
                    .filter(|(.., offered)| *offered)
                    .for_each(|(name, settings, _)| _ = out.key(name).raw(settings));
            });
        }
    });
    let instructions = view.list(directory, List::Instructions);
    if let Some(why) = view.why_empty(directory, request.declaration()) {
        let parts: Vec<String> = [why].into_iter().chain(view.instructions(directory)).collect();
        result.key("instructions").string(&parts.join("\n\n"));
    } else if !instructions.is_empty() {
        result.key("instructions").shared(instructions);
    }
}
