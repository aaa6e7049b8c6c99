//! From what has happened in a conversation to what its hook answers, for no host in particular.

use std::path::PathBuf;

use gatefold::HostStep;
use gatefold_adapters::Project;
use gatefold_adapters::hosts::{Answer, Bindings, Happening, Host, Message, OpenCall, ToolCall};
use gatefold_core::Conversation;
use gatefold_modes::mode_names;

use super::calls::{other_call, tool_of};
use super::slash::{self, COMMAND};
use super::tools::NO_RUN;
use super::{Seat, person};
use crate::Options;
use crate::failure::Failure;
use crate::output::printable;
use crate::session::Session;

/// It never fails, since a host lets a call through when its hook does.
pub(crate) async fn answer(host: Host, message: Message, options: &Options) -> Answer {
    let Message { session: conversation, folder, happening, .. } = message;
    let (blocks, is_result) = match &happening {
        Happening::Call(call) => (tool_of(call).is_some(), false),
        Happening::Execute { .. } => (true, false),
        Happening::Typed(typed) => (slash::split(typed).is_some(), false),
        other => (false, matches!(other, Happening::Result(..) | Happening::Notified(..))),
    };
    let mut answer = Answer::default();
    match hear(host, conversation, folder, happening, options).await {
        Ok(heard) => answer = heard,
        Err(failure) if blocks => answer.block = Some(format!("Gatefold: {}", failure.in_words())),
        Err(failure) if is_result => {
            let words = failure.in_words();
            answer.instructions = Some(format!(
                "Gatefold may not have recorded this result: {words}\nTell the user, and stop."
            ));
        }
        Err(failure) => answer.notice = Some(format!("Gatefold: {}", failure.in_words())),
    }
    // Hosts show these on a terminal.
    for text in [&mut answer.block, &mut answer.notice].into_iter().flatten() {
        *text = printable(text);
    }
    answer
}

/// The project in which the conversation has a run, or else the one that it works in.
fn find_project(conversation: &str, folder: Option<PathBuf>) -> Option<(Project, bool)> {
    // Claude Code's folder follows its shell's.
    let mut folders: Vec<_> =
        folder.into_iter().chain(std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from)).collect();
    folders.push(".".into());
    let mut folders: Vec<_> = folders.into_iter().flat_map(|folder| folder.canonicalize()).collect();
    folders.dedup();
    let mut first = None;
    for project in folders.iter().flat_map(|folder| Project::discover(folder)) {
        if Bindings::of(&project).has(conversation) {
            return Some((project, true));
        }
        first.get_or_insert(project);
    }
    first.map(|project| (project, false))
}

async fn hear(
    host: Host,
    conversation: String,
    folder: Option<PathBuf>,
    happening: Happening,
    options: &Options,
) -> Result<Answer, Failure> {
    let mut answer = Answer::default();
    let Some((project, is_bound)) = find_project(&conversation, folder) else { return Ok(answer) };
    let bindings = Bindings::of(&project);
    if let Happening::Typed(typed) = &happening
        && let Some((mode, words)) = slash::split(typed)
    {
        let session = Session::at(project.clone(), options)?;
        // Any other is somebody else's command.
        if mode.map_or(Ok(true), |mode| {
            session.config().map(|config| mode_names(&config.mode_folders).contains(mode))
        })? {
            let conversation = Conversation { host: host.name().to_owned(), session: conversation };
            return person::obey(session, conversation, slash::parse(mode, words, is_bound)?).await;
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
    let hook = Hook { session: Session::at(project, &Options::default())?, bindings, conversation };
    let way_out = format!("try again, or have the user type /{COMMAND} leave");
    hook.hear(happening).await.map_err(|failure| failure.then(&way_out))
}

/// A cleared conversation gets a new id, and nothing says which one it had.
fn left_behind(bindings: &Bindings) -> Option<String> {
    let told = |run| {
        format!(
            "Gatefold run {run} is not bound to this conversation. To go on with it here: /{COMMAND} resume {run}"
        )
    };
    let lines: Vec<_> = bindings.all().into_iter().map(|binding| told(binding.run)).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A hook of a conversation that has a run.
struct Hook {
    /// Not open, since most calls need no store.
    session: Session,
    bindings: Bindings,
    conversation: String,
}

impl Hook {
    async fn hear(&self, happening: Happening) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let mut turn = self.bindings.turn(&self.conversation)?;
        match &happening {
            Happening::Call(call) if tool_of(call).is_none() => return Ok(other_call(call, &mut turn)),
            Happening::Backgrounded(call) => turn.begin(call, OpenCall::Background),
            Happening::Ended(call)
            | Happening::Notified(call, _)
            | Happening::Result(ToolCall { id: call, .. }, _) => turn.end(call),
            Happening::TurnEnded | Happening::Stopping { will_wake: true } => turn.end_all(true),
            Happening::Began { .. } | Happening::Stopping { .. } => turn.end_all(false),
            // A turn that the user interrupted has had no other end.
            Happening::Typed(_) => turn.end_all(true),
            _ => {}
        }
        if matches!(
            happening,
            Happening::Backgrounded(_) | Happening::Ended(_) | Happening::TurnEnded | Happening::Nothing
        ) {
            return Ok(answer);
        }
        let Some(mut seat) = Seat::bound(&self.session, &self.conversation).await? else {
            answer.footer = Some(String::new()).filter(|_| !matches!(happening, Happening::Call(_)));
            answer.block = matches!(happening, Happening::Execute { .. }).then(|| NO_RUN.into());
            return Ok(answer);
        };
        match happening {
            Happening::Call(call) => return seat.call(call, &mut turn).await,
            Happening::SubagentBegan(role) => {
                answer.instructions = seat.is_calling(&role).then(|| seat.task());
                return Ok(answer);
            }
            Happening::Result(call, result) => answer.instructions = seat.result(&call, result).await?,
            // A subagent that was continued by a message has an id that the run never allowed.
            Happening::Notified(id, result) if seat.state().hosting.is_open(&id) => {
                let mut call = ToolCall::default();
                call.id = id;
                answer.instructions = seat.result(&call, result).await?;
            }
            Happening::Began { .. } | Happening::Compacted => {
                seat.take(HostStep::Refresh).await?;
                answer.instructions = Some(seat.briefing().await?);
            }
            Happening::Typed(typed) if seat.take_answer(&typed).await? => {
                answer.instructions = Some(seat.next_step().await?)
            }
            Happening::Stopping { will_wake: false } => answer.block = seat.nudge(&mut turn).await?,
            Happening::Execute { call, tool, input } => {
                // It may wait a good while, and other hooks must not.
                drop(turn);
                match seat.use_tool(&tool, call, &input).await? {
                    Ok(told) => answer.instructions = Some(told),
                    Err(told) => answer.block = Some(told),
                }
                answer.footer = Some(seat.footer());
                if seat.state().is_hosted() {
                    answer.notice = seat.notice(&mut self.bindings.turn(&self.conversation)?).await?;
                }
                return Ok(answer);
            }
            _ => {}
        }
        (answer.notice, answer.footer) = (seat.notice(&mut turn).await?, Some(seat.footer()));
        Ok(answer)
    }
}
