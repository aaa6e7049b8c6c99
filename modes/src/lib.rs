//! Finds and loads mode files, reports errors in them, and checks their rules. The built-in modes are files
//! of the same format.
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

mod agent_file;
mod check;
mod diagnostic;
mod loader;
mod override_roles;
mod revision;
mod skill;
mod source;
mod standalone;
#[cfg(feature = "testing")]
pub mod testing;
mod world;

pub use check::{Answer, Bounds, check};
pub use diagnostic::{Document, LoadError};
pub use loader::{load, load_from, load_texts, load_with_role_modes};
pub use revision::read_revision;
pub use source::{mode_names, read_text};
pub use standalone::standalone;
pub use world::{Happening, Step};
