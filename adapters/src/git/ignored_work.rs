//! What agents have written where git does not look. A check may have passed because of it.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use gatefold_core::{Baseline, Time, millis};
use walkdir::WalkDir;

use super::Snapshots;
use super::private_files::name_of;
use super::untracked::{MOST_IGNORED, is_generated, is_source};
use crate::error::Result;
use crate::files_in_caches::files_by_hand_in_cache;
use crate::install_records::{files_recorded_in, install_records};
use crate::layout::OWN_FOLDER;
use crate::walk::{
    changed_at, files_below, has_extension, has_packages, is_by_product, is_cache, is_hidden, is_manifest,
    is_named_like_output, is_only_for_tools, package_manifest, written_at,
};

/// Deep enough for `lib/python3.N/site-packages/NAME`.
const PACKAGE_DEPTH: usize = 4;
const MOST_PACKAGE_FILES: usize = 200_000;

/// The ignored files that agents had written when a command began, and how many calls of agents there had been.
const OF_AGENTS: &str = "ignored-files-of-agents";
const AGENT_CALLS: &str = "searched-agent-calls";
/// No build makes these, but a test may need one.
const DATA_EXTENSIONS: &str = "csv db sqlite sqlite3";
/// What marks a folder that a build system has configured.
const CONFIGURED_SIGNS: [&str; 3] = ["CMakeCache.txt", "Makefile", "build.ninja"];
/// A project's own `postinstall` script, such as patch-package, runs after the installer has written its record.
const POSTINSTALL: Duration = Duration::from_secs(10);

impl Snapshots {
    /// Call before each command. Once it has written to a file, as to a database, the file's times no longer show the agent.
    pub(crate) fn note_files_of_agents(
        &self,
        baseline: &Baseline,
        find: impl FnOnce() -> Result<Vec<PathBuf>>,
    ) -> Result<()> {
        let calls = baseline.agent_calls.len().to_string();
        if baseline.agent_calls.is_empty() || self.note(AGENT_CALLS).as_ref() == Some(&calls) {
            return Ok(());
        }
        let mut files = find()?;
        // A command that writes build output makes it anew.
        files.retain(|file| {
            let is_built = file.ancestors().skip(1).any(is_named_like_output);
            !is_built || has_extension(file, DATA_EXTENSIONS)
        });
        let names = files.iter().take(MOST_IGNORED).map(|file| name_of(file));
        self.update_note(OF_AGENTS, |known: &mut BTreeSet<String>| known.extend(names))?;
        self.set_note(AGENT_CALLS, &calls)
    }

    /// `tree` has the present files. A folder of build output or of packages is one entry.
    pub(crate) fn ignored_work_of_agents(&self, baseline: &Baseline, tree: &str) -> Result<Vec<PathBuf>> {
        if baseline.agent_calls.is_empty() {
            return Ok(Vec::new());
        }
        let is_written = |path: &Path| changed_at(path).is_some_and(|time| baseline.had_agent_at(time));
        let is_made = |path: &Path| {
            let made = path.symlink_metadata().and_then(|about| about.created()).ok();
            made.and_then(|made| made.duration_since(UNIX_EPOCH).ok())
                .is_some_and(|since| baseline.had_agent_at(Time(millis(since))))
        };
        let (tops, mut declared) = (self.ignored_paths()?, None);
        let mut found = self.ignored_files(tree, tops.clone(), |entry| is_written(entry.path()))?;
        for top in tops.iter().map(PathBuf::from_iter) {
            let folder = self.root.join(&top);

            let has_work = if top.starts_with(OWN_FOLDER) || !is_generated(&folder) {
                false
            } else if is_cache(&folder) {
                files_by_hand_in_cache(&self.root, &top)
                    .iter()
                    .any(|file| is_written(&self.root.join(file)))
            } else if has_packages(&folder) {
                let entries = WalkDir::new(&folder)
                    .follow_root_links(false)
                    .min_depth(1)
                    .max_depth(if folder.ends_with("node_modules") {
                        1
                    } else {
                        PACKAGE_DEPTH
                    });
                let new = entries
                    .into_iter()
                    .flatten()
                    .filter(|entry| is_package(entry.path()) && is_made(entry.path()));
                let names =
                    BTreeSet::from_iter(new.filter_map(|entry| words(entry.file_name().to_str()?).next()));
                if !names.is_empty() && declared.is_none() {
                    declared = Some(self.words_of_manifests(tree)?);
                }
                // One declared package brings others along.
                let is_undeclared =
                    !names.is_empty() && declared.as_ref().is_some_and(|words| names.is_disjoint(words));
                is_undeclared || has_edited_file(&folder, baseline, is_made)
            } else {
                (!is_only_for_tools(&folder) && is_made(&folder)) || has_written_output(&folder, is_written)
            };
            found.extend(has_work.then_some(top));
        }
        let noted = self.json_note::<Vec<PathBuf>>(OF_AGENTS).unwrap_or_default();
        let (in_tree, known) = (self.paths_of(tree)?, BTreeSet::from_iter(found.clone()));
        found.extend(noted.into_iter().filter(|file| {
            self.root.join(file).exists()
                && !in_tree.has(file)
                && !file.ancestors().any(|top| known.contains(top))
        }));
        Ok(found)
    }

    fn words_of_manifests(&self, tree: &str) -> Result<BTreeSet<String>> {
        let manifests = self.files_of(tree)?.into_iter().filter(|file| is_manifest(file));
        let texts = manifests.filter_map(|file| fs::read(self.root.join(file)).ok());
        Ok(texts
            .flat_map(|text| Vec::from_iter(words(&String::from_utf8_lossy(&text))))
            .collect())
    }
}

/// Whether a file that a check may read `is_written` in this folder of build output.
fn has_written_output(folder: &Path, is_written: impl Fn(&Path) -> bool) -> bool {
    // The check cannot run without a folder that CMake or Meson has configured, and each build writes there.
    let is_tools =
        is_only_for_tools(folder) || CONFIGURED_SIGNS.iter().any(|sign| folder.join(sign).exists());
    let may_be_read = |file: &Path| is_source(file) || (!is_tools && !is_by_product(folder, file));
    let mut files = files_below(folder, |_| true).take(MOST_IGNORED);
    files.any(|file| may_be_read(&file) && is_written(&folder.join(&file)))
}

/// Whether an agent has written a source file or a manifest among these packages, other than by installing its package.
fn has_edited_file(packages: &Path, baseline: &Baseline, is_made: impl Fn(&Path) -> bool) -> bool {
    // A new link from a package store changes only a file's change time, so that would not do.
    let is_written = |file: &Path| written_at(file).is_some_and(|time| baseline.had_agent_at(time));
    let recorded = LazyCell::new(|| files_recorded_in(packages));
    let last_install = LazyCell::new(|| {
        install_records(packages)
            .filter_map(|record| written_at(&record))
            .max()
    });
    let has_script = package_manifest(&packages.with_file_name(""))["scripts"]["postinstall"].is_string();
    let is_installed = |file: &Path| {
        let folders = file.ancestors().skip(1).take_while(|folder| *folder != packages);
        let mut manifests = folders.map(|folder| folder.join("package.json"));
        let size = file.metadata().ok().map(|about| about.len());
        let is_in_new_package =
            is_made(&file.with_file_name("")) || manifests.any(|manifest| is_written(&manifest));
        let since_install = last_install
            .zip(written_at(file))
            .filter(|(install, written)| written > install);
        let is_by_script = since_install.is_some_and(|(install, written)| {
            has_script && baseline.had_agent_at(install) && written <= install.after(POSTINSTALL)
        });
        (is_in_new_package && since_install.is_none())
            || is_by_script
            || recorded.contains(&(file.file_name().unwrap_or_default().to_owned(), size))
    };
    // Tools generate code in hidden folders.
    let files = files_below(packages, |folder| {
        !is_hidden(folder) || folder.starts_with(".pnpm")
    });
    let mut sources = files
        .filter(|file| is_source(file) || file.ends_with("package.json"))
        .take(MOST_PACKAGE_FILES)
        .map(|file| packages.join(file));
    sources.any(|file| is_written(&file) && !is_installed(&file))
}

fn is_package(path: &Path) -> bool {
    let is_own_file = path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__pycache__");
    !is_own_file
        && path.parent().is_some_and(|folder| {
            ["node_modules", "site-packages"]
                .iter()
                .any(|name| folder.ends_with(name))
        })
}

/// Package names, in one spelling. An installed Python package has its version after a hyphen.
fn words(text: &str) -> impl Iterator<Item = String> {
    let names = text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
    names.filter(|name| !name.is_empty()).map(|name| {
        let unversioned = name
            .rsplit_once('-')
            .filter(|(_, last)| last.parse::<u32>().is_ok());
        unversioned
            .map_or(name, |(name, _)| name)
            .to_lowercase()
            .replace('_', "-")
    })
}
