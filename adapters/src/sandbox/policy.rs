//! What a confined program may do, in terms that each mechanism can enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::any_path;

/// What may be done with a path and all that is below it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Access {
    Write,
    Read,
    Hidden,
    /// With namespaces, this writable folder or read-only file takes the path's place. Other mechanisms leave the path as it is.
    Replaced(#[serde(with = "any_path::one")] PathBuf),
    /// With namespaces, the path is a symbolic link to this one. It must be inside a hidden folder.
    Link(#[serde(with = "any_path::one")] PathBuf),
}

/// The rule for the longest matching path applies. `/` always has one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Policy {
    #[serde(with = "any_path::keys")]
    pub(super) rules: BTreeMap<PathBuf, Access>,
    /// Where the user's credentials are, or would be. With namespaces, what appears there during the call is hidden too.
    #[serde(with = "any_path::list")]
    pub(super) watched_logins: Vec<PathBuf>,
    /// The entries of read-only folders that have logins, or would lead to them. What the user puts there stays out of reach.
    #[serde(with = "any_path::list")]
    pub(super) pinned_logins: BTreeSet<PathBuf>,
    /// If set, the only network is these ports on the loopback address, which the supervisor serves.
    pub(super) ports: Option<Vec<u16>>,
}

impl Policy {
    pub(super) fn new(default: Access) -> Self {
        Self {
            rules: [(PathBuf::from("/"), default)].into(),
            watched_logins: Vec::new(),
            pinned_logins: BTreeSet::new(),
            ports: None,
        }
    }

    /// Does nothing if the path does not exist. The rule is for where the path leads, if it is a symbolic link.
    pub(super) fn set(&mut self, path: impl AsRef<Path>, access: Access) {
        if let Ok(path) = path.as_ref().canonicalize() {
            self.rules.insert(path, access);
        }
    }

    /// As [`set`](Self::set), and drops the rules below the path.
    pub(super) fn set_all(&mut self, path: impl AsRef<Path>, access: Access) {
        if let Ok(path) = path.as_ref().canonicalize() {
            self.rules.retain(|other, _| !other.starts_with(&path));
            self.rules.insert(path, access);
        }
    }

    /// Takes away the right to write, and reveals nothing that is hidden.
    pub(super) fn forbid_writing(&mut self, path: impl AsRef<Path>) {
        let Ok(path) = path.as_ref().canonicalize() else {
            return;
        };
        self.rules
            .retain(|other, access| *access != Access::Write || !other.starts_with(&path));
        if *self.access(&path) == Access::Write {
            self.rules.insert(path, Access::Read);
        }
    }

    /// Makes the path readable, and takes no right away.
    pub(super) fn reveal(&mut self, path: impl AsRef<Path>) {
        self.watched_logins
            .retain(|hidden| !path.as_ref().starts_with(hidden) || hidden.exists());
        if let Ok(path) = path.as_ref().canonicalize()
            && !matches!(self.access(&path), Access::Read | Access::Write)
        {
            self.rules.insert(path, Access::Read);
        }
    }

    pub(super) fn access(&self, path: &Path) -> &Access {
        self.rule_for(path).1
    }

    pub(super) fn rule_for<'p>(&self, path: &'p Path) -> (&'p Path, &Access) {
        let mut rules = path
            .ancestors()
            .filter_map(|above| Some((above, self.rules.get(above)?)));
        rules.next().unwrap_or((Path::new("/"), &Access::Hidden))
    }

    #[cfg(target_os = "linux")]
    pub(super) fn rules_below<'p>(&'p self, path: &'p Path) -> impl Iterator<Item = &'p Access> {
        let later = self
            .rules
            .range::<Path, _>((std::ops::Bound::Excluded(path), std::ops::Bound::Unbounded));
        later
            .take_while(move |(other, _)| other.starts_with(path))
            .map(|(_, access)| access)
    }

    /// Whether it is a `once` or `as_user` command's, which may write all that no rule names.
    pub(super) fn is_permissive(&self) -> bool {
        *self.access(Path::new("/")) == Access::Write
    }
}
