//! The driver's side of a supervised call.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use gatefold::internal::Checked;
use gatefold::{
    Action, BoxError, Call, CallResult, CancellationToken, Clock, Executor, Report, SystemClock, Workspace,
};
use gatefold_core::{AttemptId, Budget, Failure, Hash, Limits, RunId, Time, Tree};

use super::fresh_clone::Usage;
use super::tree::ProcessTree;
use super::{call_variables, confinement, order};
use crate::RunWorkspace;
use crate::agents::{Agent, RoleAgents};
use crate::error::{AdapterError, At, Result};
use crate::sandbox::{Sandbox, TemporaryFolder};
use crate::spool::Spool;
use crate::variables::STORE_VARIABLE;
use crate::workspace::CREDENTIALS_PAUSE;

/// Set inside every call, to a key that stays the same across its attempts.
pub const CALL_VARIABLE: &str = "GATEFOLD_CALL";
/// The argument with which the program must call [`supervise`](crate::supervise). The spool's path follows it.
pub(crate) const SUPERVISOR_COMMAND: &str = "gatefold-supervisor";
pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// How many polls to allow a supervisor that cannot write its result, so that it can notice freed disk space.
const STALLED_LOOKS: u32 = 40;

/// A command that names this variable gets a file with the run's summary.
pub(super) const SUMMARY_VARIABLE: &str = "GATEFOLD_SUMMARY";

/// Writes a run's summary, which needs its store.
#[async_trait]
pub trait Summariser: Send + Sync {
    async fn summary(&self, run: &RunId) -> std::result::Result<String, BoxError>;
}

/// Does [`Executor::check_commit`], which needs the run's store and settings.
#[async_trait]
pub trait CommitChecker: Send + Sync {
    async fn check(
        &self,
        run: &RunId,
        tree: &str,
        stop: CancellationToken,
    ) -> std::result::Result<Checked, BoxError>;
}

/// Makes one run's calls as supervised processes.
pub struct ProcessExecutor {
    pub(super) workspace: RunWorkspace,
    pub(super) agents: RoleAgents,
    pub(super) limits: Limits,
    pub(super) secrets: BTreeSet<String>,
    store: String,
    pub(super) environment: Option<PathBuf>,
    pub(super) sandbox: Option<Sandbox>,
    /// By worktree. Each is locked while that worktree is being prepared.
    pub(super) usages: Mutex<BTreeMap<Option<String>, Arc<tokio::sync::Mutex<Usage>>>>,
    /// The attempts that put a question to a person. See [`Self::note_question`].
    pub(super) asking: Mutex<BTreeMap<AttemptId, (&'static str, Hash)>>,
    summariser: Option<Box<dyn Summariser>>,
    commit_checker: Option<Box<dyn CommitChecker>>,
}

impl ProcessExecutor {
    pub fn new(workspace: RunWorkspace, agents: RoleAgents, limits: Limits) -> Self {
        Self {
            workspace,
            agents,
            limits,
            secrets: BTreeSet::new(),
            store: String::new(),
            environment: None,
            sandbox: None,
            usages: Mutex::default(),
            asking: Mutex::default(),
            summariser: None,
            commit_checker: None,
        }
    }

    /// Gives calls the [`Environment`](crate::Environment) that is saved in this file, if it exists.
    #[must_use]
    pub fn with_environment(self, environment: Option<PathBuf>) -> Self {
        Self { environment, ..self }
    }

    /// The path or the URL at which the workflow tools of its calls find the run.
    #[must_use]
    pub fn with_store(self, store: String) -> Self {
        Self { store, ..self }
    }

    /// Masks the values of these environment variables in all output of calls.
    #[must_use]
    pub fn with_secrets(self, secrets: BTreeSet<String>) -> Self {
        Self { secrets, ..self }
    }

    #[must_use]
    pub fn with_sandbox(self, sandbox: Option<Sandbox>) -> Self {
        Self { sandbox, ..self }
    }

    #[must_use]
    pub fn with_summariser(self, summariser: impl Summariser + 'static) -> Self {
        Self {
            summariser: Some(Box::new(summariser)),
            ..self
        }
    }

    #[must_use]
    pub fn with_commit_checker(self, checker: impl CommitChecker + 'static) -> Self {
        Self {
            commit_checker: Some(Box::new(checker)),
            ..self
        }
    }

    async fn summary_for(&self, call: &Call) -> std::result::Result<Option<String>, BoxError> {
        match (&call.action, &self.summariser) {
            (Action::Command(command), Some(summariser)) if command.contains(SUMMARY_VARIABLE) => {
                summariser.summary(&call.run).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    fn spool(&self, call: &Call) -> Spool {
        Spool::of(&self.workspace.spool, &call.attempt)
    }

    /// Adds who made the call, if that is worth recording.
    fn with_agent(&self, mut report: Report, call: &Call, spool: &Spool) -> Report {
        let Action::Agent { role, .. } = &call.action else {
            return report;
        };
        if call
            .revision
            .as_ref()
            .is_some_and(|(revision, _)| revision.is_script())
        {
            return report;
        }
        let mut about = report.agent.take().unwrap_or_default();
        if let Some(agent) = spool.order().and_then(|order| order.agent) {
            about.agent = agent.identity();
            let role = self.agents.for_item(role, call.attempt.at.item());
            let all = self.agents.in_order(&role).unwrap_or_default().into_iter();
            about.alternatives = all
                .map(Agent::identity)
                .filter(|other| *other != about.agent)
                .collect();
        }
        if !about.alternatives.is_empty() || !about.denied_tools.is_empty() {
            report.agent = Some(about);
        }
        report
    }

    /// Adds what the supervisor does not know.
    async fn complete(
        &self,
        report: Report,
        call: &Call,
        spool: &Spool,
    ) -> std::result::Result<Report, BoxError> {
        let mut report = self.swap_back(call, spool, report).await?;
        if let Tree::Git(before) = &call.tree
            && (call.worktree.is_some() || !self.workspace.is_shared())
        {
            // The saves are kept even if a part's worktree is gone.
            let part = self.workspace.of_part(call.worktree.as_deref());
            part.as_ref()
                .unwrap_or(&self.workspace)
                .trash_saves_in_worktree(spool, before)?;
        } else if let Tree::Git(before) = &call.tree {
            let writes = self.workspace.note_outside_edits(spool, before, &mut report)?;
            if let Some(baseline) = &call.baseline {
                match self
                    .workspace
                    .guard_users_work((spool, &writes), baseline, before, &report)
                {
                    // The run began on another machine.
                    Err(AdapterError::UnknownTree(_)) => {}
                    guarded => guarded?,
                }
            }
        }
        self.mask_new_credentials(call, &mut report)?;
        let mut report = confinement::complete(self.with_agent(report, call, spool), call, spool);
        self.ask_about_stale_copies(call, &mut report)?;
        Ok(report)
    }

    /// The user may have saved a password during the call, and the supervisor knows only the earlier ones.
    fn mask_new_credentials(&self, call: &Call, report: &mut Report) -> Result<()> {
        let (Some(mut baseline), Tree::Git(before)) = (call.baseline.clone(), &call.tree) else {
            return Ok(());
        };
        let after = report.tree.as_ref().unwrap_or(before);
        let edits = Arc::make_mut(&mut baseline.outside_edits);
        if order::may_write(call) {
            edits.extend(report.outside.trees.iter().cloned());
        } else if after != before {
            edits.push((before.clone(), after.clone()));
        }
        let workspace = self.workspace.of_part(call.worktree.as_deref());
        match workspace.and_then(|workspace| workspace.note_users_credentials(&baseline, after)) {
            // The result must be recorded all the same.
            Err(AdapterError::WorkspaceGone(_)) => {}
            noted => noted?,
        }
        if let CallResult::Reply(text) | CallResult::Exit(_, text) | CallResult::Failed(_, text) =
            &mut report.result
        {
            *text = self.workspace.saved_secrets().mask(text).into_owned();
        }
        Ok(())
    }

    fn start_supervisor(&self, spool: &Spool) -> Result<tokio::process::Child> {
        let mut command = tokio::process::Command::from(crate::program::command().at(&spool.0)?);
        // If this run was itself started inside a call, that call's inputs are not ours.
        for name in std::env::vars_os()
            .map(|(name, _)| name)
            .filter(call_variables::is_input)
        {
            command.env_remove(name);
        }
        let errors = File::create(spool.supervisor_errors()).at(&spool.0)?;
        // The store URL may contain a password, so it is passed in the environment, not in a file. The
        // supervisor masks it.
        command
            .env(STORE_VARIABLE, &self.store)
            .arg(SUPERVISOR_COMMAND)
            .arg(&spool.0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(errors);
        command.spawn().at(&spool.0)
    }
}

/// The driver's polling state while a supervisor runs.
struct Attendant<'a> {
    workspace: &'a RunWorkspace,
    call: &'a Call,
    spool: &'a Spool,
    stop: &'a CancellationToken,
    began: Time,
    stalled_looks: u32,
}

impl<'a> Attendant<'a> {
    fn new(
        workspace: &'a RunWorkspace,
        call: &'a Call,
        spool: &'a Spool,
        stop: &'a CancellationToken,
    ) -> Self {
        Self {
            workspace,
            call,
            spool,
            stop,
            began: SystemClock.now(),
            stalled_looks: 0,
        }
    }

    /// One poll: forwards a stop request, fails if the result has been unwritable for too long, then sleeps.
    async fn attend(&mut self) -> Result<()> {
        if matches!(self.call.tree, Tree::Git(_)) && SystemClock.now() >= self.began.after(CREDENTIALS_PAUSE)
        {
            // The call must go on. The look after it reports what is wrong.
            _ = self.workspace.note_credentials_saved_since(
                self.began,
                self.spool,
                order::may_write(self.call),
            );
        }
        if self.stop.is_cancelled() {
            self.spool.ask_to_stop().at(&self.spool.0)?;
        }
        self.spool.wake_supervisor();
        if let Some(why) = self.spool.stalled() {
            self.stalled_looks += 1;
            if self.stalled_looks > STALLED_LOOKS {
                return Err(AdapterError::ResultHeld {
                    path: self.spool.0.clone(),
                    why,
                });
            }
        }
        tokio::time::sleep(LOOK_AGAIN).await;
        Ok(())
    }
}

/// Waits until the attempt has no live supervisor, and returns its report.
async fn collect(
    workspace: &RunWorkspace,
    call: &Call,
    spool: &Spool,
    stop: &CancellationToken,
) -> std::result::Result<Report, BoxError> {
    let never_started = Report::failed(Failure::NeverStarted, "it had not begun");
    if !spool.0.exists() {
        // If the store is missing too, the project was moved and the call may well have started.
        let store = workspace.spool.ancestors().nth(2).unwrap_or(&workspace.spool);
        fs::metadata(store).at(store)?;
        return Ok(never_started);
    }
    let mut attendant = Attendant::new(workspace, call, spool, stop);
    let _lock = loop {
        if let Some(lock) = spool.lock().at(&spool.0)? {
            break lock;
        }
        attendant.attend().await?;
    };
    if let Some(report) = spool.report() {
        return Ok(report);
    }
    if !spool.has_started() {
        spool.withdraw_order().at(&spool.0)?;
        return Ok(never_started);
    }
    // The supervisor died. Stop its leftover processes, so that they do not overlap the next attempt.
    let mut process_tree = ProcessTree::of(&spool.0, None);
    if !tokio::task::spawn_blocking(move || process_tree.stop(|| true)).await? {
        return Err("some processes of an earlier attempt could not be stopped".into());
    }
    TemporaryFolder::remove_left_by(&spool.0);
    let died = || {
        Report::failed(
            Failure::Killed,
            format!("its supervisor died. {}", supervisor_errors(spool)).trim(),
        )
    };
    let mut report = spool.progress().unwrap_or_else(died);
    // Snapshot now, so that changes made during the call are not mistaken for its input.
    report.tree = workspace
        .of_part(call.worktree.as_deref())
        .and_then(|own| own.tree())
        .ok();
    Ok(report)
}

fn supervisor_errors(spool: &Spool) -> String {
    fs::read_to_string(spool.supervisor_errors())
        .unwrap_or_default()
        .trim()
        .to_owned()
}

#[async_trait]
impl Executor for ProcessExecutor {
    async fn check_commit(
        &self,
        run: &RunId,
        tree: &str,
        stop: CancellationToken,
    ) -> std::result::Result<Checked, BoxError> {
        match &self.commit_checker {
            Some(checker) => checker.check(run, tree, stop).await,
            None => Ok(Checked::NotNeeded),
        }
    }

    async fn execute(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        if let Some(report) = self.obstacle(call).or(self.ask_about_unjudged_files(call)?) {
            return Ok(report);
        }
        let spool = self.spool(call);
        let (freshened, _usage) = self.freshen(call, &spool, &stop).await?;
        if stop.is_cancelled() {
            let report = Report::failed(Failure::NeverStarted, "it was stopped before it began");
            return self.swap_back(call, &spool, report).await;
        }
        if let Some(why) = &freshened.obstacle {
            return Ok(Report::failed(Failure::Fatal, why));
        }
        self.place_order(call, &spool, self.summary_for(call).await?, &freshened)?;
        let mut supervisor = self.start_supervisor(&spool)?;
        tracing::debug!(pid = supervisor.id(), "the supervisor is started");
        let mut attendant = Attendant::new(&self.workspace, call, &spool, &stop);
        let status = loop {
            tokio::select! {
                status = supervisor.wait() => break status?,
                attended = attendant.attend() => attended?,
            }
        };
        if !spool.0.exists() && !self.workspace.checkout.root().exists() {
            return Err(AdapterError::WorkspaceGone(self.workspace.checkout.root().to_owned()).into());
        }
        // The supervisor failed to start. An immediate retry would fail in the same way.
        if !spool.has_started() && !stop.is_cancelled() {
            return Err(AdapterError::Supervisor(format!("{status}. {}", supervisor_errors(&spool))).into());
        }
        let report = collect(&self.workspace, call, &spool, &stop).await?;
        self.complete(report, call, &spool).await
    }

    async fn recover(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        let mut report = collect(&self.workspace, call, &self.spool(call), &stop).await?;
        // A call that died with its driver, as in a reboot, was interrupted and has not failed.
        if let CallResult::Failed(failure @ Failure::Killed, _) = &mut report.result {
            *failure = Failure::Interrupted;
        }
        self.complete(report, call, &self.spool(call)).await
    }

    fn progress(&self, call: &Call) -> Option<Report> {
        self.spool(call).progress()
    }

    fn set_allowance(&self, call: &Call, allowance: Budget) {
        let spool = self.spool(call);
        // A call that cannot be told of a lower limit must not go on with the higher one.
        if spool.set_allowance(allowance).is_err() {
            let _ = spool.ask_to_stop();
        }
    }

    fn identity(&self, role: &str) -> String {
        let agents = self
            .agents
            .with_items(role)
            .flat_map(|role| self.agents.in_order(role))
            .flatten();
        agents.flat_map(serde_json::to_string).collect()
    }

    async fn forget(&self, call: &Call) {
        let spool = self.spool(call);
        self.workspace
            .checkout
            .stop_watching_settings(&call.run, &spool.name());
        self.forget_swap(call, &spool);
        // After a failure the person is asked again.
        _ = self.note_asked(call);
        // After a failure it is tried again when the driver stops.
        _ = self.workspace.look_for_lost_files(&spool.name());
        TemporaryFolder::remove_left_by(&spool.files());
        let _ = fs::remove_dir_all(spool.0);
    }
}
