//! What installers have recorded, in a Python environment or a `node_modules`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::walk::{has_extension, paths_in, read_text};

const MOST_RECORD_BYTES: u64 = 16 << 20;
/// npm, pnpm and Yarn write one of these last.
const NODE_RECORDS: [&str; 4] = [
    ".package-lock.json",
    ".modules.yaml",
    ".yarn-integrity",
    ".yarn-state.yml",
];

/// The files that an installer may have written last, in a `node_modules` or a Python environment.
pub(crate) fn install_records(packages: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folders_of(packages)
        .flat_map(|folder| records_in(&folder))
        .chain(NODE_RECORDS.map(|name| packages.join(name)))
}

/// Where the Python environment at `prefix` may have its packages.
pub(crate) fn folders_of(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_pythons = |library: &PathBuf| {
        library
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"))
    };
    paths_in(&prefix.join("lib"))
        .filter(is_pythons)
        .flat_map(|library| ["site-packages", "dist-packages"].map(|name| library.join(name)))
}

/// The list of installed files of each of those packages.
pub(crate) fn records_in(packages: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(packages)
        .filter(|path| has_extension(path, "dist-info"))
        .map(|about| about.join("RECORD"))
}

/// What all those lists in the Python environment at `prefix` have.
pub(crate) fn files_recorded_in(prefix: &Path) -> HashSet<(OsString, Option<u64>)> {
    folders_of(prefix)
        .flat_map(|folder| records_in(&folder))
        .flat_map(|record| recorded_files(&record))
        .collect()
}

/// The name of each file in such a list, and its size if that is given.
pub(crate) fn recorded_files(record: &Path) -> Vec<(OsString, Option<u64>)> {
    files_in_record(&read_text(record, MOST_RECORD_BYTES).unwrap_or_default())
}

/// Each line has a path, a hash and a size, and only the path may have a comma.
pub(crate) fn files_in_record(text: &str) -> Vec<(OsString, Option<u64>)> {
    Vec::from_iter(text.lines().filter_map(|line| {
        let mut fields = line.rsplitn(3, ',');
        let bytes = fields.next()?.parse().ok();
        Some((
            Path::new(fields.nth(1)?.trim_matches('"'))
                .file_name()?
                .to_owned(),
            bytes,
        ))
    }))
}
