//! Somebody who starts one run after another, resumes it, responds to it and meddles with it.

use std::sync::Arc;
use std::time::Duration;

use gatefold::internal::{NewRun, Run};
use gatefold::modes::testing::{Subject, check_promises};
use gatefold::*;
use gatefold_core::{Fact, Observation, Refusal, Response, RunId, Stage, Texts, WaitKind};

use crate::agents::Files;
use crate::export::Export;
use crate::process::Process;

/// After so many responses the run is cancelled.
const PATIENCE: usize = 5;

pub(crate) struct User<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) process: &'a Process,
    pub(crate) line: usize,
}

impl User<'_> {
    fn one_in(&self, count: u32) -> bool {
        self.process.world.lock().one_in(count)
    }

    async fn dawdle(&self) {
        let millis = [1, 15, 700, 100_000][self.process.world.lock().chance.usize(..4)];
        tokio::time::sleep(Duration::from_millis(millis)).await;
        self.process.step().await;
    }

    pub(crate) async fn work(self) -> Result<()> {
        loop {
            let id = format!("r{}-{}", self.line, self.process.world.lock().finished[self.line])
                .parse()
                .unwrap();
            let run = self.see_through(&id).await?;
            self.inspect(&run).await?;
            if !self.process.is_doomed {
                return Ok(());
            }
            if self.one_in(2) {
                self.engine.store().delete(&id).await?;
            }
            if self.one_in(4) {
                self.engine.store().compact().await?;
                self.process.world.lock().tally.compactions += 1;
            }
        }
    }

    async fn see_through(&self, id: &RunId) -> Result<Run> {
        loop {
            self.sometimes_export_and_import(id).await?;
            let driver = match self.engine.take_over(id).await {
                Err(Error::UnknownRun(_)) => self.engine.start(self.new_run(id)).await?,
                driver => driver?,
            };
            let (interrupt, files) = (
                CancellationToken::new(),
                Files(self.process.clone(), (id.clone(), String::new())),
            );
            let run = tokio::select! {
                biased;
                run = driver.drive(Arc::new(self.process.clone()), &files, interrupt.clone()) => run?,
                error = self.meddle(id, &interrupt) => return error,
            };
            if matches!(run.state.stage, Stage::Ended(_)) {
                return Ok(run);
            }
            self.respond(&run).await?;
        }
    }

    fn new_run(&self, id: &RunId) -> NewRun {
        if self.one_in(4) {
            return crate::backlog::new_run(id);
        }
        let mut bytes = [0; 120];
        self.process.world.lock().chance.fill(&mut bytes);
        NewRun::new(
            id.clone(),
            Subject::generate(&bytes).workflow().clone(),
            "the goal",
        )
    }

    /// While the run is being driven. It returns only with an error.
    async fn meddle(&self, id: &RunId, interrupt: &CancellationToken) -> Result<Run> {
        loop {
            self.dawdle().await;
            if self.one_in(12) {
                interrupt.cancel();
            } else if self.one_in(6) {
                let mut texts = Texts::default();
                self.submit(
                    id,
                    &Observation::Told {
                        by: "a person".into(),
                        text: texts.add("mind this"),
                    },
                    texts,
                )
                .await?;
            } else if self.one_in(8) {
                let (run, mut texts) = (self.engine.load(id).await?, Texts::default());
                let change = self.process.world.lock().change_items(&run.state, &mut texts);
                if let Some(change) = change {
                    self.submit(id, &change, texts).await?;
                }
            } else {
                self.repeat_something(id).await?;
            }
        }
    }

    async fn repeat_something(&self, id: &RunId) -> Result<()> {
        let entries = self.engine.advance(&mut Run::unread(id.clone())).await?;
        let mut seen: Vec<_> = entries
            .into_iter()
            .filter_map(|entry| {
                if let Fact::Observed(seen) = entry.event.fact {
                    Some(seen)
                } else {
                    None
                }
            })
            .collect();
        // Telling or extending twice means it twice. Nobody delivers the others: the engine makes them in the commit that
        // needs them.
        seen.retain(|seen| {
            !matches!(
                seen,
                Observation::Told { .. }
                    | Observation::ItemBudgetRaised { .. }
                    | Observation::ChangeInspected { .. }
                    | Observation::WorktreeInspected { .. }
                    | Observation::BranchChosen { .. }
                    | Observation::BranchMoved { .. }
            )
        });
        let repeat = seen.swap_remove(self.process.world.lock().chance.usize(..seen.len()));
        self.dawdle().await;
        let was_taken = self.submit(id, &repeat, Texts::default()).await?;
        let mut world = self.process.world.lock();
        world.tally.repeated_observations += 1;
        if was_taken {
            world.violate(format!("{repeat:?} was taken twice"));
        }
        Ok(())
    }

    /// Says whether it made events.
    async fn submit(&self, id: &RunId, observation: &Observation, texts: Texts) -> Result<bool> {
        match self.engine.submit(id, observation, texts).await {
            Err(Error::Refused(
                Refusal::AlreadyStarted
                | Refusal::Cancelling
                | Refusal::BadItem(_)
                | Refusal::Incomplete(_)
                | Refusal::DeadlinePassed(_)
                | Refusal::Ended(_),
            )) => Ok(false),
            submitted => Ok(!submitted?.1.is_empty()),
        }
    }

    async fn respond(&self, run: &Run) -> Result<()> {
        let Some((id, wait)) = run.state.waits.first_key_value() else {
            return Ok(());
        };
        self.dawdle().await;
        let worktree = run.state.worktree_of(&wait.at);
        if self.one_in(5) && run.state.calls().next().is_none() {
            self.process.world.lock().edit(&(
                run.id.clone(),
                worktree.map(|(_, own)| own.name.clone()).unwrap_or_default(),
            ));
        }
        let response = match wait.kind {
            WaitKind::Approval => Response::Decide {
                outcome: if self.one_in(4) { "rejected" } else { "approved" }.into(),
            },
            WaitKind::Protected if !self.one_in(4) => Response::Decide {
                outcome: "approved".into(),
            },
            WaitKind::Question => Response::Answer,
            WaitKind::Exhausted => Response::Extend { rounds: 1 },
            _ => {
                self.process.world.lock().agents.disown(&run.id, &wait.at);
                Response::Retry
            }
        };
        let (by, mut texts) = ("a person".to_owned(), Texts::default());
        let observation = if let Some((at, _)) = worktree.filter(|_| wait.kind == WaitKind::ItemBudget) {
            Observation::ItemBudgetRaised {
                by,
                at: at.clone(),
                more: "time=4m".parse().unwrap(),
            }
        } else if run.state.closed_waits.len() < PATIENCE + 3 * run.state.worktrees.len() {
            Observation::PersonResponded {
                wait: *id,
                by,
                response,
                text: Some(texts.add("words")),
                tree: None,
            }
        } else {
            Observation::CancelRequested { by }
        };
        self.submit(&run.id, &observation, texts).await.map(drop)
    }

    async fn sometimes_export_and_import(&self, id: &RunId) -> Result<()> {
        let is_under_way = self.process.world.lock().exports.contains_key(id);
        if !is_under_way && self.one_in(12) && self.engine.store().head(id).await?.seq > 0 {
            let export = Export::of(self.engine, id).await?;
            self.process.world.lock().exports.insert(id.clone(), export);
        }
        let Some(export) = self.process.world.lock().exports.get(id).cloned() else {
            return Ok(());
        };
        export.import(self.engine, self.process, id).await
    }

    async fn inspect(&self, run: &Run) -> Result<()> {
        let Export { audit, events, .. } = Export::of(self.engine, &run.id).await?;
        let workflow = self.engine.workflow(run).await?;
        let mut world = self.process.world.lock();
        if let Err(broken) = check_promises(&workflow, &events) {
            world.violate(format!("in {}, {broken}", run.id));
        }
        if audit.head != run.head || audit.flaw().is_some() {
            world.violate(format!("{} does not verify: {audit:?}", run.id));
        }
        if run
            .state
            .artifacts
            .iter()
            .any(|(name, text)| world.artifacts.get(&(run.id.clone(), name.clone())) != Some(text))
        {
            world.violate(format!("an artifact of {} is not as its log says", run.id));
        }
        world.check_branch(&run.id, &run.state);
        world.finished[self.line] += 1;
        world.tally.runs += 1;
        Ok(())
    }
}
