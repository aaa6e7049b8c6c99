//! A host whose parent agent leads a run, and does not always keep to its order.

use gatefold::internal::{HostStep, Hosted, Run, SubagentResult, ToolResult};
use gatefold::{Engine, Error, Result};
use gatefold_core::{Conversation, Stage, Tool, ToolRequest};

use crate::agents::Files;
use crate::process::Process;

pub(crate) async fn bind(engine: &Engine, process: &Process, run: Run) -> Result<()> {
    let conversation = Conversation {
        host: "pi".into(),
        session: "s".into(),
    };
    take(engine, process, run, |_| {
        HostStep::Bind("a person".into(), Some(conversation))
    })
    .await
}

/// The parent's next step. Now and then the user takes the run from its host.
pub(crate) async fn act(engine: &Engine, process: &Process, run: Run) -> Result<()> {
    // Time must pass, or a run that is stuck would never count as hanging.
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    take(engine, process, run, |hosted| {
        let (Run { id, state, .. }, mut world) = (hosted.run(), process.world.lock());
        world.tally.host_steps += 1;
        if world.one_in(6) {
            world.edit(&(id.clone(), String::new()));
        }
        let phase = hosted.workflow().phase(state, state.focus());
        let roles = hosted.workflow().roles().into_iter();
        let role = phase.and_then(|phase| phase.role()).filter(|_| !world.one_in(8));
        let role = role.or_else(|| world.chance.choice(Vec::from_iter(roles)));
        let open = state.hosting.delegation.as_ref().filter(|_| !world.one_in(8));
        let request = ToolRequest {
            call: open.map_or_else(|| world.chance.u64(..).to_string(), |open| open.call.clone()),
            tool: Tool::Subagents(Vec::from_iter(role.map(str::to_owned))),
            alone: !world.one_in(8),
            elsewhere: false,
        };
        let reply = match world.chance.u8(..8) {
            0 => Err("overloaded".to_owned()),
            1 | 2 => Ok("S: blocking".to_owned()),
            _ => Ok("S: clean".to_owned()),
        };
        let results = vec![SubagentResult {
            authors: Vec::new(),
            reply,
        }];
        match world.chance.u8(..20) {
            0 => HostStep::Bind("a person".into(), None),
            1 => HostStep::Refresh,
            2 => HostStep::Submit(request.call, "S: clean".into()),
            roll if roll == 3 || state.stage == Stage::Ready => HostStep::End,
            // The host may have missed the call's start.
            roll if roll == 4 || open.is_some() => {
                HostStep::Result(request, "input".into(), ToolResult { results, usage: None })
            }
            _ => HostStep::Request(request, "input".into()),
        }
    })
    .await
}

async fn take(
    engine: &Engine,
    process: &Process,
    run: Run,
    choose: impl FnOnce(&Hosted<Files>) -> HostStep,
) -> Result<()> {
    let files = Files(process.clone(), (run.id.clone(), String::new()), engine.clone());
    let mut hosted = Hosted::new(engine, run, files).await?;
    match hosted.take(&choose(&hosted)).await {
        Ok(_) | Err(Error::Refused(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
