//! Operations on a run's recorded history: verify, export, import, explain, fork and what-if.

mod chain;
mod counted;
mod export;
mod export_file;
mod fork;
mod import;
mod provenance;
mod replay;
mod verify;
mod whatif;
mod why;

pub use counted::{CountedEvents, Lineage};
pub use export::Attachment;
pub use export_file::ExportFile;
pub use fork::Fork;
pub use provenance::Source;
pub use replay::Variation;
pub use verify::Audit;
pub use whatif::{Difference, Milestone, WhatIf};
pub use why::{Explanation, Quote, Reason};
