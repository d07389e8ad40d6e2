//! Reads the other pages of a skill's folder, where many skills keep their steps.

use super::folders::{Folder, Found};
use super::reading::Page;
use super::{MAIN_FILE, Source};

const MAX_FILES: usize = 32;
const MAX_TOTAL_BYTES: u64 = 512 << 10;
/// These are for people, unless the instructions send the agent to them.
const FOR_PEOPLE: [&str; 5] = ["readme", "changelog", "license", "licence", "contributing"];

/// The text of each page. Those that the body names come first, and so are the last to meet a limit.
pub fn read(folder: &Folder, body: &str, mut read: impl FnMut(&str) -> Option<String>) -> Vec<Page> {
    let split = |file: &Found| {
        let (folder, name) = file.path.split_at(file.path.rfind('/').map_or(0, |slash| slash + 1));
        (folder.to_owned(), name.to_lowercase())
    };
    let is_main = |name: &str| name.eq_ignore_ascii_case(MAIN_FILE);
    let inner_skills: Vec<String> = folder
        .files
        .iter()
        .map(split)
        .filter(|(at, name)| !at.is_empty() && is_main(name))
        .map(|(at, _)| at)
        .collect();
    let body = body.to_lowercase().replace("%20", " ");
    let pages = folder.files.iter().filter(|file| !file.lists_servers).filter_map(|file| {
        let (at, name) = split(file);
        let (stem, extension) = name.rsplit_once('.')?;
        let is_markdown = matches!(extension, "md" | "mdx" | "markdown");
        if !(is_markdown || extension == "txt") {
            return None;
        }
        // Every skill has a `SKILL.md`, so only its whole path names an inner one.
        let is_named = if is_main(&name) {
            !at.is_empty() && body.contains(&file.path.to_lowercase())
        } else {
            body.contains(&name)
        };
        let is_own = is_markdown
            && !is_main(&name)
            && !FOR_PEOPLE.iter().any(|other| stem.starts_with(other))
            && !inner_skills.iter().any(|inner| at.starts_with(inner));
        (is_named || is_own).then_some((!is_named, file))
    });
    let mut pages: Vec<_> = pages.collect();
    pages.sort_by_key(|(is_unnamed, _)| *is_unnamed);
    let mut room = MAX_TOTAL_BYTES;
    let texts = pages.into_iter().filter_map(|(is_unnamed, file)| {
        room = room.checked_sub(file.size)?;
        Some(Page {
            source: Source::File(file.path.as_str().into()),
            text: read(&file.path)?,
            is_named: !is_unnamed,
        })
    });
    texts.take(MAX_FILES).collect()
}
