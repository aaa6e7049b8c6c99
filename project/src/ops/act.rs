//! What a person does from the web page. Where the command line only records a response, here the run also goes on.

use gatefold::internal::{Run, WaitSelector};
use gatefold_core::{Budget, Hash, Response, RunId, WaitId};
use serde::{Deserialize, Serialize};

use crate::context::{Person, Project, machine};
use crate::ops::apply::{ApplyRequest, apply};
use crate::ops::branch::put_on_branch;
use crate::ops::drive::detach::hand_over;
use crate::ops::follow_up::{FollowUpRequest, follow_up};
use crate::ops::respond::{RespondRequest, edits, respond};
use crate::ops::resume::{ResumeRequest, Resumed, resume};
use crate::ops::{items, steer};
use crate::views::page::review::{Shown, find_worktree};
use crate::views::status::{Status, StatusView};
use crate::{Error, Result};

#[derive(Deserialize)]
pub struct ActionRequest {
    action: Action,
    /// What the person has typed: a reason, an answer, a goal, a budget, a branch or an artifact.
    #[serde(default)]
    text: String,
    /// These are added to the text.
    #[serde(default)]
    comments: Vec<LineComment>,
    /// The files that the person has seen.
    #[serde(default)]
    shown: Shown,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Respond(WaitId, Response),
    /// Of the item that has this wait, or else of the run.
    Budget(Option<WaitId>),
    EndDelays,
    AddItem,
    /// The task with this worktree, and those that wait for it.
    DropItem(String),
    Resume,
    Tell,
    /// The artifact's name, and the text that the edit began from.
    EditArtifact(String, Hash),
    Cancel,
    FollowUp,
    Apply,
    Commit,
}

#[derive(Deserialize)]
struct LineComment {
    /// The task or candidate whose files it is on.
    item: Option<String>,
    path: String,
    line: u64,
    /// The line is one that the change removes.
    is_removed: bool,
    code: String,
    text: String,
}

#[derive(Default, Serialize)]
pub struct Acted {
    message: String,
    /// Why the run does not go on, although the action is recorded.
    problem: Option<String>,
    /// A run that the action has started.
    started: Option<RunId>,
}

impl ActionRequest {
    fn words(&self) -> Option<String> {
        let comments = self.comments.iter().map(
            |LineComment {
                 item,
                 path,
                 line,
                 is_removed,
                 code,
                 text,
             }| {
                let which = if *is_removed { "removed line" } else { "line" };
                let whose = item
                    .as_ref()
                    .map(|item| format!("Only for {item}: "))
                    .unwrap_or_default();
                format!(
                    "{whose}{path}, {which} {line}:\n> {}\n{}",
                    code.trim_end(),
                    text.trim()
                )
            },
        );
        let parts = [self.text.trim().to_owned()]
            .into_iter()
            .chain(comments)
            .filter(|part| !part.is_empty());
        Some(Vec::from_iter(parts).join("\n\n")).filter(|words| !words.is_empty())
    }

    fn required_words(&self) -> Result<String> {
        self.words()
            .ok_or_else(|| Error::usage("the text is empty", "type it first"))
    }
}

pub async fn act(project: &Project, person: &Person, id: &RunId, request: &ActionRequest) -> Result<Acted> {
    if project.file.is_some() {
        return Err(Error::refused(
            "an exported run can only be read",
            "import it first",
        ));
    }
    let run = &project.engine.load(id).await?;
    let mut acted = Acted::default();
    acted.message = match &request.action {
        Action::Respond(wait, response) => {
            if let (Response::Decide { .. }, Some(wait)) = (response, run.state.waits.get(wait)) {
                request.shown.check(project, run, Some(wait)).await?;
            }
            if matches!(response, Response::Settle { .. }) {
                request.required_words()?;
            }
            let mut text = request.words();
            // These responses have no text of their own.
            if matches!(response, Response::Extend { .. } | Response::Retry)
                && let Some(comments) = text.take()
            {
                if !run.state.waits.contains_key(wait) {
                    return Err(Error::refused(
                        format!("{wait} is no longer open"),
                        "send your comments as a message",
                    ));
                }
                steer::tell(project, person, run, &comments).await?;
            }
            let given = RespondRequest {
                selector: WaitSelector::Id(*wait),
                response: response.clone(),
                text,
            };
            respond(project, person, run, given).await?.describe(id)
        }
        Action::Budget(wait) => {
            let more: Budget = request
                .required_words()?
                .parse()
                .map_err(|error| Error::usage(error, "write it like usd=5,tokens=2M,time=8h"))?;
            steer::extend_budget(project, person, run, *wait, more).await?
        }
        Action::EndDelays => {
            steer::end_delays(project, person, run).await?;
            format!("Run {id} no longer waits before its next attempt.")
        }
        Action::AddItem => {
            let key = items::add(project, person, run, None, &request.required_words()?, Vec::new()).await?;
            format!("The task {key} is added.")
        }
        Action::DropItem(key) => {
            let keys = Vec::from_iter(
                run.state
                    .with_dependents(find_worktree(&run.state, key)?)
                    .into_iter()
                    .map(str::to_owned),
            );
            items::drop_items(project, person, run, keys.clone()).await?;
            format!("Dropped {}.", keys.join(", "))
        }
        Action::Resume => {
            resume_in_background(project, person, run).await?;
            format!("Run {id} goes on.")
        }
        Action::Tell => {
            steer::tell(project, person, run, &request.required_words()?).await?;
            "Every agent that is called from now on gets this.".to_owned()
        }
        Action::EditArtifact(name, was) => {
            edits::replace(project, person, run, name, *was, &request.text).await?;
            "Your edit is recorded, and the run goes on with it.".to_owned()
        }
        Action::Cancel if steer::cancel(project, person, run).await? => format!("Run {id} is cancelled."),
        Action::Cancel => format!("Run {id} is cancelled once its function has cleaned up."),
        Action::FollowUp => {
            let follows = FollowUpRequest {
                goal: request.required_words()?,
                ..FollowUpRequest::default()
            };
            let leased = follow_up(project, person, run, &follows).await?;
            let started = acted.started.insert(leased.id().clone()).clone();
            acted.problem = hand_over(project, leased)
                .await
                .err()
                .map(|error| error.describe());
            format!("Run {started} follows up on {id}.")
        }
        Action::Apply => {
            request.shown.check(project, run, None).await?;
            apply(project, person, id, &ApplyRequest::default())
                .await?
                .describe()
                .join("\n")
        }
        Action::Commit => {
            request.shown.check(project, run, None).await?;
            let name = request.required_words()?;
            put_on_branch(
                project,
                person,
                id,
                &name,
                false,
                &gatefold::CancellationToken::new(),
            )
            .await?
            .describe(project, id, &name)
        }
    };
    if matches!(
        request.action,
        Action::Respond(..) | Action::Budget(_) | Action::EndDelays | Action::AddItem | Action::DropItem(_)
    ) {
        acted.problem = go_on(project, person, id)
            .await
            .err()
            .map(|error| error.describe());
    }
    Ok(acted)
}

/// An imported run is left alone, since only a person's own `resume` says that they trust its commands.
async fn go_on(project: &Project, person: &Person, id: &RunId) -> Result<()> {
    let status = StatusView::load(project, id).await?.status;
    let run = project.engine.load(id).await?;
    if !status.needs_driver() || status == Status::Imported || machine::handler_of(&run.state).is_some() {
        return Ok(());
    }
    resume_in_background(project, person, &run).await
}

/// The driver is a process of its own, and outlives the server.
async fn resume_in_background(project: &Project, person: &Person, run: &Run) -> Result<()> {
    let request = ResumeRequest {
        keeps_checkpoints: true,
        ..ResumeRequest::default()
    };
    match resume(project, person, run, &request).await {
        Ok(Resumed::Leased(leased)) if leased.has_work(project) => hand_over(project, *leased).await,
        // A worker, or a terminal at which the run waited, was quicker.
        Err(_) if project.engine.store().driver(&run.id).await?.is_some() => Ok(()),
        resumed => resumed.map(drop),
    }
}
