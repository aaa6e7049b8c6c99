//! What did not pass stays out of another item's commit, and no artifact is lost to another of its name.

use gatefold_core::Response;

use crate::scenario::{Scenario, extend};

/// The first of two tickets has been built, and blocked in its only round.
fn blocked(on: &str) -> Scenario {
    let each = format!(
        r#"{{ name = "each", for_each = "['B', 'C']", concurrency = 1, mode = "ticket", {} }}"#,
        if on.is_empty() { "" } else { r#"on.failed = "end""# }
    );
    let ticket = format!(
        r#"{{ name = "build", agent = "b", prompt = "p" }},
           {{ name = "review", agent = "r", tools = "read", prompt = "p", GATE, on.blocking = "build", max_rounds = 1, commit = "done", {on} }}"#
    );
    let mut run = Scenario::nested(&[("main", &each), ("ticket", &ticket)]);
    run.edit("with B").reply("Built.").reply("S: blocking");
    run
}

#[test]
fn an_item_that_waits_with_changes_holds_up_the_next() {
    let mut run = blocked("");
    run.is("exhausted at each[B]/review")
        .respond(extend(1))
        .edit("better B")
        .reply("Built.")
        .reply("S: clean");
    run.when_committed().then("calls each[C]/build");
}

#[test]
fn the_changes_of_an_item_that_failed_wait_for_a_person() {
    let mut run = blocked(r#"on.exhausted = "fail""#);
    run.is("leftovers at each[C]")
        .edit("the first tree")
        .respond(Response::Retry)
        .is("calls each[C]/build");
}

#[test]
fn an_artifact_whose_name_is_taken_by_another_item_is_kept() {
    let mut run = Scenario::new(
        r#"{ name = "audit", for_each = "['a', 'b']", agent = "r", tools = "read", prompt = "p", artifact = "{{ item | length }}.md" }"#,
    );
    run.reply("Of b.").reply("Of a.");
    let texts = Vec::from_iter(run.state.artifacts.keys().map(|name| run.artifact(name)));
    assert_eq!(texts, ["Of a.", "Of b."]);
}

#[test]
fn a_command_that_passes_afterwards_does_not_clear_them_and_they_outlast_the_fan_out() {
    let ticket = r#"{ name = "build", agent = "b", prompt = "p" }, { name = "test", run = "x", on.fail = "skip", commit = true },
                    { name = "skip", routed = true, run = "x", on.pass = "end" }"#;
    for (items, wait) in [
        ("['B', 'C']", "leftovers at each[C]"),
        ("['B']", "leftovers at last"),
    ] {
        let main = format!(
            r#"{{ name = "each", for_each = "{items}", concurrency = 1, mode = "ticket" }}, {{ name = "last", run = "x", commit = true }}"#
        );
        Scenario::nested(&[("main", &main), ("ticket", ticket)])
            .edit("with B")
            .reply("Built.")
            .exit(1)
            .exit(0)
            .is(wait);
    }
}
