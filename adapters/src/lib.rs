//! The engine's adapters: supervised agent programs and shell commands, git checkouts, and the hosts in which
//! an interactive agent leads a run.
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

mod agents;
pub mod analysis;
mod checkout;
mod env_files;
mod environment;
mod error;
mod files_in_caches;
mod folder_cache;
mod git;
pub mod hosts;
mod install_records;
mod json;
mod layout;
mod process;
pub mod program;
pub mod sandbox;
mod scripts;
mod seen_credentials;
mod signature;
mod spool;
#[cfg(feature = "testing")]
pub mod testing;
mod trash;
mod trust;
pub mod variables;
mod vault;
mod walk;
mod words;
mod workspace;
mod writes;

use agents::{ACP_CLIENT_COMMAND, run_acp_client};
pub use agents::{Agent, Preset, Price, RoleAgents};
pub use checkout::Checkout;
pub use env_files::with_env_files;
pub use environment::Environment;
pub use error::{AdapterError, MOVE_THE_LOGIN};
pub use git::{Candidate, Change, Merge, Replacement, Repository, SnapshotPack};
pub use layout::{AGENT_SETTINGS, SETTINGS_FILE};
pub use process::{CALL_VARIABLE, CommitChecker, ProcessExecutor, Summariser};
use process::{SUPERVISOR_COMMAND, supervise};
pub use scripts::{Script, scripts_of, scripts_of_check};
pub use signature::Signer;
pub use trash::TrashFolder;
pub use vault::Vault;
pub use workspace::{ForCall, PrivateCredentials, Protection, RunWorkspace, fingerprint};
