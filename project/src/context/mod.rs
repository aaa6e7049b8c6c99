//! An open project, the person who uses it, and where its runs have their files.

pub(crate) mod environment;
pub mod keeper;
pub mod machine;
mod person;
mod project;
mod run_files;
mod sandbox;
pub mod source;

pub use person::{Person, SigningKey};
pub(crate) use project::repository_of;
pub use project::{Project, ProjectOptions, Remarks, UnopenedProject};
pub use source::read_file_or_stdin;
