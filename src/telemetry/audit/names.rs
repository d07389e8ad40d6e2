//! The names on an audit line: those that the machine gives, and those from outside, which must be safe to print.

use std::sync::LazyLock;
use std::{env, fs};

use serde::Serializer;

use crate::wire::json::canonical::is_invisible;

/// Who runs this command.
pub fn local_user() -> Option<&'static str> {
    static USER: LazyLock<Option<String>> =
        LazyLock::new(|| env::var("SUDO_USER").or_else(|_| env::var("USER")).ok());
    USER.as_deref()
}

/// `HOST/PID`, since replicas may share a host.
pub(super) fn replica() -> String {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").ok().or_else(|| env::var("HOSTNAME").ok());
    format!("{}/{}", host.unwrap_or_default().trim(), std::process::id())
}

/// JSON's escapes would not do, since `jq -r` undoes them.
pub(super) fn spelled_out<S: Serializer>(text: &Option<impl AsRef<str>>, to: S) -> Result<S::Ok, S::Error> {
    let Some(text) = text.as_ref().map(AsRef::as_ref) else { return to.serialize_none() };
    if !text.contains(is_invisible) {
        return to.serialize_str(text);
    }
    let spell = |letter| {
        if is_invisible(letter) { format!("‹U+{:04X}›", u32::from(letter)) } else { letter.into() }
    };
    to.serialize_str(&text.chars().map(spell).collect::<String>())
}
