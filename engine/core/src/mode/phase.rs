//! A phase in checked form.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Mode, Tools};
use crate::template::Template;
use crate::{Gate, InputValue, Inputs, Scope};

/// One phase of a [`Mode`](crate::Mode).
#[derive(Debug)]
#[non_exhaustive]
pub struct Phase {
    pub name: String,
    pub kind: Kind,
    /// None for a command that makes no promise, and for a phase that calls nothing.
    pub tools: Option<Tools>,
    /// For a call, time awake in one attempt. For a person, time until the outcome `timeout`.
    pub timeout: Option<Duration>,
    /// The call must not be repeated without a person's say.
    pub once: bool,
    /// Only a route can reach it.
    pub routed: bool,
    /// In a hosted run the parent hands in its text, and no subagent's result counts.
    pub parent_owned: bool,
    /// In a hosted run a script of subagents can be its call.
    pub wave: bool,
    /// In a hosted run the parent may leave it out, or go back to it from the agent that follows it.
    pub free_order: bool,
    pub(crate) attempts: u32,
    pub(crate) when: Option<Template>,
    /// The prompt, the text to write, the question, or a nested mode's goal.
    pub(crate) text: Option<Template>,
    pub(crate) artifact: Option<Template>,
    /// The message, if a pass is to be committed.
    pub(crate) commit: Option<Template>,
    pub(crate) requires: Vec<Requirement>,
    pub(crate) cap: Option<Cap>,
    pub(crate) passing: Vec<String>,
    /// Where each outcome that the phase can have leads.
    pub(crate) routes: BTreeMap<String, Target>,
    /// Where the mode goes on after it.
    pub(crate) next: Target,
}

/// What a phase does.
#[derive(Debug)]
#[non_exhaustive]
pub enum Kind {
    #[non_exhaustive]
    Agent {
        role: String,
        gate: Option<Gate>,
        repairs: u32,
    },
    #[non_exhaustive]
    Run {
        command: String,
        exits: BTreeMap<i32, String>,
    },
    Write,
    #[non_exhaustive]
    Approve {
        choices: Vec<String>,
    },
    Ask,
    #[non_exhaustive]
    Mode {
        key: String,
        with: BTreeMap<String, Template>,
    },
}

#[derive(Debug)]
pub(crate) struct Requirement {
    pub(crate) phase: String,
    pub(crate) accepts_skip: bool,
}

#[derive(Debug)]
pub(crate) enum Cap {
    Fixed(u32),
    Input(String),
}

impl Cap {
    /// None if it depends on an input that is not among these.
    pub(crate) fn rounds(&self, inputs: &Inputs) -> Option<u32> {
        match self {
            Self::Fixed(rounds) => Some(*rounds),
            Self::Input(name) => match inputs.get(name)? {
                InputValue::Integer(rounds) => u32::try_from(*rounds).ok(),
                _ => None,
            },
        }
    }
}

/// Phases are given by their index in the mode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Next(usize),
    /// Named by `on`. The phase's output travels along as `feedback`.
    Route(usize),
    End(String),
    Pause,
}

impl Phase {
    pub fn role(&self) -> Option<&str> {
        if let Kind::Agent { role, .. } = &self.kind { Some(role) } else { None }
    }

    pub fn gate(&self) -> Option<&Gate> {
        if let Kind::Agent { gate, .. } = &self.kind { gate.as_ref() } else { None }
    }

    pub fn writes(&self) -> bool {
        self.tools == Some(Tools::Write)
    }

    /// The most verdicts that it may give in `scope`, extensions included.
    pub fn cap(&self, scope: &Scope) -> Option<u32> {
        let declared = self.cap.as_ref()?.rounds(&scope.inputs).unwrap_or(0);
        Some(declared.saturating_add(scope.phases.get(&self.name).map_or(0, |phase| phase.extra_rounds)))
    }

    /// The phases whose results its templates can see. Only these are looked at, so that a step's cost does not
    /// grow with the size of its mode.
    pub(crate) fn phases_read<'a>(&'a self, mode: &'a Mode) -> impl Iterator<Item = &'a str> {
        let with = if let Kind::Mode { with, .. } = &self.kind { Some(with.values()) } else { None };
        let templates = [&self.when, &self.text, &self.artifact, &self.commit]
            .into_iter()
            .flatten()
            .chain(with.into_iter().flatten());
        let names: BTreeSet<&str> = templates.flat_map(Template::reads).collect();
        let all = if names.contains("phases") { &mode.phases[..] } else { &[] };
        let named = names.into_iter().filter_map(|name| name.strip_prefix("phases.")?.split('.').next());
        named.chain(all.iter().map(|phase| phase.name.as_str()))
    }

    pub(crate) fn passes(&self, outcome: &str) -> bool {
        self.passing.iter().any(|passing| passing == outcome)
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Agent { .. } | Kind::Run { .. })
    }

    pub(crate) fn asks_person(&self) -> bool {
        matches!(self.kind, Kind::Approve { .. } | Kind::Ask)
    }
}
