//! `toolcrib.lock`: `{"format": 1, "upstreams": {UPSTREAM: {TOOL: definition}}}`.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use super::{Change, ChangeKind};
use crate::catalog::Listing;
use crate::wire::Rope;
use crate::wire::json::canonical;
use crate::wire::json::{Json, Val};

const FORMAT: u64 = 1;
const MAX_SIZE: usize = 256 << 20;

/// Canonical definitions, by upstream and by the tool's own name.
#[derive(Default)]
pub struct Lock(BTreeMap<String, BTreeMap<String, String>>);

impl Lock {
    /// Absent only if nothing at all is at `path`. Callers may read an error, so it names no folder.
    pub fn read(path: &Path) -> Result<Option<Self>, String> {
        Self::parse(contents(path))
    }

    pub(super) fn parse(contents: io::Result<Option<Vec<u8>>>) -> Result<Option<Self>, String> {
        let contents = contents.map_err(|error| format!("toolcrib.lock cannot be read: {error}"))?;
        let Some(bytes) = contents else { return Ok(None) };
        let damaged = |why: String| {
            format!("toolcrib.lock is damaged ({why}); restore it, or delete it and run `toolcrib pin`")
        };
        let json = Json::parse(bytes.into()).map_err(|error| damaged(error.to_string()))?;
        match json.root().get("format").as_number::<u64>() {
            Some(FORMAT) => {}
            Some(other) => {
                return Err(format!(
                    "toolcrib.lock has format {other}, and this toolcrib reads {FORMAT}; upgrade it"
                ));
            }
            None => return Err(damaged("it has no `format`".to_owned())),
        }
        let upstreams =
            table(json.root().get("upstreams"), |tools| table(tools, |tool| Ok(canonical::text(tool))));
        upstreams.map(|upstreams| Some(Self(upstreams))).map_err(damaged)
    }

    /// Replaces the file in one step, so that a running gateway never reads half of it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let whole = Rope::object(|root| {
            root.key("format").number(FORMAT);
            root.key("upstreams").fields(|upstreams| {
                for (upstream, tools) in &self.0 {
                    upstreams.any_key(upstream).fields(|out| {
                        tools.iter().for_each(|(tool, definition)| _ = out.any_key(tool).raw(definition));
                    });
                }
            });
        });
        let whole = Json::parse(whole.into_bytes()).map_err(|error| io::Error::other(error.to_string()))?;
        let text = canonical::text(whole.root());
        if text.len() > MAX_SIZE {
            return Err(io::Error::other("it would be larger than 256 MiB"));
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(|failure| failure.error)
    }

    /// How what an upstream offers differs from what is pinned, in order of tool.
    pub fn changes(&self, upstream: &Arc<str>, listing: &Listing) -> Vec<Change> {
        let pinned = self.0.get(&**upstream).into_iter().flatten();
        let mut both: BTreeMap<&str, (&str, String)> =
            pinned.map(|(tool, text)| (tool.as_str(), (text.as_str(), String::new()))).collect();
        for offer in &listing.tools {
            both.entry(&offer.name).or_default().1 = canonical::text(offer.as_offered().root());
        }
        let differing = both.into_iter().filter(|(_, (pinned, offered))| pinned != offered);
        let changes = differing.map(|(tool, (pinned, offered))| Change {
            upstream: upstream.clone(),
            tool: tool.to_owned(),
            kind: match (pinned, offered.as_str()) {
                ("", _) => ChangeKind::New,
                (_, "") => ChangeKind::Removed,
                _ => ChangeKind::Changed,
            },
            pinned: pinned.to_owned(),
            offered,
        });
        changes.collect()
    }

    pub fn has_tools_of(&self, upstream: &str) -> bool {
        self.0.get(upstream).is_some_and(|tools| !tools.is_empty())
    }

    pub fn approve(&mut self, change: Change) {
        let tools = self.0.entry(change.upstream.to_string()).or_default();
        match change.kind {
            ChangeKind::Removed => tools.remove(&change.tool),
            _ => tools.insert(change.tool, change.offered),
        };
    }
}

pub(super) fn contents(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SIZE as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// An object of objects, in which no name comes twice.
fn table<T>(
    object: Val<'_>,
    read: impl Fn(Val<'_>) -> Result<T, String>,
) -> Result<BTreeMap<String, T>, String> {
    if !object.is_object() {
        return Err("`upstreams` is not an object".to_owned());
    }
    let mut table = BTreeMap::new();
    for member in object.members() {
        let name = member.key().as_string().unwrap_or_default();
        if !member.value.is_object() || table.insert(name.clone(), read(member.value)?).is_some() {
            return Err(format!("{name:?} comes twice, or is not an object"));
        }
    }
    Ok(table)
}
