//! The agent whose call this process is in, and its workflow tools.

use gatefold::Run;
use gatefold_adapters::tools::{PASS_VARIABLE, RUN_VARIABLE, STORE_VARIABLE};
use gatefold_core::{AttemptId, Refusal, ToolCall, WorkflowTool};
use serde_json::Value;

use crate::Options;
use crate::failure::Failure;
use crate::session::Session;
use crate::setup::Setup;

pub(crate) struct Caller {
    session: Session,
    setup: Setup,
    run: Run,
    attempt: AttemptId,
}

impl Caller {
    pub(crate) fn is_present() -> bool {
        std::env::var_os(PASS_VARIABLE).is_some()
    }

    /// It is known by its pass alone, whatever else its environment claims.
    pub(crate) async fn find() -> Result<Self, Failure> {
        let nobody = || {
            Failure::refused(
                Refusal::NotCalling,
                "start a mode that delegates, such as with `gatefold run planner GOAL`",
            )
        };
        let [Ok(id), Ok(pass), Ok(store)] = [RUN_VARIABLE, PASS_VARIABLE, STORE_VARIABLE].map(std::env::var)
        else {
            return Err(nobody());
        };
        let mut session = Session::open(&Options { store: Some(store.into()), ..Options::default() }).await?;
        let run = session.engine.load(&id.parse().map_err(|_| nobody())?).await?;
        let setup = Setup::of(&session, &run).await?;
        session.engine = session.engine.with_limits(setup.limits);
        let attempt =
            setup.workspace(&session, &run.id)?.holder_of_pass(&run.state, &pass).ok_or_else(nobody)?;
        Ok(Self { session, setup, run, attempt })
    }

    /// Those that its role may use, as MCP lists them.
    pub(crate) async fn definitions(&self) -> Result<Value, Failure> {
        let workflow = self.session.engine.workflow(&self.run).await?;
        let rights =
            workflow.phase(&self.run.state, &self.attempt.at).and_then(|phase| phase.rights.as_ref());
        Ok(rights.iter().flat_map(|rights| &rights.uses).map(|tool| tool.definition()).collect())
    }

    pub(crate) fn limits(&self) -> &gatefold_core::Limits {
        &self.setup.limits
    }

    pub(crate) async fn use_tool(&self, name: &str, mut input: Value) -> Result<Value, Failure> {
        mask(&mut input, &self.setup.secrets());
        let (call, workspace) = (
            ToolCall::new(self.attempt.clone(), WorkflowTool::named(name), input),
            self.setup.workspace(&self.session, &self.run.id)?,
        );
        let answer = self
            .session
            .engine
            .use_tool(&self.run.id, &call, |needs, texts| workspace.sight(needs, self.limits(), texts));
        answer.await.map_err(|error| Failure::from(error).or_next("end your turn".into()))
    }
}

fn mask(json: &mut Value, secrets: &gatefold::Secrets) {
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
