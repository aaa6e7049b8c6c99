//! Somebody who starts one run after another, resumes it, responds to it and meddles with it.

use std::sync::Arc;
use std::time::Duration;

use gatefold::internal::{NewRun, Run, Variation};
use gatefold::modes::testing::{Subject, check_promises};
use gatefold::*;
use gatefold_core::{EarlierRun, Event, Fact, Observation, Refusal, Response, RunId, Stage, Texts, WaitKind};
use gatefold_store::{Commit, MemoryStore};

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
            let id = self.process.world.lock().next_run(self.line);
            let run = self.see_through(&id).await?;
            if self.one_in(4) {
                self.apply_and_follow_up(&id).await?;
            }
            self.inspect(&run).await?;
            if !self.process.is_doomed {
                return Ok(());
            }
            if run.state.mode == "outer" && self.one_in(4) {
                self.fork(&run).await?;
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
                Err(Error::UnknownRun(_)) if self.one_in(10) => {
                    self.start_under_first_rules(id).await?;
                    continue;
                }
                Err(Error::UnknownRun(_)) if self.one_in(6) => {
                    let run = self.engine.enqueue(self.generated_run(id)).await?;
                    crate::host::bind(self.engine, self.process, run).await?;
                    continue;
                }
                Err(Error::UnknownRun(_)) => self.engine.start(self.new_run(id)).await?,
                driver => driver?,
            };
            let (interrupt, files) = (
                CancellationToken::new(),
                Files(
                    self.process.clone(),
                    (id.clone(), String::new()),
                    self.engine.clone(),
                ),
            );
            let run = tokio::select! {
                biased;
                run = driver.drive(Arc::new(self.process.clone()), &files, interrupt.clone()) => run?,
                error = self.meddle(id, &interrupt) => return error,
            };
            if matches!(run.state.stage, Stage::Ended(_)) {
                return Ok(run);
            }
            if run.state.waits.is_empty() && !run.state.is_hosted() && !interrupt.is_cancelled() {
                let why = format!("{id} has stopped with nothing to wait for");
                self.process.world.lock().violate(why);
                return Ok(run);
            }
            if run.state.is_hosted() && (run.state.waits.is_empty() || self.one_in(4)) {
                crate::host::act(self.engine, self.process, run).await?;
            } else if run.state.mode == "outer" && self.one_in(6) {
                self.edit_mode(&run).await?;
            } else {
                self.respond(&run).await?;
            }
        }
    }

    /// Stores the beginning of a run as the first release would have.
    async fn start_under_first_rules(&self, id: &RunId) -> Result<()> {
        let elsewhere = Engine::new(Arc::new(MemoryStore::new()));
        let clock = self.process.world.lock().clock;
        let elsewhere = elsewhere.with_clock(Arc::new(clock));
        elsewhere.start(self.generated_run(id)).await?;
        let mut events = Vec::from_iter(elsewhere.history(id).await?.into_iter().map(|entry| entry.event));
        if let Fact::Observed(Observation::RunStarted { rules, .. }) = &mut events[0].fact {
            *rules = 1;
        }
        let mut blobs = Vec::new();
        for hash in events.iter().flat_map(|event| event.fact.texts()) {
            blobs.extend(elsewhere.store().blob(id, hash).await?);
        }
        let commit = Commit::new(id.clone(), Head::default(), events.iter().map(Event::encode));
        self.engine.store().append(commit.with_blobs(blobs)).await?;
        Ok(())
    }

    /// The fork is the line's next run.
    async fn fork(&self, parent: &Run) -> Result<()> {
        let (id, seq) = {
            let mut world = self.process.world.lock();
            (
                world.next_run(self.line),
                world.chance.u64(1..=parent.head.seq / 2),
            )
        };
        let fork = self
            .engine
            .plan_fork(&parent.id, seq, &Variation::default())
            .await?;
        match self
            .engine
            .fork(fork, id, "a person".into(), "", String::new())
            .await
        {
            // A run cannot be forked where it has ended.
            Ok(_) | Err(Error::Refused(Refusal::Ended(_))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Rewords the prompts, and changes nothing else.
    async fn edit_mode(&self, run: &Run) -> Result<()> {
        let old = self.engine.workflow(run).await?;
        let pinned = old.pinned().as_str().replace("End with", "Now End with");
        let new = Workflow::from_pinned(Text::new(pinned)).unwrap();
        let changes = new.changes_from(&old, &run.state).unwrap();
        let _lease = self.engine.store().lease(&run.id).await?;
        match self
            .engine
            .replace_mode(run, &new, "a person".into(), changes)
            .await
        {
            Ok(_) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn apply_and_follow_up(&self, id: &RunId) -> Result<()> {
        let by = || "a person".to_owned();
        for observation in [
            Observation::ApplyBegan {
                by: by(),
                of: "run".into(),
                before: "before".into(),
                after: "after".into(),
                conflicts: Vec::new(),
            },
            Observation::ApplyEnded {
                after: "after".into(),
            },
            Observation::FollowUpStarted {
                by: by(),
                run: "later".parse().unwrap(),
            },
        ] {
            self.submit(id, &observation, Texts::default()).await?;
        }
        Ok(())
    }

    fn new_run(&self, id: &RunId) -> NewRun {
        if self.one_in(4) {
            return crate::backlog::new_run(id);
        } else if self.one_in(5) {
            return crate::team::new_run(id);
        } else if self.one_in(10) {
            return crate::questions::new_run(id);
        }
        let mut run = self.generated_run(id);
        if self.one_in(4) && !run.workflow.commits() {
            run.branch = Some(crate::backlog::new_branch());
        }
        let commits = run.branch.is_some() || run.workflow.commits();
        if self.one_in(if commits { 2 } else { 6 }) {
            let first_tree = self.process.world.lock().tree(&(id.clone(), String::new()));
            let account = Text::new("what the earlier run did");
            let earlier = EarlierRun {
                run: "earlier".parse().unwrap(),
                account: account.hash(),
                base: (!self.one_in(4)).then(|| ("without the change".into(), gatefold_core::Time(0))),
                applied: None,
            };
            run.follows = Some((earlier, account));
            let objecting = run.workflow.root().all_phases().filter(|_| self.one_in(3));
            run.inheritance.objections =
                Vec::from_iter(objecting.map(|phase| gatefold_core::EarlierObjection {
                    phase: phase.name.clone(),
                    trees: self.one_in(2).then(|| first_tree.clone()).into_iter().collect(),
                }));
            let left_out = gatefold_core::EarlierObjection::to_any_version("left-out".into());
            run.inheritance
                .objections
                .extend(self.one_in(2).then_some(left_out));
        }
        run
    }

    fn generated_run(&self, id: &RunId) -> NewRun {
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
        let is_team = self.engine.load(id).await?.state.mode == "team";
        loop {
            self.dawdle().await;
            if is_team && !self.one_in(3) {
                crate::team::use_tool(self.engine, self.process, &self.engine.load(id).await?).await?;
            } else if self.one_in(12) {
                interrupt.cancel();
            } else if self.one_in(12) {
                let by = "a person".into();
                self.submit(id, &Observation::DelaysEnded { by }, Texts::default())
                    .await?;
            } else if self.one_in(12) {
                let (run, mut texts) = (self.engine.load(id).await?, Texts::default());
                if let Some(name) = run.state.artifacts.keys().next().cloned() {
                    let (by, text) = ("a person".into(), texts.add("my own words"));
                    self.submit(id, &Observation::ArtifactEdited { by, name, text }, texts)
                        .await?;
                }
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
        let was_hosted = seen
            .iter()
            .any(|seen| matches!(seen, Observation::HostChanged { .. }));
        // Telling, extending or reopening twice means it twice. Nobody delivers the others: the engine makes them in the commit that
        // needs them.
        seen.retain(|seen| {
            !matches!(
                seen,
                Observation::Told { .. }
                    | Observation::DelaysEnded { .. }
                    | Observation::ArtifactEdited { .. }
                    | Observation::ToolCalled { .. }
                    | Observation::ResponseSigned { .. }
                    | Observation::ApplyBegan { .. }
                    | Observation::ApplyEnded { .. }
                    | Observation::ModeReplaced { .. }
                    | Observation::RunForked { .. }
                    | Observation::RunFollows { .. }
                    | Observation::HistoryInherited { .. }
                    | Observation::OnceCallsInherited { .. }
                    | Observation::ItemBudgetRaised { .. }
                    | Observation::ChangeInspected { .. }
                    | Observation::WorktreeInspected { .. }
                    | Observation::BranchChosen { .. }
                    | Observation::BranchMoved { .. }
                    | Observation::CommitChecked { .. }
                    | Observation::HostChanged { .. }
                    | Observation::OrderLeft { .. }
                    | Observation::ToolRequested { .. }
                    | Observation::ArtifactSubmitted { .. }
                    | Observation::EndRequested { .. }
                    | Observation::ReopenRequested { .. }
            )
        });
        // An offer that a change of host has withdrawn is prepared again as the same attempt.
        if was_hosted {
            seen.retain(|seen| !matches!(seen, Observation::PhasePrepared { .. }));
        }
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
                | Refusal::Withdrawn(_)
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
        if self.one_in(8) {
            let (wait, signature) = (*id, "a signature".into());
            self.submit(
                &run.id,
                &Observation::ResponseSigned { wait, signature },
                Texts::default(),
            )
            .await?;
        }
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
        let export = Export::of(self.engine, &run.id).await?;
        let registry_problem = crate::team::registry_problem(self.engine, run, &export.events).await?;
        let workflow = self.engine.workflow(run).await?;
        let mut world = self.process.world.lock();
        if let Err(broken) = check_promises(&workflow, &export.events) {
            world.violate(format!("in {}, {broken}", run.id));
        }
        if let Some(problem) = registry_problem {
            world.violate(format!("after {}, {problem}", run.id));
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
        world.finish(self.line, &export);
        Ok(())
    }
}
