//! The causes of one event.

use std::collections::{BTreeMap, HashMap};

use gatefold_core::{
    Address, Cause, Decision, Ending, Fact, Hash, Observation, RunId, State, Tree, Workflow,
};
use serde::Serialize;

use crate::{Engine, Entry, Error, Result};

/// Why an event happened.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// The event itself.
    pub subject: Reason,
    /// The files at that moment.
    pub tree: Option<Tree>,
    /// The causes, latest first: outcomes, phases that were held back or ran out of rounds, and people's
    /// actions. Unrelated parallel work is left out.
    pub reasons: Vec<Reason>,
}

/// An event, with its supporting evidence.
#[derive(Clone, Debug)]
pub struct Reason {
    /// The event.
    pub entry: Entry,
    /// The visit that the event concerns.
    pub at: Option<Address>,
    /// The observation that led to this decision, or the event itself if it is an observation.
    pub observed: Entry,
    /// The line of the reply that a gate read.
    pub quote: Option<Quote>,
    /// For a `retry`, why the run had paused.
    pub paused_for: Option<Hash>,
    /// Whether this is the latest verdict of a gate, a command or an approver.
    pub is_evidence: bool,
    /// The files that an outcome applies to. For a command without write tools, the files at its start.
    pub tree: Option<Tree>,
}

/// One line of a reply.
#[derive(Clone, Debug, Serialize)]
pub struct Quote {
    /// The line number, counted from 1.
    pub line: u32,
    /// The line as the agent wrote it.
    pub text: String,
}

#[doc(hidden)]
impl Engine {
    /// Traces the event with this number back to the start of the run.
    pub async fn explain(&self, id: &RunId, seq: u64) -> Result<Explanation> {
        let mut history = self.history(id).await?;
        Error::check_event(id, seq, history.len())?;
        history.truncate(seq as usize);
        let mut state = State::default();
        let mut tracer = Tracer::default();
        state.evolve(&history[0].event);
        let workflows = self.workflows(id, &history).await?;
        for entry in history {
            tracer.follow(
                workflows.get(&state.definition),
                &state,
                &entry,
                entry.head.seq == seq,
            );
            state.evolve(&entry.event);
        }
        let mut reasons = Vec::new();
        for (mut reason, read) in tracer.reasons.into_iter().rev() {
            if let Some((gate, reply, line)) = read {
                let (line, text) = gate.quote(self.text(id, reply).await?.as_str(), line);
                reason.quote = Some(Quote { line, text });
            }
            reasons.push(reason);
        }
        let subject = reasons.remove(0);
        let is_beside = |reason: &Reason| match (&reason.at, &subject.at) {
            (Some(reason_at), Some(subject_at)) => reason_at.is_beside(subject_at),
            _ => false,
        };
        reasons.retain(|reason| !is_beside(reason));
        let worktree = subject.at.as_ref().and_then(|at| state.worktree_key(at)).cloned();
        Ok(Explanation {
            subject,
            tree: tracer.trees.remove(&worktree).map(Tree::Git),
            reasons,
        })
    }
}

/// A gate, the reply that it read, and the line number of the verdict.
type Read<'w> = (&'w gatefold_core::Gate, Hash, u32);

#[derive(Default)]
struct Tracer<'w> {
    reasons: Vec<(Reason, Option<Read<'w>>)>,
    observed: Option<Entry>,
    /// The latest tree, by worktree.
    trees: BTreeMap<Option<Address>, String>,
    /// The index in `reasons` of each phase's latest outcome, keyed by the phase's label. The empty key is for the
    /// check of a commit.
    latest: BTreeMap<String, usize>,
    /// The indexes of the outcomes of each fan-out's parts, by its label.
    of_parts: BTreeMap<String, Vec<usize>>,
    /// The indexes of the reasons that are about each tree.
    by_tree: HashMap<Tree, Vec<usize>>,
    /// The tree at the start of each call in flight.
    began_on: BTreeMap<Address, Tree>,
}

impl<'w> Tracer<'w> {
    fn follow_trees(&mut self, fact: &Fact) {
        match fact {
            Fact::Decided(Decision::CallStarted { attempt, tree, .. }) => {
                self.began_on.insert(attempt.at.clone(), tree.clone());
            }
            Fact::Decided(Decision::EvidenceCarried { from, to, .. }) => {
                let carried = self.by_tree.remove(from).unwrap_or_default();
                for &index in &carried {
                    self.reasons[index].0.tree = Some(to.clone());
                }
                self.by_tree.entry(to.clone()).or_default().extend(carried);
                (self.began_on.values_mut())
                    .filter(|tree| *tree == from)
                    .for_each(|tree| *tree = to.clone());
            }
            _ => {}
        }
    }

    /// Adds the event to the reasons if it is relevant. `state` is the state before the event.
    fn follow(&mut self, workflow: Option<&'w Workflow>, state: &State, entry: &Entry, is_subject: bool) {
        use Decision as D;
        use Observation as O;
        let fact = &entry.event.fact;
        if let Fact::Observed(observation) = fact {
            self.observed = Some(entry.clone());
            let worktree = state.worktree_of_event(fact).map(|(key, _)| key.clone());
            self.trees
                .extend(observation.tree().map(|tree| (worktree, tree.to_owned())));
        }
        self.follow_trees(fact);
        let at = match fact {
            Fact::Observed(O::PersonResponded { wait, .. }) => state.waits.get(wait).map(|wait| &wait.at),
            _ => fact.address(),
        };
        let counts = match fact {
            Fact::Decided(
                D::TaskOpened { .. }
                | D::Granted { .. }
                | D::LeadCircles { .. }
                | D::OutcomeReached { .. }
                | D::EvidenceRefused { .. }
                | D::ResultKept { .. }
                | D::EvidenceVoided { .. }
                | D::RuleBroken { .. }
                | D::PartDropped { .. }
                | D::CallRepeated { .. }
                | D::EvidenceCarried { .. }
                | D::RoundsExhausted { .. },
            ) => true,
            Fact::Observed(O::PersonResponded { response, .. }) => !response.gives_outcome(),
            Fact::Observed(O::CommitChecked { check }) => !check.repeated.is_empty(),
            Fact::Observed(
                O::RunStarted { .. }
                | O::RulesUpgraded { .. }
                | O::ModeReplaced { .. }
                | O::RunFollows { .. }
                | O::HistoryInherited { .. }
                | O::RunForked { .. }
                | O::Told { .. }
                | O::ArtifactEdited { .. }
                | O::ItemAdded { .. }
                | O::ItemsDropped { .. }
                | O::ItemBudgetRaised { .. }
                | O::BudgetRaised { .. },
            ) => true,
            Fact::Observed(O::CancelRequested { .. } | O::ReopenRequested { .. } | O::OrderLeft { .. }) => {
                true
            }
            _ => false,
        };
        if !counts && !is_subject {
            return;
        }
        let observed = self.observed.clone().unwrap_or_else(|| entry.clone());
        let mut reason = Reason {
            entry: entry.clone(),
            at: at.cloned(),
            observed,
            quote: None,
            paused_for: match fact {
                Fact::Observed(O::PersonResponded {
                    wait,
                    response: gatefold_core::Response::Retry,
                    ..
                }) => state.waits.get(wait).and_then(|wait| wait.text),
                _ => None,
            },
            is_evidence: matches!(fact, Fact::Observed(O::CommitChecked { .. })),
            tree: None,
        };
        if reason.is_evidence
            && let Some(earlier) = self.latest.insert(String::new(), self.reasons.len())
        {
            self.reasons[earlier].0.is_evidence = false;
        }
        let mut read = None;
        if let Fact::Decided(D::OutcomeReached { at, outcome }) = fact {
            // A join or a nested mode only forwards inner outcomes, so it is not evidence unless a person
            // overrode it.
            reason.is_evidence = outcome.cause == Cause::Override
                || (outcome.judges_files()
                    && !matches!(outcome.cause, Cause::NestedMode | Cause::Parts { .. }));
            let phase = workflow.and_then(|workflow| workflow.phase(state, at));
            let is_read_only =
                matches!(outcome.cause, Cause::Exit { .. }) && phase.is_some_and(|phase| !phase.writes());
            reason.tree = match self.began_on.remove(at) {
                Some(began_on) if is_read_only && outcome.tree.is_some() => Some(began_on),
                _ => outcome.tree.clone(),
            };
            if outcome.cause == Cause::Condition {
                for earlier in self.of_parts.remove(&at.label()).unwrap_or_default() {
                    self.reasons[earlier].0.is_evidence = false;
                }
            }
            if let Some(whole) = at.whole() {
                self.of_parts
                    .entry(whole.label())
                    .or_default()
                    .push(self.reasons.len());
            }
            if let Some(tree) = &reason.tree {
                self.by_tree
                    .entry(tree.clone())
                    .or_default()
                    .push(self.reasons.len());
            }
            if let Some(earlier) = self.latest.insert(at.label(), self.reasons.len()) {
                self.reasons[earlier].0.is_evidence = false;
            }
            if let (Cause::Marker { line }, Some(gate)) =
                (outcome.cause, phase.and_then(|phase| phase.gate()))
            {
                read = reply_of(&reason.observed.event.fact).map(|reply| (gate, reply, line));
            }
        }
        self.reasons.push((reason, read));
    }
}

/// The text that a verdict's line number refers to.
fn reply_of(fact: &Fact) -> Option<Hash> {
    let Fact::Observed(Observation::CallEnded { ending, .. } | Observation::ArtifactSubmitted { ending, .. }) =
        fact
    else {
        return None;
    };
    let Ending::Replied { replies, output, .. } = ending else {
        return None;
    };
    Some(if let [only] = replies[..] { only } else { *output })
}
