//! Looking at the files on disk, without git.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use gatefold_core::Time;

use crate::layout::OWN_FOLDER;

const PACKAGE_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "dist-packages", "__pycache__"];
/// Tools write these among the installed packages.
const PACKAGE_CACHES: [&str; 4] = [".cache", ".tmp", ".vite", ".vite-temp"];
/// What marks a cache, a Python environment, and the `vendor` folders of Go, Composer and Bundler.
const PACKAGE_SIGNS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const VENDOR_SIGNS: [&str; 3] = ["modules.txt", "autoload.php", "bundle"];
const OUTPUT_FOLDERS: &str = "target dist build out coverage htmlcov vendor venv _build .build .gradle .next .nuxt \
    .parcel-cache .svelte-kit .turbo";
/// The hidden folders that web frameworks and hosts build a site in.
const DEPLOYED_FOLDERS: [&str; 6] = [".next", ".nuxt", ".output", ".svelte-kit", ".vercel", ".netlify"];
/// What test runners and compilers write beside the code.
const REPORTS: &str = "coverage.xml coverage.json coverage.out junit.xml lcov.info test-results test-reports playwright-report htmlcov";
const BY_PRODUCT_EXTENSIONS: &str = "log tsbuildinfo d gcda gcno profraw";
/// The files that mark a project's folder, or list its dependencies.
const MANIFESTS: &str = "package.json package-lock.json pnpm-lock.yaml yarn.lock deno.json Cargo.toml go.mod pyproject.toml setup.py \
    setup.cfg Pipfile uv.lock poetry.lock environment.yml conf.py Makefile CMakeLists.txt meson.build build.gradle build.gradle.kts \
    pom.xml build.sbt mix.exs pubspec.yaml Package.swift composer.json Gemfile";
const COMPILED_EXTENSIONS: &str = "o pyc class";
/// See [`editable_checkouts`].
pub(crate) const EDITABLE_CHECKOUTS: &str = "src";
/// How the name of an unfinished copy begins.
pub(crate) const DRAFT: &str = ".gatefold-draft";

/// The files below `root`, relative to it. See [`entries_below`].
pub(crate) fn files_below(root: &Path, enters: impl Fn(&Path) -> bool) -> impl Iterator<Item = PathBuf> {
    entries_below(root, PathBuf::new(), enters).filter_map(|(path, is_folder)| (!is_folder).then_some(path))
}

/// The paths below `start`, the shallowest first, and whether each is a folder. All are relative to `root`. `enters` chooses
/// the folders to look into. Links are not followed, and the root's own `.git` and Gatefold's folders are left out.
pub(crate) fn entries_below(
    root: &Path,
    start: PathBuf,
    enters: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = (PathBuf, bool)> {
    let mut folders = VecDeque::from([start]);
    let next_folder = move || {
        let folder = folders.pop_front()?;
        let mut entries = Vec::new();
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            match entry.file_type() {
                _ if path == Path::new(".git") || path.ends_with(OWN_FOLDER) => {}
                Ok(kind) if kind.is_dir() => {
                    folders.extend(enters(&path).then(|| path.clone()));
                    entries.push((path, true));
                }
                Ok(kind) if kind.is_file() || kind.is_symlink() => entries.push((path, false)),
                _ => {}
            }
        }
        Some(entries)
    };
    std::iter::from_fn(next_folder).flatten()
}

/// The files below `root` that have several names. See [`entries_below`].
#[cfg(target_os = "linux")]
pub(crate) fn linked_files(
    root: &Path,
    enters: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    files_below(root, enters).filter_map(|path| {
        let about = root.join(&path).symlink_metadata().ok()?;
        (about.is_file() && about.nlink() > 1).then_some((path, about))
    })
}

#[cfg(target_os = "linux")]
pub(crate) fn may_have_users_files(folder: &Path) -> bool {
    !has_packages(folder) && !is_only_for_tools(folder)
}

/// Whether the folder has installed packages, or says that it is a cache.
pub(crate) fn has_packages(folder: &Path) -> bool {
    let has = |sign: &&str| folder.join(sign).exists();
    PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name))
        || PACKAGE_SIGNS.iter().any(has)
        || (folder.ends_with("vendor") && VENDOR_SIGNS.iter().any(has))
}

/// It goes by names alone, so the file need not exist.
pub(crate) fn is_among_packages(file: &Path) -> bool {
    file.iter()
        .any(|folder| PACKAGE_FOLDERS.iter().any(|name| folder == *name))
}

/// A folder that cannot be read has none.
pub(crate) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

pub(crate) fn is_package_cache(folder: &Path) -> bool {
    PACKAGE_CACHES.iter().any(|name| folder.ends_with(name))
}

/// Where `pip install -e git+…` has cloned repositories for the user to work on, if `folder` is a Python environment.
pub(crate) fn editable_checkouts(root: &Path, folder: &Path) -> Option<PathBuf> {
    Some(folder.join(EDITABLE_CHECKOUTS))
        .filter(|own| root.join(own).is_dir() && root.join(folder).join("pyvenv.cfg").exists())
}

/// Whether its tool brings the folder up to date by itself. A Python environment may call itself a cache too.
pub(crate) fn is_cache(folder: &Path) -> bool {
    folder.ends_with("__pycache__")
        || (folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists())
}

pub(crate) fn is_manifest(file: &Path) -> bool {
    let has_requirements = file.extension().is_some_and(|extension| extension == "txt")
        && file.to_string_lossy().contains("requirements");
    has_requirements || MANIFESTS.split_whitespace().any(|name| file.ends_with(name))
}

pub(crate) fn has_manifest(folder: &Path) -> bool {
    MANIFESTS
        .split_whitespace()
        .any(|name| folder.join(name).exists())
}

/// The folder's `package.json`, or null.
pub(crate) fn package_manifest(folder: &Path) -> serde_json::Value {
    let text = read_small(&folder.join("package.json")).unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

pub(crate) fn is_named_like_output(folder: &Path) -> bool {
    OUTPUT_FOLDERS.split(' ').any(|name| folder.ends_with(name))
}

/// Whether builds write the folder, and people may also keep files of their own in it.
pub(crate) fn is_build_output(folder: &Path) -> bool {
    ["build", "dist", "target"]
        .iter()
        .any(|name| folder.ends_with(name))
}

/// As [`is_named_like_output`], without the names under which people also keep files of their own.
pub(crate) fn is_only_for_tools(folder: &Path) -> bool {
    let is_report = || {
        ["lcov.info", "coverage-final.json", "index.html"]
            .iter()
            .any(|sign| folder.join(sign).exists())
    };
    is_named_like_output(folder)
        && !is_build_output(folder)
        && !["out", "vendor"].iter().any(|name| folder.ends_with(name))
        && (!folder.ends_with("coverage") || is_report())
}

pub(crate) fn is_compiled(file: &Path) -> bool {
    has_extension(file, COMPILED_EXTENSIONS)
}

/// Whether an ignored file is what an editor, a compiler or a test runner leaves behind, and no part of a release.
pub(crate) fn is_by_product(root: &Path, file: &Path) -> bool {
    let is_report = |path: &Path| {
        REPORTS.split(' ').any(|name| path.ends_with(name))
            || (path.ends_with("coverage") && is_only_for_tools(&root.join(path)))
    };
    let is_built = file
        .ancestors()
        .skip(1)
        .any(|folder| is_build_output(folder) || DEPLOYED_FOLDERS.iter().any(|name| folder.ends_with(name)));
    file.ancestors()
        .any(|path| is_report(path) || has_extension(path, "egg-info"))
        || has_extension(file, BY_PRODUCT_EXTENSIONS)
        || file.to_string_lossy().ends_with('~')
        || (!is_built && (is_hidden(file) || is_compiled(file)))
}

/// When the file was last written or renamed. Unlike its modification time, no program can set this.
pub(crate) fn changed_at(path: &Path) -> Option<Time> {
    change_time(&path.symlink_metadata().ok()?)
}

pub(crate) fn change_time(about: &fs::Metadata) -> Option<Time> {
    u64::try_from(about.ctime() * 1000 + about.ctime_nsec() / 1_000_000)
        .ok()
        .map(Time)
}

/// The modification time, unless the file is newer than that, as a copy that keeps its original's time is.
pub(crate) fn written_at(path: &Path) -> Option<Time> {
    let about = path.symlink_metadata().ok()?;
    let modified = about.modified().ok().max(about.created().ok())?;
    Some(Time(gatefold_core::millis(
        modified.duration_since(std::time::UNIX_EPOCH).ok()?,
    )))
}

/// Whether the last change to a folder was to the folder itself. A change to what is in it sets both of its times.
pub(crate) fn was_moved(folder: &Path) -> bool {
    let about = folder.symlink_metadata();
    about.is_ok_and(|about| (about.ctime(), about.ctime_nsec()) != (about.mtime(), about.mtime_nsec()))
}

/// The copy gets its name only when it is whole. It has the original's modification time.
pub(crate) fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let (modified, folder) = (from.metadata()?.modified()?, to.with_file_name(""));
    fs::create_dir_all(&folder)?;
    let draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder)?;
    fs::copy(from, &draft)?;
    draft.as_file().set_modified(modified)?;
    Ok(draft.persist(to).map(drop)?)
}

/// The bytes that could be written at `path`, which need not exist yet.
pub(crate) fn free_space(path: &Path) -> u64 {
    rustix::fs::statvfs(path.with_file_name("")).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Whether `present` has not been written since `kept` was made of it.
pub(crate) fn is_untouched(kept: &Path, present: &Path) -> bool {
    let stamp = |path: &Path| {
        path.symlink_metadata()
            .ok()
            .map(|about| (about.len(), about.modified().ok()))
    };
    stamp(kept) == stamp(present) && changed_at(present) <= changed_at(kept)
}

/// Whether the files have the same content.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    let size = |path: &Path| Some(path.symlink_metadata().ok().filter(fs::Metadata::is_file)?.len());
    match (size(one), size(other)) {
        (Some(size), Some(of_other)) => {
            size == of_other && hash_of_file(one).is_some_and(|own| Some(own) == hash_of_file(other))
        }
        _ => fs::read_link(one)
            .is_ok_and(|target| fs::read_link(other).is_ok_and(|of_other| target == of_other)),
    }
}

/// It must be a regular file, since opening a pipe would wait.
pub(crate) fn hash_of_file(file: &Path) -> Option<blake3::Hash> {
    Some(
        blake3::Hasher::new()
            .update_reader(fs::File::open(file).ok()?)
            .ok()?
            .finalize(),
    )
}

/// As [`is_same_file`], and both are executable or neither is.
pub(crate) fn is_same_to_git(one: &Path, other: &Path) -> bool {
    is_same_file(one, other) && is_executable(one) == is_executable(other)
}

pub(crate) fn is_executable(file: &Path) -> bool {
    file.symlink_metadata()
        .is_ok_and(|about| about.mode() & 0o100 != 0)
}

/// A file's content, or a symlink's target.
pub(crate) fn content(path: &Path) -> io::Result<Vec<u8>> {
    let target = fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes());
    target.or_else(|_| fs::read(path))
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// `known` has a space between each two.
pub(crate) fn has_extension(file: &Path, known: &str) -> bool {
    file.extension()
        .is_some_and(|own| known.split(' ').any(|known| own.eq_ignore_ascii_case(known)))
}

/// See [`read_text`].
pub(crate) fn read_small(file: &Path) -> Option<String> {
    read_text(file, 1 << 20)
}

/// None for a larger file, for a folder, and for a pipe, from which a password manager may serve values.
pub(crate) fn read_text(file: &Path, most_bytes: u64) -> Option<String> {
    fs::metadata(file)
        .ok()
        .filter(|about| about.is_file() && about.len() <= most_bytes)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
