//! Killing the engine.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::*;

const CHECK: &str = r#"--input=check=echo "$GATEFOLD_CALL" >>"$NOTES/calls"; [ "$GATEFOLD_ROUND" != 2 ]"#;

/// Lets the engine print some lines of its trace, then kills it a moment later. Counting lines spreads the kills
/// over the whole of its life on a fast machine and a slow one alike. Returns the trace, or None if the engine
/// was done first.
fn kill_at(sandbox: &Sandbox, arguments: &[&str], lines: usize, pause: Duration) -> Option<String> {
    let mut engine = Running::start(sandbox.program(GATEFOLD).args(arguments).env("GATEFOLD_TRACE", "trace"));
    let mut trace = BufReader::new(engine.child().stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut seen: Vec<String> = trace.by_ref().take(lines).collect();
    std::thread::sleep(pause);
    engine.signal(Signal::KILL);
    seen.extend(trace);
    let ran = engine.finish();
    assert!(matches!(ran.code, None | Some(0)), "{}", seen.join("\n"));
    ran.code.is_none().then(|| seen.join("\n"))
}

#[test]
fn two_hundred_kills_change_no_result_and_repeat_no_call() {
    let start = [&TASK[..], &[CHECK]].concat();
    let result = |sandbox: &Sandbox| {
        (sandbox.artifacts(), sandbox.status()["rounds"].clone(), sandbox.calls(), sandbox.read("built.txt"))
    };
    let undisturbed = Sandbox::new();
    undisturbed.run(&start).exits(0);
    let expected = result(&undisturbed);
    assert_eq!(expected.1["loop/review"], 2);

    let mut random = fastrand::Rng::with_seed(2);
    let (mut kills, mut while_opening, mut adopted) = (0, 0, 0);
    while kills < 200 || while_opening < 20 {
        let sandbox = Sandbox::new();
        let mut has_begun = false;
        loop {
            // The first line says that the store is being opened.
            let (lines, micros) = if random.u8(..4) == 0 {
                (1, random.u64(..3000))
            } else {
                (random.usize(..30), random.u64(..12_000))
            };
            let arguments = if has_begun { &["resume"][..] } else { &start };
            let Some(trace) = kill_at(&sandbox, arguments, lines, Duration::from_micros(micros)) else {
                break;
            };
            kills += 1;
            while_opening +=
                usize::from(trace.contains("opening the store") && !trace.contains("the store is open"));
            has_begun = has_begun || sandbox.gatefold("status r").code == Some(0);
        }
        assert_eq!(result(&sandbox), expected, "after {kills} kills");
        assert_eq!(sandbox.status()["status"], "completed");
        sandbox.gatefold("verify r").exits(0);
        adopted += sandbox.events("call_ended").iter().filter(|event| event["adopted"] == true).count();
    }
    assert!(adopted >= 20, "only {adopted} of {kills} kills came during a call");
}

#[test]
fn engines_that_share_a_store_lose_and_double_nothing_while_each_is_killed() {
    let sandbox = Sandbox::without_git("shared");
    let mode = sandbox.mode(r#"{ name = "a", run = 'echo $GATEFOLD_CALL >>"$NOTES/calls"', max_rounds = 30, on = { pass = "a", exhausted = "end" } }"#);
    std::thread::scope(|threads| {
        for seed in 0..4 {
            let (sandbox, mode, id) = (&sandbox, &mode, format!("run-{seed}"));
            threads.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                loop {
                    let has_begun = sandbox.run(&["status", &id]).code == Some(0);
                    let arguments =
                        if has_begun { &["resume", &id][..] } else { &["run", mode, "g", "--id", &id] };
                    if kill_at(
                        sandbox,
                        arguments,
                        random.usize(..25),
                        Duration::from_micros(random.u64(..5000)),
                    )
                    .is_none()
                    {
                        return sandbox.run(&["verify", &id]).exits(0);
                    }
                }
            });
        }
    });
    let calls = sandbox.calls();
    assert_eq!((calls.len(), calls.iter().collect::<std::collections::BTreeSet<_>>().len()), (120, 120));
}

#[test]
fn a_run_killed_in_round_two_is_interrupted_at_once_and_goes_on_in_round_two() {
    let sandbox = Sandbox::new().holding("loop/review 2");
    let engine = sandbox.start(&TASK);
    sandbox.held();
    assert_eq!(sandbox.status()["status"], "running");
    engine.kill();
    let status = sandbox.status();
    assert_eq!(
        json!([status["status"], status["phase"], status["round"]]),
        json!(["interrupted", "loop/review", 2])
    );
    assert_eq!(json!([status["rounds"]["loop/review"], status["next"]]), json!([1, ["gatefold resume r"]]));

    // The agent is still at work, so this driver attaches to it.
    let resumed = sandbox.start(&["resume", "r"]);
    eventually("the run is resumed", || sandbox.events("run_resumed").len() == 1);
    sandbox.release();
    resumed.finish().exits(0).says("adopted");
    assert_eq!((sandbox.status()["rounds"]["loop/review"].as_u64(), sandbox.calls().len()), (Some(2), 7));
}

#[test]
fn an_adopted_review_speaks_of_the_files_as_they_were_when_it_ended() {
    let sandbox = Sandbox::new().holding("loop/review 2");
    let engine = sandbox.start(&TASK);
    sandbox.held();
    engine.kill();
    sandbox.release();
    eventually("the supervisor is done", || {
        sandbox.shell("ls .git/gatefold/calls/r/*").contains("result.json")
    });
    sandbox.write("README", "Edited while nothing ran.\n");
    sandbox.gatefold("resume").exits(0).says("passed on other files");
    assert_eq!(sandbox.status()["rounds"]["loop/review"], 3);
}

#[test]
fn a_call_that_died_with_its_supervisor_is_cleared_away_and_tried_again() {
    let sandbox = Sandbox::new().hook(r#"[ $GATEFOLD_ATTEMPT != 1 ] || hold"#);
    let supervisor = r#"--agent-cmd=echo $PPID >"$NOTES/supervisor"; sh "$NOTES/agent.sh""#;
    let engine = sandbox.start(&[
        "run",
        &sandbox.mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }"),
        "g",
        "--id=r",
        supervisor,
    ]);
    let agent = sandbox.held();
    engine.kill();
    send(sandbox.note("supervisor").trim().parse().unwrap(), Signal::KILL);
    sandbox.gatefold("resume").exits(0).says("attempt 1 was interrupted");
    assert!(!is_alive(agent));
    assert_eq!(sandbox.calls(), ["r/a.1/1"; 2]);
}

#[test]
fn ctrl_c_stops_the_call_and_leaves_the_run_resumable() {
    let sandbox = Sandbox::new().holding("loop/build 1");
    let mut engine = sandbox.start(&TASK);
    let agent = sandbox.held();
    engine.signal(Signal::INT);
    engine.finish().exits(130).says("gatefold resume r");
    assert!(!is_alive(agent));
    sandbox.release();
    sandbox.gatefold("resume").exits(0);
    assert_eq!(sandbox.read("built.txt"), "loop/build 1\nloop/build 2\n");
}

#[test]
fn a_once_call_that_was_cut_short_waits_for_a_person() {
    let sandbox = Sandbox::new().holding("publish 1");
    let mut engine = sandbox.start_mode(r#"{ name = "publish", run = 'sh "$NOTES/agent.sh"', once = true }"#);
    sandbox.held();
    engine.signal(Signal::INT);
    engine.finish().exits(3);
    sandbox.gatefold("resume").exits(3).says("may or may not");
    assert_eq!(sandbox.status()["waiting"][0]["kind"], "in_doubt");
    sandbox.gatefold("settle r w1 --outcome pass --reason checked").exits(0);
    sandbox.gatefold("resume").exits(0);
    assert_eq!(sandbox.calls().len(), 1);
}

#[test]
fn a_run_goes_on_from_its_pinned_mode_and_restores_its_artifacts() {
    let sandbox = Sandbox::new();
    sandbox.put_note("p.md", "the pinned prompt");
    let phases = "{ name = 'a', write = 'kept', artifact = 'a.md' }, { name = 'b', write = 'kept', artifact = 'b.md' }, \
                  { name = 'ok', approve = '?' }, { name = 'c', agent = 'x', prompt_file = 'p.md' }";
    sandbox.run_mode(phases).exits(3);
    let artifacts = sandbox.artifacts();
    sandbox.shell(r#"rm "$NOTES/m.toml" "$NOTES/p.md" .gatefold/runs/r/a.md"#);
    sandbox.gatefold("resume").exits(3);
    assert_eq!(sandbox.artifacts(), artifacts);
    sandbox.gatefold("approve r").exits(0);
    sandbox.shell("git clean -qfdx");
    sandbox.gatefold("resume").exits(0);
    assert_eq!((sandbox.note("prompt-c-1").as_str(), sandbox.artifacts()), ("the pinned prompt", artifacts));
}

#[test]
fn five_megabytes_of_shell_syntax_pass_between_phases_untouched() {
    let text = "'\"$(touch pwned)`touch pwned` {{ goal }} \\n é\r\n\t\0%s".repeat(110_000);
    for crash in [false, true] {
        let sandbox = Sandbox::new().hook(
            r#"[ $GATEFOLD_PHASE != source ] || { hold; cat "$NOTES/big"; exit; }
                                             cp "$GATEFOLD_FILE_DATA" "$NOTES/input""#,
        );
        sandbox.put_note("big", &text);
        let inner = "format = 1\nname = 'inner'\ninputs.data = ''\nphase = [{ name = 'sink', agent = 'x', prompt = '{{ inputs.data }}' }]";
        sandbox.put_note("inner.toml", inner);
        let engine = sandbox.start_mode(
            "{ name = 'source', agent = 'x', prompt = 'p', artifact = 'big' }, \
             { name = 'pass', mode = 'inner', with.data = '{{ phases.source.text }}' }",
        );
        sandbox.held();
        let engine = (!crash).then_some(engine);
        sandbox.release();
        engine.unwrap_or_else(|| sandbox.start(&["resume"])).finish().exits(0);
        assert!(text.len() > 5_000_000);
        assert!(
            [sandbox.note("prompt-pass-sink-1"), sandbox.note("input"), sandbox.artifacts()["big"].clone()]
                .iter()
                .all(|got| *got == text)
        );
        assert!(!sandbox.project.join("pwned").exists());
    }
}

#[test]
fn the_demo_fails_its_check_is_killed_and_verifies() {
    let mut sandbox = Sandbox::without_git("anywhere");
    sandbox.environment.insert("TMPDIR", sandbox.notes.display().to_string());
    sandbox.environment.insert("GATEFOLD_STORE", "mine".into());
    let ran = sandbox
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
    assert_eq!(files_under(&sandbox.project).len(), 1);
}

#[test]
fn a_shutdown_gives_no_verdict_however_the_program_exits() {
    let sandbox = Sandbox::new();
    let check = r#"[ $GATEFOLD_ATTEMPT = 1 ] || exit 1; trap "exit 0" TERM; echo $PPID >"$NOTES/supervisor"; echo $$ >"$NOTES/held"; sleep 60 & wait"#;
    let engine = sandbox.start_mode(&format!("{{ name = 'a', run = '{check}' }}"));
    let program = sandbox.held();
    engine.kill();
    sandbox.shell(&format!("kill {} {program} || true", sandbox.note("supervisor").trim()));
    sandbox.gatefold("resume").exits(3).says("was interrupted").says("gave `fail`");
}

#[test]
fn a_reviewers_edit_is_caught_even_if_it_died_with_its_supervisor() {
    let sandbox = Sandbox::new().hook(r#"echo evil >>README; echo $SUPERVISOR >"$NOTES/supervisor"; hold"#);
    let mode = sandbox.mode("{ name = 'a', agent = 'x', prompt = 'p', tools = 'read' }");
    let engine = sandbox.start(&[
        "run",
        &mode,
        "g",
        "--worktree",
        r#"--agent-cmd=SUPERVISOR=$PPID sh "$NOTES/agent.sh""#,
    ]);
    sandbox.held();
    engine.kill();
    send(sandbox.note("supervisor").trim().parse().unwrap(), Signal::KILL);
    sandbox.gatefold("resume").exits(3).says("without write tools").says("M\tREADME");
}

#[test]
fn a_run_keeps_its_limits() {
    let sandbox = Sandbox::new().hook("yes | head -c 2000");
    let mode = sandbox
        .mode("{ name = 'ok', approve = '?' }, { name = 'a', agent = 'x', prompt = 'p', attempts = 1 }");
    sandbox.run(&["run", &mode, "g", "--id=r", "--limits=text=1KiB", AGENT]).exits(3);
    sandbox.gatefold("approve r").exits(0);
    sandbox.gatefold("resume").exits(3).says("limit of 1.0 KiB");
    sandbox.gatefold("retry r").exits(0);
    sandbox.gatefold("resume --limits text=1MiB").exits(0);
}
