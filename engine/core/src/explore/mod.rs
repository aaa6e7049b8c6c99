//! Support for model checking a workflow: the possible results of each step whatever the texts say, which
//! states are equivalent, and when a rule is violated.

mod fingerprint;
mod relevance;
mod watch;

use std::collections::BTreeMap;

pub use fingerprint::{Count, Counter, Fingerprint};
use relevance::Relevance;
pub use watch::{Breach, Seen, Watched};

use crate::mode::{Over, Phases};
use crate::spec::InputType;
use crate::template::inputs_context;
use crate::visit::{Stance, VisitContext};
use crate::{
    Address, Hash, Inputs, Kind, Limit, Limits, Mode, Preparation, Reading, Route, State, Texts, Unreadable,
    Workflow, outcome,
};

/// A workflow with the analysis needed to search its states.
#[derive(Debug)]
pub struct Explorer<'w> {
    workflow: &'w Workflow,
    relevance: BTreeMap<&'w str, Relevance<'w>>,
    once_phases: Phases<'w>,
}

impl<'w> Explorer<'w> {
    pub fn new(workflow: &'w Workflow) -> Self {
        Self {
            workflow,
            relevance: workflow
                .modes()
                .map(|mode| (mode.key.as_str(), Relevance::of(workflow, mode)))
                .collect(),
            once_phases: workflow.once_phases(),
        }
    }

    /// Every possible preparation of the visit `at`, with up to `width` items. Every text is the default
    /// hash.
    pub fn preparations(
        &self,
        state: &State,
        at: &Address,
        width: u32,
        texts: &mut Texts,
    ) -> Vec<Preparation> {
        let Some(context) = VisitContext::of(self.workflow, state, at) else {
            return Vec::new();
        };
        let applying = context.templates();
        let stance = context.stance();
        let text = Hash::default();
        let keys = |count: u32| (1..=count).map(|key| (key.to_string(), 0)).collect();
        let items = |count: u32| Preparation::Parts {
            values: Some(text),
            parts: keys(count),
        };
        let over = match &context.phase.fan {
            Some(fan) if stance == Stance::FanOut => Some(&fan.over),
            _ => None,
        };
        let chosen = context
            .parts_to_take()
            .first()
            .map(|(key, _)| Hash::of(key.as_bytes()));
        let mut possible = match over {
            // One part is enough, since parts with worktrees meet only in a merge, which may bring any change.
            Some(over) if context.phase.worktree => {
                let counts = u32::from(matches!(over, Over::Copies(_)))..=width.min(1);
                counts
                    .map(|count| Preparation::Worktrees {
                        values: Some(text),
                        parts: keys(count),
                        after: vec![Vec::new(); count as usize],
                        budget: crate::Budget::default(),
                    })
                    .collect()
            }
            Some(Over::Items(_)) => (0..=width).map(items).collect(),
            Some(Over::Copies(copies)) => {
                let copies = copies.of(&context.scope.inputs).unwrap_or(1);
                let fits = Limits::default()
                    .check(Limit::Items, copies as usize, "the number of copies")
                    .is_ok();
                vec![if fits {
                    items(copies)
                } else {
                    Preparation::Failed { error: text }
                }]
            }
            Some(Over::Branches(names)) => {
                vec![Preparation::Parts {
                    values: None,
                    parts: names.iter().map(|name| (name.clone(), 0)).collect(),
                }]
            }
            None if matches!(context.phase.kind, Kind::Take { .. }) && chosen.is_none() => {
                vec![Preparation::Failed { error: text }]
            }
            None => {
                vec![Preparation::Ready {
                    text: chosen.or(context.has_text().then_some(text)),
                    own: None,
                    artifact: applying.artifact.map(|_| "artifact".to_owned()),
                    collect: applying.collect.map(|_| "folder".to_owned()),
                    commit_message: applying.commit.map(|_| text),
                    inputs: self.inner_inputs(&context, texts),
                }]
            }
        };
        if applying.when.is_some() {
            possible.push(Preparation::Skip);
        }
        // Explore a template failure only if `error` has a route and no call can reach that outcome. After a
        // pause, the template would only fail again.
        let is_routed = |(name, route)| name == outcome::ERROR && !matches!(route, Route::Pause);
        let may_fail = !(context.phase.is_call() && matches!(stance, Stance::Whole | Stance::Item))
            && (context.phase.revision.is_some()
                || context
                    .phase
                    .templates()
                    .chain(context.phase.for_each())
                    .any(|template| template.reads().next().is_some()))
            && context
                .mode
                .routes(context.mode.whole_of(context.phase))
                .any(is_routed);
        if may_fail {
            possible.push(Preparation::Failed { error: text });
        }
        possible
    }

    /// A nested mode's inputs. Those derived only from the outer inputs get their real values, and the rest
    /// get placeholders.
    fn inner_inputs(&self, context: &VisitContext, texts: &mut Texts) -> Inputs {
        let Kind::Mode { key, with } = &context.phase.kind else {
            return Inputs::new();
        };
        let Some(inner) = self.workflow.mode(key) else {
            return Inputs::new();
        };
        let outer = inputs_context(&context.scope.inputs, texts).ok();
        let known = with
            .iter()
            .filter(|(_, template)| template.reads_only(&context.scope.inputs))
            .filter_map(|(name, template)| {
                Some((
                    name.clone(),
                    self.workflow
                        .templates
                        .render(template, outer.as_ref()?, &Limits::default())
                        .ok()?,
                ))
            });
        let any = Self::fill_in(inner, BTreeMap::new());
        inner
            .resolve_inputs(&Self::fill_in(inner, known.collect()), texts)
            .or_else(|_| inner.resolve_inputs(&any, texts))
            .unwrap_or_default()
    }

    /// Adds a placeholder value for each required input that `given` lacks.
    pub fn fill_in(mode: &Mode, mut given: BTreeMap<String, String>) -> BTreeMap<String, String> {
        for (name, input) in mode.inputs.iter().filter(|(_, input)| input.default().is_none()) {
            given.entry(name.clone()).or_insert_with(|| {
                match input.kind() {
                    InputType::Boolean => "true",
                    InputType::Tasks => "[]",
                    _ => "2",
                }
                .to_owned()
            });
        }
        given
    }

    /// Each reading that a reply to the visit `at` can have. A veto gives one of the gate's own values.
    pub fn readings(&self, state: &State, at: &Address) -> Vec<Reading> {
        let Some(gate) = self.workflow.phase(state, at).and_then(|phase| phase.gate()) else {
            return vec![Reading::Ungated];
        };
        let verdicts = gate.values().map(|value| Reading::Verdict {
            value: value.clone(),
            line: 1,
        });
        verdicts
            .chain([Reading::Unreadable(Unreadable::NoMarker)])
            .collect()
    }

    /// Whether a search may extend the cap of the visit `at`. An item may do so only once: its siblings share
    /// the extension, so their unused rounds would grow without bound.
    pub fn may_extend(&self, state: &State, at: &Address) -> bool {
        !at.is_item()
            || state
                .progress(at)
                .is_none_or(|progress| progress.extra_rounds == 0)
    }
}
