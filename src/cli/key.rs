//! `toolcrib key`.

use std::process::ExitCode;

use aws_lc_rs::digest::{SHA256, digest};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};

use super::output::{note, say};
use super::{Outcome, key_list};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key, once, with its table for the config
    New {
        /// Who will hold it, in letters, digits, `-` and `_`
        name: String,
        /// The roles that it has
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        roles: Vec<String>,
    },
    /// Print a new key for the dashboard, once, with its table for the config
    Admin,
    /// Show each key with its roles, its expiry and its last use
    List(key_list::Args),
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::New { name, roles } => for_caller(&name, roles),
        Command::Admin => print_new("admin"),
        Command::List(args) => key_list::run(args),
    }
}

fn for_caller(name: &str, roles: Vec<String>) -> Outcome {
    if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    {
        return Err(format!("{name:?} cannot name a key. Use letters, digits, `-` and `_`."));
    }
    print_new(&format!("auth.keys.{name}"))?;
    match roles.is_empty() {
        true => say!("roles = [] # a key may use only what its [roles.NAME] tables allow"),
        false => say!("roles = {}", toml::Value::from(roles)),
    }
    Ok(ExitCode::SUCCESS)
}

fn print_new(table: &str) -> Outcome {
    let mut random = [0; 24];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| "the system gave no random bytes")?;
    let key = format!("tck_{}", hex::encode(random));
    let shown = format!("The key, shown only this once:\n\n{key}");
    if writes_to_config() {
        note!("{shown}");
        // The file's last line may have no end.
        say!("");
    } else {
        say!("{shown}\n\nAdd this to the config:\n");
    }
    say!("[{table}]\nsha256 = \"{}\"", hex::encode(digest(&SHA256, key.as_bytes())));
    Ok(ExitCode::SUCCESS)
}

/// Whether the output seems to go into a config, which must get the table and not the key.
fn writes_to_config() -> bool {
    let out = std::io::stdout();
    let Ok(file) = fstat(&out) else { return false };
    // With `2>&1` it is a log.
    let has_errors_too = fstat(std::io::stderr())
        .is_ok_and(|other| (other.st_dev, other.st_ino) == (file.st_dev, file.st_ino));
    let appends = fcntl_getfl(&out).is_ok_and(|flags| flags.contains(OFlags::APPEND));
    // Only Linux tells the file's name.
    let is_toml =
        std::fs::read_link("/proc/self/fd/1").is_ok_and(|path| path.extension() == Some("toml".as_ref()));
    FileType::from_raw_mode(file.st_mode).is_file() && !has_errors_too && (appends || is_toml)
}
