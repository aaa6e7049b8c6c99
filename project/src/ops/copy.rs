//! Making a run from the record of another: forking and importing.

use std::path::PathBuf;

use gatefold::internal::{Fork, Run, Variation};
use gatefold_core::{RunId, Stage};

use crate::config::{Given, RunConfig, SandboxConfig, refuse_private_credential};
use crate::context::{Person, Project, UnopenedProject, machine, source};
use crate::ops::worktree;
use crate::ops::worktree::Claim;
use crate::{Error, Result};

/// A planned fork that is not recorded yet.
pub struct ForkPlan {
    pub fork: Fork,
    parent: RunId,
    config: RunConfig,
    is_from_file: bool,
    /// The values of the inputs that the fork changes.
    inputs: Vec<String>,
}

pub struct Forked {
    pub worktree: Option<PathBuf>,
    /// Whether the fork works in the user's files, and those have changed since the fork point.
    pub files_differ: bool,
    /// Whether workers ignore the fork until a person resumes it.
    pub is_inert: bool,
}

/// `source` has the parent, and may be an exported file. The fork keeps the events up to `seq`.
pub async fn plan_fork(
    source: &Project,
    parent: &RunId,
    seq: u64,
    variation: &Variation,
    worktree: bool,
) -> Result<ForkPlan> {
    let fork = source.engine.plan_fork(parent, seq, variation).await?;
    if matches!(fork.state.stage, Stage::Ended(_) | Stage::Cancelling) {
        let log = source.command(&format!("log {}", source.name_of(parent)));
        let cause = format!("by event {} the run is over", fork.at.seq);
        return Err(Error::refused(
            cause,
            format!("choose an earlier event from `{log}`"),
        ));
    }
    let mut config = RunConfig::of(source, &source.engine.load(parent).await?).await?;
    // If the parent had a worktree, so must the fork, to keep it out of the user's files.
    config.worktree |= worktree;
    config.require_secrets_of(&fork.workflow);
    if !variation.inputs.is_empty() {
        let private = source.checkout.private_credentials()?;
        for (name, value) in &variation.inputs {
            refuse_private_credential(&private, &format!("the input `{name}`"), value, &[])?;
        }
    }
    let inputs = variation.inputs.values().map(String::as_str);
    config.check_secrets(&source.store, inputs.chain([fork.workflow.pinned().as_str()]))?;
    Ok(ForkPlan {
        fork,
        parent: parent.clone(),
        config,
        is_from_file: source.file.is_some() || source.engine.is_inert(parent).await?,
        inputs: variation.inputs.values().cloned().collect(),
    })
}

impl ForkPlan {
    pub async fn record(self, project: Project, person: &Person, id: &RunId) -> Result<Forked> {
        let Self {
            fork,
            parent,
            mut config,
            is_from_file,
            inputs,
        } = self;
        let project = project.with_store().await?;
        let _claim = Claim::take(&project, id, config.worktree).await?;
        config.set_checkout(&project);
        let workspace = project.workspace(project.checkout.clone(), id);
        workspace.inherit_snapshots(&project.workspace(project.checkout.clone(), &parent), &fork.trees)?;
        workspace.inherit_private_data(&project.workspace(project.checkout.clone(), &parent))?;
        // The parent may be somebody else's, so its settings must not decide how the fork is confined.
        if is_from_file || config.sandbox.is_none() {
            config.sandbox = Some(SandboxConfig::for_foreign_run(
                config.sandbox.take(),
                None,
                &project.settings()?,
            )?);
        }
        config.guard_files(
            &project.checkout,
            &project.settings()?,
            &fork.workflow,
            &Given {
                inputs,
                ..Given::default()
            },
        );
        let sandbox = if config.worktree {
            config.sandbox(&project.unopened(), &project.checkout, &fork.workflow)?
        } else {
            None
        };
        let worktree = match (config.worktree, &fork.tree) {
            (false, _) => None,
            (true, None) => {
                return Err(Error::refused(
                    "no files are recorded by then",
                    "choose a later event",
                ));
            }
            (true, Some(tree)) => Some(
                worktree::make(&project, id, worktree::Files::Recorded(tree), sandbox, |_| Ok(()))?
                    .root()
                    .to_owned(),
            ),
        };
        let files_differ = !config.worktree && fork.tree.is_some() && workspace.tree().ok() != fork.tree;
        config.copy_environment(&project, &parent, id)?;
        let by = person.name(&project.checkout);
        project
            .engine
            .fork(fork, id.clone(), by, &config.to_json()?, machine::queue(&project))
            .await?;
        Ok(Forked {
            worktree,
            files_differ,
            is_inert: project.engine.is_inert(id).await?,
        })
    }
}

pub struct Imported {
    pub project: Project,
    pub run: Run,
    /// How many events the store did not have yet.
    pub added: u64,
}

/// `file` is an export, or `-` for stdin.
pub async fn import(project: UnopenedProject, _: &Person, file: &str) -> Result<Imported> {
    let (export, id) = source::of_file(file, project.clone())?;
    // The file is checked before the store is created, so that a bad one leaves nothing behind.
    source::check_file(&export, &id).await?;
    let project = project.open_or_create().await?;
    // The files go first, so that a refusal changes nothing. Another run with the id must keep its own.
    let pack = crate::ops::export::pack_in(&export)?;
    let is_new = project.engine.store().head(&id).await?.seq == 0;
    let workspace = project.workspace(project.checkout.clone(), &id);
    if let Some(pack) = pack.as_ref().filter(|_| is_new) {
        worktree::check_plain(&id)?;
        workspace.remove_snapshots()?;
        workspace
            .unpack(pack)
            .inspect_err(|_| drop(workspace.remove_snapshots()))?;
    }
    let added = project.engine.import(&export.engine, &id).await?;
    if let Some(pack) = pack.as_ref().filter(|_| !is_new) {
        workspace.unpack(pack)?;
    }
    let run = project.engine.load(&id).await?;
    Ok(Imported { project, run, added })
}
