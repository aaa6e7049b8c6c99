//! Messages from a run's driver to the logs of its child runs and its parent. Each delivery is idempotent.

use std::sync::Arc;

use futures_util::future::try_join_all;
use gatefold_core::{Address, Observation, Refusal, RunEnd, RunId, Stage, Task, Texts, Want, Work, Workflow};

use super::Driver;
use crate::function::ModeRequest;
use crate::worker::Assignment;
use crate::{Ended, Engine, Error, NewRun, Result, Run};

const MESSAGES_AT_ONCE: usize = 128;

pub(super) fn is_run_message(want: &Want) -> bool {
    matches!(want, Want::TellChild(_) | Want::InformParent(..))
}

impl Driver {
    /// Delivers pending messages and stages the results. The events that request them must already be
    /// durable.
    pub(super) async fn stage_run_messages(&mut self) -> Result<()> {
        let engine = &self.writer.engine;
        let run = &self.writer.run;
        let messages = run
            .state
            .work()
            .into_iter()
            .filter(is_run_message)
            .take(MESSAGES_AT_ONCE);
        for (observation, texts) in
            try_join_all(messages.map(|want| deliver(engine, self.worker.as_ref(), run, want))).await?
        {
            let named = observation.texts().into_iter().filter_map(|hash| texts.get(hash));
            for text in named {
                self.writer.texts.insert(text.clone());
            }
            self.writer.stage(&self.workflow, &observation)?;
        }
        Ok(())
    }
}

async fn deliver(
    engine: &Engine,
    worker: Option<&Assignment>,
    run: &Run,
    want: Want,
) -> Result<(Observation, Texts)> {
    let at = match want {
        Want::InformParent(parent, task) => {
            let (ended, texts) = child_ended(engine, run, task).await?;
            return match engine.deliver(&parent, ended, texts).await {
                Ok(_) | Err(Error::UnknownRun(_)) => {
                    Ok((Observation::ParentInformed { run: parent }, Texts::default()))
                }
                Err(error) => Err(error),
            };
        }
        Want::TellChild(at) => at,
        _ => return Err(Refusal::Invalid("it is no errand").into()),
    };
    let task = run.state.visits.get(&at).and_then(|visit| visit.task.as_ref());
    let Some(Task {
        work: Work::Child {
            function,
            input,
            run: child,
        },
        stopping,
        ..
    }) = task
    else {
        return Err(Refusal::Invalid("the task is no run").into());
    };
    if *stopping {
        return stop_child(engine, &run.id, child, at).await;
    }
    let input = engine.text(&run.id, *input).await?;
    let mut new = match worker
        .and_then(|worker| worker.mode(function))
        .zip(serde_json::from_str(input.as_str()).ok())
    {
        Some((
            workflow,
            ModeRequest {
                goal,
                mode_inputs,
                budget,
            },
        )) => NewRun {
            inputs: mode_inputs,
            budget,
            ..NewRun::new(child.clone(), workflow, goal)
        },
        None => {
            let workflow = Workflow::function(function)
                .map_err(|problem| Error::Definition(child.clone(), problem.into()))?;
            NewRun::new(child.clone(), Arc::new(workflow), input.as_str())
        }
    };
    new.queue = function.clone();
    new.parent = Some((run.id.clone(), at.clone()));
    new.labels = run.state.labels.clone();
    let attempt = run.state.visits[&at].attempt;
    match engine.enqueue(new).await {
        Ok(_) | Err(Error::RunExists(_)) if attempt > 1 => {
            retry_child(engine, &run.id, child, at, attempt).await
        }
        Ok(_) | Err(Error::RunExists(_)) => {
            Ok((Observation::ChildTold { at, to_stop: false }, Texts::default()))
        }
        // Trying again would not help.
        Err(
            error @ (Error::Input(_) | Error::Limit(_) | Error::SecretNotSet(_) | Error::SecretStored(_)),
        ) => {
            let mut texts = Texts::default();
            let output = Some(texts.add(format!("{function} cannot start: {error}")));
            Ok((
                Observation::ChildEnded {
                    at,
                    run: child.clone(),
                    end: RunEnd::Failed,
                    output,
                },
                texts,
            ))
        }
        Err(error) => Err(error),
    }
}

/// A retry of a run retries the children that had failed it. One that cannot be retried gives its result again.
async fn retry_child(
    engine: &Engine,
    parent: &RunId,
    child: &RunId,
    at: Address,
    attempt: u32,
) -> Result<(Observation, Texts)> {
    let mut run = engine.load(child).await?;
    let has_ended = |run: &Run| matches!(run.state.stage, Stage::Ended(_));
    let retry =
        (has_ended(&run) && run.state.function.retries + 1 < attempt).then(|| Observation::RetryRequested {
            by: format!("run {parent}"),
        });
    let named = run.state.parent.is_none().then(|| Observation::ParentNamed {
        run: parent.clone(),
        task: at.clone(),
    });
    match engine
        .submit_all(
            child,
            &Vec::from_iter(retry.into_iter().chain(named)),
            Texts::default(),
        )
        .await
    {
        Ok((retried, _)) => run = retried,
        Err(Error::Refused(_)) => run = engine.load(child).await?,
        Err(error) => return Err(error),
    }
    if has_ended(&run) {
        child_ended(engine, &run, at).await
    } else {
        Ok((Observation::ChildTold { at, to_stop: false }, Texts::default()))
    }
}

async fn stop_child(
    engine: &Engine,
    parent: &RunId,
    child: &RunId,
    at: Address,
) -> Result<(Observation, Texts)> {
    let request = Observation::CancelRequested {
        by: format!("run {parent}"),
    };
    let run = match engine.submit(child, &request, Texts::default()).await {
        Ok((run, _)) => run,
        Err(Error::Refused(Refusal::Ended(_))) => engine.load(child).await?,
        Err(Error::UnknownRun(run)) => {
            return Ok((
                Observation::ChildEnded {
                    at,
                    run,
                    end: RunEnd::Cancelled,
                    output: None,
                },
                Texts::default(),
            ));
        }
        Err(error) => return Err(error),
    };
    match run.state.stage {
        Stage::Ended(_) => child_ended(engine, &run, at).await,
        _ => Ok((Observation::ChildTold { at, to_stop: true }, Texts::default())),
    }
}

/// The observation that tells the parent that `child` has ended. `at` is the parent's task for the child.
async fn child_ended(engine: &Engine, child: &Run, at: Address) -> Result<(Observation, Texts)> {
    let Stage::Ended(end) = child.state.stage else {
        return Err(Refusal::Invalid("the run has not ended").into());
    };
    let mut output = child.state.output;
    let mut texts = Texts::default();
    if end == RunEnd::Completed && !child.state.function.is_one {
        output = Some(texts.add(serde_json::to_string(&Ended::of(engine, child).await?)?));
    }
    engine.fetch(&child.id, output, &mut texts).await?;
    Ok((
        Observation::ChildEnded {
            at,
            run: child.id.clone(),
            end,
            output,
        },
        texts,
    ))
}
