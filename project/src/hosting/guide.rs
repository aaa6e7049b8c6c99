//! What the parent agent and its user are told. The parent may have no memory of the run, so each text stands alone.

use gatefold_adapters::hosts::{END_TOOL, Host, STATE_TOOL, Turn, WRITE_TOOL};
use gatefold_core::{Activity, Decision, Ending, Fact, Observation, Phase, Stage, WaitKind};

use super::run::{HostedRun, Taken};
use crate::Result;
use crate::text::truncate;
use crate::views::status::WaitView;
use crate::views::timeline;

/// Claude Code cuts what a hook adds at 10,000 characters. A longer text is given as a file.
const INLINE_BYTES: usize = 6000;

impl HostedRun {
    /// The status line, such as `● name · 2/4 phase`. Empty once the run is no longer hosted.
    pub(super) fn footer(&self) -> String {
        let state = self.state();
        if !state.is_hosted() {
            return String::new();
        }
        let name = state.focus().outermost();
        let phases = &self.engine.workflow().root().phases;
        let position = phases
            .iter()
            .position(|phase| phase.name == name)
            .map_or(0, |index| index + 1);
        let remark = match state.stage {
            Stage::Ready => " · ready",
            _ if !state.waits.is_empty() => " · waiting for you",
            _ => "",
        };
        format!("● {} · {position}/{} {name}{remark}", state.mode, phases.len())
    }

    pub(super) async fn waits(&self) -> Result<Vec<WaitView>> {
        let mut waits = Vec::new();
        for (id, wait) in &self.state().waits {
            waits.push(WaitView::of(&self.project, self.run(), None, *id, wait).await?);
        }
        Ok(waits)
    }

    /// A notice of the waits that the user has not seen yet. It goes straight to the user, not through the
    /// parent agent.
    pub(super) async fn notice(&self, turn: &mut Turn) -> Result<Option<String>> {
        let mut waits = self.waits().await?;
        waits.retain(|wait| turn.is_news(wait.id.to_string()));
        let told: String = waits.iter().map(WaitView::to_hosted_text).collect();
        Ok((!told.is_empty()).then(|| format!("Gatefold run {} is paused for you.\n{told}", self.run().id)))
    }

    /// Describes the step's result, and then the next step.
    pub(super) async fn after(&self, taken: &Taken) -> Result<String> {
        let told = taken.0.iter().filter_map(|event| match &event.fact {
            Fact::Decided(Decision::ToolRefused { because, .. }) => {
                Some(format!("Refused: {because}. No round was used."))
            }
            Fact::Decided(Decision::ArtifactWritten { name, .. }) => Some(format!("Saved {name}.")),
            Fact::Decided(Decision::OutcomeReached { at, outcome }) if outcome.round.is_some() => {
                let why =
                    timeline::cause(outcome.cause).map(|cause| format!(" ({cause})")).unwrap_or_default();
                Some(format!("`{}` gave `{}`{why}.", at.label(), outcome.name))
            }
            Fact::Decided(Decision::CallRepeated { at }) => {
                Some(format!("`{}` runs again, since files changed while it ran. No round was used.", at.label()))
            }
            Fact::Observed(Observation::AsideEnded { .. }) => {
                Some("That result is recorded, and advances nothing. A phase takes only a call to its own subagent alone.".into())
            }
            Fact::Observed(Observation::CallEnded { ending: Ending::Failed { .. }, .. }) => {
                Some("The last subagent call gave no result, and used no round.".into())
            }
            _ => None,
        });
        Ok(told.map(|line| line + "\n").collect::<String>() + &self.next_step().await?)
    }

    /// Full instructions, for a parent agent that knows nothing about the run.
    pub async fn briefing(&self) -> Result<String> {
        let state = self.state();
        let folder = self.engine.workspace().artifacts()?;
        let goal = truncate(&self.project.text(&self.run().id, state.goal).await?, 600);
        let files = state
            .artifacts
            .keys()
            .rev()
            .take(20)
            .rev()
            .map(|name| format!("\n- {}", folder.join(name).display()));
        let files: String = files.collect();
        let files = if files.is_empty() {
            files
        } else {
            format!("\nRead these files for the work so far:{files}")
        };
        Ok(format!(
            "You lead a run of Gatefold, a workflow engine. It gives you one step at a time, records each result and \
             applies the gates. Do not change files yourself: subagents do. Only the user can approve or extend. \
             `{STATE_TOOL}` repeats the present step.\nThe goal: {goal}{files}\n\n{}",
            self.next_step().await?
        ))
    }

    pub(crate) async fn next_step(&self) -> Result<String> {
        let state = self.state();
        let run = format!("Gatefold run {} ({})", self.run().id, state.mode);
        let Some((phase, visit)) = self
            .engine
            .workflow()
            .phase(state, state.focus())
            .zip(state.visits.get(state.focus()))
        else {
            return Ok(match state.stage {
                Stage::Ended(end) => format!("{run} is {end}. Tell the user what was done."),
                _ => format!("{run} is ready. Call `{END_TOOL}` as the only call of its turn."),
            });
        };
        let step = match &visit.activity {
            Activity::Waiting(_) => {
                return Ok(format!(
                    "{run} is paused in {}.\n{}",
                    state.focus().label(),
                    self.pause().await?
                ));
            }
            _ if !state.is_hosted() => "It is not bound to a conversation.".to_owned(),
            _ if self.needs_driver() => {
                format!("The engine is at work on it. Call `{STATE_TOOL}`, which waits for the result.")
            }
            _ if state.hosting.delegation.is_some() => format!(
                "Its subagent has been called, so wait for the result. Only if that call was denied or lost:\n{}",
                self.subagents_step(phase).await?
            ),
            _ if phase.parent_owned => self.parents_step(phase).await?,
            _ => self.subagents_step(phase).await?,
        };
        let round = state
            .progress(state.focus())
            .map_or(0, |progress| progress.rounds)
            + 1;
        let round = match (self.loop_round(), phase.gate()) {
            (Some((round, cap)), _) => format!(", round {round} of {cap}"),
            (None, Some(_)) if round > 1 => format!(", round {round}"),
            _ => String::new(),
        };
        Ok(format!("{run} is in {}{round}.\n{step}", state.focus().label()))
    }

    /// The round and the cap of the present phase, or else of the next capped agent in its mode.
    fn loop_round(&self) -> Option<(u32, u32)> {
        let state = self.state();
        let scope = state.scopes.get(&state.focus().scope())?;
        let phases = &self.engine.workflow().mode(&scope.mode)?.phases;
        let onward = phases
            .iter()
            .skip_while(|phase| phase.name != state.focus().phase());
        onward
            .chain(phases)
            .filter(|phase| phase.role().is_some())
            .find_map(|phase| {
                Some((
                    scope
                        .phases
                        .get(&phase.name)
                        .map_or(0, |progress| progress.rounds)
                        + 1,
                    phase.cap(scope)?,
                ))
            })
    }

    async fn pause(&self) -> Result<String> {
        let waits = self.waits().await?;
        let told: String = waits.iter().map(WaitView::to_hosted_text).collect();
        let what = if waits.iter().any(|wait| wait.kind == WaitKind::Question) {
            "Put the question to the user and stop. Their next message is recorded as the answer."
        } else {
            "Only the user can move it on. Tell them what it waits for and what they can type, and stop."
        };
        Ok(format!(
            "{what}\n{}",
            &told[..told.floor_char_boundary(INLINE_BYTES)]
        ))
    }

    fn host(&self) -> Option<Host> {
        Host::named(&self.state().hosting.conversation.as_ref()?.host)
    }

    /// The subagent's name, and the task to give it.
    fn subagent(&self, phase: &Phase) -> String {
        let role = phase.role().unwrap_or_default();
        let name = self.host().map_or(role.to_owned(), |host| host.subagent(role));
        format!("the subagent `{name}` with the task \"{}\"", self.task())
    }

    pub(super) fn task(&self) -> String {
        format!(
            "Read your brief in {} and do as it says.",
            self.engine.workspace().brief().display()
        )
    }

    async fn parents_step(&self, phase: &Phase) -> Result<String> {
        let brief = self
            .write_brief(true)
            .await?
            .filter(|brief| brief.len() <= INLINE_BYTES);

        Ok(format!(
            "Do what the brief asks yourself, or call {}. Then call `{WRITE_TOOL}` with the whole resulting text as \
             `content`, as the only call of its turn. A subagent's result alone advances nothing.{}{}",
            self.subagent(phase),
            phase
                .gate()
                .map(|gate| format!(" The text must end with {}", gate.form().trim_end()))
                .unwrap_or_default(),
            brief
                .map(|brief| format!("\n\n<brief>\n{}\n</brief>", brief.trim_end()))
                .unwrap_or_default(),
        ))
    }

    async fn subagents_step(&self, phase: &Phase) -> Result<String> {
        self.write_brief(false).await?;
        let mut step = format!(
            "Call {}, and wait for it. The engine takes its result.",
            self.subagent(phase)
        );
        if phase.gate().is_some() {
            step += " Make it the only call of its turn, and do not tell it what to conclude.";
        }
        if phase.wave && self.host() != Some(Host::Claude) {
            step += " One workflow script may run several of them instead: that is one round, and each must pass.";
        }
        Ok(step)
    }
}
