//! The recipes of the manual.
