//! The run as a whole: starting, resuming, cancelling and ending.

use std::collections::BTreeMap;

use crate::machine::{Judged, Machine, RULES_VERSION, Refusal};
use crate::{
    Address, Decision, Hash, Inputs, Observation, Origin, RunEnd, Stage, State, Workflow, check_key, outcome,
};

impl State {
    /// The observation to record before the run's next event, if the run still follows older rules.
    pub fn upgrade(&self) -> Option<Observation> {
        (1..RULES_VERSION)
            .contains(&self.rules)
            .then_some(Observation::RulesUpgraded { to: RULES_VERSION })
    }
}

fn check_rules(rules: u32) -> Judged {
    if (1..=RULES_VERSION).contains(&rules) {
        Ok(())
    } else {
        Err(Refusal::UnknownRules(rules))
    }
}

pub(in crate::machine) fn check_pins(workflow: &Workflow, rules: u32, definition: Hash) -> Judged {
    check_rules(rules)?;
    if definition != workflow.pinned().hash() {
        return Err(Refusal::Invalid("the run pinned another definition"));
    }
    Ok(())
}

impl Machine<'_> {
    pub(in crate::machine) fn start(&mut self, goal: Hash, inputs: &Inputs) -> Judged {
        let mode = self.workflow.root();
        crate::machine::phase::nested::check_inputs(mode, inputs)?;
        self.accept();
        self.enter_mode(&Address::default(), mode, goal, inputs);
        Ok(())
    }

    pub(in crate::machine) fn queue_run(&mut self, queue: &str) -> Judged {
        check_key(queue)?;
        if self.state.admission.is_some() {
            Ok(())
        } else {
            self.accept_if_active()
        }
    }

    pub(in crate::machine) fn admit_run(&mut self) -> Judged {
        if self.state.awaits_admission() {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn label_run(&mut self, labels: &BTreeMap<String, String>) -> Judged {
        labels
            .iter()
            .try_for_each(|(name, value)| check_key(name).and(check_key(value)))?;
        if *labels == self.state.labels {
            Ok(())
        } else {
            self.accept_if_active()
        }
    }

    pub(in crate::machine) fn upgrade(&mut self, to: u32) -> Judged {
        check_rules(to)?;
        if to > self.state.rules {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn resume(&mut self) -> Judged {
        if let Stage::Ended(end) = self.state.stage {
            return Err(Refusal::Ended(end));
        }
        self.check_not_delegated()?;
        self.accept();
        Ok(())
    }

    /// Starts a fork. Open questions were about the parent run's files, so they are asked again.
    pub(in crate::machine) fn fork(&mut self) -> Judged {
        self.check_active()?;
        self.check_not_delegated()?;
        if self.children().next().is_some() {
            return Err(Refusal::Incomplete(
                "a run cannot be forked while it has a child run under way",
            ));
        }
        if self
            .state
            .worktrees
            .values()
            .any(|worktree| worktree.lands || !worktree.is_over())
        {
            return Err(Refusal::Incomplete(
                "a run cannot be forked while its parts have worktrees, or once they have begun to land",
            ));
        }
        let asked = self
            .state
            .waits
            .iter()
            .filter(|(_, wait)| wait.tree.is_some() && wait.at.task().is_none());
        let asked: Vec<_> = asked.map(|(id, wait)| (*id, wait.at.clone())).collect();
        self.accept();
        for (wait, at) in asked {
            self.emit(Decision::WaitLifted { at: at.clone(), wait });
            self.emit(Decision::RetryScheduled { at, delay: None });
        }
        Ok(())
    }

    /// Refuses if the run has ended or is being cancelled.
    pub(in crate::machine) fn check_active(&self) -> Judged {
        match self.state.stage {
            Stage::Ended(end) => Err(Refusal::Ended(end)),
            Stage::Cancelling => Err(Refusal::Cancelling),
            _ => Ok(()),
        }
    }

    pub(in crate::machine) fn cancel(&mut self) -> Judged {
        let is_told = self.state.stage == Stage::Active
            && (self.state.function.is_cleaning_up || self.begin_clean_up()?);
        if is_told { Ok(()) } else { self.kill() }
    }

    pub(in crate::machine) fn kill(&mut self) -> Judged {
        match self.state.stage {
            Stage::Cancelling | Stage::Ended(RunEnd::Cancelled) => {}
            Stage::Ended(end) => return Err(Refusal::Ended(end)),
            _ => {
                let children = self
                    .children()
                    .map(|at| self.locate(at))
                    .collect::<Result<Vec<_>, _>>()?;
                self.accept();
                for child in &children {
                    self.stop_task(child);
                }
                self.end_if_all_stopped();
            }
        }
        Ok(())
    }

    pub(in crate::machine) fn end_if_all_stopped(&mut self) {
        if self.children().next().is_none() && self.state.work().is_empty() {
            self.emit(Decision::RunEnded {
                end: RunEnd::Cancelled,
            });
        }
    }

    /// The outermost mode has returned.
    pub(in crate::machine) fn finish(&mut self, returned: &str) {
        let former = self.state.function.former_lead.as_deref();
        let task_has_failed =
            returned == outcome::FAILED && former.is_some_and(|(_, lead)| lead.failed_by.is_some());
        self.emit(match returned {
            _ if self.state.function.is_cleaning_up && !task_has_failed => Decision::RunEnded {
                end: RunEnd::Cancelled,
            },
            outcome::FAILED => Decision::RunEnded { end: RunEnd::Failed },
            returned => Decision::RunReady {
                outcome: returned.to_owned(),
            },
        });
    }

    pub(in crate::machine) fn reopen(&mut self) -> Judged {
        self.check_active()?;
        if self.state.stage == Stage::Ready {
            self.accept();
            let last = self.state.latest.outermost().to_owned();
            self.enter(&Address::default(), &last, Origin::Person, None);
        }
        Ok(())
    }

    pub(in crate::machine) fn end(&mut self, tree: Option<&str>) -> Judged {
        match self.state.stage {
            Stage::Ended(RunEnd::Completed) => {}
            Stage::Ended(end) => return Err(Refusal::Ended(end)),
            Stage::Ready => {
                if let Some(then) = self.state.hosting.outdated_by(tree) {
                    return Err(Refusal::ChangedSinceReady(then.to_owned()));
                }
                self.accept();
                self.emit(Decision::RunEnded {
                    end: RunEnd::Completed,
                });
            }
            _ => return Err(Refusal::NotReady(self.state.focus().path())),
        }
        Ok(())
    }
}
