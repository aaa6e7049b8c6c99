//! Trying what a long run depends on, before it is left alone.
//!
//! Agents and the check are tried in real runs of one phase, so that they meet the same sandbox and environment. Those
//! runs have a store of their own, which is then thrown away.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gatefold::CancellationToken;
use gatefold_adapters::{Agent, Checkout};
use gatefold_core::{Ending, Fact, Failure, Kind, Observation, Phase, RunId, Workflow};
use serde::Serialize;
use serde_json::json;

use crate::config::{RunConfig, StoreLocation};
use crate::context::{Person, Project, UnopenedProject};
use crate::ops::draft::{Draft, StartRequest, random_id};
use crate::ops::drive::notify::notify;
use crate::ops::start::{DrivenRequest, prepare_draft, start_draft};
use crate::text::truncate;
use crate::views::record::{CHECK_INPUT, runs_check};
use crate::{Error, Result};

const AGENT_TIMEOUT: &str = "3m";
const PROMPT: &str = "This only tests that you can be reached. Reply with the word ready.";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// A run could go on in spite of it.
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Finding {
    pub subject: String,
    pub verdict: Verdict,
    pub detail: String,
}

type Tried = Result<(Verdict, String)>;

/// `report` gets each finding as it is made.
pub async fn examine(
    project: UnopenedProject,
    _: &Person,
    request: &StartRequest,
    driven: &DrivenRequest,
    report: &mut dyn FnMut(Finding),
) -> Result<()> {
    let mut add = |subject: &str, tried: Tried| {
        let (verdict, detail) = tried.unwrap_or_else(|error| (Verdict::Failed, error.describe()));
        report(Finding {
            subject: subject.to_owned(),
            verdict,
            detail,
        });
    };
    let settings = project.settings()?;
    let mut draft = prepare_draft(&project, &settings, request, driven)?;
    let request = &StartRequest {
        inputs: draft.new.inputs.clone().into_iter().collect(),
        ..request.clone()
    };
    let workflow = draft.new.workflow.clone();
    add("store", try_store(&project).await);

    let mut driven = driven.clone();
    let sandbox = draft.confine(&project, &settings, driven.sandbox);
    let is_confinable = sandbox.is_ok();
    add(
        "sandbox",
        sandbox.map(|sandbox| match sandbox {
            Some(sandbox) => (Verdict::Ok, sandbox.mechanism.to_string()),
            None => (Verdict::Warning, "off".into()),
        }),
    );
    if !is_confinable {
        return Ok(());
    }
    driven.agents = Default::default();
    driven.worktree = draft.config.worktree;

    let config = draft.config;
    let scratch = tempfile::tempdir()?;
    let mut trial = Trial {
        project: &project,
        scratch: scratch.path(),
        request,
        driven,
    };
    let mut can_check = true;
    if trial.driven.worktree {
        let made = trial.run(json!({ "run": "true" }), None).await;
        // The agents are then tried in the checkout, so that they are not blamed for it.
        can_check = made.is_ok();
        trial.driven.worktree = made.is_ok();
        add(
            "worktree",
            made.map(|_| (Verdict::Ok, "one can be set up".into())),
        );
    }
    let mut agents: Vec<&Agent> = Vec::new();
    for role in workflow.roles() {
        for agent in config.agents.in_order(role)? {
            if !agents.contains(&agent) {
                agents.push(agent);
            }
        }
    }
    for agent in agents {
        add(&format!("agent {}", agent.identity()), trial.agent(agent).await);
    }
    for path in workflow.calls().flat_map(|phase| &phase.access.files) {
        let tried = match project.checkout.given_path(path).exists() {
            true => (Verdict::Ok, "it is there"),
            false => (
                Verdict::Warning,
                "it is missing, so the run will wait unless an earlier phase makes it",
            ),
        };
        add(
            &format!("file {}", truncate(path, 80)),
            Ok((tried.0, tried.1.into())),
        );
    }
    if let Some(check) = check_of(&workflow, request).filter(|_| can_check) {
        add("check", trial.check(&check, &workflow).await);
    }
    add("notify", trial.notify(&config).await);
    Ok(())
}

fn check_of(workflow: &Workflow, request: &StartRequest) -> Option<String> {
    let given = request
        .inputs
        .iter()
        .rfind(|(name, _)| name == CHECK_INPUT)
        .map(|(_, value)| value.clone());
    let default = || workflow.root().inputs.get(CHECK_INPUT)?.written_default();
    given.or_else(default).filter(|check| !check.trim().is_empty())
}

async fn try_store(project: &UnopenedProject) -> Tried {
    const LITTLE_ROOM: u64 = 1 << 30;
    let opened = project.clone().open().await?;
    let store = opened.engine.store();
    let runs = store.list().await?.iter().filter(|id| !id.is_registry()).count();
    let folder = opened
        .store
        .path
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder)?.sync_all()?;
    let disk = rustix::fs::statvfs(folder).map_err(std::io::Error::from)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let detail = format!(
        "{}, with {runs} runs and {} MiB free",
        opened.store.name(),
        free >> 20
    );
    Ok(match store.damage().await?.first() {
        Some(damage) => (Verdict::Warning, format!("{detail}; {damage}")),
        None if free < LITTLE_ROOM => (Verdict::Warning, detail),
        None => (Verdict::Ok, detail),
    })
}

struct Trial<'a> {
    project: &'a UnopenedProject,
    scratch: &'a Path,
    request: &'a StartRequest,
    driven: DrivenRequest,
}

/// The first attempt of a trial run.
struct Attempt {
    ending: Ending,
    text: String,
    denials: Vec<String>,
    has_changed_files: bool,
}

impl Trial<'_> {
    async fn agent(&self, agent: &Agent) -> Tried {
        let phase = json!({ "agent": "agent", "tools": "read", "prompt": PROMPT, "timeout": AGENT_TIMEOUT });
        let attempt = self.run(phase, Some(agent)).await?;
        let version = version_of(agent)
            .await
            .map(|version| format!("{version}; "))
            .unwrap_or_default();
        let (verdict, what) = match attempt.ending {
            Ending::Failed {
                failure: Failure::RateLimited { .. },
                ..
            } => (Verdict::Warning, "it is at a limit for now"),
            Ending::Failed {
                failure: Failure::LoggedOut,
                ..
            } => (Verdict::Failed, "it is not logged in"),
            Ending::Failed {
                failure: Failure::Outage,
                ..
            } => (Verdict::Failed, "its provider does not answer"),
            Ending::Failed { .. } => (Verdict::Failed, "it failed"),
            _ => (Verdict::Ok, "it replied"),
        };
        Ok((verdict, format!("{version}{what}: {}", attempt.describe())))
    }

    async fn check(&self, check: &str, workflow: &Workflow) -> Tried {
        let mut phase = json!({ "run": "eval \"$GATEFOLD_INPUT_CHECK\"" });
        let is_check =
            |phase: &&Phase| matches!(&phase.kind, Kind::Run { command, .. } if runs_check(command));
        if let Some(Phase { access, .. }) = workflow.calls().find(is_check) {
            phase["may_read"] = json!(access.may_read);
            phase["may_write"] = json!(access.may_write);
            if let Some(hosts) = &access.hosts {
                phase["hosts"] = json!(hosts);
            }
        }
        let attempt = self.run(phase, None).await?;
        let (verdict, what) = match attempt.ending {
            Ending::Exited { status: 0, .. } if attempt.has_changed_files => (
                Verdict::Warning,
                "it passes, but has changed files that git does not ignore",
            ),
            Ending::Exited { status: 0, .. } => {
                return Ok((Verdict::Ok, format!("`{}` passes", truncate(check, 80))));
            }
            Ending::Exited {
                status: 126 | 127, ..
            }
            | Ending::Failed { .. } => (Verdict::Failed, "it cannot run"),
            _ if !attempt.denials.is_empty() => (Verdict::Failed, "it fails in the sandbox"),
            // That may be the very thing that the run is to fix.
            _ if self.driven.worktree => (
                Verdict::Warning,
                "it fails before any change, in a worktree, which has ignored files only from `worktree_setup`",
            ),
            _ => (Verdict::Warning, "it fails before any change"),
        };
        Ok((verdict, format!("{what}: {}", attempt.describe())))
    }

    /// The command is given a run that has just completed.
    async fn notify(&self, config: &RunConfig) -> Tried {
        if config.notify.is_none() {
            return Ok((
                Verdict::Warning,
                "none is set, so nothing will tell you when a run stops".into(),
            ));
        }
        let (project, id, _) = self.drive(json!({ "write": "" }), None).await?;
        let mut own = RunConfig::of(&project, &project.engine.load(&id).await?).await?;
        own.notify.clone_from(&config.notify);
        Ok(if notify(&project, &own, &id).await {
            (Verdict::Ok, "it has sent a trial notice".into())
        } else {
            (Verdict::Failed, "its command failed".into())
        })
    }

    async fn run(&self, phase: serde_json::Value, agent: Option<&Agent>) -> Result<Attempt> {
        let (project, id, denials) = self.drive(phase, agent).await?;
        let state = project.engine.load(&id).await?.state;
        for entry in project.engine.history(&id).await? {
            if let Fact::Observed(ended @ Observation::CallEnded { ending, .. }) = &entry.event.fact {
                let text = project.text(&id, ended.texts()[0]).await?;
                return Ok(Attempt {
                    ending: ending.clone(),
                    text,
                    denials,
                    has_changed_files: state.base_tree != state.latest_tree,
                });
            }
        }
        Err(Error::refused(
            "the trial made no call",
            "try `gatefold run` itself",
        ))
    }

    /// Drives a run of this one phase up to the end of its first attempt. Returns the sandbox's denials too.
    async fn drive(
        &self,
        mut phase: serde_json::Value,
        agent: Option<&Agent>,
    ) -> Result<(Project, RunId, Vec<String>)> {
        phase["name"] = "trial".into();
        let id: RunId = format!("doctor-{}", random_id())
            .parse()
            .map_err(|error| Error::refused(error, "try again"))?;
        let (draft, project) = self.draft(&id, &phase, agent)?;
        let worktree = self.driven.worktree && phase["write"].is_null();
        let (project, mut leased) = start_draft(
            project,
            draft,
            &DrivenRequest {
                worktree,
                ..self.driven.clone()
            },
        )
        .await?;
        leased.config.notify = None;
        let interrupt = CancellationToken::new();
        let until_delayed = async {
            while project
                .engine
                .load(&id)
                .await
                .is_ok_and(|run| run.state.delayed().next().is_none())
            {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            interrupt.cancel();
            std::future::pending::<std::convert::Infallible>().await
        };
        let stopped = tokio::select! {
            stopped = leased.drive(&project, &interrupt) => stopped,
            never = until_delayed => match never {},
        };
        let _ = std::fs::remove_dir_all(Checkout::artifacts_in(project.checkout.root(), &id));
        if worktree {
            project
                .workspace(project.checkout.clone(), &id)
                .discard_worktree()?;
        }
        let denials = stopped
            .notify(&project)
            .await?
            .state
            .sandbox
            .denials
            .iter()
            .map(ToString::to_string)
            .collect();
        Ok((project, id, denials))
    }

    fn draft(
        &self,
        id: &RunId,
        phase: &serde_json::Value,
        agent: Option<&Agent>,
    ) -> Result<(Draft, UnopenedProject)> {
        let keys = phase
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("{key} = {value}\n"));
        let mode = self.scratch.join("trial.toml");
        std::fs::write(
            &mode,
            format!(
                "format = 1\nname = 'doctor'\ninputs.check = ''\n[[phase]]\n{}",
                String::from_iter(keys)
            ),
        )?;
        let mut project = self.project.clone();
        project.store = StoreLocation::parse(&self.scratch.join("store"))?;
        let settings = project.settings()?;
        let real_mode = project.load_mode(&self.request.mode)?;
        let request = StartRequest {
            mode: mode.display().to_string(),
            goal: Some("a trial by `gatefold doctor`".into()),
            inputs: Vec::from_iter(
                check_of(&real_mode, self.request).map(|check| (CHECK_INPUT.to_owned(), check)),
            ),
            secrets: self
                .request
                .secrets
                .iter()
                .cloned()
                .chain(real_mode.secrets().into_iter().map(str::to_owned))
                .collect(),
            id: Some(id.clone()),
            ..StartRequest::default()
        };
        let mut draft = request.draft(&project, &settings.without_roles_and_inputs(), &[])?;
        draft
            .config
            .agents
            .assign(None, agent.into_iter().cloned().collect());
        Ok((draft, project))
    }
}

impl Attempt {
    /// The end of the text, where a program says what went wrong.
    fn describe(&self) -> String {
        let text = self.text.trim();
        let end = truncate(
            &text[text.ceil_char_boundary(text.len().saturating_sub(300))..],
            300,
        );
        let denials = self
            .denials
            .iter()
            .map(|denial| format!("\nthe sandbox {denial}"));
        end + &String::from_iter(denials)
    }
}

async fn version_of(agent: &Agent) -> Option<String> {
    agent
        .preset
        .filter(|preset| *preset != gatefold_adapters::Preset::Acp)?;
    let mut program = tokio::process::Command::new(agent.needed_program()?);
    program.arg("--version").stdin(Stdio::null()).kill_on_drop(true);
    let printed = tokio::time::timeout(Duration::from_secs(10), program.output())
        .await
        .ok()?
        .ok()?;
    Some(truncate(
        String::from_utf8_lossy(&printed.stdout).lines().next()?,
        60,
    ))
}
