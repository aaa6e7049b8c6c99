//! A lead's tasks, whether they are open or have ended.

use crate::{Address, EndedTask, Hash, State, Task, Tree};

#[derive(Clone, Copy)]
pub(crate) enum TaskRef<'a> {
    Open(&'a Address, &'a Task),
    Ended(&'a EndedTask),
}

impl<'a> TaskRef<'a> {
    pub(crate) fn id(&self) -> &'a str {
        match self {
            Self::Open(at, _) => at.task().unwrap_or_default(),
            Self::Ended(ended) => &ended.key,
        }
    }

    /// Tasks are numbered in the order in which they were opened.
    pub(crate) fn number(&self) -> u32 {
        self.id().trim_start_matches('t').parse().unwrap_or(0)
    }

    /// The task's role, or the name of the tool that asks a person.
    pub(crate) fn kind(&self) -> &'a str {
        match self {
            Self::Open(at, _) => at.phase(),
            Self::Ended(ended) => &ended.kind,
        }
    }

    pub(crate) fn signature(&self) -> crate::TaskSignature {
        match self {
            Self::Open(_, task) => task.work.signature(),
            Self::Ended(ended) => ended.signature.clone(),
        }
    }

    pub(crate) fn input(&self) -> Option<Hash> {
        self.signature().input
    }

    pub(crate) fn ended(&self) -> Option<&'a EndedTask> {
        if let Self::Ended(ended) = self {
            Some(ended)
        } else {
            None
        }
    }

    pub(crate) fn output(&self) -> Option<Hash> {
        self.ended()?.text
    }
}

impl EndedTask {
    /// Whether the task passed on exactly this tree, without an override.
    pub(crate) fn vouches_for(&self, tree: &Tree) -> bool {
        self.passed && !self.overridden && self.tree.as_ref() == Some(tree)
    }
}

impl State {
    pub(crate) fn all_tasks<'a>(&'a self, lead: &'a Address) -> impl Iterator<Item = TaskRef<'a>> {
        let ended = self
            .leads
            .get(lead)
            .into_iter()
            .flat_map(|lead| &lead.ended)
            .map(TaskRef::Ended);
        ended.chain(self.tasks(lead).map(|(at, task)| TaskRef::Open(at, task)))
    }

    pub(crate) fn tree(&self, git: Option<&str>) -> Tree {
        git.map_or(Tree::Writes(self.writing_calls), |hash| {
            Tree::Git(hash.to_owned())
        })
    }
}

impl TaskRef<'_> {
    /// The plan that the task has put before a person, with their edits.
    pub(crate) fn plan(&self, state: &State) -> Option<Hash> {
        let is_plan = self.kind() == crate::WorkflowTool::PlanPropose.name();
        is_plan.then(|| state.artifacts.get(&super::plan_artifact(self.id())).copied())?
    }
}
