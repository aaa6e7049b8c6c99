//! The logins that people keep in git's settings, such as a token in a remote's URL.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gatefold::internal::is_token;

use super::{Git, fields, path_from};
use crate::walk::{entries_below, read_small};

/// A user name of this length is a token. Shorter ones are people's and organisations' names.
const LONG_NAME: usize = 32;
/// GitHub's word in a password's place, when the token is the user name.
const NO_PASSWORD: &str = "x-oauth-basic";
/// How the names end that a login is assigned to, as in `github.token` or a credential helper's `echo password=…`.
const LOGIN_NAMES: [&str; 3] = ["token", "password", "smtppass"];
/// A shorter value is more likely a switch, such as `true`.
const SHORTEST_ASSIGNED: usize = 8;

/// The settings of the repository, its submodules, the user and the system, and all that they include. `path_in` gives
/// the path in an environment variable.
pub(crate) fn settings_files(
    git_folders: &[PathBuf],
    path_in: impl Fn(&str) -> Option<PathBuf>,
) -> BTreeSet<PathBuf> {
    let home = path_in("HOME").unwrap_or_default();
    let mut pending = vec![
        home.join(".gitconfig"),
        home.join(".config/git/config"),
        "/etc/gitconfig".into(),
    ];
    pending.extend(path_in("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")));
    pending.extend(
        ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"]
            .into_iter()
            .filter_map(&path_in),
    );
    for folder in BTreeSet::from_iter(git_folders)
        .into_iter()
        .flat_map(|folder| with_submodules(folder))
    {
        pending.extend(["config", "config.worktree"].map(|name| folder.join(name)));
    }
    let mut found = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if file.is_absolute() && file.is_file() && file.canonicalize().is_ok_and(|real| found.insert(real)) {
            pending.extend(included_by(&file, &home));
        }
    }
    found
}

pub(crate) fn path_in_own_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from)
}

/// A git folder, and those of its submodules at any depth.
fn with_submodules(git_folder: &Path) -> Vec<PathBuf> {
    let modules = git_folder.join("modules");
    // A submodule's name may have slashes.
    let is_git_folder = |path: &Path| modules.join(path).join("HEAD").exists();
    let inner = entries_below(&modules, PathBuf::new(), |path| !is_git_folder(path))
        .filter(|(path, _)| is_git_folder(path))
        .flat_map(|(path, _)| with_submodules(&modules.join(path)));
    inner.chain([git_folder.to_owned()]).collect()
}

/// The files that `file` includes, under any condition.
fn included_by(file: &Path, home: &Path) -> Vec<PathBuf> {
    // This runs for each call, and most files need no process.
    if !read_small(file).is_some_and(|text| text.to_ascii_lowercase().contains("[include")) {
        return Vec::new();
    }
    let question = Git::new(Path::new("/"), &["config", "-z", "--type=path", "--file"])
        .argument(file)
        .argument("--get-regexp")
        .argument(r"^include(if\..*)?\.path$")
        .env("HOME", home);
    fields(&question.run().unwrap_or_default())
        .filter_map(|setting| setting.splitn(2, |byte| *byte == b'\n').nth(1))
        .map(|path| file.with_file_name("").join(path_from(path)))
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
        for (at, _) in line.match_indices('=') {
            if LOGIN_NAMES
                .iter()
                .any(|name| lower[..at].trim_end().ends_with(name))
            {
                let value = line[at + 1..].trim_start_matches([' ', '\t', '"', '\'', '\\']);
                let value = value
                    .split([' ', '\t', '"', '\'', '\\', ';'])
                    .next()
                    .unwrap_or_default();
                // These begin a variable, a command or a path.
                let is_elsewhere = value.starts_with(['$', '`', '!', '/', '~']);
                found.extend((value.len() >= SHORTEST_ASSIGNED && !is_elsewhere).then_some(value));
            }
        }
    }
    found
}

/// `text` with a placeholder for each of `logins`.
pub(crate) fn without<'l>(text: &str, logins: impl IntoIterator<Item = &'l str>) -> String {
    let logins = logins.into_iter();
    logins.fold(text.to_owned(), |text, login| text.replace(login, "hidden"))
}

pub(crate) fn has_login(file: &Path) -> bool {
    read_small(file).is_some_and(|text| !logins_in(&text).is_empty())
}
