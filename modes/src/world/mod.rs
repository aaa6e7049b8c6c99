//! Simulates the outside world for the real state machine, with no agents, files or texts. A check tries
//! every possible move, and a property test tries random ones.

mod moves;
mod step;

use std::collections::BTreeMap;
use std::sync::Mutex;

use gatefold_core::{
    Address, Budget, Explorer, Fingerprint, Hash, InputError, Inputs, Kind, Observation, Phase,
    RULES_VERSION, Refusal, Seen, Stage, Texts, Time, Tree, Watched, Workflow,
};
pub(crate) use moves::Move;
pub use step::{Happening, Step};

/// What all the runs of one mode share.
pub(crate) struct World<'w> {
    pub(crate) workflow: &'w Workflow,
    explorer: Explorer<'w>,
    inputs: Inputs,
    /// The texts of the inputs, including those of nested modes.
    texts: Mutex<Texts>,
    /// The most items in a `for_each`.
    items: u32,
    /// The most in one whose items [run a mode](runs_mode_for_each).
    pub(crate) nested_items: u32,
    pub(crate) has_branch: bool,
}

/// A run's state, with a counter that stands in for its files.
#[derive(Clone, Default)]
pub(crate) struct Position {
    pub(crate) run: Watched,
    /// How often the files have changed. They never change back.
    edits: u32,
}

impl Position {
    pub(crate) fn tree(&self) -> String {
        self.edits.to_string()
    }

    /// The approximate memory cost, in units of one ordinary state.
    pub(crate) fn weight(&self) -> usize {
        1 + self
            .run
            .state
            .fans
            .values()
            .map(|fan| fan.parts.len())
            .sum::<usize>()
            / 4
    }

    /// Whether it is fine for no move to be possible: the run is over, or waits only for a person.
    pub(crate) fn may_rest(&self) -> bool {
        let state = &self.run.state;
        matches!(state.stage, Stage::Ready | Stage::Ended(_)) || state.waits_for_person(Time::default())
    }
}

/// Such items share their files, so their states multiply.
pub(crate) fn runs_mode_for_each(phase: &Phase) -> bool {
    phase.is_for_each() && matches!(phase.kind, Kind::Mode { .. }) && !phase.worktree
}

impl<'w> World<'w> {
    /// A required input that is not given gets a placeholder value.
    pub(crate) fn new(
        workflow: &'w Workflow,
        inputs: &BTreeMap<String, String>,
        items: u32,
    ) -> Result<Self, InputError> {
        let mut texts = Texts::default();
        let inputs =
            workflow.resolve_inputs(&Explorer::fill_in(workflow.root(), inputs.clone()), &mut texts)?;
        Ok(Self {
            workflow,
            explorer: Explorer::new(workflow),
            inputs,
            texts: texts.into(),
            items,
            nested_items: items,
            has_branch: workflow.merges(),
        })
    }

    /// The move by which a run begins.
    pub(crate) fn start(&self) -> Move {
        let started = Observation::RunStarted {
            queue: String::new(),
            rules: RULES_VERSION,
            definition: self.workflow.pinned().hash(),
            goal: Hash::default(),
            inputs: self.inputs.clone(),
            budget: Budget::default(),
            setup: Hash::default(),
        };
        Move::new(&Default::default(), Happening::GoesOn, started)
    }

    pub(crate) fn make(&self, position: &mut Position, next: &Move, now: Time) -> Result<Seen<'w>, Refusal> {
        position.edits += u32::from(next.changes_files);
        let Some(observation) = &next.observation else {
            return Ok(Seen::default());
        };
        let tree = Tree::Git(position.tree());
        if let Some(preamble) = next.preamble(position) {
            self.explorer.observe(&mut position.run, now, &preamble, &tree)?;
        }
        self.explorer.observe(&mut position.run, now, observation, &tree)
    }

    /// The items around the visit that run a mode, the outermost first.
    pub(crate) fn items_around(&self, position: &Position, at: &Address) -> Vec<Address> {
        let runs_mode = |item: &Address| {
            self.workflow
                .phase(&position.run.state, item)
                .is_some_and(runs_mode_for_each)
        };
        let mut items = Vec::from_iter(at.ancestors().filter(|item| item.is_item() && runs_mode(item)));
        items.reverse();
        items
    }

    pub(crate) fn fingerprint(&self, position: &Position) -> Fingerprint {
        self.explorer
            .fingerprint(&position.run, &Tree::Git(position.tree()))
    }
}
