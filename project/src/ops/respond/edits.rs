//! Records a person's edits of artifact files.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use gatefold::Workspace;
use gatefold::internal::Run;
use gatefold_adapters::Checkout;
use gatefold_core::{Hash, Limit, Observation, Stage, Texts, Time};
use gatefold_modes::read_text;

use crate::config::RunConfig;
use crate::context::{Person, Project};
use crate::text::truncate;
use crate::{Error, Result};

/// The names and paths of text artifacts that were edited after the run's last work. An older difference
/// comes from an agent, or from a crash that left the file stale.
fn edited(project: &Project, config: &RunConfig, run: &Run) -> Vec<(String, PathBuf)> {
    let state = &run.state;
    let folder = Checkout::artifacts_in(&config.root(project, &run.id), &run.id);
    let is_later = |about: fs::Metadata| {
        let saved = about
            .modified()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        // An agent can set a file's modification time, but not the time of its last change.
        let changed = Duration::new(
            about.ctime().try_into().unwrap_or(0),
            about.ctime_nsec().try_into().unwrap_or(0),
        );
        about.is_file()
            && saved
                .map(|saved| saved.min(changed))
                .is_some_and(|saved| Time(0).after(saved) > state.last_worked)
    };
    let texts = state
        .artifacts
        .iter()
        .filter(|(name, _)| !state.binary_artifacts.contains(*name));
    let changed = texts.filter(|(name, hash)| {
        let path = folder.join(name);
        path.symlink_metadata().is_ok_and(is_later)
            // An agent may have left a link to a folder that it cannot read itself.
            && path.canonicalize().is_ok_and(|real| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)))
            && fs::read(path).is_ok_and(|bytes| Hash::of(&bytes) != **hash)
    });
    changed
        .map(|(name, _)| (name.clone(), folder.join(name)))
        .collect()
}

/// Records the edits under the person's name. Skipped while an agent is running, since the edits could be the
/// agent's.
pub(crate) async fn adopt(project: &Project, config: &RunConfig, run: &Run, person: &Person) -> Result<()> {
    if run.state.stage != Stage::Active || run.state.is_hosted() || run.state.calls().next().is_some() {
        return Ok(());
    }
    let mut texts = Texts::default();
    let mut edits = Vec::new();
    for (name, path) in edited(project, config, run) {
        config.check_secrets(&project.store, [])?;
        let text = File::open(&path)
            .and_then(|file| read_text(file, &config.limits, Limit::Text))
            .map_err(|error| {
                let next = "save it as UTF-8 text, or delete it to have the run's own version back";
                Error::usage(format!("cannot read {}: {error}", path.display()), next)
            })?;
        let text = texts.add(config.present_secrets(project, run)?.mask(&text).into_owned());
        edits.push(Observation::ArtifactEdited {
            by: person.name(&project.checkout),
            name,
            text,
        });
    }
    if edits.is_empty() {
        return Ok(());
    }
    for event in project.engine.submit_all(&run.id, &edits, texts).await?.1 {
        if let gatefold_core::Fact::Observed(Observation::ArtifactEdited { name, .. }) = event.fact {
            project.remark(&format!(
                "Your edit of {} is recorded, and the run goes on with it.",
                truncate(&name, 200)
            ));
        }
    }
    Ok(())
}

/// Records an edit that was not made in the artifact's file. `was` is the text that it began from.
pub(crate) async fn replace(
    project: &Project,
    person: &Person,
    run: &Run,
    name: &str,
    was: Hash,
    text: &str,
) -> Result<()> {
    let config = RunConfig::of(project, run).await?;
    if run.state.is_hosted() || run.state.calls().next().is_some() {
        return Err(Error::refused(
            "an artifact cannot be edited while an agent may be at work",
            "wait until the run waits",
        ));
    }
    adopt(project, &config, run, person).await?;
    if project.engine.load(&run.id).await?.state.artifacts.get(name) != Some(&was) {
        return Err(Error::refused(
            format!("{} has changed since you began to edit it", truncate(name, 200)),
            "copy your text, and edit the new version",
        ));
    }
    let text = super::masked(
        project,
        run,
        &read_text(text.as_bytes(), &config.limits, Limit::Text)?,
    )
    .await?;
    let mut texts = Texts::default();
    let edited = Observation::ArtifactEdited {
        by: person.name(&project.checkout),
        name: name.to_owned(),
        text: texts.add(text.as_str()),
    };
    project.engine.submit(&run.id, &edited, texts).await?;
    let written = config
        .workspace(project, &run.id)?
        .put_artifact(name, text.as_bytes())
        .await;
    written.map_err(|error| {
        Error::refused(
            format!("the edit is recorded, but its file could not be written: {error}"),
            "fix that",
        )
    })
}

/// Refuses if the artifact's file has an edit that the run does not have.
pub(super) async fn check_adopted(project: &Project, id: &gatefold_core::RunId, name: &str) -> Result<()> {
    let run = project.engine.load(id).await?;
    let (Some(recorded), Some(config)) = (
        run.state.artifacts.get(name),
        RunConfig::find(project, &run).await?,
    ) else {
        return Ok(());
    };
    let path = Checkout::artifacts_in(&config.root(project, id), id).join(name);
    let is_file = path.symlink_metadata().is_ok_and(|about| about.is_file());
    let saved = is_file
        .then(|| {
            File::open(&path)
                .and_then(|file| read_text(file, &config.limits, Limit::Text))
                .ok()
        })
        .flatten();
    let recorded = read_text(
        project.text(id, *recorded).await?.as_bytes(),
        &config.limits,
        Limit::Text,
    )?;
    if saved.is_none_or(|saved| config.mask(project, id, &saved) == recorded) {
        return Ok(());
    }
    Err(Error::refused(
        format!(
            "{} was edited while an agent was at work, so the edit may not be yours",
            path.display()
        ),
        "once the run waits, read the file and save it again, or delete it to approve the plan as it was shown",
    ))
}
