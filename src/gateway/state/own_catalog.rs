//! Picks the snapshot that a caller is served from: the shared one, or the overlay that fits their accounts.

use std::sync::Arc;

use arc_swap::Guard;

use super::core::Core;
use super::people::Found;
use super::snapshot::{Scope, Snapshot};
use crate::access::{AuthFailure, Caller};
use crate::catalog::has_prefix;
use crate::gateway::incoming::{Reader, principal};
use crate::view::{Declaration, Prospect};
use crate::wire::RpcError;

impl Core {
    /// The caller's snapshot, unless that must be [prepared](Self::prepare_for) first. With `is_fresh`, it must also be
    /// prepared if one of their accounts is due to be read.
    #[inline]
    pub fn prepared_for(&self, caller: &Caller, is_fresh: bool) -> Option<Guard<Arc<Snapshot>>> {
        let shared = self.current();
        let Some(overlays) = shared.overlays.as_ref().filter(|_| may_have_accounts(caller)) else {
            return Some(shared);
        };
        Some(match self.people.find(overlays, &caller.id, is_fresh)? {
            Found::Shared => shared,
            Found::Overlay(overlay) => Guard::from_inner(overlay),
        })
    }

    /// For a quick look after a request has been resolved.
    pub fn current_for(&self, caller: &Caller) -> Guard<Arc<Snapshot>> {
        self.prepared_for(caller, false).unwrap_or_else(|| self.current())
    }

    pub fn scope(&self, caller: &Caller, declared: &Declaration) -> Result<Scope, RpcError> {
        Scope::new(self.current_for(caller), caller, declared)
    }

    /// Reads the caller's accounts, as far as they could matter to this view or to the tool or prompt of this `name`.
    pub async fn prepare_for(
        &'static self,
        reader: Reader<'_>,
        declared: &Declaration,
        name: Option<&str>,
    ) -> Arc<Snapshot> {
        let (shared, caller) = (self.snapshot(), reader.caller);
        if shared.overlays.is_none() || !may_have_accounts(caller) {
            return shared;
        }
        let config = &shared.policy.config;
        let name =
            name.filter(|name| config.upstreams.values().any(|upstream| has_prefix(name, &upstream.prefix)));
        let matters = |upstream: &str| {
            let prospect = Prospect { config, upstream };
            prospect.is_in_view(&caller.grant, declared) && name.is_none_or(|name| prospect.may_own(name))
        };
        self.people.read(&shared, reader, matters, name.is_none()).await;
        self.people.catalog(self.snapshot(), &caller.id, &self.metrics).await
    }

    /// As [`reauthorize`](Self::reauthorize), with the caller's own snapshot.
    pub async fn reauthorize_own(
        &'static self,
        caller: &Arc<Caller>,
    ) -> Result<(Arc<Caller>, Arc<Snapshot>), AuthFailure> {
        let (caller, shared) = self.reauthorize(caller).await?;
        let own = self.people.catalog(shared, &caller.id, &self.metrics).await;
        Ok((caller, own))
    }
}

fn may_have_accounts(caller: &Caller) -> bool {
    principal(caller, None).may_have_accounts()
}
