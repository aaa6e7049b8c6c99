//! The steps of a trace, in plain words.

use std::fmt;

use serde::Serialize;

/// One thing that happens to a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The phase's path, with its items.
    pub phase: String,
    #[serde(flatten)]
    pub happening: Happening,
    /// The files change during this step.
    pub changes_files: bool,
}

/// What happens in a [`Step`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "happens", content = "with", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Happening {
    /// An uneventful step: a phase begins, or a delay ends.
    GoesOn,
    Skipped,
    TemplateFails,
    FansOut(usize),
    /// With this verdict, if the phase has a gate.
    Replies(Option<String>),
    RepliesUnreadably,
    Exits(i32),
    /// Somebody edits the files while the command runs.
    ExitsAfterEdit(i32),
    /// Somebody edits the files while an agent without write tools is at work.
    RepliesAfterEdit,
    /// Somebody edits the files and undoes that while a command runs, and it exits with 0.
    PassesAfterUndoneEdit,
    /// Somebody edits the files while a command with write tools runs, and it exits with 0.
    PassesAfterOutsideEdit,
    /// The run has changed a protected file, so a call that publishes waits for a person.
    HeldForApproval,
    Fails,
    TimesOut,
    NeedsLogin,
    RateLimited,
    /// The run is stopped or crashes during the call, and is resumed.
    Interrupted,
    /// A command with `poll` asks to be run again later.
    HasNoAnswerYet,
    Commits,
    CommitFails,
    /// A check does not pass on the commit's files alone.
    CommitFailsItsCheck,
    /// The branch's tip, or a part's change, is merged into the files.
    Merges,
    Conflicts,
    MergeFails,
    DeadlinePasses,
    /// Somebody works on the files.
    Edited,
    Decided(String),
    Answered,
    Extended,
    Retried,
    Settled(String),
    Cancelled,
}

impl Happening {
    /// Whether it is a response that the mode itself asks of a person.
    pub(crate) fn is_asked_for(&self) -> bool {
        matches!(self, Self::Decided(_) | Self::Answered)
    }

    /// Whether it comes from outside the mode, as it can any number of times.
    pub(crate) fn is_intervention(&self) -> bool {
        matches!(
            self,
            Self::Edited
                | Self::ExitsAfterEdit(_)
                | Self::RepliesAfterEdit
                | Self::PassesAfterUndoneEdit
                | Self::PassesAfterOutsideEdit
                | Self::HeldForApproval
                | Self::Extended
                | Self::Retried
                | Self::Interrupted
                | Self::HasNoAnswerYet
        )
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match &self.happening {
            Happening::GoesOn => "it goes on".into(),
            Happening::Skipped => "its condition is false, so it is skipped".into(),
            Happening::TemplateFails => "one of its templates fails".into(),
            Happening::FansOut(1) => "it has 1 item".into(),
            Happening::FansOut(parts) => format!("it has {parts} items"),
            Happening::Replies(None) => "the agent replies".into(),
            Happening::Replies(Some(verdict)) => format!("the agent says `{verdict}`"),
            Happening::RepliesUnreadably => "the agent gives no verdict".into(),
            Happening::Exits(status) => format!("the command exits with {status}"),
            Happening::ExitsAfterEdit(status) => {
                return write!(
                    f,
                    "{}: the files change while the command runs, and it exits with {status}",
                    self.phase
                );
            }
            Happening::RepliesAfterEdit => {
                return write!(
                    f,
                    "{}: somebody edits the files while the agent reads, and it replies",
                    self.phase
                );
            }
            Happening::PassesAfterOutsideEdit => {
                "somebody edits the files while the command writes, and it exits with 0".into()
            }
            Happening::PassesAfterUndoneEdit => {
                "an edit is made and undone while the command runs, and it exits with 0".into()
            }
            Happening::HeldForApproval => "it waits until a change to a protected file is approved".into(),
            Happening::Fails => "an attempt fails".into(),
            Happening::TimesOut => "an attempt times out".into(),
            Happening::NeedsLogin => "the agent is not logged in".into(),
            Happening::RateLimited => "an attempt meets a rate limit".into(),
            Happening::Interrupted => "the run is interrupted and resumed".into(),
            Happening::HasNoAnswerYet => "the command has no answer yet".into(),
            Happening::Commits => "the files are committed".into(),
            Happening::CommitFails => "the commit fails".into(),
            Happening::CommitFailsItsCheck => "a check fails on the commit's files alone".into(),
            Happening::Merges => "the merge is clean".into(),
            Happening::Conflicts => "the merge has conflicts".into(),
            Happening::MergeFails => "the merge fails".into(),
            Happening::DeadlinePasses => "nobody responds in time".into(),
            Happening::Edited => return write!(f, "{}: meanwhile somebody edits the files", self.phase),
            Happening::Decided(outcome) => format!("a person decides `{outcome}`"),
            Happening::Answered => "a person answers".into(),
            Happening::Extended => "a person allows one more round".into(),
            Happening::Retried => "a person has it tried again".into(),
            Happening::Settled(outcome) => format!("a person settles it as `{outcome}`"),
            Happening::Cancelled => "a person cancels the run".into(),
        };
        let change = if self.changes_files {
            ", and the files have changed"
        } else {
            ""
        };
        write!(f, "{}: {words}{change}", self.phase)
    }
}
