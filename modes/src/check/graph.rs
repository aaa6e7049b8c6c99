//! The states that a search has found, and the moves between them.

use crate::world::{Happening, Step};

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
}

struct Node {
    /// The parent node and the step from it. The search is breadth first, so this ends a shortest path.
    came_by: Option<(usize, Step)>,
    onward: Vec<Edge>,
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

    pub(super) fn add(&mut self, came_by: Option<(usize, Step)>) -> usize {
        self.nodes.push(Node {
            came_by,
            onward: Vec::new(),
        });
        self.nodes.len() - 1
    }

    pub(super) fn link(&mut self, from: usize, to: usize, by: &Happening, agent_calls: u64) {
        let (edge, onward) = (
            Edge {
                to,
                agent_calls,
                needs_person: by.is_asked_for(),
            },
            &mut self.nodes[from].onward,
        );
        if !by.is_intervention() && !onward.contains(&edge) {
            onward.push(edge);
        }
    }

    pub(super) fn way_to(&self, node: usize) -> Vec<Step> {
        let came_by = |node: usize| self.nodes[node].came_by.as_ref();
        let mut way: Vec<_> = std::iter::successors(came_by(node), |(from, _)| came_by(*from))
            .map(|(_, step)| step.clone())
            .collect();
        way.reverse();
        way
    }

    /// Fails with a node on a cycle that the run can follow for ever without a person.
    pub(super) fn most_calls(&self) -> Result<MostCalls, usize> {
        Ok(MostCalls {
            unattended: self.longest_way(0..self.len(), |edge| !edge.needs_person)?,
            in_all: self.longest_way(0..1, |_| true).ok(),
        })
    }

    /// The most agent calls on any path from one of `starts`, using only the edges that `takes` accepts.
    /// Fails with a node on a cycle.
    fn longest_way(
        &self,
        starts: std::ops::Range<usize>,
        takes: impl Fn(&&Edge) -> bool,
    ) -> Result<u64, usize> {
        let (mut longest, mut entered) = (vec![None; self.len()], vec![false; self.len()]);
        for start in starts {
            let mut trail = vec![start];
            while let Some(&node) = trail.last() {
                entered[node] = true;
                let onward = || self.nodes[node].onward.iter().filter(&takes);
                match onward().find(|edge| longest[edge.to].is_none()) {
                    Some(edge) if entered[edge.to] => return Err(edge.to),
                    Some(edge) => trail.push(edge.to),
                    None => {
                        let ways = onward().map(|edge| edge.agent_calls + longest[edge.to].unwrap_or(0));
                        longest[node] = Some(ways.max().unwrap_or(0));
                        trail.pop();
                    }
                }
            }
        }
        Ok(longest.into_iter().flatten().max().unwrap_or(0))
    }
}
