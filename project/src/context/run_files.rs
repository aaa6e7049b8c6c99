//! Finding a run's configuration, and from it the folders that the run works in.

use std::path::PathBuf;

use gatefold::internal::{Run, Secrets};
use gatefold_adapters::{AdapterError, Checkout, RunWorkspace};
use gatefold_core::RunId;

use crate::config::RunConfig;
use crate::context::Project;
use crate::{Error, Result};

impl RunConfig {
    /// None for a run that a program has started through the library.
    pub(crate) async fn find(project: &Project, run: &Run) -> Result<Option<Self>> {
        Ok(serde_json::from_str(&project.text(&run.id, run.state.setup).await?).ok())
    }

    /// Refuses a run that a program has started through the library.
    pub(crate) async fn of(project: &Project, run: &Run) -> Result<Self> {
        Self::find(project, run).await?.ok_or_else(|| {
            let hint = match run.state.queue.as_str() {
                "" => "let that program drive it".to_owned(),
                name => format!("start a program that has registered `{name}`"),
            };
            Error::refused(format!("run {} was started by another program", run.id), hint)
        })
    }

    /// Makes the run belong to the project's checkout.
    pub(crate) fn set_checkout(&mut self, project: &Project) {
        let root = project.checkout.root();
        self.under_git = project.checkout.is_under_git();
        self.checkout = match project.store.path.strip_prefix(root) {
            Ok(inside) if project.store.is_inside_checkout() => inside.components().map(|_| "..").collect(),
            _ => root.to_owned(),
        };
    }

    /// Whether the run's checkout is unknown, because it was imported from a project's store into a
    /// standalone one.
    pub(crate) fn lacks_checkout(&self, project: &Project) -> bool {
        !project.store.is_inside_checkout() && self.checkout.is_relative()
    }

    pub(crate) fn checkout_root(&self, project: &Project) -> PathBuf {
        if self.lacks_checkout(project) {
            return project.checkout.root().to_owned();
        }
        let root = project.store.path.join(&self.checkout);
        root.canonicalize().unwrap_or(root)
    }

    /// Where the run works.
    pub(crate) fn root(&self, project: &Project, run: &RunId) -> PathBuf {
        let checkout = self.checkout_root(project);
        if self.worktree {
            Checkout::worktree_in(&checkout, run)
        } else {
            checkout
        }
    }

    pub(crate) fn workdir(&self, project: &Project, run: &RunId) -> Result<Checkout> {
        let checkout = self.checkout(project)?;
        Ok(if self.worktree {
            checkout.worktree_of(run)?
        } else {
            checkout
        })
    }

    /// Where the run was started.
    pub(crate) fn checkout(&self, project: &Project) -> Result<Checkout> {
        let root = self.checkout_root(project);
        let checkout = match self.under_git {
            true if root == project.checkout.root() && root.exists() => Ok(project.checkout.clone()),
            true => Checkout::discover(&root),
            false => Checkout::plain(&root),
        };
        let checkout = checkout
            .ok()
            .filter(|checkout| checkout.root() == root && checkout.is_under_git() == self.under_git);
        checkout.ok_or_else(|| {
            let next = "put it back, cancel the run, or go on in this project with `resume --here`";
            Error::refused(AdapterError::WorkspaceGone(root), next)
        })
    }

    /// The run's snapshots, with the files of the checkout where it was started.
    pub(crate) fn checkout_workspace(&self, project: &Project, run: &RunId) -> Result<RunWorkspace> {
        Ok(project.workspace(self.checkout(project)?, run))
    }

    pub(crate) fn mask(&self, project: &Project, run: &RunId, text: &str) -> String {
        self.seen_secrets(project, run).mask(text).into_owned()
    }

    /// As [`seen_secrets`](Self::seen_secrets), for a text that is about to be stored. The user may have saved a password just now.
    pub(crate) fn present_secrets(&self, project: &Project, run: &Run) -> Result<Secrets> {
        // A run from elsewhere has no checkout here.
        if let Ok(workspace) = self.checkout_workspace(project, &run.id) {
            let tree = (!self.worktree && !run.state.is_hosted())
                .then(|| workspace.tree())
                .transpose()?;
            match tree.and_then(|tree| Some((run.state.baseline_with(&tree)?, tree))) {
                Some((baseline, tree)) => workspace.note_users_credentials(&baseline, &tree)?,
                None => workspace.note_all_credentials()?,
            }
        }
        Ok(self.seen_secrets(project, &run.id))
    }

    /// All that the run has seen, even in a file that has changed since.
    pub(crate) fn seen_secrets(&self, project: &Project, run: &RunId) -> Secrets {
        let checkout = self
            .checkout(project)
            .unwrap_or_else(|_| project.checkout.clone());
        let workspace = project
            .workspace(checkout, run)
            .masking(self.secret_variables(&project.store));
        workspace.secrets()
    }

    pub(crate) fn workspace(&self, project: &Project, run: &RunId) -> Result<RunWorkspace> {
        Ok(project
            .workspace(self.workdir(project, run)?, run)
            .masking(self.secret_variables(&project.store))
            .protecting(self.protection()))
    }
}
