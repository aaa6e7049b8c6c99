//! The names of runs, visits, attempts and waits.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Text that cannot be an id.
#[derive(Debug, thiserror::Error)]
#[error("{given:?} is not {expected}")]
pub struct InvalidId {
    given: String,
    expected: &'static str,
}

/// A run's name. It is safe as a file name, in a git ref and as a shell word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = InvalidId;

    fn try_from(id: String) -> Result<Self, InvalidId> {
        let valid = id.len() <= 64 && id.split('.').all(is_name) && !id.ends_with(".lock");
        if valid {
            return Ok(Self(id));
        }
        let expected = "a run id: use up to 64 letters, digits, '-', '_' and inner dots, such as fix-42";
        Err(InvalidId { given: id, expected })
    }
}

impl FromStr for RunId {
    type Err = InvalidId;

    fn from_str(id: &str) -> Result<Self, InvalidId> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The form of every name that may end up in a path or on a command line.
pub(crate) fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

/// One visit to a phase, named by the visits that enclose it, so that it never depends on the order in which
/// concurrent work began. The empty address is the run itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Address(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Step {
    phase: String,
    visit: u32,
    /// Set if it is a part of the visit before it, rather than a phase of the mode that that visit runs.
    part: Option<PartOf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum PartOf {
    Branch,
    Item(String),
}

impl Step {
    fn item(&self) -> Option<&str> {
        if let Some(PartOf::Item(key)) = &self.part { Some(key) } else { None }
    }
}

impl Address {
    fn then(&self, phase: &str, visit: u32, part: Option<PartOf>) -> Self {
        Self(self.0.iter().cloned().chain([Step { phase: phase.to_owned(), visit, part }]).collect())
    }

    pub(crate) fn child(&self, phase: &str, visit: u32) -> Self {
        self.then(phase, visit, None)
    }

    pub(crate) fn item_part(&self, key: &str, visit: u32) -> Self {
        self.then(self.phase(), visit, Some(PartOf::Item(key.to_owned())))
    }

    pub(crate) fn branch_part(&self, name: &str, visit: u32) -> Self {
        self.then(name, visit, Some(PartOf::Branch))
    }

    /// The visit whose mode this phase belongs to.
    #[must_use]
    pub fn scope(&self) -> Self {
        Self(self.0[..self.0.iter().rposition(|step| step.part.is_none()).unwrap_or(0)].to_vec())
    }

    /// The visits that it is inside of, the innermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        (1..self.0.len()).rev().map(|length| Self(self.0[..length].to_vec()))
    }

    /// The fan-out that it is a part of, if it is one.
    pub(crate) fn whole(&self) -> Option<Self> {
        self.0.last()?.part.as_ref().and(self.ancestors().next())
    }

    /// The visit directly inside `outer` that this is, or is inside of.
    pub(crate) fn just_inside(&self, outer: &Self) -> Self {
        Self(self.0.iter().take(outer.0.len() + 1).cloned().collect())
    }

    /// Whether `other` is this visit or inside it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is one repetition of its phase.
    pub fn is_item(&self) -> bool {
        self.0.last().is_some_and(|step| step.item().is_some())
    }

    /// The phase's own name.
    pub fn phase(&self) -> &str {
        self.0.last().map_or("", |step| &step.phase)
    }

    /// The name of the outermost mode's phase that it is in.
    pub fn outermost(&self) -> &str {
        self.0.first().map_or("", |step| &step.phase)
    }

    /// The key of the innermost item that the visit is for.
    pub fn item(&self) -> Option<&str> {
        self.0.iter().rev().find_map(Step::item)
    }

    pub(crate) fn items_within(&self, outer: &Self) -> impl Iterator<Item = &str> {
        self.0.iter().skip(outer.0.len()).filter_map(Step::item)
    }

    pub(crate) fn visit(&self) -> u32 {
        self.0.last().map_or(0, |step| step.visit)
    }

    /// The names alone, such as `outer/inner`.
    pub fn path(&self) -> String {
        self.0
            .iter()
            .filter(|step| step.item().is_none())
            .map(|step| step.phase.as_str())
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The path with its items, such as `outer[key]/inner`.
    pub fn label(&self) -> String {
        let step =
            |step: &Step| step.item().map_or_else(|| format!("/{}", step.phase), |key| format!("[{key}]"));
        self.0.iter().map(step).collect::<String>().trim_start_matches('/').to_owned()
    }
}

/// Such as `outer.1["key"].1/inner.2`.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step.item() {
            Some(key) => write!(f, "[{key:?}].{}", step.visit),
            None => write!(f, "{}{}.{}", if depth == 0 { "" } else { "/" }, step.phase, step.visit),
        })
    }
}

impl Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.serialize(to) }
    }
}

/// One try at a call. The call is `at` and `turn`: asking again for a readable verdict is a new turn, and
/// trying again after a failure is a new attempt. Both count from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AttemptId {
    pub at: Address,
    pub turn: u32,
    pub attempt: u32,
}

impl AttemptId {
    /// Names the call: the same for all its attempts, and unique among all runs of a store.
    pub fn call_key(&self, run: &RunId) -> String {
        format!("{run}/{}/{}", self.at, self.turn)
    }
}

/// One request to a person, written `w1`, `w2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct WaitId(pub(crate) u32);

impl fmt::Display for WaitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "w{}", self.0)
    }
}

impl FromStr for WaitId {
    type Err = InvalidId;

    fn from_str(id: &str) -> Result<Self, InvalidId> {
        let number = id.strip_prefix(['w', 'W']).and_then(|digits| digits.parse().ok());
        number.map(Self).ok_or_else(|| InvalidId { given: id.into(), expected: "a wait's id, such as w1" })
    }
}

impl Serialize for WaitId {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.serialize(to) }
    }
}
