//! The parts of a check that a Python, JavaScript or Ruby script imports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{CHECK_WORDS, Search, text_of};

const IMPORTS: [&str; 4] = ["from", "import", "require", "require_relative"];
const MODULE_EXTENSIONS: [&str; 6] = ["py", "js", "mjs", "cjs", "ts", "rb"];

/// The files that Python runs on its way to a module.
pub(super) fn packages_of(module: &str) -> impl Iterator<Item = String> {
    module
        .match_indices('/')
        .map(|(end, _)| format!("{}/__init__.py", &module[..end]))
}

/// The parts of a check that the program may import or start. `top` is the command's folder.
pub(super) fn imported_by(program: &Path, top: &Path) -> Vec<PathBuf> {
    let search = Search {
        folders: vec![program.with_file_name(""), top.to_owned()],
        found: Vec::new(),
        nested_in: None,
    };
    let mut candidates = BTreeSet::new();
    for line in text_of(program).unwrap_or_default().lines() {
        let words = Vec::from_iter(
            line.split(|c: char| !c.is_alphanumeric() && !"._/-".contains(c))
                .filter(|word| !word.is_empty()),
        );
        let is_import = words.iter().any(|word| IMPORTS.contains(word));
        for word in words {
            if word
                .rsplit_once('.')
                .is_some_and(|(_, extension)| extension == "sh" || MODULE_EXTENSIONS.contains(&extension))
            {
                candidates.insert(word.to_owned());
            } else if is_import && word != "." {
                let module = if word.contains('/') {
                    word.to_owned()
                } else {
                    word.trim_start_matches('.').replace('.', "/")
                };
                candidates.extend(packages_of(&module));
                for extension in MODULE_EXTENSIONS {
                    candidates.extend([
                        format!("{module}.{extension}"),
                        format!("./{module}/*.{extension}"),
                    ]);
                }
            }
        }
    }
    // A test imports the code that is being worked on, whatever that is called.
    let is_test = program.file_name().is_some_and(|name| {
        ["test", "spec"]
            .iter()
            .any(|word| name.to_string_lossy().contains(word))
    });
    let top = top.canonicalize().unwrap_or_default();
    let is_of_check = |file: &PathBuf| {
        let Ok(inside) = file.strip_prefix(&top) else {
            return false;
        };
        let first = inside
            .iter()
            .next()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        // As in `check_sums.py` and `checkSums.js`, but not `checkout.py`.
        let is_named = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mut rests = ["checks", "check", "lint"]
                .iter()
                .filter_map(|word| name.strip_prefix(word));
            rests.any(|rest| !rest.starts_with(char::is_lowercase))
        };
        match inside.iter().count() {
            1 => !is_test && is_named(file),
            _ if first == "tools" => {
                is_named(program)
                    && program
                        .canonicalize()
                        .is_ok_and(|own| own.parent() == file.parent())
            }
            _ => first == "scripts" || CHECK_WORDS.contains(&first.as_str()),
        }
    };
    let files = candidates
        .iter()
        .flat_map(|candidate| search.paths(candidate))
        .filter(|file| file.is_file());
    files
        .filter_map(|file| file.canonicalize().ok())
        .filter(is_of_check)
        .collect()
}
