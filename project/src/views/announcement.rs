//! The summary of agents, caps and budget that is shown before a run starts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gatefold::internal::NewRun;
use gatefold_adapters::sandbox::{Sandbox, is_withheld_from_agents};
use gatefold_core::{Access, Branch, Budget, Resource, Workflow};

use crate::config::RunConfig;
use crate::context::Project;
use crate::text::{counted, truncate};

pub(crate) fn announcement(
    project: &Project,
    new: &NewRun,
    config: &RunConfig,
    caps: &[(String, u32)],
) -> String {
    let (workflow, budget) = (&*new.workflow, new.budget);
    let mut parts: BTreeMap<String, (Vec<&str>, Option<bool>)> = BTreeMap::new();
    let mut fallbacks: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for role in workflow
        .roles()
        .into_iter()
        .flat_map(|role| config.agents.with_items(role))
    {
        for (position, agent) in config
            .agents
            .in_order(role)
            .unwrap_or_default()
            .into_iter()
            .enumerate()
        {
            let name = truncate(&agent.to_string(), 60);
            let (plays, _) = parts
                .entry(name.clone())
                .or_insert((Vec::new(), agent.reports_cost()));
            match position {
                0 => plays.push(role),
                _ => fallbacks.entry(name).or_default().push(role),
            }
        }
    }
    let mut lines: Vec<_> = parts
        .iter()
        .filter(|(_, (roles, _))| !roles.is_empty())
        .map(|(agent, (roles, _))| format!("{agent} plays {}", roles.join(", ")))
        .chain(
            fallbacks
                .iter()
                .map(|(agent, roles)| format!("{agent} can take over as {}", roles.join(", "))),
        )
        .collect();
    let caps: Vec<_> = caps
        .iter()
        .map(|(path, rounds)| format!("{path} {}", counted(*rounds, "round")))
        .collect();
    if !caps.is_empty() {
        lines.push(format!("caps: {}", caps.join(", ")));
    }
    lines.push(if budget == Budget::default() {
        "budget: none".into()
    } else {
        format!("budget: {budget}")
    });
    for (agent, (_, reports_cost)) in &parts {
        let limits = |resource| budget.get(resource).is_some();
        lines.extend(match reports_cost {
            Some(false) if limits(Resource::Usd) => Some(format!(
                "warning: {agent} reports no cost, so the money budget cannot be enforced over it; \
                 give it a `price` in gatefold.toml"
            )),
            None if limits(Resource::Usd) || limits(Resource::Tokens) => Some(format!(
                "warning: a budget of money or tokens cannot be enforced over {agent} unless it reports its usage, \
                 as a command does in $GATEFOLD_REPORT"
            )),
            _ => None,
        });
    }
    let with_tools = workflow.rights().filter(|(_, rights)| !rights.uses.is_empty());
    let needed = with_tools
        .filter_map(|(role, _)| config.agents.agent(role).ok()?.tools_need())
        .next();
    if let Some(command) = needed {
        lines.push(format!(
            "note: an agent here has its workflow tools only if you have once typed `{command}`"
        ));
    }
    lines.extend(ignored_in_skills(workflow).map(|line| format!("warning: {line}")));
    let secrets = config.secrets(&project.store);
    let secret = |name: &String| {
        if secrets.knows(name) {
            name.clone()
        } else {
            format!("{name} (not set, so not masked)")
        }
    };
    let names: Vec<_> = config.secret_names.keys().map(secret).collect();
    if !names.is_empty() {
        lines.push(format!("secrets: {}", names.join(", ")));
    }
    if let Some(Branch {
        name, commit, exists, ..
    }) = &new.branch
    {
        let which = if *exists {
            "the existing branch"
        } else {
            "the new branch"
        };
        lines.push(format!(
            "what passes goes on {which} {name}, after {commit:.12}; your uncommitted work plays no part"
        ));
    } else if workflow.commits() && config.worktree && new.follows.is_none() {
        lines.push("this mode commits, so its worktree begins at HEAD, without your uncommitted work".into());
    }
    lines.join("\n")
}

/// A line for each role whose `SKILL.md` has keys that Gatefold ignores.
pub fn ignored_in_skills(workflow: &Workflow) -> impl Iterator<Item = String> {
    let roles = workflow.rights().filter(|(_, rights)| !rights.ignored.is_empty());
    roles.map(|(role, rights)| {
        format!(
            "of the skill of `{role}`, these are ignored: {}",
            rights.ignored.join(", ")
        )
    })
}

pub(crate) fn describe_sandbox(sandbox: Option<&Sandbox>, workflow: &Workflow, config: &RunConfig) -> String {
    let Some(sandbox) = sandbox else {
        return match workflow.calls().next() {
            Some(_) => "sandbox: off, so agents and commands can do all that you can".into(),
            None => "sandbox: not needed, since the mode starts no program".into(),
        };
    };
    let workspace = if config.worktree {
        "the worktree"
    } else {
        "your checkout, but not its .git"
    };
    let mut text = format!(
        "sandbox: {}; calls can write {workspace}, and cannot read your SSH keys or your cloud and forge logins",
        sandbox.mechanism
    );
    let of_phases = |paths: fn(&Access) -> &Vec<String>| {
        let named = workflow.calls().flat_map(move |phase| paths(&phase.access));
        named.filter(|path| path.starts_with(['/', '~'])).cloned()
    };
    let shown = |path: &PathBuf| path.display().to_string();
    let limited = workflow.calls().filter(|phase| phase.access.hosts.is_some());
    let publishing = workflow
        .calls()
        .filter(|phase| (phase.once || phase.as_user) && phase.role().is_none());
    let is_given = |name: &String| {
        sandbox.allowed.variables.contains(name)
            || workflow
                .calls()
                .any(|phase| phase.access.variables.contains(name))
    };
    let withheld = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let withheld = withheld.filter(|(name, value)| is_withheld_from_agents(name, value) && !is_given(name));
    let rows: [(&str, BTreeSet<String>); 7] = [
        (
            "withheld from agents, unless `allow.variables`, or their own settings or script, name them",
            withheld
                .map(|(name, _)| name)
                .filter(|_| !workflow.roles().is_empty())
                .collect(),
        ),
        (
            "changes need your approval in",
            config
                .sandbox
                .iter()
                .flat_map(|sandbox| &sandbox.protect)
                .cloned()
                .collect(),
        ),
        (
            "also writable",
            sandbox
                .allowed
                .write
                .iter()
                .map(shown)
                .chain(of_phases(|access| &access.may_write))
                .collect(),
        ),
        (
            "also readable",
            sandbox
                .allowed
                .read
                .iter()
                .map(shown)
                .chain(of_phases(|access| &access.may_read))
                .collect(),
        ),
        (
            "variables given",
            sandbox.allowed.variables.iter().cloned().collect(),
        ),
        (
            "network limited in",
            limited.map(|phase| phase.name.clone()).collect(),
        ),
        (
            "with your files and credentials",
            publishing.map(|phase| phase.name.clone()).collect(),
        ),
    ];
    for (heading, items) in rows.into_iter().filter(|(_, items)| !items.is_empty()) {
        text += &format!(
            "\n  {heading}: {}",
            truncate(&Vec::from_iter(items).join(", "), 2000)
        );
    }
    text
}
