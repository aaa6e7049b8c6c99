//! Printing. Everything that reaches the terminal passes through here, so no agent's text can control it.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use gatefold_core::Time;
use jiff::Timestamp;

use crate::failure::Failure;

/// Below this, a table's last column is harder to read than a line that the terminal breaks.
const NARROWEST_COLUMN: u16 = 24;

static READER_HAS_LEFT: AtomicBool = AtomicBool::new(false);

/// A reader that leaves early, such as `head`, changes neither what a command does nor its exit status.
fn print(bytes: &[u8]) -> Result<(), Failure> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_HAS_LEFT.store(true, Ordering::Relaxed)
        }
        printed => printed?,
    }
    Ok(())
}

pub(crate) fn reader_has_left() -> bool {
    READER_HAS_LEFT.load(Ordering::Relaxed)
}

/// Prints a result, and a line break unless it ends in one.
pub(crate) fn result(text: &str) -> Result<(), Failure> {
    let text = printable(text);
    print(format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)).as_bytes())
}

/// Prints a value as one line of JSON, which keeps every text exactly.
pub(crate) fn json(value: &impl serde::Serialize) -> Result<(), Failure> {
    let mut line = String::new();
    for c in serde_json::to_string(value).map_err(io::Error::other)?.chars() {
        // JSON escapes only the lowest control characters.
        if is_hazard(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    print((line + "\n").as_bytes())
}

/// Prints a patch or a file. It must be exact to be of use, so only a terminal gets it without controls.
pub(crate) fn exact(bytes: &[u8]) -> Result<(), Failure> {
    if io::stdout().is_terminal() { result(&String::from_utf8_lossy(bytes)) } else { print(bytes) }
}

/// Prints progress or a remark. Nobody listening is no reason to stop a run.
pub(crate) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Control characters, and those that reorder text on the screen.
fn is_hazard(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn printable(text: &str) -> String {
    // Piece by piece, since the stripper drops tabs, and an unclosed sequence would swallow all that follows.
    let pieces = text.split_inclusive(['\n', '\t']).map(|piece| match piece.trim_end_matches(['\n', '\t']) {
        words if words.contains('\x1b') => {
            (strip_ansi_escapes::strip_str(words) + &piece[words.len()..]).into()
        }
        _ => std::borrow::Cow::from(piece),
    });
    let mut text: String = pieces.collect();
    text.retain(|c| !is_hazard(c));
    text
}

/// The start of a text, on one line.
pub(crate) fn gist(text: &str, chars: usize) -> String {
    let start = printable(&text[..text.floor_char_boundary(chars * 16)]);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(chars) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Rows with their columns lined up. On a terminal, the last one wraps in the room that is left.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    let last = table.column_count().saturating_sub(1);
    for column in table.column_iter_mut() {
        let wraps = ColumnConstraint::LowerBoundary(Width::Fixed(NARROWEST_COLUMN));
        column.set_padding((0, if column.index == last { 0 } else { 2 }));
        column.set_constraint(if column.index == last { wraps } else { ColumnConstraint::ContentWidth });
    }
    if let Some(size) = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0) {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(size.ws_col);
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn timestamp(time: Time) -> Timestamp {
    i64::try_from(time.0)
        .ok()
        .and_then(|millis| Timestamp::from_millisecond(millis).ok())
        .unwrap_or(Timestamp::MAX)
}

pub(crate) fn local_time(time: Time, format: &str) -> String {
    timestamp(time).to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

pub(crate) fn local_date_and_time(time: Time) -> String {
    local_time(time, "%F %T")
}

pub(crate) fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Some paths, on one line.
pub(crate) fn paths(paths: &[impl AsRef<std::path::Path>]) -> String {
    const MOST: usize = 20;
    let named =
        Vec::from_iter(paths.iter().take(MOST).map(|path| gist(&path.as_ref().to_string_lossy(), 200)))
            .join(", ");
    if paths.len() > MOST { format!("{named} and {} more", paths.len() - MOST) } else { named }
}
