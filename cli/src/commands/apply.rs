use gatefold::Run;
use gatefold_adapters::{Change, Merge, TrashFolder};
use gatefold_core::{Baseline, Observation, RunEnd, Stage, Texts};

use super::respond::Person;
use crate::change::Work;
use crate::failure::{Exit, Failure, Ran};
use crate::output::paths;
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::Setup;
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// Apply it in spite of conflicts, and leave them in the files between markers
    #[arg(long)]
    with_conflicts: bool,
    /// Also replace files that hold more than git sees, such as a notebook's output. The old ones go to the trash
    #[arg(long)]
    force: bool,
    /// Apply all of it, although it has been applied before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    person: Person,
}

struct Applier<'a> {
    session: &'a Session,
    arguments: &'a Arguments,
    run: &'a Run,
    setup: &'a Setup,
    work: Work,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let id = session.find(&arguments.run).await?;
    let _lease = session.engine.store().lease(&id).await?;
    let run = session.engine.load(&id).await?;
    super::delete::refuse_with_call_under_way(&run)?;
    let setup = Setup::of(&session, &run).await?;
    let _reserved = setup.checkout(&session)?.reserve_for(&id)?;
    let work = Work::of(&session, &setup, &run)?;
    Applier { session: &session, arguments: &arguments, run: &run, setup: &setup, work }.apply().await
}

impl Applier<'_> {
    async fn apply(&self) -> Ran {
        let Work { checkout, tree, baseline, .. } = &self.work;
        let last = self.run.state.last_apply().filter(|_| !self.arguments.again);
        let applied = match last {
            Some(last) if !last.has_ended => {
                self.carry_out(&last.of, &checkout.merge_rest(&last.before, &last.after)?, &last.conflicts)
                    .await?;
                Some(&last.of)
            }
            Some(last) if !checkout.is_undone(&last.before, &last.after)? => Some(&last.of),
            _ => None,
        };
        if applied == Some(tree) {
            if last.is_some_and(|last| last.has_ended) {
                output::result("This change has been applied already. To merge it once more, add --again.")?;
            }
        } else if self.setup.worktree {
            // What was applied before is the user's own by now.
            let baseline = Baseline { tree: applied.unwrap_or(&baseline.tree).clone(), ..baseline.clone() };
            let change = checkout.own_change(&baseline, tree)?;
            self.carry_out(tree, &checkout.merge(&change.from, &change.to)?, &[]).await?;
            self.remark_on_what_is_left(&change)?;
        } else {
            self.put_back().await?;
        }
        if self.setup.worktree {
            let delete = command(&format!("delete {}", self.run.id));
            output::result(&format!("\nNothing is staged or committed. Remove the worktree with: {delete}"))?;
        }
        Ok(Exit::Done)
    }

    /// A run in the user's own files has nothing to apply, but it may have removed their work.
    async fn put_back(&self) -> Result<(), Failure> {
        let (id, change) = (&self.run.id, self.work.change()?);
        if change.reverted.is_empty() {
            return Err(Failure::refused(
                format!("run {id} had no worktree, so its changes are in your files already"),
                format!("see them with `{}`", command(&format!("diff {id}"))),
            ));
        }
        self.carry_out(&self.work.tree, &self.work.checkout.merge_reverted(&change, &self.work.tree)?, &[])
            .await
    }

    /// `of` is the run's tree that the merge is of. `marked` are the conflicts of an earlier part of it.
    async fn carry_out(&self, of: &str, merge: &Merge, marked: &[String]) -> Result<(), Failure> {
        let (id, checkout, conflicts) = (&self.run.id, &self.work.checkout, paths(&merge.conflicts));
        let with_flag = |flag: &str| command(&format!("apply {id} {flag}"));
        if !conflicts.is_empty() && !self.arguments.with_conflicts {
            return Err(Failure::refused(
                format!("you and run {id} both changed {conflicts}, so nothing was applied"),
                format!(
                    "`{}` applies the rest, and writes both sides into those that are text",
                    with_flag("--with-conflicts")
                ),
            ));
        }
        let trash = TrashFolder::new(&self.setup.checkout(self.session)?, id, "apply");
        let replacement = checkout.prepare(merge, &trash).inspect_err(|_| trash.discard())?;
        if !replacement.filtered.is_empty() && !self.arguments.force {
            trash.discard();
            return Err(Failure::refused(
                format!(
                    "a git filter hides part of {}, which would be lost, so nothing was applied",
                    paths(&replacement.filtered)
                ),
                format!("`{}` replaces them, and keeps yours in the trash", with_flag("--force")),
            ));
        }
        if !self.setup.worktree {
            replacement.make_added_files_private()?;
        }
        let conflicts = Vec::from_iter(
            marked.iter().cloned().chain(merge.conflicts.iter().map(|path| path.display().to_string())),
        );
        let (before, after) = (merge.before.clone(), merge.after.clone());
        let by = self.session.person(self.arguments.person.name.as_deref());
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
        let summary = String::from_utf8_lossy(&summary);
        output::result(if summary.is_empty() {
            "Your files have these changes already.\n"
        } else {
            &summary
        })?;
        if let Some(path) = trash.path() {
            output::remark(&format!(
                "Your files as they were are in {}, until `{}`.",
                path.display(),
                command("gc")
            ));
        }
        if !replacement.out_of_reach.is_empty() {
            output::remark(&format!(
                "warning: not checked out here, and so not applied: {}",
                paths(&replacement.out_of_reach)
            ));
        }
        if conflicts.is_empty() {
            Ok(())
        } else {
            Err(Failure::refused(format!("there are conflicts in {}", paths(&conflicts)), "resolve them"))
        }
    }

    async fn record(&self, observation: Observation) -> Result<(), Failure> {
        Ok(self.session.engine.submit(&self.run.id, &observation, Texts::default()).await.map(drop)?)
    }

    fn remark_on_what_is_left(&self, change: &Change) -> Result<(), Failure> {
        let (Run { id, state, .. }, Work { worktree, tree, .. }) = (self.run, &self.work);
        if state.stage != Stage::Ended(RunEnd::Completed) {
            output::remark(&format!(
                "warning: run {id} has not completed, so these changes have not passed all its gates"
            ));
        } else if state.latest_tree.as_ref().is_some_and(|recorded| recorded != tree) {
            output::remark(
                "warning: the worktree was edited after the run's last call, and no gate has seen those edits",
            );
        }
        let ignored =
            worktree.as_ref().map(|worktree| worktree.ignored_sources(tree, state.started)).transpose()?;
        let moved =
            worktree.as_ref().map(|worktree| worktree.submodules_unlike(&self.work.checkout)).transpose()?;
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
                "warning: git ignores these new source files, so they are only in the worktree:",
            ),
            (
                &change.submodules,
                "warning: these submodules are checked out only in the worktree, and were not applied:",
            ),
        ] {
            if !files.is_empty() {
                output::remark(&format!("{remark} {}", paths(files)));
            }
        }
        if let Some(commit) =
            self.setup.project(self.session, id).ok().and_then(|worktree| worktree.loose_head())
        {
            output::remark(&format!(
                "Only the files were applied. The worktree's commits end at {commit:.12}."
            ));
        }
        Ok(())
    }
}
