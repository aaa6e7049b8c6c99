//! `[[rule]]` tables: claims about every way through a mode, which a check proves.

use super::{Compiler, routes};
use crate::Rule;
use crate::mode::{Mode, Reach};
use crate::spec::RuleSpec;
use crate::spec::problem::{Problem, Under};

pub(super) fn compile(compiler: &Compiler, spec: &RuleSpec) -> Result<Rule, Problem> {
    let reach = if spec.reach == routes::END {
        Reach::End
    } else {
        Reach::Phase(spec.reach.clone())
    };
    let mistake = match (&spec.only_after[..], spec.at_most) {
        ([], None) => Some(("the rule claims nothing", "give it `only_after` or `at_most`")),
        (_, Some(_)) if reach == Reach::End => {
            Some(("`at_most` counts a phase's verdicts", "name the phase in `reach`"))
        }
        ([_, ..], _) if spec.reach.contains('/') => Some((
            "`only_after` is about this mode's own phases",
            "put the rule in the nested mode",
        )),
        _ => None,
    };
    if let Some((message, help)) = mistake {
        return Err(Problem::new(message, help).under("reach"));
    }
    if reach != Reach::End {
        check_path(compiler, &spec.reach).under("reach")?;
    }
    let required = spec.only_after.iter().enumerate();
    let only_after = required.map(|(position, name)| {
        compiler
            .requirement(name, &spec.reach)
            .under(position)
            .under("only_after")
    });
    Ok(Rule {
        name: spec.name.clone(),
        reach,
        only_after: only_after.collect::<Result<_, _>>()?,
        at_most: spec.at_most,
    })
}

fn check_path(compiler: &Compiler, path: &str) -> Result<(), Problem> {
    let mut names = path.split('/');
    let first = names.next().unwrap_or_default();
    let Some(position) = compiler.positions.get(first) else {
        return Err(Problem::unknown(
            "phase",
            first,
            compiler.positions.keys().map(String::as_str).chain([routes::END]),
        ));
    };
    let mut mode: Option<&Mode> = compiler.spec.phases[*position]
        .mode
        .as_ref()
        .map(|key| &compiler.inner_modes[key]);
    for name in names {
        let Some(phase) = mode.and_then(|mode| mode.phases.get(*mode.positions.get(name)?)) else {
            return Err(Problem::unknown(
                "phase",
                name,
                mode.iter().flat_map(|mode| mode.positions.keys()),
            ));
        };
        mode = if let crate::mode::Kind::Mode { key, .. } = &phase.kind {
            compiler.inner_modes.get(key)
        } else {
            None
        };
    }
    Ok(())
}
