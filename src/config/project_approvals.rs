//! A project's own lists of servers, and which of them the user has approved.
//!
//! Such a file comes with a repository and names commands to run. So an approval is of one file with one content.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::document::{self, Table};
use super::error::Error;
use super::import::{self, KnownClient};
use super::watched;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct ProjectApprovals {
    version: u32,
    /// The SHA-256 of each file's text, by its path.
    files: BTreeMap<PathBuf, String>,
}

/// A client's file in a project.
pub struct ProjectFile {
    pub path: PathBuf,
    pub client: &'static KnownClient,
    digest: String,
    pub(super) table: Table,
}

impl ProjectApprovals {
    pub fn file_beside(config: &Path) -> PathBuf {
        config.with_file_name("approved.json")
    }

    pub fn read(config: &Path) -> Result<Self, Error> {
        let file = Self::file_beside(config);
        let table = document::open_optional(&file).map_err(|fault| Error::new(file.display(), fault))?;
        if table.is_empty() {
            return Ok(Self { version: VERSION, files: BTreeMap::new() });
        }
        let read = serde_json::from_value::<Self>(table.into()).ok().filter(|read| read.version == VERSION);
        let fault = "it is damaged, or from a later toolcrib; remove it, and approve your projects again";
        read.ok_or_else(|| Error::new(file.display(), fault.to_owned()))
    }

    pub fn has(&self, file: &ProjectFile) -> bool {
        self.files.get(&file.path) == Some(&file.digest)
    }

    pub fn has_other_content_of(&self, file: &ProjectFile) -> bool {
        self.files.contains_key(&file.path) && !self.has(file)
    }

    pub fn approve(&mut self, file: &ProjectFile) {
        self.files.insert(file.path.clone(), file.digest.clone());
    }

    /// Returns the files of `project` that were approved.
    pub fn withdraw(&mut self, project: &Path) -> Vec<PathBuf> {
        let paths = ProjectFile::places(project).map(|(path, _)| path);
        paths.filter(|path| self.files.remove(path).is_some()).collect()
    }
}

impl ProjectFile {
    /// The files that list servers. One that is malformed lists none.
    pub fn all_in(project: &Path) -> Vec<Self> {
        let open = |(path, client): (PathBuf, &'static KnownClient)| {
            watched::note(&path);
            // The text is read once, so that what runs is what was approved.
            let text = path.is_file().then(|| watched::unnoted(|| document::read(&path)))?.ok()?;
            let (table, _) = document::parse(&path, &text).ok()?;
            let digest = hex::encode(digest(&SHA256, text.as_bytes()));
            Some(Self { path, client, digest, table }).filter(|file| !file.servers().is_empty())
        };
        Self::places(project).filter_map(open).collect()
    }

    fn places(project: &Path) -> impl Iterator<Item = (PathBuf, &'static KnownClient)> {
        let project = project.canonicalize().unwrap_or_else(|_| project.to_owned());
        let folder = import::repository(&project).filter(|top| *top != project).map(Path::to_owned);
        [project].into_iter().chain(folder).flat_map(|folder| {
            let files =
                KnownClient::all().flat_map(|client| client.files_in(&folder).map(move |it| (it, client)));
            files.collect::<Vec<_>>()
        })
    }

    /// Its servers by name, as they are written.
    pub fn servers(&self) -> Table {
        self.client.servers_in(&self.table.clone().into()).1
    }
}
