//! The scripts that a shell command runs, as far as its text shows.

use std::path::{Path, PathBuf};

/// Programs whose first operand is a script.
const INTERPRETERS: [&str; 15] = [
    "sh", "bash", "dash", "zsh", ".", "source", "python", "node", "tsx", "deno", "ruby", "perl", "php",
    "pwsh", "Rscript",
];

/// Words that may stand before the real program.
const PREFIXES: [&str; 17] = [
    "env", "exec", "eval", "time", "timeout", "nice", "command", "if", "then", "else", "do", "!", "{", "uv",
    "poetry", "npx", "run",
];

/// Programs that take their commands from a file, or from one key of it.
const TASK_RUNNERS: [(&str, &[&str]); 8] = [
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile"]),
    ("tox", &["tox.ini"]),
    ("nox", &["noxfile.py"]),
    ("npm", &["package.json#scripts"]),
    ("pnpm", &["package.json#scripts"]),
    ("yarn", &["package.json#scripts"]),
    ("bun", &["package.json#scripts"]),
];

/// A file that exists, and the JSON key if only that matters.
pub(super) type Script = (PathBuf, Option<&'static str>);

/// The scripts that `command` names, if it begins in `folder`.
pub(super) fn scripts_of(command: &str, folder: &Path) -> Vec<Script> {
    let mut folder = folder.to_owned();
    let mut scripts = Vec::new();
    for simple in command.split(['\n', ';', '&', '|', '(', ')', '`']) {
        // Splitting may have cut a quoted word in two.
        let words = shlex::split(simple).or_else(|| shlex::split(&simple.replace(['\'', '"'], " ")));
        let is_prefix = |word: &String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let words = Vec::from_iter(words.into_iter().flatten().skip_while(is_prefix));
        let Some((program, arguments)) = words.split_first() else {
            continue;
        };
        let name = program.rsplit('/').next().unwrap_or(program);
        let mut operands = arguments
            .iter()
            .filter(|word| !word.starts_with('-') && *word != "run" && *word != "pipefail");
        let mut named = Vec::new();
        if name == "cd" {
            folder.extend(operands.next());
        } else if INTERPRETERS.contains(&name) || name.starts_with("python") {
            match operands.next() {
                Some(code) if name.ends_with("sh") && !folder.join(code).is_file() => {
                    scripts.extend(scripts_of(code, &folder))
                }
                script => named.extend(script.map(|script| (folder.join(script), None))),
            }
        } else if let Some((_, files)) = TASK_RUNNERS.iter().find(|(runner, _)| *runner == name) {
            let inner = arguments
                .windows(2)
                .find(|pair| ["-C", "--prefix"].contains(&pair[0].as_str()));
            let folder = inner.map_or(folder.clone(), |pair| folder.join(&pair[1]));
            named.extend(files.iter().map(|file| match file.split_once('#') {
                Some((file, key)) => (folder.join(file), Some(key)),
                None => (folder.join(file), None),
            }));
        } else if program.contains('/') {
            named.push((folder.join(program), None));
        }
        for (path, key) in named.into_iter().filter(|(path, _)| path.is_file()) {
            // If it is a link, both the link and its target decide what runs.
            let itself = path
                .with_file_name("")
                .canonicalize()
                .map(|above| above.join(path.file_name().unwrap_or_default()));
            scripts.extend(
                itself
                    .into_iter()
                    .chain(path.canonicalize())
                    .map(|path| (path, key)),
            );
        }
    }
    scripts
}
