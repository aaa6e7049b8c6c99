//! `parallel`, `for_each` and `copies`.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::*;
use proptest::prelude::*;

use crate::scenario::{Scenario, decision, extend, settle};

const READER: &str = r#"agent = "x", tools = "read", prompt = "p""#;

impl Scenario {
    fn answers(&mut self, label: &str, reply: &str) -> &mut Self {
        self.when_agent_replies(label, reply);
        self
    }

    fn fails(&mut self, label: &str) -> &mut Self {
        self.when_call_fails(label, Failure::Error);
        self
    }

    #[track_caller]
    fn calls(&mut self, expected: &str) -> &mut Self {
        assert_eq!(
            self.state
                .calls()
                .map(|attempt| attempt.at.label())
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
        self
    }
}

fn scenario(phases: &str) -> Scenario {
    Scenario::new(&phases.replace("READER", READER))
}

#[test]
fn a_parallel_gives_the_first_outcome_as_declared_that_did_not_pass() {
    let mut run = scenario(
        r#"{ name = "both", on = { bad = "end:bad", blocking = "end:blocking" }, parallel = [
               { name = "z", READER, GATE }, { name = "a", READER, gate = { marker = "S", pass = "ok", others = "bad" } }] }"#,
    );
    run.calls("both/a both/z")
        .answers("both/a", "S: bad")
        .calls("both/z")
        .answers("both/z", "S: blocking")
        .is("ready blocking");
}

#[test]
fn later_phases_see_each_branch_and_each_item() {
    let mut run = scenario(
        r#"{ name = "both", parallel = [{ name = "one", write = "1" }, { name = "never", write = "x", when = "false" },
               { name = "each", for_each = "{'b': 2, 'a': [1]}", write = "{{ item.value }}", artifact = "{{ item }}" }] },
           { name = "all", artifact = "all", write = """{{ phases.one.text }} {{ phases.each.json.a[0] }} \
               {{ phases.each.parts.b.text }} {{ phases.both.outcome }}\n{{ phases.each.text }}""" }"#,
    );
    run.is("ready done");
    assert_eq!(
        (run.artifact("all"), run.artifact("b")),
        ("1 1 2 done\n## a\n\n[1]\n\n## b\n\n2\n", "2")
    );
}

#[test]
fn an_empty_fan_out_passes_and_one_over_no_list_is_an_error() {
    scenario(r#"{ name = "a", for_each = "[]", READER }"#).is("ready done");
    for list in ["phases.a.json.missing", "goal", "range(10001)"] {
        scenario(&format!(r#"{{ name = "a", for_each = "{list}", READER }}"#)).is("error at a");
    }
}

#[test]
fn a_condition_that_reads_the_item_skips_only_that_item() {
    scenario(r#"{ name = "a", for_each = "[1, 2, 3]", when = "item != 2", READER }"#).calls("a[1] a[3]");
    scenario(r#"{ name = "a", for_each = "phases.a.json", when = "false", READER }"#).is("ready done");
}

#[test]
fn equal_long_and_shaped_items_each_get_a_key_and_a_file() {
    let list = "['x', 'x', 'é' * 200, '', {'n': 'a/b'}]";
    let run = scenario(&format!(
        r#"{{ name = "a", for_each = "{list}", write = "w", artifact = "{{{{ item }}}}{{{{ item.n }}}}" }}"#
    ));
    assert_eq!(
        run.state.artifacts.keys().collect::<Vec<_>>(),
        ["3", "4", "5a%2Fb", "x", "x#2"]
    );
}

#[test]
fn a_failing_item_waits_alone_and_its_retry_keeps_to_the_cap() {
    let mut run =
        scenario(r#"{ name = "a", for_each = "[1, 2, 3]", concurrency = 1, attempts = 1, READER }"#);
    run.fails("a[1]")
        .calls("a[2]")
        .respond(Response::Retry)
        .calls("a[2]");
    run.answers("a[2]", "two")
        .calls("a[1]")
        .answers("a[1]", "one")
        .answers("a[3]", "three")
        .is("ready done");
    assert_eq!(run.rounds("a"), 1);
}

#[test]
fn copies_are_one_round_and_any_of_them_blocks() {
    let mut run = scenario(
        r#"{ name = "r", copies = "n", READER, GATE, on.blocking = "r", max_rounds = 2, artifact = "r{{ round }}" }"#,
    );
    run.answers("r[2]", "S: blocking")
        .answers("r[1]", "S: clean")
        .answers("r[1]", "S: blocking")
        .answers("r[2]", "S: clean");
    assert_eq!(
        run.artifact("r1"),
        "## 1\n\nS: clean\n\n## 2 (blocking)\n\nS: blocking\n"
    );
    run.is("exhausted at r")
        .respond(extend(1))
        .answers("r[1]", "S: clean")
        .answers("r[2]", "S: clean")
        .is("ready done");
    assert_eq!(
        (
            run.rounds("r"),
            run.state.scopes[&Address::default()].phases["r"]
                .outcome
                .as_ref()
                .unwrap()
                .name
                .as_str()
        ),
        (3, "clean")
    );
}

#[test]
fn each_item_of_a_nested_mode_has_its_own_rounds() {
    let inner = format!(r#"{{ name = "r", {READER}, GATE, on.blocking = "r", max_rounds = 2 }}"#);
    let mut run = Scenario::nested(&[
        (
            "main",
            r#"{ name = "a", for_each = "['x', 'y']", mode = "inner" }"#,
        ),
        ("inner", &inner),
    ]);
    run.answers("a[x]/r", "S: blocking")
        .answers("a[y]/r", "S: blocking")
        .answers("a[x]/r", "S: blocking")
        .calls("a[y]/r");
    run.answers("a[y]/r", "S: clean")
        .is("exhausted at a[x]/r")
        .respond(extend(1))
        .answers("a[x]/r", "S: clean")
        .is("ready done");
}

#[test]
fn a_join_is_evidence_only_if_all_its_parts_passed_on_these_files() {
    let phases = r#"{ name = "r", for_each = "[1, 2]", concurrency = 1, approve = "?" }, { name = "go", run = "x", requires = ["r"] }"#;
    scenario(phases)
        .respond(decision("approved"))
        .respond(decision("approved"))
        .is("calls go");
    scenario(phases)
        .respond(decision("approved"))
        .respond(settle("approved"))
        .is("approval at r[1], approval at r[2]");
    let mut run = scenario(
        r#"{ name = "r", for_each = "[1, 2]", concurrency = 1, run = "x" }, { name = "go", run = "x", requires = ["r"] }"#,
    );
    run.exit(0)
        .edit("t2")
        .exit(0)
        .calls("r[2]")
        .exit(0)
        .calls("r[1]")
        .exit(0)
        .exit(0)
        .is("calls go");
}

#[test]
fn requiring_a_branch_goes_back_to_its_parallel() {
    let mut run = scenario(
        r#"{ name = "both", parallel = [{ name = "a", run = "x" }, { name = "b", run = "x" }] },
           { name = "sign", approve = "?" }, { name = "go", run = "x", requires = ["a"] }"#,
    );
    run.exit(0)
        .exit(0)
        .edit("t2")
        .respond(decision("approved"))
        .calls("both/a both/b");
}

#[test]
fn in_a_shared_tree_a_reader_is_not_blamed_for_a_writers_changes() {
    let mut run = scenario(
        r#"{ name = "both", shared_tree = true, parallel = [{ name = "w", agent = "x", prompt = "p" }, { name = "r", READER }] }"#,
    );
    run.edit("t2")
        .answers("both/r", "read")
        .answers("both/w", "wrote")
        .is("ready done");
}

#[test]
fn a_spent_budget_starts_no_more_items_until_it_is_raised() {
    let phases = format!(r#"{{ name = "a", for_each = "range(50)", concurrency = 1, {READER} }}"#);
    let mut run = Scenario::with_budget(&[("main", &phases)], "time = '1s'");
    run.reply("one").is("budget at a[1]");
    assert_eq!(run.state.waits.len(), 1);
    run.observe(&Observation::BudgetRaised {
        by: "me".into(),
        more: "time=1h".parse().unwrap(),
    })
    .unwrap();
    run.calls("a[1]");
}

#[test]
fn cancelling_waits_for_every_call() {
    let mut run = scenario(r#"{ name = "a", for_each = "range(9)", concurrency = 2, READER }"#);
    run.observe(&Observation::CancelRequested { by: "me".into() })
        .unwrap();
    run.fail(Failure::Interrupted)
        .is("stops a[0]")
        .fail(Failure::Interrupted)
        .is("cancelled");
}

proptest! {
    #![proptest_config(crate::properties::config())]

    #[test]
    fn nested_fan_outs_keep_to_their_caps_repeat_nothing_and_end(choices in prop::collection::vec(any::<(u8, usize)>(), 0..150)) {
        let inner = format!(
            r#"{{ name = "both", parallel = [{{ name = "ok", approve = "?" }},
                   {{ name = "each", for_each = "range(3)", concurrency = 2, attempts = 2, {READER} }}] }}"#
        );
        let outer = r#"{ name = "a", for_each = "range(5)", concurrency = 2, mode = "inner" }"#;
        let (mut run, mut answered) = (Scenario::nested(&[("main", outer), ("inner", &inner)]), BTreeSet::new());
        // Once the choices are used up, nothing fails any more.
        for (choice, which) in choices.into_iter().chain([(0, 0), (1, 0), (2, 0)].repeat(100)) {
            let calls: Vec<_> = run.state.calls().map(|attempt| attempt.at.label()).collect();
            let mut by_item = BTreeMap::<_, u32>::new();
            calls.iter().for_each(|label| *by_item.entry(&label[..4]).or_default() += 1);
            prop_assert!(by_item.len() <= 2 && by_item.values().all(|calls| *calls <= 2), "{calls:?}");
            let waits: Vec<_> = run.state.waits.iter().map(|(id, wait)| (id.to_string(), wait.kind)).collect();
            match (choice % 5, calls.get(which % calls.len().max(1)), waits.get(which % waits.len().max(1))) {
                (0, Some(label), _) => prop_assert!(answered.insert(label.clone()) && run.answers(label, "fine").log.len() > 1),
                (1, _, Some((id, WaitKind::Approval))) => drop(run.respond_to(id, decision("approved"), "").unwrap()),
                (1, _, Some((id, _))) => drop(run.respond_to(id, Response::Retry, "").unwrap()),
                (3.., Some(label), _) => drop(run.fails(label)),
                _ => drop(run.wait(5)),
            }
        }
        run.is("ready done");
        let mut folded = State::default();
        run.log.iter().for_each(|event| folded.evolve(&Event::decode(&event.encode()).unwrap()));
        prop_assert_eq!((answered.len(), &folded), (15, &run.state));
    }
}

#[test]
fn a_route_to_itself_repeats_only_that_item_within_its_own_rounds() {
    let phase = r#"name = "a", for_each = "[1, 2]", agent = "x", tools = "read", prompt = "{{ round }} {{ feedback }}", GATE, max_rounds = 2"#;
    let mut run = scenario(&format!(r#"{{ {phase}, on.blocking = "a" }}"#));
    run.answers("a[1]", "S: blocking")
        .answers("a[1]", "S: clean")
        .answers("a[2]", "S: blocking")
        .calls("a[2]");
    assert_eq!(run.prompt(), "2 S: blocking");
    run.answers("a[2]", "S: blocking")
        .is("exhausted at a[2]")
        .respond(extend(1))
        .answers("a[2]", "S: clean")
        .is("ready done");

    let mut run = scenario(&format!(
        r#"{{ {phase}, on = {{ blocking = "a", exhausted = "end:spent" }} }}"#
    ));
    run.answers("a[1]", "S: blocking")
        .answers("a[1]", "S: blocking")
        .answers("a[2]", "S: clean")
        .is("ready spent");
}

#[test]
fn commands_side_by_side_vouch_for_no_files_that_changed_under_them() {
    let mut run = scenario(
        r#"{ name = "both", parallel = [{ name = "format", run = "x" }, { name = "test", run = "x" }] },
           { name = "go", run = "x", requires = ["both"] }"#,
    );
    run.edit("t2")
        .exit(0)
        .exit(0)
        .calls("both/format both/test")
        .exit(0)
        .exit(0)
        .is("calls go");
}

#[test]
fn among_copies_the_gates_first_objection_wins() {
    let gate = r#"gate = { marker = "S", pass = "clean", others = ["blocking", "nits"] }"#;
    let mut run = scenario(&format!(
        r#"{{ name = "r", copies = 2, READER, {gate}, on = {{ nits = "end", blocking = "fail" }} }}"#
    ));
    run.answers("r[1]", "S: nits")
        .answers("r[2]", "S: blocking")
        .is("failed");
}

#[test]
fn the_artifacts_of_a_repeated_mode_do_not_replace_each_other() {
    let inner = r#"{ name = "a", write = "w", artifact = "same" }, { name = "b", write = "w", artifact = "{{ item }}.md" },
                   { name = "c", for_each = "[1]", write = "w", artifact = "{{ item }}" }"#;
    let run = Scenario::nested(&[
        (
            "main",
            r#"{ name = "each", for_each = "['x', 'y']", mode = "inner" }"#,
        ),
        ("inner", inner),
    ]);
    assert_eq!(
        run.state.artifacts.keys().collect::<Vec<_>>(),
        [
            "each/x/1",
            "each/x/same",
            "each/y/1",
            "each/y/same",
            "x.md",
            "y.md"
        ]
    );
}

#[test]
fn one_fan_out_goes_over_the_parts_of_another() {
    let run = scenario(
        r#"{ name = "a", for_each = "['x']", write = "about {{ item }}" },
           { name = "b", for_each = "phases.a.parts", write = "{{ item.text }}", artifact = "{{ item }}" }"#,
    );
    assert_eq!(run.artifact("x"), "about x");
}

#[test]
fn an_edit_while_parts_wait_sends_their_phase_back_for_its_evidence() {
    let phases = r#"{ name = "test", run = "x" }, { name = "go", for_each = "[1, 2]", run = "x", requires = ["test"] }"#;
    let mut run = scenario(phases);
    run.exit(0)
        .exit(1)
        .exit(1)
        .edit("t2")
        .respond(Response::Retry)
        .is("calls test")
        .exit(0)
        .calls("go[1] go[2]");
    // What its own commands change is its own work.
    scenario(phases)
        .exit(0)
        .edit("t2")
        .exit(1)
        .exit(0)
        .respond(Response::Retry)
        .is("calls go[2]");
}

#[test]
fn copies_that_pass_different_files_are_all_asked_again() {
    let mut run = scenario(r#"{ name = "r", copies = 2, READER, GATE }"#);
    run.answers("r[1]", "S: clean")
        .edit("t2")
        .answers("r[2]", "S: clean")
        .respond(Response::Retry);
    assert_eq!(run.answers("r[2]", "S: clean").calls("r[1] r[2]").rounds("r"), 0);
    run.answers("r[1]", "S: clean")
        .answers("r[2]", "S: clean")
        .is("ready done");
}

#[test]
fn an_override_gives_an_item_no_round_past_its_cap() {
    let mut run = scenario(r#"{ name = "a", for_each = "[1]", run = "x", max_rounds = 1, on.fail = "a" }"#);
    run.exit(1)
        .respond(settle("fail"))
        .is("exhausted at a[1]")
        .respond(extend(1))
        .exit(0)
        .is("ready done");
}
