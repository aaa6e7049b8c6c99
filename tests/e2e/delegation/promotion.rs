use super::playing;
use crate::sandbox::{AGENT, Ran, Sandbox};

const USUAL: &str = r#"
coder() { turn >main.sh; echo "All the tests pass."; echo "CODER_STATUS: ready"; }
auditor() { verdict pass; }
static_evaluator() { verdict pass; }
sealed_evaluator() { verdict pass; }
"#;

fn promotion(roles: &str) -> Sandbox {
    playing(&format!("{USUAL}{roles}"))
}

impl Sandbox {
    fn promote(&self, mode: &str, test: &str, smoke: &str) -> Ran {
        let inputs = [
            format!("test={test}"),
            format!("smoke={smoke}"),
            r#"promote=echo $GATEFOLD_TREE >>"$NOTES/promoted""#.into(),
        ];
        self.run(&[
            "run",
            mode,
            "add a script",
            "--id=r",
            AGENT,
            "--input",
            &inputs[0],
            "--input",
            &inputs[1],
            "--input",
            &inputs[2],
        ])
    }

    fn decide(&self, decision: &str) -> Ran {
        self.gatefold(decision).exits(0);
        self.gatefold("resume r")
    }
}

#[test]
fn a_claimed_pass_is_not_believed_and_a_repeated_defect_goes_to_the_debugger() {
    let sandbox = promotion("");
    sandbox.promote("promotion", "echo expected 3; grep -q 3 main.sh", "true").exits(3).says("Promote this?");
    assert_eq!(sandbox.calls()[..4], ["coder", "coder", "debugger", "coder"]);
    assert_eq!(sandbox.calls_by("auditor"), 1);
    sandbox.was_shown("coder", &["expected 3", "debugger is done"], &[]);
    assert_eq!(sandbox.note("promoted"), "");
    sandbox.decide("approve r").exits(0);
    assert_eq!(sandbox.note("promoted"), sandbox.shell("git add -A && git write-tree"));
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_rebuild_after_the_gates_voids_them_all() {
    let sandbox = promotion("");
    sandbox.promote("promotion", "true", "true").exits(3);
    sandbox.write("main.sh", "rebuilt");
    sandbox.decide("approve r").exits(3).says("Promote this?");
    assert_eq!(
        (sandbox.calls_by("auditor"), sandbox.calls_by("static_evaluator"), sandbox.note("promoted")),
        (2, 2, String::new())
    );
}

#[test]
fn a_missing_dependency_goes_to_the_packager_and_a_transient_fault_is_retried() {
    let sandbox = promotion("packager() { touch lock; echo Added.; }");
    let test = r#"[ -e lock ] || { echo "ModuleNotFoundError: yaml"; exit 1; }; [ -e "$NOTES/once" ] || { touch "$NOTES/once"; exit 75; }"#;
    sandbox.promote("promotion", test, "true").exits(3).says("transient").says("Promote this?");
    assert_eq!(
        (&sandbox.calls()[..2], sandbox.calls_by("coder")),
        (&["coder".to_owned(), "packager".into()][..], 1)
    );
    sandbox.was_shown("packager", &["ModuleNotFoundError"], &[]);
}

#[test]
fn what_a_reviewer_cannot_judge_goes_to_the_operator_and_a_critical_finding_to_the_coder() {
    let sandbox = promotion(
        r#"
    auditor() {
        case $(turn) in
        1) verdict unable_to_evaluate ;;
        2) verdict clarification_needed ;;
        3) verdict pass '{"severity": "critical", "description": "it leaks"}' ;;
        *) verdict pass '{"severity": "warning", "description": "it is slow"}' ;;
        esac
    }"#,
    );
    sandbox.promote("promotion", "true", "true").exits(3).says("cannot judge");
    sandbox.decide("answer r offline").exits(3).says("cannot judge");
    assert_eq!(sandbox.calls_by("coder"), 1);
    sandbox.decide("answer r internal").exits(3).says("veto").says("Promote this?");
    sandbox.was_shown("coder", &["it leaks"], &[]);
    sandbox.was_shown("auditor", &["internal"], &[]);
}

#[test]
fn each_of_the_operators_choices_works() {
    let sandbox = promotion("");
    sandbox.promote("promotion", "", "true").exits(3).says("No test command was given");
    sandbox.decide("approve r --choice sealed").exits(3).says("sealed_evaluator says pass");
    sandbox.decide("approve r --choice fix --reason shorter").exits(3).says("Promote this?");
    sandbox.was_shown("coder", &["shorter"], &[]);
    assert_eq!((sandbox.calls_by("coder"), sandbox.calls_by("auditor")), (2, 2));
    sandbox.decide("reject r --reason no").exits(0).says("rejected");
    assert_eq!(sandbox.note("promoted"), "");
}

#[test]
fn a_failed_smoke_test_stops_the_promotion_and_prose_needs_no_tests() {
    let sandbox = promotion("coder() { echo more >>README; echo 'CODER_STATUS: ready'; }");
    sandbox.promote("promotion", "false", "false").exits(3).says("There is no code");
    sandbox.decide("approve r").exits(1);
    assert_eq!(
        (sandbox.status()["status"].as_str(), sandbox.note("promoted")),
        (Some("failed"), String::new())
    );
}

#[test]
fn the_planner_reaches_a_promotion_and_cannot_go_around_its_gates() {
    let sandbox = promotion(
        r#"
    planner() {
        case $(turn) in
        1) spawn p promotion "add a script"; until_note asked
           use force workflow_force_complete '{"task_id": "t1"}'; spawn around coder "release it"; use query promotion_query ;;
        2) use after promotion_query; use state workflow_state ;;
        esac
        echo Reported.
    }"#,
    );
    std::thread::scope(|scope| {
        let run = scope.spawn(|| sandbox.promote("planner", "true", "true"));
        crate::sandbox::eventually("the operator is asked", || {
            sandbox.gatefold("status r").stdout.contains("Promote this?")
        });
        sandbox.put_note("asked", "");
        run.join().unwrap().exits(3);
    });
    sandbox.was_denied("force", "not_forceable", "End your turn");
    sandbox.was_denied("around", "approval_pending", "Only a person");
    let holding = |name| {
        let verdicts = sandbox.answer(name)["verdicts"].as_array().unwrap().clone();
        Vec::from_iter(
            verdicts
                .iter()
                .filter(|verdict| verdict["holds"] == true)
                .map(|verdict| verdict["at"].to_string()),
        )
        .concat()
    };
    assert!(holding("query").contains("reviews/audit") && !holding("query").contains("operator"));
    sandbox.decide("approve r").exits(0);
    assert!(holding("after").contains("smoke") && sandbox.note("promoted").lines().count() == 1);
    assert_eq!(sandbox.answer("state")["reuse_guards"]["has_promotion_result"], true);
    assert!(sandbox.project.join(".gatefold/runs/r/promotion/t1/promotion.md").exists());
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn check_proves_the_promotion_inside_the_planner_and_finds_a_way_around_a_weakened_one() {
    let sandbox = promotion("");
    sandbox.gatefold("check planner").exits(0).says("promotion: nothing is promoted without");
    sandbox.write("planner.toml", &sandbox.gatefold("modes planner").stdout);
    let weakened = sandbox
        .gatefold("modes promotion")
        .stdout
        .replace(r#"on = { fail = "fail" }"#, r#"on = { fail = "promote" }"#);
    sandbox.write(
        "promotion.toml",
        &weakened.replace(
            r#", "operator", "smoke"]
once"#,
            r#", "operator"]
once"#,
        ),
    );
    sandbox.gatefold("check ./planner.toml").exits(1).says("although `smoke` has not passed");
}

#[test]
fn a_failure_is_not_lost_beside_a_question_nor_a_question_beside_a_failure() {
    for [audit, evaluation] in [["unable_to_evaluate", "fail"], ["fail", "clarification_needed"]] {
        let sandbox = promotion(&format!(
            r#"first() {{ [ "$(turn)" = 1 ] && verdict $1 || verdict pass; }}
            auditor() {{ first {audit}; }}; static_evaluator() {{ first {evaluation}; }}"#
        ));
        sandbox.promote("promotion", "true", "true").exits(3).says("cannot judge");
        sandbox.decide("answer r offline").exits(3).says("Promote this?");
        sandbox.was_shown("coder", &["says fail"], &["says unable", "says clarification"]);
        sandbox.was_shown("static_evaluator", &["offline"], &[]);
    }
}

#[test]
fn a_critical_finding_cannot_hide_behind_another_status() {
    let sandbox = promotion(
        r#"auditor() { verdict unable_to_evaluate '{"severity": "critical", "description": "it leaks"}'; }"#,
    );
    sandbox.promote("promotion", "true", "true").exits(3).says("audit gave `error`").says("it leaks");
}
