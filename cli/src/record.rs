//! The run that a reading command is about: one in the store, or one in an exported file.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use gatefold::{Engine, Error, ExportFile};
use gatefold_core::RunId;

use crate::failure::Failure;
use crate::session::Session;
use crate::{Options, output};

pub(crate) async fn open(given: &str, options: &Options) -> Result<(Session, RunId), Failure> {
    open_in(&Session::open(options).await?, given).await
}

/// A file is checked first, since anybody could have written it.
pub(crate) async fn open_in(session: &Session, given: &str) -> Result<(Session, RunId), Failure> {
    let (session, id) = open_unverified(session, given).await?;
    check_file(&session, &id).await.map(|()| (session, id))
}

pub(crate) async fn check_file(session: &Session, id: &RunId) -> Result<(), Failure> {
    if session.file.is_none() {
        return Ok(());
    }
    let audit = session.engine.verify(id).await?;
    audit.not_replayed.iter().for_each(|why| {
        output::remark(&format!("warning: the decisions of run {id} are not checked, since {why}"))
    });
    if let Some(flaw) = audit.rule_differences.first() {
        output::remark(&format!("warning: at event {} of run {id}, {}", flaw.seq, flaw.problem));
    }
    audit.corruption().map_or(Ok(()), |flaw| Err(Error::Flawed(id.clone(), flaw.clone()).into()))
}

/// A run's id comes first, then a file, then the start of an id.
pub(crate) async fn open_unverified(session: &Session, given: &str) -> Result<(Session, RunId), Failure> {
    match session.find(given).await {
        Ok(id) if id.as_str() == given => Ok((session.clone(), id)),
        _ if names_file(given) => of_file(given, session),
        found => Ok((session.clone(), found?)),
    }
}

pub(crate) async fn open_or_latest(
    given: Option<&str>,
    options: &Options,
) -> Result<(Session, RunId), Failure> {
    let Some(given) = given else {
        let session = Session::open(options).await?;
        return session.latest().await.map(|id| (session, id));
    };
    open(given, options).await
}

pub(crate) fn names_file(given: &str) -> bool {
    let path = Path::new(given);
    given == "-"
        || given.contains('/')
        || [".jsonl", ".chat"].iter().any(|end| given.ends_with(end))
        || (path.exists() && !path.is_dir())
}

/// A session whose store is that one file. `-` is stdin.
pub(crate) fn of_file(path: &str, session: &Session) -> Result<(Session, RunId), Failure> {
    let unusable = |error: &dyn std::fmt::Display| {
        Failure::usage(format!("cannot use {path}: {error}"), "give a file that `gatefold export RUN` wrote")
    };
    let file = seekable(path).map_err(|error| unusable(&error))?;
    let export = ExportFile::open(file, session.engine.limits()).map_err(|error| unusable(&error))?;
    let id = export.run().clone();
    let engine = Engine::new(Arc::new(export)).with_limits(*session.engine.limits());
    Ok((Session { engine, file: Some(path.to_owned()), ..session.clone() }, id))
}

/// What comes through a pipe is copied to a file first, since its texts are not kept in memory.
fn seekable(path: &str) -> io::Result<File> {
    let mut source = File::open(if path == "-" { "/dev/stdin" } else { path })?;
    if source.metadata()?.is_file() {
        return Ok(source);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut source, &mut copy).map(|_| copy)
}
