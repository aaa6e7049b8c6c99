//! The states that a search has found, and the moves between them.

use std::rc::Rc;

use super::successors::Choice;
use crate::world::{Happening, Step};

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
}

struct Node {
    /// The parent node and the step from it. The search is breadth first, so this ends a shortest path.
    parent: Option<(usize, Rc<Choice>)>,
    edges: Vec<Edge>,
}

#[derive(PartialEq)]
struct Edge {
    to: usize,
    agent_calls: u64,
    needs_person: bool,
}

/// Upper bounds on a run's agent calls, if nobody intervenes.
pub(super) struct MostCalls {
    pub(super) unattended: u64,
    /// None if a person's decisions can keep the run going.
    pub(super) in_all: Option<u64>,
}

impl Graph {
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn add(&mut self, parent: Option<(usize, Rc<Choice>)>) -> usize {
        self.nodes.push(Node {
            parent,
            edges: Vec::new(),
        });
        self.nodes.len() - 1
    }

    pub(super) fn link(&mut self, from: usize, to: usize, by: &Happening, agent_calls: u64) {
        let edge = Edge {
            to,
            agent_calls,
            needs_person: by.is_asked_for(),
        };
        let edges = &mut self.nodes[from].edges;
        if !by.is_intervention() && !edges.contains(&edge) {
            edges.push(edge);
        }
    }

    pub(super) fn path_to(&self, node: usize) -> Vec<Step> {
        let parent = |node: usize| self.nodes[node].parent.as_ref();
        let mut path: Vec<_> = std::iter::successors(parent(node), |(from, _)| parent(*from))
            .map(|(_, choice)| choice.step.clone())
            .collect();
        path.reverse();
        path
    }

    /// Fails with a node on a cycle that the run can follow for ever without a person.
    pub(super) fn most_calls(&self) -> Result<MostCalls, usize> {
        Ok(MostCalls {
            unattended: self.longest_path(0..self.len(), |edge| !edge.needs_person)?,
            in_all: self.longest_path(0..1, |_| true).ok(),
        })
    }

    /// The most agent calls on any path from one of `starts`, using only the edges that `takes` accepts.
    /// Fails with a node on a cycle.
    fn longest_path(
        &self,
        starts: std::ops::Range<usize>,
        takes: impl Fn(&&Edge) -> bool,
    ) -> Result<u64, usize> {
        let mut longest = vec![None; self.len()];
        let mut entered = vec![false; self.len()];
        for start in starts {
            let mut stack = vec![start];
            while let Some(&node) = stack.last() {
                entered[node] = true;
                let edges = || self.nodes[node].edges.iter().filter(&takes);
                match edges().find(|edge| longest[edge.to].is_none()) {
                    Some(edge) if entered[edge.to] => return Err(edge.to),
                    Some(edge) => stack.push(edge.to),
                    None => {
                        let lengths = edges().map(|edge| edge.agent_calls + longest[edge.to].unwrap_or(0));
                        longest[node] = Some(lengths.max().unwrap_or(0));
                        stack.pop();
                    }
                }
            }
        }
        Ok(longest.into_iter().flatten().max().unwrap_or(0))
    }
}
