//! Changing the items of a fan-out that is under way: adding, dropping, and raising their budgets.

use gatefold::internal::Run;
use gatefold_core::{Address, Budget, Item, Limit, Observation, TaskSpec, Texts, WaitId, WaitKind};

use crate::context::{Person, Project};
use crate::ops::respond::masked;
use crate::{Error, Result};

/// The fan-out whose items have ids.
async fn list_of(project: &Project, run: &Run) -> Result<Address> {
    let workflow = project.engine.workflow(run).await?;
    let has_ids = |at: &&Address| {
        workflow
            .phase(&run.state, at)
            .is_some_and(|phase| phase.has_dependencies())
    };
    run.state.fans.keys().find(has_ids).cloned().ok_or_else(|| {
        let hint = match run.state.stage {
            gatefold_core::Stage::Ended(_) => format!(
                "follow up on it with `{}`",
                project.command(&format!("continue {} TEXT", run.id))
            ),
            _ => project.see_status(&run.id),
        };
        Error::refused(
            match run.state.stage {
                gatefold_core::Stage::Ended(_) => format!("run {} has ended", run.id),
                _ => format!("run {} is not working through a list of tasks", run.id),
            },
            hint,
        )
    })
}

/// Returns the task's id, which by default is the next free number.
pub async fn add(
    project: &Project,
    person: &Person,
    run: &Run,
    id: Option<String>,
    goal: &str,
    after: Vec<String>,
) -> Result<String> {
    let at = list_of(project, run).await?;
    let parts = &run.state.fans[&at].parts;
    project
        .engine
        .limits()
        .check(Limit::Items, parts.len() + 1, "the number of tasks")
        .map_err(gatefold::Error::from)?;
    let mut numbers = (parts.len() + 1..).map(|number| number.to_string());
    let known =
        std::collections::BTreeMap::from_iter(parts.iter().map(|part| (part.key.to_lowercase(), &part.key)));
    let written = TaskSpec::from_text(goal, |word| known.contains_key(&word.to_lowercase()));
    let named = written.after.into_iter().map(|word| {
        known
            .get(&word.to_lowercase())
            .map_or(word.clone(), |key| key.to_string())
    });
    let after = Vec::from_iter(std::collections::BTreeSet::from_iter(
        after.into_iter().chain(named),
    ));
    let key = id
        .or(Some(written.id).filter(|label| !label.is_empty()))
        .or_else(|| numbers.find(|number| parts.iter().all(|part| part.key != *number)))
        .unwrap_or_default();
    let task = TaskSpec {
        id: key.clone(),
        goal: masked(project, run, &written.goal).await?,
        after: after.clone(),
    };
    let mut texts = Texts::default();
    let value = texts.add(
        serde_json::json!(Item {
            name: None,
            value: serde_json::json!(task)
        })
        .to_string(),
    );
    let added = Observation::ItemAdded {
        by: person.name(&project.checkout),
        at,
        key: key.clone(),
        after,
        value,
    };
    project.engine.submit(&run.id, &added, texts).await?;
    Ok(key)
}

/// The run's driver stops the calls of those that are at work.
pub async fn drop_items(project: &Project, person: &Person, run: &Run, keys: Vec<String>) -> Result<()> {
    let dropped = Observation::ItemsDropped {
        by: person.name(&project.checkout),
        at: list_of(project, run).await?,
        keys,
    };
    project.engine.submit(&run.id, &dropped, Texts::default()).await?;
    Ok(())
}

/// Raises the budget of the item that has this wait. With no wait, that of each item which has used its own, unless
/// the run has used its budget too. Returns how many items that is.
pub(super) async fn raise_budgets(
    project: &Project,
    person: &Person,
    run: &Run,
    wait: Option<WaitId>,
    more: Budget,
) -> Result<usize> {
    let waits = &run.state.waits;
    let is_for_run = waits.values().any(|wait| wait.kind == WaitKind::Budget);
    let meant = waits
        .iter()
        .filter(|(id, _)| wait.map_or(!is_for_run, |wait| wait == **id));
    let items = std::collections::BTreeSet::from_iter(
        meant.filter_map(|(_, wait)| Some(run.state.item_with_budget(wait)?.0)),
    );
    let by = person.name(&project.checkout);
    let raised = Vec::from_iter(items.into_iter().map(|at| Observation::ItemBudgetRaised {
        by: by.clone(),
        at: at.clone(),
        more,
    }));
    if !raised.is_empty() {
        project
            .engine
            .submit_all(&run.id, &raised, Texts::default())
            .await?;
    }
    Ok(raised.len())
}
