//! A commit waits for a person if a pass is stale, or if a phase that objected in an earlier run has not judged again.

use std::collections::BTreeSet;

use gatefold::BoxError;
use gatefold::internal::NewRun;
use gatefold::modes::load_texts;
use gatefold_core::{Decision, Fact, Limits, Observation, QuestionKey, Response, RunId, StalePass, WaitKind};

use crate::agents::Files;

/// It edits after its review, and has no rule that says whether a commit needs that.
const POLISH: &str = r#"format = 1
name = "polish"
phase = [
    { name = "build", agent = "builder", prompt = "p" },
    { name = "review", agent = "reviewer", tools = "read", prompt = "End with S: VALUE", gate = { marker = "S", pass = "clean", others = "blocking" }, on = { blocking = "build" }, max_rounds = 3 },
    { name = "polish", agent = "builder", prompt = "p" },
    { name = "check", run = "c", commit = true },
]"#;

pub(crate) fn new_run(id: &RunId) -> NewRun {
    let workflow = load_texts(&[("polish.toml", POLISH)], &Limits::default()).unwrap();
    NewRun::new(id.clone(), workflow.into(), "the goal")
}

impl Files {
    /// Refuses once, as the real workspace does. What the engine has asked for is compared with the log.
    pub(crate) async fn hold(
        &self,
        key: QuestionKey,
        still_objecting: &[String],
        stale: &[StalePass],
        tree: &str,
    ) -> Result<(), BoxError> {
        let Self(process, (run, _), engine) = self;
        let state = engine.load(run).await?.state;
        let has_earlier_change = state
            .delivery
            .follows
            .as_ref()
            .is_some_and(|earlier| earlier.base.is_some());
        if !has_earlier_change && stale.is_empty() && state.mode != "polish" {
            return Ok(());
        }
        let (mut unrecorded, mut reviewed) = (Vec::from_iter(stale), None);
        let (mut silent, mut holds, mut has_responded) = (BTreeSet::new(), BTreeSet::new(), false);
        for entry in engine.history(run).await? {
            match entry.event.fact {
                Fact::Observed(Observation::HistoryInherited { history }) if has_earlier_change => {
                    let objections = history.objections.into_iter();
                    silent.extend(
                        objections
                            .filter(|own| own.is_to_any_version())
                            .map(|own| own.phase),
                    );
                }
                Fact::Decided(Decision::OutcomeReached { at, outcome }) => {
                    silent.remove(&at.label_across_runs());
                    if state.mode == "polish" && at.phase() == "review" {
                        reviewed = outcome.git_tree().filter(|_| outcome.passed).map(str::to_owned);
                    }
                    unrecorded.retain(|pass| !(outcome.passed && pass.phase.ends_with(at.phase())));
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
        if let Some(reviewed) =
            reviewed.filter(|reviewed| reviewed != tree && state.base_tree.as_ref() != Some(reviewed))
            && stale.iter().all(|pass| pass.tree != reviewed)
        {
            world.violate(format!(
                "{run} commits {tree} unasked, although its review has passed {reviewed}"
            ));
        }
        if let Some(pass) = unrecorded.first() {
            world.violate(format!(
                "{run} asks about a pass that {} has never given",
                pass.phase
            ));
        }
        let phases = Vec::from_iter(
            still_objecting
                .iter()
                .chain(stale.iter().map(|pass| &pass.phase))
                .cloned(),
        );
        if phases.is_empty() {
            return Ok(());
        }
        let question = world.questions.entry((run.clone(), phases));
        let asked = question.or_insert(key);
        if !key.answers(*asked) {
            *asked = key;
            world.tally.held_commits += u64::from(!still_objecting.is_empty());
            world.tally.stale_passes += stale.len() as u64;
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
