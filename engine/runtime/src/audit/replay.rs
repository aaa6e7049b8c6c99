//! Replays a run's observations against another definition. Conditions and templates are evaluated again, and
//! replies are parsed again. No call is made.

use std::collections::BTreeMap;
use std::sync::Arc;

use gatefold_core::{
    Activity, Address, AttemptId, Ending, Event, Fact, Hash, Kind, Observation, RULES_VERSION, RunId, State,
    Texts, Time, Want, Workflow, WorkspaceView, decide, prepare, read_recorded, revision_to_read, texts_for,
};

use crate::{Engine, Entry, Result, Run};

/// The changes to apply when replaying a run. The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Variation {
    /// Another mode.
    pub workflow: Option<Arc<Workflow>>,
    /// Input overrides, as a person would type them. Other inputs keep the run's values, if the mode still
    /// has them.
    pub inputs: BTreeMap<String, String>,
}

/// How the replay used one recorded result or response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fed {
    Taken,
    /// Taken, although the prompt, command or question has changed.
    Reworded,
    /// Not taken by the new run.
    Unused,
}

pub(super) struct Replay<'a> {
    engine: &'a Engine,
    id: &'a RunId,
    recorded: (Arc<Workflow>, State),
    pub(super) workflow: Arc<Workflow>,
    pub(super) state: State,
    pub(super) texts: Texts,
    pub(super) events: Vec<Event>,
    has_other_mode: bool,
    inputs: BTreeMap<String, String>,
    /// Whether a result counts even if it is [`Fed::Reworded`].
    takes_reworded: bool,
    /// By worktree.
    views: BTreeMap<Option<Address>, WorkspaceView>,
    /// The time of the recorded run's latest phase preparation. Cleared when the new run catches up.
    prepared_at: Option<Time>,
    /// A skipped call had changed the files, so no later observation applies to the new run.
    is_cut_off: bool,
    has_left_out: bool,
    /// The `RevisionRead` of each visit that the new run has yet to prepare.
    revisions: BTreeMap<Address, Observation>,
}

impl<'a> Replay<'a> {
    pub(super) async fn new(
        engine: &'a Engine,
        run: &'a Run,
        variation: &Variation,
        takes_reworded: bool,
    ) -> Result<Self> {
        let first = engine.load_at(&run.id, 1).await?;
        let recorded = Arc::new(engine.workflow(&first).await?);
        Ok(Self {
            engine,
            id: &run.id,
            workflow: variation.workflow.clone().unwrap_or(recorded.clone()),
            has_other_mode: variation.workflow.is_some(),
            recorded: (recorded, State::default()),
            state: State::default(),
            texts: Texts::default(),
            events: Vec::new(),
            inputs: variation.inputs.clone(),
            takes_reworded,
            views: BTreeMap::new(),
            prepared_at: None,
            is_cut_off: false,
            has_left_out: false,
            revisions: BTreeMap::new(),
        })
    }

    /// Replays one event. Returns None unless the event is a call's result or a person's response.
    pub(super) async fn feed(&mut self, Entry { event, .. }: &Entry) -> Result<Option<(Address, Fed)>> {
        let fed = match &event.fact {
            Fact::Observed(observation) if !self.is_cut_off => self.observe(observation, event.time).await?,
            Fact::Observed(observation) => self.answered(observation).map(|at| (at, Fed::Unused)),
            Fact::Decided(_) => None,
        };
        self.recorded.1.evolve(event);
        Ok(fed)
    }

    /// The visit of the recorded run for which the observation has a result or a response.
    fn answered(&self, observation: &Observation) -> Option<Address> {
        match observation {
            Observation::CallEnded {
                attempt: AttemptId { at, .. },
                ..
            }
            | Observation::ArtifactSubmitted { at, .. } => Some(at.clone()),
            Observation::PersonResponded { wait, .. } => Some(self.recorded.1.waits.get(wait)?.at.clone()),
            _ => None,
        }
    }

    async fn observe(&mut self, observation: &Observation, now: Time) -> Result<Option<(Address, Fed)>> {
        if let Observation::RevisionRead { attempt, .. } = observation {
            self.engine
                .fetch(self.id, observation.texts(), &mut self.texts)
                .await?;
            self.revisions.insert(attempt.at.clone(), observation.clone());
            return Ok(None);
        }
        if let Observation::PhasePrepared { attempt, view, .. } = observation {
            let worktree = self.recorded.1.worktree_key(&attempt.at).cloned();
            if worktree.is_none() {
                self.prepared_at = Some(now);
            } else if self.is_behind() {
                self.prepare_all().await?;
            }
            self.views.insert(worktree.clone(), view.clone());
            // The order in which parts are prepared is their order in the merge queue, so it is kept.
            if worktree.is_some() {
                self.prepare_next(worktree, now).await?;
            }
            return Ok(None);
        }
        let answered = self.answered(observation);
        // The new mode may have a phase where the recorded one had none.
        let is_early = answered.as_ref().is_some_and(|at| {
            self.state
                .visits
                .get(at)
                .is_none_or(|visit| visit.activity == Activity::Preparing)
        });
        if self.is_behind() || is_early {
            self.prepare_all().await?;
        }
        let worktree = answered
            .as_ref()
            .and_then(|at| self.recorded.1.worktree_key(at))
            .cloned();
        while is_early && worktree.is_some() && self.prepare_next(worktree.clone(), now).await? {}
        self.engine
            .fetch(self.id, observation.texts(), &mut self.texts)
            .await?;
        let Some(at) = answered else {
            self.pass_on(observation, now).await?;
            return Ok(None);
        };
        let is_reworded = Self::asked(&self.workflow, &self.state, &at)
            != Self::asked(&self.recorded.0, &self.recorded.1, &at);
        let translated = self.translate(observation, &at).await?;
        let may_take = self.takes_reworded || !is_reworded;
        let is_taken = may_take && translated.is_some_and(|observation| self.take(&observation, now));
        let view = self.views.entry(worktree).or_default();
        let tree = observation.tree().map(str::to_owned).or(view.tree.clone());
        let wrote = self
            .recorded
            .0
            .phase(&self.recorded.1, &at)
            .is_some_and(|phase| phase.writes());
        self.is_cut_off = !is_taken && (tree != view.tree || (wrote && tree.is_none()));
        self.has_left_out |= !is_taken;
        if !self.is_cut_off {
            view.tree = tree;
        }
        let fed = if is_reworded { Fed::Reworded } else { Fed::Taken };
        Ok(Some((at, if is_taken { fed } else { Fed::Unused })))
    }

    fn take(&mut self, observation: &Observation, now: Time) -> bool {
        let before = self.events.len();
        self.events
            .extend(decide(&self.workflow, &mut self.state, now, observation).unwrap_or_default());
        self.events.len() > before
    }

    /// Whether the recorded run has prepared a phase since the new one last did.
    pub(super) fn is_behind(&self) -> bool {
        self.prepared_at.is_some()
    }

    /// Prepares every phase that is ready on the run's own files.
    pub(super) async fn prepare_all(&mut self) -> Result<()> {
        let now = self.prepared_at.take().unwrap_or(self.state.updated);
        while self.prepare_next(None, now).await? {}
        Ok(())
    }

    /// Prepares one phase in this worktree, against its last recorded view. Returns whether there was one.
    async fn prepare_next(&mut self, worktree: Option<Address>, now: Time) -> Result<bool> {
        let is_here = |want: &Want| matches!(want, Want::Prepare(attempt) if self.state.worktree_key(&attempt.at) == worktree.as_ref());
        let Some(Want::Prepare(attempt)) = self.state.work().into_iter().find(is_here) else {
            return Ok(false);
        };
        let needed = texts_for(&self.workflow, &self.state, &attempt.at);
        self.engine.fetch(self.id, needed, &mut self.texts).await?;
        if revision_to_read(&self.workflow, &self.state, &attempt.at, &self.texts).is_some() {
            let Some(read) = self.revisions.remove(&attempt.at) else {
                return Ok(false);
            };
            self.take(&read, now);
        }
        let view = self.views.entry(worktree).or_default().clone();
        let preparation = prepare(
            &self.workflow,
            &self.state,
            &attempt.at,
            &view,
            self.engine.limits(),
            &mut self.texts,
        );
        Ok(self.take(
            &Observation::PhasePrepared {
                attempt,
                view,
                preparation,
            },
            now,
        ))
    }

    async fn pass_on(&mut self, observation: &Observation, now: Time) -> Result<()> {
        match observation {
            Observation::RunStarted {
                goal,
                inputs,
                budget,
                setup,
                queue,
                ..
            } => {
                let kept = inputs
                    .iter()
                    .filter(|(name, _)| self.workflow.root().inputs.contains_key(*name));
                let mut given: BTreeMap<_, _> = kept
                    .filter_map(|(name, value)| Some((name.clone(), value.written(&self.texts)?)))
                    .collect();
                // An input that had the old mode's default takes the new mode's default.
                given.retain(|name, value| {
                    self.recorded.0.root().inputs[name].written_default().as_ref() != Some(value)
                        || self.workflow.root().inputs[name].written_default().is_none()
                });
                given.extend(self.inputs.clone());
                let inputs = self.workflow.resolve_inputs(&given, &mut self.texts)?;
                let definition = self.texts.insert(self.workflow.pinned().clone());
                let budget = if *budget == self.recorded.0.root().budget {
                    self.workflow.root().budget
                } else {
                    *budget
                };
                self.take(
                    &Observation::RunStarted {
                        rules: RULES_VERSION,
                        definition,
                        goal: *goal,
                        inputs,
                        budget,
                        setup: *setup,
                        queue: queue.clone(),
                    },
                    now,
                );
            }
            Observation::ModeReplaced {
                by,
                definition,
                inputs,
                ..
            } => {
                let edited = Arc::new(self.engine.pinned_workflow(self.id, *definition).await?);
                self.recorded.0 = edited.clone();
                let changes = edited.changes_from(&self.workflow, &self.state);
                if let Some(changes) = changes.ok().filter(|_| !self.has_other_mode) {
                    let own = self.state.scopes.get(&Address::default());
                    let inputs = inputs.iter().map(|(name, value)| {
                        (
                            name.clone(),
                            *own.and_then(|own| own.inputs.get(name)).unwrap_or(value),
                        )
                    });
                    let replaced = Observation::ModeReplaced {
                        by: by.clone(),
                        definition: *definition,
                        inputs: inputs.collect(),
                        changes,
                    };
                    let before = std::mem::replace(&mut self.workflow, edited);
                    if !self.take(&replaced, now) {
                        self.workflow = before;
                    }
                }
            }
            Observation::MergeEnded {
                attempt,
                files: Some(files),
                ..
            } => {
                let state = &self.recorded.1;
                let worktree = state.worktree_key(&state.merge_target(&attempt.at)).cloned();
                self.views.entry(worktree).or_default().tree = Some(files.tree.clone());
                self.is_cut_off = !self.take(observation, now);
            }
            // A signature holds only for the log that it was given in.
            Observation::ResponseSigned { .. } => {}
            // Skip the cancellation: it may have been a reaction to a result that the replay left out.
            Observation::CancelRequested { .. } if self.has_left_out => {}
            _ => {
                self.take(observation, now);
            }
        }
        Ok(())
    }

    /// The same result or response, as the new run would have observed it.
    async fn translate(&mut self, observation: &Observation, at: &Address) -> Result<Option<Observation>> {
        let mut translated = observation.clone();
        match &mut translated {
            Observation::PersonResponded { wait, .. } => {
                let kind = self.recorded.1.waits[wait].kind;
                let Some((id, _)) = self
                    .state
                    .waits
                    .iter()
                    .find(|(_, open)| open.at == *at && open.kind == kind)
                else {
                    return Ok(None);
                };
                *wait = *id;
            }
            Observation::CallEnded { ending, .. } | Observation::ArtifactSubmitted { ending, .. } => {
                if let Ending::Replied { replies, .. } = &*ending {
                    self.engine
                        .fetch(
                            self.id,
                            texts_for(&self.workflow, &self.state, at),
                            &mut self.texts,
                        )
                        .await?;
                    *ending = read_recorded(&self.workflow, &self.state, at, replies, &mut self.texts);
                }
            }
            _ => {}
        }
        Ok(Some(translated))
    }

    /// Identifies the request made to an agent, a command or a person at the visit `at`, for comparing two
    /// runs.
    fn asked(workflow: &Workflow, state: &State, at: &Address) -> Option<(String, Option<Hash>)> {
        let phase = workflow.phase(state, at)?;
        let text = match state.visits.get(at)?.activity {
            Activity::Calling { prompt, .. } | Activity::Offered { prompt, .. } => prompt,
            Activity::Waiting(wait) => state.waits.get(&wait)?.text,
            _ => None,
        };
        // A command can read any input, and an approval covers the effects of all inputs. Only inputs used as
        // a cap or a count are ignored.
        let settings = || {
            let scope = state.scopes.get(&at.scope())?;
            let mode = workflow.mode(&scope.mode)?;
            Some(Vec::from_iter(
                scope.inputs.iter().filter(|(name, _)| !mode.counts_by(name)),
            ))
        };
        let of_whom = match &phase.kind {
            Kind::Agent { role, .. } => format!("{role} {:?}", phase.tools),
            Kind::Run { command, .. } => format!("{command} {:?}", settings()?),
            Kind::Approve { .. } => format!("{:?}", settings()?),
            _ => String::new(),
        };
        Some((of_whom, text))
    }
}
