//! Functions that await modes.

use gatefold::modes::testing::Subject;
use gatefold::{
    Call, CallResult, CancellationToken, Context, Error, Executor, RegisteredMode, Report, RunHandle,
    TaskError, Worker, async_trait, testing,
};

use crate::{Done, in_time, verify_all, worker};

const MODE: &str = r#"format = 1
name = "vet"
inputs.strict = false
phase = [{ name = "check", run = "check", artifact = "report", on.fail = "end:turned_down" }]"#;

/// Each command exits with this status.
struct Exits(i32);

#[async_trait]
impl Executor for Exits {
    async fn execute(&self, _: &Call, _: CancellationToken) -> Done<Report> {
        Ok(Report::new(CallResult::Exit(self.0, "checked".into())))
    }
}

fn register_vet(worker: &Worker, status: i32) -> Done<RegisteredMode> {
    let mode = gatefold::modes::load_texts(&[("vet.toml", MODE)], worker.engine().limits())?;
    Ok(worker.register_mode("vet@1", mode, Exits(status))?)
}

/// The run has the mode's text, or has failed with words that name the mode.
async fn assert_vetted_or_refused(run: &RunHandle) {
    match run.result::<String>().await {
        Ok(text) => assert_eq!(text, "checked"),
        Err(error) => assert!(
            matches!(&error, Error::Failed(_, why) if why.contains("vet")),
            "{error}"
        ),
    }
}

#[tokio::test]
async fn steps_that_await_a_mode_do_not_deadlock_a_full_worker() -> Done {
    in_time(async {
        let (worker, mut runs) = (worker(), Vec::new());
        let mode = register_vet(&worker, 0)?;
        worker.register("f@1", move |context: Context, id: String| {
            let mode = mode.clone();
            let ask =
                async move |id: String, _| Ok(mode.start(&id, "", &[]).await?.result::<String>().await?);
            async move { Ok(context.step("ask", id, ask).attempts(1).await?) }
        })?;
        for number in 0..128 {
            let (outer, inner) = (format!("outer-{number}"), format!("inner-{number}"));
            runs.push(worker.engine().start_function("f@1", &outer, &inner).await?);
        }
        worker.recover().await?;
        futures_util::future::join_all(runs.iter().map(assert_vetted_or_refused)).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_child_that_names_a_mode_runs_or_is_refused() -> Done {
    in_time(async {
        let worker = worker();
        register_vet(&worker, 0)?;
        let parent =
            async |context: Context, ()| Ok(context.child::<String>("ask", "vet@1", &"a goal").await?);
        assert_vetted_or_refused(&worker.register("f@1", parent)?.start("r", &()).await?).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_modes_outcome_shows_in_its_status_or_its_result() -> Done {
    in_time(async {
        let run = register_vet(&worker(), 1)?.start("r", "a goal", &[]).await?;
        let told = format!(
            "{:?}",
            (run.result::<serde_json::Value>().await, run.status().await?)
        );
        assert!(told.contains("turned_down"), "it looks like a pass: {told}");
        Ok(())
    })
    .await
}

async fn panics_at_a_misspelt_phase(property: fn(Subject, &str) -> bool) -> Done {
    let subject = Subject::from_texts(&[("vet.toml", MODE)])?;
    match tokio::task::spawn_blocking(move || property(subject, "chekc")).await {
        Ok(holds) => panic!("a property of a phase that the mode lacks is simply {holds}"),
        Err(panic) => assert!(panic.to_string().contains("chekc"), "{panic}"),
    }
    Ok(())
}

#[tokio::test]
async fn a_trial_refuses_a_misspelt_phase() -> Done {
    in_time(panics_at_a_misspelt_phase(|mode, phase| {
        mode.play(&[0]).outcomes(phase).is_empty()
    }))
    .await
}

#[tokio::test]
async fn a_scenario_refuses_a_misspelt_phase() -> Done {
    in_time(panics_at_a_misspelt_phase(|mode, phase| {
        mode.given("a goal").rounds(phase) == 0
    }))
    .await
}

#[tokio::test]
async fn a_function_gets_a_modes_outcome_and_artifacts_and_holds_no_capacity_meanwhile() -> Done {
    in_time(async {
        for (status, strict, expected) in [
            (0, "true", "done checked"),
            (1, "true", "turned_down checked"),
            (0, "very", "vet@1 cannot start"),
        ] {
            let worker = Worker::with_capacity(testing::engine().0, 1);
            let mode = register_vet(&worker, status)?;
            let parent = worker.register("f@1", move |context: Context, ()| {
                let mode = mode.clone();
                async move {
                    let ended = match context.mode("vet", &mode, "a goal").input("strict", strict).await {
                        Ok(ended) if status == 0 => ended,
                        Err(TaskError::EndedAs { ended, .. }) => *ended,
                        other => return Ok(format!("{other:?}")),
                    };
                    Ok(format!(
                        "{} {}",
                        ended.outcome,
                        context.artifact(&ended, &ended.artifacts[0]).await?
                    ))
                }
            })?;
            let told: String = parent.start("r", &()).await?.result().await?;
            assert!(told.contains(expected), "{told}");
            verify_all(worker.engine()).await;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_mode_that_a_person_has_settled_is_no_pass() -> Done {
    in_time(async {
        let worker = worker();
        let text = MODE.replace("end:turned_down", "pause");
        let mode = gatefold::modes::load_texts(&[("vet.toml", &text)], worker.engine().limits())?;
        let mode = worker.register_mode("vet@1", mode, Exits(1))?;
        let parent = move |context: Context, ()| {
            let vetting = context.mode("vet", &mode, "a goal");
            async move { Ok(vetting.await?.text) }
        };
        let run = worker.register("f@1", parent)?.start("r", &()).await?;
        let gatefold::Status::Waiting(waits) = run.at_rest().await? else {
            panic!("it waits for its child")
        };
        let child = worker.engine().run(waits[0].child.as_ref().unwrap().as_str())?;
        child.at_rest().await?;
        child
            .respond(
                "check",
                "the owner",
                gatefold::Response::Settle {
                    outcome: "pass".into(),
                },
                Some("fine"),
            )
            .await?;
        assert!(
            run.result::<String>()
                .await
                .unwrap_err()
                .to_string()
                .contains("only by an override")
        );
        assert!(child.ended().await?.overridden);
        Ok(())
    })
    .await
}
