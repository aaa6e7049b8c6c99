//! Checking a mode that runs for each of several items, without multiplying their states.
//!
//! A first search has one item, and tries all that its mode can do. It keeps a *summary*: a path to each way in which
//! the item can end or wait, with and without changing the files. In a second search, each of several items follows those.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::Guide;
use super::successors::{Choice, Key, Stop, Successor};
use crate::world::{Happening, Step};

/// Paths as a trie. Node 0 is its root.
#[derive(Default)]
pub(super) struct Summary {
    next: HashMap<(usize, Step), usize>,
}

/// The guide of the first search.
#[derive(Default)]
pub(super) struct Summariser {
    pub(super) summary: Summary,
    /// Where an item's end has led or what it has waited for, and whether it had changed the files.
    found: HashSet<(Option<Key>, String, bool)>,
    /// How many such items there can be inside each other.
    pub(super) depth: u32,
    states_in_items: usize,
}

impl Summariser {
    /// Whether a full search with two items is worth a try. Few of their states can occur together, since one item is
    /// mostly under way only while the other waits.
    pub(super) fn may_fit_together(&self, most_states: usize) -> bool {
        self.states_in_items.saturating_pow(2) / 64 <= most_states
    }
}

/// An item's steps so far, the latest first.
#[derive(Clone)]
pub(super) struct Path(Rc<Choice>, Option<Rc<Path>>);

/// The step as any item of its phase would take it. None for one that involves no choice, or is not an item's.
fn within_item(choice: &Choice) -> Option<Step> {
    let item = choice
        .items
        .first()
        .filter(|_| choice.step.happening != Happening::GoesOn)?;
    let phase = choice.step.phase.replacen(&item.label(), &item.path(), 1);
    Some(Step {
        phase,
        ..choice.step.clone()
    })
}

impl Guide for Summariser {
    /// Whether the item has changed the files.
    type State = bool;
    type Note = Option<Rc<Path>>;

    fn follow(
        &mut self,
        from: &(bool, Self::Note),
        successors: &[Successor],
    ) -> Vec<Option<(bool, Self::Note)>> {
        self.states_in_items += usize::from(from.1.is_some());
        let follow = |Successor {
                          choice, key, stop, ..
                      }: &Successor| {
            let Some(item) = choice.items.first() else {
                return Some((false, None));
            };
            self.depth = self.depth.max(choice.items.len() as u32);
            let has_changed = from.0 || choice.step.changes_files;
            let path = Rc::new(Path(choice.clone(), from.1.clone()));
            let way = stop.map(|stop| match stop {
                Stop::Ends => (Some(key.clone()), item.path(), has_changed),
                Stop::Waits(kind) => (None, format!("{} {kind}", choice.step.phase), has_changed),
            });
            if way.is_some_and(|way| self.found.insert(way)) {
                self.summary.add(&path);
            }
            Some(if *stop == Some(Stop::Ends) {
                (false, None)
            } else {
                (has_changed, Some(path))
            })
        };
        successors.iter().map(follow).collect()
    }
}

impl Summary {
    fn add(&mut self, path: &Path) {
        let choices = std::iter::successors(Some(path), |path| path.1.as_deref());
        let steps = Vec::from_iter(choices.filter_map(|path| within_item(&path.0)));
        steps.into_iter().rev().fold(0, |node, step| {
            let unused = self.next.len() + 1;
            *self.next.entry((node, step)).or_insert(unused)
        });
    }
}

/// Where an item is that has left the paths, as after a wait or another item's edit.
const BEYOND: usize = usize::MAX;

impl Guide for Summary {
    /// Each item's node in the trie, by its label.
    type State = BTreeMap<String, usize>;
    type Note = ();

    fn follow(
        &mut self,
        (nodes, ()): &(Self::State, ()),
        successors: &[Successor],
    ) -> Vec<Option<(Self::State, ())>> {
        let item_of = |successor: &Successor| successor.choice.items.first().map(|item| item.label());
        let on_path = |successor: &Successor| {
            let node = nodes.get(&item_of(successor)?).copied().unwrap_or(0);
            match within_item(&successor.choice) {
                Some(step) => self.next.get(&(node, step)).copied(),
                None => Some(node),
            }
        };
        let mut with_move = HashSet::<String>::from_iter(
            successors
                .iter()
                .filter(|own| on_path(own).is_some())
                .filter_map(item_of),
        );
        let follow = |successor: &Successor| {
            let mut nodes = nodes.clone();
            if let Some(item) = item_of(successor) {
                // An item with no path to follow takes its most ordinary move, which is its first.
                let node = on_path(successor).or_else(|| with_move.insert(item.clone()).then_some(BEYOND))?;
                if successor.stop == Some(Stop::Ends) {
                    nodes.remove(&item);
                } else {
                    nodes.insert(item, node);
                }
            }
            Some((nodes, ()))
        };
        successors.iter().map(follow).collect()
    }
}
