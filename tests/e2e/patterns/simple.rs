//! `planned`, `critic`, `refined`, `branched` and `interpret-data`.

use serde_json::json;

use super::scripted;
use crate::test_project::*;

const DESCRIBED: &str = "You have no tools in this call";

#[test]
fn planned_hands_each_role_its_context_and_its_tools() {
    let project = scripted(&[]);
    project
        .begin("planned", &["--input=use_search=true"])
        .finish()
        .exits(0);
    assert_eq!(project.order(), "request search plan work report");
    project.was_shown("request-1", &["the raw goal", "tools: none"], &[DESCRIBED]);
    project.was_shown(
        "search-1",
        &["request says", DESCRIBED, "tools: describe"],
        &["the raw goal"],
    );
    project.was_shown(
        "plan-1",
        &["request says", "search says", DESCRIBED],
        &["You are the searcher"],
    );
    project.was_shown(
        "work-1",
        &["request says", "plan says", "tools: write"],
        &["search says", DESCRIBED],
    );
    project.was_shown(
        "report-1",
        &["request says", "work says", "tools: none"],
        &["You are the worker", "search says"],
    );
    assert_eq!(project.artifacts()["report.md"], "report says 1\n");
    project.ends("completed", Some("done"));
}

#[test]
fn planned_searches_only_on_request_and_takes_another_worker() {
    let project = scripted(&[]);
    project.settings("agents.broken.command = 'false'\nagents.other.command = 'echo the other worker'");
    project
        .begin("planned", &["--role=worker=broken"])
        .finish()
        .exits(3);
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r --role worker=other").exits(0);
    assert_eq!(project.order(), "request plan report");
    project.was_shown("report-1", &["the other worker"], &[]);
}

#[test]
fn critic_returns_its_verdict_and_never_repairs() {
    for (words, outcome, calls) in [
        ("PASS", "done", 1),
        ("NEEDS_WORK", "NEEDS_WORK", 1),
        ("BLOCKED", "BLOCKED", 1),
        ("FINE PASS", "done", 2),
    ] {
        let project = scripted(&[("critic", words)]);
        project.begin("critic", &[]).finish().exits(0);
        project.was_shown("critic-1", &["the raw goal", "tools: read"], &[]);
        assert_eq!(
            (project.calls().len(), project.status()["rounds"].clone()),
            (calls, json!({ "critic": 1 }))
        );
        project.ends("completed", Some(outcome));
    }
    let project = scripted(&[("critic", "FINE GOOD")]);
    project
        .begin("critic", &[])
        .finish()
        .exits(3)
        .says("does not have the required form");
    project.was_shown(
        "critic-2",
        &["/status: \"FINE\" is not one of", "Do not do the work again"],
        &[],
    );
}

#[test]
fn refined_keeps_two_conversations_and_asks_the_user_when_blocked() {
    let project = scripted(&[("critic", "NEEDS_WORK BLOCKED")]);
    project
        .begin("refined", &[])
        .finish()
        .exits(3)
        .says("Red or blue?");
    project.gatefold("answer r blue!").exits(0);
    project.gatefold("resume").exits(0);
    assert_eq!(project.order(), "work critic work critic work critic");
    project.was_shown("work-1", &["the raw goal"], &["<conversation>", "<evaluation>"]);
    project.was_shown(
        "work-3",
        &["work says 1", "work says 2", "critic judges 2", "blue!"],
        &["You are the critic"],
    );
    project.was_shown(
        "critic-3",
        &["critic judges 1", "work says 3", "blue!"],
        &["You are the worker"],
    );
    assert_eq!(project.artifacts()["result.md"], "work says 3\n");
    project.ends("completed", Some("done"));
}

#[test]
fn refined_pauses_after_five_rounds_until_it_is_extended() {
    let project = scripted(&[("critic", &["NEEDS_WORK"; 5].join(" "))]);
    project
        .begin("refined", &[])
        .finish()
        .exits(3)
        .says("has used its 5 rounds");
    assert_eq!(project.calls().len(), 10);
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume").exits(0);
    project.ends("completed", Some("done"));
}

#[test]
fn branched_shows_each_worker_only_the_plan_and_its_own_part() {
    for (verdict, outcome) in [
        ("PASS", "done"),
        ("NEEDS_WORK", "NEEDS_WORK"),
        ("BLOCKED", "NEEDS_WORK"),
    ] {
        let project = scripted(&[("critic", verdict)]);
        project.begin("branched", &[]).finish().exits(0);
        project.was_shown("split-1", &["plan says"], &["request says"]);
        project.was_shown(
            "work@left-1",
            &["plan says", "Do the left."],
            &["right", "request says", "the raw goal", "split says"],
        );
        project.was_shown(
            "critic-1",
            &["work@left says", "work@right says"],
            &["You are the worker"],
        );
        project.was_shown("report-1", &["work@right says", verdict], &[]);
        assert_eq!(
            (
                project.calls().len(),
                project.read(".gatefold/runs/r/work/left.md").as_str()
            ),
            (7, "work@left says 1\n")
        );
        project.ends("completed", Some(outcome));
    }
}

#[test]
fn branched_runs_with_refined_workers_and_status_shows_the_tree() {
    // Only the left part's critic starts at the second word.
    let project = scripted(&[("critic", "PASS NEEDS_WORK")]);
    project.put_note("turns-criticleft", "\n");
    project.put_note("hold", "work-critic@left 2");
    let engine = project.begin("branched", &["--role=worker=mode:refined"]);
    project.held();
    eventually("the other part is done", || {
        project.status()["tree"][0]["parts"]["ended"] == 1
    });
    let tree =
        "tree      work: 1 of 2 done\n              [left]\n                critic: calling, round 2\n";
    project
        .gatefold("status r")
        .says("running in work/critic")
        .says(tree);
    assert_eq!(project.status()["tree"][2]["item"], "left");
    project.release();
    engine.finish().exits(0);
    project.was_shown(
        "work-work@left-2",
        &["plan says", "Do the left.", "work-work@left says 1"],
        &["right"],
    );
    project.was_shown(
        "critic-1",
        &["work-work@left says 2", "work-work@right says 1"],
        &["judges"],
    );
    assert!(
        project
            .read(".gatefold/runs/r/work/left/critic-1.md")
            .contains("NEEDS_WORK")
    );
    project.ends("completed", Some("done"));

    let sources = |artifact: &str| {
        let sources = project
            .run(&["show", "r", artifact, "--sources", "--json"])
            .exits(0)
            .json();
        sources
            .as_array()
            .unwrap()
            .iter()
            .map(|source| source["phase"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(sources("plan.md"), "request plan");
    assert_eq!(
        sources("work/right.md"),
        "request plan split work/work work/critic"
    );
    assert_eq!(sources("report.md").split(' ').count(), project.calls().len());
}

#[test]
fn a_mode_cannot_play_a_role_that_it_does_not_fit() {
    let project = scripted(&[]);
    for (flag, why) in [
        ("critic=mode:critic", "has a gate"),
        ("planner=mode:refined", "must not write"),
        ("wroker=mode:refined", "`worker`"),
        ("worker=mode:refnied", "`refined`"),
    ] {
        project
            .begin("branched", &["--role", flag])
            .finish()
            .exits(2)
            .says(why);
    }
    assert!(!project.store().exists());
}

#[test]
fn interpret_data_gives_the_worker_the_guide_and_the_listing_and_not_the_data() {
    let project = scripted(&[]);
    project
        .begin("interpret-data", &["--input=data=raw/huge.csv"])
        .finish()
        .exits(0);
    project.was_shown("analyse-1", &["raw/huge.csv", ".gatefold/runs/r/data"], &[]);
    let listing = ".gatefold/runs/r/data/plots/trend.png\n.gatefold/runs/r/data/totals.csv\n";
    project.was_shown(
        "work-1",
        &["the raw goal", "analyse says", listing],
        &["huge.csv", "the reduced figures"],
    );
    project.shell(
        "rm -r .gatefold/runs; $GATEFOLD resume r; $GATEFOLD show r data/plots/trend.png >$NOTES/shown",
    );
    for file in [
        project.root.join(".gatefold/runs/r/data/plots/trend.png"),
        project.notes.join("shown"),
    ] {
        assert_eq!(std::fs::read(file).unwrap(), b"\x89PNG");
    }
    project
        .gatefold("show r data/totals.csv")
        .says("the reduced figures");
    project.ends("completed", Some("done"));
}

#[test]
fn a_mode_that_plays_a_role_keeps_its_artifacts_apart() {
    let project = scripted(&[]);
    project
        .begin("planned", &["--role=worker=mode:planned"])
        .finish()
        .exits(0);
    let plans = ["plan.md", "work/plan.md"].map(|name| project.read(&format!(".gatefold/runs/r/{name}")));
    assert_eq!(plans, ["plan says 1\n", "work-plan says 1\n"]);
}
