//! Killing the engine.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::test_project::*;

const CHECK: &str = r#"--input=check=echo "$GATEFOLD_CALL" >>"$NOTES/calls"; [ "$GATEFOLD_ROUND" != 2 ]"#;

/// Lets the engine print some lines of its trace, then kills it a moment later. Counting lines spreads the kills
/// over the whole of its life on a fast machine and a slow one alike. Returns the trace, or None if the engine
/// was done first.
pub(crate) fn kill_at(
    project: &TestProject,
    arguments: &[&str],
    lines: usize,
    pause: Duration,
) -> Option<String> {
    let mut engine = Running::start(
        project
            .program(GATEFOLD)
            .args(arguments)
            .env("GATEFOLD_TRACE", "trace"),
    );
    let mut trace = BufReader::new(engine.child().stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut seen: Vec<String> = trace.by_ref().take(lines).collect();
    std::thread::sleep(pause);
    engine.signal(Signal::KILL);
    seen.extend(trace);
    let ran = engine.finish();
    assert!(matches!(ran.code, None | Some(0 | 3)), "{}", seen.join("\n"));
    ran.code.is_none().then(|| seen.join("\n"))
}

#[test]
fn random_kills_change_no_result_and_repeat_no_call() {
    let start = [&TASK[..], &[CHECK]].concat();
    let result = |project: &TestProject| {
        (
            project.artifacts(),
            project.status()["rounds"].clone(),
            project.calls(),
            project.read("built.txt"),
        )
    };
    let undisturbed = TestProject::new();
    undisturbed.run(&start).exits(0);
    let expected = result(&undisturbed);
    assert_eq!(expected.1["loop/review"], 2);

    let mut random = fastrand::Rng::with_seed(2);
    let (mut kills, mut while_opening, mut adopted) = (0, 0, 0);
    let wanted = wanted_kills();
    while kills < wanted || while_opening < wanted / 10 || adopted < wanted / 10 {
        let project = TestProject::new();
        let mut has_begun = false;
        loop {
            // The first line says that the store is being opened.
            let (lines, micros) = if random.u8(..4) == 0 {
                (1, random.u64(..3000))
            } else {
                (random.usize(..30), random.u64(..12_000))
            };
            let arguments = if has_begun { &["resume"][..] } else { &start };
            let Some(trace) = kill_at(&project, arguments, lines, Duration::from_micros(micros)) else {
                break;
            };
            kills += 1;
            while_opening +=
                usize::from(trace.contains("opening the store") && !trace.contains("the store is open"));
            has_begun = has_begun || project.gatefold("status r").code == Some(0);
        }
        assert_eq!(result(&project), expected, "after {kills} kills");
        assert_eq!(project.status()["status"], "completed");
        project.gatefold("verify r").exits(0);
        assert!(
            kills < 10 * wanted,
            "only {adopted} of {kills} kills came during a call"
        );
        adopted += project
            .events("call_ended")
            .iter()
            .filter(|event| event["adopted"] == true)
            .count();
    }
}

#[test]
fn engines_that_share_a_store_lose_and_double_nothing_while_each_is_killed() {
    let project = TestProject::without_git("shared");
    let mode = project.mode(r#"{ name = "a", run = 'echo $GATEFOLD_CALL >>"$NOTES/calls"', max_rounds = 30, on = { pass = "a", exhausted = "end" } }"#);
    std::thread::scope(|threads| {
        for seed in 0..4 {
            let (project, mode, id) = (&project, &mode, format!("run-{seed}"));
            threads.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                loop {
                    let has_begun = project.run(&["status", &id]).code == Some(0);
                    let arguments = if has_begun {
                        &["resume", &id][..]
                    } else {
                        &["run", mode, "g", "--id", &id]
                    };
                    if kill_at(
                        project,
                        arguments,
                        random.usize(..25),
                        Duration::from_micros(random.u64(..5000)),
                    )
                    .is_none()
                    {
                        return project.run(&["verify", &id]).exits(0);
                    }
                }
            });
        }
    });
    let calls = project.calls();
    assert_eq!(
        (
            calls.len(),
            calls.iter().collect::<std::collections::BTreeSet<_>>().len()
        ),
        (120, 120)
    );
}

#[test]
fn a_run_killed_in_round_two_is_interrupted_at_once_and_goes_on_in_round_two() {
    let project = TestProject::new().holding("loop/review 2");
    let engine = project.start(&TASK);
    project.held();
    assert_eq!(project.status()["status"], "running");
    engine.kill();
    let status = project.status();
    assert_eq!(
        json!([status["status"], status["phase"], status["round"]]),
        json!(["interrupted", "loop/review", 2])
    );
    assert_eq!(
        json!([status["rounds"]["loop/review"], status["next"]]),
        json!([1, ["gatefold resume r"]])
    );

    // The agent is still at work, so this driver attaches to it.
    let resumed = project.start(&["resume", "r"]);
    eventually("the run is resumed", || project.events("run_resumed").len() == 1);
    project.release();
    resumed.finish().exits(0).says("adopted");
    assert_eq!(
        (
            project.status()["rounds"]["loop/review"].as_u64(),
            project.calls().len()
        ),
        (Some(2), 7)
    );
}

#[test]
fn an_adopted_review_speaks_of_the_files_as_they_were_when_it_ended() {
    let project = TestProject::new().holding("loop/review 2");
    let engine = project.start(&TASK);
    project.held();
    engine.kill();
    project.release();
    eventually("the supervisor is done", || {
        project
            .shell("ls .git/gatefold/calls/r/*")
            .contains("result.json")
    });
    project.write("README", "Edited while nothing ran.\n");
    project.gatefold("resume").exits(0).says("passed on other files");
    assert_eq!(project.status()["rounds"]["loop/review"], 3);
}

#[test]
fn a_call_that_died_with_its_supervisor_is_cleared_away_and_tried_again() {
    let project = TestProject::new().hook(r#"[ $GATEFOLD_ATTEMPT != 1 ] || hold"#);
    let supervisor = r#"--agent-cmd=echo $PPID >"$NOTES/supervisor"; sh "$NOTES/agent.sh""#;
    let engine = project.start(&[
        "run",
        &project.mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }"),
        "g",
        "--id=r",
        supervisor,
    ]);
    let agent = project.held();
    engine.kill();
    send(project.note("supervisor").trim().parse().unwrap(), Signal::KILL);
    project
        .gatefold("resume")
        .exits(0)
        .says("attempt 1 was interrupted");
    assert!(!is_alive(agent));
    assert_eq!(project.calls(), ["r/a.1/1"; 2]);
}

#[test]
fn ctrl_c_stops_the_call_and_leaves_the_run_resumable() {
    let project = TestProject::new().holding("loop/build 1");
    let mut engine = project.start(&TASK);
    let agent = project.held();
    engine.signal(Signal::INT);
    engine.finish().exits(130).says("gatefold resume r");
    assert!(!is_alive(agent));
    project.release();
    project.gatefold("resume").exits(0);
    assert_eq!(project.read("built.txt"), "loop/build 1\nloop/build 2\n");
}

#[test]
fn a_once_call_that_was_cut_short_waits_for_a_person() {
    let project = TestProject::new().holding("publish 1");
    let mut engine = project.start_mode(r#"{ name = "publish", run = 'sh "$NOTES/agent.sh"', once = true }"#);
    project.held();
    engine.signal(Signal::INT);
    engine.finish().exits(3);
    project.gatefold("resume").exits(3).says("may or may not");
    assert_eq!(project.status()["waiting"][0]["kind"], "in_doubt");
    project
        .gatefold("settle r w1 --outcome pass --reason checked")
        .exits(0);
    project.gatefold("resume").exits(0);
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn a_run_goes_on_from_its_pinned_mode_and_restores_its_artifacts() {
    let project = TestProject::new();
    project.put_note("p.md", "the pinned prompt");
    let phases = "{ name = 'a', write = 'kept', artifact = 'a.md' }, { name = 'b', write = 'kept', artifact = 'b.md' }, \
                  { name = 'ok', approve = '?' }, { name = 'c', agent = 'x', prompt_file = 'p.md' }";
    project.run_mode(phases).exits(3);
    let artifacts = project.artifacts();
    project.shell(r#"rm "$NOTES/m.toml" "$NOTES/p.md" .gatefold/runs/r/a.md"#);
    project.gatefold("resume").exits(3);
    assert_eq!(project.artifacts(), artifacts);
    project.gatefold("approve r").exits(0);
    project.shell("git clean -qfdx");
    project.gatefold("resume").exits(0);
    assert_eq!(
        (project.note("prompt-c-1").as_str(), project.artifacts()),
        ("the pinned prompt", artifacts)
    );
}

#[test]
fn five_megabytes_of_shell_syntax_pass_between_phases_untouched() {
    let text = "'\"$(touch pwned)`touch pwned` {{ goal }} \\n é\r\n\t\0%s".repeat(110_000);
    for crash in [false, true] {
        let project = TestProject::new().hook(
            r#"[ $GATEFOLD_PHASE != source ] || { hold; cat "$NOTES/big"; exit; }
                                             cp "$GATEFOLD_FILE_DATA" "$NOTES/input""#,
        );
        project.put_note("big", &text);
        let inner = "format = 1\nname = 'inner'\ninputs.data = ''\nphase = [{ name = 'sink', agent = 'x', prompt = '{{ inputs.data }}' }]";
        project.put_note("inner.toml", inner);
        let engine = project.start_mode(
            "{ name = 'source', agent = 'x', prompt = 'p', artifact = 'big' }, \
             { name = 'pass', mode = 'inner', with.data = '{{ phases.source.text }}' }",
        );
        project.held();
        let engine = (!crash).then_some(engine);
        project.release();
        engine
            .unwrap_or_else(|| project.start(&["resume"]))
            .finish()
            .exits(0);
        assert!(text.len() > 5_000_000);
        assert!(
            [
                project.note("prompt-pass-sink-1"),
                project.note("input"),
                project.artifacts()["big"].clone()
            ]
            .iter()
            .all(|got| *got == text)
        );
        assert!(!project.root.join("pwned").exists());
    }
}

#[test]
fn the_demo_fails_its_check_is_killed_and_verifies() {
    let mut project = TestProject::without_git("anywhere");
    project
        .environment
        .insert("TMPDIR", project.notes.display().to_string());
    project.environment.insert("GATEFOLD_STORE", "mine".into());
    let ran = project
        .gatefold("demo")
        .exits(0)
        .says("scripted agent")
        .says("SIGKILL")
        .says("interrupted in loop/build, round 2");
    ran.says("adopted")
        .says("→ fail")
        .says("→ clean in round 2")
        .says("is consistent")
        .says("8 times for 8 calls");
    assert_eq!(files_under(&project.root).len(), 1);
}

#[test]
fn a_shutdown_gives_no_verdict_however_the_program_exits() {
    let project = TestProject::new();
    let check = r#"[ $GATEFOLD_ATTEMPT = 1 ] || exit 1; trap "exit 0" TERM; echo $PPID >"$NOTES/supervisor"; echo $$ >"$NOTES/held"; sleep 60 & wait"#;
    let engine = project.start_mode(&format!("{{ name = 'a', run = '{check}' }}"));
    let program = project.held();
    engine.kill();
    project.shell(&format!(
        "kill {} {program} || true",
        project.note("supervisor").trim()
    ));
    project
        .gatefold("resume")
        .exits(3)
        .says("was interrupted")
        .says("gave `fail`");
}

#[test]
fn a_reviewers_edit_is_caught_even_if_it_died_with_its_supervisor() {
    let project =
        TestProject::new().hook(r#"echo evil >>README; echo $SUPERVISOR >"$NOTES/supervisor"; hold"#);
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', tools = 'read' }");
    let engine = project.start(&[
        "run",
        &mode,
        "g",
        "--worktree",
        r#"--agent-cmd=SUPERVISOR=$PPID sh "$NOTES/agent.sh""#,
    ]);
    project.held();
    engine.kill();
    send(project.note("supervisor").trim().parse().unwrap(), Signal::KILL);
    project
        .gatefold("resume")
        .exits(3)
        .says("without write tools")
        .says("M\tREADME");
}

#[test]
fn a_run_keeps_its_limits() {
    let project = TestProject::new().hook("yes | head -c 2000");
    let mode = project
        .mode("{ name = 'ok', approve = '?' }, { name = 'a', agent = 'x', prompt = 'p', attempts = 1 }");
    project
        .run(&["run", &mode, "g", "--id=r", "--limits=text=1KiB", AGENT])
        .exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume").exits(3).says("limit of 1.0 KiB");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume --limits text=1MiB").exits(0);
}
