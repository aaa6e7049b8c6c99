//! Mode files: finding them, reading them, and saying where they are wrong. The built-in modes are files of the
//! same format.

mod diagnostic;
mod loader;
mod recast;
mod source;
mod standalone;

pub use diagnostic::{Document, LoadError};
pub use loader::{load, load_from, load_recast};
pub use source::{mode_names, read_text};
pub use standalone::standalone;
