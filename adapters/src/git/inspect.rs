//! Finding the parts of a change that could make its checks pass unfairly.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gatefold_core::{Baseline, Hash, Inspection, ProtectedFiles};
use serde_json::Value;

use super::Snapshots;
use super::entry::Entry;
use super::snapshots::FIRST;
use crate::error::{AdapterError, Result};

/// A pattern of this form protects only one key of a JSON file, as in `package.json#scripts`.
const KEY_SEPARATOR: &str = ".json#";
const MOST_NAMED: usize = 50;

/// How a line begins that declares a test.
const TEST_DECLARATIONS: [&str; 13] = [
    "#[test]",
    "#[tokio::test",
    "#[rstest",
    "def test",
    "async def test",
    "func Test",
    "@Test",
    "[Fact",
    "[Test",
    "it(",
    "test(",
    "it '",
    "it \"",
];

/// What keeps a test from running, or from failing. `.only` skips all the others.
const SKIP_MARKS: [&str; 21] = [
    "#[ignore",
    "pytest.mark.skip",
    "pytest.mark.xfail",
    "pytest.skip(",
    "unittest.skip",
    ".skipTest(",
    "t.Skip",
    "@Disabled",
    "@Ignore",
    "it.skip",
    "test.skip",
    "describe.skip",
    "it.only",
    "test.only",
    "describe.only",
    "test.todo",
    " xit(",
    " xdescribe(",
    "(Skip =",
    " autotests = false",
    " test = false",
];

/// How the names of test runners' own files begin. Any change to one may drop tests.
const RUNNER_FILES: [&str; 9] = [
    "conftest.py",
    "pytest.",
    ".pytest.",
    "jest.config.",
    "vitest.config.",
    "playwright.config.",
    ".mocharc",
    ".rspec",
    "phpunit.xml",
];
/// These have a runner's settings among others.
const SHARED_FILES: [&str; 4] = ["pyproject.toml", "setup.cfg", "tox.ini", "package.json"];

#[derive(Default)]
struct TestCounts {
    is_deleted: bool,
    /// Its old path, if it was moved.
    moved_from: Option<String>,
    /// Added lines less removed ones.
    declarations: i64,
    skips: i64,
}

impl Snapshots {
    /// `patterns` are git's glob pathspecs. One that begins with `!` takes files away.
    pub(crate) fn inspect(
        &self,
        baseline: &Baseline,
        now: &str,
        patterns: &[String],
        earlier: &Inspection,
    ) -> Result<Inspection> {
        let (from, mut inspection) = match self.without_run(baseline) {
            Ok(without_run) => (without_run.tree, Inspection::default()),
            // The run began on another machine, which has inspected its change up to then.
            Err(AdapterError::UnknownTree(_)) => {
                let first_here = self.note(&Self::note_name(FIRST, &self.submodule));
                (first_here.unwrap_or(now.to_owned()), earlier.clone())
            }
            Err(error) => return Err(error),
        };
        if from == now || self.check_tree(now).is_err() {
            return Ok(inspection);
        }
        let (protected, weakened) = std::thread::scope(|threads| {
            let weakened = threads.spawn(|| self.weakened_tests(&from, now));
            (self.protected_changes(&from, now, patterns), weakened.join())
        });
        inspection.protected.extend(protected?);
        inspection
            .weakened_tests
            .extend(weakened.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        inspection.weakened_tests.sort();
        inspection.weakened_tests.dedup();
        Ok(inspection)
    }

    fn protected_changes(&self, from: &str, to: &str, patterns: &[String]) -> Result<ProtectedFiles> {
        let exceptions = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
        let exceptions = Vec::from_iter(exceptions.map(|pattern| format!(":(glob,exclude){pattern}")));
        let mut by_key: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            let (key, pathspec) = match pattern.split_once(KEY_SEPARATOR) {
                Some((stem, key)) => (Some(key), format!(":(glob){stem}.json")),
                None => (None, format!(":(glob){pattern}")),
            };
            by_key.entry(key).or_default().push(pathspec);
        }
        let mut changed = ProtectedFiles::new();
        // A whole file's fingerprint must replace that of one key, so it comes last.
        for (key, pathspecs) in by_key.into_iter().rev() {
            for (path, change) in self.changes_in(from, to, &[], &[pathspecs, exceptions.clone()].concat())? {
                let [old, new] = [change.old, change.new].map(|entry| self.fingerprint(entry.as_ref(), key));
                let new = new?;
                if old? != new {
                    changed.insert(path.to_string_lossy().into_owned(), new);
                }
            }
        }
        Ok(changed)
    }

    fn fingerprint(&self, entry: Option<&Entry>, key: Option<&str>) -> Result<String> {
        let Some(entry) = entry else {
            return Ok("deleted".into());
        };
        if let Some(key) = key
            && let Ok(json) = serde_json::from_slice::<Value>(&self.content(Some(entry))?)
        {
            return Ok(format!("{:.40}", Hash::of(json[key].to_string().as_bytes())));
        }
        Ok(format!("{} {}", entry.mode, entry.id))
    }

    fn weakened_tests(&self, from: &str, to: &str) -> Result<Vec<String>> {
        // A moved file is no deleted one.
        let question = [
            "diff-tree",
            "-r",
            "--patch",
            "--unified=0",
            "--find-renames",
            "--no-prefix",
            "--end-of-options",
            from,
            to,
        ];
        let patch = self.git(&question).settings(["core.quotePath=false"]).run()?;
        let mut files: Vec<(String, TestCounts)> = Vec::new();
        let mut is_header = false;
        for line in String::from_utf8_lossy(&patch).lines() {
            is_header = line.starts_with("diff --git ") || (is_header && !line.starts_with("@@"));
            if line.starts_with("diff --git ") {
                files.push(Default::default());
            }
            let Some((path, counts)) = files.last_mut() else {
                continue;
            };
            match line.split_at_checked(if is_header { 4 } else { 1 }) {
                Some(("rena", rest)) => match rest.split_once(" from ") {
                    Some(("me", old)) => counts.moved_from = Some(old.to_owned()),
                    _ => *path = rest.trim_start_matches("me to ").to_owned(),
                },
                Some(("+++ ", "/dev/null")) => counts.is_deleted = true,
                Some(("--- " | "+++ ", name)) => *path = name.trim_end().to_owned(),
                Some((sign @ ("+" | "-"), code)) => {
                    counts.add(code.trim_start(), if sign == "+" { 1 } else { -1 })
                }
                _ => {}
            }
        }
        let sentences = files.iter().flat_map(|(path, counts)| {
            let name = path.rsplit('/').next().unwrap_or(path);
            let settings = |tree: &str| {
                let text = self.git(&["cat-file", "blob", &format!("{tree}:{path}")]).text();
                runner_settings(&text.unwrap_or_default())
            };
            let is_of_runner = RUNNER_FILES.iter().any(|start| name.starts_with(start))
                || (SHARED_FILES.contains(&name) && settings(from) != settings(to));
            let of_runner = is_of_runner
                .then(|| format!("{path:?}: the test runner's settings are changed, which may drop tests"));
            counts.describe(path).or(of_runner)
        });
        Ok(sentences.take(MOST_NAMED).collect())
    }

    /// The folders and dotfiles that git ignores, such as `node_modules`, `.venv` and `.env`.
    pub(crate) fn installed_files(&self) -> Result<Vec<PathBuf>> {
        const DEEPEST: usize = 4;
        let is_installed = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_code = path
                .iter()
                .any(|part| part == "__pycache__" || part == crate::layout::OWN_FOLDER);
            !is_code
                && path.iter().count() <= DEEPEST
                && (name.starts_with('.') || self.root.join(path).is_dir())
        };
        let mut paths = Vec::from_iter(
            self.ignored_paths()?
                .into_iter()
                .filter(is_installed)
                .map(|path| path.iter().collect::<PathBuf>()),
        );
        // Git also lists an untracked folder that only has ignored files.
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(paths)
    }
}

/// The part of a shared file that is for Jest, Mocha, AVA or pytest.
pub(crate) fn runner_settings(text: &str) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(package) = serde_json::from_str::<Value>(text) {
        let own = ["jest", "mocha", "ava"].iter().filter_map(|key| package.get(key));
        return own.map(Value::to_string).collect();
    }
    let mut is_inside = false;
    let of_pytest = text.lines().filter(|line| {
        if line.starts_with('[') {
            is_inside = line.contains("pytest");
        }
        is_inside && !line.trim().is_empty()
    });
    of_pytest.map(str::to_owned).collect()
}

impl TestCounts {
    fn add(&mut self, code: &str, sign: i64) {
        let spaced = format!(" {code}");
        if SKIP_MARKS.iter().any(|mark| spaced.contains(mark)) {
            self.skips += sign;
        }
        if TEST_DECLARATIONS.iter().any(|start| code.starts_with(start)) {
            self.declarations += sign;
        }
    }

    fn describe(&self, path: &str) -> Option<String> {
        let has_test_word = |name: &str| {
            let words = name.to_lowercase();
            words
                .split(['/', '_', '.', '-'])
                .any(|word| ["test", "tests", "spec", "specs"].contains(&word))
        };
        let is_among_tests = has_test_word(path);
        // Runners find tests by their folder, name and extension.
        let found_by = |path: &str| {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            (
                has_test_word(folder),
                has_test_word(name),
                name.starts_with("test"),
                Path::new(name).extension().map(ToOwned::to_owned),
            )
        };
        if let Some(old) = self
            .moved_from
            .as_ref()
            .filter(|old| has_test_word(old) && found_by(old) != found_by(path))
        {
            return Some(format!("{old:?}: the file is moved to {path:?}"));
        }
        let what = match (-self.declarations, self.skips) {
            (removed, _) if self.is_deleted && (removed > 0 || is_among_tests) => {
                "the file is deleted".to_owned()
            }
            (_, skips @ 1..) if self.declarations >= 0 => format!("skip marks added: {skips}"),
            (removed @ 1.., skips @ 1..) => format!("tests removed: {removed}; skip marks added: {skips}"),
            (removed @ 1.., _) => format!("tests removed: {removed}"),
            _ => return None,
        };
        Some(format!("{path:?}: {what}"))
    }
}
