//! Checking a run's record: its chain, its texts, and that its decisions follow from its observations.

use std::collections::{BTreeSet, VecDeque};

use gatefold_core::{
    AttemptId, DecodeError, Ending, Event, Fact, Limits, Observation, Phase, Preparation, RULES_VERSION,
    Reading, Refusal, RunId, Stage, State, Text, Texts, ToolCall, Workflow, decide, prepare, read_recorded,
    texts_for,
};
use gatefold_store::{Head, StoreError};
use serde::Serialize;

use super::chain::{Link, links};
use crate::{Engine, Error, Flaw, Result};

const TEXT_BYTES_KEPT: usize = 1 << 20;
const RULE_DIFFERENCES_KEPT: usize = 100;

/// What [`RunHandle::verify`](crate::RunHandle::verify) found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// The last event up to which the hash chain is valid.
    pub head: Head,
    /// How many decisions were derived again and matched the log.
    pub decisions: u64,
    /// The first event whose hash or texts are wrong. Later events are not checked.
    pub broken_chain: Option<Flaw>,
    /// The first event that does not follow from those before it.
    pub wrong_decision: Option<Flaw>,
    /// Events where an older version of the rules recorded something different from the current rules, such
    /// as a pass that would not pass today. Only the first hundred are kept.
    pub rule_differences: Vec<Flaw>,
    /// Why this version could check only the chain, from some event on.
    pub not_replayed: Option<String>,
    /// `not_replayed` as a flaw, with the event's number.
    unreplayed: Option<Flaw>,
}

impl Audit {
    /// The first flaw that prevents verification. None only if every decision was derived again.
    pub fn flaw(&self) -> Option<&Flaw> {
        self.corruption()
            .or(self.rule_differences.first())
            .or(self.unreplayed.as_ref())
    }

    /// The first flaw that no version of Gatefold would have recorded.
    pub fn corruption(&self) -> Option<&Flaw> {
        self.wrong_decision.as_ref().or(self.broken_chain.as_ref())
    }

    fn at_next(&self, problem: impl ToString) -> Option<Flaw> {
        Some(Flaw {
            seq: self.head.seq + 1,
            problem: problem.to_string(),
        })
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
            older: None,
        };
        let checked = verifier.check_all().await;
        let mut audit = verifier.audit;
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

/// Why an event could not be derived again. The hash chain is still checked after that event.
enum Stop {
    /// The current rules give a different result. Replay continues if the log was written under older rules.
    Differs(String),
    Wrong(String),
    NotReplayed(String),
}

fn differs<T>(problem: &str) -> std::result::Result<T, Stop> {
    Err(Stop::Differs(problem.to_owned()))
}

fn as_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

struct Verifier<'a> {
    engine: &'a Engine,
    id: &'a RunId,
    texts: Texts,
    audit: Audit,
    workflow: Option<Workflow>,
    state: State,
    /// The decisions derived from the last observation that have not yet appeared in the log.
    expected: VecDeque<Event>,
    /// Set while the log follows older rules.
    older: Option<OlderRules>,
}

struct OlderRules {
    /// The state built from the logged events. Replay resumes from this state after a difference.
    recorded: State,
    /// The latest observation has led to a difference, so the rest of its decisions are not compared.
    has_diverged: bool,
}

impl Verifier<'_> {
    async fn check_all(&mut self) -> Result<()> {
        let mut links = links(self.engine, self.id);
        while let Some(batch) = links
            .recv()
            .await
            .ok_or_else(crate::log::read_ahead::reader_stopped)??
        {
            for Link {
                head,
                event,
                new_texts,
            } in batch
            {
                if self.is_replaying() {
                    self.check_event(event, new_texts).await?;
                }
                self.audit.head = head;
            }
        }
        if self.is_replaying() {
            self.end_decisions();
        }
        Ok(())
    }

    async fn check_event(
        &mut self,
        event: std::result::Result<Event, DecodeError>,
        new_texts: Vec<Text>,
    ) -> Result<()> {
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                self.note(match error {
                    DecodeError::Unknown { .. } if self.expected.is_empty() => Stop::NotReplayed(format!(
                        "event {} cannot be read: {error}",
                        self.audit.head.seq + 1
                    )),
                    _ => Stop::Wrong(format!("it cannot be read: {error}")),
                });
                return Ok(());
            }
        };
        let checked = match &event.fact {
            Fact::Observed(observation) => {
                self.end_decisions();
                self.fetch_for(observation, new_texts).await?;
                if self.is_replaying() {
                    self.derive(&event, observation)
                } else {
                    Ok(())
                }
            }
            Fact::Decided(_) => self.compare(&event),
        };
        if let Err(stop) = checked {
            self.note(stop);
        }
        if let Some(older) = &mut self.older {
            older.recorded.evolve(&event);
        }
        Ok(())
    }

    fn note(&mut self, stop: Stop) {
        match (stop, &mut self.older) {
            (Stop::Differs(problem), Some(older)) => {
                let problem = format!(
                    "this was recorded under version {} of the rules, and by today's {problem}",
                    older.recorded.rules
                );
                older.has_diverged = true;
                self.expected.clear();
                if self.audit.rule_differences.len() < RULE_DIFFERENCES_KEPT {
                    self.audit.rule_differences.extend(self.audit.at_next(problem));
                }
            }
            (Stop::Differs(problem) | Stop::Wrong(problem), _) => {
                self.audit.wrong_decision = self.audit.at_next(problem)
            }
            (Stop::NotReplayed(why), _) => {
                self.audit.unreplayed = self
                    .audit
                    .at_next(format!("from here on no decision is derived, since {why}"));
                self.audit.not_replayed = Some(why);
            }
        }
    }

    /// Call when the latest observation's decisions have ended in the log. Reports a missing decision.
    fn end_decisions(&mut self) {
        if let Some(missing) = self.expected.pop_front() {
            self.note(Stop::Differs(format!(
                "the log lacks {}, which follows from its latest observation",
                as_json(&missing.fact)
            )));
        }
        if let Some(older) = self.older.as_mut().filter(|older| older.has_diverged) {
            older.has_diverged = false;
            self.state = older.recorded.clone();
        }
    }

    fn is_replaying(&self) -> bool {
        self.audit.wrong_decision.is_none() && self.audit.not_replayed.is_none()
    }

    /// Loads the texts needed to derive the observation again, and evicts others to bound memory.
    async fn fetch_for(&mut self, observation: &Observation, new_texts: Vec<Text>) -> Result<()> {
        let mut wanted = BTreeSet::from_iter(observation.texts());
        let at = match observation {
            Observation::CallEnded {
                attempt: AttemptId { at, .. },
                ending: Ending::Replied { .. },
                ..
            }
            | Observation::ArtifactSubmitted { at, .. }
            | Observation::ToolCalled {
                attempt: AttemptId { at, .. },
                ..
            }
            | Observation::PhasePrepared {
                attempt: AttemptId { at, .. },
                ..
            } => Some(at),
            _ => None,
        };
        if let Some(at) = at
            && let Some(workflow) = &self.workflow
        {
            wanted.extend(texts_for(workflow, &self.state, at));
        }
        if self.texts.bytes() > TEXT_BYTES_KEPT {
            self.texts.retain(|hash| wanted.contains(&hash));
        }
        for text in new_texts {
            self.texts.insert(text);
        }
        let is_read = at.is_some()
            || matches!(
                observation,
                Observation::RunStarted { .. } | Observation::ModeReplaced { .. }
            );
        if is_read {
            self.engine.fetch(self.id, wanted, &mut self.texts).await?;
        }
        Ok(())
    }

    fn compare(&mut self, decision: &Event) -> std::result::Result<(), Stop> {
        match self.expected.pop_front() {
            _ if self.older.as_ref().is_some_and(|older| older.has_diverged) => {}
            Some(expected) if expected == *decision => self.audit.decisions += 1,
            Some(expected) => return differs(&format!("the decision here is {}", as_json(&expected.fact))),
            None => return differs("this decision does not follow from any observation"),
        }
        Ok(())
    }

    fn derive(&mut self, event: &Event, observation: &Observation) -> std::result::Result<(), Stop> {
        let state = &mut self.state;
        let texts = &mut self.texts;
        match (observation, &self.workflow) {
            (
                Observation::RunStarted {
                    rules, definition, ..
                },
                None,
            ) => {
                self.workflow = pinned_workflow(texts, *definition)?;
                let older = || OlderRules {
                    recorded: State::default(),
                    has_diverged: false,
                };
                self.older = (*rules < RULES_VERSION).then(older);
            }
            (
                Observation::ModeReplaced {
                    definition, changes, ..
                },
                Some(old),
            ) => {
                let new = pinned_workflow(texts, *definition)?;
                if new
                    .as_ref()
                    .and_then(|new| new.changes_from(old, state).ok())
                    .as_ref()
                    != Some(changes)
                {
                    return Err(Stop::Wrong(
                        "the two modes do not differ as the log claims".into(),
                    ));
                }
                self.workflow = new;
            }
            (Observation::RulesUpgraded { to: RULES_VERSION }, _) => self.older = None,
            _ => {}
        }
        let Some(workflow) = &self.workflow else {
            return Err(Stop::Wrong("the run has not started".into()));
        };
        match observation {
            Observation::CallEnded {
                attempt: AttemptId { at, .. },
                ending: ending @ Ending::Replied { replies, .. },
                ..
            }
            | Observation::ArtifactSubmitted {
                at,
                ending: ending @ Ending::Replied { replies, .. },
                ..
            } => {
                let derived = read_recorded(workflow, state, at, replies, texts);
                if derived != *ending {
                    return differs(&misread(ending, &derived));
                }
            }
            Observation::ToolCalled {
                attempt,
                tool,
                input,
                request,
                sight,
            } => {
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
                    return differs("the tool's input does not ask for what the log claims");
                }
            }
            Observation::PhasePrepared {
                attempt,
                view,
                preparation,
            } => {
                let limits = limits_for(preparation, texts);
                let derived = prepare(workflow, state, &attempt.at, view, &limits, texts);
                let is_prompt = workflow.phase(state, &attempt.at).and_then(Phase::role).is_some()
                    && !state.fans.contains_key(&attempt.at);
                if !agree(preparation, derived, is_prompt) {
                    return differs("the phase's condition or templates do not come to what the log claims");
                }
            }
            _ => {}
        }
        let events = decide(workflow, state, event.time, observation).map_err(|refusal| match refusal {
            Refusal::UnknownRules(_) => Stop::NotReplayed(refusal.to_string()),
            _ if state.stage == Stage::Unstarted => Stop::Wrong(refusal.to_string()),
            _ => Stop::Differs(format!("this is refused: {refusal}")),
        })?;
        if events.is_empty() {
            return differs("this observation is a repeat, or comes out of turn");
        }
        self.expected.extend(events.into_iter().skip(1));
        Ok(())
    }
}

fn pinned_workflow(
    texts: &Texts,
    definition: gatefold_core::Hash,
) -> std::result::Result<Option<Workflow>, Stop> {
    let pinned = texts
        .get(definition)
        .cloned()
        .map(Workflow::from_pinned)
        .transpose();
    pinned.map_err(|problem| Stop::NotReplayed(format!("its mode cannot be used: {problem}")))
}

fn misread(recorded: &Ending, derived: &Ending) -> String {
    let words = |ending: &Ending| match ending {
        Ending::Replied {
            reading: Reading::Verdict { value, line },
            ..
        } => {
            format!("`{value}` in line {line}")
        }
        Ending::Replied {
            reading: Reading::Unreadable(problem),
            ..
        } => {
            format!("no verdict, since {problem}")
        }
        Ending::Replied {
            reading: Reading::Vetoed,
            ..
        } => "a pass that is vetoed".to_owned(),
        _ => "no verdict".to_owned(),
    };
    format!(
        "the reply does not say what the log claims: it gives {}, not {}",
        words(derived),
        words(recorded)
    )
}

/// Infers the limits, which the log does not record. A preparation that exceeded a limit names it in its
/// error; any other is checked against the highest limits.
fn limits_for(recorded: &Preparation, texts: &Texts) -> Limits {
    let Preparation::Failed { error } = recorded else {
        return Limits::highest();
    };
    texts
        .get(*error)
        .and_then(|error| Limits::highest().as_named_in(error.as_str()))
        .unwrap_or(Limits::highest())
}

/// Compares two preparations, ignoring prompt text and error wording, which may differ between versions.
fn agree(recorded: &Preparation, mut derived: Preparation, is_prompt: bool) -> bool {
    match (recorded, &mut derived) {
        (Preparation::Failed { .. }, Preparation::Failed { .. }) => return true,
        (Preparation::Ready { text, .. }, Preparation::Ready { text: worded, .. }) if is_prompt => {
            *worded = *text
        }
        _ => {}
    }
    *recorded == derived
}
