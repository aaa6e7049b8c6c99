//! What only the user can decide about a commit. Each question holds the commit once, and `retry` is the answer.

use gatefold::internal::CommitRequest;
use gatefold_core::{Baseline, QuestionKey, StalePass};

use super::{Committer, LAST_COMMITTED};
use crate::error::{AdapterError, Result, listed_briefly};
use crate::git::Snapshots;
use crate::git::entry::Edit;
use crate::git::snapshots::BRANCH;
use crate::layout::is_runs_worktree;

/// The note that has the last question's key, and the name of the note for its answer.
const LAST_QUESTION: &str = "last-question";

impl Committer<'_> {
    fn last_question(&self) -> Option<(QuestionKey, String)> {
        self.snapshots.json_note(LAST_QUESTION)
    }

    /// Call at the start of each try. A crash may have kept the last question from the user, and this try may fail for another reason.
    pub(super) fn forget_unseen_question(&self, key: QuestionKey) -> Result<()> {
        match self.last_question() {
            Some((asked, _)) if !key.answers(asked) => self.snapshots.set_note(LAST_QUESTION, ""),
            _ => Ok(()),
        }
    }

    /// Refuses, unless the user has answered with `retry` and left the cause as it was. That answer holds for the rest of the run.
    pub(super) fn ask(&self, key: QuestionKey, question: String, answer_does: &str) -> Result<()> {
        let (snapshots, answer) = (self.snapshots, Snapshots::note_name("answered", &question));
        if snapshots.note(&answer).is_some() {
            return Ok(());
        }
        if self
            .last_question()
            .is_some_and(|(asked, last)| last == answer && key.answers(asked))
        {
            return snapshots.set_note(&answer, "retry");
        }
        snapshots.set_json_note(LAST_QUESTION, &(key, answer))?;
        Err(AdapterError::Question(question, answer_does.into()))
    }

    /// The phase may have passed these files since, beside others that stay out of the commit. So this is no refusal.
    pub(super) fn ask_about_earlier_objection(
        &self,
        request: &CommitRequest,
        baseline: &Baseline,
        head: Option<&str>,
        tree: &str,
    ) -> Result<()> {
        match self.objection_to_commit(&request.earlier_objections, baseline, head, tree) {
            Some(phase) => self.ask(request.key, format!("the commit would have just the files that {phase} objected to in an earlier run, since all later changes stay out of it"), "commits them all the same"),
            None => self.ask_about_missing_verdicts(request.key, &request.still_objecting),
        }
    }

    /// The mode may be right to leave those phases out, so this is no refusal either.
    pub(super) fn ask_about_missing_verdicts(
        &self,
        key: QuestionKey,
        still_objecting: &[String],
    ) -> Result<()> {
        if still_objecting.is_empty() {
            return Ok(());
        }
        let phases = listed_briefly(still_objecting);
        self.ask(
            key,
            format!(
                "the commit would have a change that {phases} objected to earlier, and has not judged since"
            ),
            "commits it all the same",
        )
    }

    /// `trees` are the parent's and the new commit's. A pass still holds if its snapshot would give the new tree too, as when only
    /// files that stay out of the commit have changed since. If it would give the parent's tree, the pass is not about this change.
    pub(super) fn ask_about_stale_passes(
        &self,
        key: QuestionKey,
        passes: &[StalePass],
        baseline: &Baseline,
        parent: Option<&str>,
        trees @ [parent_tree, tree]: [&str; 2],
    ) -> Result<()> {
        let stale = passes
            .iter()
            .filter(|pass| parent_tree != tree && !self.would_commit(baseline, parent, &pass.tree, &trees));
        let phases = Vec::from_iter(stale.map(|pass| pass.phase.clone()));
        if phases.is_empty() {
            return Ok(());
        }
        self.ask(key, format!(
            "the files have changed since {} passed them, and no rule or `requires` says which passes a commit needs", listed_briefly(&phases) ), "commits them all the same")
    }

    pub(super) fn ask_about_branch(&self, key: QuestionKey) -> Result<()> {
        let (snapshots, now) = (self.snapshots, self.repository.current_branch());
        let Some(earlier) = snapshots
            .note(BRANCH)
            .filter(|earlier| *earlier != now && !is_runs_worktree(&snapshots.root))
        else {
            return Ok(());
        };
        let [from, to] = [&earlier, &now].map(|branch| {
            if branch.is_empty() {
                "no branch".into()
            } else {
                format!("the branch {branch}")
            }
        });
        // The question names the tip, so that it is asked again after a further commit on that branch.
        let at = self
            .repository
            .tip_of(&earlier)
            .map(|tip| format!(" at {tip:.12}"))
            .unwrap_or_default();
        self.ask(
            key,
            format!("the run was on {from}{at}, and the checkout is now on {to}"),
            "commits there, unless you switch back first",
        )?;
        snapshots.set_note(BRANCH, &now)
    }

    pub(super) fn ask_about_undone_files(
        &self,
        key: QuestionKey,
        baseline: &Baseline,
        now: &str,
    ) -> Result<()> {
        let without_run = self.snapshots.without_run(baseline)?;
        if without_run.undone.is_empty() {
            return Ok(());
        }
        let by_run = self.snapshots.changes(&baseline.tree, now, &[])?;
        let committed = self.snapshots.note(LAST_COMMITTED);
        let since_commit = committed
            .map(|tree| self.snapshots.changes(&tree, now, &[]))
            .transpose()?;
        let uncommitted = since_commit.as_ref().unwrap_or(&by_run);
        // After a commit of the run's, a stash goes back only as far as that.
        let is_wholly_undone = |(path, left): &(String, String)| {
            let path = std::path::Path::new(path);
            by_run.get(path).is_none_or(|change| {
                !uncommitted.contains_key(path) && change.new.as_ref().is_some_and(|entry| entry.id == *left)
            })
        };
        let undone = Vec::from_iter(
            without_run
                .undone
                .into_iter()
                .filter(is_wholly_undone)
                .map(|(path, _)| path),
        );
        match &undone[..] {
            [] => Ok(()),
            [first, more @ ..] => {
                let more = if more.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", more.len())
                };
                self.ask(
                    key,
                    format!("you have undone or stashed the run's change of {first}{more}"),
                    "commits without it, unless you put it back first",
                )
            }
        }
    }

    pub(super) fn ask_about_copies(&self, key: QuestionKey, edits: &[Edit]) -> Result<()> {
        let copies = self.snapshots.copies();
        let written = edits.iter().filter(|(_, entry)| entry.is_some());
        let copies = written.filter_map(|(path, _)| copies.get_key_value(&*path.to_string_lossy()));
        let pairs = Vec::from_iter(copies.map(|(copy, original)| format!("{copy} (like {original})")));
        if pairs.is_empty() {
            return Ok(());
        }
        let named = listed_briefly(&pairs);
        self.ask(
            key,
            format!("the run has copied files of yours that git does not have, or credentials: {named}"),
            "commits them, unless you remove them first",
        )
    }
}
