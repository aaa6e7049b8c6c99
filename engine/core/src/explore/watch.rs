//! Watching the machine's decisions for one that breaks a rule.

use std::collections::BTreeMap;

use super::Explorer;
use crate::machine::decide_watched;
use crate::mode::{Reach, Requirement};
use crate::visit::VisitContext;
use crate::{
    Address, Cause, Decision, Event, Mode, Observation, Outcome, Phase, Refusal, Rule, Staleness, State,
    Time, Tree, WaitKind, Workflow, outcome,
};

/// A run's state, with the counters for its `at_most` rules.
#[derive(Clone, Debug, Default)]
pub struct Watched {
    pub state: State,
    /// Keyed by the visit that a mode runs in and the rule's position. None once a person has extended a cap.
    pub(super) tallies: BTreeMap<(Address, usize), Option<u32>>,
}

/// The result of one observation.
#[derive(Debug, Default)]
pub struct Seen<'w> {
    pub events: Vec<Event>,
    pub began: Option<(&'w Mode, &'w Phase)>,
    pub breach: Option<Breach>,
}

/// A violation of a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub rule: String,
    /// What went wrong, in words.
    pub problem: String,
}

impl Breach {
    /// The implicit rule of every mode.
    pub(crate) const CAPS: &str = "no cap is exceeded";
    /// Another implicit rule of every mode.
    const UNDONE: &str = "no pass rests on an edit that was undone";
    /// The implicit rule of every mode that has `merge`.
    pub const LANDS: &str = "every commit on the branch has passed as that very tree";
}

impl<'w> Explorer<'w> {
    /// Calls [`decide`](crate::decide) and checks each decision against the rules. `tree` is the current
    /// tree.
    pub fn observe(
        &self,
        run: &mut Watched,
        now: Time,
        observation: &Observation,
        tree: &Tree,
    ) -> Result<Seen<'w>, Refusal> {
        let mut watcher = Watcher {
            workflow: self.workflow,
            tallies: &mut run.tallies,
            tree,
            seen: Seen::default(),
        };
        let events = decide_watched(
            self.workflow,
            &mut run.state,
            now,
            observation,
            &mut |state, decision| {
                let breach = watcher.see(state, decision);
                watcher.seen.breach = watcher.seen.breach.take().or(breach);
            },
        )?;
        Ok(Seen {
            events,
            ..watcher.seen
        })
    }
}

struct Watcher<'w, 'r> {
    workflow: &'w Workflow,
    tallies: &'r mut BTreeMap<(Address, usize), Option<u32>>,
    tree: &'r Tree,
    seen: Seen<'w>,
}

impl<'w> Watcher<'w, '_> {
    fn see(&mut self, state: &State, decision: &Decision) -> Option<Breach> {
        match decision {
            Decision::CallStarted { attempt, .. } => self.begins(state, &attempt.at),
            Decision::ModeEntered { at, .. }
            | Decision::FannedOut { at, .. }
            | Decision::MergeRequested { at, .. }
            | Decision::WaitOpened {
                at,
                kind: WaitKind::Approval | WaitKind::Question,
                ..
            } => self.begins(state, at),
            Decision::OutcomeReached { at, outcome } if outcome.cause == Cause::Written => {
                self.begins(state, at).or(self.count(state, at, outcome))
            }
            Decision::OutcomeReached { at, outcome } => {
                rests_on_undone_edit(state, at, outcome).or(self.count(state, at, outcome))
            }
            Decision::ModeEnded { at, outcome } if outcome == outcome::DONE => self.ends(state, at),
            Decision::CommitRequested {
                at, tree: Some(tree), ..
            } => self.commits(state, at, tree),
            Decision::PhaseLeft { at } => {
                self.tallies.retain(|(scope, _), _| scope != at);
                None
            }
            Decision::CapRaised { at, .. } => {
                self.tallies
                    .extend(limits_around(self.workflow, state, at).map(|(tally, _)| (tally, None)));
                None
            }
            _ => None,
        }
    }

    fn begins(&mut self, state: &State, at: &Address) -> Option<Breach> {
        let mode = self.workflow.mode(&state.scopes.get(&at.scope())?.mode)?;
        let phase = mode.phase(at.phase())?;
        let context = VisitContext::of(self.workflow, state, at)?;
        self.seen.began = Some((mode, phase));
        let guarded = (!at.is_item())
            .then_some(context)
            .into_iter()
            .chain(context.whole_after_edit(self.tree));
        let mut rules = guarded.flat_map(|context| {
            mode.rules
                .iter()
                .filter(|rule| rule.guards(&context.phase.name))
                .map(move |rule| (context, rule))
        });
        rules.find_map(|(context, rule)| {
            let unmet = context.unmet(&rule.only_after, self.tree)?;
            Some(lacking(rule, &format!("`{}` begins", at.label()), unmet))
        })
    }

    fn commits(&self, state: &State, at: &Address, tree: &Tree) -> Option<Breach> {
        let context = VisitContext::of(self.workflow, state, at)?;
        let is_unjudged =
            context.mode.merge_phase().is_some() && context.scope.passes_on(tree).next().is_none();
        is_unjudged.then(|| Breach {
            rule: Breach::LANDS.to_owned(),
            problem: format!(
                "`{}` commits, although no command, gate or person has passed these files",
                at.label()
            ),
        })
    }

    fn ends(&self, state: &State, at: &Address) -> Option<Breach> {
        let scope = state.scopes.get(at)?;
        self.workflow
            .mode(&scope.mode)?
            .rules
            .iter()
            .filter(|rule| rule.reach == Reach::End)
            .find_map(|rule| {
                let unmet = scope.unmet(&rule.only_after, self.tree)?;
                let subject = if at.is_root() {
                    "the run".to_owned()
                } else {
                    format!("`{}`", at.label())
                };
                Some(lacking(rule, &format!("{subject} ends as done"), unmet))
            })
    }

    fn count(&mut self, state: &State, at: &Address, outcome: &Outcome) -> Option<Breach> {
        if outcome.cap.is_some_and(|cap| outcome.round > Some(cap)) {
            let problem = format!("`{}` has a verdict past its cap", at.label());
            return Some(Breach {
                rule: Breach::CAPS.to_owned(),
                problem,
            });
        }
        if outcome.round.is_none() || at.is_item() {
            return None;
        }
        limits_around(self.workflow, state, at).find_map(|(tally, rule)| {
            let counted = |(path, _): &(&str, u32)| {
                at.path() == format!("{}/{path}", tally.0.path()).trim_start_matches('/')
            };
            let (_, most) = rule.limit().filter(counted)?;
            let count = self.tallies.entry(tally).or_insert(Some(0)).as_mut()?;
            *count += 1;
            let problem = format!("`{}` has had {count} verdicts", at.path());
            (*count > most).then(|| Breach {
                rule: rule.name.clone(),
                problem,
            })
        })
    }
}

fn rests_on_undone_edit(state: &State, at: &Address, outcome: &Outcome) -> Option<Breach> {
    let is_evidence =
        outcome.passed && outcome.tree.is_some() && matches!(outcome.cause, Cause::Exit { status: 0 });
    (is_evidence
        && !state
            .visits
            .get(at)?
            .rewritten
            .is_subset(&state.rewritten_by_commands))
    .then(|| Breach {
        rule: Breach::UNDONE.to_owned(),
        problem: format!("the pass of `{}` counts as evidence", at.label()),
    })
}

/// Each `at_most` of the modes that the visit `at` is in, with the key of its tally.
fn limits_around<'a>(
    workflow: &'a Workflow,
    state: &'a State,
    at: &'a Address,
) -> impl Iterator<Item = ((Address, usize), &'a Rule)> {
    let around = state
        .scopes
        .iter()
        .filter(move |(outer, _)| outer.contains(at) && *outer != at);
    around.flat_map(|(outer, scope)| {
        let rules = workflow
            .mode(&scope.mode)
            .into_iter()
            .flat_map(|mode| mode.rules.iter().enumerate());
        rules
            .filter(|(_, rule)| rule.limit().is_some())
            .map(|(position, rule)| ((outer.clone(), position), rule))
    })
}

fn lacking(rule: &Rule, what: &str, (required, because): (&Requirement, Staleness)) -> Breach {
    let why = match because {
        Staleness::TreeChanged => "passed on other files than these",
        Staleness::Overridden => "was settled by a person",
        Staleness::NotPassed => "has not passed",
    };
    Breach {
        rule: rule.name.clone(),
        problem: format!("{what}, although `{}` {why}", required.phase),
    }
}
