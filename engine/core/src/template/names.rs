//! Finding unknown names in a template when its mode is loaded, before anything is spent.

use std::collections::BTreeSet;

use minijinja::{Environment, Value};

use crate::Problem;
use crate::spec::ModeSpec;

/// A placeholder for a hyphen while a subscript is rewritten as an attribute.
const HYPHEN: &str = "__hyphen__";

/// The names that one mode's templates may use.
pub(crate) struct Names<'a> {
    inputs: BTreeSet<&'a str>,
    phases: BTreeSet<&'a str>,
    samples: [Value; 2],
    /// Set while a veto is checked, because only a veto may read `json`.
    pub(crate) has_json: bool,
}

impl<'a> Names<'a> {
    pub(crate) fn of(spec: &'a ModeSpec) -> Self {
        let inputs: BTreeSet<_> = spec.inputs.keys().map(String::as_str).collect();
        let phases: BTreeSet<_> = spec.all_phases().map(|phase| phase.name.as_str()).collect();
        let samples = ["", "1"].map(|filler| {
            let filled =
                |names: &mut dyn Iterator<Item = &str>| Value::from_pairs(names.map(|name| (name, filler)));
            let phase = filled(&mut PHASE_FIELDS.into_iter());
            Value::from_pairs(TOP_NAMES.map(|name| match name {
                "inputs" => (name, filled(&mut inputs.iter().copied())),
                "workspace" => (name, filled(&mut WORKSPACE_FIELDS.into_iter())),
                "phases" => (
                    name,
                    Value::from_pairs(phases.iter().map(|name| (*name, phase.clone()))),
                ),
                _ => (name, Value::from(filler)),
            }))
        });
        Self {
            inputs,
            phases,
            samples,
            has_json: false,
        }
    }

    /// Contexts with everything empty and everything set, which between them take most branches.
    pub(super) fn samples(&self) -> &[Value] {
        &self.samples
    }

    /// Returns the dotted names that the template uses.
    pub(super) fn check(&self, environment: &Environment, source: &str) -> Result<BTreeSet<String>, Problem> {
        let dotted = subscripts_as_attributes(source);
        let analyser = Environment::new();
        let template = analyser
            .template_from_str(&dotted)
            .or_else(|_| analyser.template_from_str(source));
        let used: BTreeSet<String> = template
            .iter()
            .flat_map(|template| template.undeclared_variables(true))
            .collect();
        for written in used
            .iter()
            .filter(|name| environment.globals().all(|(global, _)| global != *name))
        {
            let path = written.replace(HYPHEN, "-");
            self.check_path(&path.split('.').collect::<Vec<_>>())
                .map_err(|problem| {
                    let line = dotted
                        .lines()
                        .position(|line| line.contains('{') && line.contains(written));
                    Problem {
                        template_line: line.map(|index| index + 1),
                        ..problem
                    }
                })?;
        }
        Ok(used.iter().map(|name| name.replace(HYPHEN, "-")).collect())
    }

    fn check_path(&self, path: &[&str]) -> Result<(), Problem> {
        let among = |what, name: &str, known: &[&str]| {
            if known.contains(&name) {
                Ok(())
            } else {
                Err(Problem::unknown(what, name, known))
            }
        };
        match *path {
            ["inputs", name, ..] if !self.inputs.contains(name) => Err(unknown("input", name, &self.inputs)),
            ["phases", name, ..] if !self.phases.contains(name) => Err(unknown("phase", name, &self.phases)),
            ["phases", _, field, ..] => among("field", field, &PHASE_FIELDS),
            [JSON, ..] if self.has_json => Ok(()),
            ["workspace", field, ..] => among("field", field, &WORKSPACE_FIELDS),
            [name, ..] => among("name", name, &TOP_NAMES).map_err(|problem| {
                // The tail of `phases.a-b` is read as a name of its own.
                let is_tail = self
                    .inputs
                    .iter()
                    .chain(&self.phases)
                    .any(|known| known.ends_with(&format!("-{name}")));
                if is_tail {
                    Problem {
                        help: HYPHEN_HELP.to_owned(),
                        ..problem
                    }
                } else {
                    problem
                }
            }),
            [] => Ok(()),
        }
    }
}

const HYPHEN_HELP: &str = r#"a name with a hyphen is written in brackets, as in phases["a-b"].text"#;

fn unknown(what: &str, name: &str, known: &BTreeSet<&str>) -> Problem {
    let problem = Problem::unknown(what, name, known);
    let is_head = known.iter().any(|known| known.starts_with(&format!("{name}-")));
    if is_head {
        Problem {
            help: HYPHEN_HELP.to_owned(),
            ..problem
        }
    } else {
        problem
    }
}

/// Rewrites `["a-b"]` as an attribute, since the template library reports only those.
fn subscripts_as_attributes(source: &str) -> String {
    let mut pieces = source.split('[');
    let mut dotted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let follows_name = dotted.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let subscript = piece.split_once(']').and_then(|(inside, rest)| {
            let name = inside.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
            (follows_name && crate::values::ids::is_name(name)).then_some((name, rest))
        });
        match subscript {
            Some((name, rest)) => dotted.extend([".", &name.replace('-', HYPHEN), rest]),
            None => dotted.extend(["[", piece]),
        }
    }
    dotted
}

pub(crate) const TOP_NAMES: [&str; 7] = [
    "goal",
    "inputs",
    "round",
    "feedback",
    "workspace",
    "phases",
    "item",
];
/// Only in a veto: the reply's JSON.
pub(crate) const JSON: &str = "json";
pub(crate) const WORKSPACE_FIELDS: [&str; 4] = ["has_commit", "diff", "artifacts", "collect"];
pub(crate) const PHASE_FIELDS: [&str; 7] = ["outcome", "text", "json", "rounds", "settled", "parts", "files"];
