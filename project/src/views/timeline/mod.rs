//! A run's events in words.

mod decisions;
mod observations;

use std::collections::BTreeMap;

pub use decisions::cause;
use gatefold::Entry;
use gatefold_core::{Address, Decision, Ending, Fact, Hash, Observation, Preparation, RunId, Time, WaitId};

use crate::Result;
use crate::context::Project;
use crate::text::{local_time, truncate};

const EXCERPT_CHARS: usize = 90;

/// Formats one run's events, which it must be given in order.
pub struct EventFormatter<'a> {
    project: &'a Project,
    run: RunId,
    calls_began: BTreeMap<Address, Time>,
    waits: BTreeMap<WaitId, Address>,
}

/// What happened in one event.
pub(crate) struct Sentence {
    pub at: Option<Address>,
    pub words: String,
    quoted: Option<Hash>,
}

/// The event's `type` in JSON.
pub fn kind(fact: &Fact) -> String {
    serde_json::json!(fact)["type"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// The one text that an event is mainly about: a goal, a prompt, a reply, a question or an artifact.
pub fn main_text(fact: &Fact) -> Option<Hash> {
    use Decision as D;
    use Observation as O;
    match fact {
        Fact::Observed(O::RunStarted { goal, .. }) | Fact::Decided(D::ModeEntered { goal, .. }) => {
            Some(*goal)
        }
        Fact::Observed(O::PhasePrepared {
            preparation: Preparation::Ready { text, .. },
            ..
        })
        | Fact::Decided(
            D::CallStarted { prompt: text, .. }
            | D::CallOffered { prompt: text, .. }
            | D::WaitOpened { text, .. },
        ) => *text,
        Fact::Decided(D::PhaseEntered { feedback, .. }) => *feedback,
        Fact::Decided(D::TaskOpened { work, .. }) => work.signature().input,
        Fact::Decided(D::OutcomeReached { outcome, .. }) => outcome.text,
        Fact::Decided(D::ArtifactWritten { text, .. } | D::ArtifactSetAside { text, .. }) => Some(*text),
        Fact::Observed(O::CallEnded {
            ending: Ending::Replied { replies, output, .. },
            ..
        }) if replies.len() > 1 => Some(*output),
        Fact::Observed(observation) => observation.texts().first().copied(),
        Fact::Decided(_) => None,
    }
}

impl<'a> EventFormatter<'a> {
    pub fn new(project: &'a Project, run: RunId) -> Self {
        Self {
            project,
            run,
            calls_began: BTreeMap::new(),
            waits: BTreeMap::new(),
        }
    }

    /// None for bookkeeping that adds nothing to the timeline.
    pub(crate) fn sentence(&mut self, entry: &Entry) -> Option<Sentence> {
        let time = entry.event.time;
        let fact = &entry.event.fact;
        let mut at = fact.address().cloned();
        let (words, quotes) = match fact {
            Fact::Observed(observation) => self.observation(observation, time, &mut at),
            Fact::Decided(decision) => self.decision(decision, time),
        }?;
        Some(Sentence {
            at,
            words,
            quoted: if quotes { main_text(fact) } else { None },
        })
    }

    /// The sentence, and the start of the text that it quotes.
    pub(crate) async fn in_full(&self, sentence: &Sentence) -> Result<String> {
        let Some(text) = sentence.quoted else {
            return Ok(sentence.words.clone());
        };
        let quote = truncate(
            self.project.engine.text(&self.run, text).await?.as_str(),
            EXCERPT_CHARS,
        );
        Ok(format!(
            "{}{}{quote}",
            sentence.words,
            if quote.is_empty() { "" } else { ": " }
        ))
    }

    /// The time, the phase and what happened.
    pub async fn line(&mut self, entry: &Entry) -> Result<Option<String>> {
        let Some(sentence) = self.sentence(entry) else {
            return Ok(None);
        };
        let phase = sentence.at.as_ref().map(Address::label).unwrap_or_default();
        let words = self.in_full(&sentence).await?;
        Ok(Some(format!(
            "{}  {phase:<13}  {words}",
            local_time(entry.event.time, "%T")
        )))
    }
}
