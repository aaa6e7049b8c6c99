//! Responding to a wait. Every front end does so through here.

pub(crate) mod edits;

use gatefold::internal::{PersonsResponse, Run, WaitSelector};
use gatefold_core::{Decision, Fact, Response, RunId, WaitId, WaitKind, outcome};

use crate::config::{RunConfig, SETTINGS_FILE};
use crate::context::{Person, Project};
use crate::views::signatures::response_statement;
use crate::{Error, Result};

pub struct RespondRequest<'a> {
    pub selector: WaitSelector<'a>,
    pub response: Response,
    /// The answer or the reason.
    pub text: Option<String>,
}

pub struct Responded {
    pub waits: Vec<WaitId>,
    /// False if the waits had this response already.
    pub is_new: bool,
}

impl Responded {
    pub fn describe(&self, id: &RunId) -> String {
        let which = match self.waits[..] {
            [wait] => wait.to_string(),
            _ => format!("{} waits", self.waits.len()),
        };
        if self.is_new {
            format!("Recorded for {which} of run {id}.")
        } else {
            format!("{which} of run {id} already has this response, so nothing was recorded.")
        }
    }
}

/// Records a response. The run continues when it is next driven.
pub async fn respond(
    project: &Project,
    person: &Person,
    run: &Run,
    request: RespondRequest<'_>,
) -> Result<Responded> {
    let RespondRequest {
        selector,
        response,
        text,
    } = request;
    // The reason becomes the next phase's feedback.
    if text.is_none() && matches!(&response, Response::Decide { outcome: name } if name == outcome::REJECTED)
    {
        return Err(Error::usage("a rejection needs a reason", "say what is wrong"));
    }
    let waits = run.select_waits(selector, &response)?;
    let text = match text {
        Some(text) => Some(masked(project, run, &text).await?),
        None => None,
    };
    let mut tree = None;
    if waits.iter().any(|wait| run.state.waits.contains_key(wait))
        && let Some(config) = RunConfig::find(project, run).await?
    {
        edits::adopt(project, &config, run, person).await?;
        // The tree is only informative, so unavailable files do not block the response.
        tree = config
            .workspace(project, &run.id)
            .ok()
            .filter(|_| {
                waits
                    .iter()
                    .filter_map(|wait| run.state.waits.get(wait))
                    .all(|wait| run.state.worktree_of(&wait.at).is_none())
            })
            .and_then(|workspace| workspace.tree().ok());
    }
    if matches!(&response, Response::Decide { outcome: name } if name == outcome::APPROVED) {
        check_approval(project, run, &waits).await?;
    }
    let open = waits.iter().filter_map(|wait| run.state.waits.get(wait));
    let mut held = open
        .filter(|wait| wait.kind == WaitKind::Protected && run.state.worktree_of(&wait.at).is_none())
        .filter_map(|wait| run.state.visits.get(&wait.at)?.held.as_ref());
    let approves_settings = matches!(response, Response::Decide { .. })
        && held.any(|(_, files)| files.contains_key(SETTINGS_FILE));
    let by = person.name(&project.checkout);
    let signatures = sign(project, person, run, &waits, &response).await?;
    let given = PersonsResponse {
        by: &by,
        response,
        text: text.as_deref(),
        tree,
        signatures,
    };
    let is_new = project.engine.respond(run, &waits, given).await?;
    if approves_settings
        && let Some(config) = RunConfig::find(project, run)
            .await?
            .filter(|config| !config.worktree)
    {
        config.checkout(project)?.trust_settings()?;
    }
    Ok(Responded { waits, is_new })
}

/// Refuses an approval that would not mean what the person takes it to mean.
async fn check_approval(project: &Project, run: &Run, waits: &[WaitId]) -> Result<()> {
    for wait in waits.iter().filter_map(|wait| run.state.waits.get(wait)) {
        if let Some(name) = super::credentials::missing_for(&run.state, wait) {
            return Err(Error::refused(
                format!("the credential {name} has no value yet"),
                format!("store it with `gatefold credentials set {name}`, and then approve"),
            ));
        }
        super::agents::check_schedulable(project, &run.state, wait).await?;
        if let Some(plan) = wait.at.task().map(gatefold_core::plan_artifact) {
            edits::check_adopted(project, &run.id, &plan).await?;
        }
    }
    Ok(())
}

/// Empty unless the person has asked to sign.
async fn sign(
    project: &Project,
    person: &Person,
    run: &Run,
    waits: &[WaitId],
    response: &Response,
) -> Result<Vec<(WaitId, String)>> {
    let Some(key) = &person.key else {
        return Ok(Vec::new());
    };
    let is_approval = |wait: &WaitId| {
        run.state
            .waits
            .get(wait)
            .is_some_and(|wait| wait.kind == WaitKind::Approval)
    };
    let (Response::Decide { outcome }, true) = (response, waits.iter().all(is_approval)) else {
        return Err(Error::usage(
            "only the response to an open approval can be signed",
            "leave out --sign",
        ));
    };
    let mut signatures = Vec::new();
    for entry in project.engine.history(&run.id).await? {
        if let Fact::Decided(Decision::WaitOpened { wait, .. }) = entry.event.fact
            && waits.contains(&wait)
        {
            signatures.push((
                wait,
                key.sign(
                    &project.checkout,
                    &response_statement(&run.id, entry.head.hash, outcome),
                )?,
            ));
        }
    }
    Ok(signatures)
}

/// Masks the run's secrets in a person's text. Fails if this process does not know their values.
pub(crate) async fn masked(project: &Project, run: &Run, text: &str) -> Result<String> {
    let Some(config) = RunConfig::find(project, run).await? else {
        return Ok(project.engine.masked(run, text).await?);
    };
    config.check_secrets(&project.store, [])?;
    Ok(config.present_secrets(project, run)?.mask(text).into_owned())
}
