//! How `find_tools` ranks by words.
