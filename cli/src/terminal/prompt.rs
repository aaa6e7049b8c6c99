//! Asking the person at the terminal, while watching for a response from anywhere else.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gatefold::internal::{Run, WaitSelector};
use gatefold::{Clock, SystemClock};
use gatefold_core::{Response, WaitKind, outcome};
use gatefold_project::Result;
use gatefold_project::context::{Person, Project};
use gatefold_project::ops::respond::{RespondRequest, respond};
use gatefold_project::views::status::StatusView;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::oneshot;

use crate::terminal::line_editor::{Ending, read};
use crate::terminal::output;

const END_BRACKETED_PASTE: &str = "\x1b[?2004l";

type Reply = Option<(Response, Option<String>)>;

pub(crate) struct Prompter {
    person: Person,
    /// A pending read of stdin. It cannot be cancelled, so the next question reuses it.
    reading: Option<oneshot::Receiver<Option<String>>>,
    /// Whether the read goes on up to an empty line. It may change while a read is pending.
    wants_paragraph: Arc<AtomicBool>,
    /// The terminal's settings before the line editor changed them.
    settings: Option<Termios>,
}

impl Prompter {
    pub(crate) fn at_terminal() -> Option<Self> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        Some(Self {
            person: Person::identify(None).ok()?,
            reading: None,
            wants_paragraph: Arc::default(),
            settings: tcgetattr(io::stdin()).ok(),
        })
    }

    /// Returns whether the run can go on. It cannot if the person leaves it for later.
    pub(crate) async fn ask(&mut self, project: &Project, run: &Run, view: &StatusView) -> Result<bool> {
        // Spending more is left to an explicit `extend`.
        let Some(wait) = view
            .waiting
            .iter()
            .find(|wait| !matches!(wait.kind, WaitKind::Budget | WaitKind::ItemBudget))
        else {
            return Ok(false);
        };
        output::remark(&format!("\n{}", wait.to_text()));
        // Discard keys that were pressed before the question was shown.
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
        let deadline = run.state.waits.values().filter_map(|wait| wait.deadline).min();
        let reply = tokio::select! {
            reply = self.reply(wait.kind, &wait.choices) => reply,
            appended = project.engine.appended(&run.id, run.head.seq) => {
                output::remark("");
                return Ok(appended.map(|()| true)?);
            }
            () = SystemClock.sleep_until(deadline.unwrap_or_default()), if deadline.is_some() => {
                output::remark("");
                return Ok(true);
            }
        };
        let Some((response, text)) = reply else {
            return Ok(false);
        };
        let request = RespondRequest {
            selector: WaitSelector::Id(wait.id),
            response,
            text,
        };
        respond(project, &self.person, run, request).await?;
        Ok(true)
    }

    async fn reply(&mut self, kind: WaitKind, choices: &[String]) -> Reply {
        let decide = |name: &str| Response::Decide {
            outcome: name.to_owned(),
        };
        if kind == WaitKind::Question {
            output::remark(
                "Type your answer, and end it with an empty line. With no answer, it is left for later.",
            );
            self.wants_paragraph.store(true, Relaxed);
            let answer = self.line("> ").await?;
            return Some((Response::Answer, Some(answer.trim_end().to_owned())));
        }
        self.wants_paragraph.store(false, Relaxed);
        let question = match kind {
            WaitKind::Approval => ["Approve? yes, no".to_owned()]
                .iter()
                .chain(choices)
                .cloned()
                .collect::<Vec<_>>()
                .join(", "),
            WaitKind::Exhausted => "How many more rounds? A number".to_owned(),
            WaitKind::Protected => "Approve these changes? yes".to_owned(),
            WaitKind::Checkpoint => "Go on? yes".to_owned(),
            _ => "Try it again? yes".to_owned(),
        };
        loop {
            let typed = self.line(&format!("{question}, or Enter for later: ")).await?;
            let word = typed.trim().to_lowercase();
            let rounds = typed.trim().parse().unwrap_or(0);
            let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&word));
            return Some(match (kind, word.as_str(), chosen) {
                (_, _, Some(choice)) => (decide(choice), None),
                (WaitKind::Approval | WaitKind::Checkpoint | WaitKind::Protected, "y" | "yes", _) => {
                    (decide(outcome::APPROVED), None)
                }
                (WaitKind::Approval, "n" | "no", _) => {
                    (decide(outcome::REJECTED), Some(self.line("Why? ").await?))
                }
                (WaitKind::Exhausted, ..) if rounds > 0 => (Response::Extend { rounds }, None),
                (_, "y" | "yes", _) if Response::Retry.fits(kind) => (Response::Retry, None),
                (_, "n" | "no" | "0", _) => return None,
                _ => continue,
            });
        }
    }

    /// None for an empty line or the end of the input.
    async fn line(&mut self, prompt: &str) -> Option<String> {
        if self.reading.is_some() {
            let _ = write!(io::stderr(), "{prompt}");
        }
        let reading = self.reading.get_or_insert_with(|| {
            let (send, line) = oneshot::channel();
            let prompt = prompt.to_owned();
            let ending = Ending(self.wants_paragraph.clone());
            std::thread::spawn(move || send.send(read(&prompt, ending)));
            line
        });
        let line = reading.await.ok().flatten();
        self.reading = None;
        line.filter(|line| !line.trim().is_empty())
    }
}

impl Drop for Prompter {
    /// A question that was answered elsewhere leaves its read pending, with the terminal in raw mode.
    fn drop(&mut self) {
        if let (Some(_), Some(settings)) = (&self.reading, &self.settings) {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, settings);
            let _ = write!(io::stderr(), "{END_BRACKETED_PASTE}");
        }
    }
}
