//! Messages between a lead and its tasks. A message is delivered by being in its recipient's next prompt.

use super::tool::Allowed;
use crate::machine::{Machine, VisitRef};
use crate::{Address, Decision, Denial, Ending, Hash};

/// So that two agents cannot keep each other awake for ever.
const MOST_MESSAGES: usize = 16;

impl Machine<'_> {
    /// `to` is the id of one of the caller's tasks, or `lead`.
    pub(super) fn send_message(&self, here: &VisitRef, to: &str, text: Hash) -> Allowed {
        let recipient = self
            .state
            .recipient(&here.at, to)
            .ok_or_else(|| Denial::UnknownTask(to.to_owned()))?;
        let mailbox = self.state.mailbox_of(&recipient);
        if mailbox
            .iter()
            .any(|sent| sent.from == here.at && sent.text == text && sent.is_delivered)
        {
            return Ok(None);
        }
        if self
            .state
            .visits
            .get(&recipient)
            .is_none_or(|visit| visit.is_stopping() || visit.outcome.is_some())
        {
            return Err(Denial::TaskHasEnded(to.to_owned()));
        }
        if self
            .workflow
            .phase(self.state, &recipient)
            .is_none_or(|phase| phase.role().is_none())
        {
            return Err(Denial::TakesNoMessages(to.to_owned()));
        }
        if mailbox
            .iter()
            .any(|sent| sent.from == here.at && sent.text == text)
        {
            return Ok(None);
        }
        if mailbox.len() >= MOST_MESSAGES {
            return Err(Denial::TooManyMessages(to.to_owned()));
        }
        Ok(Some(Decision::MessageQueued {
            at: here.at.clone(),
            to: recipient,
            text,
        }))
    }

    pub(super) fn has_new_messages(&self, at: &Address) -> bool {
        self.state
            .mailbox_of(at)
            .iter()
            .any(|message| !message.is_delivered)
    }

    /// Whether the reply only ends a turn, because a message has come meanwhile. A judge's objection stands all the same.
    pub(in crate::machine) fn must_read_messages(&self, here: &VisitRef, ending: &Ending) -> bool {
        let is_judge = here.phase.gate().is_some_and(|gate| !gate.is_report());
        self.has_new_messages(&here.at) && !(is_judge && self.may_object(here, ending))
    }
}
