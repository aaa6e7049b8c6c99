//! Checks on the shape of a mode: no endless nesting, no dead phase, no unbounded cycle.

use std::collections::BTreeSet;

use crate::mode::{Mode, Phase, Target};
use crate::outcome;
use crate::spec::Definition;
use crate::spec::problem::Problem;

/// Sorts `roots` and all nodes reachable from them topologically, successors first, or returns a cycle. Uses
/// an explicit stack, because a mode may have thousands of phases in a row.
pub(in crate::mode) fn successors_first<N: Copy + Ord>(
    roots: impl IntoIterator<Item = N>,
    successors: impl Fn(N) -> Vec<N>,
) -> Result<Vec<N>, Vec<N>> {
    let mut order = Vec::new();
    let mut entered = BTreeSet::new();
    let mut finished = BTreeSet::new();
    let mut trail: Vec<(N, Vec<N>)> = Vec::new();
    let mut roots = roots.into_iter();
    loop {
        let node = match trail.last_mut() {
            None => roots.next(),
            Some((_, left)) => left.pop(),
        };
        match node {
            Some(node) if entered.insert(node) => trail.push((node, successors(node))),
            Some(node) if finished.contains(&node) => {}
            Some(node) => {
                return Err(trail
                    .iter()
                    .map(|(on, _)| *on)
                    .skip_while(|on| *on != node)
                    .collect());
            }
            None => match trail.pop() {
                Some((node, _)) => {
                    finished.insert(node);
                    order.push(node);
                }
                None => return Ok(order),
            },
        }
    }
}

pub(super) fn inner_modes_first(definition: &Definition) -> Result<Vec<&str>, Problem> {
    let nested = |key: &str| {
        let phases = definition
            .modes
            .get(key)
            .into_iter()
            .flat_map(|mode| mode.all_phases());
        let roles = definition.modes.get(key).into_iter().flat_map(|mode| &mode.roles);
        phases
            .map(|phase| &phase.mode)
            .chain(roles.map(|role| &role.mode))
            .filter_map(Option::as_deref)
            .collect()
    };
    let order = successors_first([definition.root.as_str()], nested).map_err(|cycle| {
        let message = format!(
            "the mode `{0}` runs itself: {1} → {0}",
            cycle[0],
            cycle.join(" → ")
        );
        Problem {
            mode: cycle[0].to_owned(),
            ..Problem::new(message, "repeat work with `on` and `max_rounds`")
        }
    })?;
    match order.iter().find(|key| !definition.modes.contains_key(**key)) {
        Some(missing) => Err(Problem::unknown("mode", missing, definition.modes.keys())),
        None => Ok(order),
    }
}

fn position(target: &Target) -> Option<usize> {
    match target {
        Target::Next(position) | Target::Route(position) => Some(*position),
        Target::End(_) | Target::Pause => None,
    }
}

/// Refuses a `routed` phase that nothing leads to, which most likely means a forgotten route.
pub(super) fn check_reachable(mode: &Mode) -> Result<(), Problem> {
    let routed = mode
        .phases
        .iter()
        .flat_map(|phase| phase.routes.values())
        .filter_map(position);
    let required = mode
        .phases
        .iter()
        .flat_map(|phase| &phase.requires)
        .map(|needed| mode.positions[&needed.entry]);
    let named: BTreeSet<usize> = routed.chain(required).collect();
    match mode
        .phases
        .iter()
        .enumerate()
        .find(|(position, phase)| phase.routed && !named.contains(position))
    {
        None => Ok(()),
        Some((position, phase)) => {
            let message = format!("no route leads to `{}`", phase.name);
            Err(Problem::new(message, "name it in an `on` table")
                .under("routed")
                .under(position)
                .under("phase"))
        }
    }
}

/// Refuses an unbounded cycle. A cap or a person bounds only the verdicts of that phase, so the remaining
/// routes must be acyclic.
///
/// Going back for stale evidence is left out: it depends on the files, and the machine bounds it as it runs.
pub(super) fn check_bounded(mode: &Mode) -> Result<(), Problem> {
    let bounds = |phase: &Phase| phase.cap.is_some() || phase.asks_person();
    let unbounded = |from: usize| {
        let phase = &mode.phases[from];
        let routes = phase
            .routes
            .iter()
            .filter(move |(name, _)| !(bounds(phase) && outcome::is_verdict(name)));
        routes.filter_map(|(name, target)| Some((name, position(target)?)))
    };
    let Err(cycle) = successors_first(0..mode.phases.len(), |from| {
        unbounded(from).map(|(_, to)| to).collect()
    }) else {
        return Ok(());
    };
    let steps: Vec<(usize, &String)> = (cycle.iter().zip(cycle.iter().cycle().skip(1)))
        .filter_map(|(from, to)| {
            unbounded(*from)
                .find(|(_, next)| next == to)
                .map(|(name, _)| (*from, name))
        })
        .collect();
    let told: String = steps
        .iter()
        .map(|(from, name)| format!("{} ({name}) → ", mode.phases[*from].name))
        .collect();
    let message = format!("nothing bounds the cycle {told}{}", mode.phases[cycle[0]].name);
    let (blamed, help) = match steps.iter().rfind(|(_, name)| outcome::is_verdict(name)) {
        Some((from, _)) => (
            *from,
            format!("give `{}` a `max_rounds`", mode.phases[*from].name),
        ),
        None => (
            cycle[0],
            "only a verdict uses a round, so route one of these outcomes elsewhere".to_owned(),
        ),
    };
    Err(Problem::new(message, help)
        .under("name")
        .under(blamed)
        .under("phase"))
}
