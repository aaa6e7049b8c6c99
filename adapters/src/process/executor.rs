//! The driver's side of a supervised call.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use gatefold::{Action, BoxError, Call, CallResult, CancellationToken, Executor, Report, Workspace};
use gatefold_core::spec::McpServer;
use gatefold_core::{Budget, Failure, Limits, Tools, Tree};

use super::tree::ProcessTree;
use super::{call_variables, confinement, installed};
use crate::RunWorkspace;
use crate::agents::{Agent, Launch, RoleAgents, Setting};
use crate::error::{AdapterError, At, Result};
use crate::sandbox::{Sandbox, TemporaryFolder};
use crate::spool::{Order, Spool};
use crate::variables::{CHANNEL_VARIABLE, PASS_VARIABLE, RUN_VARIABLE, STORE_VARIABLE};

/// Set inside every call, to a key that stays the same across its attempts.
pub const CALL_VARIABLE: &str = "GATEFOLD_CALL";
/// The argument with which the program must call [`supervise`](crate::supervise). The spool's path follows it.
pub const SUPERVISOR_COMMAND: &str = "gatefold-supervisor";
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// How many polls to allow a supervisor that cannot write its result, so that it can notice freed disk space.
const STALLED_LOOKS: u32 = 40;

/// A command that names this variable gets a file with the run's summary.
const SUMMARY_VARIABLE: &str = "GATEFOLD_SUMMARY";

/// Writes a run's summary, which needs its store.
#[async_trait]
pub trait Summariser: Send + Sync {
    async fn summary(&self, run: &gatefold_core::RunId) -> std::result::Result<String, BoxError>;
}

/// Makes one run's calls as supervised processes.
pub struct ProcessExecutor {
    workspace: RunWorkspace,
    agents: RoleAgents,
    limits: Limits,
    secrets: BTreeSet<String>,
    store: String,
    environment: Option<PathBuf>,
    sandbox: Option<Sandbox>,
    summariser: Option<Box<dyn Summariser>>,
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
            summariser: None,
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

    fn place_order(&self, call: &Call, spool: &Spool, summary: Option<String>) -> Result<()> {
        let workspace = &self.workspace.of_part(call.worktree.as_deref())?;
        let snapshots = workspace.snapshots()?;
        if !snapshots.is_intact() {
            return Err(AdapterError::WorkspaceGone(snapshots.root));
        }
        // A store that lost its latest events can reuse an attempt's id, so clear any old spool.
        let _ = fs::remove_dir_all(&spool.0);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(spool.files())
            .at(&spool.0)?;
        let gatefold = crate::program::path().at(&spool.0)?;
        let folder = call
            .revision
            .as_ref()
            .map(|(revision, texts)| installed::unpack(revision, texts, spool))
            .transpose()?;
        if let Tree::Git(tree) = &call.tree
            && matches!(call.tools, None | Some(Tools::Write))
            && workspace.is_shared()
        {
            workspace.keep_ignored_files(&spool.name(), tree)?;
        }
        let notice = match (&call.action, &call.baseline, &call.tree) {
            (Action::Command(_), Some(baseline), Tree::Git(tree))
                if call.branch.is_some() && !call.as_user =>
            {
                workspace.remove_uncommittable(baseline, tree)?
            }
            _ => String::new(),
        };
        let (mut launch, agent, conversation) = match &call.action {
            Action::Agent { prompt, .. }
                if let Some(((revision, _), folder)) = call.revision.as_ref().zip(folder.as_ref())
                    && let Some(script) = installed::script(revision, folder, prompt.as_str()) =>
            {
                (script, Some(Agent::from_command(revision.agent.clone())), None)
            }
            Action::Agent {
                role,
                prompt,
                conversation,
                news,
                ..
            } => {
                if let (Some(baseline), Tree::Git(now)) = (&call.baseline, &call.tree) {
                    workspace.write_diff(baseline, now)?;
                }
                call.part_changes
                    .iter()
                    .try_for_each(|change| workspace.write_part_change(change))?;
                let agent = self.agents.choose(
                    &self.agents.for_item(role, call.attempt.at.item()),
                    &call.agents_set_aside,
                )?;
                let setting = Setting {
                    is_confined: self.sandbox.is_some(),
                    workspace: workspace.checkout.root().to_owned(),
                    gatefold: gatefold.display().to_string(),
                    files: spool.files().display().to_string(),
                    artifacts: workspace.artifacts_in_prompts(),
                    artifact_copies: spool.artifact_copies().display().to_string(),
                    servers: servers(call, &gatefold),
                    server_variables: self.server_variables(call),
                    given_paths: given_paths(call, workspace)
                        .filter(|path| !path.starts_with(workspace.checkout.root()))
                        .collect(),
                };
                let launch = agent.launch(call, (prompt, news.as_ref()), conversation.as_deref(), &setting);
                (launch, Some(agent.clone()), conversation.clone())
            }
            Action::Command(command) => (Launch::shell(command), None, None),
            _ => {
                return Err(AdapterError::Supervisor(
                    "this kind of call is not a process".into(),
                ));
            }
        };
        fs::write(spool.stdin(), &launch.stdin).at(&spool.0)?;
        for (name, content) in &launch.files {
            fs::write(spool.files().join(name), content).at(&spool.0)?;
        }
        if !launch.copied_artifacts.is_empty() {
            let copies = TemporaryFolder::create(&spool.files()).at(&spool.0)?.keep();
            workspace.copy_artifacts(&launch.copied_artifacts, &copies)?;
        }
        launch
            .environment
            .extend(call_variables::of(call, workspace, spool, &gatefold)?);
        launch.environment.insert(
            "GATEFOLD_OBJECTS".into(),
            snapshots.objects().display().to_string(),
        );
        launch
            .environment
            .extend(folder.map(|folder| (installed::FOLDER_VARIABLE.into(), folder.display().to_string())));
        if let Some(summary) = summary {
            let path = spool.files().join("summary.md");
            fs::write(&path, summary).at(&path)?;
            launch
                .environment
                .insert(SUMMARY_VARIABLE.into(), path.display().to_string());
        }
        let own = [PASS_VARIABLE, CHANNEL_VARIABLE]
            .into_iter()
            .chain(call.workflow_tools.is_none().then_some(STORE_VARIABLE));
        launch.withheld = call
            .withheld
            .iter()
            .cloned()
            .chain(own.map(str::to_owned))
            .collect();
        let checkout = &workspace.checkout;
        let mut sandbox = None;
        if let Some(of_run) = &self.sandbox {
            sandbox = Some(confinement::request(
                of_run,
                call,
                agent.as_ref().filter(|_| launch.credentials.is_none()),
                workspace,
                spool,
            )?);
            if call.access.writes_in_workspace() {
                checkout.watch_for_new_settings(&call.run, &spool.name())?;
            }
        }
        let order = Order {
            sandbox,
            run: call.run.clone(),
            launch,
            agent,
            conversation,
            snapshots,
            writing_lock: (call.tools == Some(Tools::Write)).then(|| checkout.writing_call_lock()),
            timeout: call.timeout,
            limits: self.limits,
            allowance: call.allowance,
            secrets: self.secrets.clone(),
            seen_credentials: workspace.seen_credentials(),
            notice,
            environment: self.environment.clone(),
            once: call.once,
            driver_pid: std::process::id(),
        };
        spool.place_order(&order).at(&spool.0)
    }

    /// The report of a call that cannot start until a person acts.
    fn obstacle(&self, call: &Call) -> Option<Report> {
        let Action::Agent { role, .. } = &call.action else {
            return None;
        };
        if call
            .revision
            .as_ref()
            .is_some_and(|(revision, _)| revision.is_script())
        {
            return installed::missing_credential(call);
        }
        let workspace = self.workspace.of_part(call.worktree.as_deref()).ok()?;
        let why = match self.agents.choose(
            &self.agents.for_item(role, call.attempt.at.item()),
            &call.agents_set_aside,
        ) {
            Err(_) if call.revision.is_some() => {
                "The installed agent is a prompt, and the run has no default agent to answer it.".to_owned()
            }
            Ok(agent) if !call.access.servers.is_empty() && !agent.takes_servers() => {
                format!("{agent} cannot be given MCP servers.")
            }
            _ => format!(
                "The agent is to be given {}, which is not there.",
                given_paths(call, &workspace)
                    .find(|path| !path.exists())?
                    .display()
            ),
        };
        Some(Report::failed(Failure::Unusable, why))
    }

    fn server_variables(&self, call: &Call) -> Vec<String> {
        let own = [
            RUN_VARIABLE,
            PASS_VARIABLE,
            STORE_VARIABLE,
            CHANNEL_VARIABLE,
            CALL_VARIABLE,
            "HOME",
            "PATH",
            "XDG_STATE_HOME",
            "PGPASSWORD",
        ];
        let secrets = self
            .secrets
            .iter()
            .filter(|name| !call.withheld.contains(name))
            .cloned();
        own.into_iter().map(str::to_owned).chain(secrets).collect()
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

fn servers(call: &Call, gatefold: &Path) -> BTreeMap<String, McpServer> {
    let mut servers = call.access.servers.clone();
    if call
        .workflow_tools
        .as_ref()
        .is_some_and(|tools| !tools.is_empty())
    {
        let own = McpServer {
            command: gatefold.display().to_string(),
            args: vec!["mcp".into()],
            env: BTreeMap::new(),
        };
        servers.insert("gatefold".into(), own);
    }
    servers
}

fn given_paths<'c>(call: &'c Call, workspace: &'c RunWorkspace) -> impl Iterator<Item = PathBuf> + 'c {
    call.access.files.iter().map(|written| {
        match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
            (Ok(inside), Some(home)) => home.join(inside),
            _ => workspace.checkout.root().join(written),
        }
    })
}

/// The driver's polling state while a supervisor runs.
struct Attendant<'a> {
    spool: &'a Spool,
    stop: &'a CancellationToken,
    stalled_looks: u32,
}

impl Attendant<'_> {
    /// One poll: forwards a stop request, fails if the result has been unwritable for too long, then sleeps.
    async fn attend(&mut self) -> Result<()> {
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
    let mut attendant = Attendant {
        spool,
        stop,
        stalled_looks: 0,
    };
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
    async fn execute(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        if stop.is_cancelled() {
            return Ok(Report::failed(
                Failure::NeverStarted,
                "it was stopped before it began",
            ));
        }
        if let Some(report) = self.obstacle(call) {
            return Ok(report);
        }
        let spool = self.spool(call);
        self.place_order(call, &spool, self.summary_for(call).await?)?;
        let mut supervisor = self.start_supervisor(&spool)?;
        tracing::debug!(pid = supervisor.id(), "the supervisor is started");
        let mut attendant = Attendant {
            spool: &spool,
            stop: &stop,
            stalled_looks: 0,
        };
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
        Ok(confinement::complete(
            self.with_agent(report, call, &spool),
            call,
            &spool,
        ))
    }

    async fn recover(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        let mut report = collect(&self.workspace, call, &self.spool(call), &stop).await?;
        // A call that died with its driver, as in a reboot, was interrupted and has not failed.
        if let CallResult::Failed(failure @ Failure::Killed, _) = &mut report.result {
            *failure = Failure::Interrupted;
        }
        let spool = self.spool(call);
        Ok(confinement::complete(
            self.with_agent(report, call, &spool),
            call,
            &spool,
        ))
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
        // After a failure it is tried again when the driver stops.
        _ = self.workspace.look_for_lost_files(&spool.name());
        TemporaryFolder::remove_left_by(&spool.files());
        let _ = fs::remove_dir_all(spool.0);
    }
}
