//! Review rounds and people's decisions.

use serde_json::json;

use crate::test_project::*;

const SHIP: &str = r#"
    { name = "test", run = "true" },
    { name = "review", agent = "commentator", tools = "read", prompt = "p", max_rounds = 2,
      gate = { marker = "WORKFLOW_REVIEW_STATUS", pass = "clean", others = ["blocking"] } },
    { name = "sign-off", approve = "Publish this?" },
    { name = "publish", run = 'cp README "$NOTES/published"', requires = ["test", "review", "sign-off"], once = true },
"#;

#[test]
fn three_blocking_reviews_pause_with_one_notice_and_extend_goes_on() {
    let project = TestProject::new().hook("CLEAN_ROUND=4");
    let ran = project
        .run(&TASK)
        .exits(3)
        .says("gatefold extend r w1 --rounds 1");
    assert_eq!(
        format!("{}{}", ran.stdout, ran.stderr)
            .matches("has used its 3 rounds")
            .count(),
        1
    );
    let paused = project.status();
    assert_eq!(
        json!([paused["status"], paused["phase"], paused["waiting"][0]["kind"]]),
        json!(["waiting", "loop/review", "exhausted"])
    );
    project.gatefold("resume").exits(3);
    project
        .gatefold("approve r")
        .exits(1)
        .says("does not wait for that");
    assert_eq!(
        (project.status(), project.events("wait_opened").len()),
        (paused, 1)
    );
    assert!(!project.artifacts().contains_key("loop-complete.md"));

    project
        .gatefold("extend r --rounds 2")
        .exits(0)
        .says("gatefold resume r");
    project.gatefold("resume").exits(0);
    assert!(project.note("prompt-loop-build-4").contains("loop/review says 3"));
    assert_eq!(
        project.artifacts()["loop-complete.md"],
        "The review was clean after 4 rounds.\n\nWORKFLOW_LOOP_STATUS: clean\n"
    );
}

#[test]
fn a_reviewer_that_crashes_or_says_nothing_uses_no_round() {
    let hook = r#"CLEAN_ROUND=1
                  case "$GATEFOLD_ROLE $GATEFOLD_ATTEMPT" in
                  "commentator 1") echo "WORKFLOW_REVIEW_STATUS: clean"; exit 1 ;; "commentator 2") exit 0 ;; esac"#;
    let project = TestProject::new().hook(hook);
    project
        .run(&[&TASK[..], &["--input=rounds=1"]].concat())
        .exits(0)
        .says("commentator is asked, attempt 3");
    assert_eq!(project.status()["rounds"]["loop/review"], 1);
}

#[test]
fn a_review_that_stays_unreadable_blocks() {
    let project = TestProject::new()
        .hook(r#"[ "$GATEFOLD_ROLE $GATEFOLD_ROUND" != "commentator 1" ] || { echo "Looks fine."; exit; }"#);
    project
        .run(&TASK)
        .exits(0)
        .says("sent back, since it has no verdict line")
        .says("→ blocking in round 1");
    assert!(
        project
            .note("prompt-loop-review-1")
            .contains("<earlier-reply>\nLooks fine.")
    );
}

#[test]
fn thirty_quick_rounds_that_change_things_go_on() {
    let project = TestProject::new().hook("CLEAN_ROUND=30");
    project
        .run(&[&TASK[..], &["--input=rounds=30", "--input=check=true"]].concat())
        .exits(0);
    assert_eq!(project.status()["rounds"]["loop/review"], 30);
}

#[test]
fn a_settled_review_never_yields_a_clean_record() {
    let project = TestProject::new();
    project.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    project
        .gatefold("settle r w1 --outcome claen --reason x")
        .exits(1)
        .says("did you mean `clean`?");
    project
        .gatefold("settle r w1 --outcome clean --reason nitpicks --as lead")
        .exits(0);
    project.gatefold("resume").exits(0);
    assert!(!project.artifacts().contains_key("loop-complete.md"));
    project
        .gatefold("log r")
        .says("lead overrides it as `clean` (w1): nitpicks");
}

#[test]
fn an_edit_after_the_review_has_the_checks_run_and_the_person_asked_again() {
    let project = TestProject::new().hook("CLEAN_ROUND=1");
    project.run_mode(SHIP).exits(3).says("Publish this?");
    for (edit, pause) in [("one", "approval"), ("two", "exhausted")] {
        project.write("README", edit);
        project.gatefold("approve r").exits(0);
        project
            .gatefold("resume")
            .exits(3)
            .says("`test` passed on other files");
        assert_eq!(
            json!([project.status()["waiting"][0]["kind"], project.note("published")]),
            json!([pause, ""])
        );
    }
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume").exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume").exits(0);
    assert_eq!(
        (
            project.note("published").as_str(),
            &project.status()["rounds"]["test"]
        ),
        ("two", &json!(3))
    );
    let approval = project.events("person_responded").pop().unwrap();
    let tree = project.shell("git add . && git write-tree");
    assert_eq!(
        json!([approval["by"], approval["tree"]]),
        json!(["tester", tree.trim()])
    );
}

#[test]
fn a_reviewer_that_edits_the_files_gives_no_verdict() {
    let project = TestProject::new().hook("CLEAN_ROUND=1; echo tidied >>README");
    project
        .run_mode(SHIP)
        .exits(3)
        .says("changed during each of three reviews")
        .says("M\tREADME");
    assert_eq!(project.status()["rounds"], json!({ "test": 1 }));
}

#[test]
fn gates_of_several_runs_open_only_by_their_own_decisions() {
    let project = TestProject::new();
    let mode = project.mode(
        "{ name = 'b', agent = 'x', prompt = 'p' }, { name = 'ok', approve = '?', on.rejected = 'fail' }",
    );
    for id in ["a", "b", "c"] {
        project
            .run(&["run", &mode, "the same goal", "--id", id, AGENT])
            .exits(3);
    }
    project.gatefold("approve c w1").exits(0).says("Recorded");
    project.gatefold("reject a --reason no").exits(0);
    let head = |id| project.run(&["status", id, "--json"]).json()["head"].clone();
    let before = head("c");
    project
        .gatefold("approve c w1")
        .exits(0)
        .says("nothing was recorded");
    project
        .gatefold("approve c")
        .exits(0)
        .says("nothing was recorded");
    project
        .gatefold("reject c w1 --reason no")
        .exits(1)
        .says("already has a different response");
    project
        .gatefold("answer b w1 approved")
        .exits(1)
        .says("cannot be resolved that way");
    assert_eq!(head("c"), before);
    let statuses = project
        .gatefold("runs --json")
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|run| json!([run["run"], run["status"]]))
        .collect::<Vec<_>>();
    assert_eq!(
        json!(statuses),
        json!([["a", "failed"], ["c", "ready"], ["b", "waiting"]])
    );
}

#[test]
fn a_deadline_that_passes_while_nothing_runs_is_taken_once() {
    let project = TestProject::new();
    let phases = "{ name = 'ok', approve = '?', timeout = '2s', on = { timeout = 'late', approved = 'end' } }, { name = 'late', ask = '?' }";
    project.run_mode(phases).exits(3);
    eventually("the deadline has passed", || {
        project.status()["status"] == "queued"
    });
    project.gatefold("approve r").exits(1).says("deadline");
    project.gatefold("resume").exits(3).says("→ timeout");
    project.gatefold("resume").exits(3);
    assert_eq!(
        (project.events("wait_expired").len(), &project.status()["phase"]),
        (1, &json!("late"))
    );
}

#[test]
fn a_settled_check_goes_on_to_the_review() {
    let project = TestProject::new().hook("CLEAN_ROUND=1");
    project
        .run(&[&TASK[..], &["--input=rounds=1", "--input=check=false"]].concat())
        .exits(3);
    project
        .gatefold("settle r --outcome pass --reason flaky")
        .exits(0);
    project.gatefold("resume").exits(0);
    assert!(!project.artifacts().contains_key("loop-complete.md"));
}
