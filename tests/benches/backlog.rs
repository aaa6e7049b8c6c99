//! Whether a backlog's time and disk grow in step with its tasks: whole runs, with real git and a scripted agent.

use std::fs;
use std::path::Path;

use gatefold_test_support::measure::{median, random_kib, scratch, timed};

const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
const FILES: usize = 200;
const REPEATS: usize = 3;
/// A builder edits one file, and notes how many worktrees there are.
const AGENT: &str = r#"--agent-cmd=if [ "$GATEFOLD_ROLE" = builder ]; then
    echo done >>"files/$((GATEFOLD_ITEM % 10))/$GATEFOLD_ITEM"; ls .. | grep -c + >>../../../.git/worktree-counts
fi; echo WORKFLOW_REVIEW_STATUS: clean"#;

/// The seconds, the KiB that the run has added, and the most worktrees of tasks at once.
fn measure(tasks: usize) -> [f64; 3] {
    let folder = scratch();
    let project = folder.path();
    let shell = |code: &str| timed(project, "sh", &["-c", code], "").1;
    for number in 1..=FILES {
        let file = project.join(format!("files/{}/{number}", number % 10));
        fs::create_dir_all(file.parent().unwrap_or(Path::new(""))).unwrap();
        fs::write(file, random_kib() + "\n").unwrap();
    }
    shell(
        "git init -q && git config user.name a && git config user.email a@example.invalid && git add . && git commit -qm first",
    );
    let list = format!("--input=tasks={}", "- [ ] A task\n".repeat(tasks));
    let arguments = [
        "run",
        "backlog",
        "g",
        "--branch=night",
        "--sandbox=off",
        "--input=check=true",
        AGENT,
        &list,
    ];
    let number = |code: &str| shell(code).trim().parse::<f64>().unwrap();
    // The run's own worktree is the same size for any number of tasks.
    let size = "du -sk --exclude=.gatefold . | cut -f1";
    let before = number(size);
    let (seconds, _) = timed(project, GATEFOLD, &arguments, "");
    assert_eq!(number("git rev-list --count HEAD..night"), tasks as f64);
    assert_eq!(number("ls .gatefold/worktrees | wc -l"), 1.0);
    [
        seconds,
        number(size) - before,
        number("sort -n .git/worktree-counts | tail -n 1"),
    ]
}

#[expect(clippy::print_stdout)]
fn main() {
    let pairs = Vec::from_iter((0..REPEATS).map(|_| (measure(10), measure(100))));
    let [time, disk] =
        [0, 1].map(|figure| median(pairs.iter().map(|(few, many)| many[figure] / few[figure])));
    let [seconds, kib, worktrees] =
        [0, 1, 2].map(|figure| median(pairs.iter().map(|(_, many)| many[figure])));
    println!("100 tasks against 10: {time:.1} times the time, and {disk:.1} times the disk");
    println!(
        "a task takes {:.2} s and {:.0} KiB, with at most {worktrees} worktrees at once",
        seconds / 100.0,
        kib / 100.0
    );
}
