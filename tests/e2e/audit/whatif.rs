//! `whatif`.

use serde_json::{Value, json};

use super::SHIP;
use crate::test_project::TestProject;

fn fields(finding: &Value) -> Value {
    json!([
        finding["run"],
        finding["result"],
        finding["phase"],
        finding["saved"]["attempts"]
    ])
}

#[test]
fn a_cap_of_two_pauses_just_the_run_that_took_three_rounds() {
    let project = TestProject::new();
    project.shipped("one", 1).shipped("two", 2).shipped("r", 3);
    project
        .run(&["run", &project.mode("{ name = 'a', write = 'x' }"), "a goal"])
        .exits(0);
    project.put_note("capped.toml", &SHIP.replace("rounds = 3", "rounds = 2"));
    let (calls, journal) = (
        project.calls(),
        std::fs::read(project.store().join("journal")).unwrap(),
    );
    for arguments in ["--all --mode ../notes/capped.toml", "one two r --input rounds=2"] {
        let findings = project
            .gatefold(&format!("whatif {arguments} --json"))
            .exits(0)
            .json();
        let expected = json!([
            ["one", "same", null, 0],
            ["two", "same", null, 0],
            ["r", "paused", "loop/review", 2]
        ]);
        assert_eq!(
            Value::from_iter(findings.as_array().unwrap().iter().map(fields)),
            expected
        );
        assert_eq!(
            findings[2]["differs_at"],
            project.event("call_ended", "loop/review", 2)
        );
    }
    project
        .gatefold("whatif r --input rounds=2")
        .exits(0)
        .says("saved    2 agent calls")
        .says("the rest is unknown");
    project
        .gatefold("whatif r --input nonesuch=2")
        .exits(2)
        .says("nonesuch");
    assert_eq!(
        (
            project.calls(),
            std::fs::read(project.store().join("journal")).unwrap()
        ),
        (calls, journal)
    );
}

#[test]
fn replies_are_read_again_and_nothing_is_made_up() {
    let project = TestProject::new().hook(r#"[ "$GATEFOLD_PHASE" != review ] || { echo "S: nits"; exit; }"#);
    let [notes, build] = [
        "name = 'notes', agent = 'a', tools = 'read', prompt = 'p'",
        "name = 'build', agent = 'builder', prompt = 'p'",
    ];
    let review = "name = 'review', agent = 'a', tools = 'read', prompt = 'Review.', gate = { marker = 'S', pass = ['ok', 'nits'] }";
    project
        .run_mode(&format!("{{ {notes} }}, {{ {build} }}, {{ {review} }}"))
        .exits(0);
    let under = |phases: &[&str]| {
        let mode = project.mode(&format!("{{ {} }}", phases.join(" }, { ")));
        project
            .run(&["whatif", "r", "--mode", &mode, "--json"])
            .exits(0)
            .json()[0]
            .clone()
    };
    let stricter = review.replace("['ok', 'nits'] }", "'ok', others = 'nits' }, on.nits = 'fail'");
    assert_eq!(
        fields(&under(&[notes, build, &stricter])),
        json!(["r", "failed", null, 0])
    );
    assert_eq!(
        fields(&under(&[build, review])),
        json!(["r", "completed", null, 1])
    );
    // The review was of files that only the builder made.
    assert_eq!(
        fields(&under(&[notes, review])),
        json!(["r", "unknown", "review", 2])
    );
    assert_eq!(
        fields(&under(&[notes, build, review, "name = 'test', run = 'true'"])),
        json!(["r", "unknown", "test", 0])
    );
    let reworded = under(&[notes, build, &review.replace("Review.", "Look hard.")]);
    assert_eq!(
        (&reworded["result"], &reworded["reworded"]),
        (&json!("same"), &json!([project.event("call_ended", "review", 1)]))
    );
}
