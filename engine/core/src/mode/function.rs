//! The definition of a workflow that is code: one phase that leads, and one for each kind of task.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Kind, Mode, Phase, Workflow};
use crate::outcome::{APPROVED, DONE, ERROR, FAILED, REJECTED, TIMEOUT};
use crate::template::Templates;
use crate::values::ids::is_name;
use crate::{Budget, Problem, Text, Work};

const LEAD: &str = "main";

/// The pinned definition of a function's run: only the name. Replay checks that the code matches the run.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pinned {
    function: String,
}

#[doc(hidden)]
impl Workflow {
    /// The workflow of the function with this `name@version`.
    pub fn function(name: &str) -> Result<Self, Problem> {
        Self::check_versioned(name)?;
        let approval = Kind::Approve { choices: Vec::new() };
        let tasks = [
            Phase::task(Work::STEP, Kind::Step, &[DONE, ERROR]),
            Phase::task(Work::SLEEP, Kind::Wait, &[DONE]),
            Phase::task(Work::APPROVAL, approval, &[APPROVED, REJECTED, TIMEOUT]),
            Phase::task(Work::SIGNAL, Kind::Wait, &[DONE, TIMEOUT]),
            Phase::task(Work::CHILD, Kind::Wait, &[DONE, FAILED]),
            Phase::task(Work::CANCELLATION, Kind::Wait, &[DONE]),
        ];
        let mode = Mode {
            needs_branch: false,
            key: name.to_owned(),
            description: String::new(),
            inputs: BTreeMap::new(),
            budget: Budget::default(),
            secrets: Default::default(),
            protect: Vec::new(),
            role_aliases: Default::default(),
            phases: vec![Phase {
                is_task: false,
                ..Phase::task(LEAD, Kind::Function, &[DONE, FAILED])
            }],
            branches: tasks.into_iter().map(|task| (task.name.clone(), task)).collect(),
            rules: Vec::new(),
            positions: [(LEAD.to_owned(), 0)].into(),
            first: 0,
            reliance: Default::default(),
        };
        let pinned = serde_json::to_string(&Pinned {
            function: name.to_owned(),
        })
        .expect("it is plain data");
        let modes = [(name.to_owned(), mode)].into();
        Ok(Self {
            pinned: Text::new(pinned),
            root: name.to_owned(),
            modes,
            templates: Templates::new(),
        })
    }

    /// Checks that `name` has the form `name@version`.
    pub fn check_versioned(name: &str) -> Result<(), Problem> {
        let is_valid = |(name, version): (&str, &str)| {
            is_name(name) && version.len() <= 64 && version.split('.').all(is_name)
        };
        if name.split_once('@').is_some_and(is_valid) {
            return Ok(());
        }
        let help = "use letters, digits, '-' and '_' on both sides, such as order@1 or send-mail@2.1";
        Err(Problem::new(
            format!("{name:?} is not of the form name@version"),
            help,
        ))
    }

    /// The name in `name@version`.
    pub fn unversioned(name: &str) -> &str {
        name.split_once('@').map_or(name, |(name, _)| name)
    }

    /// Whether the workflow is a [`function`](Self::function).
    pub fn is_function(&self) -> bool {
        matches!(self.root().first().kind, Kind::Function)
    }

    pub(super) fn pinned_function(pinned: &Text) -> Option<Result<Self, Problem>> {
        serde_json::from_str(pinned.as_str())
            .ok()
            .map(|Pinned { function }| Self::function(&function))
    }
}
