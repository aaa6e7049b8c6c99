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

/// Starts this very version again, since another might not read what this one writes for it.
pub fn command() -> io::Result<Command> {
    let path = path()?;
    if path == std::env::current_exe()? {
        return Ok(Command::new(path));
    }
    let mut command = Command::new("/proc/self/exe");
    command.arg0(path);
    Ok(command)
}
