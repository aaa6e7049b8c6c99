//! The keys that most kinds of phase have.

use std::time::Duration;

use super::{Compiler, fan, kinds, routes};
use crate::mode::{Cap, Kind, Phase, Requirement, Target};
use crate::spec::problem::{Problem, Under};
use crate::spec::{InputType, Owner, PhaseSpec, Scalar, Shown};
use crate::template::Template;
use crate::{Tools, outcome};

const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

impl<'a> Compiler<'a> {
    pub(super) fn phase(&mut self, spec: &PhaseSpec, next: Target) -> Result<Phase, Problem> {
        kinds::check_keys(spec)?;
        let lead = spec
            .delegate
            .as_ref()
            .map(|role| self.lead(spec, role))
            .transpose()?;
        let (spec, rights) = lead
            .as_ref()
            .map_or((spec, None), |(spec, rights)| (spec, rights.clone()));
        let (kind, text) = kinds::compile(self, spec)?;
        for (index, branch) in spec.branches().iter().enumerate() {
            let compiled = fan::check_branch(branch)
                .and_then(|()| self.phase(branch, Target::End(outcome::DONE.to_owned())));
            self.branches
                .insert(branch.name.clone(), compiled.under(index).under("parallel")?);
        }
        let expression = spec.gate.as_ref().and_then(|gate| gate.veto.as_deref());
        let quoted = expression
            .unwrap_or_default()
            .split(['\'', '"'])
            .skip(1)
            .step_by(2);
        let veto = expression.map(|veto| self.veto(veto));
        if spec.attempts == Some(0) {
            return Err(Problem::new("a call needs at least one attempt", "use 1 or more").under("attempts"));
        }
        let when = spec
            .when
            .as_deref()
            .map(|when| self.templates.add_condition(when, &self.names));
        let requires = spec
            .requires
            .iter()
            .flatten()
            .enumerate()
            .map(|(position, required)| {
                self.requirement(required, &spec.name)
                    .under(position)
                    .under("requires")
            });
        let requires = requires.collect::<Result<_, _>>();
        let mut phase = Phase {
            tools: spec
                .tools
                .or(matches!(kind, Kind::Agent { .. }).then_some(Tools::Write)),
            timeout: spec.timeout.as_ref().map(duration).transpose().under("timeout")?,
            once: spec.once.unwrap_or(false),
            as_user: spec.as_user.unwrap_or(false),
            poll: spec.poll.as_ref().map(duration).transpose().under("poll")?,
            routed: spec.routed.unwrap_or(false),
            parent_owned: spec.owner == Some(Owner::Parent),
            wave: spec.wave.unwrap_or(false),
            free_order: spec.free_order.unwrap_or(false),
            cache: spec.cache.unwrap_or(false),
            worktree: spec.worktree.unwrap_or(false),
            branch_of: self
                .wholes
                .get(spec.name.as_str())
                .map(|whole| whole.name.clone()),

            context: self.context(spec).under("context")?,
            conversation: spec.conversation.clone(),
            keeps_exchange: self.exchanges.contains(&spec.name),
            must_change: spec.must_change.unwrap_or(true),
            veto: veto.transpose().under("veto").under("gate")?,
            veto_values: quoted.map(str::to_lowercase).collect(),
            requires: requires?,
            collect: spec
                .collect
                .as_deref()
                .map(|folder| self.artifact(folder.trim_end_matches('/')))
                .transpose()
                .under("collect")?,

            subfolder: spec.subfolder.unwrap_or(false),
            attempts: spec.attempts.unwrap_or(crate::Policy::default().attempts),
            when: when.transpose().under("when")?,
            text,
            artifact: spec
                .artifact
                .as_deref()
                .map(|name| self.artifact(name))
                .transpose()
                .under("artifact")?,
            commit: self.commit_message(spec.commit.as_ref()).under("commit")?,
            cap: spec
                .max_rounds
                .as_ref()
                .map(|cap| self.cap(cap))
                .transpose()
                .under("max_rounds")?,
            next,
            rights,
            access: super::access::compile(self.spec, spec)?,
            ..Phase::bare(&spec.name, kind)
        };
        if phase.is_call() {
            phase.timeout.get_or_insert(DEFAULT_CALL_TIMEOUT);
        }
        super::revision::compile(self, spec, &mut phase)?;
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

    /// The top-level phase with this name, or the `parallel` that has a branch with this name.
    fn entry(&self, name: &str) -> Result<&'a PhaseSpec, Problem> {
        let own = self
            .positions
            .get(name)
            .map(|position| &self.spec.phases[*position]);
        own.or(self.wholes.get(name).copied())
            .ok_or_else(|| Problem::unknown("phase", name, self.spec.all_phases().map(|phase| &phase.name)))
    }

    fn context(&self, spec: &PhaseSpec) -> Result<Vec<(String, Shown)>, Problem> {
        let mut context = Vec::new();
        for (name, shown) in spec.context.iter().flat_map(|context| context.shown()) {
            let position = self.positions[&self.entry(name).under(name)?.name];
            if shown != Shown::None {
                context.push((position, (name.clone(), shown)));
            }
        }
        context.sort_by_key(|(position, _)| *position);
        Ok(context.into_iter().map(|(_, shown)| shown).collect())
    }

    fn artifact(&mut self, name: &str) -> Result<Template, Problem> {
        if !name.contains('{') {
            let help = "use a relative path such as notes/summary.md";
            crate::mode::artifact::check_name(name).map_err(|message| Problem::new(message, help))?;
        }
        self.template(name)
    }

    fn commit_message(&mut self, written: Option<&Scalar>) -> Result<Option<Template>, Problem> {
        match written {
            None | Some(Scalar::Bool(false)) => Ok(None),
            Some(Scalar::Bool(true)) => self.template("{{ goal }}").map(Some),
            Some(Scalar::String(message)) if !message.trim().is_empty() => self.template(message).map(Some),
            Some(_) => Err(Problem::new(
                "this is no commit message",
                "write one, or `true` to use the goal",
            )),
        }
    }

    pub(super) fn requirement(&self, written: &str, guarded: &str) -> Result<Requirement, Problem> {
        let phase = written.strip_suffix('?').unwrap_or(written);
        let entry = self.entry(phase)?;
        if entry.shared_tree == Some(true) {
            let message = format!("`{phase}` works in a shared tree, so its verdict holds for no tree");
            return Err(Problem::new(
                message,
                "require a later phase that judges its work",
            ));
        }
        if entry.worktree == Some(true) {
            let message =
                format!("the parts of `{phase}` work in worktrees, so their verdicts are about other files");
            return Err(Problem::new(
                message,
                "require a later phase that judges these files",
            ));
        }
        let writes = |key: &String| crate::mode::phase::FileAccess::of(&self.inner_modes[key].phases).writes;
        if entry.for_each.is_some() && entry.mode.as_ref().is_some_and(writes) {
            let message =
                format!("each item of `{phase}` changes the files, so no one tree has passed them all");
            return Err(Problem::new(
                message,
                "require a later phase that judges the whole",
            ));
        }
        if entry.name == guarded {
            return Err(Problem::new(
                "a phase cannot require itself",
                "name the phases that must pass first",
            ));
        }
        Ok(Requirement {
            phase: phase.to_owned(),
            entry: entry.name.clone(),
            accepts_skip: phase != written,
        })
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
