//! Starting a follow-up: the same mode, agents, inputs and files, with a new goal and fresh gates.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use gatefold::internal::{NewRun, Run};
use gatefold_adapters::sandbox::Sandbox;
use gatefold_adapters::{Checkout, TrashFolder};
use gatefold_core::spec::InputType;
use gatefold_core::{
    Apply, Branch, EarlierObjection, EarlierRun, Fact, LastVerdict, Observation, RunId, Stage, State, Text,
    Texts, Time, Tree,
};

use crate::config::{AgentChoice, Given, RunConfig, SandboxConfig, Switch};
use crate::context::{Person, Project, machine, repository_of};
use crate::ops::draft::{random_id, refuse_uncommitted_files};
use crate::ops::drive::{LeasedRun, reserve};
use crate::ops::start::checked_checkpoints;
use crate::ops::worktree::{self, Claim};
use crate::text::list_paths;
use crate::views::account::account;
use crate::views::announcement::{announcement, describe_sandbox};
use crate::views::change::RunFiles;
use crate::views::record::Record;
use crate::{Error, Result};

#[derive(Default)]
pub struct FollowUpRequest {
    pub goal: String,
    pub id: Option<RunId>,
    /// By default, the earlier run's.
    pub branch: Option<String>,
    pub agents: AgentChoice,
    pub sandbox: Option<Switch>,
    pub checkpoints: Vec<String>,
}

pub async fn follow_up(
    project: &Project,
    person: &Person,
    earlier: &Run,
    request: &FollowUpRequest,
) -> Result<LeasedRun> {
    if !matches!(earlier.state.stage, Stage::Ended(_)) {
        let tell = project.command(&format!("tell {} TEXT", earlier.id));
        return Err(Error::refused(
            format!("run {} has not ended", earlier.id),
            format!("add to its goal with `{tell}`, or cancel it first"),
        ));
    }
    let record = Record::of(project, &earlier.id).await?;
    let old = RunConfig::of(project, earlier).await?;
    let project = &project.at(old.checkout(project)?);
    let id = request.id.clone().unwrap_or_else(random_id);
    let workflow = Arc::new(project.engine.workflow(earlier).await?);
    let mut new = NewRun::new(
        id.clone(),
        workflow.clone(),
        old.present_secrets(project, earlier)?
            .mask(&request.goal)
            .into_owned(),
    );
    new.inputs = project.engine.written_inputs(&earlier.id).await?;
    // Those tasks were the earlier goal.
    new.inputs.retain(|name, _| {
        !workflow
            .root()
            .inputs
            .get(name)
            .is_some_and(|input| input.kind() == InputType::Tasks && input.default().is_some())
    });
    new.checkpoints = checked_checkpoints(&request.checkpoints, &workflow)?;
    new.branch = plan_branch(project, &old, earlier, request.branch.as_deref())?;
    new.queue = machine::queue(project);
    if let Some(Fact::Observed(Observation::RunStarted { budget, .. })) =
        record.history.first().map(|first| &first.event.fact)
    {
        new.budget = *budget;
    }
    let is_foreign = project.engine.is_inert(&earlier.id).await?;
    if old.saved_environment(project, &earlier.id)?.is_some() {
        let checked = old.check_environment(project, &earlier.id);
        checked.map_err(|error| {
            Error::refused(error.cause, "export it, or set it to nothing to go without it")
        })?;
    }
    let mut config = configure(project, &old, &new, request, is_foreign)?;
    let sandbox = config.sandbox(&project.unopened(), &project.checkout, &workflow)?;

    let is_own = super::branch::check_change_is_own(project, &old, &earlier.id, &record.history);
    let may_take_over = is_own.is_ok();
    if new.branch.is_some() {
        is_own?;
    }

    let _claim = Claim::take(project, &id, config.worktree).await?;
    let workspace_of = |run| project.workspace(project.checkout.clone(), run);
    workspace_of(&id).inherit_private_data(&workspace_of(&earlier.id))?;
    let account = Text::new(account(project, &record).await?);
    let mut follows = EarlierRun {
        run: earlier.id.clone(),
        account: account.hash(),
        base: None,
        applied: None,
    };
    let mut objections = record.objections_for_follow_up();
    let workdir = match (&new.branch, earlier.state.baseline()) {
        (Some(branch), _) => on_branch(
            project,
            &old,
            earlier,
            (&id, branch),
            sandbox.clone(),
            (&mut follows, &mut objections),
        )?,
        (_, baseline) if !config.worktree => {
            new.inheritance.agent_calls = baseline.map(|own| own.agent_calls.to_vec()).unwrap_or_default();
            follows.base = may_take_over
                .then(|| base_in_place(project, &old, earlier, &id))
                .flatten();
            if workflow.commits() {
                refuse_users_uncommitted_work(project, &id, &follows)
                    .inspect_err(|_| drop(workspace_of(&id).remove_snapshots()))?;
            }
            project.checkout.clone()
        }
        (None, None) => {
            crate::ops::start::make_workdir(project, &id, &workflow, &config, sandbox.clone(), |_| Ok(()))?
        }
        (None, Some(_)) => in_copy(project, &old, earlier, &id, sandbox.clone(), &mut follows)?,
    };
    // A run on a branch has asked about such files itself.
    if old.worktree && earlier.state.delivery.branch.is_none() {
        let copied = copy_ignored_work(project, &old, earlier, &id);
        // A file counts as an agent's by its time, so the copying counts as an agent's call.
        new.inheritance
            .agent_calls
            .extend(copied.inspect_err(|_| drop(workspace_of(&id).discard_worktree()))?);
    }
    if follows.base.is_some() {
        new.inheritance.last_verdict = earlier.state.delivery.last_verdict.clone();
        project
            .workspace(workdir.clone(), &id)
            .inherit_outputs(&workspace_of(&earlier.id), &commands_with_outputs(&earlier.state))?;
    } else {
        // The earlier run may have committed its last files before a phase objected to them.
        let last = earlier.state.final_tree();
        objections.retain(|objection| objection.stands_against(last));
    }
    // Their commits are compared with the follow-up's.
    let rejected = Vec::from_iter(objections.iter().flat_map(|objection| objection.trees.clone()));
    if !rejected.is_empty() {
        project
            .workspace(workdir.clone(), &id)
            .borrow_trees(&workspace_of(&earlier.id), &rejected)?;
    }
    new.inheritance.objections = objections;
    new.follows = Some((follows, account));
    let checkout_lock = reserve(&workdir, &workflow, &id)?;
    match old.saved_environment(project, &earlier.id)? {
        Some(_) => config.copy_environment(project, &earlier.id, &id)?,
        None => config.save_environment(
            project,
            &id,
            new.inputs
                .values()
                .map(String::as_str)
                .chain([workflow.pinned().as_str()]),
        )?,
    }
    new.setup = config.to_json()?;
    let announced = [
        announcement(project, &new, &config, &[]),
        describe_sandbox(sandbox.as_ref(), &workflow, &config),
    ];
    let driver = project.engine.start(new).await?;
    let started = Observation::FollowUpStarted {
        by: person.name(&project.checkout),
        run: id.clone(),
    };
    project
        .engine
        .submit(&earlier.id, &started, Texts::default())
        .await?;
    project.remark(&announced.join("\n"));
    Ok(LeasedRun {
        driver,
        config,
        checkout_lock,
        shown_up_to: Run::unread(id),
    })
}

/// The earlier run's change is no work of the user's, if the follow-up takes it over.
fn refuse_users_uncommitted_work(project: &Project, id: &RunId, follows: &EarlierRun) -> Result<()> {
    let mut files = project.checkout.modified_files()?;
    if let Some((base, _)) = &follows.base {
        let of_user = project
            .workspace(project.checkout.clone(), id)
            .uncommitted_in(base)?;
        // Git names a submodule, and a snapshot the files in it.
        files.retain(|file| {
            of_user
                .range::<PathBuf, _>(file..)
                .next()
                .is_some_and(|own| own.starts_with(file))
        });
    }
    refuse_uncommitted_files(&files, "--branch NAME")
}

/// The trees before and after each check that has left files, and around the release commands.
fn commands_with_outputs(state: &State) -> Vec<(String, String)> {
    let mut commands = state
        .baseline()
        .map(|own| own.outputs.to_vec())
        .unwrap_or_default();
    if let LastVerdict::On(Tree::Git(judged)) = &state.delivery.last_verdict {
        commands.extend(
            state
                .delivery
                .published
                .clone()
                .map(|left| (judged.clone(), left)),
        );
    }
    commands
}

fn configure(
    project: &Project,
    old: &RunConfig,
    new: &NewRun,
    request: &FollowUpRequest,
    is_foreign: bool,
) -> Result<RunConfig> {
    let settings = project.settings()?;
    let mut config = old.clone();
    config.set_checkout(project);
    config.worktree |= new.branch.is_some() || is_foreign;
    request
        .agents
        .override_roles(&mut config.agents, &new.workflow, &settings, &project.checkout)?;
    // Somebody else's settings must not decide how this run is confined, nor run anything outside the sandbox.
    config.sandbox = Some(match config.sandbox.take() {
        Some(recorded) if !is_foreign => {
            let switch = Switch::chosen(request.sandbox)?.unwrap_or(recorded.switch);
            SandboxConfig {
                protect_ignored: Default::default(),
                ..recorded.with_settings(Some(switch), &settings)?
            }
        }
        recorded => SandboxConfig::for_foreign_run(recorded, request.sandbox, &settings)?,
    });
    config.notify.clone_from(&settings.notify);
    let given = Given {
        goal: &new.goal,
        inputs: new.inputs.values().cloned().collect(),
        ..Given::default()
    };
    config.guard_files(&project.checkout, &settings, &new.workflow, &given);
    config.check_secrets(&project.store, [])?;
    let environment = config.present_environment();
    config
        .agents
        .check(new.workflow.roles(), project.checkout.root(), &environment)?;
    Ok(config)
}

/// An existing branch is continued from its tip, so that commits which were added meanwhile are kept.
fn plan_branch(
    project: &Project,
    old: &RunConfig,
    earlier: &Run,
    name: Option<&str>,
) -> Result<Option<Branch>> {
    let own = earlier.state.delivery.branch.as_ref();
    let Some(name) = name.or(own.map(|own| own.name.as_str())) else {
        return Ok(None);
    };
    let repository = repository_of(&project.checkout)?;
    let tip = repository.tip_of(name);
    let from = match (own, &tip) {
        (Some(own), Some(tip)) if !repository.is_ancestor(&own.commit, tip) && own.name != name => {
            Some(own.commit.clone())
        }
        (_, Some(_)) => None,
        (Some(own), None) => Some(own.commit.clone()),
        (None, None) => old.checkout_workspace(project, &earlier.id)?.start_commit()?,
    };
    Ok(Some(repository.plan_branch(name, from.as_deref())?))
}

/// A worktree at the branch, with whatever of the earlier change is not committed. That counts as the follow-up's.
fn on_branch(
    project: &Project,
    old: &RunConfig,
    earlier: &Run,
    (id, branch): (&RunId, &Branch),
    sandbox: Option<Sandbox>,
    (follows, objections): (&mut EarlierRun, &mut [EarlierObjection]),
) -> Result<Checkout> {
    let began = Time(project.engine.now().0.saturating_sub(1000));
    let files = earlier
        .state
        .baseline()
        .map(|_| RunFiles::of(project, old, earlier))
        .transpose();
    let last_tree = files
        .as_ref()
        .ok()
        .and_then(|files| Some(files.as_ref()?.tree.clone()));
    let rest = match (files, earlier.state.delivery.commits.last()) {
        _ if earlier.state.worktrees.values().any(|part| part.lands) => None,
        (Ok(Some(files)), Some(last)) => Some((last.passed.clone(), files.tree)),
        (Ok(Some(files)), None) => match files.change()? {
            change if change.mixed.is_empty() => Some((change.from, change.to)),
            change => {
                let cause = format!(
                    "run {} has an edit of yours among its own lines in {}",
                    earlier.id,
                    list_paths(&change.mixed)
                );
                return Err(Error::refused(
                    cause,
                    "continue without --branch, and commit the result yourself",
                ));
            }
        },
        (Ok(None), _) => None,
        (Err(error), _) => return Err(error),
    };
    let workdir = worktree::make_at(project, id, &branch.commit, sandbox, |_| Ok(()))?;
    let (Some((from, to)), Some(last_tree)) = (rest.filter(|(from, to)| from != to), last_tree) else {
        return Ok(workdir);
    };
    let workspace = project.workspace(workdir.clone(), id);
    let mut carry_over = || {
        workspace.borrow_trees(
            &old.checkout_workspace(project, &earlier.id)?,
            &[from.clone(), to.clone(), last_tree.clone()],
        )?;
        let merge = workspace.merge(&from, &to)?;
        if !merge.conflicts.is_empty() {
            let cause = format!(
                "the change of run {} does not fit the commit {:.12} in {}",
                earlier.id,
                branch.commit,
                list_paths(&merge.conflicts)
            );
            return Err(Error::refused(
                cause,
                "commit the work that it builds on, or continue without --branch",
            ));
        }
        let trash = TrashFolder::new(&project.checkout, id, "start");
        workspace.prepare(&merge, &trash)?.carry_out()?;
        trash.discard();
        follows.base = Some((merge.before, began));
        for objection in objections.iter_mut() {
            objection.carry(&last_tree, &merge.after);
        }
        // The change of a run in the checkout is in the user's files, as if it had been applied.
        let applied = (!old.worktree).then(|| Apply {
            of: last_tree.clone(),
            before: from.clone(),
            after: to.clone(),
            conflicts: Vec::new(),
            has_ended: true,
        });
        super::earlier_runs::note(
            project,
            earlier,
            id,
            (Some([last_tree.clone(), merge.after]), applied),
        )
    };
    carry_over().inspect_err(|_| drop(project.workspace(project.checkout.clone(), id).discard_worktree()))?;
    Ok(workdir)
}

/// The checkout's files without the earlier change, so that both changes count as the follow-up's. None once the user has
/// committed anything, or has edited the lines of that change.
fn base_in_place(project: &Project, old: &RunConfig, earlier: &Run, id: &RunId) -> Option<(String, Time)> {
    let files = RunFiles::of(project, old, earlier).ok()?;
    let workspace = project.workspace(project.checkout.clone(), id);
    let change = files.change().ok()?;
    if change.from == change.to
        || !change.mixed.is_empty()
        || workspace.start_commit().ok()? != files.checkout.start_commit().ok()?
    {
        return None;
    }
    let trees = [change.to, change.from];
    workspace.borrow_trees(&files.checkout, &trees).ok()?;
    let undone = workspace.merge(&trees[0], &trees[1]).ok()?;
    undone
        .conflicts
        .is_empty()
        .then_some((undone.after, files.baseline.since))
}

/// A worktree with the earlier run's files. Both changes count as the follow-up's, so one `apply` brings both.
fn in_copy(
    project: &Project,
    old: &RunConfig,
    earlier: &Run,
    id: &RunId,
    sandbox: Option<Sandbox>,
    follows: &mut EarlierRun,
) -> Result<Checkout> {
    let RunFiles {
        checkout,
        baseline,
        tree,
        ..
    } = RunFiles::of(project, old, earlier)?;
    follows.applied = earlier.state.last_apply().cloned();
    let applied = follows
        .applied
        .iter()
        .flat_map(|last| [&last.of, &last.before, &last.after]);
    let trees = Vec::from_iter([&baseline.tree, &tree].into_iter().chain(applied).cloned());
    project
        .workspace(project.checkout.clone(), id)
        .inherit_snapshots(&checkout, &trees)?;
    follows.base = Some((baseline.tree, baseline.since));
    super::earlier_runs::note(project, earlier, id, (None, None))?;
    worktree::make(project, id, worktree::Files::Recorded(&tree), sandbox, |_| Ok(()))
}

/// Returns when the copies were made.
fn copy_ignored_work(
    project: &Project,
    old: &RunConfig,
    earlier: &Run,
    id: &RunId,
) -> Result<Option<RangeInclusive<Time>>> {
    let files = earlier
        .state
        .baseline()
        .map(|_| RunFiles::of(project, old, earlier));
    let Some(RunFiles {
        worktree: Some(worktree),
        baseline,
        tree,
        ..
    }) = files.transpose()?
    else {
        return Ok(None);
    };
    let workspace = project.workspace(project.checkout.clone(), id);
    Ok(workspace.copy_ignored_work(&worktree, &baseline, &tree)?)
}
