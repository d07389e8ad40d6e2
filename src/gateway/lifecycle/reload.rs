//! Changes the config of a running gateway.
//!
//! A call holds the upstream that it was routed to. So an upstream that leaves the config serves its calls to
//! their end, and its sessions and children go with the last of them.

use std::sync::Arc;

use serde_json::json;

use super::{background, policy_changes};
use crate::access::OPERATOR;
use crate::config::{self, Config, Endpoint};
use crate::gateway::parts::Gateway;
use crate::gateway::record::outside_text;
use crate::gateway::state::Policy;
use crate::telemetry::audit::{Actor, Event};
use crate::upstream::is_installed;

impl Gateway {
    /// Returns once the new credentials, roles and limits are in force, or after saying why the old config stays.
    /// The catalog follows.
    pub async fn reload(&'static self, loaded: Result<Config, config::Error>) {
        let listed = loaded.as_ref().map_or_else(config::Error::credentials, Config::credentials);
        let (listed, loaded) = (listed.cloned(), loaded.map_err(|error| error.to_string()));
        let reason = match self.apply("config_reloaded", loaded).await {
            Ok(policy) => {
                *self.reload_error.lock() = None;
                tokio::spawn(async move {
                    self.rebuilt(policy.generation).await;
                    self.reseal_logins(&policy).await;
                    self.metrics.reloads_done.inc();
                    tracing::info!("config reloaded");
                });
                return;
            }
            Err(reason) => reason,
        };
        let details = json!({ "reason": outside_text(&reason) });
        Event::new("config_reload_failed", Actor::default()).with(details).record(&self.audit);
        // The file that was refused may be one that a child can read.
        self.environment.sandbox.protect(&self.policy.load().config);
        // A fault elsewhere in the file must not keep a removed key alive.
        if let Some(rest) =
            listed.and_then(|listed| self.policy.load().config.without_removed_credentials(&listed))
        {
            match self.apply("rights_withdrawn", Ok(rest)).await {
                Ok(_) => {
                    tracing::warn!("the credentials and rights that the file no longer has were revoked")
                }
                Err(reason) => {
                    tracing::error!(
                        reason,
                        "the credentials and rights that the file no longer has still work"
                    )
                }
            }
        }
        tracing::error!(reason, "config not reloaded, so the old one stays");
        *self.reload_error.lock() = Some(reason);
        self.metrics.reloads_failed.inc();
    }

    /// `event` is what the audit log calls the change.
    async fn apply(
        &'static self,
        event: &'static str,
        loaded: Result<Config, String>,
    ) -> Result<Arc<Policy>, String> {
        let (config, before) = (loaded?, self.policy.load_full());
        let running = before.clone();
        let preparing = tokio::task::spawn_blocking(move || self.prepare(config, &running));
        let policy = Arc::new(preparing.await.map_err(|error| error.to_string())??);
        if self.audit.is_some() {
            let changes =
                policy_changes::of_config(&before.config, &policy.config, &self.needs_restart.lock());
            Event::new(event, Actor::default()).with(changes).record(&self.audit);
        }
        self.environment.sandbox.protect(&policy.config);
        self.take_secrets(&policy);
        self.budget.set_limit(policy.config.server.max_buffered);
        self.policy.store(policy.clone());
        self.publish(None);
        self.swapped.send_replace(());
        self.changed.notify_one();
        self.change_upstreams(&policy, &before);
        end_sessions_of_removed_keys(&policy, &before);
        self.cut_off_newly_blocked(&policy, &before);
        Ok(policy)
    }

    fn cut_off_newly_blocked(&'static self, policy: &Policy, before: &Policy) {
        let blocked = |policy: &Policy| policy.config.auth.as_ref().map(|auth| auth.blocked.clone());
        if blocked(policy) != blocked(before) {
            let identities = policy.identities.clone();
            self.cut_off(move |caller| caller != OPERATOR && identities.bans.blocks(caller));
        }
    }

    fn prepare(&self, mut config: Config, before: &Policy) -> Result<Policy, String> {
        let kept = config.keep_startup_settings(&before.config)?;
        check_commands(&config, &before.config)?;
        let policy = Policy::new(config, &self.environment, Some(before))?;
        if !kept.is_empty() {
            tracing::warn!(settings = kept.join(", "), "these changes need a restart");
        }
        *self.needs_restart.lock() = kept;
        for note in policy.config.notes.iter().filter(|note| !before.config.notes.contains(note)) {
            tracing::warn!(note, "check the config");
        }
        Ok(policy)
    }

    fn take_secrets(&self, policy: &Policy) {
        policy.config.cluster.iter().for_each(|settings| self.sealer.rotate(settings.secrets()));
        self.cluster.get().inspect(|cluster| _ = cluster.rekey());
    }

    /// Reading a login encrypts it again if its secret is no longer the first.
    pub(super) async fn reseal_logins(&self, policy: &Policy) {
        if policy.config.cluster.as_ref().is_some_and(|settings| !settings.other_secrets.is_empty()) {
            let logins = &self.environment.accounts.logins;
            for name in policy.config.upstreams.keys() {
                drop(logins.read(name).await);
            }
            if policy.config.auth.is_some() {
                match logins.reseal_all().await {
                    Ok(()) => tracing::info!("callers' logins are encrypted with cluster.secret"),
                    Err(error) => {
                        tracing::warn!(%error, "callers' logins may still need cluster.other_secrets")
                    }
                }
            }
        }
    }

    fn change_upstreams(&'static self, policy: &Policy, before: &Policy) {
        for source in before.sources.iter().filter(|source| !policy.has(source)) {
            let name = &**source.upstream.name();
            source.retired.cancel();
            let mut retired = self.retired.lock();
            retired.retain(|upstream| upstream.strong_count() > 0);
            retired.push(Arc::downgrade(&source.upstream));
            if let Some(next) = policy.source(name) {
                let is_kept = next.upstream.shares_sessions(&source.upstream);
                tracing::info!(
                    upstream = name,
                    "upstream {}",
                    if is_kept { "reconfigured" } else { "replaced" }
                );
            } else {
                tracing::info!(upstream = name, "upstream removed");
            }
        }
        for source in policy.sources.iter().filter(|source| !before.has(source)) {
            background::follow(self, source.clone());
        }
    }
}

fn end_sessions_of_removed_keys(policy: &Policy, before: &Policy) {
    let keys = before.config.auth.iter().flat_map(|auth| auth.keys.keys());
    let removed =
        keys.filter(|name| !policy.config.auth.as_ref().is_some_and(|auth| auth.keys.contains_key(*name)));
    for caller in removed.filter_map(|name| before.identities.by_key_name(name)) {
        policy.upstreams().for_each(|upstream| upstream.end_sessions_of(&caller.id));
    }
}

/// An upstream must not give way to a command that cannot start. One that was missing before holds up no reload.
fn check_commands(config: &Config, running: &Config) -> Result<(), String> {
    for (name, old) in &running.upstreams {
        let Some(Endpoint::Stdio(new)) = config.upstreams.get(name).map(|new| &new.endpoint) else {
            continue;
        };
        let was_missing = || matches!(&old.endpoint, Endpoint::Stdio(old) if old.command == new.command && !is_installed(old));
        if !is_installed(new) && !was_missing() {
            // The dashboard shows this, and a command may hold a secret.
            return Err(format!(
                "upstreams.{name}.command: there is no such program; check its name and PATH"
            ));
        }
    }
    Ok(())
}
