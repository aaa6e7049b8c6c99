//! Serving a workflow tool to an agent that has a role. Any process can, while the run's driver carries on.

use gatefold_core::{Limit, Needs, Observation, RunId, Texts, ToolCall, ToolContext};
use serde_json::Value;

use crate::log::writer::Writer;
use crate::{Engine, Error, Result};

#[doc(hidden)]
impl Engine {
    /// Records the call with what comes of it, and returns the answer for the agent. A denial is an answer too.
    ///
    /// `look` finds out what the call needs of the world, and adds the texts of any files. Its error goes to the agent.
    pub async fn use_tool(
        &self,
        id: &RunId,
        call: &ToolCall,
        look: impl FnOnce(Needs, &mut Texts) -> std::result::Result<ToolContext, String>,
    ) -> Result<Value> {
        let mut writer = Writer::new(self.clone(), self.load(id).await?);
        let workflow = self.workflow(&writer.run).await?;
        let needs = call.needs(&workflow, &writer.run.state);
        let waited = matches!(needs, Needs::Time(_));
        if let Needs::Time(longest) = needs {
            let mut run = writer.run.clone();
            let joined = async {
                while call.needs(&workflow, &run.state) != Needs::Nothing {
                    self.store().watch(id, run.head.seq).await?;
                    self.advance(&mut run).await?;
                }
                Ok::<_, Error>(())
            };
            tokio::time::timeout(longest, joined).await.unwrap_or(Ok(()))?;
            writer.run = self.load(id).await?;
        }
        let mut sight = look(needs, &mut writer.texts);
        sight.iter_mut().for_each(|sight| sight.waited = waited);
        loop {
            self.fetch(id, call.texts(&workflow, &writer.run.state), &mut writer.texts)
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
                return Ok(call.answer(&workflow, &writer.run.state, &events, &writer.texts));
            }
        }
    }
}
