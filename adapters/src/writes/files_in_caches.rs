//! Files that a person keeps in a folder with a `CACHEDIR.TAG`, such as settings beside a program in Cargo's `target/debug`.
//!
//! Builds write there at any time, so only a name can show that a file is a tool's. Any other file is taken for a person's.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::env_files::is_env_file;
use crate::walk::{has_extension, is_compiled, is_hidden, paths_in};

/// Cargo's other folders have a hash in each name.
const TOOLS_FOLDERS: [&str; 3] = ["doc", "incremental", "__pycache__"];
const HASH_DIGITS: usize = 16;

#[derive(Default)]
pub(super) struct FilesInCaches {
    /// For each folder as the call first found it, the stems of its dependency files. A compiler writes one beside each output.
    outputs: HashMap<PathBuf, HashSet<OsString>>,
}

impl FilesInCaches {
    /// Call before each change of `file`, whose path in its cache is `inner`.
    pub(super) fn may_be_users(&mut self, file: &Path, inner: &Path) -> bool {
        let in_tools_folder = inner.parent().is_some_and(|folder| {
            is_hidden(folder)
                || folder
                    .iter()
                    .any(|name| TOOLS_FOLDERS.iter().any(|own| name == *own))
        });
        if in_tools_folder
            || has_hash(inner)
            || is_compiled(inner)
            || inner.ends_with("CACHEDIR.TAG")
            || (is_hidden(inner) && !is_env_file(inner))
        {
            return false;
        }
        let outputs = self
            .outputs
            .entry(file.with_file_name(""))
            .or_insert_with_key(|folder| {
                let lists = paths_in(folder).filter(|path| has_extension(path, "d"));
                HashSet::from_iter(lists.filter_map(|path| Some(path.file_stem()?.to_owned())))
            });
        let is_output = file.file_stem().is_some_and(|stem| outputs.contains(stem))
            && (file.extension().is_none() || has_extension(file, "a d dll dylib exe rlib so wasm"));
        !is_output
    }
}

fn has_hash(path: &Path) -> bool {
    let is_hash = |word: &[u8]| word.len() >= HASH_DIGITS && word.iter().all(u8::is_ascii_hexdigit);
    let name = path.as_os_str().as_encoded_bytes();
    name.split(|byte| !byte.is_ascii_alphanumeric()).any(is_hash)
}
