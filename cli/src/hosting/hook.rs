//! From what has happened in a conversation to what its hook answers, for no host in particular.

use std::path::PathBuf;

use gatefold::HostStep;
use gatefold::machine::{Conversation, Decision, Objection, Stage, Tool, ToolRequest};
use gatefold::modes::mode_names;
use gatefold_adapters::Project;
use gatefold_adapters::hosts::{
    Answer, Bindings, ChildResult, Happening, Host, Message, OpenCall, ToolCall, Turn,
};

use super::slash::{self, COMMAND};
use super::tools::NO_RUN;
use super::{Seat, person, shell};
use crate::Options;
use crate::failure::Failure;
use crate::output::printable;
use crate::session::Session;

/// How often a parent that stops in mid-phase is sent back to one step.
const NUDGES: u32 = 3;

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

fn tool_of(call: &ToolCall) -> Option<Tool> {
    match call.tool.clone().or_else(|| shell::tool_in(call.command.as_ref()?)) {
        Some(Tool::Transition) if call.by_subagent => Some(Tool::SubagentTransition),
        tool => tool,
    }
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

fn is_tracked(call: &ToolCall) -> bool {
    call.alone.is_none() && !call.by_subagent && call.tool != Some(Tool::Launch)
}

/// Where the host hides a turn's calls, a transition that came first has been let through, so the later call yields.
fn crowding(call: &ToolCall, turn: &Turn) -> Option<String> {
    let is_crowding = is_tracked(call) && turn.beside(&call.id).any(|open| open == OpenCall::Sole);
    is_crowding.then(|| {
        format!("Refused: {}, and one is under way. Make this call once it has ended.", Objection::NotAlone)
    })
}

fn other_call(call: &ToolCall, turn: &mut Turn) -> Answer {
    let mut answer = Answer::default();
    answer.block = crowding(call, turn);
    answer.input = call.rewritten.clone().filter(|_| answer.block.is_none());
    if is_tracked(call) && answer.block.is_none() {
        turn.begin(&call.id, OpenCall::Plain);
    }
    answer
}

impl Seat {
    fn request(&self, call: &ToolCall, alone: bool) -> (ToolRequest, String) {
        let root = self.session.project.root();
        let is_outside =
            |folder: &PathBuf| !root.join(folder).canonicalize().is_ok_and(|folder| folder.starts_with(root));
        let elsewhere = call.isolated || call.folders.iter().any(is_outside);
        let tool = tool_of(call).unwrap_or(Tool::Subagents(Vec::new()));
        (
            ToolRequest { call: call.id.clone(), tool, alone, elsewhere },
            self.setup.secrets().mask(&call.input.to_string()).into_owned(),
        )
    }

    async fn call(&mut self, call: ToolCall, turn: &mut Turn) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        answer.block = crowding(&call, turn);
        if answer.block.is_some() {
            return Ok(answer);
        }
        let (request, input) =
            self.request(&call, call.alone.unwrap_or_else(|| turn.beside(&call.id).next().is_none()));
        let is_transition = request.tool == Tool::Transition;
        let taken = self.take(HostStep::Request(request, input)).await?;
        if let Some(objection) = taken.objection() {
            let next = if call.by_subagent { String::new() } else { self.next_step().await? };
            answer.block = Some(format!("Refused: {objection}.\n{next}"));
            return Ok(answer);
        }
        if is_tracked(&call) {
            let is_review = taken.has(|decision| matches!(decision, Decision::CallDelegated { .. }))
                && self
                    .hosted
                    .workflow()
                    .phase(self.state(), self.state().focus())
                    .is_some_and(|phase| phase.gate().is_some());
            turn.begin(&call.id, if is_transition || is_review { OpenCall::Sole } else { OpenCall::Plain });
        }
        answer.input = call.rewritten;
        Ok(answer)
    }

    /// None for a repeat.
    async fn result(&mut self, call: &ToolCall, result: ChildResult) -> Result<Option<String>, Failure> {
        let (request, input) = self.request(call, call.alone.unwrap_or(true));
        let result = result.fetch(&self.setup.limits, &self.setup.secrets());
        let taken = self.take(HostStep::Result(request, input, result)).await?;
        if taken.0.is_empty() { Ok(None) } else { self.after(&taken).await.map(Some) }
    }

    fn is_calling(&self, role: &str) -> bool {
        let phase = self
            .state()
            .hosting
            .delegation
            .as_ref()
            .and_then(|open| self.hosted.workflow().phase(self.state(), &open.attempt.at));
        phase.and_then(|phase| phase.role()).is_some_and(|its| its.eq_ignore_ascii_case(role))
    }

    /// The next step, unless the run waits for a person or the parent has been told often enough.
    async fn nudge(&mut self, turn: &mut Turn) -> Result<Option<String>, Failure> {
        self.take(HostStep::Refresh).await?;
        let state = self.state();
        let has_work = matches!(state.stage, Stage::Active | Stage::Ready) && state.waits.is_empty();
        if !has_work || turn.count_stop(format!("{} {:?}", state.focus(), state.stage)) > NUDGES {
            return Ok(None);
        }
        Ok(Some(format!(
            "The run is not over, so go on unless the user has told you to stop.\n{}",
            self.next_step().await?
        )))
    }
}
