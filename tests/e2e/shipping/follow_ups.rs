//! `continue`.

use crate::test_project::*;

/// The follow-up removes a file that the first run has added.
const HOOK: &str = r#"CLEAN_ROUND=1; [ $GATEFOLD_ROLE != builder ] || if [ $GATEFOLD_RUN = r ]; then touch kept dropped; else rm dropped; fi"#;

#[test]
fn a_follow_up_has_the_earlier_inputs_plan_and_findings_and_the_runs_name_each_other() {
    let project = TestProject::new();
    project.task(&[]).exits(0);
    project
        .run(&["continue", "r", "document it", "--id=more"])
        .exits(0)
        .says("follows   r");
    project.was_shown(
        "plan-1",
        &[
            "<goal>\ndocument it",
            "<goal>\nadd a flag",
            "plan says 1",
            "loop/review says 1",
            "test -e built.txt",
        ],
        &[],
    );
    assert_eq!(project.status()["follow_ups"][0], "more");
    assert_eq!(project.read("built.txt").lines().count(), 4);
    project
        .gatefold("summary more")
        .exits(0)
        .says("add a flag")
        .says("## Follow-up");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_run_that_has_not_ended_is_not_followed_up() {
    let project = TestProject::new();
    project.task(&["--pause-after=plan"]).exits(3);
    project
        .gatefold("continue r more")
        .exits(1)
        .says("gatefold tell r");
}

#[test]
fn applying_a_follow_up_gives_its_files_whenever_the_first_run_was_applied() {
    for order in [&["continue"][..], &["apply", "continue"], &["continue", "apply"]] {
        let project = TestProject::new().dirty().hook(HOOK);
        project.task(&["--worktree"]).exits(0);
        for step in order {
            project
                .gatefold(if *step == "apply" {
                    "apply r"
                } else {
                    "continue r more --id=more"
                })
                .exits(0);
        }
        project.gatefold("apply more").exits(0);
        assert_eq!(
            project.shell("ls; cat README built.txt | wc -l"),
            "README\nbuilt.txt\nkept\nnotes.txt\nstaged.txt\n4\n",
            "{order:?}"
        );
    }
}

#[test]
fn in_the_checkout_both_changes_count_as_one_until_the_user_commits() {
    for (between, files) in [
        ("echo mine >notes", "built.txt kept "),
        ("git add .; git commit -qm first", "built.txt dropped "),
    ] {
        let project = TestProject::new().hook(HOOK);
        project.task(&[]).exits(0);
        project.shell(between);
        project.gatefold("continue r more --id=more").exits(0);
        let named = "$GATEFOLD diff more | sed -n 's|^diff --git a/\\([^ ]*\\).*|\\1|p' | tr '\\n' ' '";
        assert_eq!(project.shell(named), files);
    }
    let project = TestProject::new().hook(HOOK);
    project.task(&[]).exits(0);
    project.gatefold("continue r more --id=more").exits(0);
    project.gatefold("apply more --branch feature").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\nkept\n");
    project.gatefold("verify --commit feature").exits(0);
}

#[test]
fn a_follow_up_does_not_take_the_users_edit_of_the_runs_lines_for_its_own() {
    let project = TestProject::new();
    let phases = "{ name = 'build', run = 'echo $GATEFOLD_RUN >>README', tools = 'write' }, { name = 'ok', approve = 'Go on?' }, \
        { name = 'check', run = 'true' }";
    project.run_mode(phases).exits(3);
    project.shell("sed -i '$s/$/ mine/' README");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project
        .gatefold("continue r more --branch feature")
        .exits(1)
        .says("an edit of yours");
    project.gatefold("continue r more --id=more").exits(3);
    assert!(!project.gatefold("diff more").stdout.contains("+r mine"));
}

#[test]
fn work_that_did_not_pass_reaches_the_branch_through_the_follow_ups_gates() {
    let project = TestProject::new().hook("[ $GATEFOLD_ROLE != builder ] || touch made-by-$GATEFOLD_RUN; [ $GATEFOLD_RUN = r ] && CLEAN_ROUND=9 || CLEAN_ROUND=1");
    project.task(&["--branch=feature", "--input=rounds=1"]).exits(3);
    project.gatefold("cancel r").exits(0);
    project.gatefold("continue r finish --id=more").exits(0);
    assert_eq!(
        project.files_on("feature"),
        "built.txt\nmade-by-more\nmade-by-r\n"
    );
    assert!(
        project
            .read(".gatefold/worktrees/more/.gatefold/runs/more/.changes.diff")
            .contains("made-by-r")
    );
}

#[test]
fn a_follow_up_keeps_a_commit_that_the_user_has_added_but_does_not_vouch_for_it() {
    let project = TestProject::new();
    project.task(&["--branch=feature"]).exits(0);
    project.shell("git checkout -q feature && touch mine && git add mine && git commit -qm mine");
    project
        .gatefold("continue r more")
        .exits(1)
        .says("is checked out");
    project.shell("git checkout -q -");
    project.gatefold("continue r more").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\nmine\n");
    project.gatefold("verify --commit feature").exits(0);
    project
        .gatefold("verify --commit feature --base HEAD")
        .exits(1)
        .says("began from");
}
