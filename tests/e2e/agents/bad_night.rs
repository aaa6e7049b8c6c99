//! All that can go wrong in a night, in one run of the real programs against a fake model.

use std::collections::BTreeSet;

use serde_json::json;

use super::real_agents::project_for;
use crate::fake_model::{FakeModel, Turn};
use crate::test_project::*;

const PHASES: &str = "
    { name = 'outage', agent = 'talker', prompt = 'Trouble: outage.', conversation = 'c', attempts = 1 },
    { name = 'full', agent = 'talker', prompt = 'Trouble: full.', conversation = 'c', attempts = 1 },
    { name = 'limit', agent = 'two', prompt = 'Trouble: limit.', attempts = 1, artifact = 'limit' },
    { name = 'cut', agent = 'writer', prompt = 'Trouble: cut.', artifact = 'cut' },
    { name = 'kill', agent = 'writer', prompt = 'Trouble: kill.', attempts = 1 }";

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn the_run_completes_with_nobody_there_and_its_cost_adds_up() {
    let mut seen = BTreeSet::new();
    let model = FakeModel::start(move |asked| {
        let trouble = asked
            .prompt
            .rsplit("Trouble: ")
            .next()
            .unwrap()
            .split('.')
            .next()
            .unwrap();
        let is_first = seen.insert(trouble.to_owned());
        match trouble {
            "outage" if is_first => Turn::Refuse(529),
            "full" if asked.earlier_turns > 0 => Turn::ContextFull,
            "limit" if asked.tools.iter().any(|tool| tool == "Bash") => Turn::Refuse(429),
            "cut" if is_first => Turn::Cut("Half of a"),
            "kill" if is_first => Turn::Shell("echo x >>begun; until [ -e go ]; do sleep 0.1; done"),
            _ => Turn::Say("Whole.".into()),
        }
    });
    let project = project_for(&model);
    project.write(
        "gatefold.toml",
        "roles = { talker = 'claude', two = ['claude', 'codex'], writer = 'pi' }\n\
        agents.codex.price = { input = 2.0, cached = 0.5, output = 8.0 }",
    );
    let engine = project.start(&["run", &project.mode(PHASES), "g", "--id=r"]);
    eventually("the run has begun", || {
        project.gatefold("status r").code == Some(0)
    });
    let _worker = project.start(&["worker"]);
    eventually("the first trouble is over", || {
        project.events("agent_set_aside").len() == 1
    });
    eventually("the last tool runs", || project.root.join("begun").exists());
    engine.kill();
    project.write("go", "");
    eventually("it completes", || project.status()["status"] == "completed");

    let failures = project.events("call_ended").into_iter().filter_map(|event| {
        let failure = &event["ending"]["failed"]["failure"];
        failure
            .as_str()
            .or(failure
                .as_object()
                .and_then(|named| named.keys().next().map(String::as_str)))
            .map(str::to_owned)
    });
    assert_eq!(
        json!(Vec::from_iter(failures)),
        json!(["outage", "conversation_lost", "rate_limited", "error"])
    );
    assert!(project.events("person_responded").is_empty());
    assert_eq!(
        (
            project.artifacts()["cut"].as_str(),
            project.read("begun").as_str()
        ),
        ("Whole.", "x\n")
    );

    let answered = model.answered.lock().unwrap();
    assert_eq!(project.tokens(), tokens_of(answered.len()));
    // Each program's price of one request, in millionths of a dollar.
    let price = |prompt: &str| match prompt {
        _ if prompt.contains("Trouble: limit") => 300,
        _ if prompt.contains("Trouble: cut") || prompt.contains("Trouble: kill") => 154,
        _ => 608,
    };
    let expected: i64 = answered.iter().map(|asked| price(&asked.prompt)).sum();
    let cost = project.status()["usage"]["cost_usd"].as_f64().unwrap();
    assert_eq!((cost * 1e6).round() as i64, expected);
    project.gatefold("verify r").exits(0);
}
