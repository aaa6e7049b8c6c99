//! Telling a command's own caches and reports from somebody else's edit.
//!
//! The writer of a file is unknown. An untracked file that changes in two consecutive runs of a command is
//! assumed to be the command's output. For a tracked file or a source file, only a person can say so.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Address, State, Tree, UntrackedChanges};

/// Paths, folders that end in `/`, and patterns such as `logs/test*` for files that get a new name each time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outputs(BTreeSet<String>);

impl Outputs {
    pub(crate) fn add(&mut self, changes: UntrackedChanges) {
        self.0.extend(changes.added.iter().map(|path| pattern_of(path)));
        self.0.extend(changes.added.into_iter().chain(changes.modified));
    }

    /// Whether every changed path is in one of `known`.
    pub(crate) fn cover(known: &[&Self], changes: &UntrackedChanges) -> bool {
        let has = |entry: &str| known.iter().any(|outputs| outputs.0.contains(entry));
        let covers = |path: &String| has(path) || path.match_indices('/').any(|(end, _)| has(&path[..=end]));
        changes.modified.iter().all(covers)
            && changes
                .added
                .iter()
                .all(|path| covers(path) || has(&pattern_of(path)))
    }
}

/// A pattern for the same folder and first word. All words with a digit match each other, because they may be
/// timestamps or process ids.
fn pattern_of(path: &str) -> String {
    let (folder, name) = path.split_at(path.trim_end_matches('/').rfind('/').map_or(0, |end| end + 1));
    let word = name
        .split(['.', '-', '/'])
        .find(|word| !word.is_empty())
        .unwrap_or_default();
    format!(
        "{folder}{}*",
        if word.contains(|c: char| c.is_ascii_digit()) {
            "0"
        } else {
            word
        }
    )
}

impl State {
    /// A person has let the visit's command run again, after being shown the files that it keeps putting back.
    pub(super) fn accept_rewritten(&mut self, at: &Address) {
        let command = self.visits.get(at).filter(|visit| visit.prompt.is_none());
        if let Some(visit) = command.filter(|visit| !visit.rewritten.is_empty()) {
            Arc::make_mut(&mut self.rewritten_by_commands).extend(visit.rewritten.iter().cloned());
        }
    }

    /// Rebinds the evidence about the tree `from` to the tree `to`, for the files that the visit `at` works on.
    pub(super) fn carry_evidence(&mut self, at: &Address, from: &Tree, to: &Tree) {
        self.carry_last_verdict(at, from, to);
        let others = self.fans.keys().chain(self.scopes.keys());
        let elsewhere = BTreeSet::from_iter(
            others
                .filter(|other| self.worktree_key(other) != self.worktree_key(at))
                .cloned(),
        );
        let of_parts = self
            .fans
            .iter_mut()
            .filter(|(at, _)| !elsewhere.contains(at))
            .flat_map(|(_, fan)| &mut fan.parts)
            .flat_map(|part| &mut part.outcome);
        of_parts
            .flat_map(|outcome| &mut outcome.tree)
            .filter(|tree| *tree == from)
            .for_each(|tree| *tree = to.clone());
        let scopes = self.scopes.iter_mut().filter(|(at, _)| !elsewhere.contains(at));
        for scope in scopes.map(|(_, scope)| Arc::make_mut(scope)) {
            let outcomes = scope
                .phases
                .values_mut()
                .filter_map(|phase| Arc::make_mut(phase).outcome.as_mut());
            let trees = outcomes.map(|outcome| &mut outcome.tree).chain([&mut scope.tree]);
            trees
                .flatten()
                .filter(|tree| *tree == from)
                .for_each(|tree| *tree = to.clone());
        }
    }

    /// The git trees before and after, if the files keep changing while the command of the visit `at` runs.
    pub fn changed_during_command(&self, at: &Address) -> Option<(&str, &str)> {
        let visit = self
            .visits
            .get(at)
            .filter(|visit| visit.repeats > 0 && visit.outcome.is_none())?;
        let Tree::Git(before) = visit.first_tree.as_ref()? else {
            return None;
        };
        Some((before, self.latest_tree_at(at)?))
    }
}
