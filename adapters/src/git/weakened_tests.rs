//! Finding the tests that a change has deleted, skipped or hidden from their runner, and the linters that it may have loosened.

use std::path::Path;

use serde_json::Value;

use super::Snapshots;
use crate::error::Result;
use crate::words::has_word_beginning;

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
/// The same for linters and type checkers.
const LINTER_FILES: &str = "ruff.toml .ruff.toml .flake8 .pylintrc pylintrc mypy.ini .mypy.ini pyrightconfig. .eslint eslint.config. biome.json \
    tsconfig. clippy.toml .clippy.toml .golangci. .rubocop phpstan. .shellcheckrc .pre-commit-config.";
/// These have such settings among others.
const SHARED_FILES: [&str; 5] = [
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "package.json",
    "Cargo.toml",
];
/// Each is a key in `package.json`, or a word in the heading of a section.
const RUNNERS: [&str; 4] = ["jest", "mocha", "ava", "pytest"];
const LINTERS: [&str; 7] = [
    "eslintConfig",
    "ruff",
    "flake8",
    "pylint",
    "mypy",
    "pyright",
    "lints",
];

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
    pub(super) fn weakened_tests(&self, from: &str, to: &str) -> Result<Vec<String>> {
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
            // An empty or binary file's path is on no other line. It is here twice, unless the file was moved.
            if let Some(paths) = line.strip_prefix("diff --git ") {
                files.push((
                    paths[..paths.floor_char_boundary(paths.len() / 2)].to_owned(),
                    TestCounts::default(),
                ));
            }
            let Some((path, counts)) = files.last_mut() else {
                continue;
            };
            match line.split_at_checked(if is_header { 4 } else { 1 }) {
                Some(("rena", rest)) => match rest.split_once(" from ") {
                    Some(("me", old)) => counts.moved_from = Some(old.to_owned()),
                    _ => *path = rest.trim_start_matches("me to ").to_owned(),
                },
                Some(("dele", _)) => counts.is_deleted = true,
                Some(("--- " | "+++ ", "/dev/null")) => {}
                Some(("--- " | "+++ ", name)) => *path = name.trim_end().to_owned(),
                Some((sign @ ("+" | "-"), code)) => {
                    counts.add(code.trim_start(), if sign == "+" { 1 } else { -1 })
                }
                _ => {}
            }
        }
        let sentences = files.iter().flat_map(|(path, counts)| {
            let name = path.rsplit('/').next().unwrap_or(path);
            let texts = SHARED_FILES.contains(&name).then(|| {
                [from, to].map(|tree| {
                    self.git(&["cat-file", "blob", &format!("{tree}:{path}")])
                        .text()
                        .unwrap_or_default()
                })
            });
            let has_changed = |tools: &[&str]| {
                texts
                    .as_ref()
                    .is_some_and(|[old, new]| settings_of(tools, old) != settings_of(tools, new))
            };
            let of_tool = if RUNNER_FILES.iter().any(|start| name.starts_with(start)) || has_changed(&RUNNERS)
            {
                Some("the test runner's settings are changed, which may drop tests")
            } else if LINTER_FILES.split(' ').any(|start| name.starts_with(start)) || has_changed(&LINTERS) {
                Some("a linter's or a type checker's settings are changed, which may hide faults")
            } else {
                None
            };
            counts
                .describe(path)
                .or(of_tool.map(|what| format!("{path:?}: {what}")))
        });
        Ok(sentences.take(MOST_NAMED).collect())
    }
}

/// The part of a shared file that is for these `tools`.
pub(crate) fn settings_of(tools: &[&str], text: &str) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(package) = serde_json::from_str::<Value>(text) {
        let own = tools.iter().filter_map(|key| package.get(key));
        return own.map(Value::to_string).collect();
    }
    let mut is_inside = false;
    let own = text.lines().filter(|line| {
        if line.starts_with('[') {
            is_inside = line
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| tools.contains(&word));
        }
        is_inside && !line.trim().is_empty()
    });
    own.map(str::to_owned).collect()
}

impl TestCounts {
    fn add(&mut self, code: &str, sign: i64) {
        let spaced = format!(" {code}");
        if SKIP_MARKS.iter().any(|mark| has_word_beginning(&spaced, mark)) {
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
