//! Keeps a person's ignored files, which no snapshot has, while a call can write in their checkout.
//!
//! They are copied beside the run's snapshots. Those that do not fit are read-only in the sandbox. Without one they get a
//! hard link, which costs no space and outlasts `rm` and `git clean -x`, but not a write in place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::SystemTime;

use gatefold_core::Time;

use super::RunWorkspace;
use super::copies::{Copies, Group, MOST_FILES, MOST_READ_ONLY, files_in, move_alone};
use crate::TrashFolder;
use crate::error::{AdapterError, At, Result};
use crate::git::{fields, path_from, path_list};
use crate::sandbox::Sandbox;
use crate::trash::remove_all;
use crate::walk::{
    changed_at, copy_file, is_among_packages, is_build_output, is_same_file, is_untouched, paths_in,
};
use crate::writes::Writes;

pub(super) const IGNORED: &str = "ignored";
/// These are in that folder. `CALLS` has an empty file for each call that may be writing.
pub(super) const KEPT: &str = "kept";
pub(super) const OUTPUT: &str = "output";
const CALLS: &str = "calls";
const UNCOPIED: &str = "uncopied";
pub(super) const DELETED: &str = "deleted";
pub(super) const CHANGED: &str = "changed";
/// The name in `CALLS` for a hosted run's subagents.
const SUBAGENT: &str = "subagent";
const MOST_COPIED_BYTES: u64 = 1 << 30;

/// What is known of the files that have a clean filter.
#[derive(Debug, Default)]
pub(super) struct Filtered {
    filters: Option<BTreeMap<String, bool>>,
    /// The files that a checkout would give back whole, with their change times.
    whole: BTreeSet<(Option<Time>, PathBuf)>,
}

impl RunWorkspace {
    /// Call before `call` can write. `tree` has the files that need no keeping. Returns the files and folders that
    /// could not be copied.
    pub(crate) fn keep_ignored_files(
        &self,
        call: &str,
        (tree, run_began): (&str, Time),
        sandbox: Option<&Sandbox>,
    ) -> Result<Vec<PathBuf>> {
        let folder = self.snapshots.join(IGNORED);
        let (calls, list) = (folder.join(CALLS), folder.join(UNCOPIED));
        fs::create_dir_all(&calls).at(&calls)?;
        // While another call is at work, a change may be its doing, and the earlier version must stay.
        if fs::read_dir(&calls).at(&calls)?.next().is_none() {
            // The tracer turns a link into a copy before a write. With the sandbox off, the user has chosen to go without that.
            let links_suffice = sandbox.is_none_or(|sandbox| !sandbox.is_untraced);
            let uncopied = self.refresh_kept_files(&folder, tree, run_began.into(), links_suffice)?;
            fs::write(&list, path_list(uncopied)).at(&list)?;
        }
        if sandbox.is_none() {
            self.keep_trash()?;
        }
        let uncopied = Vec::from_iter(fields(&fs::read(&list).unwrap_or_default()).map(path_from));
        if sandbox.is_some() && uncopied.len() > MOST_READ_ONLY {
            return Err(AdapterError::TooManyIgnored(uncopied.len()));
        }
        fs::write(calls.join(call), "").at(&calls)?;
        Ok(uncopied)
    }

    /// Call before a host's subagent begins on `tree`.
    pub fn keep_ignored_files_from_subagent(&self, tree: &str, run_began: Time) -> Result<()> {
        // The last one's result may never have come, and the files may have been edited since.
        self.look_for_lost_files(SUBAGENT)?;
        self.keep_ignored_files(SUBAGENT, (tree, run_began), None)
            .map(drop)
    }

    /// Call once a subagent has ended. The copies stay, since others may have begun beside it.
    pub fn look_for_files_lost_to_subagent(&self, phase_has_subagent: bool) -> Result<()> {
        self.trash_earlier_versions()?;
        self.keep_trash()?;
        if !phase_has_subagent {
            _ = fs::remove_file(self.snapshots.join(IGNORED).join(CALLS).join(SUBAGENT));
        }
        Ok(())
    }

    /// Returns what a call could destroy.
    fn refresh_kept_files(
        &self,
        folder: &Path,
        tree: &str,
        began: SystemTime,
        links_suffice: bool,
    ) -> Result<Vec<PathBuf>> {
        let root = self.checkout.root();
        let (mut groups, mut output) = self.ignored_groups(tree)?;
        self.snapshots()?
            .note_ignored_files(groups.iter().flat_map(|(_, files)| files), began)?;
        groups.extend(
            self.partly_filtered(tree)?
                .into_iter()
                .map(|file| (file.clone(), vec![file])),
        );
        let mut uncopied = Copies::open(root, folder.join(KEPT), MOST_COPIED_BYTES)?.add(groups);
        // Otherwise each of the run's own builds would go to the trash.
        let built = self.snapshots()?.built_files();
        let is_runs_own = |file: &PathBuf| {
            let time = built.get(&*file.to_string_lossy());
            time.is_some_and(|time| changed_at(&root.join(file)) == Some(*time))
        };
        for (_, files) in &mut output {
            files.retain(|file| !is_runs_own(file));
        }
        uncopied.extend(
            Copies::open(root, folder.join(OUTPUT), MOST_COPIED_BYTES)?.add_output(&output, links_suffice),
        );
        Ok(uncopied)
    }

    /// The ignored files beside `tree` by their outermost folder: the user's own, and build output.
    pub(super) fn ignored_groups(&self, tree: &str) -> Result<(Vec<Group>, Vec<Group>)> {
        let groups = self
            .snapshots()?
            .groups_outside(&*self.paths_of(tree)?, &self.folders, MOST_FILES + 1);
        let is_output = |top: &Path| is_build_output(top) && self.checkout.root().join(top).is_dir();
        Ok(groups.into_iter().partition(|(top, _)| !is_output(top)))
    }

    /// The files of which a clean filter may have dropped a part.
    fn partly_filtered(&self, tree: &str) -> Result<Vec<PathBuf>> {
        let snapshots = self.snapshots()?;
        let mut known = self.filtered.lock().unwrap_or_else(PoisonError::into_inner);
        let filters = match known.filters.clone() {
            Some(filters) => filters,
            None => known.filters.insert(snapshots.clean_filters()?).clone(),
        };
        let mut partial = Vec::new();
        for (filter, has_smudge) in filters {
            let stamped = snapshots
                .files_with_filter(&filter)?
                .into_iter()
                .map(|file| (changed_at(&self.checkout.root().join(&file)), file));
            let files =
                Vec::from_iter(stamped.filter(|file| file.0.is_some() && !known.whole.contains(file)));
            // A filter that encrypts drops nothing, and its files must not be copied as plain text.
            let unlike = has_smudge.then(|| {
                snapshots.unlike_their_blobs(tree, &Vec::from_iter(files.iter().map(|(_, file)| file)))
            });
            let unlike = unlike.and_then(Result::ok).map(BTreeSet::from_iter);
            for file in files {
                if unlike.as_ref().is_some_and(|unlike| !unlike.contains(&file.1)) {
                    known.whole.insert(file);
                } else {
                    partial.push(file.1);
                }
            }
        }
        Ok(partial)
    }

    /// Notes which build output is the run's own, and so needs no keeping. The call was at work `during` that time.
    pub(super) fn note_built_files(&self, writes: &Writes, during: RangeInclusive<Time>) -> Result<()> {
        let (root, kept) = (self.checkout.root(), self.snapshots.join(IGNORED).join(OUTPUT));
        let saved = BTreeMap::from_iter(writes.saved.iter().map(|(path, copy)| (path, copy)));
        // A file that was only touched, or written again with the same bytes, is still the user's.
        let is_users = |path: &PathBuf| {
            let mut earlier = saved
                .get(path)
                .copied()
                .cloned()
                .into_iter()
                .chain([kept.join(path)]);
            writes.may_be_saved(root, path) || earlier.any(|earlier| is_same_file(&earlier, &root.join(path)))
        };
        let own = writes
            .paths()
            .filter(|path| path.ancestors().any(is_build_output) && !is_users(path));
        let own = own.filter_map(|path| {
            Some((
                path,
                changed_at(&root.join(path)).filter(|time| during.contains(time))?,
            ))
        });
        self.snapshots()?.note_built_files(own)
    }

    /// Puts the copies of what was saved during a call in the trash, unless the file still has that.
    /// A file's second save goes to a second folder, and so on.
    pub(super) fn trash_saves<'s>(
        &self,
        saves: impl IntoIterator<Item = &'s (PathBuf, PathBuf)>,
    ) -> Result<()> {
        let (mut folders, mut earlier) = (Vec::new(), BTreeMap::<_, Vec<&PathBuf>>::new());
        for (path, saved) in saves {
            let (own, present) = (earlier.entry(path).or_default(), self.checkout.root().join(path));
            if own
                .last()
                .copied()
                .into_iter()
                .chain([&present])
                .any(|other| is_same_file(saved, other))
            {
                continue;
            }
            if folders.len() == own.len() {
                folders.push(TrashFolder::new(&self.users_checkout()?, &self.run, IGNORED));
            }
            let is_output = path.ancestors().skip(1).any(is_build_output) && !is_among_packages(path);
            let to = folders[own.len()]
                .open()?
                .join(if is_output { OUTPUT } else { CHANGED })
                .join(path);
            // A link needs no space, but the store may be on another file system.
            fs::create_dir_all(to.with_file_name(""))
                .and_then(|()| fs::hard_link(saved, &to).or_else(|_| copy_file(saved, &to)))
                .at(&to)?;
            own.push(saved);
        }
        Ok(())
    }

    /// Call once `call` has ended.
    pub(crate) fn look_for_lost_files(&self, call: &str) -> Result<()> {
        let folder = self.snapshots.join(IGNORED);
        let mark = folder.join(CALLS).join(call);
        if mark.exists() {
            self.trash_earlier_versions()?;
            fs::remove_file(&mark).at(&mark)?;
        }
        Ok(())
    }

    /// Call while the driver has no call under way. An earlier driver may have been killed before it had looked.
    pub fn look_for_files_lost_to_ended_calls(&self, is_hosted: bool) -> Result<()> {
        let marks = paths_in(&self.snapshots.join(IGNORED).join(CALLS));
        for call in marks.filter_map(|mark| Some(mark.file_name()?.to_str()?.to_owned())) {
            if call != SUBAGENT || !is_hosted {
                self.look_for_lost_files(&call)?;
            }
        }
        Ok(())
    }

    /// Moves the kept versions of the files that have been deleted or changed to the trash.
    fn trash_earlier_versions(&self) -> Result<()> {
        self.restore_trash()?;
        let trash = TrashFolder::new(&self.checkout, &self.run, IGNORED);
        let [own, output] = [KEPT, OUTPUT].map(|kind| self.snapshots.join(IGNORED).join(kind));
        for (kept, path) in [&own, &output]
            .into_iter()
            .flat_map(|kept| files_in(kept).into_iter().map(move |path| (kept, path)))
        {
            let (earlier, present) = (kept.join(&path), self.checkout.root().join(&path));
            let fate = match present.symlink_metadata() {
                _ if is_untouched(&earlier, &present) || is_same_file(&earlier, &present) => continue,
                _ if *kept == output => OUTPUT,
                Ok(about) if !about.is_dir() => CHANGED,
                _ => DELETED,
            };
            let to = trash.open()?.join(fate).join(&path);
            move_alone(&earlier, &to).at(&to)?;
        }
        Ok(())
    }

    /// Drops what is kept. Only for a run that has no call under way.
    pub fn release_ignored_files(&self) -> Result<()> {
        let folder = self.snapshots.join(IGNORED);
        // A driver was killed before it had looked.
        if fs::read_dir(folder.join(CALLS)).is_ok_and(|mut calls| calls.next().is_some()) {
            self.trash_earlier_versions()?;
        }
        remove_all(&folder)
    }
}
