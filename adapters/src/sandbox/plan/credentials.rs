//! Hiding the user's credentials, and the servers that act for them.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Plan, Purpose, Request};
use crate::Preset;
use crate::git::logins::{git_folders_of, has_login};
use crate::sandbox::agent_credentials::{is_withheld_from_agents, own_texts};
use crate::sandbox::known_paths::{self, DATABASE_SOCKETS, SYSTEM_SOCKETS, in_home, resolved};
use crate::sandbox::policy::Access;
use crate::sandbox::readable_settings::LoginTest;
use crate::sandbox::{Mechanism, TemporaryFolder};
use crate::words::has_word;

/// A variable that sends an agent's requests to a cloud, and the credentials that it then needs: the prefix of their
/// variables, their folder, and the variable that may name a file.
const CLOUD_PROVIDERS: [(&str, &str, &str, &str); 4] = [
    (
        "CLAUDE_CODE_USE_BEDROCK",
        "AWS_",
        ".aws",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
    ),
    ("CLAUDE_CODE_USE_FOUNDRY", "AZURE_", ".azure", "AZURE_CONFIG_DIR"),
    (
        "CLAUDE_CODE_USE_VERTEX",
        "GOOGLE_",
        ".config/gcloud",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ),
    (
        "GOOGLE_GENAI_USE_VERTEXAI",
        "GOOGLE_",
        ".config/gcloud",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ),
];

impl Plan {
    pub(super) fn hide_credentials(&mut self, request: &Request, words: &[String]) {
        let variables = &self.variables;
        let mut given_prefixes = Vec::new();
        let mut given_paths = Vec::new();
        for (switch, prefix, folder, file) in CLOUD_PROVIDERS {
            let is_on = variables
                .get(switch)
                .is_some_and(|value| !["0", "false"].contains(&value));
            if is_on && matches!(request.purpose, Purpose::Agent(_)) {
                given_prefixes.push(prefix);
                given_paths.extend(in_home(variables, folder).into_iter().chain(variables.path(file)));
            }
        }
        for path in known_paths::credentials(variables) {
            if !given_paths.contains(&path) && !request.workspace.starts_with(&path) {
                self.hide(&path);
            }
        }
        for state in Preset::ALL.into_iter().filter_map(Preset::state) {
            for login in state.login_files(&self.variables) {
                self.hide(&login);
            }
        }
        let is_given = |name: &str| {
            let is_read =
                |word: &String| has_word(word, &format!("${name}")) || has_word(word, &format!("${{{name}"));
            given_prefixes.iter().any(|prefix| name.starts_with(prefix))
                || request
                    .variables
                    .iter()
                    .chain(&request.sandbox.allowed.variables)
                    .any(|given| given == name)
                || words.iter().any(is_read)
        };
        self.variables.remove_credentials(is_given);
        if let Purpose::Agent(preset) = request.purpose {
            let all = self.variables.clone();
            let texts = LazyCell::new(|| own_texts(preset, words, &request.workspace, &all));
            self.variables.0.retain(|name, value| {
                let name = name.to_string_lossy();
                !is_withheld_from_agents(&name, &value.to_string_lossy())
                    || is_given(&name)
                    || has_word(&texts, &name)
            });
        }
    }

    /// The user may log in during the call, which puts a token in one of these files. So the call gets them as they are now.
    pub(super) fn copy_settings(
        &mut self,
        mut files: BTreeSet<PathBuf>,
        temporary: &TemporaryFolder,
    ) -> io::Result<()> {
        files.extend(known_paths::settings_for_logins(&self.variables));
        for (number, file) in files.iter().enumerate() {
            let Ok(real) = file.canonicalize() else {
                self.hide(file);
                continue;
            };
            let is_read_only = |path| *self.policy.access(path) == Access::Read;
            if real.is_file()
                && real.ancestors().take(2).all(is_read_only)
                && let Ok(bytes) = fs::read(&real)
            {
                let copy = temporary.path().join(format!("settings-{number}"));
                fs::write(&copy, bytes)?;
                self.policy.set(real, Access::Replaced(copy));
            }
        }
        Ok(())
    }

    /// For a machine on which [`copy_settings`](Self::copy_settings) cannot work. Call after [`guard_later_logins`](Self::guard_later_logins).
    pub(super) fn watch_settings(&mut self, git_settings: &BTreeSet<PathBuf>) {
        let of_git = git_settings
            .iter()
            .map(|file| (file.clone(), Box::new(has_login) as LoginTest));
        let others = known_paths::moved_settings(&self.variables).map(|(file, words)| {
            (
                file,
                Box::new(move |file: &Path| known_paths::has_any_of(file, words)) as LoginTest,
            )
        });
        for (file, has_login) in of_git.chain(others) {
            let real = resolved(&file);
            let is_kept_out = !real.exists()
                && real
                    .ancestors()
                    .any(|path| self.policy.pinned_logins.contains(path));
            // If it has a login and is readable, the user has allowed that.
            if *self.policy.access(&real) == Access::Read && !is_kept_out && !has_login(&real) {
                self.readable_settings.add(real, has_login);
            }
        }
    }

    /// Call once the rules are complete. A login that the user makes or renews at one of these paths is then out of reach too.
    pub(super) fn guard_later_logins(
        &mut self,
        request: &Request,
        mut paths: Vec<PathBuf>,
        git_settings: BTreeSet<PathBuf>,
    ) {
        paths.extend(known_paths::settings_for_logins(&self.variables));
        let (home, mut gits) = (self.variables.home(), git_folders_of(&git_settings));
        let (with_login, others): (Vec<_>, Vec<_>) =
            git_settings.into_iter().partition(|file| has_login(file));
        paths.extend(with_login.iter().cloned());
        paths.extend(
            others
                .into_iter()
                .filter(|file| home.as_ref().is_some_and(|home| file.starts_with(home))),
        );
        let policy = &mut self.policy;
        // A call should see these change, so git's folder is pinned only if it has a login already.
        let may_be_pinned = |login: &PathBuf| {
            let Some(folder) = login.parent().filter(|folder| folder.parent().is_some()) else {
                return false;
            };
            let mut live = request.git_folders.iter().chain([&request.workspace]);
            let is_gits = || {
                let is_login = with_login.contains(login)
                    || (login.is_file() && *policy.access(login) == Access::Hidden);
                is_login && gits.contains(folder)
            };
            *policy.access(folder) == Access::Read
                && (!live.any(|live| folder.starts_with(live)) || is_gits())
        };
        let mut logins = BTreeSet::new();
        for path in paths {
            let real = resolved(&path);
            if !real.exists() || matches!(policy.access(&real), Access::Hidden | Access::Replaced(_)) {
                let link = path
                    .is_symlink()
                    .then(|| resolved(&path.with_file_name("")).join(path.file_name().unwrap_or_default()));
                let first_missing = real
                    .ancestors()
                    .find(|entry| entry.parent().is_some_and(Path::is_dir));
                logins.extend(link.into_iter().chain(first_missing.map(Path::to_owned)));
            }
        }
        logins.retain(may_be_pinned);
        // A worktree's HEAD, a submodule's and the repository's refs must all be of one age.
        if logins
            .iter()
            .any(|login| login.parent().is_some_and(|folder| gits.contains(folder)))
        {
            gits.retain(|git| *policy.access(git) == Access::Read);
            logins.extend(gits.iter().map(|git| git.join("config.lock")));
        }
        policy.pinned_logins = logins;
    }

    pub(super) fn hide_sockets(&mut self, request: &Request) {
        let mut harmless = SYSTEM_SOCKETS.to_vec();
        // A database may trust whoever connects to its socket.
        if request.hosts.is_none() && !request.store.contains("://") {
            harmless.extend(DATABASE_SOCKETS);
        }
        let sockets = known_paths::sockets(&self.variables);
        for socket in sockets.iter().filter_map(|socket| socket.canonicalize().ok()) {
            let is_harmless = harmless.iter().any(|folder| socket.starts_with(folder));
            let overlaps_workspace =
                socket.starts_with(&request.workspace) || request.workspace.starts_with(&socket);
            // A mount can only hide a socket. The other mechanisms allow only those that may be written.
            match request.sandbox.mechanism {
                Mechanism::Namespaces if !is_harmless && !overlaps_workspace => self.hide(&socket),
                Mechanism::Landlock | Mechanism::Seatbelt if is_harmless => {
                    self.policy.set(socket, Access::Write)
                }
                _ => {}
            }
        }
    }

    pub(super) fn hide(&mut self, path: &Path) {
        match path.canonicalize() {
            Ok(real) if real.starts_with("/dev") => return,
            Ok(real) if matches!(self.policy.access(&real), Access::Read | Access::Write) => {
                self.policy.rules.insert(real, Access::Hidden);
            }
            Err(_) if path.is_symlink() => return self.policy.watched_logins.push(resolved(path)),
            _ => {}
        }
        self.policy.watched_logins.push(path.to_owned());
    }
}
