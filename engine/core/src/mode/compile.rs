//! Checking a definition and turning it into the form that the machine runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::problem::{Problem, Under, check_name};
use super::spec::{Definition, FORMAT, InputType, ModeSpec, Owner, PhaseSpec, RuleSpec, Scalar, Shown};
use super::{Cap, Kind, Mode, Phase, Requirement, Target, Tools, fan, graph, kinds, outcome, routes};
use crate::Texts;
use crate::template::{Names, Template, Templates};

const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

pub(super) fn compile(definition: &Definition) -> Result<(BTreeMap<String, Mode>, Templates), Problem> {
    let mut templates = Templates::new();
    let mut modes = BTreeMap::new();
    // Inner modes come first, since a phase's outcomes and `with` depend on the mode that it nests.
    for key in graph::inner_modes_first(definition)? {
        let spec = &definition.modes[key];
        let mode = Compiler::new(spec, &modes, &mut templates).and_then(|compiler| compiler.mode(key));
        modes.insert(key.to_owned(), mode.map_err(|problem| Problem { mode: key.to_owned(), ..problem })?);
    }
    Ok((modes, templates))
}

/// What is known while one mode is compiled.
pub(super) struct Compiler<'a> {
    pub(super) spec: &'a ModeSpec,
    pub(super) positions: BTreeMap<String, usize>,
    /// For each branch's name, its `parallel`.
    pub(super) wholes: BTreeMap<&'a str, &'a PhaseSpec>,
    pub(super) branches: BTreeMap<String, Phase>,
    /// The phases whose whole exchange another is shown.
    exchanges: BTreeSet<&'a String>,
    pub(super) inner_modes: &'a BTreeMap<String, Mode>,
    templates: &'a mut Templates,
    names: Names<'a>,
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
        let (mut positions, mut wholes, mut taken) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for (position, phase) in spec.phases.iter().enumerate() {
            check_phase_name(&phase.name, &mut taken).under(position).under("phase")?;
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
        let shown = spec.all_phases().flat_map(|phase| &phase.context).flat_map(|context| context.shown());
        let exchanges = shown.filter(|(_, shown)| *shown == Shown::Exchange).map(|(name, _)| name).collect();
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
        // From the back, each phase learns the next one in order without a search.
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
        for (position, rule) in spec.rules.iter().enumerate() {
            self.check_rule(rule).under(position).under("rule")?;
        }
        let (description, inputs) = (spec.description.clone(), spec.inputs.clone());
        let budget =
            spec.budget.read().map_err(|message| Problem::new(message, "mend the amount").under("budget"))?;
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
            phases,
            branches: self.branches,
            positions: self.positions,
            first,
        };
        for (name, default) in
            spec.inputs.iter().filter_map(|(name, input)| Some((name, input.written_default()?)))
        {
            let read = mode.read_input(name, &default, &mut Texts::default());
            read.map_err(|error| Problem::new(error.to_string(), "change its default"))
                .under(name)
                .under("inputs")?;
        }
        graph::check_reachable(&mode)?;
        graph::check_bounded(&mode)?;
        Ok(mode)
    }

    fn phase(&mut self, spec: &PhaseSpec, next: Target) -> Result<Phase, Problem> {
        let (kind, text) = kinds::compile(self, spec)?;
        for (index, branch) in spec.branches().iter().enumerate() {
            let compiled = fan::check_branch(branch)
                .and_then(|()| self.phase(branch, Target::End(outcome::DONE.to_owned())));
            self.branches.insert(branch.name.clone(), compiled.under(index).under("parallel")?);
        }
        let veto = spec.gate.as_ref().and_then(|gate| gate.veto.as_deref()).map(|veto| self.veto(veto));
        if spec.attempts == Some(0) {
            return Err(Problem::new("a call needs at least one attempt", "use 1 or more").under("attempts"));
        }
        let when = spec.when.as_deref().map(|when| self.templates.add_condition(when, &self.names));
        let requires = spec.requires.iter().flatten().enumerate().map(|(position, required)| {
            self.requirement(required, &spec.name).under(position).under("requires")
        });
        let requires = requires.collect::<Result<_, _>>();
        let mut phase = Phase {
            name: spec.name.clone(),
            tools: spec.tools.or(matches!(kind, Kind::Agent { .. }).then_some(Tools::Write)),
            kind,
            timeout: spec.timeout.as_ref().map(duration).transpose().under("timeout")?,
            once: spec.once.unwrap_or(false),
            routed: spec.routed.unwrap_or(false),
            parent_owned: spec.owner == Some(Owner::Parent),
            wave: spec.wave.unwrap_or(false),
            free_order: spec.free_order.unwrap_or(false),
            cache: spec.cache.unwrap_or(false),
            branch_of: self.wholes.get(spec.name.as_str()).map(|whole| whole.name.clone()),
            fan: None,
            conduct: fan::Conduct::default(),
            context: self.context(spec).under("context")?,
            conversation: spec.conversation.clone(),
            keeps_exchange: self.exchanges.contains(&spec.name),
            must_change: spec.must_change.unwrap_or(true),
            veto: veto.transpose().under("veto").under("gate")?,
            requires: requires?,
            collect: spec
                .collect
                .as_deref()
                .map(|folder| self.artifact(folder.trim_end_matches('/')))
                .transpose()
                .under("collect")?,
            item_passing: Vec::new(),
            attempts: spec.attempts.unwrap_or(DEFAULT_ATTEMPTS),
            when: when.transpose().under("when")?,
            text,
            artifact: spec
                .artifact
                .as_deref()
                .map(|name| self.artifact(name))
                .transpose()
                .under("artifact")?,
            commit: self.commit_message(spec.commit.as_ref()).under("commit")?,
            cap: spec.max_rounds.as_ref().map(|cap| self.cap(cap)).transpose().under("max_rounds")?,
            passing: Vec::new(),
            routes: BTreeMap::new(),
            next,
        };
        if phase.is_call() {
            phase.timeout.get_or_insert(DEFAULT_CALL_TIMEOUT);
        }
        kinds::check_reuse(spec, &phase)?;
        fan::compile(self, spec, &mut phase)?;
        routes::connect(self, spec, &mut phase)?;
        Ok(phase)
    }

    pub(super) fn template(&mut self, source: &str) -> Result<Template, Problem> {
        self.templates.add(source, &self.names)
    }

    pub(super) fn json_expression(&mut self, expression: &str) -> Result<Template, Problem> {
        self.templates.add_value(expression, &self.names)
    }

    fn veto(&mut self, expression: &str) -> Result<Template, Problem> {
        self.names.has_json = true;
        let veto = self.templates.add_condition(expression, &self.names);
        self.names.has_json = false;
        veto
    }

    /// The phase that is or holds the one with this name.
    fn entry(&self, name: &str) -> Result<&'a PhaseSpec, Problem> {
        let own = self.positions.get(name).map(|position| &self.spec.phases[*position]);
        own.or(self.wholes.get(name).copied())
            .ok_or_else(|| Problem::unknown("phase", name, self.spec.all_phases().map(|phase| &phase.name)))
    }

    fn context(&self, spec: &PhaseSpec) -> Result<Vec<(String, Shown)>, Problem> {
        let mut context = Vec::new();
        for (name, shown) in spec.context.iter().flat_map(|context| context.shown()) {
            let position = self.positions[&self.entry(name).under(name)?.name];
            context.extend((shown != Shown::None).then(|| (position, (name.clone(), shown))));
        }
        context.sort_by_key(|(position, _)| *position);
        Ok(context.into_iter().map(|(_, shown)| shown).collect())
    }

    fn artifact(&mut self, name: &str) -> Result<Template, Problem> {
        if !name.contains('{') {
            let help = "use a relative path such as notes/summary.md";
            crate::step::artifact::check_name(name).map_err(|message| Problem::new(message, help))?;
        }
        self.template(name)
    }

    fn commit_message(&mut self, written: Option<&Scalar>) -> Result<Option<Template>, Problem> {
        match written {
            None | Some(Scalar::Bool(false)) => Ok(None),
            Some(Scalar::Bool(true)) => self.template("{{ goal }}").map(Some),
            Some(Scalar::String(message)) if !message.trim().is_empty() => self.template(message).map(Some),
            Some(_) => Err(Problem::new("this is no commit message", "write one, or `true` to use the goal")),
        }
    }

    fn requirement(&self, written: &str, guarded: &str) -> Result<Requirement, Problem> {
        let phase = written.strip_suffix('?').unwrap_or(written);
        let entry = self.entry(phase)?;
        if entry.shared_tree == Some(true) {
            let message = format!("`{phase}` works in a shared tree, so its verdict holds for no tree");
            return Err(Problem::new(message, "require a later phase that judges its work"));
        }
        if entry.name == guarded {
            return Err(Problem::new(
                "a phase cannot require itself",
                "name the phases that must pass first",
            ));
        }
        Ok(Requirement { phase: phase.to_owned(), entry: entry.name.clone(), accepts_skip: phase != written })
    }

    pub(super) fn cap(&self, written: &Scalar) -> Result<Cap, Problem> {
        let Scalar::String(written) = written else {
            let rounds = written.to_string().parse().ok().filter(|rounds| *rounds > 0);
            let help = "use a number from 1 up, or the name of an input";
            return rounds
                .map(Cap::Fixed)
                .ok_or_else(|| Problem::new(format!("{written} cannot be a cap"), help));
        };
        let name = written.trim_matches(['{', '}', ' ']);
        let name = name.strip_prefix("inputs.").unwrap_or(name);
        match self.spec.inputs.get(name).map(|input| input.kind()) {
            Some(InputType::Integer) => Ok(Cap::Input(name.to_owned())),
            Some(_) => Err(Problem::new(
                format!("the input `{name}` is not a number"),
                "give it a default such as 3",
            )),
            None if name.parse::<u32>().is_ok() => {
                Err(Problem::new("the cap is a string", "remove the quotes"))
            }
            None => Err(Problem::unknown("input", name, self.spec.inputs.keys())),
        }
    }

    fn check_rule(&self, rule: &RuleSpec) -> Result<(), Problem> {
        if rule.reach != routes::END && !self.positions.contains_key(&rule.reach) {
            let known = self.positions.keys().map(String::as_str).chain([routes::END]);
            return Err(Problem::unknown("phase", &rule.reach, known).under("reach"));
        }
        for (position, required) in rule.only_after.iter().enumerate() {
            self.requirement(required, &rule.reach).under(position).under("only_after")?;
        }
        Ok(())
    }
}

fn check_phase_name<'n>(name: &'n str, taken: &mut BTreeSet<&'n str>) -> Result<(), Problem> {
    let checked = if routes::RESERVED.contains(&name) {
        Err(Problem::new(format!("`{name}` has its own meaning in a route"), "rename the phase"))
    } else if !taken.insert(name) {
        Err(Problem::new(format!("two phases are named `{name}`"), "rename one of them"))
    } else {
        check_name("a phase", name)
    };
    checked.under("name")
}

fn check_input_names(spec: &ModeSpec) -> Result<(), Problem> {
    let mut seen = BTreeSet::from(["GOAL".to_owned()]);
    for name in spec.inputs.keys() {
        check_name("an input", name).under(name)?;
        if !seen.insert(super::variable_name(name)) {
            let message = format!("the input `{name}` clashes with the goal or with another input");
            return Err(Problem::new(message, "rename it").under(name));
        }
    }
    Ok(())
}

fn duration(written: &Scalar) -> Result<Duration, Problem> {
    let parsed = match written {
        Scalar::Integer(seconds) => u64::try_from(*seconds).ok().map(Duration::from_secs),
        written => humantime::parse_duration(&written.to_string()).ok(),
    };
    let help = r#"write a time such as "90s", "20m" or "2h""#;
    parsed
        .filter(|time| !time.is_zero())
        .ok_or_else(|| Problem::new(format!("`{written}` cannot be a timeout"), help))
}
