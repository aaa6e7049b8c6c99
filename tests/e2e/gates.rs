//! Review rounds and people's decisions.

use serde_json::json;

use crate::sandbox::*;

const SHIP: &str = r#"
    { name = "test", run = "true" },
    { name = "review", agent = "commentator", tools = "read", prompt = "p", max_rounds = 2,
      gate = { marker = "WORKFLOW_REVIEW_STATUS", pass = "clean", others = ["blocking"] } },
    { name = "sign-off", approve = "Publish this?" },
    { name = "publish", run = 'cp README "$NOTES/published"', requires = ["test", "review", "sign-off"], once = true },
"#;

#[test]
fn three_blocking_reviews_pause_with_one_notice_and_extend_goes_on() {
    let sandbox = Sandbox::new().hook("CLEAN_ROUND=4");
    let ran = sandbox.run(&TASK).exits(3).says("gatefold extend r w1 --rounds 1");
    assert_eq!(format!("{}{}", ran.stdout, ran.stderr).matches("has used its 3 rounds").count(), 1);
    let paused = sandbox.status();
    assert_eq!(
        json!([paused["status"], paused["phase"], paused["waiting"][0]["kind"]]),
        json!(["waiting", "loop/review", "exhausted"])
    );
    sandbox.gatefold("resume").exits(3);
    sandbox.gatefold("approve r").exits(1).says("does not wait for that");
    assert_eq!((sandbox.status(), sandbox.events("wait_opened").len()), (paused, 1));
    assert!(!sandbox.artifacts().contains_key("loop-complete.md"));

    sandbox.gatefold("extend r --rounds 2").exits(0).says("gatefold resume r");
    sandbox.gatefold("resume").exits(0);
    assert!(sandbox.note("prompt-loop-build-4").contains("loop/review says 3"));
    assert_eq!(
        sandbox.artifacts()["loop-complete.md"],
        "The review was clean after 4 rounds.\n\nWORKFLOW_LOOP_STATUS: clean\n"
    );
}

#[test]
fn a_reviewer_that_crashes_or_says_nothing_uses_no_round() {
    let hook = r#"CLEAN_ROUND=1
                  case "$GATEFOLD_ROLE $GATEFOLD_ATTEMPT" in
                  "commentator 1") echo "WORKFLOW_REVIEW_STATUS: clean"; exit 1 ;; "commentator 2") exit 0 ;; esac"#;
    let sandbox = Sandbox::new().hook(hook);
    sandbox
        .run(&[&TASK[..], &["--input=rounds=1"]].concat())
        .exits(0)
        .says("commentator is asked, attempt 3");
    assert_eq!(sandbox.status()["rounds"]["loop/review"], 1);
}

#[test]
fn a_review_that_stays_unreadable_blocks() {
    let sandbox = Sandbox::new()
        .hook(r#"[ "$GATEFOLD_ROLE $GATEFOLD_ROUND" != "commentator 1" ] || { echo "Looks fine."; exit; }"#);
    sandbox.run(&TASK).exits(0).says("sent back, since it has no verdict line").says("→ blocking in round 1");
    assert!(sandbox.note("prompt-loop-review-1").contains("<earlier-reply>\nLooks fine."));
}

#[test]
fn thirty_quick_rounds_that_change_things_go_on() {
    let sandbox = Sandbox::new().hook("CLEAN_ROUND=30");
    sandbox.run(&[&TASK[..], &["--input=rounds=30", "--input=check=true"]].concat()).exits(0);
    assert_eq!(sandbox.status()["rounds"]["loop/review"], 30);
}

#[test]
fn a_settled_review_never_yields_a_clean_record() {
    let sandbox = Sandbox::new();
    sandbox.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    sandbox.gatefold("settle r w1 --outcome claen --reason x").exits(1).says("did you mean `clean`?");
    sandbox.gatefold("settle r w1 --outcome clean --reason nitpicks --as lead").exits(0);
    sandbox.gatefold("resume").exits(0);
    assert!(!sandbox.artifacts().contains_key("loop-complete.md"));
    sandbox.gatefold("log r").says("lead overrides it as `clean` (w1): nitpicks");
}

#[test]
fn an_edit_after_the_review_has_the_checks_run_and_the_person_asked_again() {
    let sandbox = Sandbox::new().hook("CLEAN_ROUND=1");
    sandbox.run_mode(SHIP).exits(3).says("Publish this?");
    for (edit, pause) in [("one", "approval"), ("two", "exhausted")] {
        sandbox.write("README", edit);
        sandbox.gatefold("approve r").exits(0);
        sandbox.gatefold("resume").exits(3).says("`test` passed on other files");
        assert_eq!(
            json!([sandbox.status()["waiting"][0]["kind"], sandbox.note("published")]),
            json!([pause, ""])
        );
    }
    sandbox.gatefold("extend r --rounds 1").exits(0);
    sandbox.gatefold("resume").exits(3);
    sandbox.gatefold("approve r").exits(0);
    sandbox.gatefold("resume").exits(0);
    assert_eq!((sandbox.note("published").as_str(), &sandbox.status()["rounds"]["test"]), ("two", &json!(3)));
    let approval = sandbox.events("person_responded").pop().unwrap();
    let tree = sandbox.shell("git add . && git write-tree");
    assert_eq!(json!([approval["by"], approval["tree"]]), json!(["tester", tree.trim()]));
}

#[test]
fn a_reviewer_that_edits_the_files_gives_no_verdict() {
    let sandbox = Sandbox::new().hook("CLEAN_ROUND=1; echo tidied >>README");
    sandbox.run_mode(SHIP).exits(3).says("changed during each of three reviews").says("M\tREADME");
    assert_eq!(sandbox.status()["rounds"], json!({ "test": 1 }));
}

#[test]
fn gates_of_several_runs_open_only_by_their_own_decisions() {
    let sandbox = Sandbox::new();
    let mode = sandbox.mode(
        "{ name = 'b', agent = 'x', prompt = 'p' }, { name = 'ok', approve = '?', on.rejected = 'fail' }",
    );
    for id in ["a", "b", "c"] {
        sandbox.run(&["run", &mode, "the same goal", "--id", id, AGENT]).exits(3);
    }
    sandbox.gatefold("approve c w1").exits(0).says("Recorded");
    sandbox.gatefold("reject a --reason no").exits(0);
    let head = |id| sandbox.run(&["status", id, "--json"]).json()["head"].clone();
    let before = head("c");
    sandbox.gatefold("approve c w1").exits(0).says("nothing was recorded");
    sandbox.gatefold("approve c").exits(0).says("nothing was recorded");
    sandbox.gatefold("reject c w1 --reason no").exits(1).says("already has a different response");
    sandbox.gatefold("answer b w1 approved").exits(1).says("cannot be resolved that way");
    assert_eq!(head("c"), before);
    let statuses = sandbox
        .gatefold("runs --json")
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|run| json!([run["run"], run["status"]]))
        .collect::<Vec<_>>();
    assert_eq!(json!(statuses), json!([["a", "failed"], ["c", "ready"], ["b", "waiting"]]));
}

#[test]
fn a_deadline_that_passes_while_nothing_runs_is_taken_once() {
    let sandbox = Sandbox::new();
    let phases = "{ name = 'ok', approve = '?', timeout = '2s', on = { timeout = 'late', approved = 'end' } }, { name = 'late', ask = '?' }";
    sandbox.run_mode(phases).exits(3);
    eventually("the deadline has passed", || sandbox.status()["status"] == "queued");
    sandbox.gatefold("approve r").exits(1).says("deadline");
    sandbox.gatefold("resume").exits(3).says("→ timeout");
    sandbox.gatefold("resume").exits(3);
    assert_eq!((sandbox.events("wait_expired").len(), &sandbox.status()["phase"]), (1, &json!("late")));
}

#[test]
fn a_settled_check_goes_on_to_the_review() {
    let sandbox = Sandbox::new().hook("CLEAN_ROUND=1");
    sandbox.run(&[&TASK[..], &["--input=rounds=1", "--input=check=false"]].concat()).exits(3);
    sandbox.gatefold("settle r --outcome pass --reason flaky").exits(0);
    sandbox.gatefold("resume").exits(0);
    assert!(!sandbox.artifacts().contains_key("loop-complete.md"));
}
