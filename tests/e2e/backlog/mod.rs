//! Parts in worktrees of their own: a backlog, its merge queue, and the best of several builders.

mod best_of;
mod kills;
mod leads;
mod lists;
mod queue;
mod steering;

use std::collections::BTreeMap;

use crate::test_project::{AGENT, Finished, TestProject};

/// `left` and `right` pass alone and fail together, and `never` does not pass.
const CHECK: &str = "[ ! -e never.txt ] && { [ ! -e left.txt ] || [ ! -e right.txt ] || [ -e mended.txt ]; }";

fn project() -> TestProject {
    TestProject::new().hook(include_str!("hook.sh"))
}

/// Each task is `ID`, or `ID:AFTER,AFTER`.
fn tasks(tasks: &str) -> String {
    let task = |task: &str| {
        let (id, after) = task.split_once(':').unwrap_or((task, ""));
        let after = Vec::from_iter(after.split(',').filter(|id| !id.is_empty()));
        serde_json::json!({ "id": id, "goal": format!("do {id}"), "after": after })
    };
    format!(
        "--input=tasks={}",
        serde_json::Value::from_iter(tasks.split(' ').map(task))
    )
}

fn arguments(flags: &[&str]) -> Vec<String> {
    let check = format!("--input=check={CHECK}");
    let usual = [
        "run",
        "backlog",
        "the fixes",
        "--id=r",
        "--branch=night",
        AGENT,
        &check,
    ];
    usual.iter().chain(flags).map(|word| (*word).to_owned()).collect()
}

impl TestProject {
    fn start_backlog(&self, flags: &[&str]) -> crate::test_project::Running {
        crate::test_project::Running::start(
            self.program(crate::test_project::GATEFOLD).args(arguments(flags)),
        )
    }

    fn backlog(&self, flags: &[&str]) -> Finished {
        self.start_backlog(flags).finish()
    }

    /// The ids of the tasks on the branch, the first to land first.
    fn landed(&self) -> Vec<String> {
        let subjects = self.shell("git log --reverse --format=%s HEAD..night");
        subjects
            .lines()
            .map(|subject| subject.trim_start_matches("do ").to_owned())
            .collect()
    }

    /// Such as `a landed, b held`.
    fn states(&self) -> String {
        let status = self.status();
        let items = status["items"].as_array().unwrap().iter();
        Vec::from_iter(items.map(|item| {
            format!(
                "{} {}",
                item["item"].as_str().unwrap(),
                item["state"].as_str().unwrap()
            )
        }))
        .join(", ")
    }

    /// How often each role was called for each item.
    fn roles(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        self.note("roles")
            .lines()
            .for_each(|line| *counts.entry(line.to_owned()).or_default() += 1);
        counts
    }

    /// The folders of parts, and how many worktrees git knows.
    fn part_worktrees(&self) -> (usize, usize) {
        let count = |command| {
            self.shell(command)
                .lines()
                .filter(|line| line.contains("r+"))
                .count()
        };
        (count("ls -A .gatefold/worktrees"), count("git worktree list"))
    }

    /// Runs the check on each commit's own files, and has Gatefold prove each.
    fn assert_each_commit_passes(&self) {
        self.shell(&format!(
            r#"set -e; for commit in $(git rev-list HEAD..night); do
                rm -rf ~/files && mkdir ~/files && git archive $commit | tar -xC ~/files
                (cd ~/files && {CHECK} && ! grep -q '^<<<<<<<' README)
                "$GATEFOLD" verify --commit $commit --base HEAD
            done"#
        ));
    }
}
