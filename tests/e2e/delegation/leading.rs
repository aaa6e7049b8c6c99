use serde_json::json;

use super::playing;
use crate::test_project::{AGENT, eventually, is_alive, send};

const SPAWN_YIELD_FAN_OUT: &str = r#"
boss() {
    use "state-$(turn)" workflow_state
    case $(turn) in
    1) spawn first writer "write it" '"metadata": {"ticket": 42}'; echo "I wait." ;;
    2) for part in a b c; do spawn $part reader "read $part"; done
       use probe workflow_wait '{"timeout_secs": 0}'; touch "$NOTES/release"
       use join workflow_wait; use guards workflow_state
       ref=$(sed -n 's/.*"artifact_ref": *"\(art_[0-9a-f]*\)".*/\1/p' "$NOTES/answer-guards" | head -1)
       use listing artifact_inspect "{\"artifact_ref\": \"$ref\"}"; use file resolve "{\"ref\": \"$ref/made\"}"
       echo "All done in $ref." ;;
    esac
}
writer() {
    echo draft >made; use draft artifact_build '{"paths": ["made"]}'
    echo final >made; use final artifact_build '{"paths": ["made"]}'; use same artifact_build '{"paths": ["./made"]}'
    cat "$NOTES/answer-draft" "$NOTES/answer-final"
}
reader() {
    touch "$NOTES/$GATEFOLD_ITEM"; until_note t2; until_note t3; until_note t4; until_note release
    [ "$GATEFOLD_ITEM" = t3 ] && echo '{"status": "failed"}' || echo "Read."
}"#;

#[test]
fn a_lead_spawns_yields_is_woken_fans_out_and_joins() {
    let project = playing(SPAWN_YIELD_FAN_OUT);
    project.run_team().exits(0);
    assert_eq!(
        project.calls(),
        ["boss", "writer", "boss", "reader", "reader", "reader"]
    );
    let (built, woken) = (
        &project.answer("final")["artifact_ref"],
        project.answer("state-2"),
    );
    assert!(
        *built == project.answer("same")["artifact_ref"] && *built != project.answer("draft")["artifact_ref"]
    );
    assert_eq!(
        woken["named_outputs"],
        json!({ "writer": { "ref": "t1", "artifact_ref": built } })
    );
    project.was_shown(
        "boss",
        &["Lead: the goal", "- reader: Reads.", "some_tasks_done"],
        &[],
    );
    project.was_shown("writer", &["write it"], &["the goal", "ticket"]);
    assert_eq!(project.answer("probe")["join_satisfied"], false);
    let join = project.answer("join");
    assert_eq!(
        json!([join["join_satisfied"], join["all_passed"], join["any_failed"]]),
        json!([true, false, true])
    );
    assert_eq!(
        project.answer("guards")["reuse_guards"]["has_writer_result"],
        true
    );
    assert_eq!(project.answer("listing")["files"][0]["path"], "made");
    assert_eq!(project.answer("file")["content"], "final\n");
    assert_eq!(
        project.artifacts()["report"].trim(),
        format!("All done in {}.", built.as_str().unwrap())
    );

    project.gatefold("verify r").exits(0).says("all match");
    project.gatefold("export r").exits(0).says("ticket");
    project.gatefold("whatif r").exits(0).says("the same");
    project
        .gatefold("why r")
        .exits(0)
        .says("t1 writer (done): write it")
        .says("t3 reader (failed): read b");
    project.gatefold("export r --html").exits(0).says("read b");
    let analysis = project.gatefold("analyze r --json").exits(0).json().to_string();
    assert!(
        analysis.contains(r#""calls":3,"from":"boss","to":"reader""#),
        "{analysis}"
    );
}

#[test]
fn a_lead_that_is_killed_at_any_point_and_starts_over_has_no_work_done_twice() {
    let roles = r#"
    die() { [ "$1" != "$(cat "$NOTES/point")" ] || { rm "$NOTES/point"; hold; }; }
    boss() {
        die 0; spawn w writer "write"; die 1; use x workflow_wait; die 2
        for part in a b c; do spawn $part reader "read $part"; done; die 3
        use x workflow_wait; die 4; use state workflow_state; echo Finished.
    }
    writer() { echo more >>made; echo Written.; }"#;
    for point in 0..5 {
        let project = playing(roles);
        project.put_note("point", &point.to_string());
        let engine = project.start_team();
        let lead = project.held();
        engine.kill();
        send(lead, rustix::process::Signal::KILL);
        project.gatefold("resume r").exits(0);
        assert_eq!(
            (
                project.calls_by("boss"),
                project.calls_by("writer"),
                project.calls_by("reader")
            ),
            (2, 1, 3),
            "{point}"
        );
        assert_eq!(
            project.answer("state")["completed_tasks"]
                .as_array()
                .unwrap()
                .len(),
            4
        );
        assert_eq!(project.answer("w")["deduplicated"] == true, point > 0);
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_writer_works_alone_and_voids_the_guards_of_those_before_it() {
    let project = playing(
        r#"
    boss() {
        [ "$(turn)" = 1 ] && { spawn a reader one; spawn b writer two; spawn c solo three; echo Waiting.; return; }
        [ "$(turn)" = 2 ] && { use state workflow_state; spawn stale reader one; spawn again reader one '"again": true'; spawn fresh solo three '"again": true'; }
        echo Done.
    }
    reader() { sleep 0.3; echo reader-end >>"$NOTES/calls"; echo Read.; }
    writer() { sleep 0.3; echo x >made; echo writer-end >>"$NOTES/calls"; echo Written.; }"#,
    );
    project.run_team().exits(0);
    assert_eq!(
        project.calls()[..7],
        [
            "boss",
            "reader",
            "reader-end",
            "writer",
            "writer-end",
            "solo",
            "boss"
        ]
    );
    let guards = &project.answer("state")["reuse_guards"];
    assert_eq!(
        json!([
            guards["has_reader_result"],
            guards["has_writer_result"],
            guards["has_typed_result"]
        ]),
        json!([false, true, false])
    );
    assert_eq!(
        ["stale", "again", "fresh"].map(|name| project.answer(name)["status"].clone()),
        ["already_done", "queued", "already_done"]
    );
}

#[test]
fn a_child_that_needs_clarification_wakes_its_lead_and_is_restarted_with_the_answer() {
    let project = playing(
        r#"
    boss() {
        case $(turn) in
        1) spawn slow solo wait; spawn first reader "paint it" ;;
        2) use ask user_ask '{"question": "Which colour?"}'; touch "$NOTES/release" ;;
        3) spawn second reader "Blue." '"answers": "t2"' ;;
        esac
        echo "Turn $(turn)."
    }
    solo() { hold; echo Done.; }
    reader() { grep -q Blue "$NOTES/prompt-reader" && echo Painted. || echo '{"status": "clarification_needed", "question": "Colour?"}'; }"#,
    );
    project.run_team().exits(3).says("Which colour?");
    project.was_shown("boss", &["clarification_needed: spawn reader"], &[]);
    project.gatefold("approve r").exits(1);
    project.gatefold("answer r Blue.").exits(0);
    project.gatefold("resume r").exits(0);
    project.was_shown("reader", &["paint it", "Colour?", "Blue."], &[]);
    assert_eq!(project.artifacts()["report"], "Turn 4.\n");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_reply_that_breaks_its_schema_is_repaired_without_redoing_the_work() {
    let project = playing(
        r#"
    boss() { use t agent_spawn '{"agent_id": "typed", "message": {"n": 2}}'; use join workflow_wait; echo Done.; }
    typed() { [ "$(turn)" = 1 ] && echo '{"total": 4}' || echo '{"sum": 4}'; }"#,
    );
    project.run_team().exits(0);
    project.was_shown(
        "typed",
        &[
            r#"{"n":2}"#,
            "\"sum\" is a required property",
            "Do not do the work again",
        ],
        &[],
    );
    assert_eq!(project.answer("join")["all_passed"], true);
}

#[test]
fn a_secret_is_withheld_until_it_is_granted_and_again_once_it_is_revoked() {
    let mut project = playing(
        r#"
    note() { echo "$GATEFOLD_ROLE ${#DEPLOY_KEY} $GATEFOLD_GRANTS" >>"$NOTES/seen"; }
    boss() { note; [ "$(turn)" = 1 ] && spawn w writer deploy; echo Done.; }
    writer() {
        note
        case $(turn) in
        1) use other grant_request '{"host": "evil.test", "reason": "r"}'; use any grant_request '{"host": "*", "reason": "r"}'
           use key grant_request '{"secret": "DEPLOY_KEY", "reason": "to deploy"}' ;;
        2) use host grant_request "{\"host\": \"api.example.com\", \"reason\": \"for $DEPLOY_KEY\"}" ;;
        esac
        echo Done.
    }"#,
    );
    project.environment.insert("DEPLOY_KEY", "hunter2-hunter2".into());
    project.run_team().exits(3).says("Allow secret:DEPLOY_KEY");
    project.was_denied("other", "capability_missing", "hosts: evil.test");
    project.was_denied("any", "invalid_input", "one host");
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("grants    secret:DEPLOY_KEY");
    for command in ["approve r", "revoke r secret:DEPLOY_KEY", "resume r", "verify r"] {
        project.gatefold(command).exits(0);
    }
    let seen = project.note("seen");
    let expected = [
        "boss 0",
        "writer 0",
        "writer 15 secret:DEPLOY_KEY",
        "writer 0 host:api.example.com",
        "boss 0",
    ];
    assert_eq!(Vec::from_iter(seen.lines().map(str::trim)), expected);
    assert!(!project.gatefold("export r").stdout.contains("hunter2"));
}

#[test]
fn cancelling_stops_the_children_and_nobody_is_woken() {
    let project = playing("boss() { spawn a reader one; echo Waiting.; }\nreader() { hold; }");
    let engine = project.start_team();
    let child = project.held();
    eventually("the lead has yielded", || {
        !project.events("lead_yielded").is_empty()
    });
    project.gatefold("status r").exits(0).says("reader t1: calling");
    project.gatefold("cancel r").exits(0);
    engine.finish().exits(1);
    assert!(!is_alive(child) && project.calls_by("boss") == 1);
}

#[test]
fn a_lead_that_keeps_failing_does_not_leave_its_children_behind() {
    let project = playing(
        r#"
    boss() { [ "$(turn)" = 1 ] && spawn a reader one; [ "$(turn)" -le 3 ] && exit 1; echo Done.; }
    reader() { hold; echo Read.; }"#,
    );
    let engine = project.start_team();
    eventually("the lead has yielded", || {
        project.gatefold("log r").stdout.contains("waits for its tasks")
    });
    project.release();
    engine.finish().exits(0);
    assert_eq!((project.calls_by("boss"), project.calls_by("reader")), (4, 1));
}

#[test]
fn a_mode_that_delegates_cannot_be_hosted_and_its_tools_are_for_nobody_else() {
    let project = playing("");
    project
        .gatefold("start planner goal --session s")
        .exits(1)
        .says("cannot be hosted");
    project
        .gatefold("tool workflow_state {}")
        .exits(1)
        .says("only during its call");
    assert_eq!(
        project.gatefold("tool").exits(0).json().as_array().unwrap().len(),
        26
    );
    project.run(&["run", "planner", "just answer", AGENT]).exits(0);
}

fn with_phases(project: &crate::test_project::TestProject, phases: &str, boss: &str) {
    let roles = format!(
        "role = [{{ name = 'boss', spawns = ['reader'], uses = ['*'], {boss} }}, {{ name = 'reader' }}]"
    );
    project.put_note(
        "team.toml",
        &format!("format = 1\nname = 'm'\nphase = [{phases}]\n{roles}"),
    );
}

#[test]
fn a_lead_that_is_held_up_by_anothers_approval_is_woken_after_it() {
    let project = playing(r#"boss() { spawn "try-$(turn)" reader go; echo "Turn $(turn)."; }"#);
    with_phases(
        &project,
        "{ name = 'both', parallel = [{ name = 'sign', approve = '?' }, { name = 'lead', delegate = 'boss' }] }",
        "",
    );
    project.run_team().exits(3);
    project.was_denied("try-1", "approval_pending", "you are woken");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.calls_by("reader"), 1);
}

#[test]
fn a_lead_has_its_roles_prompt_and_schema_and_is_sent_back_if_its_evidence_goes_stale() {
    let project = playing(
        r#"boss() { [ "$(turn)" = 1 ] && use ask user_ask '{"question": "?"}'; [ "$(turn)" -le 2 ] && echo Hm. || echo '{"answer": 1}'; }"#,
    );
    let phases = r#"{ name = 'test', run = 'echo test >>"$NOTES/calls"' }, { name = 'lead', delegate = 'boss', requires = ['test'] }"#;
    with_phases(
        &project,
        phases,
        "prompt = 'Be brief.', returns.required = ['answer']",
    );
    project.run_team().exits(3);
    project.write("README", "Changed.");
    project.gatefold("answer r yes").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.calls(), ["test", "boss", "test", "boss", "boss"]);
    project.was_shown("boss", &["Be brief.\n\nthe goal", "answer"], &[]);
}

#[test]
fn files_that_a_task_objects_to_are_not_committed_whatever_its_lead_replies() {
    const MODE: &str = "format = 1
name = 'team'
phase = [{ name = 'lead', delegate = 'boss' }]
role = [
    { name = 'boss', spawns = ['writer', 'judge', 'reporter', 'apart', 'deputy', 'checked'], max_depth = 2 },
    { name = 'writer', tools = 'write' },
    { name = 'judge', gate = { field = 'status', pass = 'pass', others = ['fail'] } },
    { name = 'reporter' },
    { name = 'apart', tools = 'write', worktree = true, gate = { field = 'status', pass = 'pass', others = ['fail'] } },
    { name = 'deputy', spawns = ['judge'] },
    { name = 'checked', mode = 'checked.toml' },
]";
    const CHECKED: &str = "format = 1
name = 'checked'
phase = [{ name = 'test', run = 'grep -q good a.txt', on.fail = 'lint' }, { name = 'lint', run = 'true' }]";
    // Each word is one turn of the lead: a role, and what the task is told.
    let commits = MODE.replace("delegate = 'boss'", "delegate = 'boss', commit = true");
    let cases = [
        ("writer:bad judge:fail", false),
        ("writer:bad judge:fail judge:pass", false),
        ("writer:bad judge:unsure", false),
        ("writer:bad judge:fail writer:worse reporter:ok", false),
        ("writer:good judge:pass writer:bad", false),
        ("writer:good judge:pass reporter:not_found", true),
        ("writer:bad judge:pass apart:fail", false),
        ("writer:bad deputy:fail", false),
        ("writer:bad judge:fail writer:worse", false),
        ("writer:bad checked:x", false),
        ("writer:bad judge:fail writer:worse judge:fail writer:bad", false),
        (
            "writer:bad judge:fail checked:x writer:good judge:pass checked:x",
            true,
        ),
    ];
    let with_commit = [cases[0], cases[cases.len() - 1]].map(|case| (&*commits, case));
    for (mode, (turns, is_committed)) in cases.map(|case| (MODE, case)).into_iter().chain(with_commit) {
        let project = playing(&format!(
            r#"told() {{ cat "$NOTES/told"; }}
            boss() {{
                step=$(echo '{turns} ' | cut -d' ' -f"$(turn)")
                [ -z "$step" ] || {{ echo "${{step#*:}}" >"$NOTES/told"; spawn s "${{step%:*}}" "turn $(turn)"; }}
                echo All is well.
            }}
            writer() {{ told >a.txt; echo Written.; }}
            judge() {{ verdict "$(told)"; }}
            apart() {{ touch scratch; verdict "$(told)"; }}
            reporter() {{ verdict "$(told)"; }}
            deputy() {{ [ "$(turn)" != 1 ] || spawn d judge look; echo Fine.; }}"#
        ));
        project.put_note("team.toml", mode);
        project.put_note("checked.toml", CHECKED);
        let run = project.run(&["run", "../notes/team.toml", "g", "--id=r", "--branch=b", AGENT]);
        assert_eq!(
            run.exits(0).stdout.contains("  no commit "),
            !is_committed,
            "{turns}"
        );
        assert_eq!(
            !project.shell("git branch --list b").is_empty(),
            is_committed,
            "{turns}"
        );
        project.gatefold("verify r").exits(0);
    }
}
