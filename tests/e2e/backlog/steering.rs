//! Adding and dropping tasks, and their limits.

use super::{project, tasks};
use crate::test_project::{eventually, is_alive};

#[test]
fn tasks_are_added_and_dropped_while_the_backlog_runs() {
    let project = project();
    project.put_note("builder-slow", "touch slow.txt; hold");
    let engine = project.start_backlog(&[&tasks("slow b:slow c")]);
    let builder = project.held();
    project.run(&["add", "r", "do d", "--id=d", "--after=c"]).exits(0);
    eventually("the added task has landed", || {
        project.states().ends_with("d landed")
    });
    for (command, words) in [
        ("drop r slow", "drop them together"),
        ("drop r c", "has ended"),
        ("drop r nobody", "no task \"nobody\""),
        ("add r again --id=C", "choose another id"),
        ("add r more --after=nobody", "no task \"nobody\""),
    ] {
        project.gatefold(command).exits(1).says(words);
    }
    project.gatefold("drop r slow b").exits(0);
    engine.finish().exits(0);
    assert!(!is_alive(builder));
    assert_eq!(project.states(), "slow dropped, b dropped, c landed, d landed");
    assert_eq!(
        (project.landed(), project.part_worktrees()),
        (vec!["c".into(), "d".into()], (0, 0))
    );
    project.gatefold("diff r --item slow").exits(0).says("slow.txt");
    project
        .gatefold("summary r")
        .exits(0)
        .says("dropped `slow, b`")
        .says("added the task `d`");
    project.gatefold("add r late").exits(1).says("continue r");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_persons_edit_in_a_dropped_tasks_worktree_goes_to_the_trash() {
    let project = project();
    project.backlog(&[&tasks("never"), "--input=rounds=1"]).exits(3);
    project.shell("cd .gatefold/worktrees/r+* && echo mine >notes.txt");
    project.gatefold("drop r never").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        project.shell("cat .gatefold/trash/*/worktree/notes.txt; git branch --list night"),
        "mine\n"
    );
}

#[test]
fn a_task_that_has_used_its_budget_waits_while_the_others_land() {
    let project = project();
    project.put_note(
        "builder-a",
        r#"touch a.txt; echo '{"cost_usd": 3, "input_tokens": 1}' >"$GATEFOLD_REPORT""#,
    );
    let waiting = project
        .backlog(&[&tasks("a b"), "--input=task_budget=usd=2"])
        .exits(3);
    waiting.says("$3.00").says("extend r w1 --budget usd=2");
    assert_eq!(project.states(), "a blocked, b landed");
    assert!(!project.roles().contains_key("commentator a"));
    project
        .gatefold("extend r --budget usd=2")
        .exits(0)
        .says("1 item");
    project
        .gatefold("extend r w1 --budget usd=2")
        .exits(0)
        .says("nothing was added");
    project.gatefold("extend r w9 --budget usd=2").exits(1).says("w9");
    assert!(project.events("budget_raised").is_empty());
    project.gatefold("resume r").exits(0).says("2 landed");
}

#[test]
fn a_call_is_stopped_at_its_tasks_time() {
    let project = project();
    project.put_note("builder-a", "hold");
    project
        .backlog(&[&tasks("a"), "--input=task_budget=time=1s"])
        .exits(3);
    assert_eq!(project.status()["waiting"][0]["kind"], "item_budget");
}

#[test]
fn no_more_tasks_have_worktrees_than_the_limit_and_cancelling_stops_them() {
    let project = project();
    for item in ["a", "b"] {
        project.put_note(&format!("builder-{item}"), "hold");
    }
    let engine = project.start_backlog(&[&tasks("a b c"), "--input=concurrency=2"]);
    eventually("two builders are at work", || project.roles().len() == 2);
    assert_eq!(
        (project.states(), project.part_worktrees()),
        ("a working, b working, c queued".into(), (2, 2))
    );
    engine.kill();
    project.shell("rm -rf .gatefold/worktrees/r+*");
    project.gatefold("cancel r").exits(0);
    assert_eq!(project.status()["status"], "cancelled");
}

#[test]
fn an_added_task_is_read_as_a_line_of_the_checklist() {
    let project = project();
    project.backlog(&[&tasks("never"), "--input=rounds=1"]).exits(3);
    project
        .run(&["add", "r", "- [ ] later: Do it (after NEVER)"])
        .exits(0);
    assert_eq!(project.states(), "never blocked, later held");
}
