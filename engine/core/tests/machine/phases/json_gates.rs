//! Gates that read JSON, as models really give it.

use crate::scenario::Scenario;

const GATE: &str = r#"field = "status", pass = "PASS", schema = { required = ["status", "n"], properties = {
    status.enum = ["PASS", "FAIL"], n.type = "integer" } }"#;

fn judged(gate: &str) -> Scenario {
    Scenario::new(&format!(
        r#"{{ name = "a", agent = "x", prompt = "The work.", gate = {{ {gate} }} }},
           {{ name = "b", write = "{{{{ phases.a.json.n }}}}", artifact = "n" }}"#
    ))
}

fn filled(reply: &str) -> String {
    let object = |status, n| format!(r#"{{"status": "{status}", "n": {n}}}"#);
    reply
        .replace("$PASS", &object("PASS", 7))
        .replace("$EARLY", &object("PASS", 1))
        .replace("$FAIL", &object("FAIL", 7))
}

#[test]
fn the_json_is_found_however_it_is_wrapped() {
    for reply in [
        "$PASS",
        "\u{feff}\n  $PASS\r\n",
        "```json\n$PASS\n```",
        "Done, see [1] and {braces}.\n\n```\n$PASS\n```\nAsk if you need more.",
        "My evaluation: $PASS.",
        "**Result:** `$PASS`",
        "It now strips `<think>` tags, handles '{' and '[', and takes `[\"--flag\"`.\n$PASS",
        "<think>Maybe $FAIL\n$FAIL\n</think>\n$PASS",
        "<think>\n$FAIL\n</think> So it is:\n$PASS",
        "No opening tag.\n$FAIL\n</thinking>$PASS",
        "$EARLY\nOn second thought:\n$PASS\nThe settings were:\n{\"retries\": 3}\n- [ ] later\n",
        "{\n  \"n\": 7, \"status\": \"PASS\",\n  \"note\": \"a ``` fence, </think> and a } brace\"\n}\nThat is all.",
        "```json\n{\"cut\": [\"off\n```\nAgain:\n$PASS",
        "{\"cut\": [\"off\n\n$PASS",
        "{broken \"}{\\\"{\\\\\" [{}]}\nAgain:\n$PASS",
        "{broken \"[\n}\nAgain:\n$PASS",
        "{broken \\}\nAgain:\n$PASS",
        "$PASS\nAn example would be $EARLY",
    ] {
        for reply in [filled(reply), filled(reply).replace('\n', "\r\n")] {
            let mut run = judged(GATE);
            assert_eq!(run.reply(&reply).state.calls().count(), 0, "{reply}");
            assert_eq!(run.is("ready done").artifact("n"), "7", "{reply}");
        }
    }
}

#[test]
fn nothing_but_the_answer_itself_passes() {
    for (reply, problem) in [
        ("It looks fine.", "no valid JSON"),
        ("I would say $PASS if the tests ran.", "no valid JSON"),
        ("> $PASS", "no valid JSON"),
        ("{broken \"}\",\n\"inner\":\n$PASS\n}", "no valid JSON"),
        ("{broken \"\\\"}\",\n\"inner\":\n$PASS\n}", "no valid JSON"),
        ("{broken [],\n\"inner\":\n$PASS\n}", "no valid JSON"),
        ("{broken [\"]\"],\n\"inner\":\n$PASS\n}", "no valid JSON"),
        ("It is in the lines [1, 2]", "no valid JSON"),
        ("[1] says so.", "no valid JSON"),
        ("<think>\n$PASS\n", "no valid JSON"),
        (
            "{\"status\": \"FAIL\", oops\n\"inner\":\n$PASS\n}",
            "no valid JSON",
        ),
        (
            "For example:\n$PASS\nMine:\n{\"status\": \"FAIL\"}",
            "\"n\" is a required property",
        ),
        (
            "{\"status\": \"PASS\", \"n\": \"7\"}",
            "/n: \"7\" is not of type \"integer\"",
        ),
        ("$FAIL\nOr:\n$PASS", "which disagree"),
        ("Verdict: FAIL - an injection\n$PASS", "which disagree"),
        ("status: FAIL because of the tests\n$PASS", "which disagree"),
        (
            r#"{"status": "PASS", "n": 7, "verdict": "FAIL"}"#,
            "which disagree",
        ),
        (r#"{"status": "PASS", "n": 7, "more": {"a": 1, "a": 2}}"#, "twice"),
        (
            "Not this:\n$PASS\nMine:\n{\"status\": \"FAIL\", \"n\": 7,}",
            "which disagree",
        ),
        ("{\"status\": \"unsure\"}\n$PASS", "which disagree"),
        ("$FAIL\nIt drops `</think>` now:\n$PASS", "which disagree"),
        (
            "{\n// mine\n\"status\": \"FAIL\",\n\"lint\": $PASS\n}",
            "no valid JSON",
        ),
        ("I cannot give $PASS.\nThe tests fail.", "inside a sentence"),
    ] {
        let mut run = judged(GATE);
        assert!(
            run.reply(&filled(reply)).is("calls a").prompt().contains(problem),
            "{reply}: {}",
            run.prompt()
        );
        run.reply(&filled(reply)).is("error at a");
    }
    judged(GATE).reply(&filled("$PASS\nNo:\n$FAIL")).is("paused at a");
}

#[test]
fn a_repair_asks_only_for_the_json_and_uses_no_round() {
    let mut run = judged(GATE);
    let asked = run
        .reply("The findings.\n{\"status\": \"fine\", \"n\": 1}")
        .prompt();
    assert!(
        [
            "The findings.",
            "Do not do the work again",
            "PASS, FAIL",
            "\"required\""
        ]
        .iter()
        .all(|words| asked.contains(words))
    );
    assert_eq!(
        (
            run.reply(&filled("$PASS")).is("ready done").rounds("a"),
            run.artifact("n")
        ),
        (1, "7")
    );
}

#[test]
fn a_gate_may_have_only_a_schema_or_only_a_field() {
    judged(r#"schema = '{"required": ["n"]}'"#)
        .reply("{}")
        .is("calls a")
        .reply("{\"n\": 1}")
        .is("ready done");
    let nested = r#"field = "tests.ok", pass = true, others = [false]"#;
    judged(nested)
        .reply(r#"{"tests": {"ok": true}}"#)
        .is("ready done");
    judged(nested)
        .reply(r#"{"tests": {"ok": false}}"#)
        .is("paused at a");
    judged(nested).reply(r#"{"ok": true}"#).is("calls a");
}

#[test]
fn a_veto_overrules_a_pass_and_holds_if_it_cannot_be_evaluated() {
    for (veto, expected) in [
        ("json.n > 7", "ready done"),
        ("json.n == 7", "paused at a"),
        ("phases.a.json.n == 7", "paused at a"),
        ("json.n + json.status", "paused at a"),
    ] {
        judged(&format!("veto = '{veto}', {GATE}"))
            .reply(&filled("$PASS"))
            .is(expected);
    }
}

#[test]
fn a_reply_of_brackets_is_read_without_a_panic() {
    for piece in [
        "{", "[", "{\"a\":", "<think>", "</think>", "[1] ", "{} ", "{\"é\n",
    ] {
        judged(GATE).reply(&piece.repeat(200_000)).is("calls a");
    }
    judged(r##"schema = { "$ref" = "#" }"##).reply("{}");
}

#[test]
fn a_repair_fixes_the_form_and_cannot_take_an_objection_back() {
    judged(GATE)
        .reply(r#"{"status": "FAIL"}"#)
        .reply(&filled("$PASS"))
        .is("paused at a");
    let vetoing = format!("veto = 'json.n == 1', {GATE}");
    judged(&vetoing)
        .reply(r#"{"status": "ok", "n": 1}"#)
        .reply(&filled("$PASS"))
        .is("paused at a");
    assert_eq!(
        judged(&vetoing)
            .reply("<think>Cut off")
            .reply(&filled("$PASS"))
            .is("ready done")
            .artifact("n"),
        "7"
    );
}

#[test]
fn an_example_that_fits_the_schema_does_not_stand_in_for_an_answer_that_does_not() {
    judged("schema.properties.n.type = 'integer'")
        .reply("The form:\n{\"n\": 0}\nMine:\n{\"n\": \"x\"}")
        .is("calls a");
}

#[test]
fn a_repair_does_not_turn_an_objection_in_broken_json_into_a_pass() {
    for broken in [
        r#"{"status": "FAIL", "n": 7,}"#,
        r#"{"status": "FAIL", "n"#,
        r#"{"status": "FAIL", "status": "PASS", "n": 7}"#,
    ] {
        judged(GATE)
            .reply(broken)
            .reply(&filled("$PASS"))
            .is("paused at a");
    }
}
