//! Having a run go on under an edited mode.

use std::path::PathBuf;

use gatefold::internal::Run;
use gatefold_core::{ModeChanges, Workflow};
use gatefold_modes::load_with_role_modes;

use crate::config::refuse_private_credential;
use crate::context::{Person, Project};
use crate::ops::resume::ModeEdit;
use crate::text::truncate;
use crate::views::mode_changes;
use crate::{Error, Result};

/// An edit that the run can take. Nothing has been recorded yet.
pub(super) struct Replacement {
    pub(super) workflow: Workflow,
    pub(super) files: Vec<PathBuf>,
    changes: ModeChanges,
}

impl Replacement {
    /// Says what the edit changes and what is kept. None if the mode is the one that the run has.
    pub(super) async fn plan(project: &Project, run: &Run, edit: &ModeEdit) -> Result<Option<Self>> {
        let id = &run.id;
        let (workflow, files) = load_with_role_modes(
            &project.settings()?.mode_folders,
            &edit.mode,
            &[],
            project.engine.limits(),
        )?;
        if workflow.pinned().hash() == run.state.definition {
            project.remark(&format!("Run {id} has this very mode already."));
            return Ok(None);
        }
        let private = project.checkout.private_credentials()?;
        refuse_private_credential(&private, "the mode", workflow.pinned().as_str(), &files)?;
        let fork = format!(
            "leave that as it was, or start from an earlier event with `{}`",
            project.command(&format!("fork {id} --at N --mode FILE"))
        );
        let old = project.engine.workflow(run).await?;
        let changes = workflow
            .changes_from(&old, &run.state)
            .map_err(|why| Error::refused(why, &fork))?;
        if workflow.needs_branch() && run.state.delivery.branch.is_none() {
            return Err(Error::refused(
                "the new mode needs a branch, and the run has none",
                "start a new run",
            ));
        }
        let in_flight = format!(
            "first collect its result with `{}`",
            project.command(&format!("resume {id} --pause-after PHASE"))
        );
        let checked = project
            .engine
            .check_replacement(run, &workflow, changes.clone())
            .await;
        checked.map_err(|error| {
            Error::from(error).or_hint(if run.state.calls().next().is_some() {
                in_flight
            } else {
                fork
            })
        })?;

        let results = Vec::from_iter(
            run.state
                .rounds
                .iter()
                .map(|(path, count)| format!("{path} {count}")),
        )
        .join(", ");
        let results = if results.is_empty() {
            "none yet".into()
        } else {
            truncate(&results, 600)
        };
        let mut lines = mode_changes::lines(&changes);
        lines.push(format!(
            "it keeps the files, the inputs, the budget, and the results so far ({results})"
        ));
        if !changes.edited.is_empty() {
            lines.push("an edited phase's earlier pass no longer satisfies `requires`, and the phase runs again only if that or a route leads to it".into());
        }
        project.remark(&format!(
            "With the new mode, run {id} goes on in {}:\n  {}",
            run.state.focus().path(),
            lines.join("\n  ")
        ));
        if !changes.weaker.is_empty() && !edit.accepts_weaker && !edit.is_dry_run {
            let cause = format!(
                "the edit may weaken a gate at {}, so nothing was changed",
                mode_changes::weaker(&changes)
            );
            return Err(Error::refused(
                cause,
                "if you mean that, add --accept-weaker; the log and the summary will say so",
            ));
        }
        Ok(Some(Self {
            workflow,
            files,
            changes,
        }))
    }

    pub(super) async fn record(&self, project: &Project, person: &Person, run: &Run) -> Result<()> {
        let _lease = project.engine.store().lease(&run.id).await?;
        let now = project.engine.load(&run.id).await?;
        let old = project.engine.workflow(&now).await?;
        if self.workflow.changes_from(&old, &now.state).as_ref() != Ok(&self.changes) {
            return Err(Error::refused(
                format!("run {} has moved on meanwhile", run.id),
                "type the command again",
            ));
        }
        project
            .engine
            .replace_mode(
                &now,
                &self.workflow,
                person.name(&project.checkout),
                self.changes.clone(),
            )
            .await?;
        Ok(())
    }
}
