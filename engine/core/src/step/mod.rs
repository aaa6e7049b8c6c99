//! The steps that need texts. Their results enter the log as observations, so the machine itself never reads
//! a text, and an audit can take them again and compare.

mod context;
mod pool;
mod prepare;
mod prompt;
mod reply;

pub use pool::BudgetPool;
pub use prepare::prepare;
pub use prompt::render_history;
pub use reply::{read_replies, read_reply, read_wave};
