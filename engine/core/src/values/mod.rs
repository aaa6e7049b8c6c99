//! The small types that everything else is built from.

pub(crate) mod address;
pub(crate) mod ids;
pub(crate) mod input;
pub(crate) mod limits;
pub(crate) mod text;
pub(crate) mod time;
