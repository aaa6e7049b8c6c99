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
