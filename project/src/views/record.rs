//! What each agent, command and person of a run has said, in order. Summaries and proofs are made from this.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold::internal::Run;
use gatefold_core::{
    Address, Cause, Decision, Fact, Hash, Kind, Observation, Outcome, RunId, State, Tree, WaitId, Workflow,
    variable_name,
};

use crate::Result;
use crate::context::Project;

/// The input by which a mode takes the project's check.
pub(crate) const CHECK_INPUT: &str = "check";

pub(crate) struct Record {
    pub(crate) run: Run,
    pub(crate) history: Vec<Entry>,
    pub(crate) workflows: BTreeMap<Hash, Workflow>,
    pub(crate) results: Vec<Reached>,
}

/// An outcome that does not merely pass on those of inner phases.
pub(crate) struct Reached {
    pub(crate) seq: u64,
    pub(crate) at: Address,
    /// The key of the worktree whose files it is about, if not the run's own.
    pub(crate) worktree: Option<Address>,
    pub(crate) outcome: Outcome,
    pub(crate) source: Source,
    /// False before the first call with write tools, if the run has one.
    pub(crate) is_about_work: bool,
}

pub(crate) enum Source {
    /// An agent with write tools.
    Builder,
    /// An agent without them, and whether a gate has read its verdict.
    Reader { has_gate: bool },
    /// A command that judges the files. For the project's check, `command` is that input.
    Check { command: String, is_projects: bool },
    /// A command that acts on the world as the user.
    Publisher,
    /// `asked` is the hash of the event that asked them.
    Person {
        by: String,
        asked: Hash,
        signature: Option<String>,
    },
}

impl Reached {
    pub(crate) fn tree(&self) -> Option<&str> {
        match &self.outcome.tree {
            Some(Tree::Git(tree)) => Some(tree),
            _ => None,
        }
    }

    pub(crate) fn is_evidence(&self) -> bool {
        self.is_about_work && self.outcome.judges_files() && !matches!(self.source, Source::Publisher)
    }
}

/// Whether the command is the one that runs the project's check.
pub(crate) fn runs_check(command: &str) -> bool {
    let variable = format!("GATEFOLD_INPUT_{}", variable_name(CHECK_INPUT));
    command
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .any(|word| word == variable)
}

impl Record {
    pub(crate) async fn of(project: &Project, id: &RunId) -> Result<Self> {
        let history = project.engine.history(id).await?;
        let workflows = project.engine.workflows(id, &history).await?;
        let is_work = |entry: &&Entry| {
            matches!(
                entry.event.fact,
                Fact::Decided(Decision::CallStarted { writes: true, .. })
            )
        };
        let first_work = history.iter().find(is_work).map(|entry| entry.head.seq);
        let mut run = Run::unread(id.clone());
        let mut results: Vec<Reached> = Vec::new();
        let mut asked = BTreeMap::<WaitId, Hash>::new();
        let mut signatures = BTreeMap::new();
        let mut person = None;
        for entry in &history {
            match &entry.event.fact {
                Fact::Decided(Decision::WaitOpened { wait, .. }) => _ = asked.insert(*wait, entry.head.hash),
                Fact::Observed(Observation::ResponseSigned { wait, signature }) => {
                    _ = signatures.insert(*wait, signature.clone())
                }
                Fact::Observed(Observation::PersonResponded { wait, by, .. }) => {
                    person = Some(Source::Person {
                        by: by.clone(),
                        asked: asked.remove(wait).unwrap_or_default(),
                        signature: signatures.remove(wait),
                    })
                }
                Fact::Decided(Decision::EvidenceCarried { at, from, to }) => {
                    let trees = results
                        .iter_mut()
                        .filter(|result| result.worktree.as_ref() == run.state.worktree_key(at))
                        .flat_map(|result| &mut result.outcome.tree);
                    trees
                        .filter(|tree| *tree == from)
                        .for_each(|tree| *tree = to.clone());
                }
                Fact::Decided(Decision::OutcomeReached { at, outcome }) => {
                    let source = match outcome.cause {
                        Cause::Person | Cause::Override => person.take(),
                        Cause::Parts { .. } | Cause::NestedMode => None,
                        _ if outcome.round.is_none() => None,
                        _ => call_of(project, &run, workflows.get(&run.state.definition), at).await?,
                    };
                    let seq = entry.head.seq;
                    results.extend(source.map(|source| Reached {
                        seq,
                        at: at.clone(),
                        worktree: run.state.worktree_key(at).cloned(),
                        outcome: outcome.clone(),
                        source,
                        is_about_work: Some(seq) > first_work,
                    }));
                }
                _ => {}
            }
            run.state.evolve(&entry.event);
            run.head = entry.head;
        }
        Ok(Self {
            run,
            history,
            workflows,
            results,
        })
    }

    pub(crate) fn state(&self) -> &State {
        &self.run.state
    }

    /// Each phase's latest verdict on this snapshot, in the worktree that made `commit`, or else in the run's own files.
    pub(crate) fn evidence_for(&self, tree: &str, commit: Option<&String>) -> Vec<&Reached> {
        let mut worktrees = self.state().worktrees.iter();
        let worktree = worktrees
            .find(|(_, own)| commit.is_some_and(|commit| own.commits.contains(commit)))
            .map(|(key, _)| key);
        let about = self.results.iter().filter(|result| {
            result.is_evidence() && result.tree() == Some(tree) && result.worktree.as_ref() == worktree
        });
        let mut latest = Vec::from_iter(
            BTreeMap::from_iter(about.map(|result| (result.at.label(), result))).into_values(),
        );
        latest.sort_by_key(|result| result.seq);
        latest
    }

    pub(crate) async fn text_of(&self, project: &Project, result: &Reached) -> Result<String> {
        match result.outcome.text {
            Some(text) => project.text(&self.run.id, text).await,
            None => Ok(String::new()),
        }
    }
}

async fn call_of(
    project: &Project,
    run: &Run,
    workflow: Option<&Workflow>,
    at: &Address,
) -> Result<Option<Source>> {
    let Some(phase) = workflow.and_then(|workflow| workflow.phase(&run.state, at)) else {
        return Ok(None);
    };
    let check = run
        .state
        .scopes
        .get(&at.scope())
        .and_then(|scope| scope.inputs.get(CHECK_INPUT)?.text());
    Ok(Some(match (&phase.kind, check) {
        (Kind::Agent { .. }, _) if phase.changes_files() => Source::Builder,
        (Kind::Agent { gate, .. }, _) => Source::Reader {
            has_gate: gate.is_some(),
        },
        (Kind::Run { .. }, _) if phase.once || phase.as_user => Source::Publisher,
        (Kind::Run { command, .. }, Some(check)) if runs_check(command) => Source::Check {
            command: project.text(&run.id, check).await?,
            is_projects: true,
        },
        (Kind::Run { command, .. }, _) => Source::Check {
            command: command.clone(),
            is_projects: false,
        },
        _ => return Ok(None),
    }))
}
