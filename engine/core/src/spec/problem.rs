//! What is wrong with a mode, and where.

/// A reason to refuse a mode.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {help}")]
#[non_exhaustive]
pub struct Problem {
    /// The key of the mode that has the problem.
    pub mode: String,
    /// The table keys and list positions that lead to the problem, such as `phase`, `2`, `on`, `fail`.
    pub path: Vec<String>,
    /// For a problem in a template, its line there, from 1.
    pub template_line: Option<usize>,
    pub message: String,
    pub help: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        let message = message.into();
        let help = help.into();
        Self {
            mode: String::new(),
            path: Vec::new(),
            template_line: None,
            message,
            help,
        }
    }

    pub(crate) fn unknown<S: AsRef<str>>(
        what: &str,
        given: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::new(format!("unknown {what} `{given}`"), crate::suggest(given, known))
    }

    /// Places the problem under `key`. Callers add keys from the inside out.
    pub(crate) fn under(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }
}

pub(crate) trait Under {
    fn under(self, key: impl ToString) -> Self;
}

impl<T> Under for Result<T, Problem> {
    fn under(self, key: impl ToString) -> Self {
        self.map_err(|problem| problem.under(key))
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Problem> {
    if crate::values::ids::is_name(name) {
        return Ok(());
    }
    let help = "use up to 64 letters, digits, `-` and `_`, beginning with a letter or digit";
    Err(Problem::new(
        format!("{name:?} cannot be the name of {what}"),
        help,
    ))
}

/// An outcome is never part of a path, so it may have several words.
pub(crate) fn check_outcome_name(name: &str) -> Result<(), Problem> {
    if name.len() <= 64 && name.split(' ').all(crate::values::ids::is_name) {
        return Ok(());
    }
    let help = "use up to 64 letters, digits, `-`, `_` and single spaces, beginning each word with a letter or digit";
    Err(Problem::new(
        format!("{name:?} cannot be the name of an outcome"),
        help,
    ))
}
