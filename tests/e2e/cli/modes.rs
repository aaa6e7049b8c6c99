//! The built-in modes: their order, their artifacts, and what each role is shown.

use crate::test_project::*;

fn phases_called(project: &TestProject) -> String {
    let events = project.events("call_started");
    events
        .iter()
        .map(|event| event["phase"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

fn artifact_names(project: &TestProject) -> String {
    project.artifacts().into_keys().collect::<Vec<_>>().join(" ")
}

const LOOP: &str = "loop/build loop/review loop/build loop/review";

#[test]
fn task_hands_each_role_what_it_needs() {
    let project = TestProject::new()
        .hook(r#"[ $GATEFOLD_ROLE != commentator ] || cp "$GATEFOLD_ARTIFACTS/.changes.diff" "$NOTES/diff""#);
    project.write("README", "The user's own edit, from before the run.\n");
    project.run(&TASK).exits(0);
    assert_eq!(phases_called(&project), format!("plan reuse handoff {LOOP}"));
    assert_eq!(
        artifact_names(&project),
        "handoff.md loop-complete.md loop-review-1.md loop-review-2.md plan.md reuse.md"
    );
    project.was_shown("handoff-1", &["add a flag", "plan says", "reuse says"], &[]);
    project.was_shown(
        "loop-build-1",
        &["add a flag", "handoff says"],
        &["plan says", "<review>"],
    );
    project.was_shown("loop-build-2", &["handoff says", "loop/review says 1"], &[]);
    project.was_shown(
        "loop-review-2",
        &[
            ".gatefold/runs/r/.changes.diff",
            "loop/build says 2",
            "loop/review says 1",
        ],
        &[],
    );
    let diff = project.note("diff");
    assert!(
        diff.contains("+loop/build 1\n+loop/build 2\n") && !diff.contains("own edit"),
        "{diff}"
    );
}

#[test]
fn loop_needs_no_git_and_task_skips_reuse_without_a_commit() {
    let plain = TestProject::without_git("plain");
    plain.run(&["run", "loop", "g", "--id=r", AGENT]).exits(0);
    assert_eq!(phases_called(&plain), format!("handoff {LOOP}"));
    assert!(plain.root.join(".gatefold/store/journal").exists());

    let unborn = TestProject::without_git("unborn");
    unborn.shell("git init -q");
    unborn.run(&TASK).exits(0).says("→ skipped");
    assert_eq!(phases_called(&unborn), format!("plan handoff {LOOP}"));
}

#[test]
fn a_check_must_pass_before_each_review() {
    let project = TestProject::new().hook("CLEAN_ROUND=1");
    project
        .run(&[
            "run",
            "loop",
            "g",
            "--id=r",
            AGENT,
            "--input=check=grep 2 built.txt || { echo 'not yet'; exit 1; }",
        ])
        .exits(0);
    assert_eq!(
        phases_called(&project),
        "baseline handoff loop/build loop/check loop/build loop/check loop/review"
    );
    project.was_shown("loop-build-2", &["<check-output>\nnot yet"], &["<review>"]);
}

#[test]
fn the_larger_modes_interview_first_and_audit_last() {
    for (mode, input, research) in [
        ("quicktype", "rounds=3", ""),
        ("quicktype", "research=True", "research "),
        ("prototype", "rounds=3", "research "),
    ] {
        let project = TestProject::new();
        project
            .run(&["run", mode, "g", "--id=r", AGENT, "--input", input])
            .exits(3)
            .says("gatefold answer r w1");
        project.run(&["answer", "r", "use the short form"]).exits(0);
        project
            .gatefold("resume")
            .exits(3)
            .says("Are these the requirements?");
        project
            .run(&["reject", "r", "--reason", "the long form too"])
            .exits(0);
        project.gatefold("resume").exits(3);
        project.gatefold("approve r").exits(0);
        project.gatefold("resume").exits(0);

        let interviews = "grilling/interview ".repeat(3);
        assert_eq!(
            phases_called(&project),
            format!("{interviews}{research}plan reuse handoff {LOOP} audit/review audit/fix audit/review")
        );
        project.was_shown(
            "grilling-interview-3",
            &["interview says 1", "use the short form", "the long form too"],
            &[],
        );
        project.was_shown(
            "plan-1",
            &["<requirements>\ngrilling/interview says 3"],
            &["interview says 2"],
        );
        project.was_shown("audit-fix-1", &["plan says", "audit/review says 1"], &[]);
        let artifacts = project.artifacts();
        assert_eq!(artifacts.contains_key("research.md"), !research.is_empty());
        assert_eq!(
            project.note("prompt-handoff-1").contains("research says"),
            !research.is_empty()
        );
        assert!(
            artifacts["requirements.md"].contains("says 3") && artifacts["review.md"].ends_with("clean\n")
        );
    }
}
