//! Leads, where time must pass or chance must choose.

use gatefold_core::*;
use gatefold_test_support::team::Team;
use serde_json::{Value, json};

fn with_worker() -> Team {
    let mut team = Team::started();
    team.call(
        0,
        WorkflowTool::AgentSpawn,
        json!({ "agent_id": "worker", "message": "work" }),
        ToolContext::default(),
    );
    team
}

fn force(team: &mut Team, status: &str, active: Option<Time>) -> Value {
    let sight = ToolContext {
        active,
        ..ToolContext::default()
    };
    team.call(
        0,
        WorkflowTool::WorkflowForceComplete,
        json!({ "task_id": "t1", "status": status }),
        sight,
    )
}

fn stop_worker(team: &mut Team) -> Value {
    let Some(Want::Stop(attempt)) = team.state.work().pop() else {
        panic!("it is not stopped")
    };
    team.observe(&Observation::lost(
        attempt,
        Ending::Failed {
            failure: Failure::Interrupted,
            detail: Hash::default(),
        },
    ));
    team.call(0, WorkflowTool::WorkflowState, json!({}), ToolContext::default())
}

#[test]
fn success_needs_a_quiet_minute_and_a_bundle_and_opens_no_guard() {
    let mut team = with_worker();
    team.now = Time(100_000);
    assert_eq!(
        force(&mut team, "succeeded", None)["error"],
        "force_complete_no_evidence"
    );
    let mut sight = ToolContext::default();
    sight.files.push(CollectedFile {
        name: "a".into(),
        text: team.texts.add("a"),
        binary: false,
    });
    let built = team.call(1, WorkflowTool::ArtifactBuild, json!({ "paths": ["a"] }), sight);
    team.now = Time(159_999);
    assert_eq!(force(&mut team, "succeeded", None)["error"], "task_not_stalled");
    team.now = Time(160_000);
    assert_eq!(
        force(&mut team, "succeeded", Some(Time(150_000)))["error"],
        "task_not_stalled"
    );
    assert_eq!(force(&mut team, "succeeded", None)["ok"], true);
    let state = stop_worker(&mut team);
    let task = &state["completed_tasks"][0];
    assert_eq!(
        json!([task["status"], task["overridden"], task["artifact_ref"]]),
        json!(["done", true, built["artifact_ref"]])
    );
    assert_eq!(state["reuse_guards"]["has_worker_result"], false);
}

#[test]
fn a_task_that_has_hung_can_be_failed_without_evidence() {
    let mut team = with_worker();
    team.now = Time(60_000);
    assert_eq!(force(&mut team, "failed", None)["ok"], true);
    assert_eq!(force(&mut team, "failed", None)["error"], "not_forceable");
    assert_eq!(stop_worker(&mut team)["completed_tasks"][0]["status"], "failed");
}

#[test]
fn whatever_leads_and_tasks_do_the_limits_hold_and_the_run_is_never_stuck() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..400u32 {
        let bytes = (0..8).flat_map(|block| Hash::of(format!("{seed} {block}").as_bytes()).0);
        let log = Team::play(&Vec::from_iter(bytes)).log;
        seen.extend(
            log.iter()
                .map(|event| json!(event.fact)["type"].as_str().unwrap().to_owned()),
        );
    }
    for kind in [
        "task_reused",
        "task_forced",
        "lead_woken",
        "lead_circles",
        "granted",
        "run_ended",
    ] {
        assert!(seen.contains(kind), "no run comes to {kind}");
    }
}
