//! How an edited mode differs from the one that a run follows.
//!
//! An edit counts as harmless only if it is known to be. Any other may weaken a gate.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Mode, Target};
use crate::spec::{Definition, ModeSpec, PhaseSpec, RuleSpec, Scalar};
use crate::{State, Workflow, outcome};

/// The keys that change neither what a phase is asked nor what follows from its answer.
const LIMITS: [&str; 8] = [
    "max_rounds",
    "timeout",
    "attempts",
    "repairs",
    "concurrency",
    "poll",
    "artifact",
    "prompt_file",
];
/// The keys that change what a phase is asked or given, but not which outcomes pass or where they lead.
const WORDING: [&str; 13] = [
    "prompt",
    "write",
    "ask",
    "approve",
    "context",
    "conversation",
    "collect",
    "must_change",
    "secrets",
    "hosts",
    "may_read",
    "may_write",
    "subfolder",
];
/// The keys on which the state of a visit depends.
const SHAPE: [&str; 6] = [
    "for_each",
    "copies",
    "parallel",
    "shared_tree",
    "worktree",
    "dependencies",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PhaseName {
    /// The mode's key in the new definition.
    pub mode: String,
    pub phase: String,
}

impl std::fmt::Display for PhaseName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` in {}", self.phase, self.mode)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModeChanges {
    pub added: BTreeSet<PhaseName>,
    pub removed: BTreeSet<PhaseName>,
    /// Those that differ in more than their limits.
    pub edited: BTreeSet<PhaseName>,
    /// The edits that may weaken a gate: each a phase, and the key or the kind of the edit.
    pub weaker: BTreeSet<(PhaseName, String)>,
}

#[doc(hidden)]
impl Workflow {
    /// How this workflow differs from `old`. The error is an active phase that the run could not go on with.
    pub fn changes_from(&self, old: &Self, state: &State) -> Result<ModeChanges, String> {
        let (Some(before), Some(after)) = (old.definition(), self.definition()) else {
            return Err("a function has no mode to edit".into());
        };
        let mut comparison = Comparison {
            before: &before,
            after: &after,
            new: self,
            state,
            changes: ModeChanges::default(),
        };
        let mut open = vec![(&before.root, &after.root)];
        let mut seen = BTreeSet::new();
        while let Some(keys) = open.pop() {
            if seen.insert(keys) {
                open.extend(comparison.modes(keys)?);
            }
        }
        Ok(comparison.changes)
    }
}

struct Comparison<'a> {
    before: &'a Definition,
    after: &'a Definition,
    new: &'a Workflow,
    state: &'a State,
    changes: ModeChanges,
}

type Keys<'a> = (&'a String, &'a String);

impl<'a> Comparison<'a> {
    /// Compares two modes, and returns the pairs of modes that they nest.
    fn modes(&mut self, (old_key, key): Keys<'a>) -> Result<Vec<Keys<'a>>, String> {
        let (old, new) = (&self.before.modes[old_key], &self.after.modes[key]);
        let name = |phase: &str| PhaseName {
            mode: key.clone(),
            phase: phase.to_owned(),
        };
        let is_here = |at: &&crate::Address| {
            self.state
                .scopes
                .get(&at.scope())
                .is_some_and(|scope| scope.mode == *old_key)
        };
        let active = BTreeSet::from_iter(self.state.visits.keys().filter(is_here).map(|at| at.phase()));
        let mut nested = Vec::new();
        for was in old.all_phases() {
            let is_active = active.contains(was.name.as_str());
            let Some(is) = phase_of(new, &was.name) else {
                if is_active {
                    return Err(format!("the run is in `{}`, which the new mode lacks", was.name));
                }
                self.changes.removed.insert(name(&was.name));
                if judges(was) {
                    self.changes.weaker.insert((name(&was.name), "removed".into()));
                }
                continue;
            };
            let keys = differing_keys(was, is);
            let is_other_kind = !kind_of(was).eq(kind_of(is));
            if is_active && (is_other_kind || keys.iter().any(|key| SHAPE.contains(key))) {
                return Err(format!(
                    "the run is in `{}`, which has become another kind of phase",
                    was.name
                ));
            }
            if !keys.is_empty() {
                self.changes.edited.insert(name(&was.name));
            }
            let weaker = keys
                .into_iter()
                .filter(|key| is_other_kind || !is_harmless(key, was, is));
            self.changes
                .weaker
                .extend(weaker.map(|key| (name(&was.name), key.to_owned())));
            nested.extend(was.mode.as_ref().zip(is.mode.as_ref()));
        }
        let mode = &self.new.modes[key];
        for added in new
            .all_phases()
            .filter(|phase| phase_of(old, &phase.name).is_none())
        {
            self.changes.added.insert(name(&added.name));
            let why = why_weaker(mode, added, &active);
            self.changes
                .weaker
                .extend(why.map(|why| (name(&added.name), why.to_owned())));
        }
        let order = |of: &'a ModeSpec, other: &'a ModeSpec| {
            of.phases
                .iter()
                .map(|phase| &phase.name)
                .filter(|name| phase_of(other, name).is_some())
        };
        if let Some((moved, _)) = order(new, old).zip(order(old, new)).find(|(is, was)| is != was) {
            self.changes.weaker.insert((name(moved), "moved".into()));
        }
        for was in &old.roles {
            let is = new.roles.iter().find(|role| role.name == was.name);
            nested.extend(was.mode.as_ref().zip(is.and_then(|role| role.mode.as_ref())));
            let unworded = |role: &crate::spec::RoleSpec| crate::spec::RoleSpec {
                prompt: None,
                prompt_file: None,
                ..role.clone()
            };
            if is.map(unworded) != Some(unworded(was)) {
                self.changes.weaker.insert((name(&was.name), "role".into()));
            }
        }
        let is_kept = |was: &RuleSpec| {
            new.rules.iter().any(|is| {
                is.reach == was.reach
                    && was.only_after.iter().all(|needed| is.only_after.contains(needed))
                    && was
                        .at_most
                        .is_none_or(|most| is.at_most.is_some_and(|now| now <= most))
            })
        };
        let dropped = old.rules.iter().filter(|rule| !is_kept(rule));
        self.changes
            .weaker
            .extend(dropped.map(|rule| (name(&rule.name), "rule".into())));
        // The run keeps its own inputs, but a nested mode that it enters later takes the new defaults.
        for (input, was) in old.inputs.iter().filter(|_| *old_key != self.before.root) {
            let is_cap = old
                .all_phases()
                .any(|phase| matches!(&phase.max_rounds, Some(Scalar::String(cap)) if cap == input));
            if !is_cap
                && new
                    .inputs
                    .get(input)
                    .is_some_and(|is| is.written_default() != was.written_default())
            {
                self.changes.weaker.insert((name(input), "default".into()));
            }
        }
        if old.protect != new.protect {
            self.changes.weaker.insert((name("protect"), "edited".into()));
        }
        Ok(nested)
    }
}

fn phase_of<'m>(mode: &'m ModeSpec, name: &str) -> Option<&'m PhaseSpec> {
    mode.all_phases().find(|phase| phase.name == name)
}

fn kind_of(phase: &PhaseSpec) -> impl Iterator<Item = &'static str> {
    phase.keys().filter(|key| super::compile::names_kind(key))
}

fn judges(phase: &PhaseSpec) -> bool {
    phase
        .keys()
        .any(|key| ["gate", "run", "approve", "mode", "delegate", "requires", "merge"].contains(&key))
}

/// Leaves out the limits. Nested modes and branches are compared on their own.
fn differing_keys(was: &PhaseSpec, is: &PhaseSpec) -> BTreeSet<&'static str> {
    let written = |phase: &PhaseSpec| {
        let mut keys = serde_json::json!(phase);
        keys["mode"] = Value::Bool(phase.mode.is_some());
        keys["parallel"] = phase
            .branches()
            .iter()
            .map(|branch| branch.name.as_str())
            .collect();
        keys
    };
    let (before, after) = (written(was), written(is));
    was.keys()
        .chain(is.keys())
        .filter(|key| before[key] != after[key] && !LIMITS.contains(key))
        .collect()
}

fn is_harmless(key: &str, was: &PhaseSpec, is: &PhaseSpec) -> bool {
    match key {
        "gate" | "agent" => was.gate.is_none(),
        "once" => is.once == Some(true),
        "requires" => was
            .requires
            .iter()
            .flatten()
            .all(|old| is.requires.iter().flatten().any(|new| new == old)),
        _ => WORDING.contains(&key),
    }
}

fn why_weaker(mode: &Mode, added: &PhaseSpec, active: &BTreeSet<&str>) -> Option<&'static str> {
    let position = *mode.positions.get(&added.name)?;
    let phase = &mode.phases[position];
    let skips_ahead = |target: &Target| match target {
        _ if *target == phase.next => false,
        Target::Next(to) | Target::Route(to) => *to > position + 1,
        Target::End(returned) => returned == outcome::DONE,
        Target::Pause => false,
    };
    let is_behind = active
        .iter()
        .any(|name| mode.positions.get(*name) > Some(&position));
    if phase.routes.values().any(skips_ahead) {
        Some("skips later phases")
    } else if mode.may_end_unjudged(phase) {
        Some("writes after the last gate")
    } else {
        (judges(added) && is_behind && !phase.routed).then_some("the run is already past it")
    }
}
