//! Modes: what authors write ([`spec`]), and the checked form that the machine runs ([`Workflow`]).

mod compile;
mod evidence;
mod fan;
mod function;
mod gate;
mod graph;
mod inputs;
mod keys;
mod kinds;
mod lint;
mod phase;
mod problem;
mod role;
mod routes;
mod rules;
pub mod spec;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use evidence::{END, Phases, Ways};
pub(crate) use fan::Over;
pub use inputs::{InputError, InputValue, Inputs, variable_name};
pub(crate) use phase::{Cap, Requirement, Target};
pub use phase::{Kind, Phase};
pub use problem::Problem;
pub use role::Rights;
pub use routes::Route;
pub(crate) use rules::Reach;
pub use rules::Rule;
pub(crate) use spec::Shown;
pub use spec::Tools;

use crate::template::Templates;
use crate::{Address, Budget, Grant, Refusal, State, Text, suggest};

/// The outcomes that the engine itself gives.
pub mod outcome {
    pub const DONE: &str = "done";
    pub const PASS: &str = "pass";
    pub const FAIL: &str = "fail";
    pub const APPROVED: &str = "approved";
    pub const REJECTED: &str = "rejected";
    pub(crate) const ANSWERED: &str = "answered";
    pub(crate) const VETOED: &str = "vetoed";
    pub const FAILED: &str = "failed";
    pub const ERROR: &str = "error";
    pub const TIMEOUT: &str = "timeout";
    pub const SKIPPED: &str = "skipped";
    pub(crate) const EXHAUSTED: &str = "exhausted";
    pub const CANCELLED: &str = "cancelled";
    pub(crate) const CLARIFICATION_NEEDED: &str = "clarification_needed";
    pub(crate) const UNABLE_TO_EVALUATE: &str = "unable_to_evaluate";

    /// Whether the outcome judges the work. Only a verdict uses a round.
    pub(crate) fn is_verdict(outcome: &str) -> bool {
        ![ERROR, TIMEOUT, SKIPPED, EXHAUSTED].contains(&outcome)
    }
}

/// A valid mode and all that it nests, ready to run.
#[derive(Debug)]
pub struct Workflow {
    pinned: Text,
    root: String,
    modes: BTreeMap<String, Mode>,
    pub(crate) templates: Templates,
}

/// One mode of a [`Workflow`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Mode {
    /// Its key in the definition.
    pub key: String,
    pub description: String,
    pub inputs: BTreeMap<String, spec::InputSpec>,
    /// It holds only while this is the outermost mode.
    pub budget: Budget,
    secrets: BTreeSet<String>,
    /// In order, without the branches of a `parallel`.
    pub phases: Vec<Phase>,
    branches: BTreeMap<String, Phase>,
    pub rules: Vec<Rule>,
    positions: BTreeMap<String, usize>,
    /// The index of the first phase that is not `routed`.
    pub(crate) first: usize,
    reliance: evidence::Reliance,
}

#[doc(hidden)]
impl Workflow {
    /// Checks a definition, and stops at its first problem.
    pub fn new(definition: &spec::Definition) -> Result<Self, Problem> {
        let workflow = Self::compile(definition)?;
        lint::check_commands(definition)?;
        Ok(workflow)
    }

    /// Without the lints.
    fn compile(definition: &spec::Definition) -> Result<Self, Problem> {
        let (modes, templates) = compile::compile(definition)?;
        let pinned = Text::new(serde_json::to_string(definition).expect("a definition is plain data"));
        Ok(Self { pinned, root: definition.root.clone(), modes, templates })
    }

    /// Restores the workflow that a run pinned.
    pub fn from_pinned(pinned: Text) -> Result<Self, Problem> {
        if let Some(function) = Self::pinned_function(&pinned) {
            return function;
        }
        let definition = serde_json::from_str(pinned.as_str()).map_err(|error| {
            Problem::new(error.to_string(), "open the run with the version that started it")
        })?;
        Ok(Self { pinned, ..Self::compile(&definition)? })
    }

    /// None for a function.
    fn definition(&self) -> Option<spec::Definition> {
        serde_json::from_str(self.pinned.as_str()).ok()
    }

    /// Makes sure that each marker gate's agent is told the marker. A run does not need this: its first reply is
    /// sent back with the marker.
    pub fn check_prompts(&self) -> Result<(), Problem> {
        self.definition().as_ref().map_or(Ok(()), lint::check_prompts)
    }

    /// The whole definition as JSON. A run's first event names it.
    pub fn pinned(&self) -> &Text {
        &self.pinned
    }

    pub fn root(&self) -> &Mode {
        &self.modes[&self.root]
    }

    pub fn modes(&self) -> impl Iterator<Item = &Mode> {
        self.modes.values()
    }

    pub fn mode(&self, key: &str) -> Option<&Mode> {
        self.modes.get(key)
    }

    /// The phase that the visit `at` of a run in `state` belongs to.
    pub fn phase(&self, state: &State, at: &Address) -> Option<&Phase> {
        self.mode(&state.scopes.get(&at.scope())?.mode)?.phase(at.phase())
    }

    fn phases(&self) -> impl Iterator<Item = &Phase> {
        self.modes.values().flat_map(Mode::all_phases)
    }

    /// The roles that agents must play.
    pub fn roles(&self) -> BTreeSet<&str> {
        self.phases().filter_map(Phase::role).collect()
    }

    /// The names of the phases that have `once`.
    pub fn once_phases(&self) -> BTreeSet<&str> {
        self.phases().filter(|phase| phase.once).map(|phase| phase.name.as_str()).collect()
    }

    /// Whether any phase gives the role write tools.
    pub fn role_writes(&self, role: &str) -> bool {
        self.phases().any(|phase| phase.role() == Some(role) && phase.writes())
    }

    /// The environment variables whose values must never be stored.
    pub fn secrets(&self) -> BTreeSet<&str> {
        self.modes.values().flat_map(|mode| &mode.secrets).map(String::as_str).collect()
    }

    /// Those of each role.
    pub fn rights(&self) -> impl Iterator<Item = (&str, &Rights)> {
        self.phases()
            .filter(|phase| phase.is_task)
            .filter_map(|phase| Some((phase.name.as_str(), &**phase.rights.as_ref()?)))
    }

    /// The grants that hold for the agent of the visit `at`, and the variables that it must not be given.
    pub fn entitlements<'a>(&'a self, state: &'a State, at: &Address) -> (Vec<&'a Grant>, BTreeSet<&'a str>) {
        let phase = self.phase(state, at).filter(|phase| phase.role().is_some());
        let covers = |grant: &&Grant| {
            phase.and_then(|phase| phase.rights.as_ref()).is_some_and(|rights| rights.covers(grant))
        };
        let held = Vec::from_iter(state.grants().filter(covers));
        let guarded =
            phase.into_iter().flat_map(|_| self.rights()).flat_map(|(_, rights)| &rights.credentials);
        let withheld = guarded
            .filter(|name| !held.contains(&&Grant::Secret((*name).clone())))
            .map(String::as_str)
            .collect();
        (held, withheld)
    }

    /// The modes that a run can enter without a lead's choice.
    pub fn routed_modes(&self) -> Vec<&Mode> {
        let mut modes = vec![self.root()];
        let mut next = 0;
        while let Some(mode) = modes.get(next).copied() {
            for phase in mode.all_phases().filter(|phase| !phase.is_task) {
                if let Kind::Mode { key, .. } = &phase.kind
                    && modes.iter().all(|known| known.key != *key)
                {
                    modes.push(&self.modes[key]);
                }
            }
            next += 1;
        }
        modes
    }

    /// Each mode that plays a role, as a workflow of its own.
    pub fn spawned_modes(&self) -> Vec<Self> {
        let played = self.phases().filter(|phase| phase.is_task).filter_map(|phase| match &phase.kind {
            Kind::Mode { key, .. } => Some(key),
            _ => None,
        });
        let rooted_at =
            |key: &String| Self::compile(&spec::Definition::new(key.clone(), self.definition()?.modes)).ok();
        BTreeSet::from_iter(played).into_iter().filter_map(rooted_at).collect()
    }

    /// Makes sure that a path such as `outer/inner` leads to a phase.
    pub fn check_path(&self, path: &str) -> Result<(), Refusal> {
        let mut mode = Some(self.root());
        for name in path.split('/') {
            let Some(phase) = mode
                .and_then(|mode| mode.phase(name))
                .filter(|phase| phase.branch_of.is_none() && !phase.is_task)
            else {
                let known = mode.iter().flat_map(|mode| mode.positions.keys());
                return Err(Refusal::UnknownPhase { given: path.to_owned(), help: suggest(name, known) });
            };
            mode = if let Kind::Mode { key, .. } = &phase.kind { self.mode(key) } else { None };
        }
        Ok(())
    }

    /// Whether any phase makes a git commit.
    pub fn commits(&self) -> bool {
        self.phases().any(|phase| phase.commit.is_some())
    }

    /// Whether any phase is meant to change the workspace.
    pub fn writes(&self) -> bool {
        self.commits() || self.phases().any(Phase::writes)
    }
}

impl Mode {
    pub fn phase(&self, name: &str) -> Option<&Phase> {
        self.positions.get(name).map(|position| &self.phases[*position]).or_else(|| self.branches.get(name))
    }

    /// Its phases, and their branches.
    pub fn all_phases(&self) -> impl Iterator<Item = &Phase> {
        self.phases.iter().chain(self.branches.values())
    }

    /// Whether the input gives a phase its cap, its copies or its concurrency.
    pub fn counts_by(&self, input: &str) -> bool {
        self.all_phases()
            .flat_map(Phase::counts)
            .any(|count| matches!(count, Cap::Input(name) if name == input))
    }

    /// The `parallel` that `phase` is a branch of, or else the phase itself.
    pub(crate) fn whole_of<'m>(&'m self, phase: &'m Phase) -> &'m Phase {
        phase.branch_of.as_ref().and_then(|whole| self.phase(whole)).unwrap_or(phase)
    }

    /// The phases that carry out the tasks of `phase`, if it leads.
    pub fn tasks<'m>(&'m self, phase: &'m Phase) -> impl Iterator<Item = &'m Phase> {
        let spawns =
            |task: &Phase| phase.rights.as_ref().is_some_and(|rights| rights.spawns.contains(&task.name));
        self.branches.values().filter(move |task| matches!(phase.kind, Kind::Function) || spawns(task))
    }

    /// The branches of `phase`, if it is a `parallel`.
    pub fn branches<'m>(&'m self, phase: &'m Phase) -> impl Iterator<Item = &'m Phase> {
        let names = if let Some(fan::FanOut { over: Over::Branches(names), .. }) = &phase.fan {
            &names[..]
        } else {
            &[]
        };
        names.iter().map(|name| &self.branches[name])
    }

    /// The phase that a pass of `phase` leads to.
    pub(crate) fn after(&self, phase: &Phase) -> Option<&Phase> {
        match phase.routes.get(phase.passing.first()?)? {
            Target::Next(position) | Target::Route(position) => Some(&self.phases[*position]),
            Target::End(_) | Target::Pause => None,
        }
    }

    /// The agent phase that `phase` leads to if it passes, as do the commands and writes in between.
    pub(crate) fn agent_after(&self, phase: &Phase) -> Option<&Phase> {
        let mut onward =
            std::iter::successors(self.after(phase), |phase| self.after(phase)).take(self.phases.len());
        onward
            .find(|phase| !matches!(phase.kind, Kind::Run { .. } | Kind::Write))
            .filter(|phase| phase.role().is_some())
    }
}
