//! Long output of a command, as an agent is shown it: its head, its tail, and the file that has all of it.

use std::sync::Arc;

use crate::visit::VisitContext;
use crate::{Hash, Kind, Text, Tools, WorkspaceView};

const HEAD_BYTES: usize = 8 << 10;
/// A test runner's summary is at the end.
const TAIL_BYTES: usize = 16 << 10;
const MOST_BYTES: usize = 32 << 10;

/// The name under which a long text is to be put among the artifact files. No artifact's name begins with a dot.
pub fn output_file(text: &Text) -> Option<String> {
    (text.as_str().len() > MOST_BYTES).then(|| file_name(text.hash()))
}

fn file_name(text: Hash) -> String {
    format!(".output-{text:.16}.txt")
}

impl VisitContext<'_> {
    /// The text of the phase `source`, for this visit's prompt. It stays whole if the agent could not read the file.
    pub(super) fn excerpt(&self, source: &str, text: Arc<str>, view: &WorkspaceView) -> Arc<str> {
        let is_output = self
            .mode
            .phase(source)
            .is_some_and(|phase| matches!(phase.kind, Kind::Run { .. } | Kind::Mode { .. } | Kind::Parallel));
        let can_read =
            self.phase.role().is_some() && matches!(self.phase.tools, Some(Tools::Write | Tools::Read));
        let Some(folder) = view
            .artifacts
            .as_ref()
            .filter(|_| is_output && can_read && text.len() > MOST_BYTES)
        else {
            return text;
        };
        let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
        let tail = &text[text.ceil_char_boundary(text.len() - TAIL_BYTES)..];
        let left_out = text.len() - head.len() - tail.len();
        let file = format!("{folder}/{}", file_name(Hash::of(text.as_bytes())));
        format!(
            "{head}\n[{left_out} bytes are left out here. The whole text is in the file `{file}`.]\n{tail}"
        )
        .into()
    }
}
