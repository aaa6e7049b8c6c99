//! A `once` call is made once in a family of runs: a run, its forks, and theirs.

use std::collections::BTreeSet;

use gatefold_core::{
    Address, AttemptId, CallName, Decision, Fact, Hash, Observation, RunId, Stage, State, Texts, Time,
    Workflow, item_of,
};
use gatefold_store::{Head, Search};

use super::writer::Writer;
use crate::{Engine, Result, Run};

const PAGE: usize = 32;

/// A phase's path and the value of its item. An item that is an object is named by its position, which a fork can change.
type ItemCall = (String, String);

/// What a run's log says about its family.
#[derive(Default)]
pub(super) struct Relative {
    head: Head,
    /// The time, the goal and the setup of its first event, which a fork keeps.
    origin: Option<(Time, Hash, Hash)>,
    parents: BTreeSet<RunId>,
    /// The calls that it has copied from its parent.
    copied: BTreeSet<AttemptId>,
    own: Vec<(AttemptId, CallName, Option<ItemCall>)>,
}

impl Relative {
    /// The `once` calls that `other` has begun and this run has not copied. None if they are not related.
    fn calls_of<'r>(&'r self, other: &'r Self) -> impl Iterator<Item = (&'r CallName, &'r Option<ItemCall>)> {
        let is_related =
            self.origin == other.origin && !(self.parents.is_empty() && other.parents.is_empty());
        let calls = other
            .own
            .iter()
            .filter(move |(attempt, ..)| is_related && !self.copied.contains(attempt));
        calls.map(|(_, name, item)| (name, item))
    }
}

fn item_call(state: &State, at: &Address, texts: &Texts) -> Option<ItemCall> {
    Some((at.path(), item_of(state, at, texts)?.written()))
}

impl Engine {
    /// The other runs that began at this time. A fork keeps its parent's first event, so a family is among them.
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
                runs.extend((listing.started == started && run != *own).then_some(run));
            }
            if is_last {
                return Ok(runs);
            }
        }
    }

    /// A run that is deleted meanwhile is related to none.
    async fn relative(&self, id: &RunId, workflow: &Workflow) -> Result<Relative> {
        match self.read_relative(id, workflow).await {
            Err(_) if self.store().head(id).await?.seq == 0 => Ok(Relative::default()),
            read => read,
        }
    }

    async fn read_relative(&self, id: &RunId, workflow: &Workflow) -> Result<Relative> {
        let once = workflow.once_phases();
        let (mut relative, mut state, mut texts) = (Relative::default(), State::default(), Texts::default());
        for entry in self.history(id).await? {
            match &entry.event.fact {
                Fact::Observed(Observation::RunStarted { goal, setup, .. }) => {
                    relative.origin = Some((entry.event.time, *goal, *setup));
                }
                Fact::Observed(Observation::RunForked { parent, .. }) => {
                    relative.parents.insert(parent.clone());
                    relative
                        .copied
                        .extend(relative.own.drain(..).map(|(attempt, ..)| attempt));
                }
                Fact::Decided(Decision::CallStarted { attempt, .. }) if once.contains(attempt.at.phase()) => {
                    self.fetch(id, state.item_text(&attempt.at), &mut texts).await?;
                    let item = item_call(&state, &attempt.at, &texts);
                    relative
                        .own
                        .push((attempt.clone(), state.call_name(&attempt.at), item));
                }
                Fact::Observed(Observation::CallEnded { attempt, ending, .. }) if ending.was_held() => {
                    relative.own.retain(|(own, ..)| own != attempt);
                }
                _ => {}
            }
            state.evolve(&entry.event);
            relative.head = entry.head;
        }
        Ok(relative)
    }

    /// Deletes a run's log. Its unfinished relatives are first told of its `once` calls.
    #[doc(hidden)]
    pub async fn delete_log(&self, id: &RunId) -> Result<()> {
        // A run that cannot be read must still be deletable.
        if let Ok(run) = self.load(id).await
            && let Ok(workflow) = self.workflow(&run).await
            && !workflow.once_phases().is_empty()
        {
            let own = self.relative(id, &workflow).await?;
            for other in self.started_at(run.state.started, id).await? {
                let heir = self.relative(&other, &workflow).await?;
                let mut calls = BTreeSet::from_iter(heir.calls_of(&own).map(|(name, _)| name.clone()));
                if calls.is_empty() {
                    continue;
                }
                let state = self.load(&other).await?.state;
                calls.retain(|name| !state.has_inherited(name));
                if state.stage == Stage::Active && !calls.is_empty() {
                    let inherited = Observation::OnceCallsInherited {
                        calls: calls.into_iter().collect(),
                    };
                    self.submit(&other, &inherited, Texts::default()).await?;
                }
            }
        }
        Ok(self.store().delete(id).await?)
    }
}

impl Writer {
    /// Stages the `once` calls that the run's relatives have begun, and that it has not heard of. The visit `at` is about
    /// to make one.
    pub(super) async fn inherit_once_calls(&mut self, workflow: &Workflow, at: &Address) -> Result<()> {
        let Run { id, state, head } = &self.run;
        let mut others = BTreeSet::from_iter(self.engine.started_at(state.started, id).await?);
        if head.seq == 0 || (others.is_empty() && !state.is_fork()) {
            return Ok(());
        }
        // What is needed of the run's own log is all in its beginning.
        if !self.relatives.contains_key(id) {
            let own = self.engine.relative(id, workflow).await?;
            self.relatives.insert(id.clone(), own);
        }
        // A parent that the first release recorded has no listing to be found by.
        others.extend(
            self.relatives[id]
                .parents
                .iter()
                .filter(|parent| *parent != id)
                .cloned(),
        );
        for other in &others {
            let head = self.engine.store().head(other).await?;
            if head.seq > 0 && self.relatives.get(other).is_none_or(|known| known.head != head) {
                let relative = self.engine.relative(other, workflow).await?;
                self.relatives.insert(other.clone(), relative);
            }
        }
        let own_item = item_call(state, at, &self.texts);
        let relatives = others.iter().filter_map(|other| self.relatives.get(other));
        let mut calls = BTreeSet::new();
        for (name, item) in relatives.flat_map(|other| self.relatives[id].calls_of(other)) {
            calls.insert(name.clone());
            calls.extend((item.is_some() && *item == own_item).then(|| state.call_name(at)));
        }
        calls.retain(|name| !state.has_inherited(name));
        if calls.is_empty() {
            return Ok(());
        }
        let calls = calls.into_iter().collect();
        self.stage(workflow, &Observation::OnceCallsInherited { calls })
    }
}
