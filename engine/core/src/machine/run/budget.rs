//! Pausing when the budget is spent, and resuming when it is raised.

use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{Budget, Decision, WaitKind};

impl Machine<'_> {
    pub(in crate::machine) fn is_over_budget(&self, here: &VisitRef) -> bool {
        here.phase.is_call()
            && self
                .state
                .budget_left()
                .for_call(here.phase)
                .used_up()
                .next()
                .is_some()
    }

    pub(in crate::machine) fn raise_budget(&mut self, more: &Budget) -> Judged {
        self.check_active()?;
        if let Some((resource, _)) = more
            .amounts()
            .find(|(resource, _)| self.state.budget.get(*resource).is_none())
        {
            return Err(Refusal::NotLimited(resource.name()));
        }
        let paused = self
            .state
            .waits
            .iter()
            .filter(|(_, wait)| wait.kind == WaitKind::Budget);
        let paused = paused
            .map(|(id, wait)| Ok((*id, self.locate(&wait.at)?)))
            .collect::<Result<Vec<_>, _>>()?;
        self.accept();
        for (wait, here) in paused {
            if !self.is_over_budget(&here) {
                self.emit(Decision::WaitLifted {
                    at: here.at.clone(),
                    wait,
                });
                self.try_again(&here, WaitKind::Budget);
            }
        }
        Ok(())
    }
}
