//! What OpenCode leaves out of the protocol: the usage of all but its last request, that of its subagents, and why its
//! reply ended. `opencode export` has them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, BufReader, Seek};
use std::process::{Command, Stdio};

use gatefold_core::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::micros;
use crate::json::{items, number};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Export {
    /// Of the whole session, with its subagents.
    pub(super) usage: Usage,
    pub(super) is_cut_off: bool,
}

impl Export {
    pub(super) fn of(program: &OsStr, session: &str) -> io::Result<Self> {
        let mut export = Self::default();
        let mut seen = BTreeSet::new();
        let mut sessions = vec![session.to_owned()];
        while let Some(id) = sessions.pop() {
            let exported = export_one(program, &id)?;
            export.usage = export.usage.plus(
                usage_of(&exported["info"]).ok_or(io::Error::other("it has no usage; update OpenCode"))?,
            );
            let messages = || items(&exported["messages"]);
            if id == session {
                export.is_cut_off = messages()
                    .last()
                    .is_some_and(|last| last["info"]["finish"] == "length");
            }
            let tasks = messages()
                .flat_map(|message| items(&message["parts"]))
                .filter(|part| part["tool"] == "task");
            let children = tasks.filter_map(|task| task["state"]["metadata"]["sessionId"].as_str());
            sessions.extend(
                children
                    .filter(|child| seen.insert((*child).to_owned()))
                    .map(str::to_owned),
            );
        }
        Ok(export)
    }
}

fn export_one(program: &OsStr, session: &str) -> io::Result<Value> {
    let mut file = tempfile::tempfile()?;
    let mut command = Command::new(program);
    command
        .args(["export", session])
        .stdin(Stdio::null())
        .stderr(Stdio::piped());
    let ended = command.stdout(file.try_clone()?).output()?;
    file.rewind()?;
    serde_json::from_reader(BufReader::new(file)).map_err(|_| {
        io::Error::other(format!(
            "{:.300} ({})",
            String::from_utf8_lossy(&ended.stderr).trim(),
            ended.status
        ))
    })
}

fn usage_of(session: &Value) -> Option<Usage> {
    let tokens = &session["tokens"];
    let input = tokens["input"]
        .as_u64()?
        .saturating_add(number(&tokens["cache"]["write"]));
    let output = number(&tokens["output"]).saturating_add(number(&tokens["reasoning"]));
    // It says 0 for a model whose price it does not know.
    let cost = session["cost"].as_f64().filter(|cost| *cost > 0.0).map(micros);
    Some(Usage::tokens(input, number(&tokens["cache"]["read"]), output).costing(cost))
}
