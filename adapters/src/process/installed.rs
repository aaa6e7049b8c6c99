//! Starting an installed agent from the files of its revision.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use base64::Engine as _;
use gatefold::{Call, Report};
use gatefold_core::{AgentProgram, Failure, Revision, Texts};

use crate::Vault;
use crate::agents::Launch;
use crate::error::{At, Result};
use crate::spool::Spool;

pub(super) const FOLDER_VARIABLE: &str = "GATEFOLD_AGENT_FOLDER";
/// All that a script inherits, so that it has no key which it has not declared.
const SCRIPT_VARIABLES: &str = "PATH HOME USER LANG LC_ALL TZ SSL_CERT_FILE SSL_CERT_DIR XDG_STATE_HOME \
    HTTP_PROXY HTTPS_PROXY NO_PROXY";

pub(super) fn is_inherited_by_script(variable: &str) -> bool {
    SCRIPT_VARIABLES
        .split_whitespace()
        .any(|name| name.eq_ignore_ascii_case(variable))
}

/// Writes the revision's files where only this call finds them, and returns their folder.
pub(super) fn unpack(revision: &Revision, texts: &Texts, spool: &Spool) -> Result<PathBuf> {
    let folder = spool.files().join("agent");
    for file in &revision.files {
        let path = folder.join(&file.name);
        let write = || {
            let is_inside = Path::new(&file.name)
                .components()
                .all(|part| matches!(part, Component::Normal(_)));
            let text = texts
                .get(file.text)
                .filter(|_| is_inside)
                .ok_or(std::io::ErrorKind::InvalidData)?
                .as_str();
            let bytes = if file.binary {
                base64::prelude::BASE64_STANDARD
                    .decode(text)
                    .map_err(std::io::Error::other)?
            } else {
                text.into()
            };
            let mode = if bytes.starts_with(b"#!") { 0o500 } else { 0o400 };
            fs::create_dir_all(path.with_file_name(""))?;
            fs::File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&path)?
                .write_all(&bytes)
        };
        write().at(&path)?;
    }
    Ok(folder)
}

/// None for a prompt.
pub(super) fn script(revision: &Revision, folder: &Path, message: &str) -> Option<Launch> {
    let AgentProgram::Script(entry) = &revision.program else {
        return None;
    };
    Some(Launch {
        program: folder.join(entry).display().to_string(),
        stdin: format!("{}\n", message.trim_end()),
        credentials: Some(revision.capabilities.credentials.clone()),
        ..Launch::default()
    })
}

/// The report of a call that cannot start, because a credential of its script has no value on this machine.
pub(super) fn missing_credential(call: &Call) -> Option<Report> {
    let capabilities = &call.revision.as_ref()?.0.capabilities;
    let stored = Vault::of_user().map(|vault| vault.names()).unwrap_or_default();
    let name = capabilities
        .credentials
        .iter()
        .find(|name| !stored.contains(name))?;
    let steps = String::from_iter(
        capabilities
            .credential_steps
            .iter()
            .map(|step| format!("\nIts manifest says: {step}")),
    );
    let why =
        format!("It needs the credential {name}. Store that with `gatefold credentials set {name}`.{steps}");
    Some(Report::failed(Failure::LoggedOut, why))
}
