//! Knowing a file of credentials by its name or its first line.

use std::path::Path;

const CREDENTIAL_FILES: [&str; 11] = [
    ".env",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    "credentials",
    "credentials.json",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
const CREDENTIAL_EXTENSIONS: [&str; 5] = ["env", "p12", "pfx", "jks", "keystore"];
/// `.env.local` has credentials, and `.env.example` only their names.
const TEMPLATE_EXTENSIONS: [&str; 4] = ["example", "sample", "template", "dist"];

/// Whether no commit gets this file if it is new.
pub(crate) fn is_credential_file(path: &Path, text: &str) -> bool {
    has_credential_name(path) || text.lines().next().is_some_and(is_private_key)
}

pub(in crate::git) fn is_private_key(line: &str) -> bool {
    line.starts_with("-----BEGIN ") && line.trim_end().ends_with("PRIVATE KEY-----")
}

pub(crate) fn has_credential_name(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    CREDENTIAL_FILES.contains(&name.as_str())
        || CREDENTIAL_EXTENSIONS.contains(&extension)
        || (name.starts_with(".env.") && !TEMPLATE_EXTENSIONS.contains(&extension))
}
