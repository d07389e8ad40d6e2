//! What the gateway says of itself in `initialize` and `server/discover`.

use crate::gateway::request::Request;
use crate::gateway::state::Scope;
use crate::upstream::Profile;
use crate::view::List;
use crate::wire::{Fields, Revision, meta};

/// Lists and completions are always offered, since an upstream that is down now may bring them later. The rest is
/// offered where an upstream within reach has it.
pub fn describe(result: &mut Fields<'_>, request: &Request, scope: &Scope, revision: Revision) {
    let (directory, view) = (scope.directory(), &scope.view);
    let profiles =
        || view.servers(directory).iter().filter_map(|server| directory.catalog.servers[*server].profile());
    let any = |test: &dyn Fn(&Profile) -> bool| profiles().any(test);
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
