//! Notes for the run and for the project.

use super::playing;
use crate::test_project::AGENT;

#[test]
fn only_the_projects_notes_outlive_the_run_and_each_says_where_it_came_from() {
    let project = playing(
        r#"boss() {
            if [ $GATEFOLD_RUN = r ]; then
                use a knowledge_store '{"key": "draft", "content": "The build is slow."}'
                use b knowledge_store '{"key": "ci", "content": "Builds use two cores.", "scope": "project", "source": "ci.yml"}'
                use long knowledge_store "{\"key\": \"k\", \"content\": \"$(seq -s ' ' 9000)\"}"
            fi
            use draft knowledge_recall '{"key": "draft"}'
            use found knowledge_search '{"query": "slow BUILD"}'
            use empty knowledge_search '{"query": " "}'
            echo ok
        }"#,
    );
    let found = || {
        Vec::from_iter(
            project.answer("found")["notes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|note| note["key"].clone()),
        )
    };
    let run = |id: &str| {
        project
            .run(&["run", "../notes/team.toml", "g", "--id", id, AGENT])
            .exits(0)
    };
    run("r");
    assert_eq!(project.answer("draft")["stored_by"], "lead");
    assert_eq!(found(), ["draft", "ci"]);
    project.was_denied("long", "invalid_input", "bytes");
    project.was_denied("empty", "invalid_input", "empty");

    run("second");
    project.was_denied("draft", "not_found", "draft");
    let note = &project.answer("found")["notes"][0];
    assert!(
        note["stored_by"].as_str().unwrap().ends_with("of run r") && note["claimed_source"] == "ci.yml",
        "{note}"
    );
    project.gatefold("notes").exits(0).says("Builds use two cores.");
    project.gatefold("notes --forget ci").exits(0);
    project.gatefold("verify second").exits(0);
    run("third");
    assert!(found().is_empty());
}
