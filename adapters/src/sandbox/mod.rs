//! Confining a call with the operating system's own mechanisms.
//!
//! [`plan`] works out a [`Policy`](policy::Policy), which says what may be done with each path. The launcher, which is
//! this program started again, applies the policy to itself and then starts the call's program.

mod agent_credentials;
mod agent_state;
mod any_path;
mod confined;
mod denials;
mod known_paths;
#[cfg(target_os = "linux")]
mod landlock;
mod launcher;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod pinned_folders;
mod plan;
mod policy;
mod probe;
mod proxy;
mod readable_settings;
#[cfg(target_os = "linux")]
mod remounts;
mod seatbelt;
mod temporary;
mod tool_channel;
mod variables;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub use agent_credentials::is_withheld_from_agents;
pub(crate) use confined::Confined;
pub(crate) use denials::{NO_COPY, Suspects};
pub use known_paths::is_sensitive;
pub(crate) use launcher::{LAUNCHER_COMMAND, launch};
pub use plan::named_in_tmp;
pub(crate) use plan::{Purpose, Request};
pub use probe::Needs;
#[cfg(feature = "testing")]
pub(crate) use proxy::Asked;
use serde::{Deserialize, Serialize};
pub(crate) use temporary::TemporaryFolder;
pub use tool_channel::ToolChannel;

use crate::Preset;

/// Tests set this variable to use only what an older kernel has.
const LANDLOCK_ABI_LIMIT: &str = "GATEFOLD_LANDLOCK_ABI";

/// How the operating system confines a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    /// Linux's mount, process and network namespaces.
    Namespaces,
    /// Linux's Landlock. It cannot keep a path read-only inside a writable folder.
    Landlock,
    /// macOS's `sandbox-exec`.
    Seatbelt,
}

impl std::fmt::Display for Mechanism {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The settings' `[allow]` table: what calls get beyond the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allowed {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Credential variables that calls keep.
    pub variables: Vec<String>,
    /// Hosts that an agent's program needs, even in a phase that names `hosts`.
    pub hosts: Vec<String>,
}

/// What confines all the calls of one run on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    pub mechanism: Mechanism,
    pub allowed: Allowed,
    /// The stores. No setting lets a call read them.
    pub hidden: Vec<PathBuf>,
    /// The settings and mode files. No setting lets a call write them.
    pub read_only: Vec<PathBuf>,
    /// The files and folders directly in `/tmp` that the goal names.
    pub named_in_tmp: Vec<PathBuf>,
    /// What a command in a worktree still sees of the checkout: installed packages and local settings.
    #[serde(with = "any_path::list")]
    pub kept_of_checkout: Vec<PathBuf>,
    /// The run commits in the user's checkout, so a change whose writer is unknown must not count as the run's.
    pub commits_in_place: bool,
    /// This machine cannot trace a call's writes, and the run can do without that.
    #[serde(default)]
    pub is_untraced: bool,
}

impl Sandbox {
    fn new(mechanism: Mechanism) -> Self {
        Self {
            mechanism,
            allowed: Allowed::default(),
            hidden: Vec::new(),
            read_only: Vec::new(),
            named_in_tmp: Vec::new(),
            kept_of_checkout: Vec::new(),
            commits_in_place: false,
            is_untraced: false,
        }
    }

    /// Runs `worktree_setup`, with all its output going to `output`. `shell` must inherit no variable.
    pub fn run_setup(
        self,
        shell: &Command,
        worktree: &Path,
        git_folders: Vec<PathBuf>,
        store: &OsStr,
        output: File,
    ) -> io::Result<Option<ExitStatus>> {
        let mut request = Request::new(self, Purpose::Setup, worktree.to_owned());
        request.git_folders = git_folders;
        request.store = store.to_string_lossy().into_owned();
        request.may_write = vec![".".into()];
        let stdio = (
            File::open("/dev/null")?,
            output.try_clone()?.into(),
            output.into(),
        );
        Ok(Confined::start(&request, worktree, shell, stdio)?.wait())
    }
}

/// The presets whose programs an agent may start. A plain command may be a wrapper around any of them.
fn presets_of(preset: Option<Preset>) -> Vec<Preset> {
    preset.map_or(Preset::ALL.to_vec(), |preset| vec![preset])
}
