//! Model-checks a mode before it runs, by a breadth-first search over the real state machine.

mod graph;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::resume_unwind;
use std::thread;

use gatefold_core::{Hash, InputError, Workflow};
use graph::Graph;
use serde::Serialize;
use worker::{Batch, Begun, Found, SearchWorker, Successor};

use crate::world::{Happening, Position, Step, World};

/// The bounds of a check's search.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bounds {
    /// Values for the mode's inputs. The others have their defaults.
    pub inputs: BTreeMap<String, String>,
    /// The most items in a `for_each`.
    pub items: u32,
    /// The state limit, beyond which the answer is unknown. A state with a wide fan-out counts as several.
    pub states: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            inputs: BTreeMap::new(),
            items: 2,
            states: 500_000,
        }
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
        /// The most agent calls between two responses from a person.
        most_agent_calls_unattended: u64,
    },
    #[non_exhaustive]
    Violated {
        /// The name of the mode's rule, or the built-in check, that does not hold.
        rule: String,
        /// What goes wrong, in words.
        problem: String,
        /// A shortest trace to the violation. Empty for an unreachable phase.
        trace: Vec<Step>,
    },
    /// The search reached the state limit.
    #[non_exhaustive]
    Unknown { states: usize },
}

pub(crate) const ENDS: &str = "every run ends, or waits for a person";
const REACHABLE: &str = "every phase can be reached";
const MARKERS: &str = "every agent is told its gate's marker";
/// How many ordinary states a thread takes at a time.
const BATCH_WEIGHT: usize = 512;

/// Checks the rules of the mode and of every mode that it nests. Also checks that every run ends or waits for
/// a person, that every phase can be reached, that no cap is exceeded, and that each marker gate's prompt
/// names its marker.
///
/// A lead counts as one agent that may change the files. Each mode that it can spawn is checked separately,
/// with those of the given inputs that the mode declares.
pub fn check(workflow: &Workflow, bounds: &Bounds) -> Result<Answer, InputError> {
    if let Err(problem) = workflow.check_prompts() {
        return Ok(Answer::Violated {
            rule: MARKERS.into(),
            problem: problem.message,
            trace: Vec::new(),
        });
    }
    let mut answer = check_alone(workflow, bounds)?;
    for spawned in workflow.spawned_modes() {
        let Answer::Holds { states, .. } = &mut answer else {
            break;
        };
        let mut bounds = bounds.clone();
        bounds
            .inputs
            .retain(|name, _| spawned.root().inputs.contains_key(name));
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
        Err(Violation {
            rule,
            problem,
            node,
            last,
        }) => {
            let mut trace = node.map(|node| search.graph.path_to(node)).unwrap_or_default();
            if let Some(step) = last {
                trace.push(*step);
            }
            trace.retain(|step| step.happening != Happening::GoesOn);
            Answer::Violated { rule, problem, trace }
        }
    })
}

struct Search<'w> {
    world: World<'w>,
    graph: Graph,
    known: HashMap<Hash, usize>,
    /// The states whose moves have yet to be tried, in the order in which they were found.
    open: VecDeque<(usize, Position)>,
    /// The total weight of the states found so far.
    weight: usize,
    /// The phases that have started on some path.
    begun: Begun<'w>,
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
        Self {
            rule: rule.to_owned(),
            problem: problem.into(),
            node,
            last: None,
        }
    }
}

impl<'w> Search<'w> {
    fn new(world: World<'w>) -> Self {
        Self {
            world,
            graph: Graph::default(),
            known: HashMap::new(),
            open: VecDeque::new(),
            weight: 1,
            begun: Begun::new(),
        }
    }

    fn run(&mut self, most_states: usize) -> Result<Answer, Violation> {
        let mut worker = SearchWorker::new(&self.world, &self.known);
        let start = worker.after(&Position::default(), &self.world.start())?;
        self.begun = worker.begun;
        self.known
            .insert(self.world.fingerprint(&start), self.graph.add(None));
        self.open.push_back((0, start));
        let threads = thread::available_parallelism().map_or(1, usize::from);
        while !self.open.is_empty() {
            let batches = std::iter::from_fn(|| self.take_batch()).take(threads).collect();
            // Merge in single-threaded search order, so that the answer and its trace are the same on any
            // machine.
            for (found, begun) in self.explore_in_parallel(batches) {
                self.begun.extend(begun);
                for successor in found {
                    self.add(successor?);
                    if self.weight > most_states {
                        return Ok(Answer::Unknown {
                            states: self.graph.len(),
                        });
                    }
                }
            }
        }
        self.conclude()
    }

    fn take_batch(&mut self) -> Option<Batch> {
        let mut batch = Batch::new();
        let mut weight = 0;
        while let Some((node, position)) = self.open.pop_front_if(|_| weight < BATCH_WEIGHT) {
            weight += position.weight();
            batch.push((node, position));
        }
        (!batch.is_empty()).then_some(batch)
    }

    /// Explores the batches in parallel. The first runs on this thread, so a small search spawns no threads.
    fn explore_in_parallel(&self, batches: Vec<Batch>) -> Vec<(Found, Begun<'w>)> {
        let explore = |batch| SearchWorker::new(&self.world, &self.known).explore(batch);
        thread::scope(|scope| {
            let mut batches = batches.into_iter();
            let own = batches.next();
            let others: Vec<_> = batches.map(|batch| scope.spawn(move || explore(batch))).collect();
            let others = others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            own.map(explore).into_iter().chain(others).collect()
        })
    }

    fn add(
        &mut self,
        Successor {
            from,
            by,
            agent_calls,
            fingerprint,
            new,
        }: Successor,
    ) {
        if let (Entry::Vacant(entry), Some((step, position))) =
            (self.known.entry(fingerprint), new.map(|new| *new))
        {
            self.weight += position.weight();
            self.open
                .push_back((*entry.insert(self.graph.add(Some((from, step)))), position));
        }
        self.graph.link(from, self.known[&fingerprint], &by, agent_calls);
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
