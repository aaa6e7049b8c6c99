//! All that is done with a run's record afterwards: proving it, carrying it elsewhere, explaining it, and trying it
//! another way.

mod chain;
mod export;
mod export_file;
mod fork;
mod import;
mod provenance;
mod replay;
mod verify;
mod whatif;
mod why;

pub use export_file::ExportFile;
pub use fork::Fork;
pub use provenance::Source;
pub use replay::Variation;
pub use verify::Audit;
pub use whatif::{Difference, Milestone, WhatIf};
pub use why::{Explanation, Quote, Reason};
