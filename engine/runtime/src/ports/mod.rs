//! The traits through which an embedder supplies time, calls and files.

pub(crate) mod clock;
pub(crate) mod executor;
pub(crate) mod workspace;
