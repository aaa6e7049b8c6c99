//! Several builders for one goal.

use super::project;
use crate::test_project::{AGENT, Finished, TestProject};

const JUDGE: &str = r#"case $GATEFOLD_PHASE in
*judge) cat $(sed -n 's/.*diff="\(.*\)">/\1/p' "$NOTES/prompt-commentator-") >"$NOTES/diffs"; echo "{\"winner\": $((GATEFOLD_ROUND + 1))}" ;;
*) echo WORKFLOW_REVIEW_STATUS: clean ;;
esac"#;

fn best_of(project: &TestProject, flags: &[&str]) -> Finished {
    project.put_note("commentator-", JUDGE);
    let usual = [
        "run",
        "task",
        "g",
        "--id=r",
        AGENT,
        "--input=builders=3",
        "--input=check=[ ! -e 2.txt ]",
    ];
    project.run(&[&usual, flags].concat())
}

#[test]
fn the_judge_chooses_among_those_that_pass_and_the_winner_is_reviewed() {
    let project = project();
    project.write("README", "My own edit.\n");
    project.settings("agents.other.command = 'cp README 3.txt; echo from the other agent'");
    best_of(&project, &["--role=builder/3=other"]).exits(0);
    assert_eq!(project.states(), "1 passed, 2 failed, 3 taken");
    assert_eq!(
        (project.read("3.txt"), project.shell("git status --short")),
        ("My own edit.\n".into(), " M README\n?? 3.txt\n".into())
    );
    let diffs = project.note("diffs");
    assert_eq!(
        ["1.txt", "2.txt", "3.txt"].map(|name| diffs.contains(name)),
        [true, false, true]
    );
    project.was_shown("loop-review-1", &["from the other agent"], &[]);
    assert_eq!(
        (project.roles().get("builder "), project.part_worktrees()),
        (None, (0, 0))
    );
    project
        .gatefold("diff r --stat")
        .exits(0)
        .says("3.txt")
        .says("1 file changed");
    project.gatefold("diff r --item 1").exits(0).says("1.txt");
    project
        .gatefold("summary r")
        .exits(0)
        .says("from the other agent");
    project.gatefold("verify r").exits(0);
}

#[test]
fn the_winner_of_best_of_alone_is_committed_and_proved() {
    let project = project();
    project.put_note("commentator-", JUDGE);
    project
        .run(&["run", "best-of", "g", "--branch=b", AGENT, "--input=check=true"])
        .exits(0);
    assert_eq!(project.shell("git diff --name-only HEAD b"), "2.txt\n");
    project
        .gatefold("verify --commit b")
        .exits(0)
        .says("candidates[2]/check");
}

#[test]
fn the_only_change_that_passes_needs_no_judge_and_goes_on_the_branch() {
    let project = project();
    project.put_note("builder-1", "touch 2.txt");
    best_of(&project, &["--branch=night"]).exits(0);
    assert_eq!(
        (
            project.note("diffs"),
            project.shell("git diff --name-only HEAD night")
        ),
        (String::new(), "3.txt\n".into())
    );
    project.gatefold("verify --commit night").exits(0);
}

#[test]
fn if_no_change_passes_the_run_waits_and_the_files_are_untouched() {
    let project = project();
    best_of(&project, &["--input=check=false"])
        .exits(3)
        .says("No builder's change has passed");
    assert_eq!(project.shell("git status --short"), "");
}

#[test]
fn the_winner_never_overwrites_what_the_user_has_saved_meanwhile() {
    let project = project();
    project.put_note(
        "builder-3",
        &format!(
            "echo theirs >README; echo mine >'{}/README'",
            project.root.display()
        ),
    );
    best_of(&project, &[])
        .exits(3)
        .says("conflicts with other changes in README");
    assert_eq!(project.read("README"), "mine\n");
    project.shell("git checkout README");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.read("README"), "theirs\n");
}

#[test]
fn it_works_outside_git() {
    let project = TestProject::without_git("plain").hook(include_str!("hook.sh"));
    best_of(&project, &[]).exits(0);
    assert_eq!(project.shell("ls"), "3.txt\nREADME\n");
}

#[test]
fn a_candidates_ignored_code_goes_to_the_trash() {
    let project = project();
    project.write(".gitignore", "lib/\n");
    project.put_note("builder-1", "touch 1.txt; mkdir lib; touch lib/kept.py");
    project.put_note("builder-2", "touch never.txt");
    project
        .run(&[
            "run",
            "best-of",
            "g",
            "--id=r",
            "--input=check=[ ! -e never.txt ]",
            crate::test_project::AGENT,
        ])
        .exits(0);
    assert_eq!(
        project
            .shell("find .gatefold/trash -name kept.py")
            .lines()
            .count(),
        1
    );
}

#[test]
fn a_host_is_refused_several_builders_at_the_start() {
    let started = project().gatefold("start task g --session s --input builders=2");
    started.exits(1).says("in worktrees of its own");
}

#[test]
fn the_report_of_the_check_stays_off_the_branch() {
    for report in ["ls", "date +%N"] {
        let project = project();
        project.put_note("commentator-", JUDGE);
        let check = format!("--input=check={report} >report.xml");
        project
            .run(&[
                "run",
                "task",
                "g",
                "--branch=b",
                AGENT,
                "--input=builders=2",
                &check,
            ])
            .exits(0);
        assert_eq!(
            project.shell("git ls-tree --name-only b"),
            "2.txt\nREADME\n",
            "{report}"
        );
    }
}
