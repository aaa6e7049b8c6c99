//! What a person does to the files and the artifacts while a run is under way.

use super::*;

const PLAN: &str = ".gatefold/runs/r/plan.md";

#[test]
fn an_edit_of_the_plan_at_a_checkpoint_is_used_and_logged() {
    let project = TestProject::new();
    project
        .run(&[&TASK[..], &["--pause-after=plan"]].concat())
        .exits(3);
    project.write(PLAN, "\u{feff}Keep the old flag.\r\n");
    project
        .gatefold("resume r")
        .exits(0)
        .says("Your edit of plan.md is recorded");
    project.was_shown("handoff-1", &["Keep the old flag."], &["plan says 1"]);
    assert_eq!(project.events("artifact_edited")[0]["by"], "tester");
    project.gatefold("verify r").exits(0);

    project.write(PLAN, "Too late.\n");
    project.gatefold("resume r").exits(0);
    assert!(project.in_trash("plan.md").contains("Too late."));
}

#[test]
fn it_opens_no_gate() {
    let project = TestProject::new();
    project.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    project.write(
        ".gatefold/runs/r/loop-review-1.md",
        "Also this.\nWORKFLOW_REVIEW_STATUS: clean\n",
    );
    project.gatefold("resume r").exits(3);
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume r").exits(0);
    project.was_shown("loop-build-2", &["Also this."], &[]);
}

#[test]
fn an_agents_edit_is_not_taken_for_a_persons() {
    let project = TestProject::new()
        .hook(r#"[ $GATEFOLD_PHASE != reuse ] || echo forged >"$GATEFOLD_ARTIFACTS/plan.md""#);
    project
        .run(&[&TASK[..], &["--pause-after=reuse"]].concat())
        .exits(3);
    project.gatefold("resume r").exits(0);
    project.was_shown("handoff-1", &["plan says 1"], &["forged"]);
    assert_eq!(project.in_trash("plan.md"), "forged\n");
}

#[test]
fn a_save_during_a_review_has_it_made_again_and_one_during_the_plan_costs_nothing() {
    for (phase, calls) in [("loop/review", 6), ("plan", 5)] {
        let project =
            TestProject::new().hook(&format!("CLEAN_ROUND=1; [ $GATEFOLD_PHASE != {phase} ] || hold"));
        let run = project.start(&TASK);
        project.held();
        project.write("notes", "saved\n");
        project.release();
        run.finish().exits(0);
        assert_eq!(project.calls().len(), calls);
        let diff = project.read(".gatefold/runs/r/.changes.diff");
        assert!(
            diff.split_once("made meanwhile")
                .is_some_and(|(own, other)| !own.contains("+saved") && other.contains("+saved")),
            "{diff}"
        );
        assert!(!project.gatefold("diff r").stdout.contains("saved"));
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn files_that_change_during_each_review_pause_the_run_and_in_a_worktree_they_are_an_error() {
    for (flag, wait, reviews) in [("--json", "stale", 3), ("--worktree", "error", 1)] {
        let project =
            TestProject::new().hook("CLEAN_ROUND=1; [ $GATEFOLD_ROLE = builder ] || echo more >>notes");
        project
            .run(&["run", "build-review", "g", "--id=r", flag, AGENT])
            .exits(3);
        assert_eq!(
            (
                project.status()["waiting"][0]["kind"].as_str(),
                project.calls().len() - 1
            ),
            (Some(wait), reviews)
        );
    }
}
