//! Modes: what authors write ([`spec`]), and the checked form that the machine runs ([`Workflow`]).

mod access;
pub(crate) mod artifact;
mod changes;
mod checklist;
mod compile;
mod evidence;
mod function;
mod inputs;
mod phase;
mod rights;
mod route;
mod rule;
pub(crate) mod task_list;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use access::is_in_workspace;
pub use access::{Access, host_matches};
pub use changes::{ModeChanges, PhaseName};
pub use compile::access::check_protect_pattern;
pub(crate) use compile::access::{check_host, check_path};
use compile::lint;
pub use compile::revision::INSTALLED;
pub(crate) use compile::revision::INSTALLED_WRITER;
pub(crate) use evidence::{END, Phases, Predecessors};
pub use inputs::InputError;
pub(crate) use phase::{Cap, Folder, Over, Requirement, RevisionSource, Target};
pub use phase::{Kind, NOT_YET, Phase};
pub use rights::Rights;
pub(crate) use rights::name_matches;
pub use route::Route;
pub(crate) use rule::Reach;
pub use rule::Rule;
pub use task_list::TaskSpec;

use crate::spec::problem::Problem;
use crate::template::Templates;
use crate::{Budget, Text, spec};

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
pub struct Mode {
    /// The mode's key in the definition.
    pub key: String,
    pub description: String,
    pub inputs: BTreeMap<String, spec::InputSpec>,
    /// Applies only when this is the outermost mode.
    pub budget: Budget,
    pub needs_branch: bool,
    secrets: BTreeSet<String>,
    protect: Vec<String>,
    role_aliases: BTreeMap<String, String>,
    /// In order, without the branches of a `parallel`.
    pub phases: Vec<Phase>,
    branches: BTreeMap<String, Phase>,
    pub rules: Vec<Rule>,
    pub(crate) positions: BTreeMap<String, usize>,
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
        lint::check_conditions(definition, &workflow)?;
        lint::check_commits(definition, &workflow)?;
        Ok(workflow)
    }

    /// Like [`new`](Self::new), but without the lints.
    fn compile(definition: &spec::Definition) -> Result<Self, Problem> {
        let (mut modes, templates) = compile::compile(definition)?;
        evidence::Reliance::set_all(&mut modes);
        let pinned = Text::new(serde_json::to_string(definition).expect("a definition is plain data"));
        Ok(Self {
            pinned,
            root: definition.root.clone(),
            modes,
            templates,
        })
    }

    /// Restores the workflow that a run pinned.
    pub fn from_pinned(pinned: Text) -> Result<Self, Problem> {
        if let Some(function) = Self::pinned_function(&pinned) {
            return function;
        }
        let definition = serde_json::from_str(pinned.as_str()).map_err(|error| {
            Problem::new(error.to_string(), "open the run with the version that started it")
        })?;
        Ok(Self {
            pinned,
            ..Self::compile(&definition)?
        })
    }

    /// None for a function.
    fn definition(&self) -> Option<spec::Definition> {
        serde_json::from_str(self.pinned.as_str()).ok()
    }

    /// Checks that the agent of each marker gate is told the marker, and that each veto reads fields which
    /// the agent is asked for. These only guess from the text, so a run does not insist on them.
    pub fn check_prompts(&self) -> Result<(), Problem> {
        self.definition().map_or(Ok(()), |definition| {
            lint::check_prompts(&definition).and_then(|()| lint::check_vetoes(&definition))
        })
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

    fn phases(&self) -> impl Iterator<Item = &Phase> {
        self.modes.values().flat_map(Mode::all_phases)
    }

    /// The roles that agents must play.
    pub fn roles(&self) -> BTreeSet<&str> {
        self.phases().filter_map(Phase::role).collect()
    }

    /// The role that has this name, or else this alias.
    pub fn role_named(&self, name: &str) -> Option<&str> {
        let roles = self.roles();
        let aliased = self
            .modes
            .values()
            .filter_map(|mode| mode.role_aliases.get(name).map(String::as_str));
        [name]
            .into_iter()
            .chain(aliased)
            .find_map(|role| roles.get(role).copied())
    }

    /// The names of the phases that have `once`.
    pub fn once_phases(&self) -> BTreeSet<&str> {
        self.phases()
            .filter(|phase| phase.once)
            .map(|phase| phase.name.as_str())
            .collect()
    }

    /// Whether any phase gives the role write tools.
    pub fn role_writes(&self, role: &str) -> bool {
        self.phases()
            .any(|phase| phase.role() == Some(role) && phase.writes())
    }

    /// The environment variables whose values must never be stored.
    pub fn secrets(&self) -> BTreeSet<&str> {
        self.modes
            .values()
            .flat_map(|mode| &mode.secrets)
            .map(String::as_str)
            .collect()
    }

    /// The patterns of every mode's `protect`.
    pub fn protect(&self) -> impl Iterator<Item = &str> {
        self.modes
            .values()
            .flat_map(|mode| &mode.protect)
            .map(String::as_str)
    }

    /// Every phase of every mode that calls an agent or runs a command.
    pub fn calls(&self) -> impl Iterator<Item = &Phase> {
        self.phases().filter(|phase| phase.is_call())
    }

    /// Each role's name and rights.
    pub fn rights(&self) -> impl Iterator<Item = (&str, &Rights)> {
        self.phases()
            .filter(|phase| phase.is_task)
            .filter_map(|phase| Some((phase.name.as_str(), &**phase.rights.as_ref()?)))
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
        let played = self
            .phases()
            .filter(|phase| phase.is_task)
            .filter_map(|phase| match &phase.kind {
                Kind::Mode { key, .. } => Some(key),
                _ => None,
            });
        let rooted_at =
            |key: &String| Self::compile(&spec::Definition::new(key.clone(), self.definition()?.modes)).ok();
        BTreeSet::from_iter(played)
            .into_iter()
            .filter_map(rooted_at)
            .collect()
    }

    /// Whether a run must have a branch.
    pub fn needs_branch(&self) -> bool {
        self.modes.values().any(|mode| mode.needs_branch)
    }

    /// Whether any part or task can get a worktree of its own.
    pub fn has_worktrees(&self) -> bool {
        self.phases().any(|phase| phase.worktree)
    }

    /// Whether any mode has a `merge` phase.
    pub fn merges(&self) -> bool {
        self.modes.values().any(|mode| mode.merge_phase().is_some())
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
        self.positions
            .get(name)
            .map(|position| &self.phases[*position])
            .or_else(|| self.branches.get(name))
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

    pub(crate) fn merge_phase(&self) -> Option<&Phase> {
        self.phases.iter().find(|phase| matches!(phase.kind, Kind::Merge))
    }

    /// The `parallel` that `phase` is a branch of, or else the phase itself.
    pub(crate) fn whole_of<'m>(&'m self, phase: &'m Phase) -> &'m Phase {
        phase
            .branch_of
            .as_ref()
            .and_then(|whole| self.phase(whole))
            .unwrap_or(phase)
    }

    /// The phases that carry out the tasks of `phase`, if it leads.
    pub fn tasks<'m>(&'m self, phase: &'m Phase) -> impl Iterator<Item = &'m Phase> {
        let spawns = |task: &Phase| {
            phase
                .rights
                .as_ref()
                .is_some_and(|rights| rights.spawns.contains(&task.name))
        };
        self.branches
            .values()
            .filter(move |task| matches!(phase.kind, Kind::Function) || spawns(task))
    }

    /// The branches of `phase`, if it is a `parallel`.
    pub fn branches<'m>(&'m self, phase: &'m Phase) -> impl Iterator<Item = &'m Phase> {
        let names = if let Some(phase::FanOut {
            over: Over::Branches(names),
            ..
        }) = &phase.fan
        {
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

    /// The next agent phase, if `phase` and the commands and writes in between all pass.
    pub(crate) fn agent_after(&self, phase: &Phase) -> Option<&Phase> {
        let mut onward =
            std::iter::successors(self.after(phase), |phase| self.after(phase)).take(self.phases.len());
        onward
            .find(|phase| !matches!(phase.kind, Kind::Run { .. } | Kind::Write))
            .filter(|phase| phase.role().is_some())
    }
}
