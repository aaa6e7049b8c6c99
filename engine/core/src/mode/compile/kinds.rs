//! The keys that belong to each kind of phase.

use std::collections::BTreeMap;

use super::gate::check_verdicts;
use super::{Compiler, gate};
use crate::mode::{Kind, Phase};
use crate::outcome;
use crate::spec::problem::{Problem, Under, check_name};
use crate::spec::{Owner, PhaseSpec};
use crate::template::Template;

const COMMON_KEYS: [&str; 15] = [
    "artifact",
    "when",
    "requires",
    "on",
    "routed",
    "max_rounds",
    "commit",
    "secrets",
    "for_each",
    "copies",
    "concurrency",
    "shared_tree",
    "worktree",
    "dependencies",
    "item_budget",
];

const AGENT_KEYS: [&str; 22] = [
    "agent_file",
    "mcp",
    "files",
    "prompt",
    "prompt_file",
    "tools",
    "gate",
    "repairs",
    "timeout",
    "attempts",
    "once",
    "context",
    "conversation",
    "cache",
    "collect",
    "must_change",
    "owner",
    "wave",
    "free_order",
    "hosts",
    "may_read",
    "may_write",
];

/// Each kind of phase, with the keys that it takes besides `COMMON_KEYS`.
const KINDS: [(&str, &[&str]); 12] = [
    ("agent", &AGENT_KEYS),
    (
        "run",
        &[
            "exit",
            "as_user",
            "poll",
            "tools",
            "timeout",
            "attempts",
            "once",
            "cache",
            "collect",
            "hosts",
            "may_read",
            "may_write",
        ],
    ),
    ("write", &["revision"]),
    ("approve", &["choices", "timeout", "revision"]),
    (
        "invoke",
        &["installed", "revision", "tools", "timeout", "attempts", "once"],
    ),
    ("install", &["revision"]),
    ("ask", &["timeout"]),
    ("mode", &["with", "context", "subfolder"]),
    ("parallel", &[]),
    ("merge", &[]),
    ("take", &["from"]),
    (
        "delegate",
        &[
            "prompt",
            "prompt_file",
            "tools",
            "gate",
            "repairs",
            "timeout",
            "attempts",
            "context",
            "mcp",
            "files",
            "hosts",
            "may_read",
            "may_write",
        ],
    ),
];

const DEFAULT_REPAIRS: u32 = 1;

/// The phase's kind, and the template of its text.
pub(super) fn compile(
    compiler: &mut Compiler,
    spec: &PhaseSpec,
) -> Result<(Kind, Option<Template>), Problem> {
    let (kind, text) = if let Some(role) = &spec.agent {
        (
            agent(spec, role)?,
            spec.prompt.as_ref().map(|prompt| ("prompt", prompt)),
        )
    } else if let Some(command) = &spec.run {
        (run(spec, command)?, None)
    } else if let Some(key) = &spec.mode {
        return nested(compiler, spec, key);
    } else if let Some(question) = &spec.approve {
        let choices = spec.choices.clone().unwrap_or_default();
        let all = [outcome::APPROVED, outcome::REJECTED]
            .into_iter()
            .chain(choices.iter().map(String::as_str));
        check_verdicts(all).under("choices")?;
        (Kind::Approve { choices }, Some(("approve", question)))
    } else if let Some(question) = &spec.ask {
        (Kind::Ask, Some(("ask", question)))
    } else if spec.parallel.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::new("there is nothing to run together", "list the phases").under("parallel"));
    } else if spec.parallel.is_some() {
        (Kind::Parallel, None)
    } else if let Some(message) = &spec.invoke {
        (super::revision::invocation()?, Some(("invoke", message)))
    } else if let Some(text) = &spec.install {
        (Kind::Install, Some(("install", text)))
    } else if spec.merge == Some(false) {
        return Err(Problem::new("the phase does nothing", "write `merge = true`").under("merge"));
    } else if spec.merge.is_some() {
        (Kind::Merge, None)
    } else if let Some(key) = &spec.take {
        (take(compiler, spec)?, Some(("take", key)))
    } else {
        (Kind::Write, spec.write.as_ref().map(|text| ("write", text)))
    };
    Ok((
        kind,
        text.map(|(key, source)| compiler.template(source).under(key))
            .transpose()?,
    ))
}

pub(super) fn check_keys(spec: &PhaseSpec) -> Result<(), Problem> {
    let mut kinds = KINDS
        .iter()
        .filter(|(kind, _)| spec.keys().any(|key| key == *kind));
    let help = "give it exactly one of `agent`, `run`, `write`, `approve`, `ask`, `mode`, `parallel`, `delegate`, `merge`, `take`, `invoke` and `install`";
    let Some((kind, own_keys)) = kinds.next() else {
        return Err(Problem::new(format!("the phase `{}` does nothing", spec.name), help).under("name"));
    };
    if let Some((other, _)) = kinds.next() {
        let message = format!("the phase `{}` has both `{kind}` and `{other}`", spec.name);
        return Err(Problem::new(message, help).under(other));
    }
    match spec
        .keys()
        .find(|key| key != kind && !COMMON_KEYS.contains(key) && !own_keys.contains(key))
    {
        None => Ok(()),
        Some(key) => {
            let takers = KINDS
                .iter()
                .filter(|(_, keys)| keys.contains(&key))
                .map(|(kind, _)| format!("`{kind}`"));
            let help = format!(
                "remove it; it belongs with {}",
                takers.collect::<Vec<_>>().join(" or ")
            );
            Err(Problem::new(format!("`{key}` means nothing next to `{kind}`"), help).under(key))
        }
    }
}

fn take(compiler: &Compiler, spec: &PhaseSpec) -> Result<Kind, Problem> {
    let with_worktrees = || {
        compiler
            .spec
            .all_phases()
            .filter(|phase| phase.worktree == Some(true))
    };
    let Some(from) = spec.from.clone() else {
        return Err(
            Problem::new("it does not say whose part to take", "name a phase in `from`").under("take"),
        );
    };
    if with_worktrees().all(|phase| phase.name != from) {
        return Err(Problem::unknown(
            "phase with `worktree`",
            &from,
            with_worktrees().map(|phase| &phase.name),
        )
        .under("from"));
    }
    Ok(Kind::Take { from })
}

fn agent(spec: &PhaseSpec, role: &str) -> Result<Kind, Problem> {
    check_name("a role", role).under("agent")?;
    if spec.prompt.as_ref().is_none_or(|prompt| prompt.trim().is_empty()) {
        return Err(Problem::new("the agent has no prompt", "add `prompt` or `prompt_file`").under("agent"));
    }
    let gate = spec.gate.as_ref().map(gate::compile).transpose().under("gate")?;
    for (key, set) in [("wave", spec.wave), ("free_order", spec.free_order)] {
        if set == Some(true) && spec.owner == Some(Owner::Parent) {
            let message =
                format!("`{key}` is about subagents' results, and this phase takes the parent's text");
            return Err(Problem::new(message, "remove it, or `owner`").under(key));
        }
    }
    if spec.free_order == Some(true) && gate.is_some() {
        let help = "set it on the phase whose work the gate judges";
        return Err(
            Problem::new("a parent could leave this phase out, and its gate with it", help)
                .under("free_order"),
        );
    }
    // A repair starts the agent again, which `once` forbids unless the author asks for it.
    let repairs = spec.repairs.unwrap_or(if spec.once == Some(true) {
        0
    } else {
        DEFAULT_REPAIRS
    });
    Ok(Kind::Agent {
        role: role.to_owned(),
        gate,
        repairs,
    })
}

/// Checks `conversation` and `cache`, the keys by which a call reuses earlier calls.
pub(super) fn check_reuse(spec: &PhaseSpec, phase: &Phase) -> Result<(), Problem> {
    if let Some(name) = &spec.conversation {
        check_name("a conversation", name.trim_start_matches("../")).under("conversation")?;
    }
    if phase.poll.is_some()
        && (phase.once
            || matches!(&phase.kind, Kind::Run { exits, .. } if exits.contains_key(&crate::NOT_YET)))
    {
        let message = "with `poll`, the command runs again whenever it exits with 75";
        return Err(Problem::new(message, "remove `once`, and any `exit` for 75").under("poll"));
    }
    let beyond_text = spec
        .keys()
        .find(|key| ["conversation", "collect", "as_user", "poll", "mcp", "files"].contains(key))
        .or(phase.once.then_some("once"));
    let problem = match beyond_text {
        _ if !phase.cache => return Ok(()),
        _ if phase.writes() => Problem::new(
            "a cached result would not make a writer's changes again",
            "set `tools = \"read\"`, or remove `cache`",
        ),
        Some(key) => Problem::new(
            format!("a cached result is only a text, which is not enough with `{key}`"),
            "remove one of them",
        ),
        None => return Ok(()),
    };
    Err(problem.under("cache"))
}

fn run(spec: &PhaseSpec, command: &str) -> Result<Kind, Problem> {
    if command.trim().is_empty() || command.contains('\0') {
        return Err(Problem::new("this is not a command", "write a shell command").under("run"));
    }
    let mut exits = BTreeMap::new();
    for (status, name) in spec.exit.iter().flatten() {
        let unusable = || {
            Problem::new(
                format!("`{status}` is not an exit status"),
                "use a number from 0 to 255",
            )
        };
        let number = status
            .parse::<u8>()
            .map_err(|_| unusable())
            .under(status)
            .under("exit")?;
        if name != outcome::ERROR {
            check_verdicts([name.as_str()].into_iter())
                .under(status)
                .under("exit")?;
        }
        exits.insert(i32::from(number), name.clone());
    }
    Ok(Kind::Run {
        command: command.to_owned(),
        exits,
    })
}

fn nested(compiler: &mut Compiler, spec: &PhaseSpec, key: &str) -> Result<(Kind, Option<Template>), Problem> {
    let inputs = &compiler.inner_modes[key].inputs;
    let mut with = BTreeMap::new();
    for (name, value) in spec.with.iter().flatten() {
        let template = if name == "goal" || inputs.contains_key(name) {
            compiler.template(&value.to_string())
        } else {
            Err(Problem::unknown(
                "input",
                name,
                inputs.keys().map(String::as_str).chain(["goal"]),
            ))
        };
        with.insert(name.clone(), template.under(name).under("with")?);
    }
    if let Some((name, _)) = inputs
        .iter()
        .find(|(name, input)| input.default().is_none() && !with.contains_key(*name))
    {
        let message = format!("the mode `{key}` needs its input `{name}`");
        return Err(Problem::new(message, format!("add `with.{name}`")).under("mode"));
    }
    let goal = with.remove("goal");
    Ok((
        Kind::Mode {
            key: key.to_owned(),
            with,
        },
        goal,
    ))
}

pub(in crate::mode) fn names_kind(key: &str) -> bool {
    KINDS.iter().any(|(kind, _)| *kind == key)
}
