//! Never spending more than was said.

use serde_json::json;

use crate::test_project::*;

const TWO_DOLLARS: &str =
    r#"echo '{"cost_usd": 2, "input_tokens": 700, "output_tokens": 300}' >"$GATEFOLD_REPORT""#;

fn task_with(budget: &str) -> Vec<&str> {
    [&TASK[..], &["--budget", budget]].concat()
}

#[test]
fn four_of_five_dollars_stay_spent_after_a_kill_and_extend_goes_on() {
    let project = TestProject::new().hook(&format!("[ $GATEFOLD_PHASE != handoff ] || hold\n{TWO_DOLLARS}"));
    let engine = project.start(&task_with("usd=5"));
    project.held();
    engine.kill();
    assert_eq!(
        project.status()["budget"],
        json!({ "usd": { "limit": 5.0, "spent": 4.0, "left": 1.0, "enforced": true } })
    );
    project.gatefold("status").says("$1.00 left of $5.00");
    project.release();
    project
        .gatefold("resume")
        .exits(3)
        .says("gatefold extend r --budget usd=3.5");
    assert_eq!(
        (project.calls().len(), &project.status()["waiting"][0]["kind"]),
        (3, &json!("budget"))
    );
    project.gatefold("retry r").exits(1);
    project
        .gatefold("extend r --budget time=1h")
        .exits(1)
        .says("no limit on time");
    project
        .gatefold("extend r --budget usd=9")
        .exits(0)
        .says("is now usd=14");
    project.gatefold("resume").exits(0);
    project.gatefold("verify r").exits(0);
    assert_eq!(
        (project.calls().len(), &project.status()["usage"]["cost_usd"]),
        (7, &json!(14.0))
    );
}

#[test]
fn failed_attempts_count_against_tokens() {
    let project = TestProject::new().hook(&format!("{TWO_DOLLARS}; exit 1"));
    project
        .run(&task_with("tokens=2k"))
        .exits(3)
        .says("has reached the budget");
    assert_eq!(project.calls().len(), 2);
}

#[test]
fn a_call_is_stopped_when_it_has_used_the_time_or_the_money() {
    for (budget, more, hook) in [
        ("time=1s", "time=1h", "hold".to_owned()),
        ("usd=1", "usd=99", format!("{TWO_DOLLARS}; hold")),
    ] {
        let project = TestProject::new().hook(&hook);
        project
            .run(&task_with(budget))
            .exits(3)
            .says("was stopped at the budget");
        assert!(!is_alive(project.held()));
        project.release();
        project.run(&["extend", "r", "--budget", more]).exits(0);
        project.gatefold("resume").exits(0);
    }
}

#[test]
fn an_unknown_cost_is_not_zero_and_a_price_makes_it_known() {
    let project =
        TestProject::new().hook(r#"echo '{"input_tokens": 1000, "output_tokens": 100}' >"$GATEFOLD_REPORT""#);
    project
        .run(&task_with("usd=5"))
        .exits(0)
        .says("cannot be enforced over")
        .says("cost unknown")
        .says("7 calls did not report it");
    let status = project.status();
    assert_eq!(
        json!([status["usage"]["cost_usd"], status["budget"]["usd"]["enforced"]]),
        json!([null, false])
    );

    project.settings(
        "[agents.priced]\ncommand = 'sh \"$NOTES/agent.sh\"'\nprice = { input = 1, cached = 0, output = 10 }",
    );
    let priced = project
        .gatefold("run loop g --agent priced --json")
        .exits(0)
        .json();
    assert_eq!(priced["usage"]["cost_usd"], 0.01);
}

#[test]
fn a_usage_limit_with_a_reset_time_is_a_wait_that_uses_no_attempt() {
    let project = TestProject::new().hook(
        r#"[ $GATEFOLD_ATTEMPT = 2 ] || { echo '{"retry_after_seconds": 2}' >"$GATEFOLD_REPORT"; exit 1; }"#,
    );
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }")
        .exits(0)
        .says("waits out the rate limit");
    assert_eq!(project.status()["rounds"]["a"], 1);
}

#[test]
fn a_builder_that_changes_nothing_pauses_with_the_open_findings() {
    let project = TestProject::new().hook(r#"CLEAN_ROUND=2; [ $GATEFOLD_ROLE != builder ] || grep -q "try harder" "$NOTES"/prompt-* || { echo no; exit; }"#);
    project
        .run(&[&TASK[..], &["--input=rounds=30"]].concat())
        .exits(3)
        .says("twice in a row")
        .says("| loop/review says 1");
    assert_eq!(project.status()["waiting"][0]["kind"], "no_progress");
    project.run(&["tell", "r", "try harder"]).exits(0);
    project.gatefold("retry r").exits(0);
    project.gatefold("resume").exits(0);
}

#[test]
fn what_a_call_has_reported_shows_at_once_and_is_not_forgotten() {
    let project = TestProject::new()
        .hook(r#"echo '{"cost_usd": 4, "other": 1}' >"$GATEFOLD_REPORT"; hold; : >"$GATEFOLD_REPORT""#);
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p' }");
    let engine = project.start(&["run", &mode, "g", "--id=r", "--budget=usd=5,tokens=9", AGENT]);
    project.held();
    engine.kill();
    eventually("it shows", || project.status()["budget"]["usd"]["left"] == 1.0);
    project.release();
    let budget = &project.gatefold("resume --json").exits(0).json()["budget"];
    assert_eq!(
        json!([
            budget["usd"]["left"],
            budget["usd"]["enforced"],
            budget["tokens"]["enforced"]
        ]),
        json!([1.0, true, false])
    );
}

#[test]
fn calls_at_once_share_one_budget() {
    for (budget, report, resource, most) in [
        ("usd=1", r#"{\"cost_usd\": $((i / 10)).$((i % 10))}"#, "usd", 2.0),
        ("tokens=1000", r#"{\"input_tokens\": ${i}00}"#, "tokens", 2000.0),
    ] {
        let spends = format!("for i in $(seq 30); do echo \"{report}\" >$GATEFOLD_REPORT; sleep 0.3; done");
        let project = TestProject::new().hook(&spends);
        let mode = project
            .mode("{ name = 'each', for_each = 'range(8)|list', agent = 'w', tools = 'read', prompt = 'p' }");
        project
            .run(&["run", &mode, "g", "--id=r", AGENT, "--budget", budget])
            .exits(3)
            .says("has reached the budget");
        let spent = project.status()["budget"][resource]["spent"].as_f64().unwrap();
        assert!(spent <= most, "{spent} of {budget}");
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_budget_that_is_enough_lets_every_item_finish_once() {
    let project = TestProject::new().hook(TWO_DOLLARS);
    let mode = project
        .mode("{ name = 'each', for_each = 'range(8)|list', agent = 'w', tools = 'read', prompt = 'p' }");
    project
        .run(&["run", &mode, "g", "--id=r", AGENT, "--budget", "usd=17,time=1h"])
        .exits(0);
    assert_eq!(project.calls().len(), 8);
}

#[test]
fn a_call_is_not_stopped_for_a_share_that_another_holds_and_does_not_use() {
    let costs = r#"case $GATEFOLD_PHASE in
        *dear) echo '{"cost_usd": 7}' >"$GATEFOLD_REPORT"; sleep 3; touch "$NOTES/done";;
        *) until [ -e "$NOTES/done" ]; do sleep 0.1; done;;
    esac"#;
    let project = TestProject::new().hook(costs);
    let branch = |name: &str| format!("{{ name = '{name}', agent = 'w', tools = 'read', prompt = 'p' }}");
    let mode = project.mode(&format!(
        "{{ name = 'both', parallel = [{}, {}] }}",
        branch("dear"),
        branch("quiet")
    ));
    project
        .run(&["run", &mode, "g", "--id=r", AGENT, "--budget", "usd=10"])
        .exits(0);
    assert_eq!(project.calls().len(), 2);
}
