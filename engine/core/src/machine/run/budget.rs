//! Pausing when the budget is spent, and resuming when it is raised.

use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{Address, Budget, Decision, WaitKind};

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

    pub(in crate::machine) fn is_over_item_budget(&self, here: &VisitRef) -> bool {
        let left = self.state.item_budget_left(&here.at).for_call(here.phase);
        here.phase.is_call() && left.used_up().next().is_some()
    }

    /// The wait for a call that was stopped at its allowance.
    pub(in crate::machine) fn tightest_budget(&self, here: &VisitRef) -> WaitKind {
        let of_run = self.state.budget_left().for_call(here.phase);
        let of_both = of_run.at_most(self.state.item_budget_left(&here.at).for_call(here.phase));
        if self.is_over_budget(here) || of_both == of_run {
            WaitKind::Budget
        } else {
            WaitKind::ItemBudget
        }
    }

    pub(in crate::machine) fn raise_budget(&mut self, more: &Budget) -> Judged {
        self.raise(self.state.budget, more, None)
    }

    pub(in crate::machine) fn raise_item_budget(&mut self, item: &Address, more: &Budget) -> Judged {
        let worktree = self
            .state
            .worktrees
            .get(item)
            .ok_or(Refusal::Invalid("it has no such item"))?;
        self.raise(worktree.budget, more, Some(item))
    }

    fn raise(&mut self, budget: Budget, more: &Budget, item: Option<&Address>) -> Judged {
        self.check_active()?;
        if let Some((resource, _)) = more
            .amounts()
            .find(|(resource, _)| budget.get(*resource).is_none())
        {
            return Err(Refusal::NotLimited(resource.name()));
        }
        let paused = self.state.waits.iter().filter(|(_, wait)| match item {
            None => wait.kind == WaitKind::Budget,
            Some(item) => {
                wait.kind == WaitKind::ItemBudget
                    && self.state.worktrees_around(&wait.at).any(|(key, _)| key == item)
            }
        });
        let paused = paused
            .map(|(id, wait)| Ok((*id, self.locate(&wait.at)?)))
            .collect::<Result<Vec<_>, _>>()?;
        self.accept();
        for (wait, here) in paused {
            let is_spent = if item.is_some() {
                self.is_over_item_budget(&here)
            } else {
                self.is_over_budget(&here)
            };
            if !is_spent {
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
