//! Where common programs keep their credentials, caches and sockets.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::variables::Variables;
use crate::git::logins::{has_login, own_variable, settings_files};
use crate::walk::read_text;

/// Relative to the home folder. `.config` and `.cache` follow the XDG variables as well.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".netrc",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/hub",
    ".config/glab-cli",
    ".config/tea",
    ".aws",
    ".azure",
    ".config/gcloud",
    ".config/doctl",
    ".config/rclone",
    ".config/op",
    ".oci",
    ".fly",
    ".kube",
    ".docker",
    ".config/containers/auth.json",
    ".terraform.d/credentials.tfrc.json",
    ".terraformrc",
    ".s3cfg",
    ".my.cnf",
    ".vault-token",
    ".pgpass",
    ".pg_service.conf",
    ".postgresql",
    ".pypirc",
    ".config/pypoetry/auth.toml",
    ".config/composer/auth.json",
    ".composer/auth.json",
    ".gem/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".cache/huggingface/token",
    ".password-store",
    ".local/share/keyrings",
    "Library/Keychains/metadata.keychain-db",
    // A shell's history may have a store's URL, and a browser's has the web page's token.
    ".bash_history",
    ".zsh_history",
    ".zhistory",
    ".histfile",
    ".psql_history",
    ".mysql_history",
    ".local/share/fish/fish_history",
    ".mozilla",
    ".config/mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/BraveSoftware",
    "snap/firefox",
    "snap/chromium",
    "Library/Safari",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
];

/// Settings that are hidden only if they have one of these words. Otherwise they name a registry that an install needs.
const SETTINGS_WITH_LOGINS: [(&str, &[&str]); 5] = [
    (".npmrc", &["_auth", "_password"]),
    (".yarnrc.yml", &["npmauth"]),
    (".m2/settings.xml", &["<password>"]),
    (".gradle/gradle.properties", &["password", "token", "secret"]),
    (".bundle/config", &["__com:", "__io:", "__org:", "__dev:"]),
];

/// Variables that move a credential somewhere else.
const CREDENTIAL_LOCATIONS: &[&str] = &[
    "GNUPGHOME",
    "NETRC",
    "GH_CONFIG_DIR",
    "GLAB_CONFIG_DIR",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "DOCKER_CONFIG",
    "PGPASSFILE",
    "PGSERVICEFILE",
    "PGSSLKEY",
    "RCLONE_CONFIG",
    "REGISTRY_AUTH_FILE",
    "HF_TOKEN_PATH",
];

/// A program, the variable that moves its cache, and the cache's usual place. No folder here has programs that are on
/// the PATH, or settings.
const CACHES: &[(&str, &str, &str)] = &[
    ("cargo", "", ".cargo/registry"),
    ("cargo", "", ".cargo/git"),
    ("cargo", "CARGO_TARGET_DIR", ""),
    ("sccache", "SCCACHE_DIR", ".cache/sccache"),
    ("ccache", "CCACHE_DIR", ".cache/ccache"),
    ("npm", "npm_config_cache", ".npm"),
    ("npm", "", ".cache/node-gyp"),
    ("yarn", "YARN_CACHE_FOLDER", ".cache/yarn"),
    ("yarn", "", ".yarn/berry"),
    ("pnpm", "", ".cache/pnpm"),
    ("pnpm", "", ".local/share/pnpm/store"),
    ("bun", "", ".bun/install/cache"),
    ("deno", "DENO_DIR", ".cache/deno"),
    ("pip3", "PIP_CACHE_DIR", ".cache/pip"),
    ("uv", "UV_CACHE_DIR", ".cache/uv"),
    ("poetry", "", ".cache/pypoetry/cache"),
    ("poetry", "", ".cache/pypoetry/artifacts"),
    ("go", "GOCACHE", ".cache/go-build"),
    ("go", "GOMODCACHE", "go/pkg"),
    ("mvn", "", ".m2/repository"),
    ("gradle", "", ".gradle/caches"),
    ("gradle", "", ".gradle/daemon"),
    ("gradle", "", ".gradle/native"),
    ("gradle", "", ".gradle/wrapper"),
    ("gradle", "", ".gradle/.tmp"),
    ("dotnet", "NUGET_PACKAGES", ".nuget/packages"),
    ("composer", "", ".cache/composer"),
    ("bundle", "", ".bundle/cache"),
    ("zig", "", ".cache/zig"),
    ("bazel", "", ".cache/bazel"),
];

/// Cargo locks these while it fills its registry.
const CARGO_LOCKS: [&str; 2] = [".cargo/.package-cache", ".cargo/.package-cache-mutate"];

/// Whoever connects to one of these can run programs outside the sandbox. A container is often given one from outside,
/// and then the kernel does not list it.
const CONTROL_SOCKETS: [&str; 3] = ["/run/docker.sock", "/run/podman", "/run/containerd"];

/// The sockets of name lookup and logging, which ordinary programs use.
pub(super) const SYSTEM_SOCKETS: [&str; 5] = [
    "/run/nscd",
    "/run/systemd/userdb",
    "/run/systemd/journal",
    "/var/lib/sss/pipes",
    "/run/systemd/resolve",
];

/// The sockets of databases that tests use.
pub(super) const DATABASE_SOCKETS: [&str; 3] = ["/run/postgresql", "/run/mysqld", "/run/redis"];

pub(super) const DEVICES: [&str; 13] = [
    "null",
    "zero",
    "full",
    "random",
    "urandom",
    "tty",
    "dri",
    "kfd",
    "nvidia0",
    "nvidia1",
    "nvidiactl",
    "nvidia-uvm",
    "dxg",
];

/// A path below the home folder, or where a variable has moved it.
pub(super) fn in_home(variables: &Variables, relative: &str) -> Option<PathBuf> {
    let moves = [
        (".npmrc", "NPM_CONFIG_USERCONFIG"),
        (".npmrc", "npm_config_userconfig"),
        (".bundle/config", "BUNDLE_USER_CONFIG"),
        (".cache/huggingface/", "HF_HOME"),
        (".config/composer/", "COMPOSER_HOME"),
        (".config/", "XDG_CONFIG_HOME"),
        (".cache/", "XDG_CACHE_HOME"),
        (".local/share/", "XDG_DATA_HOME"),
        (".local/state/", "XDG_STATE_HOME"),
        (".cargo/", "CARGO_HOME"),
        (".gradle/", "GRADLE_USER_HOME"),
        ("go/", "GOPATH"),
    ];
    let moved = moves.iter().find_map(|(prefix, name)| {
        let (mut moved, rest) = (
            variables.path(name)?,
            Path::new(relative).strip_prefix(prefix).ok()?,
        );
        moved.extend(rest);
        Some(moved)
    });
    moved.or_else(|| Some(variables.home()?.join(relative)))
}

pub(super) fn credentials(variables: &Variables) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // ssh goes by the account's home folder, whatever HOME says.
    let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    for home in variables.home().into_iter().chain(account.map(|user| user.dir)) {
        paths.extend(CREDENTIALS.iter().map(|relative| home.join(relative)));
        paths.extend(
            SETTINGS_WITH_LOGINS
                .iter()
                .map(|(name, words)| (home.join(name), *words))
                .filter_map(if_it_has_login),
        );
    }
    paths.extend(moved_settings(variables).filter_map(if_it_has_login));
    paths.extend(
        CREDENTIALS
            .iter()
            .filter_map(|relative| in_home(variables, relative)),
    );
    // `KUBECONFIG` may name several files.
    paths.extend(
        CREDENTIAL_LOCATIONS
            .iter()
            .flat_map(|name| variables.folders(name)),
    );
    paths.sort();
    paths.dedup();
    // A dotfile manager keeps the files elsewhere, and links each one.
    let inside = paths.iter().flat_map(fs::read_dir).flatten().flatten();
    let links = inside.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let linked = Vec::from_iter(links.map(|link| link.path()).filter(|link| link.is_file()));
    paths.extend(linked);
    paths
}

fn if_it_has_login((file, words): (PathBuf, &[&str])) -> Option<PathBuf> {
    has_any_of(&file, words).then_some(file)
}

pub(super) fn has_any_of(file: &Path, words: &[&str]) -> bool {
    let text = read_text(file, u64::MAX).unwrap_or_default().to_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// Each of the [`SETTINGS_WITH_LOGINS`] where the variables put it, with its words.
pub(super) fn moved_settings(
    variables: &Variables,
) -> impl Iterator<Item = (PathBuf, &'static [&'static str])> {
    SETTINGS_WITH_LOGINS
        .iter()
        .filter_map(|(name, words)| Some((in_home(variables, name)?, *words)))
}

/// The settings that have a login only at times.
pub(super) fn settings_for_logins(variables: &Variables) -> Vec<PathBuf> {
    let files = moved_settings(variables).map(|(file, _)| file);
    files.chain(in_home(variables, ".gitconfig")).collect()
}

/// Creates the caches of the programs that are installed, since a confined program cannot.
pub(super) fn caches(variables: &Variables) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (program, variable, usual) in CACHES {
        let path = match variables.path(variable) {
            None if usual.is_empty() => None,
            None => in_home(variables, usual),
            moved => moved,
        };
        let Some(path) = path else { continue };
        if !path.exists() && variables.find_program(program).is_some() {
            let _ = fs::create_dir_all(&path);
        }
        paths.push(path);
    }
    paths.extend(CARGO_LOCKS.iter().filter_map(|lock| in_home(variables, lock)));
    paths
}

/// The sockets that a server listens on now, and the places where a session's servers put theirs.
pub(super) fn sockets(variables: &Variables) -> Vec<PathBuf> {
    let session = PathBuf::from(format!("/run/user/{}", rustix::process::getuid().as_raw()));
    let mut paths = vec![session];
    paths.extend(variables.path("XDG_RUNTIME_DIR"));
    paths.extend(variables.path("SSH_AUTH_SOCK"));
    paths.extend(CONTROL_SOCKETS.map(PathBuf::from));
    let listing = fs::read("/proc/net/unix").unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let bound = listing
        .lines()
        .filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    paths.extend(bound.map(PathBuf::from));
    paths.sort();
    paths.dedup();
    paths
}

/// Whether a call that could use `path` would have the user's credentials, or could change what the user runs. Only
/// the user's own settings may allow such a path.
pub fn is_sensitive(path: &Path, is_written: bool, git_folders: &[PathBuf]) -> bool {
    let variables = Variables::present();
    let path = resolved(path);
    if settings_files(git_folders, &own_variable).contains(&path) && has_login(&path) {
        return true;
    }
    let mut guarded = credentials(&variables);
    guarded.extend(sockets(&variables));
    if is_written {
        guarded.extend(variables.folders("PATH"));
        // Shells, git and editors run what is in the home folder's dotfiles.
        if let Some(home) = variables.home().map(|home| resolved(&home)) {
            let inside = path.strip_prefix(&home).map(|inside| inside.to_string_lossy());
            let is_dotfile =
                inside.is_ok_and(|inside| inside.starts_with('.') && !inside.starts_with(".cache/"));
            if is_dotfile || home.starts_with(&path) {
                return true;
            }
        }
    }
    let mut guarded = guarded.iter().map(|other| resolved(other));
    guarded.any(|other| other.starts_with(&path) || path.starts_with(other))
}

/// Where `path` leads, or would lead if the file were there.
pub(super) fn resolved(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            match fs::read_link(path) {
                Ok(target) => resolved(&parent.join(target)),
                Err(_) => resolved(parent).join(name),
            }
        }
        _ => path.to_owned(),
    }
}
