//! What a person does to the files and the artifacts while a run is under way.

use super::*;

const PLAN: &str = ".gatefold/runs/r/plan.md";

#[test]
fn an_edit_of_the_plan_at_a_checkpoint_is_used_and_logged() {
    let sandbox = Sandbox::new();
    sandbox.run(&[&TASK[..], &["--pause-after=plan"]].concat()).exits(3);
    sandbox.write(PLAN, "\u{feff}Keep the old flag.\r\n");
    sandbox.gatefold("resume r").exits(0).says("Your edit of plan.md is recorded");
    sandbox.was_shown("handoff-1", &["Keep the old flag."], &["plan says 1"]);
    assert_eq!(sandbox.events("artifact_edited")[0]["by"], "tester");
    sandbox.gatefold("verify r").exits(0);

    sandbox.write(PLAN, "Too late.\n");
    sandbox.gatefold("resume r").exits(0);
    assert!(sandbox.in_trash("plan.md").contains("Too late."));
}

#[test]
fn it_opens_no_gate() {
    let sandbox = Sandbox::new();
    sandbox.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    sandbox.write(".gatefold/runs/r/loop-review-1.md", "Also this.\nWORKFLOW_REVIEW_STATUS: clean\n");
    sandbox.gatefold("resume r").exits(3);
    sandbox.gatefold("extend r --rounds 1").exits(0);
    sandbox.gatefold("resume r").exits(0);
    sandbox.was_shown("loop-build-2", &["Also this."], &[]);
}

#[test]
fn an_agents_edit_is_not_taken_for_a_persons() {
    let sandbox =
        Sandbox::new().hook(r#"[ $GATEFOLD_PHASE != reuse ] || echo forged >"$GATEFOLD_ARTIFACTS/plan.md""#);
    sandbox.run(&[&TASK[..], &["--pause-after=reuse"]].concat()).exits(3);
    sandbox.gatefold("resume r").exits(0);
    sandbox.was_shown("handoff-1", &["plan says 1"], &["forged"]);
    assert_eq!(sandbox.in_trash("plan.md"), "forged\n");
}

#[test]
fn a_save_during_a_review_has_it_made_again_and_one_during_the_plan_costs_nothing() {
    for (phase, calls) in [("loop/review", 6), ("plan", 5)] {
        let sandbox = Sandbox::new().hook(&format!("CLEAN_ROUND=1; [ $GATEFOLD_PHASE != {phase} ] || hold"));
        let run = sandbox.start(&TASK);
        sandbox.held();
        sandbox.write("notes", "saved\n");
        sandbox.release();
        run.finish().exits(0);
        assert_eq!(sandbox.calls().len(), calls);
        let diff = sandbox.read(".gatefold/runs/r/.changes.diff");
        assert!(
            diff.split_once("made meanwhile")
                .is_some_and(|(own, other)| !own.contains("+saved") && other.contains("+saved")),
            "{diff}"
        );
        assert!(!sandbox.gatefold("diff r").stdout.contains("saved"));
        sandbox.gatefold("verify r").exits(0);
    }
}

#[test]
fn files_that_change_during_each_review_pause_the_run_and_in_a_worktree_they_are_an_error() {
    for (flag, wait, reviews) in [("--json", "stale", 3), ("--worktree", "error", 1)] {
        let sandbox = Sandbox::new().hook("CLEAN_ROUND=1; [ $GATEFOLD_ROLE = builder ] || echo more >>notes");
        sandbox.run(&["run", "build-review", "g", "--id=r", flag, AGENT]).exits(3);
        assert_eq!(
            (sandbox.status()["waiting"][0]["kind"].as_str(), sandbox.calls().len() - 1),
            (Some(wait), reviews)
        );
    }
}
