//! A step that brings its whole process down.

use std::time::Duration;

use gatefold::{Context, Engine, Status, WaitKind, Worker};

use crate::test_project::*;

const STORE_VARIABLE: &str = "POISONED_STORE";

/// Returns once the poisoned run waits and the others have completed.
async fn serve(store: &str) {
    let worker = Worker::new(Engine::open(store).await.unwrap());
    let function = worker.register("f@1", async |context: Context, is_poison: bool| {
        let step = context.step("work", is_poison, async |is_poison, _| {
            tokio::time::sleep(Duration::from_millis(if is_poison { 20 } else { 400 })).await;
            if is_poison {
                send(std::process::id(), rustix::process::Signal::KILL);
            }
            Ok(())
        });
        Ok(step.crashes(2).await?)
    });
    let function = function.unwrap();
    let mut runs = Vec::new();
    for id in ["a", "b", "c", "r"] {
        runs.push(function.start(id, &(id == "r")).await.unwrap());
    }
    let poisoned = runs.pop().unwrap().at_rest().await.unwrap();
    assert!(matches!(poisoned, Status::Waiting(waits) if waits[0].kind == WaitKind::Crashed));
    for run in runs {
        assert_eq!(run.at_rest().await.unwrap(), Status::Completed);
    }
}

#[tokio::test]
async fn it_is_set_aside_and_the_other_runs_complete() {
    if let Ok(store) = std::env::var(STORE_VARIABLE) {
        return serve(&store).await;
    }
    let project = TestProject::new();
    let mut service = project.program(std::env::current_exe().unwrap().to_str().unwrap());
    service
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(STORE_VARIABLE, project.store());
    let mut starts = std::iter::repeat_with(|| Finished::from(service.output().unwrap())).take(10);
    assert_eq!(
        starts
            .by_ref()
            .position(|ended| ended.code.is_some_and(|_| ended.exits(0).code.is_some())),
        Some(2)
    );
    project.gatefold("status r").says("crashed");
    project.gatefold("verify r").exits(0);
}
