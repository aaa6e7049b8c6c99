//! The agent whose call this process is in, and its workflow tools.

use gatefold::internal::Run;
use gatefold_adapters::sandbox::ToolChannel;
use gatefold_adapters::variables::{PASS_VARIABLE, RUN_VARIABLE, STORE_VARIABLE};
use gatefold_core::{AttemptId, Outside, Refusal, Texts, ToolCall, WorkflowTool};
use serde_json::Value;

use crate::config::RunConfig;
use crate::context::{Project, ProjectOptions};
use crate::{Error, Result};

pub enum Caller {
    /// It is in a sandbox, which hides the store.
    Confined(ToolChannel),
    Direct(Box<DirectCaller>),
}

pub struct DirectCaller {
    project: Project,
    config: RunConfig,
    run: Run,
    attempt: AttemptId,
}

impl Caller {
    pub fn is_present() -> bool {
        std::env::var_os(PASS_VARIABLE).is_some()
    }

    pub async fn find(options: &ProjectOptions) -> Result<Self> {
        Ok(match ToolChannel::present() {
            Some(channel) => Self::Confined(channel),
            None => Self::Direct(DirectCaller::find(options).await?.into()),
        })
    }

    /// The tools that the caller's role may use, as MCP lists them.
    pub async fn definitions(self) -> Result<Value> {
        match self {
            Self::Confined(channel) => ask(channel, None, Value::Null).await,
            Self::Direct(caller) => caller.definitions().await,
        }
    }

    pub fn limits(&self) -> gatefold_core::Limits {
        match self {
            Self::Confined(_) => Default::default(),
            Self::Direct(caller) => *caller.limits(),
        }
    }

    pub async fn use_tool(self, name: &str, input: Value) -> Result<Value> {
        match self {
            Self::Confined(channel) => ask(channel, Some(name.to_owned()), input).await,
            Self::Direct(caller) => caller.use_tool(name, input).await,
        }
    }
}

async fn ask(channel: ToolChannel, tool: Option<String>, input: Value) -> Result<Value> {
    let asked = tokio::task::spawn_blocking(move || channel.ask(tool, input)).await;
    match asked.map_err(std::io::Error::other)? {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(printed)) => {
            let printed = printed.trim().trim_start_matches("error: ");
            let (cause, hint) = printed
                .rsplit_once("\nhelp: ")
                .unwrap_or((printed, "end your turn"));
            Err(Error::refused(cause, hint))
        }
        Err(_) => Err(Error::refused(Refusal::NotCalling, "end your turn")),
    }
}

impl DirectCaller {
    /// Identifies the calling attempt by its pass (token) alone, whatever else the environment claims.
    async fn find(options: &ProjectOptions) -> Result<Self> {
        let nobody = || {
            Error::refused(
                Refusal::NotCalling,
                "start a mode that delegates, such as with `gatefold run planner GOAL`",
            )
        };
        let [Ok(id), Ok(pass), Ok(store)] = [RUN_VARIABLE, PASS_VARIABLE, STORE_VARIABLE].map(std::env::var)
        else {
            return Err(nobody());
        };
        let mut project = ProjectOptions {
            store: Some(store.into()),
            ..options.clone()
        }
        .locate()?
        .open()
        .await?;
        let run = project.engine.load(&id.parse().map_err(|_| nobody())?).await?;
        let config = RunConfig::of(&project, &run).await?;
        project.engine = project.engine.with_limits(config.limits);
        let attempt = config
            .workspace(&project, &run.id)?
            .holder_of_pass(&run.state, &pass)
            .ok_or_else(nobody)?;
        Ok(Self {
            project,
            config,
            run,
            attempt,
        })
    }

    /// The tools that the caller's role may use, in MCP's format.
    async fn definitions(&self) -> Result<Value> {
        let workflow = self.project.engine.workflow(&self.run).await?;
        let rights = workflow
            .phase(&self.run.state, &self.attempt.at)
            .and_then(|phase| phase.rights.as_ref());
        Ok(rights
            .iter()
            .flat_map(|rights| &rights.uses)
            .map(|tool| tool.definition())
            .collect())
    }

    fn limits(&self) -> &gatefold_core::Limits {
        &self.config.limits
    }

    async fn outside(&self, call: &ToolCall, texts: &mut Texts) -> Result<Outside> {
        let bundle = call.bundle(&self.run.state);
        for file in bundle.into_iter().flatten() {
            texts.insert(self.project.engine.text(&self.run.id, file.text).await?);
        }
        Ok(Outside {
            registry: self.project.engine.registry().await?,
            credentials: crate::ops::credentials::list(),
            revision: bundle.map(|files| gatefold_modes::read_revision(files, self.limits(), texts)),
            check_times: crate::ops::schedule::check_times,
        })
    }

    async fn use_tool(&self, name: &str, mut input: Value) -> Result<Value> {
        mask(
            &mut input,
            &self.config.present_secrets(&self.project, &self.run)?,
        );
        let mut call = ToolCall::new(self.attempt.clone(), WorkflowTool::named(name), input);
        let mut texts = Texts::default();
        if call.reads_outside() {
            let outside = self.outside(&call, &mut texts).await?;
            call = call.with_outside(outside);
        }
        let worktree = self
            .run
            .state
            .worktree_of(&self.attempt.at)
            .map(|(_, own)| own.name.as_str());
        let workspace = self
            .config
            .workspace(&self.project, &self.run.id)?
            .of_part(worktree)?;
        let answer = self
            .project
            .engine
            .use_tool(&self.run.id, (&call, texts), |needs, texts| {
                workspace.tool_context(needs, self.limits(), texts)
            });
        answer
            .await
            .map_err(|error| Error::from(error).or_hint("end your turn".into()))
    }
}

fn mask(json: &mut Value, secrets: &gatefold::internal::Secrets) {
    match json {
        Value::String(text) => *text = secrets.mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::Object(fields) => {
            let masked = std::mem::take(fields).into_iter().map(|(key, mut value)| {
                mask(&mut value, secrets);
                (secrets.mask(&key).into_owned(), value)
            });
            *fields = masked.collect();
        }
        _ => {}
    }
}
