//! The steps that need texts. Their results enter the log as observations, so the machine never reads a text,
//! and an audit can repeat the steps and compare.

mod context;
mod excerpt;
mod pool;
mod prepare;
mod prompt;
mod reply;
mod revision;

pub use excerpt::output_file;
pub use pool::BudgetPool;
pub use prepare::prepare;
pub use prompt::render_history;
pub use reply::{read_recorded, read_reply, read_wave};
pub use revision::{RevisionToRead, revision_to_read};
