//! Checking a request for a new run, before anything is created.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gatefold::internal::NewRun;
use gatefold_adapters::{PrivateCredentials, sandbox::Sandbox};
use gatefold_core::spec::InputType;
use gatefold_core::{Budget, Limit, Limits, RunId, Texts, Workflow};
use gatefold_modes::{load_texts, load_with_role_modes};
use serde::de::IgnoredAny;

use crate::config::{
    Given, RunConfig, SandboxConfig, Settings, Switch, refuse_private_credential, refuse_secret_in_command,
};
use crate::context::{Project, UnopenedProject, machine, read_file_or_stdin};
use crate::ops::agents;
use crate::ops::worktree::Claim;
use crate::text::{list_paths, shell_word};
use crate::{Error, Result};

/// What any new run is made from.
#[derive(Clone, Default)]
pub struct StartRequest {
    /// A mode's name, a mode file, or `agent:NAME`.
    pub mode: String,
    pub goal: Option<String>,
    /// The file that has the goal, or `-` for stdin.
    pub goal_file: Option<PathBuf>,
    pub inputs: Vec<(String, String)>,
    /// Inputs whose values are in files.
    pub input_files: Vec<(String, PathBuf)>,
    pub budget: Option<Budget>,
    /// The names of environment variables to mask.
    pub secrets: Vec<String>,
    pub id: Option<RunId>,
    /// What `mode` names, if it is `agent:NAME`. Starting a run fills it in.
    pub installed: Option<gatefold_core::Revision>,
}

/// A validated run that has not been created yet.
pub(crate) struct Draft {
    pub new: NewRun,
    pub config: RunConfig,
    /// The path and the cap of each phase whose cap is known already.
    pub(super) caps: Vec<(String, u32)>,
    pub may_open_worktrees: bool,
    /// The values of the inputs that may be commands, defaults included.
    pub(super) inputs: Vec<String>,
    mode_files: Vec<PathBuf>,
    pub(super) private: PrivateCredentials,
    /// The variables that `--secret` names.
    secrets: Vec<String>,
}

impl StartRequest {
    pub(crate) async fn with_installed_agent(&self, project: &UnopenedProject) -> Result<Self> {
        let installed = match self.mode.strip_prefix(agents::AGENT_PREFIX) {
            Some(name) => Some(agents::installed(&project.clone().open().await?, name).await?),
            None => None,
        };
        Ok(Self {
            installed,
            ..self.clone()
        })
    }

    /// `role_modes` are the roles that whole modes play.
    pub(crate) fn draft(
        &self,
        project: &UnopenedProject,
        settings: &Settings,
        role_modes: &[(&str, &str)],
    ) -> Result<Draft> {
        let limits = &project.limits;
        let (workflow, mode_files) = match &self.installed {
            Some(revision) => (
                load_texts(&[(&self.mode, &agents::mode_of(revision))], limits)?,
                Vec::new(),
            ),
            None => load_with_role_modes(&settings.mode_folders, &self.mode, role_modes, limits)?,
        };
        let workflow = Arc::new(workflow);
        let config = self.run_config(project, settings, &workflow)?;
        let mut given = settings.inputs_for(&workflow, limits)?;
        given.extend(self.inputs.iter().cloned());
        for (name, path) in &self.input_files {
            let text = read_file_or_stdin(path, limits)?.trim_end().to_owned();
            let input = workflow.root().inputs.get(name);
            // An empty value means that there is no list, and a planner may then invent one.
            if text.is_empty() && input.is_some_and(|input| input.kind() == InputType::Tasks) {
                return Err(Error::usage(
                    format!("{} is empty", path.display()),
                    "write a line such as `- [ ] Fix the login` for each task",
                ));
            }
            given.insert(name.clone(), text);
        }
        config.check_secrets(&project.store, given.values().map(String::as_str))?;
        let id = self.id.clone().unwrap_or_else(random_id);
        let goal = self.goal(limits)?;
        if let Some(faults) = self
            .installed
            .as_ref()
            .and_then(|revision| revision.faults_of_message(&goal))
        {
            let name = self.mode.trim_start_matches(agents::AGENT_PREFIX);
            return Err(Error::usage(
                format!("the message does not fit what {name} accepts:{faults}"),
                format!("see an example with `gatefold agents show {name}`"),
            ));
        }
        let private = project.checkout.private_credentials()?;
        let notify = config.notify.as_deref().unwrap_or_default();
        refuse_secret_in_command(&private, "the setting `notify`", notify)?;
        let agents = serde_json::json!(config.agents).to_string();
        refuse_secret_in_command(&private, "an agent in the settings", &agents)?;
        refuse_private_credential(&private, "the mode", workflow.pinned().as_str(), &mode_files)?;
        let typed = self.inputs.iter().map(|(name, _)| (name, None));
        for (name, file) in typed.chain(
            self.input_files
                .iter()
                .map(|(name, file)| (name, Some(file.clone()))),
        ) {
            refuse_private_credential(
                &private,
                &format!("the input `{name}`"),
                &given[name],
                file.as_slice(),
            )?;
        }
        let goal = private
            .secrets
            .mask(&config.secrets(&project.store).mask(&goal))
            .into_owned();
        let mut new = NewRun::new(id, workflow.clone(), goal);
        new.inputs = given;
        new.budget = self
            .budget
            .unwrap_or_default()
            .or(workflow.root().budget)
            .or(settings.budget);
        let mut texts = Texts::default();
        let inputs = workflow
            .resolve_inputs(&new.inputs, &mut texts)
            .map_err(|error| {
                let mode = shell_word(Path::new(&self.mode));
                Error::usage(
                    error,
                    format!("see the inputs with `gatefold modes {mode}`, and set them with --input or --input-file"),
                )
            })?;
        for (name, tasks) in inputs
            .iter()
            .filter(|(name, _)| workflow.root().inputs[*name].kind() == InputType::Tasks)
        {
            let tasks: Vec<IgnoredAny> =
                serde_json::from_str(&tasks.written(&texts).unwrap_or_default()).unwrap_or_default();
            let checked = config.limits.check(
                Limit::Items,
                tasks.len(),
                &format!("the number of tasks in `{name}`"),
            );
            checked.map_err(gatefold::Error::from)?;
        }
        Ok(Draft {
            private,
            new,
            config,
            caps: workflow.caps(&inputs, &texts),
            may_open_worktrees: workflow.may_open_worktrees(&inputs, &texts),
            inputs: inputs
                .iter()
                .filter(|(name, _)| workflow.root().inputs[*name].kind() != InputType::Tasks)
                .filter_map(|(_, value)| value.written(&texts))
                .collect(),
            mode_files,
            secrets: self.secrets.clone(),
        })
    }

    fn goal(&self, limits: &Limits) -> Result<String> {
        let goal = match &self.goal_file {
            Some(path) => read_file_or_stdin(path, limits)?.trim_end().to_owned(),
            None => self.goal.clone().unwrap_or_default(),
        };
        if goal.trim().is_empty() {
            Err(Error::usage("the goal is empty", "say what the run is for"))
        } else {
            Ok(goal)
        }
    }

    pub(crate) fn run_config(
        &self,
        project: &UnopenedProject,
        settings: &Settings,
        workflow: &Workflow,
    ) -> Result<RunConfig> {
        if workflow.commits() && !project.checkout.is_under_git() {
            return Err(Error::refused(
                "the mode makes commits, and so it needs a git repository",
                "run `git init` first",
            ));
        }
        if project.checkout.is_runs_worktree() {
            return Err(Error::refused(
                "this is another run's worktree, which goes when that run is deleted",
                "start the run from your own checkout",
            ));
        }
        let mut config = RunConfig::new(
            &project.checkout,
            settings.agents_for(workflow, &project.limits)?,
            project.limits,
        );
        config.notify.clone_from(&settings.notify);
        // Settings apply to every run, so a secret that only they name may be unset.
        let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let named = self.secrets.iter().map(|name| (name.clone(), true));
        config.secret_names = settings
            .secrets
            .iter()
            .map(|name| (name.clone(), is_set(name)))
            .chain(named)
            .collect();
        config.require_secrets_of(workflow);
        config.check_secrets(&project.store, [workflow.pinned().as_str()])?;
        Ok(config)
    }
}

impl Draft {
    /// Decides how the run is confined, once its agents and its worktree are decided. Refuses if this machine cannot
    /// confine it.
    pub(crate) fn confine(
        &mut self,
        project: &UnopenedProject,
        settings: &Settings,
        switch: Option<Switch>,
    ) -> Result<Option<Sandbox>> {
        self.set_up_sandbox(project, settings, switch)?;
        self.config
            .sandbox(project, &project.checkout, &self.new.workflow)
    }

    /// Records what the sandbox is to allow and guard, without trying it.
    pub(crate) fn set_up_sandbox(
        &mut self,
        project: &UnopenedProject,
        settings: &Settings,
        switch: Option<Switch>,
    ) -> Result<()> {
        let mut sandbox = SandboxConfig::new(switch, settings)?;
        sandbox.allowed.variables.extend(self.secrets.iter().cloned());
        self.config.sandbox = Some(sandbox);
        let given = Given {
            goal: &self.new.goal,
            inputs: self.inputs.clone(),
            mode_files: self.mode_files.clone(),
        };
        self.config
            .guard_files(&project.checkout, settings, &self.new.workflow, &given);
        Ok(())
    }

    /// Opens the store, which may create it, and makes sure that the id is free.
    pub(crate) async fn open_store(&mut self, project: UnopenedProject) -> Result<(Project, Claim)> {
        self.config.check_secrets(&project.store, [])?;
        if self.new.workflow.commits() && !self.config.worktree {
            refuse_uncommitted_work(&project)?;
        }
        let project = project.open_or_create().await?;
        let claim = Claim::take(&project, &self.new.id, self.config.worktree).await?;
        self.config.set_checkout(&project);
        self.new.queue = machine::queue(&project);
        Ok((project, claim))
    }

    /// The last step before the run is recorded, so that a refusal leaves no file behind.
    pub(crate) fn save_config(&mut self, project: &Project) -> Result<()> {
        let inputs = self.new.inputs.values().map(String::as_str);
        self.config.save_environment(
            project,
            &self.new.id,
            inputs.chain([self.new.workflow.pinned().as_str()]),
        )?;
        self.new.setup = self.config.to_json()?;
        Ok(())
    }
}

/// Refuses uncommitted changes: the run might edit the same lines, and its commit would then differ from what
/// passed.
pub(crate) fn refuse_uncommitted_work(project: &UnopenedProject) -> Result<()> {
    refuse_uncommitted_files(&project.checkout.modified_files()?, "--worktree")
}

/// `flag` has the command work elsewhere.
pub(crate) fn refuse_uncommitted_files(files: &[PathBuf], flag: &str) -> Result<()> {
    match files {
        [] => Ok(()),
        files => Err(Error::refused(
            format!(
                "the mode makes commits, and the checkout has uncommitted changes in {}",
                list_paths(files)
            ),
            format!("commit or stash them, or add {flag} to begin at HEAD and leave them alone"),
        )),
    }
}

pub fn random_id() -> RunId {
    format!("{:08x}", fastrand::u32(..))
        .parse()
        .expect("hexadecimal digits make a valid id")
}
