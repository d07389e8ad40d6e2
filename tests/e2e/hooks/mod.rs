//! Services that see calls and results, and allow, deny or replace them.
