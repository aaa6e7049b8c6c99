//! What a search over the machine needs to know of its insides: what a step can come to whatever the texts say, which
//! states are alike, and when a rule is broken.

mod likeness;

use std::collections::BTreeMap;

use crate::mode::{Over, Reach};
use crate::spec::InputType;
use crate::step::{Place, Stance};
use crate::template::inputs_context;
use crate::{
    Address, Decision, Event, Fact, Hash, Inputs, Kind, Limits, Mode, Observation, Preparation, Reading,
    Staleness, State, Texts, Tree, Unreadable, Workflow, outcome,
};

/// A workflow, made ready to be searched.
#[derive(Debug)]
pub struct Explorer<'w> {
    workflow: &'w Workflow,
    relevance: BTreeMap<&'w str, likeness::Relevance<'w>>,
}

/// A phase began, or a mode ended, without the evidence that a rule asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breach {
    pub rule: String,
    /// The phase, or the visit whose mode ended.
    pub at: Address,
    pub is_end: bool,
    pub required: String,
    pub because: Staleness,
}

impl<'w> Explorer<'w> {
    pub fn new(workflow: &'w Workflow) -> Self {
        Self {
            workflow,
            relevance: workflow
                .modes()
                .map(|mode| (mode.key.as_str(), likeness::Relevance::of(mode)))
                .collect(),
        }
    }

    /// Each way in which the visit `at` can be prepared, with up to `width` items. Every text is the default hash. A
    /// template fails only where that would lead somewhere, since otherwise it merely pauses.
    pub fn preparations(
        &self,
        state: &State,
        at: &Address,
        width: u32,
        texts: &mut Texts,
    ) -> Vec<Preparation> {
        let Some(place) = Place::of(self.workflow, state, at) else { return Vec::new() };
        let (applying, stance, text) = (place.templates(), place.stance(), Hash::default());
        let items = |count: u32| Preparation::Parts {
            values: Some(text),
            parts: (1..=count).map(|key| (key.to_string(), 0)).collect(),
        };
        let mut possible =
            match place.phase.fan.as_ref().map(|fan| &fan.over).filter(|_| stance == Stance::FanOut) {
                Some(Over::Items(_)) => (0..=width).map(items).collect(),
                Some(Over::Copies(copies)) => vec![items(copies.of(&place.scope.inputs).unwrap_or(1))],
                Some(Over::Branches(names)) => {
                    vec![Preparation::Parts {
                        values: None,
                        parts: names.iter().map(|name| (name.clone(), 0)).collect(),
                    }]
                }
                None => {
                    vec![Preparation::Ready {
                        text: place.has_text().then_some(text),
                        own: None,
                        artifact: applying.artifact.map(|_| "artifact".to_owned()),
                        collect: applying.collect.map(|_| "folder".to_owned()),
                        commit_message: applying.commit.map(|_| text),
                        inputs: self.inner_inputs(&place, texts),
                    }]
                }
            };
        possible.extend(applying.when.map(|_| Preparation::Skip));
        let routes_error = place
            .mode
            .routes(place.phase)
            .any(|(name, route)| name == outcome::ERROR && !matches!(route, crate::Route::Pause));
        possible.extend(routes_error.then_some(Preparation::Failed { error: text }));
        possible
    }

    /// Those that follow from the inputs alone have their real values, and the others any.
    fn inner_inputs(&self, place: &Place, texts: &mut Texts) -> Inputs {
        let Kind::Mode { key, with } = &place.phase.kind else { return Inputs::new() };
        let Some(inner) = self.workflow.mode(key) else { return Inputs::new() };
        let outer = inputs_context(&place.scope.inputs, texts).ok();
        let known = with.iter().filter(|(_, template)| template.reads_only(&place.scope.inputs)).filter_map(
            |(name, template)| {
                Some((
                    name.clone(),
                    self.workflow.templates.render(template, outer.as_ref()?, &Limits::default()).ok()?,
                ))
            },
        );
        let any = Self::fill_in(inner, BTreeMap::new());
        inner
            .resolve_inputs(&Self::fill_in(inner, known.collect()), texts)
            .or_else(|_| inner.resolve_inputs(&any, texts))
            .unwrap_or_default()
    }

    /// Gives each required input that `given` lacks some value of its type.
    pub fn fill_in(mode: &Mode, mut given: BTreeMap<String, String>) -> BTreeMap<String, String> {
        for (name, input) in mode.inputs.iter().filter(|(_, input)| input.default().is_none()) {
            given
                .entry(name.clone())
                .or_insert_with(|| if input.kind() == InputType::Boolean { "true" } else { "2" }.to_owned());
        }
        given
    }

    /// Each reading that a reply to the visit `at` can have. A veto gives one of the gate's own values.
    pub fn readings(&self, state: &State, at: &Address) -> Vec<Reading> {
        let Some(gate) = self.workflow.phase(state, at).and_then(|phase| phase.gate()) else {
            return vec![Reading::Ungated];
        };
        let verdicts = gate.values().map(|value| Reading::Verdict { value: value.clone(), line: 1 });
        verdicts.chain([Reading::Unreadable(Unreadable::NoMarker)]).collect()
    }

    /// The first `only_after` that these events of one observation break. `before` is the state before them, and
    /// `tree` the files as they are.
    pub fn breach(&self, before: &State, events: &[Event], tree: &Tree) -> Option<Breach> {
        self.breach_at_start(before, events, tree).or_else(|| self.breach_at_end(before, events, tree))
    }

    fn breach_at_start(&self, before: &State, events: &[Event], tree: &Tree) -> Option<Breach> {
        let [
            Event { fact: Fact::Observed(Observation::PhasePrepared { attempt, preparation, .. }), .. },
            next,
            ..,
        ] = events
        else {
            return None;
        };
        let place = Place::of(self.workflow, before, &attempt.at)?;
        let is_held_back = matches!(
            next.fact,
            Fact::Decided(
                Decision::EvidenceRefused { .. }
                    | Decision::RoundsExhausted { .. }
                    | Decision::CallQueued { .. }
            )
        );
        let begins = matches!(preparation, Preparation::Ready { .. } | Preparation::Parts { .. })
            && matches!(place.stance(), Stance::Whole | Stance::FanOut);
        let mut rules = place
            .mode
            .rules
            .iter()
            .filter(|rule| matches!(&rule.reach, Reach::Phase(name) if *name == place.phase.name));
        rules.find_map(|rule| {
            let (required, because) =
                place.unmet(&rule.only_after, tree).filter(|_| begins && !is_held_back)?;
            Some(Breach {
                rule: rule.name.clone(),
                at: attempt.at.clone(),
                is_end: false,
                required: required.phase.clone(),
                because,
            })
        })
    }

    /// A mode's evidence goes when it ends, so the events are folded again up to that point.
    fn breach_at_end(&self, before: &State, events: &[Event], tree: &Tree) -> Option<Breach> {
        fn ended(event: &Event) -> Option<&Address> {
            match &event.fact {
                Fact::Decided(Decision::ModeEnded { at, outcome }) if outcome == outcome::DONE => Some(at),
                _ => None,
            }
        }
        events.iter().find_map(ended)?;
        let mut state = before.clone();
        events.iter().find_map(|event| {
            let breach = ended(event).and_then(|at| {
                let scope = state.scopes.get(at)?;
                self.workflow
                    .mode(&scope.mode)?
                    .rules
                    .iter()
                    .filter(|rule| rule.reach == Reach::End)
                    .find_map(|rule| {
                        let (required, because) = scope.unmet(&rule.only_after, tree)?;
                        Some(Breach {
                            rule: rule.name.clone(),
                            at: at.clone(),
                            is_end: true,
                            required: required.phase.clone(),
                            because,
                        })
                    })
            });
            state.evolve(event);
            breach
        })
    }
}
