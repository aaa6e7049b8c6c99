//! `approve` and `ask` phases, and what all responses of a person have in common.

use super::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{Cause, Decision, Hash, Kind, Response, Tree, Wait, WaitId, WaitKind, outcome, suggest};

#[doc(hidden)]
impl Response {
    /// Whether a wait of this kind can be resolved this way. In particular, an answer never approves.
    pub fn fits(&self, kind: WaitKind) -> bool {
        match self {
            Self::Decide { outcome: name } if name == outcome::APPROVED => {
                matches!(
                    kind,
                    WaitKind::Approval | WaitKind::Checkpoint | WaitKind::Protected
                )
            }
            Self::Decide { .. } => kind == WaitKind::Approval,
            Self::Answer => kind == WaitKind::Question,
            Self::Extend { .. } => kind == WaitKind::Exhausted,
            Self::Retry => !matches!(
                kind,
                WaitKind::Approval
                    | WaitKind::Question
                    | WaitKind::Exhausted
                    | WaitKind::Budget
                    | WaitKind::ItemBudget
                    | WaitKind::Sleep
                    | WaitKind::Signal
                    | WaitKind::Child
            ),
            Self::Settle { .. } => !matches!(kind, WaitKind::Stalled | WaitKind::Child),
        }
    }
}

impl<'a> Machine<'a> {
    pub(in crate::machine) fn ask(
        &mut self,
        here: &VisitRef,
        kind: WaitKind,
        question: Option<Hash>,
        tree: Tree,
    ) {
        let deadline = here.phase.timeout.map(|timeout| self.now.after(timeout));
        self.open_wait(here, kind, question, Some(tree), deadline);
    }

    pub(in crate::machine) fn is_overdue(&self, wait: &Wait) -> bool {
        wait.deadline.is_some_and(|deadline| deadline <= self.now)
    }

    pub(in crate::machine) fn expire_if_due(&mut self, id: WaitId) -> Judged {
        let Some(wait) = self.state.waits.get(&id).filter(|wait| self.is_overdue(wait)) else {
            return Ok(());
        };
        let here = self.locate(&wait.at)?;
        let name = if wait.kind == WaitKind::Sleep {
            outcome::DONE
        } else {
            outcome::TIMEOUT
        };
        self.accept();
        self.emit(Decision::WaitExpired {
            at: here.at.clone(),
            wait: id,
        });
        self.conclude(&here, Finding::new(name, Cause::Deadline));
        Ok(())
    }

    pub(in crate::machine) fn responded(
        &mut self,
        id: WaitId,
        by: &str,
        response: &Response,
        text: Option<Hash>,
    ) -> Judged {
        if let Some(closed) = self.state.closed_waits.get(&id) {
            // Two people may approve with different remarks, but a different answer is a different response.
            let same_answer = *response != Response::Answer || closed.text == text;
            return match &closed.response {
                Some(earlier) if earlier == response && same_answer => Ok(()),
                None if closed.expired => Err(Refusal::DeadlinePassed(id)),
                None => Err(Refusal::Withdrawn(id)),
                _ => Err(Refusal::AlreadyResolved(id)),
            };
        }
        self.check_active()?;
        let wait = self
            .state
            .waits
            .get(&id)
            .cloned()
            .ok_or(Refusal::UnknownWait(id))?;
        if !response.fits(wait.kind) {
            return Err(Refusal::WrongResponse {
                wait: id,
                kind: wait.kind,
            });
        }
        if self.is_overdue(&wait) {
            return Err(Refusal::DeadlinePassed(id));
        }
        if by.trim().is_empty() {
            return Err(Refusal::Incomplete("a response must say who gave it"));
        }
        let here = self.locate(&wait.at)?;
        match response {
            Response::Decide { .. } if wait.kind == WaitKind::Checkpoint => self.pass_checkpoint(&here),
            Response::Decide { .. } if wait.kind == WaitKind::Protected => self.approve_protected(&here),
            Response::Decide { outcome: name } => {
                check_decision(&here, name)?;
                self.take_verdict(&here, name, text, wait.tree)
            }
            Response::Answer if text.is_none() => Err(Refusal::Incomplete("an answer needs a text")),
            Response::Answer => self.take_verdict(&here, outcome::ANSWERED, text, wait.tree),
            Response::Extend { rounds } => self.extend(&here, *rounds),
            // The person may only mean to have the files looked at again.
            Response::Retry
                if wait.kind == WaitKind::Protected && here.phase.once && self.visit(&here).has_run =>
            {
                self.accept();
                self.pause(&here, WaitKind::Once, None);
                Ok(())
            }
            Response::Retry => self.retry(&here, wait.kind),
            Response::Settle { outcome: name } => self.settle(&here, name, text),
        }
    }

    pub(in crate::machine) fn response_signed(&mut self, wait: WaitId) -> Judged {
        if self.state.waits.contains_key(&wait) {
            self.accept();
        }
        Ok(())
    }

    /// Records a person's verdict for the tree that they were asked about, which may not be the current tree.
    fn take_verdict(
        &mut self,
        here: &VisitRef<'a>,
        name: &str,
        text: Option<Hash>,
        asked: Option<Tree>,
    ) -> Judged {
        self.accept();
        self.conclude(here, Finding::new(name, Cause::Person).text(text).on(asked));
        Ok(())
    }
}

fn check_decision(here: &VisitRef, name: &str) -> Judged {
    let Kind::Approve { choices } = &here.phase.kind else {
        return Err(Refusal::Invalid("the phase asks no approval"));
    };
    let mut known = vec![outcome::APPROVED, outcome::REJECTED];
    known.extend(choices.iter().map(String::as_str));
    if known.contains(&name) {
        return Ok(());
    }
    Err(Refusal::UnknownOutcome {
        given: name.to_owned(),
        help: suggest(name, known),
    })
}
