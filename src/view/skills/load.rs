//! Turns the folders that a scan found into skills.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::files::{self, Manifest};
use super::folders::{self, Folder, Problems};
use super::frontmatter::{self, Document, Fault};
use super::{MAX_MARKDOWN_BYTES, Skill, references};

#[derive(Debug, Clone, Default)]
pub struct Library {
    /// In order of name.
    pub skills: Vec<Arc<Skill>>,
    /// Each begins with a path, and with a line where there is one.
    pub problems: Vec<String>,
    /// Whether skills may be missing because a read failed for a passing reason, such as a lack of descriptors.
    pub was_interrupted: bool,
}

impl Library {
    /// Adds the skills that only `earlier` has.
    pub fn keep_missing(&mut self, earlier: &Self) {
        self.skills.extend(earlier.skills.iter().cloned());
        self.skills.sort_by(|one, other| one.name.cmp(&other.name));
        self.skills.dedup_by(|one, other| one.name == other.name);
    }
}

/// Loads every skill in or under these folders. Blocks.
pub fn load(dirs: &[PathBuf]) -> Library {
    let folders::Scan { folders, mut problems } = folders::scan(dirs);
    let mut skills: BTreeMap<&str, (&Path, Skill)> = BTreeMap::new();
    for folder in &folders {
        let main = folder.main.display();
        if let Some((first, _)) = skills.get(&*folder.name) {
            problems.push(format!("{main}: skipped: {} has the same folder name", first.display()));
            continue;
        }
        let interruptions = problems.interruptions;
        match read_skill(folder, &mut problems) {
            _ if problems.interruptions > interruptions || !folder.is_whole => {
                problems.push(format!("{main}: cannot be read just now, and will be read again"));
            }
            Ok(skill) => drop(skills.insert(&folder.name, (&folder.main, skill))),
            Err(fault) => problems.push(format!("{main}:{fault}; the skill is skipped")),
        }
    }
    let skills = skills.into_values().map(|(_, skill)| Arc::new(skill)).collect();
    Library { skills, was_interrupted: problems.interruptions > 0, problems: problems.list }
}

/// A number that changes when `load` would give something new. Reads only metadata. Blocks.
pub fn fingerprint(dirs: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    folders::scan(dirs).hash(&mut hasher);
    hasher.finish()
}

fn read_skill(folder: &Folder, problems: &mut Problems) -> Result<Skill, Fault> {
    let main = folder.main.display();
    let bytes = read(folder, &folder.main.file_name().unwrap_or_default().to_string_lossy(), problems)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let mut document = Document::parse(&text)?;
    document.strict &= text.as_bytes() == bytes;
    if malformed {
        let line = frontmatter::line_at(&text, text.find('\u{fffd}').unwrap_or_default());
        problems
            .push(format!("{main}:{line}: bytes that are not UTF-8 were replaced; save the file as UTF-8"));
    }
    if let Some(fault) = &document.fault {
        problems.push(format!("{main}:{fault}; the skill is loaded from what could be read"));
    }

    let references = references::read(folder, &document.body, |path| read_text(folder, path, problems).ok());
    let mut skill = Skill::new(&folder.name, &document.fields, &document.body, &references);
    for file in &folder.files {
        let outcome = match &*file.path.to_ascii_lowercase() {
            "mcp.json" => read_text(folder, &file.path, problems)
                .and_then(|text| read_json(&text))
                .map(|servers| skill.needs.add_mcp_json(&servers)),
            "agents/openai.yaml" | "agents/openai.yml" => {
                read_text(folder, &file.path, problems).and_then(|text| {
                    let (fields, fault) = frontmatter::read_leniently(&text);
                    skill.needs.add_openai_yaml(&fields);
                    fault.map_or(Ok(()), Err)
                })
            }
            _ => continue,
        };
        if let Err(fault) = outcome {
            let path = folder.main.with_file_name(&file.path);
            problems.push(format!("{}:{fault}; the skill may lack tools that it names", path.display()));
        }
    }
    let manifest = Manifest::new(folder, &skill.description, document, bytes, problems);
    if manifest.main.ends_with(&skill.body) {
        skill.body = manifest.main.slice(manifest.main.len() - skill.body.len()..);
    }
    skill.manifest = Some(manifest);
    Ok(skill)
}

fn read(folder: &Folder, path: &str, problems: &mut Problems) -> Result<Vec<u8>, Fault> {
    files::read_within(&folder.root, path, MAX_MARKDOWN_BYTES as u64)
        .map_err(|error| Fault::new(1, format!("cannot read the file: {}", problems.describe(&error))))
}

fn read_text(folder: &Folder, path: &str, problems: &mut Problems) -> Result<String, Fault> {
    Ok(encoding_rs::UTF_8.decode(&read(folder, path, problems)?).0.into_owned())
}

fn read_json(text: &str) -> Result<Value, Fault> {
    jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
        .map_err(|error| Fault::new(error.line_display(), format!("invalid JSON: {}", error.kind())))
}
