//! The check before a commit. It may run commands for a long time, so the driver goes on listening meanwhile.

use futures_util::FutureExt;
use gatefold_core::{AttemptId, State, Want};
use tokio::task::JoinSet;

use super::calls::Calls;
use crate::ports::executor::Checked;
use crate::{CancellationToken, Run};

type Answer = Result<Checked, String>;

#[derive(Default)]
pub(super) struct CommitCheckTask {
    /// The commit that is being checked, or that `answer` is about.
    current: Option<(AttemptId, CancellationToken)>,
    task: JoinSet<Answer>,
    /// It stays, since the events that it leads to may lose a race with another writer.
    answer: Option<Answer>,
}

impl CommitCheckTask {
    pub(super) fn is_running(&self) -> bool {
        !self.task.is_empty()
    }

    /// Starts the check if none is running. None until it has ended.
    pub(super) fn answer(
        &mut self,
        calls: &Calls,
        run: &Run,
        attempt: &AttemptId,
        tree: &str,
    ) -> Option<Answer> {
        if self.is_running() {
            return None;
        }
        if self
            .current
            .as_ref()
            .is_none_or(|(current, _)| current != attempt)
        {
            let (executor, stop) = (calls.executor.clone(), calls.interrupt.child_token());
            self.current = Some((attempt.clone(), stop.clone()));
            let (id, tree) = (run.id.clone(), tree.to_owned());
            let mut check = async move {
                let checked = executor.check_commit(&id, &tree, stop).await;
                checked.map_err(|error| error.to_string())
            }
            .boxed();
            self.answer = (&mut check).now_or_never();
            if self.answer.is_none() {
                self.task.spawn(check);
            }
        }
        self.answer.clone()
    }

    pub(super) fn stop_unless_wanted(&self, state: &State) {
        let Some((attempt, stop)) = self.current.as_ref().filter(|_| self.is_running()) else {
            return;
        };
        let is_its_commit = |want: &Want| matches!(want, Want::Commit(wanted, ..) if wanted == attempt);
        if !state.work().iter().any(is_its_commit) {
            stop.cancel();
        }
    }

    /// None if no check is running.
    pub(super) async fn ended(&mut self) -> Option<()> {
        let joined = self.task.join_next().await?;
        self.answer = Some(joined.map_err(|error| error.to_string()).flatten());
        Some(())
    }
}
