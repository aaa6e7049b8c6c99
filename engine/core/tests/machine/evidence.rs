use gatefold_core::{Cause, Decision, Event, Fact, Failure, Response, Staleness, State, Tree};

use crate::scenario::{Scenario, decision, extend, settle};

const SHIP: &str = r#"
    { name = "test", run = "x" },
    { name = "review", agent = "r", tools = "read", prompt = "p", GATE, max_rounds = 2 },
    { name = "sign", approve = "?" },
    { name = "publish", run = "x", requires = ["test", "review", "sign"] },
"#;

fn signed_after_an_edit(run: &mut Scenario, tree: &str) {
    run.exit(0)
        .reply("S: clean")
        .is("approval at sign")
        .edit(tree)
        .respond(decision("approved"))
        .is("calls test");
}

#[test]
fn an_edit_voids_the_checks_and_the_approval_and_a_spent_cap_is_no_dead_end() {
    let mut run = Scenario::new(SHIP);
    signed_after_an_edit(&mut run, "t2");
    signed_after_an_edit(&mut run, "t3");
    run.exit(0)
        .is("exhausted at review")
        .respond(extend(1))
        .reply("S: clean");
    run.respond(decision("approved")).is("calls publish");
}

#[test]
fn evidence_is_checked_again_before_each_attempt() {
    let mut run = Scenario::new(SHIP);
    run.exit(0)
        .reply("S: clean")
        .respond(decision("approved"))
        .is("calls publish");
    run.edit("t2").fail(Failure::NeverStarted).is("calls test");
}

#[test]
fn a_writer_is_not_held_back_by_its_own_half_done_work() {
    let mut run = Scenario::new(
        r#"{ name = "ok", approve = "?" }, { name = "b", agent = "b", prompt = "p", requires = ["ok"] }"#,
    );
    run.respond(decision("approved"))
        .edit("t2")
        .fail(Failure::Interrupted)
        .is("calls b");
}

#[test]
fn a_review_whose_files_change_before_its_repair_is_done_again() {
    let mut run = Scenario::new(SHIP);
    run.exit(0)
        .reply("fine")
        .fail(Failure::Error)
        .edit("t2")
        .wait(1)
        .is("calls review");
    // The repair comes first, since it may be an objection.
    assert!(run.prompt().contains("fine"));
    assert!(!run.reply("S: clean").is("calls review").prompt().contains("fine"));
    run.reply("S: clean");
    let reviewed = run.state.scopes.values().next().unwrap().phases["review"]
        .outcome
        .clone()
        .unwrap()
        .tree;
    assert_eq!(reviewed, Some(gatefold_core::Tree::Git("t2".into())));
}

#[test]
fn an_override_never_satisfies_requires_even_from_inside_a_mode() {
    let mut run = Scenario::new(SHIP);
    run.exit(1)
        .respond(settle("pass"))
        .reply("S: clean")
        .respond(decision("approved"))
        .is("calls test");

    let outer = r#"{ name = "m", mode = "inner" }, { name = "publish", run = "x", requires = ["m"] }"#;
    let modes = [
        ("main", outer),
        ("inner", r#"{ name = "a", run = "x" }, { name = "b", run = "x" }"#),
    ];
    Scenario::nested(&modes)
        .exit(1)
        .respond(settle("pass"))
        .exit(0)
        .is("calls m/a")
        .exit(0)
        .exit(0)
        .is("calls publish");
}

#[test]
fn a_skip_counts_only_with_a_question_mark_and_going_back_is_bounded() {
    let mode = |required| {
        format!(
            r#"{{ name = "a", run = "x", when = "false" }}, {{ name = "b", run = "x", requires = ["{required}"] }}"#
        )
    };
    Scenario::new(&mode("a?")).is("calls b");
    Scenario::new(&mode("a"))
        .is("stale at b")
        .respond(Response::Retry)
        .is("stale at b");
}

#[test]
fn outside_git_a_writing_call_voids_evidence() {
    let mut run = Scenario::new(
        r#"{ name = "start", approve = "?" },
           { name = "test", run = "x" },
           { name = "tidy", agent = "b", prompt = "p", when = "phases.tidy.rounds == 0 and not phases.tidy.outcome" },
           { name = "publish", run = "x", requires = ["test"] }"#,
    );
    run.tree = None;
    run.respond(decision("approved"))
        .exit(0)
        .reply("tidied")
        .is("calls test")
        .exit(0)
        .is("calls publish");
}

#[test]
fn a_writer_is_held_back_by_a_persons_edit_during_its_pause() {
    let mut run = Scenario::new(
        r#"{ name = "ok", approve = "?" }, { name = "b", run = "x", tools = "write", once = true, requires = ["ok"] }"#,
    );
    run.respond(decision("approved"))
        .fail(Failure::Killed)
        .edit("t2")
        .respond(Response::Retry)
        .is("approval at ok");
}

#[test]
fn a_nested_mode_holds_for_the_tree_that_it_last_judged() {
    let outer = r#"{ name = "m", mode = "inner" }, { name = "publish", run = "x", requires = ["m"] }"#;
    let inner =
        r#"{ name = "test", run = "x" }, { name = "q", ask = "?" }, { name = "note", write = "fine" }"#;
    let mut run = Scenario::nested(&[("main", outer), ("inner", inner)]);
    run.exit(0)
        .edit("t2")
        .respond(Response::Answer)
        .is("calls m/test")
        .exit(0)
        .respond(Response::Answer)
        .is("calls publish");
}

#[test]
fn a_nested_mode_whose_judges_saw_different_files_holds_for_none() {
    let outer = r#"{ name = "m", mode = "inner" }, { name = "publish", run = "x", requires = ["m"] }"#;
    let inner = r#"{ name = "test", for_each = "[1, 2]", run = "x" }, { name = "note", write = "fine" }"#;
    let mut run = Scenario::nested(&[("main", outer), ("inner", inner)]);
    run.exit(0)
        .edit("t2")
        .exit(0)
        .is("calls m/test[1], calls m/test[2]")
        .exit(0)
        .exit(0)
        .is("calls publish");
}

fn reasons(run: &Scenario) -> Vec<Staleness> {
    let refused = |event: &Event| match event.fact {
        Fact::Decided(Decision::EvidenceRefused { because, .. }) => Some(because),
        _ => None,
    };
    run.log.iter().filter_map(refused).collect()
}

#[test]
fn it_goes_back_exactly_three_times_says_why_and_keeps_pausing() {
    let mut run = Scenario::new(
        "{ name = 'a', run = 'true', on.fail = 'b' }, { name = 'b', agent = 'x', prompt = 'p' }, { name = 'c', run = 'true', requires = ['a'] }",
    );
    run.edit("0").exit(1).reply("done").is("calls a");
    for tree in ["1", "2"] {
        run.exit(0).edit(tree).reply("done").is("calls a");
    }
    run.exit(0).edit("3").reply("done").is("stale at c");
    assert_eq!(
        reasons(&run),
        [
            Staleness::NotPassed,
            Staleness::TreeChanged,
            Staleness::TreeChanged,
            Staleness::TreeChanged
        ]
    );
}

#[test]
fn a_skipped_phase_needs_no_evidence() {
    let mut run = Scenario::new(
        "{ name = 'a', run = 'true', on.fail = 'b' }, { name = 'b', run = 'true', requires = ['a'], when = 'false' }, { name = 'c', run = 'true' }",
    );
    run.exit(1).is("calls c");
}

#[test]
fn a_nested_mode_that_only_writes_does_not_renew_the_pass_before_it() {
    for polish in ["", r#", concurrency = 1, for_each = "[1]""#] {
        let mut run = Scenario::nested(&[
            (
                "main",
                r#"{ name = "checked", mode = "checked" }, { name = "publish", run = "x", requires = ["checked"] }"#,
            ),
            (
                "checked",
                &format!(r#"{{ name = "test", run = "x" }}, {{ name = "polish", mode = "polish"{polish} }}"#),
            ),
            ("polish", r#"{ name = "edit", agent = "w", prompt = "p" }"#),
        ]);
        run.exit(0).edit("t2").reply("Polished.").is("calls checked/test");
        run.exit(0).reply("Nothing to do.").is("calls publish");
    }
}

#[test]
fn an_older_log_that_names_a_later_tree_for_a_nested_mode_folds_to_the_tree_that_was_judged() {
    let mut run = Scenario::nested(&[
        (
            "main",
            r#"{ name = "checked", mode = "checked" }, { name = "next", run = "x" }"#,
        ),
        (
            "checked",
            r#"{ name = "test", run = "x" }, { name = "edit", agent = "w", prompt = "p" }"#,
        ),
    ]);
    run.exit(0).edit("t2").reply("Polished.").is("calls next");
    let mut older = run.log.clone();
    let judged = older.iter_mut().find_map(|event| match &mut event.fact {
        Fact::Decided(Decision::OutcomeReached { outcome, .. }) if outcome.cause == Cause::NestedMode => {
            Some(outcome)
        }
        _ => None,
    });
    let later = Tree::Git("t2".into());
    assert_ne!(judged.unwrap().tree.replace(later.clone()), Some(later));
    let mut state = State::default();
    older.iter().for_each(|event| state.evolve(event));
    assert_eq!(state.scopes, run.state.scopes);
}
