//! A run's own change, as `diff`, `apply` and the page show it.

use gatefold::internal::Run;
use gatefold_adapters::{Change, RunWorkspace};
use gatefold_core::{Address, Baseline, Decision, Fact, Observation, Tree};

use crate::config::RunConfig;
use crate::context::Project;
use crate::text::list_paths;
use crate::{Error, Result};

/// Where a run began, and how it has left its files.
pub(crate) struct RunFiles {
    /// The checkout where the run was started.
    pub(crate) checkout: RunWorkspace,
    /// Its worktree, if it has one and that is still there.
    pub worktree: Option<RunWorkspace>,
    pub(crate) baseline: Baseline,
    /// The run's final tree. For a worktree, its current files, with all that the run's parts have landed.
    pub tree: String,
}

impl RunFiles {
    pub(crate) fn of(project: &Project, config: &RunConfig, run: &Run) -> Result<Self> {
        let (Some(baseline), Some(recorded)) = (run.state.baseline(), run.state.final_tree()) else {
            return Err(Error::refused(
                format!("run {} has recorded no files", run.id),
                "wait until it has begun",
            ));
        };
        let checkout = config.checkout_workspace(project, &run.id)?;
        if !config.worktree {
            return Ok(Self {
                checkout,
                worktree: None,
                baseline,
                tree: recorded.to_owned(),
            });
        }
        let worktree = config.workspace(project, &run.id).ok();
        let mut tree = match &worktree {
            Some(worktree) => worktree.tree()?,
            None => checkout
                .last_worktree_tree()
                .unwrap_or_else(|| recorded.to_owned()),
        };
        let delivery = &run.state.delivery;
        if let (Some(behind), Some(tip)) = (&delivery.behind, &delivery.branch) {
            tree = checkout.merged([&behind.tree, &tree, &tip.tree])?;
        }
        Ok(Self {
            checkout,
            worktree,
            baseline: baseline.without_outside_edits(),
            tree,
        })
    }

    pub(crate) fn change(&self) -> Result<Change> {
        Ok(self.checkout.own_change(&self.baseline, &self.tree)?)
    }
}

/// Warns that a run removed uncommitted work or ignored files from the user's checkout, unless they were restored.
pub async fn warn_of_lost_files(project: &Project, run: &Run) {
    let Ok(config) = RunConfig::of(project, run).await else {
        return;
    };
    let workspace = config.checkout_workspace(project, &run.id);
    for lost in workspace.iter().flat_map(RunWorkspace::lost_ignored_files) {
        project.remark(&format!(
            "Files with content that git does not have were {} while the run worked: {}. They are kept as they were in {}.",
            lost.fate,
            list_paths(&lost.files),
            lost.folder.display()
        ));
    }
    let is_put_back = run
        .state
        .last_apply()
        .is_some_and(|apply| Some(apply.of.as_str()) == run.state.final_tree());
    if config.worktree
        || is_put_back
        || run.state.final_tree() == run.state.base_tree.as_deref()
        || project.file.is_some()
    {
        return;
    }
    let change = RunFiles::of(project, &config, run).and_then(|work| work.change());
    if let Some(change) = change.ok().filter(|change| !change.reverted.is_empty()) {
        project.remark(&format!(
            "The run has removed uncommitted work of yours from {}. `{}` puts it back.",
            list_paths(&change.reverted),
            project.command(&format!("apply {}", run.id))
        ));
    }
}

/// The difference between two of a run's trees.
pub struct Diff {
    pub from: String,
    pub to: String,
    pub bytes: Vec<u8>,
}

impl Diff {
    /// The run's own change, or that of one round of a phase. `format` is options of `git diff-tree`.
    pub async fn of(
        project: &Project,
        run: &Run,
        round: Option<(u32, Option<&str>)>,
        format: &[&str],
    ) -> Result<Self> {
        let config = RunConfig::of(project, run).await?;
        let (from, to) = match round {
            Some((round, phase)) => trees_of_round(project, run, round, phase).await?,
            None => {
                let change = RunFiles::of(project, &config, run)?.change()?;
                if !change.reverted.is_empty() {
                    let files = list_paths(&change.reverted);
                    project.remark(&format!(
                        "Not shown: the run has removed uncommitted work of yours from {files}."
                    ));
                }
                (change.from, change.to)
            }
        };
        let bytes = config
            .checkout_workspace(project, &run.id)?
            .diff(&from, &to, format)?;
        Ok(Self { from, to, bytes })
    }

    /// The own change of the latest part or task with this key that has had a worktree.
    pub async fn of_item(project: &Project, run: &Run, key: &str, format: &[&str]) -> Result<Self> {
        let changes = || {
            run.state
                .worktrees
                .iter()
                .filter_map(|(at, worktree)| Some((at.item()?, worktree.change()?)))
        };
        let Some((_, (from, to))) = changes().rfind(|(own, _)| *own == key) else {
            let cause = format!("run {} has no item {key:?} that has begun in a worktree", run.id);
            return Err(Error::refused(
                cause,
                gatefold_core::suggest(key, changes().map(|(key, _)| key)),
            ));
        };
        let workspace = RunConfig::of(project, run)
            .await?
            .checkout_workspace(project, &run.id)?;
        Ok(Self {
            bytes: workspace.diff(from, to, format)?,
            from: from.to_owned(),
            to: to.to_owned(),
        })
    }
}

async fn trees_of_round(
    project: &Project,
    run: &Run,
    wanted: u32,
    path: Option<&str>,
) -> Result<(String, String)> {
    let mut reader = Run::unread(run.id.clone());
    let mut found = None::<(Address, String, String)>;
    while reader.head.seq < run.head.seq {
        for entry in project.engine.advance(&mut reader).await? {
            match (entry.event.fact, &mut found) {
                (
                    Fact::Decided(Decision::CallStarted {
                        attempt,
                        round,
                        writes,
                        tree: Tree::Git(tree),
                        ..
                    }),
                    None,
                ) if round == wanted && path.map_or(writes, |path| path == attempt.at.path()) => {
                    found = Some((attempt.at, tree.clone(), tree));
                }
                (
                    Fact::Observed(Observation::CallEnded {
                        attempt,
                        tree: Some(tree),
                        ..
                    }),
                    Some((at, _, to)),
                ) if attempt.at == *at => *to = tree,
                _ => {}
            }
        }
    }
    found.map(|(_, from, to)| (from, to)).ok_or_else(|| {
        let next = format!(
            "see its rounds with `{}`",
            project.command(&format!("log {}", run.id))
        );
        let which = path.map_or("that writes".to_owned(), |path| format!("of {path:?}"));
        Error::refused(
            format!("run {} has no call {which} in a round {wanted}", run.id),
            next,
        )
    })
}
