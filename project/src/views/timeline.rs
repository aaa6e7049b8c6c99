//! A run's events in words.

use std::collections::BTreeMap;
use std::time::Duration;

use gatefold::Entry;
use gatefold_core::{
    Address, Cause, Committed, Decision, Delay, Ending, Fact, Failure as CallFailure, Hash, MergeSource,
    Observation, Origin, Outcome, Preparation, Response, RunId, Staleness, Time, Tool, Tree, WaitId,
    WaitKind, Work,
};

use crate::Result;
use crate::context::Project;
use crate::text::{counted, format_duration, local_time, truncate};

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

    /// The words, and whether the start of the event's text follows them.
    fn observation(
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
            Observation::FollowUpStarted { by, run } => (
                format!("{} follows this up with run {run}", truncate(by, 40)),
                false,
            ),
            Observation::ModeReplaced { by, changes, .. } => (
                format!(
                    "{} edits the mode: {}",
                    truncate(by, 40),
                    truncate(&super::mode_changes::lines(changes).join("; "), 400)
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
                    format!("left out of the commit, as untracked files of yours or as credentials: {paths}"),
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
                        "these `once` calls have begun in the parent: {}",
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

    fn decision(&mut self, decision: &Decision, now: Time) -> Option<(String, bool)> {
        let words = match decision {
            Decision::ModeEntered { at, mode, .. } if at.is_root() => {
                return Some((
                    format!("run {} of `{mode}` begins on {}", self.run, local_time(now, "%F")),
                    true,
                ));
            }
            Decision::PhaseEntered {
                origin: Origin::Route { from, outcome },
                ..
            } => {
                format!("entered, since `{from}` gave `{outcome}`")
            }
            Decision::PhaseEntered {
                origin: Origin::Parent,
                ..
            } => "entered, since the parent left the order".into(),
            Decision::PhaseEntered {
                at,
                origin: Origin::Required { by },
                ..
            } if by == at.phase() => "entered again, since not all of it passed on the present files".into(),
            Decision::FannedOut {
                parts, concurrency, ..
            } => {
                format!("{}, {concurrency} at a time", counted(parts.len() as u64, "part"))
            }
            Decision::ToolDenied { because, .. } => {
                format!("denied, since {}", truncate(&because.to_string(), 160))
            }
            Decision::TaskOpened {
                work: Work::Role { .. },
                ..
            } => return Some(("is spawned".into(), true)),
            Decision::TaskOpened {
                work: Work::Installed { revision, .. },
                ..
            } => format!("is {} of {}", revision.id(), revision.agent),
            Decision::RegistryChangeDue { change, .. } => {
                format!("tells the registry that {}", truncate(&change.to_string(), 200))
            }
            Decision::NoteStored { note, .. } => {
                format!("stores the note {:?} for this run", truncate(&note.key, 80))
            }
            Decision::MessageQueued { to, .. } => format!("sends a message to {}", to.label()),
            Decision::TaskReused { task, .. } => format!("gets {}, which exists", task.label()),
            Decision::AgentSetAside { agent, until, .. } => {
                format!(
                    "{} is set aside for {}",
                    truncate(agent, 80),
                    format_duration(until.since(now))
                )
            }
            Decision::CleanUpBegan { .. } => "the function is told to clean up".into(),
            Decision::TaskReopened { .. } => "is open again".into(),
            Decision::RunContinued { function, .. } => format!("the run continues as new, as {function}"),
            Decision::TaskForced { .. } => "is forced to end by its lead".into(),
            Decision::BundleBuilt { bundle, files, .. } => {
                format!("built {bundle}, of {}", counted(files.len() as u64, "file"))
            }
            Decision::LeadYielded { .. } => "waits for its tasks".into(),
            Decision::LeadCircles { .. } => "is stopped, since it keeps repeating itself".into(),
            Decision::Granted { grant, .. } => format!("{grant} is granted"),
            Decision::ToolRefused { because, .. } => format!("refused, since {because}"),
            Decision::EvidenceRefused {
                required, because, ..
            } => {
                format!("held back, since `{required}` {}", stale(*because))
            }
            Decision::CallStarted {
                attempt, role, round, ..
            } => {
                self.calls_began.insert(attempt.at.clone(), now);
                let who = match (role, attempt.at.task()) {
                    (Some(role), _) => format!("{role} is asked"),
                    (_, Some(_)) if attempt.attempt == 1 => return None,
                    (_, Some(_)) => "starts again".to_owned(),
                    _ => "the command starts".to_owned(),
                };
                let counts = [
                    ("round", *round),
                    ("turn", attempt.turn),
                    ("attempt", attempt.attempt),
                ];
                counts
                    .iter()
                    .filter(|(_, count)| *count > 1)
                    .fold(who, |words, (what, count)| format!("{words}, {what} {count}"))
            }
            Decision::RetryScheduled {
                delay: Some((delay, until)),
                ..
            } => {
                let why = match delay {
                    Delay::RateLimit => "waits out the rate limit for",
                    Delay::Outage => "waits out the outage for",
                    Delay::Poll => "looks again in",
                    Delay::BackOff => "tries again in",
                };
                format!("{why} {}", format_duration(until.since(now)))
            }
            Decision::RepairRequested { problem, .. } => format!("the reply is sent back, since {problem}"),
            Decision::OutcomeReached { outcome, .. } => {
                return Some((reached(outcome)?, outcome.cause == Cause::Template));
            }
            Decision::ArtifactWritten { name, .. } => format!("wrote {name}"),
            Decision::ArtifactSetAside { name, to, .. } => format!("keeps the earlier {name} as {to}"),
            Decision::EvidenceVoided { .. } => {
                "has been edited, so its pass no longer satisfies `requires`".into()
            }
            Decision::RuleBroken { rule } => format!(
                "the files have not passed, since they break the rule: {}",
                truncate(rule, 200)
            ),
            Decision::LastCommitDue { .. } | Decision::ModeAdopted { .. } => return None,
            Decision::WorktreeOpened { base: Some(base), .. } => {
                format!("begins in a worktree at {:.12}", base.commit)
            }
            Decision::WorktreeOpened { .. } => "begins in a worktree".into(),
            Decision::PartDropped { .. } => "is dropped".into(),
            Decision::MergeQueued { .. } => "waits in the merge queue".into(),
            Decision::MergeRequested { request, .. } => match &request.source {
                MergeSource::Branch(tip) => format!("merges the branch at {:.12}", tip.commit),
                MergeSource::Part { at, .. } => {
                    format!("merges the change of {}", truncate(&at.label(), 200))
                }
            },
            Decision::ResultKept { .. } => "is not done again, since its earlier result stands".into(),
            Decision::EvidenceCarried { .. } => {
                "changed only its own caches and reports, which voids no evidence".into()
            }
            Decision::CallRepeated { .. } => "runs again, since files changed while it ran".into(),
            Decision::RoundsExhausted { cap, .. } => format!("has used its {}", counted(*cap, "round")),
            Decision::WaitOpened {
                at,
                wait,
                kind,
                deadline,
                ..
            } => {
                self.waits.insert(*wait, at.clone());
                let is_quoted = matches!(kind, WaitKind::Approval | WaitKind::Question | WaitKind::Stalled);
                match kind {
                    WaitKind::Sleep => {
                        format!(
                            "sleeps for {}",
                            format_duration(deadline.unwrap_or(now).since(now))
                        )
                    }
                    WaitKind::Signal => "waits for a signal".into(),
                    WaitKind::Child => return None,
                    _ => return Some((format!("waits for a person ({wait}, {kind})"), is_quoted)),
                }
            }
            Decision::RunEnded { end } => format!("the run has ended: {end}"),
            Decision::ModeEnded { .. }
            | Decision::HeldForApproval { .. }
            | Decision::PhaseLeft { .. }
            | Decision::CapRaised { .. }
            | Decision::WaitExpired { .. }
            | Decision::CallReopened { .. }
            | Decision::RunReady { .. }
            | Decision::WaitLifted { .. }
            | Decision::CommitRequested { .. }
            | Decision::CallOffered { .. }
            | Decision::CallDelegated { .. }
            | Decision::PartEnded { .. }
            | Decision::WorktreesPlanned { .. }
            | Decision::PartReady { .. }
            | Decision::MergeDequeued { .. }
            | Decision::MergeQueueLeft { .. }
            | Decision::RevisionPinned { .. }
            | Decision::PartsEnded { .. }
            | Decision::CallQueued { .. }
            | Decision::CallDequeued { .. }
            | Decision::TurnKept { .. }
            | Decision::SourcesRead { .. }
            | Decision::PartsAbandoned { .. }
            | Decision::LeadBegan { .. }
            | Decision::TaskStopping { .. }
            | Decision::TaskEnded { .. }
            | Decision::SignalTaken { .. }
            | Decision::TaskBegan { .. }
            | Decision::TasksSeen { .. }
            | Decision::LeadWoken { .. }
            | Decision::ModeEntered { .. }
            | Decision::PhaseEntered { .. }
            | Decision::TaskOpened { .. }
            | Decision::RetryScheduled { .. } => return None,
        };
        Some((words, false))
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
        CallFailure::LoggedOut | CallFailure::Unusable => "could not use the agent",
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

fn stale(because: Staleness) -> &'static str {
    match because {
        Staleness::TreeChanged => "passed on other files than these",
        Staleness::Overridden => "was settled by an override",
        _ => "has not passed",
    }
}

pub fn cause(cause: Cause) -> Option<String> {
    Some(match cause {
        Cause::Marker { line } => format!("line {line} of the reply"),
        Cause::Unreadable(problem) => format!("the reply is unreadable: {problem}"),
        Cause::Deadline => "its time has passed".into(),
        Cause::Dropped => "it was given up".into(),
        Cause::Forced => "its lead forced it".into(),
        Cause::Condition => "its condition is false".into(),
        Cause::Template => "it could not be prepared".into(),
        Cause::Attempts => "no attempts are left".into(),
        Cause::ForbiddenWrite => "files changed during a call without write tools".into(),
        Cause::Veto => "the gate's veto holds".into(),
        Cause::Parts { .. } => "its parts have ended".into(),
        Cause::Override => "an override".into(),
        _ => return None,
    })
}

fn reached(outcome: &Outcome) -> Option<String> {
    // An outcome without a cap adds nothing to the reply or write that was already shown.
    if matches!(
        outcome.cause,
        Cause::Reply | Cause::Written | Cause::Returned | Cause::ChildRun
    ) && outcome.cap.is_none()
    {
        return None;
    }
    let round = outcome
        .round
        .zip(outcome.cap)
        .map(|(round, cap)| format!(" in round {round} of {cap}"));
    let tree = match &outcome.tree {
        Some(Tree::Git(hash)) if outcome.passed && outcome.cause != Cause::NestedMode => {
            Some(format!("tree {hash:.8}"))
        }
        _ => None,
    };
    let grounds = cause(outcome.cause)
        .into_iter()
        .chain(tree)
        .collect::<Vec<_>>()
        .join(", ");
    let grounds = if grounds.is_empty() {
        grounds
    } else {
        format!(" ({grounds})")
    };
    Some(format!(
        "→ {}{}{grounds}",
        outcome.name,
        round.unwrap_or_default()
    ))
}
