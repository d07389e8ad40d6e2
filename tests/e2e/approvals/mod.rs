//! Calls that wait for a person to confirm or approve them.
