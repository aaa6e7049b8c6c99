//! Runs whose items work in worktrees and land on a branch, and the repository that they land in.

use std::collections::{BTreeMap, BTreeSet};

use gatefold::internal::{BranchRequest, Merging, NewRun};
use gatefold::modes::load_texts;
use gatefold_core::{
    Branch, BranchCommit, Limits, MergeSource, MergedFiles, Observation, RunId, Stage, State, Texts,
};

use crate::world::{Place, World};

const BACKLOG: &str = r#"format = 1
name = "backlog"
[[phase]]
name = "tasks"
for_each = "[{'id': 'a'}, {'id': 'b'}, {'id': 'c', 'after': ['a']}, {'id': 'd'}, {'id': 'e', 'after': ['b', 'c']}]"
mode = "task"
worktree = true
dependencies = true
concurrency = 3
item_budget = "time=4m"
"#;
const TASK: &str = r#"format = 1
name = "task"
phase = [
    { name = "build", agent = "builder", prompt = "p", artifact = "report" },
    { name = "merge", merge = true, on = { conflict = "build" }, max_rounds = 9 },
    { name = "check", run = "c", requires = ["merge"], on = { fail = "build" }, commit = true },
]"#;

/// What git knows of one run.
#[derive(Default)]
pub(crate) struct Repository {
    /// The branch. A commit's id is its position, counted from 1.
    commits: Vec<(String, BranchCommit)>,
    /// The commit that each worktree has.
    pub(crate) worktrees: BTreeMap<String, String>,
    /// The trees on which a command has passed.
    pub(crate) passed: BTreeSet<String>,
    merges: BTreeMap<String, MergedFiles>,
}

pub(crate) fn new_run(id: &RunId) -> NewRun {
    let workflow = load_texts(
        &[("backlog.toml", BACKLOG), ("task.toml", TASK)],
        &Limits::default(),
    )
    .unwrap();
    let mut run = NewRun::new(id.clone(), workflow.into(), "the goal");
    run.branch = Some(new_branch());
    run
}

pub(crate) fn new_branch() -> Branch {
    Branch {
        name: "night".into(),
        commit: "0".into(),
        tree: String::new(),
        exists: false,
    }
}

impl World {
    pub(crate) fn repository(&mut self, run: &RunId) -> &mut Repository {
        self.repositories.entry(run.clone()).or_default()
    }

    pub(crate) fn merge(&mut self, place: &Place, merging: &Merging) -> MergedFiles {
        if let Some(done) = self.repository(&place.0).merges.get(&merging.key) {
            return done.clone();
        }
        let MergeSource::Branch(tip) = &merging.request.source else {
            unreachable!("the mode takes no part")
        };
        let has_moved = self
            .repository(&place.0)
            .worktrees
            .insert(place.1.clone(), tip.commit.clone())
            != Some(tip.commit.clone());
        if has_moved {
            self.edit(place);
        }
        let conflicts =
            Vec::from_iter((has_moved && !place.1.is_empty() && self.one_in(3)).then(|| "file".to_owned()));
        self.tally.conflicts += conflicts.len() as u64;
        let files = MergedFiles {
            tree: self.tree(place),
            conflicts,
            ..MergedFiles::default()
        };
        self.repository(&place.0)
            .merges
            .insert(merging.key.clone(), files.clone());
        files
    }

    pub(crate) fn land(&mut self, place: &Place, request: &BranchRequest) -> Option<BranchCommit> {
        let is_unchanged = self.tree(place) == request.tree;
        let repository = self.repository(&place.0);
        let tip = repository.commits.len().to_string();
        let problem = match repository
            .commits
            .iter()
            .find(|(worktree, _)| *worktree == place.1)
        {
            Some((_, commit)) if commit.passed == request.tree => return Some(commit.clone()),
            Some(_) if !place.1.is_empty() => Some("an item has landed twice"),
            _ if !is_unchanged => return None,
            _ if place.1.is_empty() => None,
            _ if request.branch.commit != tip || repository.worktrees[&place.1] != tip => {
                Some("an item has landed without the branch's tip")
            }
            _ => (!repository.passed.contains(&request.tree))
                .then_some("a tree has landed that no check has passed"),
        };
        let commit = BranchCommit {
            commit: (repository.commits.len() + 1).to_string(),
            tree: request.tree.clone(),
            passed: request.tree.clone(),
            left_out: Vec::new(),
        };
        repository.commits.push((place.1.clone(), commit.clone()));
        self.tally.landings += 1;
        problem.into_iter().for_each(|why| self.violate(why.into()));
        Some(commit)
    }

    /// Adds an item to a backlog that is under way, or drops one.
    pub(crate) fn change_items(&mut self, state: &State, texts: &mut Texts) -> Option<Observation> {
        let (at, fan) = state.fans.iter().next().filter(|_| !state.worktrees.is_empty())?;
        let (by, at) = ("a person".to_owned(), at.clone());
        let other = fan.parts[self.chance.usize(..fan.parts.len())].key.clone();
        Some(if self.chance.bool() || fan.parts.len() > 7 {
            Observation::ItemsDropped {
                by,
                at,
                keys: vec![other],
            }
        } else {
            let key = fan.parts.len().to_string();
            let value = texts.add(format!(r#"{{"name": null, "value": {key}}}"#));
            Observation::ItemAdded {
                by,
                at,
                key,
                after: vec![other],
                value,
            }
        })
    }

    /// For a run that has ended.
    pub(crate) fn check_branch(&mut self, run: &RunId, state: &State) {
        let Some(repository) = self.repositories.get(run) else {
            return;
        };
        let on_branch = Vec::from_iter(repository.commits.iter().map(|(_, commit)| commit.clone()));
        let worktrees = || state.worktrees.values();
        let has_completed = state.stage == Stage::Ended(gatefold::RunEnd::Completed);
        let is_whole = (state.worktrees.is_empty()
            || on_branch.len() == worktrees().filter(|item| item.has_landed).count())
            && repository.worktrees.keys().all(String::is_empty);
        if !on_branch.starts_with(&state.delivery.commits) || (has_completed && !is_whole) {
            self.violate(format!(
                "the branch or the worktrees of {run} are not as its log says"
            ));
        }
        self.tally.dropped_items += worktrees()
            .filter(|item| item.stage == gatefold_core::WorktreeStage::Dropped)
            .count() as u64;
    }
}
