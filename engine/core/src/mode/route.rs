//! The routes between the phases of a mode.

use super::{Mode, Phase, Target};

/// Where an outcome leads.
#[derive(Clone, Copy, Debug)]
pub enum Route<'m> {
    To(&'m Phase),
    /// The mode returns this outcome.
    End(&'m str),
    Pause,
}

impl Mode {
    /// Each outcome that one of its phases can have, and where it leads.
    pub fn routes<'m>(&'m self, phase: &'m Phase) -> impl Iterator<Item = (&'m str, Route<'m>)> {
        phase.routes.iter().map(|(outcome, target)| {
            let route = match target {
                Target::Next(position) | Target::Route(position) => Route::To(&self.phases[*position]),
                Target::End(returned) => Route::End(returned),
                Target::Pause => Route::Pause,
            };
            (outcome.as_str(), route)
        })
    }

    /// The index of `phase` in the mode. None for a branch.
    pub fn position(&self, phase: &Phase) -> Option<usize> {
        self.positions.get(&phase.name).copied()
    }

    /// The phase with which the mode begins.
    pub fn first(&self) -> &Phase {
        &self.phases[self.first]
    }
}
