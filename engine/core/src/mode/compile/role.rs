//! Roles: what each may do, and the phase that carries out its tasks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::revision::{INSTALLED, INSTALLED_WRITER};
use super::{Compiler, gate};
use crate::mode::{Folder, Kind, Phase, RevisionSource, Target};
use crate::outcome::{ANSWERED, APPROVED, DONE, REJECTED};
use crate::spec::problem::{Problem, Under};
use crate::spec::{GateSpec, PhaseSpec, RoleSpec, Scalar};
use crate::{Gate, Rights, Tools, WorkflowTool};

const DEFAULT_MAX_CHILDREN: u32 = 16;
const DEFAULT_MAX_DEPTH: u32 = 3;
const AGENT_KEYS: [&str; 22] = [
    "agent_file",
    "agents",
    "schedules",
    "services",
    "mcp",
    "files",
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
        if spec
            .roles
            .iter()
            .any(|role| role.agents.as_ref().is_some_and(|agents| !agents.is_empty()))
        {
            for (name, tools) in [(INSTALLED, Tools::Read), (INSTALLED_WRITER, Tools::Write)] {
                let call = PhaseSpec {
                    name: name.into(),
                    invoke: Some("{{ feedback }}".into()),
                    installed: Some(name.into()),
                    tools: Some(tools),
                    ..PhaseSpec::default()
                };
                let phase = self.phase(&call, Target::End(DONE.to_owned()))?;
                self.add_task(Phase {
                    is_task: true,
                    revision: Some(RevisionSource::Task),
                    ..phase
                })?;
            }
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
        let is_used = |tool: &WorkflowTool| {
            self.branches
                .values()
                .flat_map(|role| &role.rights)
                .any(|rights| rights.uses.contains(tool))
        };
        let proposals = [
            WorkflowTool::PlanPropose,
            WorkflowTool::CredentialSetup,
            WorkflowTool::SchedulerCronCreate,
        ];
        let proposals = proposals
            .into_iter()
            .filter(is_used)
            .map(|tool| Phase::task(tool.name(), approval(), &[APPROVED, REJECTED]));
        Vec::from_iter(proposals)
            .into_iter()
            .chain(of_people)
            .try_for_each(|phase| self.add_task(phase))
    }

    fn add_task(&mut self, phase: Phase) -> Result<(), Problem> {
        if self.positions.contains_key(&phase.name) || self.branches.contains_key(&phase.name) {
            return Err(Problem::new(
                format!("`{}` is the name of a tool's tasks", phase.name),
                "rename what has it",
            )
            .under("name"));
        }
        self.branches.insert(phase.name.clone(), phase);
        Ok(())
    }

    /// The phase's file access combined with that of the roles it may spawn. None if they add nothing.
    pub(super) fn access_with_spawns(&self, phase: &Phase) -> Option<crate::mode::phase::FileAccess> {
        let spawned = phase
            .rights
            .iter()
            .flat_map(|rights| {
                rights
                    .spawns
                    .iter()
                    .map(String::as_str)
                    .chain(rights.agents.first().map(|_| INSTALLED_WRITER))
            })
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
        let patterns = |list| Vec::from_iter(listed(list).iter().map(|pattern| pattern.to_ascii_lowercase()));
        let [agents, schedules, services] = [&role.agents, &role.schedules, &role.services].map(patterns);
        let mut spawned = self
            .spec
            .roles
            .iter()
            .filter(|other| spawns.contains(&other.name));
        let may_spawn = !spawns.is_empty() || !agents.is_empty();
        let implied: [(bool, &[WorkflowTool]); 5] = [
            (may_spawn, &[WorkflowTool::AgentSpawn]),
            (
                !agents.is_empty(),
                &[
                    WorkflowTool::AgentList,
                    WorkflowTool::AgentDiscover,
                    WorkflowTool::AgentInspect,
                ],
            ),
            (!schedules.is_empty(), &[WorkflowTool::SchedulerCronCreate]),
            (
                !services.is_empty(),
                &[WorkflowTool::CredentialSetup, WorkflowTool::CredentialCheck],
            ),
            (
                spawned.any(|other| other.needs_plan == Some(true)),
                &[WorkflowTool::PlanPropose],
            ),
        ];
        uses.extend(
            implied
                .into_iter()
                .filter(|(holds, _)| *holds)
                .flat_map(|(_, tools)| tools),
        );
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
        uses.retain(|tool| *tool != WorkflowTool::AgentSpawn || may_spawn);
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
            needs_plan: role.needs_plan == Some(true),
            builds_agents: role.mode.as_ref().is_some_and(|key| self.always_installs(key)),
            spawns,
            agents,
            schedules,
            services,
            credentials,
        })
    }

    /// Whether the mode installs an agent, or gives the mode that it nests the folder of one to install.
    fn always_installs(&self, key: &str) -> bool {
        let installs_from = |inner: &str, is_given: &dyn Fn(&String) -> bool| {
            self.inner_modes[inner]
                .phases
                .iter()
                .any(|phase| match (&phase.kind, &phase.revision) {
                    (Kind::Install, Some(RevisionSource::Folder(Folder::Input(name)))) => is_given(name),
                    (kind, _) => matches!(kind, Kind::Install),
                })
        };
        let nests_one = |phase: &Phase| matches!(&phase.kind, Kind::Mode { key, with } if installs_from(key, &|name| with.contains_key(name)));
        installs_from(key, &|_| false) || self.inner_modes[key].phases.iter().any(nests_one)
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
        mcp: spec.mcp.or(role.mcp.clone()),
        files: spec.files.or(role.files.clone()),
        ..spec
    }
}
