use std::collections::BTreeSet;
use std::time::Duration;

use gatefold::Engine;
use gatefold_core::{Decision, Ending, Fact, Observation};
use gatefold_test_support::postgres::Server;
use rustix::process::Signal;

use crate::test_project::{Running, TestProject, eventually, example};

const RUNS: usize = 1000;
const STEPS: usize = 4 * RUNS;
const KILLS: usize = 9;
const RUNS_PER_KILL: usize = 80;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn three_workers_finish_a_thousand_runs_through_kills_a_suspension_and_a_restart() {
    let (server, mut project) = (Server::start(), TestProject::without_git("fleet"));
    project
        .environment
        .insert("GATEFOLD_STORE", server.url("lease=2s"));
    project.write("attempts", "");
    let (engine, mut runs) = (Engine::open(server.url("")).await.unwrap(), Vec::new());
    // They come in batches, so that work is left for the last kill however long the mishaps before it take.
    let mut add_runs = async |count| {
        for _ in 0..count {
            let number = runs.len();
            runs.push(
                engine
                    .start_function("job@1", &format!("job-{number}"), &number)
                    .await
                    .unwrap(),
            );
        }
    };
    add_runs(RUNS - KILLS * RUNS_PER_KILL).await;
    let start = |log: &str| {
        let log = std::fs::File::create(project.notes.join(log)).unwrap();
        Running::start(project.program(&example("fleet_worker")).stderr(log))
    };
    let attempts = || project.read("attempts").lines().count();
    let progress_from = |before| eventually("the workers get on", || attempts() >= before + 150);
    let mut workers = [start("sleeper"), start("second"), start("third")];

    progress_from(0);
    // Nobody takes a run that the first has ended and not yet let go.
    let held = format!(
        "SELECT count(*) FROM gatefold.runs JOIN gatefold.sessions AS s ON s.id = holder WHERE due IS NOT NULL AND pid = {}",
        workers[0].child().id()
    );
    eventually("the first has runs", || server.sql(&held) != "0");
    workers[0].signal(Signal::STOP);
    eventually("the others take its runs", || server.sql(&held) == "0");
    workers[0].signal(Signal::CONT);
    eventually("it finds its leases lost", || {
        project.note("sleeper").contains("no longer holds the lease")
    });
    for round in 0..KILLS {
        let before = attempts();
        add_runs(RUNS_PER_KILL).await;
        progress_from(before);
        workers[round % 3] = start("later");
        if round == 4 {
            server.crash_and_restart();
        }
    }

    for (run, number) in runs.iter().zip(0..) {
        let result = tokio::time::timeout(Duration::from_secs(120), run.result::<u64>()).await;
        assert_eq!(result.unwrap().unwrap(), number + 10);
    }
    let (mut recorded, mut started) = (BTreeSet::new(), 0);
    for id in engine.store().list().await.unwrap() {
        assert_eq!(engine.verify(&id).await.unwrap().flaw(), None);
        for entry in engine.history(&id).await.unwrap() {
            match entry.event.fact {
                Fact::Observed(Observation::CallEnded {
                    attempt,
                    ending: Ending::Replied { .. },
                    ..
                }) => {
                    assert!(
                        recorded.insert((id.clone(), attempt.at)),
                        "a step of {id} is recorded twice"
                    )
                }
                Fact::Decided(Decision::CallStarted { .. }) => started += 1,
                _ => {}
            }
        }
    }
    assert_eq!(
        (
            recorded.len(),
            BTreeSet::from_iter(project.read("attempts").lines()).len()
        ),
        (STEPS, STEPS)
    );
    // Some were cut short, and none was made without its intent in the log.
    assert!(
        STEPS < attempts() && attempts() <= started,
        "{} attempts, {started} intents",
        attempts()
    );
}
