//! The configuration that a run records. `resume` then needs no flags or settings, and an agent cannot affect
//! its run by editing the settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gatefold::Error as EngineError;
use gatefold::internal::Secrets;
use gatefold_adapters::{Checkout, RoleAgents, Vault, with_env_files};
use gatefold_core::{Limits, Workflow};
use serde::{Deserialize, Serialize};

use crate::config::{SandboxConfig, StoreLocation};
use crate::{Error, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunConfig {
    /// The checkout where the run started. Relative to the store if that is the project's own, so that a
    /// moved or copied project uses its own files.
    pub(crate) checkout: PathBuf,
    pub(crate) under_git: bool,
    /// Whether the run works in its own worktree.
    pub(crate) worktree: bool,
    pub(crate) agents: RoleAgents,
    /// Each secret's name, and whether its value is required.
    pub(crate) secret_names: BTreeMap<String, bool>,
    /// The project's `.env` files, as of the run's start. Their credentials are masked in what people type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) env_files: Vec<PathBuf>,
    pub(crate) notify: Option<String>,
    pub(crate) limits: Limits,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) environment: Option<SavedEnvironment>,
    /// None for a run that began before there was a sandbox.
    pub(crate) sandbox: Option<SandboxConfig>,
}

impl RunConfig {
    pub(crate) fn new(checkout: &Checkout, agents: RoleAgents, limits: Limits) -> Self {
        Self {
            checkout: checkout.root().to_owned(),
            under_git: checkout.is_under_git(),
            worktree: false,
            agents,
            secret_names: BTreeMap::new(),
            env_files: checkout.env_files(),
            notify: None,
            limits,
            environment: None,
            sandbox: None,
        }
    }

    pub(crate) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self)
            .map_err(|error| Error::refused(error, "move the project to a path that is UTF-8"))
    }

    pub(crate) fn require_secrets_of(&mut self, workflow: &Workflow) {
        for name in workflow.rights().flat_map(|(_, rights)| &rights.credentials) {
            self.secret_names.entry(name.clone()).or_insert(false);
        }
        self.secret_names
            .extend(workflow.secrets().into_iter().map(|name| (name.to_owned(), true)));
    }

    pub(crate) fn secret_set(&self) -> BTreeSet<String> {
        self.secret_names.keys().cloned().collect()
    }

    /// Without the `.env` files, which a run's workspace reads for itself.
    pub(crate) fn secret_variables(&self, store: &StoreLocation) -> Secrets {
        Vault::with_values(store.add_password(Secrets::from_environment(self.secret_names.keys())))
    }

    pub(crate) fn secrets(&self, store: &StoreLocation) -> Secrets {
        with_env_files(self.secret_variables(store), &self.env_files)
    }

    /// Fails if a required secret is not set, or if a secret appears in this config or in `verbatim`: texts
    /// that are stored without masking.
    pub(crate) fn check_secrets<'a>(
        &self,
        store: &StoreLocation,
        verbatim: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let secrets = self.secrets(store);
        if let Some((name, _)) = self
            .secret_names
            .iter()
            .find(|(name, needed)| **needed && !secrets.knows(name))
        {
            return Err(EngineError::SecretNotSet(name.clone()).into());
        }
        match verbatim
            .into_iter()
            .find_map(|text| secrets.found_in(text))
            .or(secrets.found_in(&self.to_json()?))
        {
            None => Ok(()),
            Some(name) => Err(EngineError::SecretStored(name.to_owned()).into()),
        }
    }
}

/// The log's reference to the run's saved environment. The values are never in the log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedEnvironment {
    /// The file's name. It is random, so that another run with the same id cannot find or replace the file.
    pub(crate) file: u64,
    /// The variables that the run's commands refer to, which must be available on resume.
    pub(crate) needed: BTreeSet<String>,
}
