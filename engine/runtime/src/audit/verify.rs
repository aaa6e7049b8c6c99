//! Checking a run's record: its chain, its texts, and that its decisions follow from its observations.

use std::collections::{BTreeSet, VecDeque};

use gatefold_core::{
    AttemptId, DecodeError, Ending, Event, Fact, Observation, Phase, Preparation, RULES_VERSION, Refusal,
    RunId, State, Text, Texts, ToolCall, Workflow, decide, prepare, read_replies, texts_for,
};
use gatefold_store::{Head, StoreError};
use serde::Serialize;

use super::chain::{Link, links};
use crate::{Engine, Error, Result, ahead};

const TEXT_BYTES_KEPT: usize = 1 << 20;

/// What [`RunHandle::verify`](crate::RunHandle::verify) found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// How far the chain holds.
    pub head: Head,
    /// The decisions that were derived again, and matched.
    pub decisions: u64,
    /// The first event whose hash or texts are wrong. Nothing after it is looked at.
    pub broken_chain: Option<Flaw>,
    /// The first event that does not follow from those before it.
    pub wrong_decision: Option<Flaw>,
    /// Why this version could check only the chain, from some event on. It is not a flaw.
    pub not_replayed: Option<String>,
}

/// Something wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Flaw {
    /// The event at which it shows.
    pub seq: u64,
    /// What is wrong.
    pub problem: String,
}

impl Audit {
    /// The first thing that is wrong.
    pub fn flaw(&self) -> Option<&Flaw> {
        self.wrong_decision.as_ref().or(self.broken_chain.as_ref())
    }

    fn at_next(&self, problem: impl ToString) -> Option<Flaw> {
        Some(Flaw { seq: self.head.seq + 1, problem: problem.to_string() })
    }
}

#[doc(hidden)]
impl Engine {
    /// See [`RunHandle::verify`](crate::RunHandle::verify).
    pub async fn verify(&self, id: &RunId) -> Result<Audit> {
        let mut verifier = Verifier {
            engine: self,
            id,
            texts: Texts::default(),
            audit: Audit::default(),
            workflow: None,
            state: State::default(),
            expected: VecDeque::new(),
        };
        let (checked, mut audit) = (verifier.check_all().await, verifier.audit);
        audit.broken_chain = match checked {
            Ok(()) if audit.head.seq == 0 => return Err(Error::UnknownRun(id.clone())),
            Ok(()) => None,
            Err(Error::Store(StoreError::Altered { problem, .. })) => audit.at_next(problem),
            Err(Error::Store(StoreError::Damaged { damage, .. })) => audit.at_next(damage),
            Err(error @ Error::MissingText(..)) => audit.at_next(error),
            Err(error) => return Err(error),
        };
        Ok(audit)
    }
}

/// Why replaying ends. The chain is still checked after it.
enum Stop {
    Wrong(String),
    NotReplayed(String),
}

fn wrong<T>(problem: &str) -> std::result::Result<T, Stop> {
    Err(Stop::Wrong(problem.to_owned()))
}

struct Verifier<'a> {
    engine: &'a Engine,
    id: &'a RunId,
    texts: Texts,
    audit: Audit,
    workflow: Option<Workflow>,
    state: State,
    /// What was derived from the last observation, and has not been met in the log yet.
    expected: VecDeque<Event>,
}

impl Verifier<'_> {
    async fn check_all(&mut self) -> Result<()> {
        let mut links = links(self.engine, self.id);
        while let Some(batch) = links.recv().await.ok_or_else(ahead::given_up)?? {
            for Link { head, event, new_texts } in batch {
                if self.is_replaying() {
                    if let Ok(Event { fact: Fact::Observed(observation), .. }) = &event {
                        self.fetch_for(observation, new_texts).await?;
                    }
                    match self.replay(event) {
                        Ok(()) => {}
                        Err(Stop::Wrong(problem)) => self.audit.wrong_decision = self.audit.at_next(problem),
                        Err(Stop::NotReplayed(why)) => self.audit.not_replayed = Some(why),
                    }
                }
                self.audit.head = head;
            }
        }
        if self.is_replaying() && !self.expected.is_empty() {
            self.audit.wrong_decision =
                self.audit.at_next("the log ends before the decisions that follow from its last observation");
        }
        Ok(())
    }

    fn is_replaying(&self) -> bool {
        self.audit.wrong_decision.is_none() && self.audit.not_replayed.is_none()
    }

    /// Gets the texts that it takes to derive it again, and lets others go so that memory stays flat.
    async fn fetch_for(&mut self, observation: &Observation, new_texts: Vec<Text>) -> Result<()> {
        let mut wanted = BTreeSet::from_iter(observation.texts());
        let at = match observation {
            Observation::CallEnded {
                attempt: AttemptId { at, .. }, ending: Ending::Replied { .. }, ..
            }
            | Observation::ArtifactSubmitted { at, .. }
            | Observation::ToolCalled { attempt: AttemptId { at, .. }, .. }
            | Observation::PhasePrepared { attempt: AttemptId { at, .. }, .. } => Some(at),
            _ => None,
        };
        if let Some((at, workflow)) = at.zip(self.workflow.as_ref()) {
            wanted.extend(texts_for(workflow, &self.state, at));
        }
        if self.texts.bytes() > TEXT_BYTES_KEPT {
            self.texts.retain(|hash| wanted.contains(&hash));
        }
        new_texts.into_iter().for_each(|text| _ = self.texts.insert(text));
        let is_read = at.is_some() || matches!(observation, Observation::RunStarted { .. });
        self.engine.fetch(self.id, wanted.into_iter().filter(|_| is_read), &mut self.texts).await
    }

    fn replay(&mut self, event: std::result::Result<Event, DecodeError>) -> std::result::Result<(), Stop> {
        let event = event.map_err(|error| match error {
            DecodeError::Unknown { .. } if self.expected.is_empty() => {
                Stop::NotReplayed(format!("event {} cannot be read: {error}", self.audit.head.seq + 1))
            }
            _ => Stop::Wrong(format!("it cannot be read: {error}")),
        })?;
        match (self.expected.pop_front(), &event.fact) {
            (Some(expected), _) if expected == event => self.audit.decisions += 1,
            (Some(expected), _) => {
                return wrong(&format!(
                    "the rules give {} here",
                    serde_json::to_string(&expected.fact).unwrap_or_default()
                ));
            }
            (None, Fact::Decided(_)) => return wrong("this decision does not follow from any observation"),
            (None, Fact::Observed(observation)) => self.derive(&event, observation)?,
        }
        Ok(())
    }

    fn derive(&mut self, event: &Event, observation: &Observation) -> std::result::Result<(), Stop> {
        let (state, texts) = (&mut self.state, &mut self.texts);
        if let (Observation::RunStarted { rules, definition, .. }, None) = (observation, &self.workflow) {
            if *rules != RULES_VERSION {
                return Err(Stop::NotReplayed(Refusal::UnknownRules(*rules).to_string()));
            }
            let pinned = texts.get(*definition).cloned().map(Workflow::from_pinned).transpose();
            self.workflow =
                pinned.map_err(|problem| Stop::NotReplayed(format!("its mode cannot be used: {problem}")))?;
        }
        let Some(workflow) = &self.workflow else { return wrong("the run has not started") };
        match observation {
            Observation::CallEnded {
                attempt: AttemptId { at, .. },
                ending: ending @ Ending::Replied { replies, .. },
                ..
            }
            | Observation::ArtifactSubmitted {
                at, ending: ending @ Ending::Replied { replies, .. }, ..
            } => {
                let replies: Vec<_> = replies.iter().filter_map(|reply| texts.get(*reply).cloned()).collect();
                let replies: Vec<_> = replies.iter().map(Text::as_str).collect();
                if read_replies(workflow, state, at, &replies, texts) != *ending {
                    return wrong("the reply does not say what the log claims");
                }
            }
            Observation::ToolCalled { attempt, tool, input, request, sight } => {
                let input = texts
                    .get(*input)
                    .and_then(|text| serde_json::from_str(text.as_str()).ok())
                    .unwrap_or_default();
                let derived = ToolCall::new(attempt.clone(), *tool, input).observe(
                    workflow,
                    state,
                    Ok(sight.clone()),
                    texts,
                );
                if !matches!(derived, Observation::ToolCalled { request: again, .. } if request.agrees_with(&again))
                {
                    return wrong("the tool's input does not ask for what the log claims");
                }
            }
            Observation::PhasePrepared { attempt, view, preparation } => {
                let derived = prepare(workflow, state, &attempt.at, view, self.engine.limits(), texts);
                let is_prompt = workflow.phase(state, &attempt.at).and_then(Phase::role).is_some();
                if !agree(preparation, &derived, is_prompt) {
                    return wrong("the phase's condition or templates do not come to what the log claims");
                }
            }
            _ => {}
        }
        let events = decide(workflow, state, event.time, observation)
            .map_err(|refusal| Stop::Wrong(refusal.to_string()))?;
        if events.is_empty() {
            return wrong("this observation is a repeat, or comes out of turn");
        }
        self.expected.extend(events.into_iter().skip(1));
        Ok(())
    }
}

/// What the engine puts around a prompt may differ between versions, and a template may fail under other limits.
fn agree(recorded: &Preparation, derived: &Preparation, is_prompt: bool) -> bool {
    match (recorded, derived) {
        (Preparation::Ready { artifact, .. }, Preparation::Ready { artifact: again, .. }) if is_prompt => {
            artifact == again
        }
        (Preparation::Failed { .. }, _) | (Preparation::Ready { .. }, Preparation::Failed { .. }) => {
            *derived != Preparation::Skip
        }
        _ => recorded == derived,
    }
}
