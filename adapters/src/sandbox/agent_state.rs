//! A private copy of an agent program's state folder.
//!
//! The real folder has settings, hooks and extensions, which run later outside the sandbox. So each call gets a copy
//! that is thrown away. Only its conversations and a refreshed login reach the real folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use super::known_paths::in_home;
use super::policy::{Access, Policy};
use super::variables::Variables;
use crate::agents::StateFolder;
use crate::layout::refuse_links;
use crate::walk::paths_in;

/// A larger file is a history or a database, and not a setting.
const MOST_BYTES: u64 = 1 << 20;

impl StateFolder {
    pub(super) fn real_path(&self, variables: &Variables) -> Option<PathBuf> {
        match variables.path(self.variable) {
            Some(moved) => Some(moved.join(self.below_variable)),
            None => Some(variables.home()?.join(self.in_home)),
        }
    }

    pub(super) fn moves_other_programs(&self) -> bool {
        self.variable.starts_with("XDG_")
    }

    pub(super) fn login_files(&self, variables: &Variables) -> Vec<PathBuf> {
        let real = self.real_path(variables);
        real.iter()
            .flat_map(|real| self.logins.iter().map(|name| real.join(name)))
            .collect()
    }

    /// Makes the copy below `parent`, and points the program at it.
    pub(super) fn copy(
        &self,
        parent: &Path,
        variables: &mut Variables,
        policy: &mut Policy,
    ) -> io::Result<Vec<Login>> {
        let Some(real) = self.real_path(variables) else {
            return Ok(Vec::new());
        };
        let own_cache = |name: &str| in_home(variables, &format!(".cache/gatefold/{}", name.to_lowercase()));
        let mut conversations = real.join(self.conversations);
        if self.has_programs_among_conversations {
            conversations = own_cache(self.variable).unwrap_or(parent.join("conversations"));
        }
        let caches = Vec::from_iter(
            self.caches
                .iter()
                .filter_map(|(name, file)| Some((name, own_cache(name)?, file))),
        );
        for folder in self
            .other_folders
            .iter()
            .filter_map(|folder| in_home(variables, folder))
        {
            fs::create_dir_all(folder)?;
        }
        fs::create_dir_all(&conversations)?;
        policy.set(&conversations, Access::Write);
        // The name of the Keychain item that has the login depends on the folder's path.
        if cfg!(target_os = "macos") && self.uses_keychain {
            return Ok(Vec::new());
        }
        let root = parent.join(self.variable.to_lowercase());
        let copy = root.join(self.below_variable);
        fs::create_dir_all(&copy)?;
        symlink(&conversations, copy.join(self.conversations))?;
        for name in self
            .settings_folders
            .iter()
            .filter(|name| real.join(name).exists())
        {
            symlink(real.join(name), copy.join(name))?;
        }
        for path in self.settings_files(&real) {
            fs::copy(&path, copy.join(path.file_name().unwrap_or_default()))?;
        }
        // The program looks for these in the home folder, or else in the folder that the variable names.
        if let (None, Some(home)) = (variables.path(self.variable), variables.home()) {
            for name in self.beside.iter().filter(|name| home.join(name).exists()) {
                if home.join(name).is_dir() {
                    symlink(home.join(name), root.join(name))?;
                } else {
                    fs::copy(home.join(name), root.join(name))?;
                }
            }
        }
        if self.moves_other_programs() {
            let entries = fs::read_dir(real.with_file_name(""))?.flatten();
            for entry in entries.filter(|entry| entry.file_name() != self.below_variable) {
                symlink(entry.path(), root.join(entry.file_name()))?;
            }
        }
        for (name, folder, file) in caches {
            // An empty value asks for a cache of the call's own, in its copy.
            if variables
                .0
                .get(std::ffi::OsStr::new(name))
                .is_some_and(|value| value.is_empty())
            {
                variables.remove(name);
                continue;
            }
            fs::create_dir_all(&folder)?;
            policy.set(&folder, Access::Write);
            variables.set(name, folder.join(file));
        }
        variables.set(self.variable, root);
        let logins = self.logins.iter().filter(|name| real.join(name).exists());
        logins.map(|name| Login::new(&real, &copy, name)).collect()
    }

    pub(super) fn create_required_files(&self, variables: &Variables, workspace: &Path) {
        for (name, text) in self.required_files {
            let in_workspace = refuse_links(workspace, Path::new(name))
                .ok()
                .map(|()| workspace.join(name));
            for path in in_home(variables, name).into_iter().chain(in_workspace) {
                // It fails if the file is there or its folder is not, and then nothing is needed.
                let _ = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
            }
        }
    }

    /// The small files at the top of the folder. Any of them may be a setting or be included by one.
    pub(super) fn settings_files(&self, real: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let paths = paths_in(real);
        paths.filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_state = name.contains(".sqlite")
                || name.contains(".db")
                || name.ends_with(".jsonl")
                || name.ends_with(".lock");
            !is_state
                && path
                    .metadata()
                    .is_ok_and(|about| about.is_file() && about.len() <= MOST_BYTES)
        })
    }
}

/// A login file that is kept the same in the copy and in the real folder. A refresh token works only once, so a
/// refresh that stayed in either would log the other out.
pub(super) struct Login {
    real: PathBuf,
    /// Held open, since the program could put a link in the folder's place.
    copy_folder: File,
    name: &'static str,
    /// What both had when they were last the same.
    agreed: Vec<u8>,
}

impl Login {
    fn new(real: &Path, copy: &Path, name: &'static str) -> io::Result<Self> {
        Ok(Self {
            real: real.join(name).canonicalize()?,
            copy_folder: File::open(copy)?,
            name,
            agreed: fs::read(copy.join(name))?,
        })
    }

    fn open_copy(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.copy_folder, self.name, flags, Mode::empty())?.into())
    }

    pub(super) fn synchronise(&mut self) -> io::Result<()> {
        let real = fs::read(&self.real)?;
        if real != self.agreed && serde_json::from_slice::<Value>(&real).is_ok() {
            self.open_copy(OFlags::WRONLY | OFlags::TRUNC)?.write_all(&real)?;
            self.agreed = real;
            return Ok(());
        }
        let mut copy = Vec::new();
        self.open_copy(OFlags::RDONLY)?
            .take(MOST_BYTES)
            .read_to_end(&mut copy)?;
        if copy != self.agreed
            && is_refresh(
                &serde_json::from_slice(&self.agreed)?,
                &serde_json::from_slice(&copy)?,
            )
        {
            let mut draft = tempfile::NamedTempFile::new_in(self.real.with_file_name(""))?;
            draft.write_all(&copy)?;
            draft.as_file().sync_all()?;
            draft.persist(&self.real)?;
            self.agreed = copy;
        }
        Ok(())
    }
}

/// Whether `new` keeps every entry of `old`, and has no new command. pi runs a value that begins with `!`.
fn is_refresh(old: &Value, new: &Value) -> bool {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else {
        return false;
    };
    let known = commands_in(old);
    before.keys().all(|key| after.contains_key(key))
        && commands_in(new).iter().all(|command| known.contains(command))
}

fn commands_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if text.starts_with('!') => vec![text],
        Value::Array(items) => items.iter().flat_map(commands_in).collect(),
        Value::Object(fields) => fields.values().flat_map(commands_in).collect(),
        _ => Vec::new(),
    }
}
