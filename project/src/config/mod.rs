//! Settings, the store's location, and what a run records of both.

mod agent_choice;
mod location;
mod policy;
mod private_credentials;
mod project_check;
mod run_config;
mod sandbox;
mod settings;

pub use agent_choice::AgentChoice;
pub use gatefold_adapters::SETTINGS_FILE;
pub use location::{STORE_FROM_PARENT, STORE_VARIABLE, StoreLocation};
pub(crate) use policy::Policy;
pub(crate) use private_credentials::{refuse_private_credential, refuse_secret_in_command};
pub use project_check::{propose_check, propose_set_up};
pub(crate) use run_config::{RunConfig, SavedEnvironment};
pub use sandbox::Switch;
pub(crate) use sandbox::{Given, SandboxConfig};
pub use settings::{Settings, user_settings_file};
