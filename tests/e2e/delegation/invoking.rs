//! A lead's use of installed agents.

use super::installing::{MANIFEST, PROMOTERS, SCRIPT};
use super::{TEAM, playing};
use crate::test_project::{AGENT, TestProject};

/// A team whose boss has these further keys, with the agent `doubler` installed.
pub(super) fn team_with(keys: &str, roles: &str) -> TestProject {
    let project = playing(&format!("{PROMOTERS}{roles}"));
    project.put_note(
        "team.toml",
        &TEAM.replace("max_children = 6,", &format!("max_children = 6, {keys},")),
    );
    project.install("first", MANIFEST, SCRIPT);
    project
}

#[test]
fn a_lead_finds_an_agent_and_keeps_to_the_revision_that_it_first_used() {
    let project = team_with(
        "agents = ['doub*']",
        r#"boss() { case $(turn) in
            1) use list agent_list; use found agent_discover '{"intent": "double a number"}'
               use none agent_discover '{"intent": "weather"}'
               use source agent_inspect '{"agent_id": "doubler", "include_source": true}'
               use unknown agent_inspect '{"agent_id": "tripler"}'
               spawn nobody tripler 1; spawn bad doubler 'not JSON'; spawn good doubler '{\"n\": 4}'
               use ask user_ask '{"question": "Go on?"}' ;;
            2) spawn same doubler '{\"n\": 4}'; spawn again doubler '{\"n\": 4}' '"again": true' ;;
            *) use state workflow_state; use revisions agent_revision_list '{"agent_id": "doubler"}' ;;
        esac; echo ok; }"#,
    );
    project.run_team().exits(3);
    assert_eq!(
        project.answer("list")["agents"][0]["io_accepts"]["required"][0],
        "n"
    );
    assert_eq!(project.answer("found")["ranked_candidates"][0]["may_spawn"], true);
    assert_eq!(project.answer("none")["needs_new_agent"], true);
    assert_eq!(project.answer("source")["source"]["main.sh"], SCRIPT);
    project.was_denied("unknown", "not_found", "tripler");
    project.was_denied("nobody", "not_found", "tripler");
    project.was_denied("bad", "schema_validation_failed", "not one JSON value");

    project.install("second", MANIFEST, &SCRIPT.replace("* 2", "* 3"));
    project.gatefold("answer r yes").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.answer("same")["status"], "already_done");
    let last = &project.answer("state")["completed_tasks"][2];
    assert_eq!(
        (&last["agent_id"], &last["result_summary"]),
        (&"doubler".into(), &"{\"twice\": 8}\n".into())
    );
    assert_eq!(
        project.answer("revisions")["revisions"].as_array().unwrap().len(),
        2
    );

    // What the run has read is in its own log.
    project.put_note("r.jsonl", &project.gatefold("export r").stdout);
    project
        .gatefold("--store ../notes/empty verify ../notes/r.jsonl")
        .exits(0);
}

#[test]
fn a_role_spawns_only_the_agents_that_it_names() {
    let project = team_with(
        "agents = ['other']",
        r#"boss() { spawn it doubler '{\"n\": 4}'; echo ok; }"#,
    );
    project.run_team().exits(0);
    project.was_denied("it", "role_not_allowed", "doubler");
}

#[test]
fn a_bundle_becomes_a_candidate_that_nothing_can_run() {
    let project = team_with(
        "agents = ['*']",
        r#"create() {
            use built artifact_build "{\"paths\": [\"$2\"]}"
            use $1 agent_revision_create "{\"artifact_ref\": \"$(grep -o 'art_[0-9a-f]\{16\}' ~/answer-built)\"}"
        }
        boss() {
            create same draft; create new next; create bad README
            use unbuilt agent_revision_create '{"artifact_ref": "art_0123456789abcdef"}'
            use new-inspected agent_revision_inspect "{\"agent_id\": \"next\", \"revision_id\": \"rev_\"}"
            use wrong agent_revision_inspect '{"agent_id": "next", "revision_id": "nothing"}'
            use nobodys agent_revision_list '{"agent_id": "nobody"}'
            spawn it next '{\"n\": 1}'; echo ok
        }"#,
    );
    project.write("next/SKILL.md", &MANIFEST.replace("Doubler", "next"));
    project.write("next/main.sh", SCRIPT);
    project.run_team().exits(0);
    assert_eq!(
        project.answer("same")["revision_id"],
        project.gatefold("agents show doubler --json").json()["revision_id"]
    );
    assert_eq!(project.answer("new-inspected")["status"], "candidate");
    project.was_denied("bad", "invalid_input", "SKILL.md");
    project.was_denied("unbuilt", "unknown_artifact", "art_");
    for name in ["wrong", "nobodys", "it"] {
        project.was_denied(name, "not_found", "");
    }
    project
        .gatefold("agents rollback next --to rev_")
        .exits(1)
        .says("lacks the evidence");
    assert_eq!(project.registry_events(), 2);
}

#[test]
fn a_prompt_is_answered_by_the_runs_agent() {
    let project = playing(&format!(
        "{PROMOTERS}installed() {{ cat \"$GATEFOLD_AGENT_FOLDER/main.sh\"; }}"
    ));
    project.install(
        "first",
        "---\nname: poet\ndescription: Rhymes.\n---\nAlways {{ rhyme }}.",
        "A verse.",
    );
    project
        .gatefold("agents run poet spring")
        .exits(2)
        .says("--agent");
    assert_eq!(
        project
            .run(&["agents", "run", "poet", "spring", AGENT])
            .exits(0)
            .stdout,
        "A verse."
    );
    project.was_shown("installed", &["Always {{ rhyme }}.", "spring"], &[]);
}

#[test]
fn the_planner_must_look_before_it_has_an_agent_built() {
    let project = playing(
        r#"planner() {
            [ $(turn) != 1 ] || { spawn early factory doubling; use found agent_discover '{"intent": "double"}'; spawn late factory doubling; }
            echo ok
        }
        coder() { cp -r ~/made agent-draft; echo CODER_STATUS: ready; }
        auditor() { verdict pass; }
        static_evaluator() { verdict pass; }"#,
    );
    project.put_note("made/SKILL.md", MANIFEST);
    project.put_note("made/main.sh", SCRIPT);
    project.put_note("made/test.sh", "echo '{\"n\": 2}' | sh main.sh | grep 4");
    project
        .run(&["run", "planner", "g", "--id=r", AGENT])
        .exits(3)
        .says("The tests exited with 0");
    project.was_denied("early", "discover_first", "agent_discover");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project.gatefold("agents").says("Doubles whole numbers.");
}
