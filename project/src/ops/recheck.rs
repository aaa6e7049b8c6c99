//! Running a run's checks again on what a commit would have, since they passed among files that it would lack.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use gatefold::internal::{BranchRequest, Run};
use gatefold_adapters::sandbox::Sandbox;
use gatefold_adapters::{Checkout, Environment, RunWorkspace, input_variable};
use gatefold_core::{Access, Cause, Hash, RunId, Texts};

use super::worktree::{self, Claim};
use crate::config::RunConfig;
use crate::context::Project;
use crate::views::record::{Record, Source};
use crate::{Error, Result};

const LAST_LINES: usize = 20;

struct Check {
    name: String,
    shell: Command,
    access: Access,
    status: i32,
}

/// Refuses unless each check ends as it did. `own` has the request's tree, and `way_on` is the hint if one does not.
pub(super) async fn recheck(
    project: &Project,
    (run, config): (&Run, &RunConfig),
    own: &RunWorkspace,
    request: &BranchRequest,
    way_on: &str,
) -> Result<()> {
    let record = Record::of(project, &run.id).await?;
    let checks = checks_of(project, &record, config, request).await?;
    if checks.is_empty() {
        return Ok(());
    }
    let there = project.at(config.checkout(project)?);
    let id = format!("check-{:.12}", Hash::of(run.id.as_str().as_bytes()))
        .parse::<RunId>()
        .map_err(std::io::Error::other)?;
    let _claim = Claim::take(&there, &id, true).await?;
    let workflow = &record.workflows[&run.state.definition];
    let mut sandbox = RunConfig {
        worktree: true,
        ..config.clone()
    }
    .sandbox(&there.unopened(), &there.checkout, workflow)?;
    let scratch = there.workspace(there.checkout.clone(), &id);
    let mut results = Ok(());
    let made = worktree::make_at(
        &there,
        &id,
        &own.trial_commit(request)?,
        sandbox.clone(),
        |worktree| {
            if let Some(sandbox) = &mut sandbox {
                sandbox.kept_of_checkout = scratch.installed_files()?;
            }
            results = checks
                .into_iter()
                .try_for_each(|check| check.run(&there, sandbox.as_ref(), worktree, own, way_on));
            Ok(())
        },
    );
    if made.is_ok() {
        scratch.discard_worktree()?;
    }
    scratch.remove_snapshots()?;
    made.and(results)
}

async fn checks_of(
    project: &Project,
    record: &Record,
    config: &RunConfig,
    request: &BranchRequest,
) -> Result<Vec<Check>> {
    let (id, mut checks) = (&record.run.id, Vec::new());
    let environment = config.saved_environment(project, id)?;
    for result in record.evidence_for(&request.tree, None) {
        let (
            Source::Check {
                repeatable: Some(check),
                ..
            },
            Cause::Exit { status },
        ) = (&result.source, &result.outcome.cause)
        else {
            continue;
        };
        let mut shell = Command::new("/bin/sh");
        Environment::apply_or_inherit(environment.as_ref(), &mut shell, &config.secret_set());
        shell
            .args(["-c", &check.command])
            .env("GATEFOLD_RUN", id.as_str())
            .env("GATEFOLD_PHASE", result.at.path());
        for (name, value) in &check.inputs {
            let mut texts = Texts::default();
            if let Some(text) = value.text() {
                texts.add(project.text(id, text).await?);
            }
            shell.envs(value.written(&texts).map(|value| (input_variable(name), value)));
        }
        checks.push(Check {
            name: result.at.label(),
            shell,
            access: check.access.clone(),
            status: *status,
        });
    }
    Ok(checks)
}

impl Check {
    fn run(
        mut self,
        project: &Project,
        sandbox: Option<&Sandbox>,
        worktree: &Path,
        own: &RunWorkspace,
        way_on: &str,
    ) -> Result<()> {
        project.remark(&format!(
            "Running {} again, on what a fresh clone would have.",
            self.name
        ));
        Checkout::isolate_git(worktree, &mut self.shell);
        let log = tempfile::NamedTempFile::new()?;
        let output = || log.as_file().try_clone();
        let status = match sandbox.cloned() {
            Some(sandbox) => {
                let (git, store) = (project.checkout.git_folders(), project.store.as_os_str());
                sandbox.run_in_foreground(
                    (&self.shell, Some(&self.access)),
                    worktree,
                    git,
                    store,
                    output()?,
                )?
            }
            None => Some(
                self.shell
                    .current_dir(worktree)
                    .stdin(Stdio::null())
                    .stdout(output()?)
                    .stderr(output()?)
                    .status()?,
            ),
        };
        if status.and_then(|status| status.code()) == Some(self.status) {
            return Ok(());
        }
        let printed = own
            .secrets()
            .mask(&String::from_utf8_lossy(&fs::read(&log)?))
            .into_owned();
        let lines = Vec::from_iter(printed.lines());
        let last = lines[lines.len().saturating_sub(LAST_LINES)..]
            .iter()
            .map(|line| format!("\n  | {line}"));
        Err(Error::refused(
            format!(
                "{} does not pass on what a fresh clone of the commit would have{}",
                self.name,
                String::from_iter(last)
            ),
            format!("if it needs ignored files, bring them in with `worktree_setup`; otherwise {way_on}"),
        ))
    }
}
