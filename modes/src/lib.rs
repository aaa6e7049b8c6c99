//! Mode files: finding them, reading them, and saying where they are wrong. The built-in modes are files of the
//! same format.

mod diagnostic;
mod loader;
mod source;

pub use diagnostic::LoadError;
pub use loader::load;
pub use source::{built_in_modes, read_text};
