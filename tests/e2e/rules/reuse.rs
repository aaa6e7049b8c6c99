//! `cache` and `collect`.

use serde_json::json;

use crate::test_project::*;

const CACHED: &str =
    "{ name = 'a', agent = 'x', tools = 'read', prompt = '{{ goal }}', cache = true, artifact = 'a' }";

#[test]
fn a_second_run_reuses_a_result_and_another_prompt_agent_or_tree_does_not() {
    let project = TestProject::new();
    let mode = project.mode(CACHED);
    let calls_after = |id: &str, goal: &str, agent: &str| {
        project.run(&["run", &mode, goal, "--id", id, agent]).exits(0);
        project.calls().len()
    };
    assert_eq!(
        [calls_after("first", "g", AGENT), calls_after("r", "g", AGENT)],
        [1, 1]
    );
    let from = project.events("call_ended")[0]["reused"].clone();
    project
        .gatefold("log r")
        .says(&format!("from event {} of run first", from[1]));
    project
        .gatefold(&format!("show first {}", from[1]))
        .says("a says 1");
    assert_eq!(
        (
            project.artifacts()["a"].as_str(),
            &project.status()["usage"]["cost_usd"]
        ),
        ("a says 1\n", &json!(0.0))
    );

    assert_eq!(calls_after("prompt", "another goal", AGENT), 2);
    assert_eq!(calls_after("agent", "g", &format!("{AGENT} other")), 3);
    project.write("README", "Edited.");
    assert_eq!(calls_after("tree", "g", AGENT), 4);

    // The run that reused a result has its own copy.
    project.shell("git checkout -q README; $GATEFOLD delete first; $GATEFOLD gc; $GATEFOLD verify r; rm -r .git/gatefold/index");
    assert_eq!(calls_after("later", "g", AGENT), 4);
    project.gatefold("delete later").exits(0);
    project.gatefold("delete r").exits(0);
    assert_eq!(calls_after("anew", "g", AGENT), 5);
}

#[test]
fn only_a_pass_is_reused_in_git_and_outside_it() {
    let counted =
        |status| format!("{{ name = 'a', run = 'echo >>$NOTES/calls; exit {status}', cache = true }}");
    for (project, status, calls) in [
        (TestProject::new(), 0, 1),
        (TestProject::new(), 1, 2),
        (TestProject::without_git("plain"), 0, 1),
    ] {
        (0..2).for_each(|_| drop(project.run(&["run", &project.mode(&counted(status)), "g"])));
        assert_eq!(project.calls().len(), calls);
    }
}

#[test]
fn a_folder_is_recorded_as_the_last_call_left_it_without_links_or_secrets() {
    let mut project = TestProject::new();
    project.environment.insert("TOKEN", "hunter2-hunter2".into());
    let phases = r#"{ name = 'a', collect = 'out', secrets = ['TOKEN'], on.fail = 'a', max_rounds = 2, run = '''
        cd "$GATEFOLD_ARTIFACTS"; rm -rf out; mkdir out; echo "$TOKEN" >"out/$GATEFOLD_ROUND"; ln -s "$NOTES/agent.sh" out/link
        touch out/.hidden; [ "$GATEFOLD_ROUND" = 2 ]''' }"#;
    project.run_mode(phases).exits(0);
    assert_eq!(project.gatefold("show r").stdout, "out/2\n");
    assert_eq!(project.gatefold("show r --json").json()[0]["name"], "out/2");
    assert_eq!(
        project.shell("grep -rl hunter2 . || true; ls .gatefold/runs/r/out"),
        "2\nlink\n"
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn files_past_the_limit_fail_the_attempt() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'a', collect = 'out', attempts = 1, run = 'cd $GATEFOLD_ARTIFACTS; mkdir out; seq 9999 >out/big' }");
    project
        .run(&["run", &mode, "g", "--limits=text=10KiB"])
        .exits(3)
        .says("cannot be recorded: their size is past the `text` limit");
}

#[test]
fn a_command_is_not_reused_if_it_changed_the_files_or_the_artifacts_are_others() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'a', run = 'touch made', cache = true }");
    for _ in 0..2 {
        project.run(&["run", &mode, "g"]).exits(0);
        project.shell("rm made");
    }
    let mode = project.mode(
        "{ name = 'a', write = '{{ goal }}', artifact = 'a' }, { name = 'b', run = '! grep bad $GATEFOLD_ARTIFACTS/a', cache = true }",
    );
    project.run(&["run", &mode, "good"]).exits(0);
    project.run(&["run", &mode, "bad"]).exits(3);
}
