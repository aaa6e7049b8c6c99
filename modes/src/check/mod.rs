//! Model-checks a mode before it runs, by a breadth-first search over the real state machine.

mod graph;
mod successors;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use gatefold_core::{InputError, Mode, Workflow};
use graph::Graph;
use serde::Serialize;
use successors::{Begun, Successor, Successors};
use summary::Summariser;

use crate::world::{Happening, Step, World, runs_mode_for_each};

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
    /// The run has a branch, and so ends with a commit.
    pub branch: bool,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            inputs: BTreeMap::new(),
            items: 2,
            states: 500_000,
            branch: false,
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
        /// Items that run a nested mode had too many states together. So that mode was searched in full with one item, and
        /// with several items each followed a summary of it. The numbers of calls are then upper bounds.
        summarised: bool,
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
        let Answer::Holds {
            states, summarised, ..
        } = &mut answer
        else {
            break;
        };
        let mut bounds = bounds.clone();
        bounds.branch = false;
        bounds
            .inputs
            .retain(|name, _| spawned.root().inputs.contains_key(name));
        match check_alone(&spawned, &bounds)? {
            Answer::Holds {
                states: more,
                summarised: also,
                ..
            } => {
                *states += more;
                *summarised |= also;
            }
            other => answer = other,
        }
    }
    Ok(answer)
}

fn check_alone(workflow: &Workflow, bounds: &Bounds) -> Result<Answer, InputError> {
    let mut world = World::new(workflow, &bounds.inputs, bounds.items)?;
    world.has_branch |= bounds.branch;
    if bounds.items < 2
        || !workflow
            .modes()
            .flat_map(Mode::all_phases)
            .any(runs_mode_for_each)
    {
        return Ok(search(&world, &mut EveryMove, bounds.states, true));
    }
    world.nested_items = 1;
    let mut summariser = Summariser::default();
    let alone = search(&world, &mut summariser, bounds.states, true);
    world.nested_items = bounds.items;
    if !matches!(alone, Answer::Holds { .. }) || summariser.may_fit_together(bounds.states) {
        match search(&world, &mut EveryMove, bounds.states, true) {
            Answer::Unknown { .. } => {}
            answer => return Ok(answer),
        }
    }
    let Answer::Holds {
        states,
        most_agent_calls,
        most_agent_calls_unattended,
        ..
    } = alone
    else {
        return Ok(alone);
    };
    let items = u64::from(bounds.items).saturating_pow(summariser.depth);
    Ok(
        match search(&world, &mut summariser.summary, bounds.states, false) {
            Answer::Holds {
                states: more,
                most_agent_calls: together,
                ..
            } => Answer::Holds {
                states: states + more,
                most_agent_calls: together
                    .and(most_agent_calls)
                    .map(|calls| calls.saturating_mul(items)),
                most_agent_calls_unattended: most_agent_calls_unattended.saturating_mul(items),
                summarised: true,
            },
            other => other,
        },
    )
}

/// Chooses the moves that a search follows.
trait Guide {
    /// States that differ in this are searched apart.
    type State: Clone + Default + Eq + std::hash::Hash;
    /// This comes from the first path to a state.
    type Note: Default;

    /// What the guide knows after each successor. None for one that is not followed.
    fn follow(&mut self, from: &Known<Self>, successors: &[Successor]) -> Vec<Option<Known<Self>>>;
}

type Known<G> = (<G as Guide>::State, <G as Guide>::Note);

struct EveryMove;

impl Guide for EveryMove {
    type State = ();
    type Note = ();

    fn follow(&mut self, _: &((), ()), successors: &[Successor]) -> Vec<Option<((), ())>> {
        vec![Some(((), ())); successors.len()]
    }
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

/// With `must_reach_all`, a phase that never begins is a violation.
fn search(world: &World, guide: &mut impl Guide, most_states: usize, must_reach_all: bool) -> Answer {
    let (mut successors, mut graph) = (Successors::new(world), Graph::default());
    let answer = explore(&mut successors, &mut graph, guide, most_states).and_then(|is_whole| {
        if !is_whole {
            return Ok(Answer::Unknown { states: graph.len() });
        }
        let endless = |node| Violation::new(ENDS, "from here the run can go round for ever", Some(node));
        let most = graph.most_calls().map_err(endless)?;
        if must_reach_all {
            check_reached(world.workflow, &successors.begun)?;
        }
        Ok(Answer::Holds {
            states: graph.len(),
            most_agent_calls: most.in_all,
            most_agent_calls_unattended: most.unattended,
            summarised: false,
        })
    });
    answer.unwrap_or_else(
        |Violation {
             rule,
             problem,
             node,
             last,
         }| {
            let mut trace = node.map(|node| graph.path_to(node)).unwrap_or_default();
            trace.extend(last.map(|step| *step));
            trace.retain(|step| step.happening != Happening::GoesOn);
            Answer::Violated { rule, problem, trace }
        },
    )
}

/// Adds states to the graph, breadth first. Returns false if there are too many.
fn explore<G: Guide>(
    successors: &mut Successors,
    graph: &mut Graph,
    guide: &mut G,
    most_states: usize,
) -> Result<bool, Violation> {
    let start = successors.start()?;
    let mut numbers = HashMap::from_iter([((start.key.clone(), G::State::default()), graph.add(None))]);
    let mut open = VecDeque::from([(0, start, Known::<G>::default())]);
    let mut weight = 1;
    while let Some((from, mut node, known)) = open.pop_front() {
        let next = successors.of(&mut node).map_err(|violation| Violation {
            node: Some(from),
            ..violation
        })?;
        for (known, successor) in guide.follow(&known, &next).into_iter().zip(next) {
            let Some(known) = known else { continue };
            let (choice, agent_calls) = (successor.choice.clone(), successor.agent_calls);
            let to = *numbers
                .entry((successor.key.clone(), known.0.clone()))
                .or_insert_with(|| {
                    let to = graph.add(Some((from, choice.clone())));
                    weight += successors.weight(&successor.key);
                    open.push_back((to, node.then(successor), known));
                    to
                });
            graph.link(from, to, &choice.step.happening, agent_calls);
            if weight > most_states {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

fn check_reached(workflow: &Workflow, begun: &Begun) -> Result<(), Violation> {
    let mut phases = workflow.routed_modes().into_iter().flat_map(|mode| {
        mode.all_phases()
            .filter(|phase| !phase.is_task)
            .map(|phase| (mode.key.as_str(), phase.name.as_str()))
    });
    match phases.find(|phase| !begun.contains(phase)) {
        Some((mode, phase)) => Err(Violation::new(
            REACHABLE,
            format!("`{phase}` of the mode `{mode}` never begins"),
            None,
        )),
        None => Ok(()),
    }
}
