//! Where a backlog's tasks come from.

use serde_json::json;

use super::{project, tasks};

const CHECKLIST: &str = "# This week

Notes that are no task.

- [x] old: Done already
- [ ] **db**: Add the table (after old)
  - [ ] with an index
- [ ] fix: a crash (after the release)
-[ ] fix: another crash (Depends on #3 and DB)
* Later
  1. [ ] docs: Describe it
     after: 4
";

#[test]
fn a_checklist_is_read_as_people_write_it() {
    let project = project();
    let mode = project.mode("{ name = 'show', write = '{{ inputs.tasks | tojson }}', artifact = 'tasks' }");
    project.shell("printf '\\ninputs.tasks.type = \"tasks\"' >>~/m.toml");
    let expected = json!([
        { "id": "db", "goal": "**db**: Add the table\n  - [ ] with an index", "after": [] },
        { "id": "3", "goal": "fix: a crash (after the release)", "after": [] },
        { "id": "4", "goal": "fix: another crash", "after": ["3", "db"] },
        { "id": "docs", "goal": "docs: Describe it", "after": ["4"] },
    ]);
    let plain =
        json!([{ "id": "1", "goal": "One", "after": [] }, { "id": "2", "goal": "Two", "after": ["1"] }]);
    let mut shared_brackets = plain.clone();
    shared_brackets[1]["goal"] = "Two (big, after 1; see #12)".into();
    let mut with_open_fence = plain.clone();
    with_open_fence[0]["goal"] = "One\n  ```".into();
    let code = "Use\n  ```go\n  []string{}\n  ```";
    let with_code = json!([{ "id": "1", "goal": code, "after": [] }]);
    let alone = |goal: &str| json!([{ "id": "1", "goal": goal, "after": [] }]);
    let kept = [
        "Sum\n  ```\n  after: 2\n  ```",
        "Limit before: 3, after: 1",
        "Use `items(first: 10, after: cursor)`",
        "Use\n\n      []string{}",
    ];
    let kept = kept.map(|goal| (format!("- [ ] {goal}"), alone(goal)));
    let saved = format!("\u{feff}\r\n{}", CHECKLIST.replace('\n', "\r\n"));
    for (id, (list, expected)) in [
        (CHECKLIST, &expected),
        (&saved, &expected),
        (&format!("- [ ] {code}"), &with_code),
        ("-[ ] One\n  ```\n-[ ] Two (after 1)", &with_open_fence),
        ("1. One\n2. Two (after 1)", &plain),
        (
            "- [  ] One\n- [\u{a0}] Two\n  Depends on 1\n- [ ] ~~Three~~",
            &plain,
        ),
        ("- One\n- Two (big, after 1; see #12)", &shared_brackets),
        (
            "1. [ ] One\n2. [] Two (after 1)\n3. [ ] ~~Three~~\n4. [ ] d: ~~Four~~",
            &plain,
        ),
    ]
    .into_iter()
    .chain(kept.iter().map(|(list, expected)| (list.as_str(), expected)))
    .enumerate()
    {
        project.write("TODO.md", list);
        project
            .run(&[
                "run",
                &mode,
                "g",
                "--input-file=tasks=TODO.md",
                &format!("--id=r{id}"),
            ])
            .exits(0);
        assert_eq!(project.gatefold(&format!("show r{id} tasks")).json(), *expected);
    }
}

#[test]
fn a_list_that_cannot_be_worked_through_is_refused_before_anything_is_made() {
    let project = project();
    let written = |list: &str| format!("--input=tasks={list}");
    for (flag, words) in [
        (tasks("a:c b:a c:b"), "in a cycle: a → c → b → a"),
        (tasks("a:a"), "in a cycle"),
        (tasks("login b:logn"), "did you mean `login`"),
        (tasks("a A"), "two tasks have the id"),
        (tasks("$(x)"), "cannot be a task's id"),
        (
            written(r#"[{"goal": "g", "needs": ["a"]}]"#),
            "only `id`, `goal` and `after`",
        ),
        (written(r#"[{"id": "a"}]"#), "has no goal"),
        (written(r#"[{"id": "a", "#), "malformed"),
        (
            written("- [ ] One (after lunch)"),
            "\"lunch\", which is no task's id",
        ),
        (written("- [x] One"), "ticked off"),
        (
            written("- [ ] One\n  ```\ncode\n  ```\n- [ ] Two"),
            "line 4 begins a block of code",
        ),
        (written("- [ ] One\n<details>\n- [ ] Two"), "line 2 begins HTML"),
        (written("1. One\n<details>\n2. Two"), "line 2 begins HTML"),
        (written("- [ ] One\n<!--\n- [ ] Two"), "line 2 begins a comment"),
        (
            written("- [ ] One\n\nLater:\n\n\t- [ ] Two"),
            "line 5 is indented",
        ),
        (written("TODO.md"), "--input-file"),
        ("--input-file=tasks=/dev/null".into(), "/dev/null is empty"),
        ("--input=task_budget=lots".into(), "task_budget"),
    ] {
        project.backlog(&[&flag]).exits(2).says(words);
    }
    assert_eq!(project.shell("git branch --list night; ls -A"), ".git\nREADME\n");
}

#[test]
fn without_tasks_a_planner_writes_the_list_and_a_person_can_edit_it() {
    let project = project();
    project.put_note("planner-", r#"printf '%s\n' "- [ ] a: One (after $([ $GATEFOLD_ROUND = 1 ] && echo a || echo b))" '- [ ] b: Two' ''"#);
    project.backlog(&[]).exits(3).says("a: One (after b)");
    project.was_shown("planner-", &["in a cycle"], &[]);
    project
        .run(&["add", "r", "early"])
        .exits(1)
        .says("not working through a list");
    project.shell("echo '- [ ] c: Mine (after a)' >>.gatefold/worktrees/r/.gatefold/runs/r/tasks.md");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.landed(), ["b: Two", "a: One", "c: Mine"]);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_follow_up_plans_its_own_goal_and_keeps_what_has_landed() {
    let project = project();
    project.backlog(&[&tasks("a never"), "--input=rounds=1"]).exits(3);
    project.gatefold("cancel r").exits(0);
    assert_eq!(project.states(), "a landed, never unfinished");
    project.put_note("planner-", "printf '%s\\n\\n' '- [ ] b: More'");
    project
        .gatefold("continue r more --id=f")
        .exits(3)
        .says("b: More");
    project.gatefold("approve f").exits(0);
    project.gatefold("resume f").exits(0);
    assert_eq!(project.shell("git diff --name-only HEAD night"), "a.txt\nb.txt\n");
    project.assert_each_commit_passes();
    project.gatefold("delete r").exits(0);
    assert_eq!(project.part_worktrees(), (0, 0));
}

#[test]
fn a_list_past_the_limit_is_refused_before_the_run_starts() {
    let project = project();
    project
        .backlog(&[&tasks("a b c"), "--limits=items=2"])
        .exits(2)
        .says("`items` limit");
    assert_eq!(project.gatefold("runs --json").json(), json!([]));
}
