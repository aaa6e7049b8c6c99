//! What a subagent call's result counts for.

use serde_json::{Value, json};

use super::parent::*;
use crate::test_project::*;

/// The verdict that a loop's first review comes to. None if it was no review.
fn verdict_of(input: Value, result: impl FnOnce(&TestProject) -> Value) -> Option<String> {
    let project = TestProject::new();
    project.in_loop("").calls(&input, result(&project));
    project.gatefold("verify r").exits(0);
    let reached = project.events("outcome_reached");
    let reviews: Vec<_> = reached
        .iter()
        .filter(|event| event["phase"] == "loop/review")
        .collect();
    assert!(reviews.len() <= 1 && project.status()["waiting"] == json!([]));
    reviews
        .first()
        .map(|event| event["outcome"]["name"].as_str().unwrap().to_owned())
}

fn with_details(text: &str, details: Value) -> Value {
    let mut result = said(text);
    result["details"] = details;
    result
}

#[test]
fn a_scripted_wave_is_one_round_whatever_else_the_call_has() {
    let wave = json!({ "workflowScript": "…", "agent": "builder", "tasks": [agent("builder")], "chain": [agent("builder")] });
    let pretty = |reviews: &[&str]| format!("{:#}", json!({ "reviews": reviews }));
    for (text, verdict) in [
        (pretty(&[CLEAN, CLEAN]), "clean"),
        (pretty(&[CLEAN, BLOCKING]), "blocking"),
        (pretty(&["Looks fine to me."]), "blocking"),
        (
            format!(
                "Workflow completed.\n\nReturn:\n{}\n\nCall trace:\n- run a: started",
                pretty(&[CLEAN])
            ),
            "clean",
        ),
    ] {
        assert_eq!(
            verdict_of(wave.clone(), |_| said(&text)).as_deref(),
            Some(verdict),
            "{text}"
        );
    }
}

#[test]
fn what_each_child_said_counts_and_not_what_the_script_returned() {
    let child = |reply: &str| json!({ "exitCode": 0, "finalOutput": reply });
    for input in [
        json!({ "workflow": true }),
        json!({ "tasks": [agent("commentator"), agent("commentator")] }),
    ] {
        for (details, verdict) in [
            (json!({ "results": [child(CLEAN), child(CLEAN)] }), Some("clean")),
            (
                json!({ "results": [child(CLEAN), child(BLOCKING)] }),
                Some("blocking"),
            ),
            (
                json!({ "results": [child(CLEAN), child("No verdict.")] }),
                Some("blocking"),
            ),
            (json!({ "results": [child(CLEAN), { "exitCode": 1 }] }), None),
            (
                json!({ "results": [{ "agent": "gatefold-builder", "finalOutput": CLEAN }] }),
                None,
            ),
            (
                json!({ "results": [], "workflowChildren": { "children": [] } }),
                None,
            ),
        ] {
            assert_eq!(
                verdict_of(input.clone(), |_| with_details(CLEAN, details.clone())).as_deref(),
                verdict,
                "{details}"
            );
        }
    }
}

#[test]
fn a_waves_artifact_has_each_review_and_the_log_the_deciding_line() {
    let project = TestProject::new();
    let usage = json!({ "input": 100, "cacheRead": 40, "output": 10 });
    let children = [CLEAN, BLOCKING].map(|reply| json!({ "finalOutput": reply, "usage": usage }));
    project.in_loop("").calls(
        &json!({ "workflow": true }),
        with_details("", json!({ "results": children })),
    );
    let review = &project.artifacts()["loop-review-1.md"];
    assert_eq!(
        (review.lines().nth(2), review.lines().nth(8)),
        (CLEAN.lines().last(), BLOCKING.lines().last())
    );
    project
        .gatefold("log r")
        .says("blocking in round 1 of 3 (line 9 of the reply)");
    assert_eq!(project.tokens(), tokens_of(2));
}

#[test]
fn a_receipt_is_read_from_its_file() {
    for (children, file, verdict) in [
        ("1 completed", "review.md", Some("clean")),
        ("1 failed", "review.md", None),
        ("1 completed", "missing.md", None),
        ("1 completed", "pipe", None),
    ] {
        let receipt = |project: &TestProject| {
            project.put_note("review.md", &CLEAN.replace('\n', "\r\n"));
            project.shell("mkfifo $NOTES/pipe");
            let text =
                format!("Delivered single subagent result via intercom.\nRun: 1\nChildren: {children}");
            with_details(
                &text,
                json!({ "results": [{ "artifactPaths": { "outputPath": project.notes.join(file) } }] }),
            )
        };
        assert_eq!(
            verdict_of(agent("commentator"), receipt).as_deref(),
            verdict,
            "{children}, {file}"
        );
    }
}

#[test]
fn a_failed_child_uses_no_round_however_often() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    let mut error = said(CLEAN);
    error["isError"] = true.into();
    let background = with_details("Started.", json!({ "asyncId": "1", "results": [] }));
    for result in [error.clone(), error.clone(), said(""), background] {
        has(
            &parent.calls(&agent("commentator"), result)["instructions"],
            "used no round",
        );
        project.stands("loop/review", 0);
    }
    parent.calls(&agent("builder"), error);
    project.stands("loop/build", 0);
}

#[test]
fn a_call_id_counts_once_also_in_a_later_conversation() {
    let project = TestProject::new();
    let (parent, review) = (project.in_loop(""), agent("commentator"));
    let repeat = |parent: &Parent, reply| {
        (0..2).for_each(|_| drop(parent.asks_in(&["same"], "subagent", &review)));
        (0..2).for_each(|_| drop(parent.gets("same", &review, said(reply))));
    };
    repeat(&parent, BLOCKING);
    project.stands("loop/build", 1);
    let later = project.parent("later");
    later.types("/workflow-loop resume");
    let head = project.status()["head"].clone();
    repeat(&later, CLEAN);
    assert_eq!(project.status()["head"], head);
}

#[test]
fn a_result_counts_even_if_its_call_was_not_announced() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.gets("1", &agent("builder"), said("Built."));
    project.stands("loop/review", 0);
    parent.gets("2", &agent("commentator"), said(CLEAN));
    project.stands("ready", 1);
}

#[test]
fn a_repeated_write_does_not_fill_the_next_phase() {
    let project = TestProject::new();
    let parent = project.hosting("task", "");
    let write = json!({ "type": "tool_execute", "toolName": "write_workflow_artifact", "toolCallId": "1", "input": { "content": PLAN } });
    (0..2).for_each(|_| has(&parent.hook(write.clone())["instructions"], "is in reuse"));
}

#[test]
fn secrets_are_masked_in_all_that_a_hook_records() {
    let mut project = TestProject::new();
    project.environment.insert("TOKEN", "hunter2-hunter2".into());
    let parent = project.hosting("loop", "--secret TOKEN");
    parent.writes(&format!("hunter2-hunter2\n\n{HANDOFF}"));
    parent.asks("write", &json!({ "content": "hunter2-hunter2" }));
    parent.calls(
        &json!({ "agent": "builder", "task": "hunter2-hunter2" }),
        said("hunter2-hunter2"),
    );
    assert_eq!(project.shell("grep -rl hunter2 . || true"), "");
    has(&json!(project.artifacts()["handoff.md"]), "[secret TOKEN]");
}

#[test]
fn a_password_from_a_private_file_is_masked_in_all_that_a_hook_records() {
    let project =
        TestProject::new().after("echo '*.yml' >>.git/info/exclude; echo 'password: madeup0001' >db.yml");
    let parent = project.hosting("loop", "");
    parent.writes(&format!("madeup0001\n\n{HANDOFF}"));
    project.shell("echo 'token: madeup0002' >new.json");
    parent.calls(
        &json!({ "agent": "builder", "task": "madeup0001 madeup0002" }),
        said("madeup0001 madeup0002"),
    );
    let export = project
        .gatefold("export r")
        .exits(0)
        .says("[secret in db.yml] [secret in new.json]");
    assert!(!export.stdout.contains("madeup"));
}

#[test]
fn an_ignored_file_that_a_subagent_destroys_is_in_the_trash() {
    let project = TestProject::new().after("echo '*.txt' >>.git/info/exclude; echo mine | tee a.txt >b.txt");
    let parent = project.in_loop("");
    parent.calls_while(
        &json!({ "agent": "builder", "task": "t" }),
        || _ = project.shell("rm a.txt; echo other >b.txt"),
        said("built"),
    );
    assert_eq!(project.shell("cat .gatefold/trash/*/*/*.txt"), "mine\nmine\n");
    project.gatefold("status r").says("a.txt").says("b.txt");
}

#[test]
fn an_ignored_file_is_also_kept_from_a_call_outside_the_phases_or_without_a_result() {
    let project = TestProject::new().after("echo '*.txt' >>.git/info/exclude; echo first >a.txt");
    let parent = project.in_loop("");
    parent.calls_while(
        &json!({ "agent": "scout", "task": "t" }),
        || _ = project.shell("rm a.txt"),
        said("tidied"),
    );
    project.gatefold("status r").says("a.txt");
    parent.asks("subagent", &json!({ "agent": "builder", "task": "t" }));
    project.shell("echo second >b.txt");
    parent.asks("subagent", &json!({ "agent": "builder", "task": "t" }));
    project.shell("rm b.txt");
    project.gatefold("cancel r").exits(0);
    assert_eq!(
        project.shell("cat .gatefold/trash/*/*/*.txt | sort; find .git -name kept"),
        "first\nsecond\n"
    );
}

#[test]
fn a_subagents_git_clean_leaves_what_was_in_the_trash() {
    let project =
        TestProject::new().after("echo '*.txt' >>.git/info/exclude; echo first >a.txt; echo second >b.txt");
    let parent = project.in_loop("");
    project.shell("mkdir -p .gatefold/trash/old-deleted-1/worktree; echo third >.gatefold/trash/old-deleted-1/worktree/c.txt");
    for code in ["rm a.txt", "git clean -fdxq", "rm -r .gatefold"] {
        parent.calls_while(
            &json!({ "agent": "scout", "task": "t" }),
            || _ = project.shell(code),
            said("tidied"),
        );
    }
    assert_eq!(
        project.shell("cat .gatefold/trash/*/*/*.txt | sort"),
        "first\nsecond\nthird\n"
    );
    project.gatefold("gc").exits(0);
    parent.calls_while(&json!({ "agent": "scout", "task": "t" }), || (), said("looked"));
    assert_eq!(project.shell("ls .gatefold/trash"), "");
}

#[test]
fn a_driver_leaves_the_copies_that_a_subagent_still_needs() {
    let project = TestProject::new().after("echo '*.txt' >>.git/info/exclude; echo mine >a.txt");
    let parent = project.in_loop("");
    let work = || {
        project.gatefold("resume r");
        project.shell("rm a.txt");
    };
    parent.calls_while(&json!({ "agent": "scout", "task": "t" }), work, said("tidied"));
    assert_eq!(project.shell("cat .gatefold/trash/*/*/a.txt"), "mine\n");
}
