//! The run that a reading command is about: one in the store, or one in an exported file.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use gatefold::internal::ExportFile;
use gatefold::{Engine, Error as EngineError};
use gatefold_core::{Limit, Limits, RunId};
use gatefold_modes::read_text;

use crate::context::{Project, UnopenedProject};
use crate::{Error, Result};

/// Opens a run or an exported file. A file is verified first, since anybody could have written it.
pub async fn open(project: &Project, given: &str) -> Result<(Project, RunId)> {
    let (project, id) = open_unverified(project, given).await?;
    check_file(&project, &id).await?;
    Ok((project, id))
}

pub async fn check_file(project: &Project, id: &RunId) -> Result<()> {
    if project.file.is_none() {
        return Ok(());
    }
    let audit = project.engine.verify(id).await?;
    if let Some(why) = &audit.not_replayed {
        project.remark(&format!(
            "warning: the decisions of run {id} are not checked, since {why}"
        ));
    }
    if let Some(flaw) = audit.rule_differences.first() {
        project.remark(&format!(
            "warning: at event {} of run {id}, {}",
            flaw.seq, flaw.problem
        ));
    }
    audit.corruption().map_or(Ok(()), |flaw| {
        Err(EngineError::Flawed(id.clone(), flaw.clone()).into())
    })
}

/// Resolves `given` as an exact run id, then as a file, then as an id prefix.
pub async fn open_unverified(project: &Project, given: &str) -> Result<(Project, RunId)> {
    match project.find(given).await {
        Ok(id) if id.as_str() == given => Ok((project.clone(), id)),
        _ if names_file(given) => of_file(given, project.unopened()),
        found => Ok((project.clone(), found?)),
    }
}

pub async fn open_or_latest(project: &Project, given: Option<&str>) -> Result<(Project, RunId)> {
    match given {
        Some(given) => open(project, given).await,
        None => Ok((project.clone(), project.latest().await?)),
    }
}

pub fn names_file(given: &str) -> bool {
    let path = Path::new(given);
    given == "-"
        || given.contains('/')
        || [".jsonl", ".chat"].iter().any(|end| given.ends_with(end))
        || (path.exists() && !path.is_dir())
}

/// Opens an exported file as a project with one run. `-` is stdin.
pub fn of_file(path: &str, project: UnopenedProject) -> Result<(Project, RunId)> {
    let unusable = |error: &dyn std::fmt::Display| {
        Error::usage(
            format!("cannot use {path}: {error}"),
            "give a file that `gatefold export RUN` wrote",
        )
    };
    let file = seekable(path).map_err(|error| unusable(&error))?;
    of_export(file, path, project).map_err(|error| unusable(&error))
}

/// `name` is what messages call the file.
pub(crate) fn of_export(
    file: File,
    name: &str,
    project: UnopenedProject,
) -> Result<(Project, RunId), EngineError> {
    let export = Arc::new(ExportFile::open(file, &project.limits)?);
    let id = export.run().clone();
    let project = project.with_engine(Engine::new(export.clone()));
    Ok((
        Project {
            file: Some(name.to_owned()),
            export: Some(export),
            ..project
        },
        id,
    ))
}

/// Opens `path`, copying a pipe to a temporary file first, since texts are read on demand.
fn seekable(path: &str) -> io::Result<File> {
    let mut source = File::open(if path == "-" { "/dev/stdin" } else { path })?;
    if source.metadata()?.is_file() {
        return Ok(source);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut source, &mut copy).map(|_| copy)
}

pub fn read_file_or_stdin(path: &Path, limits: &Limits) -> Result<String> {
    let (text, name) = match path.to_str() {
        Some("-") => (read_text(std::io::stdin(), limits, Limit::Text), "stdin".into()),
        _ => (
            File::open(path).and_then(|file| read_text(file, limits, Limit::Text)),
            path.display().to_string(),
        ),
    };
    text.map_err(|error| {
        Error::usage(
            format!("cannot read {name}: {error}"),
            "give UTF-8 text within the limit, which --limits can raise",
        )
    })
}
