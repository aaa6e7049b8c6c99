//! Testing a mode from Rust, against the real machine and with no agent.
//!
//! A [`Scenario`] follows one run that you spell out:
//!
//! ```
//! # mod gatefold { pub use gatefold_modes as modes; }
//! use gatefold::modes::testing::Subject;
//!
//! Subject::load("build-review")?
//!     .given("Add a flag")
//!     .when_agent_replies("build", "It is there.")
//!     .when_agent_replies("review", "No tests.\nWORKFLOW_REVIEW_STATUS: blocking")
//!     .then("calls build")
//!     .then_prompt_has("build", "No tests.");
//! # Ok::<(), gatefold_modes::LoadError>(())
//! ```
//!
//! A [`Trial`] is a random run. One that fails a property is shrunk, and printed step by step:
//!
//! ```
//! # mod gatefold { pub use gatefold_modes as modes; }
//! use gatefold::modes::testing::Subject;
//! use gatefold::modes::testing::proptest::prelude::*;
//!
//! proptest!(|(run in Subject::load("build-review").unwrap().runs())| {
//!     run.check()?;
//!     prop_assert!(run.outcomes("complete").is_empty() || run.outcomes("review").contains(&"clean"));
//! });
//! ```

#![warn(missing_docs)]

mod generate;
mod promises;
mod properties;
mod scenario;
mod trial;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gatefold_core::{InputError, Limits, Workflow};
pub use generate::modes;
pub use promises::check_promises;
pub use proptest;
use proptest::prelude::*;
pub use scenario::Scenario;
pub use trial::Trial;

use crate::world::World;
use crate::{Bounds, LoadError};

const MOST_CHOICES: usize = 100;

/// A mode under test, with its inputs.
#[derive(Clone)]
pub struct Subject {
    workflow: Arc<Workflow>,
    inputs: BTreeMap<String, String>,
    meddled: bool,
    /// How a failing test prints the subject.
    description: String,
}

impl Subject {
    /// A mode with its default inputs.
    pub fn new(workflow: impl Into<Arc<Workflow>>) -> Self {
        let workflow = workflow.into();
        Self {
            description: workflow.root().key.clone(),
            workflow,
            inputs: BTreeMap::new(),
            meddled: false,
        }
    }

    /// A mode file, or a built-in mode.
    pub fn load(reference: &str) -> Result<Self, LoadError> {
        crate::load(reference, &Limits::default()).map(Self::new)
    }

    /// A mode from files in memory, as for [`load_texts`](crate::load_texts).
    pub fn from_texts(files: &[(&str, &str)]) -> Result<Self, LoadError> {
        let description = files
            .iter()
            .map(|(path, text)| format!("\n# {path}\n{text}"))
            .collect();
        Ok(Self {
            description,
            ..Self::new(crate::load_texts(files, &Limits::default())?)
        })
    }

    /// Sets an input, as `--input` does.
    pub fn with_input(mut self, name: &str, value: &str) -> Result<Self, InputError> {
        self.inputs.insert(name.to_owned(), value.to_owned());
        World::new(&self.workflow, &self.inputs, 0)?;
        Ok(self)
    }

    /// Makes random runs also include people settling phases, cancelling, and editing files at any moment. A
    /// check assumes that none of this happens, so the mode's rules are not checked after the first such
    /// step.
    #[must_use]
    pub fn meddled(self) -> Self {
        Self {
            meddled: true,
            ..self
        }
    }

    /// The mode.
    pub fn workflow(&self) -> &Arc<Workflow> {
        &self.workflow
    }

    /// A run with this goal that has just begun.
    #[track_caller]
    pub fn given(&self, goal: &str) -> Scenario {
        Scenario::start(self, goal)
    }

    /// A proptest strategy for random runs of this mode.
    pub fn runs(self) -> impl Strategy<Value = Trial> {
        runs(Just(self))
    }

    /// The run that these bytes encode. Each byte picks the next move, and 0 picks the most ordinary one.
    pub fn play(&self, choices: &[u8]) -> Trial {
        Trial::play(self, choices)
    }

    fn world(&self) -> World<'_> {
        World::new(&self.workflow, &self.inputs, Bounds::default().items)
            .expect("the inputs have been checked")
    }
}

/// Random runs of random modes, such as those of [`modes`]. Both shrink.
pub fn runs(subjects: impl Strategy<Value = Subject>) -> impl Strategy<Value = Trial> {
    (subjects, prop::collection::vec(any::<u8>(), 0..MOST_CHOICES))
        .prop_map(|(subject, choices)| subject.play(&choices))
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)?;
        self.inputs
            .iter()
            .try_for_each(|(name, value)| write!(f, " {name}={value:?}"))
    }
}

/// A property of a phase that does not exist would always hold.
#[track_caller]
fn check_path(workflow: &Workflow, path: &str) {
    let mut mode = Some(workflow.root());
    for name in path.split('/') {
        let Some(phase) = mode.and_then(|mode| mode.phase(name)) else {
            panic!("the mode has no phase `{path}`")
        };
        mode = match &phase.kind {
            gatefold_core::Kind::Mode { key, .. } => workflow.mode(key),
            // A branch of a `parallel` and the task of a lead belong to the same mode.
            _ => mode,
        };
    }
}
