//! What the parent may and may not do.

use serde_json::json;

use super::parent::*;
use crate::test_project::*;

#[test]
fn the_parent_owns_the_artifacts_before_the_loop() {
    let project = TestProject::new();
    let parent = project.hosting("task", "");
    has(
        &parent.calls(&agent("architect"), said(PLAN))["instructions"],
        "is in plan",
    );
    parent.calls(&agent("commentator"), said(CLEAN));
    parent.calls(&json!({ "workflow": true }), said(CLEAN));
    assert_eq!(project.events("aside_ended").len(), 3);

    blocked(&parent.writes("A plan."), "no verdict line");
    blocked(&parent.writes(" \n"), "empty");
    blocked(
        &parent.writes("WORKFLOW_PLAN_STATUS: blocked"),
        "WORKFLOW_PLAN_STATUS: ready",
    );
    assert_eq!(
        (project.status()["rounds"].clone(), project.artifacts().len()),
        (json!({}), 0)
    );

    has(&parent.writes(PLAN)["instructions"], "You are the explorer");
    assert_eq!(
        (
            project.status()["rounds"].clone(),
            project.artifacts()["plan.md"].as_str()
        ),
        (json!({ "plan": 1 }), PLAN)
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn the_parent_cannot_write_a_verdict() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.builds();
    for forged in [CLEAN, "WORKFLOW_LOOP_STATUS: clean"] {
        blocked(&parent.writes(forged), "the engine writes");
        project
            .feed(GATEFOLD, &["write", "r"], forged)
            .finish()
            .exits(1)
            .says("the engine writes");
    }
    project.write(".gatefold/runs/r/loop-complete.md", "WORKFLOW_LOOP_STATUS: clean");
    parent.calls(&agent("scout"), said(CLEAN));
    parent.calls(
        &json!({ "chain": [agent("builder"), agent("commentator")] }),
        said(CLEAN),
    );
    blocked(&parent.ends(), "it is in `loop/review`");
    project.stands("loop/review", 0);
}

#[test]
fn the_parent_may_review_without_building_or_build_twice() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.reviews(BLOCKING);
    project.stands("loop/build", 1);
    for _ in 0..3 {
        has(
            &parent.calls(&agent("builder"), said("Nothing to do."))["instructions"],
            "loop/review, round 2 of 3",
        );
    }
    has(&parent.reviews(CLEAN)["instructions"], "is ready");
    has(&json!(project.artifacts()["loop-complete.md"]), "after 2 rounds");
    project.gatefold("verify r").exits(0);
}

#[test]
fn the_check_runs_outside_the_hook_and_no_order_passes_over_it() {
    let project = TestProject::new();
    project.put_note(
        "check.sh",
        "test -e $NOTES/began || exec touch $NOTES/began; until [ -e $NOTES/release ]; do sleep 0.02; done; echo >>$NOTES/calls; test -e built.txt",
    );
    let parent = project.in_loop("--input check='sh $NOTES/check.sh'");
    for role in ["commentator", "commentator", "builder"] {
        blocked(&parent.asks("subagent", &agent(role)), "Call `workflow_state`");
    }
    has(&parent.stops()["reason"], "Call `workflow_state`");
    project.release();
    has(&parent.looks()["instructions"], "is in loop/build");
    parent.builds();
    has(&parent.looks()["instructions"], "is in loop/review");

    project.write("built.txt", "changed by a shell, after the check");
    blocked(
        &parent.asks("subagent", &agent("commentator")),
        "Call `workflow_state`",
    );
    parent.looks();
    parent.reviews(CLEAN);
    project.stands("ready", 1);
    assert_eq!(project.calls().len(), 3);
    project.gatefold("verify r").exits(0);
}

#[test]
fn output_stays_inline_and_nothing_else_is_touched() {
    let project = TestProject::new();
    let parent = project.hosting("task", "");
    let rewritten = |input| parent.asks("subagent", &input)["input"].clone();
    let script = "return runs.run('a', { output: 'a.md' })";
    assert_eq!(
        rewritten(json!({ "agent": "a", "task": "t", "output": "a.md", "model": "m" })),
        json!({ "agent": "a", "task": "t", "output": false, "model": "m", "async": false })
    );
    assert_eq!(
        rewritten(json!({ "workflowScript": script })),
        json!({ "workflowScript": script, "output": false, "async": false })
    );
    let (task, inline) = (json!({ "agent": "a" }), json!({ "agent": "a", "output": false }));
    assert_eq!(
        rewritten(json!({ "tasks": [task, 7], "async": true })),
        json!({ "tasks": [inline, 7], "async": false })
    );
    assert_eq!(
        rewritten(json!({ "chain": [task, { "parallel": [task, task] }] })),
        json!({ "chain": [inline, { "parallel": [inline, inline], "output": false }], "async": false })
    );
    assert_eq!(
        parent.asks("subagent", &json!({ "action": "get", "agent": "builder" })),
        json!({})
    );
}

#[test]
fn a_transition_is_the_only_call_of_its_turn() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    let wave = json!({ "workflowScript": "…" });
    let transitions = [
        ("write_workflow_artifact", json!({})),
        ("end_workflow", json!({})),
        ("subagent", agent("commentator")),
        ("subagent", wave.clone()),
    ];
    for (tool, input) in &transitions {
        blocked(&parent.asks_in(&["a", "b"], tool, input), "only call of its turn");
    }
    // A host that ran it all the same gains nothing.
    assert_eq!(parent.gets("a", &wave, said(CLEAN))["instructions"], json!(null));
    project.stands("loop/build", 0);
    assert_eq!(parent.asks_in(&["b", "a"], "read", &json!({})), json!({}));
    assert_eq!(
        parent.asks_in(&["c", "d"], "subagent", &agent("builder"))["block"],
        json!(null)
    );
    blocked(
        &parent.asks_in(&["d", "c"], "subagent", &agent("builder")),
        "must end first",
    );
    assert_eq!(parent.asks("end_workflow", &json!({})), json!({}));
}

#[test]
fn the_parents_own_edits_are_blocked_until_the_run_is_over() {
    let project = TestProject::new();
    let (parent, file) = (project.in_loop(""), json!({ "path": "a" }));
    parent.reviews(CLEAN);
    for tool in ["write", "edit"] {
        blocked(&parent.asks(tool, &file), "may not change files itself");
        assert_eq!(
            project.parent("a child's own conversation").asks(tool, &file),
            json!({})
        );
    }
    assert_eq!(project.events("tool_refused")[0]["because"], "parent_edits");
    parent.ends();
    assert_eq!(parent.asks("write", &file), json!({}));
}

#[test]
fn a_phases_subagent_works_on_the_runs_own_files() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    for input in [
        json!({ "agent": "commentator", "worktree": true }),
        json!({ "workflow": true, "cwd": "../notes" }),
        json!({ "tasks": [{ "agent": "commentator", "cwd": "/" }] }),
    ] {
        blocked(&parent.asks("subagent", &input), "the run's own folder");
    }
    let launch = |folder| {
        parent.asks(
            "subagent_launch",
            &json!({ "agent": "commentator", "cwd": folder }),
        )
    };
    parent.asks("subagent", &json!({ "workflow": true }));
    blocked(&launch(&project.notes), "the run's own folder");
    assert_eq!(launch(&project.root), json!({}));
    let meddle = || project.write("README", "The reviewer's own idea.");
    let answer = parent.calls_while(
        &json!({ "agent": "commentator", "cwd": "." }),
        meddle,
        said(CLEAN),
    );
    has(&answer["instructions"], "runs again, since files changed");
    project.stands("loop/review", 0);
}

#[test]
fn a_review_is_repeated_after_a_file_that_came_and_went_but_not_for_an_editors_file() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.builds();
    let review_while = |code: &str| {
        let meanwhile = || drop(project.shell(&format!("sleep 0.05; {code}")));
        parent.calls_while(&agent("commentator"), meanwhile, said(CLEAN))
    };
    has(
        &review_while("echo x >shim.py; rm shim.py")["instructions"],
        "runs again, since files changed",
    );
    project.stands("loop/review", 0);
    review_while("echo x >.README.swp");
    assert_eq!(project.status()["rounds"]["loop/review"], 1);
}

#[test]
fn a_hosted_runs_change_is_for_the_user_to_commit() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.builds();
    parent.reviews(CLEAN);
    parent.ends();
    project
        .gatefold("apply r --branch feature")
        .exits(1)
        .says("may have edits of yours");
    project.shell("git add .; git commit -qm mine");
    project.gatefold("verify --commit HEAD").exits(0);
}

#[test]
fn three_blocking_waves_pause_with_one_notice_until_the_user_extends() {
    let project = TestProject::new();
    let (parent, wave) = (project.in_loop(""), json!({ "workflowScript": "…" }));
    let mut answers: Vec<_> = (0..3).map(|_| parent.calls(&wave, said(BLOCKING))).collect();
    for input in [
        &wave,
        &agent("builder"),
        &agent("commentator"),
        &json!({ "tasks": [agent("scout"), agent("builder")] }),
    ] {
        answers.push(parent.asks("subagent", input));
        blocked(answers.last().unwrap(), "/workflow extend 1");
    }
    answers.extend([
        parent.gets("unannounced", &wave, said(CLEAN)),
        parent.calls(&agent("scout"), said("Hm.")),
        parent.looks(),
        parent.stops(),
    ]);
    let notices: Vec<_> = answers
        .iter()
        .enumerate()
        .filter(|(_, answer)| !answer["notice"].is_null())
        .collect();
    assert_eq!(notices.iter().map(|(index, _)| *index).collect::<Vec<_>>(), [2]);
    has(&notices[0].1["notice"], "has used its 3 rounds");
    assert_eq!(
        (
            &answers.last().unwrap()["block"],
            &project.status()["waiting"][0]["kind"]
        ),
        (&json!(null), &json!("exhausted"))
    );
    project.stands("loop/review", 3);

    has(
        &parent.types("/workflow extend 2")["instructions"],
        "loop/build, round 4 of 5",
    );
    parent.reviews(CLEAN);
    project.stands("ready", 4);
}

#[test]
fn only_a_ready_run_ends_and_only_on_the_files_that_passed() {
    let project = TestProject::new();
    let parent = project.hosting("task", "");
    blocked(
        &parent.ends(),
        "Still to pass: plan, reuse, handoff, contest, loop.",
    );
    project.gatefold("end r").exits(1).says("not ready");
    [PLAN, "Nothing to reuse.", HANDOFF]
        .iter()
        .for_each(|text| drop(parent.writes(text)));
    parent.reviews(CLEAN);
    blocked(&parent.asks("subagent", &agent("builder")), "phases are over");
    project.write("late", "through a shell");
    blocked(&parent.ends(), "files have changed");
    project.shell("rm late");
    let ended = parent.ends();
    has(&ended["instructions"], "is completed");
    assert_eq!(
        (&ended["footer"], &project.status()["status"]),
        (&json!(""), &json!("completed"))
    );
    project.gatefold("end r").exits(0);
}

#[test]
fn a_ready_run_that_is_taken_from_its_host_does_not_complete_on_other_files() {
    let project = TestProject::new();
    let parent = project.hosting("loop", "");
    parent.writes(HANDOFF);
    parent.reviews(CLEAN);
    project.write("late", "through a shell");
    project
        .run(&["resume", "r", AGENT])
        .exits(0)
        .says("a change to the files reopens the run");
    assert!(project.calls().iter().any(|call| call.contains("review")));
    project.gatefold("verify r").exits(0);
}

#[test]
fn stopping_in_mid_phase_gets_the_next_step_a_bounded_number_of_times() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    for next in ["`gatefold-builder`", "`gatefold-commentator`"] {
        (0..3).for_each(|_| blocked(&parent.stops(), next));
        assert_eq!(parent.stops()["block"], json!(null));
        parent.builds();
    }
}

#[test]
fn the_user_can_have_a_late_change_reviewed_and_an_ignored_file_cannot_slip_in() {
    let project = TestProject::new();
    project.shell("echo '*.env' >.gitignore; echo old >k.env; git add -f k.env");
    let parent = project.in_loop("");
    project.shell("rm k.env");
    parent.reviews(CLEAN);
    blocked(&parent.asks("subagent", &agent("commentator")), "phases are over");
    project.write("k.env", "new");
    blocked(&parent.ends(), "/workflow retry");
    has(
        &parent.types("/workflow retry")["instructions"],
        "is in loop/build",
    );
    parent.reviews(CLEAN);
    parent.ends();
    project.stands("completed", 2);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_run_whose_outermost_mode_has_ended_says_so_to_a_late_call() {
    let project = TestProject::new();
    let parent = project.hosting("build-review", "");
    parent.builds();
    parent.reviews("WORKFLOW_REVIEW_STATUS: clean");
    blocked(&parent.asks("subagent", &agent("builder")), "phases are over");
}
