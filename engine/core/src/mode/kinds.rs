//! The keys that belong to each kind of phase.

use std::collections::{BTreeMap, BTreeSet};

use super::compile::Compiler;
use super::problem::{Problem, Under, check_name};
use super::spec::{GateSpec, Owner, PhaseSpec};
use super::{Kind, outcome};
use crate::template::Template;
use crate::{Gate, marker};

const COMMON_KEYS: [&str; 8] =
    ["artifact", "when", "requires", "on", "routed", "max_rounds", "commit", "secrets"];

/// Each kind, with the keys that only it and its like take.
const KINDS: [(&str, &[&str]); 6] = [
    (
        "agent",
        &[
            "prompt",
            "prompt_file",
            "tools",
            "gate",
            "repairs",
            "timeout",
            "attempts",
            "once",
            "owner",
            "wave",
            "free_order",
        ],
    ),
    ("run", &["exit", "tools", "timeout", "attempts", "once"]),
    ("write", &[]),
    ("approve", &["choices", "timeout"]),
    ("ask", &["timeout"]),
    ("mode", &["with"]),
];

const DEFAULT_REPAIRS: u32 = 1;

/// The phase's kind, and the template of its text.
pub(super) fn compile(
    compiler: &mut Compiler,
    spec: &PhaseSpec,
) -> Result<(Kind, Option<Template>), Problem> {
    check_keys(spec)?;
    let (kind, text) = if let Some(role) = &spec.agent {
        (agent(spec, role)?, spec.prompt.as_ref().map(|prompt| ("prompt", prompt)))
    } else if let Some(command) = &spec.run {
        (run(spec, command)?, None)
    } else if let Some(key) = &spec.mode {
        return nested(compiler, spec, key);
    } else if let Some(question) = &spec.approve {
        let choices = spec.choices.clone().unwrap_or_default();
        let all =
            [outcome::APPROVED, outcome::REJECTED].into_iter().chain(choices.iter().map(String::as_str));
        check_verdicts(all).under("choices")?;
        (Kind::Approve { choices }, Some(("approve", question)))
    } else if let Some(question) = &spec.ask {
        (Kind::Ask, Some(("ask", question)))
    } else {
        (Kind::Write, spec.write.as_ref().map(|text| ("write", text)))
    };
    Ok((kind, text.map(|(key, source)| compiler.template(source).under(key)).transpose()?))
}

fn check_keys(spec: &PhaseSpec) -> Result<(), Problem> {
    let mut kinds = KINDS.iter().filter(|(kind, _)| spec.keys().any(|key| key == *kind));
    let help = "give it exactly one of `agent`, `run`, `write`, `approve`, `ask` and `mode`";
    let Some((kind, own_keys)) = kinds.next() else {
        return Err(Problem::new(format!("the phase `{}` does nothing", spec.name), help).under("name"));
    };
    if let Some((other, _)) = kinds.next() {
        let message = format!("the phase `{}` has both `{kind}` and `{other}`", spec.name);
        return Err(Problem::new(message, help).under(other));
    }
    match spec.keys().find(|key| key != kind && !COMMON_KEYS.contains(key) && !own_keys.contains(key)) {
        None => Ok(()),
        Some(key) => {
            let takers =
                KINDS.iter().filter(|(_, keys)| keys.contains(&key)).map(|(kind, _)| format!("`{kind}`"));
            let help = format!("remove it; it belongs with {}", takers.collect::<Vec<_>>().join(" or "));
            Err(Problem::new(format!("`{key}` means nothing next to `{kind}`"), help).under(key))
        }
    }
}

fn agent(spec: &PhaseSpec, role: &str) -> Result<Kind, Problem> {
    check_name("a role", role).under("agent")?;
    if spec.prompt.as_ref().is_none_or(|prompt| prompt.trim().is_empty()) {
        return Err(Problem::new("the agent has no prompt", "add `prompt` or `prompt_file`").under("agent"));
    }
    let gate = spec.gate.as_ref().map(gate).transpose().under("gate")?;
    for (key, set) in [("wave", spec.wave), ("free_order", spec.free_order)] {
        if set == Some(true) && spec.owner == Some(Owner::Parent) {
            let message =
                format!("`{key}` is about subagents' results, and this phase takes the parent's text");
            return Err(Problem::new(message, "remove it, or `owner`").under(key));
        }
    }
    if spec.free_order == Some(true) && gate.is_some() {
        let help = "set it on the phase whose work the gate judges";
        return Err(Problem::new("a parent could leave this phase out, and its gate with it", help)
            .under("free_order"));
    }
    // A repair starts the agent again, which `once` forbids unless the author asks for it.
    let repairs = spec.repairs.unwrap_or(if spec.once == Some(true) { 0 } else { DEFAULT_REPAIRS });
    Ok(Kind::Agent { role: role.to_owned(), gate, repairs })
}

fn gate(spec: &GateSpec) -> Result<Gate, Problem> {
    let allowed = |c: char| c.is_alphanumeric() || "_- ".contains(c);
    if !spec.marker.starts_with(char::is_alphanumeric) || !spec.marker.chars().all(allowed) {
        let help = "use letters, digits, `_`, `-` and spaces, and leave out the colon";
        return Err(Problem::new(format!("{:?} cannot be a marker", spec.marker), help).under("marker"));
    }
    let gate = Gate {
        marker: spec.marker.clone(),
        pass: spec.pass.to_vec(),
        others: spec.others.as_ref().map(|others| others.to_vec()).unwrap_or_default(),
        unreadable: spec.unreadable.clone(),
    };
    if gate.pass.is_empty() {
        return Err(Problem::new("nothing passes the gate", "name a value in `pass`").under("pass"));
    }
    check_verdicts(gate.values().map(String::as_str))?;
    if let Some(value) = gate.unreadable.as_ref().filter(|value| !gate.others.contains(value)) {
        let message = format!("an unreadable reply cannot count as `{value}`");
        return Err(Problem::new(message, "name one of `others`, since it must not pass").under("unreadable"));
    }
    Ok(gate)
}

fn check_verdicts<'a>(values: impl Iterator<Item = &'a str>) -> Result<(), Problem> {
    let mut seen = BTreeSet::new();
    for value in values {
        check_name("an outcome", value)?;
        if !outcome::is_verdict(value) {
            return Err(Problem::new(
                format!("only the engine gives the outcome `{value}`"),
                "use another word",
            ));
        }
        if !seen.insert(marker::plain(value)) {
            return Err(Problem::new(format!("`{value}` is there twice"), "keep one"));
        }
    }
    Ok(())
}

fn run(spec: &PhaseSpec, command: &str) -> Result<Kind, Problem> {
    if command.trim().is_empty() || command.contains('\0') {
        return Err(Problem::new("this is not a command", "write a shell command").under("run"));
    }
    let mut exits = BTreeMap::new();
    for (status, name) in spec.exit.iter().flatten() {
        let unusable =
            || Problem::new(format!("`{status}` is not an exit status"), "use a number from 0 to 255");
        let number = status.parse::<u8>().map_err(|_| unusable()).under(status).under("exit")?;
        if name != outcome::ERROR {
            check_verdicts([name.as_str()].into_iter()).under(status).under("exit")?;
        }
        exits.insert(i32::from(number), name.clone());
    }
    Ok(Kind::Run { command: command.to_owned(), exits })
}

fn nested(compiler: &mut Compiler, spec: &PhaseSpec, key: &str) -> Result<(Kind, Option<Template>), Problem> {
    let inputs = &compiler.inner_modes[key].inputs;
    let mut with = BTreeMap::new();
    for (name, value) in spec.with.iter().flatten() {
        let template = if name == "goal" || inputs.contains_key(name) {
            compiler.template(&value.to_string())
        } else {
            Err(Problem::unknown("input", name, inputs.keys().map(String::as_str).chain(["goal"])))
        };
        with.insert(name.clone(), template.under(name).under("with")?);
    }
    if let Some((name, _)) =
        inputs.iter().find(|(name, input)| input.default().is_none() && !with.contains_key(*name))
    {
        let message = format!("the mode `{key}` needs its input `{name}`");
        return Err(Problem::new(message, format!("add `with.{name}`")).under("mode"));
    }
    let goal = with.remove("goal");
    Ok((Kind::Mode { key: key.to_owned(), with }, goal))
}
