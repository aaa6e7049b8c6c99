//! The scripts that a shell command runs, as far as its text and theirs show.
//!
//! Any wrapper may stand before a script, so every word is a candidate. A file that is wrongly taken for a script costs
//! only an approval.

mod imports;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use imports::{imported_by, packages_of};

use crate::walk::has_packages;

/// The first file that is named after one of these is a script, whatever it looks like.
const INTERPRETERS: [&str; 9] = [
    "python", "node", "tsx", "deno", "ruby", "perl", "php", "pwsh", "Rscript",
];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
/// These make the file a part of the script that names it.
const INCLUDES: [&str; 4] = [".", "source", "include", "-include"];
/// The words in a path that mark a program as part of a check, rather than the code that it checks.
const CHECK_WORDS: [&str; 7] = ["check", "checks", "ci", "lint", "runtests", "verify", "validate"];
/// What is in these folders is the code that is checked, whatever its name.
const SOURCE_FOLDERS: [&str; 4] = ["src", "lib", "bin", "app"];
/// By convention these run the project's checks, although they are in such a folder.
const CHECK_PROGRAMS: [&str; 2] = ["bin/test", "bin/ci"];
/// Common substitutions, and how to read them without their brackets.
const SPELLINGS: [(&str, &str); 4] = [
    ("$(dirname \"$0\")", "$FOLDER"),
    ("$(dirname $0)", "$FOLDER"),
    ("$(MAKE)", "make"),
    ("$(wildcard ", ""),
];
const MOST_SCRIPT_BYTES: u64 = 256 << 10;
/// How many scripts are read for the scripts that they name.
const MOST_READ: usize = 100;

/// Programs that only read the files that they are given, even if those are scripts.
const READERS: [&str; 13] = [
    "[",
    "test",
    "grep",
    "rg",
    "diff",
    "cmp",
    "ls",
    "wc",
    "head",
    "chmod",
    "echo",
    "shellcheck",
    "ruff",
];

const OF_PACKAGE: &[&str] = &["package.json#scripts", ".npmrc"];

/// Programs that take their commands from these files, or from one key of a file.
const TASK_RUNNERS: [(&str, &[&str]); 8] = [
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("tox", &["tox.ini"]),
    ("nox", &["noxfile.py"]),
    ("npm", OF_PACKAGE),
    ("pnpm", OF_PACKAGE),
    ("yarn", OF_PACKAGE),
    ("bun", OF_PACKAGE),
];

const FOLDER_OPTIONS: [&str; 6] = ["cd", "-C", "--directory", "--prefix", "--dir", "--cwd"];
const WORKSPACE_OPTIONS: [&str; 7] = [
    "--workspaces",
    "--workspace",
    "workspaces",
    "-w",
    "-r",
    "--recursive",
    "--filter",
];
/// Each folder that a command enters multiplies the paths to look at.
const MOST_FOLDERS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Script {
    /// It may be missing, if creating it would change what the command does.
    pub path: PathBuf,
    /// The JSON key, if only that matters.
    pub key: Option<&'static str>,
}

/// The scripts that `command` names, if it begins in `folder`. The links that lead to them are included.
pub fn scripts_of(command: &str, folder: &Path) -> Vec<Script> {
    find_scripts(command, folder, 0)
}

/// As [`scripts_of`], and with the parts of a check that those scripts name in turn.
pub fn scripts_of_check(command: &str, folder: &Path) -> Vec<Script> {
    find_scripts(command, folder, MOST_READ)
}

fn find_scripts(command: &str, folder: &Path, most_read: usize) -> Vec<Script> {
    let mut search = Search {
        folders: vec![folder.to_owned()],
        found: Vec::new(),
        nested_in: None,
    };
    search.read_text(command);
    let of_command = search.folders.clone();
    let mut read = BTreeSet::new();
    search.nested_in = Some(folder.to_owned());
    while read.len() < most_read
        && let Some(script) = search
            .found
            .iter()
            .find(|script| !read.contains(*script))
            .cloned()
    {
        if let Some(text) = commands_in(&script) {
            search.folders = [script.path.with_file_name("")]
                .into_iter()
                .chain(of_command.iter().cloned())
                .take(MOST_FOLDERS)
                .collect();
            search.read_text(&text);
        } else {
            let imported = imported_by(&script.path, folder).into_iter();
            search
                .found
                .extend(imported.map(|path| Script { path, key: None }));
        }
        read.insert(script);
    }
    let mut scripts = Vec::new();
    for Script { path, key } in search.found {
        let links = path
            .ancestors()
            .filter(|step| step.is_symlink() && !folder.starts_with(step));
        let steps = links
            .chain([&*path])
            .filter_map(|step| Some(step.parent()?.canonicalize().ok()?.join(step.file_name()?)));
        let target = path.canonicalize().ok();
        scripts.extend(steps.chain(target).map(|path| Script {
            key: key.filter(|_| !path.is_symlink()),
            path,
        }));
    }
    scripts.sort();
    scripts.dedup();
    scripts
}

struct Search {
    /// Each folder that the command may be in by now.
    folders: Vec<PathBuf>,
    found: Vec<Script>,
    /// Set to the command's folder while a script is read, which may well run the code that is being worked on.
    nested_in: Option<PathBuf>,
}

impl Search {
    fn read_text(&mut self, command: &str) {
        let command = &SPELLINGS
            .iter()
            .fold(command.to_owned(), |text, (written, plain)| {
                text.replace(written, plain)
            });
        // The quotes go too, since what they enclose may be the command of `sh -c`.
        let unquoted = command.replace(['\'', '"'], " ");
        for text in [command, &unquoted] {
            for simple in text.split(['\n', ';', '&', '|', '(', ')', '`']) {
                let before_output = simple
                    .split('>')
                    .next()
                    .unwrap_or_default()
                    .replace(['<', '='], " ");
                self.read(&shlex::split(&before_output).unwrap_or_default());
            }
        }
    }

    /// `words` are those of one simple command.
    fn read(&mut self, words: &[String]) {
        for pair in words
            .windows(2)
            .filter(|pair| FOLDER_OPTIONS.contains(&pair[0].as_str()))
        {
            let entered = self.paths(&pair[1]).into_iter().filter(|path| path.is_dir());
            self.folders
                .extend(entered.take(MOST_FOLDERS - self.folders.len()));
        }
        let (mut is_interpreted, mut is_included, mut has_tasks) = (false, false, false);
        for (position, word) in words.iter().enumerate() {
            let name = word.rsplit('/').next().unwrap_or(word);
            if READERS.contains(&word.as_str()) && !is_interpreted && !has_tasks {
                return;
            }
            if let Some((_, files)) = TASK_RUNNERS.iter().find(|(runner, _)| *runner == name) {
                self.add_task_files(files, words);
                has_tasks = true;
            }
            let is_python = name.starts_with("python") && !name.ends_with(".py");
            if [&SHELLS[..], &INTERPRETERS, &INCLUDES].concat().contains(&name) || is_python {
                is_interpreted = true;
                is_included = position == 0 && INCLUDES.contains(&name);
                continue;
            }
            let option = position
                .checked_sub(1)
                .map_or("", |before| words[before].as_str());
            let is_module = is_interpreted && option == "-m";
            let module = format!("{}.py", word.replace('.', "/"));
            let mut files = self.paths(if is_module { &module } else { word });
            if is_module {
                files.extend(self.paths(&module.replace(".py", "/__main__.py")));
                if CHECK_WORDS.iter().any(|top| word.split('.').next() == Some(top)) {
                    files.extend(packages_of(&module).flat_map(|package| self.paths(&package)));
                }
                files.extend(
                    CHECK_WORDS
                        .contains(&word.as_str())
                        .then(|| self.paths(&format!("./{word}/*.py")))
                        .into_iter()
                        .flatten(),
                );
            }
            let is_task_file = has_tasks && ["-f", "--file", "--makefile", "--justfile"].contains(&option);
            files
                .retain(|file| file.is_file() && (is_interpreted || is_task_file || looks_like_script(file)));
            let is_found = !files.is_empty();
            if let Some(top) = &self.nested_in {
                // A script may include a file only if there is one.
                if is_included && !is_found && !word.contains(['$', '*']) && !word.starts_with(['/', '~']) {
                    files.push(top.join(word));
                }
                files.retain(|file| {
                    let inside = file.strip_prefix(top).unwrap_or(file);
                    let is_source = SOURCE_FOLDERS.iter().any(|folder| inside.starts_with(folder));
                    let is_installed = inside
                        .ancestors()
                        .skip(1)
                        .any(|folder| has_packages(&top.join(folder)));
                    let is_check = is_included || is_task_file || is_part_of_check(inside, file);
                    CHECK_PROGRAMS.iter().any(|program| inside == Path::new(program))
                        || (is_check && !is_source && !is_installed)
                });
            }
            self.found
                .extend(files.into_iter().map(|path| Script { path, key: None }));
            // The rest are the script's arguments, unless it is a wrapper that is installed on the machine.
            if is_module || (is_found && !word.starts_with('/')) {
                return;
            }
        }
    }

    fn add_task_files(&mut self, names: &[&'static str], words: &[String]) {
        let mut folders = self.folders.clone();
        if names == OF_PACKAGE
            && words
                .iter()
                .any(|word| WORKSPACE_OPTIONS.contains(&word.as_str()))
        {
            let packages = ["*/package.json", "*/*/package.json"]
                .into_iter()
                .flat_map(|pattern| self.paths(pattern));
            let own = packages.filter(|path| !path.iter().any(|part| part == "node_modules"));
            folders.extend(own.map(|path| path.with_file_name("")));
        }
        for folder in folders {
            let files = Vec::from_iter(names.iter().map(|name| match name.split_once('#') {
                Some((name, key)) => Script {
                    path: folder.join(name),
                    key: Some(key),
                },
                None => Script {
                    path: folder.join(name),
                    key: None,
                },
            }));
            // A project that has none of them yet may get one from the run.
            if files.iter().any(|file| file.path.is_file()) {
                self.found.extend(files);
            }
        }
    }

    /// The paths that `word` may stand for. A variable or a substitution at its start is taken for a known folder.
    fn paths(&self, word: &str) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.folders.iter().map(|folder| folder.join(word)));
        let relative = match word.split_once('/') {
            Some((first, rest)) if first.is_empty() || first.starts_with('$') => rest,
            _ => word,
        };
        // A variable inside a name may be anything, as in a loop.
        let mut pieces = relative.split('$');
        let start = pieces.next().unwrap_or_default().to_owned();
        let relative = pieces.fold(start, |start, piece| {
            let rest = piece.trim_start_matches(|c: char| c.is_alphanumeric() || "_{}".contains(c));
            if start.is_empty() {
                format!("${piece}")
            } else {
                format!("{start}*{rest}")
            }
        });
        // To `sh`, several stars are one. To `glob`, two are a search of every folder below.
        let mut relative = Vec::from_iter(relative.chars());
        relative.dedup_by(|one, other| [*one, *other] == ['*'; 2]);
        let relative = String::from_iter(relative);
        for folder in self.folders.iter().filter_map(|folder| folder.to_str()) {
            let pattern = format!("{}/{relative}", glob::Pattern::escape(folder));
            paths.extend(glob::glob(&pattern).into_iter().flatten().flatten());
        }
        paths.retain(|path| path.exists());
        paths.sort();
        paths.dedup();
        paths
    }
}

fn looks_like_script(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension == "sh" || extension == "bash")
        || file
            .metadata()
            .is_ok_and(|about| about.permissions().mode() & 0o111 != 0)
}

/// The start of a text file.
fn text_of(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    file.is_file()
        .then(|| File::open(file).ok())??
        .take(MOST_SCRIPT_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|text| !text.contains('\0'))
}

fn is_shell_script(file: &Path) -> bool {
    let has_shebang = |text: String| {
        let first = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        first.is_some_and(|line| line.split(['/', ' ']).any(|word| SHELLS.contains(&word)))
    };
    file.extension()
        .is_some_and(|extension| ["sh", "bash", "mk"].iter().any(|known| extension == *known))
        || text_of(file).is_some_and(has_shebang)
}

/// `inside` is its path within the project. A file of tests in another language is meant to be edited.
fn is_part_of_check(inside: &Path, file: &Path) -> bool {
    let words = inside
        .to_string_lossy()
        .to_lowercase()
        .replace(['-', '_'], " ")
        .replace("run test", "runtest");
    let mut words = words.split([' ', '/', '.']);
    words.any(|word| {
        CHECK_WORDS.contains(&word)
            || (["test", "tests"].contains(&word)
                && (is_shell_script(file) || file.file_stem() == Some("test".as_ref())))
    })
}

/// The shell commands of a script or a task runner's file. None for another language.
fn commands_in(Script { path, key }: &Script) -> Option<String> {
    let text = text_of(path)?;
    if let Some(key) = key {
        let file: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        let commands = file[key]
            .as_object()?
            .values()
            .filter_map(|command| command.as_str());
        return Some(Vec::from_iter(commands).join("\n"));
    }
    let is_for_tasks = TASK_RUNNERS
        .iter()
        .flat_map(|(_, files)| *files)
        .any(|name| path.ends_with(name));
    let is_plain = path.extension().is_none() && !text.starts_with("#!");
    let lines = text
        .lines()
        .map(|line| line.trim().trim_start_matches('@'))
        .filter(|line| !line.starts_with('#'));
    (is_for_tasks || is_plain || is_shell_script(path)).then(|| Vec::from_iter(lines).join("\n"))
}
