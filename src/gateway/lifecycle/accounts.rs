//! Applies the changes of callers' accounts that any replica or command has announced.

use crate::gateway::parts::Gateway;
use crate::store::Change;

pub(super) fn apply(gateway: &Gateway, change: &Change) {
    let policy = gateway.policy.load();
    match change {
        Change::Account { caller, upstream } => {
            policy.source(upstream).inspect(|source| source.upstream.forget_account(caller));
            gateway.people.forget_account(caller, upstream);
        }
        Change::Missed => {
            policy.upstreams().for_each(|upstream| upstream.doubt_accounts());
            gateway.people.forget_all_accounts();
        }
        Change::Revoked { .. } => {}
    }
}
