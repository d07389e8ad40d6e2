//! The files of a served skill, as the Skills extension describes them.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use serde_json::{Value, json};

use super::conform::conform;
use super::folders::{self, Folder, Problems};
use super::frontmatter::Document;
use super::uri::uri;
use super::{MAIN_FILE, Skill, clip};

// What every host of the extension must accept.
const MAX_FILES: usize = 512;
const MAX_TOTAL_BYTES: u64 = 16 << 20;

/// One line of a skill's manifest.
#[derive(Debug, Clone, PartialEq)]
pub struct FileInfo {
    /// Relative to the skill's folder, with `/` between its parts.
    pub path: String,
    pub size: u64,
    /// `sha256:` and 64 hexadecimal digits.
    pub digest: String,
    pub mime_type: &'static str,
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub bytes: Bytes,
    pub mime_type: &'static str,
}

#[derive(Debug)]
pub(super) struct Manifest {
    root: PathBuf,
    /// The `SKILL.md` that is served.
    pub main: Bytes,
    files: Vec<FileInfo>,
    entry: Option<String>,
}

impl Skill {
    /// The JSON entry for `skills/list` and `skills/get`, if the skill can be served.
    pub fn entry(&self) -> Option<&str> {
        self.manifest.as_ref()?.entry.as_deref()
    }

    /// The files that `read` gives, `SKILL.md` first.
    pub fn files(&self) -> &[FileInfo] {
        self.manifest.as_ref().map_or(&[], |manifest| &manifest.files)
    }

    /// A file of the manifest, exactly as its digest describes it. Blocks.
    pub fn read(&self, relative_path: &str) -> Result<File, String> {
        let path = relative_path.strip_prefix("./").unwrap_or(relative_path);
        let (Some(manifest), Some(file)) =
            (&self.manifest, self.files().iter().find(|file| file.path == path))
        else {
            return Err(format!("the skill {:?} has no file {:?}", self.name, clip(path, 200)));
        };
        let bytes = if path == MAIN_FILE {
            manifest.main.clone()
        } else {
            // The digest also defeats a link that is swapped in between the check and the read.
            let bytes =
                read_within(&manifest.root, path, file.size).ok().filter(|b| sha256(b) == file.digest);
            bytes
                .ok_or_else(|| format!("{path:?} has changed since the skill was loaded; try again shortly"))?
                .into()
        };
        Ok(File { bytes, mime_type: file.mime_type })
    }

    /// The JSON array of a folder's children, for `resources/directory/read`. The empty path is the root.
    pub fn directory(&self, relative_path: &str) -> Option<String> {
        let prefix = if relative_path.is_empty() { String::new() } else { format!("{relative_path}/") };
        let below =
            self.files().iter().filter_map(|file| Some((file.path.strip_prefix(&prefix)?, file.mime_type)));
        children(below, |name| uri(&self.name, &format!("{prefix}{name}")))
    }
}

/// The JSON array of a folder's children, from the path and type of each file below it.
pub fn children<'a>(
    below: impl Iterator<Item = (&'a str, &'a str)>,
    uri_of: impl Fn(&str) -> String,
) -> Option<String> {
    let child = |(path, mime_type): (&'a str, _)| {
        let (name, mime_type) =
            path.split_once('/').map_or((path, mime_type), |(folder, _)| (folder, "inode/directory"));
        (name, json!({ "uri": uri_of(name), "name": name, "mimeType": mime_type }))
    };
    let children: BTreeMap<_, _> = below.map(child).collect();
    (!children.is_empty()).then(|| Value::from_iter(children.into_values()).to_string())
}

impl Manifest {
    pub fn new(
        folder: &Folder,
        description: &str,
        document: Document,
        original: Vec<u8>,
        problems: &mut Problems,
    ) -> Self {
        let (fields, main) = conform(&folder.name, description, document, original);
        let mut files = vec![FileInfo::new(MAIN_FILE, &main)];
        let others = || {
            folder
                .files
                .iter()
                .filter(|file| !file.path.eq_ignore_ascii_case(MAIN_FILE) && !file.lists_servers)
        };
        let size = others().fold(main.len() as u64, |sum, file| sum.saturating_add(file.size));
        if folder.cut || others().count() >= MAX_FILES || size > MAX_TOTAL_BYTES {
            problems.push(format!(
                "{}: the folder holds more than {MAX_FILES} files or 16 MiB, so the skill is left out of \
                 skills/list and only its instructions can be read",
                folder.main.display()
            ));
            return Self { root: folder.root.clone(), main, files, entry: None };
        }
        for file in others() {
            match read_within(&folder.root, &file.path, file.size) {
                Ok(bytes) => files.push(FileInfo::new(&file.path, &bytes)),
                Err(error) => {
                    let error = problems.describe(&error);
                    problems.push(format!(
                        "{}: not served: {error}",
                        folder.main.with_file_name(&file.path).display()
                    ));
                }
            }
        }
        let resources = files.iter().map(
            |file| json!({ "uri": uri(&folder.name, &file.path), "digest": file.digest, "size": file.size }),
        );
        let resources = Value::from_iter(resources);
        let entry =
            json!({ "uri": uri(&folder.name, MAIN_FILE), "frontmatter": fields, "resources": resources });
        Self { root: folder.root.clone(), main, files, entry: Some(entry.to_string()) }
    }
}

impl FileInfo {
    fn new(path: &str, bytes: &[u8]) -> Self {
        // Tables of extensions call `.ts` a video, so the content has the last word.
        let text = str::from_utf8(bytes).is_ok_and(|text| !text.contains('\0'));
        let mime_type = match mime_guess::from_path(path).first_raw() {
            Some(guess) if !text || !(guess.starts_with("video/") || guess.ends_with("octet-stream")) => {
                guess
            }
            _ if text => "text/plain",
            _ => "application/octet-stream",
        };
        Self { path: path.to_owned(), size: bytes.len() as u64, digest: sha256(bytes), mime_type }
    }
}

pub(super) fn read_within(root: &Path, path: &str, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(folders::locate(root, path)?)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {limit} bytes")));
    }
    Ok(bytes)
}

fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}
