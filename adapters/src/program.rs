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

/// Does the work of a call's supervisor, its sandbox's launcher or its ACP client, if this process was started as one.
/// It must come first in `main`, since the launcher must have only one thread.
pub fn act_as_helper() -> Option<io::Result<()>> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let (command, rest) = arguments.split_first()?;
    Some(match (command.to_str()?, rest) {
        (crate::SUPERVISOR_COMMAND, [spool]) => crate::supervise(spool.as_ref()),
        (crate::sandbox::LAUNCHER_COMMAND, _) => crate::sandbox::launch(rest),
        (crate::ACP_CLIENT_COMMAND, _) => crate::run_acp_client(rest, io::stdout()),
        _ => return None,
    })
}
