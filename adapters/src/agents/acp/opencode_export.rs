//! What OpenCode leaves out of the protocol: the usage of all but its last request, that of its subagents, and why its
//! reply ended. `opencode export` has them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, BufReader, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gatefold_core::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::micros;
use crate::json::{items, number};

const PATIENCE: Duration = Duration::from_secs(60);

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
                let finish = messages().last().and_then(|last| last["info"]["finish"].as_str());
                export.is_cut_off = finish.is_some_and(|finish| !["stop", "tool-calls"].contains(&finish));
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
    let mut errors = tempfile::tempfile()?;
    let mut child = Command::new(program)
        .args(["export", session])
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()?;
    let began = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        } else if began.elapsed() > PATIENCE {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    file.rewind()?;
    errors.rewind()?;
    serde_json::from_reader(BufReader::new(file)).map_err(|_| {
        let said = io::read_to_string(errors).unwrap_or_default();
        io::Error::other(format!("{:.300} ({status})", said.trim()))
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
