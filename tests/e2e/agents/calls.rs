//! Agents and commands that misbehave.

use serde_json::json;

use crate::test_project::*;

/// Starts one process that ignores SIGTERM, and one that also leaves the process group and drops its environment.
const STUBBORN: &str = r#"
    stubborn='trap "" TERM; echo $$ >>"$0/stubborn"; while [ -d "$0" ]; do sleep 0.1; done'
    sh -c "$stubborn" "$NOTES" &
    if command -v setsid >/dev/null; then (env -i setsid sh -c "$stubborn" "$NOTES" &); else sh -c "$stubborn" "$NOTES" & fi
    until [ "$(cat "$NOTES/stubborn" 2>/dev/null | wc -l)" -eq 2 ]; do sleep 0.02; done
"#;

fn stubborn_survivors(project: &TestProject) -> usize {
    let pids: Vec<u32> = project
        .note("stubborn")
        .lines()
        .map(|pid| pid.parse().unwrap())
        .collect();
    assert_eq!(pids.len(), 2);
    pids.into_iter().filter(|pid| is_alive(*pid)).count()
}

#[test]
fn a_call_learns_its_place_from_the_environment() {
    let project =
        TestProject::new().hook(r#"{ pwd; env | grep ^GATEFOLD_ | sort; } >"$NOTES/env-$GATEFOLD_ROLE""#);
    project.write("deep/er/file", "");
    project.shell(r#"cd deep/er && GATEFOLD_INPUT_STALE=x "$GATEFOLD" run task g --id r --input rounds=5 --agent-cmd 'sh "$NOTES/agent.sh"'"#);
    let (seen, project) = (project.note("env-commentator"), project.root.display());
    let expected = format!(
        "{project} GATEFOLD_RUN=r GATEFOLD_PHASE=loop/review GATEFOLD_ROLE=commentator GATEFOLD_ROUND=2 GATEFOLD_ATTEMPT=1 \
         GATEFOLD_CALL=r/loop.1/review.2/1 GATEFOLD_INPUT_ROUNDS=5 GATEFOLD_ARTIFACTS={project}/.gatefold/runs/r"
    );
    expected
        .split(' ')
        .for_each(|line| assert!(seen.lines().any(|seen| seen == line), "{line} is not in\n{seen}"));
    assert!(!seen.contains("STALE"));
}

#[test]
fn an_agent_that_hangs_or_says_nothing_opens_no_later_phase() {
    for (misbehaviour, complaint) in [
        ("hold", "timeout"),
        ("exit 0", "empty"),
        ("echo broke >&2; exit 7", "status 7: broke"),
    ] {
        let project = TestProject::new().hook(misbehaviour);
        let timeout = if misbehaviour == "hold" { "300ms" } else { "1h" };
        let call =
            format!("{{ name = 'a', agent = 'x', prompt = 'p', timeout = '{timeout}', attempts = 1 }}");
        project
            .run_mode(&format!("{call}, {{ name = 'b', run = 'touch opened' }}"))
            .exits(3)
            .says(complaint)
            .says("gatefold retry r w1");
        let status = project.status();
        assert_eq!(
            json!([status["waiting"][0]["kind"], status["rounds"]]),
            json!(["error", {}])
        );
        assert!(!project.root.join("opened").exists());
    }
}

#[test]
fn retry_after_fixing_is_a_real_new_attempt_and_old_errors_are_old() {
    let project = TestProject::new()
        .hook(r#"[ -e "$NOTES/fixed" ] || { echo "no licence $GATEFOLD_ATTEMPT" >&2; exit 1; }"#);
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 2 }")
        .exits(3)
        .says("no licence 2");
    project.gatefold("resume").exits(3);
    project.put_note("fixed", "");
    project.gatefold("retry r").exits(0);
    assert!(!project.status().to_string().contains("no licence"));
    let resumed = project.gatefold("resume").exits(0).says("attempt 3");
    assert!(!resumed.stderr.contains("no licence"));
    assert_eq!(project.calls(), ["r/a.1/1"; 3]);
    project
        .gatefold("log r")
        .says("attempt 1 failed")
        .says("no licence 1");
}

#[test]
fn a_result_is_kept_and_what_holds_its_stdout_is_reaped() {
    let project = TestProject::new().hook(STUBBORN);
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p', artifact = 'a' }")
        .exits(0);
    assert_eq!(
        (project.artifacts()["a"].as_str(), stubborn_survivors(&project)),
        ("a says 1\n", 0)
    );
}

#[test]
fn cancel_returns_only_once_every_descendant_has_stopped() {
    for with_driver in [true, false] {
        let project = TestProject::new().hook(&format!("{STUBBORN}\nhold"));
        let engine = project.start(&TASK);
        let agent = project.held();
        let engine = with_driver.then_some(engine);
        assert_eq!(stubborn_survivors(&project), 2);
        project.gatefold("cancel r").exits(0);
        assert_eq!((stubborn_survivors(&project), is_alive(agent)), (0, false));
        assert_eq!(project.status()["status"], "cancelled");
        engine.map(|engine| engine.finish().exits(1).says("cancelled"));
        project.gatefold("resume r").exits(1);
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn an_endless_reply_is_refused_and_long_output_keeps_its_head_and_tail() {
    let mut project = TestProject::new().hook("yes");
    project
        .environment
        .insert("GATEFOLD_LIMITS", "text=100KiB".into());
    let phases = "{ name = 'noisy', run = 'echo first; seq 100000; echo last >&2', artifact = 'out' }, \
                  { name = 'a', agent = 'x', prompt = 'p', attempts = 1 }";
    project
        .run_mode(phases)
        .exits(3)
        .says("the reply is past the `text` limit of 100.0 KiB");
    let output = &project.artifacts()["out"];
    assert!(
        output.starts_with("first\n1\n") && output.contains("left out") && output.ends_with("100000\nlast\n")
    );
    assert!((100_000..=102_400).contains(&output.len()));
}

#[test]
fn a_reply_of_exactly_the_limit_is_taken() {
    for (bytes, code) in [(4096, 0), (4097, 3)] {
        let mut project = TestProject::new().hook(&format!("yes | head -c {bytes}; exit"));
        project.environment.insert("GATEFOLD_LIMITS", "text=4KiB".into());
        project
            .run_mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }")
            .exits(code);
    }
}

#[test]
fn a_persons_commands_are_refused_inside_a_call() {
    let project = TestProject::new();
    project.run_mode("{ name = 'ok', approve = '?' }").exits(3);
    let inside = format!(
        r#"--agent-cmd=for words in "approve r" "settle r --outcome approved --reason x" "cancel r" "resume r"; do
               "{GATEFOLD}" $words 2>&1; done; "{GATEFOLD}" status r"#
    );
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', artifact = 'a' }");
    project.run(&["run", &mode, "g", "--id=sly", &inside]).exits(0);
    assert_eq!(
        project
            .gatefold("show sly a")
            .says("waiting in ok")
            .stdout
            .matches("only a person may")
            .count(),
        4
    );
}
