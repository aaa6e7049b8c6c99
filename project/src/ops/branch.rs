//! Putting the change of a run that has passed on a branch, afterwards.

use gatefold::internal::{Run, WaitSelector};
use gatefold::{CancellationToken, Entry};
use gatefold_adapters::AdapterError;
use gatefold_core::{
    Address, Branch, BranchCommit, Fact, Observation, QuestionKey, Response, RunEnd, RunId, Stage, Texts,
    WaitKind,
};

use super::recheck::Recheck;
use crate::config::{RunConfig, SandboxConfig};
use crate::context::{Person, Project, repository_of};
use crate::ops::respond::{RespondRequest, respond};
use crate::text::{list_paths, shell_word, truncate};
use crate::views::change::RunFiles;
use crate::views::record::Record;
use crate::{Error, Result};

pub enum OnBranch {
    Committed(BranchCommit),
    /// The run was waiting to commit. It does so on the new branch once it is resumed.
    AfterResume,
}

/// Safe to repeat, also after a kill. `confirms` answers the question that the last try has asked.
pub async fn put_on_branch(
    project: &Project,
    person: &Person,
    id: &RunId,
    name: &str,
    confirms: bool,
    interrupt: &CancellationToken,
) -> Result<OnBranch> {
    let _lease = project.engine.store().lease(id).await?;
    let run = project.engine.load(id).await?;
    let mut config = RunConfig::of(project, &run).await?;
    // Whoever exported the run must not decide how its checks are confined here.
    if project.engine.is_inert(id).await? {
        config.sandbox = Some(SandboxConfig::for_foreign_run(
            config.sandbox.take(),
            None,
            &project.settings()?,
        )?);
    }
    let checkout = config.checkout(project)?;
    let repository = repository_of(&checkout)?;
    let delivery = &run.state.delivery;
    let record = async |observation| {
        Result::<_>::Ok(project.engine.submit(id, &observation, Texts::default()).await?.0)
    };

    let mut waits = run.state.waits.iter();
    if let (Some(branch), Some((wait, _))) = (
        &delivery.branch,
        waits.find(|(_, wait)| wait.kind == WaitKind::Commit),
    ) {
        let branch = repository.plan_branch(name, Some(&branch.commit))?;
        let run = record(Observation::BranchChosen { branch }).await?;
        let retry = RespondRequest {
            selector: WaitSelector::Id(*wait),
            response: Response::Retry,
            text: None,
        };
        respond(project, person, &run, retry).await?;
        return Ok(OnBranch::AfterResume);
    }
    if let (Some(branch), Some(last)) = (&delivery.branch, delivery.commits.last()) {
        if branch.name == name
            && repository
                .tip_of(name)
                .is_some_and(|tip| repository.is_ancestor(&last.commit, &tip))
        {
            return Ok(OnBranch::Committed(last.clone()));
        }
        if repository.commit_of(&last.commit).is_ok() {
            let hint = format!(
                "give it that name with `git branch {} {:.12}`",
                shell_word(name.as_ref()),
                last.commit
            );
            return Err(Error::refused(
                format!("the change of run {id} is the commit {:.12} already", last.commit),
                hint,
            ));
        }
    }
    let passed = passed_tree(project, &run, name)?;
    // Only a run that waits can record a person's decision to go without that verdict.
    if let Some(phase) = run.state.still_objecting_to_commit(passed).first() {
        let phase = truncate(phase, 100);
        return Err(Error::refused(
            format!("{phase} objected to this change earlier, and has not judged it since"),
            check_alone(project, id, name),
        ));
    }
    let history = Record::of(project, id).await?;
    check_change_is_own(project, &config, id, &history.history)?;
    let files = RunFiles::of(project, &config, &run)?;
    let own = files
        .worktree
        .as_ref()
        .unwrap_or(&files.checkout)
        .clone()
        .masking(config.secret_variables(&project.store));
    let key = QuestionKey::of_command(
        &format!("apply --branch {name}"),
        confirms.then(|| fastrand::u64(1..)),
    );
    let with_way_on = |error| match error {
        AdapterError::Question(question, _) => {
            let confirm = project.command(&format!(
                "apply {id} --branch {} --confirm",
                shell_word(name.as_ref())
            ));
            Error::refused(
                question,
                format!(
                    "`{confirm}` commits the files as they are; to change them, {}",
                    check_alone(project, id, name)
                ),
            )
        }
        error => error.into(),
    };
    let earlier_goals = earlier_goals(project, &run).await?;
    let workflow = project.engine.workflow(&run).await?;
    let request = async |run: &Run, branch: Branch| {
        let request = project
            .engine
            .branch_request(
                (run, &workflow),
                &Address::default(),
                key,
                branch,
                passed,
                run.state.goal,
            )
            .await?;
        Result::<_>::Ok(gatefold::internal::BranchRequest {
            baseline: files.baseline.clone(),
            message: format!("{}{earlier_goals}", request.message),
            ..request
        })
    };
    let mut made = None;
    if let Some(chosen) = delivery
        .branch
        .clone()
        .filter(|chosen| chosen.name == name && delivery.commits.is_empty())
    {
        made = own.put_on_branch(&request(&run, chosen).await?, false)?;
    }
    if made.is_none() {
        let parent = match &delivery.branch_at_start {
            Some(start) => start.commit.clone(),
            None => files.checkout.base_commit(&files.baseline)?.map_err(|uncommitted| {
                let cause = format!("run {id} passed together with uncommitted work in {}, so its change alone has not passed", list_paths(&uncommitted));
                Error::refused(cause, format!("commit that work first, or {}", check_alone(project, id, name)))
            })?,
        };
        let branch = repository.plan_branch(name, Some(&parent))?;
        let recheck = Recheck {
            project,
            config: &config,
            record: &history,
            own: &own,
            candidate: &own
                .candidate(&files.baseline, Some(&branch.commit), passed, key)
                .map_err(with_way_on)?,
            has_ignored_files: false,
            interrupt,
        };
        let (mut check, failure) = recheck.run().await?;
        let mut texts = Texts::default();
        check.failure = failure
            .as_ref()
            .map(|why| texts.add(config.mask(project, id, why)));
        project
            .engine
            .submit(id, &Observation::CommitChecked { check }, texts)
            .await?;
        if let Some(why) = failure {
            let hint = format!(
                "if it needs ignored files, bring them in with `worktree_setup`; otherwise {}",
                check_alone(project, id, name)
            );
            return Err(Error::refused(why, hint));
        }
        let run = record(Observation::BranchChosen {
            branch: branch.clone(),
        })
        .await?;
        made = own
            .put_on_branch(&request(&run, branch).await?, true)
            .map_err(with_way_on)?;
    }
    let to = made.ok_or_else(|| Error::refused("no commit was made", "try again"))?;
    record(Observation::BranchMoved { to: to.clone() }).await?;
    if files.tree != passed {
        project.remark("warning: the worktree was edited after the run had passed, and those edits are not in the commit");
    }
    Ok(OnBranch::Committed(to))
}

/// A paragraph for each earlier run whose change counts as part of this one's.
async fn earlier_goals(project: &Project, run: &Run) -> Result<String> {
    const MOST: usize = 20;
    let (mut text, mut follows) = (String::new(), run.state.delivery.follows.clone());
    for _ in 0..MOST {
        let Some(earlier) = follows.filter(|earlier| earlier.base.is_some()) else {
            break;
        };
        let Ok(Run { id, state, .. }) = project.engine.load(&earlier.run).await else {
            break;
        };
        text += &format!(
            "\n\nIt follows up on: {}",
            truncate(&project.text(&id, state.goal).await?, 500)
        );
        follows = state.delivery.follows.clone();
    }
    Ok(text)
}

/// Refuses if the run has worked in the checkout without anything seeing who wrote there.
pub(super) fn check_change_is_own(
    project: &Project,
    config: &RunConfig,
    id: &RunId,
    history: &[Entry],
) -> Result<()> {
    if config.worktree {
        return Ok(());
    }
    let is_hosting =
        |entry: &Entry| matches!(entry.event.fact, Fact::Observed(Observation::HostChanged { .. }));
    if config.checkout_workspace(project, id)?.has_unknown_writes() || history.iter().any(is_hosting) {
        return Err(Error::refused(
            format!(
                "the change of run {id} may have edits of yours, since nothing could see who wrote in your checkout"
            ),
            format!(
                "read `{}`, and commit the files yourself",
                project.command(&format!("diff {id}"))
            ),
        ));
    }
    Ok(())
}

fn passed_tree<'r>(project: &Project, Run { id, state, .. }: &'r Run, name: &str) -> Result<&'r str> {
    let why = match &state.delivery.passed {
        _ if !matches!(state.stage, Stage::Ended(_)) => {
            return Err(Error::refused(
                format!("run {id} has not ended"),
                project.see_status(id),
            ));
        }
        Some(passed)
            if state.stage == Stage::Ended(RunEnd::Completed) && state.final_tree() == Some(passed) =>
        {
            return Ok(passed);
        }
        Some(_) if state.stage == Stage::Ended(RunEnd::Completed) => {
            "changed its files after its last verdict"
        }
        _ if state.delivery.is_overridden => "is done only by an override",
        _ => "has not passed its gates",
    };
    Err(Error::refused(
        format!("run {id} {why}, and only what has passed goes on a branch"),
        check_alone(project, id, name),
    ))
}

fn check_alone(project: &Project, id: &RunId, name: &str) -> String {
    let words = format!("continue {id} TEXT --branch {}", shell_word(name.as_ref()));
    format!(
        "take the change through the gates again with `{}`",
        project.command(&words)
    )
}

impl OnBranch {
    pub fn describe(&self, project: &Project, id: &RunId, name: &str) -> String {
        let Self::Committed(made) = self else {
            let resume = project.command(&format!("resume {id}"));
            return format!("Run {id} now has the branch {name}. Go on with: {resume}");
        };
        let mut told = format!(
            "The change of run {id} is on the branch {name}, as {:.12}.",
            made.commit
        );
        if !made.left_out.is_empty() {
            told += &format!(" It leaves out {}.", crate::text::list_paths(&made.left_out));
        }
        told
    }
}
