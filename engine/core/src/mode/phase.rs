//! A phase in checked form.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Rights;
use crate::spec::Shown;
use crate::template::Template;
use crate::{Budget, Gate, InputValue, Inputs, Policy, Tools};

/// The exit status by which a command with `poll` says that it has no answer yet. It is `EX_TEMPFAIL`.
pub const NOT_YET: i32 = 75;

/// One phase of a [`Mode`](crate::Mode).
#[derive(Debug)]
pub struct Phase {
    pub name: String,
    pub kind: Kind,
    /// None for a command that does not declare `tools`, and for a phase that makes no call.
    pub tools: Option<Tools>,
    /// For a call, the limit on one attempt, not counting system sleep. For a person, the time until the
    /// outcome `timeout`.
    pub timeout: Option<Duration>,
    /// The call is never repeated unless a person asks.
    pub once: bool,
    /// The command keeps the user's files and credentials.
    pub as_user: bool,
    /// How soon a command that exits with [`NOT_YET`] runs again.
    pub poll: Option<Duration>,
    /// Only a route can reach the phase.
    pub routed: bool,
    /// In a hosted run, the parent agent submits the phase's text, and no subagent's result counts.
    pub parent_owned: bool,
    /// In a hosted run, a script of subagents can act as the phase's call.
    pub wave: bool,
    /// In a hosted run, the parent agent may skip the phase, or go back to it from the next agent phase.
    pub free_order: bool,
    /// A passing result of another run may be reused instead of making the call.
    pub cache: bool,
    /// Each of the phase's parts, or each task of its role, works in a worktree of its own.
    pub worktree: bool,
    /// The phase runs only as a lead's task.
    pub is_task: bool,
    /// The role's rights, if this is a `delegate` phase or runs a role's tasks.
    pub rights: Option<Arc<Rights>>,
    pub access: super::Access,
    /// Where the revision that the phase runs, shows or installs comes from.
    pub(crate) revision: Option<RevisionSource>,
    /// The `parallel` that this phase is a branch of.
    pub(crate) branch_of: Option<String>,
    pub(crate) fan: Option<FanOut>,
    pub(crate) file_access: FileAccess,
    /// In the order of the phases.
    pub(crate) context: Vec<(String, Shown)>,
    pub(crate) conversation: Option<String>,
    /// Another phase's `context` shows this phase's whole exchange.
    pub(crate) keeps_exchange: bool,
    pub(crate) must_change: bool,
    /// The outcomes of a `for_each` that are routed to the phase itself. Each repeats only the item that had
    /// it.
    pub(crate) item_loops: Vec<String>,
    /// The nested mode's artifacts go into their own folder.
    pub(crate) subfolder: bool,
    pub(crate) veto: Option<Template>,
    /// The strings that the veto quotes, such as `critical`.
    pub(crate) veto_values: Vec<String>,
    pub(crate) collect: Option<Template>,
    pub(crate) attempts: u32,
    pub(crate) when: Option<Template>,
    /// The prompt, the text to write, the question, or a nested mode's goal.
    pub(crate) text: Option<Template>,
    pub(crate) artifact: Option<Template>,
    /// The message, if a pass is to be committed.
    pub(crate) commit: Option<Template>,
    pub(crate) requires: Vec<Requirement>,
    pub(crate) cap: Option<Cap>,
    pub(crate) passing: Vec<String>,
    /// The outcomes that pass for one item.
    pub(crate) item_passing: Vec<String>,
    /// Where each outcome that the phase can have leads.
    pub(crate) routes: BTreeMap<String, Target>,
    /// The next step in the mode's order.
    pub(crate) next: Target,
}

/// What a phase does.
#[derive(Debug)]
pub enum Kind {
    #[non_exhaustive]
    Agent {
        role: String,
        gate: Option<Gate>,
        repairs: u32,
    },
    #[non_exhaustive]
    Run {
        command: String,
        exits: BTreeMap<i32, String>,
    },
    Write,
    #[non_exhaustive]
    Approve {
        choices: Vec<String>,
    },
    Ask,
    #[non_exhaustive]
    Mode {
        key: String,
        with: BTreeMap<String, Template>,
    },
    Parallel,
    /// Merges the tip of the run's branch into the files.
    Merge,
    /// Merges the change of one part of the phase `from` into the files.
    #[non_exhaustive]
    Take {
        from: String,
    },
    /// Installs the phase's revision.
    Install,
    /// A workflow function, whose code is the lead.
    Function,
    /// A task that calls its lead's code.
    Step,
    /// A task that waits for the time, a signal or another run.
    Wait,
}

#[derive(Debug)]
pub(crate) struct Requirement {
    pub(crate) phase: String,
    /// Where the run goes back to: that phase, or the `parallel` that it is a branch of.
    pub(crate) entry: String,
    pub(crate) accepts_skip: bool,
}

/// A number from 1 up.
#[derive(Debug)]
pub(crate) enum Cap {
    Fixed(u32),
    Input(String),
}

impl Cap {
    /// None if it depends on an input that is not among these.
    pub(crate) fn of(&self, inputs: &Inputs) -> Option<u32> {
        match self {
            Self::Fixed(rounds) => Some(*rounds),
            Self::Input(name) => match inputs.get(name)? {
                InputValue::Integer(rounds) => u32::try_from(*rounds).ok(),
                _ => None,
            },
        }
    }
}

/// Phases are given by their index in the mode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Next(usize),
    /// Named by `on`. The phase's output travels along as `feedback`.
    Route(usize),
    End(String),
    Pause,
}

impl Phase {
    /// The phases that must have passed before this one begins, except those for which a skip is accepted.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.requires
            .iter()
            .filter(|required| !required.accepts_skip)
            .map(|required| required.phase.as_str())
    }

    /// A phase with default settings and no outcomes.
    pub(super) fn bare(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            tools: None,
            timeout: None,
            once: false,
            as_user: false,
            poll: None,
            routed: false,
            parent_owned: false,
            wave: false,
            free_order: false,
            cache: false,
            worktree: false,
            is_task: false,
            rights: None,
            access: super::Access::default(),
            revision: None,
            branch_of: None,
            fan: None,
            file_access: FileAccess::default(),
            context: Vec::new(),
            conversation: None,
            keeps_exchange: false,
            must_change: true,
            item_loops: Vec::new(),
            subfolder: false,
            veto: None,
            veto_values: Vec::new(),
            collect: None,
            attempts: Policy::default().attempts,
            when: None,
            text: None,
            artifact: None,
            commit: None,
            requires: Vec::new(),
            cap: None,
            passing: Vec::new(),
            item_passing: Vec::new(),
            routes: BTreeMap::new(),
            next: Target::Pause,
        }
    }
    /// A built-in task phase. The first outcome passes, and every outcome ends the task.
    pub(super) fn task(name: &str, kind: Kind, outcomes: &[&str]) -> Self {
        let routes = outcomes
            .iter()
            .map(|name| ((*name).to_owned(), Target::End((*name).to_owned())));
        Self {
            is_task: true,
            passing: vec![outcomes[0].to_owned()],
            routes: routes.collect(),
            ..Self::bare(name, kind)
        }
    }

    /// Whether the files may change during the phase's call, through its own tools or the roles that it
    /// spawns.
    pub fn changes_files(&self) -> bool {
        self.writes()
            || (self.rights.is_some() && self.file_access.writes)
            || matches!(self.kind, Kind::Merge | Kind::Take { .. })
    }

    /// Whether it calls an installed agent, or a candidate for one.
    pub fn is_invocation(&self) -> bool {
        self.revision.is_some() && matches!(self.kind, Kind::Agent { .. })
    }

    /// None for an [invocation](Self::is_invocation), which may need no agent program.
    pub fn role(&self) -> Option<&str> {
        if let Kind::Agent { role, .. } = &self.kind
            && !self.is_invocation()
        {
            Some(role)
        } else {
            None
        }
    }

    pub fn gate(&self) -> Option<&Gate> {
        if let Kind::Agent { gate, .. } = &self.kind {
            gate.as_ref()
        } else {
            None
        }
    }

    pub fn writes(&self) -> bool {
        self.tools == Some(Tools::Write)
    }

    /// Whether the phase has `for_each` or `copies`.
    pub(crate) fn repeats(&self) -> bool {
        self.fan
            .as_ref()
            .is_some_and(|fan| !matches!(fan.over, Over::Branches(_)))
    }

    /// Whether its items have ids and can wait for each other.
    pub fn has_dependencies(&self) -> bool {
        self.fan.as_ref().is_some_and(|fan| fan.dependencies)
    }

    pub fn is_for_each(&self) -> bool {
        self.for_each().is_some()
    }

    pub(crate) fn for_each(&self) -> Option<&Template> {
        if let Over::Items(list) = &self.fan.as_ref()?.over {
            Some(list)
        } else {
            None
        }
    }

    pub(crate) fn is_branch_of(&self, whole: &str) -> bool {
        self.branch_of.as_deref() == Some(whole)
    }

    /// The phase's templates, except `for_each`.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        let with = if let Kind::Mode { with, .. } = &self.kind {
            Some(with.values())
        } else {
            None
        };
        let own = [
            &self.when,
            &self.text,
            &self.artifact,
            &self.commit,
            &self.collect,
            &self.veto,
        ];
        own.into_iter().flatten().chain(with.into_iter().flatten())
    }

    /// The numbers that an input may set: the cap, the copies and the concurrency.
    pub(crate) fn counts(&self) -> impl Iterator<Item = &Cap> {
        let copies = self.fan.iter().filter_map(|fan| {
            if let Over::Copies(copies) = &fan.over {
                Some(copies)
            } else {
                None
            }
        });
        self.cap
            .iter()
            .chain(copies)
            .chain(self.fan.iter().map(|fan| &fan.concurrency))
    }

    pub(crate) fn passes(&self, outcome: &str) -> bool {
        self.passing.iter().any(|passing| passing == outcome)
    }

    /// Whether the outcome leads where the mode would go anyway, or ends it as done.
    pub(crate) fn goes_on_after(&self, outcome: &str) -> bool {
        match (self.routes.get(outcome), &self.next) {
            (Some(Target::Route(routed) | Target::Next(routed)), Target::Next(next)) => routed == next,
            (Some(Target::End(returned)), _) => returned == crate::outcome::DONE,
            _ => false,
        }
    }

    /// Whether the phase is expected to change files when it is sent back. An agent with a gate only judges.
    pub(crate) fn must_progress(&self) -> bool {
        self.writes() && self.must_change && matches!(self.kind, Kind::Agent { gate: None, .. })
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Agent { .. } | Kind::Run { .. })
    }

    pub(crate) fn asks_person(&self) -> bool {
        matches!(self.kind, Kind::Approve { .. } | Kind::Ask)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum RevisionSource {
    Folder(Folder),
    Installed(String),
    /// The lead's spawn names it.
    Task,
}

/// A folder of the workspace.
#[derive(Debug, PartialEq)]
pub(crate) enum Folder {
    Fixed(String),
    Input(String),
}

impl Folder {
    /// None if the input is blank.
    pub(crate) fn of(&self, inputs: &Inputs, texts: &crate::Texts) -> Option<String> {
        let path = match self {
            Self::Fixed(path) => path.clone(),
            Self::Input(name) => inputs.get(name)?.written(texts)?,
        };
        Some(path).filter(|path| !path.is_empty())
    }
}

/// How a phase fans out.
#[derive(Debug)]
pub(crate) struct FanOut {
    pub(crate) over: Over,
    pub(crate) concurrency: Cap,
    pub(crate) shared_tree: bool,
    pub(crate) dependencies: bool,
    /// The parts have worktrees, and commit from those on the run's branch.
    pub(crate) lands: bool,
    pub(crate) item_budget: ItemBudget,
}

#[derive(Debug)]
pub(crate) enum ItemBudget {
    Fixed(Budget),
    Input(String),
}

impl ItemBudget {
    /// A blank input sets no limit.
    pub(crate) fn of(&self, inputs: &Inputs, texts: &crate::Texts) -> Budget {
        match self {
            Self::Fixed(budget) => *budget,
            Self::Input(name) => inputs
                .get(name)
                .and_then(|value| value.written(texts)?.parse().ok())
                .unwrap_or_default(),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Over {
    Branches(Vec<String>),
    /// A template that renders the list as JSON.
    Items(Template),
    Copies(Cap),
}

/// How a phase, including everything inside it, accesses the files.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct FileAccess {
    pub(crate) writes: bool,
    pub(super) has_read_only_call: bool,
    /// A phase inside it has `requires` or `commit`, which need a stable tree.
    pub(super) needs_tree: bool,
    /// A phase inside it has `commit`.
    pub(crate) commits: bool,
    /// A phase inside it has `merge`.
    pub(super) merges: bool,
    /// It commits in a way that the merge queue would not cover.
    pub(super) cannot_land: bool,
}
