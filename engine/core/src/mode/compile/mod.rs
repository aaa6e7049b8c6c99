//! Checking a definition and turning it into the form that the machine runs.

pub(super) mod access;
mod fan;
mod gate;
pub(super) mod graph;
mod keys;
mod kinds;
pub(super) mod lint;
pub(super) mod revision;
mod role;
mod routes;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use kinds::names_kind;

use super::evidence::Reliance;
use super::{Mode, Phase, Target};
use crate::spec::problem::{Problem, Under, check_name};
use crate::spec::{Definition, FORMAT, ModeSpec, PhaseSpec, Shown};
use crate::template::{Names, Templates};
use crate::{Texts, outcome};

pub(super) fn compile(definition: &Definition) -> Result<(BTreeMap<String, Mode>, Templates), Problem> {
    let mut templates = Templates::new();
    let mut modes = BTreeMap::new();
    // Inner modes come first, since a phase's outcomes and `with` depend on the mode that it nests.
    for key in graph::inner_modes_first(definition)? {
        let spec = &definition.modes[key];
        let mode = Compiler::new(spec, &modes, &mut templates).and_then(|compiler| compiler.mode(key));
        modes.insert(
            key.to_owned(),
            mode.map_err(|problem| Problem {
                mode: key.to_owned(),
                ..problem
            })?,
        );
    }
    Ok((modes, templates))
}

/// The state for compiling one mode.
pub(super) struct Compiler<'a> {
    pub(super) spec: &'a ModeSpec,
    pub(super) positions: BTreeMap<String, usize>,
    /// For each branch's name, its `parallel`.
    pub(super) wholes: BTreeMap<&'a str, &'a PhaseSpec>,
    pub(super) branches: BTreeMap<String, Phase>,
    /// The phases whose whole exchange is shown to another phase.
    pub(super) exchanges: BTreeSet<&'a String>,
    pub(super) inner_modes: &'a BTreeMap<String, Mode>,
    pub(super) templates: &'a mut Templates,
    pub(super) names: Names<'a>,
}

impl<'a> Compiler<'a> {
    fn new(
        spec: &'a ModeSpec,
        inner_modes: &'a BTreeMap<String, Mode>,
        templates: &'a mut Templates,
    ) -> Result<Self, Problem> {
        if spec.format != FORMAT {
            let help = format!("this version of Gatefold reads `format = {FORMAT}`");
            return Err(Problem::new(format!("unknown format {}", spec.format), help).under("format"));
        }
        check_name("a mode", &spec.name).under("name")?;
        check_input_names(spec).under("inputs")?;
        let mut positions = BTreeMap::new();
        let mut wholes = BTreeMap::new();
        let mut taken = BTreeSet::new();
        for (position, phase) in spec.phases.iter().enumerate() {
            check_phase_name(&phase.name, &mut taken)
                .under(position)
                .under("phase")?;
            positions.insert(phase.name.clone(), position);
            for (index, branch) in phase.branches().iter().enumerate() {
                check_phase_name(&branch.name, &mut taken)
                    .under(index)
                    .under("parallel")
                    .under(position)
                    .under("phase")?;
                wholes.insert(branch.name.as_str(), phase);
            }
        }
        for (position, role) in spec.roles.iter().enumerate() {
            check_phase_name(&role.name, &mut taken)
                .under(position)
                .under("role")?;
        }
        let shown = spec
            .all_phases()
            .flat_map(|phase| &phase.context)
            .flat_map(|context| context.shown());
        let exchanges = shown
            .filter(|(_, shown)| *shown == Shown::Exchange)
            .map(|(name, _)| name)
            .collect();
        Ok(Self {
            spec,
            positions,
            wholes,
            branches: BTreeMap::new(),
            exchanges,
            inner_modes,
            templates,
            names: Names::of(spec),
        })
    }

    fn mode(mut self, key: &str) -> Result<Mode, Problem> {
        let spec = self.spec;
        self.roles()?;
        // Iterate backwards, so that each phase's successor is known without a search.
        let mut next = Target::End(outcome::DONE.to_owned());
        let mut nexts = Vec::new();
        for (position, phase) in spec.phases.iter().enumerate().rev() {
            nexts.push(next.clone());
            if phase.routed != Some(true) {
                next = Target::Next(position);
            }
        }
        let Target::Next(first) = next else {
            let help = "add a [[phase]] that is not `routed`";
            return Err(Problem::new("the mode has no phase to begin with", help).under("name"));
        };
        let phases = (spec.phases.iter().zip(nexts.into_iter().rev()).enumerate())
            .map(|(position, (phase, next))| self.phase(phase, next).under(position).under("phase"))
            .collect::<Result<Vec<_>, _>>()?;
        self.check_roles_are_used()?;
        let rules = spec
            .rules
            .iter()
            .enumerate()
            .map(|(position, rule)| rules::compile(&self, rule).under(position).under("rule"));
        let rules = rules.collect::<Result<_, _>>()?;
        let description = spec.description.clone();
        let inputs = spec.inputs.clone();
        let budget = spec
            .budget
            .read()
            .map_err(|message| Problem::new(message, "fix the amount").under("budget"))?;
        let secrets = spec
            .all_phases()
            .flat_map(|phase| phase.secrets.iter().flatten())
            .chain(&spec.secrets)
            .cloned()
            .collect();
        let mode = Mode {
            key: key.to_owned(),
            description,
            inputs,
            budget,
            secrets,
            needs_branch: spec.branch || spec.phases.iter().any(|phase| phase.merge.is_some()),
            role_aliases: spec.role_aliases.clone(),
            protect: access::checked(&Some(spec.protect.clone()), access::check_protect_pattern)
                .under("protect")?,
            phases,
            branches: self.branches,
            rules,
            positions: self.positions,
            first,
            reliance: Reliance::default(),
        };
        for (name, default) in spec
            .inputs
            .iter()
            .filter_map(|(name, input)| Some((name, input.written_default()?)))
        {
            let read = mode.read_input(name, &default, &mut Texts::default());
            read.map_err(|error| Problem::new(error.to_string(), "change its default"))
                .under(name)
                .under("inputs")?;
        }
        revision::check_evidence(&mode)?;
        graph::check_reachable(&mode)?;
        graph::check_bounded(&mode)?;
        Ok(mode)
    }
}

fn check_phase_name<'n>(name: &'n str, taken: &mut BTreeSet<&'n str>) -> Result<(), Problem> {
    let checked = if routes::RESERVED.contains(&name) {
        Err(Problem::new(
            format!("`{name}` has its own meaning in a route"),
            "rename the phase",
        ))
    } else if !taken.insert(name) {
        Err(Problem::new(
            format!("two phases or roles are named `{name}`"),
            "rename one of them",
        ))
    } else {
        check_name("a phase", name)
    };
    checked.under("name")
}

fn check_input_names(spec: &ModeSpec) -> Result<(), Problem> {
    let mut seen = BTreeSet::from(["GOAL".to_owned()]);
    for name in spec.inputs.keys() {
        check_name("an input", name).under(name)?;
        if !seen.insert(crate::variable_name(name)) {
            let message = format!("the input `{name}` clashes with the goal or with another input");
            return Err(Problem::new(message, "rename it").under(name));
        }
    }
    Ok(())
}
