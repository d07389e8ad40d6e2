//! Views that are short of a tool, or empty, say why.
