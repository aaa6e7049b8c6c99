//! The logins that people keep in git's settings, such as a token in a remote's URL.

use std::path::{Path, PathBuf};

use gatefold::internal::is_token;

/// A user name of this length is a token. Shorter ones are people's and organisations' names.
const LONG_NAME: usize = 32;
/// GitHub's word in a password's place, when the token is the user name.
const NO_PASSWORD: &str = "x-oauth-basic";

/// The repository's settings and the user's. Some may be missing.
pub(crate) fn settings_files(git_folders: &[PathBuf], home: Option<&Path>) -> Vec<PathBuf> {
    let of_user = home
        .into_iter()
        .flat_map(|home| [".gitconfig", ".config/git/config"].map(|name| home.join(name)));
    git_folders
        .iter()
        .map(|folder| folder.join("config"))
        .chain(of_user)
        .collect()
}

/// The tokens and passwords in the text of a settings file, including its comments.
pub(crate) fn logins_in(settings: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for line in settings.lines() {
        let lower = line.to_ascii_lowercase();
        if lower.contains("extraheader") && (lower.contains("authorization:") || lower.contains("token:")) {
            found.extend(line.split([' ', '\t', '"', ':']).rfind(|word| !word.is_empty()));
        }
        for after_scheme in line.split("://").skip(1) {
            let authority = after_scheme.split(['/', ' ', '"']).next().unwrap_or_default();
            let login = authority.rsplit_once('@').unwrap_or_default().0;
            let (name, password) = login.split_once(':').unwrap_or((login, ""));
            found.extend(Some(name).filter(|name| is_token(name) || name.len() >= LONG_NAME));
            found.extend(Some(password).filter(|password| !["", NO_PASSWORD].contains(password)));
        }
    }
    found
}
