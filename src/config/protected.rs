//! The gateway's own files, which a sandboxed stdio server must leave alone.

use std::path::PathBuf;

use super::Search;
use super::schema::{Config, Endpoint};

impl Config {
    /// For a system that has no sandbox: a note on each server that would run in one.
    pub(super) fn unsandboxed_servers(&self) -> Vec<String> {
        let advice = "can read the config and the state folder, since only Linux has the sandbox; \
                      set `sandbox = false` to accept that";
        self.upstreams
            .iter()
            .filter(|(_, upstream)| matches!(&upstream.endpoint, Endpoint::Stdio(child) if child.sandbox))
            .map(|(name, _)| format!("upstreams.{name} {advice}"))
            .collect()
    }

    /// What holds or may hold a secret, apart from the state folder.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let trusted = self.trusted_files();
        let read = self.files_read.iter().filter(|file| !trusted.contains(file));
        let key = self.server.tls.iter().map(|tls| &tls.key_file);
        let audit = self.audit.iter().map(|audit| &audit.file);
        read.chain([&self.file]).chain(key).chain(audit).cloned().collect()
    }

    /// What decides whom the gateway trusts, and is no secret. A server may need the same roots.
    pub fn trusted_files(&self) -> Vec<PathBuf> {
        let of_upstreams = self.upstreams.values().flat_map(|upstream| match &upstream.endpoint {
            Endpoint::Http(http) => http.ca_file.as_ref(),
            Endpoint::Stdio(_) => None,
        });
        let of_search = match &self.search {
            Search::Endpoint(endpoint) => endpoint.ca_file.as_ref(),
            _ => None,
        };
        of_upstreams
            .chain(of_search)
            .chain(self.server.tls.iter().flat_map(|tls| tls.client_ca_file.iter().chain([&tls.cert_file])))
            .chain(self.auth.iter().flat_map(|auth| &auth.jwt).flat_map(|jwt| &jwt.ca_file))
            .chain(self.auth.iter().flat_map(|auth| &auth.login).flat_map(|login| &login.ca_file))
            .chain(self.cluster.iter().flat_map(|cluster| &cluster.ca_file))
            .chain(self.hooks.values().flat_map(|hook| &hook.ca_file))
            .chain(self.approvals.webhook.iter().flat_map(|webhook| &webhook.ca_file))
            .chain(self.traces.iter().flat_map(|traces| &traces.ca_file))
            .chain([&self.lock_file])
            .cloned()
            .collect()
    }
}
