//! This program's own file, which an upgrade may replace while it runs.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// What Linux adds to the path of a program whose file has been replaced.
const DELETED: &str = " (deleted)";

/// Where the program is installed.
pub fn path() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let installed = path.to_str().and_then(|path| path.strip_suffix(DELETED));
    Ok(installed.map_or(path.clone(), PathBuf::from))
}

/// How to start this very version, if it is no longer the installed one.
pub(crate) fn own_version() -> Option<&'static str> {
    (path().ok()? != std::env::current_exe().ok()?).then_some("/proc/self/exe")
}

/// Starts this very version again, since another might not read what this one writes for it.
pub fn command() -> io::Result<Command> {
    let path = path()?;
    let mut command = Command::new(own_version().map_or(path.clone(), PathBuf::from));
    command.arg0(path);
    Ok(command)
}
