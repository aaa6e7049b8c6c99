//! The sandbox that a run gets on this machine.

use std::path::PathBuf;

use gatefold::internal::passwords_in;
use gatefold_adapters::sandbox::{Mechanism, Needs, Sandbox};
use gatefold_adapters::{Checkout, SETTINGS_FILE};
use gatefold_core::Workflow;

use crate::config::{RunConfig, SandboxConfig, StoreLocation, Switch, user_settings_file};
use crate::context::UnopenedProject;
use crate::{Error, ErrorKind, Result};

impl RunConfig {
    /// None if the sandbox is off, or there is nothing to confine. Refuses if the machine cannot confine the run.
    pub(crate) fn sandbox(
        &self,
        project: &UnopenedProject,
        checkout: &Checkout,
        workflow: &Workflow,
    ) -> Result<Option<Sandbox>> {
        self.find_sandbox(project, checkout, workflow, false)
    }

    /// For the commands of a hosted run. The host's agents have all of the user's rights in any case, so a machine that cannot
    /// confine those is no reason to refuse. There is then a warning instead of a sandbox.
    pub(crate) fn sandbox_under_host(
        &self,
        project: &UnopenedProject,
        checkout: &Checkout,
        workflow: &Workflow,
    ) -> Result<(Option<Sandbox>, Option<String>)> {
        match self.find_sandbox(project, checkout, workflow, true) {
            Err(error) if error.kind == ErrorKind::Failed => Ok((
                None,
                Some(format!(
                    "warning: the run's commands are not confined, since {}",
                    error.cause
                )),
            )),
            found => Ok((found?, None)),
        }
    }

    fn find_sandbox(
        &self,
        project: &UnopenedProject,
        checkout: &Checkout,
        workflow: &Workflow,
        is_hosted: bool,
    ) -> Result<Option<Sandbox>> {
        let config = match &self.sandbox {
            Some(config) => config.clone(),
            None => SandboxConfig::new(None, &project.settings()?)?,
        };
        if config.switch == Switch::Off || (workflow.calls().next().is_none() && !self.worktree) {
            return Ok(None);
        }
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        if home.is_some_and(|home| home.starts_with(checkout.root())) {
            return Err(Error::refused(
                "this project contains your home folder, so the sandbox could not keep your credentials and settings from it",
                "run in a project's own folder, or pass --sandbox off",
            ));
        }
        let mut sandbox = Sandbox::find(Needs {
            writes_in_place: !self.worktree
                && workflow.calls().any(|phase| phase.access.writes_in_workspace()),
            may_go_untraced: is_hosted,
            limits_hosts: workflow.calls().any(|phase| phase.access.hosts.is_some()),
        })?;
        if sandbox.mechanism != Mechanism::Namespaces {
            refuse_password_in_arguments(&project.store)?;
        }
        sandbox.commits_in_place = !self.worktree && workflow.commits();
        sandbox.allowed = config.allowed;
        sandbox.check_git_logins(&checkout.git_folders())?;
        sandbox.named_in_tmp = config.named_in_tmp.into_iter().collect();
        sandbox.hidden = vec![project.store.path.clone(), checkout.default_store()];
        sandbox
            .hidden
            .extend(gatefold_adapters::Vault::of_user().and_then(|vault| vault.create().ok()));
        let settings = [PathBuf::from(SETTINGS_FILE)]
            .into_iter()
            .chain(user_settings_file().map(|file| file.with_file_name("")));
        sandbox.read_only = settings
            .chain(config.read_only)
            .map(|path| checkout.root().join(path))
            .collect();
        Ok(Some(sandbox))
    }
}

/// Without a process namespace, a call can read the arguments of every process.
fn refuse_password_in_arguments(store: &StoreLocation) -> Result<()> {
    let url = store.as_os_str().to_string_lossy();
    let is_in_arguments = std::env::args_os().any(|argument| argument.to_string_lossy().contains(&*url));
    if store.database.is_some() && is_in_arguments && !passwords_in(&url).is_empty() {
        return Err(Error::refused(
            "on this machine an agent could read the store's password from this command's arguments",
            "put the URL in GATEFOLD_STORE, and leave out --store",
        ));
    }
    Ok(())
}
