//! Deleting the runs that ended long ago.

use std::time::Duration;

use gatefold_core::{Fact, Observation, RunId, Time, Work, Workflow, millis};

use super::{Shared, Worker};
use crate::{Entry, Error, Result};

const LONGEST_INTERVAL: Duration = Duration::from_secs(60 * 60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

impl Worker {
    /// Deletes each run, with its children, some time after it has been over for this long. This applies to all versions of
    /// the functions and modes that this worker has. A local store needs [`compact`](crate::Engine::compact) as well.
    #[must_use]
    pub fn keep_ended_for(self, time: Duration) -> Self {
        let shared = self.0.clone();
        self.0.in_background(async move {
            shared.until_begun().await;
            loop {
                let now = shared.engine.now();
                if let Err(error) = shared
                    .delete_ended_before(Time(now.0.saturating_sub(millis(time))))
                    .await
                {
                    tracing::warn!(%error, "old runs could not be listed");
                }
                shared
                    .engine
                    .clock
                    .sleep_until(now.after((time / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)))
                    .await;
            }
        });
        self
    }
}

impl Shared {
    async fn delete_ended_before(&self, time: Time) -> Result<()> {
        for name in self.queues() {
            let mut find = self
                .engine
                .find()
                .of(Workflow::unversioned(&name))
                .without_children();
            find.search.ended_before = Some(time);
            loop {
                let page = find.clone().await?;
                for (id, _) in &page.runs {
                    #[cfg(feature = "cron")]
                    if super::schedule::is_latest_of_schedule(&self.engine, id).await? {
                        continue;
                    }
                    if let Err(error) = self.delete_if_all_over(id, time).await {
                        tracing::debug!(run = %id, %error, "the run is kept for now");
                    }
                }
                let Some(next) = page.next else { break };
                find = find.after(&next)?;
            }
        }
        Ok(())
    }

    /// A run that stays keeps its whole family.
    async fn delete_if_all_over(&self, id: &RunId, over_before: Time) -> Result<()> {
        let mut unchecked = vec![id.clone()];
        while let Some(member) = unchecked.pop() {
            match self.engine.load(&member).await {
                Err(Error::UnknownRun(_)) => continue,
                run => self.engine.check_deletable(&run?, over_before)?,
            }
            unchecked.extend(self.children_of(&member).await?);
        }
        self.delete_family(id, over_before).await
    }

    /// Children go first, since only their parent's log leads to them.
    async fn delete_family(&self, id: &RunId, over_before: Time) -> Result<()> {
        let _lease = match self.engine.begin_deletion(id, over_before).await {
            Err(Error::UnknownRun(_)) => return Ok(()),
            lease => lease?,
        };
        for child in self.children_of(id).await? {
            Box::pin(self.delete_family(&child, over_before)).await?;
        }
        self.engine.delete_log(id).await
    }

    async fn children_of(&self, id: &RunId) -> Result<Vec<RunId>> {
        let child = |entry: Entry| match entry.event.fact {
            Fact::Observed(Observation::TaskAsked {
                work: Work::Child { run, .. },
                ..
            }) => Some(run),
            _ => None,
        };
        Ok(self
            .engine
            .history(id)
            .await?
            .into_iter()
            .filter_map(child)
            .collect())
    }
}
