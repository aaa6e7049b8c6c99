//! The programs that git's configuration has it run. They run outside the sandbox, so no call may change them.

use std::path::{Path, PathBuf};

use super::{Repository, fields};
use crate::error::{AdapterError, Result};
use crate::scripts_of;
use crate::walk::paths_in;

const FILTERS: &str = r"^(filter\..*\.(clean|smudge|process)|diff\..*\.textconv)$";

struct Filter {
    /// Whether the repository's own configuration has it.
    is_local: bool,
    setting: String,
    command: String,
}

impl Repository {
    fn filters(&self) -> Result<Vec<Filter>> {
        let found = self
            .git(&["config", "-z", "--show-scope", "--get-regexp", FILTERS])
            .output(1)?;
        let fields = Vec::from_iter(fields(&found.stdout).map(String::from_utf8_lossy));
        let filters = fields.chunks_exact(2).filter_map(|pair| {
            let (setting, command) = pair[1].split_once('\n')?;
            Some(Filter {
                is_local: pair[0] == "local" || pair[0] == "worktree",
                setting: setting.to_owned(),
                command: command.to_owned(),
            })
        });
        Ok(filters.collect())
    }

    pub(crate) fn has_own_filters(&self) -> Result<bool> {
        Ok(self.filters()?.iter().any(|filter| filter.is_local))
    }

    /// Settings that make a worktree's filters run the checkout's scripts, since a call can edit the worktree's copies.
    pub(super) fn filters_from(&self, checkout: &Path) -> Result<Vec<String>> {
        let mut filters = self.filters()?;
        filters.retain(|filter| {
            scripts_of(&filter.command, checkout)
                .iter()
                .any(|script| script.path.starts_with(checkout))
        });
        // Git reads `%` as the start of a placeholder in the commands of `clean` and `smudge`.
        let folder = checkout
            .to_string_lossy()
            .replace('\'', r"'\''")
            .replace('%', r#"'"$(printf '\45')"'"#);
        let enter = format!("unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd '{folder}' || exit; ");
        Ok(filters
            .iter()
            .map(|filter| format!("{}={enter}{}", filter.setting, filter.command))
            .collect())
    }

    /// The hooks, filter scripts and settings that are outside the git directory. Some may not exist.
    pub(crate) fn outside_files(&self) -> Vec<PathBuf> {
        let names = r"^(core\.(hookspath|excludesfile|attributesfile)|include\.path|includeif\..*\.path)$";
        let found = self
            .git(&["config", "-z", "--type=path", "--get-regexp", names])
            .run()
            .unwrap_or_default();
        let mut paths = Vec::new();
        for setting in fields(&found).map(String::from_utf8_lossy) {
            let Some((name, value)) = setting.split_once('\n') else {
                continue;
            };
            let base = if name.starts_with("include") {
                &self.common_dir
            } else {
                &self.root
            };
            // Husky's hooks in `_` run the scripts beside that folder.
            paths.push(base.join(value.trim_end_matches("/_")));
        }
        paths.extend(paths_in(&self.common_dir.join("hooks")).filter(|hook| hook.is_symlink()));
        for filter in self.filters().unwrap_or_default() {
            paths.extend(
                scripts_of(&filter.command, &self.root)
                    .into_iter()
                    .map(|script| script.path),
            );
        }
        let resolved = paths
            .into_iter()
            .map(|path| path.canonicalize().unwrap_or(path.components().collect()));
        // `/dev/null` turns the hooks off.
        resolved
            .filter(|path| !self.root.starts_with(path) && !path.starts_with("/dev"))
            .collect()
    }

    /// A call may have written the configuration of a submodule whose git directory is not inside ours.
    pub(super) fn refuse_filters_of(&self, submodule: &Self) -> Result<()> {
        if !submodule.common_dir.starts_with(&self.common_dir) && submodule.has_own_filters()? {
            let why = "this submodule's own .git folder names a filter, which an agent could have put there; check it, and \
                run `git submodule absorbgitdirs`";
            return Err(AdapterError::Unreadable(submodule.root.clone(), why));
        }
        Ok(())
    }
}
