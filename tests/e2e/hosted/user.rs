//! What only the user does, and which conversation it holds for.

use serde_json::json;

use super::parent::*;
use crate::test_project::*;

#[test]
fn a_slash_command_starts_a_run_with_its_goal_as_typed() {
    let project = TestProject::new();
    let goal = "resume \"uploads\" that don't finish;\n$(touch x) --id z";
    let started = project
        .parent("s")
        .types(&format!("/workflow-task --id=r --input 'rounds= 2' {goal}"));
    assert_eq!(
        (&started["footer"], &project.status()["goal"]),
        (&json!("● task · 2/6 plan"), &json!(goal))
    );
    has(&started["instructions"], "You are the architect");
    assert_eq!(
        (&project.status()["status"], &project.status()["host"]["session"]),
        (&json!("running"), &json!("s"))
    );
}

#[test]
fn a_wrong_slash_command_says_why_and_creates_nothing() {
    let project = TestProject::new();
    let before = files_under(&project.root);
    for (typed, why) in [
        ("/workflow-task", "goal is empty"),
        ("/workflow-task --input round=2 x", "`rounds`"),
        ("/workflow-task --input 'a=b x", "open quote"),
        ("/workflow-loop --help", "--input"),
        ("/workflow-task resume uploads", "if that was a goal"),
        ("/workflow-task --agent x goal", "--agent"),
        ("/workflow approve", "has no run"),
        ("/workflow aprove", "approve, reject"),
    ] {
        blocked(&project.parent("s").types(typed), why);
    }
    blocked(&project.parent("").types("/workflow-task x"), "has no id");
    for not_ours in ["/workflow-deploy x", "/workflows", "please type /workflow-task x"] {
        assert_eq!(project.parent("s").types(not_ours), json!({}));
    }
    assert_eq!(files_under(&project.root), before);
}

#[test]
fn each_conversation_sees_only_its_own_run() {
    let project = TestProject::new();
    let (first, second) = (project.in_loop(""), project.parent("../second"));
    second.types("/workflow-task --id other another goal");
    second.gets("1", &agent("commentator"), said(CLEAN));
    for stranger in [project.parent("third"), project.parent("")] {
        assert_eq!(stranger.asks("write", &json!({})), json!({}));
        assert_eq!(stranger.gets("2", &agent("commentator"), said(CLEAN)), json!({}));
        blocked(&stranger.writes(PLAN), "no Gatefold run");
    }
    project.stands("loop/build", 0);
    assert_eq!(
        (&first.looks()["footer"], &second.looks()["footer"]),
        (&json!("● loop · 3/3 loop"), &json!("● task · 2/6 plan"))
    );
}

#[test]
fn the_user_answers_and_approves_and_the_parent_can_do_neither() {
    let project = TestProject::new();
    let parent = project.hosting("quicktype", "");
    has(
        &parent.writes("Long or short?\n\nWORKFLOW_GRILLING_STATUS: questions")["notice"],
        "Long or short?",
    );
    assert_eq!(parent.stops()["block"], json!(null));
    has(&parent.types("Long, please.")["instructions"], "Long, please.");

    has(
        &parent.writes("A long flag.\n\nWORKFLOW_GRILLING_STATUS: ready")["notice"],
        "/workflow approve",
    );
    assert_eq!(parent.stops()["block"], json!(null));
    parent.types("yes, approved");
    blocked(&parent.writes(PLAN), "waits for the user");
    for command in [
        "gatefold approve r",
        "cd . && /bin/gatefold --store s 'approve' r",
        "echo {} | sh -c \"gatefold hook pi\"",
    ] {
        blocked(
            &parent.asks("bash", &json!({ "command": command })),
            "only the user",
        );
    }
    for command in [
        "gatefold status r",
        "cd gatefold && cargo run",
        "gatefold run --help",
        "grep 'gatefold approve' docs",
        "cat <<E\ngatefold run\nE",
    ] {
        assert_eq!(parent.asks("bash", &json!({ "command": command })), json!({}));
    }
    assert_eq!(project.status()["waiting"][0]["kind"], "approval");

    has(
        &parent.types("/workflow reject it's too long")["instructions"],
        "it's too long",
    );
    parent.writes("A short flag.\n\nWORKFLOW_GRILLING_STATUS: ready");
    assert_eq!(
        parent.types("/workflow-quicktype approve")["footer"],
        "● quicktype · 4/8 plan"
    );
    has(&json!(project.artifacts()["requirements.md"]), "A short flag.");
    assert_eq!(project.events("person_responded")[2]["by"], "tester");
}

#[test]
fn a_new_conversation_is_told_the_phase_the_round_and_the_files() {
    let project = TestProject::new();
    let parent = project.hosting("task", "");
    [PLAN, "Nothing to reuse.", HANDOFF]
        .iter()
        .for_each(|text| drop(parent.writes(text)));
    parent.reviews(BLOCKING);
    assert_eq!(parent.builds()["footer"], "● task · 6/6 loop");
    parent.asks_in(&["cut short"], "subagent", &agent("commentator"));

    let cleared = project.parent("cleared");
    has(
        &cleared.hook(json!({ "type": "session_start", "reason": "new" }))["notice"],
        "/workflow resume r",
    );
    project.shell("git clean -xfdq .gatefold");
    for answer in [
        cleared.types("/workflow-task resume"),
        cleared.hook(json!({ "type": "session_start", "reason": "resume" })),
    ] {
        for words in [
            "loop/review, round 2 of 3",
            "r/handoff.md",
            "r/loop-review-1.md",
            "`gatefold-commentator`",
            "add a flag",
        ] {
            has(&answer["instructions"], words);
        }
    }
    assert_eq!(project.artifacts()["loop-review-1.md"], BLOCKING);
    assert_eq!(
        parent.gets("cut short", &agent("commentator"), said(CLEAN)),
        json!({})
    );
    project.stands("loop/review", 1);
}

#[test]
fn a_message_reaches_the_next_brief_and_a_run_can_be_left_replaced_or_cancelled() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.types("/workflow tell Keep it \"short\".");
    has(
        &json!(project.read(".gatefold/runs/r/.brief.md")),
        "Keep it \"short\".",
    );
    blocked(&parent.types("/workflow status"), "running in loop/build");

    blocked(
        &parent.types("/workflow-loop reject too big"),
        "type /workflow reject",
    );
    for typed in ["/workflow leave", "/workflow-task --id other something else"] {
        parent.types(typed);
        assert_eq!(project.status()["status"], "queued");
        has(
            &parent.types("/workflow resume r")["instructions"],
            "is in loop/build",
        );
    }
    has(
        &parent.types("/workflow resume other")["notice"],
        "Run r is set aside",
    );
    parent.types("/workflow resume r");
    parent.asks("subagent", &agent("builder"));
    assert_eq!(parent.types("/workflow cancel")["footer"], "");
    assert_eq!(
        (
            project.status()["status"].clone(),
            parent.asks("write", &json!({}))
        ),
        (json!("cancelled"), json!({}))
    );
    blocked(&parent.types("/workflow resume r"), "it is cancelled");
}

#[test]
fn a_mode_that_commits_in_the_checkout_is_not_hosted() {
    let project = TestProject::new();
    let phases = "{ name = 'ask', approve = 'Go on?' }, { name = 'build', run = 'echo x >f', tools = 'write', commit = true }";
    project.start_mode(phases).finish().exits(3);
    project.put_note("m.toml", &format!("format = 1\nname = 'm'\nphase = [{phases}]"));
    let mode = project.notes.join("m.toml");
    for arguments in [&["resume", "r"][..], &["start", mode.to_str().unwrap(), "g"]] {
        project
            .run(&[arguments, &["--session", "s"]].concat())
            .exits(1)
            .says("your own edits could not be kept out");
    }
}
