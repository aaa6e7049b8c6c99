//! Checking a run's record: its chain, its texts, and that its decisions follow from its observations.

use std::collections::VecDeque;

use gatefold_core::{
    AttemptId, DecodeError, Ending, Event, Fact, Observation, Preparation, Refusal, RunId, State, Text,
    Texts, Workflow, decide, prepare, read_replies, texts_for,
};
use gatefold_store::{Head, StoreError};

use crate::log::forget_unneeded;
use crate::{Engine, Error, Result};

/// What [`Engine::verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// How far the chain holds.
    pub head: Head,
    /// The decisions that were derived again, and matched.
    pub decisions: u64,
    /// The first thing that is wrong.
    pub flaw: Option<Flaw>,
    /// Why this version could check only the chain, from some event on. It is not a flaw.
    pub not_replayed: Option<String>,
}

/// Something wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flaw {
    /// The event at which it shows.
    pub seq: u64,
    /// What is wrong.
    pub problem: String,
}

impl Engine {
    /// Checks the run's chain and texts, reads every reply again, and derives every decision again.
    ///
    /// That shows the record to be consistent. Only a head hash that was kept elsewhere shows it to be whole.
    pub async fn verify(&self, id: &RunId) -> Result<Audit> {
        let mut replay = Replay { engine: self, id, audit: Audit::default(), progress: Progress::default() };
        match replay.check_all().await {
            Ok(()) if replay.audit.head.seq == 0 => return Err(Error::UnknownRun(id.clone())),
            Ok(()) => {}
            Err(Stop::Flaw(problem)) => {
                replay.audit.flaw = Some(Flaw { seq: replay.audit.head.seq + 1, problem })
            }
            Err(Stop::NotReplayed(why)) => replay.audit.not_replayed = Some(why),
            Err(Stop::Failed(error)) => return Err(error),
        }
        Ok(replay.audit)
    }
}

enum Stop {
    Flaw(String),
    NotReplayed(String),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(StoreError::Damaged { damage, .. }) => Self::Flaw(damage.to_string()),
            Error::Refused(Refusal::UnknownRules(_))
            | Error::Undecodable(.., DecodeError::Unknown { .. }) => Self::NotReplayed(error.to_string()),
            Error::Store(_) => Self::Failed(error),
            _ => Self::Flaw(error.to_string()),
        }
    }
}

fn flaw<T>(problem: &str) -> std::result::Result<T, Stop> {
    Err(Stop::Flaw(problem.to_owned()))
}

type Checked = std::result::Result<(), Stop>;

struct Replay<'a> {
    engine: &'a Engine,
    id: &'a RunId,
    audit: Audit,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    workflow: Option<Workflow>,
    state: State,
    texts: Texts,
    /// What was derived from the last observation, and has not been met in the log yet.
    expected: VecDeque<Event>,
}

impl Replay<'_> {
    async fn check_all(&mut self) -> Checked {
        let mut not_replayed = None;
        loop {
            let page = self.engine.store().read(self.id, self.audit.head.seq).await.map_err(Error::from)?;
            if page.is_empty() {
                break;
            }
            for record in page {
                if record.head != self.audit.head.then(self.id, &record.bytes) {
                    return flaw("its hash does not follow from the events before it");
                }
                if not_replayed.is_none() {
                    match self.check_event(&record.bytes).await {
                        Err(Stop::NotReplayed(why)) => not_replayed = Some(why),
                        checked => checked?,
                    }
                }
                self.audit.head = record.head;
            }
        }
        match not_replayed {
            Some(why) => Err(Stop::NotReplayed(why)),
            None if self.progress.expected.is_empty() => Ok(()),
            None => flaw("the log ends before the decisions that follow from its last observation"),
        }
    }

    async fn check_event(&mut self, bytes: &[u8]) -> Checked {
        let event = Event::decode(bytes)
            .map_err(|error| Error::Undecodable(self.id.clone(), self.audit.head.seq + 1, error))?;
        match (self.progress.expected.pop_front(), &event.fact) {
            (Some(expected), _) if expected == event => self.audit.decisions += 1,
            (Some(expected), _) => {
                return Err(Stop::Flaw(format!("the rules give {:?} here", expected.fact)));
            }
            (None, Fact::Decided(_)) => return flaw("this decision does not follow from any observation"),
            (None, Fact::Observed(observation)) => self.derive(&event, observation).await?,
        }
        Ok(())
    }

    async fn derive(&mut self, event: &Event, observation: &Observation) -> Checked {
        let Progress { workflow, state, texts, expected } = &mut self.progress;
        self.engine.fetch(self.id, observation.texts(), texts).await?;
        if let (Observation::RunStarted { rules, definition, .. }, None) = (observation, &workflow) {
            if *rules != gatefold_core::RULES_VERSION {
                return Err(Error::from(Refusal::UnknownRules(*rules)).into());
            }
            let pinned = Workflow::from_pinned(self.engine.text(self.id, *definition).await?);
            *workflow = Some(
                pinned.map_err(|problem| Stop::NotReplayed(format!("its mode cannot be used: {problem}")))?,
            );
        }
        let workflow = workflow.as_ref().ok_or(Error::Refused(Refusal::NotStarted))?;
        match observation {
            Observation::CallEnded {
                attempt: AttemptId { at, .. },
                ending: ending @ Ending::Replied { replies, .. },
                ..
            }
            | Observation::ArtifactSubmitted {
                at, ending: ending @ Ending::Replied { replies, .. }, ..
            } => {
                self.engine.fetch(self.id, texts_for(workflow, state, at), texts).await?;
                let replies: Vec<_> = replies.iter().filter_map(|reply| texts.get(*reply).cloned()).collect();
                let replies: Vec<_> = replies.iter().map(Text::as_str).collect();
                if read_replies(workflow, state, at, &replies, texts) != *ending {
                    return flaw("the reply does not say what the log claims");
                }
            }
            Observation::PhasePrepared { attempt, view, preparation } => {
                self.engine.fetch(self.id, texts_for(workflow, state, &attempt.at), texts).await?;
                if !agree(
                    preparation,
                    &prepare(workflow, state, &attempt.at, view, self.engine.limits(), texts),
                ) {
                    return flaw("the phase's condition or inputs do not come to what the log claims");
                }
            }
            _ => {}
        }
        let events = decide(workflow, state, event.time, observation).map_err(Error::from)?;
        if events.is_empty() {
            return flaw("this observation is a repeat, or comes out of turn");
        }
        expected.extend(events.into_iter().skip(1));
        forget_unneeded(texts, workflow, state);
        Ok(())
    }
}

/// Compares what steers the run. The wording of a prompt is an observation, and may differ between versions.
fn agree(recorded: &Preparation, derived: &Preparation) -> bool {
    match (recorded, derived) {
        (Preparation::Ready { inputs, .. }, Preparation::Ready { inputs: again, .. }) => inputs == again,
        (Preparation::Parts { .. }, _) => recorded == derived,
        _ => (*recorded == Preparation::Skip) == (*derived == Preparation::Skip),
    }
}
