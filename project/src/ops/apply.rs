//! Bringing a run's change into the user's files.

use gatefold::internal::Run;
use gatefold_adapters::{Change, Merge, TrashFolder};
use gatefold_core::{Apply, Observation, RunEnd, RunId, Stage, Texts};

use crate::config::RunConfig;
use crate::context::{Person, Project};
use crate::ops::delete::call_under_way;
use crate::text::list_paths;
use crate::views::change::RunFiles;
use crate::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct ApplyRequest {
    /// Apply despite conflicts, and write conflict markers.
    pub with_conflicts: bool,
    /// Also replace files with content that a clean filter hides from git.
    pub force: bool,
    /// Apply the whole change, even if it was applied before.
    pub again: bool,
}

#[derive(Default)]
pub struct Applied {
    /// The diffstat of each merge: one for the rest of an interrupted apply, and one for new changes. Empty
    /// if the change was already applied.
    pub summaries: Vec<String>,
    /// The files that have conflicts now.
    pub conflicts: Vec<String>,
    pub has_worktree: bool,
}

impl Applied {
    pub fn describe(&self) -> Vec<&str> {
        let mut told = Vec::from_iter(self.summaries.iter().map(|summary| match summary.as_str() {
            "" => "Your files have these changes already.",
            summary => summary,
        }));
        if told.is_empty() {
            told.push("This change has been applied already. To merge it once more, add --again.");
        }
        told
    }
}

pub async fn apply(
    project: &Project,
    person: &Person,
    id: &RunId,
    request: &ApplyRequest,
) -> Result<Applied> {
    let _lease = project.engine.store().lease(id).await?;
    let run = &project.engine.load(id).await?;
    if run.state.calls().next().is_some() {
        return Err(call_under_way(project, id));
    }
    let config = &RunConfig::of(project, run).await?;
    let _checkout_lock = config.checkout(project)?.reserve_for(id)?;
    let files = &RunFiles::of(project, config, run)?;
    let last = super::earlier_runs::last_apply(&project.at(config.checkout(project)?), run).await?;
    let applied = Applied {
        has_worktree: config.worktree,
        ..Applied::default()
    };
    let mut applier = Applier {
        project,
        request,
        person,
        run,
        config,
        files,
        last: last.as_ref(),
        is_elsewhere: config.worktree || project.engine.is_inert(id).await?,
        applied,
    };
    applier.apply().await?;
    Ok(applier.applied)
}

struct Applier<'a> {
    project: &'a Project,
    request: &'a ApplyRequest,
    person: &'a Person,
    run: &'a Run,
    config: &'a RunConfig,
    files: &'a RunFiles,
    last: Option<&'a Apply>,
    /// Whether the run worked on other files than these: in a worktree, or on another machine.
    is_elsewhere: bool,
    applied: Applied,
}

impl Applier<'_> {
    async fn apply(&mut self) -> Result<()> {
        let last = self.last.filter(|_| !self.request.again);
        let applied = match last {
            Some(last) if !last.has_ended => {
                let rest = self.files.checkout.merge_rest(&last.before, &last.after)?;
                self.carry_out(&last.of, &rest, &last.conflicts).await?;
                Some(&last.of)
            }
            Some(last) if !self.files.checkout.is_undone(&last.before, &last.after)? => Some(&last.of),
            _ => None,
        };
        let RunFiles {
            checkout,
            tree,
            baseline,
            ..
        } = self.files;
        if applied == Some(tree) || !self.applied.conflicts.is_empty() {
            return Ok(());
        }
        if !self.is_elsewhere {
            return self.put_back().await;
        }
        let change = checkout.own_change_since(baseline, applied.map(String::as_str), tree)?;
        self.carry_out(tree, &checkout.merge(&change.from, &change.to)?, &[])
            .await?;
        self.remark_on_what_is_left(&change)
    }

    /// Restores uncommitted work that a run without a worktree removed. Such a run has nothing else to apply.
    async fn put_back(&mut self) -> Result<()> {
        let id = &self.run.id;
        let change = self.files.change()?;
        if change.reverted.is_empty() {
            return Err(Error::refused(
                format!("run {id} had no worktree, so its changes are in your files already"),
                format!("see them with `{}`", self.project.command(&format!("diff {id}"))),
            ));
        }
        self.carry_out(
            &self.files.tree,
            &self.files.checkout.merge_reverted(&change, &self.files.tree)?,
            &[],
        )
        .await
    }

    /// Writes `merge` to the files and records it. `of` is the run's tree that was merged, and `marked` lists
    /// the conflicts from an interrupted apply.
    async fn carry_out(&mut self, of: &str, merge: &Merge, marked: &[String]) -> Result<()> {
        let id = &self.run.id;
        let checkout = &self.files.checkout;
        let conflicts = list_paths(&merge.conflicts);
        let with_flag = |flag: &str| self.project.command(&format!("apply {id} {flag}"));
        if !conflicts.is_empty() && !self.request.with_conflicts {
            return Err(Error::refused(
                format!("you and run {id} both changed {conflicts}, so nothing was applied"),
                format!(
                    "`{}` applies the rest, and writes both sides into those that are text",
                    with_flag("--with-conflicts")
                ),
            ));
        }
        let trash = TrashFolder::new(&self.config.checkout(self.project)?, id, "apply");
        let replacement = checkout.prepare(merge, &trash).inspect_err(|_| trash.discard())?;
        if !replacement.filtered.is_empty() && !self.request.force {
            trash.discard();
            return Err(Error::refused(
                format!(
                    "a git filter hides part of {}, which would be lost, so nothing was applied",
                    list_paths(&replacement.filtered)
                ),
                format!(
                    "`{}` replaces them, and keeps yours in the trash",
                    with_flag("--force")
                ),
            ));
        }
        if !self.is_elsewhere {
            replacement.make_added_files_private()?;
        }
        let conflicts = Vec::from_iter(
            marked
                .iter()
                .cloned()
                .chain(merge.conflicts.iter().map(|path| path.display().to_string())),
        );
        let before = merge.before.clone();
        let after = merge.after.clone();
        let by = self.person.name(&self.project.checkout);
        self.record(Observation::ApplyBegan {
            by,
            of: of.to_owned(),
            before,
            after: after.clone(),
            conflicts: conflicts.clone(),
        })
        .await?;
        replacement.carry_out()?;
        self.record(Observation::ApplyEnded { after }).await?;

        let summary = checkout.diff(&merge.before, &merge.after, &["--stat"])?;
        self.applied
            .summaries
            .push(String::from_utf8_lossy(&summary).into_owned());
        self.applied.conflicts = conflicts;
        if let Some(path) = trash.path() {
            self.project.remark(&format!(
                "Your files as they were are in {}, until `{}`.",
                path.display(),
                self.project.command("gc")
            ));
        }
        if !replacement.out_of_reach.is_empty() {
            self.project.remark(&format!(
                "warning: not checked out here, and so not applied: {}",
                list_paths(&replacement.out_of_reach)
            ));
        }
        Ok(())
    }

    async fn record(&self, observation: Observation) -> Result<()> {
        Ok(self
            .project
            .engine
            .submit(&self.run.id, &observation, Texts::default())
            .await
            .map(drop)?)
    }

    fn remark_on_what_is_left(&self, change: &Change) -> Result<()> {
        let Run { id, state, .. } = self.run;
        let RunFiles { worktree, tree, .. } = &self.files;
        if state.stage != Stage::Ended(RunEnd::Completed) {
            self.project.remark(&format!(
                "warning: run {id} has not completed, so these changes have not passed all its gates"
            ));
        } else if state
            .latest_tree
            .as_ref()
            .is_some_and(|recorded| recorded != tree)
        {
            self.project.remark(
                "warning: the worktree was edited after the run's last call, and no gate has seen those edits",
            );
        }
        let ignored = worktree
            .as_ref()
            .map(|worktree| worktree.ignored_work(&self.files.baseline, tree, state.started))
            .transpose()?;
        let moved = worktree
            .as_ref()
            .map(|worktree| worktree.submodules_unlike(&self.files.checkout))
            .transpose()?;
        for (files, remark) in [
            (
                &moved.unwrap_or_default(),
                "warning: only the files of these submodules were applied, and the worktree has them at another commit:",
            ),
            (
                &change.reverted,
                "Your uncommitted work stays, although the run removed it from its own copy of",
            ),
            (
                &ignored.unwrap_or_default(),
                "warning: git ignores these new files, so they are only in the worktree:",
            ),
            (
                &change.submodules,
                "warning: these submodules are checked out only in the worktree, and were not applied:",
            ),
        ] {
            if !files.is_empty() {
                self.project.remark(&format!("{remark} {}", list_paths(files)));
            }
        }
        if let Some(commit) = self
            .config
            .workdir(self.project, id)
            .ok()
            .and_then(|worktree| worktree.loose_head())
        {
            self.project.remark(&format!(
                "Only the files were applied. The worktree's commits end at {commit:.12}."
            ));
        }
        Ok(())
    }
}
