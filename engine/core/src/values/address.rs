//! The names of visits.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// One visit to a phase, named by the visits that enclose it, so that it never depends on the order in which
/// concurrent work began. The empty address is the run itself.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<Step>")]
pub struct Address {
    /// The steps, shared with clones and ancestors because each step of a run makes dozens of those.
    shared: Arc<[Step]>,
    depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Step {
    phase: CompactString,
    /// Set if this is a part or task of the previous step, rather than a phase of the mode that the previous
    /// step runs.
    part: Option<PartOf>,
    /// Last, so that the order of a fan-out's parts does not depend on how often each has been tried.
    visit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum PartOf {
    Branch,
    Item(CompactString),
    /// A task, with the key that its lead gave it.
    Task(CompactString),
}

impl Step {
    fn item(&self) -> Option<&str> {
        if let Some(PartOf::Item(key)) = &self.part {
            Some(key)
        } else {
            None
        }
    }

    fn task(&self) -> Option<&str> {
        if let Some(PartOf::Task(key)) = &self.part {
            Some(key)
        } else {
            None
        }
    }

    fn key(&self) -> Option<&str> {
        self.item().or(self.task())
    }
}

impl Address {
    fn steps(&self) -> &[Step] {
        &self.shared[..self.depth]
    }

    fn cut(&self, depth: usize) -> Self {
        Self {
            shared: self.shared.clone(),
            depth: depth.min(self.depth),
        }
    }

    fn then(&self, phase: &str, visit: u32, part: Option<PartOf>) -> Self {
        let steps = self.steps().iter().cloned().chain([Step {
            phase: phase.into(),
            visit,
            part,
        }]);
        Self {
            shared: steps.collect(),
            depth: self.depth + 1,
        }
    }

    pub(crate) fn child(&self, phase: &str, visit: u32) -> Self {
        self.then(phase, visit, None)
    }

    pub(crate) fn item_part(&self, key: &str, visit: u32) -> Self {
        self.then(self.phase(), visit, Some(PartOf::Item(key.into())))
    }

    pub(crate) fn branch_part(&self, name: &str, visit: u32) -> Self {
        self.then(name, visit, Some(PartOf::Branch))
    }

    /// The address that this item had when it was first entered.
    #[must_use]
    pub(crate) fn first_visit(&self) -> Self {
        match (self.whole(), self.item()) {
            (Some(whole), Some(key)) if self.is_item() && self.visit() > 1 => whole.item_part(key, 1),
            _ => self.clone(),
        }
    }

    /// The address of this lead's `visit`th task with this `kind` and `key`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_task(&self, kind: &str, key: &str, visit: u32) -> Self {
        self.then(kind, visit, Some(PartOf::Task(key.into())))
    }

    /// The task's key, if this is a task.
    #[doc(hidden)]
    pub fn task(&self) -> Option<&str> {
        self.steps().last()?.task()
    }

    /// The task's lead, if this is a task.
    pub(crate) fn lead(&self) -> Option<Self> {
        self.task().and(self.ancestors().next())
    }

    /// The visit whose mode this phase belongs to.
    #[must_use]
    #[doc(hidden)]
    pub fn scope(&self) -> Self {
        self.cut(
            self.steps()
                .iter()
                .rposition(|step| step.part.is_none())
                .unwrap_or(0),
        )
    }

    /// The visit itself, unless it is a task.
    pub(crate) fn outermost_lead(&self) -> Self {
        self.lead()
            .map_or_else(|| self.clone(), |lead| lead.outermost_lead())
    }

    /// The enclosing visits, innermost first.
    #[doc(hidden)]
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        (1..self.depth).rev().map(|length| self.cut(length))
    }

    /// The fan-out visit, if this is one of its parts.
    pub fn whole(&self) -> Option<Self> {
        match self.steps().last()?.part {
            Some(PartOf::Branch | PartOf::Item(_)) => self.ancestors().next(),
            Some(PartOf::Task(_)) | None => None,
        }
    }

    /// This address, cut to one level below `outer`.
    pub(crate) fn just_inside(&self, outer: &Self) -> Self {
        self.cut(outer.depth + 1)
    }

    /// Whether `other` is this visit or inside it.
    #[doc(hidden)]
    pub fn contains(&self, other: &Self) -> bool {
        other.steps().starts_with(self.steps())
    }

    /// Whether the two are in different parts of one fan-out.
    #[doc(hidden)]
    pub fn is_beside(&self, other: &Self) -> bool {
        let mut pairs = self.steps().iter().zip(other.steps());
        pairs.find(|(own, its)| own != its).is_some_and(|(own, its)| {
            own.task().is_none()
                && own.part.is_some()
                && its.part.is_some()
                && (&own.phase, &own.part) != (&its.phase, &its.part)
        })
    }

    #[doc(hidden)]
    pub fn is_root(&self) -> bool {
        self.steps().is_empty()
    }

    /// Whether this is an item or a copy of its phase.
    #[doc(hidden)]
    pub fn is_item(&self) -> bool {
        self.steps().last().is_some_and(|step| step.item().is_some())
    }

    /// The phase's own name.
    pub fn phase(&self) -> &str {
        self.steps().last().map_or("", |step| &step.phase)
    }

    /// The name of the top-level phase that contains this visit.
    #[doc(hidden)]
    pub fn outermost(&self) -> &str {
        self.steps().first().map_or("", |step| &step.phase)
    }

    /// The key of the innermost item or task that the visit is for.
    pub fn item(&self) -> Option<&str> {
        self.steps().iter().rev().find_map(Step::key)
    }

    pub(crate) fn items_within(&self, outer: &Self) -> impl Iterator<Item = &str> {
        self.steps().iter().skip(outer.depth).filter_map(Step::key)
    }

    /// The depth, phase and item of the last step, without the visit number.
    pub(crate) fn last_name(&self) -> (usize, &str, Option<&str>) {
        (self.depth, self.phase(), self.steps().last().and_then(Step::item))
    }

    /// The visit number within the phase, or the task number within the key, from 1.
    pub fn visit(&self) -> u32 {
        self.steps().last().map_or(0, |step| step.visit)
    }

    /// The names alone, such as `outer/inner`.
    pub fn path(&self) -> String {
        self.steps()
            .iter()
            .filter(|step| step.item().is_none())
            .map(|step| step.phase.as_str())
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The path with its items, such as `outer[key]/inner`.
    pub fn label(&self) -> String {
        self.label_with(true)
    }

    /// The label without the names of tasks, which a lead chooses anew in each run.
    pub fn label_across_runs(&self) -> String {
        self.label_with(false)
    }

    fn label_with(&self, names_tasks: bool) -> String {
        let step = |step: &Step| match &step.part {
            Some(PartOf::Item(key)) => format!("[{key}]"),
            Some(PartOf::Task(key)) if names_tasks => format!("/{}[{key}]", step.phase),
            _ => format!("/{}", step.phase),
        };
        self.steps()
            .iter()
            .map(step)
            .collect::<String>()
            .trim_start_matches('/')
            .to_owned()
    }
}

/// Such as `outer.1["key"].1/inner.2`.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps()
            .iter()
            .enumerate()
            .try_for_each(|(depth, step)| match &step.part {
                Some(PartOf::Item(key)) => write!(f, "[{key:?}].{}", step.visit),
                Some(PartOf::Task(key)) => write!(f, "/{}[{key:?}].{}", step.phase, step.visit),
                _ => write!(
                    f,
                    "{}{}.{}",
                    if depth == 0 { "" } else { "/" },
                    step.phase,
                    step.visit
                ),
            })
    }
}

impl Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            to.collect_str(self)
        } else {
            self.steps().serialize(to)
        }
    }
}

impl From<Vec<Step>> for Address {
    fn from(steps: Vec<Step>) -> Self {
        Self {
            depth: steps.len(),
            shared: steps.into(),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}

impl Ord for Address {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.shared, &other.shared) {
            self.depth.cmp(&other.depth)
        } else {
            self.steps().cmp(other.steps())
        }
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.depth == other.depth && self.cmp(other).is_eq()
    }
}

impl Eq for Address {}
