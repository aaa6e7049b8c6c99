//! `why` and `status --at`.

use serde_json::{Value, json};

use crate::test_project::{AGENT, TestProject};

fn evidence(why: &Value, field: &str) -> Value {
    why["causes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|cause| cause["evidence"] == true)
        .map(|cause| cause[field].clone())
        .collect()
}

#[test]
fn a_colleague_with_only_the_file_learns_why_it_shipped() {
    let (project, colleague) = (TestProject::new(), TestProject::without_git("elsewhere"));
    colleague.write("r.jsonl", &project.shipped("r", 2).gatefold("export r").stdout);
    let why = colleague.gatefold("why r.jsonl publish --json").exits(0).json();
    assert_eq!(evidence(&why, "phase"), json!(["sign-off", "loop/review"]));
    assert_eq!(evidence(&why, "by"), json!(["the approver", null]));
    assert_eq!(
        evidence(&why, "quote")[1],
        json!({ "line": 2, "text": "WORKFLOW_REVIEW_STATUS: clean" })
    );
    assert_eq!(
        (evidence(&why, "same_files"), &why["tree"]),
        (
            json!([true, true]),
            &project.events("person_responded")[0]["tree"]
        )
    );
    colleague
        .gatefold("why r.jsonl")
        .exits(0)
        .says("it reads well")
        .says("`blocking` in round 1 of 3")
        .says("add a flag");

    let first_review = project.event("outcome_reached", "loop/review", 1);
    let early = colleague
        .gatefold(&format!("why r.jsonl {first_review}"))
        .exits(0)
        .says("STATUS: blocking")
        .stdout;
    assert!(!early.contains("clean"), "{early}");
    colleague
        .gatefold("why r.jsonl reveiw")
        .exits(2)
        .says("loop/review");
    colleague
        .gatefold("why r.jsonl 0")
        .exits(2)
        .says("has no event 0");
}

#[test]
fn it_shows_an_override_an_extension_and_evidence_for_other_files() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'lint', run = 'true' }, { name = 'test', run = 'false', max_rounds = 1 }, { name = 'last', run = 'true' }");
    project.run(&["run", &mode, "a goal", "--id=r"]).exits(3);
    project.gatefold("extend r --rounds 1 --as patient").exits(0);
    project.gatefold("resume r").exits(3);
    project
        .gatefold("settle r --outcome pass --reason flaky --as hasty")
        .exits(0);
    project.write("late", "an edit");
    project.gatefold("resume r").exits(0);
    let told = project
        .gatefold("why r last")
        .exits(0)
        .says("an override by hasty")
        .says("\"flaky\"");
    told.says("patient allows 1 round more")
        .says("NOT the same files");
}

#[test]
fn it_quotes_the_line_of_a_repair_and_of_json_and_leaves_out_other_items() {
    let project = TestProject::new().hook(
        r#"case $GATEFOLD_PHASE in
        each) printf 'Here:\r\n{\r\n  "s": "ok"\r\n}\r\n' ;;
        last) case $GATEFOLD_CALL in */1) printf 'one\ntwo\n' ;; *) printf '\033[1mS: ok\033[0m\n' ;; esac ;;
        esac; exit"#,
    );
    let mode = project.mode(
        "{ name = 'each', for_each = '[1, 2]', concurrency = 1, agent = 'a', prompt = 'p', gate = { field = 's', pass = 'ok' } },
         { name = 'last', agent = 'a', prompt = 'p', gate = { marker = 'S', pass = 'ok' } }",
    );
    project.run(&["run", &mode, "a goal", "--id=r", AGENT]).exits(0);
    let item = project
        .gatefold("why r each[2]")
        .exits(0)
        .says("line 3 of the reply")
        .says(r#""s": "ok""#)
        .stdout;
    assert!(!item.contains("each[1]"), "{item}");
    let last = project
        .gatefold("why r last")
        .exits(0)
        .says("line 1 of the reply")
        .says("each[1]")
        .stdout;
    assert!(!last.contains('\x1b'));
}

#[test]
fn the_status_is_there_as_of_any_event() {
    let project = TestProject::new();
    let at = |seq: u64| {
        project
            .gatefold(&format!("status r --at {seq} --json"))
            .exits(0)
            .json()
    };
    let second_build = at(project.shipped("r", 2).event("call_started", "loop/build", 2));
    assert_eq!(
        ["status", "phase", "round", "next"].map(|field| second_build[field].clone()),
        [json!("running"), json!("loop/build"), json!(2), json!([])]
    );
    assert_eq!(
        at(project.event("wait_opened", "sign-off", 1))["waiting"][0]["kind"],
        "approval"
    );
    let last = project.status()["events"].as_u64().unwrap();
    let waiting = (1..=last).filter(|seq| at(*seq)["status"] == "waiting").count();
    assert_eq!((waiting, &at(last)["head"]), (1, &project.status()["head"]));
    project
        .gatefold(&format!("status r --at {}", last + 1))
        .exits(2)
        .says(&format!("are 1 to {last}"));
}

#[test]
fn an_error_is_traced_to_what_the_last_attempt_said() {
    let project = TestProject::new().hook("echo 'disk quota' >&2; exit 7");
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }")
        .exits(3);
    project
        .gatefold("why r")
        .exits(0)
        .says("no attempts are left")
        .says("disk quota");
}
