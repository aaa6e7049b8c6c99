//! What each agent, command and person of a run has said, in order. Summaries and proofs are made from this.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gatefold::Entry;
use gatefold::internal::Run;
use gatefold_core::{
    Address, Cause, Decision, EarlierObjection, Fact, Hash, Kind, LoggedVerdict, Observation, Outcome, RunId,
    State, Tree, UsageTotal, WaitId, Workflow, variable_name,
};

use crate::Result;
use crate::context::Project;
use crate::views::spending::add_growth;

/// The input by which a mode takes the project's check.
pub(crate) const CHECK_INPUT: &str = "check";

pub(crate) struct Record {
    pub(crate) run: Run,
    pub(crate) history: Vec<Entry>,
    pub(crate) workflows: BTreeMap<Hash, Workflow>,
    pub(crate) results: Vec<Reached>,
    /// By path, in the order of their first calls.
    pub(crate) usage_by_phase: Vec<(String, UsageTotal)>,
    /// The hash of the event that opened each wait, and the signature of its response.
    asked: BTreeMap<WaitId, (Hash, Option<String>)>,
    /// Who has responded last, until the outcome of that.
    person: Option<Source>,
    has_written: bool,
    /// The indexes of the results that are about each tree.
    by_tree: HashMap<Tree, Vec<usize>>,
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
    pub(crate) fn is_evidence(&self) -> bool {
        self.is_about_work && self.is_verdict()
    }

    /// Unlike evidence, it may be from before the run's first write, as a review of an earlier run's change is.
    fn is_verdict(&self) -> bool {
        self.outcome.judges_files() && !matches!(self.source, Source::Publisher)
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
        let mut record = Self::unread(id);
        record.catch_up(project).await?;
        Ok(record)
    }

    pub(crate) fn unread(id: &RunId) -> Self {
        Self {
            run: Run::unread(id.clone()),
            history: Vec::new(),
            workflows: BTreeMap::new(),
            results: Vec::new(),
            usage_by_phase: Vec::new(),
            asked: BTreeMap::new(),
            person: None,
            has_written: false,
            by_tree: HashMap::new(),
        }
    }

    /// False if the run has been deleted, even if another has its id now.
    pub(crate) async fn is_of_stored_run(&self, project: &Project) -> Result<bool> {
        let Run { id, head, .. } = &self.run;
        let Some(before) = head.seq.checked_sub(1) else {
            return Ok(true);
        };
        let stored = project.engine.entries(id, before).await?;
        Ok(stored.first().is_some_and(|entry| entry.head == *head))
    }

    /// Adds the events that it lacks.
    pub(crate) async fn catch_up(&mut self, project: &Project) -> Result<()> {
        let id = self.run.id.clone();
        while let entries = project.engine.entries(&id, self.run.head.seq).await?
            && !entries.is_empty()
        {
            self.workflows
                .extend(project.engine.workflows(&id, &entries).await?);
            for entry in entries {
                self.note(project, &entry).await?;
                let before = self.run.state.usage;
                self.run.state.evolve(&entry.event);
                self.note_usage(entry.event.fact.address(), before);
                self.run.head = entry.head;
                self.history.push(entry);
            }
        }
        if self.history.is_empty() {
            return Err(gatefold::Error::UnknownRun(id).into());
        }
        Ok(())
    }

    /// The state is still that from before the event.
    async fn note(&mut self, project: &Project, entry: &Entry) -> Result<()> {
        let state = &self.run.state;
        match &entry.event.fact {
            Fact::Decided(Decision::WaitOpened { wait, .. }) => {
                _ = self.asked.insert(*wait, (entry.head.hash, None))
            }
            Fact::Observed(Observation::ResponseSigned { wait, signature }) => {
                self.asked.entry(*wait).or_default().1 = Some(signature.clone())
            }
            Fact::Observed(Observation::PersonResponded { wait, by, .. }) => {
                let (asked, signature) = self.asked.remove(wait).unwrap_or_default();
                self.person = Some(Source::Person {
                    by: by.clone(),
                    asked,
                    signature,
                });
            }
            Fact::Decided(Decision::CallStarted { writes: true, .. }) if !self.has_written => {
                self.has_written = true;
                self.results
                    .iter_mut()
                    .for_each(|result| result.is_about_work = false);
            }
            Fact::Decided(Decision::EvidenceCarried { at, from, to }) => {
                let about = self.by_tree.entry(from.clone()).or_default();
                let is_own =
                    |index: &mut usize| self.results[*index].worktree.as_ref() == state.worktree_key(at);
                let carried = Vec::from_iter(about.extract_if(.., is_own));
                for &index in &carried {
                    self.results[index].outcome.tree = Some(to.clone());
                }
                self.by_tree.entry(to.clone()).or_default().extend(carried);
            }
            Fact::Decided(Decision::OutcomeReached { at, outcome }) => {
                let source = match outcome.cause {
                    Cause::Person | Cause::Override => self.person.take(),
                    Cause::Parts { .. } | Cause::NestedMode => None,
                    _ if outcome.round.is_none() => None,
                    _ => call_of(project, &self.run, self.workflows.get(&state.definition), at).await?,
                };
                if let (Some(_), Some(tree)) = (&source, &outcome.tree) {
                    self.by_tree
                        .entry(tree.clone())
                        .or_default()
                        .push(self.results.len());
                }
                self.results.extend(source.map(|source| Reached {
                    seq: entry.head.seq,
                    at: at.clone(),
                    worktree: state.worktree_key(at).cloned(),
                    outcome: outcome.clone(),
                    source,
                    is_about_work: true,
                }));
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the difference of the run's total, so that the phases always add up to that.
    fn note_usage(&mut self, at: Option<&Address>, before: UsageTotal) {
        let after = self.run.state.usage;
        if after == before {
            return;
        }
        let path = at.map(Address::path).unwrap_or_default();
        let position = self
            .usage_by_phase
            .iter()
            .position(|(own, _)| *own == path)
            .unwrap_or_else(|| {
                self.usage_by_phase.push((path, UsageTotal::default()));
                self.usage_by_phase.len() - 1
            });
        add_growth(&mut self.usage_by_phase[position].1, before, after);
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
        let about = self
            .results
            .iter()
            .filter(|result| result.is_evidence() && result.outcome.git_tree() == Some(tree));
        let is_own = |result: &&Reached| result.worktree.as_ref() == worktree;
        // The run's files may be just those that a part has passed and handed on.
        let has_own = worktree.is_some() || about.clone().any(|result| is_own(&result));
        let about = about.filter(|result| !has_own || is_own(result));
        let mut latest = Vec::from_iter(
            BTreeMap::from_iter(about.map(|result| (result.at.label(), result))).into_values(),
        );
        latest.sort_by_key(|result| result.seq);
        latest
    }

    /// The latest verdict of each phase that came before `evidence` and has no part in it.
    pub(crate) fn evidence_on_earlier_files(&self, evidence: &[&Reached]) -> Vec<&Reached> {
        let Some(last) = evidence.last() else {
            return Vec::new();
        };
        let before = self.results.iter().take_while(|result| result.seq < last.seq);
        let before = before.filter(|result| result.is_evidence() && result.worktree == last.worktree);
        let mut latest = BTreeMap::from_iter(before.map(|result| (result.at.path(), result)));
        for result in evidence {
            latest.remove(&result.at.path());
        }
        let mut latest = Vec::from_iter(latest.into_values());
        latest.sort_by_key(|result| result.seq);
        latest
    }

    /// The phases that objected in an earlier run, and have given no verdict in this one.
    pub(crate) fn unanswered_objections(&self) -> BTreeSet<String> {
        let inherited = self.state().delivery.inherited_objections.iter();
        let mut phases = BTreeSet::from_iter(inherited.map(|objection| objection.phase.clone()));
        for result in self.results.iter().filter(|result| result.is_verdict()) {
            phases.remove(&result.at.label_across_runs());
        }
        phases
    }

    pub(crate) fn objections_for_follow_up(&self) -> Vec<EarlierObjection> {
        let verdicts = self.results.iter().filter(|result| result.is_verdict());
        let verdicts = Vec::from_iter(verdicts.map(|result| LoggedVerdict {
            at: &result.at,
            worktree: result.worktree.as_ref(),
            outcome: &result.outcome,
            is_about_work: result.is_about_work,
        }));
        self.state().objections_for_follow_up(&verdicts)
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
