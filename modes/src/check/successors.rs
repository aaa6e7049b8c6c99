//! The states that follow a state.
//!
//! Most states differ only in the round counters of phases that are not under way, and most moves touch none of those. So
//! the state machine makes a move once, and its effect is reused wherever the counters that it touched are the same.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use gatefold_core::{Address, Count, Counter, Decision, Event, Fact, Fingerprint, Hash, WaitKind};
use smallvec::SmallVec;

use super::{ENDS, Violation};
use crate::world::{Move, Position, Step, World};

/// After this many forced moves the state is recorded, so that a cycle of forced moves is detected.
const FORCED_MOVES: usize = 64;
/// The most moves by which a state's position may lag.
const MOST_DEFERRED: usize = 64;

/// Phases, each by its mode's key and its name.
pub(super) type Begun<'w> = BTreeSet<(&'w str, &'w str)>;

type Moves = Vec<(Rc<Choice>, Move)>;

/// A [`Fingerprint`], made small.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// A position in [`Successors::controls`].
    control: usize,
    counts: SmallVec<[CountId; 4]>,
}

/// Stands for a [`Count`], in half the space.
type CountId = u32;

/// A state of the search.
pub(super) struct Node {
    pub(super) key: Key,
    position: Rc<RefCell<Deferred>>,
    lag: usize,
}

/// A position, which is worked out only if a move from it must be made.
enum Deferred {
    Known(Rc<Position>),
    After(Rc<RefCell<Deferred>>, Rc<Choice>),
}

/// One of the moves from a state. Their order may differ between equivalent states, so a move is named by its step.
pub(super) struct Choice {
    pub(super) step: Step,
    /// The [items](World::items_around) that it is made in.
    pub(super) items: Vec<Address>,
    /// How many moves before it have the same step.
    twins: usize,
}

pub(super) struct Successor {
    pub(super) choice: Rc<Choice>,
    pub(super) agent_calls: u64,
    pub(super) key: Key,
    pub(super) stop: Option<Stop>,
    position: Option<Rc<Position>>,
}

/// How a move lets the other items go on, if it is made in an item.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Ends,
    Waits(WaitKind),
}

impl Stop {
    fn of(item: &Address, events: &[Event]) -> Option<Self> {
        events.iter().find_map(|event| match &event.fact {
            Fact::Decided(Decision::ModeEnded { at, .. }) if at == item => Some(Self::Ends),
            Fact::Decided(Decision::WaitOpened { at, kind, .. }) if item.contains(at) => {
                Some(Self::Waits(*kind))
            }
            _ => None,
        })
    }
}

/// What the states with one [`Fingerprint::control`] have in common.
struct Control {
    counters: Vec<Counter>,
    weight: usize,
    /// None until one of those states is explored.
    moves: Option<Vec<(Rc<Choice>, Effects)>>,
}

/// Most moves touch no counter, and so have one effect.
type Effects = SmallVec<[Effect; 1]>;

/// What a move has done.
struct Effect {
    /// The values that the counters which it touched had, by their positions.
    read: SmallVec<[(u32, CountId); 2]>,
    control: usize,
    counts: SmallVec<[NewCount; 3]>,
    agent_calls: u64,
    stop: Option<Stop>,
}

enum NewCount {
    /// That of the counter at this position before the move.
    Kept(u32),
    Set(CountId),
}

pub(super) struct Successors<'s, 'w> {
    world: &'s World<'w>,
    controls: Vec<Control>,
    by_hash: HashMap<Hash, usize>,
    count_ids: HashMap<Count, CountId>,
    /// The phases that have started on some path.
    pub(super) begun: Begun<'w>,
}

impl Node {
    pub(super) fn then(&self, successor: Successor) -> Self {
        let (position, lag) = match successor.position {
            Some(position) => (Deferred::Known(position), 0),
            None => (
                Deferred::After(self.position.clone(), successor.choice),
                self.lag + 1,
            ),
        };
        Self {
            key: successor.key,
            position: Rc::new(position.into()),
            lag,
        }
    }
}

impl Effect {
    fn on(&self, before: &Key) -> Option<Key> {
        let count = |new: &NewCount| match *new {
            NewCount::Kept(position) => before.counts[position as usize],
            NewCount::Set(count) => count,
        };
        let applies = self
            .read
            .iter()
            .all(|(position, count)| before.counts[*position as usize] == *count);
        applies.then(|| Key {
            control: self.control,
            counts: self.counts.iter().map(count).collect(),
        })
    }
}

impl<'s, 'w> Successors<'s, 'w> {
    pub(super) fn new(world: &'s World<'w>) -> Self {
        Self {
            world,
            controls: Vec::new(),
            by_hash: HashMap::default(),
            count_ids: HashMap::default(),
            begun: Begun::new(),
        }
    }

    pub(super) fn start(&mut self) -> Result<Node, Violation> {
        let (position, _) = self.after(&Position::default(), &self.world.start())?;
        Ok(Node {
            key: self.key_of(&position),
            position: Rc::new(Deferred::Known(position.into()).into()),
            lag: 0,
        })
    }

    /// The approximate cost of the state, in units of an ordinary one.
    pub(super) fn weight(&self, key: &Key) -> usize {
        self.controls[key.control].weight
    }

    /// A violation has the move that causes it, if one does.
    pub(super) fn of(&mut self, node: &mut Node) -> Result<Vec<Successor>, Violation> {
        let control = node.key.control;
        let mut real = None;
        if self.controls[control].moves.is_none() || node.lag >= MOST_DEFERRED {
            let (position, moves) = real.insert(self.moves_from(node)?);
            if moves.is_empty() && !position.may_rest() {
                return Err(Violation::new(ENDS, "nothing can happen next", None));
            }
            let unmade = || {
                moves
                    .iter()
                    .map(|(choice, _)| (choice.clone(), Effects::new()))
                    .collect()
            };
            self.controls[control].moves.get_or_insert_with(unmade);
        }
        let mut successors = Vec::with_capacity(self.controls[control].moves.as_ref().map_or(0, Vec::len));
        while let Some((choice, effects)) = self.controls[control]
            .moves
            .as_ref()
            .and_then(|all| all.get(successors.len()))
        {
            let choice = choice.clone();
            let known = effects
                .iter()
                .find_map(|effect| Some((effect.on(&node.key)?, effect)));
            if let Some((
                key,
                &Effect {
                    agent_calls, stop, ..
                },
            )) = known
            {
                successors.push(Successor {
                    choice,
                    agent_calls,
                    key,
                    stop,
                    position: None,
                });
                continue;
            }
            let (position, moves) = match &mut real {
                Some(real) => real,
                None => real.insert(self.moves_from(node)?),
            };
            let with_move = |violation| Violation {
                last: Some(choice.step.clone().into()),
                ..violation
            };
            let next = chosen(moves, &choice)?;
            let (after, events) = self.after(position, next).map_err(with_move)?;
            let stop = self
                .world
                .items_around(position, &next.at)
                .first()
                .and_then(|item| Stop::of(item, &events));
            let agent_calls = after.run.state.usage.agent_attempts - position.run.state.usage.agent_attempts;
            let key = self.key_of(&after);
            let effect = self.effect(&node.key, &key, &events, agent_calls, stop);
            if let Some(moves) = &mut self.controls[control].moves {
                moves[successors.len()].1.push(effect);
            }
            successors.push(Successor {
                choice,
                agent_calls,
                key,
                stop,
                position: Some(after.into()),
            });
        }
        Ok(successors)
    }

    fn effect(
        &self,
        before: &Key,
        after: &Key,
        events: &[Event],
        agent_calls: u64,
        stop: Option<Stop>,
    ) -> Effect {
        let [old, new] = [before, after].map(|key| &self.controls[key.control].counters);
        let is_touched = Vec::from_iter(
            old.iter()
                .map(|counter| events.iter().any(|event| counter.is_touched_by(event))),
        );
        let count = |(counter, count): (&Counter, &CountId)| {
            let kept = old
                .iter()
                .position(|own| own == counter)
                .filter(|position| !is_touched[*position]);
            kept.map_or(NewCount::Set(*count), |position| NewCount::Kept(position as u32))
        };
        Effect {
            read: (0..)
                .zip(before.counts.iter().copied())
                .filter(|(position, _)| is_touched[*position as usize])
                .collect(),
            control: after.control,
            counts: new.iter().zip(&after.counts).map(count).collect(),
            agent_calls,
            stop,
        }
    }

    fn key_of(&mut self, position: &Position) -> Key {
        let Fingerprint { control, counters } = self.world.fingerprint(position);
        let id_of = |(_, count): &(Counter, Count)| {
            let unused = self.count_ids.len() as CountId;
            *self.count_ids.entry(*count).or_insert(unused)
        };
        let counts = counters.iter().map(id_of).collect();
        let counters = counters.into_iter().map(|(counter, _)| counter);
        let control = *self.by_hash.entry(control).or_insert_with(|| {
            self.controls.push(Control {
                counters: counters.collect(),
                weight: position.weight(),
                moves: None,
            });
            self.controls.len() - 1
        });
        Key { control, counts }
    }

    fn moves_from(&mut self, node: &mut Node) -> Result<(Rc<Position>, Moves), Violation> {
        let position = self.work_out(&node.position)?;
        node.lag = 0;
        let moves = self.choices(&position);
        Ok((position, moves))
    }

    fn work_out(&mut self, deferred: &RefCell<Deferred>) -> Result<Rc<Position>, Violation> {
        let position = match &*deferred.borrow() {
            Deferred::Known(position) => return Ok(position.clone()),
            Deferred::After(earlier, choice) => {
                let earlier = self.work_out(earlier)?;
                Rc::new(self.after(&earlier, chosen(&self.choices(&earlier), choice)?)?.0)
            }
        };
        deferred.replace(Deferred::Known(position.clone()));
        Ok(position)
    }

    fn choices(&self, position: &Position) -> Moves {
        let mut choices = Moves::new();
        for next in self.world.possible(position) {
            let step = next.step();
            let twin = choices
                .iter()
                .rev()
                .take_while(|(_, own)| own.at == next.at)
                .find(|(own, _)| own.step == step);
            let twins = twin.map_or(0, |(own, _)| own.twins + 1);
            choices.push((
                Choice {
                    step,
                    twins,
                    items: self.world.items_around(position, &next.at),
                }
                .into(),
                next,
            ));
        }
        choices
    }

    /// The position after `first` and any forced moves that follow it, and their events.
    pub(super) fn after(
        &mut self,
        position: &Position,
        first: &Move,
    ) -> Result<(Position, Vec<Event>), Violation> {
        let mut position = position.clone();
        let mut events = self.make(&mut position, first)?;
        for _ in 0..FORCED_MOVES {
            let Some(next) = self.world.forced(&position) else {
                break;
            };
            events.extend(self.make(&mut position, &next)?);
        }
        Ok((position, events))
    }

    /// Applies one move. The clock advances only for a timer and is reset afterwards, so that every order of
    /// timers and responses is tried.
    fn make(&mut self, position: &mut Position, next: &Move) -> Result<Vec<Event>, Violation> {
        let refused = |refusal| Violation::new(ENDS, format!("the machine refuses this: {refusal}"), None);
        let seen = self.world.make(position, next, next.due).map_err(refused)?;
        self.begun.extend(
            seen.began
                .map(|(mode, phase)| (mode.key.as_str(), phase.name.as_str())),
        );
        match seen.breach {
            Some(breach) => Err(Violation::new(&breach.rule, breach.problem, None)),
            None => Ok(seen.events),
        }
    }
}

fn chosen<'m>(moves: &'m [(Rc<Choice>, Move)], choice: &Choice) -> Result<&'m Move, Violation> {
    let found = moves
        .iter()
        .find(|(own, _)| own.step == choice.step && own.twins == choice.twins)
        .map(|(_, next)| next);
    let fault = || {
        format!(
            "the search has mistaken one state for another at `{}`; please report this",
            choice.step
        )
    };
    found.ok_or_else(|| Violation::new(ENDS, fault(), None))
}
