//! Proving a mode before it runs, by a breadth-first search over the real machine.

mod graph;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use gatefold_core::{InputError, Workflow};
use serde::Serialize;

use crate::world::{Happening, Move, Position, Step, World};
use graph::Graph;

/// How far a check goes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bounds {
    /// Values for the mode's inputs. The others have their defaults.
    pub inputs: BTreeMap<String, String>,
    /// The most items in a `for_each`.
    pub items: u32,
    /// With more states than this, the answer is unknown. One with a wide fan-out counts as several.
    pub states: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { inputs: BTreeMap::new(), items: 2, states: 500_000 }
    }
}

/// What a check found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Within the bounds, no run breaks a rule.
    #[non_exhaustive]
    Holds {
        states: usize,
        /// The most agent calls, with their attempts and repairs, in a run that nobody extends, retries or interrupts.
        /// None if a person's decisions or answers can keep it going.
        most_agent_calls: Option<u64>,
        /// The same between one response of a person and the next.
        most_agent_calls_unattended: u64,
    },
    #[non_exhaustive]
    Violated {
        /// The name of the mode's rule, or the standing claim, that does not hold.
        rule: String,
        /// What goes wrong, in words.
        problem: String,
        /// A shortest way there. It is empty for a phase that no way leads to.
        trace: Vec<Step>,
    },
    /// The search was given up.
    #[non_exhaustive]
    Unknown { states: usize },
}

pub(crate) const ENDS: &str = "every run ends, or waits for a person";
const REACHABLE: &str = "every phase can be reached";
/// After so many moves without a choice the state is noted, so that a cycle of them shows.
const FORCED_MOVES: usize = 64;

/// Checks the rules of the mode and of all that it nests. It also checks that every run ends or waits for a person,
/// that every phase can be reached, and that no cap is exceeded.
///
/// A lead counts as one agent that may change the files. Each mode that it can spawn is checked by itself, with the
/// given inputs that it has too.
pub fn check(workflow: &Workflow, bounds: &Bounds) -> Result<Answer, InputError> {
    let mut answer = check_alone(workflow, bounds)?;
    for spawned in workflow.spawned_modes() {
        let Answer::Holds { states, .. } = &mut answer else { break };
        let mut bounds = bounds.clone();
        bounds.inputs.retain(|name, _| spawned.root().inputs.contains_key(name));
        match check_alone(&spawned, &bounds)? {
            Answer::Holds { states: more, .. } => *states += more,
            other => answer = other,
        }
    }
    Ok(answer)
}

fn check_alone(workflow: &Workflow, bounds: &Bounds) -> Result<Answer, InputError> {
    let mut search = Search::new(World::new(workflow, &bounds.inputs, bounds.items)?);
    Ok(match search.run(bounds.states) {
        Ok(answer) => answer,
        Err(Violation { rule, problem, node, last }) => {
            let mut trace = node.map(|node| search.graph.way_to(node)).unwrap_or_default();
            trace.extend(last.map(|step| *step));
            trace.retain(|step| step.happening != Happening::GoesOn);
            Answer::Violated { rule, problem, trace }
        }
    })
}

struct Search<'w> {
    world: World<'w>,
    graph: Graph,
    /// Each phase that has begun on some way, by its mode's key and its name.
    begun: BTreeSet<(&'w str, &'w str)>,
}

#[derive(Debug)]
struct Violation {
    rule: String,
    problem: String,
    node: Option<usize>,
    last: Option<Box<Step>>,
}

impl Violation {
    fn new(rule: &str, problem: impl Into<String>, node: Option<usize>) -> Self {
        Self { rule: rule.to_owned(), problem: problem.into(), node, last: None }
    }
}

impl<'w> Search<'w> {
    fn new(world: World<'w>) -> Self {
        Self { world, graph: Graph::default(), begun: BTreeSet::new() }
    }

    fn run(&mut self, most_states: usize) -> Result<Answer, Violation> {
        let start = self.after(&Position::default(), &self.world.start())?;
        let mut known = HashMap::from([(self.world.likeness(&start), self.graph.add(None))]);
        let (mut open, mut weight) = (VecDeque::from([(0, start)]), 1);
        while let Some((from, position)) = open.pop_front() {
            let moves = self.world.possible(&position);
            if moves.is_empty() && !position.may_rest() {
                return Err(Violation::new(ENDS, "nothing can happen next", Some(from)));
            }
            for next in moves {
                let after = self.after(&position, &next).map_err(|violation| Violation {
                    node: Some(from),
                    last: Some(next.step().into()),
                    ..violation
                })?;
                let calls = after.run.state.usage.agent_attempts - position.run.state.usage.agent_attempts;
                let to = *known.entry(self.world.likeness(&after)).or_insert_with(|| {
                    weight += after.weight();
                    open.push_back((self.graph.len(), after));
                    self.graph.add(Some((from, next.step())))
                });
                self.graph.link(from, to, &next.happening, calls);
            }
            if weight > most_states {
                return Ok(Answer::Unknown { states: self.graph.len() });
            }
        }
        self.conclude()
    }

    /// Where the move leads, with each after it about which there is no choice.
    fn after(&mut self, position: &Position, first: &Move) -> Result<Position, Violation> {
        let mut position = position.clone();
        self.make(&mut position, first)?;
        for _ in 0..FORCED_MOVES {
            let Some(next) = self.world.forced(&position) else { break };
            self.make(&mut position, &next)?;
        }
        Ok(position)
    }

    /// The clock moves only for a timer and goes back after it, so that every order of timers and responses is tried.
    fn make(&mut self, position: &mut Position, next: &Move) -> Result<(), Violation> {
        let refused = |refusal| Violation::new(ENDS, format!("the machine refuses this: {refusal}"), None);
        let seen = self.world.make(position, next, next.due).map_err(refused)?;
        self.begun.extend(seen.began.map(|(mode, phase)| (mode.key.as_str(), phase.name.as_str())));
        seen.breach.map_or(Ok(()), |breach| Err(Violation::new(&breach.rule, breach.problem, None)))
    }

    fn conclude(&self) -> Result<Answer, Violation> {
        let endless = |node| Violation::new(ENDS, "from here the run can go round for ever", Some(node));
        let most = self.graph.most_calls().map_err(endless)?;
        let mut phases = (self.world.workflow.routed_modes().into_iter()).flat_map(|mode| {
            mode.all_phases()
                .filter(|phase| !phase.is_task)
                .map(|phase| (mode.key.as_str(), phase.name.as_str()))
        });
        if let Some((mode, phase)) = phases.find(|phase| !self.begun.contains(phase)) {
            return Err(Violation::new(
                REACHABLE,
                format!("`{phase}` of the mode `{mode}` never begins"),
                None,
            ));
        }
        Ok(Answer::Holds {
            states: self.graph.len(),
            most_agent_calls: most.in_all,
            most_agent_calls_unattended: most.unattended,
        })
    }
}
