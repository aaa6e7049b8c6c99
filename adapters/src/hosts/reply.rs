//! A subagent call's result, whose texts may still be in files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gatefold::internal::{Secrets, SubagentResult, ToolResult};
use gatefold_core::{Limit, Limits, Usage};
use gatefold_modes::read_text;

/// The result of a subagent call, as the host reports it.
#[derive(Debug)]
pub struct ChildResult {
    /// Each reply or failure, with the subagents that it may be from.
    pub(super) replies: Vec<(Vec<String>, Result<Reply, String>)>,
    pub(super) usage: Option<Usage>,
}

#[derive(Debug)]
pub(super) enum Reply {
    Inline(String),
    /// The host gave only the path of the reply.
    File(PathBuf),
}

impl ChildResult {
    pub(super) fn inline(reply: Result<String, String>) -> Self {
        Self {
            replies: vec![(Vec::new(), reply.map(Reply::Inline))],
            usage: None,
        }
    }

    /// Reads the files. One that cannot be read fails its subagent.
    pub fn fetch(self, limits: &Limits, secrets: &Secrets) -> ToolResult {
        let mask = |text: String| secrets.mask(&text).into_owned();
        let fetch = |reply| match reply {
            Reply::Inline(text) => Ok(mask(text)),
            Reply::File(path) => read_file(&path, limits).map(mask).map_err(|error| {
                format!(
                    "the subagent's reply in {} cannot be read: {error}",
                    path.display()
                )
            }),
        };
        let result = |(authors, reply): (_, Result<Reply, String>)| SubagentResult {
            authors,
            reply: reply.and_then(fetch).map_err(mask),
        };
        ToolResult {
            results: self.replies.into_iter().map(result).collect(),
            usage: self.usage,
        }
    }
}

fn read_file(path: &Path, limits: &Limits) -> io::Result<String> {
    // Opening a FIFO would block the hook until the host times it out.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    read_text(File::open(path)?, limits, Limit::Text)
}
