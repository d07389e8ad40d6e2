//! The adapters, one for each interface. An adapter decodes its client's message, enters the call path, and encodes
//! what comes back. It holds no rule about calls.

mod a2a;
mod connecting;
mod era;
mod errors;
mod function;
mod hello;
mod legacy;
mod legacy_http;
mod mcp;
mod methods;
mod modern;
mod replica;
