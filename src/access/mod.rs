//! Who is calling, what they may use, and how much.

mod aliases;
mod arguments;
mod audience;
mod bans;
mod certificates;
mod identity;
mod jwks;
mod jwt;
mod last_key;
mod limits;
mod roles;
mod unambiguous;

pub use arguments::Conditions;
pub use audience::{ViewUrl, views};
pub use bans::Bans;
pub use certificates::ClientCertificate;
pub use identity::{ANONYMOUS, AuthFailure, Caller, Identities, OPERATOR, Proof, Rejected};
pub use jwt::issued::{AccessToken, Issued, at_millis};
pub use jwt::{strings, verify_with_key_set};
pub use last_key::LastKey;
pub use limits::{
    BudgetsLeft, CallInfo, CallLimits, Cap, ConcurrencyLimiter, KeyCache, Ledger, LimitKind, Limits, Permits,
    Refusal, SharedLimits, Waiter,
};
pub use roles::{Decision, Grant, Item, ItemKind, Pattern, Roles, Rule};
pub use unambiguous::check_repeats;
