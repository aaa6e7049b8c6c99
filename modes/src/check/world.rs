//! One run in a search, with what stands in for its files and its clock.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{
    Address, Breach, Budget, Decision, Event, Explorer, Fact, Hash, InputError, Observation, Preparation,
    RULES_VERSION, Stage, Staleness, State, Texts, Time, Tree, Workflow, decide,
};

use super::Bounds;
use super::moves::{self, Move};

/// The rule that is broken, and how.
type Broken = (String, String);

#[derive(Clone)]
pub(super) struct World {
    pub(super) state: State,
    /// How often the files have changed. They never change back.
    pub(super) edits: u32,
    pub(super) extensions: u32,
    now: Time,
    /// The verdicts that an `at_most` has counted, by the visit that its mode runs in and its position there.
    counted: BTreeMap<(Address, usize), u32>,
}

pub(super) fn tree(edits: u32) -> String {
    format!("tree {edits}")
}

impl World {
    pub(super) fn start(workflow: &Workflow, bounds: &Bounds, texts: &mut Texts) -> Result<Self, InputError> {
        let inputs =
            workflow.resolve_inputs(&Explorer::fill_in(workflow.root(), bounds.inputs.clone()), texts)?;
        let (definition, text) = (workflow.pinned().hash(), Hash::default());
        let started = Observation::RunStarted {
            rules: RULES_VERSION,
            definition,
            goal: text,
            inputs,
            budget: Budget::default(),
            setup: text,
        };
        let mut state = State::default();
        decide(workflow, &mut state, Time::default(), &started)
            .expect("a run starts with its own mode's inputs");
        Ok(Self { state, edits: 0, extensions: 0, now: Time::default(), counted: BTreeMap::new() })
    }

    pub(super) fn likeness(&self, explorer: &Explorer) -> (Hash, u32, Vec<(String, usize, u32)>) {
        let counted = self.counted.iter().map(|((at, rule), count)| (at.label(), *rule, *count));
        (explorer.likeness(&self.state, &Tree::Git(tree(self.edits))), self.extensions, counted.collect())
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    pub(super) fn may_rest(&self) -> bool {
        matches!(self.state.stage, Stage::Ready | Stage::Ended(_)) || self.state.waits_for_person(self.now)
    }

    /// Makes the move, and each after it about which there is no choice. Returns how many agent calls it ended.
    pub(super) fn take(
        &mut self,
        workflow: &Workflow,
        explorer: &Explorer,
        first: &Move,
        begun: &mut BTreeSet<(String, String)>,
        texts: &mut Texts,
    ) -> Result<u64, Broken> {
        let calls = self.state.usage.agent_attempts;
        self.observe(workflow, explorer, first, begun)?;
        // A cycle of such moves is for the search to find.
        for _ in 0..64 {
            let Some(next) = moves::forced(explorer, self, texts) else { break };
            self.observe(workflow, explorer, &next, begun)?;
        }
        Ok(self.state.usage.agent_attempts - calls)
    }

    fn observe(
        &mut self,
        workflow: &Workflow,
        explorer: &Explorer,
        next: &Move,
        begun: &mut BTreeSet<(String, String)>,
    ) -> Result<(), Broken> {
        self.edits += u32::from(next.step.changes_files);
        self.now = self.now.max(next.not_before);
        let Some(observation) = &next.observation else { return Ok(()) };
        let before = self.state.clone();
        let events = decide(workflow, &mut self.state, self.now, observation)
            .map_err(|refusal| (super::ENDS.to_owned(), format!("the machine refuses this: {refusal}")))?;
        if let Some(breach) = explorer.breach(&before, &events, &Tree::Git(tree(self.edits))) {
            return Err(in_words(breach));
        }
        let is_held_back = |event: &Event| {
            matches!(
                event.fact,
                Fact::Decided(Decision::EvidenceRefused { .. } | Decision::RoundsExhausted { .. })
            )
        };
        if let Observation::PhasePrepared {
            attempt,
            preparation: Preparation::Ready { .. } | Preparation::Parts { .. },
            ..
        } = observation
            && !events.get(1).is_some_and(is_held_back)
        {
            begun.insert((before.scopes[&attempt.at.scope()].mode.clone(), attempt.at.phase().to_owned()));
        }
        events.iter().try_for_each(|event| self.count(workflow, &before, event))
    }

    fn count(&mut self, workflow: &Workflow, before: &State, event: &Event) -> Result<(), Broken> {
        let (at, round, cap) = match &event.fact {
            Fact::Decided(Decision::OutcomeReached { at, outcome }) => (at, outcome.round, outcome.cap),
            Fact::Decided(Decision::ModeEnded { at, .. }) => {
                self.counted.retain(|(scope, _), _| scope != at);
                return Ok(());
            }
            // From here on more verdicts are a person's choice.
            Fact::Decided(Decision::CapRaised { .. }) => {
                self.extensions += 1;
                self.counted.clear();
                return Ok(());
            }
            _ => return Ok(()),
        };
        if round.zip(cap).is_some_and(|(round, cap)| round > cap) {
            return Err((
                "no cap is exceeded".into(),
                format!("`{}` has a verdict past its cap", at.label()),
            ));
        }
        if round.is_none() || at.is_item() || self.extensions > 0 {
            return Ok(());
        }
        for (outer, scope) in before.scopes.iter().filter(|(outer, _)| outer.contains(at) && *outer != at) {
            for (position, rule) in
                workflow.mode(&scope.mode).into_iter().flat_map(|mode| mode.rules.iter().enumerate())
            {
                let is_counted = |(path, _): &(&str, u32)| {
                    at.path() == format!("{}/{path}", outer.path()).trim_start_matches('/')
                };
                let Some((_, most)) = rule.limit().filter(is_counted) else { continue };
                let count = self.counted.entry((outer.clone(), position)).or_default();
                *count += 1;
                if *count > most {
                    return Err((rule.name.clone(), format!("`{}` has had {count} verdicts", at.path())));
                }
            }
        }
        Ok(())
    }
}

fn in_words(breach: Breach) -> Broken {
    let what = match (breach.is_end, breach.at.is_root()) {
        (true, true) => "the run ends as done".to_owned(),
        (true, false) => format!("`{}` ends as done", breach.at.label()),
        (false, _) => format!("`{}` begins", breach.at.label()),
    };
    let why = if breach.because == Staleness::TreeChanged {
        "passed on other files than these"
    } else {
        "has not passed"
    };
    (breach.rule, format!("{what}, although `{}` {why}", breach.required))
}
