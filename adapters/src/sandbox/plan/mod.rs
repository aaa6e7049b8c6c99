//! From what a call is for to the paths that it may use. Later rules here override earlier ones.

mod checkout;
mod credentials;
mod git_logins;

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::agent_state::Login;
use super::known_paths::{self, DEVICES, in_home};
use super::policy::{Access, Policy};
use super::readable_settings::ReadableSettings;
use super::variables::Variables;
use super::{Mechanism, Sandbox, TemporaryFolder, presets_of};
use crate::Preset;
use crate::git::logins::settings_files;
use crate::layout::{AGENT_SETTINGS, OWN_FOLDER, checkout_of, refuse_links, users_root};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Agent(Option<Preset>),
    Command,
    /// A command with `once` or `as_user`, which keeps the user's files and credentials.
    Publish,
    /// `worktree_setup`, which may copy from the checkout.
    Setup,
}

/// What one call needs. Paths are absolute, but for those that a mode has written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) sandbox: Sandbox,
    pub(crate) purpose: Purpose,
    pub(crate) workspace: PathBuf,
    pub(crate) git_folders: Vec<PathBuf>,
    pub(crate) may_read: Vec<String>,
    /// `.` is the whole workspace.
    pub(crate) may_write: Vec<String>,
    /// The user's ignored files and folders of which there is no copy.
    #[serde(with = "super::any_path::list")]
    pub(crate) uncopied: Vec<PathBuf>,
    pub(crate) artifacts: Option<PathBuf>,
    /// The parts of the store that are this call's own input.
    pub(crate) own_files: Vec<PathBuf>,
    /// The credential variables that the phase gives it.
    pub(crate) variables: Vec<String>,
    /// None if the network is open.
    pub(crate) hosts: Option<Vec<String>>,
    /// Its system calls that could change a file are to wait for [`Confined::take_tracing`](super::Confined::take_tracing)'s listener.
    #[serde(default)]
    pub(crate) is_traced: bool,
    /// The store's path or URL. It may have a password, so it is never written to a file.
    #[serde(skip, default = "store_of_supervisor")]
    pub(crate) store: String,
}

fn store_of_supervisor() -> String {
    std::env::var(crate::variables::STORE_VARIABLE).unwrap_or_default()
}

impl Request {
    pub(crate) fn new(sandbox: Sandbox, purpose: Purpose, workspace: PathBuf) -> Self {
        Self {
            sandbox,
            purpose,
            workspace,
            git_folders: Vec::new(),
            may_read: Vec::new(),
            may_write: Vec::new(),
            uncopied: Vec::new(),
            artifacts: None,
            own_files: Vec::new(),
            variables: Vec::new(),
            hosts: None,
            is_traced: false,
            store: String::new(),
        }
    }
}

pub(super) struct Plan {
    pub(super) policy: Policy,
    pub(super) variables: Variables,
    pub(super) logins: Vec<Login>,
    pub(super) readable_settings: ReadableSettings,
}

/// `words` is the program and its arguments.
pub(super) fn plan(
    request: &Request,
    words: &[String],
    variables: Variables,
    temporary: &TemporaryFolder,
) -> io::Result<Plan> {
    let publishes = request.purpose == Purpose::Publish;
    let mut plan = Plan {
        policy: Policy::new(if publishes { Access::Write } else { Access::Read }),
        variables,
        logins: Vec::new(),
        readable_settings: ReadableSettings::default(),
    };
    plan.variables.remove_store(&request.store);
    let git_settings = settings_files(&request.git_folders, &|name| plan.variables.get_os(name));
    let mut credentials = Vec::new();
    if !publishes {
        plan.isolate_system(request, words, temporary)?;
        plan.hide_checkout(request)?;
        plan.hide_git_logins(request, &git_settings, temporary)?;
        plan.hide_credentials(request, words);
        credentials = plan.policy.watched_logins.clone();
        plan.hide_sockets(request);
        for cache in known_paths::caches(&plan.variables) {
            plan.policy.set(cache, Access::Write);
        }
    }
    if request.sandbox.mechanism == Mechanism::Namespaces {
        plan.replace_ssh_settings(temporary)?;
    }
    for name in ["TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR"] {
        plan.variables.set(name, temporary.tmp());
    }
    plan.open_workspace(request)?;
    // The tracer copies those that such a command writes over.
    if !publishes || request.sandbox.is_untraced {
        plan.guard_uncopied(request);
    }
    if let Purpose::Agent(preset) = request.purpose {
        plan.give_agent_state(preset, &request.workspace, temporary)?;
    }
    plan.guard_engine(request, temporary)?;
    if !publishes {
        let can_copy = request.sandbox.mechanism == Mechanism::Namespaces;
        if can_copy {
            plan.copy_settings(git_settings.clone(), temporary)?;
        }
        plan.guard_later_logins(request, credentials, git_settings.clone());
        if !can_copy {
            plan.watch_settings(&git_settings);
        }
    }
    Ok(plan)
}

impl Plan {
    /// Gives the call its own temporary folders, and only the harmless devices.
    fn isolate_system(
        &mut self,
        request: &Request,
        words: &[String],
        temporary: &TemporaryFolder,
    ) -> io::Result<()> {
        let policy = &mut self.policy;
        policy.set("/dev", Access::Hidden);
        for device in DEVICES {
            policy.set(Path::new("/dev").join(device), Access::Write);
        }
        if request.sandbox.mechanism == Mechanism::Namespaces {
            policy.set("/tmp", Access::Replaced(temporary.tmp()));
            policy.set("/var/tmp", Access::Replaced(temporary.tmp()));
            let values = self.variables.0.values().filter_map(|value| value.to_str());
            let named = words
                .iter()
                .map(String::as_str)
                .chain(values)
                .flat_map(named_in_tmp);
            for path in named.chain(request.sandbox.named_in_tmp.iter().cloned()) {
                policy.reveal(path);
            }
            policy.reveal(users_root(&request.workspace));
            policy.reveal(crate::program::path()?);
        } else {
            for shared in ["/dev/shm", "/dev/pts", "/dev/ptmx", "/dev/fd"] {
                policy.rules.insert(shared.into(), Access::Write);
            }
        }
        Ok(())
    }

    /// In a user namespace root's files seem to belong to nobody, and ssh refuses to include such a file.
    fn replace_ssh_settings(&mut self, temporary: &TemporaryFolder) -> io::Result<()> {
        let (settings, copy) = ("/etc/ssh/ssh_config.d", temporary.path().join("ssh"));
        for entry in fs::read_dir(settings).into_iter().flatten().flatten() {
            fs::create_dir_all(&copy)?;
            if fs::copy(entry.path(), copy.join(entry.file_name())).is_ok() {
                self.policy.set(settings, Access::Replaced(copy.clone()));
            }
        }
        Ok(())
    }

    /// Adds the workspace, and the paths that the phase and the settings name.
    fn open_workspace(&mut self, request: &Request) -> io::Result<()> {
        let workspace = &request.workspace;
        for path in &request.sandbox.allowed.write {
            self.policy.set(path, Access::Write);
        }
        // A setting that names a folder above these must not make them writable.
        if request.purpose != Purpose::Publish {
            self.policy.forbid_writing(users_root(workspace));
        }
        self.policy.reveal(workspace);
        for path in &request.sandbox.allowed.read {
            self.policy.reveal(path);
        }
        for written in &request.may_read {
            self.policy.reveal(workspace.join(self.with_home(written)));
        }
        for written in request
            .may_write
            .iter()
            .filter(|_| request.purpose != Purpose::Publish)
        {
            let path = self.with_home(written);
            if path.is_relative() {
                // An earlier call may have left a link there.
                refuse_links(workspace, &path).map_err(io::Error::other)?;
            }
            let path = workspace.join(path);
            if !path.exists() {
                fs::create_dir_all(&path)?;
            }
            self.policy.set(path, Access::Write);
        }
        Ok(())
    }

    /// A setting or a phase that names a path inside the workspace still allows it.
    fn guard_uncopied(&mut self, request: &Request) {
        let workspace = &request.workspace;
        let of_phase = request.may_write.iter().map(|written| workspace.join(written));
        let named = request.sandbox.allowed.write.iter().cloned().chain(of_phase);
        let named = Vec::from_iter(named.filter(|path| path.starts_with(workspace) && path != workspace));
        for path in &request.uncopied {
            if !named.iter().any(|allowed| path.starts_with(allowed)) {
                self.policy.forbid_writing(path);
            }
        }
        if request.may_write.iter().any(|written| written == ".") {
            let inside = named
                .iter()
                .filter(|allowed| request.uncopied.iter().any(|path| allowed.starts_with(path)));
            inside.for_each(|allowed| self.policy.set(allowed, Access::Write));
        }
    }

    fn with_home(&self, written: &str) -> PathBuf {
        match (Path::new(written).strip_prefix("~"), self.variables.home()) {
            (Ok(inside), Some(home)) => home.join(inside),
            _ => written.into(),
        }
    }

    fn give_agent_state(
        &mut self,
        preset: Option<Preset>,
        workspace: &Path,
        temporary: &TemporaryFolder,
    ) -> io::Result<()> {
        for state in presets_of(preset).into_iter().filter_map(Preset::state) {
            let is_used = state.real_path(&self.variables).is_some_and(|real| real.exists());
            if preset.is_some() || (is_used && !state.moves_other_programs()) {
                let logins = state.copy(temporary.path(), &mut self.variables, &mut self.policy)?;
                self.logins.extend(logins);
                state.create_required_files(&self.variables, workspace);
            }
        }
        Ok(())
    }

    /// What no setting can give a call.
    fn guard_engine(&mut self, request: &Request, temporary: &TemporaryFolder) -> io::Result<()> {
        let (policy, workspace) = (&mut self.policy, &request.workspace);
        let mut read_only = request.sandbox.read_only.clone();
        read_only.push(crate::program::path()?);
        if request.purpose == Purpose::Publish {
            read_only.retain(|path| {
                request.sandbox.mechanism != Mechanism::Landlock || !path.starts_with(workspace)
            });
        } else {
            for git in &request.git_folders {
                policy.reveal(git);
            }
            read_only.extend(request.git_folders.iter().cloned());
            // Landlock would have to forbid new files beside these. It is used only for a worktree, whose copies have
            // no effect until a person applies them.
            if request.sandbox.mechanism != Mechanism::Landlock {
                read_only.extend([".git", OWN_FOLDER].map(|name| workspace.join(name)));
                if checkout_of(workspace).is_none() {
                    read_only.extend(AGENT_SETTINGS.map(|name| workspace.join(name)));
                }
            }
        }
        for path in read_only {
            policy.forbid_writing(path);
        }
        if let Some(artifacts) = &request.artifacts {
            policy.set(artifacts, Access::Write);
        }
        let spools = in_home(&self.variables, ".local/state/gatefold");
        for store in request.sandbox.hidden.iter().chain(&spools) {
            policy.set_all(store, Access::Hidden);
        }
        if request.purpose != Purpose::Publish {
            policy.set_all(temporary.parent(), Access::Hidden);
        }
        for path in &request.own_files {
            policy.set(path, Access::Read);
        }
        policy.set(temporary.path(), Access::Write);
        Ok(())
    }
}

/// The files and folders directly in `/tmp` that the text names, or names something in.
pub fn named_in_tmp(text: &str) -> impl Iterator<Item = PathBuf> {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-+@~".contains(c);
    let names = text
        .split("/tmp/")
        .skip(1)
        .filter_map(move |rest| rest.split(|c| !is_in_name(c)).next());
    // The last dot may end a sentence.
    let names = names
        .map(|name| name.trim_end_matches('.'))
        .filter(|name| !name.is_empty());
    names.map(|name| Path::new("/tmp").join(name))
}
