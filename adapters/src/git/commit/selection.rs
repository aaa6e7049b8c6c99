//! Choosing the version of each file that goes into a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::Baseline;

use super::Committer;
use super::credential_files::{is_credential_file, is_private_key};
use crate::error::{AdapterError, Result};
use crate::git::change::{MixedFile, WithoutRun};
use crate::git::entry::{Difference, Edit, Entry, SUBMODULE};
use crate::git::private_files::identity;
use crate::git::trees::OnConflict;
use crate::git::{Repository, fields, path_from};
use crate::layout::checkout_of;

const MIXED: &str = "has an edit of yours in what the run wrote; commit that file yourself";

const RENAMES: [&str; 2] = ["--find-renames", "--diff-filter=R"];
const COPIES: [&str; 2] = ["--find-copies=30%", "--diff-filter=C"];

type Changes = BTreeMap<PathBuf, Difference>;

/// Who has changed what, since the run began.
struct Authorship {
    by_run: Changes,
    /// The user's changes, relative to the commit that the run started on.
    by_user: Changes,
    by_set_up: BTreeSet<String>,
    /// The user's files that git has ignored at some time.
    private: BTreeSet<String>,
    /// The identities of the files that were tracked at the start.
    tracked: BTreeSet<String>,
    mixed: BTreeMap<String, MixedFile>,
    /// The new paths of those, if the run has moved them.
    moved_with_edits: BTreeSet<PathBuf>,
    /// The old path of each file that the run has moved, by its new one.
    moved_from: BTreeMap<PathBuf, PathBuf>,
    /// The same, if another file has taken the old path.
    copied_from: BTreeMap<PathBuf, PathBuf>,
    /// From HEAD to the present files.
    uncommitted: Changes,
    /// Whether HEAD descends from the start commit. If not, content that was committed then may now be
    /// uncommitted.
    follows_start: bool,
    started: SystemTime,
}

enum Choice {
    Commit(Option<Entry>),
    /// The run changed the file, but it is the user's own or a credential.
    LeaveOut,
    /// Only the user changed the file.
    Ignore,
}

impl Committer<'_> {
    /// What to change in HEAD's tree, and the files that the run has changed but that stay out.
    pub(super) fn own_edits(
        &self,
        baseline: &Baseline,
        head: Option<&str>,
        head_tree: &str,
        now: &str,
    ) -> Result<(Vec<Edit>, Vec<PathBuf>)> {
        let snapshots = self.snapshots;
        let start = snapshots.start()?;
        let WithoutRun {
            tree: without_run,
            mixed,
            ..
        } = snapshots.without_run(baseline)?;
        let descends_from =
            |start: String| head.is_some_and(|head| self.repository.is_ancestor(&start, head));
        let authorship = Authorship {
            by_run: snapshots.changes(&without_run, now, &[])?,
            by_user: snapshots.changes(&start.tree, &without_run, &[])?,
            by_set_up: snapshots.made_by_set_up(),
            private: snapshots.private_files(),
            tracked: snapshots.tracked_identities(),
            moved_with_edits: self.moved_with_edits(&without_run, &mixed, now)?,
            mixed,
            moved_from: self.sources(&without_run, now, RENAMES)?,
            copied_from: self.sources(&without_run, now, COPIES)?,
            uncommitted: snapshots.changes(head_tree, now, &[])?,
            follows_start: start.commit.is_none_or(descends_from),
            started: baseline.since.into(),
        };
        let submodules = self.repository.submodules()?;
        let mut edits = self.moved_submodules(&submodules, &authorship.by_run, now)?;
        let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
        for (path, change) in &authorship.uncommitted {
            if submodules
                .iter()
                .any(|(submodule, _)| path.starts_with(submodule))
            {
                continue;
            }
            match self.choose(&authorship, path, change)? {
                Choice::Commit(new) => chosen.push((path, change.old.as_ref(), new)),
                Choice::LeaveOut => left_out.push(path.clone()),
                Choice::Ignore => {}
            }
        }
        snapshots.for_each_content(
            &chosen,
            |(_, _, new)| new.as_ref(),
            |&(path, old, ref new), content| {
                if self.is_credential(path, old, &String::from_utf8_lossy(content))? {
                    left_out.push(path.clone());
                } else {
                    edits.push((path.clone(), new.clone()));
                }
                Ok(())
            },
        )?;
        left_out.sort();
        Ok((edits, left_out))
    }

    fn choose(&self, authorship: &Authorship, path: &Path, change: &Difference) -> Result<Choice> {
        let Difference {
            old: committed,
            new: present,
        } = change;
        let has_users_edit = |old: &PathBuf| {
            let edited = authorship.by_user.get(old).filter(|change| change.old.is_some());
            let saved = edited.and_then(|change| change.new.as_ref());
            !self.snapshots.began_at_commit()
                && saved.is_some_and(|saved| !self.was_committed(old, &saved.id))
        };
        if committed.is_none()
            && (authorship.moved_with_edits.contains(path)
                || authorship.copied_from.get(path).is_some_and(has_users_edit))
        {
            return Err(refusal(path, MIXED));
        }
        if let Some(mixed) = authorship.mixed.get(&*path.to_string_lossy())
            && present.as_ref().map_or(mixed.users.is_none(), |present| {
                Some(&present.id) != mixed.runs.as_ref()
            })
        {
            return if mixed
                .users
                .as_ref()
                .is_some_and(|users| self.was_committed(path, users))
            {
                Ok(Choice::Commit(present.clone()))
            } else {
                Err(refusal(path, MIXED))
            };
        }
        let by_run = authorship.by_run.get(path);
        if committed.is_none()
            && by_run.is_some()
            && self.was_there_before(authorship, path, present.as_ref())?
        {
            return Ok(Choice::LeaveOut);
        }
        let users = by_run.map_or(present, |change| &change.old);
        let at_start = authorship.by_user.get(path).map(|change| &change.old);
        if users == committed || (authorship.follows_start && at_start.is_none()) {
            return Ok(Choice::Commit(present.clone()));
        } else if by_run.is_none() {
            return Ok(Choice::Ignore);
        } else if committed.is_none() {
            return Ok(Choice::LeaveOut);
        }
        let merge = |base: &Option<Entry>, theirs: &Option<Entry>| {
            self.snapshots.merge_file(
                [base.as_ref(), committed.as_ref(), theirs.as_ref()],
                OnConflict::GiveUp,
            )
        };
        // HEAD has all of the user's edits already.
        if let Some(at_start) = at_start
            && merge(at_start, users)?.as_ref() == Some(committed)
        {
            return Ok(Choice::Commit(present.clone()));
        }
        let conflict =
            "has uncommitted work of yours in the lines that the run changed; commit it or undo it";
        match (merge(users, present)?, [committed, users, present]) {
            (Some(merged), _) => Ok(Choice::Commit(merged)),
            // On a branch the other edit is the set-up's, as when both it and an agent have updated a lock file.
            (None, [Some(committed), Some(set_up), Some(present)]) if self.snapshots.began_at_commit() => Ok(
                Choice::Commit(Some(self.snapshots.without_set_up([committed, set_up, present])?)),
            ),
            _ if self.snapshots.began_at_commit() => Ok(Choice::Commit(present.clone())),
            _ => Err(refusal(path, conflict)),
        }
    }

    fn was_committed(&self, path: &Path, blob: &str) -> bool {
        let log = self.repository.git(&[
            "log",
            "--max-count=1",
            "--format=%H",
            &format!("--find-object={blob}"),
            "--",
        ]);
        log.argument(path)
            .env("GIT_LITERAL_PATHSPECS", "1")
            .text()
            .is_ok_and(|commit| !commit.is_empty())
    }

    fn moved_with_edits(
        &self,
        without_run: &str,
        mixed: &BTreeMap<String, MixedFile>,
        now: &str,
    ) -> Result<BTreeSet<PathBuf>> {
        let as_saved = Vec::from_iter(mixed.iter().filter_map(|(path, file)| {
            let blob = file
                .users
                .as_ref()
                .filter(|blob| !self.was_committed(path.as_ref(), blob))?;
            Some((PathBuf::from(path), Some(Entry::file(blob.clone(), false))))
        }));
        if as_saved.is_empty() {
            return Ok(BTreeSet::new());
        }
        let moves = self.sources(&self.snapshots.edit(without_run, &as_saved)?, now, RENAMES)?;
        let with_edits = moves
            .into_iter()
            .filter(|(_, old)| as_saved.iter().any(|(path, _)| path == old));
        Ok(with_edits.map(|(new, _)| new).collect())
    }

    /// The old path of each file that git finds with these options, by its new one.
    fn sources(&self, from: &str, to: &str, [find, filter]: [&str; 2]) -> Result<BTreeMap<PathBuf, PathBuf>> {
        let question = [
            "diff-tree",
            "-r",
            "-z",
            find,
            "--no-rename-empty",
            filter,
            "--name-status",
            from,
            to,
        ];
        let listing = self.snapshots.git(&question).run()?;
        // Each is a status, the old path and the new path.
        let fields = Vec::from_iter(fields(&listing));
        Ok(fields
            .chunks_exact(3)
            .map(|rename| (path_from(rename[2]), path_from(rename[1])))
            .collect())
    }

    /// Whether a file that is new to git is really the user's untracked or ignored file, which the run moved
    /// or un-ignored. Of an ignored file that nothing saw being moved, only the creation time can tell.
    fn was_there_before(
        &self,
        authorship: &Authorship,
        path: &Path,
        present: Option<&Entry>,
    ) -> Result<bool> {
        let is_set_up = authorship.by_set_up.contains(&*path.to_string_lossy());
        if is_set_up || self.snapshots.part.is_some() {
            return Ok(is_set_up);
        }
        if authorship.private.contains(&*path.to_string_lossy()) {
            return Ok(true);
        }
        let is_untracked = |old: &Path| {
            authorship
                .by_user
                .get(old)
                .is_some_and(|change| change.old.is_none())
                && !authorship.uncommitted.contains_key(old)
        };
        if let Some(old) = authorship.moved_from.get(path) {
            return Ok(is_untracked(old));
        }
        let is_in_history = |entry: &Entry| self.was_committed(".".as_ref(), &entry.id);
        let file = self.repository.root.join(path);
        let created = file.symlink_metadata().and_then(|about| about.created());
        let is_committed = |old: &PathBuf| !authorship.by_user.contains_key(old);
        // A tracked file stays as old as it is when it is moved, moved back or linked.
        if authorship.by_user.contains_key(path)
            || !created.is_ok_and(|created| created < authorship.started)
            || identity(&file).is_some_and(|own| authorship.tracked.contains(&own))
            || authorship
                .by_run
                .get(path)
                .is_some_and(|change| change.old.is_some())
            || authorship.copied_from.get(path).is_some_and(is_committed)
            || present.is_some_and(is_in_history)
        {
            return Ok(false);
        }
        let moved = BTreeSet::from_iter(authorship.moved_from.values());
        let is_gone = |(old, change): (&PathBuf, &Difference)| change.new.is_none() && !moved.contains(old);
        if authorship.uncommitted.iter().any(is_gone) {
            let why = "is older than the run, and may be an ignored file of yours; have git ignore it, or commit it yourself";
            return Err(refusal(path, why));
        }
        Ok(true)
    }

    /// The new gitlinks of the submodules that the run changed. Fails unless each submodule's HEAD contains
    /// the change.
    fn moved_submodules(
        &self,
        submodules: &[(PathBuf, Repository)],
        by_run: &Changes,
        now: &str,
    ) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for (path, inner) in submodules {
            let changed = Vec::from_iter(
                by_run
                    .keys()
                    .filter_map(|changed| changed.strip_prefix(path).ok()),
            );
            if changed.is_empty() {
                continue;
            }
            let Some(id) = inner.head() else {
                continue;
            };
            let committed = self
                .snapshots
                .of_submodule(path, inner.clone())
                .committed_tree(Some(&id))?;
            let uncommitted =
                self.snapshots
                    .changes(&committed, &format!("{now}:{}", path.display()), &[])?;
            if changed.iter().any(|changed| uncommitted.contains_key(*changed)) {
                return Err(refusal(
                    path,
                    "is a submodule with changes of the run's; commit them in there first",
                ));
            }
            // A worktree's submodule is a clone that is deleted with the run, so fetch its commit.
            if let Some(checkout) = checkout_of(&self.repository.root)
                && let Some(original) = Repository::at(&checkout.join(path))?
            {
                let fetch = original.git(&[
                    "fetch",
                    "--quiet",
                    "--no-tags",
                    "--no-write-fetch-head",
                    "--no-auto-gc",
                ]);
                fetch
                    .settings(["protocol.file.allow=always"])
                    .argument(&inner.root)
                    .argument("HEAD")
                    .run()?;
            }
            edits.push((
                path.clone(),
                Some(Entry {
                    mode: SUBMODULE.into(),
                    id,
                }),
            ));
        }
        Ok(edits)
    }

    /// Whether this is a new credential file, which is left out. Any other file that gained a credential is
    /// an error, since the commit would be incomplete without it.
    fn is_credential(&self, path: &Path, old: Option<&Entry>, new_text: &str) -> Result<bool> {
        let text = |entry| {
            Ok::<_, AdapterError>(String::from_utf8_lossy(&self.snapshots.content(entry)?).into_owned())
        };
        let has_credential =
            |text: &str| self.secrets.found_in(text).is_some() || text.lines().any(is_private_key);
        if old.is_none() && is_credential_file(path, new_text) {
            return Ok(true);
        }
        if has_credential(new_text) && !has_credential(&text(old)?) {
            let what = self
                .secrets
                .found_in(new_text)
                .map_or("a private key".into(), |name| format!("the value of {name}"));
            return Err(refusal(
                path,
                &format!("now has {what} in it; take that out, or commit the file yourself"),
            ));
        }
        Ok(false)
    }
}

fn refusal(path: &Path, why: &str) -> AdapterError {
    AdapterError::CannotCommit(format!("{} {why}", path.display()))
}
