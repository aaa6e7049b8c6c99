//! The parent's tool calls and their results, as steps of its run.

use std::path::PathBuf;

use gatefold::internal::{HostStep, Secrets};
use gatefold_adapters::hosts::{Answer, ChildResult, OpenCall, ToolCall, Turn};
use gatefold_core::{Decision, Objection, Stage, Tool, ToolRequest};

use super::run::HostedRun;
use super::shell;
use super::slash::CommandLine;
use crate::Result;

/// How many times, per step, a parent agent that stops mid-phase is told to continue.
const NUDGES: u32 = 3;

/// Sets the call's `tool` if it is a `gatefold` shell command, and marks a transition that a subagent
/// attempts.
pub(super) fn classify(cli: &dyn CommandLine, call: &mut ToolCall) {
    if call.tool.is_none() {
        call.tool = call
            .command
            .as_ref()
            .and_then(|command| shell::tool_in(cli, command));
    }
    if call.tool == Some(Tool::Transition) && call.by_subagent {
        call.tool = Some(Tool::SubagentTransition);
    }
}

fn is_tracked(call: &ToolCall) -> bool {
    call.alone.is_none() && !call.by_subagent && call.tool != Some(Tool::Launch)
}

/// Refuses a call while one that must run alone is open. If a host does not show a turn's calls together, the
/// first was already allowed, so the later one must be refused.
fn crowding(call: &ToolCall, turn: &Turn) -> Option<String> {
    let is_crowding = is_tracked(call) && turn.beside(&call.id).any(|open| open == OpenCall::Sole);
    is_crowding.then(|| {
        format!(
            "Refused: {}, and one is under way. Make this call once it has ended.",
            Objection::NotAlone
        )
    })
}

pub(super) fn other_call(call: &ToolCall, turn: &mut Turn) -> Answer {
    let mut answer = Answer {
        block: crowding(call, turn),
        ..Answer::default()
    };
    if answer.block.is_none() {
        answer.input = call.rewritten.clone();
    }
    if is_tracked(call) && answer.block.is_none() {
        turn.begin(&call.id, OpenCall::Plain);
    }
    answer
}

impl HostedRun {
    /// The host's agents may have read any of the present files.
    pub(super) fn secrets(&self) -> Result<Secrets> {
        self.engine.workspace().note_all_credentials()?;
        Ok(self.engine.workspace().secrets())
    }

    fn request(&self, call: &ToolCall, alone: bool, secrets: &Secrets) -> (ToolRequest, String) {
        let root = self.project.checkout.root();
        let is_outside = |folder: &PathBuf| {
            !root
                .join(folder)
                .canonicalize()
                .is_ok_and(|folder| folder.starts_with(root))
        };
        let elsewhere = call.isolated || call.folders.iter().any(is_outside);
        let tool = call.tool.clone().unwrap_or(Tool::Subagents(Vec::new()));
        (
            ToolRequest {
                call: call.id.clone(),
                tool,
                alone,
                elsewhere,
            },
            secrets.mask(&call.input.to_string()).into_owned(),
        )
    }

    pub(super) async fn call(&mut self, call: ToolCall, turn: &mut Turn) -> Result<Answer> {
        let mut answer = Answer {
            block: crowding(&call, turn),
            ..Answer::default()
        };
        if answer.block.is_some() {
            return Ok(answer);
        }
        let (request, input) = self.request(
            &call,
            call.alone
                .unwrap_or_else(|| turn.beside(&call.id).next().is_none()),
            &self.secrets()?,
        );
        let is_transition = request.tool == Tool::Transition;
        let starts_subagents = matches!(request.tool, Tool::Subagents(_) | Tool::Script);
        let taken = self.take(HostStep::Request(request, input)).await?;
        if let Some(objection) = taken.objection() {
            let next = if call.by_subagent {
                String::new()
            } else {
                self.next_step().await?
            };
            answer.block = Some(format!("Refused: {objection}.\n{next}"));
            return Ok(answer);
        }
        if starts_subagents {
            let workspace = self.engine.workspace();
            workspace.keep_ignored_files_from_subagent(&workspace.tree()?, self.state().started)?;
        }
        if is_tracked(&call) {
            let is_review = taken.has(|decision| matches!(decision, Decision::CallDelegated { .. }))
                && self
                    .engine
                    .workflow()
                    .phase(self.state(), self.state().focus())
                    .is_some_and(|phase| phase.gate().is_some());
            turn.begin(
                &call.id,
                if is_transition || is_review {
                    OpenCall::Sole
                } else {
                    OpenCall::Plain
                },
            );
        }
        answer.input = call.rewritten;
        Ok(answer)
    }

    /// Records a subagent's result and returns the next instructions. `None` for a duplicate result.
    pub(super) async fn result(&mut self, call: &ToolCall, result: ChildResult) -> Result<Option<String>> {
        let secrets = self.secrets()?;
        let (request, input) = self.request(call, call.alone.unwrap_or(true), &secrets);
        let result = result.fetch(&self.config.limits, &secrets);
        let taken = self.take(HostStep::Result(request, input, result)).await?;
        self.engine
            .workspace()
            .look_for_files_lost_to_subagent(self.state().hosting.delegation.is_some())?;
        if taken.0.is_empty() {
            Ok(None)
        } else {
            self.after(&taken).await.map(Some)
        }
    }

    pub(super) fn is_calling(&self, role: &str) -> bool {
        let phase = self
            .state()
            .hosting
            .delegation
            .as_ref()
            .and_then(|open| self.engine.workflow().phase(self.state(), &open.attempt.at));
        phase
            .and_then(|phase| phase.role())
            .is_some_and(|its| its.eq_ignore_ascii_case(role))
    }

    /// The next step, unless the run waits for a person or the parent has been told often enough.
    pub(super) async fn nudge(&mut self, turn: &mut Turn) -> Result<Option<String>> {
        self.take(HostStep::Refresh).await?;
        let state = self.state();
        let has_work = matches!(state.stage, Stage::Active | Stage::Ready) && state.waits.is_empty();
        if !has_work || turn.count_stop(format!("{} {:?}", state.focus(), state.stage)) > NUDGES {
            return Ok(None);
        }
        Ok(Some(format!(
            "The run is not over, so go on unless the user has told you to stop.\n{}",
            self.next_step().await?
        )))
    }
}
