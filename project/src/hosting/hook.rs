//! Answers a conversation's hook events, independently of the host.

use std::path::PathBuf;

use gatefold::internal::HostStep;
use gatefold_adapters::Checkout;
use gatefold_adapters::hosts::{Answer, Bindings, Happening, Host, Message, OpenCall, ToolCall};
use gatefold_core::Conversation;
use gatefold_modes::mode_names;

use super::calls::{classify, other_call};
use super::run::HostedRun;
use super::slash::CommandLine;
use super::tools::NO_RUN;
use super::{slash, user};
use crate::Result;
use crate::context::{Person, ProjectOptions, UnopenedProject};
use crate::text::{SLASH_COMMAND, printable};

/// Answers one hook event. Errors become answers, since a host allows a call whose hook fails.
pub async fn answer_hook(
    host: Host,
    message: Message,
    options: &ProjectOptions,
    cli: &dyn CommandLine,
) -> Answer {
    // Do nothing inside a driven run's call, whose agent may also have the plugin installed.
    let Ok(person) = Person::identify(None) else {
        return Answer::default();
    };
    let Message {
        session: conversation,
        folder,
        mut happening,
        ..
    } = message;
    if let Happening::Call(call) | Happening::Result(call, _) = &mut happening {
        classify(cli, call);
    }
    let conversation = Conversation {
        host: host.name().to_owned(),
        session: conversation,
    };
    let (blocks, is_result) = match &happening {
        Happening::Call(call) => (call.tool.is_some(), false),
        Happening::Execute { .. } => (true, false),
        Happening::Typed(typed) => (slash::split(typed).is_some(), false),
        other => (
            false,
            matches!(other, Happening::Result(..) | Happening::Notified(..)),
        ),
    };
    let mut answer = Answer::default();
    match hear(person, conversation, folder, happening, options, cli).await {
        Ok(heard) => answer = heard,
        Err(error) if blocks => answer.block = Some(format!("Gatefold: {}", error.describe())),
        Err(error) if is_result => {
            let words = error.describe();
            answer.instructions = Some(format!(
                "Gatefold may not have recorded this result: {words}\nTell the user, and stop."
            ));
        }
        Err(error) => answer.notice = Some(format!("Gatefold: {}", error.describe())),
    }
    // Hosts show these on a terminal.
    for text in [&mut answer.block, &mut answer.notice].into_iter().flatten() {
        *text = printable(text);
    }
    answer
}

/// The checkout in which the conversation has a run, or else the one it works in, and whether it has a run.
fn find_checkout(conversation: &str, folder: Option<PathBuf>) -> Option<(Checkout, bool)> {
    // Claude Code's `cwd` follows its shell, so try the project folder too.
    let mut folders: Vec<_> = folder
        .into_iter()
        .chain(std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from))
        .collect();
    folders.push(".".into());
    let mut folders: Vec<_> = folders
        .into_iter()
        .flat_map(|folder| folder.canonicalize())
        .collect();
    folders.dedup();
    let mut first = None;
    for checkout in folders.iter().flat_map(|folder| Checkout::discover(folder)) {
        if Bindings::of(&checkout).has(conversation) {
            return Some((checkout, true));
        }
        first.get_or_insert(checkout);
    }
    first.map(|checkout| (checkout, false))
}

async fn hear(
    person: Person,
    conversation: Conversation,
    folder: Option<PathBuf>,
    happening: Happening,
    options: &ProjectOptions,
    cli: &dyn CommandLine,
) -> Result<Answer> {
    let mut answer = Answer::default();
    let Some((checkout, is_bound)) = find_checkout(&conversation.session, folder) else {
        return Ok(answer);
    };
    let bindings = Bindings::of(&checkout);
    if let Happening::Typed(typed) = &happening
        && let Some((mode, words)) = slash::split(typed)
    {
        let project = options.locate_at(checkout.clone())?;
        // `/workflow-NAME` is ours only if NAME is a mode.
        if mode.map_or(Ok(true), |mode| {
            project
                .settings()
                .map(|settings| mode_names(&settings.mode_folders).contains(mode))
        })? {
            return user::obey(
                project,
                &person,
                conversation,
                slash::parse(cli, mode, words, is_bound)?,
            )
            .await;
        }
    }
    if !is_bound {
        match happening {
            Happening::Began { cleared: true } => answer.notice = left_behind(&bindings),
            Happening::Execute { .. } => answer.block = Some(NO_RUN.into()),
            _ => {}
        }
        return Ok(answer);
    }
    let store = bindings
        .get(&conversation.session)
        .ok()
        .and_then(|binding| binding.store);
    let project = ProjectOptions {
        store,
        ..options.clone()
    }
    .locate_at(checkout)?;
    let flag = project.store.flag.clone();
    let hook = Hook {
        project,
        person,
        bindings,
        conversation: conversation.session,
    };
    let way_out = format!("try again, or have the user type /{SLASH_COMMAND} leave");
    hook.hear(happening)
        .await
        .map_err(|error| error.with_store_flag(flag.as_deref()).then(&way_out))
}

/// A notice that lists the bound runs. A cleared conversation gets a new id, so its earlier run is unknown.
fn left_behind(bindings: &Bindings) -> Option<String> {
    let told = |run| {
        format!(
            "Gatefold run {run} is not bound to this conversation. To go on with it here: /{SLASH_COMMAND} resume {run}"
        )
    };
    let lines: Vec<_> = bindings
        .all()
        .into_iter()
        .map(|binding| told(binding.run))
        .collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A hook of a conversation that has a run.
struct Hook {
    /// Unopened, since most hook events need no store.
    project: UnopenedProject,
    person: Person,
    bindings: Bindings,
    conversation: String,
}

impl Hook {
    async fn hear(&self, happening: Happening) -> Result<Answer> {
        let mut answer = Answer::default();
        let mut turn = self.bindings.turn(&self.conversation)?;
        match &happening {
            Happening::Call(call) if call.tool.is_none() => return Ok(other_call(call, &mut turn)),
            Happening::Backgrounded(call) => turn.begin(call, OpenCall::Background),
            Happening::Ended(call)
            | Happening::Notified(call, _)
            | Happening::Result(ToolCall { id: call, .. }, _) => turn.end(call),
            Happening::TurnEnded | Happening::Stopping { will_wake: true } => turn.end_all(true),
            Happening::Began { .. } | Happening::Stopping { .. } => turn.end_all(false),
            // The host sends no end event for a turn that the user interrupted.
            Happening::Typed(_) => turn.end_all(true),
            _ => {}
        }
        if matches!(
            happening,
            Happening::Backgrounded(_) | Happening::Ended(_) | Happening::TurnEnded | Happening::Nothing
        ) {
            return Ok(answer);
        }
        let Some(mut hosted) = HostedRun::bound(&self.project, &self.conversation).await? else {
            if !matches!(happening, Happening::Call(_)) {
                answer.footer = Some(String::new());
            }
            answer.block = matches!(happening, Happening::Execute { .. }).then(|| NO_RUN.into());
            return Ok(answer);
        };
        match happening {
            Happening::Call(call) => return hosted.call(call, &mut turn).await,
            Happening::SubagentBegan(role) => {
                answer.instructions = hosted.is_calling(&role).then(|| hosted.task());
                return Ok(answer);
            }
            Happening::Result(call, result) => answer.instructions = hosted.result(&call, result).await?,
            // Ignore unknown ids: a subagent that was continued by a message has an id that the run never
            // allowed.
            Happening::Notified(id, result) if hosted.state().hosting.is_open(&id) => {
                let call = ToolCall {
                    id,
                    ..ToolCall::default()
                };
                answer.instructions = hosted.result(&call, result).await?;
            }
            Happening::Began { .. } | Happening::Compacted => {
                hosted.take(HostStep::Refresh).await?;
                answer.instructions = Some(hosted.briefing().await?);
            }
            Happening::Typed(typed) if hosted.take_answer(&self.person, &typed).await? => {
                answer.instructions = Some(hosted.next_step().await?)
            }
            Happening::Stopping { will_wake: false } => answer.block = hosted.nudge(&mut turn).await?,
            Happening::Execute { call, tool, input } => {
                // The tool may wait a long time, so release the lock for other hooks.
                drop(turn);
                match hosted.use_tool(&tool, call, &input).await? {
                    Ok(told) => answer.instructions = Some(told),
                    Err(told) => answer.block = Some(told),
                }
                answer.footer = Some(hosted.footer());
                if hosted.state().is_hosted() {
                    answer.notice = hosted
                        .notice(&mut self.bindings.turn(&self.conversation)?)
                        .await?;
                }
                return Ok(answer);
            }
            _ => {}
        }
        answer.notice = hosted.notice(&mut turn).await?;
        answer.footer = Some(hosted.footer());
        Ok(answer)
    }
}
