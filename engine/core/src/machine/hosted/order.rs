//! Matching a parent agent's call to a phase, including the reordering that `free_order` allows.
//!
//! `free_order` applies between a phase and the next agent phase. Whichever of the two the parent calls, the
//! commands and writes between them are never skipped.

use crate::machine::{Judged, Machine};
use crate::{Activity, Mode, Objection, Origin, Phase, State, Tool, ToolRequest, Workflow};

/// The phase that the tool call would be an attempt at. None if no phase matches, or the call was already
/// allowed.
pub fn phase_for<'a>(workflow: &'a Workflow, state: &State, request: &ToolRequest) -> Option<&'a Phase> {
    let mode = workflow.mode(&state.scopes.get(&state.focus().scope())?.mode)?;
    let present = mode.phase(state.focus().phase())?;
    let fits = |phase: &&Phase| fits(phase, &request.tool) && !state.hosting.has_allowed(&request.call);
    if present.role().is_none() {
        // No agent can start now, but a call that matches a phase must not be treated as unrelated.
        return mode.phases.iter().find(fits);
    }
    let following = if present.free_order {
        mode.agent_after(present)
    } else {
        None
    };
    [present]
        .into_iter()
        .chain(following)
        .chain(free_before(mode, present))
        .find(fits)
}

/// The subagent in a wave for `phase` that would be judging its own work, if there is one.
pub fn self_reviewer<'a>(workflow: &Workflow, phase: &Phase, subagents: &'a [String]) -> Option<&'a String> {
    let mut writers = workflow
        .roles()
        .into_iter()
        .filter(|role| workflow.role_writes(role) && Some(*role) != phase.role());
    writers.find_map(|role| subagents.iter().find(|name| plays(name, Some(role))))
}

pub(in crate::machine) fn fits(phase: &Phase, tool: &Tool) -> bool {
    match tool {
        _ if phase.parent_owned => false,
        Tool::Script => phase.wave,
        Tool::Subagents(names) => !names.is_empty() && names.iter().all(|name| plays(name, phase.role())),
        _ => false,
    }
}

pub(in crate::machine) fn plays(name: &str, role: Option<&str>) -> bool {
    role.is_some_and(|role| role.eq_ignore_ascii_case(name))
}

fn free_before<'a>(mode: &'a Mode, phase: &'a Phase) -> impl Iterator<Item = &'a Phase> {
    let leads_here = |free: &&Phase| mode.agent_after(free).is_some_and(|next| next.name == phase.name);
    mode.phases
        .iter()
        .filter(|free| free.free_order)
        .filter(leads_here)
}

impl Machine<'_> {
    /// Moves to the phase that the call is for. Records nothing if the call is in order, or will be refused
    /// anyway.
    pub(in crate::machine) fn leave_order(&mut self, request: &ToolRequest, git: Option<&str>) -> Judged {
        self.check_hosted()?;
        // A run that is ready has no visit left.
        let (Some(wanted), Ok(here)) = (
            phase_for(self.workflow, self.state, request),
            self.locate(self.state.focus()),
        ) else {
            return Ok(());
        };
        let Activity::Offered { tree, .. } = &self.visit(&here).activity else {
            return Ok(());
        };
        // A part of a fan-out cannot move to another phase on its own.
        if here.at.whole().is_some() {
            return Ok(());
        }
        let mut free = free_before(here.mode, here.phase);
        let onward = if wanted.name == here.phase.name {
            // A change to the files counts as the `free_order` phase's work, so the phases after it run
            // first.
            free.find(|free| free.writes() && *tree != self.tree(git))
                .and_then(|free| here.mode.after(free))
        } else {
            free.find(|free| free.name == wanted.name)
                .or(here.mode.after(here.phase))
        };
        if let Some(onward) = onward
            && static_objection(wanted, request).is_none()
        {
            self.accept();
            self.move_to(&here, &onward.name, Origin::Parent, None);
        }
        Ok(())
    }
}

/// The objection to a call for `phase` that applies in any state of the run.
pub(in crate::machine) fn static_objection(phase: &Phase, request: &ToolRequest) -> Option<Objection> {
    if phase.gate().is_some() && !request.alone {
        Some(Objection::NotAlone)
    } else if request.elsewhere {
        Some(Objection::Elsewhere)
    } else {
        None
    }
}
