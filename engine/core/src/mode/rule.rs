//! Rules: the properties of a mode that `check` proves.

use super::Requirement;

/// A rule in checked form.
#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub(crate) reach: Reach,
    pub(crate) only_after: Vec<Requirement>,
    pub(super) at_most: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reach {
    /// A name, or with `at_most` alone a path.
    Phase(String),
    /// The mode returns `done`.
    End,
}

impl Rule {
    pub(crate) fn guards(&self, phase: &str) -> bool {
        matches!(&self.reach, Reach::Phase(name) if name == phase) && !self.only_after.is_empty()
    }

    /// The path of a phase within the mode and the most verdicts that it may have, if the rule has `at_most`.
    pub(crate) fn limit(&self) -> Option<(&str, u32)> {
        if let Reach::Phase(path) = &self.reach {
            Some((path, self.at_most?))
        } else {
            None
        }
    }
}
