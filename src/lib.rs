//! toolcrib puts many MCP servers behind one URL and shows each caller the few tools that it needs.
//!
//! The library exists for the `toolcrib` binary and its tests. It is not a stable API.

pub mod access;
pub mod budget;
pub mod catalog;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod embeddings;
pub mod front;
pub mod gateway;
pub mod generator;
pub mod login;
pub mod net;
pub mod oauth;
pub mod pace;
pub mod pipe;
pub mod poll;
pub mod setup;
pub mod store;
pub mod telemetry;
pub mod threads;
pub mod trust;
pub mod turns;
pub mod upstream;
pub mod view;
pub mod wire;
