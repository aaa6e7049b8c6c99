//! Tests of the search's internals. Above all, the search visits only one state per fingerprint, which is
//! sound only if states with the same fingerprint behave the same.

use std::collections::{BTreeSet, HashMap, VecDeque};

use gatefold_core::{Fingerprint, Limits, Workflow};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult};

use super::{Graph, Successors};
use crate::testing::modes;
use crate::world::{Happening, Position, World};

/// Each possible next move, with either its agent calls and the resulting fingerprint, or the rule that it
/// breaks.
type Futures = BTreeSet<(String, Result<(u64, Fingerprint), String>)>;

type Way = Vec<String>;

fn futures(world: &World, position: &Position) -> (Futures, Vec<(Position, String)>) {
    let mut futures = Futures::new();
    let mut reached = Vec::new();
    for next in world.possible(position) {
        let after = Successors::new(world)
            .after(position, &next)
            .map(|(after, _)| after);
        let calls =
            |after: &Position| after.run.state.usage.agent_attempts - position.run.state.usage.agent_attempts;
        let outcome = after
            .as_ref()
            .map(|after| (calls(after), world.fingerprint(after)));
        futures.insert((
            next.step().to_string(),
            outcome.map_err(|violation| violation.rule.clone()),
        ));
        reached.extend(after.map(|after| (after, next.step().to_string())));
    }
    (futures, reached)
}

fn check_alike(workflow: &Workflow, most_states: usize) -> TestCaseResult {
    let world = &World::new(workflow, &Default::default(), 2)?;
    let start = Successors::new(world).after(&Position::default(), &world.start());
    let mut open = VecDeque::from_iter(start.map(|(start, _)| (start, Way::new())));
    let mut known = HashMap::<Fingerprint, (Futures, Way)>::new();
    while let Some((position, way)) = open.pop_front().filter(|_| known.len() < most_states) {
        let (own, reached) = futures(world, &position);
        let fingerprint = world.fingerprint(&position);
        if let Some((of_first, first)) = known.get(&fingerprint) {
            let differing: Vec<_> = own.symmetric_difference(of_first).collect();
            prop_assert!(
                differing.is_empty(),
                "{differing:?} tells apart {first:#?} and {way:#?}"
            );
        } else {
            open.extend(
                reached
                    .into_iter()
                    .map(|(after, step)| (after, [&way[..], &[step]].concat())),
            );
            known.insert(fingerprint, (own, way));
        }
    }
    Ok(())
}

/// Follows a search that reuses effects with one that makes every move. Each key must stand for one fingerprint.
fn check_reuse(workflow: &Workflow, most_states: usize) -> TestCaseResult {
    let world = &World::new(workflow, &Default::default(), 2)?;
    let mut reusing = Successors::new(world);
    let start = reusing
        .start()
        .and_then(|node| Ok((node, reusing.after(&Position::default(), &world.start())?.0)));
    let mut open = VecDeque::from_iter(start.map(|(node, position)| (node, position, Way::new())));
    let mut known = HashMap::new();
    while let Some((mut node, position, way)) = open.pop_front().filter(|_| known.len() < most_states) {
        let (made, mut reached) = futures(world, &position);
        let Ok(successors) = reusing.of(&mut node) else {
            prop_assert!(made.is_empty() || made.iter().any(|(_, outcome)| outcome.is_err()));
            continue;
        };
        prop_assert!(made.iter().all(|(_, outcome)| outcome.is_ok()) && successors.len() == reached.len());
        for successor in successors {
            let step = successor.choice.step.to_string();
            let (after, _) = reached.remove(reached.iter().position(|(_, own)| *own == step).unwrap());
            let fingerprint = world.fingerprint(&after);
            let way = [&way[..], std::slice::from_ref(&step)].concat();
            prop_assert!(made.contains(&(step, Ok((successor.agent_calls, fingerprint.clone())))));
            if let Some((earlier, first)) = known.get(&successor.key) {
                prop_assert!(*earlier == fingerprint, "{first:#?} and {way:#?} have one key");
            } else {
                known.insert(successor.key.clone(), (fingerprint, way.clone()));
                open.push_back((node.then(successor), after, way));
            }
        }
    }
    prop_assert_eq!(
        BTreeSet::from_iter(known.values().map(|(fingerprint, _)| fingerprint)).len(),
        known.len()
    );
    Ok(())
}

#[test]
fn both_hold_for_the_built_in_modes() {
    for name in crate::mode_names(&[]) {
        let workflow = crate::load(&name, &Limits::default()).unwrap();
        let checked = check_alike(&workflow, 1000).and_then(|()| check_reuse(&workflow, 2000));
        checked.unwrap_or_else(|why| panic!("{name}: {why}"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn states_that_are_alike_have_the_same_futures(subject in modes()) {
        check_alike(subject.workflow(), 100)?;
    }

    #[test]
    fn a_reused_effect_is_that_of_the_move(subject in modes()) {
        check_reuse(subject.workflow(), 150)?;
    }
}

#[test]
fn a_cycle_is_endless_unless_a_person_is_on_it() {
    let closed_by = |happening| {
        let mut graph = Graph::default();
        let [start, first, second] = [(); 3].map(|()| graph.add(None));
        graph.link(start, first, &Happening::Replies(None), 1);
        graph.link(first, second, &Happening::Replies(None), 1);
        graph.link(second, first, &happening, 0);
        graph.most_calls().map(|most| (most.in_all, most.unattended))
    };
    assert_eq!(closed_by(Happening::DeadlinePasses), Err(1));
    assert_eq!(closed_by(Happening::Answered), Ok((None, 2)));
    assert_eq!(closed_by(Happening::Retried), Ok((Some(2), 2)));
}
