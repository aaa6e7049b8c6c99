//! Fan-outs with real processes.

use serde_json::json;

use crate::test_project::*;

/// Notes how many are at work, and fails the item that is named in the file `failing`.
const HUNDRED: &str = r#"{ name = 'each', for_each = 'range(100)', concurrency = 4, artifact = 'out/{{ item }}', run = '''
    cd "$NOTES"; mkdir -p live; touch "live/$GATEFOLD_ITEM"; ls live | wc -l >>widths; echo "$GATEFOLD_ITEM" >>calls
    sleep "0.0$((GATEFOLD_ITEM * 7 % 10))"; rm "live/$GATEFOLD_ITEM"; ! grep -qsx "$GATEFOLD_ITEM" failing''' }"#;

fn assert_each_ran_once_and_four_at_most_together(project: &TestProject, besides: &[u32]) {
    let mut calls: Vec<u32> = project.calls().iter().map(|item| item.parse().unwrap()).collect();
    let mut expected: Vec<_> = (0..100).chain(besides.iter().copied()).collect();
    [&mut calls, &mut expected]
        .into_iter()
        .for_each(|items| items.sort_unstable());
    assert_eq!(calls, expected);
    let widest = project
        .note("widths")
        .lines()
        .map(|width| width.trim().parse::<u32>().unwrap())
        .max()
        .unwrap();
    assert!((2..=4).contains(&widest), "{widest}");
    assert_eq!(
        (project.artifacts().len(), &project.status()["status"]),
        (100, &json!("completed"))
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn killed_half_way_no_finished_item_runs_again() {
    let project = TestProject::new();
    let engine = project.start_mode(HUNDRED);
    eventually("half have run", || project.calls().len() >= 50);
    engine.kill();
    assert_eq!(project.status()["status"], "interrupted");
    project.gatefold("resume").exits(0);
    assert_each_ran_once_and_four_at_most_together(&project, &[]);
}

#[test]
fn retry_runs_only_the_item_that_failed() {
    let project = TestProject::new();
    project.put_note("failing", "3\n");
    project
        .run_mode(HUNDRED)
        .exits(3)
        .says("each[3] gave `fail`")
        .says("each: 99 of 100 done");
    assert_eq!(project.status()["waiting"][0]["item"], "3");
    project.put_note("failing", "");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume").exits(0);
    assert_each_ran_once_and_four_at_most_together(&project, &[3]);
}

#[test]
fn any_item_is_safe_as_a_path_and_arrives_as_it_is() {
    let items = [
        "../up",
        "/etc/x",
        "a/b",
        "a%2Fb",
        ".",
        "..",
        ".git",
        "-rf",
        "two words",
        "данные 数据",
        "$(touch x)",
        "a\nb",
    ];
    let project = TestProject::new();
    let phase = "name = 'a'\nfor_each = 'inputs.items'\nrun = 'printf %s \"$GATEFOLD_ITEM_VALUE\"'\nartifact = 'out/{{ item }}'";
    project.put_note(
        "m.toml",
        &format!("format = 1\nname = 'm'\ninputs.items = []\n[[phase]]\n{phase}"),
    );
    project
        .run(&[
            "run",
            "../notes/m.toml",
            "g",
            "--id=r",
            "--input",
            &format!("items={}", json!(items)),
        ])
        .exits(0);
    let folder = project.root.join(".gatefold/runs/r/out");
    let files = files_under(&folder);
    assert!(files.iter().all(|file| file.parent() == Some(&folder)) && folder.join("данные 数据").exists());
    let texts: std::collections::BTreeSet<_> = files
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    assert_eq!(
        (texts, project.shell("git status --short")),
        (items.map(str::to_owned).into(), String::new())
    );
}

#[test]
fn three_gates_are_answered_out_of_order_and_one_twice() {
    let project = TestProject::new();
    project
        .run_mode("{ name = 'ok', for_each = \"['a', 'b', 'c']\", approve = '{{ item }}?' }")
        .exits(3);
    project.gatefold("approve r").exits(1).says("name one by its id");
    project.gatefold("approve r w3").exits(0);
    project
        .gatefold("approve r w3")
        .exits(0)
        .says("nothing was recorded");
    project
        .gatefold("reject r w3 --reason no")
        .exits(1)
        .says("a different response");
    project.gatefold("approve r w1").exits(0);
    project.gatefold("resume").exits(3).says("w2: ok[b]");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume").exits(0);
}

#[test]
fn a_wave_of_reviewers_is_one_round_that_any_of_them_blocks() {
    let project = TestProject::new().hook(r#"[ "$GATEFOLD_ITEM" = 2 ] || CLEAN_ROUND=1"#);
    project
        .run(&[&TASK[..], &["--input=reviewers=3"]].concat())
        .exits(0);
    let (artifacts, reviews) = (
        project.artifacts(),
        project
            .calls()
            .iter()
            .filter(|call| call.contains("review"))
            .count(),
    );
    assert_eq!(
        (reviews, &project.status()["rounds"]["loop/review"]),
        (6, &json!(2))
    );
    assert_eq!(artifacts["loop-review-1.md"].matches("STATUS: ").count(), 3);
    assert!(artifacts["loop-complete.md"].contains("after 2 rounds"));
    project.was_shown("loop-build-2", &["## 2 (blocking)", "## 3\n"], &[]);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_wave_of_researchers_gives_the_planner_all_their_notes() {
    let project = TestProject::new().hook(r#"GATEFOLD_ROUND=2; echo "notes of $GATEFOLD_ITEM""#);
    project
        .run(&["run", "prototype", "g", "--id=r", AGENT, "--input=researchers=2"])
        .exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume").exits(0);
    project.was_shown("plan-1", &["notes of 1", "notes of 2"], &[]);
}

#[test]
fn a_fan_out_past_the_limit_is_refused_with_its_name() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'a', for_each = 'range(4)', write = 'x' }");
    project.run(&["run", &mode, "g", "--limits=items=4"]).exits(0);
    project
        .run(&["run", &mode, "g", "--limits=items=3"])
        .exits(3)
        .says("past the `items` limit of 3");
}
