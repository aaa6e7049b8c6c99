//! Which outcomes a phase can have, and where each leads.

use super::Compiler;
use crate::mode::{Kind, Phase, Target};
use crate::outcome::{
    ANSWERED, APPROVED, DONE, ERROR, EXHAUSTED, FAIL, FAILED, PASS, REJECTED, SKIPPED, TIMEOUT,
};
use crate::spec::PhaseSpec;
use crate::spec::problem::{Problem, Under, check_outcome_name};

pub(super) const END: &str = "end";
const PAUSE: &str = "pause";
pub(super) const RESERVED: [&str; 3] = [END, FAIL, PAUSE];

/// Fills in the phase's `passing` and `routes`.
pub(super) fn connect(compiler: &Compiler, spec: &PhaseSpec, phase: &mut Phase) -> Result<(), Problem> {
    let (mut passing, mut others) = own_outcomes(compiler, spec, &phase.kind);
    let item_passing = passing.iter().map(|outcome| (*outcome).to_owned()).collect();
    if spec.for_each.is_some() || spec.parallel.is_some() {
        if others.contains(&DONE) {
            return Err(Problem::new(
                "`done` is what a join passes with, and a part could fail with it",
                "rename that outcome",
            )
            .under("name"));
        }
        passing = vec![DONE];
    }
    // Any phase has templates or a call that can fail.
    others.push(ERROR);
    if phase.asks_person() && phase.timeout.is_some() {
        others.push(TIMEOUT);
    }
    if phase.cap.is_some() {
        others.push(EXHAUSTED);
    }
    let onward = passing
        .iter()
        .copied()
        .chain(phase.when.is_some().then_some(SKIPPED));
    let pausing = others
        .into_iter()
        .map(|outcome| (outcome.to_owned(), Target::Pause));
    phase.routes = pausing
        .chain(onward.map(|outcome| (outcome.to_owned(), phase.next.clone())))
        .collect();
    phase.passing = passing.into_iter().map(str::to_owned).collect();
    phase.item_passing = item_passing;

    for (outcome, written) in spec.on.iter().flatten() {
        let target = if phase.routes.contains_key(outcome) {
            target(compiler, written)
        } else {
            Err(unknown_outcome(phase, outcome))
        };
        if spec.for_each.is_some() && *written == spec.name && !phase.passes(outcome) && outcome != SKIPPED {
            phase.item_loops.push(outcome.clone());
        }
        phase
            .routes
            .insert(outcome.clone(), target.under(outcome).under("on")?);
    }
    Ok(())
}

/// The outcomes that pass, and the others.
fn own_outcomes<'a>(
    compiler: &'a Compiler,
    spec: &PhaseSpec,
    kind: &'a Kind,
) -> (Vec<&'a str>, Vec<&'a str>) {
    let names = |values: &'a [String]| values.iter().map(String::as_str);
    match kind {
        Kind::Agent { gate: Some(gate), .. } => (names(&gate.pass).collect(), names(&gate.others).collect()),
        Kind::Agent { gate: None, .. } | Kind::Write | Kind::Function | Kind::Step | Kind::Wait => {
            (vec![DONE], Vec::new())
        }
        Kind::Run { exits, .. } => (
            vec![PASS],
            exits.values().map(String::as_str).chain([FAIL]).collect(),
        ),
        Kind::Approve { choices } => (vec![APPROVED], names(choices).chain([REJECTED]).collect()),
        Kind::Merge => (vec![DONE], vec![crate::outcome::CONFLICT]),
        Kind::Take { .. } | Kind::Install => (vec![DONE], Vec::new()),
        Kind::Ask => (vec![ANSWERED], Vec::new()),
        Kind::Parallel => {
            let failing = |branch: &'a Phase| {
                branch
                    .routes
                    .keys()
                    .map(String::as_str)
                    .filter(|name| !branch.passes(name) && ![SKIPPED, EXHAUSTED].contains(name))
            };
            (
                vec![DONE],
                spec.branches()
                    .iter()
                    .map(|branch| &compiler.branches[&branch.name])
                    .flat_map(failing)
                    .collect(),
            )
        }
        Kind::Mode { key, .. } => {
            let targets = compiler.inner_modes[key]
                .phases
                .iter()
                .flat_map(|phase| phase.routes.values());
            let returned = targets.filter_map(|target| match target {
                Target::End(outcome) if outcome != DONE => Some(outcome.as_str()),
                _ => None,
            });
            (vec![DONE], returned.chain([FAILED]).collect())
        }
    }
}

fn unknown_outcome(phase: &Phase, outcome: &str) -> Problem {
    let message = format!("the phase `{}` never has the outcome `{outcome}`", phase.name);
    match outcome {
        EXHAUSTED => Problem::new(message, "give it `max_rounds`"),
        SKIPPED => Problem::new(message, "give it `when`"),
        TIMEOUT if phase.asks_person() => Problem::new(message, "give it a `timeout`"),
        TIMEOUT if phase.is_call() => Problem::new(message, "a call that keeps timing out ends in `error`"),
        _ => Problem::new(message, crate::suggest(outcome, phase.routes.keys())),
    }
}

fn target(compiler: &Compiler, written: &str) -> Result<Target, Problem> {
    match (written, written.strip_prefix("end:")) {
        (END, _) => Ok(Target::End(DONE.to_owned())),
        (FAIL, _) => Ok(Target::End(FAILED.to_owned())),
        (PAUSE, _) => Ok(Target::Pause),
        (_, Some(SKIPPED)) => Err(Problem::new(
            "a mode that ran was not skipped",
            "end it with another word",
        )),
        (_, Some(outcome)) => {
            check_outcome_name(outcome)?;
            Ok(Target::End(outcome.to_owned()))
        }
        (name, None) if compiler.wholes.contains_key(name) => Err(Problem::new(
            format!("`{name}` is a branch, and runs only with the others"),
            format!("route to `{}`", compiler.wholes[name].name),
        )),
        (name, None) => compiler
            .positions
            .get(name)
            .copied()
            .map(Target::Route)
            .ok_or_else(|| {
                Problem::unknown(
                    "phase",
                    name,
                    compiler.positions.keys().map(String::as_str).chain(RESERVED),
                )
            }),
    }
}
