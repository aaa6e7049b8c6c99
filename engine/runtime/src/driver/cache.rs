//! Implements a phase's `cache` key: reuses another run's result instead of making a call.

use gatefold_core::{Ending, Event, Fact, Hash, Observation, RunId, Tools, Tree, Usage};

use crate::{Action, Call, CallResult, Engine, Executor, Report, Result};

/// A hash of everything the call's result may depend on. None if its files cannot be compared with another
/// run's.
pub(super) fn key(call: &Call, executor: &dyn Executor, artifacts: Hash) -> Option<Hash> {
    let tree = match (&call.tree, call.tools) {
        (Tree::Git(tree), _) => tree.as_str(),
        (_, Some(Tools::None | Tools::Describe)) => "",
        _ => return None,
    };
    let action = match &call.action {
        Action::Agent { role, prompt, .. } => (role, executor.identity(role), Some(prompt.hash())),
        Action::Command(command) => (command, String::new(), None),
        Action::Step => return None,
    };
    // A prompt holds the inputs and artifacts that it needs. A command finds them by its environment.
    let inputs = matches!(call.action, Action::Command(_)).then_some((&call.inputs, artifacts));
    let parts = (
        "gatefold cache 1",
        action,
        call.tools,
        tree,
        inputs,
        call.attempt.at.item(),
        &call.item,
    );
    Some(Hash::of(&serde_json::to_vec(&parts).ok()?))
}

/// The result that another run cached under `key`, and the event that holds it. A run never reuses its own
/// result, so that a person's retry makes a new call.
pub(super) async fn find(engine: &Engine, call: &Call, key: Hash) -> Result<Option<(Report, (RunId, u64))>> {
    let Some((run, seq)) = engine
        .store()
        .find(key)
        .await?
        .filter(|(run, _)| *run != call.run)
    else {
        return Ok(None);
    };
    let page = engine.store().read(&run, seq.saturating_sub(1)).await?;
    let Some(Ok(Event {
        fact: Fact::Observed(Observation::CallEnded { ending, .. }),
        ..
    })) = page.first().map(|record| Event::decode(&record.bytes))
    else {
        return Ok(None);
    };
    let text = async |hash| engine.text(&run, hash).await.map(|text| text.as_str().to_owned());
    let mut report = Report::new(match ending {
        Ending::Replied { output, .. } => CallResult::Reply(text(output).await?),
        Ending::Exited { status, output } => CallResult::Exit(status, text(output).await?),
        _ => return Ok(None),
    });
    report.usage = Some(Usage::default().costing(0));
    report.tree = if let Tree::Git(tree) = &call.tree {
        Some(tree.clone())
    } else {
        None
    };
    Ok(Some((report, (run, seq))))
}
