//! Dependencies and the merge queue.

use super::{project, tasks};
use crate::test_project::AGENT;

#[test]
fn each_task_lands_as_one_commit_after_those_that_it_waits_for() {
    let project = project();
    project.put_note("builder-c", "cat a.txt b.txt >c.txt");
    project.write("README", "My own edit.\n");
    project.backlog(&[&tasks("c:a,b a b")]).exits(0).says("3 landed");
    assert_eq!(project.landed()[2], "c");
    assert_eq!(
        project.shell("git show night:c.txt night:README"),
        "1\n1\nA sample.\n"
    );
    assert_eq!(
        project.shell("git log --format= --name-only HEAD..night | sort"),
        "a.txt\nb.txt\nc.txt\n"
    );
    assert_eq!(
        (project.part_worktrees(), project.shell("git status --short")),
        ((0, 0), " M README\n".into())
    );
    assert_eq!(
        project.shell("ls .gatefold/trash 2>/dev/null; git -C .gatefold/worktrees/r status --short"),
        ""
    );
    project.assert_each_commit_passes();
    project.gatefold("diff r --stat").exits(0).says("3 files changed");
    project
        .gatefold("show r tasks/a/review-1.md")
        .exits(0)
        .says("clean");
    project.gatefold("whatif r --json").exits(0).says("\"same\"");
    project.gatefold("why r tasks/land").exits(0).says("recheck");
    let merged = project.events("merge_ended")[0]["seq"].to_string();
    project
        .run(&["fork", "r", "--at", &merged])
        .exits(1)
        .says("cannot be forked");
}

#[test]
fn a_conflict_goes_to_the_resolver_and_its_result_is_reviewed() {
    let project = project();
    project.put_note("builder-a", "echo a >>README");
    project.put_note(
        "builder-b",
        "until git rev-parse -q --verify night; do sleep 0.05; done; echo b >>README",
    );
    project.backlog(&[&tasks("a b")]).exits(0);
    assert_eq!(project.shell("git show night:README"), "A sample.\nb\na\n");
    let roles = project.roles();
    assert_eq!(
        ["builder b", "resolver b", "commentator b"].map(|call| roles[call]),
        [1, 1, 2]
    );
    project.was_shown("resolver-b", &["do b", "\"README\""], &[]);
    project.gatefold("diff r --item b").exits(0).says("\n+b\n a\n");
    project.assert_each_commit_passes();
}

#[test]
fn conflict_markers_never_land_even_if_the_check_and_the_reviewer_pass_them() {
    for resolution in ["", "sed -i '/^<<<<<<< /d' README"] {
        let project = project();
        for item in ["a", "b"] {
            project.put_note(&format!("builder-{item}"), "echo $GATEFOLD_ITEM >>README");
            project.put_note(&format!("resolver-{item}"), resolution);
        }
        project
            .backlog(&[&tasks("a b c")])
            .exits(3)
            .says("2 landed, 1 blocked");
        project.assert_each_commit_passes();
    }
}

#[test]
fn a_task_waits_before_it_lands_without_a_source_file_that_git_ignores() {
    let project = project();
    project.shell("echo lib/ >.gitignore && git add . && git commit -qm ignore");
    project.put_note(
        "builder-a",
        "mkdir -p lib; echo x=1 >lib/mod.py; echo import lib.mod >main.py",
    );
    project
        .backlog(&[&tasks("a b")])
        .exits(3)
        .says("1 landed, 1 blocked")
        .says("lib/mod.py");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.landed(), ["b", "a"]);
}

#[test]
fn a_failure_after_the_merge_goes_back_to_the_builder() {
    let project = project();
    project.put_note("builder-right", "until git rev-parse -q --verify night; do sleep 0.05; done; touch right.txt; [ ! -e left.txt ] || touch mended.txt");
    project.backlog(&[&tasks("left right")]).exits(0);
    assert_eq!(project.landed(), ["left", "right"]);
    project.was_shown("builder-right", &["passed by itself"], &[]);
    assert_eq!(project.roles()["commentator right"], 2);
    project.assert_each_commit_passes();
}

#[test]
fn a_blocked_task_holds_only_its_dependents() {
    let project = project();
    let flags = [
        &tasks("never b:never c:b d") as &str,
        "--input=rounds=1",
        "--input=concurrency=1",
    ];
    project
        .backlog(&flags)
        .exits(3)
        .says("needs never")
        .says("gatefold drop r never b c");
    assert_eq!(project.states(), "never blocked, b held, c held, d landed");
    assert_eq!(
        (project.landed(), project.part_worktrees()),
        (vec!["d".into()], (1, 1))
    );
    project
        .gatefold("summary r")
        .exits(0)
        .says("| `b` | `do b` | held | `needs never` |")
        .says("have not landed");
    project
        .gatefold("diff r --stat")
        .exits(0)
        .says("d.txt")
        .says("1 file changed");

    // The worktree is made again from its snapshot.
    project.shell("rm -rf .gatefold/worktrees/r+*");
    project.put_note("builder-never", "mv never.txt now.txt");
    project.gatefold("extend r --rounds 2").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.landed(), ["d", "never", "b", "c"]);
    project.assert_each_commit_passes();
}

#[test]
fn an_override_does_not_land_a_task() {
    let project = project();
    project.put_note("commentator-a", "echo WORKFLOW_REVIEW_STATUS: blocking");
    project.backlog(&[&tasks("a b:a c"), "--input=rounds=1"]).exits(3);
    project
        .gatefold("settle r --outcome clean --reason fine")
        .exits(0);
    project.gatefold("resume r").exits(3);
    assert_eq!(project.landed(), ["c"]);
}

#[test]
fn a_check_cannot_pass_on_files_that_the_commit_would_lack() {
    for (file, setup) in [
        ("local.py", ""),
        (".env", ""),
        ("fixture.dat", ""),
        ("local.py", "worktree_setup = 'touch local.py'"),
    ] {
        let project = project();
        project.write(".gitignore", "local.py\n*.dat\n");
        project.write("gatefold.toml", setup);
        project.shell("git add . && git commit -qm ignore");
        project.put_note("builder-a", &format!("touch a.txt {file}"));
        let check = format!("--input=check=[ ! -e a.txt ] || [ -e {file} ]");
        let ran = project.backlog(&[&tasks("a"), &check, "--input=rounds=2"]);
        if setup.is_empty() {
            ran.exits(3).says("1 blocked");
            project.was_shown("builder-a", &["No commit would have them", file], &[]);
        } else {
            ran.exits(0).says("1 landed");
        }
    }
}

#[test]
fn a_checks_own_reports_stay_out_of_the_commits() {
    let project = project();
    project
        .backlog(&[&tasks("a b"), "--input=check=date +%N$$ >report.xml"])
        .exits(0);
    assert_eq!(project.shell("git diff --name-only HEAD night"), "a.txt\nb.txt\n");
}

#[test]
fn a_task_that_edits_the_check_waits_for_approval_and_then_merges_again() {
    let project = project();
    project.write("check.sh", "true\n");
    project.shell("git add . && git commit -qm check");
    project.put_note("builder-a", "echo true >>check.sh");
    project
        .backlog(&[
            &tasks("a b"),
            "--input=check=sh check.sh",
            "--input=concurrency=1",
        ])
        .exits(3)
        .says("check.sh");
    assert_eq!(project.landed(), ["b"]);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        project.shell("git diff --name-only HEAD night"),
        "b.txt\ncheck.sh\n"
    );
    assert_eq!(project.roles()["commentator a"], 1);
    project.assert_each_commit_passes();
}

#[test]
fn a_branch_that_somebody_has_moved_is_left_alone() {
    let project = project();
    project.put_note(
        "builder-b",
        "git branch -f night $(git commit-tree -p night -m mine night^{tree}); touch b.txt",
    );
    project.backlog(&[&tasks("a b:a")]).exits(3).says("moved");
    assert_eq!(project.landed(), ["a", "mine"]);
    project.gatefold("apply r --branch other").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.shell("git log --format=%s HEAD..other"), "do b\ndo a\n");
}

#[test]
fn a_task_that_changes_nothing_does_not_speak_for_another_tasks_commit() {
    let project = project();
    for item in ["b", "c"] {
        project.put_note(&format!("builder-{item}"), "");
    }
    project.put_note("commentator-c", "echo WORKFLOW_REVIEW_STATUS: blocking");
    project
        .backlog(&[&tasks("a b:a c:b"), "--input=rounds=1"])
        .exits(3);
    assert_eq!(project.states(), "a landed, b unchanged, c blocked");
    project
        .gatefold("verify --commit night")
        .exits(0)
        .says("tasks[a]/review");
}

#[test]
fn a_worktree_that_cannot_be_set_up_blocks_only_its_task() {
    let project = project();
    project.write(
        "gatefold.toml",
        "worktree_setup = '! git cat-file -e HEAD:a.txt || [ -n \"$GATEFOLD_SPOOL\" -o -e ~/mended ]'",
    );
    project
        .backlog(&[&tasks("a b:a c")])
        .exits(3)
        .says("`worktree_setup` failed");
    assert_eq!(project.states(), "a landed, b blocked, c landed");
    project.put_note("mended", "");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0).says("3 landed");
    project.gatefold("verify r").exits(0);
}

#[test]
fn check_proves_the_promise_and_finds_the_way_past_a_missing_second_check() {
    let project = project();
    project
        .gatefold("check backlog --input rounds=2")
        .exits(0)
        .says("as that very tree");
    let mode = project.gatefold("modes backlog-task").exits(0).stdout;
    let kept = mode
        .split("\n[[")
        .filter(|table| !table.contains("name = \"recheck\"") && !table.contains("reach = \"land\""));
    project.write(
        "backlog-task.toml",
        &Vec::from_iter(kept)
            .join("\n[[")
            .replace("requires = [\"recheck\"]", "")
            .replace("phases.recheck", "phases.check"),
    );
    project.write("mine.toml", &project.gatefold("modes backlog").exits(0).stdout);
    let refuted = project.gatefold("check mine.toml --input rounds=2").exits(1);
    refuted
        .says("the merge is clean, and the files have changed")
        .says("`tasks[1]/land` commits, although no command");
}

#[test]
fn a_mode_that_could_lose_a_parts_work_is_refused() {
    let project = project();
    project.put_note(
        "commits.toml",
        "format = 1\nname = 'c'\nphase = [{ name = 'b', agent = 'x', prompt = 'p', commit = true }]",
    );
    let each = "name = 'a', for_each = '[1]'";
    for (phases, words) in [
        (
            format!("{{ {each}, worktree = true, mode = 'commits' }}"),
            "only after a merge",
        ),
        (
            format!("{{ {each}, worktree = true, dependencies = true, agent = 'x', prompt = 'p' }}"),
            "without the changes",
        ),
        (
            format!("{{ {each}, dependencies = true, run = 'true' }}"),
            "add `worktree = true`",
        ),
        (
            format!(
                "{{ {each}, worktree = true, run = 'true' }}, {{ name = 'b', run = 'true', requires = ['a'] }}"
            ),
            "about other files",
        ),
        (
            format!("{{ {each}, run = 'true' }}, {{ name = 'b', take = '1', from = 'a' }}"),
            "phase with `worktree`",
        ),
    ] {
        project
            .run(&["run", &project.mode(&phases), "g", AGENT])
            .exits(2)
            .says(words);
    }
}

#[test]
fn neither_an_empty_folder_nor_an_edit_of_what_the_set_up_made_gets_a_task_past_the_check() {
    for (work, needed) in [
        ("mkdir -p logs/old", "[ -d logs ]"),
        ("echo mine >>made.py", "grep mine made.py"),
    ] {
        let project = project();
        project.write("gatefold.toml", "worktree_setup = 'echo made >made.py'");
        project.shell("git add . && git commit -qm settings");
        project.put_note("builder-a", &format!("touch a.txt; {work}"));
        let check = format!("--input=check=[ ! -e a.txt ] || {needed}");
        project
            .backlog(&[&tasks("a"), &check, "--input=rounds=2"])
            .exits(3)
            .says("1 blocked");
    }
}

#[test]
fn what_another_task_has_landed_drops_no_reviewed_file() {
    let after_a = "until git cat-file -e night:a.txt; do sleep 0.05; done 2>/dev/null";
    for (first, second, kept) in [
        ("rm README", "echo more >>README", "README"),
        ("echo 'data.*' >.gitignore", "touch data.csv", "data.csv"),
    ] {
        let project = project();
        project.put_note("builder-a", &format!("touch a.txt; {first}"));
        project.put_note("builder-b", &format!("{after_a}; {second}"));
        project.put_note("resolver-b", ":");
        project.backlog(&[&tasks("a b")]).exits(0).says("2 landed");
        project.shell(&format!("git cat-file -e night:{kept}"));
    }
}

#[test]
fn a_conflict_does_not_land_under_another_name() {
    let after_a = "until git cat-file -e night:a.txt; do sleep 0.05; done 2>/dev/null";
    for (first, second, resolution) in [
        (
            "echo a >README",
            "echo b >README",
            "[ ! -e README ] || mv README NEW",
        ),
        ("mkdir x; touch x/y", "echo b >x", ":"),
    ] {
        let project = project();
        project.put_note("builder-a", &format!("touch a.txt; {first}"));
        project.put_note("builder-b", &format!("{after_a}; {second}"));
        project.put_note("resolver-b", resolution);
        project
            .backlog(&[&tasks("a b"), "--input=rounds=3"])
            .exits(3)
            .says("1 landed, 1 blocked");
    }
}
