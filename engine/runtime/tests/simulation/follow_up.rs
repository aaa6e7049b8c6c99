//! A follow-up's commit waits for a person while a phase that objected in the earlier run has not judged again.

use std::collections::BTreeSet;

use gatefold::BoxError;
use gatefold_core::{Decision, Fact, Observation, QuestionKey, Response, WaitKind};

use crate::agents::Files;

impl Files {
    /// Refuses once, as the real workspace does. What the engine has asked for is compared with the log.
    pub(crate) async fn hold(&self, key: QuestionKey, still_objecting: &[String]) -> Result<(), BoxError> {
        let Self(process, (run, _), engine) = self;
        let follows = engine.load(run).await?.state.delivery.follows.clone();
        if follows.is_none_or(|earlier| earlier.base.is_none()) {
            return Ok(());
        }
        let (mut silent, mut holds, mut has_responded) = (BTreeSet::new(), BTreeSet::new(), false);
        for entry in engine.history(run).await? {
            match entry.event.fact {
                Fact::Observed(Observation::HistoryInherited { history }) => {
                    let objections = history.objections.into_iter();
                    silent.extend(
                        objections
                            .filter(|own| own.is_to_any_version())
                            .map(|own| own.phase),
                    );
                }
                Fact::Decided(Decision::OutcomeReached { at, .. }) => {
                    _ = silent.remove(&at.label_across_runs())
                }
                Fact::Decided(Decision::WaitOpened {
                    wait,
                    kind: WaitKind::Commit,
                    ..
                }) => _ = holds.insert(wait),
                Fact::Observed(Observation::PersonResponded {
                    wait,
                    response: Response::Retry,
                    ..
                }) => has_responded |= holds.contains(&wait),
                _ => {}
            }
        }
        let mut world = process.world.lock();
        if let Some(phase) = silent.iter().find(|phase| !still_objecting.contains(phase)) {
            world.violate(format!("{run} commits without a verdict of {phase}"));
        }
        if still_objecting.is_empty() {
            return Ok(());
        }
        let question = world.questions.entry((run.clone(), still_objecting.to_vec()));
        let asked = question.or_insert(key);
        if !key.answers(*asked) {
            *asked = key;
            world.tally.held_commits += 1;
            return Err("a phase has not judged again".into());
        }
        if !has_responded {
            world.violate(format!(
                "{run} commits although nobody has responded to its question"
            ));
        }
        Ok(())
    }
}
