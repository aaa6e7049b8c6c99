//! Files that a person or an agent keeps in a folder with a `CACHEDIR.TAG`, such as settings beside a program in Cargo's `target/debug`.
//!
//! Builds write there at any time, so only a name can show that a file is a tool's. Any other file is taken for one written by hand.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::git::has_credential_name;
use crate::walk::{files_below, has_extension, is_by_product, is_cache, is_compiled, is_hidden, paths_in};

/// How the names of a tool's files and folders begin. Cargo's others have a hash, or a dependency file.
const TOOLS_NAMES: &str =
    "CACHEDIR.TAG .cargo .fingerprint .future-incompat .rustc .rustdoc __pycache__ static.files";
const PAGE_EXTENSIONS: &str = "html js";
const OUTPUT_EXTENSIONS: &str = "a d dll dylib exe rlib rmeta so wasm";
const HASH_DIGITS: usize = 16;

#[derive(Default)]
pub(crate) struct FilesInCaches {
    /// For each folder as the call first found it, the stems of its dependency files. A compiler writes one beside each output.
    outputs: HashMap<PathBuf, HashSet<String>>,
}

impl FilesInCaches {
    /// Call before each change of `file`, whose path in its cache is `inner`.
    pub(crate) fn may_be_by_hand(&mut self, file: &Path, inner: &Path) -> bool {
        !is_named_by_tool(inner) && !self.is_output(file)
    }

    fn is_output(&mut self, file: &Path) -> bool {
        let outputs = self
            .outputs
            .entry(file.with_file_name(""))
            .or_insert_with_key(|folder| {
                // A program that Cargo builds only for tests has its dependency file in `deps`, with a hash after its name.
                let unhashed = dependency_files(&folder.join("deps"))
                    .filter_map(|stem| Some(stem.rsplit_once('-')?.0.to_owned()));
                dependency_files(folder)
                    .chain(unhashed)
                    .map(|stem| stem.replace('-', "_"))
                    .collect()
            });
        let stem = file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .replace('-', "_");
        (outputs.contains(&stem) || outputs.contains(stem.trim_start_matches("lib")))
            && (file.extension().is_none() || has_extension(file, OUTPUT_EXTENSIONS))
    }
}

/// Their stems.
fn dependency_files(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let files = paths_in(folder).filter(|path| has_extension(path, "d") && path.is_file());
    files.filter_map(|path| Some(path.file_stem()?.to_string_lossy().into_owned()))
}

/// The files that somebody has written by hand in `folder`, if that is a cache. A check may read them, and no commit has them.
/// `folder` and the result are relative to `root`.
pub(crate) fn files_by_hand_in_cache(root: &Path, folder: &Path) -> Vec<PathBuf> {
    let (cache, name) = (
        root.join(folder),
        Path::new(folder.file_name().unwrap_or_default()),
    );
    if !is_cache(&cache) || is_named_by_tool(name) {
        return Vec::new();
    }
    // A tool that has a hidden cache to itself has its own names for the folders in it.
    let has_one_tool = is_hidden(name) && name != Path::new(".cache");
    let enters = |inner: &Path| !has_one_tool && !is_named_by_tool(&inner.join("file"));
    let may_be_read =
        |inner: &PathBuf| has_credential_name(inner) || is_log(inner) || !is_by_product(&cache, inner);
    let mut known = FilesInCaches::default();
    files_below(&cache, enters)
        .filter(may_be_read)
        // pytest writes one.
        .filter(|inner| !inner.ends_with("README.md"))
        .filter(|inner| known.may_be_by_hand(&cache.join(inner), inner))
        .map(|inner| folder.join(inner))
        .collect()
}

pub(crate) fn is_log(file: &Path) -> bool {
    has_extension(file, "log")
}

fn is_named_by_tool(path: &Path) -> bool {
    let is_in = |name: &str| path.ancestors().skip(1).any(|folder| folder.ends_with(name));
    let path_text = path.to_string_lossy();
    // A date with a time has as many digits, and no letter.
    let is_hash = |word: &str| {
        word.len() >= HASH_DIGITS
            && word.chars().all(|c| c.is_ascii_hexdigit())
            && word.contains(char::is_alphabetic)
    };
    path_text
        .split('/')
        .any(|name| TOOLS_NAMES.split(' ').any(|start| name.starts_with(start)))
        || path_text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_hash)
        || is_compiled(path)
        || is_in("incremental")
        || (is_in("doc") && has_extension(path, PAGE_EXTENSIONS))
}
