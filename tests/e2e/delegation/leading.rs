use serde_json::json;

use super::playing;
use crate::sandbox::{AGENT, eventually, is_alive, send};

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
    let sandbox = playing(SPAWN_YIELD_FAN_OUT);
    sandbox.run_team().exits(0);
    assert_eq!(sandbox.calls(), ["boss", "writer", "boss", "reader", "reader", "reader"]);
    let (built, woken) = (&sandbox.answer("final")["artifact_ref"], sandbox.answer("state-2"));
    assert!(
        *built == sandbox.answer("same")["artifact_ref"] && *built != sandbox.answer("draft")["artifact_ref"]
    );
    assert_eq!(woken["named_outputs"], json!({ "writer": { "ref": "t1", "artifact_ref": built } }));
    sandbox.was_shown("boss", &["Lead: the goal", "- reader: Reads.", "some_tasks_done"], &[]);
    sandbox.was_shown("writer", &["write it"], &["the goal", "ticket"]);
    assert_eq!(sandbox.answer("probe")["join_satisfied"], false);
    let join = sandbox.answer("join");
    assert_eq!(
        json!([join["join_satisfied"], join["all_passed"], join["any_failed"]]),
        json!([true, false, true])
    );
    assert_eq!(sandbox.answer("guards")["reuse_guards"]["has_writer_result"], true);
    assert_eq!(sandbox.answer("listing")["files"][0]["path"], "made");
    assert_eq!(sandbox.answer("file")["content"], "final\n");
    assert_eq!(sandbox.artifacts()["report"].trim(), format!("All done in {}.", built.as_str().unwrap()));

    sandbox.gatefold("verify r").exits(0).says("all match");
    sandbox.gatefold("export r").exits(0).says("ticket");
    sandbox.gatefold("whatif r").exits(0).says("the same");
    sandbox.gatefold("why r").exits(0).says("t1 writer (done): write it").says("t3 reader (failed): read b");
    sandbox.gatefold("export r --html").exits(0).says("read b");
    let analysis = sandbox.gatefold("analyze r --json").exits(0).json().to_string();
    assert!(analysis.contains(r#""calls":3,"from":"boss","to":"reader""#), "{analysis}");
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
        let sandbox = playing(roles);
        sandbox.put_note("point", &point.to_string());
        let engine = sandbox.start_team();
        let lead = sandbox.held();
        engine.kill();
        send(lead, rustix::process::Signal::KILL);
        sandbox.gatefold("resume r").exits(0);
        assert_eq!(
            (sandbox.calls_by("boss"), sandbox.calls_by("writer"), sandbox.calls_by("reader")),
            (2, 1, 3),
            "{point}"
        );
        assert_eq!(sandbox.answer("state")["completed_tasks"].as_array().unwrap().len(), 4);
        assert_eq!(sandbox.answer("w")["deduplicated"] == true, point > 0);
        sandbox.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_writer_works_alone_and_voids_the_guards_of_those_before_it() {
    let sandbox = playing(
        r#"
    boss() {
        [ "$(turn)" = 1 ] && { spawn a reader one; spawn b writer two; spawn c solo three; echo Waiting.; return; }
        [ "$(turn)" = 2 ] && { use state workflow_state; spawn stale reader one; spawn again reader one '"again": true'; spawn fresh solo three '"again": true'; }
        echo Done.
    }
    reader() { sleep 0.3; echo reader-end >>"$NOTES/calls"; echo Read.; }
    writer() { sleep 0.3; echo x >made; echo writer-end >>"$NOTES/calls"; echo Written.; }"#,
    );
    sandbox.run_team().exits(0);
    assert_eq!(
        sandbox.calls()[..7],
        ["boss", "reader", "reader-end", "writer", "writer-end", "solo", "boss"]
    );
    let guards = &sandbox.answer("state")["reuse_guards"];
    assert_eq!(
        json!([guards["has_reader_result"], guards["has_writer_result"], guards["has_typed_result"]]),
        json!([false, true, false])
    );
    assert_eq!(
        ["stale", "again", "fresh"].map(|name| sandbox.answer(name)["status"].clone()),
        ["already_done", "queued", "already_done"]
    );
}

#[test]
fn a_child_that_needs_clarification_wakes_its_lead_and_is_restarted_with_the_answer() {
    let sandbox = playing(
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
    sandbox.run_team().exits(3).says("Which colour?");
    sandbox.was_shown("boss", &["clarification_needed: spawn reader"], &[]);
    sandbox.gatefold("approve r").exits(1);
    sandbox.gatefold("answer r Blue.").exits(0);
    sandbox.gatefold("resume r").exits(0);
    sandbox.was_shown("reader", &["paint it", "Colour?", "Blue."], &[]);
    assert_eq!(sandbox.artifacts()["report"], "Turn 4.\n");
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_reply_that_breaks_its_schema_is_repaired_without_redoing_the_work() {
    let sandbox = playing(
        r#"
    boss() { use t agent_spawn '{"agent_id": "typed", "message": {"n": 2}}'; use join workflow_wait; echo Done.; }
    typed() { [ "$(turn)" = 1 ] && echo '{"total": 4}' || echo '{"sum": 4}'; }"#,
    );
    sandbox.run_team().exits(0);
    sandbox.was_shown(
        "typed",
        &[r#"{"n":2}"#, "\"sum\" is a required property", "Do not do the work again"],
        &[],
    );
    assert_eq!(sandbox.answer("join")["all_passed"], true);
}

#[test]
fn a_secret_is_withheld_until_it_is_granted_and_again_once_it_is_revoked() {
    let mut sandbox = playing(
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
    sandbox.environment.insert("DEPLOY_KEY", "hunter2-hunter2".into());
    sandbox.run_team().exits(3).says("Allow secret:DEPLOY_KEY");
    sandbox.was_denied("other", "capability_missing", "hosts: evil.test");
    sandbox.was_denied("any", "invalid_input", "one host");
    sandbox.gatefold("approve r").exits(0);
    sandbox.gatefold("resume r").exits(3).says("grants    secret:DEPLOY_KEY");
    for command in ["approve r", "revoke r secret:DEPLOY_KEY", "resume r", "verify r"] {
        sandbox.gatefold(command).exits(0);
    }
    let seen = sandbox.note("seen");
    let expected =
        ["boss 0", "writer 0", "writer 15 secret:DEPLOY_KEY", "writer 0 host:api.example.com", "boss 0"];
    assert_eq!(Vec::from_iter(seen.lines().map(str::trim)), expected);
    assert!(!sandbox.gatefold("export r").stdout.contains("hunter2"));
}

#[test]
fn cancelling_stops_the_children_and_nobody_is_woken() {
    let sandbox = playing("boss() { spawn a reader one; echo Waiting.; }\nreader() { hold; }");
    let engine = sandbox.start_team();
    let child = sandbox.held();
    eventually("the lead has yielded", || !sandbox.events("lead_yielded").is_empty());
    sandbox.gatefold("status r").exits(0).says("reader t1: calling");
    sandbox.gatefold("cancel r").exits(0);
    engine.finish().exits(1);
    assert!(!is_alive(child) && sandbox.calls_by("boss") == 1);
}

#[test]
fn a_lead_that_keeps_failing_does_not_leave_its_children_behind() {
    let sandbox = playing(
        r#"
    boss() { [ "$(turn)" = 1 ] && spawn a reader one; [ "$(turn)" -le 3 ] && exit 1; echo Done.; }
    reader() { hold; echo Read.; }"#,
    );
    let engine = sandbox.start_team();
    eventually("the lead has yielded", || sandbox.gatefold("log r").stdout.contains("yields"));
    sandbox.release();
    engine.finish().exits(0);
    assert_eq!((sandbox.calls_by("boss"), sandbox.calls_by("reader")), (4, 1));
}

#[test]
fn a_mode_that_delegates_cannot_be_hosted_and_its_tools_are_for_nobody_else() {
    let sandbox = playing("");
    sandbox.gatefold("start planner goal --session s").exits(1).says("cannot be hosted");
    sandbox.gatefold("tool workflow_state {}").exits(1).says("only during its call");
    assert_eq!(sandbox.gatefold("tool").exits(0).json().as_array().unwrap().len(), 12);
    sandbox.run(&["run", "planner", "just answer", AGENT]).exits(0);
}

fn with_phases(sandbox: &crate::sandbox::Sandbox, phases: &str, boss: &str) {
    let roles = format!(
        "role = [{{ name = 'boss', spawns = ['reader'], uses = ['*'], {boss} }}, {{ name = 'reader' }}]"
    );
    sandbox.put_note("team.toml", &format!("format = 1\nname = 'm'\nphase = [{phases}]\n{roles}"));
}

#[test]
fn a_lead_that_is_held_up_by_anothers_approval_is_woken_after_it() {
    let sandbox = playing(r#"boss() { spawn "try-$(turn)" reader go; echo "Turn $(turn)."; }"#);
    with_phases(
        &sandbox,
        "{ name = 'both', parallel = [{ name = 'sign', approve = '?' }, { name = 'lead', delegate = 'boss' }] }",
        "",
    );
    sandbox.run_team().exits(3);
    sandbox.was_denied("try-1", "approval_pending", "you are woken");
    sandbox.gatefold("approve r").exits(0);
    sandbox.gatefold("resume r").exits(0);
    assert_eq!(sandbox.calls_by("reader"), 1);
}

#[test]
fn a_lead_has_its_roles_prompt_and_schema_and_is_sent_back_if_its_evidence_goes_stale() {
    let sandbox = playing(
        r#"boss() { [ "$(turn)" = 1 ] && use ask user_ask '{"question": "?"}'; [ "$(turn)" -le 2 ] && echo Hm. || echo '{"answer": 1}'; }"#,
    );
    let phases = r#"{ name = 'test', run = 'echo test >>"$NOTES/calls"' }, { name = 'lead', delegate = 'boss', requires = ['test'] }"#;
    with_phases(&sandbox, phases, "prompt = 'Be brief.', returns.required = ['answer']");
    sandbox.run_team().exits(3);
    sandbox.write("README", "Changed.");
    sandbox.gatefold("answer r yes").exits(0);
    sandbox.gatefold("resume r").exits(0);
    assert_eq!(sandbox.calls(), ["test", "boss", "test", "boss", "boss"]);
    sandbox.was_shown("boss", &["Be brief.\n\nthe goal", "answer"], &[]);
}
