//! Search with an embedding model or endpoint.
