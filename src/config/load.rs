//! From a file to a [`Config`]: import, merge, expand, read, validate.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::document::{self, Table};
use super::error::{Error, Fault};
use super::expand::{Scope, Variables};
use super::import::{self, Imports};
use super::inherit::{Environment, Share};
use super::key_files::{KeyFiles, is_key_file};
use super::launch::{self, Launch};
use super::layers::{self, Layers};
use super::placement::{Placed, Placement};
use super::schema::Config;
use super::{ListedCredentials, ProjectApprovals, ProjectFile, search, traces, validate};

/// Loads toolcrib's TOML or an MCP client's own file, and then the `TOOLCRIB__` settings among `variables`.
pub fn load_with(path: &Path, variables: &Variables) -> Result<Config, Error> {
    load_in(path, variables, None)
}

/// As [`load_with`]. The servers of a user-wide client file work in `project`.
pub fn load_in(path: &Path, variables: &Variables, project: Option<&Path>) -> Result<Config, Error> {
    load(path, variables, &Launch { folder: project.map(Path::to_owned), ..Launch::default() })
}

pub(super) fn load(path: &Path, variables: &Variables, launch: &Launch) -> Result<Config, Error> {
    let file = path.display().to_string();
    let (table, is_json) = document::open(path).map_err(|message| Error::new(&file, message))?;
    build(table, is_json, &file, path, variables, launch)
}

/// What loading would give if the file `path` held `table`.
pub fn from_table(table: Table, path: &Path, launch: &Launch) -> Result<Config, Error> {
    build(table, false, &path.display().to_string(), path, &super::variables::current(), launch)
}

/// As [`load_with`], for the text of a `config.toml` in `base_dir`.
pub fn from_toml(text: &str, base_dir: &Path) -> Result<Config, Error> {
    let file = "config.toml";
    let table = document::parse_toml(text).map_err(|message| Error::new(file, message))?;
    build(table, false, file, &base_dir.join(file), &super::variables::current(), &Launch::default())
}

fn build(
    mut own: Table,
    is_json: bool,
    file: &str,
    path: &Path,
    variables: &Variables,
    launch: &Launch,
) -> Result<Config, Error> {
    let path = &std::path::absolute(path).map_err(|error| Error::new(file, error.to_string()))?;
    let scope = Scope { variables, dir: path.parent().unwrap_or(path) };
    let mut notes = Vec::new();
    let client = import::take_client_part(path, &mut own, is_json, &mut notes);
    let has_servers = client.as_ref().is_some_and(|client| !client.is_empty())
        || ["upstreams", "include"].iter().any(|key| own.contains_key(*key));
    let tree = Layers::new(file).with_own(&own, variables)?.merged()?;
    // A file with neither is taken to be cut short, and revokes nothing.
    let listed = (has_servers || tree.contains_key("auth")).then(|| ListedCredentials::read(tree, scope));
    match assemble(own, client, file, path, scope, launch) {
        Ok(mut config) => {
            config.notes.extend(notes.iter().map(|note| format!("{file}: {note}")));
            Ok(Config { listed, ..config })
        }
        Err(error) => Err(error.with_credentials(listed)),
    }
}

fn assemble(
    own: Table,
    client: Option<Table>,
    file: &str,
    path: &Path,
    scope: Scope<'_>,
    launch: &Launch,
) -> Result<Config, Error> {
    let own_layers = Layers::new(file).with_own(&own, scope.variables)?;
    let own_tree = Value::from(own_layers.merged()?);
    let environment = Environment::new(scope.variables, &own_tree);
    let mut imports = Imports::new(scope, &own_tree["upstreams"], launch.folder.as_deref());
    if let Some(client) = client {
        imports.add(file, path, &client)?;
    }
    let mut key_files = KeyFiles::new(file, &own_tree);
    for included in includes(&own_tree, scope).map_err(|fault| own_layers.blame(fault))? {
        let path = scope.path(included);
        let (table, is_json) =
            document::open(&path).map_err(|message| Error::new(path.display(), message))?;
        if is_key_file(&path, &table, is_json) {
            key_files.add(&path, table)?;
            continue;
        }
        if let Some(key) = import::own_keys(&path, &table, is_json).first() {
            let or = if key == "auth" { ", or keys to a file of their own such as keys.toml" } else { "" };
            let message = format!("an included file gives only a client's servers; move this to {file}{or}");
            return Err(Error::new(path.display(), Fault::at(&[key], message)));
        }
        imports.add(&path.display().to_string(), &path, &table)?;
    }
    let is_personal =
        launch.folder.is_some() && launch::is_same_file(path, &launch::user_config_with(scope.variables));
    let placement = Placement { launch, scope, is_personal };
    if let Some(project) = launch.project_with(scope.variables).filter(|_| is_personal) {
        add_project_files(&mut imports, path, project, launch)?;
    }

    let mut layers = Layers::new(file);
    imports.lay_under(&own, &mut layers);
    key_files.lay_under(&mut layers);
    let layers = layers.with_own(&own, scope.variables)?;
    let mut tree = layers.merged()?;
    tree.remove("include");
    let [upstreams, search, traces] =
        ["upstreams", "search", "traces"].map(|key| tree.remove(key).unwrap_or_else(|| json!({})));

    let blame_in = |section, fault: Fault| layers.blame(fault.under(&[section]));
    let mut config = sections(tree.into(), scope).map_err(|fault| layers.blame(fault))?;
    key_files.secure(&mut config.auth);
    let upstreams: Table = layers::extract(&upstreams, &[]).map_err(|f| blame_in("upstreams", f))?;
    let names: Vec<String> = upstreams.keys().chain(imports.skipped()).cloned().collect();
    let (mut skipped, mut may_be_empty) = (BTreeMap::new(), is_personal);
    for (name, table) in upstreams {
        if imports.skipped().any(|skipped| *skipped == name) {
            continue;
        }
        match placement
            .read(&name, table, imports.has(&name))
            .map_err(|fault| fault.under(&["upstreams", &name]))
        {
            Ok(Placed::Elsewhere) => may_be_empty = true,
            Ok(Placed::Skipped(reason)) => _ = skipped.insert(name, reason),
            Ok(Placed::Here(upstream, ..))
                if imports.has(&name) && import::is_toolcrib(&upstream.endpoint, &config.server) =>
            {
                imports.skip(&name, "it is toolcrib itself");
                // Nothing is missing for want of it.
                imports.reasons.remove(&name);
            }
            Ok(Placed::Here(mut upstream, table, share)) => {
                let (share, unset) = imports.environment(&name).unwrap_or((share, &[]));
                // With [auth], callers are not the person whose shell this is.
                let share = if config.auth.is_some() { Share::Basics } else { share };
                environment.give(&mut upstream, &table, share, unset);
                config.upstreams.insert(name, *upstream);
            }
            Err(mut fault) if layers.is_imported(&fault) => {
                fault.key.drain(..2);
                imports.skip(&name, fault);
            }
            Err(fault) => return Err(layers.blame(fault)),
        }
    }
    config.in_project = imports.in_project();
    config.notes = imports.notes;
    config.notes.extend(skipped.iter().map(|(name, reason)| format!("{file}: skipped {name:?}: {reason}")));
    config.skipped = imports
        .reasons
        .into_iter()
        .filter(|(name, _)| !config.upstreams.contains_key(name))
        .chain(skipped)
        .collect();
    config.file = path.to_owned();
    validate::check(&config, &names).map_err(|fault| layers.blame(fault))?;
    if let Some(client) = launch.client {
        client.restrict(&mut config, scope.variables, launch.project_with(scope.variables));
    } else if !may_be_empty {
        validate::has_upstream(&config).map_err(|fault| layers.blame(fault))?;
    }
    if config.auth.as_ref().is_some_and(|auth| !auth.has_credentials() && !auth.anonymous) {
        config.notes.push("[auth] lets nobody in; add a key with `toolcrib key new NAME`".to_owned());
    }
    if config.auth.is_some() && !cfg!(target_os = "linux") {
        config.notes.extend(config.unsandboxed_servers());
    }
    config.search = search::read(search, scope, &mut config.notes).map_err(|f| blame_in("search", f))?;
    config.traces = traces::read(traces, scope, &mut config.notes).map_err(|f| blame_in("traces", f))?;
    Ok(config)
}

/// Adds the project's own servers that the user has approved, but for those that the client starts itself.
fn add_project_files(
    imports: &mut Imports<'_>,
    config: &Path,
    project: &Path,
    launch: &Launch,
) -> Result<(), Error> {
    let approvals = ProjectApprovals::read(config)?;
    for file in ProjectFile::all_in(project).iter().filter(|file| launch.client != Some(file.client)) {
        let name = file.path.display().to_string();
        if approvals.has(file) {
            imports.add(&name, &file.path, &file.table)?;
        } else if approvals.has_other_content_of(file) {
            let advice = "so its servers are left out until you run `toolcrib approve` again";
            imports.notes.push(format!("{name} has changed since you approved it, {advice}"));
        }
    }
    Ok(())
}

/// Read before the rest, since the other layers are laid over what these files hold.
fn includes(own: &Value, scope: Scope<'_>) -> Result<Vec<String>, Fault> {
    let Some(list) = own.get("include") else { return Ok(Vec::new()) };
    let read: BTreeMap<String, Vec<String>> = layers::read(json!({ "include": list }), scope)?;
    Ok(read.into_values().flatten().collect())
}

/// Everything but the upstreams, search and traces.
fn sections(mut tree: Value, scope: Scope<'_>) -> Result<Config, Fault> {
    scope.expand_all(&mut tree, false)?;
    let mut config = layers::extract(&tree, &["upstreams", "include", "search", "traces"])?;
    anchor(&mut config, scope);
    Ok(config)
}

fn anchor(config: &mut Config, scope: Scope<'_>) {
    config.lock_file = scope.path("toolcrib.lock");
    if let Some(audit) = &mut config.audit {
        audit.file = scope.path(&audit.file);
    }
    if let Some(path) = config.cluster.as_mut().and_then(|cluster| cluster.ca_file.as_mut()) {
        *path = scope.path(&path);
    }
    let of_identity = super::identity::paths(&mut config.server.tls, &mut config.auth);
    let of_hooks = config.hooks.values_mut().filter_map(|hook| hook.ca_file.as_mut());
    let of_services = of_hooks.chain(config.approvals.webhook.as_mut().and_then(|it| it.ca_file.as_mut()));
    let folders = config.skills.dirs.iter_mut().chain(&mut config.server.state_dir);
    for path in folders.chain(of_identity).chain(of_services) {
        *path = scope.path(&path);
    }
}
