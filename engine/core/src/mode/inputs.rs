//! Giving values to a mode's inputs.

use std::collections::{BTreeMap, BTreeSet};

use super::phase::ItemBudget;
use super::{Kind, Mode, Phase, Workflow, task_list};
use crate::spec::InputType;
use crate::template::inputs_context;
use crate::{InputValue, Inputs, Limits, Texts, suggest};

/// Values that do not fit a mode's inputs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    #[error("the mode `{mode}` has no input `{name}`; {help}")]
    #[non_exhaustive]
    Unknown {
        mode: String,
        name: String,
        help: String,
    },
    #[error("the mode `{mode}` needs a value for its input `{name}`")]
    #[non_exhaustive]
    Missing { mode: String, name: String },
    #[error("the input `{name}` must be {expected}, not {given:?}")]
    #[non_exhaustive]
    Mistyped {
        name: String,
        expected: &'static str,
        given: String,
    },
    #[error("the input `{name}` cannot be used: {problem}")]
    #[non_exhaustive]
    Invalid { name: String, problem: String },
}

#[doc(hidden)]
impl Workflow {
    /// Gives the outermost mode's inputs their values. Strings are added to `texts`.
    ///
    /// Values that are passed straight to nested modes are checked against those modes too, so that a wrong
    /// value is refused before any phase has been paid for.
    pub fn resolve_inputs(
        &self,
        given: &BTreeMap<String, String>,
        texts: &mut Texts,
    ) -> Result<Inputs, InputError> {
        let inputs = self.root().resolve_inputs(given, texts)?;
        self.unconditional_modes(&inputs, texts.clone())?;
        Ok(inputs)
    }

    /// The path and the cap of each phase whose cap follows from these inputs alone.
    pub fn caps(&self, inputs: &Inputs, texts: &Texts) -> Vec<(String, u32)> {
        let mut caps = Vec::new();
        for (prefix, mode, known) in self
            .unconditional_modes(inputs, texts.clone())
            .unwrap_or_default()
        {
            let cap =
                |phase: &Phase| Some((format!("{prefix}{}", phase.name), phase.cap.as_ref()?.of(&known)?));
            caps.extend(mode.phases.iter().filter_map(cap));
        }
        caps
    }

    /// Whether the inputs alone make the phase's condition false.
    pub(crate) fn is_ruled_out(&self, phase: &Phase, inputs: &Inputs, texts: &Texts) -> bool {
        let when = phase.when.as_ref().filter(|when| when.reads_only(inputs));
        let holds = |when| {
            self.templates
                .render(when, &inputs_context(inputs, texts)?, &Limits::default())
        };
        when.is_some_and(|when| holds(when).is_ok_and(|holds| holds.is_empty()))
    }

    /// Whether a run with these inputs may come to parts that have worktrees.
    pub fn may_open_worktrees(&self, inputs: &Inputs, texts: &Texts) -> bool {
        let mut phases = self
            .root()
            .phases
            .iter()
            .filter(|phase| !self.is_ruled_out(phase, inputs, texts));
        phases.any(|phase| {
            phase.worktree || matches!(&phase.kind, Kind::Mode { key, .. } if self.modes[key].phases.iter().any(|inner| inner.worktree))
        })
    }

    /// Each mode that runs unconditionally, listed once, with its path and the inputs that are already known.
    fn unconditional_modes(
        &self,
        inputs: &Inputs,
        mut texts: Texts,
    ) -> Result<Vec<(String, &Mode, Inputs)>, InputError> {
        let mut found = vec![(String::new(), self.root(), inputs.clone())];
        let mut seen = BTreeSet::new();
        let mut visited = 0;
        while let Some((prefix, outer, known)) = found.get(visited).cloned() {
            visited += 1;
            for phase in outer.phases.iter().filter(|phase| phase.when.is_none()) {
                let Kind::Mode { key, with } = &phase.kind else {
                    continue;
                };
                let inner = &self.modes[key];
                let mut handed = Inputs::new();
                let mut declared: Vec<_> = inner.inputs.iter().collect();
                // An error is clearest under a name that the user typed.
                declared.sort_by_key(|(name, _)| !inputs.contains_key(*name));
                for (name, spec) in declared {
                    let written = match with.get(name) {
                        None => spec.written_default(),
                        Some(template) if template.reads_only(&known) => inputs_context(&known, &texts)
                            .and_then(|context| self.templates.render(template, &context, &Limits::default()))
                            .ok(),
                        Some(_) => None,
                    };
                    if let Some(written) = written {
                        handed.insert(name.clone(), inner.read_input(name, &written, &mut texts)?);
                    }
                }
                if seen.insert(key) {
                    found.push((format!("{prefix}{}/", phase.name), inner, handed));
                }
            }
        }
        Ok(found)
    }
}

impl Mode {
    /// Reads `given` by each input's type, and fills in the defaults.
    pub(crate) fn resolve_inputs(
        &self,
        given: &BTreeMap<String, String>,
        texts: &mut Texts,
    ) -> Result<Inputs, InputError> {
        if let Some(name) = given.keys().find(|name| !self.inputs.contains_key(*name)) {
            let help = suggest(name, self.inputs.keys());
            return Err(InputError::Unknown {
                mode: self.key.clone(),
                name: name.clone(),
                help,
            });
        }
        let mut inputs = Inputs::new();
        for (name, spec) in &self.inputs {
            let Some(written) = given.get(name).cloned().or_else(|| spec.written_default()) else {
                return Err(InputError::Missing {
                    mode: self.key.clone(),
                    name: name.clone(),
                });
            };
            inputs.insert(name.clone(), self.read_input(name, &written, texts)?);
        }
        Ok(inputs)
    }

    pub(crate) fn read_input(
        &self,
        name: &str,
        written: &str,
        texts: &mut Texts,
    ) -> Result<InputValue, InputError> {
        let word = written.trim();
        let is_cap = || self.counts_by(name);
        let invalid = |problem| InputError::Invalid {
            name: name.to_owned(),
            problem,
        };
        let mut budgets = self
            .all_phases()
            .filter_map(|phase| phase.fan.as_ref())
            .map(|fan| &fan.item_budget);
        if !word.is_empty()
            && budgets.any(|budget| matches!(budget, ItemBudget::Input(input) if input == name))
        {
            written.parse::<crate::Budget>().map_err(invalid)?;
        }
        let mut as_json = |json: serde_json::Value| InputValue::Json(texts.add(json.to_string()));
        let (value, expected) = match self.inputs.get(name).map(|spec| spec.kind()) {
            Some(InputType::Boolean) => (
                word.to_lowercase().parse().ok().map(InputValue::Bool),
                "true or false",
            ),
            Some(InputType::Integer) if is_cap() => {
                let rounds = word.parse::<u32>().ok().filter(|rounds| *rounds > 0);
                (
                    rounds.map(|rounds| InputValue::Integer(rounds.into())),
                    "a number, 1 or more",
                )
            }
            Some(InputType::Integer) => (word.parse().ok().map(InputValue::Integer), "a whole number"),
            Some(InputType::List) if !word.starts_with('[') => {
                let entries = word
                    .split(if word.contains('\n') { '\n' } else { ',' })
                    .map(str::trim);
                (
                    Some(as_json(entries.filter(|entry| !entry.is_empty()).collect())),
                    "",
                )
            }
            Some(InputType::List) => (
                serde_json::from_str(word).ok().map(as_json),
                "a JSON list, or words with commas between them",
            ),
            Some(InputType::Json) => (serde_json::from_str(word).ok().map(as_json), "JSON"),
            Some(InputType::Tasks) => {
                return Ok(as_json(serde_json::json!(
                    task_list::read(written).map_err(invalid)?
                )));
            }
            Some(InputType::String) | None => return Ok(InputValue::Text(texts.add(written))),
        };
        let given = || written.chars().take(60).collect();
        value.ok_or_else(|| InputError::Mistyped {
            name: name.to_owned(),
            expected,
            given: given(),
        })
    }
}
