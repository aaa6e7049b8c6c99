//! `context`, `conversation` and the description of tools.

use gatefold_core::render_history;

use crate::scenario::Scenario;

fn history(run: &Scenario) -> String {
    render_history(&run.workflow, &run.state, &run.attempt().at, &run.texts)
        .map(|(told, _)| told)
        .unwrap_or_default()
}

#[test]
fn a_phase_is_shown_the_exchange_the_answer_or_nothing_in_the_order_of_the_phases() {
    let mut run = Scenario::new(
        r#"{ name = "z", agent = "x", prompt = "Z?" }, { name = "secret", agent = "x", prompt = "S?" },
           { name = "a", agent = "x", prompt = "A{{ round }}?", context = ["z"], GATE, on.blocking = "a", max_rounds = 2 },
           { name = "last", agent = "x", prompt = "Go.", context = { a = "exchange", secret = "none", z = "answer" } }"#,
    );
    run.reply("Z!").reply("S!").reply("S: blocking").reply("S: clean");
    let turn = |asked, answered| format!("<asked>\n{asked}\n</asked>\n<answered>\n{answered}\n</answered>\n");
    let exchange = turn("A1?", "S: blocking") + &turn("A2?", "S: clean");
    assert_eq!(
        run.prompt(),
        format!("<context from=\"z\">\nZ!\n</context>\n\n<context from=\"a\">\n{exchange}</context>\n\nGo.")
    );
}

#[test]
fn a_conversation_belongs_to_one_entry_into_its_mode_unless_it_is_the_enclosing_ones() {
    for (name, remembered) in [("talk", false), ("../talk", true)] {
        let inner = format!(r#"{{ name = "a", agent = "x", prompt = "p", conversation = "{name}" }}"#);
        let mut run = Scenario::nested(&[
            (
                "main",
                r#"{ name = "one", mode = "inner" }, { name = "two", mode = "inner" }"#,
            ),
            ("inner", &inner),
        ]);
        assert_eq!(
            history(run.reply("The first reply.")).contains("The first reply."),
            remembered
        );
    }
}

#[test]
fn items_never_share_a_conversation() {
    let each = r#"for_each = "['x', 'y']", concurrency = 1, agent = "x", prompt = "{{ item }}?", conversation = "talk""#;
    let mut run = Scenario::new(&format!(r#"{{ name = "a", {each} }}, {{ name = "b", {each} }}"#));
    assert_eq!(history(run.reply("About x.")), "");
    let told = history(run.reply("About y."));
    assert!(
        told.contains("x?") && told.contains("About x.") && !told.contains("About y."),
        "{told}"
    );
}

#[test]
fn tools_are_described_only_where_the_phase_says() {
    for (tools, described) in [("describe", true), ("none", false)] {
        let run = Scenario::new(&format!(
            r#"{{ name = "a", agent = "x", prompt = "p", tools = "{tools}" }}"#
        ));
        assert_eq!(run.prompt().contains("run shell commands"), described);
    }
}
