//! A view that is short of a tool says why, and what to do, and tells nothing of what the roles hide.

mod calls;
mod empty;
mod maps;

use crate::support::*;

const CONFIG: &str = r#"
    groups.sending = { tools = ["mail__send"], rename.mail__send = "post" }
    skills.dirs = ["skills"]
    upstreams.files.read_only = ["read"]
    upstreams.mail.read_only = ["read"]
"#;

/// A skill that has exactly `tools`, or that needs none.
fn skill(tools: &str) -> String {
    match tools {
        "" => "---\ndescription: Compose a haiku\n---\nCount the syllables.\n".to_owned(),
        _ => format!("---\ndescription: Chores\nmetadata:\n  mcp-tools: {}\n---\nDo them.\n", json!(tools)),
    }
}

/// The upstreams `files` and `mail`, and the skills `edit`, which writes files, and `haiku`, which needs no tool.
fn desk(more: &str) -> ([Mock; 2], Setup) {
    let mocks = [
        Mock::offering("files", ModernJson, &["read", "write"]),
        Mock::offering("mail", LegacySse, &["read", "send"]),
    ];
    let setup = Setup::new(&mocks.each_ref(), &format!("{CONFIG}{more}"))
        .file("skills/edit/SKILL.md", &skill("files__write"))
        .file("skills/haiku/SKILL.md", &skill(""));
    (mocks, setup)
}

#[track_caller]
fn assert_has_all(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_has(text, part));
}
