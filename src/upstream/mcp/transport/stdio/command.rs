//! The command that starts a child: its arguments, and its environment.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use aws_lc_rs::digest::{SHA256, digest};
use rustix::io::Errno;
use secrecy::{ExposeSecret, SecretString};
use tokio::process::{Child, Command};

use crate::config::{Endpoint, StdioEndpoint};
use crate::upstream::sandbox::{self, Confinement};
use crate::upstream::{Context, Error, Owner};

const CALLER_DIR: &str = "${caller_dir}";

/// What programs need to run. Names are compared in upper case.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "LANG",
    "LANGUAGE",
    "TMPDIR",
    "TMP",
    "TEMP",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

pub fn spawn(
    context: &Context,
    owner: &Owner,
    endpoint: &StdioEndpoint,
    input: impl Into<Stdio>,
) -> std::io::Result<(Child, Confinement)> {
    let own_folder = caller_dir(context, owner);
    let mut command = build(endpoint, &own_folder)?;
    command.stdin(input);
    match endpoint.sandbox {
        true => context.environment.sandbox.spawn(&mut command, &own_folder),
        false => Ok((command.spawn()?, Confinement::default())),
    }
}

fn build(endpoint: &StdioEndpoint, caller_dir: &Path) -> std::io::Result<Command> {
    let expand = |text: &SecretString| match text.expose_secret() {
        text if text.contains(CALLER_DIR) => {
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(caller_dir);
            made.map(|()| text.replace(CALLER_DIR, &caller_dir.to_string_lossy()))
        }
        text => Ok(text.to_owned()),
    };
    let mut command = Command::new(&endpoint.command);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.process_group(0).kill_on_drop(true).env_clear();
    command.envs(std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_uppercase();
        name.starts_with("LC_") || INHERITED.contains(&name.as_str())
    }));
    command.envs(endpoint.inherited.variables.iter().map(|(name, value)| (name, value.expose_secret())));
    for name in &endpoint.inherited.unset {
        command.env_remove(name);
    }
    for (name, value) in &endpoint.env {
        command.env(name, expand(value)?);
    }
    for argument in &endpoint.args {
        command.arg(expand(argument)?);
    }
    if let Some(dir) = &endpoint.cwd {
        if !dir.is_dir() {
            return Err(std::io::Error::other("its working folder (cwd) does not exist"));
        }
        command.current_dir(dir);
    }
    Ok(command)
}

/// Why a child did not start, and what to do about it.
pub fn failure(context: &Context, endpoint: &StdioEndpoint, error: &std::io::Error) -> Error {
    let failure =
        |remedy: &str| Error::unavailable(format!("cannot start `{}`: {error}{remedy}", endpoint.command));
    match Errno::from_io_error(error) {
        // The machine is short of something, or the program is being written.
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE | Errno::TXTBSY) => failure(""),
        Some(Errno::NOENT) if is_installed(endpoint) => {
            failure("; the file is there, so install the interpreter that its first line names").lasting()
        }
        Some(Errno::NOENT) if endpoint.command.contains(' ') => {
            failure("; `command` must name the program alone, with its arguments in `args`").lasting()
        }
        Some(Errno::NOENT) => failure("; install it, or give its full path in `command`").lasting(),
        Some(Errno::ACCESS)
            if endpoint.sandbox && context.environment.sandbox.is_on() && is_installed(endpoint) =>
        {
            failure(sandbox::HINT).lasting()
        }
        Some(Errno::ACCESS) => failure("; `command` must name a file that may be executed").lasting(),
        _ => failure("").lasting(),
    }
}

/// A clause for the error of a child that exits, if it may have missed a variable. Empty otherwise.
pub fn environment_hint(endpoint: &Endpoint) -> &'static str {
    match endpoint {
        Endpoint::Stdio(child) if !child.inherited.is_complete => {
            "; if it needs a variable from the gateway's environment, the operator must list that in `inherit_env`"
        }
        _ => "",
    }
}

/// Whether its program is where [`build`]'s command would look for it.
pub fn is_installed(endpoint: &StdioEndpoint) -> bool {
    let own = endpoint.env.get("PATH").map(|path| path.expose_secret().into());
    let path = own.or_else(|| std::env::var_os("PATH")).unwrap_or_else(|| "/bin:/usr/bin".into());
    let cwd = endpoint.cwd.clone().unwrap_or_default();
    // A command with a slash has been made absolute, so it replaces the folder.
    std::env::split_paths(&path)
        .filter_map(|dir| cwd.join(dir).join(&endpoint.command).metadata().ok())
        .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Named by a digest, since a caller's name may hold anything.
fn caller_dir(context: &Context, owner: &Owner) -> PathBuf {
    let name = match owner {
        Owner::Catalog => "catalog".to_owned(),
        Owner::Everyone => "shared".to_owned(),
        Owner::Caller { caller, .. } => hex::encode(&digest(&SHA256, caller.as_bytes()).as_ref()[..16]),
    };
    context.environment.callers_dir.join(&*context.name).join(name)
}
