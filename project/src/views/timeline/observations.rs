//! Each observation in words.

use std::time::Duration;

use gatefold_core::{
    Address, Committed, Ending, Failure as CallFailure, Observation, Response, Time, Tool, Work,
};

use super::{EXCERPT_CHARS, EventFormatter};
use crate::text::{counted, format_duration, truncate};

impl EventFormatter<'_> {
    /// The words, and whether the start of the event's text follows them.
    pub(super) fn observation(
        &mut self,
        observation: &Observation,
        now: Time,
        at: &mut Option<Address>,
    ) -> Option<(String, bool)> {
        Some(match observation {
            Observation::RunResumed { .. } => ("the run is resumed".into(), false),
            Observation::RulesUpgraded { to } => {
                (format!("the run goes on under version {to} of the rules"), false)
            }
            Observation::UntrackedFilesChanged { changes, .. } => {
                let paths = [&changes.added[..], &changes.modified].concat().join(", ");
                (
                    format!(
                        "untracked files changed meanwhile: {}",
                        truncate(&paths, EXCERPT_CHARS)
                    ),
                    false,
                )
            }
            Observation::FilesRewritten { paths, .. } => {
                let paths = truncate(&paths.join(", "), EXCERPT_CHARS);
                (format!("changed and put back meanwhile: {paths}"), false)
            }
            Observation::EditedFromOutside { paths, .. } => {
                let paths = truncate(&paths.join(", "), EXCERPT_CHARS);
                (format!("somebody else edited meanwhile: {paths}"), false)
            }
            Observation::WorktreeFailed { .. } => ("its worktree cannot be used".into(), true),
            Observation::MergeEnded { files: None, .. } => ("the merge has failed".into(), true),
            Observation::MergeEnded { text, .. } => return text.map(|_| ("merged".into(), true)),
            Observation::ItemAdded { by, key, .. } => (format!("{} adds {key}", truncate(by, 40)), false),
            Observation::ItemsDropped { by, keys, .. } => (
                format!("{} drops {}", truncate(by, 40), truncate(&keys.join(", "), 200)),
                false,
            ),
            Observation::ItemBudgetRaised { by, more, .. } => {
                (format!("{} adds {more} to its budget", truncate(by, 40)), false)
            }
            Observation::RevisionRead {
                found: Ok(revision), ..
            } => (format!("reads {} of {}", revision.id(), revision.agent), true),
            Observation::RevisionRead { .. } => ("finds no usable revision".into(), true),
            Observation::RegistryUpdated { event } => {
                (format!("the registry has the change of event {event}"), true)
            }
            Observation::EditedMeanwhile { .. } => ("the files changed meanwhile".into(), false),
            Observation::CallConfined { confinement, .. } => {
                let denials = confinement
                    .denials
                    .iter()
                    .map(|denial| truncate(&denial.to_string(), 400));
                let denials = Vec::from_iter(denials).join("; and ");
                return (!denials.is_empty()).then(|| (format!("the sandbox {denials}"), false));
            }
            Observation::ChangeInspected { inspection }
            | Observation::WorktreeInspected { inspection, .. } => {
                let protected = inspection
                    .protected
                    .keys()
                    .map(|path| format!("{path:?} is protected"));
                let found =
                    Vec::from_iter(protected.chain(inspection.weakened_tests.iter().cloned())).join("; ");
                return (!found.is_empty())
                    .then(|| (format!("in the run's change: {}", truncate(&found, 400)), false));
            }
            Observation::AgentReported { report, .. } => {
                let mut words = format!("the agent was {}", truncate(&report.agent, 80));
                if !report.denied_tools.is_empty() {
                    words += &format!(
                        ", and its program denied it: {}",
                        truncate(&report.denied_tools.join("; "), 400)
                    );
                }
                (words, false)
            }
            Observation::CrashLimitSet { .. }
            | Observation::ResultPicked { .. }
            | Observation::FaultNamed { .. } => return None,
            Observation::PatchApplied { name, .. } => {
                (format!("takes the patch {:?}", truncate(name, 80)), false)
            }
            Observation::LeadContinued { function, .. } => {
                (format!("asks to continue as new, as {function}"), true)
            }
            Observation::RetryRequested { by } => (format!("{} reopens the run", truncate(by, 40)), false),
            Observation::DeletionBegan {} => ("the run's deletion begins".to_owned(), false),
            Observation::KillRequested { by } => (
                format!("{} ends the run without a clean-up", truncate(by, 40)),
                false,
            ),
            Observation::ProgressReported { .. } => ("reports its progress".into(), true),
            Observation::StreamItemAdded { stream, .. } => {
                (format!("emits to {:?}", truncate(stream, 80)), true)
            }
            Observation::UsageReported { usage, .. } => {
                let cost = usage
                    .cost_micros
                    .map(|cost| format!(", for {}", gatefold_core::Resource::Usd.write(cost)))
                    .unwrap_or_default();
                (
                    format!(
                        "has used {} tokens in and {} out{cost}",
                        usage.input_tokens.saturating_add(usage.cached_tokens),
                        usage.output_tokens
                    ),
                    false,
                )
            }
            Observation::RunQueued { queue, priority } => (
                format!(
                    "waits in the queue {:?} with priority {priority}",
                    truncate(queue, 80)
                ),
                false,
            ),
            Observation::BranchChosen { branch } => (
                format!(
                    "the run's change goes on the branch {}, after {:.12}",
                    truncate(&branch.name, 80),
                    branch.commit
                ),
                false,
            ),
            Observation::CommitChecked { check } => {
                let text = match (check.repeated.last(), check.failure) {
                    (None, _) => "the commit needs no further check".to_owned(),
                    (Some(last), Some(_)) => {
                        format!("{} does not pass on the commit's files alone", last.label())
                    }
                    (Some(_), None) => {
                        let checks = Vec::from_iter(check.repeated.iter().map(|at| at.label()));
                        format!("the commit's files alone have passed {}", checks.join(", "))
                    }
                };
                (text, false)
            }
            Observation::BranchMoved { to } if to.left_out.is_empty() => {
                (format!("the branch is at {:.12}", to.commit), false)
            }
            Observation::BranchMoved { to } => (
                format!(
                    "the branch is at {:.12}, which leaves out {}",
                    to.commit,
                    crate::text::list_paths(&to.left_out)
                ),
                false,
            ),
            Observation::RunFollows { earlier } => {
                (format!("the run follows up on run {}", earlier.run), false)
            }
            Observation::HistoryInherited { history } => {
                let phase = truncate(&history.objections.last()?.phase, 100);
                (
                    format!("in that run, {phase} objected to a version of the change"),
                    false,
                )
            }
            Observation::FollowUpStarted { by, run } => (
                format!("{} follows this up with run {run}", truncate(by, 40)),
                false,
            ),
            Observation::ModeReplaced { by, changes, .. } => (
                format!(
                    "{} edits the mode: {}",
                    truncate(by, 40),
                    truncate(&crate::views::mode_changes::lines(changes).join("; "), 400)
                ),
                false,
            ),
            Observation::ResponseSigned { wait, .. } => (format!("the response to {wait} is signed"), false),
            Observation::RunAdmitted { .. } => ("its queue lets it start".into(), false),
            Observation::RunLabelled { labels } => (
                format!(
                    "has the labels {}",
                    truncate(&format!("{labels:?}"), EXCERPT_CHARS)
                ),
                false,
            ),
            Observation::DelaysEnded { by } => (format!("{} has it try again now", truncate(by, 40)), false),
            Observation::FilesLeftOut { paths, .. } => {
                let paths = truncate(&paths.join(", "), EXCERPT_CHARS);
                (
                    format!(
                        "left out of the commit, as a check's output, files of yours or credentials: {paths}"
                    ),
                    false,
                )
            }
            Observation::ApplyBegan { by, .. } => (
                format!("{} begins to apply the run's change", truncate(by, 40)),
                false,
            ),
            Observation::ApplyEnded { .. } => ("the change is applied".into(), false),
            Observation::ArtifactEdited { by, name, .. } => (
                format!(
                    "{} has edited {}, and the run goes on with that",
                    truncate(by, 40),
                    truncate(name, 80)
                ),
                false,
            ),
            Observation::OnceCallsInherited { calls } => {
                let phases = Vec::from_iter(calls.iter().map(|call| call.phase.as_str())).join(", ");
                (
                    format!(
                        "these `once` calls have begun in a related run: {}",
                        truncate(&phases, EXCERPT_CHARS)
                    ),
                    false,
                )
            }
            Observation::RunMoved { by, queue, .. } => (
                format!(
                    "{} moves the run to the {}",
                    truncate(by, 40),
                    truncate(queue, 80)
                ),
                false,
            ),
            Observation::TaskAsked {
                work: Work::Step { .. },
                ..
            } => ("starts with".into(), true),
            Observation::TaskAsked {
                work: Work::Child { function, run, .. },
                ..
            } => (format!("starts the run {run} of `{function}` with"), true),
            Observation::ToolCalled { tool, .. } => (
                format!("calls {}", tool.map_or("an unknown tool", |tool| tool.name())),
                true,
            ),
            Observation::GrantRevoked { by, grant } => {
                (format!("{} revokes {grant}", truncate(by, 40)), false)
            }
            Observation::LeadReturned { failed, .. } => {
                (if *failed { "fails" } else { "returns" }.into(), true)
            }
            Observation::SignalSent { name, .. } => {
                (format!("the signal `{}` comes", truncate(name, 60)), true)
            }
            Observation::ChildEnded { run, end, .. } => (format!("the run {run} has ended as {end}"), true),
            Observation::ParentNamed { run, task } => {
                (format!("it is {} of the run {run}", task.label()), false)
            }
            Observation::RunForked {
                parent,
                parent_seq,
                by,
                other_mode,
                other_inputs,
                ..
            } => {
                let mut words = format!(
                    "{} forks this run from run {parent}, after its event {parent_seq}",
                    truncate(by, 40)
                );
                if *other_mode {
                    words += ", under another mode";
                }
                words.extend(other_inputs.iter().map(|name| format!(", with another `{name}`")));
                (words + "; all before this happened there", false)
            }
            Observation::CallEnded {
                attempt,
                reused: Some((run, seq)),
                ..
            } => {
                self.calls_began.remove(&attempt.at);
                (
                    format!("no call is made: the cache has the result, from event {seq} of run {run}"),
                    true,
                )
            }
            Observation::CallEnded {
                attempt,
                ending,
                adopted,
                millis,
                ..
            } => {
                let began = self.calls_began.remove(&attempt.at);
                let took = match began {
                    Some(began) if !adopted => format!(" after {}", format_duration(now.since(began))),
                    None if !adopted && *millis > 0 => {
                        format!(" after {}", format_duration(Duration::from_millis(*millis)))
                    }
                    _ => String::new(),
                };
                let adopted = if *adopted {
                    " (adopted from before the restart)"
                } else {
                    ""
                };
                let words = match ending {
                    Ending::Exited { status, .. } => format!("exited with {status}{took}{adopted}"),
                    Ending::Failed { failure, .. } => {
                        format!("attempt {} {}{took}", attempt.attempt, failed(*failure))
                    }
                    _ if attempt.at.task().is_some() && attempt.at.phase() == Work::STEP => {
                        format!("returned{took}")
                    }
                    _ => format!("replied{took}{adopted}"),
                };
                (words, ending.has_run())
            }
            Observation::PersonResponded {
                wait, by, response, ..
            } => {
                *at = self.waits.remove(wait);
                (
                    format!("{} {} ({wait})", truncate(by, 40), responded(response)),
                    true,
                )
            }
            Observation::Told { by, .. } => (format!("{} tells the next agents", truncate(by, 40)), true),
            Observation::BudgetRaised { by, more } => {
                (format!("{} raises the budget by {more}", truncate(by, 40)), false)
            }
            Observation::CommitEnded {
                result: Committed::As(commit),
                ..
            } => (format!("committed as {commit:.12}"), false),
            Observation::CommitEnded {
                result: Committed::TreeChanged,
                ..
            } => ("not committed, since the files have changed".into(), false),
            Observation::CommitEnded { .. } => ("could not be committed".into(), true),
            Observation::HostChanged { by, to: Some(to) } => (
                format!(
                    "{} binds the run to the conversation {} ({})",
                    truncate(by, 40),
                    truncate(&to.session, 40),
                    to.host
                ),
                false,
            ),
            Observation::ReopenRequested { by } => (format!("{} reopens the run", truncate(by, 40)), false),
            Observation::HostChanged { by, .. } => (format!("{} unbinds the run", truncate(by, 40)), false),
            Observation::ToolRequested { request, .. } => (requested(&request.tool), true),
            Observation::AsideEnded { failed, .. } => (
                format!(
                    "a subagent outside the phases {}",
                    if *failed { "failed" } else { "replied" }
                ),
                true,
            ),
            Observation::ArtifactSubmitted { .. } => ("the parent hands in a text".into(), true),
            Observation::CancelRequested { by } => (format!("{} cancels the run", truncate(by, 40)), false),
            Observation::RunStarted { .. }
            | Observation::PhasePrepared { .. }
            | Observation::TimerFired { .. }
            | Observation::EndRequested { .. }
            | Observation::CheckpointsSet { .. }
            | Observation::OrderLeft { .. }
            | Observation::FilesCollected { .. }
            | Observation::TaskDropped { .. }
            | Observation::LeadWaited { .. }
            | Observation::LeadStalled { .. }
            | Observation::ChildTold { .. }
            | Observation::ParentInformed { .. }
            | Observation::ValueRefused { .. }
            | Observation::TaskAsked { .. } => return None,
        })
    }
}

fn requested(tool: &Tool) -> String {
    match tool {
        Tool::Subagents(names) => format!("the parent calls {}", truncate(&names.join(", "), 60)),
        Tool::Script => "the parent runs a script of subagents".into(),
        _ => "an agent tries a tool".into(),
    }
}

fn failed(failure: CallFailure) -> &'static str {
    match failure {
        CallFailure::Timeout => "timed out",
        CallFailure::Interrupted => "was interrupted",
        CallFailure::NeverStarted => "never began",
        CallFailure::RateLimited { .. } => "met a rate limit",
        CallFailure::LoggedOut => "could not use the agent",
        CallFailure::Unusable => "met an obstacle that needs you",
        CallFailure::Held => "was held before it began",
        CallFailure::Outage => "met an outage",
        CallFailure::ConversationLost => "could not continue its conversation",
        CallFailure::OverBudget => "was stopped at the budget",
        CallFailure::OverShare => "was stopped at its share of the budget",
        _ => "failed",
    }
}

fn responded(response: &Response) -> String {
    match response {
        Response::Decide { outcome } => format!("decides `{outcome}`"),
        Response::Answer => "answers".into(),
        Response::Extend { rounds } => format!("allows {} more", counted(*rounds, "round")),
        Response::Retry => "asks for a retry".into(),
        Response::Settle { outcome } => format!("overrides it as `{outcome}`"),
        _ => "responds".into(),
    }
}
