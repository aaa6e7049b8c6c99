//! A run whose agent calls are made by a host's parent agent.
//!
//! Nothing here waits on the run. Each step is one commit, made by whichever process the host started for it.
//! Commands are left to a [`Driver`](crate::Driver).

use gatefold_core::{
    Activity, Conversation, Ending, Event, Kind, Limit, Observation, Preparation, Refusal, ToolRequest,
    Usage, Want, Workflow, WorkspaceView, millis, phase_for, read_wave, render_history, self_reviewer,
    texts_for,
};

use crate::log::writer::Writer;
use crate::{Engine, Error, Result, Run, Workspace};

/// A hosted run, as one of its conversation's hooks sees it.
pub struct Hosted<W> {
    writer: Writer,
    workflow: Workflow,
    workspace: W,
    /// The cached view of the workspace. A step is brief, so one view serves the whole step.
    view: Option<WorkspaceView>,
}

/// An action in a host that the run must handle.
#[derive(Clone, Debug)]
pub enum HostStep {
    /// Advances the run as far as possible without the parent agent, and restores its artifact files.
    Refresh,
    /// The named person binds the run to a conversation, or unbinds it.
    Bind(String, Option<Conversation>),
    /// The parent is about to make a call, with this input.
    Request(ToolRequest, String),
    /// A subagent call with this input has ended. There may have been no `Request` for it.
    Result(ToolRequest, String, ToolResult),
    /// The parent's call with this id submits this text.
    Submit(String, String),
    /// The parent ends the run.
    End,
}

/// The result of a subagent call.
#[derive(Clone, Debug)]
pub struct ToolResult {
    /// One per subagent, or one for the whole call if the host does not report them separately.
    pub results: Vec<SubagentResult>,
    /// The call's usage.
    pub usage: Option<Usage>,
}

/// The result of one subagent.
#[derive(Clone, Debug)]
pub struct SubagentResult {
    /// The subagents that may have written the reply, if the host names them.
    pub authors: Vec<String>,
    /// The final reply, or why there is none.
    pub reply: std::result::Result<String, String>,
}

impl<W: Workspace> Hosted<W> {
    /// Wraps a loaded run.
    pub async fn new(engine: &Engine, run: Run, workspace: W) -> Result<Self> {
        let workflow = engine.workflow(&run).await?;
        Ok(Self {
            writer: Writer::new(engine.clone(), run),
            workflow,
            workspace,
            view: None,
        })
    }

    /// The run as of the last step.
    pub fn run(&self) -> &Run {
        &self.writer.run
    }

    /// The workflow that the run pinned.
    pub fn workflow(&self) -> &Workflow {
        &self.workflow
    }

    /// The prompt of the call that the parent is to make or has made, with its conversation so far.
    pub async fn brief(&self) -> Result<Option<String>> {
        let state = &self.run().state;
        let mut texts = self.writer.texts.clone();
        let Some(
            Activity::Offered {
                prompt: Some(prompt), ..
            }
            | Activity::Calling {
                prompt: Some(prompt), ..
            },
        ) = state.visits.get(state.focus()).map(|visit| &visit.activity)
        else {
            return Ok(None);
        };
        self.writer
            .engine
            .fetch(
                &self.run().id,
                texts_for(&self.workflow, state, state.focus()),
                &mut texts,
            )
            .await?;
        let history = render_history(&self.workflow, state, state.focus(), &texts)
            .map(|(history, _)| history)
            .unwrap_or_default();
        Ok(texts.get(*prompt).map(|prompt| history + prompt.as_str()))
    }

    /// The run's workspace.
    pub fn workspace(&self) -> &W {
        &self.workspace
    }

    /// Records the step and everything that follows immediately, and returns those events. Refuses the step
    /// if the run has moved to another conversation since it was loaded.
    pub async fn take(&mut self, step: &HostStep) -> Result<Vec<Event>> {
        let conversation = self.run().state.hosting.conversation.clone();
        loop {
            self.view = None;
            if self.run().state.hosting.conversation != conversation {
                return Err(Refusal::NotHosted.into());
            }
            // Commit the events staged before a refusal too: they are still valid.
            let staged = self.stage(step).await;
            let Some(events) = self.writer.commit(None).await? else {
                continue;
            };
            match step {
                HostStep::Refresh | HostStep::Bind(..) | HostStep::End => {
                    self.writer.restore_artifacts(&self.workspace).await?
                }
                _ => self.writer.write_artifacts(&events, &self.workspace).await?,
            }
            staged?;
            return Ok(events);
        }
    }

    async fn stage(&mut self, step: &HostStep) -> Result<()> {
        // A person may have responded since the last step.
        self.settle().await?;
        match step {
            HostStep::Refresh => {}
            HostStep::Bind(by, to) => {
                self.writer.abandon_delegation(&self.workflow)?;
                self.observe(&Observation::HostChanged {
                    by: by.clone(),
                    to: to.clone(),
                })
                .await?;
            }
            HostStep::Request(request, input) => self.request(request, input, None).await?,
            HostStep::Result(request, input, result) => {
                if !self.run().state.hosting.has_seen(&request.call) {
                    // The call's start was missed, so assume that it began on the last tree seen.
                    let last_seen = self.run().state.hosting.seen_tree.clone();
                    self.request(request, input, last_seen).await?;
                }
                self.result(&request.call, result).await?;
            }
            HostStep::Submit(call, text) => {
                self.writer
                    .engine
                    .limits()
                    .check(Limit::Text, text.len(), "the artifact")?;
                let ending = self.read(&[Ok(text)]).await?;
                let tree = self.look().await?.tree;
                let at = self.run().state.focus().clone();
                let is_parents = self
                    .workflow
                    .phase(&self.run().state, &at)
                    .is_some_and(|phase| phase.parent_owned);
                if is_parents && let Some(attempt) = self.run().state.attempt(&at) {
                    self.writer
                        .collect(&self.workflow, &attempt, &self.workspace)
                        .await
                        .map_err(Refusal::BadFile)?;
                }
                self.observe(&Observation::ArtifactSubmitted {
                    call: call.clone(),
                    at,
                    ending,
                    tree,
                })
                .await?;
            }
            HostStep::End => {
                let tree = self.look().await?.tree;
                self.observe(&Observation::EndRequested { tree }).await?;
            }
        }
        self.settle().await
    }

    async fn observe(&mut self, observation: &Observation) -> Result<()> {
        self.writer
            .inspect_before(&self.workflow, observation, &self.workspace)
            .await?;
        self.writer.stage(&self.workflow, observation)
    }

    async fn look(&mut self) -> Result<WorkspaceView> {
        if self.view.is_none() {
            self.view = Some(self.workspace.look().await.map_err(Error::Workspace)?);
        }
        Ok(self.view.clone().unwrap_or_default())
    }

    /// `began_on` is the git tree at the call's start, if the call started earlier.
    async fn request(&mut self, request: &ToolRequest, input: &str, began_on: Option<String>) -> Result<()> {
        self.writer
            .engine
            .limits()
            .check(Limit::Text, input.len(), "the call's input")?;
        let mut tree = None;
        if phase_for(&self.workflow, &self.run().state, request).is_some() {
            tree = if began_on.is_some() {
                began_on
            } else {
                self.look().await?.tree
            };
            // The host has no other call open, so an earlier delegation was denied or lost.
            if request.alone {
                self.writer.abandon_delegation(&self.workflow)?;
                self.settle().await?;
            }
            self.observe(&Observation::OrderLeft {
                request: request.clone(),
                tree: tree.clone(),
            })
            .await?;
            self.settle().await?;
        }
        let input = self.writer.texts.add(input);
        self.observe(&Observation::ToolRequested {
            request: request.clone(),
            input,
            tree,
        })
        .await
    }

    async fn result(&mut self, call: &str, result: &ToolResult) -> Result<()> {
        let limits = *self.writer.engine.limits();
        let usage = result.usage;
        let open = self
            .run()
            .state
            .hosting
            .delegation
            .clone()
            .filter(|open| open.call == call);
        let phase = open
            .as_ref()
            .and_then(|open| self.workflow.phase(&self.run().state, &open.attempt.at));
        let mut bytes = 0;
        let checked = |SubagentResult { authors, reply }: &SubagentResult| {
            let reply = reply.clone()?;
            if let Some(name) = phase.and_then(|phase| self_reviewer(&self.workflow, phase, authors)) {
                return Err(format!("`{name}` does the work, and cannot judge it"));
            }
            limits
                .check(Limit::Text, bytes + reply.len(), "the reply")
                .map_err(|error| error.to_string())?;
            bytes += reply.len();
            Ok(reply)
        };
        let mut replies = Vec::from_iter(result.results.iter().map(checked));
        let failed = replies.iter().any(|reply| reply.is_err());
        let Some(open) = open else {
            let texts = Vec::from_iter(replies.into_iter().map(|reply| reply.unwrap_or_else(|why| why)));
            let text = self.writer.texts.add(texts.join("\n\n"));
            return self
                .observe(&Observation::AsideEnded {
                    call: call.to_owned(),
                    failed,
                    text,
                    usage,
                })
                .await;
        };
        if !failed
            && let Err(why) = self
                .writer
                .collect(&self.workflow, &open.attempt, &self.workspace)
                .await
        {
            replies.push(Err(why));
        }
        let ending = self
            .read(&Vec::from_iter(
                replies
                    .iter()
                    .map(|reply| reply.as_deref().map_err(String::as_str)),
            ))
            .await?;
        let attempt = open.attempt;
        let tree = self.look().await?.tree;
        self.writer
            .note_edits(&self.workflow, &attempt, (tree.as_deref(), None), &self.workspace)
            .await?;
        let millis = millis(self.writer.engine.now().since(open.since));
        self.observe(&Observation::CallEnded {
            attempt,
            ending,
            tree,
            usage,
            millis,
            conversation: None,
            adopted: false,
            reused: None,
        })
        .await
    }

    async fn read(&mut self, replies: &[std::result::Result<&str, &str>]) -> Result<Ending> {
        let at = self.run().state.focus().clone();
        self.writer.fetch_for(&self.workflow, &at).await?;
        Ok(read_wave(
            &self.workflow,
            &self.writer.run.state,
            &at,
            replies,
            &mut self.writer.texts,
        ))
    }

    /// Handles every want that needs neither waiting nor a process.
    async fn settle(&mut self) -> Result<()> {
        while self.run().state.is_hosted() {
            let before = self.writer.staged();
            for want in self.run().state.work() {
                if let Some(observation) = self.observe_now(want).await? {
                    self.observe(&observation).await?;
                }
            }
            if self.writer.staged() == before {
                break;
            }
        }
        Ok(())
    }

    async fn observe_now(&mut self, want: Want) -> Result<Option<Observation>> {
        let Want::Prepare(attempt) = want else {
            return Ok(want.due_timer(self.writer.engine.now()));
        };
        let phase = self.workflow.phase(&self.run().state, &attempt.at);
        let is_join = self.run().state.fans.contains_key(&attempt.at);
        let is_command = phase.is_some_and(|phase| matches!(phase.kind, Kind::Run { .. })) && !is_join;
        let view = self.look().await?;
        let prepared = self
            .writer
            .prepared(&self.workflow, attempt, view, &self.workspace)
            .await?;
        // Leave a command's start for the driver to record, since the driver will run it.
        let starts = matches!(
            prepared,
            Observation::PhasePrepared {
                preparation: Preparation::Ready { .. },
                ..
            }
        );
        Ok((!(is_command && starts)).then_some(prepared))
    }
}
