//! A release command waits for a person if it could ship an agent's ignored files, which no verdict covers, or files that
//! an earlier run has objected to.

use std::sync::PoisonError;

use gatefold::{Call, Report};
use gatefold_core::{Failure, Hash, Tree};

use super::ProcessExecutor;
use crate::error::Result;
use crate::workspace::listed;

/// The note that has a hash of what a person was last asked about.
const ASKED: &str = "unjudged-files";

impl ProcessExecutor {
    /// The report that holds the call, unless there are no such files or the person has been asked about them.
    pub(super) fn ask_about_unjudged_files(&self, call: &Call) -> Result<Option<Report>> {
        let (true, Some(baseline), Tree::Git(tree)) = (call.is_release, &call.baseline, &call.tree) else {
            return Ok(None);
        };
        let workspace = self.workspace.of_part(call.worktree.as_deref())?;
        let mut files = workspace.ignored_files_of_agents(baseline, tree)?;
        files.sort();
        // The question names only a few. So whoever has removed some of them is asked about the rest.
        let objecting = match workspace.objection_to(&call.earlier_objections, baseline, tree)? {
            Some(phase) => Some(format!("{phase} objected to these very files")),
            None if call.still_objecting.is_empty() => None,
            None => Some(format!(
                "{} objected to a version of these files, and has not judged them since",
                call.still_objecting.join(", ")
            )),
        };
        let question = Hash::of(format!("{files:?} {objecting:?}").as_bytes());
        let has_nothing_to_ask = files.is_empty() && objecting.is_none();
        if has_nothing_to_ask || workspace.snapshots()?.note(ASKED) == Some(question.to_string()) {
            return Ok(None);
        }
        self.note_question(call, ASKED, question);
        let mut why =
            Vec::from_iter(objecting.map(|objection| {
                format!("In an earlier run, {objection}. `retry` releases them all the same.")
            }));
        if !files.is_empty() {
            why.push(format!(
                "No verdict covers these files, which git ignores and which were written while an agent was at work: {}. The command \
                 could release them. Remove them or build them again, or `retry` to go on with them as they are.",
                listed(&Vec::from_iter(files.into_iter().map(|(path, _)| path)))
            ));
        }
        Ok(Some(Report::failed(Failure::Held, why.join("\n"))))
    }

    /// The hash of the `question` goes into that `note` once the call has been recorded.
    pub(super) fn note_question(&self, call: &Call, note: &'static str, question: Hash) {
        let mut asking = self.asking.lock().unwrap_or_else(PoisonError::into_inner);
        asking.insert(call.attempt.clone(), (note, question));
    }

    /// Call only once the call's report is durable, so that a crash cannot skip the question.
    pub(super) fn note_asked(&self, call: &Call) -> Result<()> {
        let mut asking = self.asking.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((note, question)) = asking.remove(&call.attempt) else {
            return Ok(());
        };
        let workspace = self.workspace.of_part(call.worktree.as_deref())?;
        workspace.snapshots()?.set_note(note, &question.to_string())
    }
}
