//! Serves workflow tool calls from agents. Any process can do so while the run's driver is active.

use gatefold_core::{Limit, Needs, Observation, RunId, Texts, ToolCall, ToolContext};
use serde_json::Value;

use crate::log::writer::Writer;
use crate::{Engine, Error, Result};

#[doc(hidden)]
impl Engine {
    /// Records the call and its effects, and returns the answer for the agent. A denial is also an answer. The call comes with the
    /// texts that were found outside the run.
    ///
    /// `look` gathers the outside facts that the call needs, and adds the texts of any files. Its error is
    /// returned to the agent.
    pub async fn use_tool(
        &self,
        id: &RunId,
        (call, texts): (&ToolCall, Texts),
        look: impl FnOnce(Needs, &mut Texts) -> std::result::Result<ToolContext, String>,
    ) -> Result<Value> {
        let mut writer = Writer::new(self.clone(), self.load(id).await?);
        writer.texts = texts;
        let workflow = self.workflow(&writer.run).await?;
        let needs = call.needs(&workflow, &writer.run.state);
        let waited = matches!(needs, Needs::Time(_));
        if let Needs::Time(longest) = needs {
            let mut run = writer.run.clone();
            let joined = async {
                while call.needs(&workflow, &run.state) != Needs::Nothing {
                    self.appended(id, run.head.seq).await?;
                    self.advance(&mut run).await?;
                }
                Ok::<_, Error>(())
            };
            tokio::time::timeout(longest, joined).await.unwrap_or(Ok(()))?;
            writer.run = self.load(id).await?;
        }
        let mut sight = look(needs, &mut writer.texts);
        if let Ok(sight) = &mut sight {
            sight.waited = waited;
        }
        loop {
            self.fetch(id, call.texts(&workflow, &writer.run.state), &mut writer.texts)
                .await?;
            self.fetch_from_registry(call.registry_texts(&writer.run.state), &mut writer.texts)
                .await?;
            let observation = call.observe(&workflow, &writer.run.state, sight.clone(), &mut writer.texts);
            if let Observation::ToolCalled { input, .. } = &observation {
                self.limits().check(
                    Limit::Text,
                    writer.texts.get(*input).map_or(0, |text| text.as_str().len()),
                    "the input",
                )?;
            }
            writer.stage(&workflow, &observation)?;
            if let Some(events) = writer.commit(None).await? {
                let answer = call.answer(&workflow, &writer.run.state, &events, &writer.texts);
                // The caller's next call may look for what this one has stored.
                while writer.run.state.due_registry_change(id).is_some() {
                    writer.update_registry(&workflow).await?;
                    writer.commit(None).await?;
                }
                return Ok(answer);
            }
        }
    }
}
