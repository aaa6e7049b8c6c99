//! The programs that can play a role: how each is started, and how its output is read.

mod claude;

use std::collections::BTreeMap;
use std::str::FromStr;

use gatefold::machine::{Failure, Tools, suggest};
use gatefold::{CallResult, Report};
use serde::{Deserialize, Serialize};

use crate::error::{AdapterError, Result};

/// A program that takes a prompt and gives a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Agent {
    /// A shell command: prompt on stdin, reply on stdout, exit 0.
    Command(String),
    /// Claude Code.
    Claude,
}

const PRESETS: [(&str, Agent); 1] = [("claude", Agent::Claude)];

/// Parses a preset's name.
impl FromStr for Agent {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let preset = PRESETS.into_iter().find(|(preset, _)| *preset == name).map(|(_, agent)| agent);
        preset.ok_or_else(|| format!("unknown agent; {}", suggest(name, PRESETS.map(|(preset, _)| preset))))
    }
}

/// How to start a program.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) environment: BTreeMap<String, String>,
}

impl Launch {
    pub(crate) fn shell(command: &str) -> Self {
        Self {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), command.into()],
            environment: BTreeMap::new(),
        }
    }
}

/// What an agent's program printed, however it ended.
pub(crate) struct Printed<'a> {
    pub(crate) stdout: &'a str,
    pub(crate) stderr: &'a str,
    /// None if it did not exit by itself.
    pub(crate) status: Option<i32>,
}

impl Printed<'_> {
    fn failure(&self) -> Report {
        let said = if self.stderr.trim().is_empty() { self.stdout } else { self.stderr };
        let ending =
            self.status.map_or("gave no result".to_owned(), |status| format!("exited with status {status}"));
        Report::failed(Failure::Error, with_last_words(&format!("the agent {ending}"), said))
    }
}

/// Adds the end of a program's output to the reason why it failed.
pub(crate) fn with_last_words(why: &str, said: &str) -> String {
    const BYTES: usize = 4000;
    match said[said.ceil_char_boundary(said.len().saturating_sub(BYTES))..].trim() {
        "" => why.to_owned(),
        last_words => format!("{why}: {last_words}"),
    }
}

impl Agent {
    pub(crate) fn launch(&self, tools: Tools, conversation: Option<&str>) -> Launch {
        match self {
            Self::Command(command) => Launch::shell(command),
            Self::Claude => claude::launch(tools, conversation),
        }
    }

    /// Whether all that it prints is its reply, rather than a stream of events with the reply at the end.
    pub(crate) fn prints_only_its_reply(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    /// Whether `stdout` ends in a final result, so that there is no need to wait for the program to exit.
    pub(crate) fn has_finished(&self, stdout: &str) -> bool {
        match self {
            Self::Command(_) => false,
            Self::Claude => claude::has_finished(stdout),
        }
    }

    /// `conversation` is what the program was launched with.
    pub(crate) fn read(&self, printed: &Printed, conversation: Option<&str>) -> Report {
        match self {
            Self::Command(_) if printed.status == Some(0) => {
                Report::new(CallResult::Reply(printed.stdout.to_owned()))
            }
            Self::Command(_) => printed.failure(),
            Self::Claude => claude::read(printed, conversation),
        }
    }
}

/// Who plays which role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cast {
    /// Plays every role that is not in `roles`.
    pub default: Option<Agent>,
    pub roles: BTreeMap<String, Agent>,
}

impl Cast {
    pub(crate) fn agent(&self, role: &str) -> Result<&Agent> {
        self.roles
            .get(role)
            .or(self.default.as_ref())
            .ok_or_else(|| AdapterError::RoleNotCast(role.to_owned()))
    }

    /// Makes sure that each of `roles` has a program that is installed.
    pub fn check<'a>(&self, roles: impl IntoIterator<Item = &'a str>) -> Result<()> {
        for role in roles {
            let program = self.agent(role)?.launch(Tools::None, None).program;
            which::which(&program).map_err(|_| AdapterError::ProgramMissing(program))?;
        }
        Ok(())
    }
}
