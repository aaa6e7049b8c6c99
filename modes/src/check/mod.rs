//! Proving a mode before it runs, by a breadth-first search over the real machine.

mod moves;
mod world;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use gatefold_core::{Explorer, InputError, Workflow};
use serde::Serialize;

pub use moves::{Happening, Step};
use world::World;

/// How far a check goes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bounds {
    /// Values for the mode's inputs. The others have their defaults.
    pub inputs: BTreeMap<String, String>,
    /// The most items in a `for_each`.
    pub items: u32,
    /// How often a person extends a cap, by one round.
    pub extensions: u32,
    /// With more states than this, the answer is unknown.
    pub states: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { inputs: BTreeMap::new(), items: 2, extensions: 1, states: 500_000 }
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
        /// The most agent calls, with retries and repairs, that are made with no response of a person in between.
        most_agent_calls: u64,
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

const ENDS: &str = "every run ends, or waits for a person";
const REACHABLE: &str = "every phase can be reached";

/// Checks the rules of the mode and of all that it nests. It also checks that every run ends or waits for a person,
/// that every phase can be reached, and that no cap is exceeded.
pub fn check(workflow: &Workflow, bounds: &Bounds) -> Result<Answer, InputError> {
    let mut search = Search { nodes: vec![Node::default()], ..Search::default() };
    let explorer = Explorer::new(workflow);
    let mut texts = Default::default();
    let start = World::start(workflow, bounds, &mut texts)?;
    let (mut known, mut open) =
        (HashMap::from([(start.likeness(&explorer), 0)]), VecDeque::from([(0, start)]));
    while let Some((from, world)) = open.pop_front() {
        let moves = moves::possible(workflow, &explorer, &world, bounds, &mut texts);
        if moves.is_empty() && !world.may_rest() {
            return Ok(search.violated(from, None, ENDS, "nothing can happen next".into()));
        }
        for next in moves {
            let mut after = world.clone();
            let calls = match after.take(workflow, &explorer, &next, &mut search.begun, &mut texts) {
                Ok(calls) => calls,
                Err((rule, problem)) => return Ok(search.violated(from, Some(next.step), &rule, problem)),
            };
            let is_persons = next.step.happening.is_persons();
            let to = *known.entry(after.likeness(&explorer)).or_insert_with(|| {
                open.push_back((search.nodes.len(), after));
                search.nodes.push(Node { came_by: Some((from, next.step)), onward: Vec::new() });
                search.nodes.len() - 1
            });
            search.nodes[from].onward.extend((!is_persons).then_some((to, calls)));
        }
        if search.nodes.len() > bounds.states {
            return Ok(Answer::Unknown { states: search.nodes.len() });
        }
    }
    Ok(search.conclude(workflow))
}

#[derive(Default)]
struct Search {
    nodes: Vec<Node>,
    /// Each phase that has begun on some way, by its mode's key and its name.
    begun: BTreeSet<(String, String)>,
}

#[derive(Default)]
struct Node {
    came_by: Option<(usize, Step)>,
    /// Where the run goes by itself, and the agent calls that end on the way.
    onward: Vec<(usize, u64)>,
}

impl Search {
    fn violated(&self, node: usize, last: Option<Step>, rule: &str, problem: String) -> Answer {
        let back = std::iter::successors(self.nodes[node].came_by.as_ref(), |(from, _)| {
            self.nodes[*from].came_by.as_ref()
        });
        let mut trace: Vec<_> = last.into_iter().chain(back.map(|(_, step)| step.clone())).collect();
        trace.retain(|step| step.happening != Happening::Begins);
        trace.reverse();
        Answer::Violated { rule: rule.to_owned(), problem, trace }
    }

    fn conclude(&self, workflow: &Workflow) -> Answer {
        let most_agent_calls = match self.longest_way() {
            Ok(calls) => calls,
            Err(node) => {
                return self.violated(node, None, ENDS, "from here the run can go round for ever".into());
            }
        };
        let phases = workflow
            .modes()
            .flat_map(|mode| mode.all_phases().map(|phase| (mode.key.clone(), phase.name.clone())));
        match phases.into_iter().find(|phase| !self.begun.contains(phase)) {
            Some((mode, phase)) => {
                self.violated(0, None, REACHABLE, format!("`{phase}` of the mode `{mode}` never begins"))
            }
            None => Answer::Holds { states: self.nodes.len(), most_agent_calls },
        }
    }

    /// The most calls on any way that needs no person, or else a node on a cycle of such ways.
    fn longest_way(&self) -> Result<u64, usize> {
        let (mut longest, mut entered) = (vec![None; self.nodes.len()], vec![false; self.nodes.len()]);
        for root in 0..self.nodes.len() {
            let mut trail = vec![root];
            while let Some(&node) = trail.last() {
                entered[node] = true;
                let onward = &self.nodes[node].onward;
                match onward.iter().find(|(to, _)| longest[*to].is_none()) {
                    Some((to, _)) if entered[*to] => return Err(*to),
                    Some((to, _)) => trail.push(*to),
                    None => {
                        longest[node] = Some(
                            onward
                                .iter()
                                .map(|(to, calls)| calls + longest[*to].unwrap_or(0))
                                .max()
                                .unwrap_or(0),
                        );
                        trail.pop();
                    }
                }
            }
        }
        Ok(longest.into_iter().flatten().max().unwrap_or(0))
    }
}
