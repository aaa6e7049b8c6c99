//! Where people keep logins in git's settings, such as a token in a remote's URL.

mod text;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) use text::{line_of_login, logins_in, without_logins};

use super::{Git, fields, path_from};
use crate::walk::{entries_below, paths_in};

const PAIR_PREFIXES: [&str; 2] = ["GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"];
/// What `git -c` passes to the programs that it starts, as `'name'='value' 'name'='value'`.
const PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";
const BETWEEN_PARAMETERS: [&str; 2] = ["' '", "'\n'"];
const INCLUDES: &str = r"^include(if\..*)?\.path$";

/// Gives the value of an environment variable.
pub(crate) type Lookup<'l> = &'l dyn Fn(&str) -> Option<OsString>;

pub(crate) fn is_settings_variable(name: &str) -> bool {
    ["GIT_CONFIG_COUNT", PARAMETERS].contains(&name)
        || PAIR_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Empty unless it is a regular file.
pub(crate) fn read_settings(file: &Path) -> String {
    let bytes = file.is_file().then(|| std::fs::read(file).ok()).flatten();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

pub(crate) fn own_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

/// The settings of the repository, its worktrees and submodules, the user and the system, and all that they include. Some may not exist yet.
pub(crate) fn settings_files(git_folders: &[PathBuf], variable: Lookup) -> BTreeSet<PathBuf> {
    let path_in = |name: &str| variable(name).map(PathBuf::from);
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
            .filter_map(path_in),
    );
    for line in settings_in_variables(variable).lines() {
        let (name, file) = text::setting_in(line);
        pending.extend(
            name.starts_with("include")
                .then(|| home.join(file.trim_start_matches("~/"))),
        );
    }
    for folder in BTreeSet::from_iter(git_folders)
        .into_iter()
        .flat_map(|folder| with_submodules(folder, &home))
    {
        pending.extend(["config", "config.worktree"].map(|name| folder.join(name)));
        pending.extend(
            worktrees_of(&folder)
                .map(|own| own.join("config.worktree"))
                .filter(|file| file.exists()),
        );
    }
    let mut found = BTreeSet::new();
    while let Some(file) = pending.pop() {
        let real = file.canonicalize().ok();
        let is_file = real.as_ref().is_none_or(|real| real.is_file());
        if file.is_absolute() && is_file && found.insert(real.unwrap_or(file.clone())) {
            pending.extend(paths_set_in(&file, ("[include", INCLUDES), &home));
        }
    }
    found
}

/// The git folders of a repository's linked worktrees.
pub(crate) fn worktrees_of(git_folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(&git_folder.join("worktrees"))
}

/// A git folder, and those of its submodules at any depth.
fn with_submodules(git_folder: &Path, home: &Path) -> Vec<PathBuf> {
    let modules = git_folder.join("modules");
    // A submodule's name may have slashes.
    let is_git_folder = |path: &Path| modules.join(path).join("HEAD").exists();
    let absorbed = entries_below(&modules, PathBuf::new(), |path| !is_git_folder(path))
        .filter(|(path, _)| is_git_folder(path))
        .map(|(path, _)| modules.join(path));
    // One that was cloned before it was added keeps its git folder.
    let checkout = git_folder.with_file_name("");
    let listed = paths_set_in(
        &checkout.join(".gitmodules"),
        ("[submodule", r"^submodule\..*\.path$"),
        home,
    );
    let below = listed.into_iter().filter_map(|path| path.canonicalize().ok());
    let below = below.filter_map(|path| {
        let inside = path.strip_prefix(&checkout).ok().filter(|_| path != checkout)?;
        // If it is not initialised yet, git will most likely name its folder like this.
        Some(if path.join(".git").is_dir() {
            path.join(".git")
        } else {
            modules.join(inside)
        })
    });
    let inner = BTreeSet::from_iter(absorbed.chain(below));
    inner
        .into_iter()
        .flat_map(|folder| with_submodules(&folder, home))
        .chain([git_folder.to_owned()])
        .collect()
}

/// The values of the settings in `file` whose names match `pattern`, as paths. They are all in that `section`.
fn paths_set_in(file: &Path, (section, pattern): (&str, &str), home: &Path) -> Vec<PathBuf> {
    // This runs for each call, and most files need no process.
    if !read_settings(file).to_ascii_lowercase().contains(section) {
        return Vec::new();
    }
    let question = Git::new(Path::new("/"), &["config", "-z", "--type=path", "--file"])
        .argument(file)
        .argument("--get-regexp")
        .argument(pattern)
        .env("HOME", home);
    fields(&question.run().unwrap_or_default())
        .filter_map(|setting| setting.splitn(2, |byte| *byte == b'\n').nth(1))
        .map(|path| file.with_file_name("").join(path_from(path)))
        .collect()
}

/// The files that `settings` name in `credential.helper = store --file FILE`, as they are written there.
pub(crate) fn credential_stores(settings: &str) -> impl Iterator<Item = &str> {
    let helpers = settings
        .lines()
        .filter_map(|line| Some(line.split_once("store --file")?.1));
    let marks = ['=', ' ', '"', '\'', '\\'];
    helpers.filter_map(move |rest| rest.trim_start_matches(marks).split(marks).next())
}

pub(crate) fn has_login(file: &Path) -> bool {
    !logins_in(&read_settings(file)).is_empty()
}

/// `git pull` writes its arguments to the reflog, and one may be a URL with a login.
pub(crate) fn has_login_in_reflog(git_folder: &Path) -> bool {
    let reflog = read_settings(&git_folder.join("logs/HEAD"));
    let mut pulls = reflog
        .split("\tpull ")
        .skip(1)
        .filter_map(|rest| rest.lines().next());
    pulls.any(|line| line.contains("://") && !logins_in(line).is_empty())
}

/// The git folders that these settings files are in.
pub(crate) fn git_folders_of(settings: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let folders = settings.iter().filter_map(|file| file.parent());
    folders
        .filter(|folder| folder.join("HEAD").exists())
        .map(Path::to_owned)
        .collect()
}

/// The names and the values of each `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`.
fn pairs_in(variable: Lookup) -> impl Iterator<Item = ([String; 2], [String; 2])> {
    (0..).map_while(move |number| {
        let names = PAIR_PREFIXES.map(|prefix| format!("{prefix}{number}"));
        let values = [variable(&names[0])?, variable(&names[1])?];
        Some((names, values.map(|value| value.to_string_lossy().into_owned())))
    })
}

/// The parameters, one to a line.
fn parameters_in(variable: Lookup) -> Option<String> {
    let [space, newline] = BETWEEN_PARAMETERS;
    Some(variable(PARAMETERS)?.to_string_lossy().replace(space, newline))
}

/// The settings that git takes from variables, as if they were in a file.
pub(crate) fn settings_in_variables(variable: Lookup) -> String {
    let pairs = pairs_in(variable).map(|(_, pair)| pair.join(" = "));
    Vec::from_iter(pairs.chain(parameters_in(variable))).join("\n")
}

/// The variables that give git a login, each with a value that has a placeholder for it.
pub(crate) fn cleaned_variables(variable: Lookup) -> Vec<(String, String)> {
    let mut cleaned = Vec::new();
    for (names, pair) in pairs_in(variable) {
        let setting = without_logins(&pair.join(" = "));
        let (key, value) = setting.split_once(" = ").unwrap_or_default();
        cleaned.extend(names.into_iter().zip([key.to_owned(), value.to_owned()]));
    }
    let [space, newline] = BETWEEN_PARAMETERS;
    let parameters = parameters_in(variable).map(|lines| without_logins(&lines).replace(newline, space));
    cleaned.extend(parameters.map(|parameters| (PARAMETERS.to_owned(), parameters)));
    cleaned.retain(|(name, value)| variable(name).is_some_and(|own| own.to_string_lossy() != *value));
    cleaned
}
