//! A check gives no verdict if it may have tested an installed copy of the project, until a person says that it does not use that.

use gatefold::{Action, Call, CallResult, Report};
use gatefold_core::{Failure, Hash, Tools, Tree};

use super::ProcessExecutor;
use crate::error::Result;
use crate::git::{Snapshots, StaleCopy};

/// The note that has a hash of what a person was last asked about.
const ASKED: &str = "stale-copy";

impl ProcessExecutor {
    /// It looks after the command, which may have installed the project again.
    pub(super) fn ask_about_stale_copies(&self, call: &Call, report: &mut Report) -> Result<()> {
        let (CallResult::Exit(_, output), Some(baseline), Tree::Git(tree), false) = (
            &report.result,
            &call.baseline,
            &call.tree,
            call.once || call.as_user,
        ) else {
            return Ok(());
        };
        // A command that changes files is no check.
        if call.tools == Some(Tools::Write) {
            return Ok(());
        }
        let workspace = self.workspace.of_part(call.worktree.as_deref())?;
        // A built-in mode takes its check from an input.
        let mut texts = Vec::from_iter(call.inputs.values().map(String::as_str));
        if let Action::Command(command) = &call.action {
            texts.push(command);
        }
        let stale = workspace.stale_copies(baseline, tree, &texts.join(" "))?;
        let snapshots = workspace.snapshots()?;
        let accepted = |copy: &StaleCopy| Snapshots::note_name("unused-copy", &copy.package);
        let stale = Vec::from_iter(
            stale
                .iter()
                .filter(|copy| snapshots.note(&accepted(copy)).is_none()),
        );
        let Some(StaleCopy { package, file }) = stale.first() else {
            return Ok(());
        };
        let question = Hash::of(format!("{:?} {tree}", call.attempt.at).as_bytes());
        if snapshots.note(ASKED) == Some(question.to_string()) {
            return stale
                .iter()
                .try_for_each(|copy| snapshots.set_note(&accepted(copy), "retry"));
        }
        let why = format!(
            "The command may have tested {package:?}, an installed copy of the project's code that lacks the run's change of {file:?}. \
             Install the project as a link, as `pip install -e .` does, and `retry`. If the command does not use the copy, \
             `retry` alone accepts its results for the rest of the run.\n\nThe command's output:\n{output}"
        );
        report.result = CallResult::Failed(Failure::Unusable, why);
        self.note_question(call, ASKED, question);
        Ok(())
    }
}
