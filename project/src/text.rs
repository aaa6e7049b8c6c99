//! Small helpers for wording.

use std::path::Path;
use std::time::Duration;

use gatefold_core::Time;
use jiff::Timestamp;

/// `/workflow VERB` steers a conversation's run, and `/workflow-MODE GOAL` starts one.
pub const SLASH_COMMAND: &str = "workflow";

/// Control characters, and those that reorder text on the screen.
pub fn is_unsafe_on_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` without anything that could control a terminal.
pub fn printable(text: &str) -> String {
    // Piece by piece, since the stripper drops tabs, and an unclosed sequence would swallow all that follows.
    let pieces = text
        .split_inclusive(['\n', '\t'])
        .map(|piece| match piece.trim_end_matches(['\n', '\t']) {
            words if words.contains('\x1b') => {
                (strip_ansi_escapes::strip_str(words) + &piece[words.len()..]).into()
            }
            _ => std::borrow::Cow::from(piece),
        });
    let mut text: String = pieces.collect();
    text.retain(|c| !is_unsafe_on_terminal(c));
    text
}

/// The start of a text, on one line.
pub fn truncate(text: &str, chars: usize) -> String {
    let start = printable(&text[..text.floor_char_boundary(chars * 16)]);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(chars) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

fn timestamp(time: Time) -> Timestamp {
    i64::try_from(time.0)
        .ok()
        .and_then(|millis| Timestamp::from_millisecond(millis).ok())
        .unwrap_or(Timestamp::MAX)
}

pub(crate) fn local_time(time: Time, format: &str) -> String {
    timestamp(time)
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime(format)
        .to_string()
}

pub fn local_date_and_time(time: Time) -> String {
    local_time(time, "%F %T")
}

pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Some paths, on one line.
pub fn list_paths(paths: &[impl AsRef<std::path::Path>]) -> String {
    const MOST: usize = 20;
    let named = Vec::from_iter(
        paths
            .iter()
            .take(MOST)
            .map(|path| truncate(&path.as_ref().to_string_lossy(), 200)),
    )
    .join(", ");
    if paths.len() > MOST {
        format!("{named} and {} more", paths.len() - MOST)
    } else {
        named
    }
}

/// The path, quoted for a shell if need be.
pub fn shell_word(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy())
        .unwrap_or_default()
        .into_owned()
}
