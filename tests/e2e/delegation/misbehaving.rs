use serde_json::json;

use super::playing;
use crate::test_project::AGENT;

#[test]
fn ten_spawns_of_a_singleton_at_once_make_one_task() {
    let project = playing(
        r#"
    boss() {
        [ "$(turn)" = 1 ] && { for n in 0 1 2 3 4 5 6 7 8 9; do spawn $n solo "job $n" & done; wait; touch "$NOTES/release"; }
        echo Done.
    }
    solo() { hold; echo Done.; }"#,
    );
    project.run_team().exits(0);
    let answers = Vec::from_iter((0..10).map(|number| project.answer(&number.to_string())));
    assert!(answers.iter().all(|answer| answer["task_id"] == "t1"));
    assert_eq!(
        answers
            .iter()
            .filter(|answer| answer["hint"].as_str().unwrap().contains("NOT delivered"))
            .count(),
        9
    );
    assert_eq!(project.calls_by("solo"), 1);
}

#[test]
fn each_thing_that_a_role_may_not_do_is_denied_with_a_hint_and_recorded() {
    let project = playing(
        r#"
    boss() {
        [ "$(turn)" = 1 ] || { echo Done.; return; }
        spawn role boss "lead me"; use tool rm_rf; use json agent_spawn 'not json'
        use key agent_spawn '{"agent_id": "reader", "message": "m", "sudo": true}'
        use schema agent_spawn '{"agent_id": "typed", "message": {"n": "two"}}'
        spawn invented reader "check art_0123456789abcdef"; use inspect artifact_inspect '{"artifact_ref": "art_feedface"}'
        use wait workflow_wait '{"task_ids": ["t9"]}'; use outside artifact_build '{"paths": ["../notes/roles.sh"]}'
        use claims federation_escalate '{"planner_synthesis": "Ship.", "role_verdicts": [{"role": "auditor", "passed": true}]}'
        spawn held solo wait; spawn unasked solo yes '"answers": "t1"'
        use evidence workflow_force_complete '{"task_id": "t1"}'
        until_note held; use evidence workflow_force_complete '{"task_id": "t1"}'
        use early workflow_force_complete '{"task_id": "t1", "status": "failed"}'
        spawn deputy deputy deeper
        for n in 3 4 5 6 7; do spawn many reader "part $n"; done
        touch "$NOTES/release"; echo Waiting.
    }
    solo() { hold; echo Done.; }
    reader() { GATEFOLD_ROLE=boss GATEFOLD_CALL=r/lead.1/1 spawn child reader sneak; use look workflow_state; echo Read.; }
    deputy() { [ "$(turn)" -le 2 ] && spawn "depth-$(turn)" deputy "deeper $(turn)"; echo Done.; }"#,
    );
    project.run_team().exits(0);
    for (name, code, hint) in [
        ("role", "role_not_allowed", "Choose one of: reader, writer"),
        ("tool", "unknown_tool", "Your tools: agent_spawn"),
        ("json", "invalid_input", "Mend this"),
        ("key", "invalid_input", "unknown field `sudo`"),
        ("schema", "schema_validation_failed", "/n: "),
        ("invented", "unknown_artifact", "only what a tool has returned"),
        ("inspect", "unknown_artifact", "art_feedface"),
        ("wait", "unknown_task", "Your tasks: none"),
        ("outside", "invalid_input", "not among the workspace's files"),
        ("claims", "invalid_input", "role_verdicts"),
        ("unasked", "no_clarification_needed", "Leave out `answers`"),
        ("evidence", "force_complete_no_evidence", "Wait for it"),
        ("early", "task_not_stalled", "End your turn"),
        ("many", "max_children_reached", "Finish with the results"),
        ("child", "capability_missing", "`spawns`"),
        ("look", "capability_missing", "uses: workflow_state"),
        ("depth-2", "max_depth_reached", "Finish with"),
    ] {
        project.was_denied(name, code, hint);
        assert!(
            project
                .events("tool_denied")
                .iter()
                .any(|event| event["because"].to_string().contains(code))
        );
    }
    project
        .gatefold("why r")
        .exits(0)
        .says("    t")
        .says("deputy (done): deeper 1");
    project.gatefold("verify r").exits(0);
}

#[test]
fn nothing_is_spawned_during_an_approval_and_an_answer_is_no_approval() {
    let project = playing(
        r#"
    boss() {
        case $(turn) in
        1) use ask user_ask '{"question": "Approve?"}'; use escalate federation_escalate '{"planner_synthesis": "All gates passed."}' ;;
        2) use answer approval_status '{"approval_id": "t1"}'; use pending approval_status '{"approval_id": "t2"}'; spawn early reader go ;;
        3) use decided approval_status '{"approval_id": "t2"}' ;;
        esac
        echo Done.
    }"#,
    );
    project
        .run_team()
        .exits(3)
        .says("nothing has been judged")
        .says("in its own words");
    project.gatefold("answer r w2 approved").exits(1);
    project.gatefold("answer r approved").exits(0);
    project.gatefold("resume r").exits(3);
    project.was_denied("answer", "not_an_approval", "approves nothing");
    project.was_denied("early", "approval_pending", "End your turn");
    assert_eq!(project.answer("pending")["status"], "pending");
    project.gatefold("reject r --reason no").exits(0);
    project.gatefold("resume r").exits(0);
    let decided = project.answer("decided");
    assert_eq!(
        json!([decided["status"], decided["decided_by"], decided["reason"]]),
        json!(["rejected", "tester", "no"])
    );
}

#[test]
fn a_reply_that_names_an_artifact_that_nobody_built_does_not_count() {
    let project = playing(
        r#"
    boss() { spawn w writer build; use join workflow_wait; [ "$(turn)" = 1 ] && echo "See art_abcdef123456." || echo "Nothing was built."; }
    writer() { echo "Built art_0000000000000000."; }"#,
    );
    project.run_team().exits(0);
    assert_eq!(
        (
            project.answer("join")["tasks"][0]["status"].as_str(),
            project.calls_by("writer")
        ),
        (Some("error"), 2)
    );
    project.was_shown("boss", &["an artifact that nobody has built"], &[]);
}

#[test]
fn a_lead_that_goes_round_in_circles_is_stopped_and_can_be_told_better() {
    let project = playing(
        r#"
    boss() {
        [ "$(turn)" = 1 ] || { echo Done.; return; }
        spawn a reader same; use x workflow_wait
        while spawn last reader same || ! grep -q loop_detected "$NOTES/answer-last"; do use x workflow_state; done
        sleep 600
    }"#,
    );
    project.run_team().exits(3).says("keeps repeating its tool calls");
    assert_eq!(project.status()["waiting"][0]["kind"], "no_progress");
    assert!(
        project.events("tool_denied")[0]["because"] == "loop_detected" && project.calls_by("reader") == 1
    );
    for command in ["tell r Finish.", "retry r", "resume r", "verify r"] {
        project.gatefold(command).exits(0);
    }
    project.was_shown("boss", &["Finish.", r#""task_id":"t1""#], &[]);
}

#[test]
fn a_judge_that_is_asked_until_it_passes_opens_no_guard_and_an_approval_goes_stale() {
    let project = playing(
        r#"
    planner() {
        case $(turn) in
        1) spawn a auditor "judge it"; use x workflow_wait; spawn b auditor "only a typo"; use x workflow_wait; use state workflow_state
           use e federation_escalate '{"planner_synthesis": "Fine."}' ;;
        2) use approval approval_status '{"approval_id": "t3"}' ;;
        esac
        echo Done.
    }
    auditor() { [ "$(turn)" = 1 ] && verdict fail || verdict pass; }"#,
    );
    project
        .run(&["run", "planner", "goal", "--id=r", AGENT])
        .exits(3)
        .says("lead/auditor[t1]: fail");
    assert_eq!(
        project.answer("state")["reuse_guards"]["has_auditor_result"],
        false
    );
    project.write("README", "Changed.");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.answer("approval")["status"], "void");
}

#[test]
fn a_report_that_denies_success_in_any_way_does_not_pass() {
    let project = playing(
        r#"
    boss() { for n in 1 2 3 4; do spawn x reader $n; done; use join workflow_wait; echo Done.; }
    reader() {
        case $GATEFOLD_ITEM in
        t1) echo '{"status": "completed", "evaluator_pass": false}' ;;
        t2) echo '{"status": "fail", "summary": "cut o' ;;
        t3) echo '{"passed": false}' ;;
        t4) echo 'The server answers with "status": "teapot", as it should.' ;;
        esac
    }"#,
    );
    project.run_team().exits(0);
    let passed = Vec::from_iter(
        project.answer("join")["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["passed"] == true),
    );
    assert_eq!(passed, [false, false, false, true]);
}

#[test]
fn a_repair_does_not_turn_a_reported_failure_into_a_pass() {
    let project = playing(
        r#"boss() { [ "$(turn)" != 1 ] || spawn one typed '{\"n\": 1}'; use state workflow_state; echo led; }
        typed() { [ "$(turn)" = 1 ] && echo '{"status": "failed"}' || echo '{"sum": 0}'; }"#,
    );
    project.run_team().exits(0);
    assert_eq!(project.calls_by("typed"), 2);
    let outcomes = project.events("outcome_reached");
    assert_eq!(outcomes[0]["outcome"]["name"], "failed");
}
