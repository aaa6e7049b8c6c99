//! Mode files: finding them, reading them, saying where they are wrong, and proving their rules. The built-in modes
//! are files of the same format.

mod check;
mod diagnostic;
mod loader;
mod recast;
mod source;
mod standalone;

pub use check::{Answer, Bounds, Happening, Step, check};
pub use diagnostic::{Document, LoadError};
pub use loader::{load, load_from, load_recast};
pub use source::{mode_names, read_text};
pub use standalone::standalone;
