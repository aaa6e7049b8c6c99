//! What only the user does in a conversation: starting, resuming, steering and leaving a run.

use gatefold::HostStep;
use gatefold_adapters::hosts::{Answer, Binding, Bindings};
use gatefold_core::{Conversation, Observation, Refusal, Response, RunId, Stage, Texts, WaitKind};

use super::Seat;
use super::slash::{COMMAND, Slash, Steering};
use crate::commands::respond::{masked, meant_waits, record};
use crate::failure::Failure;
use crate::foreground::reserve;
use crate::session::Session;
use crate::starting::Starting;
use crate::summary::Summary;

/// `session` is not open yet.
pub(crate) async fn start(
    session: Session,
    starting: &Starting,
    conversation: Conversation,
) -> Result<Seat, Failure> {
    check_hostable(&session, &conversation)?;
    let mut draft = starting.draft(&session, &session.config()?, &[])?;
    let (session, _claim) = draft.place(session).await?;
    let id = draft.new.id.clone();
    // No process stands for a hosted run, so it cannot hold the checkout. It can at least stay out of a driver's way.
    reserve(&session.project, &draft.new.workflow, &id)?;
    draft.new.host = Some((session.person(None), conversation.clone()));
    draft.save_setup(&session)?;
    session.engine.start(draft.new).await?;
    bind(Seat::of(session, &id).await?, conversation).await
}

/// Binds a run that exists, whoever had it.
pub(crate) async fn resume(
    session: Session,
    id: &RunId,
    conversation: Conversation,
) -> Result<Seat, Failure> {
    check_hostable(&session, &conversation)?;
    let seat = Seat::of(session, id).await?;
    if let Stage::Ended(end) = seat.state().stage {
        return Err(Failure::refused(Refusal::Ended(end), "start a new run"));
    }
    let root = seat.setup.root(&seat.session, id);
    if root != seat.session.project.root() {
        return Err(Failure::refused(
            format!("run {id} works in {}", root.display()),
            "start your agent there, and resume it again",
        ));
    }
    if !seat.state().is_hosted() {
        // It fails while a driver is at work.
        seat.session.engine.store().lease(id).await?;
        reserve(&seat.session.project, seat.hosted.workflow(), id)?;
    }
    bind(seat, conversation).await
}

fn check_hostable(session: &Session, conversation: &Conversation) -> Result<(), Failure> {
    if session.database.is_some() {
        return Err(Failure::usage(
            "a hosted run needs a local store, which each of the host's hooks can open at once",
            "leave out --store and GATEFOLD_STORE; `export` and `import` bring the run into the database afterwards",
        ));
    }
    conversation.check().map_err(|refusal| Failure::usage(refusal, "have the host give one"))
}

async fn bind(mut seat: Seat, conversation: Conversation) -> Result<Seat, Failure> {
    let (session, run) = (seat.session.clone(), seat.run().id.clone());
    let bindings = Bindings::of(&session.project);
    if bindings
        .get(&conversation.session)
        .is_ok_and(|earlier| earlier.run != run && earlier.store == session.named_store())
    {
        set_aside(Seat::bound_in(&session, &conversation.session).await).await;
    }
    bindings.put(&Binding { session: conversation.session.clone(), run, store: session.named_store() })?;
    seat.take(HostStep::Bind(session.person(None), Some(conversation))).await?;
    Ok(seat)
}

/// Has the log say that the run has lost its conversation. Leaving must work even if the log is out of reach.
async fn set_aside(seat: Result<Option<Seat>, Failure>) {
    if let Ok(Some(mut seat)) = seat {
        let _ = seat.take(HostStep::Bind(seat.session.person(None), None)).await;
    }
}

/// An answer that blocks is all for the user, and the model is not called.
pub(super) async fn obey(
    session: Session,
    conversation: Conversation,
    slash: Slash,
) -> Result<Answer, Failure> {
    let mut answer = Answer::default();
    let (bindings, id) = (Bindings::of(&session.project), conversation.session.clone());
    let before = bindings.all();
    let (seat, told) = match slash {
        Slash::Start(starting) => (start(session, &starting, conversation).await?, None),
        Slash::Resume { run, mode } => {
            let session = session.with_store_if_any().await?;
            let run = match run.or_else(|| Some(bindings.get(&id).ok()?.run.to_string())) {
                Some(given) => session.find(&given).await,
                None => {
                    session
                        .latest_unfinished(|state| mode.as_ref().is_none_or(|mode| *mode == state.mode))
                        .await
                }
            };
            let help = format!("if that was a goal, type /{COMMAND} start MODE GOAL");
            (resume(session, &run.map_err(|failure| failure.also(&help))?, conversation).await?, None)
        }
        Slash::Leave => {
            set_aside(Seat::bound(&session, &id).await).await;
            bindings.release(&id)?;
            answer.block =
                Some(format!("This conversation has no run now. /{COMMAND} resume takes one up again."));
            answer.footer = Some(String::new());
            return Ok(answer);
        }
        Slash::Steer(steering) => {
            let none = || {
                Failure::refused(
                    "this conversation has no run",
                    format!("type /{COMMAND} resume, or /{COMMAND}-MODE GOAL"),
                )
            };
            let mut seat = Seat::bound(&session, &id).await?.ok_or_else(none)?;
            let told = seat.steer(steering).await?;
            (seat, told)
        }
    };
    answer.footer = Some(seat.footer());
    match told {
        Some(told) => answer.block = Some(told),
        None => {
            answer.instructions = Some(seat.briefing().await?);
            let displaced =
                before.iter().filter_map(|was| match (was.session == id, was.run == seat.run().id) {
                    (true, false) => Some(format!(
                        "Run {0} is set aside. /{COMMAND} resume {0} takes it up again.",
                        was.run
                    )),
                    (false, true) => Some(format!("Run {} has left the conversation that had it.", was.run)),
                    _ => None,
                });
            let waits = if bindings.has(&id) { seat.notice(&mut bindings.turn(&id)?).await? } else { None };
            answer.notice = displaced.chain(waits).reduce(|above, line| format!("{above}\n{line}"));
        }
    }
    Ok(answer)
}

impl Seat {
    /// Returns what to tell the user, if the parent has nothing to do about it.
    async fn steer(&mut self, steering: Steering) -> Result<Option<String>, Failure> {
        self.take(HostStep::Refresh).await?;
        let (by, mut texts) = (self.session.person(None), Texts::default());
        let is_for_user = matches!(steering, Steering::Status | Steering::Cancel);
        let observation = match steering {
            Steering::Status => None,
            Steering::Respond(Response::Retry, _) if self.state().stage == Stage::Ready => {
                Some(Observation::ReopenRequested { by })
            }
            Steering::Respond(response, text) => self.respond(response, text).await.map(|()| None)?,
            Steering::RaiseBudget(more) => Some(Observation::BudgetRaised { by, more }),
            Steering::Tell(text) => Some(Observation::Told {
                by,
                text: texts.add(masked(&self.session, self.run(), &text).await?),
            }),
            Steering::Cancel => Some(Observation::CancelRequested { by }),
        };
        if let Some(observation) = observation {
            self.session.engine.submit(&self.run().id, &observation, texts).await?;
        }
        self.reload().await?;
        Ok(if is_for_user {
            Some(Summary::load(&self.session, &self.run().id).await?.to_text())
        } else {
            None
        })
    }

    async fn respond(&self, response: Response, text: Option<String>) -> Result<(), Failure> {
        let help = format!("see what it waits for with /{COMMAND} status");
        let waits = meant_waits(self.run(), &response).map_err(|cause| Failure::refused(cause, &help))?;
        let recorded =
            record(&self.session, self.run(), &waits, self.session.person(None), response, text).await;
        recorded.map(drop).map_err(|failure| failure.or_next(help))
    }

    /// A plain message answers an open question, and does nothing else. Returns whether it did.
    pub(super) async fn take_answer(&mut self, typed: &str) -> Result<bool, Failure> {
        let is_asked = self.state().waits.values().any(|wait| wait.kind == WaitKind::Question);
        let is_command = typed
            .trim_start()
            .strip_prefix('/')
            .is_some_and(|rest| !rest.split_whitespace().next().unwrap_or_default().contains('/'));
        if !is_asked || is_command || typed.trim().is_empty() {
            return Ok(false);
        }
        self.respond(Response::Answer, Some(typed.to_owned())).await?;
        self.reload().await.map(|()| true)
    }
}
