//! A `once` call is made once in a family of runs: a run, its forks, and theirs.

use std::collections::BTreeSet;

use gatefold_core::{AttemptId, CallName, Decision, Fact, Observation, RunId, State, Time, Workflow};
use gatefold_store::{Head, Search};

use super::writer::Writer;
use crate::{Engine, Result};

const PAGE: usize = 32;

/// What a run's log says about its family.
#[derive(Default)]
pub(super) struct Relative {
    head: Head,
    /// Its own id, and those of the runs that it was forked from.
    ids: BTreeSet<RunId>,
    /// The calls that it has copied from its parent.
    copied: BTreeSet<AttemptId>,
    own: Vec<(AttemptId, CallName)>,
}

impl Engine {
    /// The runs that began at this time. A fork keeps its parent's first event, so a family is among them.
    async fn started_at(&self, started: Time, own: &RunId) -> Result<Vec<RunId>> {
        let mut search = Search {
            after: Some((Time(started.0 + 1), own.clone())),
            limit: PAGE,
            ..Search::default()
        };
        let mut runs = Vec::new();
        loop {
            let page = self.store().search(search.clone()).await?;
            let is_last = page.len() < PAGE;
            for (run, listing) in page {
                let Some(listing) = listing.filter(|listing| listing.started >= started) else {
                    return Ok(runs);
                };
                search.after = Some((listing.started, run.clone()));
                runs.extend((listing.started == started).then_some(run));
            }
            if is_last {
                return Ok(runs);
            }
        }
    }

    /// It has no ids if it did not begin at `started`, as when a deleted run's id was used again.
    async fn relative(&self, id: &RunId, started: Time, once: &BTreeSet<&str>) -> Result<Relative> {
        let mut relative = Relative::default();
        let mut state = State::default();
        for entry in self.history(id).await? {
            match &entry.event.fact {
                Fact::Decided(Decision::CallStarted { attempt, .. }) if once.contains(attempt.at.phase()) => {
                    relative.own.push((attempt.clone(), state.call_name(&attempt.at)));
                }
                Fact::Observed(Observation::RunForked { parent, .. }) => {
                    relative.ids.insert(parent.clone());
                    relative
                        .copied
                        .extend(relative.own.drain(..).map(|(attempt, _)| attempt));
                }
                _ => {}
            }
            state.evolve(&entry.event);
            relative.head = entry.head;
        }
        relative.ids.insert(id.clone());
        relative.ids.retain(|_| state.started == started);
        Ok(relative)
    }
}

impl Writer {
    /// Stages the `once` calls that the run's relatives have begun, and that it has not heard of.
    pub(super) async fn inherit_once_calls(&mut self, workflow: &Workflow) -> Result<()> {
        let (own_id, started) = (self.run.id.clone(), self.run.state.started);
        let mut others = self.engine.started_at(started, &own_id).await?;
        others.retain(|other| *other != own_id);
        if self.run.head.seq == 0 || (others.is_empty() && !self.run.state.is_fork()) {
            return Ok(());
        }
        let once = workflow.once_phases();
        // What is needed of the run's own log is all in its beginning.
        if !self.relatives.contains_key(&own_id) {
            let own = self.engine.relative(&own_id, started, &once).await?;
            self.relatives.insert(own_id.clone(), own);
        }
        let mut family = self.relatives[&own_id].ids.clone();
        // A parent that the first release recorded has no listing to be found by.
        others.extend(family.iter().filter(|id| **id != own_id).cloned());
        for other in others {
            let head = self.engine.store().head(&other).await?;
            if head.seq > 0 && self.relatives.get(&other).is_none_or(|known| known.head != head) {
                let relative = self.engine.relative(&other, started, &once).await?;
                self.relatives.insert(other, relative);
            }
        }
        let mut unplaced = Vec::from_iter(self.relatives.iter().filter(|(id, _)| **id != own_id));
        let mut calls = BTreeSet::new();
        while let Some(position) = unplaced
            .iter()
            .position(|(_, other)| !other.ids.is_disjoint(&family))
        {
            let (_, relative) = unplaced.swap_remove(position);
            family.extend(relative.ids.iter().cloned());
            let news = relative.own.iter().filter(|(attempt, name)| {
                !self.relatives[&own_id].copied.contains(attempt) && !self.run.state.has_inherited(name)
            });
            calls.extend(news.map(|(_, name)| name.clone()));
        }
        if calls.is_empty() {
            return Ok(());
        }
        let calls = calls.into_iter().collect();
        self.stage(workflow, &Observation::OnceCallsInherited { calls })
    }
}
