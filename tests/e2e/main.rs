//! Black-box tests: the real binary, between mock upstreams and raw clients.
//!
//! `TOOLCRIB_BIN` names another build to test. `E2E_CASE` keeps only the cases of a matrix whose label
//! contains it, as in `E2E_CASE=LegacyStdio`.

#![cfg(unix)]

mod support;

mod access;
mod accounts;
mod add;
mod agents;
mod approvals;
mod arguments;
mod audit;
mod bad_clients;
mod bad_upstreams;
mod bans;
mod breaker;
mod built_in;
mod cancellation;
mod catalog;
mod causes;
mod changes;
mod children;
mod client_files;
mod closing;
mod cluster;
mod commands;
mod content;
mod credentials;
mod dashboard;
mod drain;
mod embeddings;
mod eras;
mod fidelity;
mod functions;
mod groups;
mod guidance;
mod handshakes;
mod hidden;
mod hooks;
mod http;
mod identities;
mod imports;
mod keys;
mod laptop;
mod limits;
mod logging;
mod login;
mod logins;
mod lost_state;
mod metrics;
mod network;
mod overload;
mod pages;
mod pins;
mod providers;
mod questions;
mod quotas;
mod rebuilds;
mod references;
mod reload;
mod replicas;
mod resources;
mod restarts;
mod restrictions;
mod revocation;
mod sandbox;
mod saved;
mod seams;
mod search;
mod secrets;
mod sessions;
mod sign_in;
mod skills;
mod slow_readers;
mod stdio;
mod stuck_children;
mod tasks;
mod tls;
mod tokens;
mod traces;
mod untidy;
mod variable_files;
mod views;
mod workspaces;
