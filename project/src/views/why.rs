//! Why an event happened, in words and as JSON.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold::internal::{Quote, Reason};
use gatefold_core::{Cause, Decision, Ending, Fact, Observation, Preparation, RunId, State, Tree};
use serde::Serialize;

use crate::Result;
use crate::context::Project;
use crate::text::truncate;
use crate::views::confinement::ConfinementView;
use crate::views::timeline::EventFormatter;
use crate::views::{tasks, timeline};

const SHOWN_CAUSES: usize = 40;
const QUOTED_CHARS: usize = 200;

#[derive(Serialize)]
pub struct WhyView {
    run: RunId,
    tree: Option<String>,
    subject: Link,
    /// The latest first.
    causes: Vec<Link>,
    /// The tasks that leads had opened by then.
    tasks: Vec<tasks::Task>,
    sandbox: ConfinementView,
}

#[derive(Serialize)]
struct Link {
    seq: u64,
    time: String,
    phase: Option<String>,
    words: String,
    outcome: Option<String>,
    /// The event with the reply, the exit status or the response that it follows from.
    observed: u64,
    quote: Option<Quote>,
    /// The person who decided it.
    by: Option<String>,
    /// Their remark, answer or reason, or why the last attempt failed.
    remark: Option<String>,
    /// For a `retry`, why the run had paused.
    paused_for: Option<String>,
    overridden: bool,
    tree: Option<String>,
    evidence: bool,
    /// Whether its tree is the subject's. Null unless both have one.
    same_files: Option<bool>,
}

fn git(tree: Option<&Tree>) -> Option<String> {
    if let Some(Tree::Git(hash)) = tree {
        Some(hash.clone())
    } else {
        None
    }
}

impl WhyView {
    pub async fn of(project: &Project, id: &RunId, history: &[Entry], seq: u64) -> Result<Self> {
        let explanation = project.engine.explain(id, seq).await?;
        let mut formatter = EventFormatter::new(project, id.clone());
        let mut words: BTreeMap<_, _> = history
            .iter()
            .filter_map(|entry| Some((entry.head.seq, formatter.sentence(entry)?.words)))
            .collect();
        let tree = git(explanation.tree.as_ref());
        let mut links = Vec::new();
        for reason in [explanation.subject].into_iter().chain(explanation.reasons) {
            let own_words = words.remove(&reason.entry.head.seq);
            let mut link = Link::of(project, id, reason, own_words).await?;
            if let (Some(own), Some(subjects)) = (&link.tree, &tree) {
                link.same_files = Some(own == subjects);
            }
            links.push(link);
        }
        let mut state = State::default();
        for entry in &history[..seq as usize] {
            state.evolve(&entry.event);
        }
        Ok(Self {
            sandbox: ConfinementView::of(&state.sandbox),
            run: id.clone(),
            tree,
            subject: links.remove(0),
            causes: links,
            tasks: tasks::tasks(project, id, &history[..seq as usize]).await?,
        })
    }

    pub fn to_text(&self) -> String {
        let files = self
            .tree
            .as_ref()
            .map(|tree| format!(", with the files at tree {tree:.12}"))
            .unwrap_or_default();
        let mut text = format!(
            "Event {} of run {}, at {}{files}:\n{}",
            self.subject.seq,
            self.run,
            self.subject.time,
            self.subject.in_full()
        );
        let evidence: Vec<_> = self.causes.iter().filter(|link| link.evidence).collect();
        let sections = [
            (
                "Evidence (the latest verdict of each gate, command and approval):",
                evidence.iter().map(|link| link.in_full()).collect::<Vec<_>>(),
            ),
            ("Delegated tasks:", tasks::lines(&self.tasks)),
            (
                "The events that led here, latest first:",
                self.causes
                    .iter()
                    .map(|link| {
                        if link.evidence {
                            link.headline()
                        } else {
                            link.in_full()
                        }
                    })
                    .collect(),
            ),
        ];
        for (title, links) in sections.into_iter().filter(|(_, links)| !links.is_empty()) {
            text += &format!("\n{title}\n{}", links[..links.len().min(SHOWN_CAUSES)].concat());
            if let more @ 1.. = links.len().saturating_sub(SHOWN_CAUSES) {
                text += &format!("      and {more} more, which --json lists\n");
            }
        }
        if self.sandbox.has_unconfined_calls() {
            text += &format!("\nSandbox: {}.\n", self.sandbox.summary().unwrap_or_default());
        }
        text
    }
}

impl Link {
    async fn of(project: &Project, id: &RunId, reason: Reason, told: Option<String>) -> Result<Self> {
        let Reason {
            entry,
            at,
            observed,
            quote,
            paused_for,
            is_evidence,
            tree,
            ..
        } = reason;
        let outcome = match &entry.event.fact {
            Fact::Decided(Decision::OutcomeReached { outcome, .. }) => Some(outcome),
            _ => None,
        };
        let is_persons = outcome.map_or(entry.head == observed.head, |outcome| {
            matches!(outcome.cause, Cause::Person | Cause::Override)
        });
        let (by, text) = match &observed.event.fact {
            Fact::Observed(Observation::PersonResponded { by, text, .. }) if is_persons => {
                (Some(by.clone()), *text)
            }
            Fact::Observed(Observation::Told { by, text }) if is_persons => (Some(by.clone()), Some(*text)),
            Fact::Observed(Observation::RunStarted { goal, .. }) if is_persons => (None, Some(*goal)),
            Fact::Observed(
                Observation::CallEnded {
                    ending: Ending::Failed { detail: why, .. },
                    ..
                }
                | Observation::PhasePrepared {
                    preparation: Preparation::Failed { error: why },
                    ..
                },
            ) if outcome.is_some() => (None, Some(*why)),
            _ => (None, None),
        };
        let words = match (outcome, &entry.event.fact) {
            (Some(outcome), _) => {
                let mut words = format!("gave `{}`", outcome.name);
                if let (Some(round), Some(cap)) = (outcome.round, outcome.cap) {
                    words += &format!(" in round {round} of {cap}");
                }
                let grounds = match (outcome.cause, &by) {
                    (Cause::Override, Some(by)) => Some(format!("an override by {}", truncate(by, 40))),
                    (_, Some(by)) => Some(format!("{} said so at {}", truncate(by, 40), entry.event.time)),
                    (Cause::Exit { status }, _) => Some(format!(
                        "the command exited with {status} in event {}",
                        observed.head.seq
                    )),
                    (Cause::Marker { .. }, _) => None,
                    (Cause::Veto, _) => Some(format!(
                        "the gate's veto holds for the reply in event {}",
                        observed.head.seq
                    )),
                    _ if outcome.overridden => Some("with an override inside it".to_owned()),
                    (cause, _) => timeline::cause(cause),
                };
                words + &grounds.map(|grounds| format!(": {grounds}")).unwrap_or_default()
            }
            (_, Fact::Observed(Observation::RunStarted { .. })) => "the run began with this goal".to_owned(),
            _ => told.unwrap_or_else(|| timeline::kind(&entry.event.fact).replace('_', " ")),
        };
        let read = async |text| match text {
            Some(text) => project.text(id, text).await.map(Some),
            None => Ok(None),
        };
        Ok(Self {
            seq: entry.head.seq,
            time: entry.event.time.to_string(),
            phase: at.map(|at| at.label()),
            words,
            outcome: outcome.map(|outcome| outcome.name.clone()),
            observed: observed.head.seq,
            quote,
            by,
            remark: read(text).await?,
            paused_for: read(paused_for).await?,
            overridden: outcome.is_some_and(|outcome| outcome.overridden),
            tree: git(tree.as_ref()),
            evidence: is_evidence,
            same_files: None,
        })
    }

    fn headline(&self) -> String {
        let phase = self
            .phase
            .as_ref()
            .map(|phase| format!("{} ", truncate(phase, 100)))
            .unwrap_or_default();
        format!("{:>4}  {phase}{}\n", self.seq, self.words)
    }

    fn in_full(&self) -> String {
        let quote = self.quote.iter().map(|quote| {
            format!(
                "line {} of the reply in event {}: {}",
                quote.line,
                self.observed,
                truncate(&quote.text, QUOTED_CHARS)
            )
        });
        let remark = self
            .remark
            .iter()
            .map(|remark| format!("\"{}\"", truncate(remark, QUOTED_CHARS)));
        let paused_for = self
            .paused_for
            .iter()
            .map(|why| format!("it had paused: {}", truncate(why, QUOTED_CHARS)));
        let comparison = match self.same_files {
            Some(true) => ", the same files",
            Some(false) => ", NOT the same files",
            None => "",
        };
        let tree = self.tree.iter().filter(|_| self.evidence);
        let tree = tree.map(|tree| format!("on tree {tree:.12}{comparison}"));
        quote
            .chain(paused_for)
            .chain(remark)
            .chain(tree)
            .fold(self.headline(), |text, line| format!("{text}        {line}\n"))
    }
}
