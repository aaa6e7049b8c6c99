//! A hosted run: which of the parent agent's tool calls may go ahead, and what they count for.
//!
//! A refused call is recorded, so that the log shows what the parent tried.

pub(super) mod order;

use super::hosted::order::{fits, phase_for, plays, static_objection};
use super::{Judged, Machine, Refusal, VisitRef};
use crate::{
    Activity, Address, AttemptId, Conversation, Decision, Ending, Kind, Objection, Phase, Reading, Stage,
    Tool, ToolRequest, Tree,
};

impl Conversation {
    /// Rejects an empty id, which would match every conversation whose host gives none.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.session.trim().is_empty() {
            Err(Refusal::Incomplete("the conversation has no id"))
        } else {
            Ok(())
        }
    }
}

impl<'a> Machine<'a> {
    pub(super) fn check_hosted(&self) -> Judged {
        self.check_active()?;
        if self.state.is_hosted() {
            Ok(())
        } else {
            Err(Refusal::NotHosted)
        }
    }

    pub(super) fn check_not_delegated(&self) -> Judged {
        match self.state.hosting.delegation {
            Some(_) => Err(Refusal::Invalid("the parent's call has not been ended")),
            None => Ok(()),
        }
    }

    pub(super) fn change_host(&mut self, to: Option<&Conversation>) -> Judged {
        self.check_active()?;
        self.check_not_delegated()?;
        to.map_or(Ok(()), Conversation::check)?;
        if to.is_some() && self.workflow.rights().next().is_some() {
            return Err(Refusal::Incomplete(
                "a mode with a `delegate` phase has a lead of its own, and cannot be hosted; use `gatefold run`",
            ));
        }
        if to.is_some() && self.state.worktrees.values().any(|worktree| !worktree.is_over()) {
            return Err(Refusal::Incomplete(
                "a run cannot be hosted while its parts have worktrees; use `gatefold resume`",
            ));
        }
        if to != self.state.hosting.conversation.as_ref() {
            self.accept();
        }
        Ok(())
    }

    pub(super) fn tool_requested(&mut self, request: &ToolRequest, git: Option<&str>) -> Judged {
        self.check_hosted()?;
        let objection = match request.tool {
            Tool::Transition if request.alone => return Ok(()),
            Tool::Transition => Objection::NotAlone,
            Tool::Launch if request.elsewhere && self.state.hosting.delegation.is_some() => {
                Objection::Elsewhere
            }
            Tool::Launch => return Ok(()),
            Tool::SubagentTransition => Objection::NotParent,
            Tool::Edit => Objection::ParentEdits,
            Tool::PersonsCommand => Objection::NotPerson,
            Tool::Untracked => Objection::Untracked,
            Tool::Subagents(_) | Tool::Script => return self.subagents_requested(request, git),
        };
        self.accept();
        self.object(&request.call, objection);
        Ok(())
    }

    fn subagents_requested(&mut self, request: &ToolRequest, git: Option<&str>) -> Judged {
        let wanted = phase_for(self.workflow, self.state, request);
        let offer = self.offer();
        let objection = match (wanted, &offer) {
            _ if self.state.hosting.is_open(&request.call) => return Ok(()),
            (_, Err(why)) if self.plays_workflow_role(&request.tool) => Some(why.clone()),
            _ if self.state.hosting.has_allowed(&request.call) => return Ok(()),
            (Some(wanted), Ok((here, _))) => static_objection(wanted, request)
                .or((wanted.name != here.phase.name).then_some(Objection::NotYet)),
            _ => None,
        };
        self.accept();
        match (objection, wanted.and(offer.ok())) {
            (Some(objection), _) => self.object(&request.call, objection),
            (None, Some((here, attempt))) => self.delegate(&here, attempt, &request.call, git),
            (None, None) => {}
        }
        Ok(())
    }

    /// Whether the call would play a role of the current mode, or any role that writes. After the last phase,
    /// every role counts.
    fn plays_workflow_role(&self, tool: &Tool) -> bool {
        let here = self.locate(self.state.focus()).ok();
        let phases = || here.iter().flat_map(|here| here.mode.all_phases());
        let Tool::Subagents(names) = tool else {
            return phases().any(|phase| fits(phase, tool));
        };
        let writers = self
            .workflow
            .roles()
            .into_iter()
            .filter(|role| here.is_none() || self.workflow.role_writes(role));
        let mut roles = phases()
            .filter(|phase| !phase.parent_owned)
            .map(Phase::role)
            .chain(writers.map(Some));
        roles.any(|role| names.iter().any(|name| plays(name, role)))
    }

    /// The attempt that waits for the parent, or why there is none.
    fn offer(&self) -> Result<(VisitRef<'a>, AttemptId), Objection> {
        let here = self.locate(self.state.focus()).map_err(|_| Objection::Finished)?;
        let visit = self.visit(&here);
        let attempt = AttemptId {
            at: here.at.clone(),
            turn: visit.turn,
            attempt: visit.attempt,
        };
        match visit.activity {
            Activity::Offered { .. } => Ok((here, attempt)),
            Activity::Waiting(_) => Err(Objection::WaitsForPerson),
            _ => Err(Objection::NotYet),
        }
    }

    fn delegate(&mut self, here: &VisitRef<'a>, attempt: AttemptId, call: &str, git: Option<&str>) {
        let Activity::Offered { prompt, .. } = self.visit(here).activity else {
            return;
        };
        let tree = self.tree(git);
        // The files may have changed since the offer.
        if !self.admit(here, &tree) {
            return self.object(call, Objection::NotYet);
        }
        self.begin_call(here, &attempt, prompt, tree);
        self.emit(Decision::CallDelegated {
            attempt,
            call: call.to_owned(),
        });
    }

    fn object(&mut self, call: &str, because: Objection) {
        self.emit(Decision::ToolRefused {
            call: call.to_owned(),
            because,
        });
    }

    pub(super) fn aside_ended(&mut self, call: &str) -> Judged {
        let hosting = &self.state.hosting;
        let is_for_phase = hosting.delegation.as_ref().is_some_and(|open| open.call == call);
        if self.state.stage != Stage::Cancelling && hosting.may_have_result(call) && !is_for_phase {
            self.accept();
        }
        Ok(())
    }

    pub(super) fn submitted(
        &mut self,
        call: &str,
        at: &Address,
        ending: &Ending,
        git: Option<&str>,
    ) -> Judged {
        self.check_hosted()?;
        if at != self.state.focus() {
            return Err(Refusal::Invalid("the text was read for another phase"));
        }
        if self.state.hosting.has_allowed(call) {
            return Ok(());
        }
        let is_engines = self
            .locate(self.state.focus())
            .is_ok_and(|here| here.phase.role().is_some() && !here.phase.parent_owned);
        let offer = if is_engines {
            Err(Objection::EngineOwned)
        } else {
            self.offer()
        };
        if let (Ok((here, _)), Ending::Replied { reading, .. }) = (&offer, ending)
            && let Kind::Agent { gate, .. } = &here.phase.kind
        {
            crate::machine::phase::agent::check_fit(gate, reading)?;
        }
        self.accept();
        if let Err(objection) = offer.and_then(|(here, _)| self.take_submission(&here, ending, git)) {
            self.object(call, objection);
        }
        Ok(())
    }

    /// The tree that the parent was asked to judge, if its text is a verdict on the files.
    fn judged_by_parent(&self, here: &VisitRef) -> Option<Tree> {
        let Activity::Offered { tree, .. } = &self.visit(here).activity else {
            return None;
        };
        (here.phase.gate().is_some() && here.is_read_only()).then(|| tree.clone())
    }

    fn take_submission(
        &mut self,
        here: &VisitRef<'a>,
        ending: &Ending,
        git: Option<&str>,
    ) -> Result<(), Objection> {
        let Ending::Replied { output, reading, .. } = ending else {
            return Err(Objection::Empty);
        };
        // Refuse a verdict that would only pause the run: the parent can tell the user directly.
        let only_pauses = |value| !here.passes(value) && !Self::has_onward_route(here, value);
        let tree = self.tree(git);
        match reading {
            Reading::Unreadable(problem) => return Err(Objection::Unreadable(*problem)),
            Reading::Verdict { value, .. } if only_pauses(value) => {
                return Err(Objection::NotPassed(value.clone()));
            }
            _ if !self.admit(here, &tree) => return Err(Objection::NotYet),
            _ => self.replied(
                here,
                *output,
                reading,
                self.judged_by_parent(here).unwrap_or(tree),
                None,
            ),
        }
        Ok(())
    }
}
