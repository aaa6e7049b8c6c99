//! An objection reaches the builder, whatever else happens during the review.

use gatefold_core::Failure;

use crate::scenario::Scenario;

fn built(more: &str) -> Scenario {
    let mut run = Scenario::new(&format!(
        r#"{{ name = "build", agent = "b", prompt = "{{{{ feedback }}}}" }},
           {{ name = "review", agent = "r", tools = "read", prompt = "p", GATE, on.blocking = "build", max_rounds = 3, {more} }}"#
    ));
    run.edit("t2").reply("Built.");
    run
}

#[test]
fn an_edit_during_the_review_voids_a_pass_and_no_objection() {
    built("").edit("t3").reply("S: clean").is("error at review");
    built("")
        .edit("t3")
        .reply("A race.\nS: blocking")
        .then_prompt_has("build", "A race.");
}

#[test]
fn it_does_so_too_if_the_builder_is_the_next_phase() {
    let mut run = Scenario::new(
        r#"{ name = "review", agent = "r", tools = "read", prompt = "p", GATE, on = { clean = "end", blocking = "fix" } },
           { name = "fix", agent = "b", prompt = "{{ feedback }}" }"#,
    );
    run.edit("t2")
        .reply("A race.\nS: blocking")
        .then_prompt_has("fix", "A race.");
}

#[test]
fn an_objection_that_needs_a_repair_outlives_an_edit_too() {
    built("")
        .edit("t3")
        .reply("A race.")
        .reply("S: blocking")
        .then_prompt_has("build", "A race.");
    built("")
        .edit("t3")
        .reply("Fine.")
        .reply("S: clean")
        .is("error at review");
}

#[test]
fn a_copy_that_fails_does_not_hold_up_the_objection_of_another() {
    let mut run = built("copies = 2, attempts = 1");
    run.fail(Failure::Error)
        .reply("A race.\nS: blocking")
        .then_prompt_has("build", "A race.");
    let mut run = built("copies = 2, attempts = 1");
    run.reply("A race.\nS: blocking")
        .fail(Failure::Error)
        .then_prompt_has("build", "A race.");
    built("copies = 2, attempts = 1")
        .fail(Failure::Error)
        .reply("S: clean")
        .is("error at review[2]");
}

#[test]
fn a_veto_also_reads_the_reply_that_a_repair_completes() {
    let review = r#"{ name = "review", agent = "r", tools = "read", prompt = "S", on = { blocking = "end:blocked" },
        gate = { marker = "S", pass = "clean", others = ["blocking"], veto = "'CRITICAL' in phases.review.text" } },
        { name = "publish", run = "x" }"#;
    for (first, is_published) in [("CRITICAL: an injection", false), ("Looks fine.", true)] {
        let mut run = Scenario::new(review);
        run.reply(first).reply("S: clean");
        assert_eq!(run.state.outcome.is_none(), is_published, "{first}");
    }
}

#[test]
fn a_repair_must_keep_the_findings_that_a_veto_could_not_read() {
    const CLEAN: &str = r#"{"status": "sound", "findings": []}"#;
    let audit = r#"{ name = "audit", agent = "r", tools = "read", prompt = "p", repairs = 2, on = { flawed = "end:flawed" },
        gate = { field = "status", pass = "sound", others = ["flawed"], schema = { required = ["findings"] }, veto = "'critical' in json.findings" } }"#;
    let cases: [(&[&str], &str); 16] = [
        (
            &[
                "{\"status\": \"sound\", \"findings\": [\"critical\"]}\n{\"status\": \"sound\"}",
                CLEAN,
            ],
            "flawed",
        ),
        (
            &[r#"{"status": "sound", "issues": ["critical"]}"#, CLEAN],
            "flawed",
        ),
        (
            &[
                r#"{"status": "sound", "findings": ["critical", "a critical one"],}"#,
                r#"{"status": "sound", "findings": ["a critical one"]}"#,
            ],
            "flawed",
        ),
        (
            &[r#"{"evaluation": {"status": "sound", "findings": []}}"#, CLEAN],
            "done",
        ),
        (
            &["It returns:\n{ status: 404, body: \"missing\" }", CLEAN],
            "done",
        ),
        (
            &[
                r#"{"status": "sound", "findings": ["café"],}"#,
                r#"{"status": "sound", "findings": ["caf\u00e9"]}"#,
            ],
            "done",
        ),
        (
            &[r#"{"status": "sound", "findings": ["critical"],}"#, CLEAN],
            "flawed",
        ),
        (
            &[
                "{\"status\": \"sound\", \"findings\": [\"critical\", \"a\nb\"]}",
                CLEAN,
            ],
            "flawed",
        ),
        (
            &[
                r#"{"status": "sound", "status": "sound", "findings": ["critical"]}"#,
                CLEAN,
            ],
            "flawed",
        ),
        (
            &[r#"[{"status": "sound", "findings": ["critical"]}]"#, CLEAN],
            "flawed",
        ),
        (
            &[r#"{"status": "flawed"}"#, "Sorry, here it comes.", CLEAN],
            "flawed",
        ),
        (
            &[r#"{"findings": ["critical"]}"#, "Sorry, here it comes.", CLEAN],
            "flawed",
        ),
        (&[r#"{"status": "sound", "findings": [],}"#, CLEAN], "done"),
        (&["It is fine, see [a: b](c) and {x: 1}.", CLEAN], "done"),
        (&[r#"{"status": "ok", "findings": ["minor"]}"#, CLEAN], "done"),
        (
            &[
                "{'status': 'sound', 'findings': ['a\nb']}",
                r#"{"status": "sound", "findings": ["a\nb"]}"#,
            ],
            "done",
        ),
    ];
    for (replies, outcome) in cases {
        let mut run = Scenario::new(audit);
        replies.iter().for_each(|reply| _ = run.reply(reply));
        assert_eq!(run.state.outcome.as_deref(), Some(outcome), "{replies:?}");
    }
}

#[test]
fn only_work_on_the_files_answers_an_objection() {
    for next in ["", ", tools = 'write'"] {
        for is_edited_during_review in [false, true] {
            let mut run = Scenario::new(&format!(
                r#"{{ name = "build", agent = "b", prompt = "p" }},
                {{ name = "review", agent = "r", tools = "read", prompt = "S", GATE, on = {{ blocking = "next" }} }},
                {{ name = "next", run = "x"{next} }}, {{ name = "last", run = "x" }}"#
            ));
            run.edit("built").reply("Done.");
            if is_edited_during_review {
                run.edit("saved");
            }
            run.reply("S: blocking")
                .edit("one report")
                .exit(0)
                .edit("two reports")
                .exit(0);
            assert_eq!(run.state.delivery.passed, None, "{next}");
        }
    }
}

#[test]
fn a_command_with_write_tools_answers_another_command_and_an_agent_answers_a_review() {
    let mut run = Scenario::new(
        r#"{ name = "build", agent = "b", prompt = "p" }, { name = "lint", run = "x", on.fail = "fix" },
        { name = "fix", run = "x", tools = "write" }, { name = "last", run = "x" }"#,
    );
    run.edit("built")
        .reply("Done.")
        .exit(1)
        .edit("fixed")
        .exit(0)
        .exit(0);
    assert!(run.state.delivery.passed.is_some());

    let mut run = Scenario::new(
        r#"{ name = "review", agent = "r", tools = "read", prompt = "S", GATE, on.blocking = "fix" },
        { name = "fix", agent = "b", prompt = "p" }, { name = "last", run = "x" }"#,
    );
    run.reply("S: blocking").edit("fixed").reply("Done.").exit(0);
    assert!(run.state.delivery.passed.is_some());
}

#[test]
fn a_nested_mode_whose_last_verdict_objects_is_no_evidence_although_it_ends_as_done() {
    let test =
        r#"{ name = "test", run = "x", exit.5 = "no_tests", on = { fail = "end", no_tests = "end" } }"#;
    for nesting in [
        "mode = 'test'",
        "mode = 'middle'",
        "mode = 'test', for_each = '[1]', concurrency = 1",
    ] {
        for (status, next) in [(0, "last"), (5, "last"), (1, "test")] {
            let main = format!(
                "{{ name = 'work', {nesting} }}, {{ name = 'last', run = 'x', requires = ['work'] }}"
            );
            let middle = "{ name = 'inner', mode = 'test' }";
            let mut run = Scenario::nested(&[("main", &main), ("middle", middle), ("test", test)]);
            assert_eq!(run.exit(status).state.latest.phase(), next, "{nesting}");
        }
    }
}

#[test]
fn an_objection_at_any_depth_keeps_the_files_from_passing() {
    let work = r#"{ name = "build", agent = "b", prompt = "p" },
        { name = "test", run = "x", exit.5 = "no_tests", on = { fail = "lint", no_tests = "lint" } }, { name = "lint", run = "x" }"#;
    for nesting in [
        "mode = 'work'",
        "mode = 'middle'",
        "mode = 'work', for_each = '[1]', concurrency = 1",
    ] {
        for status in [0, 1, 5] {
            let main = format!("{{ name = 'work', {nesting} }}, {{ name = 'last', run = 'x' }}");
            let middle = "{ name = 'inner', mode = 'work' }";
            let mut run = Scenario::nested(&[("main", &main), ("middle", middle), ("work", work)]);
            run.edit("built").reply("Done.").exit(status);
            run.edit("one report").exit(0).edit("two reports").exit(0);
            assert_eq!(
                run.state.delivery.passed.is_some(),
                status != 1,
                "{nesting} {status}"
            );
        }
    }
}
