//! One thread's part in a search: trying every move from some states.

use std::collections::{BTreeSet, HashMap, HashSet};

use gatefold_core::Hash;

use super::{ENDS, Violation};
use crate::world::{Happening, Move, Position, Step, World};

/// After this many forced moves the state is recorded, so that a cycle of forced moves is detected.
const FORCED_MOVES: usize = 64;

/// States, each with its node in the graph.
pub(super) type Batch = Vec<(usize, Position)>;
/// The successors that a worker found. The list ends at the first violation.
pub(super) type Found = Vec<Result<Successor, Violation>>;
/// Phases, each by its mode's key and its name.
pub(super) type Begun<'w> = BTreeSet<(&'w str, &'w str)>;

pub(super) struct Successor {
    pub(super) from: usize,
    pub(super) by: Happening,
    pub(super) agent_calls: u64,
    pub(super) fingerprint: Hash,
    /// None if a state with this fingerprint was found before.
    pub(super) new: Option<Box<(Step, Position)>>,
}

pub(super) struct SearchWorker<'s, 'w> {
    world: &'s World<'w>,
    known: &'s HashMap<Hash, usize>,
    new: HashSet<Hash>,
    found: Found,
    pub(super) begun: Begun<'w>,
}

impl<'s, 'w> SearchWorker<'s, 'w> {
    pub(super) fn new(world: &'s World<'w>, known: &'s HashMap<Hash, usize>) -> Self {
        Self {
            world,
            known,
            new: HashSet::new(),
            found: Found::new(),
            begun: Begun::new(),
        }
    }

    pub(super) fn explore(mut self, batch: Batch) -> (Found, Begun<'w>) {
        let violation = batch
            .into_iter()
            .find_map(|(node, position)| self.try_moves(node, &position).err());
        if let Some(violation) = violation {
            self.found.push(Err(violation));
        }
        (self.found, self.begun)
    }

    fn try_moves(&mut self, from: usize, position: &Position) -> Result<(), Violation> {
        let moves = self.world.possible(position);
        if moves.is_empty() && !position.may_rest() {
            return Err(Violation::new(ENDS, "nothing can happen next", Some(from)));
        }
        for by in moves {
            let after = self.after(position, &by).map_err(|violation| Violation {
                node: Some(from),
                last: Some(by.step().into()),
                ..violation
            })?;
            let agent_calls = after.run.state.usage.agent_attempts - position.run.state.usage.agent_attempts;
            let fingerprint = self.world.fingerprint(&after);
            let is_new = !self.known.contains_key(&fingerprint) && self.new.insert(fingerprint);
            let new = is_new.then(|| Box::new((by.step(), after)));
            self.found.push(Ok(Successor {
                from,
                by: by.happening,
                agent_calls,
                fingerprint,
                new,
            }));
        }
        Ok(())
    }

    /// The position after `first` and any forced moves that follow it.
    pub(super) fn after(&mut self, position: &Position, first: &Move) -> Result<Position, Violation> {
        let mut position = position.clone();
        self.make(&mut position, first)?;
        for _ in 0..FORCED_MOVES {
            let Some(next) = self.world.forced(&position) else {
                break;
            };
            self.make(&mut position, &next)?;
        }
        Ok(position)
    }

    /// Applies one move. The clock advances only for a timer and is reset afterwards, so that every order of
    /// timers and responses is tried.
    fn make(&mut self, position: &mut Position, next: &Move) -> Result<(), Violation> {
        let refused = |refusal| Violation::new(ENDS, format!("the machine refuses this: {refusal}"), None);
        let seen = self.world.make(position, next, next.due).map_err(refused)?;
        self.begun.extend(
            seen.began
                .map(|(mode, phase)| (mode.key.as_str(), phase.name.as_str())),
        );
        match seen.breach {
            Some(breach) => Err(Violation::new(&breach.rule, breach.problem, None)),
            None => Ok(()),
        }
    }
}
