//! Settings, the store's location, and what a run records of both.

mod agent_choice;
mod location;
mod run_config;
mod settings;

pub use agent_choice::AgentChoice;
pub use location::{STORE_FROM_PARENT, STORE_VARIABLE, StoreLocation};
pub(crate) use run_config::{RunConfig, SavedEnvironment};
pub use settings::{SETTINGS_FILE, Settings, user_settings_file};
