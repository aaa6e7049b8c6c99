//! What events say about a run's commits, and about the run that it follows.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Address, Apply, Hash, RunId, Time, Tree};

/// A git branch, as the run expects to find it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// The parent of the run's next commit.
    pub commit: String,
    /// That commit's tree.
    pub tree: String,
    /// Whether the branch is at `commit`. Otherwise it must not exist.
    pub exists: bool,
}

/// The commit that the run's branch has been moved to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchCommit {
    pub commit: String,
    pub tree: String,
    /// The snapshot that it was made from.
    pub passed: String,
    /// The files in which that snapshot differs from the commit, such as credentials and caches.
    pub left_out: Vec<String>,
}

/// How a commit would differ from the snapshot that has passed, and whether the checks pass on it too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitCheck {
    /// The snapshot.
    pub passed: String,
    /// None for a repository's first commit.
    pub parent: Option<String>,
    /// The commit's tree.
    pub tree: String,
    /// The person's uncommitted work, which only the snapshot has.
    pub uncommitted: Vec<String>,
    /// The files that the commit leaves out although they may be the run's, such as credentials and caches.
    pub left_out: Vec<String>,
    /// The visits whose commands ran again, on the commit's files.
    pub repeated: Vec<Address>,
    /// Why the last of them did not pass.
    pub failure: Option<Hash>,
}

/// What a follow-up takes over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierRun {
    pub run: RunId,
    /// What every agent is told about it.
    pub account: Hash,
    /// Set if its change counts as part of the follow-up's: the git tree before that change, and the time of that tree.
    pub base: Option<(String, Time)>,
    /// How much of that change is in the person's files already.
    pub applied: Option<Apply>,
}

/// Which files a run's last verdict is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastVerdict {
    #[default]
    Absent,
    /// It could not be read, or the files changed meanwhile.
    Unbound,
    On(Tree),
}

/// What the runs that a follow-up follows have left it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inheritance {
    /// About the change that it takes over.
    pub last_verdict: LastVerdict,
    pub objections: Vec<EarlierObjection>,
    /// When their agents worked on its files.
    pub agent_calls: Vec<RangeInclusive<Time>>,
}

/// A verdict of an earlier run that stands against its change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierObjection {
    /// The phase or the item that gave it, as [`Address::label_across_runs`] has it.
    pub phase: String,
    /// The snapshot that it judged, and those that differ from that by no agent's work. Without any, it stands against
    /// the change in any version, until the phase gives another verdict.
    pub trees: BTreeSet<String>,
}

impl EarlierObjection {
    /// One that only another verdict of the phase answers.
    pub fn to_any_version(phase: String) -> Self {
        Self {
            phase,
            trees: BTreeSet::new(),
        }
    }

    /// Whether it is such an objection.
    pub fn is_to_any_version(&self) -> bool {
        self.trees.is_empty()
    }

    /// Whether it is about these files, or about any version of the change.
    pub fn stands_against(&self, tree: Option<&str>) -> bool {
        self.is_to_any_version() || tree.is_some_and(|tree| self.trees.contains(tree))
    }

    /// If it stands against `from`, it then stands against `to` as well.
    pub fn carry(&mut self, from: &str, to: &str) {
        if self.trees.contains(from) {
            self.trees.insert(to.to_owned());
        }
    }
}
