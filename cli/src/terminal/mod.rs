//! All that talks to a terminal: printing, progress, prompts and exit statuses.

pub(crate) mod exit;
pub(crate) mod foreground;
mod line_editor;
pub(crate) mod output;
pub(crate) mod progress;
mod prompt;
