//! What is wrong with the settings, and where. Messages quote keys and names, and never values.

use std::fmt;

use figment::error::{Actual, Kind};

use super::{ListedCredentials, names};

/// A fault in the settings, shown as `FILE: KEY: what is wrong; the fix`.
#[derive(Debug, derive_more::Display, derive_more::Error)]
#[display("{origin}: {fault}")]
pub struct Error {
    /// A file or an environment variable.
    origin: String,
    fault: Fault,
    credentials: Option<Box<ListedCredentials>>,
}

impl Error {
    pub(super) fn new(origin: impl fmt::Display, fault: impl Into<Fault>) -> Self {
        Self { origin: origin.to_string(), fault: fault.into(), credentials: None }
    }

    pub(super) fn with_credentials(self, credentials: Option<ListedCredentials>) -> Self {
        Self { credentials: credentials.map(Box::new), ..self }
    }

    /// The credentials that the file still lists, if it parses and does not seem to be cut short.
    pub fn credentials(&self) -> Option<&ListedCredentials> {
        self.credentials.as_deref()
    }
}

/// A fault whose file is not known yet.
#[derive(Debug)]
pub(super) struct Fault {
    pub key: Vec<String>,
    pub message: String,
}

impl Fault {
    pub fn at(key: &[&str], message: impl Into<String>) -> Self {
        Self::from(message.into()).under(key)
    }

    pub fn under(mut self, parents: &[&str]) -> Self {
        self.key.splice(..0, parents.iter().map(|&part| part.to_owned()));
        self
    }

    /// Rewords serde's errors, which quote values. `also` lists top-level keys that serde never sees.
    pub fn from_serde(error: figment::Error, also: &[&str]) -> Self {
        let message = match error.kind {
            Kind::UnknownField(key, known) => {
                let also = if error.path.len() == 1 { also } else { &[] };
                format!("unknown key; {}", names::suggest(&key, known.iter().chain(also).copied()))
            }
            Kind::MissingField(key) => format!("`{key}` is missing; add it"),
            Kind::InvalidType(found, wanted) => {
                format!("expected {}, but found {}", reword(&wanted), kind_of(&found))
            }
            Kind::InvalidValue(_, wanted) | Kind::InvalidLength(_, wanted) => {
                format!("expected {}", reword(&wanted))
            }
            other => other.to_string(),
        };
        Self { key: error.path, message }
    }
}

/// Fails with `message` about `key` if the setting `is_wrong`.
pub(super) fn refuse_if(is_wrong: bool, key: &[&str], message: impl Into<String>) -> Result<(), Fault> {
    if is_wrong { Err(Fault::at(key, message)) } else { Ok(()) }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { key: Vec::new(), message }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.key.iter().enumerate() {
            let end = if index + 1 == self.key.len() { ": " } else { "." };
            if names::is_legal(part) { write!(f, "{part}{end}") } else { write!(f, "{part:?}{end}") }?;
        }
        f.write_str(&self.message)
    }
}

fn reword(wanted: &str) -> &str {
    match wanted {
        "a sequence" => r#"a list, as in ["a", "b"]"#,
        "a string" | "path string" => "text in quotes",
        "a boolean" => "true or false",
        "f64" => "a number",
        "usize" | "u64" => "a whole number that is not negative",
        _ if wanted.ends_with("map") || wanted.starts_with("struct ") => "a table",
        _ => wanted,
    }
}

fn kind_of(found: &Actual) -> &'static str {
    match found {
        Actual::Bool(_) => "a boolean",
        Actual::Unsigned(_) | Actual::Signed(_) => "a number",
        Actual::Float(_) => "a decimal number",
        Actual::Str(_) | Actual::Char(_) => "text",
        Actual::Seq => "a list",
        Actual::Map => "a table",
        _ => "something else",
    }
}
