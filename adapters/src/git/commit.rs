//! Committing the run's own change, and nothing of the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gatefold::{Commit, Secrets};
use gatefold_core::{Baseline, RunId};

use super::change::WithoutRun;
use super::trees::{Difference, Edit, Entry, OnConflict, SUBMODULE, set_entries};
use super::{Repository, Snapshots, after_tab, fields, path_from, path_list};
use crate::TrashFolder;
use crate::error::{AdapterError, Result};

const TRAILER: &str = "Gatefold-Run";
const UNFINISHED_OPERATIONS: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];
const CREDENTIAL_FILES: &str = ".env .netrc .pgpass .pypirc .git-credentials credentials credentials.json id_rsa id_dsa \
    id_ecdsa id_ed25519";
const CREDENTIAL_EXTENSIONS: &str = "env p12 pfx jks keystore";
/// `.env.local` has credentials, and `.env.example` only their names.
const TEMPLATE_EXTENSIONS: &str = "example sample template dist";

/// A commit that is being put together.
pub(crate) struct Committer<'a> {
    pub(crate) snapshots: &'a Snapshots,
    pub(crate) repository: &'a Repository,
    pub(crate) run: &'a RunId,
    pub(crate) secrets: &'a Secrets,
    pub(crate) trash: &'a TrashFolder,
}

impl Committer<'_> {
    /// A recent commit that the run has made for the snapshot `tree`, in case a crash came before it was recorded.
    pub(crate) fn earlier_commit(&self, tree: &str) -> Option<Commit> {
        let committed = self.snapshots.note(&Snapshots::note_name("committed", tree));
        let ending = format!(" {} {}", committed.as_deref().unwrap_or(tree), self.run);
        let format = format!("--format=%H %T %(trailers:key={TRAILER},valueonly,separator=%x20)");
        let log =
            self.repository.git(&["log", "--max-count=100", "--no-show-signature", &format]).text().ok()?;
        log.lines()
            .find_map(|line| line.strip_suffix(&ending))
            .map(|id| Commit { id: id.into(), left_out: Vec::new() })
    }

    /// `tree` must be the present files. No hook runs, since a hook could change what is committed.
    pub(crate) fn commit(&self, baseline: &Baseline, tree: &str, message: &str) -> Result<Commit> {
        let Self { snapshots, repository, run, .. } = *self;
        if UNFINISHED_OPERATIONS.iter().any(|marker| repository.git_dir.join(marker).exists()) {
            return Err(AdapterError::CannotCommit("a merge or a rebase is under way".into()));
        }
        let head = repository.head();
        let head_tree = match &head {
            Some(head) => repository.git(&["rev-parse", &format!("{head}^{{tree}}")]).text()?,
            None => snapshots.empty_tree()?,
        };
        let (edits, left_out) = self.own_edits(baseline, head.as_deref(), &head_tree, tree)?;
        let left_out = left_out.iter().map(|path| path.display().to_string()).collect();
        let new_tree = snapshots.edit(&head_tree, &edits)?;
        if let Some(id) = head.clone().filter(|_| new_tree == head_tree) {
            return Ok(Commit { id, left_out });
        }
        let objects = format!("{new_tree}\n^{head_tree}\n");
        let pack = snapshots
            .git(&["pack-objects", "--quiet", "--revs", "--stdout"])
            .input(objects.as_bytes())?
            .run()?;
        repository.git(&["unpack-objects", "-q"]).input(&pack)?.run()?;
        let parents: Vec<&str> = head.iter().flat_map(|head| ["-p", head]).collect();
        let message = format!("{}\n\n{TRAILER}: {run}\n", message.trim().replace('\0', ""));
        let commit_tree = repository.git(&[&["commit-tree", &new_tree], &parents[..]].concat());
        let id = commit_tree.input(message.as_bytes())?.text()?;
        snapshots.set_note(&Snapshots::note_name("committed", tree), &new_tree)?;
        // The index first: after a crash in between, the files merely look staged.
        self.update_index(&head_tree, &edits, tree)?;
        let old = head.as_deref().unwrap_or_default();
        repository.git(&["update-ref", "-m", "gatefold: commit", "HEAD", &id, old]).run()?;
        snapshots.note_commit_if_worktree(&id).map(|()| Commit { id, left_out })
    }

    /// What to change in HEAD's tree, and the files that the run has changed but that stay out.
    fn own_edits(
        &self,
        baseline: &Baseline,
        head: Option<&str>,
        head_tree: &str,
        now: &str,
    ) -> Result<(Vec<Edit>, Vec<PathBuf>)> {
        let snapshots = self.snapshots;
        let (start, WithoutRun { tree: without_run, mixed }) =
            (snapshots.start()?, snapshots.without_run(baseline)?);
        let by_run = snapshots.changes(&without_run, now, &[])?;
        let by_user = snapshots.changes(&start.tree, &without_run, &[])?;
        let users_blobs = self.uncommitted_blobs(&by_user, head_tree, &without_run)?;
        // Otherwise the user has moved HEAD back or aside, and what was committed at the start may no longer be.
        let follows_start = start
            .commit
            .is_none_or(|start| head.is_some_and(|head| self.repository.is_ancestor(&start, head)));
        let submodules = self.repository.submodules()?;
        let (mut edits, mut left_out) = (self.moved_submodules(&submodules, &by_run, now)?, Vec::new());
        for (path, Difference { old: committed, new: present }) in snapshots.changes(head_tree, now, &[])? {
            if submodules.iter().any(|(submodule, _)| path.starts_with(submodule)) {
                continue;
            }
            let id = present.as_ref().map(|entry| &entry.id);
            if mixed.get(&*path.to_string_lossy()).is_some_and(|runs| id.is_some() && runs.as_ref() != id) {
                return Err(refusal(
                    &path,
                    "has an edit of yours in what the run wrote; commit that file yourself",
                ));
            }
            // The run has moved or copied a file of the user's.
            if committed.is_none()
                && by_run.contains_key(&path)
                && id.is_some_and(|id| users_blobs.contains(id))
                && !snapshots.content(present.as_ref())?.is_empty()
            {
                left_out.push(path);
                continue;
            }
            let users = by_run.get(&path).map_or(&present, |change| &change.old);
            let new = if *users == committed || (follows_start && !by_user.contains_key(&path)) {
                present
            } else if committed.is_none() || *users == present {
                left_out.extend(by_run.contains_key(&path).then_some(path));
                continue;
            } else {
                let merged = snapshots
                    .merge_file([users.as_ref(), committed.as_ref(), present.as_ref()], OnConflict::GiveUp)?;
                merged.ok_or_else(|| refusal(&path, "has uncommitted work of yours in the lines that the run changed; commit it or undo it"))?
            };
            match self.adds_credential(&path, committed.as_ref(), new.as_ref())? {
                false => edits.push((path, new)),
                true if committed.is_none() => left_out.push(path),
                true => return Err(refusal(&path, "now has a credential in it; take that out")),
            }
        }
        Ok((edits, left_out))
    }

    /// The user's versions of the files that they have changed since the start, and have not committed.
    fn uncommitted_blobs(
        &self,
        by_user: &BTreeMap<PathBuf, Difference>,
        head_tree: &str,
        without_run: &str,
    ) -> Result<BTreeSet<String>> {
        let uncommitted = self.snapshots.changes(head_tree, without_run, &[])?.into_iter();
        Ok(uncommitted
            .filter(|(path, _)| by_user.contains_key(path))
            .filter_map(|(_, change)| Some(change.new?.id))
            .collect())
    }

    /// A submodule that the run has changed is committed as its own HEAD, so that must have the change.
    fn moved_submodules(
        &self,
        submodules: &[(PathBuf, Repository)],
        by_run: &BTreeMap<PathBuf, Difference>,
        now: &str,
    ) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for (path, inner) in submodules {
            let changed = Vec::from_iter(by_run.keys().filter_map(|changed| changed.strip_prefix(path).ok()));
            let Some(id) = inner.head().filter(|_| !changed.is_empty()) else { continue };
            let committed = self.snapshots.of_submodule(path, inner.clone()).committed_tree(Some(&id))?;
            let uncommitted =
                self.snapshots.changes(&committed, &format!("{now}:{}", path.display()), &[])?;
            if changed.iter().any(|changed| uncommitted.contains_key(*changed)) {
                return Err(refusal(
                    path,
                    "is a submodule with changes of the run's; commit them in there first",
                ));
            }
            edits.push((path.clone(), Some(Entry { mode: SUBMODULE.into(), id })));
        }
        Ok(edits)
    }

    fn adds_credential(&self, path: &Path, old: Option<&Entry>, new: Option<&Entry>) -> Result<bool> {
        let has_credential = |entry| {
            let content = self.snapshots.content(entry)?;
            let text = String::from_utf8_lossy(&content);
            let is_key =
                |line: &str| line.starts_with("-----BEGIN ") && line.trim_end().ends_with("PRIVATE KEY-----");
            Ok(self.secrets.found_in(&text).is_some() || text.lines().any(is_key))
        };
        Ok((old.is_none() && has_credential_name(path)) || (has_credential(new)? && !has_credential(old)?))
    }

    /// Makes the user's index agree with the commit in these paths, and leaves the others as they are.
    fn update_index(&self, head_tree: &str, edits: &[Edit], now: &str) -> Result<()> {
        let Self { snapshots, repository, .. } = *self;
        let staged = repository.git(&["write-tree"]).text()?;
        let (since_head, unstaged) =
            (snapshots.changes(head_tree, &staged, &[])?, snapshots.changes(&staged, now, &[])?);
        // What was only staged would otherwise be nowhere.
        let only_staged = edits.iter().filter(|(path, new)| {
            let differs =
                |change: &Difference| change.new.is_some() && change.new != *new && !change.is_of_submodule();
            since_head.get(path).is_some_and(differs) && unstaged.contains_key(path)
        });
        let only_staged = Vec::from_iter(only_staged.map(|(path, _)| path));
        if !only_staged.is_empty() {
            snapshots.check_out(&staged, &only_staged, &self.trash.open()?.join("staged"))?;
        }
        let listing = repository.git(&["ls-files", "-v", "--stage", "-z"]).run()?;
        let kept =
            BTreeSet::from_iter(edits.iter().filter(|(_, entry)| entry.is_some()).map(|(path, _)| path));
        let entries = edits.iter().map(|(path, entry)| (path, entry.as_ref()));
        set_entries(repository.git(&["update-index", "-z", "--index-info"]), entries, head_tree.len())?;
        // A new entry loses these marks, and the user's next commit would then take in what they hide.
        for (mark, tags) in [("--skip-worktree", b"Ss"), ("--assume-unchanged", b"hs")] {
            let marked = fields(&listing)
                .filter(|entry| tags.contains(&entry[0]))
                .map(|entry| path_from(after_tab(entry)));
            let marked = path_list(marked.filter(|path| kept.contains(path)));
            if !marked.is_empty() {
                repository.git(&["update-index", "-z", mark, "--stdin"]).input(&marked)?.run()?;
            }
        }
        Ok(())
    }
}

fn refusal(path: &Path, why: &str) -> AdapterError {
    AdapterError::CannotCommit(format!("{} {why}", path.display()))
}

fn has_credential_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_among = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    is_among(CREDENTIAL_FILES, &name)
        || is_among(CREDENTIAL_EXTENSIONS, extension)
        || (name.starts_with(".env.") && !is_among(TEMPLATE_EXTENSIONS, extension))
}
