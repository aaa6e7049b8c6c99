//! The parent agent's tools, whichever way they are called.

use std::time::Duration;

use gatefold::Error as EngineError;
use gatefold::internal::HostStep;
use gatefold_adapters::hosts::{END_TOOL, STATE_TOOL, WRITE_TOOL};
use gatefold_core::{Objection, Observation, Refusal, Stage};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::run::HostedRun;
use crate::Result;
use crate::context::{Person, UnopenedProject};
use crate::text::SLASH_COMMAND;

/// MCP clients commonly give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// The answer for the parent. It is an `Err` if the tool refuses.
pub type ToolReply = Result<String, String>;

pub(crate) const NO_RUN: &str =
    "This conversation has no Gatefold run. Only the user can start or resume one.";

/// The parent agent's tools, in MCP's format.
pub fn tool_definitions() -> Value {
    let nothing = json!({ "type": "object", "properties": {} });
    let content = json!({ "type": "string", "description": "The whole text, with its verdict line if the phase has a gate." });
    json!([
        {
            "name": WRITE_TOOL,
            "description": "Hand in the text of the Gatefold run's present phase. The engine picks the file, applies the \
                gate, and answers with the next step or with what is missing. It must be the only call of its turn.",
            "inputSchema": { "type": "object", "properties": { "content": content }, "required": ["content"] },
        },
        {
            "name": END_TOOL,
            "description": "Complete the Gatefold run once all its phases have passed. It must be the only call of its turn.",
            "inputSchema": nothing,
        },
        {
            "name": STATE_TOOL,
            "description": "Say where the Gatefold run stands and what to do next. While the engine runs a command, it waits.",
            "inputSchema": nothing,
            "annotations": { "readOnlyHint": true },
        },
    ])
}

impl HostedRun {
    pub async fn use_tool(&mut self, name: &str, call: String, input: &Value) -> Result<ToolReply> {
        match (name, input["content"].as_str()) {
            (WRITE_TOOL, Some(content)) => self.write(call, content).await,
            (WRITE_TOOL, None) => Ok(Err("Give the whole text as the string `content`.".into())),
            (END_TOOL, _) => self.end().await,
            (STATE_TOOL, _) => self.wait_for_engine().await.map(Ok),
            _ => Ok(Err(format!("Gatefold has no tool {name:?}."))),
        }
    }

    pub async fn write(&mut self, call: String, content: &str) -> Result<ToolReply> {
        let taken = self
            .take(HostStep::Submit(call, self.secrets()?.mask(content).into_owned()))
            .await?;
        let told = self.after(&taken).await?;
        let gate = self
            .engine
            .workflow()
            .phase(self.state(), self.state().focus())
            .and_then(|phase| phase.gate());
        Ok(match taken.objection() {
            Some(Objection::Unreadable(_)) => {
                Err(told + &gate.map(|gate| gate.faults(content)).unwrap_or_default())
            }
            Some(_) => Err(told),
            None => Ok(told),
        })
    }

    pub async fn end(&mut self) -> Result<ToolReply> {
        let refusal = match self.engine.take(&HostStep::End).await {
            Err(EngineError::Refused(refusal)) => Some(refusal),
            ended => ended.map(|_| None)?,
        };
        self.take(HostStep::Refresh).await?;
        let next = match &refusal {
            None => return self.next_step().await.map(Ok),
            Some(Refusal::ChangedSinceReady(_)) => format!(
                "Nothing has judged those changes. Have them undone, or else tell the user and stop. They can type \
                 /{SLASH_COMMAND} retry to have the last phase done again, or /{SLASH_COMMAND} cancel."
            ),
            Some(_) => format!("{}{}", self.missing(), self.next_step().await?),
        };
        Ok(Err(format!(
            "Refused: {}.\n{next}",
            refusal.map(|refusal| refusal.to_string()).unwrap_or_default()
        )))
    }

    fn missing(&self) -> String {
        let phases = &self.engine.workflow().root().phases;
        let left = phases
            .iter()
            .skip_while(|phase| phase.name != self.state().focus().outermost());
        let names: Vec<_> = left
            .filter(|phase| !phase.routed)
            .map(|phase| phase.name.as_str())
            .collect();
        if self.state().stage == Stage::Active {
            format!("Still to pass: {}.\n", names.join(", "))
        } else {
            String::new()
        }
    }

    async fn wait_for_engine(&mut self) -> Result<String> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut taken = self.take(HostStep::Refresh).await?;
        let mut told = self.run().clone();
        while self.state().is_hosted() && self.needs_driver() && Instant::now() < deadline {
            sleep(LOOK_AGAIN).await;
            let store = self.project.engine.store();
            let id = &self.run().id;
            if store.driver(id).await?.is_none() || store.head(id).await? != self.run().head {
                self.reload().await?;
            }
        }
        taken.0.extend(
            self.project
                .engine
                .advance(&mut told)
                .await?
                .into_iter()
                .map(|entry| entry.event),
        );
        taken.0.retain(|event| {
            !matches!(
                event.fact,
                gatefold_core::Fact::Observed(Observation::CallEnded { .. })
            )
        });
        if taken.0.is_empty() {
            self.briefing().await
        } else {
            self.after(&taken).await
        }
    }
}

/// Uses a tool on the run of the conversation that `input` names, or else of `conversation`, or else of the project's
/// only conversation that has one.
pub async fn use_hosted_tool(
    project: UnopenedProject,
    conversation: Option<&str>,
    name: &str,
    call: String,
    input: &Value,
) -> Result<ToolReply> {
    // Refuse inside a driven run's call, whose agent may also have the plugin installed.
    if Person::identify(None).is_err() {
        return Ok(Err(NO_RUN.into()));
    }
    let bindings = gatefold_adapters::hosts::Bindings::of(&project.checkout).all();
    let only = if let [only] = &bindings[..] {
        Some(only.session.as_str())
    } else {
        None
    };
    let hosted = match input["session"].as_str().or(conversation).or(only) {
        Some(conversation) => HostedRun::bound(&project, conversation).await?,
        None => None,
    };
    match hosted {
        Some(mut hosted) => hosted.use_tool(name, call, input).await,
        None => Ok(Err(NO_RUN.into())),
    }
}
