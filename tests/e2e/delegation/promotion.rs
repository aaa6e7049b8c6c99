use super::playing;
use crate::test_project::{AGENT, Finished, TestProject};

const USUAL: &str = r#"
coder() { turn >main.sh; echo "All the tests pass."; echo "CODER_STATUS: ready"; }
auditor() { verdict pass; }
static_evaluator() { verdict pass; }
sealed_evaluator() { verdict pass; }
"#;

fn promotion(roles: &str) -> TestProject {
    playing(&format!("{USUAL}{roles}"))
}

impl TestProject {
    fn promote(&self, mode: &str, test: &str, smoke: &str) -> Finished {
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

    fn decide(&self, decision: &str) -> Finished {
        self.gatefold(decision).exits(0);
        self.gatefold("resume r")
    }
}

#[test]
fn a_claimed_pass_is_not_believed_and_a_repeated_defect_goes_to_the_debugger() {
    let project = promotion("");
    project
        .promote("promotion", "echo expected 3; grep -q 3 main.sh", "true")
        .exits(3)
        .says("Promote this?");
    assert_eq!(project.calls()[..4], ["coder", "coder", "debugger", "coder"]);
    assert_eq!(project.calls_by("auditor"), 1);
    project.was_shown("coder", &["expected 3", "debugger is done"], &[]);
    assert_eq!(project.note("promoted"), "");
    project.decide("approve r").exits(0);
    assert_eq!(
        project.note("promoted"),
        project.shell("git add -A && git write-tree")
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_rebuild_after_the_gates_voids_them_all() {
    let project = promotion("");
    project.promote("promotion", "true", "true").exits(3);
    project.write("main.sh", "rebuilt");
    project.decide("approve r").exits(3).says("Promote this?");
    assert_eq!(
        (
            project.calls_by("auditor"),
            project.calls_by("static_evaluator"),
            project.note("promoted")
        ),
        (2, 2, String::new())
    );
}

#[test]
fn an_agents_ignored_files_are_promoted_only_after_a_person_has_been_asked() {
    let coder = |files: &str| {
        let project = promotion(&format!(
            r#"coder() {{ turn >main.sh; for file in {files}; do mkdir -p "$(dirname $file)"; echo unseen >$file; done; echo "CODER_STATUS: ready"; }}"#
        ));
        project.write(
            ".gitignore",
            "dist/\n*.log\n.*\n!.gitignore\ncoverage*\nnode_modules/\n",
        );
        project.committed()
    };
    let project = coder("dist/app.js .env .next/page.js test.log");
    project
        .promote("promotion", "true", "chmod +x dist/app.js")
        .exits(3);
    let held = project
        .decide("approve r")
        .exits(3)
        .says("cannot go on without you");
    held.says(r#"".env""#).says("dist/app.js").says(".next/page.js");
    project.gatefold("resume r").exits(3);
    assert_eq!(project.note("promoted"), "");
    project.decide("retry r").exits(0);
    assert_eq!(project.note("promoted").lines().count(), 1);
    project.gatefold("verify r").exits(0);

    // A follow-up asks about the earlier run's, and a fork does not take the held call for one that was made.
    let project = coder("$([ $(turn) = 1 ] && echo dist/app.js)");
    project.promote("promotion", "true", "true").exits(3);
    project.decide("approve r").exits(3).says("dist/app.js");
    project.gatefold("cancel r").exits(0);
    let smoke = project
        .events("phase_entered")
        .into_iter()
        .find(|event| event["phase"] == "smoke");
    project
        .gatefold(&format!("fork r --id f --at {}", smoke.unwrap()["seq"]))
        .exits(0);
    project
        .gatefold("resume f")
        .exits(3)
        .says("cannot go on without you");
    project.gatefold("cancel f").exits(0);
    project.gatefold("continue r more --id next").exits(3);
    project.gatefold("approve next").exits(0);
    project.gatefold("resume next").exits(3).says("dist/app.js");
    assert_eq!(project.note("promoted"), "");

    // Removing the files that are named does not release the others.
    let project = coder("$(seq -f dist/%g.js 10 21)");
    project.promote("promotion", "true", "true").exits(3);
    project.decide("approve r").exits(3).says("and 2 more");
    project.shell("rm dist/1?.js");
    project.decide("retry r").exits(3).says("dist/21.js");
    assert_eq!(project.note("promoted"), "");

    // By-products, and files that a command has built again, need no question.
    let project = coder(
        "dist/app.js test.log coverage.xml .idea/workspace.xml coverage/lcov.info node_modules/a/index.js",
    );
    project
        .promote(
            "promotion",
            "rm -r dist; mkdir dist; cp -p main.sh dist/app.js",
            "true",
        )
        .exits(3);
    project.decide("approve r").exits(0);
}

#[test]
fn a_missing_dependency_goes_to_the_packager_and_a_transient_fault_is_retried() {
    let project = promotion("packager() { touch lock; echo Added.; }");
    let test = r#"[ -e lock ] || { echo "ModuleNotFoundError: yaml"; exit 1; }; [ -e "$NOTES/once" ] || { touch "$NOTES/once"; exit 75; }"#;
    project
        .promote("promotion", test, "true")
        .exits(3)
        .says("transient")
        .says("Promote this?");
    assert_eq!(
        (&project.calls()[..2], project.calls_by("coder")),
        (&["coder".to_owned(), "packager".into()][..], 1)
    );
    project.was_shown("packager", &["ModuleNotFoundError"], &[]);
}

#[test]
fn what_a_reviewer_cannot_judge_goes_to_the_operator_and_a_critical_finding_to_the_coder() {
    let project = promotion(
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
    project
        .promote("promotion", "true", "true")
        .exits(3)
        .says("cannot judge");
    project.decide("answer r offline").exits(3).says("cannot judge");
    assert_eq!(project.calls_by("coder"), 1);
    project
        .decide("answer r internal")
        .exits(3)
        .says("veto")
        .says("Promote this?");
    project.was_shown("coder", &["it leaks"], &[]);
    project.was_shown("auditor", &["internal"], &[]);
}

#[test]
fn each_of_the_operators_choices_works() {
    let project = promotion("");
    project
        .promote("promotion", "", "true")
        .exits(3)
        .says("No test command was given");
    project
        .decide("approve r --choice sealed")
        .exits(3)
        .says("sealed_evaluator says pass");
    project
        .decide("approve r --choice fix --reason shorter")
        .exits(3)
        .says("Promote this?");
    project.was_shown("coder", &["shorter"], &[]);
    assert_eq!((project.calls_by("coder"), project.calls_by("auditor")), (2, 2));
    project.decide("reject r --reason no").exits(0).says("rejected");
    assert_eq!(project.note("promoted"), "");
}

#[test]
fn what_the_release_command_writes_stays_off_the_branch_and_the_approved_files_are_proved() {
    let lead = r#"planner() { [ "$(turn)" != 1 ] || spawn p promotion "add a script"; echo Done.; }"#;
    for mode in ["promotion", "planner"] {
        let project = promotion(lead);
        let inputs = [
            "--input=test=true",
            "--input=smoke=true",
            "--input=promote=echo 2 >>README; touch release.tar",
        ];
        project
            .run(&[&["run", mode, "g", "--id=r", "--branch=b", AGENT][..], &inputs].concat())
            .exits(3);
        project
            .decide("approve r")
            .exits(0)
            .says("changed after the last verdict");
        assert_eq!(project.shell("git diff --name-only HEAD b"), "main.sh\n");
        project.gatefold("verify --commit b").exits(0).says("operator");
    }
}

#[test]
fn a_test_command_that_is_given_runs_on_prose_too() {
    let project = promotion("coder() { echo more >>README; echo 'CODER_STATUS: ready'; }");
    project.promote("promotion", "echo a dead link; false", "true");
    project.was_shown("coder", &["a dead link"], &[]);
    assert_eq!(project.calls_by("auditor"), 0);
}

#[test]
fn a_failed_smoke_test_stops_the_promotion_and_prose_needs_no_tests() {
    let project = promotion("coder() { echo more >>README; echo 'CODER_STATUS: ready'; }");
    project
        .promote("promotion", "", "false")
        .exits(3)
        .says("There is no code");
    project.decide("approve r").exits(1);
    assert_eq!(
        (project.status()["status"].as_str(), project.note("promoted")),
        (Some("failed"), String::new())
    );
}

#[test]
fn the_planner_reaches_a_promotion_and_cannot_go_around_its_gates() {
    let project = promotion(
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
        let run = scope.spawn(|| project.promote("planner", "true", "true"));
        crate::test_project::eventually("the operator is asked", || {
            project.gatefold("status r").stdout.contains("Promote this?")
        });
        project.put_note("asked", "");
        run.join().unwrap().exits(3);
    });
    project.was_denied("force", "not_forceable", "End your turn");
    project.was_denied("around", "approval_pending", "Only a person");
    let holding = |name| {
        let verdicts = project.answer(name)["verdicts"].as_array().unwrap().clone();
        Vec::from_iter(
            verdicts
                .iter()
                .filter(|verdict| verdict["holds"] == true)
                .map(|verdict| verdict["at"].to_string()),
        )
        .concat()
    };
    assert!(holding("query").contains("reviews/audit") && !holding("query").contains("operator"));
    project.decide("approve r").exits(0);
    assert!(holding("after").contains("smoke") && project.note("promoted").lines().count() == 1);
    assert_eq!(
        project.answer("state")["reuse_guards"]["has_promotion_result"],
        true
    );
    assert!(
        project
            .root
            .join(".gatefold/runs/r/promotion/t1/promotion.md")
            .exists()
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn check_proves_a_promotion_that_a_lead_spawns_and_finds_a_way_around_a_weakened_one() {
    let project = promotion("");
    project.write(
        "lead.toml",
        "format = 1\nname = 'lead'\nphase = [{ name = 'go', delegate = 'boss' }]
        role = [{ name = 'boss', spawns = ['promoter'] }, { name = 'promoter', mode = 'promotion', with.smoke = 'true' }]",
    );
    project
        .gatefold("check ./lead.toml")
        .exits(0)
        .says("promotion: nothing is promoted without");
    let weakened = project
        .gatefold("modes promotion")
        .stdout
        .replace(r#"on = { fail = "fail" }"#, r#"on = { fail = "promote" }"#);
    project.write(
        "promotion.toml",
        &weakened.replace(
            r#", "operator", "smoke"]
once"#,
            r#", "operator"]
once"#,
        ),
    );
    project
        .gatefold("check ./lead.toml")
        .exits(1)
        .says("although `smoke` has not passed");
}

#[test]
fn a_failure_is_not_lost_beside_a_question_nor_a_question_beside_a_failure() {
    for [audit, evaluation] in [["unable_to_evaluate", "fail"], ["fail", "clarification_needed"]] {
        let project = promotion(&format!(
            r#"first() {{ [ "$(turn)" = 1 ] && verdict $1 || verdict pass; }}
            auditor() {{ first {audit}; }}; static_evaluator() {{ first {evaluation}; }}"#
        ));
        project
            .promote("promotion", "true", "true")
            .exits(3)
            .says("cannot judge");
        project.decide("answer r offline").exits(3).says("Promote this?");
        project.was_shown("coder", &["says fail"], &["says unable", "says clarification"]);
        project.was_shown("static_evaluator", &["offline"], &[]);
    }
}

#[test]
fn a_critical_finding_cannot_hide_behind_another_status() {
    let project = promotion(
        r#"auditor() { verdict unable_to_evaluate '{"severity": "critical", "description": "it leaks"}'; }"#,
    );
    project
        .promote("promotion", "true", "true")
        .exits(3)
        .says("audit gave `error`")
        .says("it leaks");
}

#[test]
fn a_follow_up_commits_rejected_files_only_once_their_objector_has_passed_them() {
    // The lead spawns the roles that the note `wanted` names, one after the other.
    let project = promotion(
        r#"planner() {
            for role in $(cat "$NOTES/wanted"); do spawn $role $role "Do it."; use wait workflow_wait '{"timeout_seconds": 60}'; done
            : >"$NOTES/wanted"; echo Done.
        }
        executor() { echo 1 >main.sh; echo Undone.; }
        auditor() { if [ "$(turn)" = 1 ]; then verdict fail; else verdict pass; fi; }"#,
    );
    let is_committed = || !project.shell("git branch --list b").is_empty();
    project.put_note("wanted", "coder auditor");
    project
        .run(&["run", "planner", "add a script", "--id=r", "--branch=b", AGENT])
        .exits(0);
    for (earlier, id, wanted) in [("r", "question", ""), ("question", "other", "static_evaluator")] {
        project.put_note("wanted", wanted);
        project
            .gatefold(&format!("continue {earlier} more --id {id}"))
            .exits(0);
        project
            .gatefold(&format!("status {id}"))
            .says("auditor of an earlier run objects");
        project.gatefold(&format!("apply {id} --branch c")).exits(1);
        project.gatefold(&format!("verify {id}")).exits(0);
        assert!(!is_committed(), "{id}");
    }
    project.put_note("wanted", "auditor");
    project.gatefold("continue other more --id same").exits(0);
    assert!(is_committed());
    project.gatefold("verify --commit b --base HEAD").exits(0);

    // An edit needs the objector's verdict, and undoing it brings the objection back.
    let follow = |earlier: &str, id: &str, wanted: &str| {
        project.put_note("wanted", wanted);
        project
            .gatefold(&format!("continue {earlier} more --id {id} --branch {id}"))
            .exits(0);
        !project.shell(&format!("git branch --list {id}")).is_empty()
    };
    assert!(!follow("r", "edited", "coder"));
    assert!(!follow("edited", "undone", "executor static_evaluator"));
    project.put_note("wanted", "static_evaluator");
    project
        .gatefold("continue edited more --id unaudited --branch unaudited")
        .exits(3)
        .says("lead/auditor objected to");
    assert!(follow("edited", "mended", "auditor"));
    assert_eq!(project.shell("git show mended:main.sh"), "2\n");
}

#[test]
fn a_follow_up_without_a_verdict_goes_by_the_earlier_runs_last() {
    let lead = r#"planner() {
        [ "$GATEFOLD_RUN" != r ] || for role in $ROLES; do spawn $role $role "Step $((step += 1))."; use wait workflow_wait '{"timeout_seconds": 60}'; done
        echo Done.
    }
    auditor() { if [ "$(turn)" = 1 ]; then verdict fail; else verdict pass; fi; }"#;
    for (roles, is_committed) in [
        ("coder auditor coder auditor", true),
        ("coder auditor coder", false),
    ] {
        let project = promotion(&format!("ROLES='{roles}'\n{lead}"));
        project
            .run(&["run", "planner", "add a script", "--id=r", "--worktree", AGENT])
            .exits(0);
        assert_eq!(project.calls_by("coder"), 2);
        project.gatefold("continue r commit --branch b").exits(0);
        assert_eq!(
            !project.shell("git branch --list b").is_empty(),
            is_committed,
            "{roles}"
        );
    }
}
