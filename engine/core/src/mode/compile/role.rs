//! Roles: what each may do, and the phase that carries out its tasks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Compiler, gate};
use crate::mode::{Kind, Phase, Target};
use crate::outcome::{ANSWERED, APPROVED, DONE, REJECTED};
use crate::spec::problem::{Problem, Under};
use crate::spec::{GateSpec, PhaseSpec, RoleSpec, Scalar};
use crate::{Gate, Rights, Tools, WorkflowTool};

const DEFAULT_MAX_CHILDREN: u32 = 16;
const DEFAULT_MAX_DEPTH: u32 = 3;
const AGENT_KEYS: [&str; 16] = [
    "skill",
    "prompt",
    "tools",
    "gate",
    "repairs",
    "timeout",
    "attempts",
    "returns",
    "advisory",
    "spawns",
    "max_children",
    "uses",
    "hosts",
    "credentials",
    "may_read",
    "may_write",
];

impl Compiler<'_> {
    /// Adds a phase for each role, and for each kind of thing that a role can ask of a person.
    pub(super) fn roles(&mut self) -> Result<(), Problem> {
        let spec = self.spec;
        for (position, role) in spec.roles.iter().enumerate() {
            let phase = self.role(role).under(position).under("role")?;
            self.branches.insert(
                role.name.clone(),
                Phase {
                    is_task: true,
                    ..phase
                },
            );
        }
        // Iterate to a fixed point, because roles may spawn each other in a cycle.
        while let Some(role) = spec
            .roles
            .iter()
            .find(|role| self.access_with_spawns(&self.branches[&role.name]).is_some())
        {
            let file_access = self
                .access_with_spawns(&self.branches[&role.name])
                .unwrap_or_default();
            self.branches
                .entry(role.name.clone())
                .and_modify(|phase| phase.file_access = file_access);
        }
        let approval = || Kind::Approve { choices: Vec::new() };
        let of_people = [
            Phase::task(WorkflowTool::UserAsk.name(), Kind::Ask, &[ANSWERED]),
            Phase::task(
                WorkflowTool::GrantRequest.name(),
                approval(),
                &[APPROVED, REJECTED],
            ),
            Phase::task(
                WorkflowTool::FederationEscalate.name(),
                approval(),
                &[APPROVED, REJECTED],
            ),
        ];
        if spec.roles.is_empty() {
            return Ok(());
        }
        for phase in of_people {
            if self.positions.contains_key(&phase.name) || self.branches.contains_key(&phase.name) {
                return Err(Problem::new(
                    format!("`{}` is the name of a tool", phase.name),
                    "rename what has it",
                )
                .under("name"));
            }
            self.branches.insert(phase.name.clone(), phase);
        }
        Ok(())
    }

    /// The phase's file access combined with that of the roles it may spawn. None if they add nothing.
    pub(super) fn access_with_spawns(&self, phase: &Phase) -> Option<crate::mode::phase::FileAccess> {
        let spawned = phase
            .rights
            .iter()
            .flat_map(|rights| &rights.spawns)
            .filter_map(|name| self.branches.get(name));
        Some(spawned.fold(phase.file_access, |sum, role| sum.with(role.file_access)))
            .filter(|sum| *sum != phase.file_access)
    }

    pub(super) fn check_roles_are_used(&self) -> Result<(), Problem> {
        let leads = self.spec.all_phases().filter_map(|phase| phase.delegate.as_ref());
        let used: BTreeSet<_> = leads
            .chain(
                self.spec
                    .roles
                    .iter()
                    .flat_map(|role| role.spawns.iter().flatten()),
            )
            .collect();
        let Some(position) = self.spec.roles.iter().position(|role| !used.contains(&role.name)) else {
            return Ok(());
        };
        let message = format!("nobody can spawn the role `{}`", self.spec.roles[position].name);
        Err(
            Problem::new(message, "name it in `delegate`, or in another role's `spawns`")
                .under("name")
                .under(position)
                .under("role"),
        )
    }

    fn role(&mut self, role: &RoleSpec) -> Result<Phase, Problem> {
        let stray = match &role.mode {
            Some(_) => role
                .keys()
                .find(|key| AGENT_KEYS.contains(key))
                .map(|key| (key, "mode")),
            None if role.with.is_some() => Some(("with", "prompt")),
            None if role.gate.is_some() && role.returns.is_some() => Some(("returns", "gate")),
            None => None,
        };
        if let Some((key, other)) = stray {
            return Err(Problem::new(
                format!("`{key}` means nothing for a role with a `{other}`"),
                "remove it",
            )
            .under(key));
        }
        let mut spec = PhaseSpec {
            name: role.name.clone(),
            when: role.when.clone(),
            ..PhaseSpec::default()
        };
        if role.mode.is_some() {
            let goal = [("goal".to_owned(), Scalar::String("{{ feedback }}".into()))];
            spec.mode = role.mode.clone();
            spec.with = Some(
                goal.into_iter()
                    .chain(role.with.clone().unwrap_or_default())
                    .collect(),
            );
        } else {
            spec = played_by(
                role,
                PhaseSpec {
                    gate: role.gate.clone(),
                    ..spec
                },
            );
        }
        let mut phase = self.phase(&spec, Target::End(DONE.to_owned()))?;
        if let Kind::Agent {
            gate: gate @ None, ..
        } = &mut phase.kind
        {
            let returns = gate::schema(role.returns.as_ref(), None).under("returns")?;
            let report = gate.insert(Gate::of_report(returns, role.advisory != Some(true)));
            phase.routes.extend(
                report
                    .others
                    .iter()
                    .map(|outcome| (outcome.clone(), Target::Pause)),
            );
        }
        phase.worktree = role.worktree == Some(true);
        if phase.worktree && phase.file_access.uses_branch() {
            let help = "commit after the lead's phase instead";
            return Err(Problem::new(
                "a task's change goes to its lead, so it cannot `merge` or `commit`",
                help,
            )
            .under("worktree"));
        }
        Ok(Phase {
            rights: Some(Arc::new(self.rights(role)?)),
            ..phase
        })
    }

    fn rights(&self, role: &RoleSpec) -> Result<Rights, Problem> {
        let listed = |list: &Option<Vec<String>>| list.clone().unwrap_or_default();
        let spawns = listed(&role.spawns);
        let hosts = super::access::checked(&role.hosts, super::access::check_host).under("hosts")?;
        let credentials = listed(&role.credentials);
        let known = || self.spec.roles.iter().map(|role| &role.name);
        if let Some(position) = spawns.iter().position(|name| known().all(|role| role != name)) {
            return Err(Problem::unknown("role", &spawns[position], known())
                .under(position)
                .under("spawns"));
        }
        let mut uses = BTreeSet::new();
        if !spawns.is_empty() {
            uses.insert(WorkflowTool::AgentSpawn);
        }
        if !hosts.is_empty() || !credentials.is_empty() {
            uses.insert(WorkflowTool::GrantRequest);
        }
        for (position, pattern) in role.uses.iter().flatten().enumerate() {
            let named = WorkflowTool::matching(pattern.trim_start_matches('!'));
            if named.is_empty() {
                return Err(
                    Problem::unknown("tool", pattern, WorkflowTool::ALL.map(WorkflowTool::name))
                        .under(position)
                        .under("uses"),
                );
            }
            if pattern.starts_with('!') {
                uses.retain(|tool| !named.contains(tool))
            } else {
                uses.extend(named)
            }
        }
        uses.retain(|tool| *tool != WorkflowTool::AgentSpawn || !spawns.is_empty());
        Ok(Rights {
            description: role.description.clone().unwrap_or_default(),
            singleton: role.singleton == Some(true),
            max_children: role.max_children.unwrap_or(DEFAULT_MAX_CHILDREN),
            max_depth: role.max_depth.unwrap_or(DEFAULT_MAX_DEPTH),
            uses: uses.into_iter().collect(),
            ignored: listed(&role.ignored),
            accepts: role
                .accepts
                .as_ref()
                .map(|accepts| gate::schema(Some(accepts), None))
                .transpose()
                .under("accepts")?,
            hosts: hosts.iter().map(|host| host.to_lowercase()).collect(),
            spawns,
            credentials,
        })
    }

    /// Rewrites a `delegate` phase as an agent phase, and returns it with the role's rights.
    pub(super) fn lead(
        &mut self,
        spec: &PhaseSpec,
        name: &str,
    ) -> Result<(PhaseSpec, Option<Arc<Rights>>), Problem> {
        let roles = &self.spec.roles;
        let agents = || roles.iter().filter(|role| role.mode.is_none());
        let role = agents().find(|role| role.name == name);
        let role = role.ok_or_else(|| {
            Problem::unknown("`[[role]]`", name, agents().map(|role| &role.name)).under("delegate")
        })?;
        let task = spec.prompt.as_deref().unwrap_or("{{ goal }}");
        // Check this template on its own first, so that an error reports the right line.
        self.template(task).under("prompt")?;
        let prompt = Some(role.prompt.as_ref().map_or(task.to_owned(), |standing| {
            format!("{}\n\n{task}", standing.trim_end())
        }));
        let returns = if role.advisory == Some(true) {
            None
        } else {
            role.returns.clone()
        };
        let gate = spec
            .gate
            .clone()
            .or(role.gate.clone())
            .or(returns.map(|schema| GateSpec {
                schema: Some(schema),
                ..GateSpec::default()
            }));
        let spec = played_by(
            role,
            PhaseSpec {
                delegate: None,
                prompt,
                gate,
                ..spec.clone()
            },
        );
        Ok((spec, self.branches[name].rights.clone()))
    }
}

/// Makes the role the agent of `spec`, and uses the role's keys as defaults.
fn played_by(role: &RoleSpec, spec: PhaseSpec) -> PhaseSpec {
    let own = role.prompt.clone().filter(|prompt| !prompt.trim().is_empty());
    let mut hosts = role.hosts.clone();
    // A role's `*` only lets it ask a person for any host.
    if let Some(hosts) = &mut hosts {
        hosts.retain(|host| host != "*");
    }
    PhaseSpec {
        agent: Some(role.name.clone()),
        prompt: spec
            .prompt
            .or(own)
            .or_else(|| Some(format!("You are the {}.", role.name))),
        tools: spec.tools.or(role.tools).or(Some(Tools::None)),
        repairs: spec.repairs.or(role.repairs),
        timeout: spec.timeout.or(role.timeout.clone()),
        attempts: spec.attempts.or(role.attempts),
        hosts: spec.hosts.or(hosts),
        may_read: spec.may_read.or(role.may_read.clone()),
        may_write: spec.may_write.or(role.may_write.clone()),
        ..spec
    }
}
