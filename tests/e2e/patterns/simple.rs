//! `planned`, `critic`, `refined`, `branched` and `interpret-data`.

use serde_json::json;

use super::scripted;
use crate::sandbox::*;

const DESCRIBED: &str = "You have no tools in this call";

#[test]
fn planned_hands_each_role_its_context_and_its_tools() {
    let sandbox = scripted(&[]);
    sandbox.begin("planned", &["--input=use_search=true"]).finish().exits(0);
    assert_eq!(sandbox.order(), "request search plan work report");
    sandbox.was_shown("request-1", &["the raw goal", "tools: none"], &[DESCRIBED]);
    sandbox.was_shown("search-1", &["request says", DESCRIBED, "tools: describe"], &["the raw goal"]);
    sandbox.was_shown("plan-1", &["request says", "search says", DESCRIBED], &["You are the searcher"]);
    sandbox.was_shown("work-1", &["request says", "plan says", "tools: write"], &["search says", DESCRIBED]);
    sandbox.was_shown(
        "report-1",
        &["request says", "work says", "tools: none"],
        &["You are the worker", "search says"],
    );
    assert_eq!(sandbox.artifacts()["report.md"], "report says 1\n");
    sandbox.ends("completed", Some("done"));
}

#[test]
fn planned_searches_only_on_request_and_takes_another_worker() {
    let sandbox = scripted(&[]);
    sandbox.settings("agents.broken.command = 'false'\nagents.other.command = 'echo the other worker'");
    sandbox.begin("planned", &["--role=worker=broken"]).finish().exits(3);
    sandbox.gatefold("retry r").exits(0);
    sandbox.gatefold("resume r --role worker=other").exits(0);
    assert_eq!(sandbox.order(), "request plan report");
    sandbox.was_shown("report-1", &["the other worker"], &[]);
}

#[test]
fn critic_returns_its_verdict_and_never_repairs() {
    for (words, outcome, calls) in [
        ("PASS", "done", 1),
        ("NEEDS_WORK", "NEEDS_WORK", 1),
        ("BLOCKED", "BLOCKED", 1),
        ("FINE PASS", "done", 2),
    ] {
        let sandbox = scripted(&[("critic", words)]);
        sandbox.begin("critic", &[]).finish().exits(0);
        sandbox.was_shown("critic-1", &["the raw goal", "tools: read"], &[]);
        assert_eq!(
            (sandbox.calls().len(), sandbox.status()["rounds"].clone()),
            (calls, json!({ "critic": 1 }))
        );
        sandbox.ends("completed", Some(outcome));
    }
    let sandbox = scripted(&[("critic", "FINE GOOD")]);
    sandbox.begin("critic", &[]).finish().exits(3).says("does not have the required form");
    sandbox.was_shown("critic-2", &["/status: \"FINE\" is not one of", "Do not do the work again"], &[]);
}

#[test]
fn refined_keeps_two_conversations_and_asks_the_user_when_blocked() {
    let sandbox = scripted(&[("critic", "NEEDS_WORK BLOCKED")]);
    sandbox.begin("refined", &[]).finish().exits(3).says("Red or blue?");
    sandbox.gatefold("answer r blue!").exits(0);
    sandbox.gatefold("resume").exits(0);
    assert_eq!(sandbox.order(), "work critic work critic work critic");
    sandbox.was_shown("work-1", &["the raw goal"], &["<conversation>", "<evaluation>"]);
    sandbox.was_shown(
        "work-3",
        &["work says 1", "work says 2", "critic judges 2", "blue!"],
        &["You are the critic"],
    );
    sandbox.was_shown("critic-3", &["critic judges 1", "work says 3", "blue!"], &["You are the worker"]);
    assert_eq!(sandbox.artifacts()["result.md"], "work says 3\n");
    sandbox.ends("completed", Some("done"));
}

#[test]
fn refined_pauses_after_five_rounds_until_it_is_extended() {
    let sandbox = scripted(&[("critic", &["NEEDS_WORK"; 5].join(" "))]);
    sandbox.begin("refined", &[]).finish().exits(3).says("has used its 5 rounds");
    assert_eq!(sandbox.calls().len(), 10);
    sandbox.gatefold("extend r --rounds 1").exits(0);
    sandbox.gatefold("resume").exits(0);
    sandbox.ends("completed", Some("done"));
}

#[test]
fn branched_shows_each_worker_only_the_plan_and_its_own_part() {
    for (verdict, outcome) in [("PASS", "done"), ("NEEDS_WORK", "NEEDS_WORK"), ("BLOCKED", "NEEDS_WORK")] {
        let sandbox = scripted(&[("critic", verdict)]);
        sandbox.begin("branched", &[]).finish().exits(0);
        sandbox.was_shown("split-1", &["plan says"], &["request says"]);
        sandbox.was_shown(
            "work@left-1",
            &["plan says", "Do the left."],
            &["right", "request says", "the raw goal", "split says"],
        );
        sandbox.was_shown("critic-1", &["work@left says", "work@right says"], &["You are the worker"]);
        sandbox.was_shown("report-1", &["work@right says", verdict], &[]);
        assert_eq!(
            (sandbox.calls().len(), sandbox.read(".gatefold/runs/r/work/left.md").as_str()),
            (7, "work@left says 1\n")
        );
        sandbox.ends("completed", Some(outcome));
    }
}

#[test]
fn branched_runs_with_refined_workers_and_status_shows_the_tree() {
    // Only the left part's critic starts at the second word.
    let sandbox = scripted(&[("critic", "PASS NEEDS_WORK")]);
    sandbox.put_note("turns-criticleft", "\n");
    sandbox.put_note("hold", "work-critic@left 2");
    let engine = sandbox.begin("branched", &["--role=worker=mode:refined"]);
    sandbox.held();
    eventually("the other part is done", || sandbox.status()["tree"][0]["parts"]["ended"] == 1);
    let tree =
        "tree      work: 1 of 2 done\n              [left]\n                critic: calling, round 2\n";
    sandbox.gatefold("status r").says("running in work/critic").says(tree);
    assert_eq!(sandbox.status()["tree"][2]["item"], "left");
    sandbox.release();
    engine.finish().exits(0);
    sandbox.was_shown(
        "work-work@left-2",
        &["plan says", "Do the left.", "work-work@left says 1"],
        &["right"],
    );
    sandbox.was_shown("critic-1", &["work-work@left says 2", "work-work@right says 1"], &["judges"]);
    assert!(sandbox.read(".gatefold/runs/r/work/left/critic-1.md").contains("NEEDS_WORK"));
    sandbox.ends("completed", Some("done"));

    let sources = |artifact: &str| {
        let sources = sandbox.run(&["show", "r", artifact, "--sources", "--json"]).exits(0).json();
        sources
            .as_array()
            .unwrap()
            .iter()
            .map(|source| source["phase"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(sources("plan.md"), "request plan");
    assert_eq!(sources("work/right.md"), "request plan split work/work work/critic");
    assert_eq!(sources("report.md").split(' ').count(), sandbox.calls().len());
}

#[test]
fn a_mode_cannot_play_a_role_that_it_does_not_fit() {
    let sandbox = scripted(&[]);
    for (flag, why) in [
        ("critic=mode:critic", "has a gate"),
        ("planner=mode:refined", "must not write"),
        ("wroker=mode:refined", "`worker`"),
        ("worker=mode:refnied", "`refined`"),
    ] {
        sandbox.begin("branched", &["--role", flag]).finish().exits(2).says(why);
    }
    assert!(!sandbox.store().exists());
}

#[test]
fn interpret_data_gives_the_worker_the_guide_and_the_listing_and_not_the_data() {
    let sandbox = scripted(&[]);
    sandbox.begin("interpret-data", &["--input=data=raw/huge.csv"]).finish().exits(0);
    sandbox.was_shown("analyse-1", &["raw/huge.csv", ".gatefold/runs/r/data"], &[]);
    let listing = ".gatefold/runs/r/data/plots/trend.png\n.gatefold/runs/r/data/totals.csv\n";
    sandbox.was_shown(
        "work-1",
        &["the raw goal", "analyse says", listing],
        &["huge.csv", "the reduced figures"],
    );
    sandbox.shell(
        "rm -r .gatefold/runs; $GATEFOLD resume r; $GATEFOLD show r data/plots/trend.png >$NOTES/shown",
    );
    for file in [sandbox.project.join(".gatefold/runs/r/data/plots/trend.png"), sandbox.notes.join("shown")] {
        assert_eq!(std::fs::read(file).unwrap(), b"\x89PNG");
    }
    sandbox.gatefold("show r data/totals.csv").says("the reduced figures");
    sandbox.ends("completed", Some("done"));
}

#[test]
fn a_mode_that_plays_a_role_keeps_its_artifacts_apart() {
    let sandbox = scripted(&[]);
    sandbox.begin("planned", &["--role=worker=mode:planned"]).finish().exits(0);
    let plans = ["plan.md", "work/plan.md"].map(|name| sandbox.read(&format!(".gatefold/runs/r/{name}")));
    assert_eq!(plans, ["plan says 1\n", "work-plan says 1\n"]);
}
