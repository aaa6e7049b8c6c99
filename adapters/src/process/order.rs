//! Writing the order for a call's supervisor.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use gatefold::{Action, Call, Clock, Report, SystemClock, Workspace};
use gatefold_core::spec::McpServer;
use gatefold_core::{Failure, Tools, Tree};

use super::executor::SUMMARY_VARIABLE;
use super::{CALL_VARIABLE, ProcessExecutor, call_variables, confinement, installed};
use crate::RunWorkspace;
use crate::agents::{Agent, Launch, Setting};
use crate::error::{AdapterError, At, Result};
use crate::sandbox::{Mechanism, TemporaryFolder};
use crate::spool::{Order, Spool};
use crate::variables::{CHANNEL_VARIABLE, PASS_VARIABLE, RUN_VARIABLE, STORE_VARIABLE};
use crate::workspace::Freshened;
use crate::writes::WriteLog;

impl ProcessExecutor {
    pub(super) fn place_order(
        &self,
        call: &Call,
        spool: &Spool,
        summary: Option<String>,
        freshened: &Freshened,
    ) -> Result<()> {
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
        let may_write = may_write(call);
        if may_write && matches!(call.tree, Tree::Git(_)) {
            snapshots.note_tracked_files()?;
        }
        if let (Some(baseline), Tree::Git(tree)) = (&call.baseline, &call.tree) {
            workspace.note_users_credentials(baseline, tree)?;
            if matches!(call.action, Action::Command(_)) {
                workspace.note_files_of_agents(baseline, tree)?;
            }
        }
        let uncopied = match &call.tree {
            Tree::Git(tree) if may_write && workspace.is_shared() => {
                let began = call
                    .baseline
                    .as_ref()
                    .map_or(SystemClock.now(), |baseline| baseline.since);
                workspace.keep_ignored_files(&spool.name(), (tree, began), self.sandbox.as_ref())?
            }
            _ => Vec::new(),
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
            Action::Command(_) if freshened.has_failed => (Launch::shell("exit 1"), None, None),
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
        let mut tracing = None;
        if let Some(of_run) = &self.sandbox {
            let can_write = call.access.writes_in_workspace() || call.as_user;
            let needs_log = workspace.is_shared() || (can_write && of_run.mechanism == Mechanism::Namespaces);
            if let (Tree::Git(tree), true) = (&call.tree, needs_log && !of_run.is_untraced) {
                WriteLog::create(spool, call.worktree.as_deref()).at(&spool.0)?;
                let unguarded = if call.as_user { &uncopied[..] } else { &[] };
                tracing = can_write
                    .then(|| workspace.tracing(tree, of_run.commits_in_place, unguarded))
                    .transpose()?;
            }
            sandbox = Some(confinement::request(
                of_run,
                call,
                agent.as_ref().filter(|_| launch.credentials.is_none()),
                workspace,
                spool,
                &uncopied,
                tracing.is_some(),
            )?);
            if call.access.writes_in_workspace() {
                checkout.watch_for_new_settings(&call.run, &spool.name())?;
            }
        }
        let watched = match &call.tree {
            Tree::Git(tree) if call.is_voided_by_undone_edit && workspace.is_shared() => Some(tree.clone()),
            _ => None,
        };
        let seen_credentials = workspace.seen_credentials();
        seen_credentials.save_present().at(&seen_credentials.folder)?;
        let order = Order {
            watched,
            tracing,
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
            seen_credentials,
            notice: freshened.notice.clone(),
            environment: self.environment.clone(),
            once: call.once,
            driver_pid: std::process::id(),
        };
        spool.place_order(&order).at(&spool.0)
    }

    /// The report of a call that cannot start until a person acts.
    pub(super) fn obstacle(&self, call: &Call) -> Option<Report> {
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
        let mut report = Report::failed(Failure::Unusable, why);
        report.usage = Some(gatefold_core::Usage::default().costing(0));
        Some(report)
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
    call.access
        .files
        .iter()
        .map(|written| workspace.checkout.given_path(written))
}

pub(super) fn may_write(call: &Call) -> bool {
    matches!(call.tools, None | Some(Tools::Write)) || call.access.writes_in_workspace()
}
