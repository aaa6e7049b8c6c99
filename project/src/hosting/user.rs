//! What only the user does in a conversation: starting, resuming, steering and leaving a run.

use gatefold::internal::{HostStep, WaitSelector};
use gatefold_adapters::hosts::{Answer, Binding, Bindings};
use gatefold_core::{Conversation, Refusal, Response, RunId, Stage, WaitKind, Workflow};

use super::run::HostedRun;
use super::slash::{Slash, Steering};
use crate::config::{RunConfig, StoreLocation};
use crate::context::{Person, Project, UnopenedProject};
use crate::ops::draft::StartRequest;
use crate::ops::drive::reserve;
use crate::ops::respond::{RespondRequest, respond};
use crate::ops::steer;
use crate::text::SLASH_COMMAND;
use crate::views::status::StatusView;
use crate::{Error, Result};

pub async fn start(
    project: UnopenedProject,
    person: &Person,
    request: &StartRequest,
    conversation: Conversation,
) -> Result<HostedRun> {
    check_hostable(&project.store, &conversation)?;
    let settings = project.settings()?;
    let mut draft = request.draft(&project, &settings, &[])?;
    if draft.new.workflow.needs_branch() || draft.may_open_worktrees {
        return Err(Error::refused(
            "the mode works on a branch or in worktrees of its own, and a host works in your checkout",
            "start it with `gatefold run`",
        ));
    }
    refuse_commits(&draft.new.workflow, &draft.config)?;
    draft.set_up_sandbox(&project, &settings, None)?;
    let (_, warning) = draft
        .config
        .sandbox_under_host(&project, &project.checkout, &draft.new.workflow)?;
    warning.iter().for_each(|warning| (project.remarks)(warning));
    let (project, _claim) = draft.open_store(project).await?;
    let id = draft.new.id.clone();
    // A hosted run has no long-lived process to hold the checkout lock, so only check that no other run holds
    // it.
    reserve(&project.checkout, &draft.new.workflow, &id)?;
    draft.new.host = Some((person.name(&project.checkout), conversation.clone()));
    draft.save_config(&project)?;
    project.engine.start(draft.new).await?;
    bind(person, HostedRun::of(project, &id).await?, conversation).await
}

/// Binds an existing run to the conversation, replacing any earlier binding.
pub async fn resume(
    project: Project,
    person: &Person,
    id: &RunId,
    conversation: Conversation,
) -> Result<HostedRun> {
    check_hostable(&project.store, &conversation)?;
    let hosted = HostedRun::of(project, id).await?;
    if let Stage::Ended(end) = hosted.state().stage {
        return Err(Error::refused(Refusal::Ended(end), "start a new run"));
    }
    let root = hosted.config.root(&hosted.project, id);
    if root != hosted.project.checkout.root() {
        return Err(Error::refused(
            format!("run {id} works in {}", root.display()),
            "start your agent there, and resume it again",
        ));
    }
    if !hosted.state().is_hosted() {
        refuse_commits(hosted.engine.workflow(), &hosted.config)?;
        // Taking the lease fails if the run has a driver.
        hosted.project.engine.store().lease(id).await?;
        reserve(&hosted.project.checkout, hosted.engine.workflow(), id)?;
    }
    bind(person, hosted, conversation).await
}

fn refuse_commits(workflow: &Workflow, config: &RunConfig) -> Result<()> {
    if workflow.commits() && !config.worktree {
        return Err(Error::refused(
            "the mode makes commits, and under a host your own edits could not be kept out of them",
            "use `gatefold run` or `gatefold resume`",
        ));
    }
    Ok(())
}

fn check_hostable(store: &StoreLocation, conversation: &Conversation) -> Result<()> {
    if store.database.is_some() {
        return Err(Error::usage(
            "a hosted run needs a local store, which each of the host's hooks can open at once",
            "leave out --store and GATEFOLD_STORE; `export` and `import` bring the run into the database afterwards",
        ));
    }
    conversation
        .check()
        .map_err(|refusal| Error::usage(refusal, "have the host give one"))
}

async fn bind(person: &Person, mut hosted: HostedRun, conversation: Conversation) -> Result<HostedRun> {
    let project = hosted.project.clone();
    let run = hosted.run().id.clone();
    let bindings = Bindings::of(&project.checkout);
    if bindings
        .get(&conversation.session)
        .is_ok_and(|earlier| earlier.run != run && earlier.store == project.named_store())
    {
        set_aside(person, HostedRun::bound_in(&project, &conversation.session).await).await;
    }
    bindings.put(&Binding {
        session: conversation.session.clone(),
        run,
        store: project.named_store(),
    })?;
    hosted
        .take(HostStep::Bind(person.name(&project.checkout), Some(conversation)))
        .await?;
    Ok(hosted)
}

/// Records that the run was unbound. Errors are ignored, since leaving must work even without the store.
async fn set_aside(person: &Person, hosted: Result<Option<HostedRun>>) {
    if let Ok(Some(mut hosted)) = hosted {
        let _ = hosted
            .take(HostStep::Bind(person.name(&hosted.project.checkout), None))
            .await;
    }
}

/// Runs a slash command. A blocking answer is shown to the user, and the model is not called.
pub(super) async fn obey(
    project: UnopenedProject,
    person: &Person,
    conversation: Conversation,
    slash: Slash,
) -> Result<Answer> {
    let mut answer = Answer::default();
    let bindings = Bindings::of(&project.checkout);
    let id = conversation.session.clone();
    let before = bindings.all();
    let (hosted, told) = match slash {
        Slash::Start(request) => (start(project, person, &request, conversation).await?, None),
        Slash::Resume { run, mode } => {
            let project = project.open().await?;
            let run = match run.or_else(|| Some(bindings.get(&id).ok()?.run.to_string())) {
                Some(given) => project.find(&given).await,
                None => {
                    project
                        .latest_unfinished(|state| mode.as_ref().is_none_or(|mode| *mode == state.mode))
                        .await
                }
            };
            let help = format!("if that was a goal, type /{SLASH_COMMAND} start MODE GOAL");
            (
                resume(
                    project,
                    person,
                    &run.map_err(|error| error.also(&help))?,
                    conversation,
                )
                .await?,
                None,
            )
        }
        Slash::Leave => {
            set_aside(person, HostedRun::bound(&project, &id).await).await;
            bindings.release(&id)?;
            answer.block = Some(format!(
                "This conversation has no run now. /{SLASH_COMMAND} resume takes one up again."
            ));
            answer.footer = Some(String::new());
            return Ok(answer);
        }
        Slash::Steer(steering) => {
            let none = || {
                Error::refused(
                    "this conversation has no run",
                    format!("type /{SLASH_COMMAND} resume, or /{SLASH_COMMAND}-MODE GOAL"),
                )
            };
            let mut hosted = HostedRun::bound(&project, &id).await?.ok_or_else(none)?;
            let told = hosted.steer(person, steering).await?;
            (hosted, told)
        }
    };
    answer.footer = Some(hosted.footer());
    match told {
        Some(told) => answer.block = Some(told),
        None => {
            answer.instructions = Some(hosted.briefing().await?);
            let displaced =
                before
                    .iter()
                    .filter_map(|was| match (was.session == id, was.run == hosted.run().id) {
                        (true, false) => Some(format!(
                            "Run {0} is set aside. /{SLASH_COMMAND} resume {0} takes it up again.",
                            was.run
                        )),
                        (false, true) => {
                            Some(format!("Run {} has left the conversation that had it.", was.run))
                        }
                        _ => None,
                    });
            let waits = if bindings.has(&id) {
                hosted.notice(&mut bindings.turn(&id)?).await?
            } else {
                None
            };
            let (_, warning) = hosted.config.sandbox_under_host(
                &hosted.project.unopened(),
                &hosted.project.checkout,
                hosted.engine.workflow(),
            )?;
            answer.notice = displaced
                .chain(warning)
                .chain(waits)
                .reduce(|above, line| format!("{above}\n{line}"));
        }
    }
    Ok(answer)
}

impl HostedRun {
    /// Applies `steering`. Returns the text for the user, or `None` if the parent agent should continue.
    async fn steer(&mut self, person: &Person, steering: Steering) -> Result<Option<String>> {
        self.take(HostStep::Refresh).await?;
        let is_for_user = matches!(steering, Steering::Status | Steering::Cancel);
        let project = &self.project;
        let run = self.run();
        match steering {
            Steering::Status => {}
            Steering::Respond(Response::Retry, _) if run.state.stage == Stage::Ready => {
                steer::reopen(project, person, &run.id).await?
            }
            Steering::Respond(response, text) => self.respond(person, response, text).await?,
            Steering::RaiseBudget(more) => {
                steer::extend_budget(project, person, run, None, more).await?;
            }
            Steering::Tell(text) => steer::tell(project, person, run, &text).await?,
            Steering::Cancel => steer::request_cancel(project, person, &run.id).await?,
        }
        self.reload().await?;
        Ok(if is_for_user {
            Some(StatusView::load(&self.project, &self.run().id).await?.to_text())
        } else {
            None
        })
    }

    async fn respond(&self, person: &Person, response: Response, text: Option<String>) -> Result<()> {
        let request = RespondRequest {
            selector: WaitSelector::Fitting,
            response,
            text,
        };
        let responded = respond(&self.project, person, self.run(), request).await;
        responded
            .map_err(|error| error.or_hint(format!("see what it waits for with /{SLASH_COMMAND} status")))?;
        Ok(())
    }

    /// Records a plain message as the answer to an open question. Returns whether there was one to answer.
    pub(super) async fn take_answer(&mut self, person: &Person, typed: &str) -> Result<bool> {
        let is_asked = self
            .state()
            .waits
            .values()
            .any(|wait| wait.kind == WaitKind::Question);
        let is_command = typed
            .trim_start()
            .strip_prefix('/')
            .is_some_and(|rest| !rest.split_whitespace().next().unwrap_or_default().contains('/'));
        if !is_asked || is_command || typed.trim().is_empty() {
            return Ok(false);
        }
        self.respond(person, Response::Answer, Some(typed.to_owned()))
            .await?;
        self.reload().await?;
        Ok(true)
    }
}
