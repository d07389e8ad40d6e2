//! The gateway's own life: its start, its background work, changes of config, its gauges and its end.

mod background;
mod bans;
mod changes;
mod first_listings;
mod gauges;
mod key_use;
mod policy_changes;
mod quotas;
mod rebuild;
mod reload;
mod start;
mod stop;
